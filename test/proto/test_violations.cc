/* SPDX-License-Identifier: BSD-3-Clause */

/* Frames that break a rule. Each must fail the link, and say which rule. */

#include "fixture.h"

namespace ccbuf {

namespace {

constexpr const char *WRONG_STATE = "a lease or credit in the wrong state";
constexpr const char *NO_FIT      = "a reply that does not fit its request";
constexpr const char *NO_MESSAGE  = "a part of no active message";
constexpr const char *BAD_REQUEST = "a malformed request";

bytes operator+(bytes first, const bytes &second)
{
    first.insert(first.end(), second.begin(), second.end());
    return first;
}

template <typename T> bytes raw(const T &value)
{
    auto *start = reinterpret_cast<const uint8_t *>(&value);

    return bytes(start, start + sizeof(value));
}

bytes frame(uint8_t type, uint8_t arg = 0, const bytes &body = {})
{
    return raw(uct_ccbuf_frame_hdr_t{type, arg, uint16_t(body.size()), 16}) +
           body;
}

bytes part(uint64_t total, uint64_t offset, size_t length, uint8_t id = 0)
{
    return frame(UCT_CCBUF_FRAME_AM_PART, id,
                 raw(total) + raw(offset) + bytes(length));
}

bytes reply(uint32_t count, size_t length, uint8_t arg = 0)
{
    return frame(UCT_CCBUF_FRAME_REPLY, arg, raw(count) + bytes(length));
}

bytes lease(uint32_t returned, uint32_t wanted)
{
    return frame(UCT_CCBUF_FRAME_LEASE, 0, raw(returned) + raw(wanted));
}

bytes grant(uint32_t slot)
{
    return frame(UCT_CCBUF_FRAME_GRANT, 0,
                 raw(uct_ccbuf_frame_grant_t{slot, 0, 0}));
}

bytes request(uint8_t type, const bytes &rest, uint8_t arg = 0)
{
    return frame(type, arg, bytes(sizeof(uct_ccbuf_frame_place_t)) + rest);
}

bytes chunk(uint32_t slot, uint32_t length)
{
    return request(UCT_CCBUF_FRAME_PUT_CHUNK,
                   raw(uct_ccbuf_frame_chunk_t{slot, length}));
}

bytes gpu_put(uint32_t left, size_t length, uint8_t arg = 0)
{
    return request(UCT_CCBUF_FRAME_GPU_PUT, raw(left) + bytes(length), arg);
}

} // namespace

class test_violations : public proto_test {
protected:
    /* The victim has an endpoint to a peer that is stopped */
    void start()
    {
        m_victim           = &add_party();
        m_peer             = &add_party();
        m_ep               = connect(*m_victim, *m_peer);
        m_peer->is_stopped = true;
    }

    completion &start_get(size_t length)
    {
        return get(m_ep, add_region(*m_victim, length),
                   add_region(*m_peer, length));
    }

    void accept(const bytes &packet)
    {
        node_inject(m_victim->node, m_peer->node, packet.data(), packet.size());
        settle();
        EXPECT_EQ(1u, m_victim->stats().links);
    }

    void expect_failure(const char *rule, site at = site())
    {
        EXPECT_EQ(UCS_ERR_IO_ERROR, take_error(*m_victim, m_ep, at));
        m_log.expect(std::string("violation: ") + rule, at);
        EXPECT_EQ(0u, m_victim->stats().links);
        EXPECT_EQ(0u, m_victim->stats().buffers_taken);
        node_fail_link(m_peer->node, m_victim->node);
    }

    void refuse(const bytes &packet, const char *rule, site at = site())
    {
        node_inject(m_victim->node, m_peer->node, packet.data(), packet.size());
        expect_failure(rule, at);
    }

    /* Each on a link of its own, after the set-up */
    void refuse_each(
            const std::vector<bytes> &packets, const char *rule,
            const std::function<void()> &set_up = [] {}, site at = site())
    {
        for (const bytes &packet : packets) {
            SCOPED_TRACE(&packet - packets.data());
            start();
            set_up();
            refuse(packet, rule, at);
            EXPECT_TRUE(m_victim->messages.empty());
        }
    }

