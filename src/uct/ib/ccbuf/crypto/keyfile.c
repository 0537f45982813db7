/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "keyfile.h"

#include <ucs/sys/compiler_def.h>

#include <iconv.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define UCT_CCBUF_HEX_LENGTH    64
#define UCT_CCBUF_BASE64_LENGTH 43 /* Without its one byte of padding */
#define UCT_CCBUF_NOT_ASCII     0xff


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

static int uct_ccbuf_keyfile_is_in_line(uint8_t c)
{
    return (c != '\n') && (c != '\r');
}

static int uct_ccbuf_keyfile_is_blank(uint8_t c)
{
    return (c == ' ') || (c == '\t');
}

static int uct_ccbuf_keyfile_is_text(uint8_t c)
{
    return ((c >= ' ') && (c <= '~')) || (c == '\t') || (c == '\n') ||
           (c == '\r');
}

static int uct_ccbuf_keyfile_is_hex(uint8_t c)
{
    return OPENSSL_hexchar2int(c) >= 0;
}

/* As strspn(), for text that may hold NULs */
static size_t uct_ccbuf_keyfile_span(const uint8_t *text, size_t length,
                                     int (*is_wanted)(uint8_t))
{
    size_t count = 0;

    while ((count < length) && is_wanted(text[count])) {
        ++count;
    }

    return count;
}

/*
 * Turns the UTF-16 after a byte-order mark into a byte for each unit, in place.
 * Only comments may hold more than ASCII, so surrogates need not be joined. The
 * target is WCHAR_T because glibc converts to any other through a buffer of its
 * own, which it frees with the keys still in it.
 */
static int
uct_ccbuf_keyfile_narrow(const char *charset, uint8_t *data, size_t *length_p)
{
    iconv_t converter = iconv_open("WCHAR_T", charset);
    size_t count      = (*length_p / 2) - 1;
    size_t in_left, out_left, i;
    char *in, *out;
    wchar_t wide;

    if ((intptr_t)converter == -1) {
        return 0;
    }

    for (i = 0; i < count; ++i) {
        in       = (char *)data + (2 * (i + 1));
        in_left  = 2;
        out      = (char *)&wide;
        out_left = sizeof(wide);
        iconv(converter, &in, &in_left, &out, &out_left);
        data[i] = ((out_left == 0) && (wide < 0x80)) ? wide :
                                                       UCT_CCBUF_NOT_ASCII;
    }

    OPENSSL_cleanse(&wide, sizeof(wide));
    iconv_close(converter);
    *length_p = count;
    return 1;
}

/* Leaves one byte for each character, and no byte-order mark */
static int uct_ccbuf_keyfile_decode_text(uint8_t *data, size_t *length_p)
{
    int may_be_utf16 = (*length_p >= 2) && ((*length_p % 2) == 0);

    if (may_be_utf16 && (memcmp(data, "\xff\xfe", 2) == 0)) {
        return uct_ccbuf_keyfile_narrow("UCS-2LE", data, length_p);
    }

    if (may_be_utf16 && (memcmp(data, "\xfe\xff", 2) == 0)) {
        return uct_ccbuf_keyfile_narrow("UCS-2BE", data, length_p);
    }

    if ((*length_p >= 3) && (memcmp(data, "\xef\xbb\xbf", 3) == 0)) {
        *length_p -= 3;
        memmove(data, data + 3, *length_p);
    }

    return 1;
}

