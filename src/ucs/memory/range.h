/* SPDX-License-Identifier: BSD-3-Clause */

/* The one bounds check, for ranges that a peer or a user may have chosen */

#ifndef UCS_CCBUF_RANGE_H_
#define UCS_CCBUF_RANGE_H_

#include <stdint.h>

/* No sum is formed, so no input can overflow it */
static inline int ucs_range_contains(uint64_t base, uint64_t size,
                                     uint64_t address, uint64_t length)
{
    return (length <= size) && ((address - base) <= (size - length));
}

#endif
