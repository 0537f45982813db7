/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "check.h"

#include "findings.h"
#include "output.h"
#include "verdict.h"

void info_check_run(const info_site_t *site, unsigned timeout)
{
    info_check_t check = {.site = site, .timeout = timeout};

    info_module_load(&check.module);
    info_module_show(&check.module);
    info_site_show(site);
    info_site_check_key(site);

    if (check.module.component != NULL) {
        info_job_try(&check.job, &site->role);
    }

    info_check_devices(&check);

    if (check.module.component != NULL) {
        info_check_advise(&check);
        info_verdict_give(&check.job);
        info_job_cleanup(&check.job);
    }

    info_check_open_mpi();
}
