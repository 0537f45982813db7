/* SPDX-License-Identifier: BSD-3-Clause */

/* What UCX_TLS allows, which UCP does not tell a transport */

#include "config.h"

#include "settings.h"

#include <string.h>


static ucs_config_field_t uct_ccbuf_tls_table[] = {{"TLS", "all", "", 0,
                                                    UCS_CONFIG_TYPE_ALLOW_LIST},

                                                   {NULL}};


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
    static const char *const rc[]        = {UCT_CCBUF_RC_NAME, NULL};
    static const char *const ud[]        = {UCT_CCBUF_UD_NAME, NULL};
    static const char *const cma[]       = {"cma", "sm", "shm", NULL};
    static const char *const tcp[]       = {"tcp", NULL};
    ucs_config_global_list_entry_t entry = {.name   = "UCX_TLS",
                                            .prefix = "",
                                            .table  = uct_ccbuf_tls_table};
    uct_ccbuf_tls_t result               = {.allows_rc  = 1,
                                            .allows_ud  = 1,
                                            .allows_cma = 1,
                                            .allows_tcp = 1};
    ucs_config_allow_list_t tls;
    int is_negated;

    if (ucs_config_parser_fill_opts(&tls, &entry, "UCX_", 1) != UCS_OK) {
        return result;
    }

    if (tls.mode != UCS_CONFIG_ALLOW_LIST_ALLOW_ALL) {
        is_negated         = tls.mode == UCS_CONFIG_ALLOW_LIST_NEGATE;
        result.allows_rc   = uct_ccbuf_config_tls_has(&tls, rc) != is_negated;
        result.allows_ud   = uct_ccbuf_config_tls_has(&tls, ud) != is_negated;
        result.allows_cma  = uct_ccbuf_config_tls_has(&tls, cma) != is_negated;
        result.allows_tcp  = uct_ccbuf_config_tls_has(&tls, tcp) != is_negated;
        result.names_ccbuf = !is_negated &&
                             (result.allows_rc || result.allows_ud);
    }

    ucs_config_parser_release_opts(&tls, uct_ccbuf_tls_table);
    return result;
}

int uct_ccbuf_config_takes_all_netdevs(const uct_ccbuf_md_config_t *config)
{
    return (ucs_config_names_search(&config->cm_devices, "all") >= 0) ||
           ((ucs_config_names_search(&config->cm_devices, "auto") >= 0) &&
            uct_ccbuf_config_is_sealed(config) &&
            !uct_ccbuf_config_read_tls().allows_tcp);
}
