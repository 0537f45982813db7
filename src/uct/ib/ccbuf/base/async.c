/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "async.h"
#include <uct/ib/ccbuf/link/control_rx.h>
#include <uct/ib/ccbuf/proto/progress.h>

#include <ucs/sys/math.h>

#include <sys/eventfd.h>
#include <unistd.h>

/*
 * The first look comes after this fraction of the longest interval. An owner
 * that calls progress less often than that, on average, counts as away.
 */
#define UCT_CCBUF_ASYNC_FIRST_LOOK 32

/* Passes in one visit: all ifaces of the process share the thread */
#define UCT_CCBUF_ASYNC_PASSES 16


/* An owner that moves bulk data makes few progress calls, each of them long. So
 * it also counts as busy if we found the lock taken. */
static int uct_ccbuf_async_owner_is_busy(uct_ccbuf_iface_t *iface,
                                         int has_met_owner,
                                         uct_ccbuf_time_t now)
{
    uct_ccbuf_time_t pace = iface->params.async_interval /
                            UCT_CCBUF_ASYNC_FIRST_LOOK;
    unsigned polls = __atomic_load_n(&iface->polls, __ATOMIC_RELAXED);

    return !iface->async.wants_signal &&
           (has_met_owner || ((polls - iface->async.polls) >
                              ((now - iface->async.looked_at) / pace)));
}

/* An owner that is arming may be in a set-up call just now, and must not sleep
 * either */
static void uct_ccbuf_async_take_events(uct_ccbuf_iface_t *iface)
{
    if (uct_ccbuf_link_iface_has_nic(&iface->super) &&
        uct_ccbuf_cq_take_events(&iface->super.cq)) {
        iface->async.is_armed = 0;
        iface->async.has_news |= iface->async.wants_signal ||
                                 iface->connect.is_running;
    }
}

/* One pass. Returns 1 if it found nothing, and the next completion will tell.
 */
static int uct_ccbuf_async_try_to_rest(uct_ccbuf_iface_t *iface)
{
    unsigned count = uct_ccbuf_progress_poll(iface);

    if ((count == 0) && !iface->async.is_armed) {
        iface->async.is_armed = iface->super.health.is_dead ||
                                !uct_ccbuf_link_iface_has_nic(&iface->super) ||
                                (uct_ccbuf_cq_arm(&iface->super.cq) == UCS_OK);
        count = uct_ccbuf_progress_poll(iface);
    }

    if (count == 0) {
        uct_ccbuf_socket_arm(&iface->super.dgram.socket);
    }

    iface->async.has_news |= count > 0;
    return count == 0;
}

static void uct_ccbuf_async_slow_down(uct_ccbuf_iface_t *iface)
{
    uct_ccbuf_time_t longest = iface->params.async_interval;

    iface->async.period = (iface->async.period == 0) ?
                                  (longest / UCT_CCBUF_ASYNC_FIRST_LOOK) :
                                  ucs_min(2 * iface->async.period, longest);
}

static void
uct_ccbuf_async_watch(uct_ccbuf_iface_t *iface, uct_ccbuf_time_t now)
{
    uct_ccbuf_alarm_t *alarm  = &iface->super.alarm;
    uct_ccbuf_time_t deadline = uct_ccbuf_timers_deadline(&alarm->timers);

    uct_ccbuf_async_slow_down(iface);
    alarm->is_polled = 1;

    /* An owner that polls seldom also reads the clock seldom */
    if ((deadline < now) && ((now - deadline) > iface->async.period)) {
        uct_ccbuf_progress_poll(iface);
    }

    uct_ccbuf_alarm_ring_at(alarm, now + iface->async.period);
}

/* From here on the alarm rings for timers, and for nothing else */
static void uct_ccbuf_async_unwatch(uct_ccbuf_iface_t *iface)
{
    uct_ccbuf_alarm_t *alarm = &iface->super.alarm;

    alarm->is_polled = 0;
    if (!iface->async.is_armed) {
        uct_ccbuf_alarm_wake_by(alarm,
                                uct_ccbuf_now() + iface->params.async_interval);
    }

    uct_ccbuf_alarm_wake_by(alarm, uct_ccbuf_timers_deadline(&alarm->timers));
}

