/* SPDX-License-Identifier: BSD-3-Clause */

#include "ucp_rank.h"

#include <stdio.h>
#include <string.h>

static void rank_map(rank_t *rank, size_t size, card_t *card)
{
    ucp_mem_map_params_t params = {.field_mask =
                                           UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                           UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                           UCP_MEM_MAP_PARAM_FIELD_FLAGS,
                                   .length = size};
    ucp_mem_attr_t attr         = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
    size_t length;
    void *key;

    params.address = rank->buffer;
    params.flags   = (rank->buffer == NULL) ? UCP_MEM_MAP_ALLOCATE : 0;

    CHECK(ucp_mem_map(rank->context, &params, &rank->memory));
    if (rank->buffer == NULL) {
        CHECK(ucp_mem_query(rank->memory, &attr));
        rank->buffer = attr.address;
    }

    CHECK(ucp_rkey_pack(rank->context, rank->memory, &key, &length));
    pair_expect("fitting the key", length <= sizeof(card->key));
    memcpy(card->key, key, length);
    ucp_rkey_buffer_release(key);
    card->buffer = (uintptr_t)rank->buffer;
}

static ucp_context_h context_open(uint64_t features, const char *settings)
{
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features   = features};
    char name[64], value[64];
    ucp_context_h context;
    ucp_config_t *config;
    int length;

    CHECK(ucp_config_read(NULL, NULL, &config));
    while ((settings != NULL) && (*settings != '\0')) {
        pair_expect(settings, sscanf(settings, "%63[^=]=%63[^,]%n", name, value,
                                     &length) == 2);
        CHECK(ucp_config_modify(config, name, value));
        settings += length + (settings[length] == ',');
    }

    CHECK(ucp_init(&params, config, &context));
    ucp_config_release(config);
    return context;
}

void rank_open(const rank_params_t *params, rank_t *rank, card_t *card)
{
    const ucp_worker_params_t worker_params = {0};
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};

    *rank = (rank_t){.context = context_open(params->features,
                                             params->settings),
                     .buffer  = params->buffer};
    CHECK(ucp_worker_create(rank->context, &worker_params, &rank->worker));
    CHECK(ucp_worker_query(rank->worker, &attr));
    pair_expect("fitting the address",
                attr.address_length <= sizeof(card->address));
    memcpy(card->address, attr.address, attr.address_length);
    ucp_worker_release_address(rank->worker, attr.address);
    rank_map(rank, params->size, card);
}

static void on_peer_error(void *arg, ucp_ep_h ep, ucs_status_t status)
{
    pair_check("the peer", status);
}

void rank_connect(rank_t *rank, const card_t *peer,
                  ucp_err_handling_mode_t mode)
{
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                              .address    = (const void *)peer->address};

    if (mode == UCP_ERR_HANDLING_MODE_PEER) {
        params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                             UCP_EP_PARAM_FIELD_ERR_HANDLER;
        params.err_mode       = mode;
        params.err_handler.cb = on_peer_error;
    }

    CHECK(ucp_ep_create(rank->worker, &params, &rank->ep));
    CHECK(ucp_ep_rkey_unpack(rank->ep, peer->key, &rank->rkey));
    rank->remote = peer->buffer;
}

ucs_status_ptr_t rank_disconnect(rank_t *rank)
{
    const ucp_request_param_t param = {0};

    ucp_rkey_destroy(rank->rkey);
    return ucp_ep_close_nbx(rank->ep, &param);
}

void rank_close(rank_t *rank)
{
    CHECK(ucp_mem_unmap(rank->context, rank->memory));
    ucp_worker_destroy(rank->worker);
    ucp_cleanup(rank->context);
}

int request_is_running(ucs_status_ptr_t request)
{
    ucs_status_t status = UCS_PTR_IS_PTR(request) ?
                                  ucp_request_check_status(request) :
                                  UCS_PTR_STATUS(request);

    if (status == UCS_INPROGRESS) {
        return 1;
    }

    pair_check("an operation", status);
    return 0;
}
