/* SPDX-License-Identifier: BSD-3-Clause */

/* Two handshakes on a network that loses, repeats and reorders datagrams */

#include "unit_test.h"

extern "C" {
#include <uct/ib/ccbuf/flow/handshake.h>
}

#include <optional>

namespace ccbuf {

namespace {

/* What link/ and proto/ keep around a handshake */
struct connection : uct_ccbuf_handshake_t {
    uint16_t sent, received;
};

struct side {
    std::optional<connection> link;
    std::vector<uct_ccbuf_control_t> inbox;
    uint64_t next_id;
    bool has_endpoint;
};

class unit_handshake : public unit_test {
protected:
    void reset()
    {
        m_sides[0] = {{}, {}, 1000000, false};
        m_sides[1] = {{}, {}, 1, false};
    }

    side &other(const side &self)
    {
        return m_sides[&self == m_sides];
    }

    /* Whether each side's connection is bound to the other's */
    bool is_paired() const
    {
        const auto &a = m_sides[0].link, &b = m_sides[1].link;

        return a && b && (a->peer_id == b->id) && (b->peer_id == a->id);
    }

    static bool is_up(const side &self)
    {
        return self.link && (self.link->state == UCT_CCBUF_STATE_UP);
    }

    static void open(side &self)
    {
        self.link = connection();
        uct_ccbuf_handshake_init(&*self.link, self.next_id++);
        self.link->is_held = self.has_endpoint;
    }

    void send(side &self, const connection &link, uct_ccbuf_control_type_t type,
              uint32_t serial)
    {
        uct_ccbuf_control_t control = {};

        control.head.type     = type;
        control.head.src_conn = link.id;
        control.head.dst_conn = link.peer_id;
        control.serial        = serial;
        control.sent          = link.sent;
        control.received      = link.received;
        if (type != UCT_CCBUF_CONTROL_LAST) {
            other(self).inbox.push_back(control);
        }
    }

    /* Follow the endpoint, and repeat the request that is unanswered */
    void tick(side &self)
    {
        if (!self.link && self.has_endpoint) {
            open(self);
        }

        if (!self.link) {
            return;
        }

        if (is_up(self) && self.link->is_held && !self.has_endpoint) {
            self.link->is_held = 0;
            uct_ccbuf_handshake_close(&*self.link);
        }

        send(self, *self.link, uct_ccbuf_handshake_request(&*self.link),
             self.link->serial);
    }

    static void hold(side &self, bool has_endpoint)
    {
        self.has_endpoint = has_endpoint;
        if (has_endpoint && self.link) {
            self.link->is_held = 1;
        }
    }

    void input(side &self, const uct_ccbuf_control_t &control)
    {
        connection &link = *self.link;
        bool was_in_use  = is_up(self) && link.is_held;
        bool was_bound   = link.state != UCT_CCBUF_STATE_CONNECTING;
        bool is_settled  = (control.sent == link.received) &&
                          (control.received == link.sent);
        auto step = uct_ccbuf_handshake_input(&link, &control, is_settled);

        EXPECT_FALSE(step.bind && was_bound);
        if (link.peer_id == 0) {
            link.peer_id = control.head.src_conn;
        }

        send(self, link, step.reply, control.serial);
        if (link.state != UCT_CCBUF_STATE_DOWN) {
            return;
        }

        if (was_in_use && (link.end != UCT_CCBUF_END_DROPPED)) {
            EXPECT_EQ(UCT_CCBUF_END_PEER_LEFT, link.end);
            EXPECT_TRUE(is_settled);
        }

        ++m_ends[link.end];
        if (!m_has_faults) {
            EXPECT_EQ(UCT_CCBUF_END_CLOSED, link.end);
            EXPECT_FALSE(is_paired() &&
                         ((link.sent != other(self).link->received) ||
                          (link.received != other(self).link->sent)));
        }

        self.link.reset();
    }

    void receive(side &self, const uct_ccbuf_control_t &control)
    {
        connection gone = {};

        if (self.link &&
            uct_ccbuf_handshake_matches(&*self.link, &control.head)) {
            input(self, control);
        } else if (uct_ccbuf_handshake_opens(&control.head)) {
            open(self);
            input(self, control);
        } else {
            gone.id      = control.head.dst_conn;
            gone.peer_id = control.head.src_conn;
            send(self, gone, uct_ccbuf_handshake_stray(&control.head), 0);
        }
    }

    /* Any datagram, however old: it may be lost, or stay to come again */
    void deliver_any(side &self)
    {
        if (self.inbox.empty()) {
            return;
        }

        auto chosen = self.inbox.begin() + m_random.below(self.inbox.size());
        uct_ccbuf_control_t control = *chosen;

        if (m_random.below(5) != 0) {
            self.inbox.erase(chosen);
        }

        if (m_random.below(5) != 0) {
            receive(self, control);
        }
    }

    void take_frame(side &self)
    {
        if (is_paired() && (self.link->received != other(self).link->sent)) {
            ++self.link->received;
        }
    }

