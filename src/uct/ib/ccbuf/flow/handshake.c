/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "handshake.h"

#include <string.h>


static void
uct_ccbuf_handshake_end(uct_ccbuf_handshake_t *handshake, uct_ccbuf_end_t end)
{
    handshake->state = UCT_CCBUF_STATE_DOWN;
    handshake->end   = end;
}

/* Only a connection that is up can have work on it to lose */
static void uct_ccbuf_handshake_dropped(uct_ccbuf_handshake_t *handshake)
{
    uct_ccbuf_handshake_end(handshake,
                            (handshake->state == UCT_CCBUF_STATE_UP) ?
                                    UCT_CCBUF_END_DROPPED :
                                    UCT_CCBUF_END_CLOSED);
}

void uct_ccbuf_handshake_init(uct_ccbuf_handshake_t *handshake, uint64_t id)
{
    memset(handshake, 0, sizeof(*handshake));
    handshake->state = UCT_CCBUF_STATE_CONNECTING;
    handshake->id    = id;
}

int uct_ccbuf_handshake_matches(const uct_ccbuf_handshake_t *handshake,
                                const uct_ccbuf_control_head_t *head)
{
    return (head->dst_conn == handshake->id) || uct_ccbuf_handshake_opens(head);
}

static void uct_ccbuf_handshake_on_offer(uct_ccbuf_handshake_t *handshake,
                                         const uct_ccbuf_control_head_t *head,
                                         uct_ccbuf_handshake_step_t *step)
{
    if (handshake->state == UCT_CCBUF_STATE_CONNECTING) {
        handshake->peer_id = head->src_conn;
        handshake->state   = UCT_CCBUF_STATE_BOUND;
        step->bind         = 1;
    }

    /* The peer names us only once it is bound to us */
    if ((handshake->state == UCT_CCBUF_STATE_BOUND) && (head->dst_conn != 0)) {
        handshake->state = UCT_CCBUF_STATE_UP;
    }

    if (head->type == UCT_CCBUF_CONTROL_HELLO) {
        step->reply = (handshake->state == UCT_CCBUF_STATE_BOUND) ?
                              UCT_CCBUF_CONTROL_HELLO :
                              UCT_CCBUF_CONTROL_READY;
    }
}

static void uct_ccbuf_handshake_on_close(uct_ccbuf_handshake_t *handshake,
                                         uint32_t serial, int is_settled,
                                         uct_ccbuf_handshake_step_t *step)
{
    if (handshake->state == UCT_CCBUF_STATE_CONNECTING) {
        return;
    }

    if (handshake->state == UCT_CCBUF_STATE_BOUND) {
        handshake->state = UCT_CCBUF_STATE_UP;
    }

    /* After a refusal the peer may send again, so a late copy is refused too */
    if ((serial <= handshake->kept_serial) ||
        ((handshake->state == UCT_CCBUF_STATE_UP) && handshake->is_held)) {
        if (serial > handshake->kept_serial) {
            handshake->kept_serial = serial;
        }

        step->reply = UCT_CCBUF_CONTROL_KEEP;
    } else if (is_settled) {
        uct_ccbuf_handshake_end(handshake, UCT_CCBUF_END_CLOSED);
        step->reply = UCT_CCBUF_CONTROL_CLOSED;
    } else {
        step->confirm = 1;
    }
}

