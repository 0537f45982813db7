/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "ucx_tls_env.h"

#include <uct/ib/ccbuf/abi/neighbours.h>

#include <string.h>
#include <unistd.h>

#define UCT_CCBUF_NAME_SPELLINGS(_name, _transport, ...) {#_name, __VA_ARGS__},

#define UCT_CCBUF_TLS_MAX_VALUES 8
#define UCT_CCBUF_TLS_VARIABLE   "UCX_TLS"


/* One value of the setting */
typedef struct {
    unsigned accepted;
    unsigned named; /* Of our own */
    unsigned usable; /* Accepted, and not against the sense of a deny list */
    int allows_cma;
    int allows_tcp;
} uct_ccbuf_ucx_tls_value_t;


/* Each name, and UCP's aliases for it */
static const char *const uct_ccbuf_ucx_tls_names[][5] = {
        UCT_CCBUF_FOR_EACH_NAME(UCT_CCBUF_NAME_SPELLINGS)};

static const unsigned uct_ccbuf_ucx_tls_transports[] = {UCT_CCBUF_NAMES_RC,
                                                        UCT_CCBUF_NAMES_UD};

static ucs_config_field_t uct_ccbuf_ucx_tls_table[] =
        {{"TLS", "all", "", 0, UCS_CONFIG_TYPE_ALLOW_LIST}, {NULL}};

/* What UCP has parsed last on this thread, and not released */
static __thread const void *uct_ccbuf_ucx_tls_seen_at;
static __thread uct_ccbuf_ucx_tls_value_t uct_ccbuf_ucx_tls_seen;


uct_ccbuf_name_t uct_ccbuf_ucx_tls_find(const char *name)
{
    uct_ccbuf_name_t found = 0;

    while ((found < UCT_CCBUF_NAME_LAST) &&
           (strcmp(uct_ccbuf_ucx_tls_names[found][0], name) != 0)) {
        ++found;
    }

    return found;
}

/* A backslash rules aliases out. An entry that ends in ":aux" is for wireup
 * only, which we never need. */
static int uct_ccbuf_ucx_tls_accepts(const ucs_config_allow_list_t *tls,
                                     const char *const *spellings)
{
    const char *const *spelling;
    const char *entry;
    int is_listed = 0;
    unsigned i;

    if (tls->mode == UCS_CONFIG_ALLOW_LIST_ALLOW_ALL) {
        return 1;
    }

    for (i = 0; i < tls->array.count; ++i) {
        entry = tls->array.names[i];
        is_listed |= (entry[0] == '\\') &&
                     (strcmp(entry + 1, spellings[0]) == 0);
        for (spelling = spellings; *spelling != NULL; ++spelling) {
            is_listed |= strcmp(entry, *spelling) == 0;
        }
    }

    return is_listed == (tls->mode == UCS_CONFIG_ALLOW_LIST_ALLOW);
}

static uct_ccbuf_ucx_tls_value_t
uct_ccbuf_ucx_tls_digest(const ucs_config_allow_list_t *tls)
{
    static const char *const cma[]  = {"cma", "sm", "shm", NULL};
    static const char *const tcp[]  = {"tcp", NULL};
    uct_ccbuf_ucx_tls_value_t value = {
            .allows_cma = uct_ccbuf_ucx_tls_accepts(tls, cma),
            .allows_tcp = uct_ccbuf_ucx_tls_accepts(tls, tcp)};
    unsigned i, names, stock;

    for (i = 0; i < UCT_CCBUF_NAME_LAST; ++i) {
        value.accepted |=
                uct_ccbuf_ucx_tls_accepts(tls, uct_ccbuf_ucx_tls_names[i]) << i;
    }

    value.usable = value.accepted;
    if (tls->mode == UCS_CONFIG_ALLOW_LIST_ALLOW) {
        value.named = value.accepted & UCT_CCBUF_NAMES_OWN;
        return value;
    }

    /* ^ud_ccbuf and ^ud both mean no datagrams, but ^ib means only that UCX's
     * own transports are out */
    stock = value.accepted & ~UCT_CCBUF_NAMES_OWN;
    for (i = 0; i < ucs_static_array_size(uct_ccbuf_ucx_tls_transports); ++i) {
        names = value.accepted & uct_ccbuf_ucx_tls_transports[i];
        if (!(names & UCT_CCBUF_NAMES_OWN) ||
            ((stock != 0) && !(names & stock))) {
            value.usable &= ~names;
        }
    }

    return value;
}

