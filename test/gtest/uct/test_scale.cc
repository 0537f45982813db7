/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What an iface and its peers cost. The peers are in a child process, so that
 * this one's memory and descriptors are the iface's alone.
 */

#include "uct_test.h"

#include <cstring>

namespace ccbuf {

namespace {

/* Signed, so that differences are */
struct usage {
    ssize_t shared      = static_cast<ssize_t>(nic::counters().shared_bytes);
    ssize_t heap        = static_cast<ssize_t>(private_bytes());
    ssize_t descriptors = count_descriptors();
};

} // namespace

class test_scale : public uct_test {
protected:
    static constexpr ssize_t FIRST_PEERS = 2; /* They make the pools grow */
    static constexpr ssize_t PEERS       = 32;
    static constexpr const char *PEERS_VARIABLE = "CCBUF_TEST_PEERS";

    void be_the_peers()
    {
        for (ssize_t i = 0; i < FIRST_PEERS + PEERS; ++i) {
            add_entity(smallest_settings()).address().send(line_to_parent());
        }

        line_to_parent().receive();
    }

    /* Keeps no operation, which would count as the peer's memory */
    endpoint &greet(entity &from, const channel &line, const span &payload)
    {
        endpoint &ep = from.connect(iface_address::receive(line));

        for (operation op : {operation::am(method::SHORT, {payload}),
                             operation::ep_flush().without_completion()}) {
            wait_until([&] { return op.start(ep) == UCS_OK; });
        }

        return ep;
    }
};

TEST_P(test_scale, an_iface_starts_with_at_most_4_mib_shared)
{
    CCBUF_NEEDS_SHARED_TRACKING();
    usage before;

    add_entity();
    EXPECT_GT(usage().shared, before.shared);
    EXPECT_LE(usage().shared - before.shared, ssize_t(4 * MIB));
}

TEST_P(test_scale, only_peer_queues_limit_the_endpoints)
{
    size_t most = add_entity().attr().max_num_eps;

    if (GetParam().has_peer_queues()) {
        EXPECT_LE(most, 1024U);
    } else {
        EXPECT_GE(most, 100000U);
    }
}

TEST_P(test_scale, an_idle_peer_costs_little_and_gives_it_back)
{
    CCBUF_NEEDS_SHARED_TRACKING();
    if (getenv(PEERS_VARIABLE) != nullptr) {
        be_the_peers();
        return;
    }

    /* malloc() counts what its threads cache as in use, and glibc 2.43 caches
     * as many blocks as there are peers here. A thread's first call would add
     * an arena. */
    if (!in_fresh_process(
                {{"GLIBC_TUNABLES",
                  "glibc.malloc.tcache_count=0:glibc.malloc.arena_max=1"}})) {
        return;
    }

    child peers(settings{{PEERS_VARIABLE, "1"}});
    entity &hub  = add_entity();
    span payload = hub.alloc(memory::PRIVATE, 8);
    std::vector<endpoint *> eps(PEERS);

    for (ssize_t i = 0; i < FIRST_PEERS; ++i) {
        greet(hub, peers.line(), payload);
    }

    usage before;
    for (endpoint *&ep : eps) {
        ep = &greet(hub, peers.line(), payload);
    }
    usage after;

    if (GetParam().has_peer_queues()) {
        EXPECT_LE(after.shared - before.shared, PEERS * ssize_t(64 * KIB));
        EXPECT_LE(after.descriptors - before.descriptors,
                  PEERS + ((after.shared - before.shared) / ssize_t(MIB)))
                << "one for each peer, and one for each slab";
    } else {
        EXPECT_EQ(before.shared, after.shared);
        EXPECT_EQ(before.descriptors, after.descriptors);

        /* Sealing adds a context of OpenSSL's for each direction */
        ssize_t contexts = GetParam().is_sealed() ? (3 * KIB) : 0;

        ssize_t own_records = PEERS * sizeof(endpoint);
        EXPECT_LE(after.heap - before.heap - own_records,
                  PEERS * (ssize_t(KIB) + contexts));
    }

    /* Tables keep their size */
    for (endpoint *ep : eps) {
        ep->destroy();
    }
    wait_until([&] {
        usage left;

        return (left.descriptors - before.descriptors <=
                (left.shared - before.shared) / ssize_t(MIB)) &&
               (2 * (left.heap - before.heap) < after.heap - before.heap);
    });

    hub.close_iface();
    peers.line().send();
    peers.finish();
}

CCBUF_INSTANTIATE_ON(test_scale, mode_variants());

class test_incast : public uct_test {
protected:
    static constexpr uint8_t SENDERS = 6;
    static constexpr size_t BACKLOG  = 512 * KIB;
    static constexpr size_t LENGTH   = 4000;
    static constexpr int FLOODS      = 3;
    static constexpr size_t STREAM   = 300;

