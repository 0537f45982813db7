/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Ties the module to the copy of UCX that loaded it. Nothing of UCX may be
 * called before. The addresses go where the dynamic linker would put them, so a
 * call costs what it does in any library.
 */

#ifndef UCT_CCBUF_BIND_H_
#define UCT_CCBUF_BIND_H_

/* Returns 0, and does nothing, if the module already serves another copy.
 * Otherwise *missing_p is NULL, or names a symbol that this UCX lacks. */
int uct_ccbuf_bind(const void *libucs, const char **missing_p);


/* Loads the module once more, with variables of its own, for another copy of
 * UCX. Returns a handle, or logs one line and returns NULL. */
void *uct_ccbuf_bind_load_again(void);

#endif
