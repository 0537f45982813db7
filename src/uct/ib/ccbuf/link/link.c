/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "link.h"
#include "health.h"
#include "dgram.h"

#include <ucs/sys/math.h>

#include <inttypes.h>
#include <stdarg.h>

/* An unanswered request is repeated at intervals that double */
#define UCT_CCBUF_LINK_OPEN_INTERVAL  (8 * UCT_CCBUF_MSEC)
#define UCT_CCBUF_LINK_CLOSE_INTERVAL (1 * UCT_CCBUF_MSEC)
#define UCT_CCBUF_LINK_MAX_INTERVAL   (250 * UCT_CCBUF_MSEC)

/* The iface does not wait for long, so it must get many tries */
#define UCT_CCBUF_LINK_MAX_BYE_INTERVAL (16 * UCT_CCBUF_MSEC)

/* After a request that could not go out, which says nothing of the peer */
#define UCT_CCBUF_LINK_RETRY_INTERVAL (200 * UCT_CCBUF_USEC)


static int uct_ccbuf_link_send_control(uct_ccbuf_link_t *link,
                                       uct_ccbuf_control_type_t type,
                                       uint32_t serial, unsigned reason)
{
    const uct_ccbuf_link_ops_t *ops    = link->hub->params.link_ops;
    const uct_ccbuf_session_t *session = link->session;
    uct_ccbuf_control_t control;
    uint16_t sent, received;

    uct_ccbuf_dgram_prepare(link->hub, type, link->peer.iface_id, &control);
    control.head.src_conn   = link->handshake.id;
    control.head.dst_conn   = link->handshake.peer_id;
    control.head.reason     = reason;
    control.serial          = serial;
    control.terms.am_window = link->first_am_window;

    if ((type == UCT_CCBUF_CONTROL_HELLO) ||
        (type == UCT_CCBUF_CONTROL_READY)) {
        ops->offer(link, &control.offer);
    } else {
        ops->count(link, &sent, &received);
        control.sent     = sent;
        control.received = received;
    }

    return uct_ccbuf_dgram_send(link->hub, &link->path->ah, link->peer.qpn,
                                &control,
                                (session != NULL) ? &session->own_job : NULL,
                                (session != NULL) ? session->self.random :
                                                    NULL);
}

static void
uct_ccbuf_link_repeat_at(uct_ccbuf_link_t *link, uct_ccbuf_time_t when)
{
    link->repeat_at = when;
    uct_ccbuf_enlist(&link->hub->timed, &link->timed);
    uct_ccbuf_hub_wake_at(link->hub, when);
}

static void uct_ccbuf_link_repeat(uct_ccbuf_link_t *link, uct_ccbuf_time_t now)
{
    uct_ccbuf_control_type_t type = uct_ccbuf_handshake_request(
            &link->handshake);
    uct_ccbuf_time_t wait = link->repeat_interval;

    /* Its counts would look settled to a peer that still waits for a reply */
    if (!((type == UCT_CCBUF_CONTROL_BYE) && link->owes_replies) &&
        uct_ccbuf_link_send_control(link, type, link->handshake.serial, 0)) {
        link->repeat_interval =
                ucs_min(2 * wait, (type == UCT_CCBUF_CONTROL_BYE) ?
                                          UCT_CCBUF_LINK_MAX_BYE_INTERVAL :
                                          UCT_CCBUF_LINK_MAX_INTERVAL);
        /* Peers that were all dropped together must not all return together */
        wait += ((wait / 2) * (link->handshake.id & 0xff)) >> 8;
    } else {
        wait = UCT_CCBUF_LINK_RETRY_INTERVAL;
    }

    uct_ccbuf_link_repeat_at(link, now + wait);
}

static void
uct_ccbuf_link_start_request(uct_ccbuf_link_t *link, uct_ccbuf_time_t interval)
{
    uct_ccbuf_time_t now = uct_ccbuf_now();

    link->repeat_interval = interval;
    link->give_up_at      = now + link->hub->params.connect_timeout;
    uct_ccbuf_link_repeat(link, now);
}

