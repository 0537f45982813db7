/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * AES-256-GCM from intel-ipsec-mb, which is optional. It takes one call for a
 * message where OpenSSL takes four, and less than half the time for a short
 * one. It also leaves the key schedule in memory of our choice.
 */

#ifndef UCT_CCBUF_IPSEC_MB_H_
#define UCT_CCBUF_IPSEC_MB_H_

#include <stdint.h>

/* Room for the library's two structures; configure checks that they fit */
#define UCT_CCBUF_GCM_SCHEDULE_SIZE 1408
#define UCT_CCBUF_GCM_STATE_SIZE    128

struct gcm_key_data;
struct gcm_context_data;


/* It writes the tag in both directions, and does nothing at all if a pointer
 * that it needs is NULL */
typedef void (*uct_ccbuf_gcm_func_t)(const struct gcm_key_data *schedule,
                                     struct gcm_context_data *state,
                                     uint8_t *output, const uint8_t *input,
                                     uint64_t length, const uint8_t *nonce,
                                     const uint8_t *header,
                                     uint64_t header_length, uint8_t *tag,
                                     uint64_t tag_length);


typedef struct {
    uct_ccbuf_gcm_func_t encrypt, decrypt;
    void (*expand_key)(const void *key, struct gcm_key_data *schedule);
} uct_ccbuf_gcm_calls_t;


/*
 * The calls that suit this processor, or NULL if OpenSSL is to be used. That is
 * also so wherever OpenSSL's configuration asks for FIPS or for another
 * provider.
 */
const uct_ccbuf_gcm_calls_t *uct_ccbuf_ipsec_mb_calls(void);

#endif
