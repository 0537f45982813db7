/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The mlx5 queue back end: our own work requests, doorbells and completion
 * parsing. The rings are shared memory, so each field of a completion is read
 * once, and nothing is read back from the send ring but for the device.
 */

#ifndef UCT_CCBUF_MLX5_QUEUE_INL_
#define UCT_CCBUF_MLX5_QUEUE_INL_

#include <uct/ib/ccbuf/hw/backend.h>
#include <uct/ib/ccbuf/hw/barrier.h>

#include <ucs/memory/copy.h>

#include <endian.h>
#include <infiniband/mlx5dv.h>

#define UCT_CCBUF_MLX5_SEG        16 /* Requests are counted in these bytes */
#define UCT_CCBUF_MLX5_INLINE_HDR sizeof(struct mlx5_wqe_inl_data_seg)
#define UCT_CCBUF_MLX5_QPN_MASK   0xffffffu

/* op_own without the owner bit, for an entry that carries no scattered data */
#define UCT_CCBUF_MLX5_CQE_KIND(_opcode) ((_opcode) << 4)
#define UCT_CCBUF_MLX5_CQE_KIND_MASK     0xfc


typedef uint64_t UCS_S_MAY_ALIAS uct_ccbuf_mlx5_word_t;

/* What BlueFlame is written in: the widest store that every such CPU has */
#if defined(__x86_64__) || defined(__aarch64__)
typedef uint64_t UCS_S_MAY_ALIAS
        __attribute__((vector_size(16))) uct_ccbuf_mlx5_wide_t;
#else
typedef uct_ccbuf_mlx5_word_t uct_ccbuf_mlx5_wide_t;
#endif


/* The parts that are too rare to inline */
void uct_ccbuf_mlx5_copy_wrapped(const uct_ccbuf_qp_t *qp, char *dest,
                                 const void *data, size_t length);


enum ibv_wc_status uct_ccbuf_mlx5_wc_status(uint8_t syndrome);


/* An entry that is no good receive may still have used up a shared one. qp is
 * NULL if it is detached. */
void uct_ccbuf_mlx5_note_unwanted(uct_ccbuf_cq_t *cq, const uct_ccbuf_qp_t *qp,
                                  uint8_t kind, uint16_t counter);


/* The device follows a list of shared receives. One that has completed, in
 * whatever order, goes to its end. */
static UCS_F_ALWAYS_INLINE void
uct_ccbuf_mlx5_srq_relink(uct_ccbuf_cq_t *cq, uint16_t counter)
{
    struct mlx5_wqe_srq_next_seg *last = UCS_PTR_BYTE_OFFSET(
            cq->srq.entries, (size_t)cq->srq.tail * cq->srq.stride);

    cq->srq.tail         = counter & cq->srq.mask;
    last->next_wqe_index = htobe16(cq->srq.tail);
}


/* Bytes before a request's data segment */
static UCS_F_ALWAYS_INLINE size_t
uct_ccbuf_mlx5_header_size(uct_ccbuf_wr_opcode_t opcode)
{
    size_t size = sizeof(struct mlx5_wqe_ctrl_seg);

    switch (opcode) {
    case UCT_CCBUF_WR_MARK:
        return size;
    case UCT_CCBUF_WR_DATAGRAM:
        return size + sizeof(struct mlx5_wqe_av);
    case UCT_CCBUF_WR_FETCH_ADD:
    case UCT_CCBUF_WR_COMPARE_SWAP:
        return size + sizeof(struct mlx5_wqe_raddr_seg) +
               sizeof(struct mlx5_wqe_atomic_seg);
    default:
        return size + sizeof(struct mlx5_wqe_raddr_seg);
    }
}

