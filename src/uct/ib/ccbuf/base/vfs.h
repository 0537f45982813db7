/* SPDX-License-Identifier: BSD-3-Clause */

/* An iface's counters and state, for UCX's VFS, a dump and the summary */

#ifndef UCT_CCBUF_VFS_H_
#define UCT_CCBUF_VFS_H_

#include <uct/ib/ccbuf/proto/iface.h>

#include <ucs/datastruct/string_buffer.h>

/* From any thread. It does not wait for long for an owner that is stuck. */
void uct_ccbuf_vfs_state(uct_ccbuf_iface_t *iface, ucs_string_buffer_t *text);

void uct_ccbuf_vfs_refresh(uct_iface_h tl_iface);

void uct_ccbuf_vfs_summary(uct_ccbuf_iface_t *iface);

#endif
