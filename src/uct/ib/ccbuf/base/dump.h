/* SPDX-License-Identifier: BSD-3-Clause */

/* The socket on which a process answers 'ccbuf_info --dump' */

#ifndef UCT_CCBUF_DUMP_H_
#define UCT_CCBUF_DUMP_H_

#include <uct/ib/ccbuf/hw/thread.h>
#include <ucs/datastruct/string_buffer.h>

/* Runs on the progress thread, for each client that is our user or root */
typedef void (*uct_ccbuf_dump_func_t)(ucs_string_buffer_t *text);


typedef struct {
    uct_ccbuf_handler_t handler; /* Of the socket */
    uct_ccbuf_dump_func_t describe;
} uct_ccbuf_dump_t;


/* Returns whether it listens. The transport works without it, so 0 is no error.
 */
int uct_ccbuf_dump_listen(uct_ccbuf_dump_t *dump,
                          uct_ccbuf_dump_func_t describe);


void uct_ccbuf_dump_close(uct_ccbuf_dump_t *dump);

#endif
