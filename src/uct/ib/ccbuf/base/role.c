/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "role.h"

#include <unistd.h>


unsigned uct_ccbuf_role_own_names(const char *device_name)
{
    return uct_ccbuf_device_is_efa(device_name) ?
                   UCT_CCBUF_NAMES_SRD :
                   (UCT_CCBUF_NAMES_OWN & ~UCT_CCBUF_NAMES_SRD);
}

static void
uct_ccbuf_role_count_device(const char *name, int is_bounce, void *arg)
{
    uct_ccbuf_role_t *role = arg;

    role->has_bounce |= is_bounce;
    role->has_ordinary |= !is_bounce;
    role->offered |= is_bounce ? 0 : uct_ccbuf_role_own_names(name);
}

static unsigned
uct_ccbuf_role_all_names(const uct_ccbuf_role_t *role, int is_bounce)
{
    unsigned unused = UCT_CCBUF_NAMES_OWN & ~role->tls.accepted;

    if (!is_bounce || !role->stands_in) {
        return UCT_CCBUF_NAMES_OWN;
    }

    /* A transport that UCP will pass over keeps its own name, for programs on
     * UCT */
    unused &= (role->tls.chosen & UCT_CCBUF_NAMES_RC) ? ~UCT_CCBUF_NAMES_RC :
                                                        ~0ul;
    unused &= (role->tls.chosen & UCT_CCBUF_NAMES_UD) ? ~UCT_CCBUF_NAMES_UD :
                                                        ~0ul;
    return role->tls.chosen | unused;
}

unsigned uct_ccbuf_role_names(const uct_ccbuf_role_t *role,
                              const uct_ccbuf_device_t *device)
{
    unsigned srd = role->in_use & UCT_CCBUF_NAMES_SRD;

    /* A network interface is listed beside the transports that are in use */
    if (device == uct_ccbuf_socket_device()) {
        return ((srd != 0) && (srd == role->in_use)) ?
                       srd :
                       (srd | (uct_ccbuf_role_all_names(role, role->stands_in) &
                               ~UCT_CCBUF_NAMES_SRD));
    }

    if (device->is_efa) {
        return UCT_CCBUF_NAMES_SRD;
    }

    return uct_ccbuf_role_all_names(role, device->is_bounce) &
           (UCT_CCBUF_NAMES_RC | (device->has_ud ? UCT_CCBUF_NAMES_UD : 0));
}

uct_ccbuf_role_t uct_ccbuf_role_of(const uct_ccbuf_md_config_t *config)
{
    uct_ccbuf_role_t role = {.tls = uct_ccbuf_ucx_tls_read()};
    int is_guest;

    if (config->enable == UCS_NO) {
        return role;
    }

    uct_ccbuf_device_for_each(uct_ccbuf_role_count_device, &role);

    /* A guest whose NIC is missing or closed to this user is still a guest */
    is_guest = role.has_bounce ||
               (!role.has_ordinary && (access(UCT_CCBUF_HEAP_NODE, F_OK) == 0));

    role.wanted    = (config->enable != UCS_AUTO) ? UCT_CCBUF_NAMES_OWN :
                                                    role.tls.named;
    role.stands_in = is_guest && (config->stand_in != UCS_NO);
    if (is_guest) {
        role.in_use |= uct_ccbuf_role_all_names(&role, 1) & role.tls.accepted &
                       (role.tls.named | ~UCT_CCBUF_NAMES_SRD);
    }

    role.in_use |= role.offered & role.wanted & role.tls.accepted;
    role.guards      = (role.in_use != 0) && uct_ccbuf_config_is_sealed(config);
    role.hides_tcp   = role.guards && !config->allow_tcp;
    role.is_required = role.guards && is_guest;
    return role;
}

uct_ccbuf_role_t uct_ccbuf_role_now(void)
{
    ucs_config_global_list_entry_t entry = {.name   = "ccbuf",
                                            .prefix = "CCBUF_",
                                            .table = uct_ccbuf_md_config_table};
    uct_ccbuf_role_t role                = {0};
    uct_ccbuf_md_config_t config;

    if (ucs_config_parser_fill_opts(&config, &entry, "UCX_", 1) == UCS_OK) {
        role = uct_ccbuf_role_of(&config);
        ucs_config_parser_release_opts(&config, uct_ccbuf_md_config_table);
    }

    return role;
}

int uct_ccbuf_role_takes_all_netdevs(const uct_ccbuf_role_t *role,
                                     const uct_ccbuf_md_config_t *config)
{
    int is_wanted = uct_ccbuf_config_is_sealed(config) ||
                    (role->in_use & ~UCT_CCBUF_NAMES_OWN);

    return (ucs_config_names_search(&config->cm_devices, "all") >= 0) ||
           ((ucs_config_names_search(&config->cm_devices, "auto") >= 0) &&
            is_wanted && (role->hides_tcp || !role->tls.allows_tcp));
}
