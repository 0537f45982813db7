/* SPDX-License-Identifier: BSD-3-Clause */

/* How active messages reach UCP: aligned as asked, and at the length that the
 * sender's settings allow */

#include "ucp_test.h"

#include <cstring>

namespace ccbuf {

class test_ucp_delivery : public ucp_test {
protected:
    void receive_active_messages()
    {
        ucp_am_handler_param_t params = {};

        params.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID |
                            UCP_AM_HANDLER_PARAM_FIELD_CB |
                            UCP_AM_HANDLER_PARAM_FIELD_ARG;
        params.arg = this;
        params.cb  = [](void *arg, const void *, size_t, void *data,
                       size_t length, const ucp_am_recv_param_t *) {
            auto *self  = static_cast<test_ucp_delivery *>(arg);
            auto *first = static_cast<uint8_t *>(data);

            EXPECT_EQ(0U,
                       reinterpret_cast<uintptr_t>(data) % self->m_am_alignment);
            self->m_received.emplace_back(first, first + length);
            return UCS_OK;
        };
        require_ok(ucp_worker_set_am_recv_handler(m_receiver.worker, &params));
    }

    void check_active_messages()
    {
        ucp_request_param_t eager = {};

        eager.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
        eager.flags        = UCP_AM_SEND_FLAG_EAGER;
        receive_active_messages();
        for (size_t length : {1, 100, 3000, 8000, 50000}) {
            bytes data = m_random.make_bytes(length);

            m_received.clear();
            wait(ucp_am_send_nbx(m_sender.ep, 0, nullptr, 0, data.data(),
                                 length, &eager));
            poll_until([&] {
                progress();
                return !m_received.empty();
            });
            EXPECT_TRUE(same_bytes(data, m_received[0]));
        }
    }

    std::vector<bytes> m_received;
};

TEST_P(test_ucp_delivery, active_messages_have_the_workers_alignment)
{
    for (size_t alignment : {16, 64, 4096}) {
        m_am_alignment = alignment;
        open(UCP_FEATURE_AM);
        check_active_messages();
        close();
    }
}

/* Unexpected messages are what UCP copies into buffers of its own SEG_SIZE */
TEST_P(test_ucp_delivery, a_sender_may_have_a_larger_segment_size)
{
    m_config          = {{"RNDV_THRESH", "inf"}};
    m_receiver_values = {{"UCX_CCBUF_SEG_SIZE", "256"}};
    open(UCP_FEATURE_TAG | UCP_FEATURE_AM | UCP_FEATURE_STREAM);
    check_active_messages();

    for (size_t length : {300, 8000, 50000}) {
        std::vector<bytes> sent;
        bytes received(length);
        size_t count;

        for (unsigned i = 0; i < 20; ++i) {
            sent.push_back(m_random.make_bytes(length));
            wait(ucp_tag_send_nbx(m_sender.ep, sent[i].data(), length, i,
                                  &NO_PARAMS));
            wait(ucp_stream_send_nbx(m_sender.ep, sent[i].data(), length,
                                     &NO_PARAMS));
        }

        ucp_request_param_t whole = {};
        whole.op_attr_mask        = UCP_OP_ATTR_FIELD_FLAGS;
        whole.flags               = UCP_STREAM_RECV_FLAG_WAITALL;
        flush(m_sender);
        for (unsigned i = 0; i < sent.size(); ++i) {
            wait(ucp_tag_recv_nbx(m_receiver.worker, received.data(), length, i,
                                  UINT64_MAX, &NO_PARAMS));
            EXPECT_TRUE(same_bytes(sent[i], received));
            m_random.fill(received.data(), length);
            wait(ucp_stream_recv_nbx(m_receiver.ep, received.data(), length,
                                     &count, &whole));
            EXPECT_TRUE(same_bytes(sent[i], received));
        }
    }
}

CCBUF_INSTANTIATE_ON(test_ucp_delivery, mode_variants());

} // namespace ccbuf
