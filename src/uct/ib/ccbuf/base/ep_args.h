/* SPDX-License-Identifier: BSD-3-Clause */

/* The checks on UCT's calls that move data. A refusal is logged, and is final.
 */

#ifndef UCT_CCBUF_EP_ARGS_H_
#define UCT_CCBUF_EP_ARGS_H_

#include "rkey_table.h"

#include <uct/ib/ccbuf/proto/ep.h>
#include <uct/ib/ccbuf/proto/tx.h>

#define UCT_CCBUF_RETURN_IF_FAILED(_call) \
    do { \
        ucs_status_t _checked = (_call); \
\
        if (ucs_unlikely(_checked != UCS_OK)) { \
            return _checked; \
        } \
    } while (0)

/* Under the iface's lock: evaluate _send if _admit gives UCS_OK */
#define UCT_CCBUF_IF_ADMITTED(_tl_ep, _admit, _send) \
    ({ \
        uct_ccbuf_iface_t *_iface = uct_ccbuf_iface((_tl_ep)->iface); \
        ucs_status_t _status; \
\
        uct_ccbuf_iface_lock(_iface); \
        _status = (_admit); \
        if (ucs_likely(_status == UCS_OK)) { \
            _status = (_send); \
        } \
        uct_ccbuf_iface_unlock(_iface); \
        _status; \
    })

/* Evaluate _try if the lock is free and the endpoint needs no closer look; else
 * it is 0 */
#define UCT_CCBUF_IF_CLEAR(_iface, _ep, _is_tracked, _try) \
    ({ \
        int _is_sent = 0; \
\
        if (ucs_likely(uct_ccbuf_try_lock(&(_iface)->super.lock))) { \
            _is_sent = ucs_likely(uct_ccbuf_ep_is_clear(_ep, _is_tracked)) && \
                       (_try); \
            uct_ccbuf_iface_unlock(_iface); \
        } \
        ucs_likely(_is_sent); \
    })


ucs_status_t uct_ccbuf_args_refuse_limit(uct_ep_h ep, const char *what,
                                         size_t value, size_t limit);


/*
 * The target checks too, but a refusal there fails the endpoint, and one by its
 * NIC the whole connection. An empty access needs no key.
 */
ucs_status_t uct_ccbuf_args_check_remote(uct_ep_h ep, uct_rkey_t rkey,
                                         uint64_t address, size_t length,
                                         unsigned right);


/* For an entry of a zero-copy call, which has a handle */
ucs_status_t uct_ccbuf_args_check_local(uct_ep_h ep, const uct_iov_t *iov);


/* With may_share, entries inside a handle take its class: the NIC gets those
 * that it reaches as they are, and GPU memory is known as such */
ucs_status_t uct_ccbuf_args_add_iov(uct_ep_h ep, const uct_iov_t *iov,
                                    size_t count, int may_share,
                                    uct_ccbuf_segs_t *segs);


/* With the lock. Callbacks see private memory only, so the data goes to the
 * iface's scratch. */
ucs_status_t uct_ccbuf_args_pack(uct_ep_h ep, uct_pack_callback_t pack,
                                 void *arg, uct_ccbuf_segs_t *segs);


static UCS_F_ALWAYS_INLINE const uct_ccbuf_iface_params_t *
uct_ccbuf_args_limits(uct_ep_h ep)
{
    return &uct_ccbuf_iface(ep->iface)->params;
}

static UCS_F_ALWAYS_INLINE ucs_status_t uct_ccbuf_args_check_limit(
        uct_ep_h ep, const char *what, size_t value, size_t limit)
{
    return ucs_likely(value <= limit) ?
                   UCS_OK :
                   uct_ccbuf_args_refuse_limit(ep, what, value, limit);
}

/* Whether the key is live, and such an access goes to the NIC, or else to host
 * memory through the CPU */
static UCS_F_ALWAYS_INLINE int
uct_ccbuf_args_is_live_as(uct_rkey_t rkey, unsigned right, int by_nic)
{
    return ucs_likely(uct_ccbuf_rkey_is_live(rkey)) &&
           (by_nic ? uct_ccbuf_rkey_nic_serves(&uct_ccbuf_rkey_slot(rkey)->key,
                                               right) :
                     uct_ccbuf_rkey_host_serves(&uct_ccbuf_rkey_slot(rkey)->key,
                                                right));
}

/* For a live key */
static UCS_F_ALWAYS_INLINE int
uct_ccbuf_args_range_allows(uct_rkey_t rkey, uint64_t address, size_t length,
                            unsigned right)
{
    return ucs_likely(ucs_region_check(&uct_ccbuf_rkey_slot(rkey)->key.region,
                                       address, length,
                                       right) == UCS_REGION_OK);
}

/* Whether a short put or an add with this live key may go by RDMA, with no op
 * to track it */
static inline int uct_ccbuf_args_is_direct(const uct_ccbuf_iface_t *iface,
                                           uct_rkey_t rkey, unsigned right)
{
    return (iface->super.params.caps & UCT_CCBUF_CAP_DIRECT) &&
           uct_ccbuf_rkey_nic_serves(&uct_ccbuf_rkey_slot(rkey)->key, right);
}

static UCS_F_ALWAYS_INLINE uct_ccbuf_remote_t
uct_ccbuf_args_remote(uct_rkey_t rkey, uint64_t address)
{
    return (uct_ccbuf_remote_t){&uct_ccbuf_rkey_slot(rkey)->key, address};
}

#endif
