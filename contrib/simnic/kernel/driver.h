/* SPDX-License-Identifier: BSD-3-Clause */

/* What differs between the kinds of device. mlx5/ and efa/ each have one. */

#ifndef SIMNIC_DRIVER_H_
#define SIMNIC_DRIVER_H_

#include "doorbell/uar.h"

/* In place of an object: a command of the old interface, sent by ioctl */
#define SIMNIC_WRITE 0xffff
#define SIMNIC_EX(_name) \
    (IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_EX_CMD_##_name)
#define SIMNIC_CALL(_name) simnic_##_name, #_name

typedef struct {
    uint16_t object;
    uint32_t method;
    simnic_handler_t *handler;
    const char *name;
} simnic_command_t;

typedef struct {
    /* Besides the common ones. The last has no name. */
    const simnic_command_t *commands;

    /* Does what is due on a queue pair of this process; schedules the rest. */
    void (*qp_progress)(simnic_qp_t *qp);
    void (*qp_release)(simnic_qp_t *qp);
    void (*cq_release)(simnic_cq_t *cq);
    void (*ah_release)(const simnic_ah_t *ah);

    /* Trap engine: the program stored at that offset of the page. */
    void (*uar_store)(simnic_uar_t *uar, size_t offset,
                      const simnic_store_t *store);

    /* Thread engine: whether a poll would find anything. Needs no lock. */
    bool (*uar_is_rung)(const simnic_uar_t *uar);
    void (*uar_poll)(simnic_uar_t *uar);
} simnic_driver_t;

extern const simnic_driver_t simnic_mlx5_driver, simnic_efa_driver;


static inline const simnic_driver_t *
simnic_driver(const simnic_device_t *device)
{
    return device->is_efa ? &simnic_efa_driver : &simnic_mlx5_driver;
}

static inline const simnic_driver_t *
simnic_driver_of(const simnic_object_t *object)
{
    return simnic_driver(simnic_device_of(object));
}

#endif
