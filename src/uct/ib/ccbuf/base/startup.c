/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "startup.h"
#include "md_open.h"


#include <unistd.h>

#define UCT_CCBUF_STARTUP_CAUSE_SIZE 400
#define UCT_CCBUF_STARTUP_NO_DEVICE \
    "no RDMA device opens; check the driver, and this user's access to " \
    "/dev/infiniband"

/* Where this thread's warnings go instead of the log, or NULL */
static __thread char *uct_ccbuf_startup_cause;


/* UCP reads a module's settings without the program's prefix, so those with one
 * would be dropped in silence */
static ucs_status_t uct_ccbuf_startup_check_prefixes(void)
{
    static const char *const marks[] = {"_UCX_CCBUF_", "_UCX_RC_CCBUF_",
                                        "_UCX_UD_CCBUF_", "_UCX_SRD_CCBUF_"};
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

/* UCS_ERR_NO_DEVICE unless it has a port, or only a setting stands in the way
 */
static ucs_status_t
uct_ccbuf_startup_try_ports(const uct_ccbuf_md_t *md, ucs_log_level_t level)
{
    ucs_status_t result = UCS_ERR_NO_DEVICE;
    uct_ccbuf_port_t port;
    ucs_status_t status;
    unsigned number;

    if (!(uct_ccbuf_role_names(&md->role, md->device) &
          md->role.tls.accepted)) {
        ucs_log(level, "%s: UCX_TLS allows none of its transports%s",
                md->device->name,
                md->device->is_efa ?
                        ", since an EFA has only " UCT_CCBUF_SRD_NAME :
                md->device->has_ud ? "" :
                                     ", since it has no UD");
        return result;
    }

    for (number = 1;
         (number <= md->device->attr.phys_port_cnt) && (result != UCS_OK);
         ++number) {
        status = uct_ccbuf_port_init(&port, md->device, number, level);
        result = (status == UCS_ERR_IO_ERROR) || (status == UCS_ERR_NO_DEVICE) ?
                         result :
                         status;
    }

    return result;
}

/* UCS_OK if any domain opens and has a port, and UCS_ERR_NO_DEVICE if the
 * hardware is at fault for each. Causes are logged at the given level. */
static ucs_status_t
uct_ccbuf_startup_try_domains(uct_component_h component,
                              const uct_ccbuf_md_config_t *config,
                              const uct_md_resource_desc_t *domains,
                              unsigned count, ucs_log_level_t level)
{
    ucs_status_t result = UCS_ERR_NO_DEVICE;
    ucs_status_t status;
    unsigned i;
    uct_md_h md;

    for (i = 0; (i < count) && (result != UCS_OK); ++i) {
        status = uct_ccbuf_md_create(component, domains[i].md_name, config,
                                     level, &md);
        if (status == UCS_OK) {
            status = uct_ccbuf_startup_try_ports(uct_ccbuf_md(md), level);
            uct_md_close(md);
        }

        result = (status == UCS_ERR_IO_ERROR) || (status == UCS_ERR_NO_DEVICE) ?
                         result :
                         status;
    }

    return result;
}

static ucs_log_func_rc_t
uct_ccbuf_startup_keep_cause(const char *file, unsigned line,
                             const char *function, ucs_log_level_t level,
                             const ucs_log_component_config_t *config,
                             const char *format, va_list ap)
{
    if ((uct_ccbuf_startup_cause == NULL) || (level != UCS_LOG_LEVEL_WARN)) {
        return UCS_LOG_FUNC_RC_CONTINUE;
    }

    vsnprintf(uct_ccbuf_startup_cause, UCT_CCBUF_STARTUP_CAUSE_SIZE, format,
              ap);
    return UCS_LOG_FUNC_RC_STOP;
}

/* One line for a process, however many contexts it opens */
static void uct_ccbuf_startup_warn_of_ip(uct_component_h component,
                                         const uct_ccbuf_md_config_t *config,
                                         const uct_md_resource_desc_t *domains,
                                         unsigned count)
{
    char cause[UCT_CCBUF_STARTUP_CAUSE_SIZE] = UCT_CCBUF_STARTUP_NO_DEVICE;
    static int has_warned;

    if (__atomic_exchange_n(&has_warned, 1, __ATOMIC_RELAXED)) {
        return;
    }

    uct_ccbuf_startup_cause = cause;
    ucs_log_push_handler(uct_ccbuf_startup_keep_cause);
    uct_ccbuf_startup_try_domains(component, config, domains, count,
                                  UCS_LOG_LEVEL_WARN);
    ucs_log_pop_handler();
    uct_ccbuf_startup_cause = NULL;
    ucs_warn("ccbuf runs sealed over IP, which is slow: %s", cause);
}

ucs_status_t uct_ccbuf_startup_check(uct_component_h component,
                                     const uct_ccbuf_md_config_t *config,
                                     const uct_ccbuf_role_t *role,
                                     const uct_md_resource_desc_t *domains,
                                     unsigned *count_p, int has_sockets)
{
    ucs_status_t status = (config->enable == UCS_NO) ?
                                  UCS_OK :
                                  uct_ccbuf_startup_check_prefixes();
    unsigned count      = *count_p;

    if ((status != UCS_OK) || !role->is_required) {
        return status;
    }

    status = uct_ccbuf_config_check_md(config);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_ccbuf_startup_try_domains(component, config, domains, count,
                                           UCS_LOG_LEVEL_DEBUG);
    if ((status == UCS_ERR_NO_DEVICE) && has_sockets) {
        uct_ccbuf_startup_warn_of_ip(component, config, domains, count);
        *count_p = 0;
        return UCS_OK;
    }

    /* Once more, aloud */
    if ((status == UCS_OK) ||
        (uct_ccbuf_startup_try_domains(component, config, domains, count,
                                       UCS_LOG_LEVEL_ERROR) == UCS_OK)) {
        return UCS_OK;
    }

    ucs_error("this job is to be sealed, and ccbuf cannot start: %s; to run "
              "without it and in plaintext, set UCX_CCBUF_ENABLE=n",
              (count > 0) ? "no device works, for the causes above" :
                            UCT_CCBUF_STARTUP_NO_DEVICE);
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
    const char *seal                    = getenv("UCX_CCBUF_SEAL"),
               *enable                  = getenv("UCX_CCBUF_ENABLE");
    ucs_ternary_auto_value_t is_enabled = UCS_AUTO;
    ucs_on_off_auto_value_t mode        = UCS_CONFIG_AUTO;
    int has_bounce                      = 0;

    ucs_config_sscanf_ternary((enable != NULL) ? enable : "", &is_enabled,
                              NULL);
    ucs_config_sscanf_on_off_auto((seal != NULL) ? seal : "", &mode, NULL);
    if ((is_enabled == UCS_NO) || (mode == UCS_CONFIG_OFF)) {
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