static int uct_ccbuf_keyfile_hex(const uint8_t *text, uint8_t *key)
{
    char digits[UCT_CCBUF_HEX_LENGTH + 1] = "";
    int is_valid;

    memcpy(digits, text, UCT_CCBUF_HEX_LENGTH);
    is_valid = OPENSSL_hexstr2buf_ex(key, UCT_CCBUF_JOB_KEY_SIZE, NULL, digits,
                                     '\0');
    OPENSSL_cleanse(digits, sizeof(digits));
    return is_valid;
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

/* Adds the key that a line holds, without its blanks and its comment */
static int uct_ccbuf_keyfile_add(const uint8_t *text, size_t length,
                                 unsigned line, uct_ccbuf_keyfile_t *file)
{
    int has_prefix = (length > 2) && (strncasecmp((char *)text, "0x", 2) == 0);
    const uint8_t *hex = has_prefix ? (text + 2) : text;
    size_t digits      = length - (hex - text);
    uint8_t *key;

    if (file->count == UCT_CCBUF_MAX_JOB_KEYS) {
        return uct_ccbuf_keyfile_fail(file, "it has more than %d keys",
                                      UCT_CCBUF_MAX_JOB_KEYS);
    }

    key = file->keys[file->count++];
    if (uct_ccbuf_keyfile_span(hex, digits, uct_ccbuf_keyfile_is_hex) ==
        digits) {
        return ((digits == UCT_CCBUF_HEX_LENGTH) &&
                uct_ccbuf_keyfile_hex(hex, key)) ||
               uct_ccbuf_keyfile_fail(file,
                                      "line %u is too %s: it has %zu hex "
                                      "digits, and a key has %d",
                                      line,
                                      (digits < UCT_CCBUF_HEX_LENGTH) ?
                                              "short" :
                                              "long",
                                      digits, UCT_CCBUF_HEX_LENGTH);
    }

    return (((length - (text[length - 1] == '=')) == UCT_CCBUF_BASE64_LENGTH) &&
            uct_ccbuf_keyfile_base64(text, key)) ||
           uct_ccbuf_keyfile_fail(file,
                                  "line %u, of %zu characters, is %s: a key is "
                                  "%d hex digits or %d of base64",
                                  line, length,
                                  (length < UCT_CCBUF_BASE64_LENGTH) ?
                                          "too short" :
                                          "not a key",
                                  UCT_CCBUF_HEX_LENGTH,
                                  UCT_CCBUF_BASE64_LENGTH + 1);
}

/* size is that of the file, before it was decoded */
static int uct_ccbuf_keyfile_lines(const uint8_t *text, size_t length,
                                   size_t size, uct_ccbuf_keyfile_t *file)
{
    const uint8_t *end = text + length;
    const uint8_t *line_end, *comment;
    unsigned line;

    for (line = 1; text < end; ++line) {
        text += uct_ccbuf_keyfile_span(text, end - text,
                                       uct_ccbuf_keyfile_is_blank);
        line_end = text + uct_ccbuf_keyfile_span(text, end - text,
                                                 uct_ccbuf_keyfile_is_in_line);
        comment  = memchr(text, '#', line_end - text);
        length   = ((comment != NULL) ? comment : line_end) - text;
        while ((length > 0) && uct_ccbuf_keyfile_is_blank(text[length - 1])) {
            --length;
        }

        if (uct_ccbuf_keyfile_span(text, length, uct_ccbuf_keyfile_is_text) <
            length) {
            return uct_ccbuf_keyfile_fail(
                    file,
                    "line %u, of %zu characters, is not plain ascii text, and "
                    "the file is too long for a raw key (%zu bytes, not %d)",
                    line, length, size, UCT_CCBUF_JOB_KEY_SIZE);
        }

        if ((length > 0) && !uct_ccbuf_keyfile_add(text, length, line, file)) {
            return 0;
        }

        text = line_end + (line_end < end);
        text += (text < end) && (memcmp(line_end, "\r\n", 2) == 0);
    }

    return (file->count > 0) ||
           uct_ccbuf_keyfile_fail(file, "it is empty, or holds no key");
}

static int
uct_ccbuf_keyfile_decode(uint8_t *data, size_t size, uct_ccbuf_keyfile_t *file)
{
    size_t length = size;
    int is_text;

    file->count = 0;
    if (size > UCT_CCBUF_MAX_KEYFILE) {
        return uct_ccbuf_keyfile_fail(file,
                                      "it is too long: the limit is %d bytes",
                                      UCT_CCBUF_MAX_KEYFILE);
    }

    /* Before the text is decoded in place */
    if (size == UCT_CCBUF_JOB_KEY_SIZE) {
        memcpy(file->keys[file->count++], data, size);
    }

    if (!uct_ccbuf_keyfile_decode_text(data, &length)) {
        return uct_ccbuf_keyfile_fail(file, "iconv cannot decode its text: %m");
    }

    /* Random bytes are all printable once in 10^13 keys */
    is_text = uct_ccbuf_keyfile_span(data, length, uct_ccbuf_keyfile_is_text) ==
              length;
    if (size == UCT_CCBUF_JOB_KEY_SIZE) {
        return !is_text ||
               uct_ccbuf_keyfile_fail(
                       file,
                       "it is ambiguous: 32 bytes of text may be a raw key, "
                       "but more likely a passphrase or half a key; write "
                       "the key as 64 hex digits");
    }

    /* Anything longer may be text with a comment in another script */
    if (!is_text && (size < UCT_CCBUF_BASE64_LENGTH)) {
        return uct_ccbuf_keyfile_fail(file,
                                      "it is too %s: it has %zu bytes, and a "
                                      "raw key has exactly %d, with no newline",
                                      (size < UCT_CCBUF_JOB_KEY_SIZE) ?
                                              "short" :
                                              "long",
                                      size, UCT_CCBUF_JOB_KEY_SIZE);
    }

    return uct_ccbuf_keyfile_lines(data, length, size, file);
}

int uct_ccbuf_keyfile_parse(uint8_t *data, size_t length,
                            uct_ccbuf_keyfile_t *file)
{
    /* As a file is that was sized and never filled */
    static const uint8_t zeros[UCT_CCBUF_JOB_KEY_SIZE] = {0};
    unsigned i;

    if (!uct_ccbuf_keyfile_decode(data, length, file)) {
        return 0;
    }

    for (i = 0; i < file->count; ++i) {
        if (CRYPTO_memcmp(file->keys[i], zeros, sizeof(zeros)) == 0) {
            return uct_ccbuf_keyfile_fail(
                    file, "key %u is all zeros, which is no secret", i + 1);
        }
    }

    return 1;
}
