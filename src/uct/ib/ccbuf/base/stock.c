/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "stock.h"

#include "role.h"
#include <uct/ib/ccbuf/abi/neighbours.h>

typedef struct {
    const char *name;
    int is_tcp;
    typeof(((uct_component_h)NULL)->query_md_resources) query;
} uct_ccbuf_stock_t;


typedef struct {
    uct_md_resource_desc_t *resources;
    unsigned count;
} uct_ccbuf_stock_list_t;


static pthread_mutex_t uct_ccbuf_stock_lock = PTHREAD_MUTEX_INITIALIZER;

static uct_ccbuf_stock_t uct_ccbuf_stock_components[] = {{.name = "ib"},
                                                         {.name = "gga"},
                                                         {.name = "ugni"},
                                                         {.name   = "tcp",
                                                          .is_tcp = 1},
                                                         {NULL}};

static typeof(((uct_component_h)NULL)->cm_open) uct_ccbuf_stock_rdmacm_open;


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
    const uct_ccbuf_stock_t *stock = uct_ccbuf_stock_components;
    uct_ccbuf_role_t role          = uct_ccbuf_role_now();
    uct_ccbuf_stock_list_t list    = {NULL, 0};
    ucs_status_t status            = UCS_OK;

    while (strcmp(stock->name, component->name) != 0) {
        ++stock;
    }

    if (stock->is_tcp && role.hides_tcp) {
        ucs_debug("tcp is withdrawn beside sealing; UCX_CCBUF_ALLOW_TCP=y "
                  "keeps it");
    } else if (stock->is_tcp || !uct_ccbuf_stock_has_no_device(&role)) {
        status = stock->query(component, &list.resources, &list.count);
    }

    if ((status == UCS_OK) && role.stands_in && !stock->is_tcp) {
        uct_ccbuf_device_for_each(uct_ccbuf_stock_drop_bounce, &list);
    }

    *resources_p = list.resources;
    *count_p     = list.count;
    return status;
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
                   uct_ccbuf_stock_rdmacm_open(component, worker, config, cm_p);
}

void uct_ccbuf_stock_filter(void)
{
    uct_component_h component;
    uct_ccbuf_stock_t *stock;

    pthread_mutex_lock(&uct_ccbuf_stock_lock);
    for (stock = uct_ccbuf_stock_components; stock->name != NULL; ++stock) {
        component = uct_ccbuf_abi_find_component(stock->name);
        if ((component != NULL) && (stock->query == NULL)) {
            stock->query                  = component->query_md_resources;
            component->query_md_resources = uct_ccbuf_stock_query;
        }
    }

    component = uct_ccbuf_abi_find_component("rdmacm");
    if ((component != NULL) && (uct_ccbuf_stock_rdmacm_open == NULL)) {
        uct_ccbuf_stock_rdmacm_open = component->cm_open;
        component->cm_open          = uct_ccbuf_stock_open_rdmacm;
    }
    pthread_mutex_unlock(&uct_ccbuf_stock_lock);
}
