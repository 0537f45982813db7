/* SPDX-License-Identifier: BSD-3-Clause */

#include "device.h"

#include <ucm/api/ucm.h>
#include <ucs/debug/log_def.h>
#include <ucs/memory/memtype_cache.h>

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define DEVICE_SIZE (1ul << 30)
#define PAGE_LENGTH 4096ul

/* libucm exports them for its own modules, with no installed header */
void ucm_event_enter(void);
void ucm_event_leave(void);
void ucm_event_dispatch(ucm_event_type_t type, ucm_event_t *event);

mockgpu_counters_t mockgpu_ucx_counters;

static char *addresses; /* What the program sees */
static char *contents;
static size_t used;

static char *map(int protection)
{
    void *address = mmap(NULL, DEVICE_SIZE, protection,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (address == MAP_FAILED) {
        ucs_error("mockgpu: mmap failed: %m");
        abort();
    }

    return address;
}

/* On return the access faults again, and the default action ends the process */
static void explain_fault(int number, siginfo_t *info, void *context)
{
    static const char text[] = "mockgpu: the CPU touched GPU memory\n";

    if (mockgpu_owns(info->si_addr) &&
        (write(STDERR_FILENO, text, sizeof(text) - 1) < 0)) {
        abort();
    }
}

static void UCS_F_CTOR open_device(void)
{
    const struct sigaction action = {.sa_sigaction = explain_fault,
                                     .sa_flags     = SA_SIGINFO | SA_RESETHAND};

    sigaction(SIGSEGV, &action, NULL);
    addresses = map(PROT_NONE);
    contents  = map(PROT_READ | PROT_WRITE);
}

void *mockgpu_alloc(size_t length)
{
    ucs_memory_info_t info;
    size_t offset;

    if (length > DEVICE_SIZE) {
        return NULL;
    }

    length = (length + PAGE_LENGTH - 1) & ~(PAGE_LENGTH - 1);
    offset = __atomic_fetch_add(&used, length, __ATOMIC_RELAXED);
    if ((offset + length) > DEVICE_SIZE) {
        return NULL;
    }

    /* What UCX's hook on cudaMalloc does. The first look-up makes the cache. */
    ucs_memtype_cache_lookup(addresses + offset, length, &info);
    ucs_memtype_cache_update(addresses + offset, length,
                             UCS_MEMORY_TYPE_UNKNOWN, UCS_SYS_DEVICE_ID_UNKNOWN,
                             0);
    return addresses + offset;
}

void mockgpu_free(void *address, size_t length)
{
    ucm_event_t event = {.mem_type = {address, length, UCS_MEMORY_TYPE_CUDA}};

    ucm_event_enter();
    ucm_event_dispatch(UCM_EVENT_MEM_TYPE_FREE, &event);
    ucm_event_leave();
}

int mockgpu_owns(const void *address)
{
    return ((uintptr_t)address - (uintptr_t)addresses) < DEVICE_SIZE;
}

static void *translate(const void *address)
{
    return mockgpu_owns(address) ?
                   (contents + ((const char *)address - addresses)) :
                   (void *)address;
}

void mockgpu_copy(void *to, const void *from, size_t length)
{
    if (length > 0) {
        memcpy(translate(to), translate(from), length);
    }
}
