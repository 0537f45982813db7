/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Both ends of a UD link's reliability, driven as ud_link.c drives them, over a
 * faulty network with a virtual clock.
 */

#include "unit_test.h"

extern "C" {
#include <uct/ib/ccbuf/flow/reorder.h>
#include <uct/ib/ccbuf/flow/retransmit.h>
}

#include <deque>
#include <map>
#include <set>

namespace ccbuf {

namespace {

constexpr uint64_t USEC  = 1000;
constexpr uint64_t NEVER = UINT64_MAX;

struct packet {
    uct_ccbuf_packet_t super;
    size_t payload; /* Its place in the sender's stream */
};

struct side;

struct datagram {
    side *to;
    bool asks, is_ack_only;
    uint32_t seq, ack;
    size_t payload;
    uct_ccbuf_ud_sack_t sack;
};

struct side {
    uct_ccbuf_retransmit_t tx;
    uct_ccbuf_reorder_t rx;
    side *peer;
    uint32_t first;
    std::deque<packet> storage;
    size_t wanted, sent, delivered, resent, time_outs;
    uint64_t expires_at = NEVER;
    bool owes_ack;
};

size_t payload_of(const uct_ccbuf_packet_t *p)
{
    return reinterpret_cast<const packet *>(p)->payload;
}

} // namespace

class unit_ud_flow : public unit_test {
protected:
    /* Each side's numbers wrap after fewer than `wrap_within` packets */
    void open(unsigned window, size_t wrap_within = 100)
    {
        m_network.clear();
        for (side *s : {&m_a, &m_b}) {
            *s       = {};
            s->peer  = (s == &m_a) ? &m_b : &m_a;
            s->first = UINT32_MAX - m_random.below(wrap_within);
            uct_ccbuf_retransmit_init(&s->tx, s->first, window);
            s->tx.serial = UINT32_MAX - m_random.below(wrap_within);
        }

        for (side *s : {&m_a, &m_b}) {
            s->rx = {nullptr, s->peer->first, static_cast<uint16_t>(window), 0};
        }
    }

    /* Returns false once nothing is on its way and no timer runs */
    bool step()
    {
        service(m_a);
        service(m_b);

        side &due = (m_a.expires_at <= m_b.expires_at) ? m_a : m_b;
        if (!m_network.empty() &&
            (m_network.begin()->first <= due.expires_at)) {
            auto next = m_network.extract(m_network.begin());

            m_now = next.key();
            receive(*next.mapped().to, next.mapped());
        } else if (due.expires_at != NEVER) {
            m_now = due.expires_at;
            expire(due);
        } else {
            return false;
        }

        return true;
    }

    void run_until(const condition &done)
    {
        for (size_t steps = 0; !done() && step(); ++steps) {
            if (HasFailure() || (steps > 1000000)) {
                abort_test("the transfer does not finish");
            }
        }
    }

    void transfer(size_t forth, size_t back = 0)
    {
        m_a.wanted += forth;
        m_b.wanted += back;
        run_until([] { return false; });

        for (const side *s : {&m_a, &m_b}) {
            EXPECT_EQ(s->wanted, s->peer->delivered);
            EXPECT_EQ(static_cast<uint32_t>(s->first + s->wanted), s->tx.acked);
            EXPECT_EQ(nullptr, s->tx.head);
            EXPECT_EQ(nullptr, s->rx.held);
        }
    }

    side m_a = {}, m_b = {};
    uint64_t m_now   = 0;
    uint64_t m_delay = 10 * USEC; /* One way */
    unsigned m_loss = 0, m_duplication = 0, m_reordering = 0; /* Percent */
    std::multiset<size_t> m_doomed; /* Payloads to lose, once for each entry */

private:
    bool happens(unsigned percent)
    {
        return m_random.below(100) < percent;
    }

    void transmit(side &s, const uct_ccbuf_packet_t *p, bool asks)
    {
        datagram d = {s.peer, asks, p == nullptr, 0, s.rx.next, 0, {}};

        s.owes_ack = s.owes_ack && (p != nullptr) && (s.rx.held != nullptr);
        if (p == nullptr) {
            uct_ccbuf_reorder_sack(&s.rx, &d.sack);
        } else {
            d.seq     = p->seq;
            d.payload = payload_of(p);
            if (m_doomed.extract(d.payload)) {
                return;
            }
        }

        for (int copies = happens(m_duplication) ? 2 : 1; copies > 0;
             --copies) {
            uint64_t extra = happens(m_reordering) ?
                                     m_random.below(m_delay
                                                    << m_random.below(8)) :
                                     0;

            if (!happens(m_loss)) {
                m_network.emplace(m_now + m_delay + extra, d);
            }
        }
    }

    void send_new(side &s)
    {
        uct_ccbuf_packet_t *p =
                &s.storage.emplace_back(packet{{}, s.sent++}).super;
        bool asks = uct_ccbuf_retransmit_push(&s.tx, p) != 0;

        EXPECT_LE(s.tx.in_flight, s.tx.cwnd);
        transmit(s, p, asks);
        if (asks) {
            uct_ccbuf_retransmit_asked(&s.tx, m_now);
        }
        if (s.expires_at == NEVER) {
            s.expires_at = m_now + uct_ccbuf_retransmit_set_timer(&s.tx);
        }
    }

