/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "session.h"

#include "findings.h"

#include <ucs/datastruct/string_buffer.h>

#include <sched.h>
#include <string.h>

#define INFO_SESSION_TAG   1
#define INFO_SESSION_AM_ID 0

/* A wait that is shorter than this makes no system call */
#define INFO_SESSION_POLLS 1024

/* UCP is not told an address's length, so one that is cut short must end in
 * zeros of ours */
#define INFO_SESSION_ADDRESS_ROOM (2 * INFO_CONTROL_MAX_LINE)


typedef int (*info_session_test_t)(const info_session_t *session, void *arg);


void info_session_step(info_session_t *session, const char *step)
{
    session->step = step;
    fprintf(stderr, "ccbuf_info: %s\n", step);
}

int info_session_check(const info_session_t *session, ucs_status_t status)
{
    if ((status != UCS_OK) && !info_findings_has_error(0)) {
        info_error("UCP failed while %s: %s; UCX_LOG_LEVEL=diag tells more",
                   session->step, ucs_status_string(status));
    }

    return status == UCS_OK;
}

static ucs_status_t info_session_on_greeting(void *arg, const void *header,
                                             size_t header_length, void *data,
                                             size_t length,
                                             const ucp_am_recv_param_t *param)
{
    info_session_t *session = arg;

    if ((session->ep == NULL) &&
        (param->recv_attr & UCP_AM_RECV_ATTR_FIELD_REPLY_EP)) {
        session->ep = param->reply_ep;
    }

    return UCS_OK;
}

int info_session_open(info_session_t *session)
{
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features = UCP_FEATURE_TAG | UCP_FEATURE_RMA |
                                             UCP_FEATURE_AM};
    const ucp_worker_params_t worker_params = {0};
    const ucp_am_handler_param_t handler    = {
               .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID |
                          UCP_AM_HANDLER_PARAM_FIELD_CB |
                          UCP_AM_HANDLER_PARAM_FIELD_ARG,
               .id  = INFO_SESSION_AM_ID,
               .cb  = info_session_on_greeting,
               .arg = session};
    ucs_status_t status;

    status = ucp_init(&params, NULL, &session->context);
    if (status == UCS_OK) {
        status = ucp_worker_create(session->context, &worker_params,
                                   &session->worker);
    }

    if (status == UCS_OK) {
        status = ucp_worker_set_am_recv_handler(session->worker, &handler);
    }

    /* UCP has passed over what logged an error, as it would for a job */
    if (status == UCS_OK) {
        info_findings_excuse(0);
    }

    return info_session_check(session, status);
}

json_t *info_session_address(const info_session_t *session)
{
    ucp_worker_attr_t attr   = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    ucs_string_buffer_t text = UCS_STRING_BUFFER_INITIALIZER;
    json_t *address;
    size_t i;

    if (!info_session_check(session,
                            ucp_worker_query(session->worker, &attr))) {
        return NULL;
    }

    for (i = 0; i < attr.address_length; ++i) {
        ucs_string_buffer_appendf(&text, "%02x",
                                  ((const uint8_t *)attr.address)[i]);
    }

    address = json_string(ucs_string_buffer_cstr(&text));
    ucs_string_buffer_cleanup(&text);
    ucp_worker_release_address(session->worker, attr.address);
    return address;
}

/* Without peer error mode, as MPI runs, a failure shows only in the log */
static int info_session_progress(info_session_t *session,
                                 info_session_test_t is_done, void *arg)
{
    uct_ccbuf_time_t deadline = 0, now;
    unsigned polls            = 0;

    while (!is_done(session, arg)) {
        ucp_worker_progress(session->worker);
        if ((++polls % INFO_SESSION_POLLS) != 0) {
            continue;
        }

        if (info_findings_has_error(0) ||
            !info_control_poll(&session->control)) {
            return 0;
        }

        now = uct_ccbuf_now();
        if (deadline == 0) {
            deadline = now + (session->patience * UCT_CCBUF_SEC);
        } else if (now > deadline) {
            info_error("nothing came from %s for %u s while %s; it is stopped "
                       "or overloaded, or the fabric has failed",
                       session->control.peer, session->patience, session->step);
            return 0;
        }

        sched_yield();
    }

    return 1;
}

