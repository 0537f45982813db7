/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What a test program may ask of the simulated NIC. The functions exist only
 * while the library is preloaded, so they are declared weak: test a function's
 * address before calling it. All are thread-safe and concern the calling
 * process alone, unless they say otherwise. Those that can fail return 0 or an
 * errno value.
 */

#ifndef SIMNIC_H_
#define SIMNIC_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SIMNIC_API __attribute__((weak, visibility("default")))

/* Work counts once it has executed without error, at its initiator. */
/* clang-format off */
#define SIMNIC_FOREACH_COUNTER(_macro) \
    _macro(work_requests) /* of every opcode, NOP included */ \
    _macro(doorbells) /* of send queues */ \
    _macro(completions) /* written to this process's queues */ \
    _macro(bytes) /* payload of all work requests */ \
    _macro(sends) /* on RC */ \
    _macro(rdma_writes) \
    _macro(rdma_reads) \
    _macro(atomics) \
    _macro(datagrams) /* sent on UD, lost ones included */ \
    _macro(oversized) /* datagrams that this process's port's MTU kept out */ \
    _macro(read_bytes) \
    _macro(write_bytes) \
    _macro(shared_bytes) /* heap memory now held */ \
    _macro(registered_bytes) /* private memory that keys were made for */ \
    _macro(dm_bytes) /* DMA to and from device memory, at its owner */ \
    _macro(heap_ioctls) /* buffers allocated through the heap's node */ \
    _macro(ooo_qps) /* connected with out-of-order placement */ \
    _macro(ooo_writes) /* that landed before an earlier request's turn */ \
    _macro(ooo_receives) /* of this process, consumed before an older one */ \
    _macro(srq_receives) /* of this process, taken from a shared queue */ \
    _macro(rnr_naks) /* attempts that found no receive */ \
    _macro(allocator_bytes) /* that a parent domain's allocator gave */ \
    _macro(huge_rings) /* queues that start on a huge page */ \
    _macro(huge_keys) /* keys that do */ \
    _macro(violations) \
    _macro(fences) /* work requests that carried the fence */ \
    _macro(srd_sends) \
    _macro(srd_reads) /* these two count as rdma_reads and rdma_writes too */ \
    _macro(srd_writes) \
    _macro(srd_late_arrivals) /* overtaken by a later request of their QP */ \
    _macro(srd_late_completions) /* the same, in the send completion queue */ \
    _macro(srd_rnr_naks) /* attempts that found no receive */ \
    _macro(conversions) /* runs of pages made shared, or private again */
/* clang-format on */

#define SIMNIC_COUNTER_FIELD(_name) uint64_t _name;

typedef struct simnic_counters {
    SIMNIC_FOREACH_COUNTER(SIMNIC_COUNTER_FIELD)
} simnic_counters_t;

/* What hostile mode does */
typedef enum {
    /* To RC writes, RDMA reads, datagrams, and all that an EFA delivers */
    SIMNIC_ACT_ALTER,
    SIMNIC_ACT_REPLAY,
    SIMNIC_ACT_REORDER,
    SIMNIC_ACT_REFLECT,
    SIMNIC_ACT_MISDELIVER,
    /* To memory that the program is reading */
    SIMNIC_ACT_SCRIBBLE,
    /* A request succeeds without having run */
    SIMNIC_ACT_EARLY_SUCCESS,
    /* To completions */
    SIMNIC_ACT_OPCODE,
    SIMNIC_ACT_SCATTER,
    SIMNIC_ACT_LENGTH,
    SIMNIC_ACT_COUNTER,
    SIMNIC_ACT_QUEUE_PAIR,
    SIMNIC_ACT_SYNDROME,
    SIMNIC_ACT_IMMEDIATE,
    SIMNIC_ACT_DUPLICATE,
    SIMNIC_NUM_ACTS
} simnic_act_t;

#define SIMNIC_ACT_BIT(_name)   (1u << SIMNIC_ACT_##_name)
#define SIMNIC_ALL_ACTS         ((1u << SIMNIC_NUM_ACTS) - 1)
#define SIMNIC_ACTS_ON_MESSAGES (SIMNIC_ACT_BIT(SCRIBBLE) - 1)
#define SIMNIC_ACTS_ON_COMPLETIONS \
    (SIMNIC_ALL_ACTS & ~(SIMNIC_ACT_BIT(OPCODE) - 1))

#define SIMNIC_MAX_MARKER 64

/* A field of 0 sets no limit */
typedef struct simnic_limits {
    uint64_t max_qp; /* on one device, counting those of all processes */
    uint64_t heap_bytes; /* that this process holds */
    int memlock; /* RLIMIT_MEMLOCK applies, as it does without CAP_IPC_LOCK */
    int heap_error; /* the errno with which the heap fails to open */
} simnic_limits_t;

/* What the kernel holds for a process */
typedef struct simnic_objects {
    uint64_t contexts;
    uint64_t domains;
    uint64_t mrs;
    uint64_t qps;
    uint64_t cqs;
    uint64_t srqs;
    uint64_t ahs; /* on RoCE; an InfiniBand one never reaches the kernel */
    uint64_t buffers; /* of the heap */
    uint64_t pinned_bytes;
    uint64_t abandoned; /* objects so far that only went with their context */
    uint64_t reset_qps; /* those of 'qps' that are in the RESET state */
    uint64_t doorbell_pages;
    uint64_t rc_receives; /* that wait in RC queue pairs' own rings */
    uint64_t srq_receives; /* that wait in shared receive queues */
    uint64_t dms; /* allocations of device memory */
} simnic_objects_t;

