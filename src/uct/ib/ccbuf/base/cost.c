/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "cost.h"
#include "md.h"

#include <uct/ib/ccbuf/crypto/channel.h>
#include <ucs/config/parser.h>
#include <ucs/sys/math.h>

/*
 * Estimates, in seconds. The wire's is the figure that UCX's own transports use
 * for a current fabric, so that UCP compares like with like.
 */
#define UCT_CCBUF_COST_WIRE     600e-9
#define UCT_CCBUF_COST_PER_PEER 1e-9 /* One more QP in the NIC's cache */
#define UCT_CCBUF_COST_MLX5     45e-9 /* To post or poll once */
#define UCT_CCBUF_COST_VERBS    85e-9
#define UCT_CCBUF_COST_TRACKING 40e-9 /* An op and its fragment */
#define UCT_CCBUF_COST_CHUNK    400e-9 /* Its lease, staging and copy job */
#define UCT_CCBUF_COST_UD       50e-9 /* Keeping and acknowledging a packet */

/*
 * A zero-copy message is copied like the others, but UCP charges only those for
 * it, at 7 GB/s. Half of that here leaves the short call to sizes up to about
 * 700 bytes, where a look-up in UCP's registration cache is the larger cost.
 */
#define UCT_CCBUF_COST_AM_ZCOPY_BYTE (0.5 / 7e9)


/*
 * UCP must never cut a get into several buffered fragments: on a forced close
 * it completes that request while fragments are outstanding, and they land in
 * whichever request comes next. It offers no way to rule a protocol out, so a
 * full fragment is priced far above all that a zero-copy get adds, which is
 * about 4 us. That holds for any SEG_SIZE, mode, port and rate.
 */
#define UCT_CCBUF_COST_FULL_GET_BCOPY 40e-6

/*
 * The least for a full frame where buffers are pinned. A stream of them also
 * waits for credit, and has taken 3 us for each. If they seemed cheaper than
 * this, UCP without a registration cache would send any size in frames, to
 * spare itself the pinning.
 */
#define UCT_CCBUF_COST_FULL_PUT 2.8e-6
#define UCT_CCBUF_COST_FULL_AM  1.3e-6

/* To start a copy on a GPU, and wait for it */
#define UCT_CCBUF_COST_GPU_COPY 10e-6


/* What one core takes, in seconds */
typedef struct {
    double copy; /* For each byte */
    double cipher; /* For each byte, beyond one copy; 0 in open mode */
    double frame; /* In the cipher, for each frame; 0 in open mode */
} uct_ccbuf_cost_rates_t;


/* Those of a typical server, which are the same on every rank */
static uct_ccbuf_cost_rates_t
uct_ccbuf_cost_typical(const uct_ccbuf_iface_t *iface)
{
    static const uct_ccbuf_cost_rates_t sealed[] = {
            [UCT_CCBUF_CIPHER_AES256GCM] = {1 / 10e9, 1 / 4e9, 150e-9},
            [UCT_CCBUF_CIPHER_AEGIS128L] = {1 / 10e9, 1 / 12e9, 50e-9}};
    uct_ccbuf_cost_rates_t rates = {1 / 10e9, 0, 0};

    if (iface->super.keyring != NULL) {
        rates = sealed[iface->super.params.seal.cipher];
    }

    if (!UCS_CONFIG_DBL_IS_AUTO(iface->params.copy_bandwidth)) {
        rates.copy = 1 / iface->params.copy_bandwidth;
    }

    return rates;
}

static double uct_ccbuf_cost_bound(double seconds, double least, double most)
{
    return ucs_max(least, ucs_min(seconds, most));
}

/*
 * This machine's. The bounds are wider than the range of real servers. They
 * keep a disturbed measurement, or one under an emulator, from giving absurd
 * thresholds. One that failed gives 0, and the typical figure stays.
 */
static uct_ccbuf_cost_rates_t
uct_ccbuf_cost_measured(const uct_ccbuf_iface_t *iface)
{
    uct_ccbuf_cipher_t cipher    = iface->super.params.seal.cipher;
    uct_ccbuf_cost_rates_t rates = uct_ccbuf_cost_typical(iface);
    double plain                 = uct_ccbuf_channel_copy_rate(0, cipher);
    double sealed, frame;

    if (plain > 0) {
        rates.copy = uct_ccbuf_cost_bound(1 / plain, 1 / 40e9, 1 / 4e9);
    }

    if (iface->super.keyring == NULL) {
        return rates;
    }

    sealed = uct_ccbuf_channel_copy_rate(1, cipher);
    frame  = uct_ccbuf_channel_frame_time(cipher);
    if ((sealed > 0) && (frame > 0)) {
        rates.cipher = uct_ccbuf_cost_bound((1 / sealed) - rates.copy, 1 / 40e9,
                                            1 / 2e9);
        rates.frame  = uct_ccbuf_cost_bound(frame, 20e-9, 400e-9);
    }

    return rates;
}

static int uct_ccbuf_cost_has_rdma(const uct_ccbuf_iface_t *iface)
{
    return !!(iface->super.params.caps &
              (UCT_CCBUF_CAP_READ | UCT_CCBUF_CAP_WRITE));
}

