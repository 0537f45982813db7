/* SPDX-License-Identifier: BSD-3-Clause */

/* Connections: how they are made, how they end, and what they give back */

#include "uct_test.h"

#include <array>
#include <atomic>

namespace ccbuf {

class test_connect : public uct_test {
protected:
    /* Every first send is tried before anyone progresses */
    void check_all_to_all(size_t count)
    {
        std::vector<entity *> all(count);
        std::vector<std::pair<endpoint *, operation *>> sends;

        for (entity *&e : all) {
            e = &add_entity();
        }

        for (entity *from : all) {
            for (entity *to : all) {
                operation op = operation::am(method::SHORT,
                                             {from->alloc(memory::PRIVATE, 8)});

                sends.emplace_back(&from->connect(*to), &keep(op));
                sends.back().second->start(*sends.back().first);
            }
        }

        for (auto &send : sends) {
            wait_until([&] {
                return send.second->done() ||
                       (send.second->start(*send.first) == UCS_OK);
            });
        }

        for (size_t i = 0; i < sends.size(); ++i) {
            check_traffic(*sends[i].first, *all[i % count], KIB);
        }

        for (entity *e : all) {
            EXPECT_EQ(2 * count, e->inbox.size());
        }
    }

    /* Starts a put and a get on each route */
    void start_bulk_work(endpoint &ep, entity &to)
    {
        for (route r : ROUTES) {
            span local  = ep.owner.alloc(r.local, BULK_SIZE);
            span remote = to.alloc(r.remote, BULK_SIZE);

            post(ep, operation::put(method::ZCOPY, {local}, remote));
            post(ep, operation::get(method::ZCOPY, {local}, remote));
        }
    }

