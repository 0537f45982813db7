/* SPDX-License-Identifier: BSD-3-Clause */

#include "kernel/driver.h"
#include "mlx5/dm.h"
#include "mlx5/queue.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SIMNIC_REGISTERS_OFFSET 0x800
#define SIMNIC_HALVES           (2 * SIMNIC_UAR_REGISTERS)
#define SIMNIC_DOORBELL_SIZE    sizeof(uint64_t)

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

int simnic_alloc_uar(simnic_cmd_t *cmd)
{
    const bool is_uncached =
            simnic_cmd_value(cmd, MLX5_IB_ATTR_UAR_OBJ_ALLOC_TYPE) ==
            MLX5_IB_UAPI_UAR_ALLOC_TYPE_NC;
    const simnic_uar_t *uar;
    uint64_t offset;
    uint32_t slot;

    if (simnic.no_blueflame && !is_uncached) {
        return EOPNOTSUPP;
    }

    uar = simnic_uar_new(cmd->context);
    if (uar == NULL) {
        return ENOMEM;
    }

    slot   = uar->object.slot;
    offset = simnic_uar_key(uar);
    if ((cmd->context->first_uar == 0) && is_uncached) {
        cmd->context->first_uar = slot;
    }

    simnic_cmd_set_value(cmd, MLX5_IB_ATTR_UAR_OBJ_ALLOC_HANDLE, slot);
    simnic_cmd_out(cmd, MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_OFFSET, &offset,
                   sizeof(offset));
    simnic_cmd_out_u32(cmd, MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_LENGTH,
                       simnic.page_size);
    simnic_cmd_out_u32(cmd, MLX5_IB_ATTR_UAR_OBJ_ALLOC_PAGE_ID, slot);
    return 0;
}

