/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The processes that closing ifaces have waited for in vain, so that a program
 * with many workers does not wait for each again. It is one table for the
 * process, and needs no lock. An entry that is lost costs only a wait.
 */

#ifndef UCT_CCBUF_SILENT_H_
#define UCT_CCBUF_SILENT_H_

#include <uct/ib/ccbuf/flow/clock.h>

/* name is the process's, as its links give it */
void uct_ccbuf_silent_add(const char *name);

void uct_ccbuf_silent_remove(const char *name);

int uct_ccbuf_silent_has(const char *name);

/* Empty the table, if nothing has been added for this long */
void uct_ccbuf_silent_expire(uct_ccbuf_time_t age);

#endif
