/* SPDX-License-Identifier: BSD-3-Clause */

/* The default command: can a job run here, and what would defeat it? */

#ifndef INFO_CHECK_H_
#define INFO_CHECK_H_

#include "job.h"
#include "module.h"
#include "site.h"

typedef struct {
    const info_site_t *site;
    info_module_t module;
    info_job_t job;
    unsigned timeout; /* Seconds for each loopback transfer */
} info_check_t;


void info_check_run(const info_site_t *site, unsigned timeout);


/* Writes each device, with its ports and their transfers; in devices.c */
void info_check_devices(const info_check_t *check);


/* Finds the settings that defeat the user; in advice.c */
void info_check_advise(const info_check_t *check);

/* Writes whether the shipped MCA settings are in force; in mca.c */
void info_check_open_mpi(void);

#endif