uct_ccbuf_handshake_step_t
uct_ccbuf_handshake_input(uct_ccbuf_handshake_t *handshake,
                          const uct_ccbuf_control_t *control, int is_settled)
{
    uct_ccbuf_handshake_step_t step      = {.reply = UCT_CCBUF_CONTROL_LAST};
    const uct_ccbuf_control_head_t *head = &control->head;
    int is_bound = handshake->state != UCT_CCBUF_STATE_CONNECTING;

    if (head->type == UCT_CCBUF_CONTROL_REJECT) {
        /* One of our own offer is stale once the peer's offer stands */
        if (!is_bound || ((handshake->state == UCT_CCBUF_STATE_BOUND) &&
                          (head->src_conn == handshake->peer_id))) {
            uct_ccbuf_handshake_end(handshake, UCT_CCBUF_END_REJECTED);
        }

        return step;
    }

    /* Binding at once to the newer connection would make the peer drop that in
     * turn, for ever. The peer repeats its offer, or answers our next. */
    if (is_bound && (head->src_conn != handshake->peer_id)) {
        if ((head->type == UCT_CCBUF_CONTROL_HELLO) &&
            (head->src_conn > handshake->peer_id)) {
            uct_ccbuf_handshake_dropped(handshake);
        }

        return step;
    }

    switch (head->type) {
    case UCT_CCBUF_CONTROL_HELLO:
    case UCT_CCBUF_CONTROL_READY:
        uct_ccbuf_handshake_on_offer(handshake, head, &step);
        break;
    case UCT_CCBUF_CONTROL_CLOSE:
        uct_ccbuf_handshake_on_close(handshake, control->serial, is_settled,
                                     &step);
        break;
    case UCT_CCBUF_CONTROL_KEEP:
        if ((handshake->state == UCT_CCBUF_STATE_CLOSING) &&
            (control->serial == handshake->serial)) {
            handshake->state = UCT_CCBUF_STATE_UP;
        }
        break;
    case UCT_CCBUF_CONTROL_BYE:
        if (is_settled || !is_bound ||
            (handshake->state == UCT_CCBUF_STATE_LEAVING)) {
            uct_ccbuf_handshake_end(handshake, UCT_CCBUF_END_PEER_LEFT);
            step.reply = UCT_CCBUF_CONTROL_CLOSED;
        } else {
            step.confirm = 1;
        }
        break;
    default:
        /* An iface that gives up on its BYE may still have had all that we sent
         */
        if ((head->reason == UCT_CCBUF_REJECT_NO_IFACE) && is_bound &&
            is_settled) {
            uct_ccbuf_handshake_end(handshake, UCT_CCBUF_END_PEER_LEFT);
        } else {
            uct_ccbuf_handshake_dropped(handshake);
        }
        break;
    }

    return step;
}

uct_ccbuf_control_type_t
uct_ccbuf_handshake_request(const uct_ccbuf_handshake_t *handshake)
{
    switch (handshake->state) {
    case UCT_CCBUF_STATE_CONNECTING:
    case UCT_CCBUF_STATE_BOUND:
        return UCT_CCBUF_CONTROL_HELLO;
    case UCT_CCBUF_STATE_CLOSING:
        return UCT_CCBUF_CONTROL_CLOSE;
    case UCT_CCBUF_STATE_LEAVING:
        return UCT_CCBUF_CONTROL_BYE;
    default:
        return UCT_CCBUF_CONTROL_LAST;
    }
}

uct_ccbuf_control_type_t
uct_ccbuf_handshake_stray(const uct_ccbuf_control_head_t *head)
{
    switch (head->type) {
    case UCT_CCBUF_CONTROL_HELLO:
    case UCT_CCBUF_CONTROL_CLOSE:
    case UCT_CCBUF_CONTROL_BYE:
        return UCT_CCBUF_CONTROL_CLOSED;
    default:
        return UCT_CCBUF_CONTROL_LAST;
    }
}

void uct_ccbuf_handshake_close(uct_ccbuf_handshake_t *handshake)
{
    handshake->state = UCT_CCBUF_STATE_CLOSING;
    ++handshake->serial;
}

void uct_ccbuf_handshake_leave(uct_ccbuf_handshake_t *handshake)
{
    if (handshake->state == UCT_CCBUF_STATE_CONNECTING) {
        uct_ccbuf_handshake_end(handshake, UCT_CCBUF_END_CLOSED);
    } else if (handshake->state != UCT_CCBUF_STATE_DOWN) {
        handshake->state = UCT_CCBUF_STATE_LEAVING;
    }
}
