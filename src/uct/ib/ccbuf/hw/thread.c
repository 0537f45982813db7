/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "thread.h"
#include "own_thread.h"

#include <ucs/sys/compiler_def.h>

#include <errno.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define UCT_CCBUF_THREAD_BATCH 16

#define UCT_CCBUF_THREAD_INITIALIZER \
    {.life_lock    = PTHREAD_MUTEX_INITIALIZER, \
     .lock         = PTHREAD_MUTEX_INITIALIZER, \
     .has_returned = PTHREAD_COND_INITIALIZER, \
     .handlers     = UCS_LIST_INITIALIZER(&uct_ccbuf_thread.handlers, \
                                          &uct_ccbuf_thread.handlers), \
     .epoll_fd     = -1, \
     .stop_fd      = -1}


typedef struct {
    pthread_mutex_t
            life_lock; /* Taken first, to add or remove; never by the thread */
    pthread_t id;
    int epoll_fd, stop_fd; /* -1 while there is no thread */

    pthread_mutex_t lock; /* Of the fields below */
    pthread_cond_t has_returned;
    ucs_list_link_t handlers;
    const uct_ccbuf_handler_t *running;
    uint64_t removals;
} uct_ccbuf_thread_t;


static uct_ccbuf_thread_t uct_ccbuf_thread = UCT_CCBUF_THREAD_INITIALIZER;


static int uct_ccbuf_thread_has(const uct_ccbuf_handler_t *wanted)
{
    const uct_ccbuf_handler_t *handler;

    ucs_list_for_each(handler, &uct_ccbuf_thread.handlers, in_thread) {
        if (handler == wanted) {
            return 1;
        }
    }

    return 0;
}

/* With the lock, which is free during the call */
static void uct_ccbuf_thread_dispatch(const struct epoll_event *event)
{
    const uct_ccbuf_handler_t *handler = event->data.ptr;

    /* The descriptors of a device that was removed poll as ready for ever */
    if (event->events & (EPOLLERR | EPOLLHUP)) {
        epoll_ctl(uct_ccbuf_thread.epoll_fd, EPOLL_CTL_DEL, handler->fd, NULL);
    }

    uct_ccbuf_thread.running = handler;
    pthread_mutex_unlock(&uct_ccbuf_thread.lock);
    uct_ccbuf_own_thread_begin_work();
    handler->func(handler->arg, event->events);
    uct_ccbuf_own_thread_end_work();
    pthread_mutex_lock(&uct_ccbuf_thread.lock);
    uct_ccbuf_thread.running = NULL;
    pthread_cond_broadcast(&uct_ccbuf_thread.has_returned);
}

static void *uct_ccbuf_thread_main(void *arg)
{
    struct epoll_event events[UCT_CCBUF_THREAD_BATCH];
    uint64_t removals;
    int count, i;

    pthread_setname_np(pthread_self(), "ccbuf");
    pthread_mutex_lock(&uct_ccbuf_thread.lock);
    for (;;) {
        removals = uct_ccbuf_thread.removals;
        pthread_mutex_unlock(&uct_ccbuf_thread.lock);
        count = epoll_wait(uct_ccbuf_thread.epoll_fd, events,
                           UCT_CCBUF_THREAD_BATCH, -1);
        pthread_mutex_lock(&uct_ccbuf_thread.lock);

        for (i = 0; i < count; ++i) {
            if (events[i].data.ptr == NULL) {
                pthread_mutex_unlock(&uct_ccbuf_thread.lock);
                return NULL;
            }

            /* After a removal an event may name a handler that is gone. If a
             * new one has its address, that is called for nothing. */
            if (uct_ccbuf_thread.removals == removals) {
                uct_ccbuf_thread_dispatch(&events[i]);
            } else if (uct_ccbuf_thread_has(events[i].data.ptr)) {
                /* An error lasts, so if it is this handler's it comes again */
                events[i].events &= EPOLLIN;
                uct_ccbuf_thread_dispatch(&events[i]);
            }
        }
    }
}

static void uct_ccbuf_thread_close_fds(void)
{
    int error = errno;

    if (uct_ccbuf_thread.epoll_fd >= 0) {
        close(uct_ccbuf_thread.epoll_fd);
    }

    if (uct_ccbuf_thread.stop_fd >= 0) {
        close(uct_ccbuf_thread.stop_fd);
    }

    uct_ccbuf_thread.epoll_fd = -1;
    uct_ccbuf_thread.stop_fd  = -1;
    errno                     = error;
}

