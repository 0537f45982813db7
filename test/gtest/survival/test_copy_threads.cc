/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Things end while other threads copy chunks. Each case then writes to the
 * buffers that it may reuse, so a copy that went on is a race for
 * ThreadSanitizer, and otherwise shows in their bytes.
 *
 * UCX_CCBUF_THREADS is 2, so that the pool is there on any machine.
 */

#include "survival_test.h"

#include <sys/wait.h>

#include <filesystem>
#include <fstream>

namespace ccbuf {

class test_copy_threads : public survival_test {
protected:
    static constexpr size_t LENGTH = 2 * MIB;

    /* A put and a get of many chunks each */
    struct transfers {
        transfers(entity &from, entity &to) :
            source(from.alloc(memory::PRIVATE, LENGTH)),
            written(to.alloc(memory::PRIVATE, LENGTH)),
            read(to.alloc(memory::PRIVATE, LENGTH)),
            sink(from.alloc(memory::PRIVATE, LENGTH))
        {
        }

        span source, written, read, sink;
        workload work;
    };

    /* Returns in the middle of both, after a random number of turns */
    void start(endpoint &ep, transfers &t)
    {
        const operation put   = operation::put(method::ZCOPY, {t.source},
                                               t.written);
        const operation get   = operation::get(method::ZCOPY, {t.sink}, t.read);
        const bool puts_first = m_random.below(2) == 0;

        t.work.operations = {&post(ep, puts_first ? put : get),
                             &post(ep, puts_first ? get : put)};
        for (size_t turns = m_random.below(6); turns > 0; --turns) {
            progress();
        }
    }

    /* The buffers are the test's again */
    void reuse(const span_list &buffers)
    {
        const bytes pattern = m_random.make_bytes(LENGTH);

        for (const span &buffer : buffers) {
            buffer.write(pattern);
        }

        settle();
        for (const span &buffer : buffers) {
            EXPECT_TRUE(buffer.holds(pattern));
        }
    }

    static unsigned count_copy_threads()
    {
        unsigned count = 0;
        std::string name;

        for (const auto &task :
             std::filesystem::directory_iterator("/proc/self/task")) {
            std::ifstream(task.path() / "comm") >> name;
            count += (name == "ccbuf-copy") ? 1 : 0;
        }

        return count;
    }

    void TearDown() override
    {
        if (!IsSkipped()) {
            wait_until([] { return count_copy_threads() > 0; });
        }
    }

    static constexpr int ROUNDS = 4;

    scoped_environment m_threads{settings{{"UCX_CCBUF_THREADS", "2"}}};
};

TEST_P(test_copy_threads, a_cancel_ends_with_the_copies)
{
    entity &from = add_entity(), &to = add_entity();
    transfers t(from, to);

    for (int round = 0; round < ROUNDS; ++round) {
        endpoint &ep = establish(from, to);

        start(ep, t);
        operation &cancel = attempt(ep,
                                    operation::ep_flush(UCT_FLUSH_FLAG_CANCEL));

        wait_until([&] { return cancel.done(); });
        reuse({t.source, t.sink});
        ep.destroy();
    }

    check_works(from.connect(to), to, LENGTH);
}

TEST_P(test_copy_threads, a_closed_iface_copies_nothing)
{
    entity &from = add_entity(), &to = add_entity();
    transfers t(from, to);

    m_log.allow("connection to|closed its iface");
    for (int round = 0; round < ROUNDS; ++round) {
        const bool is_target = round % 2;
        entity &victim       = is_target ? to : from;
        endpoint &ep         = establish(from, to);

        start(ep, t);
        victim.close_iface();
        reuse(is_target ? span_list{t.written, t.read} :
                          span_list{t.source, t.sink});
        require_ok(victim.open_iface({}));
        finish(t.work);
        ep.destroy();
    }

    check_works(from.connect(to), to, LENGTH);
}

TEST_P(test_copy_threads, deregistered_memory_is_not_copied)
{
    entity &from = add_entity(), &to = add_entity();

    m_log.allow("connection to|key|refused");
    for (int round = 0; round < ROUNDS; ++round) {
        endpoint &ep = establish(from, to);
        transfers t(from, to);

        start(ep, t);
        to.dereg(t.written);
        to.dereg(t.read);
        reuse({t.written, t.read});
        finish(t.work);
        ep.destroy();
    }

    check_works(from.connect(to), to, LENGTH);
}

TEST_P(test_copy_threads, a_fork_disturbs_no_copy)
{
    entity &from = add_entity(), &to = add_entity();
    endpoint &ep = establish(from, to);
    transfers t(from, to);

    for (int round = 0; round < ROUNDS; ++round) {
        const bytes sent   = t.source.randomize(m_random);
        const bytes stored = t.read.randomize(m_random);
        int status         = -1;

        start(ep, t);
        pid_t pid = fork();

        if (pid == 0) {
            alarm(60);
            _exit(progress() != 0);
        }

        flush(ep);
        EXPECT_EQ(0U, finish(t.work));
        EXPECT_TRUE(t.written.holds(sent));
        EXPECT_TRUE(t.sink.holds(stored));
        EXPECT_EQ(pid, waitpid(pid, &status, 0));
        EXPECT_EQ(0, status);
    }
}

CCBUF_INSTANTIATE_ON(test_copy_threads,
                     std::vector<variant>({{"rc_ccbuf", "mlx5", false, 0},
                                           {"rc_ccbuf", "mlx5", false, 0,
                                            "aes256gcm"}}));

} // namespace ccbuf
