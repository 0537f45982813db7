/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * DMA. Heap buffers are files, which a peer maps on first use. Private memory
 * is reached through the kernel, even in the same process, so that a range
 * which was unmapped under its key gives an error and no crash.
 */

#include "fault/hostile.h"

#include <endian.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define SIMNIC_MAPS_PER_SWEEP  256
#define SIMNIC_BYTES_PER_SWEEP (16ul << 20)

typedef struct {
    char *base;
    size_t size;
    uint32_t generation;
} simnic_map_t;

/* Our mappings of other processes' buffers, by slot */
static simnic_map_t simnic_maps[SIMNIC_MAX_BUFFERS];
static uint32_t simnic_last_map;


void *simnic_dma_map_at(int fd, uint64_t offset, size_t size)
{
    void *base;

    /* Not mmap(): UCX hooks it, with locks that the doorbell's thread may hold
     */
    base = simnic_pointer(syscall(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE,
                                  MAP_SHARED, fd, offset));
    if (base == MAP_FAILED) {
        return NULL;
    }

    syscall(SYS_madvise, base, size, MADV_DONTFORK);
    return base;
}

void *simnic_dma_map(int fd, size_t size)
{
    return simnic_dma_map_at(fd, 0, size);
}

void simnic_dma_after_fork(void)
{
    memset(simnic_maps, 0, (simnic_last_map + 1) * sizeof(simnic_maps[0]));
    simnic_last_map = 0;
}

static void simnic_map_drop_stale(uint32_t slot)
{
    const simnic_object_t *buffer = &SIMNIC_AT(buffer, slot)->object;
    simnic_map_t *map             = &simnic_maps[slot];

    if ((map->base != NULL) &&
        ((buffer->slot == 0) || (buffer->generation != map->generation))) {
        syscall(SYS_munmap, map->base, map->size);
        map->base = NULL;
    }
}

/* A mapping keeps a freed buffer's pages, so those are dropped now and then. */
static void simnic_maps_sweep(size_t new_size)
{
    static size_t maps, bytes;
    uint32_t slot;

    bytes += new_size;
    if ((++maps < SIMNIC_MAPS_PER_SWEEP) && (bytes < SIMNIC_BYTES_PER_SWEEP)) {
        return;
    }

    maps  = 0;
    bytes = 0;
    for (slot = 1; slot <= simnic_last_map; ++slot) {
        simnic_map_drop_stale(slot);
    }
}

static char *simnic_map_get(const simnic_buffer_t *buffer)
{
    simnic_map_t *map = &simnic_maps[buffer->object.slot];
    char path[PATH_MAX];
    int fd;

    simnic_map_drop_stale(buffer->object.slot);
    if (map->base != NULL) {
        return map->base;
    }

    fd = open(simnic_buffer_path(path, buffer), O_RDWR | O_CLOEXEC);
    if (fd < 0) {
        return NULL;
    }

    simnic_maps_sweep(buffer->size);
    map->base       = simnic_dma_map(fd, buffer->size);
    map->size       = buffer->size;
    map->generation = buffer->object.generation;
    simnic_last_map = SIMNIC_MAX(simnic_last_map, buffer->object.slot);
    close(fd);
    return map->base;
}

/* NULL if only the kernel can get at it */
static void *simnic_mem_pointer(const simnic_mem_t *mem)
{
    const simnic_buffer_t *buffer;
    char *base;

    if (mem->process == simnic.self) {
        return mem->stable ? simnic_pointer(mem->address) : NULL;
    }

    if (mem->buffer == 0) {
        return NULL;
    }

    buffer = SIMNIC_AT(buffer, mem->buffer);
    base   = simnic_map_get(buffer);
    return (base != NULL) ? base + (mem->address - buffer->address) : NULL;
}

const void *simnic_buffer_contents(const simnic_buffer_t *buffer)
{
    const simnic_mem_t start = {.address = buffer->address,
                                .process = buffer->object.process,
                                .buffer  = buffer->object.slot,
                                .stable  = true};

    return (buffer->address != 0) ? simnic_mem_pointer(&start) : NULL;
}

