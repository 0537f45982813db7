/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The UCP calls of NCCL's UCX plugin (NCCL_PLUGIN_P2P=ucx), with its settings
 * and with checked data. It is not NCCL. Each side has one worker, and a thread
 * for each channel. A channel sends on one connection and receives on another.
 */

#include "buffer.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHANNELS 2
#define STEPS    8 /* Messages in flight on a connection, as in NCCL */
#define ROUNDS   2

/* The last is NCCL's default size of a step */
#define MAX_LENGTH 524288
static const size_t lengths[STEPS] = {0,    4,     128,    4096,
                                      8200, 65536, 131073, MAX_LENGTH};

typedef struct {
    buffer_t buffer;
    ucp_rkey_h rkey; /* Of a receive buffer, for the flush */
    int is_pending;
} slot_t;

typedef struct {
    unsigned index;
    pthread_t thread;
    ucp_ep_h send_ep, recv_ep, flush_ep;
    slot_t sends[STEPS], recvs[STEPS];
} channel_t;

static const ucp_request_param_t no_params;

static const char *device;
static ucs_memory_type_t type;

/* The plugin always sets TLS, and keeps CUDA's transports out of it. The mock
 * GPU stands in for those. */
static void forbid_gpu(ucp_config_t *config)
{
    const char *tls = getenv("NCCL_UCX_TLS");

    tls = (tls != NULL) ? tls : getenv("UCX_TLS");
    pair_check(
            ucp_config_modify(config, "TLS", (tls != NULL) ? tls : "^mockgpu"));
    pair_check(ucp_config_modify(config, "RNDV_THRESH", "0"));
    pair_check(ucp_config_modify(config, "RNDV_SCHEME", "get_zcopy"));
    pair_check(ucp_config_modify(config, "MEMTYPE_REG_WHOLE_ALLOC_TYPES",
                                 "unknown"));
}

static void open_worker(void)
{
    const char *cuda_disable = getenv("NCCL_UCX_CUDA_DISABLE");
    ucp_config_t *config;

    pair_check(ucp_config_read("NCCL", NULL, &config));
    pair_check(ucp_config_modify(config, "NET_DEVICES", device));
    if ((cuda_disable == NULL) || (strcmp(cuda_disable, "0") != 0)) {
        forbid_gpu(config);
    }

    pair_open(config, UCP_FEATURE_TAG | UCP_FEATURE_RMA, UCS_THREAD_MODE_MULTI);
    ucp_config_release(config);
}

static ucp_ep_h connect_to(const void *address)
{
    const ucp_ep_params_t params = {.field_mask =
                                            UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                    .address = address};
    ucp_ep_h ep;

    pair_check(ucp_ep_create(pair.worker, &params, &ep));
    return ep;
}

static void *receive_address(ucp_tag_t tag)
{
    ucp_tag_message_h message;
    ucp_tag_recv_info_t info;
    void *address;

    while ((message = ucp_tag_probe_nb(pair.worker, tag, UINT64_MAX, 1,
                                       &info)) == NULL) {
        pair_progress();
    }

    address = malloc(info.length);
    if (address == NULL) {
        pair_fail("cannot allocate %zu bytes", info.length);
    }

    pair_complete(ucp_tag_msg_recv_nbx(pair.worker, address, info.length,
                                       message, &no_params));
    return address;
}

/* A sender's address comes by socket, and the receiver's goes back by UCP */
static void connect_channel(channel_t *channel)
{
    ucp_worker_attr_t own = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS |
                                           UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS,
                             .address_flags = UCP_WORKER_ADDRESS_FLAG_NET_ONLY};
    ucs_status_ptr_t request;
    void *address;

    pair_check(ucp_worker_query(pair.worker, &own));
    address           = pair_exchange(own.address, own.address_length);
    channel->recv_ep  = connect_to(address);
    channel->flush_ep = connect_to(own.address);
    free(address);

    request = ucp_tag_send_nbx(channel->recv_ep, own.address,
                               own.address_length, channel->index, &no_params);
    address = receive_address(channel->index);
    pair_complete(request);
    channel->send_ep = connect_to(address);
    free(address);
    ucp_worker_release_address(pair.worker, own.address);
}

static void map_channel(channel_t *channel)
{
    size_t packed_length;
    slot_t *recv;
    void *packed;
    unsigned i;

    for (i = 0; i < STEPS; ++i) {
        recv = &channel->recvs[i];
        buffer_create(type, MAX_LENGTH, 1, &channel->sends[i].buffer);
        buffer_create(type, MAX_LENGTH, 1, &recv->buffer);
        pair_check(ucp_rkey_pack(pair.context, recv->buffer.memh, &packed,
                                 &packed_length));
        pair_check(ucp_ep_rkey_unpack(channel->flush_ep, packed, &recv->rkey));
        ucp_rkey_buffer_release(packed);
    }
}

static void close_channel(channel_t *channel)
{
    unsigned i;

    for (i = 0; i < STEPS; ++i) {
        ucp_rkey_destroy(channel->recvs[i].rkey);
        buffer_destroy(&channel->recvs[i].buffer);
        buffer_destroy(&channel->sends[i].buffer);
    }

    pair_complete(ucp_ep_close_nbx(channel->send_ep, &no_params));
    pair_complete(ucp_ep_close_nbx(channel->flush_ep, &no_params));
    pair_complete(ucp_ep_close_nbx(channel->recv_ep, &no_params));
}

