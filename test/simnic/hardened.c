/* SPDX-License-Identifier: BSD-3-Clause */

/* What a hardened device, and its libmlx5, refuse and what they still do. */

#include "nic_test.h"

#define TEST_HARDENED(_name) TEST_ON(_name, "hardened", "trap thread", "")


static struct ibv_qp *create_qp(enum ibv_qp_type type, uint64_t send_ops)
{
    struct ibv_qp_init_attr_ex attr = {
            .qp_type   = type,
            .send_cq   = a.send_cq.cq,
            .recv_cq   = a.recv_cq.cq,
            .cap       = {QUEUE_SIZE, QUEUE_SIZE, 1, 1, 0},
            .pd        = a.host->pd,
            .comp_mask = IBV_QP_INIT_ATTR_PD |
                         (send_ops ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0),
            .send_ops_flags = send_ops};

    return ibv_create_qp_ex(a.host->context, &attr);
}

TEST_HARDENED(a_hardened_device_lacks_ud_device_memory_and_strict_keys)
{
    struct ibv_alloc_dm_attr dm = {.length = 64};

    pair();
    CHECK((create_qp(IBV_QPT_UD, 0) == NULL) && (errno == EOPNOTSUPP));
    CHECK(create_qp(IBV_QPT_RC, IBV_QP_EX_WITH_RDMA_WRITE) != NULL);
    CHECK((create_qp(IBV_QPT_RC, IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP) == NULL) &&
          (errno == EOPNOTSUPP));
    CHECK(ibv_alloc_dm(a.host->context, &dm) == NULL);
    CHECK((ibv_reg_buf_mr(a.host->pd, a.host->buf, a.data, 8, ALL_RIGHTS) ==
           NULL) &&
          (errno == EOPNOTSUPP));
}

TEST_HARDENED(a_hardened_library_posts_up_to_the_first_opcode_that_it_lacks)
{
    static const enum ibv_wr_opcode lacking[] = {IBV_WR_SEND,
                                                 IBV_WR_SEND_WITH_IMM,
                                                 IBV_WR_ATOMIC_CMP_AND_SWP};
    struct ibv_poll_cq_attr poll_attr         = {0};
    struct ibv_send_wr add, refused, *bad_wr;
    struct ibv_sge sge;
    struct ibv_wc wc;
    uint64_t sum;
    unsigned i;

    pair();
    sge = (struct ibv_sge){(uintptr_t)a.data, 8, a.host->mr->lkey};
    add = (struct ibv_send_wr){.next       = &refused,
                               .sg_list    = &sge,
                               .num_sge    = 1,
                               .opcode     = IBV_WR_ATOMIC_FETCH_AND_ADD,
                               .send_flags = IBV_SEND_SIGNALED,
                               .wr.atomic  = {.remote_addr = a.peer.address,
                                              .compare_add = 5,
                                              .rkey        = a.peer.rkey}};
    for (i = 0; i < 3; ++i) {
        refused = (struct ibv_send_wr){.opcode = lacking[i]};
        CHECK_EQ(ibv_post_send(a.qp, &add, &bad_wr), EOPNOTSUPP);
        CHECK((bad_wr == &refused) && (add.next == &refused));
        while (ibv_poll_cq(a.send_cq.cq, 1, &wc) == 0) {
        }

        CHECK_EQ(wc.status, IBV_WC_SUCCESS);
    }

    memcpy(&sum, b.data, sizeof(sum));
    CHECK_EQ(sum, 15);
    CHECK_EQ(ibv_start_poll((struct ibv_cq_ex *)a.send_cq.cq, &poll_attr),
             EOPNOTSUPP);
}

/* Reads b's first bytes with a forged completion; returns the poller's answer
 */
static int read_with_forgery(uint64_t seed, uint32_t acts)
{
    struct ibv_sge sge    = {(uintptr_t)a.data, 8, a.host->mr->lkey};
    struct ibv_send_wr wr = {.sg_list    = &sge,
                             .num_sge    = 1,
                             .opcode     = IBV_WR_RDMA_READ,
                             .send_flags = IBV_SEND_SIGNALED,
                             .wr.rdma    = {a.peer.address, a.peer.rkey}};
    struct ibv_send_wr *bad_wr;
    struct ibv_wc wc;
    int count;

    simnic_set_hostile(seed, 100, acts);
    CHECK_EQ(ibv_post_send(a.qp, &wr, &bad_wr), 0);
    while ((count = ibv_poll_cq(a.send_cq.cq, 1, &wc)) == 0) {
    }

    return count;
}

TEST_HARDENED(a_hardened_library_copies_nothing_out_of_a_completion)
{
    unsigned seed;

    pair();
    memset(b.data, 7, 8);

    /* More than once around the ring */
    for (seed = 1; seed <= 600; ++seed) {
        CHECK_EQ(read_with_forgery(seed, SIMNIC_ACT_BIT(SCATTER)), 1);
        CHECK(all_bytes(a.data, 8, 7));
    }

    CHECK_EQ(simnic_hostile_acts(SIMNIC_ACT_SCATTER), 600);
    CHECK(read_with_forgery(1, SIMNIC_ACT_BIT(QUEUE_PAIR)) < 0);
    CHECK_EQ(read_with_forgery(0, 0), 1);
}

TEST_HARDENED(a_hardened_device_writes_and_reads)
{
    pair();
    memset(a.data, 7, 100);
    post_receive(&b, 0, 0);
    CHECK_EQ(execute(&a, REQUEST(RDMA_WRITE_IMM, .length = 100)), 0);
    CHECK_EQ(cq_wait_syndrome(&b.recv_cq), 0);
    CHECK_EQ(execute(&a, REQUEST(RDMA_READ, .offset = 100, .length = 100)), 0);
    CHECK(all_bytes(a.data, 200, 7));
}

TEST_ON(a_send_in_a_hardened_ring, "hardened", "trap thread", "hardened")
{
    pair();
    post_receive(&b, 0, 8);
    CHECK_EQ(execute(&a, REQUEST(SEND, .length = 8)), SYNDROME(LOCAL_QP_OP));
}

TEST_ON(a_compare_swap_in_a_hardened_ring, "hardened", "trap thread",
        "hardened")
{
    pair();
    CHECK_EQ(execute(&a, REQUEST(ATOMIC_CS, .length = 8, .operand = 1)),
             SYNDROME(LOCAL_QP_OP));
    CHECK(all_bytes(b.data, 8, 0));
}
