/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "settings.h"

#include <uct/ib/ccbuf/rc/rc_link.h>

#include <uct/ib/ccbuf/ud/ud_link.h>
#include <ucs/sys/math.h>

#include <unistd.h>

#define UCT_CCBUF_MD_FIELD(_name)    offsetof(uct_ccbuf_md_config_t, _name)
#define UCT_CCBUF_IFACE_FIELD(_name) offsetof(uct_ccbuf_iface_config_t, _name)
#define UCT_CCBUF_RC_FIELD(_name)    offsetof(uct_ccbuf_rc_config_t, _name)

#define UCT_CCBUF_UD_FIELD(_name) offsetof(uct_ccbuf_ud_config_t, _name)

#define UCT_CCBUF_CONFIG_DAY 86400

/* An RC iface's datagram queue pair carries only the handshake */
#define UCT_CCBUF_CONFIG_CONTROL_TX 128
#define UCT_CCBUF_CONFIG_CONTROL_RX 512

/* What one request of a get asks for on UD */
#define UCT_CCBUF_CONFIG_UD_GET_SIZE (64 * UCS_KBYTE)


typedef struct {
    const char *name;
    double value, min, max;
    int is_pow2;
} uct_ccbuf_config_range_t;


static const char *uct_ccbuf_backend_names[] = {
        [UCT_CCBUF_CONFIG_BACKEND_AUTO]  = "auto",
        [UCT_CCBUF_CONFIG_BACKEND_MLX5]  = "mlx5",
        [UCT_CCBUF_CONFIG_BACKEND_VERBS] = "verbs",
        NULL};


/* clang-format off */
ucs_config_field_t uct_ccbuf_md_config_table[] = {
    {"ENABLE", "auto",
     "Which devices ccbuf lists. 'auto' lists those that reach only shared memory,\n"
     "and all others too if UCX_TLS names a ccbuf transport.",
     UCT_CCBUF_MD_FIELD(enable), UCS_CONFIG_TYPE_TERNARY_AUTO},

    {"BACKEND", "auto",
     "How the queues are driven: 'mlx5' writes work requests and reads completions\n"
     "itself, 'verbs' is portable, and 'auto' takes the first where it can.",
     UCT_CCBUF_MD_FIELD(backend), UCS_CONFIG_TYPE_ENUM(uct_ccbuf_backend_names)},

    {"BLUEFLAME", "y",
     "Write short work requests straight to the device, on the mlx5 back end.",
     UCT_CCBUF_MD_FIELD(blueflame), UCS_CONFIG_TYPE_BOOL},

    {"MAX_SHARED", "auto",
     "The most shared memory that the process may hold. No cgroup counts it. 'auto'\n"
     "is a quarter of the node's memory, divided by its CPUs.",
     UCT_CCBUF_MD_FIELD(max_shared), UCS_CONFIG_TYPE_MEMUNITS},

    {"SLAB_SIZE", "1m",
     "The least shared memory that is taken from the kernel at once.",
     UCT_CCBUF_MD_FIELD(slab_size), UCS_CONFIG_TYPE_MEMUNITS},

    {"SEAL", "auto",
     "Encrypt and authenticate all traffic. 'on' requires a key. 'auto' seals if there\n"
     "is one, and otherwise warns that the host can read the traffic.",
     UCT_CCBUF_MD_FIELD(seal), UCS_CONFIG_TYPE_ON_OFF_AUTO},

    {"KEY_FILE", "",
     "The file with the job key: 32 raw bytes, or one key a line in hex or base64. The\n"
     "first is offered and any is accepted. It is read again for each new connection.",
     UCT_CCBUF_MD_FIELD(key_file), UCS_CONFIG_TYPE_STRING},

    {"CIPHER", "aes256gcm",
     "What to seal with. Both sides must name the same.",
     UCT_CCBUF_MD_FIELD(cipher), UCS_CONFIG_TYPE_ENUM(uct_ccbuf_cipher_names)},

    {"KEY_LIMIT", "16g",
     "A connection's key is renewed after this much. Each message counts as 4k more.",
     UCT_CCBUF_MD_FIELD(key_limit), UCS_CONFIG_TYPE_MEMUNITS},

    {"ALLOW_CORE", "n",
     "Let a sealed process dump core. A dump can hold the keys of its connections.",
     UCT_CCBUF_MD_FIELD(allow_core), UCS_CONFIG_TYPE_BOOL},

    {"CM_DEVICES", "auto",
     "Network interfaces to list as devices, which lets UCX's connection manager work\n"
     "without tcp. 'all' and 'none' do as they say; 'auto' is all of them when sealed\n"
     "and UCX_TLS leaves tcp out.",
     UCT_CCBUF_MD_FIELD(cm_devices), UCS_CONFIG_TYPE_STRING_ARRAY},

    {NULL}
};


