/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "shmem.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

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

/* Leaves the cause of a failure in errno */
static struct ibv_mr *
uct_ccbuf_shmem_reg_mr(uct_ccbuf_device_t *device, const ucs_slab_t *slab,
                       void *address, size_t length, int access)
{
    const uct_ccbuf_backing_t *backing = slab->handle;
    struct ibv_mr *mr;
    int fd, error;

    if (device->is_relaxed_only) {
        access |= IBV_ACCESS_RELAXED_ORDERING;
    }

    /* ibv_reg_buf_mr() takes only the domain that allocated the buffer */
    if (backing->owner == device) {
        return ibv_reg_buf_mr(device->alloc_pd, backing->buf, address, length,
                              access);
    }

    if (slab->kind == UCT_CCBUF_SLAB_ORDINARY) {
        return ibv_reg_mr(device->pd, address, length, access);
    }

    fd = ibv_export_buf_dmabuf_fd(backing->buf);
    if (fd < 0) {
        return NULL;
    }

    mr = ibv_reg_dmabuf_mr(device->pd, UCS_PTR_BYTE_DIFF(slab->base, address),
                           length, (uintptr_t)address, fd, access);
    error = errno;
    close(fd);
    errno = error;
    return mr;
}

static struct ibv_mr *
uct_ccbuf_shmem_slab_mr(uct_ccbuf_device_t *device, const ucs_slab_t *slab)
{
    uct_ccbuf_slab_key_t *key;

    ucs_list_for_each(key, &uct_ccbuf_slab_keys, list) {
        if ((key->backing == slab->handle) && (key->device == device)) {
            return key->mr;
        }
    }

    key = malloc(sizeof(*key));
    if (key == NULL) {
        return NULL;
    }

    key->backing = slab->handle;
    key->device  = device;
    key->mr      = uct_ccbuf_shmem_reg_mr(device, slab, slab->base, slab->size,
                                          IBV_ACCESS_LOCAL_WRITE);
    if (key->mr == NULL) {
        free(key);
        return NULL;
    }

    ucs_list_add_tail(&uct_ccbuf_slab_keys, &key->list);
    return key->mr;
}

static int
uct_ccbuf_shmem_access(const uct_ccbuf_device_t *device, unsigned rights)
{
    int access = IBV_ACCESS_LOCAL_WRITE;

    if (rights & UCS_REGION_PUT) {
        access |= IBV_ACCESS_REMOTE_WRITE;
    }

    if (rights & UCS_REGION_GET) {
        access |= IBV_ACCESS_REMOTE_READ;
    }

    if ((rights & UCS_REGION_ATOMIC) &&
        (device->attr.atomic_cap != IBV_ATOMIC_NONE)) {
        access |= IBV_ACCESS_REMOTE_ATOMIC;
    }

    return access;
}

static ucs_status_t
uct_ccbuf_shmem_get_keys(uct_ccbuf_device_t *device, unsigned rights,
                         ucs_log_level_t level, uct_ccbuf_shmem_t *shmem)
{
    struct ibv_mr *mr;

    if (rights != 0) {
        mr        = uct_ccbuf_shmem_reg_mr(device, shmem->slab, shmem->address,
                                           shmem->length,
                                           uct_ccbuf_shmem_access(device, rights));
        shmem->mr = mr;
    } else {
        pthread_mutex_lock(&uct_ccbuf_slab_keys_lock);
        mr = uct_ccbuf_shmem_slab_mr(device, shmem->slab);
        pthread_mutex_unlock(&uct_ccbuf_slab_keys_lock);
        shmem->mr = NULL;
    }

    if (mr == NULL) {
        return uct_ccbuf_shmem_report(device, level,
                                      "registering shared memory",
                                      "the device's memory keys");
    }

    shmem->nic_address = (uintptr_t)shmem->address;
    shmem->lkey        = mr->lkey;
    shmem->rkey        = (rights != 0) ? mr->rkey : 0;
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
    int ret = (shmem->mr == NULL) ? 0 : ibv_dereg_mr(shmem->mr);

    /* EIO is what a device that is gone answers */
    uct_ccbuf_device_check_release(backing->owner, "ibv_dereg_mr()",
                                   (ret == EIO) ? 0 : ret);
    shmem->mr = NULL;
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
