/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * One end of a test between two nodes, as a UCP program: a worker, an endpoint,
 * and waits that end when the peer fails, goes away or stalls. A call that
 * returns 0 has found an error.
 */

#ifndef INFO_SESSION_H_
#define INFO_SESSION_H_

#include "control.h"

#include <ucp/api/ucp.h>

typedef struct {
    info_control_t control;
    int is_caller; /* It has named the other end, and leads */
    const char *step; /* What it is doing, for an error */
    unsigned patience; /* Seconds for each wait */
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_ep_h ep;
    uint64_t moved; /* The least that the transports of both ends must have
                       carried for it */
} info_session_t;


/* Starts UCP with the settings in force, and none of its own */
int info_session_open(info_session_t *session);


/* The worker's address in hexadecimal, or NULL */
json_t *info_session_address(const info_session_t *session);


/* The caller gives the other end's address. That end gives none: its endpoint
 * comes from UCP's wire-up, so nothing that TCP brings it is handed to UCP. */
int info_session_connect(info_session_t *session, const char *address);


/* Writes a line of progress to stderr */
void info_session_step(info_session_t *session, const char *step);


/* These two give a request for info_session_wait() */
void *info_session_send(info_session_t *session, const void *data, size_t size);

void *info_session_receive(info_session_t *session, void *data, size_t size);


int info_session_wait(info_session_t *session, void *request);


/* The same for a receive, which must bring just so many bytes */
int info_session_wait_for(info_session_t *session, void *request, size_t size);


/* For the peer's next message over TCP. The peer may need our progress. */
int info_session_wait_for_control(info_session_t *session);


int info_session_check(const info_session_t *session, ucs_status_t status);


/* Only after a test that ran to its end, when UCP has no request left */
void info_session_close(info_session_t *session);

#endif
