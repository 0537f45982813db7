/* SPDX-License-Identifier: BSD-3-Clause */

/* Which frames share a packet */

#include "fixture.h"

namespace ccbuf {

class test_packets : public proto_test {
protected:
    struct request : uct_pending_req_t {
        std::function<ucs_status_t()> call;
    };

    test_packets() :
        m_a(add_party()), m_b(add_party()), m_ep(create_ep(m_a, m_b))
    {
    }

    /* The endpoint has no link yet, so it waits */
    void add_pending(const std::function<ucs_status_t()> &call)
    {
        request &req = m_requests.emplace_back();

        req.call = call;
        req.func = [](uct_pending_req_t *self) {
            return static_cast<request *>(self)->call();
        };
        ASSERT_EQ(UCS_ERR_NO_RESOURCE, call());
        require_ok(ep_pending_add(m_ep, &req));
    }

    ucs_status_t send_number(uint8_t number)
    {
        return ep_send(m_ep, &number, 0, sizeof(number));
    }

    party &m_a, &m_b;
    uct_ep_h m_ep;
    std::deque<request> m_requests;
};

TEST_P(test_packets, pending_messages_share_them)
{
    std::vector<bytes> sent;

    for (unsigned i = 0; i < 200; ++i) {
        add_pending([this, i] { return send_number(i); });
        sent.emplace_back(1, i);
    }

    settle();
    EXPECT_EQ(sent, m_b.messages);
    EXPECT_LT(m_a.stats().packets, sent.size() / 4);
}

TEST_P(test_packets, a_lone_message_is_not_held_back)
{
    add_pending([this] {
        unsigned before     = m_a.stats().frames[UCT_CCBUF_FRAME_AM];
        ucs_status_t status = send_number(1);

        EXPECT_EQ(before + (status == UCS_OK),
                  m_a.stats().frames[UCT_CCBUF_FRAME_AM]);
        return status;
    });
    settle();

    require_ok(send_number(2));
    EXPECT_EQ(2u, m_a.stats().frames[UCT_CCBUF_FRAME_AM]);
}

TEST_P(test_packets, replies_to_requests_that_came_together_share_one)
{
    region &remote = add_region(m_b, 64);
    bytes local(remote.data.size());

    connect(m_a, m_b);
    unsigned before = m_b.stats().packets;
    for (size_t i = 0; i < local.size(); i += 8) {
        ASSERT_EQ(UCS_INPROGRESS,
                  ep_get_bcopy(m_ep, &local[i], 8, &remote.data[i],
                               remote.key(), &add_completion()));
    }

    flush(m_ep);
    EXPECT_TRUE(same_bytes(remote.data, local));
    EXPECT_EQ(before + 1, m_b.stats().packets);
}

TEST_P(test_packets, a_flush_waits_for_frames_that_lost_their_room)
{
    completion &comp = add_completion();
    party &other     = add_party();
    uct_ep_h second  = connect(m_a, other);

    add_pending([this] { return send_number(1); });
    add_pending([this] {
        ucs_status_t status     = send_number(2);
        m_a.faults().lacks_room = status == UCS_OK;
        return status;
    });
    settle();
    ASSERT_TRUE(m_b.messages.empty());
    EXPECT_EQ(UCS_INPROGRESS, ep_flush(m_ep, 0, &comp));
    settle();
    EXPECT_FALSE(comp.is_done());

    /* Other peers go on meanwhile, and any packet of this one ends the wait */
    m_a.faults().lacks_room = 0;
    require_ok(ep_send(second, "x", 0, 1));
    send(create_ep(m_b, m_a), bytes(1));
    EXPECT_EQ(UCS_OK, wait(comp));
    settle();
    EXPECT_EQ((std::vector<bytes>{{1}, {2}}), m_b.messages);
    EXPECT_EQ(1u, other.messages.size());
}

TEST_P(test_packets, an_exit_in_a_callback_sends_what_has_gathered)
{
    add_pending([this] { return send_number(1); });
    add_pending([this] {
        ucs_status_t status = send_number(2);

        if (status == UCS_OK) {
            node_exit(m_a.node);
            EXPECT_EQ(2u, m_a.stats().frames[UCT_CCBUF_FRAME_AM]);
        }

        return status;
    });
    settle();
    EXPECT_EQ(2u, m_b.messages.size());
}

CCBUF_ON_LINKS(test_packets, LIKE_UD, LIKE_RC, SEALED);


/* RDMA does not pass through the outbox */
class test_packets_and_rdma : public test_packets {
protected:
    /* A message has gathered there, and its link takes no packet any more */
    void block_outbox(const std::function<void()> &then)
    {
        add_pending([this] { return send_number(1); });
        add_pending([this, then] {
            ucs_status_t status = send_number(2);

            if (status == UCS_OK) {
                m_a.faults().lacks_credit = 1;
                then();
            }

            return status;
        });
        settle();
        ASSERT_TRUE(m_b.messages.empty());
    }

    void unblock_outbox()
    {
        m_a.faults().lacks_credit = 0;
        send(create_ep(m_b, m_a), bytes(1));
        settle();
        EXPECT_EQ(2u, m_b.messages.size());
    }

    ucs_status_t put_word()
    {
        return ep_put_short(m_ep, &m_word, sizeof(m_word), m_remote.data.data(),
                            m_remote.key());
    }

    region &m_remote = add_region(m_b, 8, true);
    uint64_t m_word  = m_random.next();
};

TEST_P(test_packets_and_rdma, a_fence_holds_a_write_behind_a_waiting_message)
{
    block_outbox([this] {
        ep_fence(m_ep);
        EXPECT_EQ(UCS_ERR_NO_RESOURCE, put_word());
    });
    unblock_outbox();
    require_ok(put_word());
}

TEST_P(test_packets_and_rdma, a_cancel_does_not_wait_for_the_outbox)
{
    completion &comp = add_completion();
    uct_ep_h other   = create_ep(m_a, m_b);

    block_outbox([&] {
        std::swap(m_ep, other);
        require_ok(put_word());
        EXPECT_EQ(UCS_INPROGRESS, ep_flush(m_ep, UCT_FLUSH_FLAG_CANCEL, &comp));
    });
    EXPECT_TRUE(comp.is_done());
    unblock_outbox();
}

CCBUF_ON_LINKS(test_packets_and_rdma, LIKE_RC);


class test_unordered_packets : public test_packets_and_rdma {};

TEST_P(test_unordered_packets, a_fence_holds_a_write_behind_a_message)
{
    send(m_ep, bytes(8));
    ep_fence(m_ep);
    EXPECT_EQ(UCS_ERR_NO_RESOURCE, put_word());
    require_ok(retry([this] { return put_word(); }));
    flush(m_ep);
    EXPECT_EQ(1u, m_b.messages.size());
}

CCBUF_ON_LINKS(test_unordered_packets, UNORDERED);

} // namespace ccbuf