typedef enum {
    SIMNIC_PATH_RC,
    SIMNIC_PATH_UD,
    SIMNIC_NUM_PATH_KINDS
} simnic_path_kind_t;

/* What a work request was sent with, as the program had set it */
typedef struct {
    unsigned service_level;
    unsigned has_grh; /* without one, the next three are 0 */
    unsigned traffic_class;
    unsigned hop_limit;
    unsigned gid_index;
    unsigned pkey_index;
    unsigned mtu; /* in bytes; on UD, the port's */
    unsigned timeout; /* on RC, as verbs encodes it */
    unsigned retry_count; /* on RC */
    unsigned rnr_retry; /* on RC */
} simnic_path_t;


SIMNIC_API void simnic_counters_get(simnic_counters_t *counters);

/* Nonzero if the whole range lies in one buffer of the shared heap. */
SIMNIC_API int simnic_is_shared(const void *address, size_t length);

/* How many keys were registered with IBV_ACCESS_RELAXED_ORDERING, of those held
 */
SIMNIC_API uint64_t simnic_relaxed_keys(void);

/* Turns late mode on with this seed, or off with 0. */
SIMNIC_API void simnic_set_late(uint64_t seed);

/* Loses, duplicates and reorders the datagrams that this process sends, each
 * with its probability in percent. */
SIMNIC_API void simnic_set_datagram_faults(double loss, double dup,
                                           double reorder, uint64_t seed);

/* Says whether an EFA has RDMA read and write, for contexts opened from now. */
SIMNIC_API void simnic_set_efa_rdma(int has_read, int has_write);

/* Turns hostile mode on with this seed, or off with 0. Each chance for one of
 * the acts in the mask is taken with that probability. */
SIMNIC_API void
simnic_set_hostile(uint64_t seed, double percent, uint32_t acts);

/* How often it has been carried out */
SIMNIC_API uint64_t simnic_hostile_acts(simnic_act_t act);

/* Sets the marker, cut to SIMNIC_MAX_MARKER bytes, and clears its hits. A
 * length of 0 ends the search. */
SIMNIC_API void simnic_watch(const void *marker, size_t length);

/* The NIC's copies that held the whole marker; work requests are copied too */
SIMNIC_API uint64_t simnic_watch_hits(void);

/* The buffers of the shared heap that hold the marker now, in any process */
SIMNIC_API uint64_t simnic_scan_shared(void);

/* Makes the n-th call from now fail once with that errno; 0 cancels. With
 * 'calls' NULL, all kernel commands and heap calls count but those that destroy
 * something. Otherwise it lists the names that count, between commas, or is
 * "all". The names are heap_open, heap_alloc, and those in command.c. */
SIMNIC_API int simnic_fail_call(uint64_t n, int error, const char *calls);

/* The name of the call that has failed since then, or NULL */
SIMNIC_API const char *simnic_failed_call(void);

/* Replaces all limits; NULL lifts them. */
SIMNIC_API void simnic_set_limits(const simnic_limits_t *limits);

SIMNIC_API void simnic_objects_get(simnic_objects_t *objects);

/* Calls the function while the simulator does nothing in this process, and so
 * has no descriptor open for a moment. It must not use a device or allocate. */
SIMNIC_API void simnic_while_idle(void (*function)(void *), void *arg);

/* Has each thread call the function before a kernel command, and after it has
 * converted pages. It must not use a device. NULL ends that. */
SIMNIC_API void simnic_on_slow_call(void (*function)(void));

/* Gives a device such as "mlx5_0" this many doorbell pages, for all processes.
 * With 0 it has as many as the fabric can hold. Its sysfs does not change. */
SIMNIC_API int simnic_set_doorbell_pages(const char *device, unsigned pages);

/* Takes a port of a device such as "mlx5_0" down or up, for all processes. */
SIMNIC_API int simnic_set_port_state(const char *device, unsigned port, int up);

/* Gives an InfiniBand port a new LID, with IBV_EVENT_LID_CHANGE, for all. */
SIMNIC_API int simnic_set_lid(const char *device, unsigned port, uint16_t lid);

/* Changes an Ethernet port's GID table, with IBV_EVENT_GID_CHANGE, for all. The
 * entry is as in a topology, "3,v2,10.0.0.1"; an index alone empties it. */
SIMNIC_API int
simnic_set_gid(const char *device, unsigned port, const char *entry);

/* The work of all processes on one device; shared_bytes is 0. */
SIMNIC_API int
simnic_device_counters_get(const char *device, simnic_counters_t *counters);

/* The path of the last work request of that kind that any process sent from the
 * port. ENODATA if there was none since the last call. */
SIMNIC_API int simnic_last_path(const char *device, unsigned port,
                                simnic_path_kind_t kind, simnic_path_t *path);

/* Cuts this process's open contexts off from the device. They get
 * IBV_EVENT_DEVICE_FATAL and then do no more work, not even a flush. Their
 * commands fail with EIO, but for those that destroy something. */
SIMNIC_API int simnic_fail_device(const char *device);

#ifdef __cplusplus
}
#endif

#endif
