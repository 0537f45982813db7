/* SPDX-License-Identifier: BSD-3-Clause */

/* The socket on which a process answers 'ccbuf_info --dump' */

#ifndef UCT_CCBUF_DUMP_H_
#define UCT_CCBUF_DUMP_H_

#include <ucs/datastruct/string_buffer.h>

/* Runs in the async thread, for each client that is our user or root */
typedef void (*uct_ccbuf_dump_func_t)(ucs_string_buffer_t *text);

/* The socket, or -1. The transport works without it, so that is no error. */
int uct_ccbuf_dump_listen(uct_ccbuf_dump_func_t describe);

void uct_ccbuf_dump_close(int fd);

#endif
