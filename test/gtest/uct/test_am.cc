/* SPDX-License-Identifier: BSD-3-Clause */

/* Active messages: every method and size, their order, and their limits */

#include "uct_test.h"

namespace ccbuf {

class test_am : public uct_pair_test {
protected:
    void send(method how, const span_list &payload, const span &header = {})
    {
        auto id    = static_cast<uint8_t>(m_sent.size() % UCT_AM_ID_MAX);
        bytes data = header.randomize(m_random);

        for (const span &piece : payload) {
            bytes part = piece.randomize(m_random);
            data.insert(data.end(), part.begin(), part.end());
        }
        m_sent.push_back({id, data});

        /* The payload is overwritten at the first moment that UCT allows */
        operation op = operation::am(how, payload, id, header);
        op.on_done   = [this, payload] {
            for (const span &piece : payload) {
                m_random.fill(piece.data, piece.length);
            }
        };
        post(ep(), op);
    }

    void check_received()
    {
        const std::deque<message> &inbox = target().inbox;

        wait_until([&] { return inbox.size() >= m_sent.size(); });
        wait_all();
        settle();
        ASSERT_EQ(m_sent.size(), inbox.size());
        for (size_t i = 0; i < inbox.size(); ++i) {
            ASSERT_EQ(m_sent[i].id, inbox[i].id) << "message " << i;
            ASSERT_TRUE(same_bytes(m_sent[i].data, inbox[i].data))
                    << "message " << i;
        }
    }

    void sweep(method how, memory kind, size_t least, size_t limit,
               size_t max_iov = 1)
    {
        for (const span &payload :
             alloc_each(initiator(), kind, interesting_sizes(least, limit))) {
            send(how, split(payload, 1 + m_random.below(max_iov)));
        }
        check_received();
    }

    void sweep_all_methods()
    {
        const auto &cap = initiator().attr().cap.am;

        sweep(method::SHORT, memory::PRIVATE, sizeof(uint64_t), cap.max_short);
        sweep(method::SHORT_IOV, memory::PRIVATE, 0, cap.max_short,
              cap.max_iov);
        sweep(method::BCOPY, memory::PRIVATE, 0, cap.max_bcopy);
        for (memory kind : MEMORY_KINDS) {
            sweep(method::ZCOPY, kind, cap.min_zcopy, cap.max_zcopy,
                  cap.max_iov);
        }
    }

private:
    std::vector<message> m_sent;
};

class test_am_smallest : public test_am {
    settings pair_settings() const override
    {
        return smallest_settings();
    }
};

TEST_P(test_am, every_method_and_size)
{
    sweep_all_methods();
}

TEST_P(test_am_smallest, every_method_and_size)
{
    sweep_all_methods();
}

TEST_P(test_am, zcopy_with_a_header_and_mixed_memory)
{
    const auto &cap = initiator().attr().cap.am;
    span header     = initiator().alloc(memory::PRIVATE, cap.max_hdr);

    for (size_t length : {size_t(0), size_t(1), size_t(9), cap.max_hdr}) {
        size_t rest = cap.max_zcopy - length;

        send(method::ZCOPY, {}, header.sub(0, length));
        send(method::ZCOPY, alloc_mixed(initiator(), rest, cap.max_iov),
             header.sub(0, length));
    }
    check_received();
}

TEST_P(test_am, methods_keep_one_order_towards_a_slow_receiver)
{
    const auto &cap                          = initiator().attr().cap.am;
    const std::pair<method, size_t> limits[] = {{method::SHORT, cap.max_short},
                                                {method::SHORT_IOV,
                                                 cap.max_short},
                                                {method::BCOPY, cap.max_bcopy},
                                                {method::ZCOPY, cap.max_zcopy}};

    target().slowdown = 16;
    for (unsigned i = 0; i < GetParam().rounds(300); ++i) {
        auto [how, limit] = limits[m_random.below(4)];
        size_t length     = 8 + m_random.below(std::min(limit, 16 * KIB) - 7);

        send(how, {initiator().alloc(MEMORY_KINDS[m_random.below(2)], length)});
    }
    check_received();
}

TEST_P(test_am, what_exceeds_a_limit_is_refused_at_once)
{
    const auto &cap = initiator().attr().cap.am;
    span big        = initiator().alloc(memory::PRIVATE,
                                        cap.max_zcopy + cap.max_short + 1);
    span_list many(cap.max_iov + 1, big.sub(0, 1));
    const std::string length = "length|size|bytes";

    for (method how : {method::SHORT, method::SHORT_IOV}) {
        expect_invalid(ep(),
                       operation::am(how, {big.sub(0, cap.max_short + 1)}),
                       length);
    }
    expect_invalid(ep(),
                   operation::am(method::ZCOPY,
                                 {big.sub(0, cap.max_zcopy + 1)}),
                   length);
    expect_invalid(ep(),
                   operation::am(method::ZCOPY, {big.sub(0, cap.max_zcopy)}, 0,
                                 big.sub(0, 1)),
                   length);
    expect_invalid(ep(),
                   operation::am(method::ZCOPY, {}, 0,
                                 big.sub(0, cap.max_hdr + 1)),
                   "header|hdr");
    expect_invalid(ep(), operation::am(method::ZCOPY, many), "iov");
    for (method how :
         {method::SHORT, method::SHORT_IOV, method::BCOPY, method::ZCOPY}) {
        expect_invalid(ep(), operation::am(how, {big.sub(0, 8)}, UCT_AM_ID_MAX),
                       "\\<id\\>");
    }

    check_traffic(ep(), target(), KIB);
    EXPECT_EQ(1U, target().inbox.size()) << "a refused message was delivered";
}

TEST_P(test_am, a_handler_may_send)
{
    const size_t rounds = GetParam().rounds(200);
    endpoint &back      = establish(target(), initiator());
    span payload        = initiator().alloc(memory::PRIVATE, 300);
    bytes data          = payload.randomize(m_random);
    operation ball      = operation::am(method::BCOPY, {payload});
    endpoint *owing     = &ep();
    size_t from_handler = 0;
    auto reply_on       = [&](endpoint &way) {
        return [&, via = &way](const message &m) {
            EXPECT_TRUE(same_bytes(data, m.data));
            if (keep(ball).start(*via) == UCS_OK) {
                ++from_handler;
            } else {
                owing = via;
            }
        };
    };

    initiator().on_message = reply_on(ep());
    target().on_message    = reply_on(back);
    wait_until([&] {
        if (owing != nullptr) {
            post(*std::exchange(owing, nullptr), ball);
        }
        return initiator().inbox.size() >= rounds;
    });

    EXPECT_GT(from_handler, rounds);
}

CCBUF_INSTANTIATE(test_am);
CCBUF_INSTANTIATE(test_am_smallest);

} // namespace ccbuf
