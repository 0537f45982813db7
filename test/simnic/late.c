/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Late mode. Each mistake shows with some probability, so a case repeats it
 * until it has; the correct program must then be right every time.
 */

#include "nic_test.h"

#include <sched.h>

#define MAX_ROUNDS     20000
#define CORRECT_ROUNDS 100
#define LENGTH         4096


static void expect_to_show(bool (*goes_wrong)(bool careful))
{
    unsigned round;

    pair();
    simnic_set_late(LATE_SEED);
    for (round = 0; !goes_wrong(false); ++round) {
        CHECK(round < MAX_ROUNDS);
    }

    for (round = 0; round < CORRECT_ROUNDS; ++round) {
        CHECK(!goes_wrong(true));
    }
}

static bool reuse_source(bool after_completion)
{
    memset(a.data, 'x', LENGTH);
    post(&a, REQUEST(RDMA_WRITE, .length = LENGTH));
    if (!after_completion) {
        memset(a.data, 'y', LENGTH);
    }

    CHECK(!cq_wait_syndrome(&a.send_cq));
    return !all_bytes(b.data, LENGTH, 'x');
}

TEST(late_mode_shows_early_reuse)
{
    expect_to_show(reuse_source);
}

static bool write_after(request_t fetch, bool fenced)
{
    memset(b.data, 'o', 8);
    enqueue(&a, fetch);
    post(&a, REQUEST(RDMA_WRITE, .inline_text = "nnnnnnnn",
                     .flags = fenced ? MLX5_WQE_CTRL_FENCE : 0));

    /* Completions stay in order all the same */
    CHECK_EQ(be32toh(cq_wait(&a.send_cq).sop_drop_qpn) >> 24, fetch.opcode);
    CHECK(!cq_wait_syndrome(&a.send_cq));
    return !all_bytes(a.data, 8, 'o');
}

static bool write_after_read(bool fenced)
{
    return write_after(REQUEST(RDMA_READ, .length = 8), fenced);
}

static bool write_after_atomic(bool fenced)
{
    return write_after(REQUEST(ATOMIC_FA, .length = 8), fenced);
}

TEST(late_mode_shows_a_missing_fence)
{
    expect_to_show(write_after_read);
    expect_to_show(write_after_atomic);
}

static bool write_after_write(bool wait_for_completion)
{
    post(&a, REQUEST(RDMA_WRITE, .inline_text = "oooooooo"));
    CHECK(!wait_for_completion || !cq_wait_syndrome(&a.send_cq));
    post(&a, REQUEST(RDMA_WRITE, .inline_text = "nnnnnnnn",
                     .flags = MLX5_WQE_CTRL_FENCE));

    /* Completions stay in order all the same */
    CHECK(wait_for_completion || (be16toh(cq_wait(&a.send_cq).wqe_counter) ==
                                  (uint16_t)(a.send_producer - 2)));
    CHECK(!cq_wait_syndrome(&a.send_cq));
    return !all_bytes(b.data, 8, 'n');
}

TEST(late_mode_lets_a_fenced_write_pass_a_write)
{
    expect_to_show(write_after_write);
}

TEST(an_immediate_covers_the_writes_before_it)
{
    unsigned round;

    pair();
    simnic_set_late(LATE_SEED);
    for (round = 0; round < CORRECT_ROUNDS; ++round) {
        memset(b.data, 0, 8);
        post_receive(&b, 0, 0);
        enqueue(&a, REQUEST(RDMA_WRITE, .inline_text = "xxxxxxxx",
                            .unsignaled = true));
        post(&a, REQUEST(RDMA_WRITE_IMM, .length = 8, .remote_offset = 8));
        CHECK(!cq_wait_syndrome(&b.recv_cq) && all_bytes(b.data, 8, 'x'));
        CHECK(!cq_wait_syndrome(&a.send_cq));
    }
}

static bool trust_last_byte(bool wait_for_completion)
{
    volatile uint8_t *target = b.data;
    bool incomplete;

    memset(a.data, 'x', LENGTH);
    memset(b.data, 0, LENGTH);
    post_receive(&b, 0, 0);
    post(&a, REQUEST(RDMA_WRITE_IMM, .length = LENGTH));
    while (wait_for_completion ? (cq_peek(&b.recv_cq) == NULL) :
                                 (target[LENGTH - 1] == 0)) {
        sched_yield();
    }

    incomplete = !all_bytes(b.data, LENGTH, 'x');
    CHECK(!cq_wait_syndrome(&b.recv_cq) && !cq_wait_syndrome(&a.send_cq));
    return incomplete;
}

TEST(late_mode_places_a_write_out_of_order)
{
    expect_to_show(trust_last_byte);
}

TEST(late_mode_shows_more_reads_than_the_peer_allows)
{
    uint8_t syndrome = 0;
    unsigned round;

    pair_with((options_t){0}, (options_t){.max_dest_rd_atomic = 1});
    simnic_set_late(LATE_SEED);
    for (round = 0; syndrome == 0; ++round) {
        CHECK(round < MAX_ROUNDS);
        enqueue(&a, REQUEST(RDMA_READ, .length = 8, .unsignaled = true));
        syndrome = execute(&a, REQUEST(RDMA_READ, .length = 8));
    }

    CHECK_EQ(syndrome, SYNDROME(REMOTE_INVAL_REQ));
}

/* Ends when an update has been lost. */
TEST(atomics_do_not_exclude_the_cpu)
{
    uint64_t expected = 0;
    uint64_t *word;

    pair();
    simnic_set_late(LATE_SEED);
    word = (uint64_t *)b.data;
    while (__atomic_load_n(word, __ATOMIC_RELAXED) == expected) {
        post(&a, REQUEST(ATOMIC_FA, .length = 8, .operand = 1));
        for (++expected; cq_peek(&a.send_cq) == NULL; ++expected) {
            __atomic_add_fetch(word, 1, __ATOMIC_RELAXED);
        }

        CHECK(!cq_wait_syndrome(&a.send_cq));
    }

    CHECK(*word < expected);
}
