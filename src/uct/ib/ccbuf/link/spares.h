/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Queue pairs that closed links have left for the next ones. The rings of a new
 * one are pages that the guest must convert, one by one and with all its CPUs
 * interrupted, and convert back at the end.
 *
 * An iface keeps a few, each for two seconds, and less if the process runs
 * short. The caller holds the iface's lock.
 */

#ifndef UCT_CCBUF_SPARES_H_
#define UCT_CCBUF_SPARES_H_

#include "link.h"

/*
 * Set-up: end a detached queue pair, so that the device touches none of its
 * buffers. With may_keep it becomes a spare if there is room. It must be
 * cleaned up before the lock is next given up.
 */
void uct_ccbuf_spares_put(uct_ccbuf_link_iface_t *iface, uct_ccbuf_qp_t *qp,
                          int may_keep);


/* Set-up: uct_ccbuf_qp_init(), with a spare if there is one that fits */
ucs_status_t uct_ccbuf_spares_get(uct_ccbuf_link_iface_t *iface,
                                  uct_ccbuf_qp_params_t params,
                                  uct_ccbuf_qp_t *qp);


/* Have the next set-up destroy them all. Returns how many there are. */
unsigned uct_ccbuf_spares_recall(uct_ccbuf_link_iface_t *iface);


/* Set-up: destroy those whose time is up */
void uct_ccbuf_spares_maintain(uct_ccbuf_link_iface_t *iface);


/* Needs no lock, as nobody else uses the iface by then */
void uct_ccbuf_spares_cleanup(uct_ccbuf_link_iface_t *iface);


/* Whether any iface of the process has one */
int uct_ccbuf_spares_exist(void);


/* In a forked child: those of the parent do not count */
void uct_ccbuf_spares_disown(void);

#endif