int simnic_destroy_uar(simnic_cmd_t *cmd)
{
    simnic_uar_t *uar = simnic_cmd_object(cmd, SIMNIC_KIND_uar,
                                          MLX5_IB_ATTR_UAR_OBJ_DESTROY_HANDLE);

    if (uar == NULL) {
        return EINVAL;
    }

    /* libmlx5 takes a page first thing when it opens a context, and frees it
     * last thing before close(). So that needs no hook. */
    if (uar->object.slot == cmd->context->first_uar) {
        simnic_context_close(cmd->context);
    } else {
        simnic_uar_release(uar);
    }

    return 0;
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

static void simnic_uar_arm(const simnic_uar_t *uar, const simnic_store_t *store)
{
    uint32_t words[2];
    simnic_cq_t *cq;

    memcpy(words, store->data, sizeof(words));
    cq = simnic_object_get(SIMNIC_KIND_cq, be32toh(words[1]));
    if ((cq == NULL) || (cq->uar != uar->object.slot)) {
        simnic_violation(&uar->object,
                         "arm doorbell for CQ %u, which is not on this page",
                         be32toh(words[1]));
        return;
    }

    simnic_cq_arm(cq, be32toh(words[0]));
}

/* A doorbell repeats the start of a work request that the record covers. */
static void simnic_uar_ring(const simnic_uar_t *uar, simnic_register_t *reg,
                            uint32_t half, const uint8_t *doorbell)
{
    struct mlx5_wqe_ctrl_seg ctrl;
    uint16_t index, producer;
    simnic_qp_t *qp;
    uint32_t qpn;

    /* memcpy() may store the same bytes twice */
    if (reg->known && (reg->wqe_size != 0) && (reg->half == half) &&
        (memcmp(reg->wqe, doorbell, SIMNIC_DOORBELL_SIZE) == 0)) {
        return;
    }

    reg->same_half = reg->known && (reg->half == half);
    reg->known     = true;
    reg->half      = half;
    reg->reported  = false;
    reg->wqe_size  = 0;

    memcpy(&ctrl, doorbell, SIMNIC_DOORBELL_SIZE);
    index = be32toh(ctrl.opmod_idx_opcode) >> 8;
    qpn   = be32toh(ctrl.qpn_ds) >> 8;
    qp    = simnic_qp_find(qpn);
    if ((qp == NULL) || (qp->uar != uar->object.slot) ||
        (qp->send_ring.count == 0)) {
        simnic_violation(
                &uar->object,
                "doorbell for QP %#x, which does not send on this page", qpn);
        return;
    }

    producer = simnic_sq_producer(qp);
    simnic_wqe_read(qp, index, reg->wqe, sizeof(reg->wqe));
    if ((uint16_t)(producer - index - 1) >= qp->send_ring.count) {
        simnic_violation(
                &qp->object,
                "QP %#x: doorbell for work request %u, but the doorbell "
                "record says %u",
                qpn, index, producer);
    } else if (memcmp(reg->wqe, doorbell, SIMNIC_DOORBELL_SIZE) != 0) {
        simnic_violation(&qp->object,
                         "QP %#x: doorbell differs from work request %u", qpn,
                         index);
    } else {
        reg->wqe_size = simnic_wqe_size(&ctrl);
        simnic_sq_doorbell(qp, producer);
    }
}

/* The device may execute the copy in place of the ring, so they must agree. */
static void simnic_uar_check_copy(const simnic_uar_t *uar,
                                  simnic_register_t *reg, size_t offset,
                                  const simnic_store_t *store)
{
    size_t end = SIMNIC_MIN(offset + store->size, reg->wqe_size);
    const char *fault;

    if (reg->reported || (end <= offset) || (end <= SIMNIC_DOORBELL_SIZE)) {
        return;
    }

    if (simnic.no_blueflame) {
        fault = "went to a register without write combining";
    } else if (reg->same_half) {
        fault = "went to the same half of the register as the last doorbell";
    } else if (reg->wqe_size > SIMNIC_BF_SIZE) {
        fault = "does not fit the register";
    } else if (memcmp(reg->wqe + offset, store->data, end - offset) != 0) {
        fault = "differs from the work request in the ring";
    } else {
        return;
    }

    simnic_violation(&uar->object, "BlueFlame copy %s", fault);
    reg->reported = true;
}

static void simnic_mlx5_uar_store(simnic_uar_t *uar, size_t offset,
                                  const simnic_store_t *store)
{
    size_t half   = (offset - SIMNIC_REGISTERS_OFFSET) / SIMNIC_BF_SIZE;
    size_t within = offset % SIMNIC_BF_SIZE;
    simnic_register_t *reg;

    /* The kernel has put a page of plain memory there */
    if (simnic_is_detached(&uar->object)) {
        return;
    }

    if ((offset == MLX5_CQ_DOORBELL) && (store->size == SIMNIC_DOORBELL_SIZE)) {
        simnic_uar_arm(uar, store);
        return;
    }

    if ((half >= SIMNIC_HALVES) || (within + store->size > SIMNIC_BF_SIZE) ||
        ((within | store->size) % SIMNIC_DOORBELL_SIZE != 0)) {
        simnic_violation(&uar->object,
                         "store of %u bytes at %#zx of a doorbell page is no "
                         "doorbell",
                         store->size, offset);
        return;
    }

    reg = &uar->registers[half / 2];
    if (within == 0) {
        simnic_uar_ring(uar, reg, half % 2, store->data);
    }

    if (reg->half == half % 2) {
        simnic_uar_check_copy(uar, reg, within, store);
    }
}

/* Whether the word holds a doorbell, which 'take' then clears */
static bool simnic_uar_word_rung(uint32_t slot, size_t offset, bool take)
{
    uint64_t *word = (uint64_t *)(simnic_pages + (slot * simnic.page_size) +
                                  offset);

    return (__atomic_load_n(word, __ATOMIC_RELAXED) != 0) &&
           (!take || (__atomic_exchange_n(word, 0, __ATOMIC_ACQ_REL) != 0));
}

static bool simnic_uar_send_rung(uint32_t slot, bool take)
{
    bool rung = false;
    size_t half;

    for (half = 0; half < SIMNIC_HALVES; ++half) {
        rung |= simnic_uar_word_rung(
                slot, SIMNIC_REGISTERS_OFFSET + (half * SIMNIC_BF_SIZE), take);
    }

    return rung;
}

static bool simnic_mlx5_uar_is_rung(const simnic_uar_t *uar)
{
    return simnic_uar_send_rung(uar->object.slot, false) ||
           simnic_uar_word_rung(uar->object.slot, MLX5_CQ_DOORBELL, false);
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

/* Doorbells overwrite each other between two looks, so one that is seen stands
 * for all queues of its page. Their records say which have news. */
static void simnic_mlx5_uar_poll(simnic_uar_t *uar)
{
    const bool attached = !simnic_is_detached(&uar->object);
    uint16_t producer;
    simnic_qp_t *qp;
    uint32_t slot;

    if (simnic_uar_send_rung(uar->object.slot, true) && attached) {
        SIMNIC_SET_FOREACH(slot, &uar->qps)
        {
            qp       = SIMNIC_AT(qp, slot);
            producer = simnic_sq_producer(qp);
            /* libmlx5 clears the record only after the change to RESET */
            if ((producer != qp->sq.rung) &&
                (qp->attr.qp_state != IBV_QPS_RESET)) {
                simnic_sq_doorbell(qp, producer);
            }
        }
    }

    if (simnic_uar_word_rung(uar->object.slot, MLX5_CQ_DOORBELL, true) &&
        attached) {
        SIMNIC_SET_FOREACH(slot, &uar->cqs)
        {
            simnic_cq_poll_arm(SIMNIC_AT(cq, slot));
        }
    }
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

static const simnic_command_t simnic_mlx5_commands[] = {
        {MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_ALLOC,
         SIMNIC_CALL(alloc_uar)},
        {MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_DESTROY,
         SIMNIC_CALL(destroy_uar)},
        {UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_CONTEXT,
         SIMNIC_CALL(query_context)},
        {UVERBS_OBJECT_DM, UVERBS_METHOD_DM_ALLOC, SIMNIC_CALL(alloc_dm)},
        {UVERBS_OBJECT_DM, MLX5_IB_METHOD_DM_QUERY, SIMNIC_CALL(query_dm)},
        {UVERBS_OBJECT_DM, UVERBS_METHOD_DM_FREE, SIMNIC_CALL(destroy_dm)},
        {UVERBS_OBJECT_MR, UVERBS_METHOD_DM_MR_REG, SIMNIC_CALL(reg_dm_mr)},
        {UVERBS_OBJECT_SRQ, UVERBS_METHOD_SRQ_CREATE, SIMNIC_CALL(create_srq)},
        {SIMNIC_WRITE, IB_USER_VERBS_CMD_MODIFY_SRQ, SIMNIC_CALL(modify_srq)},
        {SIMNIC_WRITE, IB_USER_VERBS_CMD_QUERY_SRQ, SIMNIC_CALL(query_srq)},
        {UVERBS_OBJECT_SRQ, UVERBS_METHOD_SRQ_DESTROY,
         SIMNIC_CALL(destroy_srq)},
        {SIMNIC_WRITE, SIMNIC_EX(MODIFY_QP), SIMNIC_CALL(modify_qp)},
        {0}};

const simnic_driver_t simnic_mlx5_driver = {.commands    = simnic_mlx5_commands,
                                            .qp_progress = simnic_sq_progress,
                                            .qp_release  = simnic_qp_release,
                                            .cq_release  = simnic_cq_release,
                                            .ah_release  = simnic_ah_release,
                                            .uar_store = simnic_mlx5_uar_store,
                                            .uar_is_rung =
                                                    simnic_mlx5_uar_is_rung,
                                            .uar_poll = simnic_mlx5_uar_poll};
