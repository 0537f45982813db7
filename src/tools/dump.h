/* SPDX-License-Identifier: BSD-3-Clause */

/* Asking a running process for the state of its ifaces and connections */

#ifndef INFO_DUMP_H_
#define INFO_DUMP_H_

#include <sys/types.h>

typedef struct {
    pid_t pid;
    char *text; /* For the caller to free; or NULL, with an error */
    size_t length;
} info_answer_t;


/* timeout is in seconds */
void info_dump_run(pid_t pid, unsigned timeout);


/* Each answer starts with only its pid. The timeout is for all together. */
void info_dump_fetch(info_answer_t *answers, unsigned count, unsigned timeout);

#endif