static UCS_F_ALWAYS_INLINE uint8_t
uct_ccbuf_mlx5_opcode(uct_ccbuf_wr_opcode_t opcode)
{
    switch (opcode) {
    case UCT_CCBUF_WR_DATAGRAM:
        return MLX5_OPCODE_SEND;
    case UCT_CCBUF_WR_WRITE:
        return MLX5_OPCODE_RDMA_WRITE;
    case UCT_CCBUF_WR_WRITE_IMM:
        return MLX5_OPCODE_RDMA_WRITE_IMM;
    case UCT_CCBUF_WR_READ:
        return MLX5_OPCODE_RDMA_READ;
    case UCT_CCBUF_WR_FETCH_ADD:
        return MLX5_OPCODE_ATOMIC_FA;
    case UCT_CCBUF_WR_COMPARE_SWAP:
        return MLX5_OPCODE_ATOMIC_CS;
    default:
        return MLX5_OPCODE_NOP;
    }
}

/* Only a datagram's header fills its first block, and so can end the ring */
static UCS_F_ALWAYS_INLINE char *
uct_ccbuf_mlx5_data_seg(const uct_ccbuf_qp_t *qp, uct_ccbuf_wr_opcode_t opcode)
{
    char *seg = qp->mlx5.sq_next + uct_ccbuf_mlx5_header_size(opcode);

    return ((opcode == UCT_CCBUF_WR_DATAGRAM) && (seg == qp->mlx5.sq_end)) ?
                   qp->mlx5.sq_start :
                   seg;
}

static UCS_F_ALWAYS_INLINE void *
uct_ccbuf_mlx5_inline_space(const uct_ccbuf_qp_t *qp,
                            uct_ccbuf_wr_opcode_t opcode, size_t length)
{
    char *space = uct_ccbuf_mlx5_data_seg(qp, opcode) +
                  UCT_CCBUF_MLX5_INLINE_HDR;

    return ucs_likely(length <= (size_t)(qp->mlx5.sq_end - space)) ? space :
                                                                     NULL;
}

static UCS_F_ALWAYS_INLINE void
uct_ccbuf_mlx5_write_header(char *wqe, const uct_ccbuf_wr_t *wr)
{
    void *seg                        = wqe + sizeof(struct mlx5_wqe_ctrl_seg);
    struct mlx5_wqe_raddr_seg *raddr = seg;
    struct mlx5_wqe_av *av           = seg;
    struct mlx5_wqe_atomic_seg *atomic;

    if (wr->opcode == UCT_CCBUF_WR_DATAGRAM) {
        memcpy(av, wr->ah->av, sizeof(*av));
        av->dqp_dct = htobe32(wr->dest_qpn | MLX5_EXTENDED_UD_AV);
    } else if (wr->opcode != UCT_CCBUF_WR_MARK) {
        raddr->raddr    = htobe64(wr->remote_address);
        raddr->rkey     = htobe32(wr->rkey);
        raddr->reserved = 0;
    }

    if ((wr->opcode == UCT_CCBUF_WR_FETCH_ADD) ||
        (wr->opcode == UCT_CCBUF_WR_COMPARE_SWAP)) {
        atomic           = (struct mlx5_wqe_atomic_seg *)(raddr + 1);
        atomic->swap_add = htobe64(wr->operand);
        atomic->compare  = htobe64(wr->compare);
    }
}

/* Returns the bytes used. A byte count of 0 would mean 2 GiB, so none is sent.
 */
