/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The one list of configurations that every suite runs on. A test never asks
 * for a transport's name: it asks the variant whether a property holds.
 */

#ifndef CCBUF_TEST_VARIANT_H
#define CCBUF_TEST_VARIANT_H

#include <iosfwd>
#include <string>
#include <vector>

namespace ccbuf {

/* What a simulated EFA is made to have */
enum class efa_rdma {
    BOTH,
    READ_ONLY,
    NONE
};

struct variant {
    std::string transport;
    std::string backend;
    bool late; /* The simulated NIC delays and reorders what it may */
    unsigned faults; /* Percent of datagrams lost; as many doubled, and late */
    std::string cipher = {}; /* Empty in open mode */
    std::string port   = {}; /* As in "mlx5_1:2"; if empty, the first */
    efa_rdma rdma      = efa_rdma::BOTH;

    std::string name() const;

    /* No user memory is then shared, so there is no direct RDMA either */
    bool is_sealed() const;

    /* What sealing takes from each frame */
    size_t seal_size() const;

    /* "RC_CCBUF_", as iface settings are spelled */
    std::string config_prefix() const;

    /* Under its own name, or one that it stands in for */
    bool is_listed_as(const std::string &name) const;

    /* The NIC under the tests has its transport */
    bool is_possible() const;

    /* Bulk data goes through leases, or directly: that of gets, and of puts */
    bool has_reads() const;
    bool has_writes() const;

    /* The NIC loses packets, and the link sends them again */
    bool retransmits() const;

    /* The NIC reaches a peer's shared memory without that peer's CPU */
    bool has_direct_rdma() const;

    /* And it does their atomics there */
    bool has_nic_atomics() const;

    /* Each connection holds a queue pair of its own */
    bool has_peer_queues() const;

    /* The one variant of its transport on which sweeps leave nothing out */
    bool is_exhaustive() const;

    /* A number of rounds: all of them if exhaustive, and otherwise a part */
    unsigned rounds(unsigned most) const;
};

const std::vector<variant> &all_variants();

/* One variant per transport, for what neither back end nor timing affects */
std::vector<variant> transport_variants();

/* The same, and each of them sealed */
std::vector<variant> mode_variants();

/* Work ends in another way on each back end, when late, and when sealed */
std::vector<variant> ending_variants();

std::ostream &operator<<(std::ostream &os, const variant &v);

} // namespace ccbuf

#endif
