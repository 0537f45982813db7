/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The key schedule, and what is sealed with it. docs/security.md defines both.
 *
 * A job key signs control datagrams, and gives each direction of a connection a
 * secret of its own. A sender counts its messages; the count is the nonce, and
 * its upper bits choose the key, so renewal takes no exchange. Calls that
 * return an int return whether they succeeded.
 */

#ifndef UCT_CCBUF_STREAM_H_
#define UCT_CCBUF_STREAM_H_

#include "cipher.h"
#include <uct/ib/ccbuf/wire/control.h>
#include <uct/ib/ccbuf/wire/frame.h>

#define UCT_CCBUF_SECRET_SIZE 32

/* A message counts one, and one more for each unit of its length */
#define UCT_CCBUF_SEAL_UNIT       4096
#define UCT_CCBUF_SEAL_EPOCH_BITS 22
#define UCT_CCBUF_SEAL_MAX_LIMIT \
    ((uint64_t)UCT_CCBUF_SEAL_UNIT << UCT_CCBUF_SEAL_EPOCH_BITS)


/* What a message is. It is part of the nonce, so none can pass for another. */
enum {
    UCT_CCBUF_SEAL_RC_FRAME = 1 << 16, /* With the frame's number */
    UCT_CCBUF_SEAL_DATAGRAM = 2 << 16,
    UCT_CCBUF_SEAL_CHUNK    = 3 << 16
};


/* What is derived from a job key; the key itself is not kept */
typedef struct {
    uint8_t id[UCT_CCBUF_KEY_ID_SIZE];
    uint8_t root[UCT_CCBUF_SECRET_SIZE];
    uint8_t control[UCT_CCBUF_SECRET_SIZE];
} uct_ccbuf_job_key_t;


/* One end of a connection, as the key schedule sees it */
typedef struct {
    uint64_t iface, conn;
    uint8_t random[UCT_CCBUF_RANDOM_SIZE];
} UCS_S_PACKED uct_ccbuf_party_t;


/* One direction of a connection */
typedef struct {
    uint64_t counter; /* Sender: the next. Receiver: past the highest seen. */
    uint64_t limit; /* Sender: how far the counter goes under one key */
    uint64_t epoch; /* Of the key in aead */
    int is_live; /* Has a secret. A forked child finds it zero. */
    uct_ccbuf_aead_t aead;
    uint8_t secret[UCT_CCBUF_SECRET_SIZE];
} uct_ccbuf_stream_t;


int uct_ccbuf_job_key_derive(const uint8_t *key, uct_ccbuf_job_key_t *job);


/* Sets the key's id and the MAC */
int uct_ccbuf_control_sign(const uct_ccbuf_job_key_t *job,
                           uct_ccbuf_signed_control_t *datagram);


int uct_ccbuf_control_verify(const uct_ccbuf_job_key_t *job,
                             const uct_ccbuf_signed_control_t *datagram);


/* job is the sender's. limit is in bytes under one key. */
ucs_status_t uct_ccbuf_stream_init(uct_ccbuf_stream_t *stream,
                                   const uct_ccbuf_job_key_t *job,
                                   uct_ccbuf_transport_t transport,
                                   uct_ccbuf_cipher_t cipher,
                                   const uct_ccbuf_party_t *sender,
                                   const uct_ccbuf_party_t *receiver,
                                   uint64_t limit);


/* Wipes it. Harmless on one that is all zeros. */
void uct_ccbuf_stream_cleanup(uct_ccbuf_stream_t *stream);


/*
 * Takes the counter for a message of this length. It also renews the key if
 * that is due, so that sealing allocates nothing, and can be cut short by a
 * fault.
 */
uint64_t uct_ccbuf_stream_reserve(uct_ccbuf_stream_t *stream, size_t length);


/* seal gets the counter and the tag. After a failure the output is all zeros.
 */
int uct_ccbuf_stream_seal(uct_ccbuf_stream_t *stream, uint64_t counter,
                          uint32_t context, const uct_ccbuf_text_t *text,
                          void *seal);


/* Refuses, too, a counter more than max_age behind those that it has seen */
int uct_ccbuf_stream_open(uct_ccbuf_stream_t *stream, uint32_t context,
                          const uct_ccbuf_text_t *text, const void *seal,
                          uint64_t max_age);


static inline size_t uct_ccbuf_seal_size(uct_ccbuf_cipher_t cipher)
{
    return sizeof(uint64_t) + uct_ccbuf_cipher_tag_size(cipher);
}

#endif
