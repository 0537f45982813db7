/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The transport through which UCP copies to and from the mock GPU. It offers
 * what UCX's cuda_copy does: short puts and gets that are done on return, and
 * zero-copy ones that are done in a later progress call.
 */

#ifndef MOCKGPU_IFACE_H_
#define MOCKGPU_IFACE_H_

#include <uct/ib/ccbuf/abi/abi.h>

extern uct_ccbuf_abi_tl_t uct_mockgpu_tl;

#endif
