/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What a job in this environment would get. UCP itself is asked, so that its
 * aliases, UCX_NET_DEVICES and UCX_MODULES mean here what they mean to the job.
 */

#ifndef INFO_JOB_H_
#define INFO_JOB_H_

#include "state.h"

#include <uct/ib/ccbuf/base/role.h>

typedef struct {
    char transport[UCT_TL_NAME_MAX];
    char device[UCT_DEVICE_NAME_MAX];
    unsigned ccbuf_name; /* The transport's bit among our names; 0 unless the
                            lane is ours */
    int is_on_network; /* Its device is a port or a network interface */
} info_lane_t;


typedef struct {
    info_lane_t *lanes;
    unsigned count;
    ucs_status_t status; /* Of starting UCP and a worker */
    info_state_t state; /* The ifaces of ccbuf's that the worker had */
} info_job_t;


/* Starts UCP and a worker, and closes them. What they log is a warning. */
void info_job_try(info_job_t *job, const uct_ccbuf_role_t *role);


void info_job_cleanup(info_job_t *job);


/* The first lane of a transport, or NULL */
const info_lane_t *info_job_find(const info_job_t *job, const char *transport);


/*
 * Whether a lane is ccbuf's and on this device or port; NULL matches any. Those
 * named after network interfaces do not count, since they only connect.
 */
int info_job_uses(const info_job_t *job, const char *transport,
                  const char *device);


/* device is the name of a port, or of all the ports of a device */
int info_lane_is_on(const info_lane_t *lane, const char *device);


/* Writes its members of the object that is open */
void info_job_show(const info_job_t *job);

#endif
