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
    static const char *const ours[] = {UCT_CCBUF_RC_NAME, UCT_CCBUF_UD_NAME,
                                       NULL};
    static const char *const cma[]  = {"cma", "sm", "shm", NULL};
    static const char *const tcp[]  = {"tcp", NULL};
    ucs_config_global_list_entry_t entry = {.name   = "UCX_TLS",
                                            .prefix = "",
                                            .table  = uct_ccbuf_tls_table};
    uct_ccbuf_tls_t result               = {.allows_ccbuf = 1,
                                            .allows_cma   = 1,
                                            .allows_tcp   = 1};
    ucs_config_allow_list_t tls;

    if (ucs_config_parser_fill_opts(&tls, &entry, "UCX_", 1) != UCS_OK) {
        return result;
    }

    if (tls.mode == UCS_CONFIG_ALLOW_LIST_ALLOW) {
        result.names_ccbuf  = uct_ccbuf_config_tls_has(&tls, ours);
        result.allows_ccbuf = result.names_ccbuf;
        result.allows_cma   = uct_ccbuf_config_tls_has(&tls, cma);
        result.allows_tcp   = uct_ccbuf_config_tls_has(&tls, tcp);
    } else if (tls.mode == UCS_CONFIG_ALLOW_LIST_NEGATE) {
        result.allows_cma = !uct_ccbuf_config_tls_has(&tls, cma);
        result.allows_tcp = !uct_ccbuf_config_tls_has(&tls, tcp);
    }

    ucs_config_parser_release_opts(&tls, uct_ccbuf_tls_table);
    return result;
}
