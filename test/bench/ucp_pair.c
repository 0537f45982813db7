/* SPDX-License-Identifier: BSD-3-Clause */

#include "ucp_pair.h"

#include <sched.h>
#include <stdlib.h>

static void open_one(size_t size, rank_t *rank, card_t *card)
{
    rank_params_t params = {.features = UCP_FEATURE_TAG | UCP_FEATURE_RMA |
                                        UCP_FEATURE_AMO64,
                            .buffer = calloc(1, size),
                            .size   = size};

    pair_expect("allocating a buffer", params.buffer != NULL);
    rank_open(&params, rank, card);
}

void ucp_pair_open(size_t size, rank_t *one, rank_t *other)
{
    const ucp_request_param_t param = {0};
    card_t cards[2];

    open_one(size, one, &cards[0]);
    open_one(size, other, &cards[1]);
    rank_connect(one, &cards[1], UCP_ERR_HANDLING_MODE_NONE);
    rank_connect(other, &cards[0], UCP_ERR_HANDLING_MODE_NONE);

    /* A flush alone would not make the link */
    ucp_pair_wait(one, other,
                  ucp_get_nbx(one->ep, one->buffer, 1, one->remote, one->rkey,
                              &param));
    ucp_pair_wait(one, other, ucp_ep_flush_nbx(other->ep, &param));
}

void ucp_pair_wait(const rank_t *one, const rank_t *other,
                   ucs_status_ptr_t request)
{
    while (request_is_running(request)) {
        if ((ucp_worker_progress(one->worker) +
             ucp_worker_progress(other->worker)) == 0) {
            sched_yield();
        }
    }

    request_end(request);
}

void ucp_pair_close(rank_t *one, rank_t *other)
{
    ucp_pair_wait(one, other, rank_disconnect(one));
    ucp_pair_wait(one, other, rank_disconnect(other));
    rank_close(one);
    rank_close(other);
    free(one->buffer);
    free(other->buffer);
}
