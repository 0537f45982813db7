/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The life of a link in memory: link.h's calls that open, close and fail it,
 * on the module's own handshake. Control datagrams overtake packets.
 */

#include "config.h"

#include "memory_link.h"

#include <stdarg.h>

#define MEMORY_REPEAT_INTERVAL (2 * UCT_CCBUF_MSEC)


static void memory_control_post(node_t *node, uct_ccbuf_control_t *control)
{
    node_t *peer = fabric_find(control->head.dst_iface);

    control->head.src_iface = node->iface.super.id;

    control->offer.caps = node->config.caps;
    if ((peer != NULL) && !node->faults.is_dead &&
        (fabric_random(100) >= node->config.control_loss)) {
        memory_link_arrive(peer, NULL, control, sizeof(*control));
    }
}

static void memory_control_send(const uct_ccbuf_link_t *link, unsigned type,
                                uint32_t serial, unsigned reason)
{
    uct_ccbuf_control_t control = {
            .head     = {.type      = type,
                         .reason    = reason,
                         .dst_iface = link->addr->iface_id,
                         .src_conn  = link->handshake.id,
                         .dst_conn  = link->handshake.peer_id},
            .serial   = serial,
            .sent     = memory_link(link)->sent,
            .received = memory_link(link)->received,
            .limits   = node_of(link->iface)->config.limits};

    control.limits.am_window *= !link->offers_no_credit;

    memory_control_post(node_of(link->iface), &control);
}

/* For a datagram that has no link */
static void memory_control_answer(uct_ccbuf_link_iface_t *iface,
                                  const uct_ccbuf_control_head_t *head,
                                  unsigned type)
{
    uct_ccbuf_control_t control = {.head = {.type      = type,
                                            .dst_iface = head->src_iface,
                                            .src_conn  = head->dst_conn,
                                            .dst_conn  = head->src_conn}};

    if (type != UCT_CCBUF_CONTROL_LAST) {
        memory_control_post(node_of(iface), &control);
    }
}

void memory_control_receive(node_t *node, const arrival_t *arrival)
{
    uct_ccbuf_link_control_t *control = fabric_alloc(sizeof(*control));
    uct_ccbuf_link_iface_t *iface     = &node->iface.super;

    memcpy(&control->parsed, arrival->data, sizeof(control->parsed));
    ucs_list_add_tail(&iface->controls, &control->in_iface);
    ++iface->num_controls;
    uct_ccbuf_link_iface_request_setup(iface);
}

static void memory_repeat(uct_ccbuf_link_t *link)
{
    memory_control_send(link, uct_ccbuf_handshake_request(&link->handshake),
                        link->handshake.serial,
                        link->is_recalled ? UCT_CCBUF_REJECT_LIMIT :
                                            UCT_CCBUF_REJECT_NONE);
    uct_ccbuf_alarm_set(&link->iface->alarm, &link->repeat_timer,
                        uct_ccbuf_now() + MEMORY_REPEAT_INTERVAL);
}

static void memory_request(uct_ccbuf_link_t *link)
{
    link->requested_at = uct_ccbuf_now();
    memory_repeat(link);
}

static void memory_on_repeat(uct_ccbuf_timer_t *timer, uct_ccbuf_time_t now)
{
    uct_ccbuf_link_t *link = ucs_container_of(timer, uct_ccbuf_link_t,
                                              repeat_timer);

    if ((now - link->requested_at) < link->iface->params.connect_timeout) {
        memory_repeat(link);
    } else {
        uct_ccbuf_link_fail(link, UCS_ERR_ENDPOINT_TIMEOUT, "no answer");
    }
}

static void memory_on_timeout(uct_ccbuf_timer_t *timer, uct_ccbuf_time_t now)
{
    uct_ccbuf_link_fail(&ucs_container_of(timer, memory_link_t, timeout)->super,
                        UCS_ERR_ENDPOINT_TIMEOUT, "no answer");
}

static void
memory_down(uct_ccbuf_link_t *link, uct_ccbuf_end_t end, ucs_status_t status)
{
    link->handshake.state = UCT_CCBUF_STATE_DOWN;
    link->handshake.end   = end;
    link->status          = status;
    uct_ccbuf_timer_stop(&link->iface->alarm.timers, &link->repeat_timer);
    uct_ccbuf_link_ops(link)->stop(link);
    ucs_list_del(&link->in_links);
    ucs_list_add_tail(&link->iface->down, &link->in_links);
    uct_ccbuf_link_iface_request_setup(link->iface);
}

