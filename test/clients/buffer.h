/* SPDX-License-Identifier: BSD-3-Clause */

/* Private host memory or the mock GPU's, registered with UCP, with known data
 */

#ifndef BUFFER_H_
#define BUFFER_H_

#include "ucp_peers.h"

typedef struct {
    char *address;
    size_t length;
    ucs_memory_type_t type;
    ucp_mem_h memh;
} buffer_t;

/* From "host" or "gpu"; UCS_MEMORY_TYPE_UNKNOWN for anything else */
ucs_memory_type_t buffer_parse_type(const char *name);

/* UCP is told the type only if is_declared, and must otherwise detect it */
void buffer_create(ucs_memory_type_t type, size_t length, int is_declared,
                   buffer_t *buffer);

void buffer_destroy(buffer_t *buffer);

uint8_t buffer_byte(size_t offset, unsigned label);

/* Writes length bytes that depend on their offset and the label, and clears the
 * rest of the buffer */
void buffer_fill(buffer_t *buffer, size_t length, unsigned label);

/* Fails unless the buffer is as buffer_fill() would leave it */
void buffer_expect(const char *what, const buffer_t *buffer, size_t length,
                   unsigned label);

#endif
