/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * How a program reaches the shared heap: the kernel's node with its ioctl, and
 * the four functions of libibverbs that use them. Ours wrap those to learn
 * where a buffer is mapped, and do their work where a build has left them
 * empty.
 */

#include "memory/memory.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define SIMNIC_HEAP_NODE "/dev/dma_heap/system_cc_shared"

#define SIMNIC_LIBRARY(_name) SIMNIC_FROM("libibverbs.so.1", _name)

struct ibv_dmabuf_heap;
SIMNIC_EXPORT struct ibv_dmabuf_heap *ibv_dmabuf_heap_cc_shared_init(void);
SIMNIC_EXPORT void ibv_dmabuf_heap_destroy(struct ibv_dmabuf_heap *heap);
SIMNIC_EXPORT void *
ibv_dmabuf_heap_alloc(struct ibv_dmabuf_heap *heap, size_t size, int *fd_p);
SIMNIC_EXPORT void ibv_dmabuf_heap_free(void *address, size_t size, int fd);

static __thread bool simnic_node_was_asked_for;

static bool simnic_library_is_complete;


bool simnic_is_heap_node(const char *path)
{
    return (path != NULL) && (strcmp(path, SIMNIC_HEAP_NODE) == 0);
}

bool simnic_heap_exists(void)
{
    bool exists;
    sigset_t mask;

    if (!simnic_enter(&mask)) {
        return false;
    }

    exists = simnic.limits.heap_error != ENOENT;
    simnic_leave(&mask);
    return exists;
}

int simnic_heap_open(int flags)
{
    char path[PATH_MAX];
    sigset_t mask;
    int error;

    simnic_node_was_asked_for = true;
    if (!simnic_enter(&mask)) {
        return -1;
    }

    error = simnic_fault_take("heap_open", false);
    error = (error != 0) ? error : simnic.limits.heap_error;
    simnic_leave(&mask);
    if (error != 0) {
        errno = error;
        return -1;
    }

    return open(simnic_path(path, "heap"), O_RDONLY | (flags & O_CLOEXEC));
}

bool simnic_is_heap_fd(int fd)
{
    struct stat actual, heap;
    char path[PATH_MAX];

    return (fstat(fd, &actual) == 0) &&
           (stat(simnic_path(path, "heap"), &heap) == 0) &&
           (actual.st_dev == heap.st_dev) && (actual.st_ino == heap.st_ino);
}

int simnic_heap_ioctl(simnic_heap_request_t *request)
{
    sigset_t mask;
    int fd;

    if ((request->fd != 0) || (request->heap_flags != 0) ||
        ((request->fd_flags & ~(O_ACCMODE | O_CLOEXEC)) != 0)) {
        errno = EINVAL;
        return -1;
    }

    fd = simnic_heap_allocate(request->length);
    if (fd < 0) {
        return -1;
    }

    if (!(request->fd_flags & O_CLOEXEC)) {
        fcntl(fd, F_SETFD, 0);
    }

    simnic_enter(&mask);
    ++SIMNIC_AT(process, simnic.self)->counters.heap_ioctls;
    ++simnic.fabric->counters.heap_ioctls;
    simnic_leave(&mask);
    request->fd = fd;
    return 0;
}

static bool simnic_library_has_heap(void)
{
    return __atomic_load_n(&simnic_library_is_complete, __ATOMIC_RELAXED);
}

struct ibv_dmabuf_heap *ibv_dmabuf_heap_cc_shared_init(void)
{
    struct ibv_dmabuf_heap *heap;

    simnic_node_was_asked_for = false;

    heap = SIMNIC_LIBRARY(ibv_dmabuf_heap_cc_shared_init)();
    if (simnic_node_was_asked_for) {
        __atomic_store_n(&simnic_library_is_complete, true, __ATOMIC_RELAXED);
        return heap;
    }

    /* Our handle is a descriptor, plus one so that only a failure is NULL */
    return simnic_pointer(simnic_heap_open(O_CLOEXEC) + 1);
}

void ibv_dmabuf_heap_destroy(struct ibv_dmabuf_heap *heap)
{
    if (simnic_library_has_heap()) {
        SIMNIC_LIBRARY(ibv_dmabuf_heap_destroy)(heap);
    } else {
        close((int)(uintptr_t)heap - 1);
    }
}

static void *simnic_heap_map_new(size_t size, int *fd_p)
{
    int fd = simnic_heap_allocate(size);
    void *address;

    if (fd < 0) {
        return NULL;
    }

    address = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (address == MAP_FAILED) {
        close(fd);
        errno = ENOMEM;
        return NULL;
    }

    *fd_p = fd;
    return address;
}

void *
ibv_dmabuf_heap_alloc(struct ibv_dmabuf_heap *heap, size_t size, int *fd_p)
{
    void *address;

    simnic_heap_expect_mapping();
    address = simnic_library_has_heap() ?
                      SIMNIC_LIBRARY(ibv_dmabuf_heap_alloc)(heap, size, fd_p) :
                      simnic_heap_map_new(size, fd_p);
    simnic_heap_mapped(address);
    return address;
}

void ibv_dmabuf_heap_free(void *address, size_t size, int fd)
{
    simnic_heap_unmapped(fd);
    if (simnic_library_has_heap()) {
        SIMNIC_LIBRARY(ibv_dmabuf_heap_free)(address, size, fd);
    } else {
        munmap(address, size);
        close(fd);
    }
}
