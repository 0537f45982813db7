/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The portable queue back end: ibv_post_send() and ibv_poll_cq(). What it polls
 * gets the same checks as on mlx5, but only after the provider has acted on it.
 */

#ifndef UCT_CCBUF_VERBS_QUEUE_H_
#define UCT_CCBUF_VERBS_QUEUE_H_

#include <uct/ib/ccbuf/hw/backend.h>

void uct_ccbuf_verbs_post(uct_ccbuf_qp_t *qp, const uct_ccbuf_wr_t *wr,
                          int is_signalled);


uct_ccbuf_wc_type_t
uct_ccbuf_verbs_poll(uct_ccbuf_cq_t *cq, uct_ccbuf_wc_t *wc);

#endif
