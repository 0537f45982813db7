/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "events.h"

#include <fcntl.h>
#include <poll.h>


static unsigned uct_ccbuf_events_news(const struct ibv_async_event *event,
                                      const uct_ccbuf_listener_t *listener)
{
    switch (event->event_type) {
    case IBV_EVENT_DEVICE_FATAL:
        return UCT_CCBUF_NEWS_DEVICE;
    case IBV_EVENT_CQ_ERR:
        return (event->element.cq == listener->cq) ? UCT_CCBUF_NEWS_CQ : 0;
    case IBV_EVENT_PORT_ACTIVE:
    case IBV_EVENT_PORT_ERR:
    case IBV_EVENT_LID_CHANGE:
    case IBV_EVENT_GID_CHANGE:
    case IBV_EVENT_PKEY_CHANGE:
        return ((unsigned)event->element.port_num == listener->port_number) ?
                       UCT_CCBUF_NEWS_PORT :
                       0;
    default:
        /* A queue pair's own receives tell of its failure. With a shared queue
         * the peer does, or else our next send or probe. */
        return 0;
    }
}

static void uct_ccbuf_events_spread(uct_ccbuf_context_t *context,
                                    const struct ibv_async_event *event,
                                    int should_wake)
{
    uct_ccbuf_listener_t *listener;
    unsigned news;

    ucs_debug("%s: %s", context->verbs->device->name,
              ibv_event_type_str(event->event_type));
    if (event->event_type == IBV_EVENT_DEVICE_FATAL) {
        __atomic_store_n(&context->has_failed, 1, __ATOMIC_RELAXED);
    } else if (event->event_type == IBV_EVENT_QP_LAST_WQE_REACHED) {
        /* Unlike ours, this object lives until the event is acknowledged */
        __atomic_store_n(&event->element.qp->qp_context, context,
                         __ATOMIC_RELEASE);
    }

    ucs_list_for_each(listener, &context->events.listeners, list) {
        news = uct_ccbuf_events_news(event, listener);
        __atomic_fetch_or(&listener->news, news, __ATOMIC_RELAXED);
        if ((news != 0) && should_wake) {
            listener->wake(listener);
        }
    }
}

static void uct_ccbuf_events_read(uct_ccbuf_context_t *context, int should_wake)
{
    struct ibv_async_event event;

    pthread_mutex_lock(&context->events.read_lock);
    while (ibv_get_async_event(context->verbs, &event) == 0) {
        uct_ccbuf_events_spread(context, &event, should_wake);
        ibv_ack_async_event(&event);
    }

    pthread_mutex_unlock(&context->events.read_lock);
}

static void uct_ccbuf_events_handler(void *arg, uint32_t events)
{
    const struct ibv_async_event fatal = {.event_type = IBV_EVENT_DEVICE_FATAL};
    uct_ccbuf_context_t *context       = arg;
    uct_ccbuf_listener_t *listener;

    pthread_mutex_lock(&context->events.list_lock);
    uct_ccbuf_events_read(context, 0);

    /* The device was removed */
    if (events & (EPOLLERR | EPOLLHUP)) {
        uct_ccbuf_events_spread(context, &fatal, 0);
    }

    ucs_list_for_each(listener, &context->events.listeners, list) {
        if (__atomic_load_n(&listener->news, __ATOMIC_RELAXED) != 0) {
            listener->notify(listener->arg);
        }
    }

    pthread_mutex_unlock(&context->events.list_lock);
}

/* The caller may be the progress thread, so it cannot leave the reading to it
 */
int uct_ccbuf_events_await_last_receive(uct_ccbuf_device_t *device,
                                        struct ibv_qp *qp, unsigned msec)
{
    struct pollfd request = {.fd = device->context->async_fd, .events = POLLIN};

    for (;; --msec) {
        uct_ccbuf_events_read(device->shared, 1);
        if (__atomic_load_n(&qp->qp_context, __ATOMIC_ACQUIRE) != NULL) {
            return 1;
        }

        if (msec == 0) {
            return 0;
        }

        poll(&request, 1, 1);
    }
}

static ucs_status_t uct_ccbuf_events_start(uct_ccbuf_device_t *device)
{
    int fd = device->context->async_fd;

    if (fcntl(fd, F_SETFL, O_NONBLOCK) != 0) {
        return uct_ccbuf_device_error(device, "fcntl(O_NONBLOCK)");
    }

    if (uct_ccbuf_thread_add(&device->shared->events.handler, fd, EPOLLIN,
                             uct_ccbuf_events_handler, device->shared) != 0) {
        return uct_ccbuf_device_error(device, "starting the progress thread");
    }

    return UCS_OK;
}

/* Returns whether it is the only one, or was */
static int uct_ccbuf_events_relist(uct_ccbuf_context_t *context,
                                   uct_ccbuf_listener_t *listener, int is_new)
{
    int is_alone;

    pthread_mutex_lock(&context->events.list_lock);
    pthread_mutex_lock(&context->events.read_lock);
    if (is_new) {
        ucs_list_add_tail(&context->events.listeners, &listener->list);
    }

    is_alone = ucs_list_is_only(&context->events.listeners, &listener->list);
    if (!is_new) {
        ucs_list_del(&listener->list);
    }

    pthread_mutex_unlock(&context->events.read_lock);
    pthread_mutex_unlock(&context->events.list_lock);
    return is_alone;
}

ucs_status_t uct_ccbuf_events_listen(uct_ccbuf_device_t *device,
                                     uct_ccbuf_listener_t *listener)
{
    ucs_status_t status = UCS_OK;

    pthread_mutex_lock(&device->shared->events.handler_lock);
    if (uct_ccbuf_events_relist(device->shared, listener, 1)) {
        status = uct_ccbuf_events_start(device);
    }

    if (status != UCS_OK) {
        uct_ccbuf_events_relist(device->shared, listener, 0);
    }

    pthread_mutex_unlock(&device->shared->events.handler_lock);
    return status;
}

void uct_ccbuf_events_unlisten(uct_ccbuf_device_t *device,
                               uct_ccbuf_listener_t *listener)
{
    pthread_mutex_lock(&device->shared->events.handler_lock);
    if (uct_ccbuf_events_relist(device->shared, listener, 0)) {
        uct_ccbuf_thread_remove(&device->shared->events.handler);
    }

    pthread_mutex_unlock(&device->shared->events.handler_lock);
}
