/* SPDX-License-Identifier: BSD-3-Clause */

#include "ucp_test.h"

#include <common/request.h>
#include <sched.h>

namespace ccbuf {

constexpr const char *BACKEND_VARIABLE = "UCX_CCBUF_BACKEND";

std::vector<size_t> ucp_test::sizes()
{
    return {0,
            1,
            100,
            2 * KIB,
            9 * KIB,
            70 * KIB,
            GetParam().is_exhaustive() ? LARGEST : ((300 * KIB) + 3)};
}

void ucp_test::open_peer(peer &p, uint64_t features,
                         ucs_thread_mode_t mode) const
{
    ucp_worker_params_t worker_params = {};
    ucp_params_t params               = {};
    ucp_config_t *config;

    params.field_mask        = UCP_PARAM_FIELD_FEATURES;
    params.features          = features;
    worker_params.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE |
                               UCP_WORKER_PARAM_FIELD_AM_ALIGNMENT;
    worker_params.am_alignment = m_am_alignment;
    worker_params.thread_mode  = mode;

    require_ok(ucp_config_read(nullptr, nullptr, &config));
    require_ok(ucp_config_modify(config, "TLS", GetParam().transport.c_str()));
    require_ok(ucp_config_modify(config, "ALLOC_PRIO", "md:ccbuf,heap"));
    for (const auto &[name, value] : m_config) {
        require_ok(ucp_config_modify(config, name.c_str(), value.c_str()));
    }
    ucs_status_t status = ucp_init(&params, config, &p.context);
    ucp_config_release(config);

    require_ok(status);
    require_ok(ucp_worker_create(p.context, &worker_params, &p.worker));
}

ucp_ep_h ucp_test::connect(const peer &from, const peer &to)
{
    ucp_ep_params_t params = {};
    ucp_worker_attr_t attr = {};
    ucp_ep_h ep;

    attr.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS;
    require_ok(ucp_worker_query(to.worker, &attr));

    params.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS;
    params.address    = attr.address;
    if (m_error_mode != UCP_ERR_HANDLING_MODE_NONE) {
        params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                             UCP_EP_PARAM_FIELD_ERR_HANDLER;
        params.err_mode        = m_error_mode;
        params.err_handler.arg = &m_errors;
        params.err_handler.cb = [](void *errors, ucp_ep_h, ucs_status_t error) {
            static_cast<std::vector<ucs_status_t> *>(errors)->push_back(error);
        };
    }

    ucs_status_t status = ucp_ep_create(from.worker, &params, &ep);
    ucp_worker_release_address(to.worker, attr.address);
    require_ok(status);
    return ep;
}

ucp_ep_h ucp_test::connect_again()
{
    return connect(m_sender, m_receiver);
}

void ucp_test::close_by_force(ucp_ep_h ep) const
{
    ucp_request_param_t params = {};

    params.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
    params.flags        = UCP_EP_CLOSE_FLAG_FORCE;
    wait(ucp_ep_close_nbx(ep, &params));
}

void ucp_test::open(uint64_t features, ucs_thread_mode_t mode)
{
    /* ucp_config_modify() knows no setting of a module that is not loaded yet
     */
    setenv(BACKEND_VARIABLE, GetParam().backend.c_str(), 1);
    open_peer(m_sender, features, mode);
    const scoped_environment environment(m_receiver_values);
    open_peer(m_receiver, features, mode);
    m_sender.ep   = connect(m_sender, m_receiver);
    m_receiver.ep = connect(m_receiver, m_sender);
}

void ucp_test::TearDown()
{
    unsetenv(BACKEND_VARIABLE);
    close();
}

void ucp_test::close()
{
    /* After a failure, requests may point at buffers that are gone */
    for (const peer &p : {m_sender, m_receiver}) {
        if ((p.ep != nullptr) && !HasFailure()) {
            wait(ucp_ep_close_nbx(p.ep, &NO_PARAMS));
        }
    }

    for (const peer &p : {m_sender, m_receiver}) {
        if (p.worker != nullptr) {
            ucp_worker_destroy(p.worker);
        }
        if (p.context != nullptr) {
            ucp_cleanup(p.context);
        }
    }

    m_sender   = {};
    m_receiver = {};
}

void ucp_test::progress() const
{
    if (ucp_worker_progress(m_sender.worker) +
                ucp_worker_progress(m_receiver.worker) ==
        0) {
        sched_yield();
    }
}

void ucp_test::wait(ucs_status_ptr_t request, site at) const
{
    complete_request(request, [this] { progress(); }, at);
}

ucs_status_t ucp_test::outcome(ucs_status_ptr_t request, site at) const
{
    return finish_request(request, [&](const condition &done) {
        poll_until(
                [&] {
                    progress();
                    return done();
                },
                at);
    });
}

void ucp_test::flush(const peer &p, site at) const
{
    wait(ucp_ep_flush_nbx(p.ep, &NO_PARAMS), at);
}

ucp_test::region
ucp_test::map(const peer &owner, void *address, size_t length) const
{
    const peer &other = (&owner == &m_sender) ? m_receiver : m_sender;
    region r          = {nullptr, length, owner.context, nullptr, nullptr};
    ucp_mem_map_params_t params = {};
    ucp_mem_attr_t attr         = {};

    params.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                        UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                        UCP_MEM_MAP_PARAM_FIELD_FLAGS;
    params.address = address;
    params.length  = length;
    params.flags   = (address == nullptr) ? UCP_MEM_MAP_ALLOCATE : 0;
    require_ok(ucp_mem_map(r.context, &params, &r.memh));

    attr.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS;
    require_ok(ucp_mem_query(r.memh, &attr));
    r.data = static_cast<uint8_t *>((address == nullptr) ? attr.address :
                                                           address);
    EXPECT_EQ((address == nullptr) && nic::tracks_shared_memory() &&
                      !GetParam().is_sealed(),
              nic::is_shared(r.data, length));

    r.rkey = unpack_key(r, other.ep);
    return r;
}

ucp_rkey_h ucp_test::unpack_key(const region &r, ucp_ep_h ep)
{
    size_t packed_size;
    ucp_rkey_h rkey;
    void *packed;

    require_ok(ucp_rkey_pack(r.context, r.memh, &packed, &packed_size));
    require_ok(ucp_ep_rkey_unpack(ep, packed, &rkey));
    ucp_rkey_buffer_release(packed);
    return rkey;
}

void ucp_test::unmap(const region &r)
{
    ucp_rkey_destroy(r.rkey);
    require_ok(ucp_mem_unmap(r.context, r.memh));
}

void ucp_test::for_each_route(
        const std::function<void(const region &, const region &)> &check) const
{
    bytes here(LARGEST), there(LARGEST);

    for (uint8_t *local_address :
         {here.data(), static_cast<uint8_t *>(nullptr)}) {
        for (uint8_t *remote_address :
             {there.data(), static_cast<uint8_t *>(nullptr)}) {
            SCOPED_TRACE(testing::Message()
                         << "local shared: " << (local_address == nullptr)
                         << ", remote shared: " << (remote_address == nullptr));
            region local  = map(m_sender, local_address, LARGEST);
            region remote = map(m_receiver, remote_address, LARGEST);

            check(local, remote);
            flush(m_sender);
            unmap(local);
            unmap(remote);
        }
    }
}

} // namespace ccbuf
