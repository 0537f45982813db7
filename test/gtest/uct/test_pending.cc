/* SPDX-License-Identifier: BSD-3-Clause */

/* The pending queue: when it accepts, in which order it runs, and purging */

#include "uct_test.h"

#include <algorithm>
#include <numeric>

namespace ccbuf {

/* Sends its operations, one for each call of its callback */
struct pending_request {
    uct_pending_req_t super;
    endpoint *ep;
    std::deque<operation *> *left;
    unsigned purges;

    static ucs_status_t resume(uct_pending_req_t *req)
    {
        auto *self = reinterpret_cast<pending_request *>(req);

        if (self->left->empty() || (self->purges > 0)) {
            ADD_FAILURE() << "a request ran after it had left the queue";
            return UCS_OK;
        }

        if (self->left->front()->start(*self->ep) == UCS_ERR_NO_RESOURCE) {
            return UCS_ERR_NO_RESOURCE;
        }

        self->left->pop_front();
        return self->left->empty() ? UCS_OK : UCS_INPROGRESS;
    }

    static void purge(uct_pending_req_t *req, void *order)
    {
        ++reinterpret_cast<pending_request *>(req)->purges;
        static_cast<std::vector<void *> *>(order)->push_back(req);
    }
};

/* A base, so that the requests outlive the endpoints that may hold them */
struct pending_storage {
    std::deque<pending_request> m_requests;
    std::deque<std::deque<operation *>> m_steps;
};

class test_pending : protected pending_storage, public uct_pair_test {
protected:
    static constexpr uint8_t FILLER_ID = 1;

    settings pair_settings() const override
    {
        return smallest_settings();
    }

    /* As UCP does: send, or else queue, and try again on UCS_ERR_BUSY */
    void submit(endpoint &via, const std::vector<operation> &ops)
    {
        auto &left = m_steps.emplace_back();

        for (const operation &op : ops) {
            left.push_back(&keep(op));
        }

        m_requests.push_back({{pending_request::resume, {}}, &via, &left, 0});
        uct_pending_req_t *req = &m_requests.back().super;

        /* No progress here: UCS_ERR_BUSY promises that a send would work */
        poll_until([&] {
            ucs_status_t status = req->func(req);

            if (status == UCS_ERR_NO_RESOURCE) {
                status = uct_ep_pending_add(via.handle, req, 0);
            }
            return status == UCS_OK;
        });
    }

    operation numbered()
    {
        span payload = initiator().alloc(memory::PRIVATE, 8);

        payload.write(bytes(8, m_numbered++));
        return operation::am(method::SHORT, {payload});
    }

    operation filler()
    {
        return operation::am(method::BCOPY,
                             {initiator().alloc(memory::PRIVATE, 8)},
                             FILLER_ID);
    }

    void block()
    {
        target().paused = true;
        exhaust(ep(), filler());
    }

    bytes numbers_received() const
    {
        bytes numbers;

        for (const message &m : target().inbox) {
            if (m.id == 0) {
                numbers.push_back(m.data[0]);
            }
        }

        return numbers;
    }

