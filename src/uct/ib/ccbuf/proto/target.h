/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The target's side of requests. Each is checked against the table of regions
 * and executed as it arrives, so none ever waits for staging or for the owner.
 * Only replies wait, for room on the link, and the request window bounds them.
 */

#ifndef UCT_CCBUF_TARGET_H_
#define UCT_CCBUF_TARGET_H_

#include "conn.h"

void uct_ccbuf_target_execute(uct_ccbuf_conn_t *conn,
                              const uct_ccbuf_frame_t *frame);


/* Returns whether every request is answered. It may leave a batch open. */
int uct_ccbuf_target_pump(uct_ccbuf_conn_t *conn);


void uct_ccbuf_target_reset(uct_ccbuf_conn_t *conn);

#endif
