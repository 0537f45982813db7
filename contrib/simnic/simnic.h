/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What a test program may ask of the simulated NIC. The functions exist only
 * while the library is preloaded, so they are declared weak: test a function's
 * address before calling it. All are thread-safe and concern the calling
 * process alone.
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
#define SIMNIC_FOREACH_COUNTER(_macro) \
    _macro(work_requests) /* of every opcode, NOP included */ \
            _macro(doorbells) /* of send queues */ \
            _macro(completions) /* written to this process's queues */ \
            _macro(bytes) /* payload of all work requests */ \
            _macro(sends) /* on RC */ \
            _macro(rdma_writes) _macro(rdma_reads) _macro(atomics) \
                    _macro(datagrams) /* sent on UD, lost ones included */ \
            _macro(read_bytes) _macro(write_bytes) \
                    _macro(shared_bytes) /* heap memory now held */ \
            _macro(violations)

#define SIMNIC_COUNTER_FIELD(_name) uint64_t _name;

typedef struct simnic_counters {
    SIMNIC_FOREACH_COUNTER(SIMNIC_COUNTER_FIELD)
} simnic_counters_t;

/* What hostile mode does */
typedef enum {
    /* To RC writes, RDMA reads and datagrams */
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


SIMNIC_API void simnic_counters_get(simnic_counters_t *counters);

/* Nonzero if the whole range lies in one buffer of the shared heap. */
SIMNIC_API int simnic_is_shared(const void *address, size_t length);

/* Turns late mode on with this seed, or off with 0. */
SIMNIC_API void simnic_set_late(uint64_t seed);

/* Loses, duplicates and reorders the datagrams that this process sends, each
 * with its probability in percent. */
SIMNIC_API void simnic_set_datagram_faults(double loss, double dup,
                                           double reorder, uint64_t seed);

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

#ifdef __cplusplus
}
#endif

#endif
