/* SPDX-License-Identifier: BSD-3-Clause */

/* The settings in force, from the environment and ucx.conf */

#ifndef INFO_SITE_H_
#define INFO_SITE_H_

#include <uct/ib/ccbuf/base/role.h>

typedef struct {
    uct_ccbuf_md_config_t md;
    uct_ccbuf_rc_config_t rc;
    uct_ccbuf_ud_config_t ud;
    uct_ccbuf_srd_config_t srd;
    char *tls, *net_devices; /* UCP's, as they were written */
    uct_ccbuf_role_t role;
    int is_sealed;
} info_site_t;


/* A setting that is malformed, or out of range for the process, is an error */
ucs_status_t info_site_read(info_site_t *site);


void info_site_cleanup(info_site_t *site);


/* Finds what is wrong with the job key, if the mode needs one */
void info_site_check_key(const info_site_t *site);


/* Writes the mode and the limits of a process */
void info_site_show(const info_site_t *site);


/* The soft limit, or UINT64_MAX if there is none */
uint64_t info_site_rlimit(int resource);


static inline int info_site_has_default_tls(const info_site_t *site)
{
    return strcmp(site->tls, "all") == 0;
}

/* All of the node's NICs are EFAs */
static inline int info_site_is_efa(const info_site_t *site)
{
    return !site->role.has_bounce &&
           (site->role.offered == UCT_CCBUF_NAMES_SRD);
}

#endif
