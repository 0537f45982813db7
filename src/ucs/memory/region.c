/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "region.h"
#include "access_lock.h"
#include "range_tree.h"

#include <ucm/api/ucm.h>
#include <ucs/debug/log_def.h>
#include <ucs/sys/compiler_def.h>
#include <ucs/sys/math.h>

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

/* One system call then serves many registrations */
#define UCS_REGION_TOKEN_BATCH 32

/* UCM makes the call itself at priority 0 */
#define UCS_REGION_BEFORE_THE_CALL (-1)

#define UCS_REGION_FIRST_BUCKETS   64
#define UCS_REGION_HOLES_PER_BLOCK 170


/* A part of a region that has been unmapped. The rest stays good, since UCP
 * merges the buffers of unrelated transfers into one region. */
typedef struct ucs_region_hole {
    uint64_t start, end;
    struct ucs_region_hole *next;
} ucs_region_hole_t;


typedef struct ucs_region_hole_block {
    struct ucs_region_hole_block *next;
    ucs_region_hole_t holes[UCS_REGION_HOLES_PER_BLOCK];
} ucs_region_hole_block_t;


typedef struct ucs_region_entry {
    ucs_region_t region;
    struct ucs_region_entry *next; /* In its bucket */
    ucs_region_hole_t *holes;
    int is_lost; /* There was no memory to note a hole */
    ucs_range_node_t node;
} ucs_region_entry_t;


struct ucs_region_table {
    /* Held for reading during each access. malloc() and free() unmap memory
     * while they hold their own lock, and then wait for this one. So no holder
     * may call either. */
    ucs_access_lock_t lock;
    ucs_region_entry_t **buckets; /* By token */
    size_t num_buckets; /* A power of two */
    ucs_range_node_t *ranges; /* The same entries, by address */
    ucs_region_hole_t *free_holes;
    ucs_region_hole_block_t *hole_blocks;
    pid_t pid; /* A forked child must keep off the locks */
    int is_for_gpu;

    /* Taken first, to add or remove an entry; covers the fields below */
    pthread_mutex_t change_lock;
    size_t count;
    int has_asked_for_events, has_events;
    uint64_t tokens[UCS_REGION_TOKEN_BATCH];
    unsigned num_tokens;
};


/* What a search for unmapped regions carries along */
typedef struct {
    ucs_region_table_t *table;
    uint64_t start, end;
} ucs_region_unmap_t;


static UCS_F_IN_HOOK void
ucs_region_put_hole(ucs_region_table_t *table, ucs_region_hole_t *hole)
{
    hole->next        = table->free_holes;
    table->free_holes = hole;
}

