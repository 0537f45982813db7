/* SPDX-License-Identifier: BSD-3-Clause */

/* How peers share a target's staging */

#include "fixture.h"

namespace ccbuf {

class test_leases : public proto_test {
protected:
    struct client {
        party &self;
        uct_ep_h ep;
        region &local, &remote;
    };

    client add_client(party &target, size_t length = BULK)
    {
        party &p = add_party();

        return {p, connect(p, target), add_region(p, length),
                add_region(target, length)};
    }

    /* It asks for leases, and stops before it hears the answer */
    client add_stopped_client(party &target)
    {
        client c = add_client(target);

        put(c.ep, c.local, c.remote);
        c.self.is_stopped = true;
        settle();
        return c;
    }

    void put_and_get(const client &c)
    {
        m_random.fill(c.local.data.data(), c.local.data.size());
        EXPECT_EQ(UCS_OK, wait(put(c.ep, c.local, c.remote)));
        EXPECT_TRUE(same_bytes(c.local.data, c.remote.data));

        m_random.fill(c.remote.data.data(), c.remote.data.size());
        EXPECT_EQ(UCS_OK, wait(get(c.ep, c.local, c.remote)));
        EXPECT_TRUE(same_bytes(c.remote.data, c.local.data));
    }
};

TEST_P(test_leases, are_kept_between_ops_and_returned_when_idle)
{
    party &target = add_party();
    client c      = add_client(target, 5000);

    put_and_get(c);
    put_and_get(c);
    EXPECT_EQ(1u, target.stats().frames[UCT_CCBUF_FRAME_GRANT]);
    EXPECT_EQ(1u, target.stats().leases_used);

    pass_time(50);
    EXPECT_EQ(0u, target.stats().leases_used);
    EXPECT_EQ(0u, target.stats().buffers_taken);
}

TEST_P(test_leases, a_first_get_does_not_wait_for_its_grant)
{
    party &target = add_party();
    client c      = add_client(target, m_config.limits.chunk_size);

    /* The target hears from the client only once */
    target.is_stopped = true;
    completion &comp  = get(c.ep, c.local, c.remote);
    settle();
    c.self.is_stopped = true;
    target.is_stopped = false;
    settle();
    c.self.is_stopped = false;
    target.is_stopped = true;

    EXPECT_EQ(UCS_OK, wait(comp));
    EXPECT_TRUE(same_bytes(c.remote.data, c.local.data));
    EXPECT_EQ(c.local.data.size(), c.self.stats().by_lease);
}

TEST_P(test_leases, a_first_get_waits_for_the_pool_to_grow)
{
    party &target = add_party();
    client first = add_client(target, 5000), second = add_client(target, 5000);

    EXPECT_EQ(UCS_OK, wait(get(first.ep, first.local, first.remote)));
    ASSERT_EQ(1u, target.stats().buffers_taken);
    EXPECT_EQ(UCS_OK, wait(get(second.ep, second.local, second.remote)));
    EXPECT_TRUE(same_bytes(second.remote.data, second.local.data));
    EXPECT_EQ(0u, second.self.stats().in_frames);
}

TEST_P(test_leases, a_first_get_that_is_refused_comes_in_frames)
{
    m_config.chunks = 4;
    party &target   = add_party();
    client first    = add_stopped_client(target);
    client late     = add_client(target);
    bytes before    = late.remote.data;
    uint64_t word   = ~0ul;

    /* The put must not overtake it */
    completion &comp = get(late.ep, late.local, late.remote);
    require_ok(retry([&] {
        return ep_put_short(late.ep, &word, sizeof(word),
                            &late.remote.data[10000], late.remote.key());
    }));
    EXPECT_EQ(UCS_OK, wait(comp));
    EXPECT_TRUE(same_bytes(before, late.local.data));
    EXPECT_EQ(0u, late.self.stats().by_lease);

    first.self.is_stopped = false;
    flush(first.ep);
    flush(late.ep);
}

TEST_P(test_leases, peers_take_turns)
{
    constexpr size_t LENGTH = 512 * KIB;
    m_config.chunks         = 4;
    party &target           = add_party();
    std::vector<client> clients;
    std::vector<completion *> puts;

    for (unsigned i = 0; i < 4; ++i) {
        clients.push_back(add_client(target, LENGTH));
    }

    for (const client &c : clients) {
        puts.push_back(&put(c.ep, c.local, c.remote));
    }

    run_until([&] {
        return std::any_of(puts.begin(), puts.end(),
                           [](completion *comp) { return comp->is_done(); });
    });
    for (const client &c : clients) {
        EXPECT_GT(c.self.stats().by_lease, LENGTH / 2);
    }

    for (const client &c : clients) {
        flush(c.ep);
        EXPECT_TRUE(same_bytes(c.local.data, c.remote.data));
    }
}

TEST_P(test_leases, frames_serve_while_stopped_peers_hold_all_chunks)
{
    m_config.chunks = 4;
    party &target   = add_party();
    client first    = add_stopped_client(target);

    ASSERT_EQ(m_config.chunks, target.stats().leases_used);
    client late = add_client(target);
    put_and_get(late);
    send(late.ep, bytes(m_config.max_bcopy, 7));
    settle();
    EXPECT_EQ(std::vector<bytes>{bytes(m_config.max_bcopy, 7)},
              target.messages);
    EXPECT_EQ(1u, target.stats().frames[UCT_CCBUF_FRAME_NO_CHUNK]);
    EXPECT_EQ(0u, late.self.stats().by_lease);

    first.self.is_stopped = false;
    flush(first.ep);
    EXPECT_TRUE(same_bytes(first.local.data, first.remote.data));

    pass_time(50);
    EXPECT_EQ(0u, target.stats().buffers_taken);
    put_and_get(late);
    EXPECT_EQ(2 * BULK, late.self.stats().by_lease);
}

TEST_P(test_leases, come_back_from_a_dead_peer)
{
    party &target = add_party();
    client c      = add_stopped_client(target);

    /* A stopped peer's NIC still answers */
    pass_time(2 * NODE_TIMEOUT_MS);
    EXPECT_EQ(m_config.limits.leases, target.stats().leases_used);

    c.self.faults().is_dead = 1;
    pass_time(2 * NODE_TIMEOUT_MS);
    EXPECT_EQ(0u, target.stats().leases_used);
    EXPECT_EQ(0u, target.stats().buffers_taken);
    node_fail_link(c.self.node, target.node);
}

TEST_P(test_leases, frames_serve_while_our_own_chunks_are_with_a_dead_peer)
{
    m_config.chunks = 1;
    party &dead = add_party(), &target = add_party();
    client c = add_client(target);

    put(connect(c.self, dead), c.local, add_region(dead, BULK));
    c.self.is_stopped = true;
    settle();
    c.self.is_stopped     = false;
    dead.faults().is_dead = 1;
    settle();
    ASSERT_EQ(1u, c.self.stats().buffers_taken);

    put_and_get(c);
    EXPECT_EQ(2 * BULK, c.self.stats().in_frames);
}

CCBUF_ON_LINKS(test_leases, LIKE_RC, SEALED, AWKWARD, UNORDERED, THREADED);

} // namespace ccbuf
