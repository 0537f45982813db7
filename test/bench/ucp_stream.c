/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * ucp_stream [OPTION...] tag|am|put|get, and the arguments of timed_stream.h: a
 * stream of UCP operations between two processes. Each side has one buffer from
 * malloc, and WINDOW operations are in flight on it. The initiator of a get is
 * the receiver.
 *
 * -l open|CIPHER    adds the ways of limit.h
 * -m                ucp_mem_map allocates the buffers
 * -b PIECE          a message is a batch of puts or gets of PIECE bytes, all
 *                   started at once with the multi-send flag, in peer error
 *                   mode. The target sleeps.
 * -w NAME:SETTINGS  one more way, beside "ucp": a context with these settings
 */

#include "limit.h"
#include "timed_stream.h"
#include "ucp_rank.h"
#include "work_clock.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WINDOW    32
#define MAX_BATCH 4096
#define TAG       1
#define AM_ID     0

typedef ucs_status_ptr_t (*start_t)(char *data, size_t size);

typedef struct {
    const char *name;
    uint64_t feature;
    start_t send, receive; /* NULL on a side that starts nothing */
} operation_t;

static struct {
    const char *names[STREAM_MAX_WAYS], *settings[STREAM_MAX_WAYS];
    unsigned ways;
    const char *limit;
    int is_mapped;
} options = {.names = {"ucp"}, .ways = 1};

static rank_t ranks[STREAM_MAX_WAYS], *rank;
static ucp_request_param_t param;
static start_t start;
static size_t piece;
static uint64_t arrivals; /* Active messages that no pass has claimed yet */

static void choose(void *arg)
{
    rank = arg;
}

static unsigned poll_worker(void)
{
    return ucp_worker_progress(rank->worker);
}

static void request_wait(ucs_status_ptr_t request)
{
    while (request_is_running(request)) {
        stream_poll();
    }

    request_end(request);
    work_clock_busy();
}

static void flush(void)
{
    const ucp_request_param_t flush_param = {0};

    request_wait(ucp_ep_flush_nbx(rank->ep, &flush_param));
}

static ucs_status_ptr_t send_tag(char *data, size_t size)
{
    return ucp_tag_send_nbx(rank->ep, data, size, TAG, &param);
}

static ucs_status_ptr_t receive_tag(char *data, size_t size)
{
    return ucp_tag_recv_nbx(rank->worker, data, size, TAG, UINT64_MAX, &param);
}

static ucs_status_ptr_t send_am(char *data, size_t size)
{
    return ucp_am_send_nbx(rank->ep, AM_ID, NULL, 0, data, size, &param);
}

static ucs_status_ptr_t put(char *data, size_t size)
{
    return ucp_put_nbx(rank->ep, data, size,
                       rank->remote + (data - rank->buffer), rank->rkey,
                       &param);
}

static ucs_status_ptr_t get(char *data, size_t size)
{
    return ucp_get_nbx(rank->ep, data, size,
                       rank->remote + (data - rank->buffer), rank->rkey,
                       &param);
}

static void
on_am_data(void *request, ucs_status_t status, size_t length, void *arg)
{
    pair_check("receiving an active message", status);
    ucp_request_free(request);
    ++arrivals;
}

/* Whatever the protocol, the data ends up in the buffer */
static ucs_status_t on_am(void *arg, const void *header, size_t header_length,
                          void *data, size_t length,
                          const ucp_am_recv_param_t *am)
{
    const ucp_request_param_t receive = {.op_attr_mask =
                                                 UCP_OP_ATTR_FIELD_CALLBACK |
                                                 UCP_OP_ATTR_FLAG_NO_IMM_CMPL,
                                         .cb.recv_am = on_am_data};

    if (am->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) {
        pair_expect("starting to receive an active message",
                    UCS_PTR_IS_PTR(ucp_am_recv_data_nbx(rank->worker, data,
                                                        rank->buffer, length,
                                                        &receive)));
    } else {
        memcpy(rank->buffer, data, length);
        ++arrivals;
    }

    return UCS_OK;
}

static void await_messages(char *buffer, size_t size, uint64_t count)
{
    while (arrivals < count) {
        stream_poll();
    }

    arrivals -= count;
}

static void move_window(char *buffer, size_t size, uint64_t count)
{
    ucs_status_ptr_t requests[WINDOW] = {NULL};
    uint64_t i;

    for (i = 0; i < (count + WINDOW); ++i) {
        request_wait(requests[i % WINDOW]);
        requests[i % WINDOW] = (i < count) ? start(buffer, size) : NULL;
    }

    if (start == put) {
        flush();
    }
}

