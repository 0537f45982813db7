/* SPDX-License-Identifier: BSD-3-Clause */

/* What a correct program relies on. */

#include "nic_test.h"

#include <pthread.h>
#include <signal.h>

#define NUM_SHARING_QPS 40
#define NUM_THREADS     3
#define ADDS_PER_THREAD 300


static void expect_receive(uint8_t opcode, uint32_t length, uint32_t imm)
{
    struct mlx5_cqe64 cqe = cq_wait(&b.recv_cq);

    CHECK_EQ(mlx5dv_get_cqe_opcode(&cqe), opcode);
    CHECK_EQ(be32toh(cqe.byte_cnt), length);
    CHECK_EQ(be32toh(cqe.imm_inval_pkey), imm);
    CHECK_EQ(be32toh(cqe.sop_drop_qpn), b.qp->qp_num);
    CHECK_EQ(be16toh(cqe.wqe_counter), b.recv_cq.consumed - 1);
}

TEST(each_opcode_moves_its_data_and_is_counted)
{
    uint64_t *word, *result;
    simnic_counters_t total;

    pair();
    word   = (uint64_t *)(b.data + 1024);
    result = (uint64_t *)(a.data + 1024);
    memset(a.data, 'x', 100);

    post_receive(&b, 0, 200);
    CHECK(!execute(&a, REQUEST(SEND_IMM, .imm = 5, .inline_text = "head",
                               .length = 100)));
    expect_receive(MLX5_CQE_RESP_SEND_IMM, 104, 5);
    CHECK(!memcmp(b.data, "head", 4) && all_bytes(b.data + 4, 100, 'x'));

    CHECK(!execute(&a,
                   REQUEST(RDMA_WRITE, .length = 50, .remote_offset = 300)));
    CHECK(all_bytes(b.data + 300, 50, 'x') && (b.data[350] == 0));
    CHECK(!execute(&a, REQUEST(RDMA_READ, .offset = 200, .length = 4)));
    CHECK(!memcmp(a.data + 200, "head", 4));

    *word = 0xff;
    CHECK(!execute(&a, REQUEST(ATOMIC_FA, .offset = 1024, .length = 8,
                               .remote_offset = 1024, .operand = 2)));
    CHECK((*result == 0xff) && (*word == 0x101));
    CHECK(!execute(&a, REQUEST(ATOMIC_CS, .offset = 1024, .length = 8,
                               .remote_offset = 1024, .operand = 9)));
    CHECK((*result == 0x101) && (*word == 0x101));
    enqueue(&a, REQUEST(ATOMIC_CS, .offset = 1024, .length = 8,
                        .remote_offset = 1024, .operand = 9, .compare = 0x101,
                        .unsignaled = true));
    CHECK(!execute(&a, REQUEST(NOP, .flags = MLX5_WQE_CTRL_FENCE)));
    CHECK_EQ(*word, 9);

    total = counters();
    CHECK((total.work_requests == 7) && (total.doorbells == 6));
    CHECK((total.completions == 7) && (total.bytes == 104 + 50 + 4 + 24));
    CHECK((total.sends == 1) && (total.atomics == 3) && (total.datagrams == 0));
    CHECK((total.rdma_writes == 1) && (total.write_bytes == 50));
    CHECK((total.rdma_reads == 1) && (total.read_bytes == 4));
}

TEST(write_with_immediate_takes_an_empty_receive)
{
    unsigned i;

    pair();
    for (i = 0; i < QUEUE_SIZE; ++i) {
        post_receive(&b, 0, 0);
    }

    for (i = 0; i < 3 * QUEUE_SIZE; ++i) {
        /* An empty write's key is not looked at */
        CHECK(!execute(&a, REQUEST(RDMA_WRITE_IMM, .imm = i, .length = i % 2,
                                   .rkey = (i % 2) ? 0 : 1)));
        expect_receive(MLX5_CQE_RESP_WR_IMM, i % 2, i);
        b.dv.dbrec[MLX5_RCV_DBR] = htobe32(++b.recv_producer);
    }
}