/* Returns whether the owner must be told of news */
static int uct_ccbuf_async_take_over(uct_ccbuf_iface_t *iface)
{
    unsigned passes = 0;

    iface->async.period = 0;

    while (!uct_ccbuf_async_try_to_rest(iface)) {
        if (++passes == UCT_CCBUF_ASYNC_PASSES) {
            uct_ccbuf_progress_timers(iface);
            uct_ccbuf_alarm_ring_at(&iface->super.alarm, uct_ccbuf_now());
            break;
        }

        uct_ccbuf_iface_unlock(iface);
        uct_ccbuf_iface_lock(iface);
    }

    uct_ccbuf_async_unwatch(iface);

    if (!iface->async.wants_signal ||
        !(iface->async.has_news || uct_ccbuf_iface_has_callbacks(iface))) {
        return 0;
    }

    iface->async.wants_signal = 0;
    iface->async.has_news     = 0;
    if (!iface->params.relays_events) {
        iface->async.is_signalled = 1;
        eventfd_write(iface->async.event_fd, 1);
    }

    return 1;
}

/* Runs the handler that UCP has for our descriptor. If the worker is locked, it
 * is tried again soon. */
static void uct_ccbuf_async_relay(uct_ccbuf_iface_t *iface)
{
    if (ucs_async_dispatch_handlers(&iface->async.event_fd, 1,
                                    UCS_EVENT_SET_EVREAD) == UCS_OK) {
        return;
    }

    uct_ccbuf_iface_lock(iface);
    iface->async.wants_signal = 1;
    iface->async.has_news     = 1;
    uct_ccbuf_alarm_ring_at(&iface->super.alarm,
                            uct_ccbuf_now() + (iface->params.async_interval /
                                               UCT_CCBUF_ASYNC_FIRST_LOOK));
    uct_ccbuf_iface_unlock(iface);
}

/* With the lock, which it gives up */
static void uct_ccbuf_async_visit(uct_ccbuf_iface_t *iface, int has_met_owner)
{
    uct_ccbuf_time_t now = uct_ccbuf_now();
    int has_signal       = 0;

    if (uct_ccbuf_async_owner_is_busy(iface, has_met_owner, now)) {
        uct_ccbuf_async_watch(iface, now);
    } else {
        has_signal = uct_ccbuf_async_take_over(iface);
    }

    iface->async.polls     = __atomic_load_n(&iface->polls, __ATOMIC_RELAXED);
    iface->async.looked_at = now;
    uct_ccbuf_iface_unlock(iface);

    if (has_signal && iface->params.relays_events) {
        uct_ccbuf_async_relay(iface);
    }
}

/* Returns whether the owner had the lock */
static int uct_ccbuf_async_lock(uct_ccbuf_iface_t *iface)
{
    if (uct_ccbuf_try_lock(&iface->super.lock)) {
        return 0;
    }

    uct_ccbuf_iface_lock(iface);
    return 1;
}

static void uct_ccbuf_async_on_completion(void *arg, uint32_t events)
{
    int has_met_owner = uct_ccbuf_async_lock(arg);

    uct_ccbuf_async_take_events(arg);
    uct_ccbuf_async_visit(arg, has_met_owner);
}

/* A busy owner of an RC iface does not read its socket */
static void uct_ccbuf_async_on_socket(void *arg, uint32_t events)
{
    uct_ccbuf_iface_t *iface = arg;
    int has_met_owner        = uct_ccbuf_async_lock(iface);
    uct_ccbuf_socket_t *sock = &iface->super.dgram.socket;
    unsigned count           = 0;

    sock->is_armed = 0;
    if (uct_ccbuf_link_iface_is_scarce(&iface->super)) {
        while ((count < UCT_CCBUF_PROGRESS_BATCH) &&
               uct_ccbuf_control_poll(&iface->super)) {
            ++count;
        }

        iface->async.has_news |= (count > 0) && iface->async.wants_signal;
        uct_ccbuf_socket_arm(sock);
    }

    uct_ccbuf_async_visit(iface, has_met_owner);
}

