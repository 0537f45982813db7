/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Tests of the simulated NIC, as a program that drives the device through
 * mlx5dv: it writes work requests and doorbells and reads completions itself,
 * so that it can break each rule. A case runs in a process of its own, and
 * leaves the cleaning up to its exit.
 */

#ifndef NIC_TEST_H_
#define NIC_TEST_H_

#include "simnic.h"

#include <endian.h>
#include <errno.h>
#include <infiniband/mlx5dv.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BUFFER_SIZE 65536
#define QUEUE_SIZE  16
#define QKEY        0x1234
#define LATE_SEED   7
#define ALL_RIGHTS \
    (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | \
     IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC)

#define SYNDROME(_name) MLX5_CQE_SYNDROME_##_name##_ERR

/* REQUEST(SEND, .length = 8) */
#define REQUEST(_opcode, ...) \
    ((request_t){.opcode = MLX5_OPCODE_##_opcode, __VA_ARGS__})

#define CHECK(_condition) check(_condition, #_condition, __FILE__, __LINE__)
#define CHECK_EQ(_actual, _expected) \
    check_equal(_actual, _expected, #_actual, __FILE__, __LINE__)

/* Runs on the named NICs, or topologies, and engines. With a '_violation' other
 * than "", the case must cause exactly one, whose line has that text; otherwise
 * none. */
#define TEST_ON(_name, _nics, _engines, _violation) \
    static void _name(void); \
    __attribute__((constructor)) static void add_##_name(void) \
    { \
        static test_t test = { \
                #_name, _nics, _engines, _violation, _name, NULL}; \
        test_add(&test); \
    } \
    static void _name(void)

#define TEST(_name) TEST_ON(_name, "coco plain", "trap thread", "")
#define TEST_VIOLATION(_name, _text) \
    TEST_ON(_name, "coco plain", "trap thread", _text)

typedef struct test {
    const char *name;
    const char *nics;
    const char *engines;
    const char *violation;
    void (*run)(void);
    struct test *next;
} test_t;

typedef struct {
    struct ibv_cq *cq;
    struct mlx5dv_cq dv;
    uint32_t consumed;
} cq_t;

/* A context, with a registered buffer and one doorbell register */
typedef struct {
    struct ibv_context *context;
    struct ibv_pd *base_pd;
    struct ibv_pd *pd;
    struct ibv_comp_channel *channel;
    struct ibv_buf *buf;
    struct ibv_mr *mr;
    uint8_t *data;
    uint8_t port;
    uint16_t lid;
    unsigned bf_offset;
} host_t;

/* Zeros give a connection that retries for ever */
typedef struct {
    bool datagram;
    bool scatter;
    bool no_remote_access;
    bool no_rnr_retry;
    bool short_timeout;
    bool small_mtu;
    bool ooo;
    struct ibv_srq *srq;
    unsigned cq_size;
    unsigned cqe_size;
    unsigned max_dest_rd_atomic;
    uint32_t rq_psn;
    uint16_t pkey_index;
    struct ibv_ah_attr path; /* but for its port and its destination */
} options_t;

/* What a peer needs to know */
typedef struct {
    uint16_t lid;
    uint32_t qpn;
    uint32_t rkey;
    uint64_t address;
    union ibv_gid gid;
} address_t;

typedef struct {
    host_t *host;
    uint8_t *data;
    options_t options;
    struct ibv_qp *qp;
    struct mlx5dv_qp dv;
    cq_t send_cq;
    cq_t recv_cq;
    address_t peer;
    struct mlx5_wqe_av av;
    uint16_t send_producer;
    uint16_t recv_producer;
    uint8_t last_wqe[512] __attribute__((aligned(64)));
    unsigned last_size;
} end_t;

/* Offsets are in the two hosts' buffers; a key of 0 stands for the buffer's */
typedef struct {
    uint8_t opcode;
    uint8_t flags;
    bool unsignaled;
    uint32_t imm;
    const char *inline_text;
    int64_t offset;
    uint32_t length;
    uint32_t lkey;
    int64_t remote_offset;
    uint32_t rkey;
    uint64_t operand;
    uint64_t compare;
} request_t;

/* The two ends of most cases, each on a host of its own */
extern end_t a, b;


/* main.c */

void test_add(test_t *test);

__attribute__((noreturn)) void
test_fail(const char *file, int line, const char *text);

static inline void
check(bool condition, const char *text, const char *file, int line)
{
    if (!condition) {
        test_fail(file, line, text);
    }
}

void check_equal(uint64_t actual, uint64_t expected, const char *text,
                 const char *file, int line);

simnic_counters_t counters(void);

/* Gives the device time to do what it must not do. */
void settle(void);

bool all_bytes(const uint8_t *data, size_t length, uint8_t value);


/* host.c */

host_t *host_open(void);

host_t *host_open_on(const char *device, uint8_t port);

void end_create(end_t *end, host_t *host, options_t options);

address_t end_address(const end_t *end);

void end_connect(end_t *end, address_t peer);

/* Sets up 'a' and 'b', with zeroed buffers. */
void pair_with(options_t a_options, options_t b_options);

void pair(void);

void end_set_state(end_t *end, enum ibv_qp_state state);

enum ibv_qp_state end_state(const end_t *end);

struct ibv_ah_attr end_path(const end_t *end);

/* Sends datagrams with a GRH, or without. */
void end_set_route(end_t *end, bool global);

bool is_readable(int fd);

void expect_async_event(const end_t *end, enum ibv_event_type type);


/* rings.c */

/* Builds the request in 'last_wqe' */
void wqe_build(end_t *end, request_t request);

/* Puts 'last_wqe' into the ring */
void wqe_store(end_t *end);

void record_update(end_t *end);

/* The half of the register whose turn it is */
void *register_next(end_t *end);

void ring(end_t *end);

void ring_blueflame(end_t *end);

/* Builds and stores the request, and for post() also rings. */
void enqueue(end_t *end, request_t request);

void post(end_t *end, request_t request);

/* Posts, and returns the completion's syndrome. */
uint8_t execute(end_t *end, request_t request);

/* With length 0, a receive that has no scatter entry */
void post_receive(end_t *end, size_t offset, uint32_t length);

/* The next completion, which stays in the queue, or NULL */
struct mlx5_cqe64 *cq_peek(const cq_t *cq);

/* Waits for the next completion, and takes it. */
struct mlx5_cqe64 cq_wait(cq_t *cq);

uint8_t cq_wait_syndrome(cq_t *cq);

void cq_arm(cq_t *cq, unsigned sequence, bool solicited);

#endif
