/* SPDX-License-Identifier: BSD-3-Clause */

/* A virtual function in a guest: few doorbell pages, perhaps no write
 * combining, and pages that are slow to convert */

#include "survival_test.h"

#include <array>
#include <atomic>
#include <future>

namespace ccbuf {

namespace {

constexpr const char *DEVICE = "mlx5_0";

simnic_objects_t held()
{
    simnic_objects_t result;

    simnic_objects_get(&result);
    return result;
}

/* While it exists, each slow call lasts until another thread has taken the
 * lock of each endpoint's iface. A caller that holds one would wait for ever.
 */
class lock_probe {
public:
    explicit lock_probe(std::vector<uct_ep_h> eps)
    {
        s_eps   = std::move(eps);
        s_calls = 0;
        s_is_on = true;
        simnic_on_slow_call(on_slow_call);
    }

    ~lock_probe()
    {
        s_is_on = false;
        simnic_on_slow_call(nullptr);
        poll_until([] { return s_running == 0; });
    }

    lock_probe(const lock_probe &)            = delete;
    lock_probe &operator=(const lock_probe &) = delete;

    static unsigned calls()
    {
        return s_calls;
    }

private:
    static void take_each_lock()
    {
        for (uct_ep_h ep : s_eps) {
            uct_ep_pending_purge(ep, nullptr, nullptr);
        }
    }

    static void on_slow_call()
    {
        ++s_running;
        if (s_is_on) {
            auto taken = std::async(std::launch::async, take_each_lock);

            ++s_calls;
            if (taken.wait_for(std::chrono::seconds(30)) !=
                std::future_status::ready) {
                ADD_FAILURE() << "a slow call runs under an iface's lock";
                abort();
            }
        }
        --s_running;
    }

    static inline std::vector<uct_ep_h> s_eps;
    static inline std::atomic<unsigned> s_calls, s_running;
    static inline std::atomic<bool> s_is_on;
};

} // namespace

class test_guest : public survival_test {
protected:
    ~test_guest() override
    {
        if (nic::is_simulated()) {
            simnic_set_doorbell_pages(DEVICE, 0);
        }
    }

    void SetUp() override
    {
        survival_test::SetUp();
        CCBUF_NEEDS_SIMULATOR();
        CCBUF_SKIP_UNLESS(!nic::is_efa(), "no guest has an EFA");
    }

