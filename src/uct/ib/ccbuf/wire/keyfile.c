/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "keyfile.h"

#include <ucs/sys/compiler_def.h>

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define UCT_CCBUF_HEX_LENGTH    64
#define UCT_CCBUF_BASE64_LENGTH 43 /* Without its one byte of padding */


static int UCS_F_PRINTF(2, 3) uct_ccbuf_keyfile_fail(uct_ccbuf_keyfile_t *file,
                                                     const char *format, ...)
{
    va_list ap;

    va_start(ap, format);
    vsnprintf(file->fault, sizeof(file->fault), format, ap);
    va_end(ap);
    file->count = 0;
    return 0;
}

static int uct_ccbuf_keyfile_is_line_end(uint8_t c)
{
    return (c == '\n') || (c == '\r');
}

static int uct_ccbuf_keyfile_is_blank(uint8_t c)
{
    return (c == ' ') || (c == '\t');
}

/* Where a file's characters lie: from start on, one in every step bytes */
typedef struct {
    size_t start, step;
} uct_ccbuf_encoding_t;

static uct_ccbuf_encoding_t
uct_ccbuf_keyfile_encoding(const uint8_t *data, size_t length)
{
    if ((length >= 3) && (memcmp(data, "\xef\xbb\xbf", 3) == 0)) {
        return (uct_ccbuf_encoding_t){3, 1};
    }

    if ((length >= 2) && ((length % 2) == 0)) {
        if (memcmp(data, "\xff\xfe", 2) == 0) {
            return (uct_ccbuf_encoding_t){2, 2};
        }

        if (memcmp(data, "\xfe\xff", 2) == 0) {
            return (uct_ccbuf_encoding_t){3, 2};
        }
    }

    return (uct_ccbuf_encoding_t){0, 1};
}

/* A UTF-16 unit that is not ASCII reads as a byte that is not either */
static uint8_t uct_ccbuf_keyfile_char(const uint8_t *data,
                                      uct_ccbuf_encoding_t encoding,
                                      size_t index)
{
    return ((encoding.step == 2) && (data[index ^ 1] != 0)) ? 0xff :
                                                              data[index];
}

static int uct_ccbuf_keyfile_is_ascii(const uint8_t *data, size_t length,
                                      uct_ccbuf_encoding_t encoding)
{
    size_t i;
    uint8_t c;

    for (i = encoding.start; i < length; i += encoding.step) {
        c = uct_ccbuf_keyfile_char(data, encoding, i);
        if (((c < ' ') || (c > '~')) && !uct_ccbuf_keyfile_is_blank(c) &&
            !uct_ccbuf_keyfile_is_line_end(c)) {
            return 0;
        }
    }

    return 1;
}

static int uct_ccbuf_keyfile_is_hex(const uint8_t *text, size_t length)
{
    size_t i;

    for (i = 0; (i < length) && (OPENSSL_hexchar2int(text[i]) >= 0); ++i) {
    }

    return i == length;
}

/* Either alphabet. Returns whether it is the one spelling of a key. */
static int uct_ccbuf_keyfile_base64(const uint8_t *text, uint8_t *key)
{
    uint8_t padded[UCT_CCBUF_BASE64_LENGTH + 1], again[sizeof(padded) + 1];
    uint8_t bytes[UCT_CCBUF_JOB_KEY_SIZE + 1];
    int is_valid;
    size_t i;

    for (i = 0; i < UCT_CCBUF_BASE64_LENGTH; ++i) {
        padded[i] = (text[i] == '-') ? '+' : (text[i] == '_') ? '/' : text[i];
    }

    padded[i] = '=';
    is_valid  = (EVP_DecodeBlock(bytes, padded, sizeof(padded)) >=
                UCT_CCBUF_JOB_KEY_SIZE) &&
               (EVP_EncodeBlock(again, bytes, UCT_CCBUF_JOB_KEY_SIZE) ==
                sizeof(padded)) &&
               (CRYPTO_memcmp(again, padded, sizeof(padded)) == 0);
    if (is_valid) {
        memcpy(key, bytes, UCT_CCBUF_JOB_KEY_SIZE);
    }

    OPENSSL_cleanse(padded, sizeof(padded));
    OPENSSL_cleanse(again, sizeof(again));
    OPENSSL_cleanse(bytes, sizeof(bytes));
    return is_valid;
}

static int uct_ccbuf_keyfile_key(const uint8_t *text, size_t length,
                                 unsigned line, uct_ccbuf_keyfile_t *file)
{
    size_t prefix, i;
    uint8_t *key;

    if (file->count == UCT_CCBUF_MAX_JOB_KEYS) {
        return uct_ccbuf_keyfile_fail(file, "it has more than %d keys",
                                      UCT_CCBUF_MAX_JOB_KEYS);
    }

    key    = file->keys[file->count++];
    prefix = ((length > 2) && (text[0] == '0') && ((text[1] | 0x20) == 'x')) ?
                     2 :
                     0;
    if (uct_ccbuf_keyfile_is_hex(text + prefix, length - prefix)) {
        text += prefix;
        length -= prefix;
        if (length != UCT_CCBUF_HEX_LENGTH) {
            return uct_ccbuf_keyfile_fail(file,
                                          "line %u is too %s: it has %zu hex "
                                          "digits, and a key has %d",
                                          line,
                                          (length < UCT_CCBUF_HEX_LENGTH) ?
                                                  "short" :
                                                  "long",
                                          length, UCT_CCBUF_HEX_LENGTH);
        }

        for (i = 0; i < UCT_CCBUF_JOB_KEY_SIZE; ++i) {
            key[i] = (OPENSSL_hexchar2int(text[2 * i]) * 16) +
                     OPENSSL_hexchar2int(text[(2 * i) + 1]);
        }

        return 1;
    }

    if (((length - (text[length - 1] == '=')) == UCT_CCBUF_BASE64_LENGTH) &&
        uct_ccbuf_keyfile_base64(text, key)) {
        return 1;
    }

    return uct_ccbuf_keyfile_fail(file,
                                  "line %u, of %zu characters, is %s: a key is "
                                  "%d hex digits or %d of base64",
                                  line, length,
                                  (length < UCT_CCBUF_BASE64_LENGTH) ?
                                          "too short" :
                                          "not a key",
                                  UCT_CCBUF_HEX_LENGTH,
                                  UCT_CCBUF_BASE64_LENGTH + 1);
}

