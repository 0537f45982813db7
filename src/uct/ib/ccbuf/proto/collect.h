/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The initiator's way back: completions from the NIC and replies from the peer
 * finish pieces. The user's memory is written only for an op that still stands.
 */

#ifndef UCT_CCBUF_COLLECT_H_
#define UCT_CCBUF_COLLECT_H_

#include "conn.h"

void uct_ccbuf_collect_completion(uct_ccbuf_conn_t *conn,
                                  uct_ccbuf_piece_t *piece);


void uct_ccbuf_collect_reply(uct_ccbuf_conn_t *conn,
                             const uct_ccbuf_frame_t *frame);

#endif
