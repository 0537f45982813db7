/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * This process's part in the fabric: its settings, the lock, the object tables,
 * and the worker thread that carries out delayed work. Unless it says
 * otherwise, every function of the library needs the lock, allocates no memory
 * with malloc, and so may run in the doorbell's signal handler.
 */

#ifndef SIMNIC_PROCESS_H_
#define SIMNIC_PROCESS_H_

#include "core/fabric.h"

#include <signal.h>

#define SIMNIC_EXPORT __attribute__((visibility("default")))

#define SIMNIC_USEC  1000ull
#define SIMNIC_MSEC  1000000ull
#define SIMNIC_SEC   1000000000ull
#define SIMNIC_NEVER UINT64_MAX

#define SIMNIC_MIN(_a, _b)        (((_a) < (_b)) ? (_a) : (_b))
#define SIMNIC_MAX(_a, _b)        (((_a) > (_b)) ? (_a) : (_b))
#define SIMNIC_ARRAY_SIZE(_array) (sizeof(_array) / sizeof((_array)[0]))

/* The entry in a slot of the named table */
#define SIMNIC_AT(_table, _slot) (&simnic.fabric->_table[_slot])

/* Adds to a counter of the object's process, its device, and the fabric */
#define SIMNIC_COUNT(_object, _name, _value) \
    do { \
        SIMNIC_AT(process, (_object)->process)->counters._name += (_value); \
        simnic_device_of(_object)->counters._name += (_value); \
        simnic.fabric->counters._name += (_value); \
    } while (0)

#define SIMNIC_SET_FOREACH(_slot, _set) \
    for ((_slot) = simnic_set_next(_set, 0); (_slot) != 0; \
         (_slot) = simnic_set_next(_set, _slot))

#define SIMNIC_MAX_CALL_LIST 256

typedef struct {
    uint64_t remaining; /* calls up to and including the one that fails */
    int error;
    bool announce;
    const char *fired;
    char calls[SIMNIC_MAX_CALL_LIST];
} simnic_fault_t;

typedef struct {
    simnic_fabric_t *fabric;
    uint32_t self; /* slot of this process; 0 until it uses a device */
    size_t page_size;
    bool bad_settings;
    bool trap; /* the doorbell engine; otherwise the worker polls */
    bool late;
    uint64_t late_random;
    bool no_blueflame; /* the kernel's test of write combining has failed */
    uint64_t convert_usec;
    struct {
        double loss;
        double dup;
        double reorder;
        uint64_t random;
    } datagrams;
    struct {
        uint32_t acts; /* 0 while the mode is off */
        double percent;
        uint64_t random;
    } hostile;
    struct {
        bool no_read;
        bool no_write;
        uint64_t timeout; /* for a silent peer */
    } efa;
    simnic_fault_t fault;
    simnic_limits_t limits;
    bool reuses_qpns;
    bool plain_verbs; /* libmlx5 hands no queue over */
    bool no_dm; /* no device has memory of its own */
    bool no_odp; /* the kernel has no on-demand paging */
    bool no_ooo; /* the device has no out-of-order placement */
    bool no_srq;
    bool no_allocators; /* the provider's parent domains take none */
    bool no_fork_copy; /* the kernel gives a child no copy of pinned pages */
    uint64_t max_receives; /* in one queue; 0 for the device's own limit */
} simnic_local_t;

extern simnic_local_t simnic;


/* process.c */

/* Blocks signals and takes the lock. Returns false, with errno and without the
 * lock, if there is no fabric. */
bool simnic_enter(sigset_t *saved_mask);

void simnic_leave(const sigset_t *saved_mask);

/* The lock alone, for a caller whose signals are blocked */
void simnic_lock(void);

void simnic_unlock(void);

/* Keeps this process's other threads away from the lock, without taking it */
void simnic_gate_close(void);

void simnic_gate_open(void);

/* Gives this process a slot, if it has none. Returns 0 or an errno value. */
int simnic_attach(void);

