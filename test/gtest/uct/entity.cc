/* SPDX-License-Identifier: BSD-3-Clause */

#include "entity.h"

#include <common/nic.h>
#include <ucs/async/async_fwd.h>

namespace ccbuf {

void iface_address::send(const channel &line) const
{
    line.send(device);
    line.send(iface);
}

iface_address iface_address::receive(const channel &line)
{
    return {line.receive(), line.receive()};
}

void endpoint::destroy()
{
    if (handle != nullptr) {
        uct_ep_destroy(std::exchange(handle, nullptr));
    }
}

entity::entity(const variant &v, const settings &config) :
    domain(v), m_variant(v)
{
    require_ok(
            ucs_async_context_create(UCS_ASYNC_MODE_THREAD_SPINLOCK, &m_async));
    require_ok(uct_worker_create(m_async, UCS_THREAD_MODE_SINGLE, &m_worker));
    require_ok(open_iface(config));
}

entity::~entity()
{
    close_iface();
    uct_worker_destroy(m_worker);
    ucs_async_context_destroy(m_async);
}

std::string entity::device_name() const
{
    uct_tl_resource_desc_t *resources;
    std::string name;
    unsigned count;

    require_ok(uct_md_query_tl_resources(md(), &resources, &count));
    for (unsigned i = 0; (i < count) && name.empty(); ++i) {
        if (m_variant.is_listed_as(resources[i].tl_name) &&
            (m_variant.port.empty() ||
             (m_variant.port == resources[i].dev_name))) {
            name = resources[i].dev_name;
        }
    }
    uct_release_tl_resource_list(resources);

    if (name.empty()) {
        abort_test("the domain does not offer " + m_variant.transport);
    }

    return name;
}

ucs_status_t entity::open_iface(const settings &config)
{
    const char *transport     = m_variant.transport.c_str();
    std::string device        = device_name();
    uct_iface_params_t params = {};
    ucs_status_t status       = UCS_OK;
    uct_iface_config_t *iface_config;

    params.field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE |
                        UCT_IFACE_PARAM_FIELD_DEVICE |
                        UCT_IFACE_PARAM_FIELD_ERR_HANDLER |
                        UCT_IFACE_PARAM_FIELD_ERR_HANDLER_ARG;
    params.open_mode            = UCT_IFACE_OPEN_MODE_DEVICE;
    params.mode.device.tl_name  = transport;
    params.mode.device.dev_name = device.c_str();
    params.err_handler          = handle_error;
    params.err_handler_arg      = this;
    if (adjust_params) {
        adjust_params(params);
    }

    require_ok(uct_md_iface_config_read(md(), transport, nullptr, nullptr,
                                        &iface_config));
    for (const auto &[name, value] : config) {
        if (status == UCS_OK) {
            status = uct_config_modify(
                    iface_config, (m_variant.config_prefix() + name).c_str(),
                    value.c_str());
        }
    }

    if (status == UCS_OK) {
        status = uct_iface_open(md(), m_worker, &params, iface_config,
                                &m_iface);
    }

    uct_config_release(iface_config);
    if (status != UCS_OK) {
        return status;
    }

    require_ok(uct_iface_query(m_iface, &m_attr));
    for (unsigned id = 0; id < UCT_AM_ID_MAX; ++id) {
        m_handlers[id] = {this, static_cast<uint8_t>(id)};
        require_ok(uct_iface_set_am_handler(m_iface, id, handle_message,
                                            &m_handlers[id], 0));
    }

    uct_iface_progress_enable(m_iface, UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
    return UCS_OK;
}

void entity::close_iface()
{
    destroy_endpoints();
    if (m_iface != nullptr) {
        uct_iface_close(std::exchange(m_iface, nullptr));
    }
}

void entity::destroy_endpoints()
{
    for (endpoint &ep : m_endpoints) {
        ep.destroy();
    }
}

uct_iface_h entity::iface() const
{
    return m_iface;
}

const uct_iface_attr_t &entity::attr() const
{
    return m_attr;
}

iface_address entity::address() const
{
    iface_address result = {bytes(m_attr.device_addr_len),
                            bytes(m_attr.iface_addr_len)};

    require_ok(uct_iface_get_device_address(
            m_iface,
            reinterpret_cast<uct_device_addr_t *>(result.device.data())));
    require_ok(
            uct_iface_get_address(m_iface, reinterpret_cast<uct_iface_addr_t *>(
                                                   result.iface.data())));
    return result;
}

int entity::event_fd() const
{
    int fd;

    require_ok(uct_iface_event_fd_get(m_iface, &fd));
    return fd;
}

endpoint &entity::connect(const iface_address &peer)
{
    uct_ep_params_t params = {};
    uct_ep_h handle;

    params.field_mask = UCT_EP_PARAM_FIELD_IFACE | UCT_EP_PARAM_FIELD_DEV_ADDR |
                        UCT_EP_PARAM_FIELD_IFACE_ADDR;
    params.iface    = m_iface;
    params.dev_addr = reinterpret_cast<const uct_device_addr_t *>(
            peer.device.data());
    params.iface_addr = reinterpret_cast<const uct_iface_addr_t *>(
            peer.iface.data());
    require_ok(uct_ep_create(&params, &handle));

    wake();
    m_endpoints.push_back({*this, handle, {}});
    return m_endpoints.back();
}

endpoint &entity::connect(const entity &peer)
{
    return connect(peer.address());
}

unsigned entity::progress()
{
    ucs_status_t status;
    unsigned count;

    if (paused || (m_iface == nullptr) || ((++m_turn % slowdown) != 0) ||
        (m_asleep && (sleep_on != 0) && !is_readable(event_fd()))) {
        return 0;
    }

    m_asleep      = false;
    m_in_progress = true;
    count         = uct_worker_progress(m_worker);
    m_in_progress = false;

    if ((count == 0) && (sleep_on != 0)) {
        status   = uct_iface_event_arm(m_iface, sleep_on);
        m_asleep = (status == UCS_OK);
        EXPECT_TRUE(m_asleep || (status == UCS_ERR_BUSY)) << status;
    }

    return count;
}

void entity::wake()
{
    m_asleep = false;
}

ucs_status_t
entity::handle_message(void *arg, void *data, size_t length, unsigned flags)
{
    auto [self, id]   = *static_cast<handler_arg *>(arg);
    const auto *start = static_cast<const uint8_t *>(data);

    EXPECT_TRUE(self->m_in_progress) << "a handler ran outside progress";
    EXPECT_FALSE((length > 0) && nic::is_shared(data, length))
            << "a handler was given shared memory";

    self->inbox.push_back({id, bytes(start, start + length)});
    if (self->on_message) {
        self->on_message(self->inbox.back());
        EXPECT_TRUE(same_bytes(self->inbox.back().data, data, length))
                << "a message changed while its handler ran";
    }

    return UCS_OK;
}

ucs_status_t entity::handle_error(void *arg, uct_ep_h ep, ucs_status_t status)
{
    auto *self = static_cast<entity *>(arg);

    EXPECT_TRUE(self->m_in_progress) << "an error came outside progress";
    for (endpoint &candidate : self->m_endpoints) {
        if (candidate.handle == ep) {
            candidate.errors.push_back(status);
            return UCS_OK;
        }
    }

    ADD_FAILURE() << "an error was reported on an unknown endpoint";
    return UCS_OK;
}

} // namespace ccbuf
