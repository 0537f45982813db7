/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What a transport needs from UCX and no package installs: the private
 * structures and the exported functions that have no public header. Nothing
 * outside this folder declares any of them. The layouts hold for UCX 1.22 and
 * 1.23; uct_ccbuf_abi_check() decides whether they hold for the loaded one.
 */

#ifndef UCT_CCBUF_ABI_H_
#define UCT_CCBUF_ABI_H_

#include <ucs/async/async_fwd.h>
#include <ucs/config/parser.h>
#include <ucs/datastruct/list.h>
#include <ucs/debug/log_def.h>
#include <ucs/type/class.h>
#include <uct/api/uct.h>

/* Later releases append operations; these slots answer "unsupported" */
#define UCT_CCBUF_ABI_SPARE_OPS 8

#define UCT_CCBUF_ABI_MEMUNITS_INF  ((size_t)-1)
#define UCT_CCBUF_ABI_MEMUNITS_AUTO ((size_t)-2)


typedef ucs_status_t (*uct_ccbuf_abi_unused_func_t)(void);


/* Field masks, and the order of uct_ep_operation_t */
enum {
    UCT_CCBUF_ABI_REG_FLAGS    = 1 << 0,
    UCT_CCBUF_ABI_REG_MEM_TYPE = 1 << 3,
    UCT_CCBUF_ABI_PACK_FLAGS   = 1 << 0,

    UCT_CCBUF_ABI_DEREG_MEMH       = 1 << 0,
    UCT_CCBUF_ABI_DEREG_FLAGS      = 1 << 1,
    UCT_CCBUF_ABI_DEREG_COMP       = 1 << 2,
    UCT_CCBUF_ABI_DEREG_INVALIDATE = 1 << 0,

    UCT_CCBUF_ABI_MD_INVALIDATE_RMA = 1 << 11,
    UCT_CCBUF_ABI_MD_INVALIDATE_AMO = 1 << 12,

    UCT_CCBUF_ABI_PEER_DEVICE_ADDR = 1 << 0,
    UCT_CCBUF_ABI_PEER_IFACE_ADDR  = 1 << 1,

    UCT_CCBUF_ABI_PERF_OPERATION   = 1 << 0,
    UCT_CCBUF_ABI_PERF_LOCAL_TYPE  = 1 << 1,
    UCT_CCBUF_ABI_PERF_REMOTE_TYPE = 1 << 2
};


typedef enum {
    UCT_CCBUF_ABI_OP_AM_SHORT     = 0,
    UCT_CCBUF_ABI_OP_AM_BCOPY     = 1,
    UCT_CCBUF_ABI_OP_AM_ZCOPY     = 2,
    UCT_CCBUF_ABI_OP_PUT_SHORT    = 3,
    UCT_CCBUF_ABI_OP_PUT_BCOPY    = 4,
    UCT_CCBUF_ABI_OP_PUT_ZCOPY    = 5,
    UCT_CCBUF_ABI_OP_GET_SHORT    = 6,
    UCT_CCBUF_ABI_OP_GET_BCOPY    = 7,
    UCT_CCBUF_ABI_OP_GET_ZCOPY    = 8,
    UCT_CCBUF_ABI_OP_ATOMIC_POST  = 13,
    UCT_CCBUF_ABI_OP_ATOMIC_FETCH = 14
} uct_ccbuf_abi_operation_t;


/* uct_perf_attr_t. It is ours to write whole: only reads obey the mask. */
typedef struct {
    uint64_t field_mask;
    uct_ccbuf_abi_operation_t operation;
    ucs_memory_type_t memory_type[2];
    ucs_sys_device_t sys_device[2];
    double send_pre_overhead;
    double send_post_overhead;
    double recv_overhead;
    uct_ppn_bandwidth_t bandwidth;
    uct_ppn_bandwidth_t path_bandwidth;
    ucs_linear_func_t latency;
    size_t max_inflight_eps;
    uint64_t flags;
} uct_ccbuf_abi_perf_attr_t;


/* The start of uct_iface_is_reachable_params_t and of
 * uct_ep_is_connected_params_t */
typedef struct {
    uint64_t field_mask;
    const uct_device_addr_t *device_addr;
    const uct_iface_addr_t *iface_addr;
} uct_ccbuf_abi_peer_params_t;


#define UCT_CCBUF_ABI_PEER_IFACE_LENGTH UCS_BIT(6)

/* uct_iface_is_reachable_params_t */
typedef struct {
    uct_ccbuf_abi_peer_params_t peer;
    char *info_string;
    size_t info_string_length;
    int scope;
    size_t device_addr_length;
    size_t iface_addr_length;
} uct_ccbuf_abi_scope_params_t;


/* The start of any of UCT's parameter structures */
typedef struct {
    uint64_t field_mask;
} uct_ccbuf_abi_params_t;


/* The start of uct_md_mem_reg_params_t */
typedef struct {
    uint64_t field_mask;
    uint64_t flags;
    int dmabuf_fd;
    size_t dmabuf_offset;
    ucs_memory_type_t mem_type;
} uct_ccbuf_abi_reg_params_t;


