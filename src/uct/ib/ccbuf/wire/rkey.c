/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "rkey.h"
#include "address.h"

#include <string.h>


void uct_ccbuf_rkey_pack(const uct_ccbuf_rkey_t *key, void *buffer)
{
    uct_ccbuf_packed_rkey_t packed = {.version    = UCT_CCBUF_WIRE_VERSION,
                                      .mem_class  = key->mem_class,
                                      .rights     = key->region.rights,
                                      .rkey       = key->rkey,
                                      .token      = key->region.token,
                                      .address    = key->region.address,
                                      .length     = key->region.length,
                                      .nic_offset = key->nic_offset};

    memcpy(buffer, &packed, sizeof(packed));
}

const char *uct_ccbuf_rkey_unpack(const void *buffer, uct_ccbuf_rkey_t *key)
{
    uct_ccbuf_packed_rkey_t packed;

    /* Another version's key may be shorter than ours */
    if (*(const uint8_t *)buffer != UCT_CCBUF_WIRE_VERSION) {
        return "it is of another wire version";
    }

    memcpy(&packed, buffer, sizeof(packed));
    if ((packed.mem_class >= UCT_CCBUF_MEM_LAST) ||
        (packed.rights & ~UCS_REGION_ALL) || (packed.reserved != 0)) {
        return "it has unknown flags";
    }

    if (packed.length > (UINT64_MAX - packed.address)) {
        return "its range wraps around";
    }

    key->region.token   = packed.token;
    key->region.address = packed.address;
    key->region.length  = packed.length;
    key->region.rights  = packed.rights;
    key->nic_offset     = packed.nic_offset;
    key->rkey           = packed.rkey;
    key->mem_class      = packed.mem_class;
    return NULL;
}
