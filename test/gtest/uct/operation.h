/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Any UCT send operation as a value, so that one test can retry it, queue it as
 * pending, or run it on every route. It follows its own completion, and fails
 * the test if that is signalled twice or without cause.
 */

#ifndef CCBUF_TEST_OPERATION_H
#define CCBUF_TEST_OPERATION_H

#include "entity.h"

namespace ccbuf {

enum class method {
    SHORT,
    SHORT_IOV,
    BCOPY,
    ZCOPY
};

std::string to_string(method how);

using span_list = std::vector<span>;

class operation {
public:
    /* SHORT takes its 64-bit header from the first bytes of the payload */
    static operation am(method how, const span_list &payload, uint8_t id = 0,
                        const span &zcopy_header = {});
    static operation
    put(method how, const span_list &local, const span &remote);
    static operation
    get(method how, const span_list &local, const span &remote);

    /* The length of `word`, 4 or 8, is the operation's width */
    static operation
    atomic_post(uct_atomic_op_t opcode, const span &word, uint64_t value);
    static operation atomic_fetch(uct_atomic_op_t opcode, const span &word,
                                  uint64_t value, uint64_t compare = 0);

    static operation ep_flush(unsigned flags = UCT_FLUSH_FLAG_LOCAL);
    static operation iface_flush();
    static operation ep_fence();
    static operation iface_fence();

    /* Pass UCT a null completion; done() then never becomes true by itself */
    operation without_completion() const;

    /* One call into UCT. The object must not move once this has succeeded. */
    ucs_status_t start(endpoint &ep);

    bool done() const;
    ucs_status_t status() const;
    uint64_t fetched() const;
    void check_completion_count() const;

    /* Runs on success or failure, from the completion or else from start() */
    std::function<void()> on_done;

    /* Runs inside the unpack callback of a buffered get */
    std::function<void()> on_unpack;

private:
    struct completion {
        uct_completion_t super;
        operation *owner;
    };

    using sender = ucs_status_t (operation::*)(uct_ep_h, uct_completion_t *);

    explicit operation(sender send);
    static operation transfer(sender send, method how, const span_list &local,
                              const span &remote);
    static size_t pack(void *destination, void *arg);
    static void unpack(void *arg, const void *data, size_t length);
    static void complete(uct_completion_t *comp);

    ucs_status_t send_am(uct_ep_h ep, uct_completion_t *comp);
    ucs_status_t send_put(uct_ep_h ep, uct_completion_t *comp);
    ucs_status_t send_get(uct_ep_h ep, uct_completion_t *comp);
    ucs_status_t send_atomic_post(uct_ep_h ep, uct_completion_t *comp);
    ucs_status_t send_atomic_fetch(uct_ep_h ep, uct_completion_t *comp);
    ucs_status_t send_ep_flush(uct_ep_h ep, uct_completion_t *comp);
    ucs_status_t send_iface_flush(uct_ep_h ep, uct_completion_t *comp);
    ucs_status_t send_ep_fence(uct_ep_h ep, uct_completion_t *comp);
    ucs_status_t send_iface_fence(uct_ep_h ep, uct_completion_t *comp);
    ucs_status_t bcopy_status(ssize_t result) const;
    std::vector<uct_iov_t> iov() const;

    sender m_send;
    method m_method = method::ZCOPY;
    span_list m_local;
    span m_remote;
    span m_header;
    uint8_t m_id             = 0;
    unsigned m_flags         = 0;
    uct_atomic_op_t m_opcode = UCT_ATOMIC_OP_ADD;
    uint64_t m_value         = 0;
    uint64_t m_compare       = 0;
    uint64_t m_result64      = 0;
    uint32_t m_result32[2]   = {}; /* The second is a guard */
    bool m_wants_completion  = true;
    completion m_completion  = {};
    ucs_status_t m_status    = UCS_ERR_NO_RESOURCE;
    int m_completions        = 0;
};

} // namespace ccbuf

#endif
