/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "dgram.h"

#include <uct/ib/ccbuf/hw/efa/efa_queue.inl>
#include <ucs/sys/math.h>

/* A socket that carries data is read this often in vain before it is armed */
#define UCT_CCBUF_DGRAM_PATIENCE 4096

/* The NIC holds each request to a dead host until its time-out, and control
 * datagrams are repeated much faster. So one host gets only this many. */
#define UCT_CCBUF_DGRAM_SRD_CONTROLS 32


static int uct_ccbuf_dgram_is_srd(const uct_ccbuf_link_iface_t *iface)
{
    return iface->params.backend == UCT_CCBUF_BACKEND_EFA;
}


/* The Q_Key goes by log_size, and with is_uniform every peer has the same */
static ucs_status_t uct_ccbuf_dgram_init_qp(uct_ccbuf_link_iface_t *iface,
                                            unsigned log_size, int is_uniform,
                                            size_t rx_size)
{
    int is_for_control           = uct_ccbuf_link_iface_is_scarce(iface);
    uct_ccbuf_qp_params_t params = {
            .is_datagram = 1,
            .qkey        = UCT_CCBUF_QKEY(log_size),
            .tx_length   = iface->params.dgram_tx_length,
            .max_inline  = is_for_control ? 0 : iface->params.max_inline,
            .rx_length   = iface->params.dgram_rx_length,
            .rx_stride   = (rx_size + 63) & ~63ul,
            .level       = UCS_LOG_LEVEL_ERROR};
    ucs_status_t status;

    uct_ccbuf_ah_cache_init(&iface->dgram.ah_cache, &iface->dgram.qp,
                            is_uniform ? log_size : 0);

    status = uct_ccbuf_shmem_alloc(iface->port.device,
                                   (size_t)params.rx_stride * params.rx_length,
                                   0, UCS_LOG_LEVEL_ERROR, "datagram buffers",
                                   &iface->dgram.buffers);
    if (status != UCS_OK) {
        return status;
    }

    params.rx_buffers = iface->dgram.buffers.nic_address;
    params.rx_lkey    = iface->dgram.buffers.lkey;

    status = uct_ccbuf_qp_init(&iface->dgram.qp, &iface->cq, &params);
    if (status != UCS_OK) {
        uct_ccbuf_shmem_free(&iface->dgram.buffers);
        return status;
    }

    uct_ccbuf_qp_attach(&iface->dgram.qp);
    uct_ccbuf_qp_post_receives(&iface->dgram.qp, params.rx_length);
    return UCS_OK;
}

/* The kernel copies each datagram, so there is always room and no buffer */
static ucs_status_t uct_ccbuf_dgram_init_socket(uct_ccbuf_link_iface_t *iface)
{
    uct_ccbuf_socket_t *sock = &iface->dgram.socket;
    ucs_status_t status;

    status = uct_ccbuf_socket_open(sock, &iface->port, &iface->params.socket,
                                   iface->params.dgram_rx_length,
                                   uct_ccbuf_link_iface_is_scarce(iface) ?
                                           0 :
                                           UCT_CCBUF_DGRAM_PATIENCE);

    iface->dgram.qp = (uct_ccbuf_qp_t){.cq  = &iface->cq,
                                       .qpn = sock->port,
                                       .tx  = {.available  = 1,
                                               .length     = 1,
                                               .max_inline = UINT16_MAX}};
    return status;
}

/* A message has no routing header, and may be longer than the MTU */
static ucs_status_t uct_ccbuf_dgram_init_srd(uct_ccbuf_link_iface_t *iface)
{
    ucs_status_t status;

    iface->dgram.max_length = ucs_min(iface->port.max_message,
                                      (size_t)UCT_CCBUF_MAX_FRAME);

    status = uct_ccbuf_dgram_init_qp(iface, ucs_ilog2(UCT_CCBUF_MAX_FRAME), 1,
                                     UCT_CCBUF_MAX_FRAME);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_ccbuf_efa_qp_adopt(&iface->dgram.srd);
    if (status != UCS_OK) {
        uct_ccbuf_dgram_cleanup(iface);
    }

    return status;
}