static UCS_F_ALWAYS_INLINE size_t
uct_ccbuf_mlx5_write_data(const uct_ccbuf_qp_t *qp, const uct_ccbuf_wr_t *wr)
{
    char *seg  = uct_ccbuf_mlx5_data_seg(qp, wr->opcode);
    char *dest = seg + UCT_CCBUF_MLX5_INLINE_HDR;

    if (wr->length == 0) {
        return 0;
    }

    if (!(wr->flags & UCT_CCBUF_WR_INLINE)) {
        mlx5dv_set_data_seg((struct mlx5_wqe_data_seg *)seg, wr->length,
                            wr->lkey, (uintptr_t)wr->data);
        return sizeof(struct mlx5_wqe_data_seg);
    }

    ((struct mlx5_wqe_inl_data_seg *)seg)->byte_count = htobe32(
            wr->length | MLX5_INLINE_SEG);
    if (!(wr->flags & UCT_CCBUF_WR_IN_PLACE) && (wr->data != dest)) {
        if (ucs_likely(wr->length <= (size_t)(qp->mlx5.sq_end - dest))) {
            ucs_copy(dest, wr->data, wr->length);
        } else {
            uct_ccbuf_mlx5_copy_wrapped(qp, dest, wr->data, wr->length);
        }
    }

    return UCT_CCBUF_MLX5_INLINE_HDR + wr->length;
}

/* The device wants stores of whole 64-bit words, in order */
static UCS_F_ALWAYS_INLINE void
uct_ccbuf_mlx5_write_block(void *doorbell, const void *block)
{
    volatile uct_ccbuf_mlx5_wide_t *to = doorbell;
    const uct_ccbuf_mlx5_wide_t *from  = block;
    unsigned i;

#pragma GCC unroll 8
    for (i = 0; i < (MLX5_SEND_WQE_BB / sizeof(*from)); ++i) {
        to[i] = from[i];
    }
}

static UCS_F_ALWAYS_INLINE void
uct_ccbuf_mlx5_ring(uct_ccbuf_qp_t *qp, const char *wqe, unsigned blocks,
                    uint64_t first_word)
{
    uct_ccbuf_cq_t *cq = qp->cq;
    void *doorbell     = cq->mlx5.doorbell + cq->mlx5.bf_offset;
    uint16_t counter   = qp->tx.counter;
    int is_alone       = qp->mlx5.unrung == 0;

    /* The request, then the record, then the register */
    uct_ccbuf_barrier_to_device();
    qp->mlx5.dbrec[MLX5_SND_DBR] = htobe32(counter);
    uct_ccbuf_barrier_doorbell();

    /* BlueFlame hands over the request itself, which saves the device a read */
    if (ucs_unlikely(!is_alone || (blocks > cq->mlx5.bf_max))) {
        /* A device without it has one register for all ifaces, and no lock */
        __atomic_store_n((volatile uct_ccbuf_mlx5_word_t *)doorbell, first_word,
                         __ATOMIC_RELAXED);
    } else {
        uct_ccbuf_mlx5_write_block(doorbell, wqe);
        while (ucs_unlikely(--blocks > 0)) {
            doorbell = UCS_PTR_BYTE_OFFSET(doorbell, MLX5_SEND_WQE_BB);
            wqe += MLX5_SEND_WQE_BB;
            wqe = (wqe == qp->mlx5.sq_end) ? qp->mlx5.sq_start : wqe;
            uct_ccbuf_mlx5_write_block(doorbell, wqe);
        }
    }

    /* Another CPU may take the lock next, and its write must not come first */
    uct_ccbuf_barrier_doorbell();
    cq->mlx5.bf_offset ^= cq->mlx5.bf_size;
    qp->mlx5.unrung = 0;
}