/* Either thread's progress call may run this */
static void on_sent(void *request, ucs_status_t status, void *arg)
{
    pair_check_status("a transfer", status);
    __atomic_store_n(&((slot_t *)arg)->is_pending, 0, __ATOMIC_RELEASE);
    ucp_request_free(request);
}

static void on_received(void *request, ucs_status_t status,
                        const ucp_tag_recv_info_t *info, void *arg)
{
    on_sent(request, status, arg);
}

static ucp_request_param_t slot_prepare(slot_t *slot)
{
    slot->is_pending = 1;
    return (ucp_request_param_t){.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK |
                                                 UCP_OP_ATTR_FIELD_USER_DATA |
                                                 UCP_OP_ATTR_FIELD_MEMH,
                                 .cb.send   = on_sent,
                                 .user_data = slot,
                                 .memh      = slot->buffer.memh};
}

static void slot_started(slot_t *slot, ucs_status_ptr_t request)
{
    if (!UCS_PTR_IS_PTR(request)) {
        pair_check_status("starting a transfer", UCS_PTR_STATUS(request));
        slot->is_pending = 0;
    }
}

static void slot_wait(slot_t *slot)
{
    while (__atomic_load_n(&slot->is_pending, __ATOMIC_ACQUIRE)) {
        pair_progress();
    }
}

/* The plugin reads one byte of what has arrived, through the NIC */
static void flush(channel_t *channel, slot_t *recv, uint8_t expected)
{
    uint8_t byte = ~expected;

    pair_complete(ucp_get_nbx(channel->flush_ep, &byte, 1,
                              (uintptr_t)recv->buffer.address, recv->rkey,
                              &no_params));
    if (byte != expected) {
        pair_fail("the flush read %#x, expected %#x", byte, expected);
    }
}

static unsigned
make_label(const channel_t *channel, int sender, unsigned round, unsigned step)
{
    return (((((round * STEPS) + step) * CHANNELS) + channel->index) * 2) +
           sender;
}

/* Collectives give all messages of a connection one tag, so only their order
 * matches them. A group of point-to-point receives has a tag for each. */
static ucp_tag_t
make_tag(const channel_t *channel, unsigned round, unsigned step)
{
    return CHANNELS + channel->index + ((ucp_tag_t)((round % 2) * step) << 32);
}

static void run_round(channel_t *channel, unsigned round)
{
    ucp_tag_t tag;
    ucp_request_param_t params;
    unsigned step, label;
    slot_t *slot;

    for (step = 0; step < STEPS; ++step) {
        tag  = make_tag(channel, round, step);
        slot = &channel->recvs[step];
        buffer_fill(&slot->buffer, 0, 0);
        params         = slot_prepare(slot);
        params.cb.recv = on_received;
        slot_started(slot,
                     ucp_tag_recv_nbx(pair.worker, slot->buffer.address,
                                      MAX_LENGTH, tag, UINT64_MAX, &params));

        slot = &channel->sends[step];
        buffer_fill(&slot->buffer, lengths[step],
                    make_label(channel, pair.rank, round, step));
        params = slot_prepare(slot);
        slot_started(slot,
                     ucp_tag_send_nbx(channel->send_ep, slot->buffer.address,
                                      lengths[step], tag, &params));
    }

    for (step = 0; step < STEPS; ++step) {
        slot  = &channel->recvs[step];
        label = make_label(channel, !pair.rank, round, step);
        slot_wait(slot);
        if (lengths[step] > 0) {
            flush(channel, slot, buffer_byte(0, label));
        }

        buffer_expect("a receive", &slot->buffer, lengths[step], label);
        slot_wait(&channel->sends[step]);
    }
}

static void *run_channel(void *channel)
{
    unsigned round;

    for (round = 0; round < ROUNDS; ++round) {
        run_round(channel, round);
    }

    return NULL;
}

static void run_side(void)
{
    static channel_t channels[CHANNELS];
    unsigned i;

    open_worker();
    for (i = 0; i < CHANNELS; ++i) {
        channels[i].index = i;
        connect_channel(&channels[i]);
        map_channel(&channels[i]);
    }

    for (i = 0; i < CHANNELS; ++i) {
        if (pthread_create(&channels[i].thread, NULL, run_channel,
                           &channels[i]) != 0) {
            pair_fail("cannot start a thread");
        }
    }

    for (i = 0; i < CHANNELS; ++i) {
        pthread_join(channels[i].thread, NULL);
    }

    /* The side that has closed first waits on a socket, with no progress */
    for (i = 0; i < CHANNELS; ++i) {
        close_channel(&channels[i]);
    }

    pair_sleep();
    pair_close();
}

int main(int argc, char **argv)
{
    type = (argc == 3) ? buffer_parse_type(argv[2]) : UCS_MEMORY_TYPE_UNKNOWN;
    if (type == UCS_MEMORY_TYPE_UNKNOWN) {
        fprintf(stderr, "Usage: nccl_calls DEVICE:PORT host|gpu\n");
        return EXIT_FAILURE;
    }

    device = argv[1];
    return pair_run(run_side);
}
