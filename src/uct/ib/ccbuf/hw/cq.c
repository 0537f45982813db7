/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "backend.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

/* What mlx5 takes for an entry; other providers take about as much */
#define UCT_CCBUF_CQE_SIZE 64

#ifdef __SANITIZE_THREAD__
char uct_ccbuf_the_wire;
#endif


/*
 * libmlx5 shares doorbell registers between queue pairs under a lock of its
 * own. A thread domain gives this queue's pairs a register to themselves.
 * Without BlueFlame all get the context's uncached register, which takes single
 * stores and so needs no lock. In one, libefa leaves its queues' locks out.
 */
static ucs_status_t uct_ccbuf_cq_open_domain(uct_ccbuf_cq_t *cq)
{
    uct_ccbuf_device_t *device   = cq->port->device;
    struct ibv_td_init_attr attr = {0};
    ucs_status_t status;

    if (device->is_mlx5 || device->is_efa) {
        /* libmlx5 sets none if it is the context's own page that it lacks */
        errno  = ENOMEM;
        cq->td = ibv_alloc_td(device->context, &attr);
        if (cq->td == NULL) {
            status = uct_ccbuf_device_status(errno);
            uct_ccbuf_device_report(device, UCS_LOG_LEVEL_ERROR,
                                    "ibv_alloc_td()", errno,
                                    "the device's doorbell pages have run "
                                    "out; " UCT_CCBUF_DOORBELL_REMEDY);
            return status;
        }
    } else {
        cq->pd = device->alloc_pd;
        return UCS_OK;
    }

    status = uct_ccbuf_device_parent_domain(device, cq->td, UCS_LOG_LEVEL_ERROR,
                                            &cq->pd);
    if (status != UCS_OK) {
        ibv_dealloc_td(cq->td);
    }

    return status;
}

static void uct_ccbuf_cq_close_domain(uct_ccbuf_cq_t *cq)
{
    if (cq->td != NULL) {
        ibv_dealloc_pd(cq->pd);
        ibv_dealloc_td(cq->td);
    }
}

static ucs_status_t uct_ccbuf_cq_create(uct_ccbuf_cq_t *cq)
{
    uct_ccbuf_device_t *device = cq->port->device;
    /* Providers keep one entry spare, and round up to a power of two */
    struct ibv_cq_init_attr_ex attr = {.cqe      = cq->size,
                                       .wc_flags = IBV_WC_STANDARD_FLAGS};
    ucs_status_t status;

    cq->channel = ibv_create_comp_channel(device->context);
    if (cq->channel == NULL) {
        return uct_ccbuf_device_error(device, "ibv_create_comp_channel()");
    }

    if (fcntl(cq->channel->fd, F_SETFL, O_NONBLOCK) != 0) {
        status = uct_ccbuf_device_error(device, "fcntl(O_NONBLOCK)");
        goto err_destroy_channel;
    }

    attr.channel = cq->channel;
    if (cq->pd != device->pd) {
        attr.comp_mask     = IBV_CQ_INIT_ATTR_MASK_PD;
        attr.parent_domain = cq->pd;
    }

    cq->verbs = uct_ccbuf_cq_ops(cq)->cq_create(cq, &attr);
    if ((cq->verbs == NULL) && (errno == EOPNOTSUPP) && device->is_efa) {
        ucs_error("%s: this EFA has no completion events, which srd_ccbuf "
                  "needs; use a later driver or instance type, or UCX's srd",
                  device->name);
        status = UCS_ERR_UNSUPPORTED;
        goto err_destroy_channel;
    }

    if (cq->verbs == NULL) {
        status = uct_ccbuf_device_status(errno);
        uct_ccbuf_device_report(
                device, UCS_LOG_LEVEL_ERROR, "creating a completion queue",
                errno,
                "the device's completion queues, or memory for them, have run "
                "out; run fewer workers on the node");
        goto err_destroy_channel;
    }

    status = uct_ccbuf_cq_ops(cq)->cq_adopt(cq);
    if (status != UCS_OK) {
        goto err_destroy_cq;
    }

    return UCS_OK;

err_destroy_cq:
    ibv_destroy_cq(cq->verbs);
err_destroy_channel:
    ibv_destroy_comp_channel(cq->channel);
    return status;
}

static size_t uct_ccbuf_cq_charge(const uct_ccbuf_cq_t *cq)
{
    return (cq->size + 1ul) * UCT_CCBUF_CQE_SIZE;
}

ucs_status_t uct_ccbuf_cq_init(uct_ccbuf_cq_t *cq, const uct_ccbuf_port_t *port,
                               uct_ccbuf_backend_t backend, int use_blueflame,
                               unsigned tx_credits, unsigned rx_credits)
{
    uct_ccbuf_device_t *device = port->device;
    ucs_status_t status;

    memset(cq, 0, sizeof(*cq));
    cq->port        = port;
    cq->backend     = backend;
    cq->tx_credits  = tx_credits;
    cq->tx_low      = tx_credits / 2;
    cq->mlx5.bf_max = use_blueflame ? UINT32_MAX : 0;
    cq->size        = UINT32_MAX >> __builtin_clz(tx_credits + rx_credits);

    if (cq->size > (unsigned)device->attr.max_cqe) {
        ucs_error(
                "%s: a completion queue of %u entries is needed and the "
                "device's limit is %d; lower MAX_CONNECTIONS or RX_QUEUE_LEN, "
                "or on ud_ccbuf and srd_ccbuf RX_BUFFERS",
                port->name, cq->size, device->attr.max_cqe);
        return UCS_ERR_EXCEEDS_LIMIT;
    }

    status = uct_ccbuf_device_charge(device, uct_ccbuf_cq_charge(cq),
                                     UCS_LOG_LEVEL_ERROR, "a completion queue");
    if (status != UCS_OK) {
        return status;
    }

    status = uct_ccbuf_cq_open_domain(cq);
    if (status != UCS_OK) {
        goto err_uncharge;
    }

    status = uct_ccbuf_cq_create(cq);
    if (status != UCS_OK) {
        goto err_close_domain;
    }

    return UCS_OK;

err_close_domain:
    uct_ccbuf_cq_close_domain(cq);
err_uncharge:
    ucs_slab_uncharge(uct_ccbuf_cq_charge(cq));
    return status;
}

void uct_ccbuf_cq_cleanup(uct_ccbuf_cq_t *cq)
{
    uct_ccbuf_cq_take_events(cq);
    uct_ccbuf_device_check_release(cq->port->device, "ibv_destroy_cq()",
                                   ibv_destroy_cq(cq->verbs));

    free(cq->polled.entries);
    ibv_destroy_comp_channel(cq->channel);
    uct_ccbuf_cq_close_domain(cq);
    ucs_slab_uncharge(uct_ccbuf_cq_charge(cq));
}

void uct_ccbuf_cq_disown(uct_ccbuf_cq_t *cq)
{
    static char entry[UCT_CCBUF_CQE_SIZE];

    cq->mlx5.next = entry;
}

ucs_status_t uct_ccbuf_cq_arm(uct_ccbuf_cq_t *cq)
{
    return uct_ccbuf_cq_ops(cq)->cq_arm(cq);
}

int uct_ccbuf_cq_take_events(uct_ccbuf_cq_t *cq)
{
    struct ibv_cq *event_cq;
    void *event_context;

    /* One arm gives one event, and the channel stays readable if more wait */
    if (ibv_get_cq_event(cq->channel, &event_cq, &event_context) != 0) {
        return 0;
    }

    ibv_ack_cq_events(event_cq, 1);
    ++cq->mlx5.arm_sn;
    return 1;
}