TEST(blueflame_requests_wrap_around_the_ring)
{
    char text[200];
    size_t length;

    pair();
    for (length = 1; length < sizeof(text); ++length) {
        memset(text, (int)length, length);
        text[length] = '\0';
        enqueue(&a, REQUEST(RDMA_WRITE, .inline_text = text));
        ring_blueflame(&a);
        CHECK(!cq_wait_syndrome(&a.send_cq));
        CHECK(all_bytes(b.data, length, length));
    }
}

#ifdef __x86_64__
static void expect_copy_to_work(void (*copy)(void *to, const void *from))
{
    enqueue(&a, REQUEST(RDMA_WRITE, .inline_text = "to fill sixty-four bytes"));
    record_update(&a);
    copy(register_next(&a), a.last_wqe);
    CHECK(!cq_wait_syndrome(&a.send_cq));
}

#define DEFINE_COPY(_name, _code) \
    static void _name(void *to, const void *from) \
    { \
        __asm__ volatile("" _code \
                         : "+D"(to), "+S"(from) \
                         : \
                         : "memory", "rcx", "r9", "xmm1", "xmm9"); \
    }

DEFINE_COPY(copy_string, "mov $8, %%ecx; rep movsq")
DEFINE_COPY(copy_sse, "mov (%1), %%r9; movnti %%r9, (%0);"
                      "movq 8(%1), %%xmm1; movq %%xmm1, 8(%0);"
                      "movups 16(%1), %%xmm9; movntdq %%xmm9, 16(%0);"
                      "movups 32(%1), %%xmm1; movlps %%xmm1, 32(%0);"
                      "movhps %%xmm1, 40(%0); mov $-1000, %%rcx;"
                      "movups 48(%1), %%xmm1; movaps %%xmm1, 1048(%0,%%rcx)")
DEFINE_COPY(copy_avx, "vmovups (%1), %%ymm9; vmovdqa %%ymm9, (%0);"
                      "vmovups 32(%1), %%ymm1; vmovups %%xmm1, 32(%0);"
                      "vextractf128 $1, %%ymm1, 48(%0); vzeroupper")
DEFINE_COPY(copy_avx512, "vmovups (%1), %%zmm1; vmovdqa64 %%zmm1, (%0);"
                         "vzeroupper")

TEST_ON(any_store_instruction_rings, "coco", "trap", "")
{
    pair();
    expect_copy_to_work(copy_string);
    expect_copy_to_work(copy_sse);
    if (__builtin_cpu_supports("avx")) {
        expect_copy_to_work(copy_avx);
    }

    if (__builtin_cpu_supports("avx512f")) {
        expect_copy_to_work(copy_avx512);
    }
}
#endif

static void loopback_create(end_t *end, host_t *host)
{
    end_create(end, host, (options_t){0});
    end_connect(end, end_address(end));
}

TEST(no_doorbell_on_a_shared_register_is_lost)
{
    static end_t ends[NUM_SHARING_QPS];
    host_t *host = host_open();
    unsigned i;

    for (i = 0; i < NUM_SHARING_QPS; ++i) {
        loopback_create(&ends[i], host);
        CHECK(ends[i].dv.bf.reg == ends[0].dv.bf.reg);
    }

    for (i = 0; i < NUM_SHARING_QPS; ++i) {
        post(&ends[i],
             REQUEST(RDMA_WRITE, .inline_text = "x", .remote_offset = i));
    }

    for (i = 0; i < NUM_SHARING_QPS; ++i) {
        CHECK(!cq_wait_syndrome(&ends[i].send_cq));
    }

    CHECK(all_bytes(host->data, NUM_SHARING_QPS, 'x'));
}

static void *add_many(void *end)
{
    sigset_t all;
    unsigned i;

    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    for (i = 0; i < ADDS_PER_THREAD; ++i) {
        CHECK(!execute(end, REQUEST(ATOMIC_FA, .length = 8, .operand = 1)));
    }

    return NULL;
}