static UCS_F_ALWAYS_INLINE void uct_ccbuf_mlx5_post(uct_ccbuf_qp_t *qp,
                                                    const uct_ccbuf_wr_t *wr,
                                                    int is_signalled)
{
    char *wqe                   = qp->mlx5.sq_next;
    uct_ccbuf_mlx5_word_t *ctrl = (uct_ccbuf_mlx5_word_t *)wqe;
    uint64_t flags, first_word;
    unsigned segs, blocks;
    size_t size;
    char *next;

    uct_ccbuf_mlx5_write_header(wqe, wr);
    size = uct_ccbuf_mlx5_header_size(wr->opcode) +
           uct_ccbuf_mlx5_write_data(qp, wr);
    segs   = (size + UCT_CCBUF_MLX5_SEG - 1) / UCT_CCBUF_MLX5_SEG;
    blocks = (size + MLX5_SEND_WQE_BB - 1) / MLX5_SEND_WQE_BB;

    flags = is_signalled ? MLX5_WQE_CTRL_CQ_UPDATE : 0;
    if (ucs_unlikely(qp->tx.needs_fence)) {
        flags |= MLX5_WQE_CTRL_FENCE;
        qp->tx.needs_fence = 0;
    }

    /* The control segment: index, opcode, number and size; flags, immediate */
    first_word = htobe64(((uint64_t)qp->tx.counter << 40) |
                         ((uint64_t)uct_ccbuf_mlx5_opcode(wr->opcode) << 32) |
                         qp->mlx5.qpn_shifted | segs);
    ctrl[0]    = first_word;
    ctrl[1]    = htobe64((flags << 32) | wr->imm);

    next = wqe + ((size_t)blocks * MLX5_SEND_WQE_BB);
    if (ucs_unlikely(next >= qp->mlx5.sq_end)) {
        next -= qp->mlx5.sq_end - qp->mlx5.sq_start;
    }

    qp->mlx5.sq_next = next;
    qp->tx.counter += blocks;
    if (wr->flags & UCT_CCBUF_WR_BATCH) {
        qp->mlx5.unrung = first_word;
    } else {
        uct_ccbuf_mlx5_ring(qp, wqe, blocks, first_word);
    }
}

static UCS_F_ALWAYS_INLINE volatile struct mlx5_cqe64 *
uct_ccbuf_mlx5_cqe(const uct_ccbuf_cq_t *cq, uint32_t index)
{
    return (struct mlx5_cqe64 *)cq->mlx5.entries + (index & cq->size);
}

/* The owner bit flips with each pass over the ring */
static UCS_F_ALWAYS_INLINE int
uct_ccbuf_mlx5_is_ours(const uct_ccbuf_cq_t *cq, uint32_t index, uint8_t op_own)
{
    return !((op_own ^ (index >> cq->mlx5.log_size)) & MLX5_CQE_OWNER_MASK);
}

/* A look that races with the lock's holder may be wrong, once */
static UCS_F_ALWAYS_INLINE int uct_ccbuf_mlx5_peek(const uct_ccbuf_cq_t *cq)
{
    const struct mlx5_cqe64 *cqe = (void *)__atomic_load_n(&cq->mlx5.next,
                                                           __ATOMIC_RELAXED);

    return !((__atomic_load_n(&cqe->op_own, __ATOMIC_RELAXED) ^
              __atomic_load_n(&cq->mlx5.owner, __ATOMIC_RELAXED)) &
             MLX5_CQE_OWNER_MASK);
}

/* Make this the entry that is due */
static inline void uct_ccbuf_mlx5_seek(uct_ccbuf_cq_t *cq, uint32_t index)
{
    cq->mlx5.consumed = index;
    cq->mlx5.end      = (char *)(uct_ccbuf_mlx5_cqe(cq, cq->size) + 1);
    __atomic_store_n(&cq->mlx5.next, (char *)uct_ccbuf_mlx5_cqe(cq, index),
                     __ATOMIC_RELAXED);
    __atomic_store_n(&cq->mlx5.owner, (index >> cq->mlx5.log_size) & 1,
                     __ATOMIC_RELAXED);
}

/* The entries before the one that is due have been read */
static UCS_F_ALWAYS_INLINE void uct_ccbuf_mlx5_hand_back(uct_ccbuf_cq_t *cq)
{
    uint32_t index = cq->mlx5.consumed;

    uct_ccbuf_barrier_from_device();
    cq->mlx5.dbrec[0] = htobe32(index & UCT_CCBUF_MLX5_QPN_MASK);
}

