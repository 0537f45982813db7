/* SPDX-License-Identifier: BSD-3-Clause */

#include "buffer.h"

#include "mockgpu/device.h"

#include <stdlib.h>
#include <string.h>

#define CLEAR_BYTE 0xee

ucs_memory_type_t buffer_parse_type(const char *name)
{
    if (strcmp(name, "host") == 0) {
        return UCS_MEMORY_TYPE_HOST;
    }

    return (strcmp(name, "gpu") == 0) ? UCS_MEMORY_TYPE_CUDA :
                                        UCS_MEMORY_TYPE_UNKNOWN;
}

static void *allocate(ucs_memory_type_t type, size_t length)
{
    void *address = (type == UCS_MEMORY_TYPE_HOST) ? malloc(length) :
                                                     mockgpu_alloc(length);

    if (address == NULL) {
        pair_fail("cannot allocate %zu bytes", length);
    }

    return address;
}

void buffer_create(ucs_memory_type_t type, size_t length, int is_declared,
                   buffer_t *buffer)
{
    const ucp_mem_map_params_t params = {
            .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                          UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                          (is_declared ? UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE :
                                         0),
            .address     = allocate(type, length),
            .length      = length,
            .memory_type = type};

    buffer->address = params.address;
    buffer->length  = length;
    buffer->type    = type;
    buffer_fill(buffer, 0, 0);
    pair_check(ucp_mem_map(pair.context, &params, &buffer->memh));
}

void buffer_destroy(buffer_t *buffer)
{
    pair_check(ucp_mem_unmap(pair.context, buffer->memh));
    if (buffer->type == UCS_MEMORY_TYPE_HOST) {
        free(buffer->address);
    }
}

/* It has no period, so a misplaced fragment shows */
uint8_t buffer_byte(size_t offset, unsigned label)
{
    const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t word      = (offset + ((uint64_t)label << 32)) * odd;

    return ((word ^ (word >> 32)) * odd) >> 56;
}

static uint8_t *
make_image(const buffer_t *buffer, size_t length, unsigned label)
{
    uint8_t *image = allocate(UCS_MEMORY_TYPE_HOST, buffer->length);
    size_t i;

    memset(image, CLEAR_BYTE, buffer->length);
    for (i = 0; i < length; ++i) {
        image[i] = buffer_byte(i, label);
    }

    return image;
}

void buffer_fill(buffer_t *buffer, size_t length, unsigned label)
{
    uint8_t *image = make_image(buffer, length, label);

    mockgpu_copy(buffer->address, image, buffer->length);
    free(image);
}

void buffer_expect(const char *what, const buffer_t *buffer, size_t length,
                   unsigned label)
{
    uint8_t *expected = make_image(buffer, length, label);
    uint8_t *actual   = allocate(UCS_MEMORY_TYPE_HOST, buffer->length);
    size_t i          = 0;

    mockgpu_copy(actual, buffer->address, buffer->length);
    if (memcmp(actual, expected, buffer->length) != 0) {
        while (actual[i] == expected[i]) {
            ++i;
        }

        pair_fail("%s of %zu bytes: byte %zu is wrong", what, length, i);
    }

    __atomic_fetch_add(&pair.checked, length, __ATOMIC_RELAXED);
    free(actual);
    free(expected);
}
