/* SPDX-License-Identifier: BSD-3-Clause */

/* Out-of-order data placement, and shared receive queues under it. */

#include "nic_test.h"

#define TEST_ONCE(_name, _nics) TEST_ON(_name, _nics, "thread", "")

#define ROUNDS 200
#define BATCH  8

#define STRONG_ORDER (3 << 5)

static const options_t ooo = {.ooo = true};


/* What mlx5dv_query_device() gives for RC, or 0 */
static uint32_t max_receives(const host_t *host)
{
    struct mlx5dv_context attr = {
            .comp_mask = MLX5DV_CONTEXT_MASK_OOO_RECV_WRS};

    CHECK_EQ(mlx5dv_query_device(host->context, &attr), 0);
    return (attr.comp_mask & MLX5DV_CONTEXT_MASK_OOO_RECV_WRS) ?
                   attr.ooo_recv_wrs_caps.max_rc :
                   0;
}

/* Returns an errno. The queue pair must report the receives that it was given.
 */
static int try_qp(enum ibv_qp_type type, uint32_t receives)
{
    struct ibv_qp_init_attr_ex init    = {.send_cq   = a.send_cq.cq,
                                          .recv_cq   = a.recv_cq.cq,
                                          .cap       = {1, receives, 1, 1, 0},
                                          .qp_type   = type,
                                          .comp_mask = IBV_QP_INIT_ATTR_PD,
                                          .pd        = a.host->pd};
    struct mlx5dv_qp_init_attr dv_init = {
            .comp_mask    = MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS,
            .create_flags = MLX5DV_QP_CREATE_OOO_DP};
    struct ibv_qp *qp = mlx5dv_create_qp(a.host->context, &init, &dv_init);
    struct ibv_qp_init_attr queried;
    struct ibv_qp_attr attr;

    if (qp == NULL) {
        return errno;
    }

    CHECK_EQ(ibv_query_qp(qp, &attr, IBV_QP_CAP, &queried), 0);
    CHECK_EQ(queried.cap.max_recv_wr, receives);
    return ibv_destroy_qp(qp);
}

TEST_ONCE(ooo_has_half_of_the_receive_ring, "coco hardened plain")
{
    pair();
    CHECK_EQ(max_receives(a.host), 16384);
    CHECK_EQ(try_qp(IBV_QPT_RC, 16384), 0);
    CHECK_EQ(try_qp(IBV_QPT_RC, 16385), EINVAL);
    CHECK_EQ(try_qp(IBV_QPT_RAW_PACKET, 16), EOPNOTSUPP);
}

TEST_ONCE(a_setting_takes_ooo_away, "coco")
{
    CHECK(!setenv("SIMNIC_NO_OOO", "1", 1));
    pair();
    CHECK_EQ(max_receives(a.host), 0);
    CHECK_EQ(try_qp(IBV_QPT_RC, 16), EOPNOTSUPP);
}

TEST_ONCE(ends_that_disagree_on_ooo_get_no_answer, "coco")
{
    unsigned i;

    for (i = 0; i < 2; ++i) {
        pair_with((options_t){.ooo = i, .short_timeout = true},
                  (options_t){.ooo = !i});
        CHECK_EQ(execute(&a, REQUEST(RDMA_WRITE, .inline_text = "x")),
                 SYNDROME(TRANSPORT_RETRY_EXC));
        CHECK_EQ(b.data[0], 0);
    }

    CHECK_EQ(counters().ooo_qps, 2);
}

/* How often the first of two writes with immediate is the one that stays */
static unsigned count_overtaken(options_t options, uint8_t flags)
{
    unsigned round, overtaken = 0;

    pair_with(options, options);
    simnic_set_late(LATE_SEED);
    for (round = 0; round < ROUNDS; ++round) {
        post_receive(&b, 0, 0);
        post_receive(&b, 0, 0);
        enqueue(&a, REQUEST(RDMA_WRITE_IMM, .inline_text = "oooooooo", .imm = 1,
                            .unsignaled = true));
        CHECK(!execute(&a, REQUEST(RDMA_WRITE_IMM, .inline_text = "nnnnnnnn",
                                   .imm = 2, .flags = flags)));
        CHECK_EQ(be32toh(cq_wait(&b.recv_cq).imm_inval_pkey), 1);
        CHECK_EQ(be32toh(cq_wait(&b.recv_cq).imm_inval_pkey), 2);
        overtaken += all_bytes(b.data, 8, 'o');
    }

    return overtaken;
}

TEST(ooo_writes_land_in_any_order_and_complete_in_order)
{
    unsigned overtaken;

    CHECK_EQ(count_overtaken((options_t){0}, 0), 0);
    CHECK_EQ(count_overtaken(ooo, STRONG_ORDER), 0);
    CHECK_EQ(counters().ooo_writes, 0);

    overtaken = count_overtaken(ooo, MLX5_WQE_CTRL_FENCE);
    CHECK((overtaken > 0) && (overtaken < ROUNDS));
    CHECK_EQ(counters().ooo_writes, overtaken);
}