    /* The connection fails with no word to the peer, or the iface closes */
    void inject_fault(side &self)
    {
        if (self.link && (m_random.below(2) == 0)) {
            self.link->is_held = self.has_endpoint = false;
            uct_ccbuf_handshake_leave(&*self.link);
            if (self.link->state == UCT_CCBUF_STATE_LEAVING) {
                return;
            }
        }

        self.link.reset();
    }

    void random_step()
    {
        side &self  = m_sides[m_random.below(2)];
        size_t dice = m_random.below(100);

        if (dice < 55) {
            deliver_any(self);
        } else if (dice < 75) {
            tick(self);
        } else if (dice < 83) {
            hold(self, m_random.below(3) == 0);
        } else if (dice < 88) {
            if (is_up(self) && self.has_endpoint) {
                ++self.link->sent;
            }
        } else if (dice < 99) {
            take_frame(self);
        } else if (m_has_faults) {
            inject_fault(self);
        }

        /* A side that is up may send, so the peer's queues must be there */
        if (!m_has_faults) {
            EXPECT_TRUE(!is_up(self) || is_paired());
        }
    }

    /* The network heals; a NIC then finds out that its peer's queues are gone
     */
    void heal()
    {
        for (unsigned round = 0; round < 50; ++round) {
            for (side &self : m_sides) {
                if (m_has_faults && is_up(self) && !is_paired()) {
                    self.link.reset();
                }

                take_frame(self);
                tick(self);
                for (const auto &control : std::exchange(self.inbox, {})) {
                    receive(self, control);
                }
            }
        }
    }

    void run()
    {
        for (unsigned trial = 0; (trial < 1000) && !HasFailure(); ++trial) {
            reset();
            for (size_t steps = m_random.below(600); steps > 0; --steps) {
                random_step();
            }

            hold(m_sides[m_random.below(2)], true);
            heal();
            EXPECT_TRUE(is_up(m_sides[0]) && is_up(m_sides[1]) && is_paired());

            hold(m_sides[0], false);
            hold(m_sides[1], false);
            heal();
            for (const side &self : m_sides) {
                EXPECT_FALSE(self.link);
                EXPECT_TRUE(self.inbox.empty());
            }
        }
    }

    side m_sides[2];
    bool m_has_faults                     = false;
    unsigned m_ends[UCT_CCBUF_END_FAILED] = {};
};

TEST_F(unit_handshake, a_bad_network_alone_loses_nothing)
{
    run();
    EXPECT_GT(m_ends[UCT_CCBUF_END_CLOSED], 0u);
}

TEST_F(unit_handshake, restarts_are_reported_and_recovered_from)
{
    m_has_faults = true;
    run();
    EXPECT_GT(m_ends[UCT_CCBUF_END_DROPPED], 0u);
    EXPECT_GT(m_ends[UCT_CCBUF_END_PEER_LEFT], 0u);
}

TEST_F(unit_handshake, a_refusal_ends_only_a_connection_that_is_not_up)
{
    uct_ccbuf_control_t reject = {};

    reset();
    hold(m_sides[0], true);
    tick(m_sides[0]);
    reject.head.type     = UCT_CCBUF_CONTROL_REJECT;
    reject.head.dst_conn = m_sides[0].link->id;

    connection early = *m_sides[0].link;
    uct_ccbuf_handshake_input(&early, &reject, 0);
    EXPECT_EQ(UCT_CCBUF_STATE_DOWN, early.state);
    EXPECT_EQ(UCT_CCBUF_END_REJECTED, early.end);

    heal();
    receive(m_sides[0], reject);
    EXPECT_TRUE(is_up(m_sides[0]));
}

TEST_F(unit_handshake, a_late_refusal_of_our_offer_spares_the_peers)
{
    uct_ccbuf_control_t reject = {};

    reset();
    for (side &self : m_sides) {
        hold(self, true);
        tick(self);
    }

    receive(m_sides[0], m_sides[0].inbox.at(0));
    reject.head.dst_conn = m_sides[0].link->id;
    uct_ccbuf_handshake_input(&*m_sides[0].link, &reject, 0);
    EXPECT_EQ(UCT_CCBUF_STATE_BOUND, m_sides[0].link->state);

    reject.head.src_conn = m_sides[1].link->id;
    uct_ccbuf_handshake_input(&*m_sides[0].link, &reject, 0);
    EXPECT_EQ(UCT_CCBUF_END_REJECTED, m_sides[0].link->end);
}

TEST_F(unit_handshake,
       a_peer_that_stops_waiting_has_only_left_if_nothing_is_lost)
{
    uct_ccbuf_control_t closed = {};

    reset();
    hold(m_sides[0], true);
    heal();
    closed.head.type     = UCT_CCBUF_CONTROL_CLOSED;
    closed.head.reason   = UCT_CCBUF_REJECT_NO_IFACE;
    closed.head.src_conn = m_sides[1].link->id;

    for (int is_settled : {0, 1}) {
        connection link = *m_sides[0].link;

        uct_ccbuf_handshake_input(&link, &closed, is_settled);
        EXPECT_EQ(is_settled ? UCT_CCBUF_END_PEER_LEFT : UCT_CCBUF_END_DROPPED,
                  link.end);
    }
}

} // namespace

} // namespace ccbuf
