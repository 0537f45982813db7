/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The libraries of one copy of UCX. A process may hold several copies, under
 * names that a wheel has changed and outside the global scope. A copy is known
 * by where its libucs is loaded.
 */

#ifndef UCT_CCBUF_LIBRARY_H_
#define UCT_CCBUF_LIBRARY_H_

/* The start of the library that holds an address, or NULL */
const void *uct_ccbuf_library_at(const void *address);


/* Whether a handle, or RTLD_DEFAULT, takes its symbols from that libucs */
int uct_ccbuf_library_uses(void *handle, const void *libucs);


/* A handle of that copy's "libuct" or "libucp", or NULL if it is not loaded */
void *uct_ccbuf_library_open(const void *libucs, const char *name);

#endif
