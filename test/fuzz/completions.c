/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The mlx5 back end's poll and purge, between posts, on queues in plain memory.
 * The input plays the device. A model says what each entry must come to.
 */

#include "config.h"

#include "fuzz.h"

#include <uct/ib/ccbuf/hw/queue.inl>

#define CQ_LOG_SIZE 4
#define CQ_SIZE     (1u << CQ_LOG_SIZE)
#define CQ_CREDITS  24
#define QPS         3
#define TX_LENGTH   16
#define RX_LENGTH   8
#define SQ_SIZE     (128ul * MLX5_SEND_WQE_BB)
#define BF_SIZE     256ul

typedef struct {
    uct_ccbuf_qp_t qp;
    uint32_t dbrec[2];
    struct {
        uint16_t counter;
        int is_signalled;
        void *context;
    } sends[TX_LENGTH]; /* Those outstanding, from first on */
    unsigned first, count;
    uint16_t received;
    unsigned receives;
} pair_t;

typedef struct {
    uct_ccbuf_cq_t cq;
    pair_t pairs[QPS];
    uint32_t dbrec[2];
    struct mlx5_cqe64 unread[CQ_SIZE]; /* What the device wrote, oldest first */
    unsigned count;
    char contexts[256];
    uint8_t next_context;
} rig_t;

static void *allocate(size_t size)
{
    void *memory = calloc(1, size);

    REQUIRE(memory != NULL);
    return memory;
}

/* The counters start anywhere, so that they wrap */
static void open_pair(rig_t *rig, unsigned index, uint16_t start)
{
    pair_t *pair       = &rig->pairs[index];
    uct_ccbuf_qp_t *qp = &pair->qp;

    /* All share one bucket of the table */
    *pair             = (pair_t){.received = start};
    qp->cq            = &rig->cq;
    qp->qpn           = 1 + (index * UCT_CCBUF_QP_TABLE_SIZE);
    qp->next          = *uct_ccbuf_cq_bucket(qp->cq, qp->qpn);
    qp->is_datagram   = index == 0;
    qp->rx.is_ooo     = index == 2;
    qp->tx.length     = TX_LENGTH;
    qp->tx.available  = TX_LENGTH;
    qp->tx.moderation = TX_LENGTH / 2;
    qp->tx.mask       = TX_LENGTH - 1;
    qp->tx.signals    = allocate(TX_LENGTH * sizeof(*qp->tx.signals));
    qp->tx.counter = qp->tx.head = qp->tx.tail = start;
    qp->rx.posted = qp->rx.completed = start;
    qp->mlx5.rx_kind                 = UCT_CCBUF_MLX5_CQE_KIND(
            qp->is_datagram ? MLX5_CQE_RESP_SEND : MLX5_CQE_RESP_WR_IMM);
    qp->mlx5.dbrec    = pair->dbrec;
    qp->mlx5.sq_start = allocate(SQ_SIZE);
    qp->mlx5.sq_end   = qp->mlx5.sq_start + SQ_SIZE;
    qp->mlx5.sq_next  = qp->mlx5.sq_start +
                       (((size_t)start * MLX5_SEND_WQE_BB) % SQ_SIZE);
    *uct_ccbuf_cq_bucket(qp->cq, qp->qpn) = qp;
}

/* These queue pairs have no verbs object, and this keeps the library's out */
int ibv_destroy_qp(struct ibv_qp *qp)
{
    return 0;
}

static uint32_t entry_qpn(const struct mlx5_cqe64 *entry)
{
    return be32toh(entry->sop_drop_qpn) & UCT_CCBUF_MLX5_QPN_MASK;
}

static void close_pair(rig_t *rig, pair_t *pair)
{
    unsigned kept = 0;
    unsigned i;

    uct_ccbuf_qp_detach(&pair->qp);
    uct_ccbuf_qp_destroy(&pair->qp);
    uct_ccbuf_qp_cleanup(&pair->qp, NULL);
    free(pair->qp.mlx5.sq_start);
    for (i = 0; i < rig->count; ++i) {
        if (entry_qpn(&rig->unread[i]) != pair->qp.qpn) {
            rig->unread[kept++] = rig->unread[i];
        }
    }

    rig->count = kept;
}

