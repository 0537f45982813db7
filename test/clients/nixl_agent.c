/* SPDX-License-Identifier: BSD-3-Clause */

#include "nixl_agent.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define POOL_WORKERS    4 /* vLLM's num_threads */
#define SPLIT_BLOCKS    1024 /* The least that a worker of the pool takes */
#define NOTIFICATION_ID 0

typedef struct {
    ucp_worker_h worker;
    ucp_ep_h ep; /* NULL once it has failed; atomic */
    ucp_rkey_h rkey;
    /* Of its part of the batch. NIXL keeps no others, and not even the first */
    ucs_status_ptr_t first, last, flush;
    ucs_status_t status;
    pthread_t thread;
} worker_t;

static const ucp_request_param_t no_params;

static struct {
    int has_threads;
    worker_t workers[1 + POOL_WORKERS]; /* The first is pair.worker */
    worker_t *workers_end;
    worker_t *busy, *busy_end; /* Those that have a part of the batch */
    int stop_fd; /* Ends the progress thread */
    unsigned notification; /* The last label; atomic */
    buffer_t buffer;
    void *remote_worker, *remote_key;
    uint64_t remote_address;
} agent;

static void start_thread(worker_t *w, void *(*run)(void *))
{
    if (pthread_create(&w->thread, NULL, run, w) != 0) {
        pair_fail("cannot start a thread");
    }
}

/* NIXL's poll has a time-out. This has none, so a lost wake-up shows. */
static void *run_progress_thread(void *arg)
{
    struct pollfd fds[] = {{.events = POLLIN},
                           {.fd = agent.stop_fd, .events = POLLIN}};
    ucs_status_t status;

    pair_check(ucp_worker_get_efd(pair.worker, &fds[0].fd));
    while (fds[1].revents == 0) {
        do {
            while (ucp_worker_progress(pair.worker) != 0) {
            }

            status = ucp_worker_arm(pair.worker);
        } while (status == UCS_ERR_BUSY);

        pair_check_status("ucp_worker_arm", status);
        if ((poll(fds, ARRAY_SIZE(fds), -1) < 0) && (errno != EINTR)) {
            pair_fail("poll: %m");
        }
    }

    return NULL;
}

static ucs_status_t
on_notification(void *arg, const void *header, size_t header_length, void *data,
                size_t length, const ucp_am_recv_param_t *param)
{
    unsigned label;

    if (length != sizeof(label)) {
        pair_fail("a notification has %zu bytes", length);
    }

    memcpy(&label, data, sizeof(label));
    __atomic_store_n(&agent.notification, label, __ATOMIC_RELEASE);
    return UCS_OK;
}

static ucp_config_t *read_config(void)
{
    static const char *const settings[][2] = {
            {"UCX_RNDV_THRESH", "inf"},
            {"UCX_MAX_RMA_RAILS", "2"},
            {"UCX_IB_PCI_RELAXED_ORDERING", "try"},
            {"UCX_RC_GDA_NUM_CHANNELS", "4"},
            {"UCX_MAX_HCA_PER_GPU", "auto"},
            {"UCX_RNDV_PIPELINE_ERROR_HANDLING", "y"}};
    ucp_config_t *config;
    size_t i;

    pair_check(ucp_config_read(NULL, NULL, &config));
    for (i = 0; i < ARRAY_SIZE(settings); ++i) {
        /* The user's value wins, and a refusal is ignored */
        if (getenv(settings[i][0]) == NULL) {
            (void)ucp_config_modify(config, settings[i][0] + strlen("UCX_"),
                                    settings[i][1]);
        }
    }

    return config;
}

static void open_workers(void)
{
    const ucp_params_t params = {
            .field_mask = UCP_PARAM_FIELD_FEATURES |
                          UCP_PARAM_FIELD_MT_WORKERS_SHARED,
            .features = UCP_FEATURE_RMA | UCP_FEATURE_AMO32 |
                        UCP_FEATURE_AMO64 | UCP_FEATURE_AM |
                        (agent.has_threads ? UCP_FEATURE_WAKEUP : 0),
            .mt_workers_shared = agent.has_threads};
    const ucp_worker_params_t pool_params = {
            .field_mask  = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
            .thread_mode = UCS_THREAD_MODE_MULTI};
    const ucp_am_handler_param_t handler = {
            .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID |
                          UCP_AM_HANDLER_PARAM_FIELD_CB,
            .id = NOTIFICATION_ID,
            .cb = on_notification};
    ucp_config_t *config = read_config();

    pair_open_with(config, &params,
                   agent.has_threads ? UCS_THREAD_MODE_MULTI :
                                       UCS_THREAD_MODE_SERIALIZED);
    ucp_config_release(config);
    pair_check(ucp_worker_set_am_recv_handler(pair.worker, &handler));

    agent.workers[0].worker = pair.worker;
    agent.workers_end       = agent.workers + 1 +
                        (agent.has_threads ? POOL_WORKERS : 0);
    for (worker_t *w = &agent.workers[1]; w < agent.workers_end; ++w) {
        pair_check(ucp_worker_create(pair.context, &pool_params, &w->worker));
    }
}

