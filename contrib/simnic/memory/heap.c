/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The shared heap of a confidential guest. A buffer is a file in the fabric's
 * folder, and its descriptor stands for the dma-buf. Like one, it lives until
 * the program has freed it and no key or queue uses it.
 */

#include "memory/memory.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Allocated by this thread, which has yet to say where it mapped it */
static __thread simnic_buffer_t *simnic_newest_buffer;


void simnic_fill_garbage(void *data, size_t size, uint64_t seed)
{
    uint64_t *word = data;
    size_t i;

    /* No byte is zero, so none passes for cleared by luck */
    for (i = 0; i < size / sizeof(*word); ++i) {
        word[i] = simnic_random(&seed) | 0x1010101010101010ull;
    }
}

char *simnic_buffer_path(char path[PATH_MAX], const simnic_buffer_t *buffer)
{
    return simnic_path(path, "heap/%u.%u", buffer->object.slot,
                       buffer->object.generation);
}

static simnic_buffer_t *simnic_buffer_new(uint64_t size)
{
    simnic_buffer_t *buffer = simnic_object_new(SIMNIC_KIND_buffer, NULL);

    if (buffer != NULL) {
        buffer->size = size;
        SIMNIC_AT(process, simnic.self)->counters.shared_bytes += size;
    }

    return buffer;
}

void simnic_buffer_release(simnic_buffer_t *buffer)
{
    char path[PATH_MAX];

    unlink(simnic_buffer_path(path, buffer));
    SIMNIC_AT(process, buffer->object.process)->counters.shared_bytes -=
            buffer->size;
    if ((buffer->object.process == simnic.self) && (buffer->address != 0)) {
        syscall(SYS_munmap, buffer->address, buffer->size);
        simnic_convert(buffer->size);
    }
}

static void simnic_buffer_destroy_if_unused(simnic_buffer_t *buffer)
{
    if ((buffer->object.users == 0) && (buffer->user_address == 0)) {
        simnic_object_destroy(SIMNIC_KIND_buffer, &buffer->object);
    }
}

/* Succeeds with NULL for a buffer that this process does not hold. */
static int simnic_buffer_by_fd(int fd, simnic_buffer_t **buffer_p)
{
    uint32_t slot, generation;
    simnic_buffer_t *buffer;
    int ret;

    ret = simnic_fd_name(fd, "heap", &slot, &generation);
    if (ret != 0) {
        return ret;
    }

    buffer    = simnic_object_get(SIMNIC_KIND_buffer, slot);
    *buffer_p = ((buffer != NULL) && (buffer->object.process == simnic.self) &&
                 (buffer->object.generation == generation)) ?
                        buffer :
                        NULL;
    return 0;
}

/* For an exported descriptor that has outlived its buffer's entry, or came from
 * another process. The new entry has no file, so peers go through the kernel.
 */
static simnic_buffer_t *simnic_buffer_import(int fd)
{
    simnic_buffer_t *buffer;
    struct stat status;

    buffer = (fstat(fd, &status) == 0) ? simnic_buffer_new(status.st_size) :
                                         NULL;
    if (buffer == NULL) {
        return NULL;
    }

    buffer->address = (uintptr_t)simnic_dma_map(fd, buffer->size);
    if (buffer->address == 0) {
        simnic_buffer_destroy_if_unused(buffer);
        return NULL;
    }

    return buffer;
}

int simnic_heap_get(int fd, uint64_t offset, uint64_t length, simnic_mem_t *mem)
{
    simnic_buffer_t *buffer;
    int ret;

    ret = simnic_buffer_by_fd(fd, &buffer);
    if (ret != 0) {
        return ret;
    }

    buffer = (buffer != NULL) ? buffer : simnic_buffer_import(fd);
    if (buffer == NULL) {
        return ENOMEM;
    }

    if ((offset > buffer->size) || (length > buffer->size - offset)) {
        simnic_buffer_destroy_if_unused(buffer);
        return EINVAL;
    }

    ++buffer->object.users;
    *mem         = simnic_mem_local(simnic_pointer(buffer->address + offset));
    mem->buffer  = buffer->object.slot;
    mem->exposed = (simnic_holder_t){SIMNIC_KIND_buffer, mem->buffer};
    return 0;
}

void simnic_mem_put(const simnic_mem_t *mem)
{
    simnic_buffer_t *buffer = simnic_object_get(SIMNIC_KIND_buffer,
                                                mem->buffer);

    SIMNIC_AT(process, mem->process)->pinned_bytes -= mem->pinned;
    if (buffer != NULL) {
        --buffer->object.users;
        simnic_buffer_destroy_if_unused(buffer);
    }
}

