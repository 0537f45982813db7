/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "verdict.h"

#include "findings.h"
#include "output.h"

#include <unistd.h>

#define INFO_VERDICT_PREFIX "UCX_"


/* The ways out of the node, each as a list of names */
typedef struct {
    ucs_string_buffer_t ports; /* ccbuf's, on a NIC */
    ucs_string_buffer_t netdevs; /* ccbuf's, over IP */
    ucs_string_buffer_t others; /* UCX's own transports */
    int is_sealed;
    uint64_t copy_threads;
} info_ways_t;


static void info_verdict_list(ucs_string_buffer_t *list, const char *name)
{
    const char *next = ucs_string_buffer_cstr(list);
    size_t length;

    for (; *next != '\0'; next += length + strspn(next + length, ", ")) {
        length = strcspn(next, ",");
        if ((length == strlen(name)) && (strncmp(next, name, length) == 0)) {
            return;
        }
    }

    ucs_string_buffer_appendf(list, "%s%s",
                              (ucs_string_buffer_length(list) > 0) ? ", " : "",
                              name);
}

/* Those in ucx.conf are the node's, and reach a job that has none of its own */
static const char *info_verdict_find_settings(ucs_string_buffer_t *names)
{
    char **variable;

    for (variable = environ; *variable != NULL; ++variable) {
        if (strncmp(*variable, INFO_VERDICT_PREFIX,
                    strlen(INFO_VERDICT_PREFIX)) == 0) {
            ucs_string_buffer_appendf(names, "%.*s ",
                                      (int)strcspn(*variable, "="), *variable);
        }
    }

    ucs_string_buffer_rtrim(names, " ");
    return (ucs_string_buffer_length(names) > 0) ? "A job with these settings" :
                                                   "A job with no settings";
}

void info_verdict_assume_failure(void)
{
    ucs_string_buffer_t names = UCS_STRING_BUFFER_INITIALIZER;

    info_findings_conclude("%s cannot run on ccbuf.",
                           info_verdict_find_settings(&names));
    ucs_string_buffer_cleanup(&names);
}

static void info_verdict_find_ways(const info_job_t *job, info_ways_t *ways)
{
    const info_iface_t *iface;
    unsigned i;

    for (i = 0; i < job->state.count; ++i) {
        iface = &job->state.ifaces[i];
        info_verdict_list(info_iface_has_nic(iface) ? &ways->ports :
                                                      &ways->netdevs,
                          iface->device);
        ways->is_sealed    = iface->is_sealed;
        ways->copy_threads = ucs_max(ways->copy_threads, iface->copy_threads);
    }

    for (i = 0; i < job->count; ++i) {
        if (job->lanes[i].is_on_network && (job->lanes[i].ccbuf_name == 0)) {
            info_verdict_list(&ways->others, job->lanes[i].transport);
        }
    }
}

static void info_verdict_show_ifaces(const info_state_t *state)
{
    char name[UCT_TL_NAME_MAX + UCT_DEVICE_NAME_MAX];
    const info_iface_t *iface;
    unsigned i;

    info_output_list("ifaces");
    for (i = 0; i < state->count; ++i) {
        iface = &state->ifaces[i];
        if (info_iface_has_nic(iface)) {
            snprintf(name, sizeof(name), "%s/%s", iface->transport,
                     iface->device);
            info_output_object(NULL, name);
            info_output_string("back_end", "%s", iface->back_end);
            info_output_string("features", "%s", iface->features);
            info_output_close();
        }
    }

    info_output_close();
}

/* Returns the word for the network that the job uses */
static const char *info_verdict_conclude(const info_job_t *job,
                                         const info_ways_t *ways,
                                         const char *subject)
{
    const char *ports   = ucs_string_buffer_cstr(&ways->ports);
    const char *netdevs = ucs_string_buffer_cstr(&ways->netdevs);
    const char *others  = ucs_string_buffer_cstr(&ways->others);
    const char *mode    = ways->is_sealed ? "sealed" : "in plaintext";
    const char *beside  = (*others == '\0') ? "" :
                          ways->is_sealed ? ", and in plaintext on UCX's own " :
                                            ", and on UCX's own ";

    if (job->status != UCS_OK) {
        info_findings_conclude("%s cannot start.", subject);
        return NULL;
    }

    if (*ports != '\0') {
        if (info_findings_has_error(0)) {
            return NULL;
        }

        info_findings_conclude("%s runs %s on %s%s%s.", subject, mode, ports,
                               beside, others);
        return "nic";
    }

    if (*netdevs != '\0') {
        info_findings_conclude("%s cannot use a NIC. It runs %s over IP (%s), "
                               "which is slow%s%s.",
                               subject, mode, netdevs, beside, others);
        return "ip";
    }

    if (*others != '\0') {
        info_findings_conclude("%s runs without ccbuf, in plaintext on UCX's "
                               "own %s.",
                               subject, others);
        return "other";
    }

    info_findings_conclude("%s runs without ccbuf, and reaches no other node.",
                           subject);
    return "none";
}

void info_verdict_give(const info_job_t *job)
{
    ucs_string_buffer_t settings = UCS_STRING_BUFFER_INITIALIZER;
    info_ways_t ways             = {.ports   = UCS_STRING_BUFFER_INITIALIZER,
                                    .netdevs = UCS_STRING_BUFFER_INITIALIZER,
                                    .others  = UCS_STRING_BUFFER_INITIALIZER};
    const char *network;

    info_verdict_find_ways(job, &ways);
    network = info_verdict_conclude(job, &ways,
                                    info_verdict_find_settings(&settings));

    info_output_object("job", NULL);
    info_output_string("settings", "%s",
                       (ucs_string_buffer_length(&settings) > 0) ?
                               ucs_string_buffer_cstr(&settings) :
                               "none");
    info_job_show(job);
    info_output_flag("runs", network != NULL);
    if (network != NULL) {
        info_output_string("network", "%s", network);
        info_output_flag("sealed",
                         ways.is_sealed &&
                                 (ucs_string_buffer_length(&ways.others) == 0));
        info_output_number("progress_threads", job->state.count > 0);
        info_output_number("copy_threads", ways.copy_threads);
        info_verdict_show_ifaces(&job->state);
    }

    info_output_close();
    ucs_string_buffer_cleanup(&ways.others);
    ucs_string_buffer_cleanup(&ways.netdevs);
    ucs_string_buffer_cleanup(&ways.ports);
    ucs_string_buffer_cleanup(&settings);
}
