/* SPDX-License-Identifier: BSD-3-Clause */

/* An endless stream leaves room for all other traffic */

#include "uct_test.h"

namespace ccbuf {

class test_fairness : public uct_test {
protected:
    struct stream {
        decltype(operation::get) *make;
        route path;
        size_t length;
    };

    /* The other traffic comes from the stream's target */
    void check_against(const stream &s)
    {
        for (const settings &config : {settings(), smallest_settings()}) {
            entity &streamer = add_entity(config), &peer = add_entity(config);

            check_beside(s, streamer, peer, peer, streamer);
        }
    }

    /* Repeats the stream's operation as fast as it is accepted, until `from`
     * has sent more messages than its credit covers, and has moved the largest
     * frames and bulk data on each route */
    void check_beside(const stream &s, entity &streamer, entity &target,
                      entity &from, entity &to)
    {
        SCOPED_TRACE(to_string(s.path) + ", " + std::to_string(s.length));
        const size_t messages = 20;
        endpoint &busy = establish(streamer, target), &ep = establish(from, to);
        span payload = from.alloc(memory::PRIVATE,
                                  from.attr().cap.am.max_bcopy);

        repeat(busy,
               s.make(method::ZCOPY, {streamer.alloc(s.path.local, s.length)},
                      target.alloc(s.path.remote, s.length)));
        for (size_t i = 0; i < messages; ++i) {
            post(ep, operation::am(method::BCOPY, {payload}));
        }
        wait_until([&] { return to.inbox.size() == messages; });
        check_traffic(ep, to, 8 * KIB);
        check_traffic(ep, to, 20 * KIB);

        observer = nullptr;
        flush(busy);
        EXPECT_TRUE(busy.errors.empty());
    }

    static constexpr route PRIVATE = {memory::PRIVATE, memory::PRIVATE};

private:
    void repeat(endpoint &ep, const operation &op)
    {
        /* More than any window holds */
        std::vector<operation *> copies(300);

        for (operation *&next : copies) {
            next = &post(ep, op);
        }

        observer = [&ep, copies] {
            for (operation *next : copies) {
                if ((next->status() != UCS_INPROGRESS) &&
                    (next->start(ep) == UCS_ERR_NO_RESOURCE)) {
                    break;
                }
            }
        };
    }
};

/* A window of replies of 256 bytes fills a ring, and one of 8 does not */
TEST_P(test_fairness, replies_do_not_starve_operations)
{
    for (size_t length : {size_t(8), size_t(256), 8 * KIB}) {
        check_against({operation::get, PRIVATE, length});
    }
}

TEST_P(test_fairness, operations_do_not_starve_replies_leases_or_credit)
{
    check_against({operation::put, PRIVATE, 256});
    for (memory kind : MEMORY_KINDS) {
        check_against({operation::put, {kind, kind}, 16 * KIB});
    }
}

TEST_P(test_fairness, a_stream_to_one_peer_leaves_staging_for_another)
{
    for (memory kind : MEMORY_KINDS) {
        entity &hub = add_entity(smallest_settings());

        check_beside({operation::put, {memory::PRIVATE, kind}, 16 * KIB}, hub,
                     add_entity(), hub, add_entity());
    }
}

CCBUF_INSTANTIATE(test_fairness);

} // namespace ccbuf
