/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "control.h"
#include "frame.h"

#include <string.h>

#define UCT_CCBUF_KNOWN_FEATURES UCT_CCBUF_FEATURE_SEALED


static int uct_ccbuf_control_limits_are_valid(const uct_ccbuf_limits_t *limits)
{
    return (limits->chunk_size >= UCT_CCBUF_MIN_CHUNK) &&

           (limits->am_window <=
            (UCT_CCBUF_MAX_AM_WINDOW / UCT_CCBUF_AM_UNIT)) &&
           (limits->requests > 0) && (limits->leases > 0) &&
           (limits->leases <= UCT_CCBUF_MAX_LEASES);
}

/* The name goes into log lines */
static void uct_ccbuf_control_clean_name(char *name)
{
    name[UCT_CCBUF_NAME_SIZE - 1] = '\0';
    for (; *name != '\0'; ++name) {
        if ((*name < ' ') || (*name > '~')) {
            *name = '?';
        }
    }
}

int uct_ccbuf_control_parse(const void *data, size_t length,
                            uct_ccbuf_control_t *control,
                            uct_ccbuf_reject_t *reason_p)
{
    UCS_STATIC_ASSERT(sizeof(uct_ccbuf_sealed_control_t) <=
                      UCT_CCBUF_MAX_CONTROL);

    if (length < sizeof(control->head)) {
        return 0;
    }

    memset(control, 0, sizeof(*control));
    memcpy(&control->head, data, sizeof(control->head));
    if ((control->head.zero != 0) || (control->head.src_qpn >= UCS_BIT(24))) {
        return 0;
    }

    if (control->head.version != UCT_CCBUF_WIRE_VERSION) {
        *reason_p = UCT_CCBUF_REJECT_VERSION;
        return 1;
    }

    /* Optional features may append fields */
    if ((length < sizeof(*control)) ||
        (control->head.type >= UCT_CCBUF_CONTROL_LAST)) {
        return 0;
    }

    memcpy(control, data, sizeof(*control));
    uct_ccbuf_control_clean_name(control->name);

    if (control->required_features & ~UCT_CCBUF_KNOWN_FEATURES) {
        *reason_p = UCT_CCBUF_REJECT_FEATURES;
    } else if (!uct_ccbuf_control_limits_are_valid(&control->limits)) {
        *reason_p = UCT_CCBUF_REJECT_OFFER;
    } else {
        *reason_p = UCT_CCBUF_REJECT_NONE;
    }

    return 1;
}

const char *uct_ccbuf_reject_string(unsigned reason)
{
    switch (reason) {
    case UCT_CCBUF_REJECT_VERSION:
        return "it speaks another wire version; run one ccbuf release on both";
    case UCT_CCBUF_REJECT_FEATURES:
        return "it lacks a feature that we require; upgrade its ccbuf";
    case UCT_CCBUF_REJECT_NO_IFACE:
        return "its iface has closed, or its process was restarted";
    case UCT_CCBUF_REJECT_LIMIT:
        return "it is at its limit of connections, and could close none; raise "
               "its "
               "UCX_RC_CCBUF_MAX_CONNECTIONS, or use ud_ccbuf";
    case UCT_CCBUF_REJECT_RESOURCES:
        return "it could not set up its end, and its log says why; ud_ccbuf "
               "needs less for a peer";
    case UCT_CCBUF_REJECT_OFFER:
        return "it found our offer malformed";
    case UCT_CCBUF_REJECT_ACCESS:
        return "its NIC refused a request; most likely the remote key is "
               "unknown, deregistered, or lacks the range or the rights";
    case UCT_CCBUF_REJECT_OPEN:
        return "the modes differ: we are sealed and it is open; give both the "
               "same UCX_CCBUF_SEAL";
    case UCT_CCBUF_REJECT_SEALED:
        return "the modes differ: it is sealed and we are open; give both the "
               "same UCX_CCBUF_SEAL";
    case UCT_CCBUF_REJECT_KEY:
        return "it has another job key, or only one side has any; compare the "
               "files that UCX_CCBUF_KEY_FILE names";
    case UCT_CCBUF_REJECT_CIPHER:
        return "it uses another cipher; give both the same UCX_CCBUF_CIPHER";
    case UCT_CCBUF_REJECT_ATOMICS:
        return "one side leaves atomics to the NIC and the other to the CPU; "
               "give both the same UCX_CCBUF_INTRA_NODE, or n if a device has "
               "no atomics";
    case UCT_CCBUF_REJECT_OOO:
        return "one side requires out-of-order placement, which the other "
               "lacks "
               "or has turned off; give both UCX_CCBUF_OOO=auto";
    default:
        return "it gave a reason that this release does not know";
    }
}