static void post(rig_t *rig, pair_t *pair, input_t *input)
{
    static const char payload[UCT_CCBUF_MAX_INLINE];
    static const uct_ccbuf_ah_t ah;
    uct_ccbuf_qp_t *qp = &pair->qp;
    unsigned choice    = take(input, 1);
    unsigned slot      = (pair->first + pair->count) % TX_LENGTH;
    uint16_t signals   = qp->tx.tail;
    uct_ccbuf_wr_t wr  = {.flags = choice % 8, .data = payload, .ah = &ah};

    if (!uct_ccbuf_qp_has_room(qp, 1)) {
        return;
    }

    wr.opcode  = qp->is_datagram ? UCT_CCBUF_WR_DATAGRAM :
                                   (1 + ((choice / 16) % UCT_CCBUF_WR_MARK));
    wr.length  = (wr.opcode == UCT_CCBUF_WR_MARK) ? 0 : take(input, 1);
    wr.context = (choice & 8) ? &rig->contexts[rig->next_context++] : NULL;

    pair->sends[slot].counter = qp->tx.counter;
    pair->sends[slot].context = wr.context;
    uct_ccbuf_qp_post(qp, UCT_CCBUF_BACKEND_MLX5, &wr);
    pair->sends[slot].is_signalled = qp->tx.tail != signals;
    REQUIRE(pair->sends[slot].is_signalled || (wr.context == NULL));
    ++pair->count;
}

/* How many sends the next completion stands for, or 0; and the last of them */
static unsigned sends_due(const pair_t *pair, unsigned *slot_p)
{
    unsigned i;

    for (i = 0; i < pair->count; ++i) {
        *slot_p = (pair->first + i) % TX_LENGTH;
        if (pair->sends[*slot_p].is_signalled) {
            return i + 1;
        }
    }

    return 0;
}

static unsigned receive_opcode(const pair_t *pair)
{
    return pair->qp.is_datagram ? MLX5_CQE_RESP_SEND : MLX5_CQE_RESP_WR_IMM;
}

static void write_entry(rig_t *rig, pair_t *pair, input_t *input)
{
    const unsigned opcodes[] = {MLX5_CQE_REQ, receive_opcode(pair),
                                MLX5_CQE_REQ_ERR, MLX5_CQE_RESP_ERR};
    unsigned opcode          = opcodes[take(input, 1) % 4];
    uint32_t index           = rig->cq.mlx5.consumed + rig->count;
    struct mlx5_cqe64 entry  = {.sop_drop_qpn = htobe32(pair->qp.qpn)};
    unsigned slot            = 0;

    if (rig->count == rig->cq.size) {
        return;
    }

    sends_due(pair, &slot);
    entry.op_own      = UCT_CCBUF_MLX5_CQE_KIND(opcode);
    entry.wqe_counter = htobe16((opcode == MLX5_CQE_REQ) ?
                                        pair->sends[slot].counter :
                                        pair->received);
    if (opcode >= MLX5_CQE_REQ_ERR) {
        ((uint8_t *)&entry)[offsetof(struct mlx5_err_cqe, syndrome)] =
                take(input, 1);
    }

    take_damage(input, &entry, sizeof(entry));
    entry.op_own = (entry.op_own & ~1) | ((index >> CQ_LOG_SIZE) & 1);
    rig->unread[rig->count++] = entry;
    memcpy((void *)uct_ccbuf_mlx5_cqe(&rig->cq, index), &entry, sizeof(entry));
}

static void check_outcome(pair_t *pair, const struct mlx5_cqe64 *entry,
                          uct_ccbuf_wc_type_t type, const uct_ccbuf_wc_t *wc)
{
    uint16_t counter = be16toh(entry->wqe_counter);
    unsigned opcode  = entry->op_own >> 4;
    int is_plain     = !(entry->op_own & 0xc); /* Not scattered or compressed */
    unsigned slot    = 0;
    unsigned due     = sends_due(pair, &slot);

    REQUIRE(wc->qp == &pair->qp);
    if (is_plain && (opcode == MLX5_CQE_REQ) && (due > 0) &&
        (counter == pair->sends[slot].counter)) {
        REQUIRE(type == UCT_CCBUF_WC_SENT);
        REQUIRE(wc->context == pair->sends[slot].context);
        pair->first += due;
        pair->count -= due;
    } else if (is_plain && (opcode == receive_opcode(pair)) &&
               (pair->receives > 0) &&
               (pair->qp.rx.is_ooo || (counter == pair->received))) {
        REQUIRE(type == UCT_CCBUF_WC_RECEIVED);
        REQUIRE(wc->length == be32toh(entry->byte_cnt));
        REQUIRE(wc->imm == be32toh(entry->imm_inval_pkey));
        ++pair->received;
        --pair->receives;
    } else {
        REQUIRE(type == UCT_CCBUF_WC_FAILED);
        REQUIRE(wc->status != IBV_WC_SUCCESS);
    }
}

