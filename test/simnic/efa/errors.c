/* SPDX-License-Identifier: BSD-3-Clause */

/* Requests that fail, peers that go away, and what the driver refuses. */

#include "efa_test.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define SEND_8  WORK(SEND, .length = 8)
#define WRITE_8 WORK(RDMA_WRITE, .length = 8)


/* The queue pair must go on afterwards. */
static void expect_failure(work_t work, unsigned status)
{
    CHECK_EQ(node_execute(&x, work), status);
    CHECK_EQ(node_execute(&x, WRITE_8), STATUS_OK);
}

static void await_rnr(void)
{
    while (counters().srd_rnr_naks == 0) {
        usleep(1);
    }
}

EFA_TEST(efa_errors_fail_one_request)
{
    nodes();
    expect_failure(WORK(SEND, .length = 8929), STATUS_BAD_LENGTH);
    expect_failure(WORK(SEND, .lkey = y.mr->lkey), STATUS_BAD_LKEY);
    expect_failure(WORK(SEND, .qkey = QKEY + 1), STATUS_BAD_QPN);
    expect_failure(WORK(RDMA_READ, .rkey = x.mr->rkey), STATUS_BAD_RKEY);
    expect_failure(WORK(RDMA_WRITE, .length = 2,
                        .remote_offset = BUFFER_SIZE - 1),
                   STATUS_BAD_RKEY);

    node_receive(&y, 0, 7);
    expect_failure(SEND_8, STATUS_SHORT_RECEIVE);
    CHECK_EQ(node_wait(y.recv_cq).vendor_err, STATUS_BAD_LENGTH);
    node_receive(&y, BUFFER_SIZE, 8);
    expect_failure(SEND_8, STATUS_BAD_RECEIVE);
    CHECK_EQ(node_wait(y.recv_cq).vendor_err, STATUS_BAD_LKEY);

    ++x.peer.qpn;
    CHECK_EQ(node_execute(&x, SEND_8), STATUS_BAD_QPN);
    x.ah = y.ah;
    CHECK_EQ(node_execute(&x, SEND_8), STATUS_BAD_AH);
}

EFA_TEST(efa_rdma_needs_a_handle_at_the_target)
{
    node_t neighbour;

    nodes();
    CHECK_EQ(ibv_destroy_ah(y.ah), 0);

    /* Neither one to another host will do, nor one of another domain */
    node_connect(&y, node_address(&y));
    node_create(&neighbour, "efa_1", (efa_options_t){0});
    node_connect(&neighbour, node_address(&x));
    CHECK_EQ(node_execute(&x, WRITE_8), STATUS_UNKNOWN_PEER);
    CHECK_EQ(node_execute(&x, WORK(RDMA_READ, .length = 8)),
             STATUS_UNKNOWN_PEER);

    node_connect(&y, node_address(&x));
    CHECK_EQ(node_execute(&x, WRITE_8), STATUS_OK);
}

EFA_TEST(efa_gives_up_after_rnr_retry_attempts)
{
    nodes_with((efa_options_t){.limits_rnr_retry = true, .rnr_retry = 3},
               (efa_options_t){.limits_rnr_retry = true, .rnr_retry = 0});
    expect_failure(SEND_8, STATUS_RNR);
    CHECK_EQ(counters().srd_rnr_naks, 4);
    CHECK_EQ(node_execute(&y, WORK(RDMA_WRITE_WITH_IMM, .length = 8)),
             STATUS_RNR);
    CHECK_EQ(counters().srd_rnr_naks, 5);
}

EFA_TEST(efa_waits_for_a_receive_and_holds_up_nothing)
{
    unsigned i;

    nodes();
    memset(x.data, 1, 8);
    node_post(&x, WORK(SEND, .id = 1, .is_inline = true, .length = 8));
    memset(x.data, 0, 8);

    /* These go round the ring, over the waiting request's entry */
    for (i = 0; i < 2 * EFA_DEPTH; ++i) {
        CHECK_EQ(node_execute(&x, WRITE_8), STATUS_OK);
    }

    while (counters().srd_rnr_naks < 10) {
        usleep(1);
    }

    node_receive(&y, 100, 8);
    CHECK_EQ(node_wait(x.send_cq).wr_id, 1);
    CHECK(all_bytes(y.data + 100, 8, 1));
}

