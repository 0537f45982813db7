/* SPDX-License-Identifier: BSD-3-Clause */

/* What an iface does in a forked child: nothing that its parent could notice */

#ifndef UCT_CCBUF_FORK_H_
#define UCT_CCBUF_FORK_H_

#include <uct/ib/ccbuf/proto/iface.h>

/* It takes no lock, since the threads that held them are gone */
void uct_ccbuf_fork_disown(uct_ccbuf_iface_t *iface);

#endif