/* As a file is that was sized and never filled */
static int uct_ccbuf_keyfile_is_blank_key(const uint8_t *key)
{
    static const uint8_t zeros[UCT_CCBUF_JOB_KEY_SIZE] = {0};

    return CRYPTO_memcmp(key, zeros, sizeof(zeros)) == 0;
}

static int uct_ccbuf_keyfile_text(const uint8_t *text, size_t length,
                                  uct_ccbuf_keyfile_t *file)
{
    size_t next = 0;
    size_t start, end;
    unsigned line;

    for (line = 1; next < length; ++line) {
        for (start = next;
             (next < length) && !uct_ccbuf_keyfile_is_line_end(text[next]);
             ++next) {
        }

        for (end = start; (end < next) && (text[end] != '#'); ++end) {
        }

        for (; (start < end) && uct_ccbuf_keyfile_is_blank(text[start]);
             ++start) {
        }

        for (; (start < end) && uct_ccbuf_keyfile_is_blank(text[end - 1]);
             --end) {
        }

        if ((start < end) &&
            !uct_ccbuf_keyfile_key(text + start, end - start, line, file)) {
            return 0;
        }

        next += 1 + (((next + 1) < length) && (text[next] == '\r') &&
                     (text[next + 1] == '\n'));
    }

    return (file->count > 0) ||
           uct_ccbuf_keyfile_fail(file, "it is empty, or holds no key");
}

/* A comment, or a key's length of printable characters, among other bytes */
static int uct_ccbuf_keyfile_has_text(const uint8_t *data, size_t length)
{
    size_t run = 0;
    size_t i;

    for (i = 0; i < length; ++i) {
        run = ((data[i] >= ' ') && (data[i] <= '~')) ? (run + 1) : 0;
        if ((data[i] == '#') || (run == UCT_CCBUF_BASE64_LENGTH)) {
            return 1;
        }
    }

    return 0;
}

static int uct_ccbuf_keyfile_decode(uint8_t *data, size_t length,
                                    uct_ccbuf_keyfile_t *file)
{
    uct_ccbuf_encoding_t encoding = uct_ccbuf_keyfile_encoding(data, length);
    size_t count                  = 0;
    int is_ascii;
    size_t i;

    file->count = 0;
    if (length > UCT_CCBUF_MAX_KEYFILE) {
        return uct_ccbuf_keyfile_fail(file,
                                      "it is too long: the limit is %d bytes",
                                      UCT_CCBUF_MAX_KEYFILE);
    }

    /* Random bytes are all printable once in 10^13 keys */
    is_ascii = uct_ccbuf_keyfile_is_ascii(data, length, encoding);
    if (length == UCT_CCBUF_JOB_KEY_SIZE) {
        if (is_ascii) {
            return uct_ccbuf_keyfile_fail(
                    file, "it is ambiguous: 32 bytes of text may be a raw key, "
                          "but more likely a passphrase or half a key; write "
                          "the key as 64 hex digits");
        }

        memcpy(file->keys[file->count++], data, length);
        return 1;
    }

    /* Anything longer may be text with a comment in another script */
    if (!is_ascii && (length < UCT_CCBUF_BASE64_LENGTH)) {
        return uct_ccbuf_keyfile_fail(file,
                                      "it is too %s: it has %zu bytes, and a "
                                      "raw key has exactly %d, with no newline",
                                      (length < UCT_CCBUF_JOB_KEY_SIZE) ?
                                              "short" :
                                              "long",
                                      length, UCT_CCBUF_JOB_KEY_SIZE);
    }

    for (i = encoding.start; i < length; i += encoding.step) {
        data[count++] = uct_ccbuf_keyfile_char(data, encoding, i);
    }

    if (uct_ccbuf_keyfile_text(data, count, file)) {
        return 1;
    }

    if (!is_ascii && (encoding.start == 0) &&
        !uct_ccbuf_keyfile_has_text(data, count)) {
        uct_ccbuf_keyfile_fail(file,
                               "it is too long for a raw key (%zu bytes, not "
                               "%d), and is not hex or base64 text either",
                               length, UCT_CCBUF_JOB_KEY_SIZE);
    }

    return 0;
}

int uct_ccbuf_keyfile_parse(uint8_t *data, size_t length,
                            uct_ccbuf_keyfile_t *file)
{
    unsigned i;

    if (!uct_ccbuf_keyfile_decode(data, length, file)) {
        return 0;
    }

    for (i = 0; i < file->count; ++i) {
        if (uct_ccbuf_keyfile_is_blank_key(file->keys[i])) {
            return uct_ccbuf_keyfile_fail(
                    file, "key %u is all zeros, which is no secret", i + 1);
        }
    }

    return 1;
}
