/* SPDX-License-Identifier: BSD-3-Clause */

#include "config.h"

#include "ipsec_mb.h"
#include "openssl.h"

#include <ucs/debug/log_def.h>

#if HAVE_IPSEC_MB
#include <intel-ipsec-mb.h>
#include <stdlib.h>


/* Fills calls if the library may be used */
static void uct_ccbuf_ipsec_mb_choose(uct_ccbuf_gcm_calls_t *calls)
{
    IMB_MGR *manager;

    UCS_STATIC_ASSERT(sizeof(struct gcm_key_data) <=
                      UCT_CCBUF_GCM_SCHEDULE_SIZE);
    UCS_STATIC_ASSERT(sizeof(struct gcm_context_data) <=
                      UCT_CCBUF_GCM_STATE_SIZE);
    if (!uct_ccbuf_openssl_aes_gcm_is_default() ||
        !__builtin_cpu_supports("aes") || !__builtin_cpu_supports("pclmul")) {
        return;
    }

    /* Its structures change with minor versions, and its soname does not */
    if ((imb_get_version() >> 8) != (IMB_VERSION_NUM >> 8)) {
        ucs_diag("intel-ipsec-mb is %s and ccbuf was built for %s, so it seals "
                 "with OpenSSL; rebuild it for faster short messages",
                 imb_get_version_str(), IMB_VERSION_STR);
        return;
    }

    manager = alloc_mb_mgr(0);
    if (manager == NULL) {
        return;
    }

    /* This also runs the library's test of itself */
    init_mb_mgr_auto(manager, NULL);
    if (imb_get_errno(manager) == 0) {
        *calls = (uct_ccbuf_gcm_calls_t){.encrypt    = manager->gcm256_enc,
                                         .decrypt    = manager->gcm256_dec,
                                         .expand_key = manager->gcm256_pre};
    }

    free_mb_mgr(manager);
}

/* Of threads that race, the first to finish decides */
const uct_ccbuf_gcm_calls_t *uct_ccbuf_ipsec_mb_calls(void)
{
    static uct_ccbuf_gcm_calls_t *chosen;
    uct_ccbuf_gcm_calls_t *known = __atomic_load_n(&chosen, __ATOMIC_ACQUIRE);
    uct_ccbuf_gcm_calls_t *made;

    if (known == NULL) {
        made = calloc(1, sizeof(*made));
        if (made == NULL) {
            return NULL;
        }

        uct_ccbuf_ipsec_mb_choose(made);
        ucs_debug("AES-256-GCM comes from %s",
                  (made->encrypt != NULL) ? "intel-ipsec-mb" : "OpenSSL");
        if (__atomic_compare_exchange_n(&chosen, &known, made, 0,
                                        __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) {
            known = made;
        } else {
            free(made);
        }
    }

    return (known->encrypt != NULL) ? known : NULL;
}
#else
const uct_ccbuf_gcm_calls_t *uct_ccbuf_ipsec_mb_calls(void)
{
    return NULL;
}
#endif