/* Not through the timer, which the owner may set at the same moment */
static void uct_ccbuf_async_on_device_event(void *arg)
{
    uct_ccbuf_async_visit(arg, uct_ccbuf_async_lock(arg));
}

static void uct_ccbuf_async_on_timer(void *arg, uint32_t events)
{
    uct_ccbuf_iface_t *iface = arg;
    uint64_t expirations;

    /* The owner is here, so there is no need to wait for it to let go */
    if (!uct_ccbuf_try_lock(&iface->super.lock)) {
        uct_ccbuf_async_slow_down(iface);
        uct_ccbuf_alarm_program(&iface->super.alarm,
                                uct_ccbuf_now() + iface->async.period);
        return;
    }

    /* A completion's visit may just have set it again. A second look so soon
     * would find the owner away. */
    if (read(iface->super.alarm.fd, &expirations, sizeof(expirations)) <= 0) {
        uct_ccbuf_iface_unlock(iface);
        return;
    }

    iface->super.alarm.rings_at = UCT_CCBUF_NEVER;
    uct_ccbuf_async_visit(iface, 0);
}

ucs_status_t uct_ccbuf_async_arm(uct_ccbuf_iface_t *iface)
{
    eventfd_t value;

    if (iface->async.is_signalled) {
        iface->async.is_signalled = 0;
        eventfd_read(iface->async.event_fd, &value);
    }

    /* An event for what the owner has polled since would wake it for nothing */
    iface->async.wants_signal = 0;
    if (iface->async.is_armed) {
        uct_ccbuf_async_take_events(iface);
    }

    uct_ccbuf_async_try_to_rest(iface);
    uct_ccbuf_async_unwatch(iface);

    if (!iface->async.has_news && !uct_ccbuf_iface_has_callbacks(iface)) {
        iface->async.wants_signal = 1;
        return iface->async.is_armed ? UCS_OK : UCS_ERR_IO_ERROR;
    }

    if (__atomic_load_n(&iface->async.progress_flags, __ATOMIC_RELAXED) != 0) {
        iface->async.has_news = 0;
        return UCS_ERR_BUSY;
    }

    /* UCP arms an inactive iface inside a progress call, and does not pass a
     * refusal on: the program would sleep with nothing armed. So we accept, and
     * have the thread signal at once. */
    iface->async.wants_signal = 1;
    iface->async.has_news     = 1;
    uct_ccbuf_alarm_ring_at(&iface->super.alarm, uct_ccbuf_now());
    return UCS_OK;
}

void uct_ccbuf_async_progress_enable(uct_iface_h tl_iface, unsigned flags)
{
    uct_base_iface_progress_enable(tl_iface, flags);
    __atomic_fetch_or(&uct_ccbuf_iface(tl_iface)->async.progress_flags,
                      flags & ~UCT_PROGRESS_THREAD_SAFE, __ATOMIC_RELAXED);
}

void uct_ccbuf_async_progress_disable(uct_iface_h tl_iface, unsigned flags)
{
    __atomic_fetch_and(&uct_ccbuf_iface(tl_iface)->async.progress_flags, ~flags,
                       __ATOMIC_RELAXED);
    uct_base_iface_progress_disable(tl_iface, flags);
}

static ucs_status_t
uct_ccbuf_async_add(uct_ccbuf_iface_t *iface, uct_ccbuf_handler_t *handler,
                    int fd, uint32_t events, uct_ccbuf_handler_func_t func)
{
    return (uct_ccbuf_thread_add(handler, fd, events, func, iface) == 0) ?
                   UCS_OK :
                   uct_ccbuf_device_error(iface->super.port.device,
                                          "starting the progress thread");
}

