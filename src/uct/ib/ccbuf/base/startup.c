/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "startup.h"
#include "md_open.h"


#include <unistd.h>


/* UCP reads a module's settings without the program's prefix, so those with one
 * would be dropped in silence */
static ucs_status_t uct_ccbuf_startup_check_prefixes(void)
{
    static const char *const marks[] = {"_UCX_CCBUF_", "_UCX_RC_CCBUF_",
                                        "_UCX_UD_CCBUF_"};
    const char *found, *equals, *plain;
    char **variable, name[128];
    unsigned i;

    for (variable = environ; *variable != NULL; ++variable) {
        equals = strchr(*variable, '=');
        for (i = 0; (equals != NULL) && (i < ucs_static_array_size(marks));
             ++i) {
            found = memmem(*variable, equals - *variable, marks[i],
                           strlen(marks[i]));
            if (found == NULL) {
                continue;
            }

            snprintf(name, sizeof(name), "%.*s", (int)(equals - found - 1),
                     found + 1);
            plain = getenv(name);
            if ((plain == NULL) || (strcmp(plain, equals + 1) != 0)) {
                ucs_error("%.*s would have no effect, since UCX gives a module "
                          "no setting with a program's prefix; set %s instead",
                          (int)(equals - *variable), *variable, name);
                return UCS_ERR_INVALID_PARAM;
            }
        }
    }

    return UCS_OK;
}

static int
uct_ccbuf_startup_has_port(uct_ccbuf_device_t *device, ucs_log_level_t level)
{
    uct_ccbuf_port_t port;
    unsigned number;

    for (number = 1; number <= device->attr.phys_port_cnt; ++number) {
        if (uct_ccbuf_port_init(&port, device, number, level) == UCS_OK) {
            return 1;
        }
    }

    return 0;
}

/* Whether any domain opens and has a port. That of a port is logged at the
 * given level. */
static int uct_ccbuf_startup_has_domain(uct_component_h component,
                                        const uct_ccbuf_md_config_t *config,
                                        const uct_md_resource_desc_t *domains,
                                        unsigned count, ucs_log_level_t level)
{
    int has_port = 0;
    unsigned i;
    uct_md_h md;

    for (i = 0; (i < count) && !has_port; ++i) {
        if (uct_ccbuf_md_create(component, domains[i].md_name, config, level,
                                &md) == UCS_OK) {
            has_port = uct_ccbuf_startup_has_port(uct_ccbuf_md(md)->device,
                                                  level);
            uct_md_close(md);
        }
    }

    return has_port;
}

ucs_status_t uct_ccbuf_startup_check(uct_component_h component,
                                     const uct_ccbuf_md_config_t *config,
                                     const uct_ccbuf_role_t *role,
                                     const uct_md_resource_desc_t *domains,
                                     unsigned count)
{
    ucs_status_t status = (config->enable == UCS_NO) ?
                                  UCS_OK :
                                  uct_ccbuf_startup_check_prefixes();

    if ((status != UCS_OK) || !role->is_required) {
        return status;
    }

    status = uct_ccbuf_config_check_md(config);
    if ((status != UCS_OK) ||
        uct_ccbuf_startup_has_domain(component, config, domains, count,
                                     UCS_LOG_LEVEL_DEBUG)) {
        return status;
    }

    /* Once more, aloud */
    if (uct_ccbuf_startup_has_domain(component, config, domains, count,
                                     UCS_LOG_LEVEL_ERROR)) {
        return UCS_OK;
    }

    ucs_error("this job is to be sealed, and ccbuf cannot start: %s; to run "
              "without it and in plaintext, set UCX_CCBUF_ENABLE=n",
              (count > 0) ? "no device works, for the causes above" :
                            "no RDMA device opens; check the driver, and this "
                            "user's access to /dev/infiniband");
    return UCS_ERR_NO_DEVICE;
}

static void
uct_ccbuf_startup_find_bounce(const char *name, int is_bounce, void *arg)
{
    *(int *)arg |= is_bounce;
}

/* The layout of that UCX's tables of settings is unknown too, so only the
 * environment is read */
void uct_ccbuf_startup_abandon(void)
{
    const char *key                     = getenv("UCX_CCBUF_KEY_FILE"),
               *seal                    = getenv("UCX_CCBUF_SEAL"),
               *enable                  = getenv("UCX_CCBUF_ENABLE");
    ucs_ternary_auto_value_t is_enabled = UCS_AUTO;
    ucs_on_off_auto_value_t mode        = UCS_CONFIG_AUTO;
    int has_bounce                      = 0;

    ucs_config_sscanf_ternary((enable != NULL) ? enable : "", &is_enabled,
                              NULL);
    ucs_config_sscanf_on_off_auto((seal != NULL) ? seal : "", &mode, NULL);
    if ((is_enabled == UCS_NO) || (mode == UCS_CONFIG_OFF) ||
        ((mode == UCS_CONFIG_AUTO) && ((key == NULL) || (key[0] == '\0')))) {
        return;
    }

    uct_ccbuf_device_for_each(uct_ccbuf_startup_find_bounce, &has_bounce);
    if (has_bounce) {
        ucs_error("ccbuf ends this process, which is to be sealed and would go "
                  "on in plaintext; to accept that, set UCX_CCBUF_ENABLE=n");
        ucs_log_flush();
        _exit(EXIT_FAILURE);
    }
}
