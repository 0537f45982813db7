/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Builds the op for an operation whose arguments have been checked, on an
 * endpoint that has been admitted. tx.h then sends it. Each call returns NULL,
 * with a log line, if there is no memory.
 */

#ifndef UCT_CCBUF_OP_BUILD_H_
#define UCT_CCBUF_OP_BUILD_H_

#include "op.h"

#include <uct/ib/ccbuf/wire/rkey.h>

/* Memory at the peer, which the key has been checked to allow */
typedef struct {
    const uct_ccbuf_rkey_t *key;
    uint64_t address;
} uct_ccbuf_remote_t;


/* The iface's max_bcopy bytes to pack into, which the next op may take over */
void *uct_ccbuf_op_scratch(uct_ccbuf_iface_t *iface);


/* It is charged to the peer's credit */
uct_ccbuf_op_t *uct_ccbuf_op_build_am(uct_ccbuf_ep_t *ep, uint8_t id,
                                      const uct_ccbuf_segs_t *local);


/* A put or a get, of at least one byte */
uct_ccbuf_op_t *
uct_ccbuf_op_build_rma(uct_ccbuf_ep_t *ep, uct_ccbuf_op_type_t type,
                       const uct_ccbuf_segs_t *local, uct_ccbuf_remote_t remote,
                       uct_completion_t *comp);


uct_ccbuf_op_t *uct_ccbuf_op_build_get_unpack(uct_ccbuf_ep_t *ep,
                                              uct_unpack_callback_t unpack,
                                              void *arg, size_t length,
                                              uct_ccbuf_remote_t remote,
                                              uct_completion_t *comp);


/* result is NULL for a post */
uct_ccbuf_op_t *
uct_ccbuf_op_build_atomic(uct_ccbuf_ep_t *ep, unsigned opcode, size_t width,
                          uct_ccbuf_frame_atomic_t atomic, void *result,
                          uct_ccbuf_remote_t remote, uct_completion_t *comp);


/* The get's data comes to the iface's scratch, which the op takes over */
static UCS_F_ALWAYS_INLINE void
uct_ccbuf_op_set_unpack(uct_ccbuf_iface_t *iface, uct_ccbuf_op_t *op,
                        uct_unpack_callback_t unpack, void *arg)
{
    op->flags |= UCT_CCBUF_OP_BUFFER | UCT_CCBUF_OP_UNPACK;
    op->buffer     = iface->scratch;
    op->unpack     = unpack;
    op->unpack_arg = arg;
    iface->scratch = NULL;
}

/* Of its frame */
static UCS_F_ALWAYS_INLINE uint8_t uct_ccbuf_op_atomic_arg(unsigned opcode,
                                                           size_t width,
                                                           const void *result)
{
    return opcode | ((width == sizeof(uint64_t)) ? UCT_CCBUF_ATOMIC_WIDE : 0) |
           ((result != NULL) ? UCT_CCBUF_ATOMIC_FETCH : 0);
}

static UCS_F_ALWAYS_INLINE uint64_t
uct_ccbuf_remote_nic_address(uct_ccbuf_remote_t remote)
{
    return remote.address + remote.key->nic_offset;
}

#endif
