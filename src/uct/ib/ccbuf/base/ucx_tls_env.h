/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The names that our transports answer to, and what UCX_TLS makes of them. UCP
 * filters transports by name and tells them nothing, so we work out what it
 * will accept, and list each transport under one such name.
 */

#ifndef UCT_CCBUF_UCX_TLS_ENV_H_
#define UCT_CCBUF_UCX_TLS_ENV_H_

#include <ucs/config/parser.h>

#define UCT_CCBUF_RC_NAME  "rc_ccbuf"
#define UCT_CCBUF_UD_NAME  "ud_ccbuf"
#define UCT_CCBUF_SRD_NAME "srd_ccbuf"

/* clang-format off */
/* Our own three, and then those of UCX's InfiniBand transports, best first */
#define UCT_CCBUF_FOR_EACH_NAME(_macro) \
    _macro(rc_ccbuf, rc, NULL) \
    _macro(ud_ccbuf, ud, NULL) \
    _macro(srd_ccbuf, srd, NULL) \
    _macro(rc_mlx5,  rc, "ib", "rc", "rc_x") \
    _macro(rc_verbs, rc, "ib", "rc", "rc_v") \
    _macro(dc_mlx5,  rc, "ib", "dc", "dc_x") \
    _macro(ud_mlx5,  ud, "ib", "ud", "ud_x") \
    _macro(ud_verbs, ud, "ib", "ud", "ud_v")

#define UCT_CCBUF_NAME_ENUM(_name, ...) UCT_CCBUF_NAME_##_name,

typedef enum {
    UCT_CCBUF_FOR_EACH_NAME(UCT_CCBUF_NAME_ENUM)
    UCT_CCBUF_NAME_LAST
} uct_ccbuf_name_t;
/* clang-format on */

/* Sets of names have a bit for each */
#define UCT_CCBUF_NAMES_SRD UCS_BIT(UCT_CCBUF_NAME_srd_ccbuf)
#define UCT_CCBUF_NAMES_OWN \
    (UCT_CCBUF_NAMES_SRD | UCS_BIT(UCT_CCBUF_NAME_rc_ccbuf) | \
     UCS_BIT(UCT_CCBUF_NAME_ud_ccbuf))
#define UCT_CCBUF_NAMES_UD \
    (UCS_BIT(UCT_CCBUF_NAME_ud_ccbuf) | UCS_BIT(UCT_CCBUF_NAME_ud_mlx5) | \
     UCS_BIT(UCT_CCBUF_NAME_ud_verbs))
#define UCT_CCBUF_NAMES_RC \
    (UCS_MASK(UCT_CCBUF_NAME_LAST) & \
     ~(UCT_CCBUF_NAMES_UD | UCT_CCBUF_NAMES_SRD))


typedef struct {
    unsigned accepted; /* The names that UCP lets through */
    unsigned chosen; /* Of those, what we list where we stand in */
    unsigned named; /* Those of our own that it asks for */
    int allows_cma;
    int allows_tcp;
} uct_ccbuf_ucx_tls_t;


/* UCT_CCBUF_NAME_LAST if it is none of them */
uct_ccbuf_name_t uct_ccbuf_ucx_tls_find(const char *name);


/* From now on, see the value that a program gives UCP under a prefix or by
 * ucp_config_modify() */
void uct_ccbuf_ucx_tls_watch(void);


/* That of the UCP configuration that this thread has open, or else the
 * environment's */
uct_ccbuf_ucx_tls_t uct_ccbuf_ucx_tls_read(void);

#endif
