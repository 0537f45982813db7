/* SPDX-License-Identifier: BSD-3-Clause */

#include "kernel/driver.h"
#include "memory/memory.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* This process's pages; for the trap engine, also where each is mapped */
static simnic_set_t simnic_own_uars;
static uintptr_t simnic_uar_addresses[SIMNIC_MAX_SLOTS];
static uint32_t simnic_last_uar;

static ino_t simnic_pages_inode;
static char *simnic_pages;


int simnic_uar_init(void)
{
    char path[PATH_MAX];
    struct stat status;
    int fd;

    fd = open(simnic_path(path, "uar"), O_RDWR | O_CLOEXEC);
    if (fd < 0) {
        return errno;
    }

    fstatat(fd, "", &status, AT_EMPTY_PATH);
    simnic_pages_inode = status.st_ino;
    if (simnic.trap) {
        simnic_trap_install();
    } else if (simnic_pages == NULL) {
        simnic_pages = simnic_dma_map(fd, SIMNIC_MAX_SLOTS * simnic.page_size);
    }

    close(fd);
    return (simnic.trap || (simnic_pages != NULL)) ? 0 : ENOMEM;
}

void simnic_uar_after_fork(void)
{
    memset(&simnic_own_uars, 0, sizeof(simnic_own_uars));
    simnic_last_uar = 0;
    simnic_pages    = NULL;
}

int simnic_set_doorbell_pages(const char *device, unsigned pages)
{
    sigset_t mask;
    int index;

    if (!simnic_enter(&mask)) {
        return errno;
    }

    index = simnic_device_by_name(simnic.fabric, device);
    if (index >= 0) {
        simnic.fabric->devices[index].max_uars = pages;
    }

    simnic_leave(&mask);
    return (index >= 0) ? 0 : ENODEV;
}

/* The pages of all processes come out of the function's one BAR. */
static bool simnic_uar_bar_is_full(const simnic_device_t *device)
{
    const simnic_object_t *uar;
    uint32_t slot, count = 0;

    if (device->max_uars == 0) {
        return false;
    }

    for (slot = 1; slot <= simnic.fabric->tables[SIMNIC_KIND_uar].last_used;
         ++slot) {
        uar = simnic_object_get(SIMNIC_KIND_uar, slot);
        count += (uar != NULL) && (simnic_device_of(uar) == device) &&
                 simnic_process_is_alive(SIMNIC_AT(process, uar->process));
    }

    return count >= device->max_uars;
}

simnic_uar_t *simnic_uar_new(simnic_context_t *context)
{
    simnic_uar_t *uar = simnic_uar_bar_is_full(
                                &simnic.fabric->devices[context->device]) ?
                                NULL :
                                simnic_object_new(SIMNIC_KIND_uar, context);

    if (uar == NULL) {
        return NULL;
    }

    if (!simnic.trap) {
        memset(simnic_uar_page(uar), 0, simnic.page_size);
    }

    simnic_uar_addresses[uar->object.slot] = 0;
    simnic_set_add(&simnic_own_uars, uar->object.slot);
    return uar;
}

uint64_t simnic_uar_key(const simnic_uar_t *uar)
{
    return (simnic.trap ? SIMNIC_FILE_SIZE : 0) +
           (uar->object.slot * simnic.page_size);
}

char *simnic_uar_page(const simnic_uar_t *uar)
{
    return simnic_pages + (uar->object.slot * simnic.page_size);
}

void simnic_uar_release(simnic_uar_t *uar)
{
    simnic_set_remove(&simnic_own_uars, uar->object.slot);
    simnic_last_uar = 0;
}

/* Notes the address, if this line of /proc/self/maps has a page there.
 * Neighbours in the file and in memory share a line. */
static void simnic_uar_note_mapping(char *line, uintptr_t address)
{
    uintptr_t start = strtoul(line, &line, 16);
    uintptr_t end   = strtoul(line + 1, &line, 16);
    uint64_t offset = strtoull(line + strlen(" -w-s"), &line, 16);
    uint64_t page   = (offset + address - start - SIMNIC_FILE_SIZE) /
                    simnic.page_size;
    const char *inode = strchr(line + 1, ' ');

    if ((address >= start) && (address < end) && (inode != NULL) &&
        (strtoull(inode, NULL, 10) == simnic_pages_inode) &&
        (page < SIMNIC_MAX_SLOTS)) {
        simnic_uar_addresses[page] = address;
    }
}

/* libmlx5 maps the pages itself, and only the kernel knows where. */
static void simnic_uar_find_mapping(int fd, void *page)
{
    static char text[4 * PATH_MAX];
    size_t kept = 0;
    char *line, *end;
    ssize_t length;
    while ((length = read(fd, text + kept, sizeof(text) - kept - 1)) > 0) {
        text[kept + length] = '\0';
        for (line = text; (end = strchr(line, '\n')) != NULL; line = end + 1) {
            simnic_uar_note_mapping(line, *(uintptr_t *)page);
        }

        kept = strlen(line);
        memmove(text, line, kept);
    }
}

static uint32_t simnic_uar_search(uintptr_t page)
{
    uint32_t slot;

    SIMNIC_SET_FOREACH(slot, &simnic_own_uars)
    {
        if (simnic_uar_addresses[slot] == page) {
            break;
        }
    }

    return slot;
}

simnic_uar_t *simnic_uar_by_address(uintptr_t address)
{
    uintptr_t page = address & ~(simnic.page_size - 1);

    if ((simnic_last_uar == 0) ||
        (simnic_uar_addresses[simnic_last_uar] != page)) {
        simnic_last_uar = simnic_uar_search(page);
    }

    if (simnic_last_uar == 0) {
        simnic_with_file("/proc/self/maps", O_RDONLY, simnic_uar_find_mapping,
                         &page);
        simnic_last_uar = simnic_uar_search(page);
    }

    return simnic_object_get(SIMNIC_KIND_uar, simnic_last_uar);
}

bool simnic_uar_any_rung(void)
{
    const simnic_uar_t *uar;
    uint32_t slot;

    SIMNIC_SET_FOREACH(slot, &simnic_own_uars)
    {
        uar = SIMNIC_AT(uar, slot);
        if (simnic_driver_of(&uar->object)->uar_is_rung(uar)) {
            return true;
        }
    }

    return false;
}

void simnic_uar_poll(void)
{
    simnic_uar_t *uar;
    uint32_t slot;

    SIMNIC_SET_FOREACH(slot, &simnic_own_uars)
    {
        uar = SIMNIC_AT(uar, slot);
        simnic_driver_of(&uar->object)->uar_poll(uar);
    }
}
