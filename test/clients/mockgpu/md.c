/* SPDX-License-Identifier: BSD-3-Clause */

/* The plugin's entry point, and a memory domain that UCP takes for CUDA's */

#include "device.h"
#include "iface.h"

#include <ucs/sys/stubs.h>

#include <stdlib.h>
#include <string.h>

ucs_status_t ucs_module_global_init(void);

static struct uct_component component;

static ucs_on_off_auto_value_t whole_allocations;

static void md_ignore(uct_md_h md)
{
}

static ucs_status_t md_query(uct_md_h md, uct_ccbuf_abi_md_attr_t *attr)
{
    const uint64_t host = UCS_BIT(UCS_MEMORY_TYPE_HOST);
    const uint64_t gpu  = UCS_BIT(UCS_MEMORY_TYPE_CUDA);

    uct_md_base_md_query(attr);
    attr->flags            = UCT_MD_FLAG_REG | UCT_MD_FLAG_ALLOC;
    attr->max_alloc        = SIZE_MAX;
    attr->reg_mem_types    = host | gpu;
    attr->access_mem_types = host | gpu;
    attr->alloc_mem_types  = gpu;
    attr->detect_mem_types = gpu;
    return UCS_OK;
}

static ucs_status_t md_mem_alloc(uct_md_h md, size_t *length_p,
                                 void **address_p, ucs_memory_type_t mem_type,
                                 ucs_sys_device_t sys_dev, unsigned flags,
                                 const char *name, uct_mem_h *memh_p)
{
    void *address;

    if (mem_type != UCS_MEMORY_TYPE_CUDA) {
        return UCS_ERR_UNSUPPORTED;
    }

    address = mockgpu_alloc(*length_p);
    if (address == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    *address_p = address;
    *memh_p    = md;
    return UCS_OK;
}

static ucs_status_t md_mem_free(uct_md_h md, uct_mem_h memh)
{
    return UCS_OK;
}

/* A copy needs no handle, but UCP needs one that is not NULL */
static ucs_status_t md_mem_reg(uct_md_h md, void *address, size_t length,
                               const uct_ccbuf_abi_reg_params_t *params,
                               uct_mem_h *memh_p)
{
    *memh_p = md;
    return UCS_OK;
}

static ucs_status_t
md_mem_dereg(uct_md_h md, const uct_ccbuf_abi_dereg_params_t *params)
{
    return UCS_OK;
}

/*
 * UCX passes a private structure that starts as the public one does.
 * MOCKGPU_MAPPING=BYTES makes the memory of mappings that long. As in
 * cuda_copy, the allocation is then the one mapping that holds the first byte.
 */
static ucs_status_t md_mem_query(uct_md_h md, const void *address,
                                 size_t length, uct_md_mem_attr_t *attr)
{
    const char *setting = getenv("MOCKGPU_MAPPING");
    size_t mapping      = (setting != NULL) ? strtoul(setting, NULL, 10) : 0;

    if (!mockgpu_owns(address)) {
        return UCS_ERR_INVALID_ADDR;
    }

    if ((mapping > 0) && (whole_allocations != UCS_CONFIG_OFF)) {
        length  = mapping;
        address = (const char *)address - ((uintptr_t)address % length);
    }

    attr->mem_type      = UCS_MEMORY_TYPE_CUDA;
    attr->sys_dev       = UCS_SYS_DEVICE_ID_UNKNOWN;
    attr->base_address  = (void *)address;
    attr->alloc_length  = length;
    attr->dmabuf_fd     = UCT_DMABUF_FD_INVALID;
    attr->dmabuf_offset = 0;
    return UCS_OK;
}

static ucs_status_t
md_mkey_pack(uct_md_h md, uct_mem_h memh, void *address, size_t length,
             const uct_ccbuf_abi_params_t *params, void *buffer)
{
    return UCS_OK;
}

static uct_md_ops_t md_ops = {
        .close     = md_ignore,
        .query     = md_query,
        .mem_alloc = md_mem_alloc,
        .mem_free  = md_mem_free,
        .mem_reg   = md_mem_reg,
        .mem_dereg = md_mem_dereg,
        .mem_query = (uct_ccbuf_abi_unused_func_t)(void (*)(void))md_mem_query,
        .mkey_pack = md_mkey_pack};

static ucs_status_t md_open(uct_component_h self, const char *md_name,
                            const uct_md_config_t *config, uct_md_h *md_p)
{
    static struct uct_md md = {.ops = &md_ops, .component = &component};

    whole_allocations = *(const ucs_on_off_auto_value_t *)config;
    *md_p             = &md;
    return UCS_OK;
}

static ucs_status_t query_md_resources(uct_component_h self,
                                       uct_md_resource_desc_t **resources_p,
                                       unsigned *num_resources_p)
{
    uct_md_resource_desc_t *resource = ucs_calloc(1, sizeof(*resource),
                                                  "mockgpu");

    if (resource == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    *resource        = (uct_md_resource_desc_t){.md_name = "mockgpu"};
    *resources_p     = resource;
    *num_resources_p = 1;
    return UCS_OK;
}

static ucs_status_t rkey_unpack(uct_component_h self, const void *buffer,
                                const void *params, uct_rkey_t *rkey_p,
                                void **handle_p)
{
    *rkey_p   = 0;
    *handle_p = NULL;
    return UCS_OK;
}

static ucs_status_t
rkey_release(uct_component_h self, uct_rkey_t rkey, void *handle)
{
    return UCS_OK;
}

static ucs_status_t
rkey_compare(uct_component_h self, uct_rkey_t rkey1, uct_rkey_t rkey2,
             const uct_ccbuf_abi_params_t *params, int *result_p)
{
    *result_p = 0;
    return UCS_OK;
}

static ucs_config_field_t settings[] = {{"REG_WHOLE_ALLOC", "auto",
                                         "As in cuda_copy", 0,
                                         UCS_CONFIG_TYPE_ON_OFF_AUTO},
                                        {NULL}};

static struct uct_component component = {
        .name               = "cuda_cpy", /* As the one that it stands for */
        .query_md_resources = query_md_resources,
        .md_open            = md_open,
        .cm_open            = (void *)ucs_empty_function_return_unsupported,
        .rkey_unpack        = rkey_unpack,
        .rkey_ptr           = ucs_empty_function_return_unsupported,
        .rkey_release       = rkey_release,
        .rkey_compare       = rkey_compare,
        .md_config          = {.name   = "mockgpu memory domain",
                               .prefix = "MOCKGPU_",
                               .table  = settings,
                               .size   = sizeof(whole_allocations)},
        .cm_config          = UCS_CONFIG_EMPTY_GLOBAL_LIST_ENTRY,
        .tl_list = UCS_LIST_INITIALIZER(&component.tl_list, &component.tl_list),
        .md_vfs_init = md_ignore};

ucs_status_t ucs_module_global_init(void)
{
    uct_ccbuf_abi_facts_t facts;
    ucs_status_t status;

    uct_ccbuf_abi_observe(&facts);
    status = uct_ccbuf_abi_check(&facts);
    if (status != UCS_OK) {
        return status;
    }

    uct_ccbuf_abi_fill_ops(&md_ops, sizeof(md_ops));
    uct_component_register(&component);
    uct_tl_register(&component, &uct_mockgpu_tl);
    return UCS_OK;
}
