/* SPDX-License-Identifier: BSD-3-Clause */

/* The end of a UCP call that may have returned a request */

#ifndef CCBUF_TEST_REQUEST_H
#define CCBUF_TEST_REQUEST_H

#include "helpers.h"

#include <ucp/api/ucp.h>

namespace ccbuf {

/* `wait` makes progress until its condition holds. The request is freed. */
inline ucs_status_t
finish_request(ucs_status_ptr_t request,
               const std::function<void(const condition &)> &wait)
{
    ucs_status_t status = UCS_PTR_STATUS(request);

    if (UCS_PTR_IS_PTR(request)) {
        wait([&] {
            status = ucp_request_check_status(request);
            return status != UCS_INPROGRESS;
        });
        ucp_request_free(request);
    }

    return status;
}

/* Calls `progress` until the request has ended, which it must do well */
inline void complete_request(ucs_status_ptr_t request,
                             const std::function<void()> &progress, site at)
{
    auto wait = [&](const condition &done) {
        poll_until(
                [&] {
                    progress();
                    return done();
                },
                at);
    };

    require_ok(finish_request(request, wait), at);
}

} // namespace ccbuf

#endif
