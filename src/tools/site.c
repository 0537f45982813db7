/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "site.h"

#include "findings.h"
#include "output.h"

#include <ucp/api/ucp.h>

#include <sys/resource.h>
#include <sys/stat.h>

static ucs_config_field_t info_site_ucp_table[] = {
        {"TLS", "all", "", offsetof(info_site_t, tls), UCS_CONFIG_TYPE_STRING},
        {"NET_DEVICES", "all", "", offsetof(info_site_t, net_devices),
         UCS_CONFIG_TYPE_STRING},
        {NULL}};


static ucs_status_t
info_site_fill(void *config, const char *prefix, ucs_config_field_t *table)
{
    ucs_config_global_list_entry_t entry = {.name   = prefix,
                                            .prefix = prefix,
                                            .table  = table};

    return ucs_config_parser_fill_opts(config, &entry, "UCX_", 0);
}

ucs_status_t info_site_read(info_site_t *site)
{
    uct_ccbuf_abi_facts_t facts;
    ucs_status_t status;

    /* An iface's settings begin with a private structure of UCX's */
    uct_ccbuf_abi_observe(&facts);
    status = uct_ccbuf_abi_check(&facts);
    if (status != UCS_OK) {
        info_error("this ccbuf does not run on UCX %s",
                   ucp_get_version_string());
        return status;
    }

    status = info_site_fill(&site->md, "CCBUF_", uct_ccbuf_md_config_table);
    if (status != UCS_OK) {
        goto err;
    }

    status = uct_ccbuf_config_check_md(&site->md);
    if (status != UCS_OK) {
        goto err_release_md;
    }

    status = info_site_fill(&site->rc, "RC_CCBUF_", uct_ccbuf_rc_config_table);
    if (status != UCS_OK) {
        goto err_release_md;
    }

    status = info_site_fill(&site->ud, "UD_CCBUF_", uct_ccbuf_ud_config_table);
    if (status != UCS_OK) {
        goto err_release_rc;
    }

    status = info_site_fill(&site->srd, "SRD_CCBUF_",
                            uct_ccbuf_srd_config_table);
    if (status != UCS_OK) {
        goto err_release_ud;
    }

    status = info_site_fill(site, "", info_site_ucp_table);
    if (status != UCS_OK) {
        goto err_release_srd;
    }

    site->role      = uct_ccbuf_role_of(&site->md);
    site->is_sealed = uct_ccbuf_config_is_sealed(&site->md);
    return UCS_OK;

err_release_srd:
    ucs_config_parser_release_opts(&site->srd, uct_ccbuf_srd_config_table);
err_release_ud:
    ucs_config_parser_release_opts(&site->ud, uct_ccbuf_ud_config_table);
err_release_rc:
    ucs_config_parser_release_opts(&site->rc, uct_ccbuf_rc_config_table);
err_release_md:
    ucs_config_parser_release_opts(&site->md, uct_ccbuf_md_config_table);
err:
    if (!info_findings_has_error(0)) {
        info_error("the settings cannot be read: %s",
                   ucs_status_string(status));
    }

    return status;
}

void info_site_cleanup(info_site_t *site)
{
    ucs_config_parser_release_opts(site, info_site_ucp_table);
    ucs_config_parser_release_opts(&site->srd, uct_ccbuf_srd_config_table);
    ucs_config_parser_release_opts(&site->ud, uct_ccbuf_ud_config_table);
    ucs_config_parser_release_opts(&site->rc, uct_ccbuf_rc_config_table);
    ucs_config_parser_release_opts(&site->md, uct_ccbuf_md_config_table);
}

void info_site_check_key(const info_site_t *site)
{
    const char *path = (site->md.key_file[0] != '\0') ? site->md.key_file :
                                                        NULL;
    uct_ccbuf_seal_params_t params = {1, path, site->md.cipher,
                                      site->md.key_limit};
    uct_ccbuf_keyring_t *keyring;
    struct stat file;

    if (!site->is_sealed) {
        if (path != NULL) {
            info_warn("UCX_CCBUF_SEAL=off, so the key file is not used and the "
                      "traffic is plaintext");
        }

        return;
    }

    if ((path == NULL) && (site->md.seal == UCS_CONFIG_ON)) {
        info_error("there is no job key; make one with 'ccbuf_info --make-key "
                   "FILE', and name it in UCX_CCBUF_KEY_FILE");
        return;
    }

    if (uct_ccbuf_keyring_create(&params, &keyring) != UCS_OK) {
        return;
    }

    uct_ccbuf_keyring_destroy(keyring);
    if ((path != NULL) && (stat(path, &file) == 0) &&
        (file.st_mode & (S_IROTH | S_IWOTH))) {
        info_warn("the key file '%s' is open to all users; give it mode 0600",
                  path);
    }
}

uint64_t info_site_rlimit(int resource)
{
    struct rlimit limit;

    return ((getrlimit(resource, &limit) != 0) ||
            (limit.rlim_cur == RLIM_INFINITY)) ?
                   UINT64_MAX :
                   limit.rlim_cur;
}

void info_site_show(const info_site_t *site)
{
    info_output_object("process", NULL);
    info_output_string("mode", site->is_sealed ? "sealed" : "open");
    if (site->is_sealed) {
        info_output_string("key_file", "%s", site->md.key_file);
        info_output_string("cipher", "%s",
                           uct_ccbuf_cipher_names[site->md.cipher]);
    }

    info_output_size("max_shared_memory",
                     uct_ccbuf_config_max_shared(&site->md));
    info_output_size("max_locked_memory", info_site_rlimit(RLIMIT_MEMLOCK));
    info_output_number("max_descriptors", info_site_rlimit(RLIMIT_NOFILE));
    info_output_number("max_rc_connections", site->rc.max_connections);
    info_output_close();
}
