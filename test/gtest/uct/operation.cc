/* SPDX-License-Identifier: BSD-3-Clause */

#include "operation.h"

#include <common/nic.h>

#include <cstring>

namespace ccbuf {

std::string to_string(method how)
{
    static const char *const names[] = {"short", "short_iov", "bcopy", "zcopy"};

    return names[static_cast<int>(how)];
}

operation::operation(sender send) : m_send(send)
{
}

operation operation::transfer(sender send, method how, const span_list &local,
                              const span &remote)
{
    operation op(send);

    op.m_method = how;
    op.m_local  = local;
    op.m_remote = remote;
    return op;
}

operation operation::am(method how, const span_list &payload, uint8_t id,
                        const span &zcopy_header)
{
    operation op = transfer(&operation::send_am, how, payload, {});

    op.m_id     = id;
    op.m_header = zcopy_header;
    return op;
}

operation operation::put(method how, const span_list &local, const span &remote)
{
    return transfer(&operation::send_put, how, local, remote);
}

operation operation::get(method how, const span_list &local, const span &remote)
{
    return transfer(&operation::send_get, how, local, remote);
}

operation
operation::atomic_post(uct_atomic_op_t opcode, const span &word, uint64_t value)
{
    operation op = atomic_fetch(opcode, word, value);

    op.m_send = &operation::send_atomic_post;
    return op;
}

operation operation::atomic_fetch(uct_atomic_op_t opcode, const span &word,
                                  uint64_t value, uint64_t compare)
{
    operation op(&operation::send_atomic_fetch);

    op.m_opcode  = opcode;
    op.m_remote  = word;
    op.m_value   = value;
    op.m_compare = compare;
    return op;
}

operation operation::ep_flush(unsigned flags)
{
    operation op(&operation::send_ep_flush);

    op.m_flags = flags;
    return op;
}

operation operation::iface_flush()
{
    return operation(&operation::send_iface_flush);
}

operation operation::ep_fence()
{
    return operation(&operation::send_ep_fence);
}

operation operation::iface_fence()
{
    return operation(&operation::send_iface_fence);
}

operation operation::without_completion() const
{
    operation op = *this;

    op.m_wants_completion = false;
    return op;
}

ucs_status_t operation::start(endpoint &ep)
{
    m_completion  = {{complete, 1, UCS_OK}, this};
    m_completions = 0;
    m_status      = (this->*m_send)(ep.handle, m_wants_completion ?
                                                       &m_completion.super :
                                                       nullptr);
    ep.owner.wake();

    if (done() && on_done) {
        on_done();
    }

    return m_status;
}

bool operation::done() const
{
    return (m_status != UCS_INPROGRESS) && (m_status != UCS_ERR_NO_RESOURCE);
}

ucs_status_t operation::status() const
{
    return m_status;
}

uint64_t operation::fetched() const
{
    EXPECT_EQ(0U, m_result32[1]) << "a 32-bit result was written as 64 bits";
    return (m_remote.length == sizeof(uint64_t)) ? m_result64 : m_result32[0];
}

/* A second signal makes the counter negative, and calls nothing */
void operation::check_completion_count() const
{
    if (m_completion.owner != nullptr) {
        EXPECT_EQ(1 - m_completions, m_completion.super.count);
    }
}

void operation::complete(uct_completion_t *comp)
{
    operation *op = reinterpret_cast<completion *>(comp)->owner;

    EXPECT_EQ(UCS_INPROGRESS, op->m_status)
            << "completion of an operation that is not in progress";
    ++op->m_completions;
    op->m_status = comp->status;

    if (op->on_done) {
        op->on_done();
    }
}

size_t operation::pack(void *destination, void *arg)
{
    const span &source = static_cast<operation *>(arg)->m_local[0];

    memcpy(destination, source.data, source.length);
    return source.length;
}

void operation::unpack(void *arg, const void *data, size_t length)
{
    const auto *op          = static_cast<operation *>(arg);
    const span &destination = op->m_local[0];

    ASSERT_EQ(destination.length, length);
    if (length > 0) {
        EXPECT_FALSE(nic::is_shared(data, length))
                << "an unpack callback was given shared memory";
        memcpy(destination.data, data, length);
    }

    if (op->on_unpack) {
        op->on_unpack();
    }
}

ucs_status_t operation::bcopy_status(ssize_t result) const
{
    if (result < 0) {
        return static_cast<ucs_status_t>(result);
    }

    EXPECT_EQ(m_local[0].length, static_cast<size_t>(result));
    return UCS_OK;
}

/* A temporary at each call, so that ASan sees a transport that keeps it */
std::vector<uct_iov_t> operation::iov() const
{
    std::vector<uct_iov_t> result(m_local.size());

    for (size_t i = 0; i < result.size(); ++i) {
        result[i] = {m_local[i].data, m_local[i].length, m_local[i].memh, 0, 1};
    }

    return result;
}

ucs_status_t operation::send_am(uct_ep_h ep, uct_completion_t *comp)
{
    uint64_t header;

    switch (m_method) {
    case method::SHORT:
        memcpy(&header, m_local[0].data, sizeof(header));
        return uct_ep_am_short(ep, m_id, header,
                               m_local[0].data + sizeof(header),
                               m_local[0].length - sizeof(header));
    case method::SHORT_IOV:
        return uct_ep_am_short_iov(ep, m_id, iov().data(), m_local.size());
    case method::BCOPY:
        return bcopy_status(uct_ep_am_bcopy(ep, m_id, pack, this, 0));
    default:
        return uct_ep_am_zcopy(ep, m_id, m_header.read().data(),
                               m_header.length, iov().data(), m_local.size(), 0,
                               comp);
    }
}

ucs_status_t operation::send_put(uct_ep_h ep, uct_completion_t *comp)
{
    switch (m_method) {
    case method::SHORT:
        return uct_ep_put_short(ep, m_local[0].data, m_local[0].length,
                                m_remote.address(), m_remote.rkey);
    case method::BCOPY:
        return bcopy_status(uct_ep_put_bcopy(ep, pack, this, m_remote.address(),
                                             m_remote.rkey));
    default:
        return uct_ep_put_zcopy(ep, iov().data(), m_local.size(),
                                m_remote.address(), m_remote.rkey, comp);
    }
}

ucs_status_t operation::send_get(uct_ep_h ep, uct_completion_t *comp)
{
    switch (m_method) {
    case method::SHORT:
        return uct_ep_get_short(ep, m_local[0].data, m_local[0].length,
                                m_remote.address(), m_remote.rkey);
    case method::BCOPY:
        return uct_ep_get_bcopy(ep, unpack, this, m_local[0].length,
                                m_remote.address(), m_remote.rkey, comp);
    default:
        return uct_ep_get_zcopy(ep, iov().data(), m_local.size(),
                                m_remote.address(), m_remote.rkey, comp);
    }
}

ucs_status_t operation::send_atomic_post(uct_ep_h ep, uct_completion_t *comp)
{
    if (m_remote.length == sizeof(uint64_t)) {
        return uct_ep_atomic64_post(ep, m_opcode, m_value, m_remote.address(),
                                    m_remote.rkey);
    }

    return uct_ep_atomic32_post(ep, m_opcode, m_value, m_remote.address(),
                                m_remote.rkey);
}

ucs_status_t operation::send_atomic_fetch(uct_ep_h ep, uct_completion_t *comp)
{
    uint64_t address = m_remote.address();
    uct_rkey_t rkey  = m_remote.rkey;
    bool wide        = m_remote.length == sizeof(uint64_t);

    if (m_opcode == UCT_ATOMIC_OP_CSWAP) {
        return wide ? uct_ep_atomic_cswap64(ep, m_compare, m_value, address,
                                            rkey, &m_result64, comp) :
                      uct_ep_atomic_cswap32(ep, m_compare, m_value, address,
                                            rkey, m_result32, comp);
    }

    return wide ? uct_ep_atomic64_fetch(ep, m_opcode, m_value, &m_result64,
                                        address, rkey, comp) :
                  uct_ep_atomic32_fetch(ep, m_opcode, m_value, m_result32,
                                        address, rkey, comp);
}

ucs_status_t operation::send_ep_flush(uct_ep_h ep, uct_completion_t *comp)
{
    return uct_ep_flush(ep, m_flags, comp);
}

ucs_status_t operation::send_iface_flush(uct_ep_h ep, uct_completion_t *comp)
{
    return uct_iface_flush(ep->iface, m_flags, comp);
}

ucs_status_t operation::send_ep_fence(uct_ep_h ep, uct_completion_t *comp)
{
    return uct_ep_fence(ep, m_flags);
}

ucs_status_t operation::send_iface_fence(uct_ep_h ep, uct_completion_t *comp)
{
    return uct_iface_fence(ep->iface, m_flags);
}

} // namespace ccbuf