static void uct_ccbuf_link_down(uct_ccbuf_link_t *link, uct_ccbuf_end_t end,
                                ucs_status_t status)
{
    uct_ccbuf_hub_t *hub = link->hub;

    link->handshake.state = UCT_CCBUF_STATE_DOWN;
    link->handshake.end   = end;
    link->status          = status;

    kh_del(uct_ccbuf_links, &hub->links,
           kh_get(uct_ccbuf_links, &hub->links, link->peer.iface_id));
    uct_ccbuf_unlist(&link->timed);
    hub->params.link_ops->close(link);

    uct_ccbuf_link_notice(link);
}

static int uct_ccbuf_link_means_gone(ucs_status_t status)
{
    return (status == UCS_ERR_CONNECTION_RESET) ||
           (status == UCS_ERR_ENDPOINT_TIMEOUT);
}

static void uct_ccbuf_link_log(const uct_ccbuf_link_t *link,
                               ucs_status_t status, const char *cause)
{
    int is_gone           = uct_ccbuf_link_means_gone(status);
    ucs_log_level_t level = UCS_LOG_LEVEL_ERROR;

    /* That a peer goes away is news only to someone who was using it. One that
     * never answered more likely points to a fault in the setup. */
    if (!link->handshake.is_held) {
        level = (is_gone || (status == UCS_ERR_UNREACHABLE)) ?
                        UCS_LOG_LEVEL_DEBUG :
                        level;
    } else if (is_gone && ((link->handshake.state >= UCT_CCBUF_STATE_UP) ||
                           (link->hub->fault != NULL))) {
        level = link->hub->params.failure_level;
    }

    ucs_log(level, "%s: the connection to %s failed: %s", link->hub->port.name,
            link->peer_name, cause);
}

void uct_ccbuf_link_fail(uct_ccbuf_link_t *link, ucs_status_t status,
                         const char *format, ...)
{
    char cause[256];
    va_list ap;

    if (link->handshake.state == UCT_CCBUF_STATE_DOWN) {
        return;
    }

    /* The peer may have agreed to close, and its answer be lost or late */
    if ((link->handshake.state == UCT_CCBUF_STATE_CLOSING) &&
        uct_ccbuf_link_means_gone(status)) {
        uct_ccbuf_link_down(link, UCT_CCBUF_END_CLOSED, UCS_OK);
        return;
    }

    va_start(ap, format);
    vsnprintf(cause, sizeof(cause), format, ap);
    va_end(ap);
    uct_ccbuf_link_log(link, status, cause);

    if (link->handshake.state >= UCT_CCBUF_STATE_BOUND) {
        uct_ccbuf_link_send_control(link, UCT_CCBUF_CONTROL_CLOSED, 0,
                                    link->reason);
    }

    uct_ccbuf_link_down(link, UCT_CCBUF_END_FAILED, status);
}

void uct_ccbuf_link_violation(uct_ccbuf_link_t *link, const char *what)
{
    ++link->hub->counters.rejected;
    uct_ccbuf_link_fail(link, UCS_ERR_IO_ERROR,
                        "the peer or the device broke the protocol: %s", what);
}

static void uct_ccbuf_link_free(uct_ccbuf_link_t *link)
{
    if (link->session != NULL) {
        uct_ccbuf_session_destroy(link->session);
    }

    if (link->path != NULL) {
        uct_ccbuf_paths_put(&link->hub->paths, link->path);
    }

    free(link);
}