void uct_ccbuf_link_fail(uct_ccbuf_link_t *link, ucs_status_t status,
                         const char *format, ...)
{
    char cause[128];
    va_list ap;

    if (link->handshake.state == UCT_CCBUF_STATE_DOWN) {
        return;
    }

    va_start(ap, format);
    vsnprintf(cause, sizeof(cause), format, ap);
    va_end(ap);
    ucs_log((status == UCS_ERR_IO_ERROR) ? UCS_LOG_LEVEL_ERROR :
                                           UCS_LOG_LEVEL_DEBUG,
            "%s: the link failed: %s", link->iface->port.name, cause);
    if (link->handshake.state != UCT_CCBUF_STATE_CONNECTING) {
        memory_control_send(link, UCT_CCBUF_CONTROL_CLOSED, 0,
                            UCT_CCBUF_REJECT_NONE);
    }

    memory_down(link, UCT_CCBUF_END_FAILED, status);
}

void uct_ccbuf_link_violation(uct_ccbuf_link_t *link, const char *what)
{
    uct_ccbuf_link_fail(link, UCS_ERR_IO_ERROR, "violation: %s", what);
}

void *uct_ccbuf_link_alloc(uct_ccbuf_link_t *link, ucs_mpool_t *mpool)
{
    void *element = ucs_mpool_get(mpool);

    assert(element != NULL);
    return element;
}

ucs_status_t uct_ccbuf_link_open(uct_ccbuf_link_iface_t *iface,
                                 const uct_ccbuf_link_request_t *request,
                                 uct_ccbuf_link_t **link_p)
{
    const uct_ccbuf_link_control_t *hello = request->hello;
    node_t *node                          = node_of(iface);
    memory_link_t *link;

    if ((iface->num_links >= iface->params.max_links) &&
        (request->reclaimable > 0)) {
        return UCS_ERR_NO_RESOURCE;
    } else if (iface->num_links >= iface->params.max_links) {
        if (hello != NULL) {
            memory_control_answer(iface, &hello->parsed.head,
                                  UCT_CCBUF_CONTROL_REJECT);
        }

        return UCS_ERR_EXCEEDS_LIMIT;
    }

    memory_give_lock_up(iface);
    link = fabric_alloc(sizeof(*link));
    link->super =
            (uct_ccbuf_link_t){.iface            = iface,
                               .addr             = request->addr,
                               .offers_no_credit = request->offers_no_credit,
                               .max_packet       = node->config.max_packet,
                               .requested_at     = uct_ccbuf_now(),
                               .repeat_timer     = {memory_on_repeat},
                               .peer_name        = "a peer"};
    if (node->config.is_sealed) {
        link->super.keys      = fabric_alloc(sizeof(*link->super.keys));
        link->super.seal_size = uct_ccbuf_seal_size(UCT_CCBUF_CIPHER_AES256GCM);
    }

    link->timeout.func = memory_on_timeout;
    ucs_list_head_init(&link->work);
    ucs_list_head_init(&link->super.in_noticed);
    uct_ccbuf_handshake_init(&link->super.handshake, fabric_next_id());
    ucs_list_add_tail(&iface->links, &link->super.in_links);
    ++iface->num_links;
    ++node->stats.links_made;
    node->stats.most_links += iface->num_links > node->stats.most_links;
    *link_p = &link->super;
    return UCS_OK;
}

void uct_ccbuf_link_offer(uct_ccbuf_link_t *link)
{
    memory_give_lock_up(link->iface);
    if (link->handshake.state != UCT_CCBUF_STATE_DOWN) {
        memory_request(link);
    }
}

void uct_ccbuf_link_control_free(uct_ccbuf_link_control_t *control)
{
    free(control);
}

