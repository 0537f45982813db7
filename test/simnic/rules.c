/* SPDX-License-Identifier: BSD-3-Clause */

/* Programs that break a rule, and what the device says to each. */

#include "nic_test.h"

#define WINDOW_OFFSET 4096
#define WINDOW_SIZE   128

#define TEST_DOORBELL(_name, _text) TEST_ON(_name, "coco", "trap", _text)


/* A key for part of the end's buffer */
static struct ibv_mr *window(const end_t *end, int rights)
{
    struct ibv_mr *mr = ibv_reg_buf_mr(end->host->pd, end->host->buf,
                                       end->data + WINDOW_OFFSET, WINDOW_SIZE,
                                       rights);

    CHECK(mr != NULL);
    return mr;
}

static void expect_refused(request_t request, uint8_t syndrome)
{
    memset(a.data, 'x', BUFFER_SIZE);
    CHECK_EQ(execute(&a, request), syndrome);
    CHECK(all_bytes(a.data, BUFFER_SIZE, 'x') &&
          all_bytes(b.data, BUFFER_SIZE, 0));
    CHECK_EQ(end_state(&a), IBV_QPS_ERR);
    CHECK_EQ(execute(&a, REQUEST(NOP)), SYNDROME(WR_FLUSH));
}

static void expect_refused_by_peer(request_t request, uint8_t syndrome)
{
    expect_refused(request, syndrome);
    CHECK_EQ(end_state(&b), IBV_QPS_ERR);
    expect_async_event(&b, (syndrome == SYNDROME(REMOTE_ACCESS)) ?
                                   IBV_EVENT_QP_ACCESS_ERR :
                                   IBV_EVENT_QP_REQ_ERR);
}

TEST(a_key_ends_with_its_registration_and_its_domain)
{
    struct ibv_mr *mr;
    uint32_t stale;

    pair();
    mr    = window(&b, ALL_RIGHTS);
    stale = mr->rkey;
    CHECK(!ibv_dereg_mr(mr));
    expect_refused_by_peer(REQUEST(RDMA_WRITE, .length = 1, .rkey = stale,
                                   .remote_offset = WINDOW_OFFSET),
                           SYNDROME(REMOTE_ACCESS));

    pair();
    expect_refused(REQUEST(RDMA_WRITE, .length = 1, .offset = b.data - a.data,
                           .lkey = b.host->mr->lkey),
                   SYNDROME(LOCAL_PROT));
}

TEST(a_key_reaches_no_byte_outside_its_range)
{
    request_t request = REQUEST(RDMA_READ, .length = WINDOW_SIZE);
    int shift;

    for (shift = -1; shift <= 1; shift += 2) {
        pair();
        request.rkey          = window(&b, ALL_RIGHTS)->rkey;
        request.remote_offset = WINDOW_OFFSET;
        CHECK(!execute(&a, request));
        request.remote_offset += shift;
        expect_refused_by_peer(request, SYNDROME(REMOTE_ACCESS));

        pair();
        expect_refused(REQUEST(RDMA_WRITE, .offset = WINDOW_OFFSET + shift,
                               .length = WINDOW_SIZE,
                               .lkey   = window(&a, 0)->lkey),
                       SYNDROME(LOCAL_PROT));
    }
}

TEST(each_operation_needs_its_right)
{
    static const int needs[][2] = {
            {MLX5_OPCODE_RDMA_WRITE, IBV_ACCESS_REMOTE_WRITE},
            {MLX5_OPCODE_RDMA_READ, IBV_ACCESS_REMOTE_READ},
            {MLX5_OPCODE_ATOMIC_FA, IBV_ACCESS_REMOTE_ATOMIC}};
    request_t request = {.length        = 8,
                         .remote_offset = WINDOW_OFFSET,
                         .operand       = 1};
    unsigned i;

    for (i = 0; i < sizeof(needs) / sizeof(needs[0]); ++i) {
        pair();
        request.opcode = needs[i][0];
        request.rkey   = window(&b, ALL_RIGHTS & ~needs[i][1])->rkey;
        expect_refused_by_peer(request, SYNDROME(REMOTE_ACCESS));

        pair_with((options_t){0}, (options_t){.no_remote_access = true});
        request.rkey = 0;
        expect_refused_by_peer(request, SYNDROME(REMOTE_INVAL_REQ));
    }

    pair();
    expect_refused(REQUEST(RDMA_READ, .offset = WINDOW_OFFSET, .length = 8,
                           .lkey = window(&a, 0)->lkey),
                   SYNDROME(LOCAL_PROT));
}

