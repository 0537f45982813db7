/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "connection.h"
#include "admission.h"
#include "control_tx.h"
#include "dgram.h"

#include <ucs/sys/math.h>

#include <stdarg.h>

/* An unanswered request is repeated at intervals that double */
#define UCT_CCBUF_LINK_OPEN_INTERVAL  (8 * UCT_CCBUF_MSEC)
#define UCT_CCBUF_LINK_CLOSE_INTERVAL (1 * UCT_CCBUF_MSEC)
#define UCT_CCBUF_LINK_MAX_INTERVAL   (250 * UCT_CCBUF_MSEC)

/* A closing iface does not wait for long, so it must get many tries */
#define UCT_CCBUF_LINK_MAX_BYE_INTERVAL (16 * UCT_CCBUF_MSEC)

/* After a request that could not go out, which says nothing of the peer */
#define UCT_CCBUF_LINK_RETRY_INTERVAL (200 * UCT_CCBUF_USEC)


void uct_ccbuf_link_repeat(uct_ccbuf_link_t *link, uct_ccbuf_time_t now)
{
    uct_ccbuf_control_type_t type = uct_ccbuf_handshake_request(
            &link->handshake);
    uct_ccbuf_time_t wait = link->repeat_interval;

    if (uct_ccbuf_control_send(link, type, link->handshake.serial,
                               link->is_recalled ? UCT_CCBUF_REJECT_LIMIT :
                                                   UCT_CCBUF_REJECT_NONE)) {
        link->repeat_interval =
                ucs_min(2 * wait, (type == UCT_CCBUF_CONTROL_BYE) ?
                                          UCT_CCBUF_LINK_MAX_BYE_INTERVAL :
                                          UCT_CCBUF_LINK_MAX_INTERVAL);
        /* Peers that were all dropped together must not all return together */
        wait += ((wait / 2) * (link->handshake.id & 0xff)) >> 8;
    } else {
        wait = UCT_CCBUF_LINK_RETRY_INTERVAL;
    }

    uct_ccbuf_alarm_set(&link->iface->alarm, &link->repeat_timer, now + wait);
}

static void uct_ccbuf_link_start_closing(uct_ccbuf_link_t *link)
{
    uct_ccbuf_time_t now = uct_ccbuf_now();

    link->repeat_interval = UCT_CCBUF_LINK_CLOSE_INTERVAL;
    link->requested_at    = now;
    uct_ccbuf_link_repeat(link, now);
}

static void uct_ccbuf_link_down(uct_ccbuf_link_t *link, uct_ccbuf_end_t end,
                                ucs_status_t status)
{
    uct_ccbuf_link_iface_t *iface = link->iface;

    link->handshake.state = UCT_CCBUF_STATE_DOWN;
    link->handshake.end   = end;
    link->status          = status;

    uct_ccbuf_timer_stop(&iface->alarm.timers, &link->repeat_timer);
    iface->params.ops->stop(link);
    if (link->awaits_nic) {
        ucs_list_del(&link->in_links);
        ucs_list_add_tail(&iface->stopping, &link->in_links);
        uct_ccbuf_link_notice(link);
    } else {
        uct_ccbuf_link_let_go(link);
    }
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
                           (link->iface->health.fault != NULL))) {
        level = link->iface->params.failure_level;
    }

    ucs_log(level, "%s: the connection to %s failed: %s",
            link->iface->port.name, link->peer_name, cause);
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
        uct_ccbuf_control_send(link, UCT_CCBUF_CONTROL_CLOSED, 0,
                               (link->handshake.state ==
                                UCT_CCBUF_STATE_LEAVING) ?
                                       UCT_CCBUF_REJECT_NO_IFACE :
                                       link->reason);
    }

    uct_ccbuf_link_down(link, UCT_CCBUF_END_FAILED, status);
}

void uct_ccbuf_link_violation(uct_ccbuf_link_t *link, const char *what)
{
    link->iface->counters.rejected += link->handshake.state !=
                                      UCT_CCBUF_STATE_DOWN;
    uct_ccbuf_link_fail(link, UCS_ERR_IO_ERROR,
                        "the peer or the device broke the protocol: %s", what);
}