static void memory_input(uct_ccbuf_link_t *link,
                         const uct_ccbuf_control_t *control, int awaits_reply)
{
    static const ucs_status_t statuses[UCT_CCBUF_END_FAILED] = {
            [UCT_CCBUF_END_DROPPED]  = UCS_ERR_CONNECTION_RESET,
            [UCT_CCBUF_END_REJECTED] = UCS_ERR_UNREACHABLE};
    uct_ccbuf_handshake_t *handshake = &link->handshake;
    uct_ccbuf_state_t before         = handshake->state;
    uct_ccbuf_handshake_step_t step;

    step = uct_ccbuf_handshake_input(
            handshake, control,
            !awaits_reply && (control->sent == memory_link(link)->received) &&
                    (control->received == memory_link(link)->sent) &&
                    uct_ccbuf_link_ops(link)->is_quiet(link, 0));
    if (step.bind) {
        link->caps = link->iface->params.caps & control->offer.caps;
        link->max_direct_inline =
                ucs_test_all_flags(link->caps,
                                   UCT_CCBUF_CAP_DIRECT | UCT_CCBUF_CAP_WRITE) ?
                        MEMORY_MAX_INLINE :
                        0;
    }

    if (step.reply == UCT_CCBUF_CONTROL_HELLO) {
        memory_repeat(link);
    } else if (step.reply != UCT_CCBUF_CONTROL_LAST) {
        memory_control_send(link, step.reply, control->serial,
                            UCT_CCBUF_REJECT_NONE);
    }

    if (handshake->state == UCT_CCBUF_STATE_DOWN) {
        memory_down(link, handshake->end, statuses[handshake->end]);
        return;
    }

    if (handshake->state == UCT_CCBUF_STATE_UP) {
        uct_ccbuf_timer_stop(&link->iface->alarm.timers, &link->repeat_timer);
    }

    link->is_recalled |= (step.reply == UCT_CCBUF_CONTROL_KEEP) &&
                         (control->head.reason == UCT_CCBUF_REJECT_LIMIT);
    if ((handshake->state != before) || link->is_recalled) {
        uct_ccbuf_link_notice(link);
    }
}

int uct_ccbuf_link_handle_control(uct_ccbuf_link_iface_t *iface,
                                  uct_ccbuf_link_t *link,
                                  uct_ccbuf_link_control_t *control,
                                  int awaits_reply)
{
    const uct_ccbuf_control_head_t *head = &control->parsed.head;

    if ((link != NULL) && uct_ccbuf_handshake_matches(&link->handshake, head)) {
        assert(link->handshake.state != UCT_CCBUF_STATE_DOWN);
        memory_input(link, &control->parsed, awaits_reply);
    } else if (!uct_ccbuf_handshake_opens(head)) {
        memory_control_answer(iface, head, uct_ccbuf_handshake_stray(head));
        memory_give_lock_up(iface);
    } else if (iface->is_closing) {
        memory_control_answer(iface, head, UCT_CCBUF_CONTROL_REJECT);
    } else {
        memory_give_lock_up(iface);
        return 1;
    }

    return 0;
}

void uct_ccbuf_link_release(uct_ccbuf_link_t *link)
{
    assert(link->handshake.state == UCT_CCBUF_STATE_UP);
    link->handshake.is_held = 0;
    uct_ccbuf_handshake_close(&link->handshake);
    memory_request(link);
}

void uct_ccbuf_link_leave(uct_ccbuf_link_t *link)
{
    if (link->handshake.state >= UCT_CCBUF_STATE_LEAVING) {
        return;
    }

    link->handshake.is_held = 0;
    uct_ccbuf_handshake_leave(&link->handshake);
    if (link->handshake.state == UCT_CCBUF_STATE_DOWN) {
        memory_down(link, UCT_CCBUF_END_CLOSED, UCS_OK);
    } else {
        memory_request(link);
    }
}

void uct_ccbuf_link_close(uct_ccbuf_link_t *link)
{
    assert(link->handshake.state == UCT_CCBUF_STATE_DOWN);
    memory_give_lock_up(link->iface);
}

void uct_ccbuf_link_destroy(uct_ccbuf_link_t *link)
{
    uct_ccbuf_link_iface_t *iface = link->iface;
    work_t *work, *next;
    unsigned i;

    ucs_list_for_each_safe(work, next, &memory_link(link)->work, in_link) {
        free(work);
    }

    for (i = 0; i < UCT_CCBUF_RESOURCE_LAST; ++i) {
        if (link->waits_for & UCS_BIT(i)) {
            STAILQ_REMOVE(&iface->waiters.queues[i], link, uct_ccbuf_link,
                          in_waiters[i]);
        }
    }

    ucs_list_del(&link->in_links);
    ucs_list_del(&link->in_noticed);
    --iface->num_links;
    uct_ccbuf_link_iface_resume(iface);
    free(link->keys);
    free(link);
}