static int
uct_ccbuf_ucx_tls_parse(const char *text, void *dest, const void *arg)
{
    if (!ucs_config_sscanf_allow_list(text, dest, arg)) {
        return 0;
    }

    uct_ccbuf_ucx_tls_seen    = uct_ccbuf_ucx_tls_digest(dest);
    uct_ccbuf_ucx_tls_seen_at = dest;
    return 1;
}

static void uct_ccbuf_ucx_tls_release(void *value, const void *arg)
{
    if (value == uct_ccbuf_ucx_tls_seen_at) {
        uct_ccbuf_ucx_tls_seen_at = NULL;
    }

    ucs_config_release_allow_list(value, arg);
}

void uct_ccbuf_ucx_tls_watch(void)
{
    ucs_config_parser_t *parser = uct_ccbuf_abi_ucp_parser("TLS");

    if ((parser != NULL) && (parser->read == ucs_config_sscanf_allow_list)) {
        parser->release = uct_ccbuf_ucx_tls_release;
        parser->read    = uct_ccbuf_ucx_tls_parse;
    }
}

/* UCP reads its first configuration before it loads us, under a prefix that we
 * are not told. Any may be it. */
static unsigned uct_ccbuf_ucx_tls_guess(uct_ccbuf_ucx_tls_value_t *values)
{
    ucs_config_global_list_entry_t entry = {.name   = UCT_CCBUF_TLS_VARIABLE,
                                            .prefix = "",
                                            .table  = uct_ccbuf_ucx_tls_table};
    const ucs_config_parser_t *parser    = &uct_ccbuf_ucx_tls_table[0].parser;
    const char *const ending             = "_" UCT_CCBUF_TLS_VARIABLE "=";
    ucs_config_allow_list_t tls;
    unsigned count = 0;
    const char *found;
    char **variable;

    if (ucs_config_parser_fill_opts(&tls, &entry, "UCX_", 1) == UCS_OK) {
        values[count++] = uct_ccbuf_ucx_tls_digest(&tls);
        ucs_config_parser_release_opts(&tls, uct_ccbuf_ucx_tls_table);
    }

    for (variable = environ;
         (*variable != NULL) && (count < UCT_CCBUF_TLS_MAX_VALUES);
         ++variable) {
        found = strstr(*variable, ending);
        if ((found != NULL) && (strchr(*variable, '=') > found) &&
            parser->read(found + strlen(ending), &tls, parser->arg)) {
            values[count++] = uct_ccbuf_ucx_tls_digest(&tls);
            parser->release(&tls, parser->arg);
        }
    }

    return count;
}

/* Of one transport's names: our own if it was named, or else the best that
 * there is */
static unsigned uct_ccbuf_ucx_tls_pick(unsigned names, unsigned named)
{
    unsigned stock = names & ~UCT_CCBUF_NAMES_OWN;

    return ((names & named) || (stock == 0)) ? (names & UCT_CCBUF_NAMES_OWN) :
                                               (stock & -stock);
}

/* One name that suits every value, or else one for each */
static unsigned
uct_ccbuf_ucx_tls_choose(const uct_ccbuf_ucx_tls_value_t *values,
                         unsigned count, unsigned transport)
{
    unsigned common = transport, each = 0, named = 0;
    unsigned i, names;

    for (i = 0; i < count; ++i) {
        names = values[i].usable & transport;
        common &= (names != 0) ? names : transport;
        named |= values[i].named;
        each |= uct_ccbuf_ucx_tls_pick(names, values[i].named);
    }

    return ((each != 0) && (common != 0)) ?
                   uct_ccbuf_ucx_tls_pick(common, named) :
                   each;
}

uct_ccbuf_ucx_tls_t uct_ccbuf_ucx_tls_read(void)
{
    uct_ccbuf_ucx_tls_value_t values[UCT_CCBUF_TLS_MAX_VALUES] = {
            uct_ccbuf_ucx_tls_seen};
    unsigned count          = (uct_ccbuf_ucx_tls_seen_at != NULL) ?
                                      1 :
                                      uct_ccbuf_ucx_tls_guess(values);
    uct_ccbuf_ucx_tls_t tls = {0};
    unsigned i;

    for (i = 0; i < count; ++i) {
        tls.accepted |= values[i].accepted;
        tls.named |= values[i].named;
        tls.allows_cma |= values[i].allows_cma;
        tls.allows_tcp |= values[i].allows_tcp;
    }

    for (i = 0; i < ucs_static_array_size(uct_ccbuf_ucx_tls_transports); ++i) {
        tls.chosen |= uct_ccbuf_ucx_tls_choose(values, count,
                                               uct_ccbuf_ucx_tls_transports[i]);
    }

    /* It stands in for nothing */
    tls.chosen |= tls.named & UCT_CCBUF_NAMES_SRD;
    return tls;
}
