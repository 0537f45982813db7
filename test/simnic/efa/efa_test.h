/* SPDX-License-Identifier: BSD-3-Clause */

/* Tests of the simulated EFA, as a program that uses it through libefa. */

#ifndef EFA_TEST_H_
#define EFA_TEST_H_

#include "../nic_test.h"

#include <infiniband/efadv.h>

#define EFA_TEST_VIOLATION(_name, _text) \
    TEST_ON(_name, "efa.topology", "trap thread", _text)
#define EFA_TEST(_name) EFA_TEST_VIOLATION(_name, "")

/* For a case in which no doorbell matters */
#define EFA_TEST_ONCE(_name) TEST_ON(_name, "efa.topology", "thread", "")

/* WORK(SEND, .length = 8) */
#define WORK(_opcode, ...) ((work_t){.opcode = IBV_WR_##_opcode, __VA_ARGS__})

#define EFA_DEPTH 64

/* A completion's vendor_err, as the device defines it */
enum {
    STATUS_OK            = 0,
    STATUS_FLUSHED       = 1,
    STATUS_UNSUPPORTED   = 3,
    STATUS_BAD_AH        = 4,
    STATUS_BAD_LKEY      = 5,
    STATUS_BAD_LENGTH    = 6,
    STATUS_BAD_RKEY      = 7,
    STATUS_BAD_QPN       = 9,
    STATUS_RNR           = 10,
    STATUS_SHORT_RECEIVE = 11,
    STATUS_BAD_RECEIVE   = 12,
    STATUS_UNRESPONSIVE  = 13,
    STATUS_UNKNOWN_PEER  = 14,
    STATUS_UNREACHABLE   = 15,
    STATUS_MISMATCH      = 18
};

/* Zeros give an SRD queue pair that retries for ever */
typedef struct {
    bool datagram;
    bool unsolicited;
    bool events;
    bool limits_rnr_retry;
    uint8_t rnr_retry;
    unsigned cq_size;
} efa_options_t;

/* A context with one queue pair and a registered buffer */
typedef struct {
    struct ibv_context *context;
    struct ibv_pd *pd;
    struct ibv_comp_channel *channel;
    struct ibv_cq *send_cq;
    struct ibv_cq *recv_cq;
    struct ibv_cq_ex *recv_cq_ex;
    struct ibv_qp *qp;
    struct ibv_mr *mr;
    uint8_t *data;
    struct ibv_ah *ah;
    address_t peer;
} node_t;

/* Offsets are in the two buffers; a key of 0 stands for the right one */
typedef struct {
    enum ibv_wr_opcode opcode;
    uint64_t id;
    uint32_t imm;
    bool is_inline;
    uint32_t offset;
    uint32_t length;
    uint32_t lkey;
    uint32_t remote_offset;
    uint32_t rkey;
    uint32_t qkey;
} work_t;

/* The two nodes of most cases, on efa_0 and efa_1 */
extern node_t x, y;


struct ibv_context *efa_open(const char *device);

void node_create(node_t *node, const char *device, efa_options_t options);

/* Takes the queue pair from RESET to RTS. */
void node_start(node_t *node, efa_options_t options);

void node_set_state(node_t *node, enum ibv_qp_state state);

address_t node_address(const node_t *node);

void node_connect(node_t *node, address_t peer);

/* Sets up 'x' and 'y', with zeroed buffers. */
void nodes_with(efa_options_t x_options, efa_options_t y_options);

void nodes(void);

void node_post(node_t *node, work_t work);

/* Posts, and returns the completion's status. */
unsigned node_execute(node_t *node, work_t work);

/* The offset is its id too. */
void node_receive(node_t *node, uint32_t offset, uint32_t length);

struct ibv_wc node_wait(struct ibv_cq *cq);

/* Whether a completion fails to come */
bool stays_empty(struct ibv_cq *cq);

#endif