void simnic_log(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Reports that the owner of the object broke a rule of the device. */
void simnic_violation(const simnic_object_t *object, const char *format, ...)
        __attribute__((format(printf, 2, 3)));

typedef void (*simnic_file_func_t)(int fd, void *arg);

/* Opens a file for one call, even if the program has used up its descriptors.
 * Needs the lock; returns an errno. */
int simnic_with_file(const char *path, int flags, simnic_file_func_t func,
                     void *arg);

/* The part of a descriptor's path that follows the given folder of the fabric,
 * read as two numbers with a dot between them. Returns 0 or an errno value. */
int simnic_fd_name(int fd, const char *folder, uint32_t *first,
                   uint32_t *second);


/* settings.c */

void simnic_settings_read(void);

uint64_t simnic_random(uint64_t *state);

/* Draws nothing if the probability is 0 */
bool simnic_chance(uint64_t *state, double percent);

/* The end of a short pause of random length that starts now */
uint64_t simnic_pause_end(uint64_t *state);

/* When the next step may run: in late mode, after a pause in one of 'odds' */
uint64_t simnic_late_due(unsigned odds);


/* fault.c. Each function returns 0 or an errno value. */

/* simnic_fail_call(), for a caller that has the lock or the gate */
int simnic_fault_plan(uint64_t n, int error, const char *calls);

/* Counts a call. The name must outlive it. */
int simnic_fault_take(const char *call, bool destroys);

/* Charges this process for the pages of a range of private memory. */
int simnic_pin(uint64_t address, uint64_t length, uint64_t *pinned);


/* convert.c */

/* Counts the conversions of a heap buffer of this process, either way. */
void simnic_convert(uint64_t size);

/* Without the lock: takes the time that this thread's conversions cost. */
void simnic_convert_pay(void);

/* Without the lock: calls the function of simnic_on_slow_call(). */
void simnic_slow_call(void);


/* smi.c */

/* Without the lock: a socket for NETLINK_RDMA, or -1 with errno */
int simnic_smi_socket(void);


/* outage.c */

/* Whether the object's context has lost its device */
bool simnic_is_detached(const simnic_object_t *object);


/* object.c */

/* A zeroed entry of this process, and of the context if one is given. NULL if
 * the table is full. */
void *simnic_object_new(simnic_kind_t kind, simnic_context_t *context);

/* The live entry in that slot, or NULL */
void *simnic_object_get(simnic_kind_t kind, uint64_t slot);

/* Releases what the object holds, and frees its slot. */
void simnic_object_destroy(simnic_kind_t kind, simnic_object_t *object);

/* Destroys a context with all that is left in it. */
void simnic_context_close(simnic_context_t *context);

void simnic_reclaim_dead_processes(void);

void simnic_set_add(simnic_set_t *set, uint32_t slot);

void simnic_set_remove(simnic_set_t *set, uint32_t slot);

/* The first member above 'slot', or 0 */
uint32_t simnic_set_next(const simnic_set_t *set, uint32_t slot);


/* worker.c */

uint64_t simnic_now(void);

/* Returns 0, once the thread holds the process's 'alive', or an errno value. */
int simnic_worker_start(simnic_process_t *process);

/* Has the process's worker look for delayed work by that time. */
void simnic_worker_wake(uint32_t slot, uint64_t due);

/* Has the queue pair progressed, by its owner, at that time. */
void simnic_worker_schedule(simnic_qp_t *qp, uint64_t due);

/* Carries out this process's delayed work that is due. */
void simnic_worker_run_due(void);


/* libc.c */

/* The definition that one of ours hides, looked up once. Needs no lock. */
void *simnic_next_symbol(void **cache, const char *name);

/* The same from a library that is loaded, even outside the global scope */
void *
simnic_library_symbol(void **cache, const char *library, const char *name);

#define SIMNIC_FROM(_library, _name) \
    ({ \
        static void *_cache; \
        (__typeof__(&(_name)))simnic_library_symbol(&_cache, _library, \
                                                    #_name); \
    })

#define SIMNIC_NEXT(_name) \
    ({ \
        static void *_cache; \
        (__typeof__(&(_name)))simnic_next_symbol(&_cache, #_name); \
    })

#endif
