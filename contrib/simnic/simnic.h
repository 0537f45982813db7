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


SIMNIC_API void simnic_counters_get(simnic_counters_t *counters);

/* Nonzero if the whole range lies in one buffer of the shared heap. */
SIMNIC_API int simnic_is_shared(const void *address, size_t length);

/* Turns late mode on with this seed, or off with 0. */
SIMNIC_API void simnic_set_late(uint64_t seed);

/* Loses, duplicates and reorders the datagrams that this process sends, each
 * with its probability in percent. */
SIMNIC_API void simnic_set_datagram_faults(double loss, double dup,
                                           double reorder, uint64_t seed);

#ifdef __cplusplus
}
#endif

#endif
