/* SPDX-License-Identifier: BSD-3-Clause */

/* Packed remote keys, and the accesses that they allow, against a wide model */

#include "fuzz.h"

#include <uct/ib/ccbuf/wire/address.h>
#include <uct/ib/ccbuf/wire/rkey.h>

typedef unsigned __int128 wide_t;

static ucs_region_result_t
model(const ucs_region_t *region, wide_t address, wide_t length, unsigned right)
{
    if ((region->rights & right) == 0) {
        return UCS_REGION_BAD_RIGHTS;
    }

    if ((address < region->address) ||
        ((address + length) > ((wide_t)region->address + region->length))) {
        return UCS_REGION_BAD_RANGE;
    }

    return ((right == UCS_REGION_ATOMIC) && ((address % length) != 0)) ?
                   UCS_REGION_BAD_ALIGNMENT :
                   UCS_REGION_OK;
}

/* Anything at all, or close to one of two edges */
static uint64_t take_near(input_t *input, uint64_t low, uint64_t high)
{
    unsigned choice = take(input, 1) % 3;

    return (choice == 2) ? take(input, 8) :
                           ((choice ? high : low) + take(input, 1) - 128);
}

static void check_access(input_t *input, const ucs_region_t *region)
{
    uint64_t end     = region->address + region->length;
    unsigned right   = 1u << (take(input, 1) % 3);
    uint64_t address = take_near(input, region->address, end);
    uint64_t length  = (right == UCS_REGION_ATOMIC) ?
                               (4u << (take(input, 1) % 2)) :
                               take_near(input, 0, end - address);

    REQUIRE(ucs_region_check(region, address, length, right) ==
            model(region, address, length, right));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    input_t input = {data, size};
    uct_ccbuf_packed_rkey_t packed, again;
    uct_ccbuf_rkey_t key;
    int is_ours, is_valid;
    void *bytes;

    take_bytes(&input, &packed, sizeof(packed));
    packed.version ^= UCT_CCBUF_WIRE_VERSION;
    is_ours = packed.version == UCT_CCBUF_WIRE_VERSION;

    /* Of another version's key only the first byte is sure to exist */
    bytes    = exact_copy(&packed, is_ours ? sizeof(packed) : 1);
    is_valid = uct_ccbuf_rkey_unpack(bytes, &key) == NULL;
    free(bytes);

    REQUIRE(is_valid ==
            (is_ours && (packed.mem_class < UCT_CCBUF_MEM_LAST) &&
             (packed.rights <= UCS_REGION_ALL) && (packed.reserved == 0) &&
             (((wide_t)packed.address + packed.length) <= UINT64_MAX)));
    if (!is_valid) {
        return 0;
    }

    uct_ccbuf_rkey_pack(&key, &again);
    REQUIRE(memcmp(&again, &packed, sizeof(packed)) == 0);
    while (input.left > 0) {
        check_access(&input, &key.region);
    }

    return 0;
}