    /* Each message starts with the number of those before it from its sender */
    void be_the_senders()
    {
        const channel line     = line_to_parent();
        iface_address receiver = iface_address::receive(line);
        std::vector<std::pair<endpoint *, operation>> senders;
        uint64_t total = 0;
        auto report    = [&] {
            bytes data(sizeof(total));

            for (auto &sender : senders) {
                flush(*sender.first);
            }
            memcpy(data.data(), &total, sizeof(total));
            line.send(data);
            line.receive();
        };

        for (uint8_t id = 0; id < SENDERS; ++id) {
            entity &e    = add_entity();
            span payload = e.alloc(memory::PRIVATE, LENGTH);
            operation op = operation::am(method::BCOPY, {payload}, id);

            op.on_done = [&total, payload] {
                ++*reinterpret_cast<uint64_t *>(payload.data);
                ++total;
            };
            senders.emplace_back(&e.connect(receiver), op);
            post(*senders.back().first, op);
        }
        report();

        for (int flood = 0; flood < FLOODS; ++flood) {
            for (auto &[ep, op] : senders) {
                exhaust(*ep, op);
            }
            report();
        }

        for (size_t i = 0; i < STREAM; ++i) {
            post(*senders[i % SENDERS].first, senders[i % SENDERS].second);
        }
        report();
    }

    /* Returns how many the senders have sent in all */
    static uint64_t sent(const child &senders)
    {
        return load_word(senders.line().receive().data(), sizeof(uint64_t));
    }

    void receive_up_to(entity &receiver, uint64_t total)
    {
        wait_until([&] {
            for (const message &m : std::exchange(receiver.inbox, {})) {
                EXPECT_EQ(LENGTH, m.data.size());
                EXPECT_EQ(m_next[m.id]++,
                          load_word(m.data.data(), sizeof(uint64_t)));
                ++m_received;
            }
            return m_received >= total;
        });
        EXPECT_EQ(total, m_received);
    }

    static void expect_bounded(const usage &before, site at = site())
    {
        testing::ScopedTrace trace(at.file, at.line, "expect_bounded");
        /* Headers and pools; and datagrams that wait for a gap */
        const bool has_gaps = (GetParam().faults > 0) ||
                              (nic::is_efa() && GetParam().late);
        const size_t slack = (96 * KIB) + (has_gaps ? BACKLOG : 0);
        usage after;

        EXPECT_LE(after.heap - before.heap,
                  ssize_t(BACKLOG + (SENDERS * LENGTH) + slack));
        EXPECT_EQ(before.shared, after.shared);
    }

private:
    uint64_t m_next[UCT_AM_ID_MAX] = {};
    uint64_t m_received            = 0;
};

TEST_P(test_incast, a_slow_receiver_loses_nothing_and_stays_in_its_backlog)
{
    if (is_fresh_process()) {
        be_the_senders();
        return;
    }

    child senders;
    entity &receiver = add_entity({{"AM_BACKLOG", std::to_string(BACKLOG)},
                                   {"AM_WINDOW", std::to_string(BACKLOG)}});

    receiver.address().send(senders.line());
    receive_up_to(receiver, sent(senders));
    usage before;
    uint64_t total = 0;

    /* The receiver sleeps until no sender can go on */
    receiver.slowdown = 4;
    for (int flood = 0; flood < FLOODS; ++flood) {
        SCOPED_TRACE("flood " + std::to_string(flood));
        senders.line().send();
        total = sent(senders);
        expect_bounded(before);
        receive_up_to(receiver, total);
    }

    senders.line().send();
    receive_up_to(receiver, total + STREAM);
    EXPECT_EQ(total + STREAM, sent(senders));
    expect_bounded(before);

    senders.line().send();
    senders.finish();
}

CCBUF_INSTANTIATE(test_incast);

} // namespace ccbuf