    void check_numbers_arrive_in_order()
    {
        bytes expected(m_numbered);

        std::iota(expected.begin(), expected.end(), 0);
        target().paused = false;
        wait_until(
                [&] { return numbers_received().size() >= expected.size(); });
        settle();
        EXPECT_EQ(expected, numbers_received());
    }

private:
    uint8_t m_numbered = 0;
};

/* Each round has room for only a few messages, and every endpoint always has
 * one */
TEST_P(test_pending, endpoints_of_one_connection_take_turns)
{
    constexpr uint8_t FIRST_ID = 2, ENDPOINTS = 5;
    constexpr size_t EACH = 200;
    span payload          = initiator().alloc(memory::PRIVATE, 8);
    std::vector<size_t> counts(ENDPOINTS);
    size_t total = 0;

    block();
    for (uint8_t i = 0; i < ENDPOINTS; ++i) {
        submit(initiator().connect(target()),
               std::vector(EACH, operation::am(method::SHORT, {payload},
                                               FIRST_ID + i)));
    }

    target().paused = false;
    wait_until([&] {
        return std::count_if(target().inbox.begin(), target().inbox.end(),
                             [](const message &m) {
                                 return m.id >= FIRST_ID;
                             }) == EACH * ENDPOINTS;
    });

    for (const message &m : target().inbox) {
        if ((m.id >= FIRST_ID) && (++total <= EACH * ENDPOINTS / 2)) {
            ++counts[m.id - FIRST_ID];
        }
    }

    EXPECT_GE(*std::min_element(counts.begin(), counts.end()), EACH / 4)
            << testing::PrintToString(counts);
}

TEST_P(test_pending, an_endpoint_that_can_send_is_busy)
{
    uct_pending_req_t req = {};

    settle();
    EXPECT_EQ(UCS_ERR_BUSY, uct_ep_pending_add(ep().handle, &req, 0));
}

TEST_P(test_pending, requests_run_in_order)
{
    block();
    for (int i = 0; i < 100; ++i) {
        submit(ep(), {numbered()});
    }
    check_numbers_arrive_in_order();
}

TEST_P(test_pending, a_request_in_progress_keeps_its_place)
{
    block();
    for (int i = 0; i < 20; ++i) {
        submit(ep(), {numbered(), numbered(), numbered()});
    }
    check_numbers_arrive_in_order();
}

TEST_P(test_pending, a_new_send_does_not_overtake_the_queue)
{
    block();
    target().paused = false;
    for (int i = 0; i < 200; ++i) {
        submit(ep(), {numbered()});
        if (i > 40) {
            progress();
        }
    }
    check_numbers_arrive_in_order();
}

TEST_P(test_pending, requests_wait_for_the_connection)
{
    endpoint &fresh = add_entity().connect(target());

    for (int i = 0; i < 40; ++i) {
        submit(fresh, {numbered()});
    }
    check_numbers_arrive_in_order();
}

TEST_P(test_pending, purge_returns_each_request_of_that_endpoint_once)
{
    endpoint &sibling = initiator().connect(target());
    std::vector<void *> queued(10), purged;

    block();
    for (void *&request : queued) {
        submit(ep(), {numbered()});
        submit(sibling, {filler()});
        request = &m_requests.back();
    }

    uct_ep_pending_purge(sibling.handle, pending_request::purge, &purged);
    uct_ep_pending_purge(sibling.handle, pending_request::purge, &purged);
    EXPECT_EQ(queued, purged);
    check_numbers_arrive_in_order();
    check_traffic(sibling, target(), KIB);
}

TEST_P(test_pending, a_blocked_peer_holds_up_no_other)
{
    entity &other = add_entity();

    block();
    submit(ep(), {numbered()});
    check_traffic(initiator().connect(other), other, 20 * KIB);
    check_numbers_arrive_in_order();
}

TEST_P(test_pending, every_kind_of_operation_is_resumed)
{
    const size_t length = 9 * KIB, rounds = 20;

    for (route r : ROUTES) {
        SCOPED_TRACE(to_string(r));
        span source = initiator().alloc(r.local, length);
        span result = initiator().alloc(r.local, length);
        span remote = target().alloc(r.remote, length);
        span word   = target().alloc(r.remote, 8);
        bytes data  = source.randomize(m_random);

        for (size_t i = 0; i < rounds; ++i) {
            submit(ep(), {operation::put(method::ZCOPY, {source}, remote)});
            submit(ep(), {operation::ep_fence(),
                          operation::get(method::ZCOPY, {result}, remote)});
            submit(ep(), {operation::atomic_post(UCT_ATOMIC_OP_ADD, word, 1)});
            submit(ep(), {filler(), operation::ep_flush()});
        }

        wait_all();
        EXPECT_TRUE(result.holds(data));
        EXPECT_EQ(rounds, load_word(word.data, word.length));
    }
}

CCBUF_INSTANTIATE(test_pending);

} // namespace ccbuf