static ucs_config_field_t uct_ccbuf_iface_config_table[] = {
    {"", "", NULL,
     UCT_CCBUF_IFACE_FIELD(super), UCS_CONFIG_TYPE_TABLE(uct_iface_config_table)},

    {"SEG_SIZE", "8256",
     "The longest active message, and the longest buffered put or get.",
     UCT_CCBUF_IFACE_FIELD(max_bcopy), UCS_CONFIG_TYPE_MEMUNITS},

    {"MAX_INLINE", "128",
     "The most bytes that a work request carries itself, with our headers.",
     UCT_CCBUF_IFACE_FIELD(max_inline), UCS_CONFIG_TYPE_MEMUNITS},

    {"AM_WINDOW", "auto",
     "Bytes of active messages that a peer may send ahead of their handlers. They\n"
     "wait in private memory. 'auto' is eight times SEG_SIZE, up to 1m.",
     UCT_CCBUF_IFACE_FIELD(am_window), UCS_CONFIG_TYPE_MEMUNITS},

    {"AM_BACKLOG", "4m",
     "The same for all peers together: each gets an even share, up to AM_WINDOW.",
     UCT_CCBUF_IFACE_FIELD(am_backlog), UCS_CONFIG_TYPE_MEMUNITS},

    {"TX_QUEUE_LEN", "64",
     "Work requests in flight on one queue pair.",
     UCT_CCBUF_IFACE_FIELD(tx_queue_len), UCS_CONFIG_TYPE_UINT},

    {"RX_QUEUE_LEN", "128",
     "Frames, and requests, that one peer may have in flight. A power of two.",
     UCT_CCBUF_IFACE_FIELD(rx_queue_len), UCS_CONFIG_TYPE_UINT},

    {"CONNECT_TIMEOUT", "60s",
     "How long a peer may take to answer a request to connect.",
     UCT_CCBUF_IFACE_FIELD(connect_timeout), UCS_CONFIG_TYPE_TIME},

    {"LINGER", "500ms",
     "How long a closing iface waits for the next of its peers to take its leave.",
     UCT_CCBUF_IFACE_FIELD(linger), UCS_CONFIG_TYPE_TIME},

    {"ASYNC_INTERVAL", "8ms",
     "How often, at the least, the async thread checks that a polling owner is still\n"
     "there. It takes over within twice this time.",
     UCT_CCBUF_IFACE_FIELD(async_interval), UCS_CONFIG_TYPE_TIME},

    {"COPY_BW", "10GBps",
     "What one core copies to or from staging, for UCP's choice of protocols.",
     UCT_CCBUF_IFACE_FIELD(copy_bandwidth), UCS_CONFIG_TYPE_BW},

    {NULL}
};


ucs_config_field_t uct_ccbuf_rc_config_table[] = {
    {"CCBUF_", "MAX_NUM_EPS=256", NULL,
     UCT_CCBUF_RC_FIELD(super), UCS_CONFIG_TYPE_TABLE(uct_ccbuf_iface_config_table)},

    {"RING_SIZE", "32k",
     "Shared memory for the frames of each peer. A power of two.",
     UCT_CCBUF_RC_FIELD(ring_size), UCS_CONFIG_TYPE_MEMUNITS},

    {"CHUNK_SIZE", "64k",
     "The pieces in which bulk data passes through staging.",
     UCT_CCBUF_RC_FIELD(chunk_size), UCS_CONFIG_TYPE_MEMUNITS},

    {"STAGING_CHUNKS", "64",
     "The most chunks in each of the two pools, the initiator's and the target's.",
     UCT_CCBUF_RC_FIELD(staging_chunks), UCS_CONFIG_TYPE_UINT},

    {"PEER_CHUNKS", "8",
     "The most chunks of a pool that one peer may use; never more than half of it.",
     UCT_CCBUF_RC_FIELD(peer_chunks), UCS_CONFIG_TYPE_UINT},

    {"MAX_CONNECTIONS", "1024",
     "The most peers at once. Each takes 512 bytes of the completion queue, which\n"
     "cannot grow.",
     UCT_CCBUF_RC_FIELD(max_connections), UCS_CONFIG_TYPE_UINT},

    {"TIMEOUT", "1s",
     "How long the NIC waits for the peer's NIC before it sends again.",
     UCT_CCBUF_RC_FIELD(timeout), UCS_CONFIG_TYPE_TIME},

    {"RETRY_COUNT", "7",
     "How often the NIC sends again before it gives the peer up.",
     UCT_CCBUF_RC_FIELD(retry_count), UCS_CONFIG_TYPE_UINT},

    {"SEALED_TIMEOUT", "60s",
     "How long a sealed connection waits for a peer that sends nothing authentic.",
     UCT_CCBUF_RC_FIELD(sealed_timeout), UCS_CONFIG_TYPE_TIME},

    {NULL}
};


