/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "trace.h"

#include <inttypes.h>
#include <stdio.h>


static void uct_ccbuf_trace_fixed(uct_ccbuf_frame_type_t type,
                                  const void *fixed, char *text, size_t size)
{
    const uct_ccbuf_frame_request_t *request = fixed;
    const uct_ccbuf_frame_lease_t *lease     = fixed;
    const uct_ccbuf_frame_grant_t *grant     = fixed;
    const uct_ccbuf_frame_units_t *number    = fixed;

    switch (type) {
    case UCT_CCBUF_FRAME_AM_PART:
    case UCT_CCBUF_FRAME_PUT:
    case UCT_CCBUF_FRAME_ATOMIC:
        snprintf(text, size, " at 0x%" PRIx64, request->place.address);
        break;
    case UCT_CCBUF_FRAME_GET:
    case UCT_CCBUF_FRAME_GPU_PUT:
    case UCT_CCBUF_FRAME_GPU_GET:
        snprintf(text, size, " at 0x%" PRIx64 " bytes %u",
                 request->place.address, request->get.length);
        break;
    case UCT_CCBUF_FRAME_AM_CHUNK:
    case UCT_CCBUF_FRAME_PUT_CHUNK:
    case UCT_CCBUF_FRAME_GET_CHUNK:
        snprintf(text, size, " at 0x%" PRIx64 " bytes %u lease %u",
                 request->place.address, request->chunk.length,
                 request->chunk.lease);
        break;
    case UCT_CCBUF_FRAME_LEASE:
        snprintf(text, size, " returned 0x%x wanted 0x%x", lease->returned,
                 lease->wanted);
        break;
    case UCT_CCBUF_FRAME_GRANT:
        snprintf(text, size, " lease %u", grant->lease);
        break;
    case UCT_CCBUF_FRAME_REPLY:
    case UCT_CCBUF_FRAME_RECALL:
    case UCT_CCBUF_FRAME_RETURN:
        snprintf(text, size, " count %u", number->count);
        break;
    default:
        break;
    }
}

void uct_ccbuf_trace_frame(const char *port, const char *direction,
                           const char *peer, uct_ccbuf_frame_hdr_t hdr,
                           const void *fixed)
{
    static const char *const names[UCT_CCBUF_FRAME_LAST] = {
            "AM",      "AM_PART",   "AM_CHUNK", "PUT",    "PUT_CHUNK",
            "GET",     "GET_CHUNK", "ATOMIC",   "REPLY",  "LEASE",
            "GRANT",   "NO_CHUNK",  "CREDIT",   "RECALL", "RETURN",
            "GPU_PUT", "GPU_GET"};
    char text[80] = "";

    uct_ccbuf_trace_fixed(hdr.type, fixed, text, sizeof(text));
    ucs_trace_data("%s: %s %s %s arg 0x%x payload %zu am_limit %u%s", port,
                   direction, peer, names[hdr.type], hdr.arg,
                   hdr.length - uct_ccbuf_frame_fixed_size(hdr.type),
                   hdr.am_limit, text);
}

void uct_ccbuf_trace_control(const char *port, const char *direction,
                             const uct_ccbuf_control_head_t *head)
{
    static const char *const names[UCT_CCBUF_CONTROL_LAST] = {"REJECT", "HELLO",
                                                              "READY",  "CLOSE",
                                                              "KEEP",   "BYE",
                                                              "CLOSED"};

    ucs_trace_data("%s: %s %s reason %u version %u from connection 0x%" PRIx64
                   " to 0x%" PRIx64,
                   port, direction,
                   (head->type < UCT_CCBUF_CONTROL_LAST) ? names[head->type] :
                                                           "unknown",
                   head->reason, head->version, head->src_conn, head->dst_conn);
}
