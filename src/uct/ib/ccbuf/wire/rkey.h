/* SPDX-License-Identifier: BSD-3-Clause */

/* A remote key, as it is packed and as it is held once unpacked */

#ifndef UCT_CCBUF_RKEY_H_
#define UCT_CCBUF_RKEY_H_

#include <ucs/memory/region.h>
#include <ucs/sys/compiler_def.h>

/* These values travel in packed keys. Those whose atomics the NIC executes are
 * odd, and those that it reaches have one of the two low bits, so that a hot
 * path makes one test. */
typedef enum {
    /* Only its owner's CPU reaches it */
    UCT_CCBUF_MEM_PRIVATE,
    /* In a slab: the NIC reaches it, and the host sees it */
    UCT_CCBUF_MEM_SHARED,
    /* The user's own, and registered with a NIC that reaches private memory.
     * Another key to the same word may be private, so the CPU keeps its
     * atomics. */
    UCT_CCBUF_MEM_PINNED,
    /* On the NIC, which alone reaches it. Its address is a placeholder. */
    UCT_CCBUF_MEM_DEVICE,
    /* On a GPU. Its owner's CPU has it copied, and it takes no atomics. */
    UCT_CCBUF_MEM_GPU,
    UCT_CCBUF_MEM_LAST
} uct_ccbuf_mem_class_t;

#define UCT_CCBUF_MEM_NIC_BITS (UCT_CCBUF_MEM_SHARED | UCT_CCBUF_MEM_PINNED)


typedef struct {
    ucs_region_t region;
    uint64_t nic_offset; /* Add it to an address to get the one that rkey knows
                          */
    union {
        uint32_t rkey; /* If the NIC reaches it */
        uint32_t neighbourhood; /* If not: see base/prefer_cma.h */
    };
    uct_ccbuf_mem_class_t mem_class;
} uct_ccbuf_rkey_t;


typedef struct {
    uint8_t version;
    uint8_t mem_class;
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


/* Whether such an access goes to the owner's NIC, on a link that can do that */
static inline int
uct_ccbuf_rkey_nic_serves(const uct_ccbuf_rkey_t *key, unsigned right)
{
    return (right == UCS_REGION_ATOMIC) ?
                   (key->mem_class & UCT_CCBUF_MEM_SHARED) :
                   ((key->mem_class & UCT_CCBUF_MEM_NIC_BITS) != 0);
}

/* Whether it goes to the owner's CPU, as an access to host memory */
static inline int
uct_ccbuf_rkey_host_serves(const uct_ccbuf_rkey_t *key, unsigned right)
{
    return (right == UCS_REGION_ATOMIC) ?
                   !uct_ccbuf_rkey_nic_serves(key, right) :
                   (key->mem_class == UCT_CCBUF_MEM_PRIVATE);
}

static inline int uct_ccbuf_rkey_nic_reaches(const uct_ccbuf_rkey_t *key)
{
    return uct_ccbuf_rkey_nic_serves(key, UCS_REGION_PUT);
}

static inline int uct_ccbuf_rkey_cpu_reaches(const uct_ccbuf_rkey_t *key)
{
    return key->mem_class != UCT_CCBUF_MEM_DEVICE;
}

#endif
