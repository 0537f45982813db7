/* SPDX-License-Identifier: BSD-3-Clause */

#include "crowd.h"

#include <sched.h>
#include <survival/conditions.h>
#include <unistd.h>

namespace ccbuf {

namespace {

constexpr ucp_request_param_t NO_PARAMS = {};

bytes copy_of(const void *data, size_t length)
{
    const auto *start = static_cast<const uint8_t *>(data);

    return {start, start + length};
}

} // namespace

void contact::send(const channel &line) const
{
    line.send(address);
    line.send(key);
    send_word(line, memory);
}

contact contact::receive(const channel &line)
{
    return {line.receive(), line.receive(), receive_word(line)};
}

ucs_status_ptr_t connection::send(const bytes &data, ucp_tag_t tag) const
{
    return ucp_tag_send_nbx(ep, data.data(), data.size(), tag, &NO_PARAMS);
}

ucs_status_ptr_t connection::put(const bytes &data, size_t offset) const
{
    return ucp_put_nbx(ep, data.data(), data.size(), memory + offset, key,
                       &NO_PARAMS);
}

ucs_status_ptr_t connection::get(bytes &data, size_t offset) const
{
    return ucp_get_nbx(ep, data.data(), data.size(), memory + offset, key,
                       &NO_PARAMS);
}

ucs_status_ptr_t connection::flush() const
{
    return ucp_ep_flush_nbx(ep, &NO_PARAMS);
}

ucs_status_ptr_t receive(ucp_worker_h worker, bytes &data, ucp_tag_t tag)
{
    return ucp_tag_recv_nbx(worker, data.data(), data.size(), tag, UINT64_MAX,
                            &NO_PARAMS);
}

bool has_ended(ucs_status_ptr_t &request, site at)
{
    ucs_status_t status = UCS_PTR_STATUS(request);

    if (UCS_PTR_IS_PTR(request)) {
        status = ucp_request_check_status(request);
        if (status == UCS_INPROGRESS) {
            return false;
        }
        ucp_request_free(std::exchange(request, nullptr));
    }

    require_ok(status, at);
    return true;
}

crowd::crowd(const variant &v, size_t count, size_t memory_size,
             const settings &environment) : workers(count), memory(memory_size)
{
    const scoped_environment transport(settings{{"UCX_TLS", v.transport}}),
            others(environment);
    const ucp_worker_params_t worker_params = {};
    ucp_mem_map_params_t map                = {};
    ucp_params_t params                     = {};

    params.field_mask = UCP_PARAM_FIELD_FEATURES;
    params.features   = UCP_FEATURE_TAG | UCP_FEATURE_RMA;
    require_ok(ucp_init(&params, nullptr, &m_context));

    for (ucp_worker_h &worker : workers) {
        require_ok(ucp_worker_create(m_context, &worker_params, &worker));
    }

    map.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                     UCP_MEM_MAP_PARAM_FIELD_LENGTH;
    map.address = memory.data();
    map.length  = memory.size();
    require_ok(ucp_mem_map(m_context, &map, &m_memh));
}

crowd::~crowd()
{
    for (const connection &c : m_connections) {
        ucp_rkey_destroy(c.key);
    }

    for (ucp_worker_h worker : workers) {
        ucp_worker_destroy(worker);
    }

    ucp_mem_unmap(m_context, m_memh);
    ucp_cleanup(m_context);
}

contact crowd::contact_of(size_t worker) const
{
    ucp_worker_attr_t attr = {};
    size_t key_size;
    void *key;

    attr.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS;
    require_ok(ucp_worker_query(workers[worker], &attr));
    require_ok(ucp_rkey_pack(m_context, m_memh, &key, &key_size));

    contact result = {copy_of(attr.address, attr.address_length),
                      copy_of(key, key_size),
                      reinterpret_cast<uintptr_t>(memory.data())};
    ucp_worker_release_address(workers[worker], attr.address);
    ucp_rkey_buffer_release(key);
    return result;
}

connection &crowd::connect(size_t worker, const contact &peer)
{
    connection made        = {workers[worker], nullptr, nullptr, peer.memory};
    ucp_ep_params_t params = {};

    params.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS;
    params.address    = reinterpret_cast<const ucp_address_t *>(
            peer.address.data());
    require_ok(ucp_ep_create(made.worker, &params, &made.ep));
    require_ok(ucp_ep_rkey_unpack(made.ep, peer.key.data(), &made.key));
    return m_connections.emplace_back(made);
}

unsigned crowd::progress() const
{
    unsigned count = 0;

    for (ucp_worker_h worker : workers) {
        count += ucp_worker_progress(worker);
    }

    return count;
}

crowd &crowd_test::add_crowd(size_t count, size_t memory_size,
                             const settings &environment)
{
    return m_crowds.emplace_back(GetParam(), count, memory_size, environment);
}

void crowd_test::progress()
{
    unsigned count = 0;

    for (const crowd &c : m_crowds) {
        count += c.progress();
    }

    /* Other processes need the cores */
    m_idle_turns = (count == 0) ? (m_idle_turns + 1) : 0;
    if (m_idle_turns > 8) {
        usleep(std::min(m_idle_turns * 10, 5000U));
    } else if (count == 0) {
        sched_yield();
    }
}

void crowd_test::wait_until(const condition &done, site at)
{
    m_idle_turns = 0;
    poll_until(
            [&] {
                if (done()) {
                    return true;
                }
                progress();
                return false;
            },
            at);
}

void crowd_test::wait(ucs_status_ptr_t request, site at)
{
    wait_until([&] { return has_ended(request, at); }, at);
}

void crowd_test::await(const channel &line)
{
    while (!is_readable(line.fd)) {
        progress();
    }

    line.receive();
}

void crowd_test::check_put_and_get(const connection &to, size_t length,
                                   size_t offset)
{
    const bytes data = m_random.make_bytes(length);
    bytes back(length);

    wait(to.put(data, offset));
    wait(to.flush());
    wait(to.get(back, offset));
    EXPECT_TRUE(same_bytes(data, back));
}

} // namespace ccbuf
