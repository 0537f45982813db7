/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Memory as the device sees it: the shared heap, keys, and DMA. Every byte that
 * the device reads or writes, in any process, passes through simnic_dma_copy().
 */

#ifndef SIMNIC_MEMORY_H_
#define SIMNIC_MEMORY_H_

#include "kernel/command.h"

#define SIMNIC_MAX_SEGMENTS 64

typedef struct {
    uint32_t count;
    uint64_t length;
    struct {
        simnic_mem_t mem;
        uint64_t length;
    } entries[SIMNIC_MAX_SEGMENTS];
} simnic_sg_t;


static inline void *simnic_pointer(uint64_t address)
{
    return (void *)(uintptr_t)address;
}

static inline simnic_mem_t simnic_mem_at(simnic_mem_t mem, uint64_t offset)
{
    mem.address += offset;
    return mem;
}

/* The simulator's own memory, or a ring that libmlx5 keeps mapped */
static inline simnic_mem_t simnic_mem_local(const void *pointer)
{
    return (simnic_mem_t){.address = (uintptr_t)pointer,
                          .process = simnic.self,
                          .stable  = true};
}


/* dma.c. A copy returns 0, ESRCH if a process is gone, or EFAULT. */

/* At least one side must belong to this process. */
int simnic_dma_copy(simnic_mem_t to, simnic_mem_t from, size_t length);

int simnic_dma_read(void *to, simnic_mem_t from, size_t length);

int simnic_dma_write(simnic_mem_t to, const void *from, size_t length);

/* The big-endian word at that index of the ring's doorbell record */
int simnic_record_read(const simnic_ring_t *ring, unsigned index,
                       uint32_t *value);

/* Maps a buffer for the simulator's own use. NULL on failure. */
void *simnic_dma_map(int fd, size_t size);

void *simnic_dma_map_at(int fd, uint64_t offset, size_t size);

/* Any process's buffer, as mapped here. NULL if it cannot be reached yet. */
const void *simnic_buffer_contents(const simnic_buffer_t *buffer);

void simnic_dma_after_fork(void);

void simnic_sg_clear(simnic_sg_t *sg);

void simnic_sg_add(simnic_sg_t *sg, simnic_mem_t mem, uint64_t length);

/* Makes a list of one entry, and returns it. */
simnic_sg_t *
simnic_sg_single(simnic_sg_t *sg, simnic_mem_t mem, uint64_t length);

/* Copies one range of the message, which both lists must cover. */
int simnic_sg_copy(const simnic_sg_t *to, const simnic_sg_t *from,
                   uint64_t offset, uint64_t length);


/* heap_node.c. What returns an int does so as its system call does. */

/* As <linux/dma-heap.h> has them, which older systems lack */
typedef struct {
    uint64_t length;
    uint32_t fd;
    uint32_t fd_flags;
    uint64_t heap_flags;
} simnic_heap_request_t;

#define SIMNIC_HEAP_IOCTL _IOWR('H', 0, simnic_heap_request_t)

bool simnic_is_heap_node(const char *path);
bool simnic_heap_exists(void);

int simnic_heap_open(int flags);

bool simnic_is_heap_fd(int fd);

int simnic_heap_ioctl(simnic_heap_request_t *request);


/* heap.c */

/* Returns a new buffer's descriptor, or -1 with errno set. */
int simnic_heap_allocate(size_t size);

/* These two enclose an allocation and its mapping, which is NULL if either
 * failed. The descriptor may be closed by then, so it cannot name the buffer.
 */
void simnic_heap_expect_mapping(void);

void simnic_heap_mapped(void *address);

void simnic_heap_unmapped(int fd);

/* Holds a range of the heap buffer behind a descriptor, until it is put.
 * Returns 0 or an errno value. */
int simnic_heap_get(int fd, uint64_t offset, uint64_t length,
                    simnic_mem_t *mem);

/* Also takes back the charge for pinned private memory. */
void simnic_mem_put(const simnic_mem_t *mem);

/* Whether the range touches that process's mappings of the heap */
bool simnic_heap_overlaps(pid_t pid, const void *address, size_t length);

char *simnic_buffer_path(char path[PATH_MAX], const simnic_buffer_t *buffer);

void simnic_buffer_release(simnic_buffer_t *buffer);

void simnic_fill_garbage(void *data, size_t size, uint64_t seed);


/* pages.c */

/* Whether pinned private memory of this process starts on a huge page. A kernel
 * before 6.7 does not tell. */
bool simnic_mem_is_huge(const simnic_mem_t *mem);


/* mr.c */

/* Appends a range to the list if the key, in that protection domain, covers it
 * with all those rights. */
bool simnic_mr_resolve(uint32_t pd, uint32_t key, uint64_t iova,
                       uint64_t length, uint32_t access, simnic_sg_t *sg);

void simnic_mr_release(simnic_mr_t *mr);

/* Holds the memory of a new queue: the buffers in the two attributes, or on an
 * ordinary device the two addresses. Returns 0 or an errno value. */
int simnic_ring_get(const simnic_cmd_t *cmd, uint16_t entries_id,
                    uint16_t record_id, uint64_t entries, uint64_t record,
                    uint64_t size, simnic_ring_t *ring);

void simnic_ring_put(const simnic_ring_t *ring);

simnic_handler_t simnic_alloc_pd, simnic_destroy_pd, simnic_reg_mr,
        simnic_reg_mr_ex, simnic_reg_dmabuf_mr, simnic_reg_dm_mr,
        simnic_destroy_mr;

#endif
