/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Completion channels and asynchronous events. A channel is a named pipe, so
 * that any process can signal it and the program holds one descriptor for it.
 */

#include "kernel/queue.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SIMNIC_PIPE_SIZE 65536


static char *
simnic_channel_path(char path[PATH_MAX], uint32_t context, uint32_t channel)
{
    return simnic_path(path, "events/%u.%u", context, channel);
}

static int simnic_channel_create(simnic_context_t *context, int *fd_p)
{
    char path[PATH_MAX];

    simnic_channel_path(path, context->object.slot, ++context->num_channels);
    if (mkfifo(path, 0600) != 0) {
        return errno;
    }

    /* With a writer of its own, the pipe never reads as ended */
    *fd_p = open(path, O_RDWR | O_CLOEXEC);
    return (*fd_p < 0) ? errno : 0;
}

int simnic_alloc_async_channel(simnic_cmd_t *cmd)
{
    int fd  = -1;
    int ret = simnic_channel_create(cmd->context, &fd);

    if (ret == 0) {
        /* An imported context makes a second one, and the first stays the
         * default */
        if (cmd->context->async_channel == 0) {
            cmd->context->async_channel = cmd->context->num_channels;
        }

        simnic_cmd_set_value(cmd, UVERBS_ATTR_ASYNC_EVENT_ALLOC_FD_HANDLE, fd);
    }

    return ret;
}

int simnic_create_comp_channel(simnic_cmd_t *cmd)
{
    int fd  = -1;
    int ret = simnic_channel_create(cmd->context, &fd);

    if (ret == 0) {
        simnic_cmd_out_u32(cmd, UVERBS_ATTR_CORE_OUT, fd);
    }

    return ret;
}

uint32_t simnic_channel_by_fd(const simnic_context_t *context, int fd)
{
    uint32_t owner, channel;

    return ((simnic_fd_name(fd, "events", &owner, &channel) == 0) &&
            (owner == context->object.slot)) ?
                   channel :
                   0;
}

void simnic_channels_release(const simnic_context_t *context)
{
    char path[PATH_MAX];
    uint32_t channel;

    for (channel = 1; channel <= context->num_channels; ++channel) {
        unlink(simnic_channel_path(path, context->object.slot, channel));
    }
}

/* An event to post, or the handle whose events are withdrawn */
typedef struct {
    simnic_events_t *events;
    const void *data;
    ssize_t size;
} simnic_event_job_t;

static void simnic_channel_use(const simnic_object_t *object,
                               simnic_file_func_t func, simnic_event_job_t job)
{
    char path[PATH_MAX];
    int error;

    simnic_channel_path(path, object->context, job.events->channel);
    error = simnic_with_file(path, O_RDWR | O_NONBLOCK, func, &job);
    if (error != 0) {
        simnic_log("an event was lost: %s", strerror(error));
    }
}

static void simnic_channel_write(int fd, void *arg)
{
    simnic_event_job_t *job = arg;

    if (write(fd, job->data, job->size) == job->size) {
        ++job->events->count;
    } else {
        simnic_log("an event was lost: %s", strerror(errno));
    }
}

/* Both kinds of event begin with the handle */
static void simnic_channel_sift(int fd, void *arg)
{
    static char unread[SIMNIC_PIPE_SIZE];
    ssize_t length          = read(fd, unread, sizeof(unread)), offset;
    simnic_event_job_t *job = arg;

    for (offset = 0; offset < length; offset += job->size) {
        if (memcmp(unread + offset, job->data, sizeof(uint64_t)) == 0) {
            --job->events->count;
        } else if (write(fd, unread + offset, job->size) != job->size) {
            simnic_log("an event was lost: %s", strerror(errno));
        }
    }
}

static void simnic_event_post(const simnic_object_t *object,
                              simnic_events_t *events, const void *event,
                              ssize_t size)
{
    simnic_channel_use(object, simnic_channel_write,
                       (simnic_event_job_t){events, event, size});
}

void simnic_comp_event(simnic_cq_t *cq)
{
    struct ib_uverbs_comp_event_desc event = {cq->user_handle};

    if (cq->comp_events.channel != 0) {
        simnic_event_post(&cq->object, &cq->comp_events, &event, sizeof(event));
    }
}

void simnic_async_event(const simnic_object_t *object, simnic_events_t *events,
                        uint64_t user_handle, enum ibv_event_type type)
{
    struct ib_uverbs_async_event_desc event = {.element    = user_handle,
                                               .event_type = type};

    events->channel = SIMNIC_AT(context, object->context)->async_channel;
    simnic_event_post(object, events, &event, sizeof(event));
}

void simnic_context_event(const simnic_context_t *context, unsigned port,
                          enum ibv_event_type type)
{
    const simnic_object_t owner = {.context = context->object.slot};
    simnic_events_t events      = {0};

    if (context->async_channel != 0) {
        simnic_async_event(&owner, &events, port, type);
    }
}

uint32_t simnic_events_withdraw(const simnic_object_t *object,
                                simnic_events_t *events, uint64_t user_handle)
{
    ssize_t size;

    if (events->count == 0) {
        return 0;
    }

    size = (events->channel ==
            SIMNIC_AT(context, object->context)->async_channel) ?
                   sizeof(struct ib_uverbs_async_event_desc) :
                   sizeof(struct ib_uverbs_comp_event_desc);
    simnic_channel_use(object, simnic_channel_sift,
                       (simnic_event_job_t){events, &user_handle, size});
    return events->count;
}
