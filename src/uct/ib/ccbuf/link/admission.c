/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "admission.h"
#include "control_tx.h"

/*
 * A message of the handshake costs two key exchanges to check. After one that
 * fails, others of its kind are dropped for this long, and their senders repeat
 * them. So a flood gets only a small part of the iface's time.
 */
#define UCT_CCBUF_ADMISSION_PAUSE (1 * UCT_CCBUF_MSEC)


int uct_ccbuf_admission_knows_us(const uct_ccbuf_link_iface_t *iface,
                                 const uct_ccbuf_link_control_t *control)
{
    int is_sealed = control->parsed.required_features &
                    UCT_CCBUF_FEATURE_SEALED;

    if (iface->keyring == NULL) {
        return !is_sealed;
    }

    return is_sealed && !control->parsed.head.is_stray &&
           iface->keyring->secrets->is_live &&
           uct_ccbuf_address_verify(iface->keyring->public_key,
                                    control->sender.ip, &control->bytes);
}

void uct_ccbuf_admission_refuse(uct_ccbuf_link_iface_t *iface,
                                const uct_ccbuf_link_control_t *control,
                                uct_ccbuf_reject_t reason)
{
    ++iface->counters.rejected;
    if ((control->parsed.head.type == UCT_CCBUF_CONTROL_HELLO) &&
        (control->knows_us || !iface->params.has_socket)) {
        ucs_diag("%s: refused %s, which is told: %s", iface->port.name,
                 control->parsed.name, uct_ccbuf_reject_string(reason));
        uct_ccbuf_control_answer(iface, control, UCT_CCBUF_CONTROL_REJECT,
                                 reason);
    }
}

static int
uct_ccbuf_admission_count(uct_ccbuf_link_iface_t *iface, int is_valid)
{
    iface->counters.rejected += !is_valid;
    return is_valid;
}

static int
uct_ccbuf_admission_is_deaf(const uct_ccbuf_link_iface_t *iface, int is_offer)
{
    return uct_ccbuf_now() < iface->deaf_until[is_offer];
}

void uct_ccbuf_admission_pause(uct_ccbuf_link_iface_t *iface, int is_offer)
{
    iface->deaf_until[is_offer] = uct_ccbuf_now() + UCT_CCBUF_ADMISSION_PAUSE;
}

int uct_ccbuf_admission_check_offer(uct_ccbuf_link_iface_t *iface,
                                    uct_ccbuf_link_control_t *control)
{
    ucs_status_t status;

    if ((iface->keyring == NULL) || control->is_verified) {
        return 1;
    }

    if (control->parsed.cipher != iface->params.seal.cipher) {
        uct_ccbuf_admission_refuse(iface, control, UCT_CCBUF_REJECT_CIPHER);
        return 0;
    }

    /* Our own is left over from a link that has gone */
    if ((control->parsed.head.src_iface == iface->id) ||
        uct_ccbuf_admission_is_deaf(iface, 1)) {
        return 0;
    }

    control->keys = uct_ccbuf_link_keys_create(iface->keyring,
                                               UCT_CCBUF_KEYS_ANSWERING);
    if (control->keys == NULL) {
        uct_ccbuf_admission_refuse(iface, control, UCT_CCBUF_REJECT_RESOURCES);
        return 0;
    }

    uct_ccbuf_unlock(&iface->lock);
    status = uct_ccbuf_link_keys_read_offer(control->keys, iface->keyring,
                                            &control->bytes);
    uct_ccbuf_lock(&iface->lock);

    if (status == UCS_OK) {
        memcpy(control->sender.key, control->keys->noise.rs,
               sizeof(control->sender.key));
        control->is_verified = 1;
        return 1;
    }

    uct_ccbuf_admission_pause(iface, 1);
    if (status == UCS_ERR_REJECTED) {
        uct_ccbuf_admission_refuse(iface, control, UCT_CCBUF_REJECT_KEY);
        return 0;
    }

    return uct_ccbuf_admission_count(iface, 0);
}