ucs_status_t
uct_ccbuf_link_create(uct_ccbuf_hub_t *hub, const uct_ccbuf_peer_t *peer,
                      const uct_ccbuf_job_key_t *job, uct_ccbuf_link_t **link_p)
{
    const uct_ccbuf_link_ops_t *ops = hub->params.link_ops;
    uct_ccbuf_link_t *link;
    ucs_status_t status;
    khiter_t iter;
    int ret;

    if (kh_size(&hub->links) >= hub->params.max_links) {
        ucs_error("%s: the limit of %u connections is reached; raise "
                  "UCX_RC_CCBUF_MAX_CONNECTIONS, or use ud_ccbuf",
                  hub->port.name, hub->params.max_links);
        return UCS_ERR_EXCEEDS_LIMIT;
    }

    link = calloc(1, ops->size);
    if (link == NULL) {
        return uct_ccbuf_device_error(hub->port.device, "allocating a link");
    }

    link->hub  = hub;
    link->peer = *peer;
    ucs_list_head_init(&link->noticed);
    ucs_list_head_init(&link->timed);


    uct_ccbuf_handshake_init(&link->handshake, hub->next_conn_id++);
    uct_ccbuf_port_addr_string(&peer->port, 0, link->peer_name,
                               sizeof(link->peer_name));

    status = uct_ccbuf_paths_get(&hub->paths, &peer->port, uct_ccbuf_now(),
                                 &link->path);
    if (status != UCS_OK) {
        goto err_free;
    }

    if (job != NULL) {
        link->seal_size = uct_ccbuf_seal_size(hub->keyring->params.cipher);
        status = uct_ccbuf_session_create(&hub->keyring->sessions, job, hub->id,
                                          link->handshake.id, &link->session);
        if (status != UCS_OK) {
            goto err_free;
        }
    }

    status = ops->open(link);
    if (status != UCS_OK) {
        goto err_free;
    }

    iter = kh_put(uct_ccbuf_links, &hub->links, peer->iface_id, &ret);
    if (ret == UCS_KH_PUT_FAILED) {
        status = uct_ccbuf_device_error(hub->port.device, "listing a link");
        goto err_close;
    }

    kh_value(&hub->links, iter) = link;
    link->first_am_window       = uct_ccbuf_hub_am_share(hub, 0);
    uct_ccbuf_link_set_am_window(link, link->first_am_window);
    link->repeat_interval = UCT_CCBUF_LINK_OPEN_INTERVAL;
    link->give_up_at      = uct_ccbuf_now() + hub->params.connect_timeout;
    *link_p               = link;
    return UCS_OK;

err_close:
    ops->close(link);
err_free:
    uct_ccbuf_link_free(link);
    return status;
}

ucs_status_t uct_ccbuf_link_connect(uct_ccbuf_hub_t *hub,
                                    const uct_ccbuf_peer_t *peer,
                                    uct_ccbuf_link_t **link_p)
{
    const uct_ccbuf_job_key_t *job = NULL;
    ucs_status_t status;

    if (hub->fault != NULL) {
        ucs_log(hub->params.failure_level, "%s: cannot connect: %s",
                hub->port.name, hub->fault);
        return uct_ccbuf_health_status(hub);
    }

    if (hub->keyring != NULL) {
        uct_ccbuf_keyring_reload(hub->keyring);
        job = uct_ccbuf_keyring_find(hub->keyring, NULL);
        if (job == NULL) {
            return UCS_ERR_REJECTED;
        }
    }

    status = uct_ccbuf_link_create(hub, peer, job, link_p);
    if (status != UCS_OK) {
        return status;
    }

    (*link_p)->handshake.is_held = 1;
    uct_ccbuf_link_repeat(*link_p, uct_ccbuf_now());
    return UCS_OK;
}

void uct_ccbuf_link_destroy(uct_ccbuf_link_t *link)
{
    unsigned i;

    if (link->handshake.state != UCT_CCBUF_STATE_DOWN) {
        uct_ccbuf_link_down(link, UCT_CCBUF_END_CLOSED, UCS_OK);
    }

    uct_ccbuf_link_set_am_window(link, 0);
    uct_ccbuf_unlist(&link->noticed);
    for (i = 0; i < UCT_CCBUF_RESOURCE_LAST; ++i) {
        if (link->starved_of & UCS_BIT(i)) {
            STAILQ_REMOVE(&link->hub->starved[i], link, uct_ccbuf_link,
                          starved[i]);
        }
    }

    link->starved_of = 0;

    /* Its owner is about to give its staging back */
    uct_ccbuf_hub_feed(link->hub);
    uct_ccbuf_link_free(link);
}

