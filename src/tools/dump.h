/* SPDX-License-Identifier: BSD-3-Clause */

/* Asking a running process for the state of its ifaces and connections */

#ifndef INFO_DUMP_H_
#define INFO_DUMP_H_

#include <sys/types.h>

/* timeout is in seconds */
void info_dump_run(pid_t pid, unsigned timeout);


/* The text alone, for the caller to free; or NULL, with an error */
char *info_dump_fetch(pid_t pid, unsigned timeout, size_t *length_p);

#endif
