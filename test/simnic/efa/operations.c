/* SPDX-License-Identifier: BSD-3-Clause */

/* What the EFA does with good requests, and in which order. */

#include "efa_test.h"

#define MAX_MESSAGE 8928
#define NUM_ROUNDS  8


EFA_TEST(efa_sends_carry_data_immediates_or_nothing)
{
    struct ibv_wc wc;

    nodes();
    memset(x.data, 1, MAX_MESSAGE);
    node_receive(&y, 0, MAX_MESSAGE);
    CHECK(!node_execute(&x, WORK(SEND, .length = MAX_MESSAGE)));
    wc = node_wait(y.recv_cq);
    CHECK((wc.opcode == IBV_WC_RECV) && (wc.wc_flags == 0));
    CHECK_EQ(wc.byte_len, MAX_MESSAGE);
    CHECK(all_bytes(y.data, MAX_MESSAGE, 1) && (y.data[MAX_MESSAGE] == 0));

    node_receive(&y, 10000, 100);
    CHECK(!node_execute(&x, WORK(SEND_WITH_IMM, .imm = 0x01020304,
                                 .is_inline = true, .length = 32)));
    wc = node_wait(y.recv_cq);
    CHECK((wc.wr_id == 10000) && (wc.wc_flags == IBV_WC_WITH_IMM));
    CHECK_EQ(be32toh(wc.imm_data), 0x01020304);
    CHECK(all_bytes(y.data + 10000, 32, 1) && (y.data[10032] == 0));

    node_receive(&y, 0, 0);
    CHECK(!node_execute(&x, WORK(SEND, .length = 0)));
    wc = node_wait(y.recv_cq);
    CHECK((wc.status == IBV_WC_SUCCESS) && (wc.byte_len == 0));
    CHECK_EQ(counters().srd_sends, 3);
    CHECK_EQ(counters().bytes, MAX_MESSAGE + 32);
}

EFA_TEST(efa_gathers_and_scatters)
{
    struct ibv_recv_wr recv = {.num_sge = 2}, *bad_recv;
    struct ibv_send_wr send = {.num_sge = 2, .opcode = IBV_WR_SEND}, *bad_send;
    struct ibv_sge from[2], to[2];

    nodes();
    memcpy(x.data, "abc..de", 8);
    from[0]       = (struct ibv_sge){(uintptr_t)x.data, 3, x.mr->lkey};
    from[1]       = (struct ibv_sge){(uintptr_t)x.data + 5, 2, x.mr->lkey};
    to[0]         = (struct ibv_sge){(uintptr_t)y.data + 8, 1, y.mr->lkey};
    to[1]         = (struct ibv_sge){(uintptr_t)y.data, 8, y.mr->lkey};
    recv.sg_list  = to;
    send.sg_list  = from;
    send.wr.ud.ah = x.ah;
    send.wr.ud.remote_qpn  = x.peer.qpn;
    send.wr.ud.remote_qkey = QKEY;
    CHECK_EQ(ibv_post_recv(y.qp, &recv, &bad_recv), 0);
    CHECK_EQ(ibv_post_send(x.qp, &send, &bad_send), 0);
    CHECK_EQ(node_wait(y.recv_cq).byte_len, 5);
    CHECK(!memcmp(y.data, "bcde\0\0\0\0a", 10));
}

EFA_TEST(efa_reads_and_writes)
{
    struct ibv_wc wc;

    nodes();
    memset(x.data, 1, 100);
    CHECK(!node_execute(&x,
                        WORK(RDMA_WRITE, .length = 100, .remote_offset = 1)));
    CHECK(!y.data[0] && all_bytes(y.data + 1, 100, 1) && !y.data[101]);
    CHECK(!node_execute(&x, WORK(RDMA_READ, .offset = 200, .length = 102)));
    CHECK(!memcmp(x.data + 200, y.data, 102));

    /* Its length takes both halves of the field, and no room in the receive */
    node_receive(&y, 7, 0);
    CHECK(!node_execute(&x, WORK(RDMA_WRITE_WITH_IMM, .imm = 5,
                                 .length = BUFFER_SIZE)));
    wc = node_wait(y.recv_cq);
    CHECK((wc.opcode == IBV_WC_RECV_RDMA_WITH_IMM) && (wc.wr_id == 7));
    CHECK((wc.byte_len == BUFFER_SIZE) && (be32toh(wc.imm_data) == 5));
    CHECK((counters().srd_writes == 2) && (counters().srd_reads == 1));
}