static int info_session_has_ep(const info_session_t *session, void *arg)
{
    return session->ep != NULL;
}

static int info_session_has_message(const info_session_t *session, void *arg)
{
    return session->control.next != NULL;
}

static int info_session_is_complete(const info_session_t *session, void *arg)
{
    return ucp_request_check_status(arg) != UCS_INPROGRESS;
}

int info_session_wait_for_control(info_session_t *session)
{
    return info_session_progress(session, info_session_has_message, NULL);
}

/* info is for a receive, and NULL otherwise */
static int info_session_finish(info_session_t *session, void *request,
                               ucp_tag_recv_info_t *info)
{
    ucs_status_t status;

    if (!UCS_PTR_IS_PTR(request)) {
        return info_session_check(session, UCS_PTR_STATUS(request));
    }

    if (!info_session_progress(session, info_session_is_complete, request)) {
        return 0;
    }

    status = (info != NULL) ? ucp_tag_recv_request_test(request, info) :
                              ucp_request_check_status(request);
    ucp_request_free(request);
    return info_session_check(session, status);
}

int info_session_wait(info_session_t *session, void *request)
{
    return info_session_finish(session, request, NULL);
}

int info_session_wait_for(info_session_t *session, void *request, size_t size)
{
    ucp_tag_recv_info_t info = {0};

    return info_session_finish(session, request, &info) &&
           ((info.length == size) ||
            info_control_refuse(&session->control,
                                "a message of the wrong length"));
}

/* A message's tag travels too */
void *info_session_send(info_session_t *session, const void *data, size_t size)
{
    const ucp_request_param_t params = {0};

    session->moved += size + sizeof(ucp_tag_t);
    return ucp_tag_send_nbx(session->ep, data, size, INFO_SESSION_TAG, &params);
}

void *info_session_receive(info_session_t *session, void *data, size_t size)
{
    const ucp_request_param_t params = {
            .op_attr_mask = UCP_OP_ATTR_FLAG_NO_IMM_CMPL};

    session->moved += size + sizeof(ucp_tag_t);
    return ucp_tag_recv_nbx(session->worker, data, size, INFO_SESSION_TAG,
                            UINT64_MAX, &params);
}

int info_session_connect(info_session_t *session, const char *address)
{
    static uint8_t bytes[INFO_SESSION_ADDRESS_ROOM];
    const ucp_ep_params_t params       = {.field_mask =
                                                  UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                          .address = (void *)bytes};
    const ucp_request_param_t greeting = {.op_attr_mask =
                                                  UCP_OP_ATTR_FIELD_FLAGS,
                                          .flags = UCP_AM_SEND_FLAG_REPLY};
    char digits[3]                     = "";
    size_t length, i;

    if (!session->is_caller) {
        return info_session_progress(session, info_session_has_ep, NULL);
    }

    length = strlen(address);
    if ((length == 0) || ((length % 2) != 0) ||
        (strspn(address, "0123456789abcdef") != length)) {
        return info_control_refuse(&session->control, "a malformed address");
    }

    for (i = 0; i < (length / 2); ++i) {
        memcpy(digits, address + (2 * i), 2);
        bytes[i] = strtoul(digits, NULL, 16);
    }

    return info_session_check(session, ucp_ep_create(session->worker, &params,
                                                     &session->ep)) &&
           info_session_wait(session,
                             ucp_am_send_nbx(session->ep, INFO_SESSION_AM_ID,
                                             NULL, 0, NULL, 0, &greeting));
}

void info_session_close(info_session_t *session)
{
    ucp_worker_destroy(session->worker);
    ucp_cleanup(session->context);
}