TEST(an_atomic_must_be_aligned)
{
    pair();
    expect_refused_by_peer(REQUEST(ATOMIC_FA, .length = 8, .remote_offset = 4),
                           SYNDROME(REMOTE_INVAL_REQ));
}

TEST(a_send_needs_a_receive_that_holds_it)
{
    pair_with((options_t){.no_rnr_retry = true}, (options_t){0});
    expect_refused(REQUEST(SEND, .length = 8), SYNDROME(RNR_RETRY_EXC));

    pair();
    post_receive(&b, 0, 7);
    expect_refused(REQUEST(SEND, .length = 8), SYNDROME(REMOTE_INVAL_REQ));
    CHECK_EQ(cq_wait_syndrome(&b.recv_cq), SYNDROME(LOCAL_LENGTH));
}

TEST(a_peer_that_is_gone_or_out_of_step_does_not_answer)
{
    const options_t impatient = {.short_timeout = true};
    const request_t request   = REQUEST(RDMA_WRITE, .length = 8);

    pair_with(impatient, (options_t){0});
    CHECK(!ibv_destroy_qp(b.qp));
    expect_refused(request, SYNDROME(TRANSPORT_RETRY_EXC));

    pair_with(impatient, (options_t){0});
    end_set_state(&b, IBV_QPS_ERR);
    expect_refused(request, SYNDROME(TRANSPORT_RETRY_EXC));

    pair_with(impatient, (options_t){.rq_psn = 1});
    expect_refused(request, SYNDROME(TRANSPORT_RETRY_EXC));
}

TEST(both_ends_must_agree_on_the_mtu)
{
    pair_with((options_t){0}, (options_t){.small_mtu = true});
    CHECK(!execute(&a, REQUEST(RDMA_WRITE, .length = 256)));
    expect_refused_by_peer(REQUEST(RDMA_WRITE, .length = 257),
                           SYNDROME(REMOTE_INVAL_REQ));
}

TEST(a_state_change_needs_its_order_and_attributes)
{
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_RTS};

    end_create(&a, host_open(), (options_t){0});
    CHECK_EQ(ibv_modify_qp(a.qp, &attr, IBV_QP_STATE), EINVAL);
    attr.qp_state = IBV_QPS_RTR;
    CHECK_EQ(ibv_modify_qp(a.qp, &attr, IBV_QP_STATE), EINVAL);
    attr.qp_state = IBV_QPS_INIT;
    CHECK_EQ(ibv_modify_qp(a.qp, &attr, IBV_QP_STATE | IBV_QP_QKEY), EINVAL);
    CHECK_EQ(end_state(&a), IBV_QPS_INIT);
    CHECK_EQ(ibv_destroy_cq(a.send_cq.cq), EBUSY);
}

TEST_VIOLATION(posting_before_rts, "before the RTS state")
{
    end_create(&a, host_open(), (options_t){0});
    post(&a, REQUEST(NOP));
    expect_async_event(&a, IBV_EVENT_QP_FATAL);
}

TEST_VIOLATION(reusing_the_ring_without_a_completion, "send ring overrun")
{
    unsigned i;

    pair();
    for (i = 0; i < a.dv.sq.wqe_cnt; ++i) {
        post(&a, REQUEST(NOP, .unsignaled = true));
    }

    while (counters().work_requests < a.dv.sq.wqe_cnt) {
        usleep(1);
    }

    CHECK_EQ(counters().violations, 0);
    post(&a, REQUEST(NOP));
    expect_async_event(&a, IBV_EVENT_QP_FATAL);
}

