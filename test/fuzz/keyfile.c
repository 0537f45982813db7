/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The key file. An input is read as a file, and also as a recipe for a valid
 * one, which must give its keys back and is then damaged.
 */

#include "fuzz.h"

#include <uct/ib/ccbuf/crypto/keyfile.h>

#include <openssl/evp.h>
#include <strings.h>

#define KEY_SIZE UCT_CCBUF_JOB_KEY_SIZE

typedef struct {
    uint8_t bytes[UCT_CCBUF_MAX_KEYFILE];
    size_t length;
    enum {
        PLAIN,
        UTF8,
        UTF16_LE,
        UTF16_BE,
        ENCODINGS
    } encoding;
} text_t;

enum {
    HEX,
    UPPER_HEX,
    PREFIXED_HEX,
    BASE64,
    BARE_URL_BASE64,
    SPELLINGS
};

static void append(text_t *text, const char *string)
{
    for (; *string != '\0'; ++string) {
        text->bytes[text->length + (text->encoding == UTF16_BE)] = *string;
        text->length += (text->encoding >= UTF16_LE) ? 2 : 1;
    }
}

/* Returns whether the line must be accepted */
static int append_key(text_t *text, const uint8_t *key, unsigned spelling)
{
    static const uint8_t zeros[KEY_SIZE];
    char word[(2 * KEY_SIZE) + 1];
    size_t i;
    char *c;

    if (spelling >= BASE64) {
        EVP_EncodeBlock((uint8_t *)word, key, KEY_SIZE);
    } else {
        for (i = 0; i < KEY_SIZE; ++i) {
            snprintf(word + (2 * i), 3, (spelling == HEX) ? "%02x" : "%02X",
                     key[i]);
        }
    }

    while ((spelling == BARE_URL_BASE64) &&
           ((c = strpbrk(word, "+/=")) != NULL)) {
        *c = "-_"[(*c == '/') + (2 * (*c == '='))];
    }

    append(text, (spelling == PREFIXED_HEX) ? "0x" : "");
    append(text, word);

    /* Base64 that could be hex is taken for a hex key that was cut short */
    c = word + ((strncasecmp(word, "0x", 2) == 0) ? 2 : 0);
    return (memcmp(key, zeros, KEY_SIZE) != 0) &&
           ((spelling < BASE64) ||
            (c[strspn(c, "0123456789abcdefABCDEF")] != '\0'));
}

/* The fault is our own words and small numbers, so no run of a key fits in */
static void check_fault(const uct_ccbuf_keyfile_t *file)
{
    const char *word = file->fault;
    size_t count;

    REQUIRE(memchr(word, '\0', sizeof(file->fault)) != NULL);
    REQUIRE((*word != '\0') && (file->count == 0));
    for (; *word != '\0'; word += count + (word[count] == ' ')) {
        count = strcspn(word, " ");
        REQUIRE(count <= strlen("characters,"));
        REQUIRE(strspn(word, "abcdefghijklmnopqrstuvwxyz0123456789(),:;") ==
                count);
    }
}

static int parse(const uint8_t *data, size_t length, uct_ccbuf_keyfile_t *file)
{
    uint8_t *copy = exact_copy(data, length);
    int is_valid;

    memset(file, 0xff, sizeof(*file));
    is_valid = uct_ccbuf_keyfile_parse(copy, length, file);
    free(copy);

    if (!is_valid) {
        check_fault(file);
    } else if (length == KEY_SIZE) {
        REQUIRE((file->count == 1) && !memcmp(file->keys, data, KEY_SIZE));
    } else {
        /* No spelling has more than 6 bits in a byte */
        REQUIRE((file->count > 0) && (file->count <= UCT_CCBUF_MAX_JOB_KEYS));
        REQUIRE((6 * length) >= (8ul * KEY_SIZE * file->count));
        REQUIRE(length <= UCT_CCBUF_MAX_KEYFILE);
    }

    return is_valid;
}

static void check_round_trip(input_t *input)
{
    static const char *const marks[]  = {"", "\xef\xbb\xbf", "\xff\xfe",
                                         "\xfe\xff"};
    static const char *const starts[] = {"", " \t", "\n", "# old key\r\n"};
    static const char *const ends[]   = {"\n", "\r\n", "\r", " # new\n"};
    uint8_t keys[UCT_CCBUF_MAX_JOB_KEYS + 1][KEY_SIZE];
    text_t text    = {.encoding = take(input, 1) % ENCODINGS};
    unsigned count = 1 + (take(input, 1) % (UCT_CCBUF_MAX_JOB_KEYS + 1));
    int is_valid   = count <= UCT_CCBUF_MAX_JOB_KEYS;
    input_t damage = *input;
    uct_ccbuf_keyfile_t file;
    unsigned i, style;

    text.length = strlen(marks[text.encoding]);
    memcpy(text.bytes, marks[text.encoding], text.length);
    for (i = 0; i < count; ++i) {
        style = take(input, 1);
        take_bytes(input, keys[i], KEY_SIZE);
        append(&text, starts[style % 4]);
        keys[i][0] ^= 0xff;
        is_valid &= append_key(&text, keys[i], (style / 32) % SPELLINGS);
        if (((i + 1) < count) || (style & 16)) {
            append(&text, ends[(style / 4) % 4]);
        }
    }

    REQUIRE(parse(text.bytes, text.length, &file) == is_valid);
    if (is_valid) {
        REQUIRE(file.count == count);
        REQUIRE(memcmp(file.keys, keys, (size_t)count * KEY_SIZE) == 0);
    }

    take_damage(&damage, text.bytes, text.length);
    parse(text.bytes, text.length - (take(&damage, 1) % KEY_SIZE), &file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    input_t input = {data, size};
    uct_ccbuf_keyfile_t file;

    parse(data, size, &file);
    check_round_trip(&input);
    return 0;
}
