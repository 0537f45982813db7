/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "rx.h"
#include "inbox.h"
#include "lease_client.h"
#include "lease_server.h"
#include "target.h"
#include "tx_comp.h"

#include <uct/ib/ccbuf/wire/trace.h>


static void
uct_ccbuf_rx_message(uct_ccbuf_peer_t *peer, const uct_ccbuf_frame_t *frame)
{
    uct_ccbuf_frame_place_t whole = {
            .message = {.total = frame->payload_length}};
    void *dest;

    /* Its handler may look at what an earlier put has written */
    if ((peer->rx.writing > 0) && !uct_ccbuf_target_bulk_wait(peer, 1)) {
        return;
    }

    dest = uct_ccbuf_inbox_begin_part(peer, frame->hdr.arg,
                                      (frame->hdr.type == UCT_CCBUF_FRAME_AM) ?
                                              &whole :
                                              frame->fixed,
                                      frame->payload_length);
    if (dest != NULL) {
        ucs_copy(dest, frame->payload, frame->payload_length);
        uct_ccbuf_inbox_end_part(peer, frame->payload_length);
    }
}

/* Returns 0 if a frame of flow control does not fit our state */
static int uct_ccbuf_rx_frame(uct_ccbuf_peer_t *peer,
                              const uct_ccbuf_frame_t *frame, int has_more)
{
    const uct_ccbuf_frame_lease_t *lease = frame->fixed;
    const uct_ccbuf_frame_units_t *units = frame->fixed;

    switch (frame->hdr.type) {
    case UCT_CCBUF_FRAME_AM:
    case UCT_CCBUF_FRAME_AM_PART:
        uct_ccbuf_rx_message(peer, frame);
        return 1;
    case UCT_CCBUF_FRAME_REPLY:
        uct_ccbuf_tx_comp_reply(peer, frame);
        return 1;
    case UCT_CCBUF_FRAME_LEASE:
        return !uct_ccbuf_target_bulk_uses(peer, lease->returned) &&
               uct_ccbuf_lease_server_receive(peer, lease);
    case UCT_CCBUF_FRAME_GRANT:
    case UCT_CCBUF_FRAME_NO_CHUNK:
        return uct_ccbuf_lease_client_receive(peer, frame);
    case UCT_CCBUF_FRAME_CREDIT:
        return 1;
    case UCT_CCBUF_FRAME_RECALL:
        peer->tx.credit.keep = units->count;
        uct_ccbuf_peer_schedule(peer);
        return units->count > 0;
    case UCT_CCBUF_FRAME_RETURN:
        return uct_ccbuf_inbox_take_back(peer, units->count);
    default:
        uct_ccbuf_target_execute(peer, frame, has_more);
        return 1;
    }
}

static void uct_ccbuf_rx_packet(uct_ccbuf_peer_t *peer, const char *data,
                                size_t length, int has_more)
{
    uct_ccbuf_link_t *link = peer->link;
    uct_ccbuf_frame_t frame;
    size_t size;

    for (; (length > 0) && (link->handshake.state != UCT_CCBUF_STATE_DOWN);
         data += size, length -= size) {
        size = uct_ccbuf_frame_parse(data, length, &frame);
        if (size == 0) {
            uct_ccbuf_link_violation(link, "a malformed frame");
            return;
        }

        if (uct_ccbuf_trace_is_on()) {
            uct_ccbuf_trace_frame(link->iface->port.name, "RX", link->peer_name,
                                  frame.hdr, frame.fixed);
        }

        uct_ccbuf_rx_header(peer, &frame.hdr);
        if (!uct_ccbuf_rx_frame(peer, &frame, has_more || (size < length))) {
            uct_ccbuf_link_violation(link,
                                     "a lease or credit in the wrong state");
        }
    }
}

void uct_ccbuf_rx_event(uct_ccbuf_event_type_t type, uct_ccbuf_link_t *link,
                        void *data, size_t length, int has_more)
{
    uct_ccbuf_peer_t *peer;
    uct_ccbuf_op_t *op;

    if (type == UCT_CCBUF_EVENT_INTERNAL) {
        return;
    }

    peer = link->owner;
    uct_ccbuf_peer_unblock(peer);
    if (type == UCT_CCBUF_EVENT_PACKET) {
        uct_ccbuf_rx_packet(peer, data, length, has_more);
        return;
    }

    op = (data != NULL) ? uct_ccbuf_tx_comp_rdma(peer, data) : NULL;
    if (op != NULL) {
        uct_ccbuf_op_check(peer->iface, op);
    }
}
