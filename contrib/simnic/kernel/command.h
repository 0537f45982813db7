/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The kernel's side of the uverbs ioctl: one table of commands, and access to
 * their attributes. A handler returns 0 or an errno value.
 */

#ifndef SIMNIC_COMMAND_H_
#define SIMNIC_COMMAND_H_

#include "core/process.h"

#include <errno.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>

/* Parts of the Linux 7.2 interface that older kernel headers lack */
enum {
    SIMNIC_METHOD_PORT_SPEED       = 7,
    SIMNIC_ATTR_PORT_SPEED_PORT    = 0,
    SIMNIC_ATTR_PORT_SPEED_RESP    = 1,
    SIMNIC_METHOD_REG_MR           = 5,
    SIMNIC_ATTR_CREATE_CQ_BUF_UMEM = 12,
    SIMNIC_ATTR_CREATE_CQ_DBR_UMEM = 0x1003,
    SIMNIC_ATTR_CREATE_QP_BUF_UMEM = 15,
    SIMNIC_ATTR_CREATE_QP_DBR_UMEM = 0x1002,
    SIMNIC_QUERY_DEVICE_OOO_DP     = 1 << 4,
    SIMNIC_MODIFY_QP_OOO_DP        = 1 << 0
};

enum {
    SIMNIC_ATTR_REG_MR_HANDLE,
    SIMNIC_ATTR_REG_MR_PD_HANDLE,
    SIMNIC_ATTR_REG_MR_DMA_HANDLE,
    SIMNIC_ATTR_REG_MR_IOVA,
    SIMNIC_ATTR_REG_MR_ADDR,
    SIMNIC_ATTR_REG_MR_LENGTH,
    SIMNIC_ATTR_REG_MR_ACCESS_FLAGS,
    SIMNIC_ATTR_REG_MR_FD,
    SIMNIC_ATTR_REG_MR_FD_OFFSET,
    SIMNIC_ATTR_REG_MR_RESP_LKEY,
    SIMNIC_ATTR_REG_MR_RESP_RKEY
};

typedef struct {
    uint32_t type;
    int32_t fd;
    uint32_t flags[2];
    uint64_t offset;
    uint64_t length;
} simnic_buffer_desc_t;

#define SIMNIC_WIDTH_4X  2
#define SIMNIC_SPEED_EDR 32
#define SIMNIC_LINK_DOWN 2 /* polling */
#define SIMNIC_LINK_UP   5

typedef struct {
    int fd;
    struct ib_uverbs_ioctl_hdr *header;
    simnic_context_t *context;
} simnic_cmd_t;

typedef int simnic_handler_t(simnic_cmd_t *cmd);


/* Takes the lock itself. */
int simnic_cmd_execute(int fd, struct ib_uverbs_ioctl_hdr *header);

bool simnic_cmd_exists(const char *name);

bool simnic_cmd_has(const simnic_cmd_t *cmd, uint16_t id);

/* 0 if the attribute is absent */
size_t simnic_cmd_size(const simnic_cmd_t *cmd, uint16_t id);

/* A number, handle or descriptor; 0 if the attribute is absent */
uint64_t simnic_cmd_value(const simnic_cmd_t *cmd, uint16_t id);

/* Returns a new handle or descriptor to the caller. */
void simnic_cmd_set_value(simnic_cmd_t *cmd, uint16_t id, uint64_t value);

/* Both fill up with zeros what the other side does not supply. */
void simnic_cmd_in(const simnic_cmd_t *cmd, uint16_t id, void *data,
                   size_t size);

void simnic_cmd_out(simnic_cmd_t *cmd, uint16_t id, const void *data,
                    size_t size);

void simnic_cmd_out_u32(simnic_cmd_t *cmd, uint16_t id, uint32_t value);

/* The object with that handle in the command's context, or NULL */
void *
simnic_cmd_lookup(const simnic_cmd_t *cmd, simnic_kind_t kind, uint64_t handle);

/* The same, for a handle in an attribute */
void *
simnic_cmd_object(const simnic_cmd_t *cmd, simnic_kind_t kind, uint16_t id);

/* Destroys the object unless it is NULL or in use. */
int simnic_cmd_destroy(simnic_kind_t kind, void *entry);


/* device.c */

/* The device whose node this path is, or -1. Takes the lock itself. */
int simnic_device_by_path(const char *path);

/* Notes the device that this thread's next context is on. Needs no lock. */
void simnic_device_opened(int device);

/* NULL if there is none */
simnic_port_t *simnic_port_by_name(const char *device, unsigned number);

/* NULL unless the context is this process's own */
simnic_context_t *simnic_context_by_fd(int fd);

/* Also one that a forked child has inherited */
simnic_context_t *simnic_context_of_any_process(int fd);

/* Closes this process's contexts whose descriptor is gone: one that failed to
 * open fully never says that it has closed. */
void simnic_contexts_reap(void);

simnic_device_t *simnic_device_of(const simnic_object_t *object);

/* That of its context, or the one that this thread is opening */
const simnic_device_t *simnic_cmd_device(const simnic_cmd_t *cmd);

/* What every driver does for get_context. Returns 0 or an errno value. */
int simnic_context_open(simnic_cmd_t *cmd);

/* Answers the two attributes that every context has. */
void simnic_context_describe(simnic_cmd_t *cmd, uint16_t vectors_id,
                             uint16_t support_id);

uint32_t simnic_max_qp(void);

/* NULL if the device has no port of that number */
const simnic_port_t *
simnic_port_get(const simnic_device_t *device, uint64_t number);

simnic_handler_t simnic_query_gid_entry, simnic_query_gid_table;

#endif