/* If both ends offer at once, that of the iface with the greater id stands */
static int uct_ccbuf_admission_check_rival(uct_ccbuf_link_t *link,
                                           uct_ccbuf_link_control_t *control)
{
    uct_ccbuf_link_iface_t *iface = link->iface;
    uct_ccbuf_link_keys_t *ours   = link->keys;
    int is_connecting = link->handshake.state == UCT_CCBUF_STATE_CONNECTING;

    /* A repeat only has our answer repeated, and an older one does nothing */
    if (!is_connecting &&
        (control->parsed.head.src_conn <= link->handshake.peer_id)) {
        return 1;
    }

    if ((is_connecting && (ours->role == UCT_CCBUF_KEYS_OFFERING) &&
         (iface->id > link->addr->iface_id)) ||
        !uct_ccbuf_admission_check_offer(iface, control) ||
        !uct_ccbuf_admission_count(iface,
                                   memcmp(control->sender.key,
                                          link->addr->tail->key,
                                          sizeof(control->sender.key)) == 0)) {
        return 0;
    }

    if (is_connecting && (control->keys != NULL)) {
        link->keys    = control->keys;
        control->keys = ours;
    }

    return 1;
}

static int
uct_ccbuf_admission_check_answer(uct_ccbuf_link_t *link,
                                 const uct_ccbuf_link_control_t *control)
{
    uct_ccbuf_link_iface_t *iface = link->iface;
    int is_valid;

    /* From the peer's end it would pass for word that the peer has our answer.
     * From a newer one it can only end ours, as a CLOSED can. */
    if (link->handshake.state != UCT_CCBUF_STATE_CONNECTING) {
        return (link->keys->role == UCT_CCBUF_KEYS_OFFERING) ||
               (control->parsed.head.src_conn != link->handshake.peer_id);
    }

    if (uct_ccbuf_admission_is_deaf(iface, 0)) {
        return 0;
    }

    uct_ccbuf_unlock(&iface->lock);
    is_valid = uct_ccbuf_link_keys_read_answer(link->keys, &control->bytes);
    uct_ccbuf_lock(&iface->lock);

    if (!is_valid) {
        uct_ccbuf_admission_pause(iface, 0);
    }

    return uct_ccbuf_admission_count(iface, is_valid);
}

/* Its sender has no link, and so does not know our key */
static int
uct_ccbuf_admission_check_stray(const uct_ccbuf_link_t *link,
                                const uct_ccbuf_link_control_t *control)
{
    const uct_ccbuf_control_head_t *head = &control->parsed.head;

    /* Another release, or another iface, cannot sign as the peer either */
    if ((head->type == UCT_CCBUF_CONTROL_REJECT) &&
        (head->reason >= UCT_CCBUF_REJECT_VERSION) &&
        (head->reason <= UCT_CCBUF_REJECT_NO_IFACE)) {
        return 1;
    }

    return ((head->type == UCT_CCBUF_CONTROL_REJECT) ||
            (head->type == UCT_CCBUF_CONTROL_CLOSED)) &&
           (link->keys != NULL) &&
           uct_ccbuf_address_verify(link->addr->tail->key, control->sender.ip,
                                    &control->bytes);
}

int uct_ccbuf_admission_check(uct_ccbuf_link_t *link,
                              uct_ccbuf_link_control_t *control)
{
    uct_ccbuf_control_head_t *head = &control->parsed.head;

    if (!control->knows_us) {
        if (head->type == UCT_CCBUF_CONTROL_CLOSED) {
            head->reason = UCT_CCBUF_REJECT_NONE;
        }

        return uct_ccbuf_admission_count(
                link->iface, uct_ccbuf_admission_check_stray(link, control));
    }

    if ((link->keys == NULL) || (head->type == UCT_CCBUF_CONTROL_REJECT)) {
        return 1;
    }

    if ((head->type == UCT_CCBUF_CONTROL_HELLO) &&
        (link->keys->role != UCT_CCBUF_KEYS_OWN)) {
        return (head->dst_conn == 0) ?
                       uct_ccbuf_admission_check_rival(link, control) :
                       uct_ccbuf_admission_check_answer(link, control);
    }

    if (uct_ccbuf_link_keys_verify(link->keys, &control->bytes)) {
        return 1;
    }

    /* One end may lack the connection's keys still. These then end it, but
     * cannot say that nothing was lost. */
    head->reason = UCT_CCBUF_REJECT_NONE;
    return uct_ccbuf_admission_count(
            link->iface,
            (head->type == UCT_CCBUF_CONTROL_CLOSED) ||
                    ((head->type == UCT_CCBUF_CONTROL_BYE) &&
                     (link->handshake.state == UCT_CCBUF_STATE_CONNECTING)));
}
