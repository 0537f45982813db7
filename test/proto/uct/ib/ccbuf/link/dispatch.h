/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Stands in for the module's dispatch.h, which brings in the RC and UD links.
 * Every call goes through the table. The second kind only selects the
 * protocol's hot paths.
 */

#ifndef UCT_CCBUF_DISPATCH_H_
#define UCT_CCBUF_DISPATCH_H_

#include <uct/ib/ccbuf/link/link.h>
#include <ucs/memory/copy.h>

typedef enum {
    UCT_CCBUF_KIND_ANY,
    UCT_CCBUF_KIND_MEMORY
} uct_ccbuf_kind_t;


int memory_link_peek(const uct_ccbuf_link_iface_t *iface);

#define uct_ccbuf_kind_may_post(_kind)          1
#define uct_ccbuf_kind_tiny_flags(_kind)        0
#define uct_ccbuf_link_peek(_kind, _iface)      memory_link_peek(_iface)
#define uct_ccbuf_link_needs_acks(_kind, _link) 1

#define uct_ccbuf_link_call(_kind, _iface, _op, ...) \
    (_iface)->params.ops->_op((_iface)->params.backend, __VA_ARGS__)

#define uct_ccbuf_link_call_rdma uct_ccbuf_link_call

#endif
