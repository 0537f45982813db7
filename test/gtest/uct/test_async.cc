/* SPDX-License-Identifier: BSD-3-Clause */

/* One-sided operations need nothing from the target's application */

#include "uct_test.h"

#include <sys/resource.h>
#include <unistd.h>

namespace ccbuf {

class test_async : public uct_test {
protected:
    /* Put, get, and every atomic, on private memory */
    void check_one_sided(endpoint &ep, entity &to)
    {
        for (size_t length : {size_t(8), 5 * KIB, BULK_SIZE}) {
            check_put_and_get(ep, ep.owner.alloc(memory::PRIVATE, length),
                              to.alloc(memory::PRIVATE, length));
        }

        for (size_t width : {4, 8}) {
            span word = to.alloc(memory::PRIVATE, width);

            for (int i = 0; i < UCT_ATOMIC_OP_LAST; ++i) {
                auto opcode    = static_cast<uct_atomic_op_t>(i);
                uint64_t old   = load_word(word.data, width);
                uint64_t value = m_random.next();

                EXPECT_EQ(old, run(ep, operation::atomic_fetch(opcode, word,
                                                               value, old))
                                       .fetched());
                EXPECT_EQ(atomic_result(opcode, width, old, value, old),
                          load_word(word.data, width));
            }
        }
    }

    entity &add_sleeper()
    {
        entity &e = add_entity();

        e.paused = true;
        return e;
    }
};

TEST_P(test_async, a_target_that_never_progresses_is_served)
{
    entity &from = add_entity(), &to = add_sleeper();

    check_one_sided(from.connect(to), to);
}

TEST_P(test_async, a_target_that_stops_progressing_is_served)
{
    entity &from = add_entity(), &to = add_entity();
    endpoint &ep = establish(from, to);

    settle();
    to.paused = true;
    check_one_sided(ep, to);
}

TEST_P(test_async, waiting_messages_hold_up_nothing_and_keep_their_order)
{
    entity &from = add_entity(), &to = add_sleeper();
    endpoint &ep   = from.connect(to);
    span payload   = from.alloc(memory::PRIVATE, from.attr().cap.am.max_bcopy);
    operation next = operation::am(method::BCOPY, {payload});
    std::vector<bytes> sent;

    next.on_done = [&] {
        sent.push_back(payload.read());
        payload.randomize(m_random);
    };

    /* Behind one message, and then behind all that the target will take */
    post(ep, next);
    check_one_sided(ep, to);
    exhaust(ep, next);
    check_one_sided(ep, to);
    EXPECT_TRUE(to.inbox.empty());

    to.paused = false;
    post(ep, next);
    wait_until([&] { return to.inbox.size() >= sent.size(); });
    settle();
    ASSERT_EQ(sent.size(), to.inbox.size());
    for (size_t i = 0; i < sent.size(); ++i) {
        EXPECT_TRUE(same_bytes(sent[i], to.inbox[i].data)) << "message " << i;
    }
}

/* The thread's first look then comes after more than a quarter of an hour */
TEST_P(test_async, owners_that_poll_need_no_thread)
{
    const settings no_thread = {{"ASYNC_INTERVAL", "36000s"}};
    entity &from = add_entity(no_thread), &to = add_entity(no_thread);
    endpoint &ep = from.connect(to);

    check_one_sided(ep, to);
    check_traffic(ep, to);
}

CCBUF_INSTANTIATE(test_async);

class test_idle : public uct_pair_test {
protected:
    /* How often any thread of the process woke, and went to sleep again */
    static long wake_ups_in(useconds_t duration)
    {
        rusage before, after;

        getrusage(RUSAGE_SELF, &before);
        usleep(duration);
        getrusage(RUSAGE_SELF, &after);
        return after.ru_nvcsw - before.ru_nvcsw;
    }
};

TEST_P(test_idle, connected_ifaces_make_no_wake_ups)
{
    const char *doorbell = getenv("SIMNIC_DOORBELL");


    CCBUF_SKIP_UNLESS((doorbell == nullptr) ||
                              (std::string(doorbell) != "thread"),
                      "needs a NIC that does not poll");
    check_traffic(ep(), target());
    settle();

    /* The short timers run out first. A thread that went on looking every
     * ASYNC_INTERVAL would wake 125 times. */
    usleep(300000);
    EXPECT_LE(wake_ups_in(1000000), 10);
}

CCBUF_INSTANTIATE_ON(test_idle, mode_variants());

} // namespace ccbuf
