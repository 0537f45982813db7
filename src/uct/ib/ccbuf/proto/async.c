/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "async.h"
#include "delivery.h"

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


/* One that moves bulk data calls progress seldom, but is met holding the lock
 */
static int uct_ccbuf_async_owner_is_busy(uct_ccbuf_engine_t *engine,
                                         int has_met_owner,
                                         uct_ccbuf_time_t now)
{
    uct_ccbuf_time_t pace = engine->params.async_interval /
                            UCT_CCBUF_ASYNC_FIRST_LOOK;
    unsigned polls = __atomic_load_n(&engine->polls, __ATOMIC_RELAXED);

    return !engine->async.wants_signal &&
           (has_met_owner || ((polls - engine->async.polls) >
                              ((now - engine->async.looked_at) / pace)));
}

static void uct_ccbuf_async_take_events(uct_ccbuf_engine_t *engine)
{
    if (uct_ccbuf_cq_take_events(&engine->hub.cq)) {
        engine->async.is_armed = 0;
        engine->async.has_news |= engine->async.wants_signal;
    }
}

/* One pass. Returns 1 if it found nothing, and the next completion will tell.
 */
static int uct_ccbuf_async_try_to_rest(uct_ccbuf_engine_t *engine)
{
    unsigned count = uct_ccbuf_engine_run(engine);

    if ((count == 0) && !engine->async.is_armed) {
        engine->async.is_armed = engine->hub.is_dead ||
                                 (uct_ccbuf_cq_arm(&engine->hub.cq) == UCS_OK);
        count = uct_ccbuf_engine_run(engine);
    }

    engine->async.has_news |= count > 0;
    return count == 0;
}

static void uct_ccbuf_async_slow_down(uct_ccbuf_engine_t *engine)
{
    uct_ccbuf_time_t longest = engine->params.async_interval;

    engine->async.period = (engine->async.period == 0) ?
                                   (longest / UCT_CCBUF_ASYNC_FIRST_LOOK) :
                                   ucs_min(2 * engine->async.period, longest);
}

static void
uct_ccbuf_async_watch(uct_ccbuf_engine_t *engine, uct_ccbuf_time_t now)
{
    uct_ccbuf_async_slow_down(engine);
    engine->hub.is_watched = 1;

    /* An owner that polls seldom also reads the clock seldom */
    if ((engine->hub.deadline < now) &&
        ((now - engine->hub.deadline) > engine->async.period)) {
        uct_ccbuf_engine_run(engine);
    }


    uct_ccbuf_hub_set_alarm(&engine->hub, now + engine->async.period);
}

/* From here on the alarm rings for deadlines, and for nothing else */
static void uct_ccbuf_async_unwatch(uct_ccbuf_engine_t *engine)
{
    uct_ccbuf_hub_t *hub = &engine->hub;

    hub->is_watched = 0;
    if (!engine->async.is_armed) {
        uct_ccbuf_hub_wake_at(hub,
                              uct_ccbuf_now() + engine->params.async_interval);
    }

    if (hub->deadline < hub->alarm) {
        uct_ccbuf_hub_set_alarm(hub, hub->deadline);
    }
}

/* Returns whether the owner must be told of news */
static int uct_ccbuf_async_stand_in(uct_ccbuf_engine_t *engine)
{
    unsigned passes = 0;

    engine->async.period = 0;

    while (!uct_ccbuf_async_try_to_rest(engine)) {
        if (++passes == UCT_CCBUF_ASYNC_PASSES) {
            uct_ccbuf_engine_check_time(engine);
            uct_ccbuf_hub_set_alarm(&engine->hub, uct_ccbuf_now());
            break;
        }

        uct_ccbuf_engine_unlock(engine);
        uct_ccbuf_engine_lock(engine);
    }

    uct_ccbuf_async_unwatch(engine);

    if (!engine->async.wants_signal ||
        !(engine->async.has_news || uct_ccbuf_delivery_is_due(engine))) {
        return 0;
    }

    engine->async.wants_signal = 0;
    engine->async.has_news     = 0;
    if (!engine->params.relays_events) {
        engine->async.is_signalled = 1;
        eventfd_write(engine->async.event_fd, 1);
    }

    return 1;
}

/* Runs the handler that UCP has for our descriptor. If the worker is locked, it
 * is tried again soon. */
static void uct_ccbuf_async_relay(uct_ccbuf_engine_t *engine)
{
    if (ucs_async_dispatch_handlers(&engine->async.event_fd, 1,
                                    UCS_EVENT_SET_EVREAD) == UCS_OK) {
        return;
    }

    uct_ccbuf_engine_lock(engine);
    engine->async.wants_signal = 1;
    engine->async.has_news     = 1;
    uct_ccbuf_hub_set_alarm(&engine->hub,
                            uct_ccbuf_now() + (engine->params.async_interval /
                                               UCT_CCBUF_ASYNC_FIRST_LOOK));
    uct_ccbuf_engine_unlock(engine);
}

/* With the lock, which it gives up */
static void uct_ccbuf_async_visit(uct_ccbuf_engine_t *engine, int has_met_owner)
{
    uct_ccbuf_time_t now = uct_ccbuf_now();
    int has_signal       = 0;

    if (uct_ccbuf_async_owner_is_busy(engine, has_met_owner, now)) {
        uct_ccbuf_async_watch(engine, now);
    } else {
        has_signal = uct_ccbuf_async_stand_in(engine);
    }

    engine->async.polls     = __atomic_load_n(&engine->polls, __ATOMIC_RELAXED);
    engine->async.looked_at = now;
    uct_ccbuf_engine_unlock(engine);

    if (has_signal && engine->params.relays_events) {
        uct_ccbuf_async_relay(engine);
    }
}