static int uct_ccbuf_thread_create(void)
{
    errno = uct_ccbuf_own_thread_create(&uct_ccbuf_thread.id,
                                        uct_ccbuf_thread_main, NULL);
    return (errno == 0) ? 0 : -1;
}

static int uct_ccbuf_thread_start(void)
{
    struct epoll_event stop = {.events = EPOLLIN, .data.ptr = NULL};

    uct_ccbuf_thread.epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (uct_ccbuf_thread.epoll_fd >= 0) {
        uct_ccbuf_thread.stop_fd = eventfd(0, EFD_CLOEXEC);
    }

    if ((uct_ccbuf_thread.stop_fd < 0) ||
        (epoll_ctl(uct_ccbuf_thread.epoll_fd, EPOLL_CTL_ADD,
                   uct_ccbuf_thread.stop_fd, &stop) != 0) ||
        (uct_ccbuf_thread_create() != 0)) {
        uct_ccbuf_thread_close_fds();
        return -1;
    }

    return 0;
}

/* With the life lock */
static void uct_ccbuf_thread_unlist(uct_ccbuf_handler_t *handler)
{
    int error = errno;

    pthread_mutex_lock(&uct_ccbuf_thread.lock);
    ucs_list_del(&handler->in_thread);
    ++uct_ccbuf_thread.removals;
    while (uct_ccbuf_thread.running == handler) {
        pthread_cond_wait(&uct_ccbuf_thread.has_returned,
                          &uct_ccbuf_thread.lock);
    }

    pthread_mutex_unlock(&uct_ccbuf_thread.lock);

    if (ucs_list_is_empty(&uct_ccbuf_thread.handlers)) {
        eventfd_write(uct_ccbuf_thread.stop_fd, 1);
        pthread_join(uct_ccbuf_thread.id, NULL);
        uct_ccbuf_thread_close_fds();
    }

    errno = error;
}

int uct_ccbuf_thread_add(uct_ccbuf_handler_t *handler, int fd, uint32_t events,
                         uct_ccbuf_handler_func_t func, void *arg)
{
    struct epoll_event event = {.events = events, .data.ptr = handler};
    int ret;

    pthread_mutex_lock(&uct_ccbuf_thread.life_lock);
    ret = (uct_ccbuf_thread.epoll_fd < 0) ? uct_ccbuf_thread_start() : 0;
    if (ret == 0) {
        pthread_mutex_lock(&uct_ccbuf_thread.lock);
        *handler = (uct_ccbuf_handler_t){.fd = fd, .func = func, .arg = arg};
        ucs_list_add_tail(&uct_ccbuf_thread.handlers, &handler->in_thread);
        pthread_mutex_unlock(&uct_ccbuf_thread.lock);

        ret = epoll_ctl(uct_ccbuf_thread.epoll_fd, EPOLL_CTL_ADD, fd, &event);
        if (ret != 0) {
            uct_ccbuf_thread_unlist(handler);
        }
    }

    pthread_mutex_unlock(&uct_ccbuf_thread.life_lock);
    return ret;
}

void uct_ccbuf_thread_rearm(uct_ccbuf_handler_t *handler, uint32_t events)
{
    struct epoll_event event = {.events = events, .data.ptr = handler};

    epoll_ctl(uct_ccbuf_thread.epoll_fd, EPOLL_CTL_MOD, handler->fd, &event);
}

void uct_ccbuf_thread_remove(uct_ccbuf_handler_t *handler)
{
    pthread_mutex_lock(&uct_ccbuf_thread.life_lock);
    epoll_ctl(uct_ccbuf_thread.epoll_fd, EPOLL_CTL_DEL, handler->fd, NULL);
    uct_ccbuf_thread_unlist(handler);
    pthread_mutex_unlock(&uct_ccbuf_thread.life_lock);
}

void uct_ccbuf_thread_disown(void)
{
    uct_ccbuf_thread_close_fds();
    uct_ccbuf_thread = (uct_ccbuf_thread_t)UCT_CCBUF_THREAD_INITIALIZER;
}
