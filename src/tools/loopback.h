/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A transfer through the NIC between two ifaces of this process: a message,
 * then a put and a get on private memory and on memory that the module
 * allocates.
 */

#ifndef INFO_LOOPBACK_H_
#define INFO_LOOPBACK_H_

#include <uct/api/uct.h>

/* Returns the bytes that arrived and were right, or 0 with an error found */
size_t info_loopback_run(uct_component_h component, const char *device,
                         const char *port, const char *transport,
                         unsigned timeout);

#endif