/* Returns whether the owner had the lock */
static int uct_ccbuf_async_lock(uct_ccbuf_engine_t *engine)
{
    if (uct_ccbuf_engine_try_lock(engine)) {
        return 0;
    }

    uct_ccbuf_engine_lock(engine);
    return 1;
}

static void uct_ccbuf_async_on_completion(void *arg, uint32_t events)
{
    int has_met_owner = uct_ccbuf_async_lock(arg);

    uct_ccbuf_async_take_events(arg);
    uct_ccbuf_async_visit(arg, has_met_owner);
}

/* Not through the timer, which the owner may set at the same moment */
static void uct_ccbuf_async_on_device_event(void *arg)
{
    uct_ccbuf_async_visit(arg, uct_ccbuf_async_lock(arg));
}

static void uct_ccbuf_async_on_timer(void *arg, uint32_t events)
{
    uct_ccbuf_engine_t *engine = arg;
    uint64_t expirations;

    /* The owner is here, so there is no need to wait for it to let go */
    if (!uct_ccbuf_engine_try_lock(engine)) {
        uct_ccbuf_async_slow_down(engine);
        uct_ccbuf_hub_set_timer(&engine->hub,
                                uct_ccbuf_now() + engine->async.period);
        return;
    }

    if (read(engine->hub.timer_fd, &expirations, sizeof(expirations)) > 0) {
        engine->hub.alarm = UCT_CCBUF_NEVER;
    }

    uct_ccbuf_async_visit(engine, 0);
}

ucs_status_t uct_ccbuf_async_arm(uct_ccbuf_engine_t *engine)
{
    eventfd_t value;

    if (engine->async.is_signalled) {
        engine->async.is_signalled = 0;
        eventfd_read(engine->async.event_fd, &value);
    }

    /* An event for what the owner has polled since would wake it for nothing */
    engine->async.wants_signal = 0;
    if (engine->async.is_armed) {
        uct_ccbuf_async_take_events(engine);
    }

    uct_ccbuf_async_try_to_rest(engine);
    uct_ccbuf_async_unwatch(engine);

    if (engine->async.has_news || uct_ccbuf_delivery_is_due(engine)) {
        engine->async.has_news = 0;
        return UCS_ERR_BUSY;
    }

    engine->async.wants_signal = 1;
    return engine->async.is_armed ? UCS_OK : UCS_ERR_IO_ERROR;
}

static ucs_status_t uct_ccbuf_async_add(uct_ccbuf_engine_t *engine,
                                        uct_ccbuf_handler_t *handler, int fd,
                                        uct_ccbuf_handler_func_t func)
{
    return (uct_ccbuf_thread_add(handler, fd, EPOLLIN, func, engine) == 0) ?
                   UCS_OK :
                   uct_ccbuf_device_error(engine->hub.port.device,
                                          "starting the progress thread");
}

ucs_status_t uct_ccbuf_async_start(uct_ccbuf_engine_t *engine)
{
    uct_ccbuf_hub_t *hub = &engine->hub;
    ucs_status_t status;

    engine->async.event_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (engine->async.event_fd < 0) {
        return uct_ccbuf_device_error(hub->port.device, "eventfd()");
    }

    status = uct_ccbuf_cq_arm(&hub->cq);
    if (status != UCS_OK) {
        goto err_close;
    }

    engine->async.is_armed  = 1;
    engine->async.looked_at = uct_ccbuf_now();

    status = uct_ccbuf_async_add(engine, &engine->async.on_timer, hub->timer_fd,
                                 uct_ccbuf_async_on_timer);
    if (status != UCS_OK) {
        goto err_close;
    }

    status = uct_ccbuf_async_add(engine, &engine->async.on_completion,
                                 hub->cq.channel->fd,
                                 uct_ccbuf_async_on_completion);
    if (status != UCS_OK) {
        goto err_remove_timer;
    }

    hub->listener.port_number = hub->port.number;
    hub->listener.cq          = hub->cq.verbs;
    hub->listener.notify      = uct_ccbuf_async_on_device_event;
    hub->listener.arg         = engine;
    status = uct_ccbuf_events_listen(hub->port.device, &hub->listener);
    if (status != UCS_OK) {
        goto err_remove_channel;
    }

    return UCS_OK;

err_remove_channel:
    uct_ccbuf_thread_remove(&engine->async.on_completion);
err_remove_timer:
    uct_ccbuf_thread_remove(&engine->async.on_timer);
err_close:
    close(engine->async.event_fd);
    return status;
}

void uct_ccbuf_async_stop(uct_ccbuf_engine_t *engine)
{
    uct_ccbuf_events_unlisten(engine->hub.port.device, &engine->hub.listener);
    uct_ccbuf_thread_remove(&engine->async.on_completion);
    uct_ccbuf_thread_remove(&engine->async.on_timer);

    /* Orders the thread's last visit before what the caller does next */
    uct_ccbuf_engine_lock(engine);
    close(engine->async.event_fd);
    uct_ccbuf_engine_unlock(engine);
}
