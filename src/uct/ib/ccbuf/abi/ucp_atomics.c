/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "ucp_atomics.h"
#include "neighbours.h"

#include <ucs/type/init_once.h>

#include <dlfcn.h>
#include <string.h>

/* The rest of that byte is flags */
#define UCT_CCBUF_UCP_OPERATION 0x0f

/* Fewer than a ucp_proto_t has */
#define UCT_CCBUF_UCP_PROTO_WORDS 8


/* The start of ucp_rkey_config_key_t */
typedef struct {
    uint64_t md_map;
    uint16_t ep_cfg_index;
    ucs_sys_device_t sys_dev;
    uint8_t flags;
    ucs_memory_type_t mem_type;
} uct_ccbuf_ucp_rkey_config_t;


/* The start of ucp_proto_init_params_t */
typedef struct {
    void *worker;
    const uint8_t *operation; /* The first byte of ucp_proto_select_param_t */
    uint16_t cfg_indices[2];
    const void *ep_config;
    const uct_ccbuf_ucp_rkey_config_t *rkey_config; /* Or NULL */
} uct_ccbuf_ucp_probe_params_t;


/* UCP calls it for each kind of operation and key, and it offers its protocol
 * if that can serve them */
typedef void (*uct_ccbuf_ucp_probe_t)(const uct_ccbuf_ucp_probe_params_t *);


static struct {
    uct_ccbuf_ucp_probe_t post, fetch; /* UCP's own */
    const char *const *operation_names;
    ucs_log_level_t level;
} uct_ccbuf_ucp;


static int uct_ccbuf_ucp_cpu_reaches(const uct_ccbuf_ucp_probe_params_t *params)
{
    return (params->rkey_config == NULL) ||
           (UCS_BIT(params->rkey_config->mem_type) &
            UCS_MEMORY_TYPES_CPU_ACCESSIBLE);
}

static void uct_ccbuf_ucp_probe_post(const uct_ccbuf_ucp_probe_params_t *params)
{
    if (uct_ccbuf_ucp_cpu_reaches(params)) {
        uct_ccbuf_ucp.post(params);
    }
}

/* Both are called for every operation, so only this one logs */
static void
uct_ccbuf_ucp_probe_fetch(const uct_ccbuf_ucp_probe_params_t *params)
{
    unsigned operation = *params->operation & UCT_CCBUF_UCP_OPERATION;

    if (uct_ccbuf_ucp_cpu_reaches(params)) {
        uct_ccbuf_ucp.fetch(params);
    } else if ((params->rkey_config->mem_type != UCS_MEMORY_TYPE_RDMA) &&
               (strncmp(uct_ccbuf_ucp.operation_names[operation], "amo_", 4) ==
                0)) {
        ucs_log(uct_ccbuf_ucp.level,
                "ccbuf refuses an atomic on GPU memory, which the target's CPU "
                "may be unable to reach; keep that word in host memory");
    }
}

/* In ucp_proto_t it lies before the query function, at an offset that differs
 * between releases. NULL if there is no such protocol. */
static uct_ccbuf_ucp_probe_t *
uct_ccbuf_ucp_find_probe(void *libucp, const char *symbol)
{
    uct_ccbuf_ucp_probe_t *words = dlsym(libucp, symbol);
    uct_ccbuf_ucp_probe_t query  = dlsym(libucp, "ucp_proto_single_query");
    unsigned i;

    for (i = 0;
         (words != NULL) && (query != NULL) && (i < UCT_CCBUF_UCP_PROTO_WORDS);
         ++i) {
        if (words[i + 1] == query) {
            return &words[i];
        }
    }

    return NULL;
}

static int uct_ccbuf_ucp_wrap_probes(void *libucp)
{
    uct_ccbuf_ucp_probe_t *post, *fetch;

    post  = uct_ccbuf_ucp_find_probe(libucp, "ucp_get_amo_post_proto");
    fetch = uct_ccbuf_ucp_find_probe(libucp, "ucp_get_amo_fetch_proto");
    uct_ccbuf_ucp.operation_names = dlsym(libucp, "ucp_operation_names");
    if ((post == NULL) || (fetch == NULL) ||
        (uct_ccbuf_ucp.operation_names == NULL)) {
        return 0;
    }

    uct_ccbuf_ucp.post  = *post;
    uct_ccbuf_ucp.fetch = *fetch;
    __atomic_store_n(post, uct_ccbuf_ucp_probe_post, __ATOMIC_RELEASE);
    __atomic_store_n(fetch, uct_ccbuf_ucp_probe_fetch, __ATOMIC_RELEASE);
    return 1;
}

/* UCP's table of settings lies in its library, whatever that is called. The
 * handle is kept, so that the library keeps what we write. */
static void *uct_ccbuf_ucp_open(void)
{
    const void *inside = uct_ccbuf_abi_ucp_parser("TLS");
    Dl_info library;

    return ((inside != NULL) && dladdr(inside, &library)) ?
                   dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD) :
                   NULL;
}

void uct_ccbuf_abi_keep_atomics_off_gpu(ucs_log_level_t level)
{
    static ucs_init_once_t once = UCS_INIT_ONCE_INITIALIZER;
    void *libucp;

    UCS_INIT_ONCE(&once)
    {
        uct_ccbuf_ucp.level = level;
        libucp              = uct_ccbuf_ucp_open();
        if ((libucp == NULL) || !uct_ccbuf_ucp_wrap_probes(libucp)) {
            ucs_diag("ccbuf does not find this UCP's software atomics, so one "
                     "on GPU memory may crash its target");
        }
    }
}