void *uct_ccbuf_link_alloc(uct_ccbuf_link_t *link, ucs_mpool_t *mpool)
{
    void *element = ucs_mpool_get(mpool);

    if (ucs_unlikely(element == NULL)) {
        uct_ccbuf_link_fail(link, UCS_ERR_NO_MEMORY,
                            "there is no memory for %s", ucs_mpool_name(mpool));
    }

    return element;
}

static const char *uct_ccbuf_link_describe_path(const uct_ccbuf_link_t *link,
                                                char *buffer, size_t size)
{
    char ours[INET6_ADDRSTRLEN], theirs[INET6_ADDRSTRLEN];

    if (!link->iface->params.has_socket) {
        return "the fabric reaches it";
    }

    snprintf(buffer, size, "UDP passes between %s and %s",
             uct_ccbuf_ip_string(link->iface->dgram.socket.ip, ours),
             uct_ccbuf_ip_string(link->addr->tail->ip, theirs));
    return buffer;
}

static void
uct_ccbuf_link_on_timer(uct_ccbuf_timer_t *timer, uct_ccbuf_time_t now)
{
    uct_ccbuf_link_t *link   = ucs_container_of(timer, uct_ccbuf_link_t,
                                                repeat_timer);
    uct_ccbuf_time_t timeout = link->iface->params.connect_timeout;
    char path[128];

    if (now < (link->requested_at + timeout)) {
        uct_ccbuf_link_repeat(link, now);
    } else if ((link->handshake.state == UCT_CCBUF_STATE_CLOSING) &&
               uct_ccbuf_link_iface_is_scarce(link->iface)) {
        /* A peer that does not answer a close may only be stopped, and still
         * want the link */
        link->requested_at = now;
        uct_ccbuf_link_repeat(link, now);
        uct_ccbuf_link_ops(link)->probe(link, 0);
    } else {
        uct_ccbuf_link_fail(link, UCS_ERR_ENDPOINT_TIMEOUT,
                            "timed out after %.3g s with no answer; check that "
                            "the peer runs "
                            "and that %s, or raise "
                            "UCX_CCBUF_CONNECT_TIMEOUT",
                            (double)timeout * 1e-9,
                            uct_ccbuf_link_describe_path(link, path,
                                                         sizeof(path)));
    }
}

static void uct_ccbuf_link_free(uct_ccbuf_link_t *link)
{
    if (link->keys != NULL) {
        uct_ccbuf_link_keys_destroy(link->keys);
    }

    uct_ccbuf_dgram_put_ah(link->iface, link->ah);
    free(link);
}

/* Those for a request are blank, and change places with its own when it is
 * handled */
static ucs_status_t
uct_ccbuf_link_get_keys(uct_ccbuf_link_t *link,
                        const uct_ccbuf_link_control_t *hello)
{
    uct_ccbuf_link_iface_t *iface = link->iface;
    int is_own                    = link->addr->iface_id == iface->id;

    link->seal_size = uct_ccbuf_seal_size(iface->params.seal.cipher);
    link->keys      = uct_ccbuf_link_keys_create(iface->keyring,
                                            (hello != NULL) ?
                                                         UCT_CCBUF_KEYS_ANSWERING :
                                                 is_own ? UCT_CCBUF_KEYS_OWN :
                                                          UCT_CCBUF_KEYS_OFFERING);
    if (link->keys == NULL) {
        return iface->keyring->secrets->is_live ? UCS_ERR_NO_MEMORY :
                                                  UCS_ERR_REJECTED;
    }

    return (!is_own || uct_ccbuf_link_keys_start(link->keys, iface->keyring)) ?
                   UCS_OK :
                   UCS_ERR_IO_ERROR;
}

