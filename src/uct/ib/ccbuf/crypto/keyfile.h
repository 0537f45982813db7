/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The contents of a key file: one key of 32 raw bytes, or text with one key a
 * line, in hex or base64. Text may have blank lines and comments, any line
 * ends, and a UTF-8 or UTF-16 byte-order mark. Nothing doubtful is taken for a
 * key.
 */

#ifndef UCT_CCBUF_KEYFILE_H_
#define UCT_CCBUF_KEYFILE_H_

#include <stddef.h>
#include <stdint.h>

#define UCT_CCBUF_JOB_KEY_SIZE 32
#define UCT_CCBUF_MAX_JOB_KEYS 16
#define UCT_CCBUF_MAX_KEYFILE  8192


typedef struct {
    uint8_t keys[UCT_CCBUF_MAX_JOB_KEYS][UCT_CCBUF_JOB_KEY_SIZE];
    unsigned count;
    char fault[160]; /* Never quotes the file */
} uct_ccbuf_keyfile_t;


/* Returns 0, with the fault, if the file is not valid. data is overwritten. */
int uct_ccbuf_keyfile_parse(uint8_t *data, size_t length,
                            uct_ccbuf_keyfile_t *file);

#endif
