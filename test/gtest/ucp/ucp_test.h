/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The fixture of the UCP suites: two peers, each with its own context and
 * worker, that have the variant's transport and no other.
 */

#ifndef CCBUF_TEST_UCP_TEST_H
#define CCBUF_TEST_UCP_TEST_H

#include <common/test.h>
#include <ucp/api/ucp.h>

namespace ccbuf {

class ucp_test : public test {
protected:
    struct peer {
        ucp_context_h context;
        ucp_worker_h worker;
        ucp_ep_h ep; /* To the other peer */
    };

    /* Mapped by one peer, with the key as the other peer has unpacked it */
    struct region {
        uint8_t *data;
        size_t length;
        ucp_context_h context;
        ucp_mem_h memh;
        ucp_rkey_h rkey;
    };

    static constexpr size_t LARGEST                = MIB + 3;
    static constexpr ucp_request_param_t NO_PARAMS = {};

    /* From empty through each eager protocol to rendezvous */
    static std::vector<size_t> sizes();

    void TearDown() override;
    void
    open(uint64_t features, ucs_thread_mode_t mode = UCS_THREAD_MODE_SINGLE);

    /* One more endpoint from the sender, which the test must close */
    ucp_ep_h connect_again();
    void close_by_force(ucp_ep_h ep) const;

    /* Closes both peers, after which open() may be called again */
    void close();

    void progress() const;
    void wait(ucs_status_ptr_t request, site at = site()) const;
    ucs_status_t outcome(ucs_status_ptr_t request, site at = site()) const;
    void flush(const peer &p, site at = site()) const;

    /* UCP allocates from the module if `address` is null */
    region map(const peer &owner, void *address, size_t length) const;
    static void unmap(const region &r);
    static ucp_rkey_h unpack_key(const region &r, ucp_ep_h ep);

    /* Calls `check` with each of the four pairs of shared and private regions
     */
    void for_each_route(
            const std::function<void(const region &local, const region &remote)>
                    &check) const;

    settings m_config; /* UCP's, for open() */
    ucp_err_handling_mode_t m_error_mode = UCP_ERR_HANDLING_MODE_NONE;
    std::vector<ucs_status_t> m_errors; /* Of all endpoints */
    size_t m_am_alignment = 1;
    settings m_receiver_values; /* Its environment, where that differs */
    peer m_sender   = {};
    peer m_receiver = {};

private:
    void open_peer(peer &p, uint64_t features, ucs_thread_mode_t mode) const;
    ucp_ep_h connect(const peer &from, const peer &to);
};

} // namespace ccbuf

#endif
