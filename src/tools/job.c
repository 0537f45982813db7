/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "job.h"

#include "findings.h"
#include "output.h"


#include <ucp/api/ucp.h>

#include <net/if.h>

int info_lane_is_on(const info_lane_t *lane, const char *device)
{
    size_t length = strlen(device);

    return (strncmp(lane->device, device, length) == 0) &&
           ((lane->device[length] == '\0') || (lane->device[length] == ':'));
}

/* A line is such as "#  resource 2 :  md 1  dev 1  flags -- tcp/lo" */
static ucs_status_t info_job_add_lane(info_job_t *job, const char *line)
{
    const char *name  = strrchr(line, ' ');
    const char *slash = (name != NULL) ? strchr(name, '/') : NULL;
    info_lane_t *lane;

    if ((strstr(line, " resource ") == NULL) || (slash == NULL)) {
        return UCS_OK;
    }

    lane = reallocarray(job->lanes, job->count + 1, sizeof(*lane));
    if (lane == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    job->lanes = lane;
    lane += job->count++;
    snprintf(lane->transport, sizeof(lane->transport), "%.*s",
             (int)(slash - name - 1), name + 1);
    snprintf(lane->device, sizeof(lane->device), "%s", slash + 1);
    lane->is_on_network = (strchr(lane->device, ':') != NULL) ||
                          (if_nametoindex(lane->device) != 0);
    return UCS_OK;
}

static void info_job_disown_ordinary(const char *name, int is_bounce, void *arg)
{
    info_lane_t *lane = arg;

    if (!is_bounce && info_lane_is_on(lane, name)) {
        lane->ccbuf_name &= UCT_CCBUF_NAMES_OWN;
    }
}

/* A stock name is ours where we stand in */
static void info_job_find_ccbuf(info_job_t *job, const uct_ccbuf_role_t *role)
{
    info_lane_t *lane;
    unsigned i;

    for (i = 0; i < job->count; ++i) {
        lane             = &job->lanes[i];
        lane->ccbuf_name = UCS_BIT(uct_ccbuf_ucx_tls_find(lane->transport)) &
                           (role->stands_in ? UCS_MASK(UCT_CCBUF_NAME_LAST) :
                                              UCT_CCBUF_NAMES_OWN);
        uct_ccbuf_device_for_each(info_job_disown_ordinary, lane);
    }
}

/* UCP has no query for the resources that it has chosen, only this text */
static ucs_status_t info_job_list_lanes(info_job_t *job, ucp_context_h context)
{
    char *text = NULL, *rest, *line;
    ucs_status_t status;
    FILE *stream;
    size_t size;

    stream = open_memstream(&text, &size);
    if (stream == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    ucp_context_print_info(context, stream);
    status = (fclose(stream) == 0) ? UCS_OK : UCS_ERR_NO_MEMORY;

    rest = text;
    while ((status == UCS_OK) && ((line = strsep(&rest, "\n")) != NULL)) {
        status = info_job_add_lane(job, line);
    }

    free(text);
    return status;
}

/* tls replaces UCX_TLS, unless it is NULL */
static ucs_status_t info_job_init(const char *tls, ucp_context_h *context_p)
{
    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                           .features   = UCP_FEATURE_TAG | UCP_FEATURE_RMA};
    ucp_config_t *config;
    ucs_status_t status;

    status = ucp_config_read(NULL, NULL, &config);
    if (status != UCS_OK) {
        return status;
    }

    if (tls != NULL) {
        status = ucp_config_modify(config, "TLS", tls);
    }

    if (status == UCS_OK) {
        status = ucp_init(&params, config, context_p);
    }

    ucp_config_release(config);
    return status;
}

static ucs_status_t
info_job_start_worker(info_job_t *job, ucp_context_h context)
{
    ucp_worker_params_t params = {0};
    ucp_worker_h worker;
    ucs_status_t status;

    status = ucp_worker_create(context, &params, &worker);
    if (status == UCS_OK) {
        info_state_read_own(&job->state);
        ucp_worker_destroy(worker);
    }

    return status;
}

/* A tcp iface listens on the network, which a check has no business to do */
static ucs_status_t info_job_start_without_tcp(info_job_t *job)
{
    ucs_string_buffer_t tls = UCS_STRING_BUFFER_INITIALIZER;
    ucs_status_t status     = UCS_OK;
    ucp_context_h context;
    unsigned i;

    for (i = 0; i < job->count; ++i) {
        if ((strcmp(job->lanes[i].transport, "tcp") != 0) &&
            (info_job_find(job, job->lanes[i].transport) == &job->lanes[i])) {
            ucs_string_buffer_appendf(&tls, "\\%s,", job->lanes[i].transport);
        }
    }

    ucs_string_buffer_rtrim(&tls, ",");
    if (ucs_string_buffer_length(&tls) > 0) {
        status = info_job_init(ucs_string_buffer_cstr(&tls), &context);
        if (status == UCS_OK) {
            status = info_job_start_worker(job, context);
            ucp_cleanup(context);
        }
    }

    ucs_string_buffer_cleanup(&tls);
    return status;
}

void info_job_try(info_job_t *job, const uct_ccbuf_role_t *role)
{
    unsigned mark = info_findings_mark();
    ucp_context_h context;

    memset(job, 0, sizeof(*job));
    job->status = info_job_init(NULL, &context);
    if (job->status == UCS_OK) {
        job->status = info_job_list_lanes(job, context);
        info_job_find_ccbuf(job, role);
        if (job->status == UCS_OK) {
            job->status = (info_job_find(job, "tcp") != NULL) ?
                                  info_job_start_without_tcp(job) :
                                  info_job_start_worker(job, context);
        }

        ucp_cleanup(context);
    } else if (job->status == UCS_ERR_NO_DEVICE) {
        /* UCP recommends its own transports; the other checks find the cause */
        info_findings_drop(mark);
    }

    info_findings_excuse(mark);
}

const info_lane_t *info_job_find(const info_job_t *job, const char *transport)
{
    unsigned i;

    for (i = 0; i < job->count; ++i) {
        if (strcmp(job->lanes[i].transport, transport) == 0) {
            return &job->lanes[i];
        }
    }

    return NULL;
}

void info_job_cleanup(info_job_t *job)
{
    info_state_cleanup(&job->state);
    free(job->lanes);
}

int info_job_uses(const info_job_t *job, const char *transport,
                  const char *device)
{
    unsigned names = (transport == NULL) ? UINT_MAX :
                     (strcmp(transport, UCT_CCBUF_SRD_NAME) == 0) ?
                                           UCT_CCBUF_NAMES_SRD :
                     (strcmp(transport, UCT_CCBUF_UD_NAME) == 0) ?
                                           UCT_CCBUF_NAMES_UD :
                                           UCT_CCBUF_NAMES_RC;
    const info_lane_t *lane;
    unsigned i;

    for (i = 0; i < job->count; ++i) {
        lane = &job->lanes[i];
        if ((lane->ccbuf_name & names) && (if_nametoindex(lane->device) == 0) &&
            ((device == NULL) || info_lane_is_on(lane, device))) {
            return 1;
        }
    }

    return 0;
}

void info_job_show(const info_job_t *job)
{
    ucs_string_buffer_t text = UCS_STRING_BUFFER_INITIALIZER;
    unsigned i;

    for (i = 0; i < job->count; ++i) {
        ucs_string_buffer_appendf(&text, "%s%s/%s%s", (i > 0) ? " " : "",
                                  job->lanes[i].transport, job->lanes[i].device,
                                  (job->lanes[i].ccbuf_name &
                                   ~UCT_CCBUF_NAMES_OWN) ?
                                          "(ccbuf)" :
                                          "");
    }

    info_output_string("transports", "%s", ucs_string_buffer_cstr(&text));
    info_output_flag("worker_starts", job->status == UCS_OK);
    ucs_string_buffer_cleanup(&text);
}