static ucs_status_t uct_ccbuf_async_start_nic(uct_ccbuf_iface_t *iface)
{
    uct_ccbuf_link_iface_t *super = &iface->super;
    ucs_status_t status           = uct_ccbuf_cq_arm(&super->cq);

    if (status != UCS_OK) {
        return status;
    }

    status = uct_ccbuf_async_add(iface, &iface->async.on_completion,
                                 super->cq.channel->fd, EPOLLIN,
                                 uct_ccbuf_async_on_completion);
    if (status != UCS_OK) {
        return status;
    }

    super->health.listener.port_number = super->port.number;
    super->health.listener.cq          = super->cq.verbs;
    super->health.listener.notify      = uct_ccbuf_async_on_device_event;
    super->health.listener.arg         = iface;

    status = uct_ccbuf_events_listen(super->port.device,
                                     &super->health.listener);
    if (status != UCS_OK) {
        uct_ccbuf_thread_remove(&iface->async.on_completion);
    }

    return status;
}

static void uct_ccbuf_async_stop_nic(uct_ccbuf_iface_t *iface)
{
    if (uct_ccbuf_link_iface_has_nic(&iface->super)) {
        uct_ccbuf_events_unlisten(iface->super.port.device,
                                  &iface->super.health.listener);
        uct_ccbuf_thread_remove(&iface->async.on_completion);
    }
}

/* While it has a watcher, the socket may be armed */
static void uct_ccbuf_async_set_watcher(uct_ccbuf_iface_t *iface,
                                        uct_ccbuf_handler_t *watcher)
{
    uct_ccbuf_iface_lock(iface);
    iface->super.dgram.socket.watcher  = watcher;
    iface->super.dgram.socket.is_armed = 0;
    uct_ccbuf_socket_arm(&iface->super.dgram.socket);
    uct_ccbuf_iface_unlock(iface);
}

ucs_status_t uct_ccbuf_async_start(uct_ccbuf_iface_t *iface)
{
    uct_ccbuf_link_iface_t *super = &iface->super;
    ucs_status_t status;

    iface->async.event_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (iface->async.event_fd < 0) {
        return uct_ccbuf_device_error(super->port.device, "eventfd()");
    }

    iface->async.is_armed  = 1;
    iface->async.looked_at = uct_ccbuf_now();

    status = uct_ccbuf_async_add(iface, &iface->async.on_timer, super->alarm.fd,
                                 EPOLLIN, uct_ccbuf_async_on_timer);
    if (status != UCS_OK) {
        goto err_close;
    }

    status = uct_ccbuf_link_iface_has_nic(super) ?
                     uct_ccbuf_async_start_nic(iface) :
                     UCS_OK;
    if (status != UCS_OK) {
        goto err_remove_timer;
    }

    if (super->params.has_socket) {
        status = uct_ccbuf_async_add(iface, &iface->async.on_socket,
                                     super->dgram.socket.fd, EPOLLONESHOT,
                                     uct_ccbuf_async_on_socket);
        if (status != UCS_OK) {
            goto err_stop_nic;
        }

        uct_ccbuf_async_set_watcher(iface, &iface->async.on_socket);
    }

    return UCS_OK;

err_stop_nic:
    uct_ccbuf_async_stop_nic(iface);
err_remove_timer:
    uct_ccbuf_thread_remove(&iface->async.on_timer);
err_close:
    close(iface->async.event_fd);
    return status;
}

void uct_ccbuf_async_stop(uct_ccbuf_iface_t *iface)
{
    if (iface->super.params.has_socket) {
        uct_ccbuf_async_set_watcher(iface, NULL);
        uct_ccbuf_thread_remove(&iface->async.on_socket);
    }

    uct_ccbuf_async_stop_nic(iface);
    uct_ccbuf_thread_remove(&iface->async.on_timer);

    /* Orders the thread's last visit before what the caller does next */
    uct_ccbuf_iface_lock(iface);
    close(iface->async.event_fd);
    uct_ccbuf_iface_unlock(iface);
}
