/* SPDX-License-Identifier: BSD-3-Clause */

#include "mlx5/dm.h"
#include "mlx5/queue.h"

#include <fcntl.h>
#include <rdma/mlx5_user_ioctl_verbs.h>
#include <string.h>

#define SIMNIC_DM_SUPPLY   (128 * 1024)
#define SIMNIC_DM_LOG_UNIT 6
#define SIMNIC_DM_UNIT     (1u << SIMNIC_DM_LOG_UNIT)

/* The firmware's limit is assumed to be a page */
#define SIMNIC_DM_MAX_LOG_ALIGN 12

/* The part of a device's BAR in which its memory appears. An allocation takes
 * whole pages of it, however little it takes of the supply. */
#define SIMNIC_DM_WINDOW_PAGES 256

/* Each device's window, as mapped here */
static char *simnic_dm_windows[SIMNIC_MAX_DEVICES];


uint64_t simnic_dm_supply(const simnic_device_t *device)
{
    return (device->hardened || simnic.no_dm) ? 0 : SIMNIC_DM_SUPPLY;
}

static uint64_t simnic_dm_round_up(uint64_t length, uint64_t unit)
{
    return length + (-length % unit);
}

static uint32_t simnic_dm_device(const simnic_dm_t *dm)
{
    return SIMNIC_AT(context, dm->object.context)->device;
}

/* libmlx5 makes a page of the file from an index: the low byte, then its
 * command, then the high byte. That is the device's number here, plus one to
 * keep clear of the doorbell pages. */
static uint16_t simnic_dm_page_index(const simnic_dm_t *dm)
{
    return ((simnic_dm_device(dm) + 1) << 8) | (dm->start / simnic.page_size);
}

static void simnic_dm_map_window(int fd, void *device_p)
{
    const uint64_t device = *(const uint32_t *)device_p;
    const uint64_t page = ((device + 1) << 16) | (MLX5_IB_MMAP_DEVICE_MEM << 8);

    simnic_dm_windows[device] = simnic_dma_map_at(fd, page * simnic.page_size,
                                                  SIMNIC_DM_WINDOW_PAGES *
                                                          simnic.page_size);
}

/* NULL on failure */
static char *simnic_dm_window(uint32_t device)
{
    char path[PATH_MAX];

    if (simnic_dm_windows[device] == NULL) {
        simnic_with_file(simnic_path(path, "uar"), O_RDWR, simnic_dm_map_window,
                         &device);
    }

    return simnic_dm_windows[device];
}

bool simnic_dm_locate(simnic_mem_t *mem)
{
    const simnic_dm_t *dm = SIMNIC_AT(dm, mem->dm);
    const char *window    = simnic_dm_window(simnic_dm_device(dm));

    if (window == NULL) {
        return false;
    }

    *mem    = simnic_mem_local(window + dm->start + mem->address);
    mem->dm = dm->object.slot;
    return true;
}

void simnic_dm_after_fork(void)
{
    memset(simnic_dm_windows, 0, sizeof(simnic_dm_windows));
}

/* The first of enough free pages, or -1 if the supply or the window is used up
 */
static int simnic_dm_find_room(uint32_t device, uint64_t size)
{
    const uint64_t needed = simnic_dm_round_up(size, simnic.page_size) /
                            simnic.page_size;
    bool is_taken[SIMNIC_DM_WINDOW_PAGES] = {0};
    uint64_t total = size, run = 0;
    const simnic_dm_t *dm;
    uint32_t slot, page;

    for (slot = 1; slot <= simnic.fabric->tables[SIMNIC_KIND_dm].last_used;
         ++slot) {
        dm = simnic_object_get(SIMNIC_KIND_dm, slot);
        if ((dm != NULL) && (simnic_dm_device(dm) == device)) {
            total += simnic_dm_round_up(dm->length, SIMNIC_DM_UNIT);
            for (page = dm->start / simnic.page_size;
                 page * simnic.page_size < dm->start + dm->length; ++page) {
                is_taken[page] = true;
            }
        }
    }

    for (page = 0; (page < SIMNIC_DM_WINDOW_PAGES) && (run < needed); ++page) {
        run = is_taken[page] ? 0 : run + 1;
    }

    return ((total <= SIMNIC_DM_SUPPLY) && (run == needed)) ?
                   (int)(page - run) :
                   -1;
}

