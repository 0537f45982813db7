/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "cost.h"

/*
 * Estimates, in seconds. The wire's is the figure that UCX's own transports use
 * for a current fabric, so that UCP compares like with like.
 */
#define UCT_CCBUF_COST_WIRE     600e-9
#define UCT_CCBUF_COST_PER_PEER 1e-9 /* One more QP in the NIC's cache */
#define UCT_CCBUF_COST_MLX5     45e-9 /* To post or poll once */
#define UCT_CCBUF_COST_VERBS    85e-9
#define UCT_CCBUF_COST_TRACKING 40e-9 /* An op and its fragment */
#define UCT_CCBUF_COST_UD       50e-9 /* Keeping and acknowledging a packet */


/*
 * UCP must never cut a get into several buffered fragments: on a forced close
 * it completes that request while fragments are outstanding, and they land in
 * whichever request comes next. It offers no way to rule a protocol out, so a
 * full fragment is priced far above all that a zero-copy get adds, which is
 * about 3 us. That holds for any SEG_SIZE, mode and port.
 */
#define UCT_CCBUF_COST_FULL_GET_BCOPY 40e-6


/* For a message, and for each of its bytes */
static ucs_linear_func_t
uct_ccbuf_cost_cipher(const uct_ccbuf_link_iface_t *super)
{
    static const ucs_linear_func_t costs[] = {
            [UCT_CCBUF_CIPHER_AES256GCM] = {.c = 150e-9, .m = 1 / 4e9},
            [UCT_CCBUF_CIPHER_AEGIS128L] = {.c = 50e-9, .m = 1 / 12e9}};

    return (super->keyring != NULL) ? costs[super->params.seal.cipher] :
                                      ucs_linear_func_make(0, 0);
}

static double uct_ccbuf_cost_overhead(const uct_ccbuf_link_iface_t *super)
{
    return ((super->params.backend == UCT_CCBUF_BACKEND_MLX5) ?
                    UCT_CCBUF_COST_MLX5 :
                    UCT_CCBUF_COST_VERBS) +
           uct_ccbuf_cost_cipher(super).c +
           ((super->params.caps & UCT_CCBUF_CAP_WRITE) ? 0 : UCT_CCBUF_COST_UD);
}

/* The slower of the port, and of a core that makes this many copies */
static uct_ppn_bandwidth_t
uct_ccbuf_cost_bandwidth(const uct_ccbuf_iface_t *iface, unsigned copies)
{
    const uct_ccbuf_link_iface_t *super = &iface->super;
    double per_byte = (copies / iface->params.copy_bandwidth) +
                      uct_ccbuf_cost_cipher(super).m;

    /* On UD each side copies twice, and pays for every packet */
    if (!(super->params.caps & UCT_CCBUF_CAP_WRITE)) {
        per_byte = (2 * per_byte) + (uct_ccbuf_cost_overhead(super) /
                                     (double)super->dgram.max_length);
    }

    return ((1 / per_byte) < super->port.bandwidth) ?
                   (uct_ppn_bandwidth_t){.dedicated = 1 / per_byte} :
                   (uct_ppn_bandwidth_t){.shared = super->port.bandwidth};
}

/*
 * Adds a time for each full fragment. With its multi-send flag UCP compares
 * only the slowest stage of each protocol, and at equal bandwidths it takes the
 * buffered one at every size. So this applies even where the port is the limit.
 */
static void uct_ccbuf_cost_add_per_fragment(const uct_ccbuf_iface_t *iface,
                                            double time,
                                            uct_ccbuf_abi_perf_attr_t *attr)
{
    double per_byte   = time / (double)iface->params.max_bcopy;
    double *bandwidth = (attr->bandwidth.shared > 0) ?
                                &attr->bandwidth.shared :
                                &attr->bandwidth.dedicated;

    *bandwidth           = 1 / ((1 / *bandwidth) + per_byte);
    attr->path_bandwidth = attr->bandwidth;
}

void uct_ccbuf_cost_query(const uct_ccbuf_iface_t *iface,
                          uct_iface_attr_t *attr)
{
    const uct_ccbuf_link_iface_t *super = &iface->super;

    attr->overhead = uct_ccbuf_cost_overhead(super);
    attr->latency  = (super->params.caps & UCT_CCBUF_CAP_WRITE) ?
                             ucs_linear_func_make(UCT_CCBUF_COST_WIRE,
                                                  UCT_CCBUF_COST_PER_PEER) :
                             ucs_linear_func_make(UCT_CCBUF_COST_WIRE +
                                                          (2 *
                                                          UCT_CCBUF_COST_UD),
                                                  0);

    /* Most buffers are private, and pass through staging */
    attr->bandwidth = uct_ccbuf_cost_bandwidth(iface, 1);
}

ucs_status_t
uct_ccbuf_cost_estimate(uct_iface_h tl_iface, uct_ccbuf_abi_perf_attr_t *attr)
{
    const uct_ccbuf_iface_t *iface = uct_ccbuf_iface(tl_iface);
    int has_rdma        = !!(iface->super.params.caps & UCT_CCBUF_CAP_WRITE);
    double fragment     = (double)iface->params.max_bcopy;
    double overhead     = uct_ccbuf_cost_overhead(&iface->super);
    ucs_status_t status = uct_base_iface_estimate_perf(tl_iface, attr);

    if ((status != UCS_OK) ||
        !(attr->field_mask & UCT_CCBUF_ABI_PERF_OPERATION)) {
        return status;
    }

    switch (attr->operation) {
    case UCT_CCBUF_ABI_OP_AM_SHORT:
    case UCT_CCBUF_ABI_OP_AM_BCOPY:
    case UCT_CCBUF_ABI_OP_AM_ZCOPY:
        /* The payload passes the receiver's private buffer on its way. UCP
         * takes its own copy from there to overlap with the lane's work, but
         * one core does both. */
        if (has_rdma) {
            attr->bandwidth = uct_ccbuf_cost_bandwidth(iface, 2);
            uct_ccbuf_cost_add_per_fragment(iface, overhead, attr);
        }
        break;
    case UCT_CCBUF_ABI_OP_GET_ZCOPY:
        /* Private memory is asked for first, and only then read */
        attr->latency.c *= 1 + has_rdma;
        /* Fall through */
    case UCT_CCBUF_ABI_OP_PUT_ZCOPY:
        /* A chunk takes a request and a reply beside its RDMA and completion */
        attr->send_post_overhead = UCT_CCBUF_COST_TRACKING +
                                   (has_rdma * 3 * overhead);
        break;
    case UCT_CCBUF_ABI_OP_PUT_BCOPY:
        /* Each fragment is packed first, and is a request of its own */
        uct_ccbuf_cost_add_per_fragment(
                iface,
                (2 * overhead) + (fragment / iface->params.copy_bandwidth),
                attr);
        /* The caller's CPU does that. For a put that is to complete fast, UCP
         * leaves the bandwidth out and counts only this. */
        attr->send_pre_overhead += fragment / (attr->bandwidth.dedicated +
                                               attr->bandwidth.shared);
        break;
    case UCT_CCBUF_ABI_OP_GET_BCOPY:
        uct_ccbuf_cost_add_per_fragment(iface, UCT_CCBUF_COST_FULL_GET_BCOPY,
                                        attr);
        /* Fall through */
    case UCT_CCBUF_ABI_OP_GET_SHORT:
        attr->send_post_overhead = UCT_CCBUF_COST_TRACKING;
        break;
    default:
        break;
    }

    return UCS_OK;
}
