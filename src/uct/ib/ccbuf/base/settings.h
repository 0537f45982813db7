/* SPDX-License-Identifier: BSD-3-Clause */

/* The settings, and what they come to for one iface */

#ifndef UCT_CCBUF_SETTINGS_H_
#define UCT_CCBUF_SETTINGS_H_

#include "ucx_tls_env.h"

#include <uct/ib/ccbuf/proto/iface.h>


enum {
    UCT_CCBUF_CONFIG_BACKEND_AUTO,
    UCT_CCBUF_CONFIG_BACKEND_MLX5,
    UCT_CCBUF_CONFIG_BACKEND_VERBS
};


typedef struct {
    ucs_ternary_auto_value_t enable;
    ucs_ternary_auto_value_t stand_in;
    int allow_tcp;
    unsigned backend;
    int blueflame;
    size_t max_shared;
    size_t max_pinned;
    size_t slab_size;
    int huge_pages;
    unsigned long threads;
    ucs_on_off_auto_value_t seal;
    char *key_file;
    unsigned cipher;
    size_t key_limit;
    int allow_core;
    ucs_config_names_array_t cm_devices;
    char *handshake_device;
    ucs_range_spec_t port_range;
    ucs_ternary_auto_value_t intra_node;
    int dump_socket;
    int summary;
    uct_ccbuf_addressing_t addressing;
} uct_ccbuf_md_config_t;


/* What every transport has */
typedef struct {
    uct_iface_config_t super;
    size_t max_bcopy;
    size_t max_inline;
    size_t am_window;
    size_t am_backlog;
    unsigned tx_queue_len;
    unsigned rx_queue_len;
    double connect_timeout;
    double port_timeout;
    double stall_timeout;
    double linger;
    double async_interval;
    double copy_bandwidth;
} uct_ccbuf_iface_config_t;


/* What the transports with RDMA have */
typedef struct {
    size_t chunk_size;
    unsigned chunks;
    unsigned peer_chunks;
} uct_ccbuf_staging_config_t;


/* What is inherited from UCX's own RC transports */
typedef struct {
    double timeout;
    unsigned retry_count;
} uct_ccbuf_retry_config_t;


/* What RC uses if the device has it */
typedef struct {
    ucs_ternary_auto_value_t ooo;
    int srq;
} uct_ccbuf_feature_config_t;


typedef struct {
    uct_ccbuf_iface_config_t super;
    size_t ring_size;
    uct_ccbuf_staging_config_t staging;
    unsigned max_connections;
    uct_ccbuf_retry_config_t retry;
    uct_ccbuf_feature_config_t features;
    double sealed_timeout;
} uct_ccbuf_rc_config_t;


typedef struct {
    uct_ccbuf_iface_config_t super;
    unsigned rx_buffers;
    double timeout;
} uct_ccbuf_ud_config_t;


typedef struct {
    uct_ccbuf_iface_config_t super;
    uct_ccbuf_staging_config_t staging;
    unsigned rx_buffers;
    double timeout;
} uct_ccbuf_srd_config_t;


extern ucs_config_field_t uct_ccbuf_md_config_table[];
extern ucs_config_field_t uct_ccbuf_rc_config_table[];
extern ucs_config_field_t uct_ccbuf_ud_config_table[];
extern ucs_config_field_t uct_ccbuf_srd_config_table[];


/* Each of these logs a setting that is out of range, by its name */
ucs_status_t uct_ccbuf_config_check_md(const uct_ccbuf_md_config_t *config);

ucs_status_t uct_ccbuf_config_resolve_rc(const uct_iface_config_t *tl_config,
                                         uct_ccbuf_link_params_t *link_params,
                                         uct_ccbuf_iface_params_t *params);

ucs_status_t uct_ccbuf_config_resolve_ud(const uct_iface_config_t *tl_config,
                                         uct_ccbuf_link_params_t *link_params,
                                         uct_ccbuf_iface_params_t *params);

/* A queue is no longer than the device allows */
ucs_status_t uct_ccbuf_config_resolve_srd(const uct_iface_config_t *tl_config,
                                          const uct_ccbuf_efa_attr_t *efa,
                                          uct_ccbuf_link_params_t *link_params,
                                          uct_ccbuf_iface_params_t *params);


/* After resolving: what an RC iface uses of this device's features */
ucs_status_t uct_ccbuf_config_fit_rc(const uct_iface_config_t *tl_config,
                                     const uct_ccbuf_device_t *device,
                                     uct_ccbuf_link_params_t *link_params);


/* Its shared receive queue, on a device whose longest has max_length */
unsigned uct_ccbuf_config_srq_length(const uct_ccbuf_link_params_t *link_params,
                                     unsigned max_length);


size_t uct_ccbuf_config_max_shared(const uct_ccbuf_md_config_t *config);

size_t uct_ccbuf_config_max_pinned(const uct_ccbuf_md_config_t *config);


static inline int
uct_ccbuf_config_is_sealed(const uct_ccbuf_md_config_t *config)
{
    return config->seal != UCS_CONFIG_OFF;
}

static inline uct_ccbuf_backend_t
uct_ccbuf_config_backend(const uct_ccbuf_md_config_t *config,
                         const uct_ccbuf_device_t *device)
{
    if (device->is_efa) {
        return UCT_CCBUF_BACKEND_EFA;
    }

    return (device->has_direct_queues &&
            (config->backend != UCT_CCBUF_CONFIG_BACKEND_VERBS)) ?
                   UCT_CCBUF_BACKEND_MLX5 :
                   UCT_CCBUF_BACKEND_VERBS;
}

#endif
