/* SPDX-License-Identifier: BSD-3-Clause */

/* When it is preloaded, the last byte of each long put is wrong */

#include <ucp/api/ucp.h>

#include <dlfcn.h>

#define LONG_PUT 100000

ucs_status_ptr_t ucp_put_nbx(ucp_ep_h ep, const void *buffer, size_t count,
                             uint64_t remote_addr, ucp_rkey_h rkey,
                             const ucp_request_param_t *param)
{
    typeof(ucp_put_nbx) *put = dlsym(RTLD_NEXT, "ucp_put_nbx");

    if (count >= LONG_PUT) {
        ((uint8_t *)buffer)[count - 1] ^= 1;
    }

    return put(ep, buffer, count, remote_addr, rkey, param);
}
