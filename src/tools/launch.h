/* SPDX-License-Identifier: BSD-3-Clause */

/* The command line that starts each client on ccbuf, in the mode in force */

#ifndef INFO_LAUNCH_H_
#define INFO_LAUNCH_H_

#include "site.h"

/* UCX_TLS, for where ccbuf does not stand in */
const char *info_launch_tls(const info_site_t *site);


/* "all" is a client too */
int info_launch_knows(const char *client);


void info_launch_run(const info_site_t *site, const char *client);

#endif
