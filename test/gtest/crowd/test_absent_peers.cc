/* SPDX-License-Identifier: BSD-3-Clause */

/* Peers that stop or die keep nothing from those that go on */

#include "crowd.h"

#include <survival/conditions.h>
#include <unistd.h>

#include <list>

namespace ccbuf {

class test_absent_peers : public crowd_test {
protected:
    static constexpr size_t LENGTH = 4 * MIB;

    enum class fate {
        STOPPED,
        KILLED
    };

    /* Each worker puts and gets without end. The parent hears once all are
     * under way. */
    void be_the_streamers()
    {
        const channel line   = line_to_parent();
        crowd &self          = add_crowd(receive_word(line), LENGTH);
        const contact server = contact::receive(line);
        const bytes source(LENGTH, 1);
        bytes sink(LENGTH);
        std::vector<std::pair<connection *, std::deque<ucs_status_ptr_t>>>
                streams;

        for (size_t i = 0; i < self.workers.size(); ++i) {
            self.contact_of(i).send(line);
            streams.push_back({&self.connect(i, server), {}});
            wait(streams.back().first->put(bytes(8)));
            wait(streams.back().first->flush());
        }

        for (size_t started = 0;; progress()) {
            for (auto &[to, requests] : streams) {
                if (!requests.empty() && has_ended(requests.front())) {
                    requests.pop_front();
                }
                if (requests.size() < 2) {
                    requests.push_back(((++started % 3) != 0) ?
                                               to->put(source) :
                                               to->get(sink));
                    if (started == 3 * streams.size()) {
                        line.send();
                    }
                }
            }
        }
    }

    /* The healthy peer has its own half of the server's memory */
    void check_healthy_peer_finishes(size_t count, fate end, bool server_sends)
    {
        if (is_fresh_process()) {
            be_the_streamers();
        }

        const bytes source(LENGTH, 2);
        crowd &server  = add_crowd(1, 2 * LENGTH),
              &healthy = add_crowd(1, LENGTH);
        std::vector<connection *> back;
        child streamers;

        send_word(streamers.line(), count);
        server.contact_of(0).send(streamers.line());
        for (size_t i = 0; i < count; ++i) {
            const contact streamer = contact::receive(streamers.line());

            if (server_sends) {
                back.push_back(&server.connect(0, streamer));
            }
        }

        await(streamers.line());
        for (const connection *to : back) {
            ucp_request_free(to->put(source));
        }
        progress();
        streamers.stop();
        if (end == fate::KILLED) {
            streamers.kill();
        }

        const connection &in  = healthy.connect(0, server.contact_of(0));
        const connection &out = server.connect(0, healthy.contact_of(0));
        for (size_t length : {64 * KIB, size_t(8), LENGTH}) {
            check_put_and_get(in, length, LENGTH);
            check_put_and_get(out, length);
        }

        /* What it has begun with the others never ends */
        m_log.allow(
                "connection to|endpoint|not completed|not returned to mpool");
        if (end == fate::STOPPED) {
            streamers.kill();
        }
    }

    /* Each sends one message, long enough for UCP to make the server a reply
     * endpoint */
    void be_the_clients()
    {
        const channel line   = line_to_parent();
        crowd &self          = add_crowd(receive_word(line), KIB, SMALL_IFACES);
        const contact server = contact::receive(line);

        for (size_t i = 0; i < self.workers.size(); ++i) {
            const connection &to = self.connect(i, server);

            wait(to.send(request_data(), 1));
            wait(to.flush());
        }

        line.send();
        pause();
    }

    void serve_clients_that_die(crowd &server, size_t count)
    {
        child clients;
        bytes received(request_data().size());

        send_word(clients.line(), count);
        server.contact_of(0).send(clients.line());
        for (size_t i = 0; i < count; ++i) {
            wait(receive(server.workers[0], received, 1));
            EXPECT_TRUE(same_bytes(request_data(), received));
        }

        await(clients.line());
        clients.kill();
    }

private:
    static const bytes &request_data()
    {
        static const bytes data =
                random_source(run_seed()).make_bytes(300 * KIB);

        return data;
    }
};

TEST_P(test_absent_peers, six_are_stopped_in_mid_transfer)
{
    check_healthy_peer_finishes(6, fate::STOPPED, false);
}

TEST_P(test_absent_peers, six_are_killed_in_mid_transfer)
{
    check_healthy_peer_finishes(6, fate::KILLED, false);
}

/* More than there are chunks of staging, in either direction */
TEST_P(test_absent_peers, forty_are_stopped_while_the_server_sends_to_them)
{
    check_healthy_peer_finishes(40, fate::STOPPED, true);
}

TEST_P(test_absent_peers, forty_are_killed_while_the_server_sends_to_them)
{
    check_healthy_peer_finishes(40, fate::KILLED, true);
}

TEST_P(test_absent_peers, more_clients_die_than_there_are_connections)
{
    CCBUF_NEEDS_PEER_QUEUES();
    if (is_fresh_process()) {
        be_the_clients();
    }

    crowd &server = add_crowd(1);

    for (int batch = 0; (batch < 11) && !HasFailure(); ++batch) {
        serve_clients_that_die(server, 100);
    }
}

/* By default that takes up to 70 s, so the two time-outs are shorter here */
TEST_P(test_absent_peers, dead_clients_give_their_queue_pairs_back_unasked)
{
    CCBUF_NEEDS_SIMULATOR();
    CCBUF_NEEDS_PEER_QUEUES();
    if (is_fresh_process()) {
        be_the_clients();
    }

    crowd &server         = add_crowd(1, KIB,
                                      {{"UCX_RC_CCBUF_CONNECT_TIMEOUT", "2s"},
                                       {"UCX_RC_TIMEOUT", "100ms"}});
    const uint64_t before = nic::queue_pairs();

    serve_clients_that_die(server, 5);
    wait_until([&] { return nic::queue_pairs() == before; });
}

CCBUF_INSTANTIATE_ON(test_absent_peers, mode_variants());

} // namespace ccbuf
