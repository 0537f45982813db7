/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The ranges that peers may ask this process's CPU to read or write, each under
 * a random token. Once ucs_region_remove() returns, no access to the range is
 * running and none can start. The same holds for any part of a range from the
 * moment that the process unmaps it, whatever is mapped there later. All calls
 * are thread safe.
 */

#ifndef UCS_CCBUF_REGION_H_
#define UCS_CCBUF_REGION_H_

#include "guard.h"
#include "range.h"

#include <ucs/type/status.h>

#include <stddef.h>
#include <stdint.h>

/* These values travel in packed keys */
enum {
    UCS_REGION_PUT    = 1,
    UCS_REGION_GET    = 2,
    UCS_REGION_ATOMIC = 4,
    UCS_REGION_ALL    = 7
};


/* These values travel in replies */
typedef enum {
    UCS_REGION_OK,
    UCS_REGION_BAD_TOKEN,
    UCS_REGION_BAD_RANGE,
    UCS_REGION_BAD_RIGHTS,
    UCS_REGION_BAD_ALIGNMENT,
    UCS_REGION_UNMAPPED,
    UCS_REGION_FAULT,
    UCS_REGION_COPY_FAILED /* By the GPU */
} ucs_region_result_t;


typedef struct {
    uint64_t token;
    uint64_t address;
    uint64_t length;
    uint32_t rights;
} ucs_region_t;


typedef struct ucs_region_table ucs_region_table_t;


ucs_status_t ucs_region_table_create(ucs_region_table_t **table_p);


/* Its ranges end when the GPU's driver frees them. malloc() and free() never
 * wait for its lock, so an access may call them. */
ucs_status_t ucs_region_table_create_for_gpu(ucs_region_table_t **table_p);


void ucs_region_table_destroy(ucs_region_table_t *table);


/* Give the region its token and list a copy of it */
ucs_status_t ucs_region_add(ucs_region_table_t *table, ucs_region_t *region);


void ucs_region_remove(ucs_region_table_t *table, const ucs_region_t *region);


/* Check an access, and if it is allowed have func make it, under the rules of
 * guard.h */
ucs_region_result_t ucs_region_access(ucs_region_table_t *table, uint64_t token,
                                      uint64_t address, uint64_t length,
                                      unsigned right, ucs_guard_func_t func,
                                      void *arg);


const char *ucs_region_result_string(ucs_region_result_t result);


/* An atomic's length is its width, a power of two */
static inline ucs_region_result_t
ucs_region_check(const ucs_region_t *region, uint64_t address, uint64_t length,
                 unsigned right)
{
    if (!(region->rights & right)) {
        return UCS_REGION_BAD_RIGHTS;
    }

    if (!ucs_range_contains(region->address, region->length, address, length)) {
        return UCS_REGION_BAD_RANGE;
    }

    if ((right == UCS_REGION_ATOMIC) && ((address & (length - 1)) != 0)) {
        return UCS_REGION_BAD_ALIGNMENT;
    }

    return UCS_REGION_OK;
}

#endif
