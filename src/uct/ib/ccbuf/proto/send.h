/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Starts operations whose arguments have been checked, on an endpoint that has
 * been admitted, under the engine's lock. Each call takes the operation: what
 * finds no room is queued, and then closes the conn's gate behind it.
 * send.inl has the short cuts that need no op.
 */

#ifndef UCT_CCBUF_SEND_H_
#define UCT_CCBUF_SEND_H_

#include "ep.h"

/* Memory at the peer, which the key has been checked to allow */
typedef struct {
    const uct_ccbuf_key_t *key;
    uint64_t address;
} uct_ccbuf_remote_t;


/* Segments, of which none is empty */
typedef struct {
    uct_ccbuf_seg_t segs[UCT_CCBUF_MAX_IOV + 1];
    unsigned count;
    size_t length;
} uct_ccbuf_segs_t;


/* max_bcopy bytes to pack into and then send; NULL if there is no memory */
void *uct_ccbuf_send_scratch(uct_ccbuf_engine_t *engine);


/* These two copy the data, of at most max_bcopy, before they return */
ucs_status_t uct_ccbuf_send_am(uct_ccbuf_ep_t *ep, uint8_t id,
                               const uct_ccbuf_segs_t *local);

ucs_status_t uct_ccbuf_send_put_copy(uct_ccbuf_ep_t *ep, const void *data,
                                     size_t length, uct_ccbuf_remote_t remote);


/* A put or a get, in place */
ucs_status_t uct_ccbuf_send_rma(uct_ccbuf_ep_t *ep, uct_ccbuf_op_type_t type,
                                const uct_ccbuf_segs_t *local,
                                uct_ccbuf_remote_t remote,
                                uct_completion_t *comp);


ucs_status_t uct_ccbuf_send_get_unpack(uct_ccbuf_ep_t *ep,
                                       uct_unpack_callback_t unpack, void *arg,
                                       size_t length, uct_ccbuf_remote_t remote,
                                       uct_completion_t *comp);


/* Returns only once the data is there */
ucs_status_t uct_ccbuf_send_get_wait(uct_ccbuf_ep_t *ep, void *data,
                                     size_t length, uct_ccbuf_remote_t remote);


/* arg is the frame's, without the fetch bit. result is NULL for a post. */
ucs_status_t uct_ccbuf_send_atomic(uct_ccbuf_ep_t *ep, unsigned arg,
                                   uct_ccbuf_frame_atomic_t atomic,
                                   void *result, uct_ccbuf_remote_t remote,
                                   uct_completion_t *comp);


static inline void uct_ccbuf_segs_init(uct_ccbuf_segs_t *segs)
{
    segs->count  = 0;
    segs->length = 0;
}

/* Private memory, unless the caller then says otherwise */
static inline void
uct_ccbuf_segs_add(uct_ccbuf_segs_t *segs, const void *address, size_t length)
{
    if (length > 0) {
        segs->segs[segs->count++] = (uct_ccbuf_seg_t){(void *)address, length,
                                                      0, 0};
        if (__builtin_add_overflow(segs->length, length, &segs->length)) {
            segs->length = SIZE_MAX;
        }
    }
}

/* Both ends must agree, or the NIC and a CPU could serve the same word */
static inline int uct_ccbuf_send_is_nic_atomic(const uct_ccbuf_conn_t *conn,
                                               const uct_ccbuf_key_t *key,
                                               unsigned arg)
{
    return key->is_shared && (arg & UCT_CCBUF_ATOMIC_WIDE) &&
           conn->link->has_atomics;
}

#endif