static int simnic_dma_by_kernel(long call, void *pointer,
                                const simnic_mem_t *other, size_t length)
{
    struct iovec local  = {pointer, length};
    struct iovec remote = {simnic_pointer(other->address), length};
    long ret;

    ret = syscall(call, SIMNIC_AT(process, other->process)->pid, &local, 1ul,
                  &remote, 1ul, 0ul);
    if (ret == (long)length) {
        simnic_tap_see(pointer, length);
        return 0;
    }

    if ((ret < 0) && (errno != ESRCH) && (errno != EFAULT)) {
        simnic_log("cannot reach the private memory of pid %d: %s",
                   SIMNIC_AT(process, other->process)->pid, strerror(errno));
    }

    return ((ret < 0) && (errno == ESRCH)) ? ESRCH : EFAULT;
}

int simnic_dma_copy(simnic_mem_t to, simnic_mem_t from, size_t length)
{
    void *target = simnic_mem_pointer(&to);
    void *source = simnic_mem_pointer(&from);
    uint32_t dm  = (to.dm != 0) ? to.dm : from.dm;

    if (dm != 0) {
        SIMNIC_COUNT(&SIMNIC_AT(dm, dm)->object, dm_bytes, length);
    }

    if ((target != NULL) && (source != NULL)) {
        simnic_tap_see(source, length);
        memmove(target, source, length);
        /* Like PCI writes, these become visible in order */
        __atomic_thread_fence(__ATOMIC_ACQ_REL);
        return 0;
    }

    if (target != NULL) {
        return simnic_dma_by_kernel(SYS_process_vm_readv, target, &from,
                                    length);
    }

    if ((source == NULL) && (from.process != simnic.self)) {
        return simnic_dma_by_kernel(SYS_process_vm_readv,
                                    simnic_pointer(to.address), &from, length);
    }

    return simnic_dma_by_kernel(SYS_process_vm_writev,
                                (source != NULL) ? source :
                                                   simnic_pointer(from.address),
                                &to, length);
}

int simnic_dma_read(void *to, simnic_mem_t from, size_t length)
{
    return simnic_dma_copy(simnic_mem_local(to), from, length);
}

int simnic_dma_write(simnic_mem_t to, const void *from, size_t length)
{
    return simnic_dma_copy(to, simnic_mem_local(from), length);
}

int simnic_record_read(const simnic_ring_t *ring, unsigned index,
                       uint32_t *value)
{
    uint32_t word = 0;
    uint32_t previous;
    int ret;

    /* A copy is not atomic, and the program may be storing to the word */
    do {
        previous = word;
        ret      = simnic_dma_read(&word,
                                   simnic_mem_at(ring->record, index * sizeof(word)),
                                   sizeof(word));
    } while ((ret == 0) && (word != previous));

    *value = be32toh(word);
    return ret;
}

void simnic_sg_clear(simnic_sg_t *sg)
{
    sg->count  = 0;
    sg->length = 0;
}

void simnic_sg_add(simnic_sg_t *sg, simnic_mem_t mem, uint64_t length)
{
    sg->entries[sg->count].mem    = mem;
    sg->entries[sg->count].length = length;
    sg->length += length;
    ++sg->count;
}

simnic_sg_t *
simnic_sg_single(simnic_sg_t *sg, simnic_mem_t mem, uint64_t length)
{
    simnic_sg_clear(sg);
    simnic_sg_add(sg, mem, length);
    return sg;
}

/* The place of a byte of the message. Cuts *length to what is contiguous. */
static simnic_mem_t
simnic_sg_seek(const simnic_sg_t *sg, uint64_t offset, uint64_t *length)
{
    uint32_t i;

    for (i = 0; (i + 1 < sg->count) && (offset >= sg->entries[i].length); ++i) {
        offset -= sg->entries[i].length;
    }

    *length = SIMNIC_MIN(*length, sg->entries[i].length - offset);
    return simnic_mem_at(sg->entries[i].mem, offset);
}

int simnic_sg_copy(const simnic_sg_t *to, const simnic_sg_t *from,
                   uint64_t offset, uint64_t length)
{
    const uint64_t end = offset + length;
    simnic_mem_t target, source;
    int ret = 0;

    for (; (offset < end) && (ret == 0); offset += length) {
        length = end - offset;
        target = simnic_sg_seek(to, offset, &length);
        source = simnic_sg_seek(from, offset, &length);
        ret    = simnic_dma_copy(target, source, length);
    }

    return ret;
}
