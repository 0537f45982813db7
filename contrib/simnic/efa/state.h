/* SPDX-License-Identifier: BSD-3-Clause */

/* The EFA's parts of the fabric's tables */

#ifndef SIMNIC_EFA_STATE_H_
#define SIMNIC_EFA_STATE_H_

#include "efa/abi.h"

#include <stdbool.h>

#define SIMNIC_EFA_MAX_RECV_SGE 3

typedef struct {
    uint32_t count; /* 0 for none */
    simnic_efa_recv_wqe_t entries[SIMNIC_EFA_MAX_RECV_SGE];
} simnic_efa_receive_t;

typedef struct {
    bool unsolicited; /* a write with immediate takes no receive */

    /* Sending. Only the owner uses these. */
    uint16_t fetched;
    struct simnic_efa_request *requests; /* in flight, the oldest first */
    uint32_t num_requests;
    uint64_t num_posted; /* it numbers the requests */
    uint64_t last_delivered; /* the highest number so far */
    uint64_t last_completed;

    /* Receiving */
    uint16_t posted; /* as last read from the doorbell */
    simnic_efa_receive_t passed; /* taken from the ring, and used later */
} simnic_efa_qp_t;

#endif
