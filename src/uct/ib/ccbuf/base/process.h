/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The open ifaces of the process, for what concerns them all: a fork, the exit,
 * and a request for their state.
 *
 * A forked child shares its parent's queues and shared memory, so even closing
 * them would disturb the parent. In the child each inherited domain and iface
 * refuses work, and closes without touching the device. It may open domains and
 * ifaces of its own, and gets a progress thread for them.
 */

#ifndef UCT_CCBUF_PROCESS_H_
#define UCT_CCBUF_PROCESS_H_

#include <uct/ib/ccbuf/proto/iface.h>

ucs_status_t uct_ccbuf_process_init(void);

void uct_ccbuf_process_add(uct_ccbuf_iface_t *iface, int wants_socket);

void uct_ccbuf_process_remove(uct_ccbuf_iface_t *iface);

/* Have up to count links of the other ifaces closed; see proto/reclaim.h */
void uct_ccbuf_process_reclaim(const uct_ccbuf_iface_t *asker, unsigned count,
                               int takes_busy);

#endif
