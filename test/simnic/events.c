/* SPDX-License-Identifier: BSD-3-Clause */

/* Completion events, and arming for them. */

#include "nic_test.h"

#include <sys/epoll.h>


static void send_one(uint8_t flags)
{
    post_receive(&b, 0, 0);
    CHECK(!execute(&a, REQUEST(RDMA_WRITE_IMM, .flags = flags)));
}

static void expect_event(const cq_t *cq)
{
    struct epoll_event event = {.events = EPOLLIN};
    int epoll                = epoll_create1(0);
    struct ibv_cq *fired;
    void *context;

    CHECK(!epoll_ctl(epoll, EPOLL_CTL_ADD, b.host->channel->fd, &event));
    CHECK_EQ(epoll_wait(epoll, &event, 1, -1), 1);
    CHECK(!ibv_get_cq_event(b.host->channel, &fired, &context));
    CHECK(fired == cq->cq);
    ibv_ack_cq_events(fired, 1);
    close(epoll);
}

static void expect_no_event(void)
{
    settle();
    CHECK(!is_readable(b.host->channel->fd));
}

TEST(arming_gives_one_event_and_needs_the_next_number)
{
    unsigned round;

    pair();
    for (round = 0; round < 6; ++round) {
        cq_arm(&b.recv_cq, round % 4, false);
        cq_arm(&b.send_cq, 0, false);
        send_one(0);
        expect_event(&b.recv_cq);
        cq_wait(&b.recv_cq);
    }

    cq_arm(&b.recv_cq, (round - 1) % 4, false);
    send_one(0);
    expect_no_event();

    /* The unread entry counts as new */
    cq_arm(&b.recv_cq, round % 4, false);
    expect_event(&b.recv_cq);
}

TEST(solicited_arming_waits_for_the_bit_or_an_error)
{
    pair();
    CHECK(!ibv_req_notify_cq(b.recv_cq.cq, 1));
    send_one(0);
    expect_no_event();
    send_one(MLX5_WQE_CTRL_SOLICITED);
    expect_event(&b.recv_cq);
    cq_wait(&b.recv_cq);
    cq_wait(&b.recv_cq);

    cq_arm(&b.recv_cq, 1, true);
    expect_no_event();
    post_receive(&b, 0, 0);
    end_set_state(&b, IBV_QPS_ERR);
    expect_event(&b.recv_cq);
}

TEST_VIOLATION(arming_with_a_wrong_number, "armed with sequence number 2")
{
    pair();
    cq_arm(&b.recv_cq, 2, false);
    while (counters().violations == 0) {
        usleep(1);
    }
}

TEST(unread_events_go_with_their_queue)
{
    pair();
    cq_arm(&b.recv_cq, 0, false);
    send_one(0);
    while (!is_readable(b.host->channel->fd)) {
        usleep(1);
    }

    CHECK(execute(&a, REQUEST(RDMA_WRITE, .length = 1, .rkey = 1)) != 0);
    CHECK(is_readable(b.host->context->async_fd));
    CHECK(!ibv_destroy_qp(b.qp) && !ibv_destroy_cq(b.recv_cq.cq));
    CHECK(!is_readable(b.host->channel->fd));
    CHECK(!is_readable(b.host->context->async_fd));
}

static void post_and_see_nothing(void *arg)
{
    post(&a, REQUEST(RDMA_WRITE, .length = 1));
    settle();
    CHECK(cq_peek(&a.send_cq) == NULL);
}

TEST_ON(the_simulators_thread_can_be_held_idle, "coco", "thread", "")
{
    pair();
    simnic_while_idle(post_and_see_nothing, NULL);
    CHECK_EQ(cq_wait_syndrome(&a.send_cq), 0);
}