ucs_status_t uct_ccbuf_link_create(uct_ccbuf_link_iface_t *iface,
                                   const uct_ccbuf_link_request_t *request,
                                   ucs_log_level_t level,
                                   uct_ccbuf_link_t **link_p)
{
    const uct_ccbuf_peer_addr_t *addr = request->addr;
    uct_ccbuf_link_t *link            = calloc(1, iface->params.ops->size);
    ucs_status_t status;

    if (link == NULL) {
        return uct_ccbuf_device_log_error(iface->port.device, level,
                                          "allocating a link", ENOMEM);
    }

    link->iface             = iface;
    link->addr              = addr;
    link->offers_no_credit  = request->offers_no_credit;
    link->repeat_timer.func = uct_ccbuf_link_on_timer;
    link->repeat_interval   = UCT_CCBUF_LINK_OPEN_INTERVAL;
    ucs_list_head_init(&link->in_noticed);
    uct_ccbuf_handshake_init(&link->handshake, iface->next_link_id++);
    uct_ccbuf_port_addr_string(&addr->port, 0, link->peer_name,
                               sizeof(link->peer_name));

    status = uct_ccbuf_dgram_get_ah(iface, &addr->port, level, &link->ah);
    if ((status == UCS_OK) && (iface->keyring != NULL)) {
        status = uct_ccbuf_link_get_keys(link, request->hello);
    }

    if (status == UCS_OK) {
        status = iface->params.ops->open(link, level);
    }

    if (status != UCS_OK) {
        uct_ccbuf_link_free(link);
        return status;
    }

    ucs_list_add_tail(&iface->links, &link->in_links);
    ++iface->num_links;
    link->requested_at = uct_ccbuf_now();
    uct_ccbuf_alarm_start(&iface->alarm, &link->repeat_timer,
                          UCT_CCBUF_LINK_OPEN_INTERVAL);
    *link_p = link;
    return UCS_OK;
}

void uct_ccbuf_link_close(uct_ccbuf_link_t *link)
{
    assert(link->handshake.state == UCT_CCBUF_STATE_DOWN);
    if (uct_ccbuf_link_ops(link)->close != NULL) {
        uct_ccbuf_link_ops(link)->close(link);
    }
}

void uct_ccbuf_link_destroy(uct_ccbuf_link_t *link)
{
    uct_ccbuf_link_iface_t *iface = link->iface;
    unsigned i;

    ucs_list_del(&link->in_links);
    ucs_list_del(&link->in_noticed);
    --iface->num_links;
    for (i = 0; i < UCT_CCBUF_RESOURCE_LAST; ++i) {
        if (link->waits_for & UCS_BIT(i)) {
            STAILQ_REMOVE(&iface->waiters.queues[i], link, uct_ccbuf_link,
                          in_waiters[i]);
        }
    }

    /* Its credits and its buffers have come back */
    uct_ccbuf_link_iface_resume(iface);
    uct_ccbuf_link_free(link);
}

/* Whether each side has received all that the other has sent */
static int uct_ccbuf_link_is_settled(uct_ccbuf_link_t *link,
                                     const uct_ccbuf_control_t *control)
{
    uint16_t sent, received;

    uct_ccbuf_link_ops(link)->count(link, &sent, &received);
    return (control->sent == received) && (control->received == sent) &&
           uct_ccbuf_link_ops(link)->is_quiet(link, 0);
}

/* The offer, or the answer, has been read */
static int uct_ccbuf_link_start_keys(uct_ccbuf_link_t *link, uint64_t peer_conn)
{
    uct_ccbuf_keys_role_t role = link->keys->role;

    return (role == UCT_CCBUF_KEYS_OWN) ||
           (((role == UCT_CCBUF_KEYS_OFFERING) ||
             uct_ccbuf_control_make_greeting(link, peer_conn)) &&
            uct_ccbuf_link_keys_start(link->keys, link->iface->keyring));
}

