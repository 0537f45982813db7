/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "shmem.h"

#include <ucs/sys/math.h>

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

/* In a guest mlx5 uploads a key's pages through one bounce buffer, which holds
 * this many. A larger key needs pages as large as the heap's largest pieces. */
#define UCT_CCBUF_KEY_MAX_PAGES   32768
#define UCT_CCBUF_SMALL_KEY_BYTES (UCT_CCBUF_KEY_MAX_PAGES * UCS_SLAB_PAGE_SIZE)
#define UCT_CCBUF_HEAP_PIECE      UCS_MBYTE

enum {
    UCT_CCBUF_SLAB_ORDINARY,
    UCT_CCBUF_SLAB_DMABUF
};


/* What stands behind a slab */
typedef struct {
    uct_ccbuf_device_t *owner;
    struct ibv_buf *buf;
} uct_ccbuf_backing_t;


/* One device's local key for a whole slab */
typedef struct {
    ucs_list_link_t list;
    uct_ccbuf_backing_t *backing;
    uct_ccbuf_device_t *device;
    struct ibv_mr *mr;
    uint64_t iova; /* Of the slab's first byte */
} uct_ccbuf_slab_key_t;


/* Taken inside the slab lock, never around it */
static pthread_mutex_t uct_ccbuf_slab_keys_lock = PTHREAD_MUTEX_INITIALIZER;
static UCS_LIST_HEAD(uct_ccbuf_slab_keys);


static void uct_ccbuf_shmem_drop_keys(const uct_ccbuf_backing_t *backing,
                                      const uct_ccbuf_device_t *device)
{
    uct_ccbuf_slab_key_t *key, *next;

    pthread_mutex_lock(&uct_ccbuf_slab_keys_lock);
    ucs_list_for_each_safe(key, next, &uct_ccbuf_slab_keys, list) {
        if ((key->backing == backing) || (key->device == device)) {
            ucs_list_del(&key->list);
            ibv_dereg_mr(key->mr);
            free(key);
        }
    }
    pthread_mutex_unlock(&uct_ccbuf_slab_keys_lock);
}