    void service(side &s)
    {
        while (uct_ccbuf_packet_t *p = uct_ccbuf_retransmit_due(&s.tx)) {
            EXPECT_TRUE((s.tx.in_flight < s.tx.cwnd) || (s.tx.forced > 0));
            uct_ccbuf_retransmit_resent(&s.tx, p);
            transmit(s, p, true);
            ++s.resent;
        }

        while ((s.sent < s.wanted) && uct_ccbuf_retransmit_has_room(&s.tx)) {
            send_new(s);
        }

        if (s.owes_ack) {
            transmit(s, nullptr, false);
        }

        check_counters(s);
    }

    void expire(side &s) const
    {
        uint64_t silence = s.tx.silence;

        s.expires_at = uct_ccbuf_retransmit_expire(&s.tx) ?
                               (m_now + uct_ccbuf_retransmit_set_timer(&s.tx)) :
                               NEVER;
        s.time_outs += (s.tx.silence > silence) ? 1 : 0;
    }

    void receive(side &s, const datagram &d) const
    {
        ASSERT_TRUE(uct_ccbuf_retransmit_is_valid_ack(&s.tx, d.ack));
        while (const uct_ccbuf_packet_t *p = uct_ccbuf_retransmit_pop(&s.tx,
                                                                      d.ack)) {
            EXPECT_LT(payload_of(p), s.peer->delivered) << "freed too early";
        }

        if (d.is_ack_only) {
            uct_ccbuf_retransmit_sack(&s.tx, d.ack, &d.sack);
        } else {
            receive_data(s, d);
        }

        if (uct_ccbuf_retransmit_has_sample(&s.tx) &&
            uct_ccbuf_retransmit_sample(&s.tx, m_now)) {
            s.expires_at = m_now + uct_ccbuf_retransmit_set_timer(&s.tx);
        }
    }

    static void receive_data(side &s, const datagram &d)
    {
        EXPECT_LT(d.payload, s.delivered + s.rx.window);
        if (!uct_ccbuf_reorder_take(&s.rx, d.seq)) {
            s.owes_ack = true;
            if (uct_ccbuf_reorder_wants(&s.rx, d.seq)) {
                packet &early = s.storage.emplace_back(packet{{}, d.payload});

                early.super.seq = d.seq;
                uct_ccbuf_reorder_hold(&s.rx, &early.super);
            }
            return;
        }

        s.owes_ack = s.owes_ack || d.asks || (s.rx.held != nullptr);
        EXPECT_EQ(s.delivered++, d.payload);
        while (uct_ccbuf_reorder_is_ready(&s.rx)) {
            EXPECT_EQ(s.delivered++, payload_of(uct_ccbuf_reorder_pop(&s.rx)));
        }
    }

    static void check_counters(const side &s)
    {
        const uct_ccbuf_retransmit_t &tx = s.tx;
        unsigned in_state[3]             = {};
        uint32_t seq                     = tx.acked;

        for (const auto *p = tx.head; p != nullptr; p = p->next) {
            seq += (p->seq == seq) ? 1 : 0;
            ++in_state[p->state];
        }

        EXPECT_EQ(tx.next, seq);
        EXPECT_EQ(in_state[UCT_CCBUF_PACKET_IN_FLIGHT], tx.in_flight);
        EXPECT_EQ(in_state[UCT_CCBUF_PACKET_LOST], tx.lost);
        EXPECT_LE(tx.next - tx.acked, tx.window);
        EXPECT_TRUE((tx.cwnd >= UCT_CCBUF_MIN_CWND) && (tx.cwnd <= tx.window))
                << tx.cwnd;
        EXPECT_TRUE((tx.rto >= UCT_CCBUF_MIN_RTO) &&
                    (tx.rto <= UCT_CCBUF_MAX_RTO))
                << tx.rto;
    }

