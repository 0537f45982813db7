/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A NIC with several planes has a second device for their subnet management
 * interfaces (SMI). It looks like any other to verbs, and carries no traffic.
 */

#ifndef UCT_CCBUF_SMI_H_
#define UCT_CCBUF_SMI_H_

/* 0 as well if the kernel cannot be asked */
int uct_ccbuf_smi_is_device(const char *name);

#endif
