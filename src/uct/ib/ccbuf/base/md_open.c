/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "md_open.h"
#include "mem.h"

#include <uct/ib/ccbuf/abi/neighbours.h>
#include <ucs/type/init_once.h>

/* Registering private memory is three system calls and an entry in a table */
#define UCT_CCBUF_MD_REG_COST 600e-9

/* Pinning it takes a device command and a walk over its pages. These are the
 * figures of UCX's own transports, which make the same call. */
#define UCT_CCBUF_MD_PIN_COST      16e-6
#define UCT_CCBUF_MD_PIN_COST_BYTE 0.06e-9


unsigned uct_ccbuf_md_generation = 0;


static void uct_ccbuf_md_put_device(uct_ccbuf_md_t *md)
{
    if (md->backend != UCT_CCBUF_BACKEND_SOCKET) {
        uct_ccbuf_shmem_detach(md->device);
        uct_ccbuf_device_put(md->device);
    }
}

static void uct_ccbuf_md_close(uct_md_h tl_md)
{
    uct_ccbuf_md_t *md = uct_ccbuf_md(tl_md);

    if (uct_ccbuf_md_is_inherited(md)) {
        return;
    }

    uct_ccbuf_gpu_destroy(md->gpu);
    ucs_region_table_destroy(md->regions);
    ucs_config_parser_release_opts(&md->config, uct_ccbuf_md_config_table);
    uct_ccbuf_md_put_device(md);
    free(md);
}

static ucs_status_t
uct_ccbuf_md_query(uct_md_h tl_md, uct_ccbuf_abi_md_attr_t *attr)
{
    const uint64_t host = UCS_BIT(UCS_MEMORY_TYPE_HOST);
    uint64_t gpu = (uct_ccbuf_md(tl_md)->gpu != NULL) ? UCT_CCBUF_GPU_TYPES : 0;

    uct_md_base_md_query(attr);
    attr->access_mem_types = host;
    if (uct_ccbuf_md(tl_md)->backend == UCT_CCBUF_BACKEND_SOCKET) {
        return UCS_OK;
    }

    attr->flags = UCT_MD_FLAG_ALLOC | UCT_MD_FLAG_REG | UCT_MD_FLAG_NEED_MEMH |
                  UCT_MD_FLAG_NEED_RKEY | UCT_MD_FLAG_ADVISE |
                  UCT_MD_FLAG_INVALIDATE | UCT_CCBUF_ABI_MD_INVALIDATE_RMA |
                  UCT_CCBUF_ABI_MD_INVALIDATE_AMO;
    attr->max_alloc              = SIZE_MAX;
    attr->reg_mem_types          = host | gpu;
    attr->reg_nonblock_mem_types = host | gpu;
    attr->cache_mem_types        = host | gpu;
    /* Also where there is none: UCP would fail without asking us, and give no
     * cause */
    attr->alloc_mem_types  = host | UCS_BIT(UCS_MEMORY_TYPE_RDMA);
    attr->reg_cost         = (uct_ccbuf_md(tl_md)->max_pinned > 0) ?
                                     ucs_linear_func_make(UCT_CCBUF_MD_REG_COST +
                                                                  UCT_CCBUF_MD_PIN_COST,
                                                          UCT_CCBUF_MD_PIN_COST_BYTE) :
                                     ucs_linear_func_make(UCT_CCBUF_MD_REG_COST, 0);
    attr->rkey_packed_size = sizeof(uct_ccbuf_packed_rkey_t);
    return UCS_OK;
}

static uct_md_ops_t *uct_ccbuf_md_ops(const uct_ccbuf_md_t *md)
{
    static uct_md_ops_t socket_ops = {.close = uct_ccbuf_md_close,
                                      .query = uct_ccbuf_md_query};
    static ucs_init_once_t once    = UCS_INIT_ONCE_INITIALIZER;
    static uct_md_ops_t ops        = {.close      = uct_ccbuf_md_close,
                                      .query      = uct_ccbuf_md_query,
                                      .mem_alloc  = uct_ccbuf_mem_alloc,
                                      .mem_free   = uct_ccbuf_mem_free,
                                      .mem_reg    = uct_ccbuf_mem_reg,
                                      .mem_dereg  = uct_ccbuf_mem_dereg,
                                      .mem_advise = uct_ccbuf_mem_advise,
                                      .mkey_pack  = uct_ccbuf_mem_pack_key};

    UCS_INIT_ONCE(&once)
    {
        uct_ccbuf_abi_fill_ops(&ops, sizeof(ops));
        uct_ccbuf_abi_fill_ops(&socket_ops, sizeof(socket_ops));
    }

    return (md->backend == UCT_CCBUF_BACKEND_SOCKET) ? &socket_ops : &ops;
}

static ucs_status_t
uct_ccbuf_md_choose_backend(uct_ccbuf_md_t *md,
                            const uct_ccbuf_md_config_t *config,
                            ucs_log_level_t level)
{
    if ((config->backend == UCT_CCBUF_CONFIG_BACKEND_MLX5) &&
        !md->device->is_efa && !md->device->has_direct_queues) {
        ucs_log(level,
                "%s: UCX_CCBUF_BACKEND=mlx5 needs an mlx5 device whose library "
                "hands its queues over, and a ccbuf built with mlx5dv; use "
                "auto or verbs",
                md->device->name);
        return UCS_ERR_UNSUPPORTED;
    }

    md->backend = uct_ccbuf_config_backend(config, md->device);
    return UCS_OK;
}