static double uct_ccbuf_cost_overhead(const uct_ccbuf_iface_t *iface,
                                      const uct_ccbuf_cost_rates_t *rates)
{
    return ((iface->super.params.backend == UCT_CCBUF_BACKEND_MLX5) ?
                    UCT_CCBUF_COST_MLX5 :
                    UCT_CCBUF_COST_VERBS) +
           rates->frame +
           (uct_ccbuf_cost_has_rdma(iface) ? 0 : UCT_CCBUF_COST_UD);
}

/* The slower of the port, and of a core that moves data through staging */
static uct_ppn_bandwidth_t
uct_ccbuf_cost_bandwidth(const uct_ccbuf_iface_t *iface,
                         const uct_ccbuf_cost_rates_t *rates)
{
    const uct_ccbuf_link_iface_t *super = &iface->super;
    double per_byte                     = rates->copy + rates->cipher;

    /* On UD each side copies twice, and pays for every packet */
    if (!uct_ccbuf_cost_has_rdma(iface)) {
        per_byte = (2 * per_byte) + (uct_ccbuf_cost_overhead(iface, rates) /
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
    uct_ccbuf_cost_rates_t rates = uct_ccbuf_cost_typical(iface);

    attr->overhead  = uct_ccbuf_cost_overhead(iface, &rates);
    attr->bandwidth = uct_ccbuf_cost_bandwidth(iface, &rates);
    attr->latency   = ucs_linear_func_make(UCT_CCBUF_COST_WIRE, 0);
    if (uct_ccbuf_cost_has_rdma(iface)) {
        attr->latency.m = UCT_CCBUF_COST_PER_PEER;
    } else {
        attr->latency.c += 2 * UCT_CCBUF_COST_UD;
    }
}

/*
 * Replaces the typical figures that the query gave, and returns the rates that
 * it used. Without RDMA all protocols move their bytes in the same way, so the
 * choice between them needs no measurement.
 */
static uct_ccbuf_cost_rates_t
uct_ccbuf_cost_refine(const uct_ccbuf_iface_t *iface,
                      uct_ccbuf_abi_perf_attr_t *attr)
{
    uct_ccbuf_cost_rates_t rates;

    if (!uct_ccbuf_cost_has_rdma(iface) ||
        !UCS_CONFIG_DBL_IS_AUTO(iface->params.copy_bandwidth)) {
        return uct_ccbuf_cost_typical(iface);
    }

    rates                   = uct_ccbuf_cost_measured(iface);
    attr->send_pre_overhead = uct_ccbuf_cost_overhead(iface, &rates);
    attr->recv_overhead     = attr->send_pre_overhead;
    attr->bandwidth         = uct_ccbuf_cost_bandwidth(iface, &rates);
    attr->path_bandwidth    = attr->bandwidth;
    return rates;
}

/*
 * What a byte of an active message adds to its frame's cost. UCP takes the
 * receiver's copy out of our buffer to overlap with the lane's work, but one
 * core does both.
 *
 * The three ways must also differ. With its multi-send flag UCP would otherwise
 * see ties, and its fast path serves only sizes that are short under all flags.
 */
static double uct_ccbuf_cost_am_byte(uct_ccbuf_abi_operation_t operation,
                                     const uct_ccbuf_cost_rates_t *rates)
{
    switch (operation) {
    case UCT_CCBUF_ABI_OP_AM_BCOPY:
        /* It is packed first, into a buffer that stays in the cache */
        return 1.5 * rates->copy;
    case UCT_CCBUF_ABI_OP_AM_ZCOPY:
        return rates->copy + UCT_CCBUF_COST_AM_ZCOPY_BYTE;
    default:
        return rates->copy;
    }
}

/* A device may read and not write. UCP should then pull a rendezvous. */
static int uct_ccbuf_cost_is_by_rdma(const uct_ccbuf_iface_t *iface,
                                     uct_ccbuf_abi_operation_t operation)
{
    unsigned caps = iface->super.params.caps;

    return ((operation == UCT_CCBUF_ABI_OP_PUT_ZCOPY) &&
            (caps & UCT_CCBUF_CAP_WRITE)) ||
           ((operation == UCT_CCBUF_ABI_OP_GET_ZCOPY) &&
            (caps & UCT_CCBUF_CAP_READ));
}

/* Whether a zero-copy put or get is the NIC's work alone, as it is between
 * pinned buffers */
static int uct_ccbuf_cost_is_direct(const uct_ccbuf_iface_t *iface,
                                    uct_ccbuf_abi_operation_t operation)
{
    return uct_ccbuf_cost_is_by_rdma(iface, operation) &&
           (iface->super.params.caps & UCT_CCBUF_CAP_DIRECT) &&
           (uct_ccbuf_md(iface->super.super.md)->max_pinned > 0);
}

/* side is 0 for the local memory, and 1 for the remote */
static int
uct_ccbuf_cost_is_on_gpu(const uct_ccbuf_abi_perf_attr_t *attr, int side)
{
    return (attr->field_mask & (side ? UCT_CCBUF_ABI_PERF_REMOTE_TYPE :
                                       UCT_CCBUF_ABI_PERF_LOCAL_TYPE)) &&
           (UCS_BIT(attr->memory_type[side]) & UCT_CCBUF_GPU_TYPES);
}

/*
 * Each fragment of these takes a copy on the GPU. A zero-copy put or get is
 * priced as on private host memory. UCP then never prefers its own pipeline,
 * which makes the same transfers and more, and cannot be aborted.
 */
static int
uct_ccbuf_cost_has_short_gpu_copies(const uct_ccbuf_abi_perf_attr_t *attr)
{
    return ((attr->operation == UCT_CCBUF_ABI_OP_AM_ZCOPY) &&
            uct_ccbuf_cost_is_on_gpu(attr, 0)) ||
           ((attr->operation <= UCT_CCBUF_ABI_OP_PUT_BCOPY) &&
            uct_ccbuf_cost_is_on_gpu(attr, 1));
}

ucs_status_t
uct_ccbuf_cost_estimate(uct_iface_h tl_iface, uct_ccbuf_abi_perf_attr_t *attr)
{
    const uct_ccbuf_iface_t *iface = uct_ccbuf_iface(tl_iface);
    int has_rdma                   = uct_ccbuf_cost_has_rdma(iface);
    double fragment                = (double)iface->params.max_bcopy;
    ucs_status_t status = uct_base_iface_estimate_perf(tl_iface, attr);
    uct_ccbuf_cost_rates_t rates;
    double overhead, in_frame;

    if ((status != UCS_OK) ||
        !(attr->field_mask & UCT_CCBUF_ABI_PERF_OPERATION)) {
        return status;
    }

    /* UCP would end the process if we refused the atomic itself */
    if (((attr->operation == UCT_CCBUF_ABI_OP_ATOMIC_POST) ||
         (attr->operation == UCT_CCBUF_ABI_OP_ATOMIC_FETCH)) &&
        uct_ccbuf_cost_is_on_gpu(attr, 1)) {
        return UCS_ERR_UNSUPPORTED;
    }

    rates    = uct_ccbuf_cost_refine(iface, attr);
    overhead = uct_ccbuf_cost_overhead(iface, &rates);
    if (uct_ccbuf_cost_has_short_gpu_copies(attr)) {
        uct_ccbuf_cost_add_per_fragment(iface, UCT_CCBUF_COST_GPU_COPY, attr);
    }

    if (uct_ccbuf_cost_is_direct(iface, attr->operation) &&
        !uct_ccbuf_cost_is_on_gpu(attr, 0) &&
        !uct_ccbuf_cost_is_on_gpu(attr, 1)) {
        /* It is divided among ranks only where the other protocols' is */
        if (attr->bandwidth.dedicated > 0) {
            attr->bandwidth.dedicated = iface->super.port.bandwidth;
        }

        attr->path_bandwidth     = attr->bandwidth;
        attr->send_post_overhead = UCT_CCBUF_COST_TRACKING + overhead;
        return UCS_OK;
    }

    /* What a full fragment costs in a frame beyond what it would in a chunk: it
     * is posted and polled for, and passes a private buffer on its way */
    in_frame = (2 * overhead) + (fragment * rates.copy);
    if (uct_ccbuf_cost_is_direct(iface, UCT_CCBUF_ABI_OP_PUT_ZCOPY)) {
        in_frame = ucs_max(in_frame,
                           (attr->operation == UCT_CCBUF_ABI_OP_PUT_BCOPY) ?
                                   UCT_CCBUF_COST_FULL_PUT :
                                   UCT_CCBUF_COST_FULL_AM);
    }

    switch (attr->operation) {
    case UCT_CCBUF_ABI_OP_AM_SHORT:
    case UCT_CCBUF_ABI_OP_AM_BCOPY:
    case UCT_CCBUF_ABI_OP_AM_ZCOPY:
        if (has_rdma) {
            uct_ccbuf_cost_add_per_fragment(
                    iface,
                    in_frame +
                            (fragment *
                             uct_ccbuf_cost_am_byte(attr->operation, &rates)),
                    attr);
        }
        break;
    case UCT_CCBUF_ABI_OP_GET_ZCOPY:
        /* Private memory is asked for first, and only then read */
        attr->latency.c *= 1 + has_rdma;
        /* Fall through */
    case UCT_CCBUF_ABI_OP_PUT_ZCOPY:
        if (has_rdma && !uct_ccbuf_cost_is_by_rdma(iface, attr->operation)) {
            uct_ccbuf_cost_add_per_fragment(iface, in_frame, attr);
        }

        /* A chunk takes a request and a reply beside its RDMA and completion */
        attr->send_post_overhead = UCT_CCBUF_COST_TRACKING +
                                   (has_rdma *
                                    (UCT_CCBUF_COST_CHUNK + (3 * overhead)));
        break;
    case UCT_CCBUF_ABI_OP_PUT_BCOPY:
        uct_ccbuf_cost_add_per_fragment(iface, in_frame, attr);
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
