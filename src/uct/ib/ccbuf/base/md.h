/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The memory domain: one open device, and the memory registered with it.
 *
 * Registration succeeds on any host memory that is mapped. A range inside a
 * slab is shared, and the NIC reaches it. An open domain on an ordinary device
 * tries to pin any other for the NIC. The rest is private, and only this
 * process's CPU reaches it, for a peer that knows its token. So it is with GPU
 * memory, which the CPU has the GPU copy.
 */

#ifndef UCT_CCBUF_MD_H_
#define UCT_CCBUF_MD_H_

#include "role.h"

#include <uct/ib/ccbuf/mem/dm.h>
#include <uct/ib/ccbuf/mem/gpu.h>
#include <uct/ib/ccbuf/mem/pinned.h>
#include <uct/ib/ccbuf/wire/rkey.h>

/* UCX's component that copies GPU memory, and the types that it copies */
#define UCT_CCBUF_GPU_COMPONENT "cuda_cpy"
#define UCT_CCBUF_GPU_TYPES \
    (UCS_BIT(UCS_MEMORY_TYPE_CUDA) | UCS_BIT(UCS_MEMORY_TYPE_CUDA_MANAGED))


typedef struct {
    struct uct_md super;
    uct_ccbuf_device_t *device;
    uct_ccbuf_backend_t backend;
    uct_ccbuf_md_config_t config;
    uct_ccbuf_role_t role; /* As it was when the domain was opened */
    int is_sealed; /* Then no memory of the user's is ever shared */
    int has_open_neighbour; /* It is sealed, and UCP may have a plaintext lane
                             */
    int may_meet_cma;
    int prefers_cma; /* For a rendezvous within the node: see prefer_cma.h */
    int serves_ucp; /* UCP has opened an iface on it; atomic */
    size_t max_pinned; /* 0 if it pins none of the user's memory */
    unsigned generation;
    ucs_region_table_t *regions;
    uct_ccbuf_gpu_t *gpu; /* NULL if UCX has no GPU that we can copy */
} uct_ccbuf_md_t;


typedef struct uct_ccbuf_memh {
    uct_ccbuf_rkey_t key;
    uint32_t lkey; /* If the NIC reaches it */
    union { /* By the key's class */
        uct_ccbuf_shmem_t shmem;
        uct_ccbuf_pinned_t pinned;
        uct_ccbuf_dm_t dm;
    };
    uint64_t flags; /* As the caller gave them */
    struct uct_ccbuf_memh
            *for_ucp; /* The same range with more rights, or NULL; atomic */
    ucs_list_link_t
            in_borrowers; /* If it is shared, and not an allocation's own */
} uct_ccbuf_memh_t;


/* Counts the forks that lead to this process */
extern unsigned uct_ccbuf_md_generation;


static inline uct_ccbuf_md_t *uct_ccbuf_md(uct_md_h md)
{
    return ucs_derived_of(md, uct_ccbuf_md_t);
}

static inline void
uct_ccbuf_memh_set_keys(uct_ccbuf_memh_t *memh, uct_ccbuf_mem_class_t mem_class,
                        uint32_t lkey, uint32_t rkey, uint64_t nic_offset)
{
    memh->lkey           = lkey;
    memh->key.mem_class  = mem_class;
    memh->key.rkey       = rkey;
    memh->key.nic_offset = nic_offset;
}

/* Whether UCP may open a transport on it that is open and has RDMA */
static inline int uct_ccbuf_md_may_go_direct(const uct_ccbuf_md_t *md)
{
    return !md->is_sealed && (md->backend != UCT_CCBUF_BACKEND_SOCKET) &&
           (uct_ccbuf_device_has_read(md->device) ||
            uct_ccbuf_device_has_write(md->device)) &&
           (md->role.tls.accepted & ~UCT_CCBUF_NAMES_UD &
            uct_ccbuf_role_names(&md->role, md->device));
}

/* Such a domain, and its memory, are the parent's, and are left as they are */
static inline int uct_ccbuf_md_is_inherited(const uct_ccbuf_md_t *md)
{
    return md->generation != uct_ccbuf_md_generation;
}

/* Logs that a forked child has used its parent's domain; gives the status */
static inline ucs_status_t uct_ccbuf_md_refuse_child(const uct_ccbuf_md_t *md)
{
    ucs_error("%s: a forked child cannot use its parent's domain",
              md->device->name);
    return UCS_ERR_REJECTED;
}

#endif