    std::multimap<uint64_t, datagram> m_network;
};

TEST_F(unit_ud_flow, each_packet_arrives_once_and_in_order_across_the_wrap)
{
    for (int round = 0; round < 100; ++round) {
        SCOPED_TRACE("round " + std::to_string(round));
        m_loss        = (round == 0) ? 30 : m_random.below(31);
        m_duplication = (round == 0) ? 30 : m_random.below(31);
        m_reordering  = (round == 0) ? 30 : m_random.below(31);
        m_delay       = USEC << m_random.below(12);
        open(UCT_CCBUF_MIN_CWND << m_random.below(7), 300);

        /* Bursts of any length, one way and both ways, with rests between */
        while (m_a.wanted < 600) {
            transfer(1 + m_random.below(512 >> m_random.below(9)),
                     m_random.below(2) * m_random.below(200));
        }
        EXPECT_LT(m_a.tx.next, m_a.first);
    }
}

TEST_F(unit_ud_flow, a_busy_clean_link_sends_nothing_twice)
{
    open(128);
    m_a.wanted = 2000;
    run_until([&] { return m_b.delivered == m_a.wanted; });
    EXPECT_EQ(0U, m_a.resent);
    EXPECT_EQ(128, m_a.tx.cwnd);
}

TEST_F(unit_ud_flow, a_gap_is_mended_without_the_timer)
{
    open(64);
    m_doomed   = {40, 100, 101, 103};
    m_a.wanted = 300;
    run_until([&] { return m_b.delivered == m_a.wanted; });
    EXPECT_EQ(4U, m_a.resent);
    EXPECT_EQ(0U, m_a.time_outs);
    EXPECT_LT(m_now, UCT_CCBUF_MIN_RTO);
}

TEST_F(unit_ud_flow, a_lost_tail_is_mended_by_the_timer_which_backs_off)
{
    open(64);
    m_doomed = {0, 0, 0, 0};
    transfer(1);
    EXPECT_EQ(4U, m_a.time_outs);
    EXPECT_EQ(8 * UCT_CCBUF_FIRST_RTO, m_a.tx.rto);

    transfer(1);
    EXPECT_EQ(UCT_CCBUF_MIN_RTO, m_a.tx.rto);
}

TEST_F(unit_ud_flow, the_timer_is_short_again_as_soon_as_an_outage_ends)
{
    open(16);
    m_loss     = 100;
    m_a.wanted = 1000;
    run_until([&] { return m_a.tx.rto == UCT_CCBUF_MAX_RTO; });

    m_loss = 0;
    run_until([&] { return m_a.tx.is_backed_off == 0; });
    ASSERT_LT(m_a.sent, m_a.wanted);
    EXPECT_LE(m_a.expires_at, m_now + UCT_CCBUF_MIN_RTO);
}

TEST_F(unit_ud_flow, the_time_out_follows_the_round_trip)
{
    open(16);
    for (uint64_t round_trip : {1000 * USEC, 40000 * USEC, 2000 * USEC}) {
        m_delay = round_trip / 2;
        m_a.wanted += 2000;
        run_until([&] { return m_a.sent == m_a.wanted; });
        EXPECT_GE(m_a.tx.rto, round_trip);
        EXPECT_LE(m_a.tx.rto, 2 * round_trip);
    }
}

TEST_F(unit_ud_flow, the_window_halves_once_for_a_burst_of_losses_and_regrows)
{
    open(64, 400);
    m_doomed   = {300, 302, 305};
    m_a.wanted = 5000;
    run_until([&] { return m_a.resent > 0; });
    EXPECT_EQ(32, m_a.tx.cwnd);

    run_until([&] { return m_b.delivered > 500; });
    EXPECT_EQ(32, m_a.tx.ssthresh);
    EXPECT_GT(m_a.tx.cwnd, 32);
    EXPECT_LT(m_a.tx.cwnd, 48) << "one packet more for each round trip";

    run_until([&] { return m_b.delivered == m_a.wanted; });
    EXPECT_EQ(64, m_a.tx.cwnd);
}

TEST_F(unit_ud_flow, silence_adds_up_only_while_the_peer_says_nothing)
{
    const uint64_t long_time = 10 * uint64_t(UCT_CCBUF_MAX_RTO);

    open(16);
    m_loss     = 100;
    m_a.wanted = 10;
    run_until([&] { return m_now > long_time; });
    EXPECT_EQ(m_now, m_a.tx.silence);
    EXPECT_EQ(UCT_CCBUF_MAX_RTO, m_a.tx.rto);

    m_loss = 0;
    transfer(0);
    EXPECT_EQ(0U, m_a.tx.silence);
}

TEST_F(unit_ud_flow, a_peer_is_not_given_up_before_it_was_asked)
{
    open(16);
    m_loss     = 100;
    m_a.wanted = 1;
    run_until([&] { return m_a.sent == 1; });
    ASSERT_EQ(0U, m_a.resent);

    uct_ccbuf_retransmit_expire(&m_a.tx);
    EXPECT_GT(m_a.tx.silence, 1U);
    EXPECT_FALSE(uct_ccbuf_retransmit_is_ignored(&m_a.tx, 1));

    run_until([&] { return m_a.resent > 0; });
    EXPECT_TRUE(uct_ccbuf_retransmit_is_ignored(&m_a.tx, 1));
}

TEST_F(unit_ud_flow, numbers_beyond_the_windows_are_refused)
{
    open(16, 8);
    EXPECT_FALSE(uct_ccbuf_retransmit_is_valid_ack(&m_a.tx, m_a.first + 1));
    EXPECT_TRUE(uct_ccbuf_reorder_wants(&m_b.rx, m_a.first + 15));
    EXPECT_FALSE(uct_ccbuf_reorder_wants(&m_b.rx, m_a.first + 16));
    EXPECT_FALSE(uct_ccbuf_reorder_wants(&m_b.rx, m_a.first - 1));
}

} // namespace ccbuf
