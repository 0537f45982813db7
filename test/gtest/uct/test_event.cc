/* SPDX-License-Identifier: BSD-3-Clause */

/* Wake-up: whoever sleeps on the event descriptor misses nothing */

#include "uct_test.h"

namespace ccbuf {

class test_event : public uct_pair_test {
protected:
    static constexpr unsigned ALL_EVENTS = UCT_EVENT_RECV | UCT_EVENT_SEND_COMP;

    void fall_asleep(entity &e, unsigned events)
    {
        settle();
        wait_until([&] {
            return uct_iface_event_arm(e.iface(), events) == UCS_OK;
        });
        e.paused = true;
    }

    void wait_for_signal(const entity &e, site at = site())
    {
        wait_until([&] { return is_readable(e.event_fd()); }, at);
    }
};

TEST_P(test_event, an_idle_iface_stays_quiet)
{
    /* The handshake's last datagrams may wake it, but not for ever */
    poll_until([&] {
        target().paused = false;
        fall_asleep(target(), ALL_EVENTS);
        const double end = now() +
                           0.1; /* Many periods of the progress thread */

        do {
            settle();
        } while ((now() < end) && !is_readable(target().event_fd()));
        return !is_readable(target().event_fd());
    });
}

TEST_P(test_event, a_message_signals_and_then_keeps_the_iface_busy)
{
    span payload = initiator().alloc(memory::PRIVATE, 8);

    for (size_t i = 1; i <= 3; ++i) {
        fall_asleep(target(), UCT_EVENT_RECV);
        post(ep(), operation::am(method::SHORT, {payload}));
        flush(ep());
        wait_for_signal(target());
        EXPECT_EQ(UCS_ERR_BUSY,
                  uct_iface_event_arm(target().iface(), UCT_EVENT_RECV));

        target().paused = false;
        wait_until([&] { return target().inbox.size() == i; });
    }
}

TEST_P(test_event, a_send_completion_signals)
{
    span local  = initiator().alloc(memory::SHARED, KIB);
    span remote = target().alloc(memory::SHARED, KIB);

    fall_asleep(initiator(), ALL_EVENTS);
    operation &get = post(ep(), operation::get(method::ZCOPY, {local}, remote));
    wait_for_signal(initiator());

    initiator().paused = false;
    wait(get);
}

/* UCP arms an iface that it has not activated for receives alone */
TEST_P(test_event, first_contact_and_requests_wake_a_target)
{
    entity &sleeper = add_entity();

    sleeper.sleep_on = UCT_EVENT_RECV;
    settle();
    endpoint &first = initiator().connect(sleeper);

    check_put_and_get(first, initiator().alloc(memory::PRIVATE, 8),
                      sleeper.alloc(memory::PRIVATE, 8));
    check_traffic(first, sleeper);
}

TEST_P(test_event, two_sleepers_with_the_smallest_queues_finish)
{
    const size_t count = 200;
    entity &a          = add_entity(smallest_settings()),
           &b          = add_entity(smallest_settings());
    span payload       = a.alloc(memory::PRIVATE, 100);

    a.sleep_on = b.sleep_on = ALL_EVENTS;
    endpoint &forth         = a.connect(b);

    for (size_t i = 0; i < count; ++i) {
        post(forth, operation::am(method::BCOPY, {payload}));
    }
    wait_until([&] { return b.inbox.size() == count; });
    check_traffic(forth, b);
    check_traffic(b.connect(a), a);
}

CCBUF_INSTANTIATE(test_event);

} // namespace ccbuf
