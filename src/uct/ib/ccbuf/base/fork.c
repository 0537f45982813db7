/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "fork.h"

typedef void (*uct_ccbuf_any_func_t)(void);

/* Each of UCT's calls has its own type, and these take no argument */
#define UCT_CCBUF_FORK_SET(_slot, _func) \
    ((_slot) = (__typeof__(_slot))(uct_ccbuf_any_func_t)(_func))


/* As wide as the widest result, which is a buffered send's length */
static ssize_t uct_ccbuf_fork_refuse(void)
{
    ucs_error("a forked child cannot use its parent's ccbuf iface; open a new "
              "worker in the child");
    return UCS_ERR_REJECTED;
}

static ssize_t uct_ccbuf_fork_ignore(void)
{
    return UCS_OK;
}

/* The memory stays, since other threads may have left it half changed */
static void uct_ccbuf_fork_close(uct_iface_h tl_iface)
{
    uct_base_iface_progress_disable(tl_iface,
                                    UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
}

void uct_ccbuf_fork_disown(uct_ccbuf_iface_t *iface)
{
    const uct_ccbuf_any_func_t refuse = (uct_ccbuf_any_func_t)
            uct_ccbuf_fork_refuse;
    uct_iface_ops_t *ops         = &iface->super.super.super.ops;
    const uct_iface_ops_t before = *ops;
    size_t offset;

    for (offset = 0; offset < sizeof(*ops); offset += sizeof(refuse)) {
        memcpy(UCS_PTR_BYTE_OFFSET(ops, offset), &refuse, sizeof(refuse));
    }

    /* What exit handlers call to shut a worker down goes through in silence */
    UCT_CCBUF_FORK_SET(ops->ep_destroy, uct_ccbuf_fork_ignore);
    UCT_CCBUF_FORK_SET(ops->ep_pending_purge, uct_ccbuf_fork_ignore);
    UCT_CCBUF_FORK_SET(ops->ep_flush, uct_ccbuf_fork_ignore);
    UCT_CCBUF_FORK_SET(ops->iface_flush, uct_ccbuf_fork_ignore);
    UCT_CCBUF_FORK_SET(ops->iface_event_arm, uct_ccbuf_fork_ignore);
    ops->iface_close              = uct_ccbuf_fork_close;
    ops->iface_progress           = before.iface_progress;
    ops->iface_progress_enable    = before.iface_progress_enable;
    ops->iface_progress_disable   = before.iface_progress_disable;
    ops->iface_query              = before.iface_query;
    ops->iface_get_address        = before.iface_get_address;
    ops->iface_get_device_address = before.iface_get_device_address;
    ops->iface_is_reachable       = before.iface_is_reachable;

    /* Progress finds the lock held for ever, and a completion queue that stays
     * empty */
    iface->super.lock = (uct_ccbuf_lock_t){.is_held = 1, .is_inherited = 1};
    uct_ccbuf_cq_disown(&iface->super.cq);
}
