/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "settings.h"

#define UCT_CCBUF_MD_FIELD(_name)    offsetof(uct_ccbuf_md_config_t, _name)
#define UCT_CCBUF_IFACE_FIELD(_name) offsetof(uct_ccbuf_iface_config_t, _name)
#define UCT_CCBUF_RC_FIELD(_name)    offsetof(uct_ccbuf_rc_config_t, _name)

#define UCT_CCBUF_IB_FIELD(_name)  offsetof(uct_ccbuf_addressing_t, _name)
#define UCT_CCBUF_UD_FIELD(_name)  offsetof(uct_ccbuf_ud_config_t, _name)
#define UCT_CCBUF_SRD_FIELD(_name) offsetof(uct_ccbuf_srd_config_t, _name)


static const char *uct_ccbuf_backend_names[] = {
        [UCT_CCBUF_CONFIG_BACKEND_AUTO]  = "auto",
        [UCT_CCBUF_CONFIG_BACKEND_MLX5]  = "mlx5",
        [UCT_CCBUF_CONFIG_BACKEND_VERBS] = "verbs",
        NULL};


static const char *uct_ccbuf_mtu_names[] = {"default", "512",  "1024",
                                            "2048",    "4096", NULL};

static const char *uct_ccbuf_reach_names[] = {[UCT_CCBUF_REACH_ROUTE] = "route",
                                              [UCT_CCBUF_REACH_LOCAL_SUBNET] =
                                                      "local_subnet",
                                              [UCT_CCBUF_REACH_ALL] = "all",
                                              NULL};

/* clang-format off */
/* The names, types and defaults of UCX's own, so that a site's values apply */
static ucs_config_field_t uct_ccbuf_ib_config_table[] = {
    {"GID_INDEX", "auto",
     "The port's GID. On RoCE, 'auto' prefers v2, then a routable address, then IPv4.",
     UCT_CCBUF_IB_FIELD(gid_index), UCS_CONFIG_TYPE_ULUNITS},

    {"PKEY", "auto",
     "The partition key, by value. 'auto' takes the first with full membership.",
     UCT_CCBUF_IB_FIELD(pkey), UCS_CONFIG_TYPE_HEX},

    {"SL", "auto",
     "The service level, or on RoCE the priority. 'auto' is 0.",
     UCT_CCBUF_IB_FIELD(sl), UCS_CONFIG_TYPE_ULUNITS},

    {"TRAFFIC_CLASS", "auto",
     "The traffic class. 'auto' is the port's own or else 106 on RoCE v2, and 0 elsewhere.",
     UCT_CCBUF_IB_FIELD(traffic_class), UCS_CONFIG_TYPE_ULUNITS},

    {"HOP_LIMIT", "255",
     "The hop limit, or on RoCE v2 the time to live.",
     UCT_CCBUF_IB_FIELD(hop_limit), UCS_CONFIG_TYPE_UINT},

    {"PATH_MTU", "default",
     "A bound on the MTU. 'default' leaves it to the two ports.",
     UCT_CCBUF_IB_FIELD(path_mtu), UCS_CONFIG_TYPE_ENUM(uct_ccbuf_mtu_names)},

    {"IS_GLOBAL", "n",
     "Send a global routing header on InfiniBand too.",
     UCT_CCBUF_IB_FIELD(is_global), UCS_CONFIG_TYPE_BOOL},

    {"ROCE_REACHABILITY_MODE", "route",
     "Which RoCE v2 peers a port reaches: those that are routed through it, those in\n"
     "its own subnet, or all.",
     UCT_CCBUF_IB_FIELD(reach), UCS_CONFIG_TYPE_ENUM(uct_ccbuf_reach_names)},

    {"ROCE_LOCAL_SUBNET", "n",
     "'y' has the effect of ROCE_REACHABILITY_MODE=local_subnet.",
     UCT_CCBUF_IB_FIELD(is_local_subnet), UCS_CONFIG_TYPE_BOOL},

    {"ROCE_SUBNET_PREFIX_LEN", "auto",
     "The bits of that subnet's prefix. 'auto' takes the network interface's, and\n"
     "'inf' the whole address.",
     UCT_CCBUF_IB_FIELD(prefix_length), UCS_CONFIG_TYPE_ULUNITS},

    {"ROCE_SUBNETS", "all",
     "Choose the GID from these subnets, each as ADDRESS/BITS; after a '^', from\n"
     "any other. Not together with GID_INDEX.",
     UCT_CCBUF_IB_FIELD(subnets), UCS_CONFIG_TYPE_ALLOW_LIST},

    {"AR_ENABLE", "auto",
     "Adaptive routing. On InfiniBand it goes by the service level, so 'y' and 'n'\n"
     "need SL to name one that has it, or lacks it. On RoCE the device decides.",
     UCT_CCBUF_IB_FIELD(adaptive_routing), UCS_CONFIG_TYPE_TERNARY_AUTO},

    {"PCI_RELAXED_ORDERING", "auto",
     "Let the NIC's writes to ccbuf's own buffers pass each other on PCIe. 'auto' does on\n"
     "AMD processors. A device that has only such keys uses them whatever this says.",
     UCT_CCBUF_IB_FIELD(relaxed_order), UCS_CONFIG_TYPE_TERNARY_AUTO},

    {NULL}
};

