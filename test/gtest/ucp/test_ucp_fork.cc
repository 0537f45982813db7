/* SPDX-License-Identifier: BSD-3-Clause */

/* A child that starts UCX afresh, while its parent's workers are open */

#include "ucp_test.h"

#include <sys/wait.h>
#include <unistd.h>

#include <utility>

namespace ccbuf {

class test_ucp_fork : public ucp_test {
protected:
    /* The receiver has no endpoint, so UCP polls its iface only once it has
     * been told of an event */
    void send_to_a_sleeper()
    {
        bytes data = m_random.make_bytes(LARGEST), received(LARGEST);
        int fd;

        wait(ucp_ep_close_nbx(std::exchange(m_receiver.ep, nullptr),
                              &NO_PARAMS));
        require_ok(ucp_worker_get_efd(m_receiver.worker, &fd));
        void *receive = ucp_tag_recv_nbx(m_receiver.worker, received.data(),
                                         LARGEST, 1, UINT64_MAX, &NO_PARAMS);
        poll_until([&] {
            return (ucp_worker_progress(m_receiver.worker) == 0) &&
                   (ucp_worker_arm(m_receiver.worker) == UCS_OK);
        });

        void *send = ucp_tag_send_nbx(m_sender.ep, data.data(), LARGEST, 1,
                                      &NO_PARAMS);
        poll_until([&] {
            ucp_worker_progress(m_sender.worker);
            return is_readable(fd);
        });

        wait(receive);
        wait(send);
        EXPECT_TRUE(same_bytes(data, received));
    }
};

TEST_P(test_ucp_fork, a_child_starts_afresh_and_wakes_on_a_message)
{
    constexpr uint64_t FEATURES = UCP_FEATURE_TAG | UCP_FEATURE_WAKEUP;
    int status                  = -1;

    open(FEATURES);
    flush(m_sender);
    fflush(stdout);

    pid_t pid = fork();
    if (pid == 0) {
        alarm(60);
        try {
            open(FEATURES);
            send_to_a_sleeper();
            close();
        } catch (...) {
            ADD_FAILURE() << "the child gave up";
        }

        fflush(stdout);
        _exit(HasFailure() ? EXIT_FAILURE : EXIT_SUCCESS);
    }

    ASSERT_EQ(pid, waitpid(pid, &status, 0));
    EXPECT_EQ(0, status);
    send_to_a_sleeper();
}

CCBUF_INSTANTIATE_ON(test_ucp_fork, mode_variants());

} // namespace ccbuf
