/* SPDX-License-Identifier: BSD-3-Clause */

/* Settings that defeat the user, judged by the lanes that a job would get */

#include "config.h"

#include "check.h"

#include "findings.h"
#include "launch.h"

typedef struct {
    const info_check_t *check;
    int has_bounce;
    int has_stock_on_bounce;
} info_advice_t;


static void info_advice_on_device(const char *name, int is_bounce, void *arg)
{
    info_advice_t *advice = arg;
    const info_job_t *job = &advice->check->job;
    int has_stock         = 0;
    unsigned i;

    for (i = 0; i < job->count; ++i) {
        has_stock |= (job->lanes[i].ccbuf_name == 0) &&
                     info_lane_is_on(&job->lanes[i], name);
    }

    advice->has_bounce |= is_bounce;
    if (has_stock && is_bounce) {
        advice->has_stock_on_bounce = 1;
        info_findings_add(
                (job->status != UCS_OK) &&
                        (advice->check->site->md.enable != UCS_NO),
                "%s: UCX's own InfiniBand transports fail on a bounce device, "
                "and keep a worker from starting; unset UCX_CCBUF_STAND_IN, or "
                "set UCX_TLS=%s",
                name, info_launch_tls(advice->check->site));
    }
}

static void info_advice_explain_absence(const info_advice_t *advice)
{
    const info_site_t *site = advice->check->site;

    if (site->md.enable == UCS_NO) {
        info_error("UCX_CCBUF_ENABLE=n hides every device from ccbuf; unset "
                   "it");
    } else if (site->role.has_ordinary && !advice->has_bounce &&
               (site->md.enable == UCS_AUTO) &&
               info_site_has_default_tls(site)) {
        info_warn("no device is a bounce device, so ccbuf stays out until "
                  "UCX_TLS names it, as in UCX_TLS=%s",
                  info_launch_tls(site));
    } else if (!info_findings_has_error(0)) {
        info_error("a job would not use ccbuf on a NIC: UCX_TLS (%s) or "
                   "UCX_NET_DEVICES leaves it out; name %s, and one of the "
                   "ports above",
                   site->tls,
                   info_site_is_efa(site) ? UCT_CCBUF_SRD_NAME :
                                            UCT_CCBUF_RC_NAME
                           " or " UCT_CCBUF_UD_NAME);
    }
}

void info_check_advise(const info_check_t *check)
{
    const info_job_t *job = &check->job;
    info_advice_t advice  = {.check = check};

    uct_ccbuf_device_for_each(info_advice_on_device, &advice);

    if (check->site->is_sealed && (job->state.count > 0) &&
        (info_job_find(job, "tcp") != NULL)) {
        info_warn("UCX allows tcp beside sealing, so UCP would send part of "
                  "the data as plaintext; unset UCX_CCBUF_ALLOW_TCP, and let "
                  "UCX_TLS allow ccbuf");
    }

    if (!check->site->is_sealed && !info_site_has_default_tls(check->site) &&
        (info_job_find(job, "cma") != NULL) &&
        info_job_uses(job, UCT_CCBUF_RC_NAME, NULL)) {
        info_warn("UCX_TLS allows cma, which cannot read shared memory and so "
                  "costs zero copy; name posix,sysv,self in place of sm");
    }

    if (!info_job_uses(job, NULL, NULL)) {
        info_advice_explain_absence(&advice);
    }

    if ((job->status != UCS_OK) && !advice.has_stock_on_bounce &&
        !info_findings_has_error(0)) {
        info_error("UCP cannot start a worker with these settings: %s",
                   ucs_status_string(job->status));
    }
}