TEST(atomics_of_several_threads_exclude_each_other)
{
    static end_t initiators[NUM_THREADS], targets[NUM_THREADS];
    host_t *target = host_open();
    pthread_t threads[NUM_THREADS];
    unsigned i;

    for (i = 0; i < NUM_THREADS; ++i) {
        end_create(&initiators[i], host_open(), (options_t){0});
        end_create(&targets[i], target, (options_t){0});
        end_connect(&initiators[i], end_address(&targets[i]));
        end_connect(&targets[i], end_address(&initiators[i]));
        CHECK(!pthread_create(&threads[i], NULL, add_many, &initiators[i]));
    }

    for (i = 0; i < NUM_THREADS; ++i) {
        CHECK(!pthread_join(threads[i], NULL));
    }

    CHECK_EQ(*(uint64_t *)target->data, NUM_THREADS * ADDS_PER_THREAD);
}

static void expect_scattered(cq_t *cq, unsigned length, uint8_t value)
{
    const struct mlx5_cqe64 *cqe;

    while ((cqe = cq_peek(cq)) == NULL) {
        usleep(1);
    }

    CHECK(cqe->op_own &
          ((length <= 32) ? MLX5_INLINE_SCATTER_32 : MLX5_INLINE_SCATTER_64));
    CHECK(all_bytes((const uint8_t *)(cqe - (length > 32)), length, value));
    cq_wait(cq);
}

TEST(small_payloads_go_to_the_cqe_unless_told_not_to)
{
    pair_with((options_t){.scatter = true},
              (options_t){.scatter = true, .cqe_size = 128});
    memset(a.data, 'x', 65);
    post_receive(&b, 0, 100);
    post_receive(&b, 0, 100);
    post_receive(&b, 0, 100);

    CHECK(!execute(&a, REQUEST(SEND, .length = 32)));
    expect_scattered(&b.recv_cq, 32, 'x');
    CHECK(!execute(&a, REQUEST(SEND, .length = 64)));
    expect_scattered(&b.recv_cq, 64, 'x');
    CHECK(all_bytes(b.data, 100, 0));

    CHECK(!execute(&a, REQUEST(SEND, .length = 65)));
    CHECK(all_bytes(b.data, 65, 'x'));
    post(&a, REQUEST(RDMA_READ, .offset = 200, .length = 8));
    expect_scattered(&a.send_cq, 8, 'x');
    CHECK(all_bytes(a.data + 200, 8, 0));
}

TEST(a_send_waits_for_its_peer_and_for_a_receive)
{
    end_create(&a, host_open(), (options_t){0});
    end_create(&b, host_open(), (options_t){0});
    end_connect(&a, end_address(&b));
    post(&a, REQUEST(SEND, .inline_text = "x"));
    settle();
    end_connect(&b, end_address(&a));
    settle();
    CHECK(cq_peek(&a.send_cq) == NULL);

    post_receive(&b, 0, 1);
    CHECK(!cq_wait_syndrome(&a.send_cq));
    CHECK_EQ(b.data[0], 'x');
}

TEST(the_error_state_flushes_both_queues)
{
    unsigned i;

    pair();
    post_receive(&a, 0, 1);
    post(&a, REQUEST(SEND, .unsignaled = true));
    post(&a, REQUEST(SEND, .length = 1));
    end_set_state(&a, IBV_QPS_ERR);
    post(&a, REQUEST(NOP));
    for (i = 0; i < 3; ++i) {
        CHECK_EQ(cq_wait_syndrome(&a.send_cq), SYNDROME(WR_FLUSH));
    }

    CHECK_EQ(cq_wait_syndrome(&a.recv_cq), SYNDROME(WR_FLUSH));
    post_receive(&a, 0, 1);
    CHECK_EQ(cq_wait_syndrome(&a.recv_cq), SYNDROME(WR_FLUSH));
}

TEST(a_scattered_atomic_result_is_big_endian)
{
    const uint64_t old = 0x0102030405060708;
    struct mlx5_cqe64 cqe;
    uint64_t result;

    pair_with((options_t){.scatter = true}, (options_t){0});
    memcpy(b.data, &old, sizeof(old));
    post(&a, REQUEST(ATOMIC_FA, .length = sizeof(old), .operand = 1));
    cqe = cq_wait(&a.send_cq);
    memcpy(&result, &cqe, sizeof(result));
    CHECK(cqe.op_own & MLX5_INLINE_SCATTER_32);
    CHECK_EQ(be64toh(result), old);
}