static ucs_config_field_t uct_ccbuf_retry_config_table[] = {
    {"TIMEOUT", "1s",
     "How long the NIC waits for the peer's NIC before it sends again.",
     offsetof(uct_ccbuf_retry_config_t, timeout), UCS_CONFIG_TYPE_TIME},

    {"RETRY_COUNT", "7",
     "How often the NIC sends again before it gives the peer up.",
     offsetof(uct_ccbuf_retry_config_t, retry_count), UCS_CONFIG_TYPE_UINT},

    {NULL}
};

static ucs_config_field_t uct_ccbuf_feature_config_table[] = {
    {"OOO", "auto",
     "Out-of-order data placement, which an adaptively routed fabric needs for its full\n"
     "bandwidth. 'auto' uses it where both ends have it. 'y' refuses any other device or peer.",
     offsetof(uct_ccbuf_feature_config_t, ooo), UCS_CONFIG_TYPE_TERNARY_AUTO},

    {"SRQ", "y",
     "Take all peers' receives from one shared queue, if the device has those.",
     offsetof(uct_ccbuf_feature_config_t, srq), UCS_CONFIG_TYPE_BOOL},

    {NULL}
};

ucs_config_field_t uct_ccbuf_md_config_table[] = {
    {"ENABLE", "auto",
     "Which devices ccbuf lists. 'auto' lists those that reach only shared memory,\n"
     "and all others too if UCX_TLS names a ccbuf transport.",
     UCT_CCBUF_MD_FIELD(enable), UCS_CONFIG_TYPE_TERNARY_AUTO},

    {"STAND_IN", "auto",
     "On a device that reaches only shared memory, take the place and the names of UCX's\n"
     "own InfiniBand transports, and have Open MPI choose UCX. 'n' does neither.",
     UCT_CCBUF_MD_FIELD(stand_in), UCS_CONFIG_TYPE_TERNARY_AUTO},

    {"BACKEND", "auto",
     "How the queues are driven: 'mlx5' writes work requests and reads completions\n"
     "itself, 'verbs' is portable, and 'auto' takes the first where it can.",
     UCT_CCBUF_MD_FIELD(backend), UCS_CONFIG_TYPE_ENUM(uct_ccbuf_backend_names)},

    {"BLUEFLAME", "y",
     "Write short work requests straight to the device, on the mlx5 back end.",
     UCT_CCBUF_MD_FIELD(blueflame), UCS_CONFIG_TYPE_BOOL},

    {"MAX_SHARED", "auto",
     "The most shared memory that the process may hold. By default no cgroup counts it.\n"
     "'auto' is a quarter of the node's memory, divided by its online CPUs.",
     UCT_CCBUF_MD_FIELD(max_shared), UCS_CONFIG_TYPE_MEMUNITS},

    {"MAX_PINNED", "auto",
     "In open mode, on a NIC that reaches private memory: the most of the program's own\n"
     "memory that is registered with the NIC. The rest is copied. 'auto' is a quarter of\n"
     "the node's memory, or 0 if the kernel cannot fork a process with pinned pages.",
     UCT_CCBUF_MD_FIELD(max_pinned), UCS_CONFIG_TYPE_MEMUNITS},

    {"SLAB_SIZE", "1m",
     "The least shared memory that is taken from the kernel at once.",
     UCT_CCBUF_MD_FIELD(slab_size), UCS_CONFIG_TYPE_MEMUNITS},

    {"HUGE_PAGES", "y",
     "Put slabs and the NIC's rings on huge pages, reserved or else transparent, if the\n"
     "provider lets ccbuf allocate them. That of a confidential guest does not.",
     UCT_CCBUF_MD_FIELD(huge_pages), UCS_CONFIG_TYPE_BOOL},

    {"THREADS", "auto",
     "Threads of the process that copy and seal bulk data beside the caller; 0 for none.\n"
     "'auto' is one fewer than the cores in the process's affinity mask, and at most 8.",
     UCT_CCBUF_MD_FIELD(threads), UCS_CONFIG_TYPE_ULUNITS},

    {"SEAL", "auto",
     "Encrypt and authenticate all traffic. 'auto' does, and 'on' also requires a job key.\n"
     "With 'off' the host can read and alter it, and shared memory needs no copy.",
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

    {"ALLOW_TCP", "n",
     "Keep UCX's tcp transport beside sealing. What UCP sends over it is plaintext.",
     UCT_CCBUF_MD_FIELD(allow_tcp), UCS_CONFIG_TYPE_BOOL},

    {"CM_DEVICES", "auto",
     "Network interfaces to list as devices, each on a UDP socket. They let UCX's\n"
     "connection manager work without tcp, and reach peers that no NIC does. 'all' and\n"
     "'none' do as they say; 'auto' is all but bridges if tcp is not in use, and ccbuf\n"
     "is sealed or stands in.",
     UCT_CCBUF_MD_FIELD(cm_devices), UCS_CONFIG_TYPE_STRING_ARRAY},

    {"HANDSHAKE_DEVICE", "auto",
     "The network interface whose UDP socket carries rc_ccbuf's handshake. 'auto' uses UD\n"
     "if the NIC has it, then a RoCE port's own interface, then that of the default route.",
     UCT_CCBUF_MD_FIELD(handshake_device), UCS_CONFIG_TYPE_STRING},

    {"PORT_RANGE", "0",
     "The UDP ports that the sockets may take, as in '20000-20999'. With 0 the kernel picks.",
     UCT_CCBUF_MD_FIELD(port_range), UCS_CONFIG_TYPE_RANGE_SPEC},

    {"INTRA_NODE", "auto",
     "Reach peers on this node too. 'auto' does, but leaves a rendezvous with them to\n"
     "cma if UCX_TLS allows that beside us. With 'n' their traffic never crosses the\n"
     "NIC, and UCX_TLS must offer another way to them, such as 'sm,self'.",
     UCT_CCBUF_MD_FIELD(intra_node), UCS_CONFIG_TYPE_TERNARY_AUTO},

    {"DUMP_SOCKET", "y",
     "Let 'ccbuf_info --dump PID' ask for the state of the connections. Only the\n"
     "process's own user and root are answered.",
     UCT_CCBUF_MD_FIELD(dump_socket), UCS_CONFIG_TYPE_BOOL},

    {"SUMMARY", "n",
     "Print the counters of each iface to stderr when it closes.",
     UCT_CCBUF_MD_FIELD(summary), UCS_CONFIG_TYPE_BOOL},

    {"IB_", "", NULL,
     UCT_CCBUF_MD_FIELD(addressing), UCS_CONFIG_TYPE_TABLE(uct_ccbuf_ib_config_table)},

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
     "The most bytes of active messages that a busy peer may send ahead of their\n"
     "handlers. They wait in private memory. 'auto' is 512 messages of SEG_SIZE.",
     UCT_CCBUF_IFACE_FIELD(am_window), UCS_CONFIG_TYPE_MEMUNITS},

    {"AM_BACKLOG", "8m",
     "The same for all peers together. Busy ones share it evenly, and idle ones\n"
     "together keep at most half.",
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

    {"PORT_TIMEOUT", "10s",
     "How long the port may be down, or without its address, before all endpoints fail.",
     UCT_CCBUF_IFACE_FIELD(port_timeout), UCS_CONFIG_TYPE_TIME},

    {"STALL_TIMEOUT", "30s",
     "How long an operation may wait for its peer before the connection's state is\n"
     "logged. Nothing fails for it. 'inf' turns it off.",
     UCT_CCBUF_IFACE_FIELD(stall_timeout), UCS_CONFIG_TYPE_TIME},

    {"LINGER", "500ms",
     "How long a closing iface waits for the next of its peers to take its leave.",
     UCT_CCBUF_IFACE_FIELD(linger), UCS_CONFIG_TYPE_TIME},

    {"ASYNC_INTERVAL", "8ms",
     "How often, at the least, the progress thread checks that a polling owner is still\n"
     "there. It takes over within twice this time.",
     UCT_CCBUF_IFACE_FIELD(async_interval), UCS_CONFIG_TYPE_TIME},

    {"COPY_BW", "auto",
     "What one core copies to or from staging, for UCP's choice of protocols. \"auto\"\n"
     "measures that and the cipher; a value also takes a typical speed for the cipher.",
     UCT_CCBUF_IFACE_FIELD(copy_bandwidth), UCS_CONFIG_TYPE_BW},

    {NULL}
};


/* As a table of their own, these would also go by names with no prefix */
#define UCT_CCBUF_STAGING_FIELDS(_field) \
    {"CHUNK_SIZE", "256k", \
     "The largest pieces in which bulk data passes through staging.", \
     _field(staging.chunk_size), UCS_CONFIG_TYPE_MEMUNITS}, \
    \
    {"STAGING_CHUNKS", "32", \
     "The most chunks in each of the two pools, the initiator's and the target's.", \
     _field(staging.chunks), UCS_CONFIG_TYPE_UINT}, \
    \
    {"PEER_CHUNKS", "8", \
     "The most chunks of a pool that one peer may use; never more than half of it.", \
     _field(staging.peer_chunks), UCS_CONFIG_TYPE_UINT}


ucs_config_field_t uct_ccbuf_rc_config_table[] = {
    {"CCBUF_", "MAX_NUM_EPS=256", NULL,
     UCT_CCBUF_RC_FIELD(super), UCS_CONFIG_TYPE_TABLE(uct_ccbuf_iface_config_table)},

    {"RING_SIZE", "32k",
     "Shared memory for the frames of each peer. A power of two.",
     UCT_CCBUF_RC_FIELD(ring_size), UCS_CONFIG_TYPE_MEMUNITS},

    UCT_CCBUF_STAGING_FIELDS(UCT_CCBUF_RC_FIELD),

    {"MAX_CONNECTIONS", "1024",
     "The most links at once; beyond that, idle ones are closed and made again when\n"
     "needed. Each takes 512 bytes of the completion queue, which cannot grow.",
     UCT_CCBUF_RC_FIELD(max_connections), UCS_CONFIG_TYPE_UINT},

    {"RC_", "", NULL,
     UCT_CCBUF_RC_FIELD(retry), UCS_CONFIG_TYPE_TABLE(uct_ccbuf_retry_config_table)},

    {"CCBUF_", "", NULL,
     UCT_CCBUF_RC_FIELD(features), UCS_CONFIG_TYPE_TABLE(uct_ccbuf_feature_config_table)},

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


ucs_config_field_t uct_ccbuf_srd_config_table[] = {
    {"CCBUF_", "TX_QUEUE_LEN=1024", NULL,
     UCT_CCBUF_SRD_FIELD(super), UCS_CONFIG_TYPE_TABLE(uct_ccbuf_iface_config_table)},

    UCT_CCBUF_STAGING_FIELDS(UCT_CCBUF_SRD_FIELD),

    {"RX_BUFFERS", "512",
     "Packets that the iface can take between two polls, from all peers. Each takes\n"
     "8320 bytes of registered memory. A power of two.",
     UCT_CCBUF_SRD_FIELD(rx_buffers), UCS_CONFIG_TYPE_UINT},

    {"TIMEOUT", "60s",
     "How long a peer whose NIC answers may acknowledge nothing before it is given up.",
     UCT_CCBUF_SRD_FIELD(timeout), UCS_CONFIG_TYPE_TIME},

    {NULL}
};

/* clang-format on */