EFA_TEST(efa_unsolicited_writes_need_no_receive_but_both_ends)
{
    const work_t write = WORK(RDMA_WRITE_WITH_IMM, .imm = 5, .length = 8);
    node_t other;

    nodes_with((efa_options_t){.unsolicited = true},
               (efa_options_t){.unsolicited = true});
    CHECK(!node_execute(&x, write));
    CHECK_EQ(be32toh(node_wait(y.recv_cq).imm_data), 5);

    node_create(&other, "efa_0", (efa_options_t){0});
    node_connect(&other, node_address(&y));
    CHECK_EQ(node_execute(&other, write), STATUS_MISMATCH);
}

EFA_TEST(efa_names_the_sender_by_handle_or_by_gid)
{
    struct ibv_poll_cq_attr poll = {0};
    struct efadv_ah_attr handle;
    union ibv_gid gid;
    struct ibv_wc wc;

    /* So that the sender's number is not 0 */
    node_create(&x, "efa_0", (efa_options_t){0});
    nodes();
    node_receive(&y, 0, 8);
    CHECK(!node_execute(&x, WORK(SEND, .length = 8)));
    CHECK_EQ(efadv_query_ah(y.ah, &handle, sizeof(handle)), 0);
    wc = node_wait(y.recv_cq);
    CHECK((wc.src_qp == 1) && (wc.slid == handle.ahn));

    CHECK_EQ(ibv_destroy_ah(y.ah), 0);
    node_receive(&y, 0, 8);
    CHECK(!node_execute(&x, WORK(SEND, .length = 8)));
    CHECK_EQ(ibv_start_poll(y.recv_cq_ex, &poll), 0);
    CHECK(!efadv_wc_read_sgid(efadv_cq_from_ibv_cq_ex(y.recv_cq_ex), &gid));
    CHECK(!memcmp(gid.raw, y.peer.gid.raw, sizeof(gid.raw)));
}

EFA_TEST(efa_datagrams_follow_a_grh_and_may_vanish)
{
    nodes_with((efa_options_t){.datagram = true},
               (efa_options_t){.datagram = true});
    memset(x.data, 1, 8);
    CHECK(!node_execute(&x, WORK(SEND, .length = 4)));
    node_receive(&y, 0, 100);
    CHECK(!node_execute(&x, WORK(SEND, .length = 5, .qkey = QKEY + 1)));
    simnic_set_datagram_faults(100, 0, 0, LATE_SEED);
    CHECK(!node_execute(&x, WORK(SEND, .length = 6)));
    simnic_set_datagram_faults(0, 0, 0, LATE_SEED);
    CHECK(!node_execute(&x, WORK(SEND, .length = 8)));
    CHECK_EQ(node_wait(y.recv_cq).byte_len, sizeof(struct ibv_grh) + 8);
    CHECK(all_bytes(y.data + sizeof(struct ibv_grh), 8, 1));
    CHECK((counters().datagrams == 4) && (counters().srd_sends == 0));
}

/* How often a later one came first */
typedef struct {
    unsigned messages;
    unsigned receives;
    unsigned completions;
} disorder_t;