static void poll_entry(rig_t *rig)
{
    struct mlx5_cqe64 entry = rig->unread[0];
    uct_ccbuf_wc_t wc       = {0};
    uct_ccbuf_wc_type_t type;
    unsigned i;

    REQUIRE(uct_ccbuf_mlx5_peek(&rig->cq) == (rig->count > 0));
    type = uct_ccbuf_mlx5_poll(&rig->cq, &wc);
    if (rig->count == 0) {
        REQUIRE(type == UCT_CCBUF_WC_EMPTY);
        return;
    }

    memmove(rig->unread, rig->unread + 1, --rig->count * sizeof(entry));
    for (i = 0; i < QPS; ++i) {
        if (rig->pairs[i].qp.qpn == entry_qpn(&entry)) {
            check_outcome(&rig->pairs[i], &entry, type, &wc);
            return;
        }
    }

    REQUIRE(type == UCT_CCBUF_WC_IGNORED);
}

static void step(rig_t *rig, input_t *input)
{
    unsigned choice = take(input, 1);
    unsigned index  = (choice / 8) % QPS;
    pair_t *pair    = &rig->pairs[index];
    int credits     = CQ_CREDITS;

    switch (choice % 8) {
    case 0:
    case 1:
        post(rig, pair, input);
        break;
    case 2:
    case 3:
        write_entry(rig, pair, input);
        break;
    case 4:
        uct_ccbuf_qp_post_receives(&pair->qp, RX_LENGTH - pair->receives);
        pair->receives = RX_LENGTH;
        break;
    case 5:
        close_pair(rig, pair);
        open_pair(rig, index, -take(input, 1));
        break;
    default:
        poll_entry(rig);
        break;
    }

    for (pair = rig->pairs; pair < (rig->pairs + QPS); ++pair) {
        REQUIRE(pair->count <= TX_LENGTH);
        REQUIRE(pair->qp.tx.available == (int)(TX_LENGTH - pair->count));
        credits -= (int)pair->count;
    }

    REQUIRE((credits >= 0) && (rig->cq.tx_credits == credits));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    input_t input = {data, size};
    rig_t rig     = {.cq = {.backend    = UCT_CCBUF_BACKEND_MLX5,
                            .tx_credits = CQ_CREDITS,
                            .tx_low     = CQ_CREDITS / 2,
                            .size       = CQ_SIZE - 1}};
    static uct_ccbuf_device_t device;
    static const uct_ccbuf_port_t port = {.device = &device};
    uct_ccbuf_cq_t *cq                 = &rig.cq;
    uint32_t i;

    cq->port          = &port;
    cq->mlx5.entries  = allocate(CQ_SIZE * sizeof(struct mlx5_cqe64));
    cq->mlx5.doorbell = allocate(2 * BF_SIZE);
    cq->mlx5.dbrec    = rig.dbrec;
    cq->mlx5.log_size = CQ_LOG_SIZE;
    cq->mlx5.bf_size  = BF_SIZE;
    cq->mlx5.bf_max   = BF_SIZE / MLX5_SEND_WQE_BB;
    uct_ccbuf_mlx5_seek(cq, -take(&input, 1));
    for (i = cq->mlx5.consumed - CQ_SIZE; i != cq->mlx5.consumed; ++i) {
        uct_ccbuf_mlx5_cqe(cq, i)->op_own = (i >> CQ_LOG_SIZE) & 1;
    }

    for (i = 0; i < QPS; ++i) {
        open_pair(&rig, i, 0);
    }

    while (input.left > 0) {
        step(&rig, &input);
    }

    /* A purge must end, and stay in the ring, even if every entry looks new */
    for (i = cq->mlx5.consumed; i != (cq->mlx5.consumed + CQ_SIZE); ++i) {
        uct_ccbuf_mlx5_cqe(cq, i)->op_own = (i >> CQ_LOG_SIZE) & 1;
    }

    for (i = 0; i < QPS; ++i) {
        close_pair(&rig, &rig.pairs[i]);
    }

    REQUIRE(cq->tx_credits == CQ_CREDITS);
    free(cq->mlx5.entries);
    free(cq->mlx5.doorbell);
    return 0;
}