static void exchange_metadata(void)
{
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    void *packed, *answer;
    size_t length;

    pair_check(ucp_worker_query(pair.worker, &attr));
    agent.remote_worker = pair_exchange(attr.address, attr.address_length);
    ucp_worker_release_address(pair.worker, attr.address);

    pair_check(
            ucp_rkey_pack(pair.context, agent.buffer.memh, &packed, &length));
    agent.remote_key = pair_exchange(packed, length);
    ucp_rkey_buffer_release(packed);

    answer = pair_exchange(&agent.buffer.address, sizeof(agent.buffer.address));
    memcpy(&agent.remote_address, answer, sizeof(agent.remote_address));
    free(answer);
}

buffer_t *agent_open(int has_threads, ucs_memory_type_t type, size_t length)
{
    agent.has_threads = has_threads;
    open_workers();
    buffer_create(type, length, 0, &agent.buffer);
    exchange_metadata();
    if (has_threads) {
        agent.stop_fd = eventfd(0, 0);
        if (agent.stop_fd < 0) {
            pair_fail("eventfd: %m");
        }

        start_thread(&agent.workers[0], run_progress_thread);
    }

    return &agent.buffer;
}

void agent_close(void)
{
    buffer_destroy(&agent.buffer);
    if (agent.has_threads) {
        eventfd_write(agent.stop_fd, 1);
        pthread_join(agent.workers[0].thread, NULL);
        close(agent.stop_fd);
    }

    for (worker_t *w = &agent.workers[1]; w < agent.workers_end; ++w) {
        ucp_worker_destroy(w->worker);
    }

    free(agent.remote_key);
    free(agent.remote_worker);
    pair_close();
}

static void forget(ucs_status_ptr_t request)
{
    if (UCS_PTR_IS_PTR(request)) {
        ucp_request_free(request);
    }
}

static ucs_status_t status_of(ucs_status_ptr_t request)
{
    return UCS_PTR_IS_PTR(request) ? ucp_request_check_status(request) :
                                     UCS_PTR_STATUS(request);
}

static ucs_status_t wait_on(worker_t *w, ucs_status_ptr_t request)
{
    while (status_of(request) == UCS_INPROGRESS) {
        if (ucp_worker_progress(w->worker) == 0) {
            sched_yield();
        }
    }

    return status_of(request);
}

/* Whichever thread comes first closes it */
static ucs_status_ptr_t close_ep(worker_t *w, uint32_t flags)
{
    const ucp_request_param_t params = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                        .flags        = flags};
    ucp_ep_h ep = __atomic_exchange_n(&w->ep, NULL, __ATOMIC_ACQ_REL);

    return (ep != NULL) ? ucp_ep_close_nbx(ep, &params) : NULL;
}

static void on_error(void *w, ucp_ep_h ep, ucs_status_t status)
{
    forget(close_ep(w, UCP_EP_CLOSE_FLAG_FORCE));
}

void agent_connect(void)
{
    ucp_ep_params_t params = {.field_mask =
                                      UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                                      UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                                      UCP_EP_PARAM_FIELD_ERR_HANDLER,
                              .address        = agent.remote_worker,
                              .err_mode       = UCP_ERR_HANDLING_MODE_PEER,
                              .err_handler.cb = on_error};

    for (worker_t *w = agent.workers; w < agent.workers_end; ++w) {
        params.err_handler.arg = w;
        pair_check(ucp_ep_create(w->worker, &params, &w->ep));
        pair_check(ucp_ep_rkey_unpack(w->ep, agent.remote_key, &w->rkey));
    }
}

void agent_disconnect(int waits)
{
    ucs_status_ptr_t request;

    for (worker_t *w = agent.workers; w < agent.workers_end; ++w) {
        ucp_rkey_destroy(w->rkey);
    }

    for (worker_t *w = agent.workers; w < agent.workers_end; ++w) {
        request = close_ep(w, 0);
        if (waits) {
            pair_check_status("closing an endpoint", wait_on(w, request));
        }

        forget(request);
    }
}

