/* SPDX-License-Identifier: BSD-3-Clause */

/* An endless stream one way leaves room on the link for the other way */

#include "uct_test.h"

namespace ccbuf {

class test_fairness : public uct_test {
protected:
    /* Repeats the operation as fast as the link takes it, for as long as the
     * peer needs for traffic of its own on each route, and for more messages
     * than its credit covers */
    void check_beside_stream(const settings &config,
                             decltype(operation::get) *make, memory kind,
                             size_t length)
    {
        const size_t messages = 40;
        entity &streamer = add_entity(config), &peer = add_entity(config);
        endpoint &forth = establish(streamer, peer);
        endpoint &back  = establish(peer, streamer);
        span payload    = peer.alloc(memory::PRIVATE,
                                     peer.attr().cap.am.max_bcopy);

        start_stream(forth, make(method::ZCOPY, {streamer.alloc(kind, length)},
                                 peer.alloc(kind, length)));
        for (size_t i = 0; i < messages; ++i) {
            post(back, operation::am(method::BCOPY, {payload}));
        }
        wait_until([&] { return streamer.inbox.size() == messages; });
        check_traffic(back, streamer, 20 * KIB);

        observer = nullptr;
        flush(forth);
        EXPECT_TRUE(forth.errors.empty());
    }

    void check_beside_stream(decltype(operation::get) *make, memory kind,
                             size_t length)
    {
        SCOPED_TRACE(to_string(kind) + ", " + std::to_string(length));
        check_beside_stream({}, make, kind, length);
        check_beside_stream(smallest_settings(), make, kind, length);
    }

private:
    void start_stream(endpoint &ep, const operation &op)
    {
        /* More than any window holds */
        std::vector<operation *> stream(300);

        for (operation *&next : stream) {
            next = &post(ep, op);
        }

        observer = [&ep, stream] {
            for (operation *next : stream) {
                if ((next->status() != UCS_INPROGRESS) &&
                    (next->start(ep) == UCS_ERR_NO_RESOURCE)) {
                    break;
                }
            }
        };
    }
};

TEST_P(test_fairness, replies_do_not_starve_operations)
{
    for (size_t length : {size_t(8), 8 * KIB}) {
        check_beside_stream(operation::get, memory::PRIVATE, length);
    }
}

TEST_P(test_fairness, operations_do_not_starve_replies_leases_or_credit)
{
    for (memory kind : MEMORY_KINDS) {
        check_beside_stream(operation::put, kind, 16 * KIB);
    }
}

CCBUF_INSTANTIATE(test_fairness);

} // namespace ccbuf