static int uct_ccbuf_link_is_settled(const uct_ccbuf_link_t *link,
                                     const uct_ccbuf_control_t *control)
{
    const uct_ccbuf_link_ops_t *ops = link->hub->params.link_ops;
    uint16_t sent, received;

    ops->count(link, &sent, &received);
    return (control->sent == received) && (control->received == sent) &&
           ops->is_quiet(link);
}

/* Returns whether the link is still alive */
static int uct_ccbuf_link_bind(uct_ccbuf_link_t *link,
                               const uct_ccbuf_signed_control_t *datagram,
                               const uct_ccbuf_job_key_t *job)
{
    const uct_ccbuf_control_t *control = &datagram->control;
    ucs_status_t status                = UCS_OK;
    uct_ccbuf_reject_t reason          = UCT_CCBUF_REJECT_RESOURCES;

    link->terms = control->terms;
    memcpy(link->peer_name, control->name, sizeof(link->peer_name));

    if (link->session != NULL) {
        status = uct_ccbuf_session_bind(link->session,
                                        &link->hub->keyring->params, job,
                                        datagram);
    }

    if (status == UCS_OK) {
        status = link->hub->params.link_ops->bind(link, &control->offer);
    }


    if (status == UCS_OK) {
        return 1;
    }

    if (status == UCS_ERR_INVALID_PARAM) {
        reason = UCT_CCBUF_REJECT_OFFER;
        uct_ccbuf_link_log(link, status, "its offer is malformed");
    } else if (status == UCS_ERR_UNSUPPORTED) {
        reason = UCT_CCBUF_REJECT_ATOMICS;
        status = UCS_ERR_UNREACHABLE;
        uct_ccbuf_link_log(link, status, uct_ccbuf_reject_string(reason));
    }

    uct_ccbuf_link_send_control(link, UCT_CCBUF_CONTROL_REJECT, 0, reason);
    uct_ccbuf_link_down(link, UCT_CCBUF_END_FAILED, status);
    return 0;
}

static void
uct_ccbuf_link_ended_by_peer(uct_ccbuf_link_t *link, unsigned reason)
{
    ucs_status_t status = UCS_OK;
    char cause[160];

    if (link->handshake.end == UCT_CCBUF_END_REJECTED) {
        /* An iface that is gone is a peer's failure, not a fault of the setup
         */
        status = (reason == UCT_CCBUF_REJECT_NO_IFACE) ?
                         UCS_ERR_CONNECTION_RESET :
                         UCS_ERR_UNREACHABLE;
        snprintf(cause, sizeof(cause), "the peer refused it: %s",
                 uct_ccbuf_reject_string(reason));
        uct_ccbuf_link_log(link, status, cause);
    } else if ((link->handshake.end == UCT_CCBUF_END_DROPPED) &&
               (reason == UCT_CCBUF_REJECT_ACCESS) && link->handshake.is_held) {
        /* This can overtake our own NIC's report of the refusal */
        link->was_refused = 1;
        status            = UCS_ERR_CONNECTION_RESET;
        uct_ccbuf_link_log(link, status, uct_ccbuf_reject_string(reason));
    } else if (link->handshake.end == UCT_CCBUF_END_DROPPED) {
        status = UCS_ERR_CONNECTION_RESET;
        uct_ccbuf_link_log(link, status, "the peer dropped it");
    }

    uct_ccbuf_link_down(link, link->handshake.end, status);
}