static ucs_status_ptr_t
post_block(worker_t *w, agent_op_t op, const agent_block_t *block)
{
    const ucp_request_param_t params = {.op_attr_mask =
                                                UCP_OP_ATTR_FIELD_MEMH |
                                                UCP_OP_ATTR_FLAG_MULTI_SEND,
                                        .memh = agent.buffer.memh};
    char *local                      = agent.buffer.address + block->offset;
    uint64_t remote                  = agent.remote_address + block->offset;

    return (op == AGENT_READ) ? ucp_get_nbx(w->ep, local, block->length, remote,
                                            w->rkey, &params) :
                                ucp_put_nbx(w->ep, local, block->length, remote,
                                            w->rkey, &params);
}

static void
post_part(worker_t *w, agent_op_t op, const agent_block_t *blocks, size_t count)
{
    ucs_status_ptr_t request;
    size_t i;

    if (__atomic_load_n(&w->ep, __ATOMIC_ACQUIRE) == NULL) {
        pair_fail("an endpoint has failed");
    }

    w->first = post_block(w, op, &blocks[0]);
    for (i = 1; i < count; ++i) {
        request = post_block(w, op, &blocks[i]);
        if (UCS_PTR_IS_PTR(request)) {
            forget(w->last);
            w->last = request;
        } else {
            pair_check_status("posting a block", UCS_PTR_STATUS(request));
        }
    }

    w->flush = ucp_ep_flush_nbx(w->ep, &no_params);
}

void agent_post(agent_op_t op, const agent_block_t *blocks, size_t count)
{
    int is_split = agent.has_threads && (count >= SPLIT_BLOCKS);
    size_t part  = count, done;

    if (is_split) {
        part = (count + POOL_WORKERS - 1) / POOL_WORKERS;
        part = (part > SPLIT_BLOCKS) ? part : SPLIT_BLOCKS;
    }

    agent.busy = agent.busy_end = &agent.workers[is_split];
    for (done = 0; done < count; done += part) {
        post_part(agent.busy_end++, op, blocks + done,
                  ((count - done) < part) ? (count - done) : part);
    }
}

/* Nothing else progresses the workers of a long batch, so it goes no further
 * than our calls take it */
void agent_wait_for_start(void)
{
    for (worker_t *w = agent.busy; w < agent.busy_end; ++w) {
        pair_check_status("the first block", wait_on(w, w->first));
        if (status_of(w->flush) != UCS_INPROGRESS) {
            pair_fail("the batch has ended with its first block");
        }
    }
}

/* The flush stands for all the requests that were freed */
static void *wait_for_part(void *arg)
{
    worker_t *w = arg;

    w->status = wait_on(w, w->flush);
    if (w->status == UCS_OK) {
        w->status = wait_on(w, w->last);
    }

    return NULL;
}

ucs_status_t agent_wait(void)
{
    ucs_status_t status = UCS_OK;

    if (agent.busy == &agent.workers[0]) {
        wait_for_part(agent.busy);
        return agent.busy->status;
    }

    for (worker_t *w = agent.busy; w < agent.busy_end; ++w) {
        start_thread(w, wait_for_part);
    }

    for (worker_t *w = agent.busy; w < agent.busy_end; ++w) {
        pthread_join(w->thread, NULL);
        status = (w->status != UCS_OK) ? w->status : status;
    }

    return status;
}

static void cancel(worker_t *w, ucs_status_ptr_t *request_p)
{
    if (status_of(*request_p) == UCS_INPROGRESS) {
        ucp_request_cancel(w->worker, *request_p);
    }

    forget(*request_p);
    *request_p = NULL;
}

void agent_release(void)
{
    for (worker_t *w = agent.busy; w < agent.busy_end; ++w) {
        cancel(w, &w->first);
        cancel(w, &w->last);
        cancel(w, &w->flush);
    }
}

void agent_notify(unsigned label)
{
    const ucp_request_param_t params = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                        .flags        = UCP_AM_SEND_FLAG_EAGER};

    pair_complete(ucp_am_send_nbx(agent.workers[0].ep, NOTIFICATION_ID, NULL, 0,
                                  &label, sizeof(label), &params));
}

void agent_wait_for_notification(unsigned label)
{
    while (__atomic_load_n(&agent.notification, __ATOMIC_ACQUIRE) != label) {
        if (agent.has_threads) {
            usleep(1000);
        } else {
            pair_progress();
        }
    }
}

void agent_barrier(void)
{
    if (agent.has_threads) {
        pair_sleep();
    } else {
        pair_barrier();
    }
}