    /* With room for one link, the hub closes it to reach the other peer */
    void
    alternate(entity &hub, const std::array<entity *, 2> &peers, unsigned links)
    {
        const std::array<endpoint *, 2> eps = {&hub.connect(*peers[0]),
                                               &hub.connect(*peers[1])};
        const span payload                  = hub.alloc(memory::PRIVATE, 100);

        for (unsigned i = 0; i < links; ++i) {
            entity &to       = *peers[i % 2];
            const bytes data = payload.randomize(m_random);

            post(*eps[i % 2], operation::am(method::BCOPY, {payload}));
            flush(*eps[i % 2]);
            wait_until([&] { return !to.inbox.empty(); });
            ASSERT_EQ(1U, to.inbox.size());
            EXPECT_TRUE(same_bytes(data, to.inbox.front().data));
            EXPECT_TRUE(peers[1 - (i % 2)]->inbox.empty());
            to.inbox.clear();
        }

        for (endpoint *ep : eps) {
            EXPECT_TRUE(ep->errors.empty());
            ep->destroy();
        }
    }
};

TEST_P(test_guest, the_domains_of_a_process_share_their_doorbell_pages)
{
    std::array<entity *, 6> all;

    /* One for the context, and one for each two ifaces */
    ASSERT_EQ(0, simnic_set_doorbell_pages(DEVICE, 4));
    for (entity *&e : all) {
        e = &add_entity();
    }

    EXPECT_EQ(1U, held().contexts);
    check_works(all[0]->connect(*all[5]), *all[5]);
}

TEST_P(test_guest, a_lack_of_doorbell_pages_names_the_remedy)
{
    entity &third = add_entity();

    third.close_iface();
    add_entity();
    add_entity();
    ASSERT_EQ(0, simnic_set_doorbell_pages(DEVICE, held().doorbell_pages));
    EXPECT_EQ(UCS_ERR_NO_MEMORY, third.open_iface({}));
    log_tally::expect_one("ibv_alloc_td.*doorbell pages.*VF_LOG_BAR_SIZE");
    m_log.expect("doorbell pages");
}

TEST_P(test_guest, a_context_that_has_failed_unheard_is_not_shared)
{
    const domain idle(GetParam());

    ASSERT_EQ(0, simnic_fail_device(DEVICE));
    entity &a = add_entity(), &b = add_entity();
    EXPECT_EQ(2U, held().contexts);
    check_works(a.connect(b), b);
}

TEST_P(test_guest, without_blueflame_all_ifaces_ring_one_register)
{
    if (!in_fresh_process({{"SIMNIC_NO_BLUEFLAME", "1"}})) {
        return;
    }

    entity &a = add_entity(), &b = add_entity();

    EXPECT_EQ(1U, held().doorbell_pages);
    check_works(a.connect(b), b, BULK_SIZE);

    /* And at the same time, with no lock in common */
    run_threads(2, [](unsigned) {
        const unsigned adds = 200;
        cluster c(GetParam());
        entity &from = c.add_entity(), &to = c.add_entity();
        endpoint &ep = from.connect(to);
        span word    = to.alloc(memory::SHARED, 8);

        for (unsigned i = 0; i < adds; ++i) {
            c.post(ep, operation::atomic_post(UCT_ATOMIC_OP_ADD, word, 1));
        }

        c.flush(ep);
        EXPECT_EQ(adds, load_word(word.data, 8));
    });
}

TEST_P(test_guest, a_missing_receive_is_waited_for)
{
    CCBUF_NEEDS_PEER_QUEUES();
    simnic_path_t path;

    flush(establish(add_entity(), add_entity()));
    ASSERT_EQ(0, simnic_last_path(DEVICE, 1, SIMNIC_PATH_RC, &path));
    EXPECT_EQ(7U, path.rnr_retry);
}

TEST_P(test_guest, new_links_reuse_queue_pairs_and_give_them_back)
{
    CCBUF_NEEDS_SHARED_TRACKING();
    CCBUF_NEEDS_PEER_QUEUES();
    const unsigned links = 40;
    entity &hub          = add_entity({{"MAX_CONNECTIONS", "1"}});
    const std::array<entity *, 2> peers = {&add_entity(), &add_entity()};
    const uint64_t qps = held().qps, before = nic::counters().conversions;

    /* Two new queue pairs would take 20 conversions, there and back */
    alternate(hub, peers, links);
    EXPECT_LT(nic::counters().conversions - before, 5 * links);

    /* With no call of the owners */
    poll_until([&] {
        usleep(10000);
        return held().qps == qps;
    });
}

/* Its peer has agreed to nothing, and may still be sending to it */
TEST_P(test_guest, the_queue_pair_of_a_failed_link_is_not_kept)
{
    CCBUF_NEEDS_DIRECT_RDMA();
    entity &from = add_entity(), &to = add_entity();
    const uint64_t qps = held().qps;
    endpoint &ep       = establish(from, to);
    const span remote  = to.alloc(memory::SHARED, 8);

    m_log.allow("");
    establish(to, from);
    to.dereg(remote);
    post(ep, operation::put(method::SHORT, {from.alloc(memory::PRIVATE, 8)},
                            remote));
    expect_one_error(ep);
    wait_until([&] {
        const simnic_objects_t now = held();

        EXPECT_EQ(0U, now.reset_qps);
        return now.qps == qps;
    });
}

TEST_P(test_guest, spare_queue_pairs_give_way_to_other_ifaces)
{
    CCBUF_NEEDS_PEER_QUEUES();
    entity &a = add_entity(), &b = add_entity();
    entity &c = add_entity(), &d = add_entity();
    endpoint &first = establish(a, b);
    const scoped_nic_limits limits({held().qps, 0, 0, 0});

    first.destroy();
    wait_until([] { return held().reset_qps == 2; });
    check_works(c.connect(d), d);
}

TEST_P(test_guest, nothing_slow_runs_under_the_lock_of_an_iface)
{
    CCBUF_NEEDS_SHARED_TRACKING();
    CCBUF_NEEDS_PEER_QUEUES();
    if (!in_fresh_process({{"SIMNIC_CONVERT_USEC", "100"}})) {
        return;
    }

    entity &hub = add_entity({{"MAX_CONNECTIONS", "1"}});
    const std::array<entity *, 2> peers = {&add_entity(), &add_entity()};
    const simnic_counters_t before      = nic::counters();
    const uint64_t qps                  = held().qps;
    const lock_probe probe({hub.connect(hub).handle,
                            peers[0]->connect(*peers[0]).handle,
                            peers[1]->connect(*peers[1]).handle});

    /* Links and pools come and go, and the port is looked at */
    alternate(hub, peers, 4);
    endpoint &ep = hub.connect(*peers[0]);
    check_put_and_get(ep, hub.alloc(memory::PRIVATE, 4 * MIB),
                      peers[0]->alloc(memory::PRIVATE, 4 * MIB));
    ep.destroy();
    EXPECT_EQ(0, simnic_set_port_state(DEVICE, 1, 0));
    EXPECT_EQ(0, simnic_set_port_state(DEVICE, 1, 1));
    wait_until([&] {
        return (held().qps == qps) &&
               (nic::counters().shared_bytes <= before.shared_bytes + MIB);
    });

    EXPECT_GT(nic::counters().conversions, before.conversions);
    EXPECT_GT(lock_probe::calls(), 20U);
}

CCBUF_INSTANTIATE_ON(test_guest, ending_variants());

} // namespace ccbuf