void uct_ccbuf_link_input(uct_ccbuf_link_t *link,
                          const uct_ccbuf_signed_control_t *datagram,
                          const uct_ccbuf_job_key_t *job)
{
    const uct_ccbuf_control_t *control = &datagram->control;
    uct_ccbuf_state_t before           = link->handshake.state;
    uct_ccbuf_handshake_step_t step;

    step = uct_ccbuf_handshake_input(&link->handshake, control,
                                     uct_ccbuf_link_is_settled(link, control));
    if (step.bind && !uct_ccbuf_link_bind(link, datagram, job)) {
        return;
    }

    if (step.settle) {
        link->hub->params.link_ops->settle(link);
    }

    if (step.reply == UCT_CCBUF_CONTROL_HELLO) {
        uct_ccbuf_link_repeat(link, uct_ccbuf_now());
    } else if (step.reply != UCT_CCBUF_CONTROL_LAST) {
        /* A link that never bound does not know the number to answer to */
        if (link->handshake.peer_id == 0) {
            link->handshake.peer_id = control->head.src_conn;
        }

        uct_ccbuf_link_send_control(link, step.reply, control->serial, 0);
    }

    if (link->handshake.state == UCT_CCBUF_STATE_DOWN) {
        uct_ccbuf_link_ended_by_peer(link, control->head.reason);
    } else if (link->handshake.state != before) {
        if (link->handshake.state == UCT_CCBUF_STATE_UP) {
            uct_ccbuf_unlist(&link->timed);
        }

        uct_ccbuf_link_notice(link);
    }
}

void uct_ccbuf_link_release(uct_ccbuf_link_t *link)
{
    link->handshake.is_held = 0;
    uct_ccbuf_handshake_close(&link->handshake);
    uct_ccbuf_link_start_request(link, UCT_CCBUF_LINK_CLOSE_INTERVAL);
}

void uct_ccbuf_link_leave(uct_ccbuf_link_t *link)
{
    if (link->handshake.state >= UCT_CCBUF_STATE_LEAVING) {
        return;
    }

    link->handshake.is_held = 0;
    uct_ccbuf_handshake_leave(&link->handshake);
    if (link->handshake.state == UCT_CCBUF_STATE_DOWN) {
        uct_ccbuf_link_down(link, UCT_CCBUF_END_CLOSED, UCS_OK);
    } else {
        uct_ccbuf_link_start_request(link, UCT_CCBUF_LINK_CLOSE_INTERVAL);
    }
}

/* A peer that does not answer a close may only be stopped, and still want it */
static void uct_ccbuf_link_give_up(uct_ccbuf_link_t *link, uct_ccbuf_time_t now)
{
    const uct_ccbuf_hub_params_t *params = &link->hub->params;

    if ((link->handshake.state == UCT_CCBUF_STATE_CLOSING) &&
        (params->link_ops->probe != NULL)) {
        params->link_ops->probe(link);
        link->give_up_at = now + params->connect_timeout;
        uct_ccbuf_link_repeat(link, now);
        return;
    }

    uct_ccbuf_link_fail(
            link, UCS_ERR_ENDPOINT_TIMEOUT,
            "timed out after %.3g s with no answer; check that the peer runs "
            "and that the fabric reaches it, or raise "
            "UCX_CCBUF_CONNECT_TIMEOUT",
            (double)params->connect_timeout * 1e-9);
}

void uct_ccbuf_hub_expire(uct_ccbuf_hub_t *hub, uct_ccbuf_time_t now)
{
    uct_ccbuf_link_t *link, *next;

    hub->deadline = UCT_CCBUF_NEVER;
    uct_ccbuf_health_check(hub, now);
    if (hub->params.link_ops->hub_expire != NULL) {
        hub->params.link_ops->hub_expire(hub, now);
    }


    ucs_list_for_each_safe(link, next, &hub->timed, timed) {
        if (now >= link->give_up_at) {
            uct_ccbuf_link_give_up(link, now);
        } else if (now >= link->repeat_at) {
            uct_ccbuf_link_repeat(link, now);
        } else {
            uct_ccbuf_hub_wake_at(hub, link->repeat_at);
        }
    }
}