/* Returns whether the link is still alive */
static int uct_ccbuf_link_bind(uct_ccbuf_link_t *link,
                               const uct_ccbuf_link_control_t *control)
{
    const uct_ccbuf_offer_t *offer = &control->parsed.offer;
    unsigned caps                  = link->iface->params.caps;
    ucs_status_t status            = UCS_OK;
    uct_ccbuf_reject_t reason      = UCT_CCBUF_REJECT_RESOURCES;

    memcpy(link->peer_name, control->parsed.name, sizeof(link->peer_name));
    link->caps = (caps | UCT_CCBUF_CAP_RELAXED) & offer->caps;

    if ((caps ^ offer->caps) & UCT_CCBUF_CAPS_ATOMICS) {
        /* A word of the peer's could be served by its NIC for others, and by
         * its CPU for us */
        reason = UCT_CCBUF_REJECT_ATOMICS;
        status = UCS_ERR_UNREACHABLE;
        uct_ccbuf_link_log(link, status, uct_ccbuf_reject_string(reason));
    } else if ((link->addr->flags ^
                uct_ccbuf_link_control_flags(link->iface, control)) &
               UCT_CCBUF_ADDR_OOO) {
        /* Its address said otherwise, so the queue pairs may not match */
        status = UCS_ERR_INVALID_PARAM;
    } else if (uct_ccbuf_link_lacks_ooo(link)) {
        reason = UCT_CCBUF_REJECT_OOO;
        status = UCS_ERR_UNREACHABLE;
        uct_ccbuf_link_log(link, status, uct_ccbuf_reject_string(reason));
    } else if ((link->keys != NULL) &&
               !uct_ccbuf_link_start_keys(link,
                                          control->parsed.head.src_conn)) {
        status = UCS_ERR_IO_ERROR;
    }

    if ((status == UCS_OK) && (link->handshake.state != UCT_CCBUF_STATE_DOWN)) {
        status = uct_ccbuf_link_ops(link)->bind(link, offer);
    }

    if ((status == UCS_OK) || (link->handshake.state == UCT_CCBUF_STATE_DOWN)) {
        return link->handshake.state != UCT_CCBUF_STATE_DOWN;
    }

    if (status == UCS_ERR_INVALID_PARAM) {
        reason = UCT_CCBUF_REJECT_OFFER;
        uct_ccbuf_link_log(link, status, "its offer is malformed");
    }

    link->handshake.peer_id = control->parsed.head.src_conn;
    uct_ccbuf_control_send(link, UCT_CCBUF_CONTROL_REJECT, 0, reason);
    uct_ccbuf_link_down(link, UCT_CCBUF_END_FAILED, status);
    return 0;
}

static void
uct_ccbuf_link_ended_by_peer(uct_ccbuf_link_t *link, unsigned reason)
{
    ucs_status_t status = UCS_OK;
    char cause[200];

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
                          const uct_ccbuf_link_control_t *control,
                          int awaits_reply)
{
    const uct_ccbuf_control_head_t *head = &control->parsed.head;
    uct_ccbuf_handshake_t trial          = link->handshake;
    uct_ccbuf_state_t before             = trial.state;
    uct_ccbuf_handshake_step_t step;

    /* Binding gives the lock up, and until it is done nobody may find the link
     * up */
    if ((before == UCT_CCBUF_STATE_DOWN) ||
        (uct_ccbuf_handshake_input(&trial, &control->parsed, 0).bind &&
         !uct_ccbuf_link_bind(link, control))) {
        return;
    }

    step = uct_ccbuf_handshake_input(
            &link->handshake, &control->parsed,
            !awaits_reply && uct_ccbuf_link_is_settled(link, &control->parsed));
    if (step.confirm) {
        uct_ccbuf_link_ops(link)->is_quiet(link, 1);
    }

    if (step.reply == UCT_CCBUF_CONTROL_HELLO) {
        uct_ccbuf_link_repeat(link, uct_ccbuf_now());
    } else if (step.reply != UCT_CCBUF_CONTROL_LAST) {
        /* A link that never bound does not know the number to answer to */
        if (link->handshake.peer_id == 0) {
            link->handshake.peer_id = head->src_conn;
        }

        uct_ccbuf_control_send(link, step.reply, control->parsed.serial,
                               UCT_CCBUF_REJECT_NONE);
    }

    if (link->handshake.state == UCT_CCBUF_STATE_DOWN) {
        /* This is how a link ends that a replayed offer has made */
        if (before == UCT_CCBUF_STATE_BOUND) {
            uct_ccbuf_admission_pause(link->iface, 1);
        }

        uct_ccbuf_link_ended_by_peer(link, head->reason);
        return;
    }

    if (link->handshake.state == UCT_CCBUF_STATE_UP) {
        uct_ccbuf_timer_stop(&link->iface->alarm.timers, &link->repeat_timer);
    }

    link->is_recalled |= (step.reply == UCT_CCBUF_CONTROL_KEEP) &&
                         (head->reason == UCT_CCBUF_REJECT_LIMIT);
    if ((link->handshake.state != before) || link->is_recalled) {
        uct_ccbuf_link_notice(link);
    }
}

void uct_ccbuf_link_release(uct_ccbuf_link_t *link)
{
    assert(link->handshake.state == UCT_CCBUF_STATE_UP);
    link->handshake.is_held = 0;
    uct_ccbuf_handshake_close(&link->handshake);
    uct_ccbuf_link_start_closing(link);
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
        uct_ccbuf_link_start_closing(link);
    }
}
