/* SPDX-License-Identifier: BSD-3-Clause */

/* The checks on UCT's calls that move data. A refusal is logged, and is final.
 */

#ifndef UCT_CCBUF_TRANSFER_H_
#define UCT_CCBUF_TRANSFER_H_

#include "iface.h"
#include "rkey.h"

#include <uct/ib/ccbuf/proto/send.h>

/* Run a call of proto/send.h under the lock, if the endpoint is admitted */
#define UCT_CCBUF_TRANSFER(_tl_ep, _admit, _send) \
    ({ \
        uct_ccbuf_engine_t *_engine = uct_ccbuf_engine((_tl_ep)->iface); \
        ucs_status_t _status; \
\
        uct_ccbuf_engine_lock(_engine); \
        _status = (_admit); \
        if (ucs_likely(_status == UCS_OK)) { \
            _status = (_send); \
        } \
        uct_ccbuf_engine_unlock(_engine); \
        _status; \
    })


ucs_status_t uct_ccbuf_transfer_refuse_limit(uct_ep_h ep, const char *what,
                                             size_t value, size_t limit);


ucs_status_t uct_ccbuf_transfer_refuse_remote(uct_ep_h ep, uct_rkey_t rkey,
                                              uint64_t address, size_t length,
                                              unsigned right);


/* Any atomic, from its checks on. result is NULL for a post. */
ucs_status_t uct_ccbuf_transfer_atomic(uct_ep_h tl_ep, unsigned opcode,
                                       size_t width, uint64_t operand,
                                       uint64_t compare, void *result,
                                       uint64_t address, uct_rkey_t rkey,
                                       uct_completion_t *comp);


static UCS_F_ALWAYS_INLINE ucs_status_t uct_ccbuf_transfer_check_limit(
        uct_ep_h ep, const char *what, size_t value, size_t limit)
{
    return ucs_likely(value <= limit) ?
                   UCS_OK :
                   uct_ccbuf_transfer_refuse_limit(ep, what, value, limit);
}

static UCS_F_ALWAYS_INLINE ucs_status_t uct_ccbuf_transfer_check_am(
        uct_ep_h ep, uint8_t id, size_t length, size_t limit)
{
    ucs_status_t status = uct_ccbuf_transfer_check_limit(ep,
                                                         "active message id",
                                                         id, UCT_AM_ID_MAX - 1);

    return (status != UCS_OK) ?
                   status :
                   uct_ccbuf_transfer_check_limit(ep, "active message length",
                                                  length, limit);
}

static UCS_F_ALWAYS_INLINE int
uct_ccbuf_transfer_allows(uct_rkey_t rkey, uint64_t address, size_t length,
                          unsigned right)
{
    return uct_ccbuf_rkey_is_live(rkey) &&
           (ucs_region_check(&uct_ccbuf_rkey_slot(rkey)->key.region, address,
                             length, right) == UCS_REGION_OK);
}

/*
 * The target checks too, but a refusal there fails the endpoint, and one by its
 * NIC the whole connection. An empty access needs no key.
 */
static UCS_F_ALWAYS_INLINE ucs_status_t
uct_ccbuf_transfer_check_remote(uct_ep_h ep, uct_rkey_t rkey, uint64_t address,
                                size_t length, unsigned right)
{
    if (ucs_likely(uct_ccbuf_transfer_allows(rkey, address, length, right)) ||
        (length == 0)) {
        return UCS_OK;
    }

    return uct_ccbuf_transfer_refuse_remote(ep, rkey, address, length, right);
}

static UCS_F_ALWAYS_INLINE uct_ccbuf_remote_t
uct_ccbuf_transfer_remote(uct_rkey_t rkey, uint64_t address)
{
    /* The key starts its slot. An empty access may have none, so no member is
     * named. */
    return (uct_ccbuf_remote_t){(const uct_ccbuf_key_t *)uct_ccbuf_rkey_slot(
                                        rkey),
                                address};
}

#endif