/* Leaves the cause of a failure in errno */
static ucs_status_t uct_ccbuf_shmem_map(ucs_slab_source_t *source, size_t size,
                                        void **address_p, void **handle_p)
{
    uct_ccbuf_backing_t *backing = malloc(sizeof(*backing));
    void *address;

    if (backing == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    backing->owner = ucs_container_of(source, uct_ccbuf_device_t, slabs);

    /* The heap makes the rest of a buffer from small pieces, and the smallest
     * sets the size of all of a key's pages */
    if (backing->owner->is_bounce && (size > UCT_CCBUF_SMALL_KEY_BYTES)) {
        size += -size % UCT_CCBUF_HEAP_PIECE;
    }

    address = ibv_alloc_buf(backing->owner->alloc_pd, size, &backing->buf);
    if (address == NULL) {
        free(backing);
        return UCS_ERR_NO_MEMORY;
    }

    uct_ccbuf_device_get(backing->owner);
    *address_p = address;
    *handle_p  = backing;
    return UCS_OK;
}

static void uct_ccbuf_shmem_unmap(void *handle)
{
    uct_ccbuf_backing_t *backing = handle;

    uct_ccbuf_shmem_drop_keys(backing, NULL);
    ibv_free_buf(backing->buf);
    uct_ccbuf_device_put(backing->owner);
    free(backing);
}

void uct_ccbuf_shmem_attach(uct_ccbuf_device_t *device, size_t slab_size,
                            size_t limit)
{
    device->slabs.kind          = device->is_bounce ? UCT_CCBUF_SLAB_DMABUF :
                                                      UCT_CCBUF_SLAB_ORDINARY;
    device->slabs.min_slab_size = ucs_slab_round_up(slab_size);
    device->slabs.limit         = limit;
    device->slabs.map           = uct_ccbuf_shmem_map;
    device->slabs.unmap         = uct_ccbuf_shmem_unmap;
}

void uct_ccbuf_shmem_detach(uct_ccbuf_device_t *device)
{
    uct_ccbuf_shmem_drop_keys(NULL, device);
    ucs_slab_trim();
}

void uct_ccbuf_shmem_disown(void)
{
    pthread_mutex_init(&uct_ccbuf_slab_keys_lock, NULL);
    ucs_list_head_init(&uct_ccbuf_slab_keys);
    ucs_slab_disown();
}

static ucs_status_t uct_ccbuf_shmem_report(const uct_ccbuf_device_t *device,
                                           ucs_log_level_t level,
                                           const char *call, const char *what)
{
    int error = errno;
    char scarce[200];

    snprintf(scarce, sizeof(scarce),
             "%s ran out, with %zu bytes shared in this process; run fewer "
             "ranks on the node, or lower UCX_CCBUF_MAX_SHARED",
             what, ucs_slab_usage());
    uct_ccbuf_device_report(device, level, call, error, scarce);
    return uct_ccbuf_device_status(error);
}

static ucs_status_t uct_ccbuf_shmem_report_key(const uct_ccbuf_device_t *device,
                                               ucs_log_level_t level,
                                               size_t length)
{
    const char *call = "registering shared memory";

    if ((errno != ENOMEM) || !device->is_bounce ||
        (length <= UCT_CCBUF_SMALL_KEY_BYTES)) {
        return uct_ccbuf_shmem_report(device, level, call,
                                      "the device's memory keys");
    }

    ucs_log(level,
            "%s: registering %zu bytes of shared memory failed: a key has at "
            "most %d pages, which hold 32 GiB at best and 128 MiB once the "
            "guest's memory is fragmented; allocate smaller buffers, and keep "
            "UCX_CCBUF_SLAB_SIZE below that",
            device->name, length, UCT_CCBUF_KEY_MAX_PAGES);
    return UCS_ERR_NO_MEMORY;
}

/* Leaves the cause of a failure in errno */
static struct ibv_mr *uct_ccbuf_shmem_reg_mr(uct_ccbuf_device_t *device,
                                             const ucs_slab_t *slab,
                                             void *address, size_t length,
                                             int access, uint64_t *iova_p)
{
    const uct_ccbuf_backing_t *backing = slab->handle;
    size_t offset                      = UCS_PTR_BYTE_DIFF(slab->base, address);
    struct ibv_mr *mr;
    int fd, error;

    if (slab->kind == UCT_CCBUF_SLAB_ORDINARY) {
        return uct_ccbuf_mr_create(device, address, length, access, iova_p);
    }

    /* ibv_reg_buf_mr() takes no iova, and only the domain that allocated */
    fd = ibv_export_buf_dmabuf_fd(backing->buf);
    if (fd < 0) {
        return NULL;
    }

    *iova_p = uct_ccbuf_mr_new_iova(offset, length);
    mr    = ibv_reg_dmabuf_mr(device->pd, offset, length, *iova_p, fd, access);
    error = errno;
    close(fd);
    errno = error;
    return mr;
}

static const uct_ccbuf_slab_key_t *
uct_ccbuf_shmem_slab_key(uct_ccbuf_device_t *device, const ucs_slab_t *slab)
{
    uct_ccbuf_slab_key_t *key;

    ucs_list_for_each(key, &uct_ccbuf_slab_keys, list) {
        if ((key->backing == slab->handle) && (key->device == device)) {
            return key;
        }
    }

    key = malloc(sizeof(*key));
    if (key == NULL) {
        return NULL;
    }

    key->backing = slab->handle;
    key->device  = device;
    key->mr      = uct_ccbuf_shmem_reg_mr(device, slab, slab->base, slab->size,
                                          uct_ccbuf_mr_access(device, 0),
                                          &key->iova);
    if (key->mr == NULL) {
        free(key);
        return NULL;
    }

    ucs_list_add_tail(&uct_ccbuf_slab_keys, &key->list);
    return key;
}

static ucs_status_t
uct_ccbuf_shmem_get_keys(uct_ccbuf_device_t *device, unsigned rights,
                         ucs_log_level_t level, uct_ccbuf_shmem_t *shmem)
{
    const ucs_slab_t *slab = shmem->slab;
    const uct_ccbuf_slab_key_t *key;

    if (rights & UCS_REGION_ALL) {
        shmem->mr = uct_ccbuf_shmem_reg_mr(device, slab, shmem->address,
                                           shmem->length,
                                           uct_ccbuf_mr_access(device, rights),
                                           &shmem->nic_address);
        if (shmem->mr == NULL) {
            return uct_ccbuf_shmem_report_key(device, level, shmem->length);
        }

        shmem->lkey = shmem->mr->lkey;
        shmem->rkey = shmem->mr->rkey;
        return UCS_OK;
    }

    pthread_mutex_lock(&uct_ccbuf_slab_keys_lock);
    key = uct_ccbuf_shmem_slab_key(device, slab);
    pthread_mutex_unlock(&uct_ccbuf_slab_keys_lock);
    shmem->mr = NULL;
    if (key == NULL) {
        return uct_ccbuf_shmem_report_key(device, level, slab->size);
    }

    shmem->nic_address = key->iova +
                         UCS_PTR_BYTE_DIFF(slab->base, shmem->address);
    shmem->lkey = key->mr->lkey;
    shmem->rkey = 0;
    return UCS_OK;
}

ucs_status_t uct_ccbuf_shmem_alloc(uct_ccbuf_device_t *device, size_t length,
                                   unsigned rights, ucs_log_level_t level,
                                   const char *purpose,
                                   uct_ccbuf_shmem_t *shmem)
{
    ucs_status_t status;

    status = ucs_slab_alloc(&device->slabs, length, &shmem->slab,
                            &shmem->address);
    if (status == UCS_ERR_EXCEEDS_LIMIT) {
        uct_ccbuf_device_log_limit(device, level, length, purpose);
        return UCS_ERR_NO_MEMORY;
    } else if (status != UCS_OK) {
        return uct_ccbuf_shmem_report(device, level, "ibv_alloc_buf()",
                                      device->is_bounce ? "the shared heap" :
                                                          "memory");
    }

    shmem->length = length;
    status        = uct_ccbuf_shmem_get_keys(device, rights, level, shmem);
    if (status != UCS_OK) {
        ucs_slab_free(shmem->slab, shmem->address, length);
    }

    return status;
}

void uct_ccbuf_shmem_revoke(uct_ccbuf_shmem_t *shmem)
{
    const uct_ccbuf_backing_t *backing = shmem->slab->handle;

    if (shmem->mr != NULL) {
        uct_ccbuf_mr_destroy(backing->owner, shmem->mr);
        shmem->mr = NULL;
    }
}

ucs_status_t uct_ccbuf_shmem_rekey(uct_ccbuf_device_t *device, unsigned rights,
                                   ucs_log_level_t level,
                                   uct_ccbuf_shmem_t *shmem)
{
    uct_ccbuf_shmem_revoke(shmem);
    return uct_ccbuf_shmem_get_keys(device, rights, level, shmem);
}

void uct_ccbuf_shmem_free(uct_ccbuf_shmem_t *shmem)
{
    uct_ccbuf_shmem_revoke(shmem);
    ucs_slab_free(shmem->slab, shmem->address, shmem->length);
}

ucs_status_t uct_ccbuf_shmem_register(uct_ccbuf_device_t *device, void *address,
                                      size_t length, unsigned rights,
                                      ucs_log_level_t level,
                                      uct_ccbuf_shmem_t *shmem)
{
    ucs_slab_t *slab = ucs_slab_get(address, length);
    ucs_status_t status;

    if (slab == NULL) {
        return UCS_ERR_NO_ELEM;
    }

    shmem->slab    = slab;
    shmem->address = address;
    shmem->length  = length;

    /* An ordinary device's slab is private memory to a bounce device */
    if (device->is_bounce && (slab->kind != UCT_CCBUF_SLAB_DMABUF)) {
        status = UCS_ERR_NO_ELEM;
    } else {
        status = uct_ccbuf_shmem_get_keys(device, rights, level, shmem);
    }

    if (status != UCS_OK) {
        ucs_slab_put(slab);
    }

    return status;
}

void uct_ccbuf_shmem_deregister(uct_ccbuf_shmem_t *shmem)
{
    uct_ccbuf_shmem_revoke(shmem);
    ucs_slab_put(shmem->slab);
}
