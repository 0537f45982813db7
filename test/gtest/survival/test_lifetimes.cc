/* SPDX-License-Identifier: BSD-3-Clause */

/* Programs that end in their own way: at once, from an exit handler, or after
 * their peers */

#include "survival_test.h"

#include <openssl/crypto.h>

#include <unistd.h>

namespace ccbuf {

class test_lifetimes : public survival_test {
protected:
    /* The child takes this many messages, and then calls leave() with no other
     * call between. Before each of the last few the sender computes, and so
     * reads no acknowledgement. */
    void
    check_flush_after_exit(size_t count, void (*leave)(int), size_t last = 0)
    {
        CCBUF_SKIP_UNLESS(nic::has_mlx5() || !GetParam().has_direct_rdma(),
                          "an open flush on verbs needs the peer's NIC");

        /* The simulated NIC's delayed work ends with its process */
        nic::set_late(0);
        if (is_fresh_process()) {
            entity &self = add_entity({{"LINGER", "30s"}});

            self.address().send(line_to_parent());
            wait_until([&] { return self.inbox.size() == count; });
            leave(EXIT_SUCCESS);
        }

        /* It leaves with all that it has allocated */
        child peer(settings{{"ASAN_OPTIONS", "detect_leaks=0"}});
        entity &self = add_entity(
                {{"TIMEOUT", GetParam().has_peer_queues() ? "50ms" : "2s"},
                 {"LINGER", "10ms"},
                 {"ASYNC_INTERVAL", (last > 0) ? "1000s" : "8ms"}});
        endpoint &ep = self.connect(iface_address::receive(peer.line()));
        span payload = self.alloc(memory::PRIVATE, 100);

        for (size_t i = 0; i < count; ++i) {
            if ((i + last) == count) {
                flush(ep);
            }

            post(ep, operation::am(method::BCOPY, {payload}));
            if ((i + last) >= count) {
                usleep(((i + 1) < count) ? 5000 : 100000);
            }
        }

        /* Until the last has left; a peer that has gone acknowledges no
         * retransmission */
        peer.finish_while([&] { progress(); });
        flush(ep);
    }
};

TEST_P(test_lifetimes,
       a_receiver_that_dies_on_its_last_message_has_acknowledged_it)
{
    check_flush_after_exit(3, _exit);
}

TEST_P(test_lifetimes, a_receiver_that_exits_after_a_stream_has_acknowledged_it)
{
    check_flush_after_exit(3003, exit);
}

/* Its earlier acknowledgements have used up the room that the sender gave it */
TEST_P(test_lifetimes, a_receiver_that_exits_waits_for_room_to_acknowledge)
{
    check_flush_after_exit(3016, exit, 16);
}

/* As from an exit handler that runs after OpenSSL's */
TEST_P(test_lifetimes, first_contact_and_new_keys_outlive_openssl)
{
    CCBUF_SKIP_UNLESS(GetParam().is_sealed(), "needs sealing");
    if (!in_fresh_process({{"UCX_CCBUF_KEY_LIMIT", "64k"}})) {
        return;
    }

    entity &from = add_entity(), &to = add_entity();

    OPENSSL_cleanup();
    check_works(from.connect(to), to, BULK_SIZE);
    check_works(add_entity().connect(to), to);
}

/* Each wait is seen in the goodbyes that are repeated during it */
TEST_P(test_lifetimes, many_ifaces_wait_for_a_dead_process_only_once)
{
    CCBUF_NEEDS_SIMULATOR();
    CCBUF_NEEDS_UD();
    if (is_fresh_process()) {
        be_the_peer();
        return;
    }

    std::vector<entity *> workers = {&add_entity(), &add_entity(),
                                     &add_entity()};
    remote_peer peer(*workers[0]);
    std::vector<uint64_t> requests;

    for (entity *worker : workers) {
        endpoint &ep = worker->connect(peer.address);

        run(ep, operation::atomic_fetch(UCT_ATOMIC_OP_ADD, peer.word, 1));
        flush(ep);
    }

    peer.process.kill();
    for (entity *worker : workers) {
        uint64_t before = nic::counters().work_requests;

        worker->close_iface();
        requests.push_back(nic::counters().work_requests - before);
    }

    EXPECT_GT(requests[0], 10U);
    EXPECT_LE(requests[1], 8U);
    EXPECT_LE(requests[2], 8U);
}

CCBUF_INSTANTIATE_ON(test_lifetimes, mode_variants());

} // namespace ccbuf