EFA_TEST(efa_flushes_and_starts_again)
{
    nodes();
    node_post(&x, SEND_8);
    await_rnr();
    CHECK_EQ(ibv_destroy_ah(x.ah), 0);
    CHECK_EQ(node_wait(x.send_cq).vendor_err, STATUS_FLUSHED);

    node_connect(&x, x.peer);
    node_receive(&x, 0, 8);
    node_post(&x, SEND_8);
    CHECK_EQ(node_execute(&x, WRITE_8), STATUS_OK);
    node_set_state(&x, IBV_QPS_ERR);
    CHECK_EQ(node_wait(x.send_cq).vendor_err, STATUS_FLUSHED);
    CHECK_EQ(node_wait(x.recv_cq).vendor_err, STATUS_FLUSHED);
    CHECK_EQ(node_execute(&y, SEND_8), STATUS_BAD_QPN);

    node_set_state(&x, IBV_QPS_RESET);
    node_start(&x, (efa_options_t){0});
    node_receive(&x, 0, 8);
    CHECK(!node_execute(&y, SEND_8) && !node_execute(&x, WRITE_8));
}

EFA_TEST_ONCE(efa_times_out_on_a_silent_host)
{
    setenv("SIMNIC_EFA_TIMEOUT_MSEC", "5", 1);
    nodes();
    CHECK_EQ(node_execute(&x, WRITE_8), STATUS_OK);
    CHECK_EQ(simnic_set_port_state("efa_1", 1, 0), 0);
    CHECK_EQ(node_execute(&x, WRITE_8), STATUS_UNRESPONSIVE);
    CHECK_EQ(node_execute(&y, WRITE_8), STATUS_UNREACHABLE);
    CHECK(!is_readable(y.context->async_fd));
    CHECK_EQ(simnic_set_port_state("efa_1", 1, 1), 0);
    CHECK_EQ(node_execute(&y, WRITE_8), STATUS_OK);
}

static void exchange(int socket, node_t *node)
{
    address_t address = node_address(node);

    CHECK_EQ(write(socket, &address, sizeof(address)), sizeof(address));
    CHECK_EQ(read(socket, &address, sizeof(address)), sizeof(address));
    node_connect(node, address);
}

/* Sleeps until a message comes, sends it back, and stays. */
__attribute__((noreturn)) static void echo(int socket)
{
    struct ibv_cq *cq;
    void *context;

    node_create(&y, "efa_1", (efa_options_t){.events = true});
    node_receive(&y, 0, 8);
    CHECK_EQ(ibv_req_notify_cq(y.recv_cq, 0), 0);
    exchange(socket, &y);
    CHECK_EQ(ibv_get_cq_event(y.channel, &cq, &context), 0);
    CHECK_EQ(node_wait(cq).byte_len, 8);
    CHECK_EQ(node_execute(&y, SEND_8), STATUS_OK);
    _exit((int)read(socket, y.data, 1));
}

EFA_TEST(efa_serves_another_process_until_it_is_killed)
{
    int sockets[2];
    pid_t child;

    CHECK(!socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets));
    child = fork();
    CHECK(child >= 0);
    close(sockets[child != 0]);
    if (child == 0) {
        echo(sockets[1]);
    }

    node_create(&x, "efa_0", (efa_options_t){0});
    node_receive(&x, 100, 8);
    exchange(sockets[0], &x);
    memset(x.data, 1, 8);
    CHECK_EQ(node_execute(&x, SEND_8), STATUS_OK);
    node_wait(x.recv_cq);
    CHECK(!node_execute(&x, WORK(RDMA_READ, .offset = 108, .length = 8)));
    CHECK(all_bytes(x.data + 100, 16, 1));

    node_post(&x, SEND_8);
    await_rnr();
    CHECK(!kill(child, SIGKILL) && (waitpid(child, NULL, 0) == child));
    CHECK_EQ(node_wait(x.send_cq).vendor_err, STATUS_BAD_QPN);
    CHECK_EQ(node_execute(&x, WRITE_8), STATUS_BAD_QPN);
}

static void expect_refused_key(const node_t *node, unsigned access)
{
    CHECK(ibv_reg_mr(node->pd, node->data, 1,
                     IBV_ACCESS_LOCAL_WRITE | access) == NULL);
    CHECK_EQ(errno, EOPNOTSUPP);
}

EFA_TEST_ONCE(efa_may_lack_read_or_write)
{
    setenv("SIMNIC_EFA_NO_WRITE", "1", 1);
    nodes();
    expect_refused_key(&x, IBV_ACCESS_REMOTE_WRITE);
    CHECK(!node_execute(&x, WORK(RDMA_READ, .length = 8)));

    simnic_set_efa_rdma(0, 1);
    nodes();
    expect_refused_key(&x, IBV_ACCESS_REMOTE_READ);
    CHECK(!node_execute(&x, WRITE_8));
}

