/* SPDX-License-Identifier: BSD-3-Clause */

/* Ports and devices that go away under traffic */

#include "survival_test.h"

#include <unistd.h>

namespace ccbuf {

class test_outage : public survival_test {
protected:
    ~test_outage() override
    {
        if (nic::is_simulated()) {
            set_port(true);
        }
    }

    void SetUp() override
    {
        survival_test::SetUp();
        CCBUF_NEEDS_SIMULATOR();
        log_catcher::catch_info();
    }

    static void set_port(bool is_up)
    {
        EXPECT_EQ(0, simnic_set_port_state(nic::simulated_name(), 1, is_up));
    }

    /* Each of the two ifaces has said so, and nothing else was said aloud */
    void expect_two_lines(const std::string &text)
    {
        EXPECT_EQ(2U, log_tally::count(text));
        m_log.expect(text);
    }
};

/* The owner may set the timer at any moment, and so undo what another thread
 * has set it to */
TEST_P(test_outage, a_sleeper_is_woken_without_the_timer)
{
    CCBUF_NEEDS_PORT_EVENTS();
    entity &self = add_entity({{"PORT_TIMEOUT", "0"}});
    /* It never connects, so no deadline of its own could wake the thread */
    endpoint &ep = self.connect(add_entity());

    settle();
    poll_until([&] {
        progress();
        return uct_iface_event_arm(self.iface(), UCT_EVENT_RECV) == UCS_OK;
    });

    {
        const frozen_timers frozen;

        usleep(100000); /* For a timer that was set before */

        m_log.allow("the port is");
        set_port(false);
        poll_until([&] { return log_tally::count("has not come back") > 0; });
        poll_until([&] { return is_readable(self.event_fd()); });
    }

    set_port(true);
    expect_one_error(ep);
}

TEST_P(test_outage, a_short_one_is_ridden_out)
{
    CCBUF_NEEDS_PORT_EVENTS();
    entity &from = add_entity({{"PORT_TIMEOUT", "60s"}}),
           &to   = add_entity({{"PORT_TIMEOUT", "60s"}});
    endpoint &ep = establish(from, to);

    set_port(false);
    workload work = start_work(ep, to);
    wait_until([&] { return log_tally::count("port is") == 2; });
    progress_for(0.05);
    EXPECT_FALSE(work.operations.back()->done());

    set_port(true);
    EXPECT_EQ(0U, finish(work));
    check_works(ep, to);
    wait_until([&] { return log_tally::count("the port is back") == 2; });
}

TEST_P(test_outage, a_long_one_fails_each_endpoint_once_and_new_ones_work)
{
    CCBUF_NEEDS_PORT_EVENTS();
    entity &from   = add_entity({{"PORT_TIMEOUT", "100ms"}}),
           &to     = add_entity({{"PORT_TIMEOUT", "100ms"}});
    endpoint &busy = establish(from, to), &idle = establish(to, from);
    endpoint &unused = from.connect(from);
    workload before  = start_work(busy, to);

    set_port(false);
    workload after = start_work(busy, to);
    for (const endpoint *ep : {&busy, &idle, &unused}) {
        expect_one_error(*ep);
    }

    finish(before);
    EXPECT_EQ(after.operations.size(), finish(after));

    endpoint &late = from.connect(to);
    EXPECT_GT(finish(start_work(late, to)), 0U);
    expect_one_error(late);
    expect_two_lines("UCX_CCBUF_PORT_TIMEOUT");

    set_port(true);
    wait_until([&] { return log_tally::count("the port is back") == 2; });
    check_works(from.connect(to), to);
    check_works(to.connect(from), from);
}

TEST_P(test_outage, a_long_one_wakes_an_idle_sleeper)
{
    CCBUF_NEEDS_PORT_EVENTS();
    entity &self = add_entity({{"PORT_TIMEOUT", "50ms"}});
    endpoint &ep = establish(self, self);

    self.sleep_on = UCT_EVENT_RECV;
    progress_for(0.05);
    set_port(false);
    expect_one_error(ep);
    m_log.expect("UCX_CCBUF_PORT_TIMEOUT");
}

TEST_P(test_outage, a_fatal_event_ends_the_iface)
{
    entity &from = add_entity(), &to = add_entity();
    endpoint &busy = establish(from, to), &idle = establish(to, from);
    endpoint &unused = from.connect(from);
    span word        = to.alloc(memory::PRIVATE, 8);
    workload work    = start_work(busy, to);

    /* A pool may try to grow before the event is read */
    m_log.allow("failed: Input/output error");
    to.sleep_on = UCT_EVENT_RECV;
    ASSERT_EQ(0, simnic_fail_device(nic::simulated_name()));
    for (const endpoint *ep : {&busy, &idle, &unused}) {
        expect_one_error(*ep);
    }

    finish(work);
    endpoint &late = from.connect(to);
    EXPECT_TRUE(UCS_STATUS_IS_ERR(
            attempt(late, operation::atomic_fetch(UCT_ATOMIC_OP_ADD, word, 1))
                    .status()));
    expect_one_error(late);
    expect_two_lines("the iface is of no more use");

    /* The simulated device is back for whoever opens it anew */
    entity &a = add_entity(), &b = add_entity();
    check_works(a.connect(b), b);
}

CCBUF_INSTANTIATE_ON(test_outage, ending_variants());

} // namespace ccbuf
