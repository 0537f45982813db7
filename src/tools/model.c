/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "model.h"

#include <uct/ib/ccbuf/base/netdev.h>
#include <ucs/memory/pages.h>
#include <ucs/sys/math.h>

#include <limits.h>

/* What an iface starts with, while no setting is above the four that follow */
#define INFO_MODEL_DESCRIPTORS 16
#define INFO_MODEL_SHARED      (4.0 * UCS_MBYTE)
#define INFO_MODEL_SLAB_SIZE   UCS_MBYTE
#define INFO_MODEL_CONNECTIONS 1024
#define INFO_MODEL_RX_LENGTH   128
#define INFO_MODEL_RX_BUFFERS  512

/* The most that each unit more takes; a completion queue grows by doubling */
#define INFO_MODEL_PER_CONNECTION UCS_KBYTE
#define INFO_MODEL_PER_RECEIVE    (2 * UCS_KBYTE)
#define INFO_MODEL_PER_RX_BUFFER  (4.25 * UCS_KBYTE)

/* Measured for a peer: slab that it leaves unused, and slabs that it adds */
#define INFO_MODEL_RING_WASTE (1.0 / 16)
#define INFO_MODEL_SLAB_SHARE 1.28

/* Private memory of a peer; RC's is for a send queue of this length */
#define INFO_MODEL_RC_PEER   (9.0 * UCS_KBYTE)
#define INFO_MODEL_TX_LENGTH 64.0
#define INFO_MODEL_UD_PEER   UCS_KBYTE

/* What sealing adds to that */
#define INFO_MODEL_RC_KEYS (2.0 * UCS_KBYTE)
#define INFO_MODEL_UD_KEYS UCS_KBYTE

#define INFO_MODEL_NETDEV_DESCRIPTORS 3

/* What load adds */
#define INFO_MODEL_SEND_BUFFERS (3.0 * UCS_MBYTE)
#define INFO_MODEL_DATAGRAMS    (10.0 * UCS_MBYTE)
#define INFO_MODEL_MIN_BACKLOG  UCS_KBYTE


static double info_model_excess(double value, double usual)
{
    return (value > usual) ? (value - usual) : 0;
}

/* On an ordinary NIC slabs are whole huge pages, and rings lie in one more */
static double info_model_huge_page(const info_site_t *site)
{
    return (site->role.has_ordinary && site->md.huge_pages) ?
                   UCS_PAGES_HUGE_SIZE :
                   0;
}

static double info_model_base(const info_site_t *site)
{
    return INFO_MODEL_SHARED + info_model_huge_page(site) +
           info_model_excess(site->md.slab_size, INFO_MODEL_SLAB_SIZE);
}

static double
info_model_srq(const info_site_t *site, const uct_ccbuf_link_params_t *link)
{
    return (site->role.has_ordinary && site->rc.features.srq) ?
                   (double)uct_ccbuf_srq_ring_bytes(
                           uct_ccbuf_config_srq_length(link, INT16_MAX)) :
                   0;
}

static double
info_model_backlog(const uct_ccbuf_iface_config_t *config, double peers)
{
    return ucs_max((double)config->am_backlog, peers * INFO_MODEL_MIN_BACKLOG);
}

static double info_model_if_sealed(const info_site_t *site, double bytes)
{
    return uct_ccbuf_config_is_sealed(&site->md) ? bytes : 0;
}

static double info_model_datagram_peer(const info_site_t *site)
{
    return INFO_MODEL_UD_PEER + info_model_if_sealed(site, INFO_MODEL_UD_KEYS);
}