ucs_config_field_t uct_ccbuf_ud_config_table[] = {
    {"CCBUF_", "TX_QUEUE_LEN=256", NULL,
     UCT_CCBUF_UD_FIELD(super), UCS_CONFIG_TYPE_TABLE(uct_ccbuf_iface_config_table)},

    {"RX_BUFFERS", "512",
     "Datagrams that the iface can take between two polls, from all peers. Each\n"
     "takes an MTU of shared memory. A power of two.",
     UCT_CCBUF_UD_FIELD(rx_buffers), UCS_CONFIG_TYPE_UINT},

    {"TIMEOUT", "60s",
     "How long a peer may acknowledge nothing before it is given up.",
     UCT_CCBUF_UD_FIELD(timeout), UCS_CONFIG_TYPE_TIME},

    {NULL}
};


static ucs_config_field_t uct_ccbuf_tls_table[] = {
    {"TLS", "all", "", 0, UCS_CONFIG_TYPE_ALLOW_LIST},

    {NULL}
};
/* clang-format on */


/* UCP lets a name start with a backslash and end with a colon and a role */
static int uct_ccbuf_config_tls_has(const ucs_config_allow_list_t *tls,
                                    const char *const *names)
{
    const char *entry;
    size_t length;
    unsigned i;

    for (; *names != NULL; ++names) {
        length = strlen(*names);
        for (i = 0; i < tls->array.count; ++i) {
            entry = tls->array.names[i] + (tls->array.names[i][0] == '\\');
            if ((strncmp(entry, *names, length) == 0) &&
                ((entry[length] == '\0') || (entry[length] == ':'))) {
                return 1;
            }
        }
    }

    return 0;
}

uct_ccbuf_tls_t uct_ccbuf_config_read_tls(void)
{
    static const char *const ours[] = {UCT_CCBUF_RC_NAME, UCT_CCBUF_UD_NAME,
                                       NULL};
    static const char *const cma[]  = {"cma", "sm", "shm", NULL};
    static const char *const tcp[]  = {"tcp", NULL};
    ucs_config_global_list_entry_t entry = {.name   = "UCX_TLS",
                                            .prefix = "",
                                            .table  = uct_ccbuf_tls_table};
    uct_ccbuf_tls_t result               = {.allows_cma = 1, .allows_tcp = 1};
    ucs_config_allow_list_t tls;

    if (ucs_config_parser_fill_opts(&tls, &entry, "UCX_", 1) != UCS_OK) {
        return result;
    }

    if (tls.mode == UCS_CONFIG_ALLOW_LIST_ALLOW) {
        result.names_ccbuf = uct_ccbuf_config_tls_has(&tls, ours);
        result.allows_cma  = uct_ccbuf_config_tls_has(&tls, cma);
        result.allows_tcp  = uct_ccbuf_config_tls_has(&tls, tcp);
    } else if (tls.mode == UCS_CONFIG_ALLOW_LIST_NEGATE) {
        result.allows_cma = !uct_ccbuf_config_tls_has(&tls, cma);
        result.allows_tcp = !uct_ccbuf_config_tls_has(&tls, tcp);
    }

    ucs_config_parser_release_opts(&tls, uct_ccbuf_tls_table);
    return result;
}

static ucs_status_t
uct_ccbuf_config_check(const char *prefix,
                       const uct_ccbuf_config_range_t *range, size_t count)
{
    for (; count > 0; --count, ++range) {
        if (!((range->value >= range->min) && (range->value <= range->max)) ||
            (range->is_pow2 && !ucs_is_pow2((size_t)range->value))) {
            ucs_error("%s%s is %.10g, and must be %sfrom %.10g to %.10g",
                      prefix, range->name, range->value,
                      range->is_pow2 ? "a power of two " : "", range->min,
                      range->max);
            return UCS_ERR_INVALID_PARAM;
        }
    }

    return UCS_OK;
}

