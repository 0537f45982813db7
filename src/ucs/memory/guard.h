/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Access to the user's memory on a peer's behalf. Its owner may protect it, or
 * truncate its file, at any moment, and no event tells of either. So a fault
 * inside the range ends the access and not the process. Every other SIGSEGV and
 * SIGBUS goes on to the handler that was there before ours.
 */

#ifndef UCS_CCBUF_GUARD_H_
#define UCS_CCBUF_GUARD_H_

#include <stddef.h>


/* It may be cut short at any access to the range, so it takes no lock and
 * allocates nothing */
typedef void (*ucs_guard_func_t)(void *arg);


typedef struct ucs_guard_instance ucs_guard_instance_t;


/* Several instances of the module would each take the others' handlers for the
 * program's. So a later one joins the first, whose handlers then serve all. */
ucs_guard_instance_t *ucs_guard_instance(void);

void ucs_guard_join(ucs_guard_instance_t *first);


/* Puts our signal handlers in front, unless they still are */
void ucs_guard_install(void);


/* In a forked child */
void ucs_guard_disown(void);


/* Runs func. Returns 0 if it faulted inside the range. */
int ucs_guard_call(const void *address, size_t length, ucs_guard_func_t func,
                   void *arg);


/* Whether all of the range is mapped, and both its ends can be read. It touches
 * no other page. */
int ucs_guard_probe(const void *address, size_t length);

#endif