static void move_batches(char *buffer, size_t size, uint64_t count)
{
    static ucs_status_ptr_t requests[MAX_BATCH];
    size_t i;

    pair_expect("cutting the message into pieces",
                ((size % piece) == 0) && ((size / piece) <= MAX_BATCH));
    for (; count > 0; --count) {
        work_clock_busy();
        for (i = 0; i < (size / piece); ++i) {
            requests[i] = start(buffer + (i * piece), piece);
        }

        flush();
        for (i = 0; i < (size / piece); ++i) {
            request_wait(requests[i]);
        }
    }
}

static const operation_t *find_operation(const char *name)
{
    static const operation_t operations[] = {
            {"tag", UCP_FEATURE_TAG, send_tag, receive_tag},
            {"am", UCP_FEATURE_AM, send_am, NULL},
            {"put", UCP_FEATURE_RMA, put, NULL},
            {"get", UCP_FEATURE_RMA, NULL, get},
            {NULL, 0, NULL, NULL}};
    const operation_t *operation;

    for (operation = operations; operation->name != NULL; ++operation) {
        if ((name != NULL) && (strcmp(operation->name, name) == 0) &&
            ((piece == 0) || (operation->feature == UCP_FEATURE_RMA))) {
            return operation;
        }
    }

    pair_fail("Usage", "ucp_stream [OPTION...] "
                       "tag|am|put|get " STREAM_USAGE);
}

static void parse_options(int argc, char **argv)
{
    int option;

    while ((option = getopt(argc, argv, "+b:l:mw:")) != -1) {
        if (option == 'b') {
            piece              = strtoul(optarg, NULL, 10);
            param.op_attr_mask = UCP_OP_ATTR_FLAG_MULTI_SEND;
        } else if (option == 'l') {
            options.limit = optarg;
        } else if (option == 'm') {
            options.is_mapped = 1;
        } else {
            pair_expect("reading the options",
                        (option == 'w') && (options.ways < STREAM_MAX_WAYS));
            options.names[options.ways]      = strsep(&optarg, ":");
            options.settings[options.ways++] = optarg;
        }
    }
}

static void add_way(const operation_t *operation, unsigned index)
{
    stream_way_t way = {.poll      = poll_worker,
                        .choose    = choose,
                        .arg       = &ranks[index],
                        .is_asleep = (piece > 0) && (start == NULL)};

    if (start != NULL) {
        way.move = (piece > 0) ? move_batches : move_window;
    } else if (operation->feature == UCP_FEATURE_AM) {
        way.move = await_messages;
    }

    snprintf(way.name, sizeof(way.name), "%s", options.names[index]);
    stream_add(&way);
    stream_choose(index);
}

static void open_way(const rank_params_t *params, card_t *own, card_t *peer)
{
    const ucp_am_handler_param_t handler = {
            .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID |
                          UCP_AM_HANDLER_PARAM_FIELD_CB,
            .id = AM_ID,
            .cb = on_am};

    rank_open(params, rank, own);
    if (params->features & UCP_FEATURE_AM) {
        CHECK(ucp_worker_set_am_recv_handler(rank->worker, &handler));
    }

    stream_barrier();
    rank_connect(rank, peer,
                 (piece > 0) ? UCP_ERR_HANDLING_MODE_PEER :
                               UCP_ERR_HANDLING_MODE_NONE);
    flush();
    stream_barrier();
}

static void run(const operation_t *operation, card_t *cards, int is_sender)
{
    rank_params_t params = {operation->feature, NULL, stream_max_size(), NULL};
    char *allocated      = options.is_mapped ? NULL : malloc(params.size);
    unsigned way;

    pair_expect("malloc", options.is_mapped || (allocated != NULL));
    start         = is_sender ? operation->send : operation->receive;
    params.buffer = allocated;
    for (way = 0; way < options.ways; ++way) {
        add_way(operation, way);
        params.settings = options.settings[way];
        open_way(&params, &cards[is_sender], &cards[!is_sender]);
        params.buffer = rank->buffer;
    }

    if (options.limit != NULL) {
        limit_start(is_sender);
        stream_run(params.buffer);
        limit_stop();
    } else {
        stream_run(params.buffer);
    }

    /* The first may own the buffer */
    for (way = options.ways; way-- > 0;) {
        stream_choose(way);
        request_wait(rank_disconnect(rank));
        stream_barrier();
        rank_close(rank);
    }

    free(allocated);
}

int main(int argc, char **argv)
{
    card_t *cards = stream_share(2 * sizeof(*cards));
    const operation_t *operation;

    parse_options(argc, argv);
    operation = find_operation(argv[optind]);
    if (options.limit != NULL) {
        limit_init(options.limit);
    }

    run(operation, cards, stream_start(argc - optind - 1, argv + optind + 1));
    return stream_finish();
}