/* The first buffer whose mapping in that process the range touches */
static const simnic_buffer_t *
simnic_heap_find(pid_t pid, uintptr_t address, size_t length)
{
    const simnic_process_t *owner;
    const simnic_buffer_t *buffer;
    uint32_t slot;

    for (slot = 1; slot <= simnic.fabric->tables[SIMNIC_KIND_buffer].last_used;
         ++slot) {
        buffer = SIMNIC_AT(buffer, slot);
        owner  = SIMNIC_AT(process, buffer->object.process);
        if ((buffer->user_address != 0) && (buffer->object.slot != 0) &&
            (address < buffer->user_address + buffer->size) &&
            (address + length > buffer->user_address) && (owner->pid == pid) &&
            simnic_process_is_alive(owner)) {
            return buffer;
        }
    }

    return NULL;
}

bool simnic_heap_overlaps(pid_t pid, const void *address, size_t length)
{
    return (length != 0) &&
           (simnic_heap_find(pid, (uintptr_t)address, length) != NULL);
}

int simnic_is_shared(const void *address, size_t length)
{
    const simnic_buffer_t *buffer;
    sigset_t mask;
    bool shared;

    if (!simnic_enter(&mask)) {
        return 0;
    }

    buffer = simnic_heap_find(getpid(), (uintptr_t)address, 1);
    shared = (buffer != NULL) &&
             (length <=
              buffer->user_address + buffer->size - (uintptr_t)address);
    simnic_leave(&mask);
    return shared;
}

static int simnic_heap_admit(size_t size)
{
    uint64_t held = SIMNIC_AT(process, simnic.self)->counters.shared_bytes;
    int error     = simnic_fault_take("heap_alloc", false);

    return ((error == 0) && (simnic.limits.heap_bytes != 0) &&
            (held + size > simnic.limits.heap_bytes)) ?
                   ENOMEM :
                   error;
}

/* Creates the entry, and its file. Returns the descriptor, or -1. */
static int simnic_buffer_create(size_t size, simnic_buffer_t **buffer_p)
{
    simnic_buffer_t *buffer;
    char path[PATH_MAX];
    int fd, error;

    error  = simnic_attach();
    error  = (error != 0) ? error : simnic_heap_admit(size);
    buffer = (error == 0) ? simnic_buffer_new(size) : NULL;
    if (buffer == NULL) {
        errno = (error != 0) ? error : ENOMEM;
        return -1;
    }

    fd = open(simnic_buffer_path(path, buffer),
              O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0) {
        error = errno;
        simnic_buffer_destroy_if_unused(buffer);
        errno = error;
        return -1;
    }

    *buffer_p = buffer;
    return fd;
}

int simnic_heap_allocate(size_t size)
{
    const size_t page_size  = sysconf(_SC_PAGESIZE);
    const size_t whole      = (size + page_size - 1) & ~(page_size - 1);
    simnic_buffer_t *buffer = NULL;
    void *own               = NULL;
    sigset_t mask;
    int fd;

    if (whole == 0) {
        errno = EINVAL;
        return -1;
    }

    if (!simnic_enter(&mask)) {
        return -1;
    }

    fd = simnic_buffer_create(whole, &buffer);
    simnic_leave(&mask);
    if (fd < 0) {
        return -1;
    }

    /* Outside the lock, since this is slow */
    if (posix_fallocate(fd, 0, (off_t)whole) == 0) {
        own = simnic_dma_map(fd, whole);
    }

    if (own != NULL) {
        simnic_fill_garbage(own, whole, (uintptr_t)own);
    }

    simnic_enter(&mask);
    buffer->address = (uintptr_t)own;
    if (own == NULL) {
        simnic_buffer_destroy_if_unused(buffer);
    } else {
        simnic_convert(whole);
    }

    simnic_leave(&mask);
    if (own == NULL) {
        close(fd);
        errno = ENOMEM;
        return -1;
    }

    simnic_newest_buffer = buffer;
    return fd;
}

void simnic_heap_expect_mapping(void)
{
    simnic_newest_buffer = NULL;
}

void simnic_heap_mapped(void *address)
{
    const int error = errno;
    sigset_t mask;

    if ((simnic_newest_buffer != NULL) && simnic_enter(&mask)) {
        simnic_newest_buffer->user_address = (uintptr_t)address;
        simnic_buffer_destroy_if_unused(simnic_newest_buffer);
        simnic_leave(&mask);
    }

    errno = error;
}

void simnic_heap_unmapped(int fd)
{
    simnic_buffer_t *buffer;
    sigset_t mask;

    if (!simnic_enter(&mask)) {
        return;
    }

    if ((simnic_buffer_by_fd(fd, &buffer) == 0) && (buffer != NULL)) {
        buffer->user_address = 0;
        simnic_buffer_destroy_if_unused(buffer);
    }

    simnic_leave(&mask);
}
