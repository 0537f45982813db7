/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What every libFuzzer target uses: a reader of the input, and a check. Past
 * its end the input reads as zeros, and the targets make zero the valid choice,
 * so that they get far with no corpus.
 */

#ifndef FUZZ_H_
#define FUZZ_H_

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(_condition) \
    ((_condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #_condition))

typedef struct {
    const uint8_t *data;
    size_t left;
} input_t;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

__attribute__((noreturn)) static inline void
fuzz_fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: does not hold: %s\n", file, line, condition);
    abort();
}

static inline void take_bytes(input_t *input, void *dest, size_t length)
{
    size_t count = (length < input->left) ? length : input->left;

    memset(dest, 0, length);
    memcpy(dest, input->data, count);
    input->data += count;
    input->left -= count;
}

/* A number of up to 8 bytes */
static inline uint64_t take(input_t *input, size_t size)
{
    uint64_t value = 0;

    take_bytes(input, &value, size);
    return value;
}

/* Change up to three of the first 256 bytes of something that was valid */
static inline void take_damage(input_t *input, void *data, size_t length)
{
    unsigned count;
    size_t offset;

    for (count = take(input, 1) % 4; count > 0; --count) {
        offset = take(input, 1) % length;
        ((uint8_t *)data)[offset] ^= take(input, 1);
    }
}

/* A copy with not a byte to spare, so that ASan sees any read beyond it */
static inline void *exact_copy(const void *data, size_t length)
{
    void *copy = malloc(length);

    REQUIRE(copy != NULL);
    return memcpy(copy, data, length);
}

#endif