size_t uct_ccbuf_config_max_shared(const uct_ccbuf_md_config_t *config)
{
    if (config->max_shared != UCT_CCBUF_ABI_MEMUNITS_AUTO) {
        return config->max_shared;
    }

    /* With a rank on every CPU, the node then keeps three quarters */
    return (size_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 4 /
           sysconf(_SC_NPROCESSORS_CONF);
}

ucs_status_t uct_ccbuf_config_check_md(const uct_ccbuf_md_config_t *config)
{
    const uct_ccbuf_config_range_t ranges[] = {
            {"SLAB_SIZE", config->slab_size, UCS_SLAB_PAGE_SIZE, UCS_GBYTE, 0},
            {"KEY_LIMIT", config->key_limit, UCT_CCBUF_SEAL_UNIT,
             UCT_CCBUF_SEAL_MAX_LIMIT, 0},
            {"MAX_SHARED", config->max_shared, UCS_SLAB_PAGE_SIZE,
             (double)UCT_CCBUF_ABI_MEMUNITS_INF, 0},
    };

    return uct_ccbuf_config_check("UCX_CCBUF_", ranges,
                                  ucs_static_array_size(ranges));
}

static uct_ccbuf_time_t uct_ccbuf_config_time(double seconds)
{
    return (uct_ccbuf_time_t)(seconds * 1e9);
}

static ucs_status_t
uct_ccbuf_config_resolve(const char *prefix,
                         const uct_ccbuf_iface_config_t *config,
                         uct_ccbuf_hub_params_t *hub_params,
                         uct_ccbuf_engine_params_t *params)
{
    size_t am_window = (config->am_window != UCT_CCBUF_ABI_MEMUNITS_AUTO) ?
                               config->am_window :
                               ucs_min(8 * config->max_bcopy,
                                       UCT_CCBUF_MAX_AM_WINDOW);
    const uct_ccbuf_config_range_t ranges[] = {
            {"SEG_SIZE", config->max_bcopy, 256, UCT_CCBUF_MAX_AM, 0},
            {"MAX_INLINE", config->max_inline, 0, UCT_CCBUF_MAX_INLINE, 0},
            {"AM_WINDOW", am_window, UCT_CCBUF_AM_UNIT, UCT_CCBUF_MAX_AM_WINDOW,
             0},
            {"AM_BACKLOG", config->am_backlog, UCT_CCBUF_AM_UNIT, UCS_TBYTE, 0},
            {"TX_QUEUE_LEN", config->tx_queue_len, 16, 1024, 0},
            {"RX_QUEUE_LEN", config->rx_queue_len, 16, 4096, 1},
            {"CONNECT_TIMEOUT", config->connect_timeout, 1e-3,
             UCT_CCBUF_CONFIG_DAY, 0},
            {"LINGER", config->linger, 0, UCT_CCBUF_CONFIG_DAY, 0},
            {"ASYNC_INTERVAL", config->async_interval, 1e-4,
             UCT_CCBUF_CONFIG_DAY, 0},
            {"COPY_BW", config->copy_bandwidth, 1, 1e15, 0},
    };
    ucs_status_t status;

    status = uct_ccbuf_config_check(prefix, ranges,
                                    ucs_static_array_size(ranges));
    if (status != UCS_OK) {
        return status;
    }

    hub_params->max_inline      = config->max_inline;
    hub_params->tx_length       = config->tx_queue_len;
    hub_params->rx_length       = config->rx_queue_len;
    hub_params->terms.am_window = am_window / UCT_CCBUF_AM_UNIT;
    hub_params->terms.requests  = config->rx_queue_len;
    hub_params->am_backlog      = config->am_backlog / UCT_CCBUF_AM_UNIT;
    hub_params->connect_timeout = uct_ccbuf_config_time(
            config->connect_timeout);
    hub_params->failure_level = config->super.failure_level;
    params->max_bcopy         = config->max_bcopy;
    params->async_interval    = uct_ccbuf_config_time(config->async_interval);
    params->linger            = uct_ccbuf_config_time(config->linger);
    return UCS_OK;
}

ucs_status_t uct_ccbuf_config_resolve_ud(const uct_iface_config_t *tl_config,
                                         uct_ccbuf_hub_params_t *hub_params,
                                         uct_ccbuf_engine_params_t *params)
{
    static const char prefix[]              = "UCX_UD_CCBUF_";
    const uct_ccbuf_ud_config_t *config     = (const void *)tl_config;
    const uct_ccbuf_config_range_t ranges[] = {
            {"RX_QUEUE_LEN", config->super.rx_queue_len, 16,
             UCT_CCBUF_UD_MAX_WINDOW, 1},
            {"RX_BUFFERS", config->rx_buffers, 32, 16384, 1},
            {"TIMEOUT", config->timeout, 1e-3, UCT_CCBUF_CONFIG_DAY, 0},
    };
    ucs_status_t status;

    status = uct_ccbuf_config_check(prefix, ranges,
                                    ucs_static_array_size(ranges));
    if (status != UCS_OK) {
        return status;
    }

    params->kind = (hub_params->backend == UCT_CCBUF_BACKEND_MLX5) ?
                           UCT_CCBUF_KIND_UD_MLX5 :
                           UCT_CCBUF_KIND_UD_VERBS;

    hub_params->link_ops         = &uct_ccbuf_ud_link_ops;
    hub_params->max_links        = UINT_MAX;
    hub_params->dgram_tx_length  = config->super.tx_queue_len;
    hub_params->dgram_rx_length  = config->rx_buffers;
    hub_params->terms.chunk_size = UCT_CCBUF_CONFIG_UD_GET_SIZE;
    hub_params->terms.leases     = 1;
    hub_params->peer_timeout     = uct_ccbuf_config_time(config->timeout);
    return uct_ccbuf_config_resolve(prefix, &config->super, hub_params, params);
}

ucs_status_t uct_ccbuf_config_resolve_rc(const uct_iface_config_t *tl_config,
                                         uct_ccbuf_hub_params_t *hub_params,
                                         uct_ccbuf_engine_params_t *params)
{
    static const char prefix[]              = "UCX_RC_CCBUF_";
    const uct_ccbuf_rc_config_t *config     = (const void *)tl_config;
    const uct_ccbuf_config_range_t ranges[] = {
            {"RING_SIZE", config->ring_size, UCT_CCBUF_RC_MIN_RING,
             UCT_CCBUF_RC_MAX_RING, 1},
            {"CHUNK_SIZE", config->chunk_size, UCT_CCBUF_MIN_CHUNK,
             16 * UCS_MBYTE, 0},
            {"STAGING_CHUNKS", config->staging_chunks, 1, 65536, 0},
            {"PEER_CHUNKS", config->peer_chunks, 1, UCT_CCBUF_MAX_LEASES, 0},
            {"MAX_CONNECTIONS", config->max_connections, 1, 1 << 20, 0},
            {"TIMEOUT", config->timeout, 1e-6, UCT_CCBUF_CONFIG_DAY, 0},
            {"RETRY_COUNT", config->retry_count, 0, 7, 0},
            {"SEALED_TIMEOUT", config->sealed_timeout, 1e-3,
             UCT_CCBUF_CONFIG_DAY, 0},
    };
    ucs_status_t status;

    status = uct_ccbuf_config_check(prefix, ranges,
                                    ucs_static_array_size(ranges));
    if (status != UCS_OK) {
        return status;
    }

    if (hub_params->seal.path != NULL) {
        params->kind = UCT_CCBUF_KIND_RC_SEALED;
    } else {
        params->kind = (hub_params->backend == UCT_CCBUF_BACKEND_MLX5) ?
                               UCT_CCBUF_KIND_RC_MLX5 :
                               UCT_CCBUF_KIND_RC_VERBS;
    }

    hub_params->link_ops         = &uct_ccbuf_rc_link_ops;
    hub_params->dgram_tx_length  = UCT_CCBUF_CONFIG_CONTROL_TX;
    hub_params->dgram_rx_length  = UCT_CCBUF_CONFIG_CONTROL_RX;
    hub_params->ring_size        = config->ring_size;
    hub_params->max_links        = config->max_connections;
    hub_params->staging_chunks   = config->staging_chunks;
    hub_params->terms.chunk_size = config->chunk_size;
    hub_params->terms.leases     = ucs_min(config->peer_chunks,
                                           (config->staging_chunks + 1) / 2);
    hub_params->rc_timeout       = config->timeout;
    hub_params->rc_retry_count   = config->retry_count;
    hub_params->peer_timeout = uct_ccbuf_config_time(config->sealed_timeout);
    return uct_ccbuf_config_resolve(prefix, &config->super, hub_params, params);
}
