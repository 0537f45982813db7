/* SPDX-License-Identifier: BSD-3-Clause */

#include "mpi_check.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CLEAR_BYTE 0xee

void job_fail(const char *format, ...)
{
    char message[256];
    va_list args;

    va_start(args, format);
    vsnprintf(message, sizeof(message), format, args);
    va_end(args);

    fprintf(stderr, "mpi_check: rank %d: %s\n", job.rank, message);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    abort();
}

void expect_value(const char *what, int64_t actual, int64_t expected)
{
    if (actual != expected) {
        job_fail("%s is %" PRId64 ", expected %" PRId64, what, actual,
                 expected);
    }
}

void *data_alloc(size_t length)
{
    void *buffer = malloc(length);

    if (buffer == NULL) {
        job_fail("cannot allocate %zu bytes", length);
    }

    data_clear(buffer, length);
    return buffer;
}

void data_clear(void *buffer, size_t length)
{
    memset(buffer, CLEAR_BYTE, length);
}

void data_expect_clear(const char *what, const void *buffer, size_t length)
{
    const uint8_t *bytes = buffer;
    size_t i;

    for (i = 0; i < length; ++i) {
        if (bytes[i] != CLEAR_BYTE) {
            job_fail("%s: byte %zu was overwritten", what, i);
        }
    }
}

/* No two words of a message are alike, so a misplaced chunk shows */
static uint64_t data_word(size_t offset, int sender, size_t label)
{
    uint64_t word = (offset + (label << 32) + ((uint64_t)(sender + 1) << 24)) *
                    UINT64_C(0x9e3779b97f4a7c15);

    return word ^ (word >> 32);
}

void data_fill(void *buffer, size_t length, int sender, size_t label)
{
    size_t offset;
    uint64_t word;

    for (offset = 0; offset + sizeof(word) <= length; offset += sizeof(word)) {
        word = data_word(offset, sender, label);
        memcpy((char *)buffer + offset, &word, sizeof(word));
    }

    word = data_word(offset, sender, label);
    memcpy((char *)buffer + offset, &word, length - offset);
}

void data_expect(const char *what, const void *buffer, size_t length,
                 int sender, size_t label)
{
    size_t offset;
    uint64_t word;

    for (offset = 0; offset + sizeof(word) <= length; offset += sizeof(word)) {
        memcpy(&word, (const char *)buffer + offset, sizeof(word));
        if (word != data_word(offset, sender, label)) {
            goto err;
        }
    }

    word = data_word(offset, sender, label);
    if (memcmp((const char *)buffer + offset, &word, length - offset) != 0) {
        goto err;
    }

    if (sender != job.rank) {
        job.received += length;
    }
    return;

err:
    job_fail("%s: %zu bytes from rank %d are wrong at offset %zu", what, length,
             sender, offset);
}

void data_expect_blocks(const char *what, const char *blocks, size_t length,
                        size_t label)
{
    int rank;

    for (rank = 0; rank < job.size; ++rank) {
        data_expect(what, blocks + (rank * length), length, rank, label);
    }
}
