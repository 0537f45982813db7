/* SPDX-License-Identifier: BSD-3-Clause */

/* The command line that starts each client on ccbuf, in the mode in force */

#ifndef INFO_LAUNCH_H_
#define INFO_LAUNCH_H_

#include "site.h"

/* For where ccbuf does not stand in. Not sm, whose cma costs zero copy. */
#define INFO_LAUNCH_BOTH UCT_CCBUF_RC_NAME "," UCT_CCBUF_UD_NAME
#define INFO_LAUNCH_TLS  INFO_LAUNCH_BOTH ",posix,sysv,self"


/* "all" is a client too */
int info_launch_knows(const char *client);


void info_launch_run(const info_site_t *site, const char *client);

#endif