/* uct_md_mem_dereg_params_t */
typedef struct {
    uint64_t field_mask;
    unsigned flags;
    uct_mem_h memh;
    uct_completion_t *comp;
} uct_ccbuf_abi_dereg_params_t;


/* The start of uct_md_attr_v2_t */
typedef struct {
    uint64_t field_mask;
    uint64_t max_alloc;
    size_t max_reg;
    uint64_t flags;
    uint64_t reg_mem_types;
    uint64_t reg_nonblock_mem_types;
    uint64_t cache_mem_types;
    uint64_t gva_mem_types;
    uint64_t detect_mem_types;
    uint64_t alloc_mem_types;
    uint64_t access_mem_types;
    uint64_t dmabuf_mem_types;
    ucs_linear_func_t reg_cost;
    char component_name[UCT_COMPONENT_NAME_MAX];
    size_t rkey_packed_size;
} uct_ccbuf_abi_md_attr_t;


struct uct_md_ops {
    void (*close)(uct_md_h md);
    ucs_status_t (*query)(uct_md_h md, uct_ccbuf_abi_md_attr_t *attr);
    ucs_status_t (*mem_alloc)(uct_md_h md, size_t *length_p, void **address_p,
                              ucs_memory_type_t mem_type,
                              ucs_sys_device_t sys_dev, unsigned flags,
                              const char *name, uct_mem_h *memh_p);
    ucs_status_t (*mem_free)(uct_md_h md, uct_mem_h memh);
    ucs_status_t (*mem_advise)(uct_md_h md, uct_mem_h memh, void *address,
                               size_t length, unsigned advice);
    ucs_status_t (*mem_reg)(uct_md_h md, void *address, size_t length,
                            const uct_ccbuf_abi_reg_params_t *params,
                            uct_mem_h *memh_p);
    ucs_status_t (*mem_dereg)(uct_md_h md,
                              const uct_ccbuf_abi_dereg_params_t *params);
    uct_ccbuf_abi_unused_func_t mem_query;
    ucs_status_t (*mkey_pack)(uct_md_h md, uct_mem_h memh, void *address,
                              size_t length,
                              const uct_ccbuf_abi_params_t *params,
                              void *buffer);
    uct_ccbuf_abi_unused_func_t unused[3 + UCT_CCBUF_ABI_SPARE_OPS];
};


struct uct_md {
    uct_md_ops_t *ops;
    uct_component_h component;
};


struct uct_component {
    char name[UCT_COMPONENT_NAME_MAX];
    ucs_status_t (*query_md_resources)(uct_component_h component,
                                       uct_md_resource_desc_t **resources_p,
                                       unsigned *num_resources_p);
    ucs_status_t (*md_open)(uct_component_h component, const char *md_name,
                            const uct_md_config_t *config, uct_md_h *md_p);
    ucs_status_t (*cm_open)(uct_component_h component, uct_worker_h worker,
                            const uct_cm_config_t *config, uct_cm_h *cm_p);
    ucs_status_t (*rkey_unpack)(uct_component_h component, const void *buffer,
                                const void *params, uct_rkey_t *rkey_p,
                                void **handle_p);
    uct_ccbuf_abi_unused_func_t rkey_ptr;
    ucs_status_t (*rkey_release)(uct_component_h component, uct_rkey_t rkey,
                                 void *handle);
    ucs_status_t (*rkey_compare)(uct_component_h component, uct_rkey_t rkey1,
                                 uct_rkey_t rkey2,
                                 const uct_ccbuf_abi_params_t *params,
                                 int *result_p);
    ucs_config_global_list_entry_t md_config;
    ucs_config_global_list_entry_t cm_config;
    ucs_list_link_t tl_list;
    ucs_list_link_t list;
    uint64_t flags;
    void (*md_vfs_init)(uct_md_h md);
};


/* uct_tl_device_resource_t */
typedef struct {
    char name[UCT_DEVICE_NAME_MAX];
    uct_device_type_t type;
    ucs_sys_device_t sys_device;
} uct_ccbuf_abi_device_t;


/* uct_tl_t */
typedef struct {
    char name[UCT_TL_NAME_MAX];
    ucs_status_t (*query_devices)(uct_md_h md,
                                  uct_ccbuf_abi_device_t **devices_p,
                                  unsigned *num_devices_p);
    ucs_status_t (*iface_open)(uct_md_h md, uct_worker_h worker,
                               const uct_iface_params_t *params,
                               const uct_iface_config_t *config,
                               uct_iface_h *iface_p);
    ucs_config_global_list_entry_t config;
    ucs_list_link_t list;
} uct_ccbuf_abi_tl_t;


struct uct_iface_config {
    uct_alloc_method_t *alloc_methods;
    unsigned num_alloc_methods;
    unsigned padding;
    int failure_level;
    size_t max_num_eps;
};