TEST(an_ooo_read_follows_earlier_writes_and_a_fence_holds_later_ones)
{
    unsigned round;

    pair_with(ooo, ooo);
    simnic_set_late(LATE_SEED);
    for (round = 0; round < ROUNDS; ++round) {
        enqueue(&a, REQUEST(RDMA_WRITE, .inline_text = "oooooooo",
                            .unsignaled = true));
        enqueue(&a, REQUEST(RDMA_READ, .length = 8, .unsignaled = true));
        enqueue(&a,
                REQUEST(NOP, .flags = MLX5_WQE_CTRL_FENCE, .unsignaled = true));
        CHECK(!execute(&a, REQUEST(RDMA_WRITE, .inline_text = "nnnnnnnn")));
        CHECK(all_bytes(a.data, 8, 'o') && all_bytes(b.data, 8, 'n'));
    }
}

/* Sends a batch to as many receives, which have the indices from 'first' on.
 * Each must be used once, and hold the message that its completion is for. */
static unsigned send_batch(uint16_t first)
{
    unsigned i, slot, used = 0, displaced = 0;

    for (i = 0; i < BATCH; ++i) {
        a.data[i] = 1 + i;
        enqueue(&a, REQUEST(SEND, .offset = i, .length = 1,
                            .unsignaled = i + 1 < BATCH));
    }

    ring(&a);
    for (i = 0; i < BATCH; ++i) {
        slot = be16toh(cq_wait(&b.recv_cq).wqe_counter) - first;
        CHECK((slot < BATCH) && (b.data[slot] == 1 + i));
        used |= 1u << slot;
        displaced += slot != i;
    }

    CHECK(!cq_wait_syndrome(&a.send_cq));
    CHECK_EQ(used, (1u << BATCH) - 1);
    return displaced;
}

static unsigned count_displaced(options_t options)
{
    unsigned round, i, displaced = 0;

    pair_with(options, options);
    simnic_set_late(LATE_SEED);
    for (round = 0; round < ROUNDS / BATCH; ++round) {
        for (i = 0; i < BATCH; ++i) {
            post_receive(&b, i, 1);
        }

        displaced += send_batch(round * BATCH);
    }

    return displaced;
}

TEST(ooo_receives_are_consumed_in_any_order)
{
    CHECK_EQ(count_displaced((options_t){0}) + counters().ooo_receives, 0);
    CHECK((count_displaced(ooo) > 0) && (counters().ooo_receives > 0));
}

TEST_ONCE(a_shared_queue_is_consumed_in_any_order_too, "plain")
{
    struct ibv_srq_init_attr attr = {.attr = {ROUNDS, 1, 0}};
    host_t *host                  = host_open();
    struct ibv_srq *srq           = ibv_create_srq(host->pd, &attr);
    struct ibv_sge sge            = {.length = 1, .lkey = host->mr->lkey};
    struct ibv_recv_wr wr         = {.sg_list = &sge, .num_sge = 1}, *bad_wr;
    unsigned round, i, displaced = 0;
    simnic_objects_t held;

    CHECK(srq != NULL);
    end_create(&a, host_open(), (options_t){.ooo = true, .no_rnr_retry = true});
    end_create(&b, host, (options_t){.ooo = true, .srq = srq});
    end_connect(&a, end_address(&b));
    end_connect(&b, end_address(&a));
    simnic_set_late(LATE_SEED);
    for (round = 0; round < ROUNDS / BATCH; ++round) {
        for (i = 0; i < BATCH; ++i) {
            sge.addr = (uintptr_t)b.data + i;
            CHECK_EQ(ibv_post_srq_recv(srq, &wr, &bad_wr), 0);
        }

        simnic_objects_get(&held);
        CHECK((held.srq_receives == BATCH) && (held.rc_receives == 0));
        displaced += send_batch(round * BATCH);
    }

    CHECK((displaced > 0) && (counters().srq_receives == ROUNDS));
    CHECK_EQ(execute(&a, REQUEST(SEND, .length = 1)), SYNDROME(RNR_RETRY_EXC));
    CHECK_EQ(counters().rnr_naks, 1);
}

TEST_ONCE(a_setting_takes_shared_queues_away, "plain")
{
    struct ibv_srq_init_attr attr = {.attr = {QUEUE_SIZE, 1, 0}};

    CHECK(!setenv("SIMNIC_NO_SRQ", "1", 1));
    CHECK((ibv_create_srq(host_open()->pd, &attr) == NULL) &&
          (errno == EOPNOTSUPP));
}
