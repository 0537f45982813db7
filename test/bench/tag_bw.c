/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * tag_bw malloc|mapped SENDER_CPU RECEIVER_CPU MSEC SIZE...: the bandwidth of
 * UCP tag messages between two processes. Each side has one buffer, from malloc
 * or from ucp_mem_map, and WINDOW operations in flight on it.
 */

#include "timed_stream.h"
#include "uct_ifaces.h"

#include <ucp/api/ucp.h>

#include <stdlib.h>
#include <string.h>

#define WINDOW             32
#define TAG                1
#define MAX_WORKER_ADDRESS 16384

static ucp_worker_h worker;
static ucp_ep_h ep;
static int is_sender;

static void progress(void)
{
    ucp_worker_progress(worker);
}

static void request_wait(ucs_status_ptr_t request)
{
    ucs_status_t status;

    if (!UCS_PTR_IS_PTR(request)) {
        pair_check("starting an operation", UCS_PTR_STATUS(request));
        return;
    }

    while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS) {
        progress();
    }

    pair_check("an operation", status);
    ucp_request_free(request);
}

static void move(char *buffer, size_t size, uint64_t count)
{
    const ucp_request_param_t param   = {0};
    ucs_status_ptr_t requests[WINDOW] = {NULL};
    uint64_t i;

    for (i = 0; i < (count + WINDOW); ++i) {
        request_wait(requests[i % WINDOW]);
        if (i >= count) {
            requests[i % WINDOW] = NULL;
        } else if (is_sender) {
            requests[i % WINDOW] = ucp_tag_send_nbx(ep, buffer, size, TAG,
                                                    &param);
        } else {
            requests[i % WINDOW] = ucp_tag_recv_nbx(worker, buffer, size, TAG,
                                                    UINT64_MAX, &param);
        }
    }
}

static void connect_sides(char (*addresses)[MAX_WORKER_ADDRESS])
{
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                              .address = (const void *)addresses[!is_sender]};

    CHECK(ucp_worker_query(worker, &attr));
    pair_expect("fitting the address",
                attr.address_length <= MAX_WORKER_ADDRESS);
    memcpy(addresses[is_sender], attr.address, attr.address_length);
    ucp_worker_release_address(worker, attr.address);
    stream_barrier();
    CHECK(ucp_ep_create(worker, &params, &ep));
}

static void run_mapped(ucp_context_h context)
{
    ucp_mem_map_params_t params = {.field_mask =
                                           UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                           UCP_MEM_MAP_PARAM_FIELD_FLAGS,
                                   .length = stream_max_size(),
                                   .flags  = UCP_MEM_MAP_ALLOCATE};
    ucp_mem_attr_t attr         = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
    ucp_mem_h memory;

    CHECK(ucp_mem_map(context, &params, &memory));
    CHECK(ucp_mem_query(memory, &attr));
    stream_run(attr.address);
    CHECK(ucp_mem_unmap(context, memory));
}

static void run_malloc(void)
{
    char *buffer = malloc(stream_max_size());

    pair_expect("malloc", buffer != NULL);
    stream_run(buffer);
    free(buffer);
}

int main(int argc, char **argv)
{
    static const stream_ops_t ops = {move, progress};
    const ucp_params_t params     = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                     .features   = UCP_FEATURE_TAG};
    const ucp_worker_params_t worker_params = {0};
    const ucp_request_param_t close_param   = {0};
    void *addresses = stream_share(2 * MAX_WORKER_ADDRESS);
    ucp_context_h context;

    if ((argc < 2) || ((strcmp(argv[1], "malloc") != 0) &&
                       (strcmp(argv[1], "mapped") != 0))) {
        pair_fail("Usage", "tag_bw malloc|mapped " STREAM_USAGE);
    }

    is_sender = stream_start(argc - 2, argv + 2, &ops);
    CHECK(ucp_init(&params, NULL, &context));
    CHECK(ucp_worker_create(context, &worker_params, &worker));
    connect_sides(addresses);
    if (strcmp(argv[1], "mapped") == 0) {
        run_mapped(context);
    } else {
        run_malloc();
    }

    request_wait(ucp_ep_close_nbx(ep, &close_param));
    stream_barrier();
    ucp_worker_destroy(worker);
    ucp_cleanup(context);
    return stream_finish();
}
