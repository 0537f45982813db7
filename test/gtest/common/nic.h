/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What a test may know of the NIC under it. The simulator is looked up at run
 * time, so the same binary runs on a real device.
 */

#ifndef CCBUF_TEST_NIC_H
#define CCBUF_TEST_NIC_H

#include <simnic.h>

#include <cstddef>
#include <cstdint>
#include <functional>

namespace ccbuf::nic {

bool is_simulated();

/* The first device reaches shared memory only */
bool is_bounce();

/* Then srd_ccbuf is the only transport */
bool is_efa();

/* That of the first simulated device */
const char *simulated_name();

/* It has RC alone, and no compare-swap */
bool is_hardened();

/* Whether ud_ccbuf runs on it */
bool has_ud();

/* Any flush after a direct write then reads back, and not only a remote one */
bool has_relaxed_keys_only();

/* The first device, and the build, allow the mlx5 back end */
bool has_mlx5();

/* is_shared() and the shared_bytes counter mean something */
bool tracks_shared_memory();

/* Without the simulator: all zero, false, and no effect */
simnic_counters_t counters();
uint64_t queue_pairs(); /* Of this process */
bool is_shared(const void *address, size_t length);
void set_late(uint64_t seed);
void set_efa_rdma(bool has_read, bool has_write); /* For new domains */
void set_datagram_faults(double percent, uint64_t seed);

/* The simulator's thread opens descriptors for a moment, but not meanwhile */
void while_idle(std::function<void()> body);

} // namespace ccbuf::nic

#endif
