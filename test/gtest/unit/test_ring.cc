/* SPDX-License-Identifier: BSD-3-Clause */

/* Both ends of an RC link's flow control, against a model of ring and receives
 */

#include "unit_test.h"

extern "C" {
#include <uct/ib/ccbuf/flow/ring.h>
#include <uct/ib/ccbuf/wire/frame.h>
}

#include <deque>

namespace ccbuf {

namespace {

constexpr unsigned MIN_WINDOW = 8;
constexpr unsigned MAX_UNITS  = UCT_CCBUF_MAX_FRAME / UCT_CCBUF_RC_UNIT;

struct frame {
    uct_ccbuf_rc_credit_t credit;
    uint16_t units;
    size_t offset;
};

struct end {
    uct_ccbuf_ring_tx_t tx;
    uct_ccbuf_ring_rx_t rx;
    std::deque<frame> unread;
    bytes is_unread; /* For each unit of its ring */
    unsigned posted, wanted_window;
    uint16_t next_units;
    size_t frames_sent;
};

class unit_rc_flow : public unit_test {
protected:
    void connect(size_t ring0, size_t ring1)
    {
        for (end &self : m_ends) {
            self         = {};
            self.rx.size = ((&self == m_ends) ? ring0 : ring1) /
                           UCT_CCBUF_RC_UNIT;
            self.rx.window     = MIN_WINDOW;
            self.wanted_window = MIN_WINDOW;
            self.next_units    = 1;
            self.posted        = uct_ccbuf_ring_rx_refill(&self.rx, MIN_WINDOW);
            self.is_unread.resize(self.rx.size);
        }

        for (end &self : m_ends) {
            self.tx.size   = other(self).rx.size;
            self.tx.credit = uct_ccbuf_ring_rx_report(&other(self).rx);
        }
    }

    end &other(const end &self)
    {
        return m_ends[&self == m_ends];
    }

    /* The NIC writes at once, which is the worst case for the ring */
    bool send(end &self, uint16_t units, unsigned reserve)
    {
        end &peer = other(self);

        if (!uct_ccbuf_ring_tx_fits(&self.tx, units, reserve)) {
            return false;
        }

        frame sent = {uct_ccbuf_ring_rx_report(&self.rx), units,
                      uct_ccbuf_ring_tx_take(&self.tx, units)};

        if (peer.posted-- == 0) {
            abort_test("a frame found no receive");
        }

        for (size_t i = 0; i < units; ++i) {
            if (peer.is_unread.at((sent.offset / UCT_CCBUF_RC_UNIT) + i)++) {
                abort_test("an unread frame was overwritten");
            }
        }

        peer.unread.push_back(sent);
        return true;
    }

    bool send_data(end &self)
    {
        if (!send(self, self.next_units, 1)) {
            return false;
        }

        ++self.frames_sent;
        self.next_units = m_random.below(2) ?
                                  (1 + m_random.below(m_max_units)) :
                                  m_max_units;
        return true;
    }

    bool send_credits(end &self)
    {
        return uct_ccbuf_ring_rx_owes(&self.rx) && send(self, 1, 0);
    }

    bool receive(end &self)
    {
        if (self.unread.empty()) {
            return false;
        }

        frame next = self.unread.front();

        self.unread.pop_front();
        if ((uct_ccbuf_ring_rx_take(&self.rx, next.units) != next.offset) ||
            !uct_ccbuf_ring_tx_update(&self.tx, next.credit)) {
            abort_test("the ends disagree on a frame's offset or credits");
        }

        std::fill_n(&self.is_unread[next.offset / UCT_CCBUF_RC_UNIT],
                    next.units, 0);
        if (uct_ccbuf_ring_rx_is_short(&self.rx)) {
            self.posted += uct_ccbuf_ring_rx_refill(&self.rx,
                                                    self.wanted_window);
        }

        /* The window is what the link has taken from the completion queue */
        if ((self.posted + self.unread.size()) > self.rx.window) {
            abort_test("more receives are posted than the window");
        }

        return true;
    }

    /* With no more data, credits must die down and leave room for any frame */
    void expect_rest()
    {
        size_t steps = 0;

        while (receive(m_ends[0]) || receive(m_ends[1]) ||
               send_credits(m_ends[0]) || send_credits(m_ends[1])) {
            ASSERT_LT(++steps, 20000u) << "credits answer credits for ever";
        }

        for (end &self : m_ends) {
            EXPECT_TRUE(uct_ccbuf_ring_tx_fits(&self.tx, MAX_UNITS, 1));
        }
    }

    /* Each burst has its own pace for every action, down to a standstill */
    void burst()
    {
        size_t pace[2][3];

        m_max_units = m_random.below(2) ? (1 + m_random.below(4)) : MAX_UNITS;
        for (unsigned i = 0; i < 2; ++i) {
            m_ends[i].wanted_window = MIN_WINDOW << (m_random.below(4) * 3);
            for (size_t &quarters : pace[i]) {
                quarters = m_random.below(5);
            }
        }

        for (size_t steps = m_random.below(1000); steps > 0; --steps) {
            size_t i = m_random.below(2);

            if (m_random.below(4) < pace[i][0]) {
                send_data(m_ends[i]);
            }

            if (m_random.below(4) < pace[i][1]) {
                receive(m_ends[i]);
            }

            if (m_random.below(4) < pace[i][2]) {
                send_credits(m_ends[i]);
            }
        }
    }

    /* Until the 16-bit counts of frames have wrapped twice on each side */
    void run(size_t ring0, size_t ring1)
    {
        connect(ring0, ring1);
        while (!HasFailure() && (std::min(m_ends[0].frames_sent,
                                          m_ends[1].frames_sent) < 140000)) {
            burst();
            if (m_random.below(2) == 0) {
                expect_rest();
            }
        }
    }

    end m_ends[2];
    size_t m_max_units = 1;
};

TEST_F(unit_rc_flow, the_smallest_rings_stay_safe_and_live)
{
    run(32 * KIB, 32 * KIB);
}

TEST_F(unit_rc_flow, unequal_rings_stay_safe_and_live)
{
    run(32 * KIB, MIB);
}

TEST_F(unit_rc_flow, a_frame_that_would_cross_the_end_skips_to_the_start)
{
    EXPECT_EQ(510, uct_ccbuf_ring_place(510, 512, 2));
    EXPECT_EQ(512, uct_ccbuf_ring_place(510, 512, 3));
    EXPECT_EQ(0, uct_ccbuf_ring_place(65534, 512, 3));
}

TEST_F(unit_rc_flow, lies_are_refused_and_change_nothing)
{
    /* Ten units are in flight, across the wrap */
    uct_ccbuf_ring_tx_t tx             = {{2, 65530}, 65535, 4, 512};
    const uct_ccbuf_rc_credit_t lies[] = {
            {1, 65530}, {65535, 65530}, {2, 65529}, {2, 5}, {3, 30000}};

    for (uct_ccbuf_rc_credit_t lie : lies) {
        EXPECT_FALSE(uct_ccbuf_ring_tx_update(&tx, lie));
        EXPECT_EQ(2, tx.credit.limit);
        EXPECT_EQ(65530, tx.credit.freed);
    }

    EXPECT_TRUE(uct_ccbuf_ring_tx_update(&tx, {2, 65530}));
    EXPECT_TRUE(uct_ccbuf_ring_tx_update(&tx, {9, 4}));
    EXPECT_EQ(9, tx.credit.limit);
    EXPECT_EQ(4, tx.credit.freed);
}

} // namespace

} // namespace ccbuf