    party *m_victim, *m_peer;
    uct_ep_h m_ep;
};

TEST_P(test_violations, malformed_frames)
{
    bytes cut = frame(UCT_CCBUF_FRAME_AM, 0, bytes(8));

    cut.pop_back();
    refuse_each({bytes(7, 0xff), cut, frame(UCT_CCBUF_FRAME_LAST),
                 frame(UCT_CCBUF_FRAME_REPLY),
                 frame(UCT_CCBUF_FRAME_CREDIT, 0, bytes(1)),
                 frame(UCT_CCBUF_FRAME_CREDIT) + bytes(1)},
                "a malformed frame");
}

TEST_P(test_violations, nothing_after_one_is_acted_on)
{
    refuse_each({grant(0) + frame(UCT_CCBUF_FRAME_AM)}, WRONG_STATE);
}

TEST_P(test_violations, credit_frames)
{
    refuse_each({frame(UCT_CCBUF_FRAME_RECALL, 0, raw(0u)),
                 frame(UCT_CCBUF_FRAME_RETURN, 0, raw(0u))},
                WRONG_STATE);
}

TEST_P(test_violations, a_return_of_more_than_was_given)
{
    m_config.am_backlog = 256;
    start();

    /* The peer takes all credit, and falls idle while another needs some */
    for (unsigned i = 0; i < 200; ++i) {
        accept(frame(UCT_CCBUF_FRAME_AM, 0, bytes(500)));
    }

    uct_ep_h busy = connect(add_party(), *m_victim);
    for (unsigned i = 0; i < 200; ++i) {
        send(busy, bytes(900));
        pass_time(2);
    }

    destroy_ep(busy);
    settle();
    ASSERT_EQ(1u, m_victim->stats().frames[UCT_CCBUF_FRAME_RECALL]);
    refuse(frame(UCT_CCBUF_FRAME_RETURN, 0, raw(1000u)), WRONG_STATE);
}

TEST_P(test_violations, messages)
{
    refuse_each({frame(UCT_CCBUF_FRAME_AM, UCT_AM_ID_MAX),
                 part(8, 0, 8, UCT_AM_ID_MAX)},
                "an active message's id or credit");
    refuse_each({part(UCT_CCBUF_MAX_AM + 1, 0, 8), part(1ul << 32, 0, 0)},
                "an active message's length");
    refuse_each({part(16, 8, 8), part(4, 0, 8)}, NO_MESSAGE);
    refuse_each({part(16, 8, 8, 1), part(17, 8, 8), part(16, 7, 8),
                 part(16, 8, 9), frame(UCT_CCBUF_FRAME_AM, 0, bytes(16))},
                NO_MESSAGE, [this] { accept(part(16, 0, 8)); });
}

TEST_P(test_violations, a_message_without_credit)
{
    m_config.am_window = m_config.limits.am_window;
    start();
    m_victim->is_away = true;
    for (unsigned i = 0; i < m_config.am_window; ++i) {
        accept(frame(UCT_CCBUF_FRAME_AM));
    }

    /* It lines up behind the others, which still hold their credit */
    m_victim->is_away = false;
    refuse(frame(UCT_CCBUF_FRAME_AM), "an active message's id or credit");
    settle();
    EXPECT_EQ(m_config.am_window, m_victim->messages.size());
}

TEST_P(test_violations, replies)
{
    refuse_each({reply(0, 0), reply(1, 0)}, "a reply to no request");
    refuse_each({reply(0, 8), reply(2, 8)}, "a reply to no request",
                [this] { start_get(8); });
    refuse_each({reply(1, 7), reply(1, 9), reply(1, 8, UCT_CCBUF_REPLY_MORE),
                 reply(2, 8)},
                NO_FIT, [this] {
                    start_get(8);
                    start_get(8);
                });
    refuse_each({reply(1, 1), reply(1, 8, UCT_CCBUF_REPLY_NO_CHUNK)}, NO_FIT,
                [this] {
                    start_get(5000);
                    accept(grant(0));
                });
}

TEST_P(test_violations, grants)
{
    refuse_each({grant(0), frame(UCT_CCBUF_FRAME_NO_CHUNK)}, WRONG_STATE);
    refuse_each({grant(1), grant(UCT_CCBUF_MAX_LEASES), grant(64),
                 grant(0) + grant(0)},
                WRONG_STATE, [this] { start_get(5000); });
}

TEST_P(test_violations, leases)
{
    refuse_each({lease(1, 0), lease(0, 1u << m_config.limits.leases),
                 lease(0, 1) + lease(1, 0)},
                WRONG_STATE);
    refuse_each({lease(0, 1), lease(2, 0)}, WRONG_STATE,
                [this] { accept(lease(0, 1)); });

    m_config.chunks = 0;
    refuse_each({lease(0, 1)}, WRONG_STATE);
}

TEST_P(test_violations, returning_a_lease_that_is_being_copied)
{
    m_config.copy_threads = 1;
    refuse_each({chunk(0, m_config.limits.chunk_size) + lease(1, 0)},
                WRONG_STATE, [this] { accept(lease(0, 1)); });
}

TEST_P(test_violations, requests)
{
    refuse_each({chunk(0, 8), request(UCT_CCBUF_FRAME_GET, raw(0u)),
                 request(UCT_CCBUF_FRAME_ATOMIC, bytes(16),
                         UCT_ATOMIC_OP_LAST)},
                BAD_REQUEST);
    refuse_each({chunk(1, 8), chunk(64, 8), chunk(0, 0),
                 request(UCT_CCBUF_FRAME_PUT_CHUNK,
                         raw(0u) + raw(8u) + bytes(1)),
                 request(UCT_CCBUF_FRAME_GET_CHUNK, raw(1u) + raw(8u),
                         UCT_CCBUF_CHUNK_EARLY),
                 chunk(0, m_config.limits.chunk_size + 1)},
                BAD_REQUEST, [this] { accept(lease(0, 1)); });
}

TEST_P(test_violations, requests_for_gpu_memory)
{
    const uint32_t too_long = UCT_CCBUF_MAX_GPU_RUN + 1;
    const uint8_t first     = UCT_CCBUF_GPU_PUT_FIRST;

    refuse_each({gpu_put(8, 8), gpu_put(0, 0, first), gpu_put(8, 9, first),
                 gpu_put(too_long, 8, first),
                 request(UCT_CCBUF_FRAME_GPU_GET, raw(0u)),
                 request(UCT_CCBUF_FRAME_GPU_GET, raw(too_long))},
                BAD_REQUEST);
    refuse_each({gpu_put(16, 8), gpu_put(7, 7), gpu_put(8, 9)}, BAD_REQUEST,
                [&] { accept(gpu_put(16, 8, first)); });
}

TEST_P(test_violations, a_request_without_credit)
{
    bytes get = request(UCT_CCBUF_FRAME_GET, raw(8u));

    start();
    m_victim->faults().holds_sends = 1;
    for (unsigned i = 0; i < (m_config.room + m_config.limits.requests); ++i) {
        accept(get);
    }

    refuse(get, "a request without credit");
}

TEST_P(test_violations, chunks_that_were_altered)
{
    m_config.caps      = LEASE_CAPS;
    m_config.is_sealed = 1;

    for (bool is_put : {false, true}) {
        start();
        region &own  = add_region(*m_victim, 5000);
        region &its  = add_region(*m_peer, 5000);
        bytes before = own.data;

        m_peer->is_stopped = false;
        if (is_put) {
            uct_ep_h ep               = connect(*m_peer, *m_victim);
            m_peer->faults().corrupts = 1;
            EXPECT_NE(UCS_OK, wait(put(ep, its, own)));
            take_error(*m_peer, ep);
        } else {
            m_victim->faults().corrupts = 1;
            EXPECT_EQ(UCS_ERR_IO_ERROR, wait(get(m_ep, own, its)));
        }

        expect_failure("a chunk failed authentication");
        EXPECT_TRUE(same_bytes(before, own.data));
    }
}

CCBUF_ON_LINKS(test_violations, LIKE_RC);

} // namespace ccbuf