EFA_TEST_ONCE(efa_driver_refuses_what_it_lacks)
{
    struct ibv_ah_attr nowhere = {.is_global = 1, .port_num = 1};
    struct ibv_qp_attr attr    = {.qp_state = IBV_QPS_RTS};
    struct ibv_qp_init_attr init;

    nodes();
    expect_refused_key(&x, IBV_ACCESS_REMOTE_ATOMIC);
    CHECK((ibv_create_ah(x.pd, &nowhere) == NULL) && (errno == EINVAL));
    CHECK(!ibv_create_cq(x.context, 32769, NULL, NULL, 0) && (errno == EINVAL));
    CHECK_EQ(ibv_modify_qp(x.qp, &attr, IBV_QP_TIMEOUT), EOPNOTSUPP);
    CHECK_EQ(ibv_modify_qp(x.qp, &attr, IBV_QP_RNR_RETRY), EINVAL);
    CHECK_EQ(ibv_query_qp(x.qp, &attr, IBV_QP_AV, &init), EOPNOTSUPP);
    CHECK_EQ(ibv_query_qp(x.qp, &attr, IBV_QP_RNR_RETRY, &init), 0);
    CHECK_EQ(attr.rnr_retry, 7);
}

TEST_ON(efa_in_a_guest_is_flagged_and_of_no_use, "efa-coco", "thread", "")
{
    struct ibv_context *context = efa_open("efa_0");
    struct ibv_device_attr_ex attr;
    node_t node = {.pd = ibv_alloc_pd(context), .data = (uint8_t *)&attr};

    CHECK_EQ(ibv_query_device_ex(context, NULL, &attr), 0);
    CHECK(attr.device_cap_flags_ex & IBV_DEVICE_CC_DMA_BOUNCE);
    expect_refused_key(&node, 0);
}

EFA_TEST_ONCE(efa_calls_fail_on_demand_and_a_close_leaves_nothing)
{
    simnic_objects_t objects;

    nodes();
    CHECK_EQ(simnic_fail_call(1, ENOSPC, "create_cq"), 0);
    CHECK(!ibv_create_cq(x.context, 1, NULL, NULL, 0) && (errno == ENOSPC));

    CHECK(!ibv_close_device(y.context));
    CHECK_EQ(node_execute(&x, WRITE_8), STATUS_BAD_QPN);
    CHECK(!ibv_close_device(x.context));
    simnic_objects_get(&objects);
    CHECK_EQ(objects.contexts + objects.qps + objects.cqs + objects.ahs +
                     objects.doorbell_pages + objects.pinned_bytes,
             0);

    /* The numbers are free again */
    nodes();
    CHECK_EQ(x.qp->qp_num + y.qp->qp_num, 0);
}

static void await_violation(void)
{
    while (counters().violations == 0) {
        usleep(1);
    }
}

static void ring_doorbell(const node_t *node, bool sends, uint32_t count)
{
    struct efadv_wq_attr send, recv;

    CHECK_EQ(efadv_query_qp_wqs(node->qp, &send, &recv, sizeof(send)), 0);
    *(volatile uint32_t *)(sends ? send.doorbell : recv.doorbell) = count;
}

EFA_TEST_VIOLATION(efa_doorbell_for_an_empty_entry, "lacks a flag")
{
    nodes();
    ring_doorbell(&x, true, 1);
    await_violation();
}

EFA_TEST_VIOLATION(efa_doorbell_for_the_last_lap, "wrong phase")
{
    unsigned i;

    nodes();
    for (i = 0; i < EFA_DEPTH; ++i) {
        CHECK_EQ(node_execute(&x, WRITE_8), STATUS_OK);
    }

    ring_doorbell(&x, true, EFA_DEPTH + 1);
    await_violation();
}

EFA_TEST_VIOLATION(efa_send_ring_overruns, "send ring overrun")
{
    nodes();
    ring_doorbell(&x, true, EFA_DEPTH + 1);
    await_violation();
}

EFA_TEST_VIOLATION(efa_receive_ring_overruns, "receive ring overrun")
{
    nodes();
    ring_doorbell(&y, false, (2 * EFA_DEPTH) + 1);
    node_post(&x, SEND_8);
    await_violation();
}

EFA_TEST_VIOLATION(efa_cq_overruns, "overrun: all 2 entries")
{
    nodes_with((efa_options_t){.cq_size = 2}, (efa_options_t){0});
    node_post(&x, WRITE_8);
    node_post(&x, WRITE_8);
    node_post(&x, WRITE_8);
    await_violation();
}
