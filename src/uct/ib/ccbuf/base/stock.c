/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "stock.h"

#include "md.h"
#include "role.h"
#include <uct/ib/ccbuf/abi/neighbours.h>

#define UCT_CCBUF_STOCK_MAX 32


/* A component that we stand in front of, and its own functions */
typedef struct {
    uct_component_h component;
    typeof(((uct_component_h)NULL)->query_md_resources) query;
    typeof(((uct_component_h)NULL)->cm_open) cm_open;
} uct_ccbuf_stock_t;


typedef struct {
    uct_md_resource_desc_t *resources;
    unsigned count;
} uct_ccbuf_stock_list_t;


static pthread_mutex_t uct_ccbuf_stock_lock = PTHREAD_MUTEX_INITIALIZER;

/* A name may come twice: the modules of a second UCX register with the one that
 * is in the global scope */
static uct_ccbuf_stock_t uct_ccbuf_stock_components[UCT_CCBUF_STOCK_MAX];


/* Its entry, or else the first free one, or else NULL */
static uct_ccbuf_stock_t *uct_ccbuf_stock_find(uct_component_h component)
{
    uct_ccbuf_stock_t *stock;

    ucs_carray_for_each(stock, uct_ccbuf_stock_components, UCT_CCBUF_STOCK_MAX)
    {
        if ((stock->component == component) || (stock->component == NULL)) {
            return stock;
        }
    }

    return NULL;
}

static void
uct_ccbuf_stock_drop_bounce(const char *name, int is_bounce, void *arg)
{
    uct_ccbuf_stock_list_t *list = arg;
    unsigned i, kept = 0;

    for (i = 0; i < list->count; ++i) {
        if (!is_bounce || (strcmp(list->resources[i].md_name, name) != 0)) {
            list->resources[kept++] = list->resources[i];
        }
    }

    list->count = kept;
}

static int uct_ccbuf_stock_has_no_device(const uct_ccbuf_role_t *role)
{
    return role->guards || (role->stands_in && !role->has_ordinary);
}

static ucs_status_t uct_ccbuf_stock_query(uct_component_h component,
                                          uct_md_resource_desc_t **resources_p,
                                          unsigned *count_p)
{
    const uct_ccbuf_stock_t *stock = uct_ccbuf_stock_find(component);
    int is_tcp                     = strcmp(component->name, "tcp") == 0;
    uct_ccbuf_stock_list_t list    = {NULL, 0};
    ucs_status_t status            = UCS_OK;
    uct_ccbuf_role_t role;

    /* Our own component may have been cut out of UCX's list, but tcp is not */
    uct_ccbuf_abi_check_copies();

    role = uct_ccbuf_role_now();
    if (is_tcp && role.hides_tcp) {
        ucs_debug("tcp is withdrawn beside sealing; UCX_CCBUF_ALLOW_TCP=y "
                  "keeps it");
    } else if (is_tcp || !uct_ccbuf_stock_has_no_device(&role)) {
        status = stock->query(component, &list.resources, &list.count);
    }

    if ((status == UCS_OK) && role.stands_in && !is_tcp) {
        uct_ccbuf_device_for_each(uct_ccbuf_stock_drop_bounce, &list);
    }

    *resources_p = list.resources;
    *count_p     = list.count;
    return status;
}

/*
 * By default UCP registers a GPU buffer's whole allocation. Of a buffer that
 * spans several mappings, as PyTorch's expandable segments do, that is only the
 * first, and its key would be too short. Our registrations cost too little to
 * be worth widening.
 */
static ucs_status_t
uct_ccbuf_stock_query_gpu(uct_component_h component,
                          uct_md_resource_desc_t **resources_p,
                          unsigned *count_p)
{
    ucs_config_field_t *field = uct_ccbuf_abi_find_setting(
            component->md_config.table, "REG_WHOLE_ALLOC");

    if ((field != NULL) && (uct_ccbuf_role_now().in_use != 0)) {
        field->dfl_value = "off";
    }

    return uct_ccbuf_stock_find(component)->query(component, resources_p,
                                                  count_p);
}

/* It connects only UCX's own InfiniBand lanes. UCP then goes on to tcp's
 * manager, which carries no data. */
static ucs_status_t
uct_ccbuf_stock_open_rdmacm(uct_component_h component, uct_worker_h worker,
                            const uct_cm_config_t *config, uct_cm_h *cm_p)
{
    uct_ccbuf_role_t role = uct_ccbuf_role_now();

    return uct_ccbuf_stock_has_no_device(&role) ?
                   UCS_ERR_NO_DEVICE :
                   uct_ccbuf_stock_find(component)->cm_open(component, worker,
                                                            config, cm_p);
}

static void uct_ccbuf_stock_take(uct_component_h component)
{
    static const char *const names[] = {"ib", "gga", "ugni", "tcp"};
    int is_rdmacm                    = strcmp(component->name, "rdmacm") == 0;
    uct_ccbuf_stock_t *stock         = uct_ccbuf_stock_find(component);
    unsigned i;

    if ((stock == NULL) || (stock->component != NULL)) {
        return;
    }

    if (is_rdmacm) {
        stock->component   = component;
        stock->cm_open     = component->cm_open;
        component->cm_open = uct_ccbuf_stock_open_rdmacm;
    }

    if (strcmp(component->name, UCT_CCBUF_GPU_COMPONENT) == 0) {
        stock->component              = component;
        stock->query                  = component->query_md_resources;
        component->query_md_resources = uct_ccbuf_stock_query_gpu;
    }

    for (i = 0; i < ucs_static_array_size(names); ++i) {
        if (strcmp(component->name, names[i]) == 0) {
            stock->component              = component;
            stock->query                  = component->query_md_resources;
            component->query_md_resources = uct_ccbuf_stock_query;
        }
    }
}

void uct_ccbuf_stock_filter(void)
{
    pthread_mutex_lock(&uct_ccbuf_stock_lock);
    uct_ccbuf_abi_for_each_component(uct_ccbuf_stock_take);
    pthread_mutex_unlock(&uct_ccbuf_stock_lock);
}