TEST_VIOLATION(posting_too_many_receives, "receive ring overrun")
{
    unsigned i;

    pair();
    for (i = 0; i <= b.dv.rq.wqe_cnt; ++i) {
        post_receive(&b, 0, 8);
    }

    post(&a, REQUEST(SEND, .length = 8));
    expect_async_event(&b, IBV_EVENT_QP_FATAL);
}

TEST_VIOLATION(leaving_completions_unread, "overrun: all 4 entries are unread")
{
    unsigned i;

    pair_with((options_t){0}, (options_t){.cq_size = 3});
    for (i = 0; i <= b.recv_cq.dv.cqe_cnt; ++i) {
        CHECK_EQ(counters().violations, 0);
        post_receive(&b, 0, 8);
        CHECK(!execute(&a, REQUEST(SEND, .length = 8)));
    }

    expect_async_event(&b, IBV_EVENT_CQ_ERR);
    expect_async_event(&b, IBV_EVENT_QP_FATAL);
}

/* Posts a write of one data segment with one byte changed. */
static void expect_malformed(size_t offset, uint8_t value)
{
    pair();
    wqe_build(&a, REQUEST(RDMA_WRITE, .length = 8));
    a.last_wqe[offset] = value;
    wqe_store(&a);
    post(&a, REQUEST(NOP));
    CHECK_EQ(cq_wait_syndrome(&a.send_cq), SYNDROME(LOCAL_QP_OP));
}

TEST_VIOLATION(a_wrong_index, "not its place in the ring")
{
    expect_malformed(2, 1);
}

TEST_VIOLATION(an_unknown_opcode, "opcode is unknown")
{
    expect_malformed(3, 0x7f);
}

TEST_VIOLATION(a_size_beyond_the_record, "reaches past the doorbell record")
{
    expect_malformed(7, 9);
}

TEST_VIOLATION(an_empty_data_segment, "means 2 GiB")
{
    expect_malformed(35, 0);
}

TEST(nothing_runs_without_a_doorbell)
{
    pair();
    enqueue(&a, REQUEST(RDMA_WRITE, .inline_text = "x"));
    record_update(&a);
    CHECK(!execute(&b, REQUEST(NOP)));
    settle();
    CHECK((cq_peek(&a.send_cq) == NULL) && (b.data[0] == 0));

    ring(&a);
    CHECK(!cq_wait_syndrome(&a.send_cq) && (b.data[0] == 'x'));
}

/* Gets as far as the doorbell of a 64-byte request. */
static void prepare_doorbell(void)
{
    pair();
    enqueue(&a, REQUEST(RDMA_WRITE, .inline_text = "x"));
}

TEST_DOORBELL(ringing_before_the_record, "but the doorbell record says 0")
{
    prepare_doorbell();
    memcpy(register_next(&a), a.last_wqe, sizeof(uint64_t));
    CHECK(cq_peek(&a.send_cq) == NULL);
}

TEST_DOORBELL(ringing_with_other_bytes, "doorbell differs")
{
    prepare_doorbell();
    a.last_wqe[3] = MLX5_OPCODE_NOP;
    ring(&a);
    CHECK(cq_peek(&a.send_cq) == NULL);
}

TEST_DOORBELL(ringing_on_another_page, "does not send on this page")
{
    prepare_doorbell();
    a.dv.bf.reg = b.dv.bf.reg;
    ring(&a);
    CHECK(cq_peek(&a.send_cq) == NULL);
}

TEST_DOORBELL(ringing_with_half_a_word, "store of 4 bytes")
{
    prepare_doorbell();
    *(volatile uint32_t *)register_next(&a) = 1;
}

TEST_DOORBELL(a_blueflame_copy_that_differs, "differs from the work request")
{
    prepare_doorbell();
    a.last_wqe[36] = 'y';
    ring_blueflame(&a);
}

TEST_DOORBELL(blueflame_without_alternating, "same half")
{
    prepare_doorbell();
    ring_blueflame(&a);
    CHECK_EQ(counters().violations, 0);
    register_next(&a);
    enqueue(&a, REQUEST(NOP));
    ring_blueflame(&a);
}