static void simnic_dm_describe(simnic_cmd_t *cmd, const simnic_dm_t *dm,
                               uint16_t offset_id, uint16_t index_id)
{
    const uint64_t offset = dm->start % simnic.page_size;
    const uint16_t index  = simnic_dm_page_index(dm);

    simnic_cmd_out(cmd, offset_id, &offset, sizeof(offset));
    simnic_cmd_out(cmd, index_id, &index, sizeof(index));
}

int simnic_alloc_dm(simnic_cmd_t *cmd)
{
    const uint64_t length = simnic_cmd_value(cmd, UVERBS_ATTR_ALLOC_DM_LENGTH);
    const uint32_t log_align = simnic_cmd_value(cmd,
                                                UVERBS_ATTR_ALLOC_DM_ALIGNMENT);
    const uint64_t size      = simnic_dm_round_up(length, SIMNIC_DM_UNIT);
    const uint32_t device    = cmd->context->device;
    simnic_dm_t *dm;
    int page;

    if ((simnic_dm_supply(simnic_cmd_device(cmd)) == 0) ||
        (simnic_cmd_value(cmd, MLX5_IB_ATTR_ALLOC_DM_REQ_TYPE) !=
         MLX5_IB_UAPI_DM_TYPE_MEMIC)) {
        return EOPNOTSUPP;
    }

    if ((size == 0) || (log_align > SIMNIC_DM_MAX_LOG_ALIGN)) {
        return EINVAL;
    }

    simnic_reclaim_dead_processes();
    page = (size <= SIMNIC_DM_SUPPLY) ? simnic_dm_find_room(device, size) : -1;
    dm   = ((page >= 0) && (simnic_dm_window(device) != NULL)) ?
                   simnic_object_new(SIMNIC_KIND_dm, cmd->context) :
                   NULL;
    if (dm == NULL) {
        return ENOMEM;
    }

    /* A program may count neither on zeros, nor on the start of a page */
    dm->object.process = cmd->context->object.process;
    dm->length         = length;
    dm->start          = (page * simnic.page_size) +
                ((-size % simnic.page_size) & -(1ull << log_align));
    simnic_fill_garbage(simnic_dm_window(device) + dm->start, size,
                        dm->object.generation);

    simnic_cmd_set_value(cmd, UVERBS_ATTR_ALLOC_DM_HANDLE, dm->object.slot);
    simnic_dm_describe(cmd, dm, MLX5_IB_ATTR_ALLOC_DM_RESP_START_OFFSET,
                       MLX5_IB_ATTR_ALLOC_DM_RESP_PAGE_INDEX);
    return 0;
}

int simnic_query_dm(simnic_cmd_t *cmd)
{
    const simnic_dm_t *dm = simnic_cmd_object(cmd, SIMNIC_KIND_dm,
                                              MLX5_IB_ATTR_QUERY_DM_REQ_HANDLE);
    uint64_t length;

    if (dm == NULL) {
        return EINVAL;
    }

    length = dm->length;
    simnic_cmd_out(cmd, MLX5_IB_ATTR_QUERY_DM_RESP_LENGTH, &length,
                   sizeof(length));
    simnic_dm_describe(cmd, dm, MLX5_IB_ATTR_QUERY_DM_RESP_START_OFFSET,
                       MLX5_IB_ATTR_QUERY_DM_RESP_PAGE_INDEX);
    return 0;
}

int simnic_destroy_dm(simnic_cmd_t *cmd)
{
    return simnic_cmd_destroy(SIMNIC_KIND_dm,
                              simnic_cmd_object(cmd, SIMNIC_KIND_dm,
                                                UVERBS_ATTR_FREE_DM_HANDLE));
}