ucs_status_t
info_model_rc(const info_site_t *site, double peers, info_needs_t *needs)
{
    const uct_ccbuf_rc_config_t *config = &site->rc;
    uct_ccbuf_qp_params_t qp       = {.is_ooo     = config->features.ooo != UCS_NO,
                                      .tx_length  = config->super.tx_queue_len,
                                      .rx_length  = config->super.rx_queue_len,
                                      .max_inline = config->super.max_inline};
    uct_ccbuf_iface_params_t iface = {0};
    uct_ccbuf_link_params_t link   = {0};
    double ring                    = config->ring_size;
    double slabs, per_peer;
    ucs_status_t status;

    status = uct_ccbuf_config_resolve_rc(&config->super.super, &link, &iface);
    if (status != UCS_OK) {
        return status;
    }

    slabs    = ucs_min(1.0, INFO_MODEL_SLAB_SHARE * ring / site->md.slab_size);
    per_peer = (ring * (1 + INFO_MODEL_RING_WASTE)) +
               uct_ccbuf_qp_ring_bytes(&qp);

    needs->ifaces      = 1;
    needs->queue_pairs = 1 + peers;
    needs->descriptors = INFO_MODEL_DESCRIPTORS + (peers * (1 + slabs));
    needs->shared_idle = info_model_base(site) + info_model_srq(site, &link) +
                         (peers * per_peer) +
                         (info_model_excess(config->max_connections,
                                            INFO_MODEL_CONNECTIONS) *
                          INFO_MODEL_PER_CONNECTION) +
                         (info_model_excess(qp.rx_length,
                                            INFO_MODEL_RX_LENGTH) *
                          INFO_MODEL_PER_RECEIVE);
    needs->shared_loaded = needs->shared_idle + INFO_MODEL_SEND_BUFFERS +
                           (2.0 * config->staging.chunks *
                            config->staging.chunk_size);
    needs->private_idle = peers *
                          ((INFO_MODEL_RC_PEER *
                            ucs_max(1.0, qp.tx_length / INFO_MODEL_TX_LENGTH)) +
                           info_model_if_sealed(site, INFO_MODEL_RC_KEYS));
    needs->private_loaded = needs->private_idle +
                            info_model_backlog(&config->super, peers);
    return UCS_OK;
}

ucs_status_t
info_model_ud(const info_site_t *site, double peers, info_needs_t *needs)
{
    const uct_ccbuf_ud_config_t *config = &site->ud;
    uct_ccbuf_iface_params_t iface      = {0};
    uct_ccbuf_link_params_t link        = {0};
    ucs_status_t status;

    status = uct_ccbuf_config_resolve_ud(&config->super.super, &link, &iface);
    if (status != UCS_OK) {
        return status;
    }

    needs->ifaces      = 1;
    needs->queue_pairs = 1;
    needs->descriptors = INFO_MODEL_DESCRIPTORS;
    needs->shared_idle = info_model_base(site) +
                         (info_model_excess(config->rx_buffers,
                                            INFO_MODEL_RX_BUFFERS) *
                          INFO_MODEL_PER_RX_BUFFER);
    needs->shared_loaded  = needs->shared_idle + INFO_MODEL_SEND_BUFFERS;
    needs->private_idle   = peers * info_model_datagram_peer(site);
    needs->private_loaded = needs->private_idle + INFO_MODEL_DATAGRAMS +
                            info_model_backlog(&config->super, peers);
    return UCS_OK;
}

/* For a device with RDMA, and with queues as long as the settings ask */
ucs_status_t
info_model_srd(const info_site_t *site, double peers, info_needs_t *needs)
{
    const uct_ccbuf_efa_attr_t efa       = {.max_sends    = UINT_MAX,
                                            .max_receives = UINT_MAX,
                                            .max_rdma     = SIZE_MAX,
                                            .has_read     = 1,
                                            .has_write    = 1};
    const uct_ccbuf_srd_config_t *config = &site->srd;
    uct_ccbuf_iface_params_t iface       = {0};
    uct_ccbuf_link_params_t link         = {0};
    ucs_status_t status;

    status = uct_ccbuf_config_resolve_srd(&config->super.super, &efa, &link,
                                          &iface);
    if (status != UCS_OK) {
        return status;
    }

    needs->ifaces      = 1;
    needs->queue_pairs = 1;
    needs->descriptors = INFO_MODEL_DESCRIPTORS;
    needs->shared_idle = info_model_base(site) +
                         ((double)config->rx_buffers * UCT_CCBUF_MAX_FRAME);
    needs->shared_loaded = needs->shared_idle + INFO_MODEL_SEND_BUFFERS +
                           (2.0 * config->staging.chunks *
                            config->staging.chunk_size);
    needs->private_idle   = peers * info_model_datagram_peer(site);
    needs->private_loaded = needs->private_idle +
                            info_model_backlog(&config->super, peers);
    return UCS_OK;
}

double info_model_socket_descriptors(const info_site_t *site)
{
    uct_ccbuf_netdev_t netdevs[UCT_CCBUF_MAX_NETDEVS];

    return (double)INFO_MODEL_NETDEV_DESCRIPTORS *
           uct_ccbuf_netdev_list(&site->role, &site->md, netdevs);
}

/* libmlx5 takes a page for the context, and one for each two thread domains */
double info_model_doorbell_pages(double ifaces)
{
    uint64_t pairs = (uint64_t)ucs_min((ifaces + 1) / 2, (double)INT64_MAX);

    return 1 + (double)pairs;
}
