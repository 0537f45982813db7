/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "context.h"

#include <errno.h>
#include <stdlib.h>

static pthread_mutex_t uct_ccbuf_contexts_lock = PTHREAD_MUTEX_INITIALIZER;
static UCS_LIST_HEAD(uct_ccbuf_contexts);


/* Events are read only while an iface is open, so the device is asked too */
static int uct_ccbuf_context_works(const uct_ccbuf_context_t *context)
{
    struct ibv_port_attr attr;

    return !__atomic_load_n(&context->has_failed, __ATOMIC_RELAXED) &&
           (ibv_query_port(context->verbs, 1, &attr) != EIO);
}

/* libibverbs lists a device by one pointer for as long as it is open */
static uct_ccbuf_context_t *
uct_ccbuf_context_find(const struct ibv_device *device)
{
    uct_ccbuf_context_t *context;

    ucs_list_for_each(context, &uct_ccbuf_contexts, in_process) {
        if (context->verbs->device != device) {
            continue;
        }

        if (uct_ccbuf_context_works(context)) {
            return context;
        }

        ucs_list_del(&context->in_process);
        ucs_list_head_init(&context->in_process);
        break;
    }

    return NULL;
}

static uct_ccbuf_context_t *uct_ccbuf_context_create(struct ibv_device *device)
{
    uct_ccbuf_context_t *context = calloc(1, sizeof(*context));

    if (context == NULL) {
        return NULL;
    }

    context->verbs = ibv_open_device(device);
    if (context->verbs == NULL) {
        free(context);
        return NULL;
    }

    pthread_mutex_init(&context->events.handler_lock, NULL);
    pthread_mutex_init(&context->events.list_lock, NULL);
    pthread_mutex_init(&context->events.read_lock, NULL);
    pthread_mutex_init(&context->qp_lock, NULL);
    ucs_list_head_init(&context->events.listeners);
    ucs_list_add_tail(&uct_ccbuf_contexts, &context->in_process);
    return context;
}

uct_ccbuf_context_t *uct_ccbuf_context_get(struct ibv_device *device)
{
    uct_ccbuf_context_t *context;

    pthread_mutex_lock(&uct_ccbuf_contexts_lock);
    context = uct_ccbuf_context_find(device);
    if (context == NULL) {
        context = uct_ccbuf_context_create(device);
    }

    if (context != NULL) {
        ++context->refcount;
    }

    pthread_mutex_unlock(&uct_ccbuf_contexts_lock);
    return context;
}

void uct_ccbuf_context_put(uct_ccbuf_context_t *context)
{
    pthread_mutex_lock(&uct_ccbuf_contexts_lock);
    if (--context->refcount == 0) {
        /* Under the lock, so that its successor finds its pages free */
        ucs_list_del(&context->in_process);
        ibv_close_device(context->verbs);
        free(context);
    }

    pthread_mutex_unlock(&uct_ccbuf_contexts_lock);
}

void uct_ccbuf_context_disown(void)
{
    pthread_mutex_init(&uct_ccbuf_contexts_lock, NULL);
    ucs_list_head_init(&uct_ccbuf_contexts);
}
