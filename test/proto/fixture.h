/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Nodes for a test. When it ends, each link must close by agreement and leave
 * all budgets and pools whole, and no endpoint may have failed unnoticed.
 */

#ifndef CCBUF_TEST_PROTO_FIXTURE_H
#define CCBUF_TEST_PROTO_FIXTURE_H

#include "node.h"

#include <common/log_catcher.h>

#include <algorithm>
#include <deque>
#include <map>

namespace ccbuf {

constexpr uint64_t MSEC = 1000000;

constexpr unsigned LEASE_CAPS = UCT_CCBUF_CAP_READ | UCT_CCBUF_CAP_WRITE |
                                UCT_CCBUF_CAP_ORDERED_WRITES;
constexpr unsigned ALL_CAPS = LEASE_CAPS | UCT_CCBUF_CAPS_ATOMICS |
                              UCT_CCBUF_CAP_ORDERED_COMPLETIONS |
                              UCT_CCBUF_CAP_DIRECT;

/* Long enough for several chunks, and no multiple of anything */
constexpr size_t BULK = 100003;

struct link_kind {
    const char *name;
    unsigned caps;
    bool is_sealed;
    bool is_awkward; /* Little room, shuffled completions, merged packets */
    bool has_threads = false;
};

inline std::ostream &operator<<(std::ostream &out, const link_kind &kind)
{
    return out << kind.name;
}

constexpr link_kind LIKE_UD  = {"like_ud", 0, false, false};
constexpr link_kind LIKE_RC  = {"like_rc", ALL_CAPS, false, false};
constexpr link_kind SEALED   = {"sealed", LEASE_CAPS, true, false};
constexpr link_kind AWKWARD  = {"awkward", ALL_CAPS, false, true};
constexpr link_kind THREADED = {"threaded", LEASE_CAPS, true, false, true};
constexpr link_kind THREADED_AWKWARD = {"threaded_awkward", ALL_CAPS, false,
                                        true, true};
/* Its packets overtake its writes */
constexpr link_kind UNORDERED          = {"unordered",
                                          UCT_CCBUF_CAP_READ | UCT_CCBUF_CAP_WRITE |
                                                  UCT_CCBUF_CAP_DIRECT,
                                          false, true};
constexpr link_kind UNORDERED_THREADED = {"unordered_threaded",
                                          UCT_CCBUF_CAP_READ |
                                                  UCT_CCBUF_CAP_WRITE,
                                          true, true, true};
constexpr link_kind READ_ONLY          = {"read_only",
                                          UCT_CCBUF_CAP_READ | UCT_CCBUF_CAP_DIRECT,
                                          false, true};

#define CCBUF_ON_LINKS(_suite, ...) \
    INSTANTIATE_TEST_SUITE_P(, _suite, testing::Values(__VA_ARGS__), \
                             testing::PrintToStringParamName())
#define CCBUF_ON_ALL_LINKS(_suite) \
    CCBUF_ON_LINKS(_suite, LIKE_UD, LIKE_RC, SEALED, AWKWARD, UNORDERED, \
                   UNORDERED_THREADED, READ_ONLY, THREADED, THREADED_AWKWARD)

struct completion : uct_completion_t {
    completion();

    bool is_done() const
    {
        return count <= 0;
    }
};

struct party {
    node_t *node    = nullptr;
    bool is_stopped = false;
    bool is_away    = false; /* Only its progress thread runs */
    std::vector<bytes> messages;
    std::map<uct_ep_h, ucs_status_t> errors; /* A test takes out its own */
    std::function<void()> on_unlocked;
    std::function<void(const bytes &)> on_frame; /* Each that it sends */

    node_stats_t stats() const
    {
        return node_stats(node);
    }

    node_faults_t &faults() const
    {
        return *node_faults(node);
    }
};

/* Registered memory, with random contents at first */
struct region {
    bytes data;
    node_memory_t memory;
    node_t *node; /* NULL once it is deregistered */

    const uct_ccbuf_rkey_t *key() const
    {
        return &memory.key;
    }

    /* That of data, unless it is on the GPU */
    void *address() const
    {
        return reinterpret_cast<void *>(memory.key.region.address);
    }
};

class proto_test : public testing::TestWithParam<link_kind> {
protected:
    proto_test();
    void TearDown() override;

    bool has(unsigned caps) const
    {
        return (m_config.caps & caps) == caps;
    }

    /* With m_config as it is now */
    party &add_party();
    void close(party &p);
    region &add_region(party &p, size_t length, bool is_shared = false);
    region &add_gpu_region(party &p, size_t length);
    static void deregister(region &r);

    /* It lasts as long as the test, and must end exactly once */
    completion &add_completion();

    uct_ep_h create_ep(party &from, party &to);
    void destroy_ep(uct_ep_h ep);

    /* An endpoint whose link is up */
    uct_ep_h connect(party &from, party &to);

    /* Each NIC and each party runs once; returns whether anything happened */
    bool step();

    /* Until nothing more happens at this time */
    void settle(site at = site());
    void pass_time(uint64_t milliseconds);

    /* Lets time pass only while nothing else happens, and not so much that a
     * time-out could make up for a lost wake-up */
    void run_until(const condition &done, site at = site());

    /* Repeats the call while it gives UCS_ERR_NO_RESOURCE */
    ucs_status_t
    retry(const std::function<ucs_status_t()> &call, site at = site());

    ucs_status_t wait(const completion &comp, site at = site());
    void send(uct_ep_h ep, const bytes &message, site at = site());
    void flush(uct_ep_h ep, site at = site());

    /* These move the whole of local, to or from the start of remote */
    completion &put(uct_ep_h ep, region &local, region &remote);
    completion &get(uct_ep_h ep, region &local, region &remote);

    /* Waits for the endpoint's error handler */
    ucs_status_t take_error(party &p, uct_ep_h ep, site at = site());

    log_catcher m_log;
    random_source m_random;
    node_config_t m_config;
    std::deque<party> m_parties;

private:
    completion &zcopy(uct_ep_h ep, bool is_put, region &local, region &remote);
    void check_all_comes_back();

    std::deque<region> m_regions;
    std::deque<completion> m_completions;
    std::vector<uct_ep_h> m_eps;
};

} // namespace ccbuf

#endif