static ucs_status_t uct_ccbuf_md_get_device(uct_ccbuf_md_t *md,
                                            const char *name,
                                            const uct_ccbuf_md_config_t *config,
                                            ucs_log_level_t level)
{
    ucs_status_t status;

    if (strcmp(name, uct_ccbuf_socket_device()->name) == 0) {
        md->device  = uct_ccbuf_socket_device();
        md->backend = UCT_CCBUF_BACKEND_SOCKET;
        return UCS_OK;
    }

    status = uct_ccbuf_device_open(name, level, &md->device);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_ccbuf_md_choose_backend(md, config, level);
    if (status != UCS_OK) {
        uct_ccbuf_device_put(md->device);
        return status;
    }

    uct_ccbuf_shmem_attach(md->device, config->slab_size,
                           uct_ccbuf_config_max_shared(config));
    if (config->huge_pages) {
        uct_ccbuf_device_use_huge_pages(md->device);
    }

    return UCS_OK;
}

/* Only ucp_config_modify() can seal a domain after UCP has listed the other
 * components' lanes */
static int uct_ccbuf_md_has_open_neighbour(const uct_ccbuf_md_t *md)
{
    const uct_ccbuf_role_t *role = &md->role;

    return role->guards && !uct_ccbuf_role_now().guards &&
           ((role->hides_tcp && role->tls.allows_tcp) ||
            (role->has_ordinary &&
             (role->tls.accepted & ~UCT_CCBUF_NAMES_OWN)));
}

static void uct_ccbuf_md_take_role(uct_ccbuf_md_t *md)
{
    const uct_ccbuf_md_config_t *config = &md->config;

    md->role               = uct_ccbuf_role_of(config);
    md->is_sealed          = uct_ccbuf_config_is_sealed(config);
    md->has_open_neighbour = uct_ccbuf_md_has_open_neighbour(md);
    md->may_meet_cma       = (uct_ccbuf_abi_find_component("cma") != NULL) &&
                       md->role.tls.allows_cma;
    md->prefers_cma = md->may_meet_cma &&
                      ((md->role.tls.named != 0) || md->role.stands_in) &&
                      (config->intra_node != UCS_YES) &&
                      (config->intra_node != UCS_NO);
    md->max_pinned = (uct_ccbuf_md_may_go_direct(md) &&
                      !md->device->is_bounce) ?
                             uct_ccbuf_config_max_pinned(config) :
                             0;
}

ucs_status_t uct_ccbuf_md_create(uct_component_h component, const char *md_name,
                                 const uct_ccbuf_md_config_t *config,
                                 ucs_log_level_t level, uct_md_h *md_p)
{
    ucs_status_t status;
    uct_ccbuf_md_t *md;

    md = calloc(1, sizeof(*md));
    if (md == NULL) {
        ucs_error("%s: failed to allocate the memory domain", md_name);
        return UCS_ERR_NO_MEMORY;
    }

    status = uct_ccbuf_md_get_device(md, md_name, config, level);
    if (status != UCS_OK) {
        goto err_free;
    }

    status = ucs_region_table_create(&md->regions);
    if (status != UCS_OK) {
        goto err_put_device;
    }

    status = uct_ccbuf_gpu_create(uct_ccbuf_abi_find_component(
                                          UCT_CCBUF_GPU_COMPONENT),
                                  &md->gpu);
    if (status != UCS_OK) {
        goto err_destroy_regions;
    }

    status = ucs_config_parser_clone_opts(config, &md->config,
                                          uct_ccbuf_md_config_table);
    if (status != UCS_OK) {
        ucs_error("%s: failed to copy the settings", md_name);
        goto err_destroy_gpu;
    }

    if (md->backend != UCT_CCBUF_BACKEND_SOCKET) {
        md->device->addressing = md->config.addressing;
    }

    md->generation      = uct_ccbuf_md_generation;
    md->super.ops       = uct_ccbuf_md_ops(md);
    md->super.component = component;
    uct_ccbuf_md_take_role(md);
    *md_p = &md->super;
    return UCS_OK;

err_destroy_gpu:
    uct_ccbuf_gpu_destroy(md->gpu);
err_destroy_regions:
    ucs_region_table_destroy(md->regions);
err_put_device:
    uct_ccbuf_md_put_device(md);
err_free:
    free(md);
    return status;
}

ucs_status_t uct_ccbuf_md_open(uct_component_h component, const char *md_name,
                               const uct_md_config_t *md_config, uct_md_h *md_p)
{
    const uct_ccbuf_md_config_t *config = (const void *)md_config;
    ucs_status_t status                 = uct_ccbuf_config_check_md(config);

    if (status != UCS_OK) {
        return status;
    }

    /* UCP opens every domain, also for a job that has left ours out */
    return uct_ccbuf_md_create(component, md_name, config,
                               (uct_ccbuf_ucx_tls_read().chosen != 0) ?
                                       UCS_LOG_LEVEL_ERROR :
                                       UCS_LOG_LEVEL_DIAG,
                               md_p);
}
