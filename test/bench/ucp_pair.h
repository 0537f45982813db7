/* SPDX-License-Identifier: BSD-3-Clause */

/* Two connected ranks in one process, each with a buffer from malloc() */

#ifndef BENCH_UCP_PAIR_H_
#define BENCH_UCP_PAIR_H_

#include "ucp_rank.h"

void ucp_pair_open(size_t size, rank_t *one, rank_t *other);

/* Polls both until the request has completed, and ends it */
void ucp_pair_wait(const rank_t *one, const rank_t *other,
                   ucs_status_ptr_t request);

void ucp_pair_close(rank_t *one, rank_t *other);

#endif
