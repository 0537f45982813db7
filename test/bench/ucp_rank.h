/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * One end of a UCP connection, as a program makes it: a context, a worker, an
 * endpoint, and a buffer that the peer can reach. Every failure ends the
 * program with a message.
 */

#ifndef BENCH_UCP_RANK_H_
#define BENCH_UCP_RANK_H_

#include "uct_ifaces.h"

#include <ucp/api/ucp.h>

typedef struct {
    uint64_t features;
    char *buffer; /* With NULL, ucp_mem_map() allocates it */
    size_t size;
    const char *settings; /* UCP's own, as "NAME=VALUE,NAME=VALUE", or NULL */
} rank_params_t;

/* What a rank tells its peer */
typedef struct {
    char address[16384];
    char key[1024];
    uint64_t buffer;
} card_t;

typedef struct {
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_ep_h ep;
    char *buffer;
    ucp_mem_h memory;
    uint64_t remote; /* The peer's buffer */
    ucp_rkey_h rkey;
} rank_t;

void rank_open(const rank_params_t *params, rank_t *rank, card_t *card);

void rank_connect(rank_t *rank, const card_t *peer,
                  ucp_err_handling_mode_t mode);

/* Returns the request that closes the endpoint, which needs both ranks */
ucs_status_ptr_t rank_disconnect(rank_t *rank);

void rank_close(rank_t *rank);

/* Whether what a call such as ucp_put_nbx() returned has yet to complete */
int request_is_running(ucs_status_ptr_t request);

/* For one that has completed */
static inline void request_end(ucs_status_ptr_t request)
{
    if (UCS_PTR_IS_PTR(request)) {
        ucp_request_free(request);
    }
}

#endif
