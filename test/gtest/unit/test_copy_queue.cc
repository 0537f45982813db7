/* SPDX-License-Identifier: BSD-3-Clause */

/* The queues of copy jobs, and the threads that serve them */

#include "config.h"

#include "copy_job.h"
#include "unit_test.h"

extern "C" {
#include <uct/ib/ccbuf/hw/own_thread.h>
}

#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <deque>
#include <thread>

namespace ccbuf {

namespace {

/* A job that runs a function of the test's, in the place of a cipher */
struct probe_job : uct_ccbuf_copy_job_t {
    explicit probe_job(std::function<void()> func) :
        uct_ccbuf_copy_job_t(), body(std::move(func))
    {
        static const uct_ccbuf_copy_cipher_t hooks = {
                [](uct_ccbuf_tile_t *tile, unsigned) {
                    static_cast<const probe_job *>(tile->job)->body();
                    return 0;
                },
                nullptr, nullptr, [](uct_ccbuf_tile_t *, int) {}};

        cipher = &hooks;
    }

    void await() const
    {
        poll_until([this] { return uct_ccbuf_copy_job_is_done(this); });
    }

    std::function<void()> body;
};

class unit_copy_threads : public unit_test {};

TEST_F(unit_copy_threads, they_start_with_work_and_end_with_the_last_queue)
{
    queue_ptr first = make_queue(3), second = make_queue(1),
              none = make_queue(0);
    std::deque<probe_job> jobs;

    EXPECT_TRUE(uct_ccbuf_copy_queue_has_threads(first.get()));
    EXPECT_FALSE(uct_ccbuf_copy_queue_has_threads(none.get()));
    EXPECT_FALSE(uct_ccbuf_copy_queue_help(first.get()));
    EXPECT_EQ(0U, uct_ccbuf_copy_threads_count());

    for (int i = 0; i < 8; ++i) {
        uct_ccbuf_copy_queue_submit(first.get(), &jobs.emplace_back([] {}));
    }

    EXPECT_EQ(0U, uct_ccbuf_copy_threads_count());
    uct_ccbuf_copy_queue_help(first.get());
    for (const probe_job &job : jobs) {
        job.await();
    }

    first.reset();
    EXPECT_EQ(3U, uct_ccbuf_copy_threads_count());
    second.reset();
    EXPECT_EQ(0U, uct_ccbuf_copy_threads_count());
}

TEST_F(unit_copy_threads, without_them_help_runs_the_jobs_in_order)
{
    queue_ptr other = make_queue(1), queue = make_queue(0);
    std::deque<probe_job> jobs;
    std::string order;

    start_threads(other.get(), 1);
    for (char name : {'a', 'b', 'c'}) {
        uct_ccbuf_copy_queue_submit(queue.get(), &jobs.emplace_back([&, name] {
            order += name;
        }));
    }

    uct_ccbuf_copy_queue_finish(queue.get(), &jobs[1]);
    while (uct_ccbuf_copy_queue_help(queue.get())) {
        order += '.';
    }

    EXPECT_EQ("ba.c.", order);
}

TEST_F(unit_copy_threads, queues_take_turns_and_none_waits_for_a_copy)
{
    queue_ptr a = make_queue(1), b = make_queue(1);
    std::atomic<int> stage{0};
    std::deque<probe_job> jobs;
    std::string order;
    probe_job own([] {}), slow([&] {
        for (stage = 1; stage == 1;) {
            std::this_thread::yield();
        }
    });

    start_threads(a.get(), 1);
    uct_ccbuf_copy_queue_submit(a.get(), &slow);
    poll_until([&] { return stage == 1; });
    uct_ccbuf_copy_queue_submit(b.get(), &own);
    EXPECT_TRUE(uct_ccbuf_copy_queue_help(b.get()));

    for (char name : std::string("aaabbb")) {
        uct_ccbuf_copy_queue_submit(((name == 'a') ? a : b).get(),
                                    &jobs.emplace_back(
                                            [&, name] { order += name; }));
    }

    stage = 2;
    uct_ccbuf_copy_queue_finish(a.get(), &slow);
    for (const probe_job &job : jobs) {
        job.await();
    }

    EXPECT_EQ("bababa", order);
}

TEST_F(unit_copy_threads, an_idle_one_sleeps_and_takes_no_signal)
{
    queue_ptr queue = make_queue(1);
    clockid_t clock;
    sigset_t blocked;
    probe_job job([&] {
        pthread_getcpuclockid(pthread_self(), &clock);
        pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
    });
    auto busy_time = [&] {
        timespec time;

        clock_gettime(clock, &time);
        return std::pair(time.tv_sec, time.tv_nsec);
    };

    start_threads(queue.get(), 1);
    for (int round = 0; round < 3; ++round) {
        uct_ccbuf_copy_queue_submit(queue.get(), &job);
        job.await();
        poll_until([&] {
            auto before = busy_time();

            usleep(5000);
            return busy_time() == before;
        });
    }

    EXPECT_TRUE(sigismember(&blocked, SIGTERM));
    EXPECT_FALSE(sigismember(&blocked, SIGSEGV));
    EXPECT_FALSE(sigismember(&blocked, SIGBUS));
}

/* Each job comes at about the time when the thread gives up spinning */
TEST_F(unit_copy_threads, no_wake_up_is_lost)
{
    queue_ptr queue = make_queue(1);
    bytes from(1), to(1);

    start_threads(queue.get(), 1);
    for (double end = now() + 0.1; now() < end;) {
        copy_job job(from.data(), to, false);
        const double time = now() +
                            (1e-9 * double(15000 + m_random.below(10000)));

        while (now() < time) {
        }

        uct_ccbuf_copy_queue_submit(queue.get(), &job);
        job.await();
    }
}

TEST_F(unit_copy_threads, one_that_cannot_be_made_loses_no_job)
{
    queue_ptr queue = make_queue(2);
    pthread_attr_t before, huge;
    probe_job job([] {});

    ASSERT_EQ(0, pthread_getattr_default_np(&before));
    pthread_attr_init(&huge);
    pthread_attr_setstacksize(&huge, 1UL << 60);
    ASSERT_EQ(0, pthread_setattr_default_np(&huge));
    uct_ccbuf_copy_queue_submit(queue.get(), &job);
    EXPECT_TRUE(uct_ccbuf_copy_queue_help(queue.get()));
    ASSERT_EQ(0, pthread_setattr_default_np(&before));

    EXPECT_TRUE(uct_ccbuf_copy_job_is_done(&job));
    EXPECT_EQ(0U, uct_ccbuf_copy_threads_count());
    pthread_attr_destroy(&huge);
    pthread_attr_destroy(&before);
}

TEST_F(unit_copy_threads, a_fork_waits_for_the_job_in_hand_and_holds_the_next)
{
    queue_ptr queue = make_queue(1);
    std::atomic<bool> has_begun{false};
    probe_job next([] {}), slow([&] {
        has_begun = true;
        usleep(20000);
    });

    start_threads(queue.get(), 1);
    uct_ccbuf_copy_queue_submit(queue.get(), &slow);
    poll_until([&] { return has_begun.load(); });
    uct_ccbuf_own_threads_pause();
    EXPECT_TRUE(uct_ccbuf_copy_job_is_done(&slow));

    uct_ccbuf_copy_queue_submit(queue.get(), &next);
    usleep(20000);
    EXPECT_FALSE(uct_ccbuf_copy_job_is_done(&next));
    uct_ccbuf_own_threads_resume();
    slow.await();
    next.await();
}

TEST_F(unit_copy_threads, auto_takes_none_on_one_core)
{
    cpu_set_t all, one;

    ASSERT_EQ(0, sched_getaffinity(0, sizeof(all), &all));
    EXPECT_LT(uct_ccbuf_copy_threads_auto(), unsigned(CPU_COUNT(&all)));

    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(0, sched_setaffinity(0, sizeof(one), &one));
    EXPECT_FALSE(uct_ccbuf_copy_queue_has_threads(
            make_queue(UCT_CCBUF_COPY_THREADS_AUTO).get()));
    ASSERT_EQ(0, sched_setaffinity(0, sizeof(all), &all));
}

/* ThreadSanitizer lets no such child start a thread, hence the suite's name */
class unit_copy_fork : public unit_test {};

TEST_F(unit_copy_fork, a_child_runs_no_job_of_its_parent_and_has_a_new_pool)
{
    queue_ptr pooled = make_queue(1), alone = make_queue(0);
    probe_job inherited([] {});
    int status = -1;

    start_threads(pooled.get(), 1);
    uct_ccbuf_copy_queue_submit(alone.get(), &inherited);
    pid_t pid = fork();

    if (pid == 0) {
        probe_job job([] {});

        alarm(60);
        uct_ccbuf_own_threads_disown();
        uct_ccbuf_copy_queue_disown();
        queue_ptr queue = make_queue(1);

        start_threads(queue.get(), 1);
        uct_ccbuf_copy_queue_submit(queue.get(), &job);
        job.await();
        queue.reset();
        pooled.reset();
        _exit(uct_ccbuf_copy_queue_help(alone.get()));
    }

    EXPECT_EQ(pid, waitpid(pid, &status, 0));
    EXPECT_EQ(0, status);
    EXPECT_TRUE(uct_ccbuf_copy_queue_help(alone.get()));
}

} // namespace

} // namespace ccbuf
