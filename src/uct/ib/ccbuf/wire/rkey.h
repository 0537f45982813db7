/* SPDX-License-Identifier: BSD-3-Clause */

/* A remote key, as it is packed and as it is held once unpacked */

#ifndef UCT_CCBUF_RKEY_H_
#define UCT_CCBUF_RKEY_H_

#include <ucs/memory/region.h>
#include <ucs/sys/compiler_def.h>

enum {
    UCT_CCBUF_RKEY_SHARED = 1 /* The NIC reaches the range, through rkey */
};


typedef struct {
    ucs_region_t region;
    uint64_t nic_offset; /* Add it to an address to get the one that rkey knows
                          */
    union {
        uint32_t rkey; /* If shared */
        uint32_t neighbourhood; /* If not: see base/prefer_cma.h */
    };
    int is_shared;
} uct_ccbuf_rkey_t;


typedef struct {
    uint8_t version;
    uint8_t flags;
    uint8_t rights;
    uint8_t reserved;
    uint32_t rkey;
    uint64_t token;
    uint64_t address;
    uint64_t length;
    uint64_t nic_offset;
} UCS_S_PACKED uct_ccbuf_packed_rkey_t;


void uct_ccbuf_rkey_pack(const uct_ccbuf_rkey_t *key, void *buffer);


/* NULL on success; otherwise what is wrong with the packed key */
const char *uct_ccbuf_rkey_unpack(const void *buffer, uct_ccbuf_rkey_t *key);

#endif