static UCS_F_ALWAYS_INLINE void
uct_ccbuf_mlx5_consume(uct_ccbuf_cq_t *cq, volatile struct mlx5_cqe64 *cqe)
{
    char *next = (char *)(cqe + 1);

    if (ucs_unlikely(next == cq->mlx5.end)) {
        next = cq->mlx5.entries;
        __atomic_store_n(&cq->mlx5.owner, cq->mlx5.owner ^ 1, __ATOMIC_RELAXED);
    }

    __atomic_store_n(&cq->mlx5.next, next, __ATOMIC_RELAXED);
    ++cq->mlx5.consumed;
    uct_ccbuf_mlx5_hand_back(cq);
}

/* Read the fields that every entry has, and consume it. Returns whether its
 * queue pair is known. */
static UCS_F_ALWAYS_INLINE int
uct_ccbuf_mlx5_take(uct_ccbuf_cq_t *cq, volatile struct mlx5_cqe64 *cqe,
                    uct_ccbuf_wc_t *wc, uint16_t *counter_p)
{
    uint32_t qpn     = cqe->sop_drop_qpn;
    uint16_t counter = cqe->wqe_counter;

    uct_ccbuf_mlx5_consume(cq, cqe);
    *counter_p = be16toh(counter);
    wc->qp = uct_ccbuf_cq_find_qp(cq, be32toh(qpn) & UCT_CCBUF_MLX5_QPN_MASK);
    return ucs_likely(wc->qp != NULL);
}

static UCS_F_ALWAYS_INLINE uct_ccbuf_wc_type_t
uct_ccbuf_mlx5_poll(uct_ccbuf_cq_t *cq, uct_ccbuf_wc_t *wc)
{
    volatile struct mlx5_cqe64 *cqe = (void *)cq->mlx5.next;
    uint8_t op_own                  = cqe->op_own;
    uint8_t kind, syndrome = 0;
    uint16_t counter;

    if ((op_own ^ cq->mlx5.owner) & MLX5_CQE_OWNER_MASK) {
        return UCT_CCBUF_WC_EMPTY;
    }

    /* The device writes the owner bit last */
    uct_ccbuf_barrier_from_device();

    kind = op_own & UCT_CCBUF_MLX5_CQE_KIND_MASK;
    if (kind == UCT_CCBUF_MLX5_CQE_KIND(MLX5_CQE_REQ)) {
        return uct_ccbuf_mlx5_take(cq, cqe, wc, &counter) ?
                       uct_ccbuf_wc_sent(wc, counter) :
                       uct_ccbuf_wc_ignore(cq);
    }

    wc->length = be32toh(cqe->byte_cnt);
    wc->imm    = be32toh(cqe->imm_inval_pkey);
    if (ucs_unlikely(kind >= UCT_CCBUF_MLX5_CQE_KIND(MLX5_CQE_REQ_ERR))) {
        syndrome = ((volatile struct mlx5_err_cqe *)cqe)->syndrome;
    }

    if (!uct_ccbuf_mlx5_take(cq, cqe, wc, &counter)) {
        uct_ccbuf_mlx5_note_unwanted(cq, NULL, kind, counter);
        return uct_ccbuf_wc_ignore(cq);
    }

    if (ucs_likely(kind == wc->qp->mlx5.rx_kind)) {
        if (wc->qp->rx.is_shared) {
            uct_ccbuf_mlx5_srq_relink(cq, counter);
        }

        return uct_ccbuf_wc_received(wc, counter);
    }

    uct_ccbuf_mlx5_note_unwanted(cq, wc->qp, kind, counter);
    if ((kind == UCT_CCBUF_MLX5_CQE_KIND(MLX5_CQE_REQ_ERR)) ||
        (kind == UCT_CCBUF_MLX5_CQE_KIND(MLX5_CQE_RESP_ERR))) {
        wc->status = uct_ccbuf_mlx5_wc_status(syndrome);
        return UCT_CCBUF_WC_FAILED;
    }

    return uct_ccbuf_wc_reject(wc);
}

#endif
