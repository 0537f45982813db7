/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Sealing on a link: who a control datagram is from, and frames and chunks in
 * and out. The cipher only ever sees private memory: what is sealed passes
 * through the hub's bounce buffer on its way out, and what arrives is copied in
 * before it is opened.
 */

#ifndef UCT_CCBUF_SEALED_H_
#define UCT_CCBUF_SEALED_H_

#include "link.h"

#include <ucs/memory/copy.h>

/*
 * Check a control datagram against our mode, keys and cipher. Returns 0 if it
 * is forged. Otherwise *reason_p says whether it fits, and if so *job_p gets
 * the key that it was signed with, or NULL in open mode. link may be NULL.
 */
int uct_ccbuf_sealed_check(uct_ccbuf_hub_t *hub, const uct_ccbuf_link_t *link,
                           const uct_ccbuf_signed_control_t *datagram,
                           const uct_ccbuf_job_key_t **job_p,
                           uct_ccbuf_reject_t *reason_p);


/* The seal travels in a frame, which ties the chunk to its request */
void uct_ccbuf_sealed_put_chunk(uct_ccbuf_link_t *link, void *shared,
                                const void *data, size_t length, void *seal);


/* Returns the bounce buffer, with the data. If it is forged, the link fails. */
void *uct_ccbuf_sealed_get_chunk(uct_ccbuf_link_t *link, const void *shared,
                                 size_t length, const void *seal);


/* Zeros go out in its place, which the peer takes for a forgery */
static UCS_F_ALWAYS_INLINE void
uct_ccbuf_sealed_seal(uct_ccbuf_link_t *link, uint32_t context,
                      const uct_ccbuf_text_t *text, void *seal)
{
    if (ucs_unlikely(!uct_ccbuf_stream_seal(&link->session->tx, context, text,
                                            seal))) {
        ucs_error("%s: the cipher failed on a message to %s",
                  link->hub->port.name, link->peer_name);
    }
}

/*
 * Seal a frame into the bounce buffer, and return the length. Its header stays
 * readable. A frame with none may lie in that buffer already.
 */
static UCS_F_ALWAYS_INLINE size_t uct_ccbuf_sealed_wrap(uct_ccbuf_link_t *link,
                                                        uint32_t context,
                                                        const void *frame,
                                                        size_t header_length,
                                                        size_t length)
{
    char *bounce          = link->hub->bounce;
    uct_ccbuf_text_t text = {frame, header_length,
                             (const char *)frame + header_length,
                             bounce + header_length, length - header_length};

    ucs_copy(bounce, frame, header_length);
    uct_ccbuf_sealed_seal(link, context, &text, bounce + length);
    return length + link->seal_size;
}

/* Open one in place; returns its length, or 0 if it is forged or too old */
static UCS_F_ALWAYS_INLINE size_t
uct_ccbuf_sealed_unwrap(uct_ccbuf_link_t *link, uint32_t context, void *frame,
                        size_t header_length, size_t length, uint64_t max_age)
{
    char *body            = (char *)frame + header_length;
    uct_ccbuf_text_t text = {frame, header_length, body, body, 0};

    if (length < (header_length + link->seal_size)) {
        return 0;
    }

    text.length = length - header_length - link->seal_size;
    return uct_ccbuf_stream_open(&link->session->rx, context, &text,
                                 body + text.length, max_age) ?
                   (header_length + text.length) :
                   0;
}

#endif