/* uct_iface_internal_ops_t */
typedef struct {
    ucs_status_t (*iface_query_v2)(uct_iface_h iface, void *attr);
    ucs_status_t (*iface_estimate_perf)(uct_iface_h iface,
                                        uct_ccbuf_abi_perf_attr_t *attr);
    void (*iface_vfs_refresh)(uct_iface_h iface);
    uct_ccbuf_abi_unused_func_t ep_query;
    ucs_status_t (*ep_invalidate)(uct_ep_h ep,
                                  const uct_ccbuf_abi_params_t *params);
    uct_ccbuf_abi_unused_func_t ep_connect_to_ep_v2;
    int (*iface_is_reachable_v2)(uct_iface_h iface,
                                 const uct_ccbuf_abi_peer_params_t *params);
    int (*ep_is_connected)(uct_ep_h ep,
                           const uct_ccbuf_abi_peer_params_t *params);
    uct_ccbuf_abi_unused_func_t unused[2 + UCT_CCBUF_ABI_SPARE_OPS];
} uct_ccbuf_abi_iface_ops_t;


/* uct_base_iface_t */
typedef struct {
    uct_iface_t super;
    uct_ccbuf_abi_iface_ops_t *internal_ops;
    uct_md_h md;
    uct_worker_h worker;
    struct {
        uct_am_callback_t cb;
        void *arg;
        uint32_t flags;
    } am[UCT_AM_ID_MAX];
    void *am_tracer[2];
    uct_error_handler_t err_handler;
    char rest[72]; /* As long as in a build with statistics */
} uct_ccbuf_abi_iface_t;


/* What uct_ccbuf_abi_check() goes by */
typedef struct {
    unsigned major, minor; /* 0.0 when libucp, which tells, is not loaded */
    int has_base_query_v2;
    size_t base_iface_size;
    size_t max_num_eps_offset;
} uct_ccbuf_abi_facts_t;


extern ucs_config_field_t uct_iface_config_table[];
extern ucs_list_link_t uct_components_list;

void *ucs_calloc(size_t count, size_t size, const char *name);
void ucs_free(void *pointer);
ucs_status_t ucs_async_dispatch_handlers(int *ids, size_t count,
                                         ucs_event_set_types_t events);
const char *ucs_get_host_name(void);
int ucs_netlink_route_exists(int if_index, const struct sockaddr *remote,
                             int *netmask_len_p);
int ucs_netlink_get_local_route_ndev_index(const struct sockaddr *remote);
void uct_component_register(uct_component_h component);
void uct_component_unregister(uct_component_h component);
void uct_tl_register(uct_component_h component, uct_ccbuf_abi_tl_t *tl);
void uct_tl_unregister(uct_ccbuf_abi_tl_t *tl);
void uct_md_base_md_query(uct_ccbuf_abi_md_attr_t *attr);
void uct_base_iface_query(uct_ccbuf_abi_iface_t *iface, uct_iface_attr_t *attr);
ucs_status_t uct_iface_base_query_v2(uct_iface_h iface, void *attr);
ucs_status_t uct_base_iface_estimate_perf(uct_iface_h iface,
                                          uct_ccbuf_abi_perf_attr_t *attr);
void uct_base_iface_progress_enable(uct_iface_h iface, unsigned flags);
void uct_base_iface_progress_disable(uct_iface_h iface, unsigned flags);
int uct_base_iface_is_reachable(uct_iface_h iface,
                                const uct_device_addr_t *device_addr,
                                const uct_iface_addr_t *iface_addr);
int uct_iface_is_reachable_params_addrs_valid(
        const uct_ccbuf_abi_peer_params_t *params);
int uct_iface_scope_is_reachable(uct_iface_h iface,
                                 const uct_ccbuf_abi_peer_params_t *params);
void uct_iface_fill_info_str_buf(const uct_ccbuf_abi_peer_params_t *params,
                                 const char *format, ...) UCS_F_PRINTF(2, 3);
ucs_status_t
uct_iface_handle_ep_err(uct_iface_h iface, uct_ep_h ep, ucs_status_t status);


void uct_ccbuf_abi_observe(uct_ccbuf_abi_facts_t *facts);


/* UCS_OK if the layouts above are this UCX's; otherwise logs one line */
ucs_status_t uct_ccbuf_abi_check(const uct_ccbuf_abi_facts_t *facts);


/* Make each empty slot of a table of functions answer "unsupported" */
void uct_ccbuf_abi_fill_ops(void *ops, size_t size);


/* Run UCX's base constructor, and check that it wrote where we expect */
ucs_status_t
uct_ccbuf_abi_iface_init(uct_ccbuf_abi_iface_t *iface, uct_iface_ops_t *ops,
                         uct_ccbuf_abi_iface_ops_t *internal_ops, uct_md_h md,
                         uct_worker_h worker, const uct_iface_params_t *params,
                         const uct_iface_config_t *config);


void uct_ccbuf_abi_iface_cleanup(uct_ccbuf_abi_iface_t *iface);


#endif
