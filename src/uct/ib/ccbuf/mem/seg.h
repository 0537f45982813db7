/* SPDX-License-Identifier: BSD-3-Clause */

/* Ranges of local memory, as an operation names them */

#ifndef UCT_CCBUF_SEG_H_
#define UCT_CCBUF_SEG_H_

#include <uct/ib/ccbuf/wire/rkey.h>

#include <stddef.h>
#include <stdint.h>

#define UCT_CCBUF_MAX_IOV 8


/* With only an address and a length, it is private memory */
typedef struct {
    void *address; /* For the CPU */
    size_t length;
    uint64_t nic_address; /* The same byte as lkey addresses it, if the NIC
                             reaches it */
    uint32_t lkey;
    uct_ccbuf_mem_class_t mem_class;
} uct_ccbuf_seg_t;


/* A header and an iov. No segment is empty. */
typedef struct {
    uct_ccbuf_seg_t segs[UCT_CCBUF_MAX_IOV + 1];
    unsigned count;
    size_t length; /* SIZE_MAX if the sum overflows */
} uct_ccbuf_segs_t;


static inline int uct_ccbuf_seg_nic_reaches(const uct_ccbuf_seg_t *seg)
{
    return (seg->mem_class & UCT_CCBUF_MEM_NIC_BITS) != 0;
}

/* Then the CPU must not touch its address */
static inline int uct_ccbuf_seg_is_on_gpu(const uct_ccbuf_seg_t *seg)
{
    return seg->mem_class == UCT_CCBUF_MEM_GPU;
}

static inline uct_ccbuf_seg_t
uct_ccbuf_seg_private(const void *address, size_t length)
{
    return (uct_ccbuf_seg_t){.address = (void *)address, .length = length};
}

/* Drop its first bytes */
static inline void uct_ccbuf_seg_advance(uct_ccbuf_seg_t *seg, size_t length)
{
    seg->address = (void *)((uintptr_t)seg->address + length);
    seg->nic_address += length;
    seg->length -= length;
}

static inline void
uct_ccbuf_segs_add(uct_ccbuf_segs_t *segs, const void *address, size_t length)
{
    if (length > 0) {
        segs->segs[segs->count++] = uct_ccbuf_seg_private(address, length);
        if (__builtin_add_overflow(segs->length, length, &segs->length)) {
            segs->length = SIZE_MAX;
        }
    }
}

/* Start with one private segment, or with none if length is 0 */
static inline void
uct_ccbuf_segs_init(uct_ccbuf_segs_t *segs, const void *address, size_t length)
{
    segs->count  = 0;
    segs->length = 0;
    uct_ccbuf_segs_add(segs, address, length);
}

#endif