    void check_times_out(unsigned sleep_on)
    {
        entity &from          = add_entity({{"CONNECT_TIMEOUT", "100ms"}}),
               &gone          = add_entity();
        iface_address address = gone.address();

        gone.close_iface();
        from.sleep_on   = sleep_on;
        endpoint &ep    = from.connect(address);
        operation &send = keep(
                operation::am(method::SHORT, {from.alloc(memory::PRIVATE, 8)}));

        send.start(ep);
        wait_until([&] { return !ep.errors.empty(); });
        m_log.expect("CONNECT_TIMEOUT|timed out");
        EXPECT_TRUE(UCS_STATUS_IS_ERR(ep.errors[0]));
        EXPECT_EQ(ep.errors[0], send.start(ep));
        settle();
        EXPECT_EQ(1U, ep.errors.size());
    }
};

TEST_P(test_connect, loopback_to_the_same_iface)
{
    entity &self = add_entity();

    check_traffic(self.connect(self), self);
}

TEST_P(test_connect, all_connect_to_all_at_once)
{
    check_all_to_all(3);
}

TEST_P(test_connect, all_connect_to_all_under_datagram_loss)
{
    CCBUF_NEEDS_SIMULATOR();
    nic::set_datagram_faults(25, m_random.next());
    check_all_to_all(4);
}

TEST_P(test_connect, peers_may_have_different_settings)
{
    entity &large = add_entity(), &small = add_entity(smallest_settings());

    check_traffic(large.connect(small), small);
    check_traffic(small.connect(large), large);
}

TEST_P(test_connect, an_address_of_wire_version_1_is_refused)
{
    entity &self           = add_entity();
    iface_address old      = self.address();
    uct_ep_params_t params = {};
    uct_ep_h ep;

    old.iface[0]      = 1;
    params.field_mask = UCT_EP_PARAM_FIELD_IFACE | UCT_EP_PARAM_FIELD_DEV_ADDR |
                        UCT_EP_PARAM_FIELD_IFACE_ADDR;
    params.iface    = self.iface();
    params.dev_addr = reinterpret_cast<const uct_device_addr_t *>(
            old.device.data());
    params.iface_addr = reinterpret_cast<const uct_iface_addr_t *>(
            old.iface.data());
    EXPECT_EQ(UCS_ERR_UNREACHABLE, uct_ep_create(&params, &ep));
    m_log.expect("wire version.*release");
}

TEST_P(test_connect, a_closed_iface_times_out)
{
    check_times_out(0);
}

TEST_P(test_connect, a_time_out_wakes_a_sleeper)
{
    check_times_out(UCT_EVENT_RECV | UCT_EVENT_SEND_COMP);
}

TEST_P(test_connect, endpoints_share_a_connection_and_return_it)
{
    CCBUF_NEEDS_SHARED_TRACKING();
    CCBUF_NEEDS_PEER_QUEUES();
    entity &a = add_entity(), &b = add_entity();
    endpoint *last     = &establish(a, b);
    unsigned connected = count_descriptors();
    uint64_t shared    = nic::counters().shared_bytes;

    for (int round = 0; round < 10; ++round) {
        endpoint &sibling = establish(a, b), &reverse = establish(b, a);

        EXPECT_EQ(connected, count_descriptors());
        sibling.destroy();
        last->destroy();
        check_put_and_get(reverse, b.alloc(memory::PRIVATE, 8),
                          a.alloc(memory::PRIVATE, 8));
        reverse.destroy();

        /* Only the two for datagrams stay in use */
        wait_until([] {
            simnic_objects_t held;

            simnic_objects_get(&held);
            return held.qps - held.reset_qps == (nic::has_ud() ? 2 : 0);
        });
        last = &establish(a, b);
    }

    EXPECT_EQ(shared, nic::counters().shared_bytes);

    /* Each side's queue pair held a descriptor */
    last->destroy();
    wait_until([&] { return count_descriptors() <= connected - 2; });
}

TEST_P(test_connect, a_new_endpoint_may_meet_a_closing_connection)
{
    entity &a = add_entity(), &b = add_entity();

    for (size_t round = 0; round < GetParam().rounds(40); ++round) {
        bool forth   = m_random.below(2) == 0;
        endpoint &ep = establish(forth ? a : b, forth ? b : a);

        EXPECT_TRUE(ep.errors.empty());
        ep.destroy();
        for (size_t turn = 0; turn < round % 8; ++turn) {
            progress();
        }
    }

    check_traffic(a.connect(b), b);
}

TEST_P(test_connect, flushed_messages_survive_the_sender)
{
    const size_t count = 10;
    entity &from = add_entity(), &to = add_entity();
    endpoint &ep = establish(from, to);
    span payload = from.alloc(memory::PRIVATE, KIB);
    bytes data   = payload.randomize(m_random);

    to.slowdown = 1000;
    for (size_t i = 0; i < count; ++i) {
        post(ep, operation::am(method::BCOPY, {payload}));
    }
    flush(ep);
    from.close_iface();

    wait_until([&] { return to.inbox.size() == count; });
    EXPECT_TRUE(same_bytes(data, to.inbox.back().data));
}

TEST_P(test_connect, both_sides_flush_and_close_at_once)
{
    const unsigned rounds           = GetParam().rounds(24);
    std::atomic<unsigned> opened[2] = {};
    std::vector<std::array<iface_address, 2>> addresses(rounds);
    span words[2];

    run_threads(2, [&](unsigned self) {
        cluster c(GetParam());
        entity &e    = c.add_entity();
        span payload = e.alloc(memory::PRIVATE, 8);

        words[self] = e.alloc(memory::PRIVATE, 4);
        for (unsigned round = 0; round < rounds; ++round) {
            addresses[round][self] = e.address();
            ++opened[self];
            c.wait_until([&] { return opened[1 - self] > round; });

            endpoint &ep = e.connect(addresses[round][1 - self]);
            c.post(ep, operation::atomic_post(UCT_ATOMIC_OP_ADD,
                                              words[1 - self], 1));
            c.post(ep, operation::ep_fence());
            c.post(ep, operation::am(method::SHORT, {payload}));
            c.flush(ep);
            c.wait_until([&] { return e.inbox.size() > round; });
            EXPECT_EQ(round + 1, load_word(words[self].data, 4));
            EXPECT_TRUE(ep.errors.empty());

            e.close_iface();
            require_ok(e.open_iface({}));
        }

        /* The peer uses a key that this domain unpacked */
        ++opened[self];
        c.wait_until([&] { return opened[1 - self] > rounds; });
    });
}

/* It also closes as soon as the peer agrees, and does not sit out its LINGER */
TEST_P(test_connect, a_closing_iface_answers_all_that_it_has_executed)
{
    m_log.allow("connection|peer|closed");
    for (unsigned round = 0; round < 4; ++round) {
        cluster ours(GetParam()), theirs(GetParam());
        entity &from  = ours.add_entity();
        entity &to    = theirs.add_entity({{"LINGER", "60m"}});
        span word     = to.alloc(memory::PRIVATE, 4);
        endpoint &ep  = from.connect(to);
        operation add = operation::atomic_post(UCT_ATOMIC_OP_ADD, word, 1);
        std::atomic<unsigned> flushed(0);
        auto add_and_flush = [&] {
            if (ours.attempt(ep, add).status() != UCS_OK) {
                return false;
            }

            operation &flush = ours.attempt(ep, operation::ep_flush());
            ours.wait_until([&] { return flush.done(); });
            return flush.status() == UCS_OK;
        };

        run_threads(2, [&](unsigned self) {
            if (self == 0) {
                theirs.wait_until([&] { return flushed > round; });
                to.close_iface();
                return;
            }

            while ((flushed < 200) && add_and_flush()) {
                ++flushed;
            }
        });
        EXPECT_EQ(flushed, load_word(word.data, 4));
    }
}

TEST_P(test_connect, an_endpoint_is_destroyed_with_work_in_flight)
{
    entity &from = add_entity(), &to = add_entity();
    endpoint &sibling = establish(from, to), &doomed = from.connect(to);

    start_bulk_work(doomed, to);
    doomed.destroy();
    check_traffic(sibling, to);
}

TEST_P(test_connect, an_iface_is_closed_with_work_in_flight)
{
    entity &from = add_entity(), &to = add_entity();

    m_log.allow("connection|peer");
    start_bulk_work(establish(from, to), to);
    progress();
    from.close_iface();
    settle();

    require_ok(from.open_iface({}));
    check_traffic(from.connect(to), to);
}

/* With no pending request, only the iface's own news can wake it */
TEST_P(test_connect, a_sleeper_is_woken_when_its_link_is_up)
{
    entity &from = add_entity(), &to = add_entity();
    uct_ep_h ep = from.connect(to).handle;

    from.paused = true;
    while (uct_ep_am_short(ep, 0, 0, "", 0) == UCS_ERR_NO_RESOURCE) {
        uct_iface_progress(from.iface());
        if ((uct_iface_event_arm(from.iface(), UCT_EVENT_SEND_COMP) ==
             UCS_OK) &&
            (uct_ep_am_short(ep, 0, 0, "", 0) == UCS_ERR_NO_RESOURCE)) {
            wait_until([&] { return is_readable(from.event_fd()); });
        }
    }

    from.paused = false;
    wait_until([&] { return !to.inbox.empty(); });
}

CCBUF_INSTANTIATE(test_connect);

} // namespace ccbuf