/* Fills both queues, several times. Each message must come exactly once. */
static disorder_t stream(void)
{
    disorder_t disorder = {0};
    uint64_t sent, received;
    struct ibv_wc wc;
    unsigned round, i;

    for (round = 0; round < NUM_ROUNDS; ++round) {
        for (i = 0; i < EFA_DEPTH; ++i) {
            node_receive(&y, i, 1);
        }

        for (i = 0; i < EFA_DEPTH; ++i) {
            x.data[i] = i;
            node_post(&x, WORK(SEND, .id = i, .offset = i, .length = 1));
        }

        sent = received = 0;
        for (i = 0; i < EFA_DEPTH; ++i) {
            wc = node_wait(x.send_cq);
            CHECK_EQ(wc.status, IBV_WC_SUCCESS);
            sent |= 1ull << wc.wr_id;
            disorder.completions += wc.wr_id != i;

            wc = node_wait(y.recv_cq);
            received |= 1ull << y.data[wc.wr_id];
            disorder.messages += y.data[wc.wr_id] != i;
            disorder.receives += wc.wr_id != i;
        }

        CHECK((sent == UINT64_MAX) && (received == UINT64_MAX));
    }

    CHECK(stays_empty(y.recv_cq));
    return disorder;
}

EFA_TEST(efa_keeps_the_order_without_a_seed)
{
    disorder_t disorder;

    nodes();
    disorder = stream();
    CHECK_EQ(disorder.messages + disorder.receives + disorder.completions, 0);
    CHECK_EQ(counters().srd_late_arrivals + counters().srd_late_completions, 0);
}

EFA_TEST(efa_reorders_everything_in_late_mode)
{
    disorder_t disorder;

    nodes();
    simnic_set_late(LATE_SEED);
    disorder = stream();
    CHECK(disorder.messages && disorder.receives && disorder.completions);
    CHECK(counters().srd_late_arrivals && counters().srd_late_completions);
}

EFA_TEST(efa_turns_loss_into_delay_and_doubles_nothing)
{
    nodes();
    simnic_set_datagram_faults(30, 30, 0, LATE_SEED);
    CHECK(stream().messages != 0);
}

EFA_TEST(efa_late_writes_are_whole_when_they_complete)
{
    unsigned i;

    nodes();
    simnic_set_late(LATE_SEED);
    for (i = 1; i < EFA_DEPTH; ++i) {
        memset(x.data, (int)i, BUFFER_SIZE);
        node_receive(&y, 0, 0);
        node_post(&x, WORK(RDMA_WRITE_WITH_IMM, .length = BUFFER_SIZE));
        node_wait(y.recv_cq);
        CHECK(all_bytes(y.data, BUFFER_SIZE, i));
        node_wait(x.send_cq);
    }
}

static void take_event(const node_t *node)
{
    struct ibv_cq *cq;
    void *context;

    CHECK_EQ(ibv_get_cq_event(node->channel, &cq, &context), 0);
    CHECK(cq == node->recv_cq);
    ibv_ack_cq_events(cq, 1);
}

EFA_TEST(efa_gives_one_event_for_each_arming)
{
    const work_t send = WORK(SEND, .length = 8);
    unsigned round;

    nodes_with((efa_options_t){0}, (efa_options_t){.events = true});

    /* More than the sequence number can count */
    for (round = 0; round < 6; ++round) {
        node_receive(&y, 0, 8);
        node_receive(&y, 0, 8);
        CHECK_EQ(ibv_req_notify_cq(y.recv_cq, 0), 0);
        CHECK(!is_readable(y.channel->fd));
        CHECK(!node_execute(&x, send) && !node_execute(&x, send));
        while (!is_readable(y.channel->fd)) {
            usleep(1);
        }

        node_wait(y.recv_cq);
        node_wait(y.recv_cq);
        take_event(&y);
    }

    node_receive(&y, 0, 8);
    CHECK(!node_execute(&x, send));
    settle();
    CHECK(!is_readable(y.channel->fd));
    CHECK_EQ(ibv_req_notify_cq(y.recv_cq, 0), 0);
    take_event(&y);
}