/* By the bare system call, since this runs inside the hook of libc's */
static UCS_F_IN_HOOK ucs_region_hole_t *
ucs_region_get_hole(ucs_region_table_t *table)
{
    ucs_region_hole_block_t *block;
    ucs_region_hole_t *hole;

    if (table->free_holes == NULL) {
        block = (void *)syscall(SYS_mmap, NULL, sizeof(*block),
                                PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (block == MAP_FAILED) {
            return NULL;
        }

        block->next        = table->hole_blocks;
        table->hole_blocks = block;
        ucs_carray_for_each(hole, block->holes, UCS_REGION_HOLES_PER_BLOCK)
        {
            ucs_region_put_hole(table, hole);
        }
    }

    hole              = table->free_holes;
    table->free_holes = hole->next;
    return hole;
}

static UCS_F_IN_HOOK int ucs_region_add_hole(ucs_range_node_t *node, void *arg)
{
    ucs_region_entry_t *entry       = ucs_container_of(node, ucs_region_entry_t,
                                                       node);
    const ucs_region_unmap_t *unmap = arg;
    ucs_region_hole_t *hole;

    /* The same pages tend to be mapped and unmapped again and again */
    for (hole = entry->holes; hole != NULL; hole = hole->next) {
        if ((unmap->start <= hole->end) && (unmap->end >= hole->start)) {
            hole->start = ucs_min(hole->start, unmap->start);
            hole->end   = ucs_max(hole->end, unmap->end);
            return 0;
        }
    }

    hole = ucs_region_get_hole(unmap->table);
    if (hole == NULL) {
        entry->is_lost = 1;
    } else {
        *hole = (ucs_region_hole_t){unmap->start, unmap->end, entry->holes};
        entry->holes = hole;
    }

    return 0;
}

static UCS_F_IN_HOOK int
ucs_region_stop_search(ucs_range_node_t *node, void *arg)
{
    return 1;
}

static UCS_F_IN_HOOK void
ucs_region_revoke(ucs_region_table_t *table, const void *address, size_t size)
{
    uint64_t start           = (uintptr_t)address;
    ucs_region_unmap_t unmap = {table, start, start + size};
    ucs_access_count_t *reader;
    int is_registered;
    uint64_t end;

    if ((unmap.end <= start) || (getpid() != table->pid)) {
        return;
    }

    /* The kernel takes whole pages. Our own allocations do too. */
    if (!table->is_for_gpu && ((start % getpagesize()) == 0)) {
        unmap.end += -unmap.end % getpagesize();
    }

    /* UCM gives 1 for a size that the driver does not tell. All the rest of a
     * range that holds the address may then be gone. */
    end = unmap.end;
    if (table->is_for_gpu && (size == 1)) {
        unmap.end = UINT64_MAX;
    }

    reader        = ucs_access_lock_read(&table->lock);
    is_registered = ucs_range_tree_search(table->ranges, start, end,
                                          ucs_region_stop_search, NULL);
    ucs_access_lock_end_read(reader);

    if (is_registered) {
        ucs_access_lock_write(&table->lock);
        ucs_range_tree_search(table->ranges, start, end, ucs_region_add_hole,
                              &unmap);
        ucs_access_lock_end_write(&table->lock);
    }
}

/* UCM calls these three before the memory goes */
static UCS_F_IN_HOOK void
ucs_region_on_unmap(ucm_event_type_t type, ucm_event_t *event, void *arg)
{
    ucs_region_revoke(arg, event->vm_unmapped.address, event->vm_unmapped.size);
}

/* UCM reports what is moved as unmapped, but not what it is moved over */
static void
ucs_region_on_remap(ucm_event_type_t type, ucm_event_t *event, void *arg)
{
    if (event->mremap.flags & MREMAP_FIXED) {
        ucs_region_revoke(arg, event->mremap.new_address,
                          event->mremap.new_size);
    }
}

static UCS_F_IN_HOOK void
ucs_region_on_gpu_free(ucm_event_type_t type, ucm_event_t *event, void *arg)
{
    ucs_region_revoke(arg, event->mem_type.address, event->mem_type.size);
}

ucs_status_t ucs_region_table_create(ucs_region_table_t **table_p)
{
    ucs_region_entry_t **buckets = calloc(UCS_REGION_FIRST_BUCKETS,
                                          sizeof(void *));
    ucs_region_table_t *table    = calloc(1, sizeof(*table));

    if ((table == NULL) || (buckets == NULL)) {
        ucs_error("failed to allocate the table of registered memory");
        free(table);
        free(buckets);
        return UCS_ERR_NO_MEMORY;
    }

    pthread_mutex_init(&table->change_lock, NULL);

    table->buckets     = buckets;
    table->num_buckets = UCS_REGION_FIRST_BUCKETS;
    table->pid         = getpid();
    *table_p           = table;
    return UCS_OK;
}

ucs_status_t ucs_region_table_create_for_gpu(ucs_region_table_t **table_p)
{
    ucs_status_t status = ucs_region_table_create(table_p);

    if (status == UCS_OK) {
        (*table_p)->is_for_gpu = 1;
    }

    return status;
}

void ucs_region_table_destroy(ucs_region_table_t *table)
{
    ucs_region_hole_block_t *block;

    if (table->has_events && table->is_for_gpu) {
        ucm_unset_event_handler(UCM_EVENT_MEM_TYPE_FREE, ucs_region_on_gpu_free,
                                table);
    } else if (table->has_events) {
        ucm_unset_event_handler(UCM_EVENT_VM_UNMAPPED, ucs_region_on_unmap,
                                table);
        ucm_unset_event_handler(UCM_EVENT_MREMAP, ucs_region_on_remap, table);
    }

    while (table->ranges != NULL) {
        ucs_region_remove(table, &ucs_container_of(table->ranges,
                                                   ucs_region_entry_t, node)
                                          ->region);
    }

    while ((block = table->hole_blocks) != NULL) {
        table->hole_blocks = block->next;
        syscall(SYS_munmap, block, sizeof(*block));
    }

    pthread_mutex_destroy(&table->change_lock);
    free(table->buckets);
    free(table);
}

/* The link that leads to the token's entry, or the null one that ends its
 * bucket */
static ucs_region_entry_t **
ucs_region_find(const ucs_region_table_t *table, uint64_t token)
{
    ucs_region_entry_t **link =
            &table->buckets[token & (table->num_buckets - 1)];

    while ((*link != NULL) && ucs_unlikely((*link)->region.token != token)) {
        link = &(*link)->next;
    }

    return link;
}

/* Without memory the buckets only grow longer */
static void ucs_region_table_grow(ucs_region_table_t *table)
{
    size_t old_count             = table->num_buckets;
    ucs_region_entry_t **old     = table->buckets;
    ucs_region_entry_t **buckets = calloc(2 * old_count, sizeof(void *));
    ucs_region_entry_t *entry;
    size_t i;

    if (buckets == NULL) {
        return;
    }

    ucs_access_lock_write(&table->lock);
    table->buckets     = buckets;
    table->num_buckets = 2 * old_count;
    for (i = 0; i < old_count; ++i) {
        while ((entry = old[i]) != NULL) {
            old[i]                                       = entry->next;
            entry->next                                  = NULL;
            *ucs_region_find(table, entry->region.token) = entry;
        }
    }

    ucs_access_lock_end_write(&table->lock);
    free(old);
}

/* Only now, since the hooks take UCM a while to install */
static void ucs_region_ask_for_events(ucs_region_table_t *table)
{
    ucs_status_t status = ucm_set_event_handler(
            table->is_for_gpu ? UCM_EVENT_MEM_TYPE_FREE : UCM_EVENT_VM_UNMAPPED,
            UCS_REGION_BEFORE_THE_CALL,
            table->is_for_gpu ? ucs_region_on_gpu_free : ucs_region_on_unmap,
            table);

    table->has_asked_for_events = 1;
    table->has_events           = status == UCS_OK;

    /* Where the program reports unmapping itself, UCM must add no hooks */
    if ((status == UCS_OK) && !table->is_for_gpu) {
        status = ucm_set_event_handler(UCM_EVENT_MREMAP |
                                               UCM_EVENT_FLAG_NO_INSTALL,
                                       UCS_REGION_BEFORE_THE_CALL,
                                       ucs_region_on_remap, table);
    }

    if (status != UCS_OK) {
        ucs_diag("UCX's memory events are off (%s), so a key stays good for "
                 "whatever is mapped in its memory's place",
                 ucs_status_string(status));
    }
}

static ucs_status_t
ucs_region_new_token(ucs_region_table_t *table, uint64_t *token_p)
{
    do {
        if (table->num_tokens == 0) {
            if (getentropy(table->tokens, sizeof(table->tokens)) != 0) {
                ucs_error("getentropy() failed: %m");
                return UCS_ERR_IO_ERROR;
            }

            table->num_tokens = UCS_REGION_TOKEN_BATCH;
        }

        *token_p = table->tokens[--table->num_tokens];
    } while (*ucs_region_find(table, *token_p) != NULL);

    return UCS_OK;
}

static ucs_status_t
ucs_region_insert(ucs_region_table_t *table, ucs_region_t *region)
{
    ucs_region_entry_t *entry;
    ucs_status_t status;

    if (!table->has_asked_for_events) {
        ucs_region_ask_for_events(table);
    }

    status = ucs_region_new_token(table, &region->token);
    if (status != UCS_OK) {
        return status;
    }

    entry = malloc(sizeof(*entry));
    if (entry == NULL) {
        ucs_error("failed to grow the table of registered memory");
        return UCS_ERR_NO_MEMORY;
    }

    *entry = (ucs_region_entry_t){.region = *region,
                                  .node   = {.start = region->address,
                                             .end   = region->address +
                                                    region->length,
                                             .priority = region->token}};
    if (++table->count > table->num_buckets) {
        ucs_region_table_grow(table);
    }

    ucs_access_lock_write(&table->lock);
    *ucs_region_find(table, region->token) = entry;
    ucs_range_tree_insert(&table->ranges, &entry->node);
    ucs_access_lock_end_write(&table->lock);
    return UCS_OK;
}

ucs_status_t ucs_region_add(ucs_region_table_t *table, ucs_region_t *region)
{
    ucs_status_t status;

    pthread_mutex_lock(&table->change_lock);
    status = ucs_region_insert(table, region);
    pthread_mutex_unlock(&table->change_lock);

    return status;
}

void ucs_region_remove(ucs_region_table_t *table, const ucs_region_t *region)
{
    ucs_region_entry_t **link, *entry;
    ucs_region_hole_t *hole;

    pthread_mutex_lock(&table->change_lock);
    link  = ucs_region_find(table, region->token);
    entry = *link;

    ucs_access_lock_write(&table->lock);
    *link = entry->next;
    ucs_range_tree_remove(&table->ranges, &entry->node);
    while ((hole = entry->holes) != NULL) {
        entry->holes = hole->next;
        ucs_region_put_hole(table, hole);
    }

    ucs_access_lock_end_write(&table->lock);

    --table->count;
    pthread_mutex_unlock(&table->change_lock);
    free(entry);
}

static UCS_F_ALWAYS_INLINE ucs_region_result_t
ucs_region_check_entry(const ucs_region_entry_t *entry, uint64_t address,
                       uint64_t length, unsigned right)
{
    ucs_region_result_t result = ucs_region_check(&entry->region, address,
                                                  length, right);
    const ucs_region_hole_t *hole;

    if (ucs_unlikely(result != UCS_REGION_OK)) {
        return result;
    }

    for (hole = entry->holes; ucs_unlikely(hole != NULL); hole = hole->next) {
        if ((address < hole->end) && ((address + length) > hole->start)) {
            return UCS_REGION_UNMAPPED;
        }
    }

    return ucs_unlikely(entry->is_lost) ? UCS_REGION_UNMAPPED : UCS_REGION_OK;
}

/* Ends the reading too */
static UCS_F_ALWAYS_INLINE ucs_region_result_t ucs_region_access_as(
        ucs_access_count_t *reader, const ucs_region_table_t *table,
        uint64_t token, uint64_t address, uint64_t length, unsigned right,
        ucs_guard_func_t func, void *arg)
{
    const ucs_region_entry_t *entry = *ucs_region_find(table, token);
    ucs_region_result_t result;

    result = ucs_likely(entry != NULL) ?
                     ucs_region_check_entry(entry, address, length, right) :
                     UCS_REGION_BAD_TOKEN;
    if (ucs_likely(result == UCS_REGION_OK) &&
        ucs_unlikely(
                !ucs_guard_call((const void *)address, length, func, arg))) {
        result = UCS_REGION_FAULT;
    }

    /* This also releases a put's bytes to a thread that polls for a later one
     */
    ucs_access_lock_end_read(reader);
    return result;
}

/* Apart, so that the usual access need not keep its arguments across a wait */
static UCS_F_NOINLINE ucs_region_result_t ucs_region_access_later(
        ucs_region_table_t *table, uint64_t token, uint64_t address,
        uint64_t length, unsigned right, ucs_guard_func_t func, void *arg)
{
    return ucs_region_access_as(ucs_access_lock_read(&table->lock), table,
                                token, address, length, right, func, arg);
}

ucs_region_result_t ucs_region_access(ucs_region_table_t *table, uint64_t token,
                                      uint64_t address, uint64_t length,
                                      unsigned right, ucs_guard_func_t func,
                                      void *arg)
{
    ucs_access_count_t *reader = ucs_access_lock_try_read(&table->lock);

    return ucs_likely(reader != NULL) ?
                   ucs_region_access_as(reader, table, token, address, length,
                                        right, func, arg) :
                   ucs_region_access_later(table, token, address, length, right,
                                           func, arg);
}

const char *ucs_region_result_string(ucs_region_result_t result)
{
    switch (result) {
    case UCS_REGION_OK:
        return "allowed";
    case UCS_REGION_BAD_TOKEN:
        return "the remote key is unknown, or its memory was deregistered";
    case UCS_REGION_BAD_RANGE:
        return "the range is outside the bounds of the remote key";
    case UCS_REGION_BAD_RIGHTS:
        return "the remote key lacks the access rights for it";
    case UCS_REGION_BAD_ALIGNMENT:
        return "the address is not aligned to the atomic's width";
    case UCS_REGION_UNMAPPED:
        return "the remote key's memory was unmapped after its registration";
    case UCS_REGION_FAULT:
        return "the remote key's memory is protected against that access, or "
               "its file was truncated";
    case UCS_REGION_COPY_FAILED:
        return "the copy to or from the GPU failed";
    default:
        return "unknown result";
    }
}