ucs_status_t uct_ccbuf_dgram_init(uct_ccbuf_link_iface_t *iface)
{
    /* Links with no queue pair of their own send their packets as datagrams too
     */
    unsigned log_size = uct_ccbuf_link_iface_is_scarce(iface) ?
                                __builtin_ctz(UCT_CCBUF_MAX_CONTROL) :
                                iface->port.addr.log_mtu;

    if (uct_ccbuf_dgram_is_srd(iface)) {
        return uct_ccbuf_dgram_init_srd(iface);
    }

    iface->dgram.max_length = UCS_BIT(log_size);
    return iface->params.has_socket ?
                   uct_ccbuf_dgram_init_socket(iface) :
                   uct_ccbuf_dgram_init_qp(
                           iface, log_size,
                           uct_ccbuf_link_iface_is_scarce(iface),
                           UCT_CCBUF_GRH_SIZE + UCS_BIT(log_size));
}

void uct_ccbuf_dgram_cleanup(uct_ccbuf_link_iface_t *iface)
{
    if (iface->params.has_socket) {
        uct_ccbuf_socket_close(&iface->dgram.socket);
        return;
    }

    if (!iface->dgram.srd.is_halted) {
        uct_ccbuf_qp_detach(&iface->dgram.qp);
        uct_ccbuf_qp_destroy(&iface->dgram.qp);
    }

    uct_ccbuf_efa_qp_cleanup(&iface->dgram.srd);
    uct_ccbuf_qp_cleanup(&iface->dgram.qp, uct_ccbuf_pool_put);
    uct_ccbuf_shmem_free(&iface->dgram.buffers);
    uct_ccbuf_ah_cache_cleanup(&iface->dgram.ah_cache);
}

ucs_status_t uct_ccbuf_dgram_get_ah(uct_ccbuf_link_iface_t *iface,
                                    const uct_ccbuf_port_addr_t *port,
                                    ucs_log_level_t level,
                                    uct_ccbuf_ah_entry_t **entry_p)
{
    *entry_p = NULL;
    return iface->params.has_socket ?
                   UCS_OK :
                   uct_ccbuf_ah_cache_get(&iface->dgram.ah_cache, &iface->lock,
                                          port, uct_ccbuf_now(), level,
                                          entry_p);
}

void uct_ccbuf_dgram_put_ah(uct_ccbuf_link_iface_t *iface,
                            uct_ccbuf_ah_entry_t *entry)
{
    if (entry != NULL) {
        uct_ccbuf_ah_cache_put(&iface->dgram.ah_cache, entry);
    }
}

int uct_ccbuf_dgram_post_srd_control(uct_ccbuf_link_iface_t *iface,
                                     uct_ccbuf_ah_entry_t *entry,
                                     const uct_ccbuf_peer_addr_t *to,
                                     const void *data, size_t length)
{
    uct_ccbuf_wr_t wr = {.opcode   = UCT_CCBUF_WR_DATAGRAM,
                         .length   = length,
                         .ah       = &entry->ah,
                         .dest_qpn = to->qpn};
    uct_ccbuf_efa_request_t *request;
    uct_ccbuf_buffer_t *buffer;

    if (entry->controls == UCT_CCBUF_DGRAM_SRD_CONTROLS) {
        return 0;
    }

    buffer = uct_ccbuf_link_take_buffer(iface, length);
    memcpy(buffer->address, data, length);
    wr.buffer = buffer;
    wr.data   = (void *)buffer->nic_address;
    wr.lkey   = buffer->lkey;

    request          = uct_ccbuf_efa_post(&iface->dgram.srd, &wr);
    request->owner   = entry;
    request->purpose = UCT_CCBUF_SRD_CONTROL;
    ++entry->controls;
    ++iface->dgram.qp.tx.tail;
    return 1;
}

void uct_ccbuf_dgram_srd_control_done(uct_ccbuf_link_iface_t *iface,
                                      const uct_ccbuf_efa_request_t *request)
{
    --((uct_ccbuf_ah_entry_t *)request->owner)->controls;
    ++iface->dgram.qp.tx.head;
}

void uct_ccbuf_dgram_halt_srd(uct_ccbuf_link_iface_t *iface)
{
    if (!iface->dgram.srd.is_halted) {
        uct_ccbuf_efa_qp_halt(&iface->dgram.srd);
        uct_ccbuf_unlock(&iface->lock);
        uct_ccbuf_qp_destroy(&iface->dgram.qp);
        uct_ccbuf_lock(&iface->lock);
    }
}
