/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "demux.h"

#include <uct/ib/ccbuf/mem/mpool.h>

#include <sys/random.h>


ucs_status_t uct_ccbuf_demux_open(uct_ccbuf_link_iface_t *iface, size_t size)
{
    uct_ccbuf_demux_t *demux = calloc(1, size);
    ucs_status_t status;

    if (demux == NULL) {
        return uct_ccbuf_device_error(iface->port.device,
                                      "allocating the links");
    }

    ucs_list_head_init(&demux->ready);
    status = uct_ccbuf_mpool_init(&demux->short_packets,
                                  sizeof(uct_ccbuf_packet_t) +
                                          UCT_CCBUF_DEMUX_SHORT,
                                  "ccbuf short packets");
    if (status != UCS_OK) {
        goto err_free;
    }

    status = uct_ccbuf_mpool_init(&demux->long_packets,
                                  sizeof(uct_ccbuf_packet_t) +
                                          iface->dgram.max_length,
                                  "ccbuf long packets");
    if (status != UCS_OK) {
        goto err_cleanup_short;
    }

    iface->link_state = demux;
    return UCS_OK;

err_cleanup_short:
    ucs_mpool_cleanup(&demux->short_packets, 1);
err_free:
    free(demux);
    return status;
}

void uct_ccbuf_demux_close(uct_ccbuf_link_iface_t *iface)
{
    uct_ccbuf_demux_t *demux = uct_ccbuf_demux(iface);

    ucs_mpool_cleanup(&demux->long_packets, 1);
    ucs_mpool_cleanup(&demux->short_packets, 1);
    kh_destroy_inplace(uct_ccbuf_demux_links, &demux->links);
    free(demux);
}

ucs_status_t uct_ccbuf_demux_add(uct_ccbuf_link_t *link, uint32_t *number_p,
                                 uint32_t *first_seq_p)
{
    uct_ccbuf_demux_t *demux = uct_ccbuf_demux(link->iface);
    uint32_t random[2], number;
    khiter_t iter;
    int ret;

    do {
        if (getentropy(random, sizeof(random)) != 0) {
            return uct_ccbuf_device_error(link->iface->port.device,
                                          "getentropy()");
        }

        number = 1 + (random[0] % UCT_CCBUF_UD_NUMBER);
        iter   = kh_put(uct_ccbuf_demux_links, &demux->links, number, &ret);
    } while (ret == UCS_KH_PUT_KEY_PRESENT);

    if (ret == UCS_KH_PUT_FAILED) {
        return uct_ccbuf_device_error(link->iface->port.device,
                                      "listing a link");
    }

    kh_value(&demux->links, iter) = link;
    *number_p                     = number;
    *first_seq_p                  = random[1];
    return UCS_OK;
}

void uct_ccbuf_demux_remove(uct_ccbuf_link_t *link, uint32_t number)
{
    uct_ccbuf_demux_t *demux = uct_ccbuf_demux(link->iface);

    kh_del(uct_ccbuf_demux_links, &demux->links,
           kh_get(uct_ccbuf_demux_links, &demux->links, number));
}

uct_ccbuf_packet_t *uct_ccbuf_demux_copy(uct_ccbuf_link_t *link,
                                         const uct_ccbuf_ud_hdr_t *hdr,
                                         size_t length)
{
    uct_ccbuf_packet_t *packet = uct_ccbuf_link_alloc(
            link, uct_ccbuf_demux_pool(link->iface, length));

    if (packet != NULL) {
        memcpy(uct_ccbuf_demux_bytes(packet), hdr, length);
        packet->next   = NULL;
        packet->seq    = uct_ccbuf_demux_bytes(packet)->seq;
        packet->length = length;
    }

    return packet;
}

unsigned uct_ccbuf_demux_free(uct_ccbuf_packet_t **list_p)
{
    uct_ccbuf_packet_t *packet;
    unsigned count;

    for (count = 0; (packet = *list_p) != NULL; ++count) {
        *list_p = packet->next;
        ucs_mpool_put(packet);
    }

    return count;
}
