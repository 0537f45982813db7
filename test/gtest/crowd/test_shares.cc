/* SPDX-License-Identifier: BSD-3-Clause */

/* Peers get even shares of a receiver, whenever they came. Time is counted in
 * turns of progress. */

#include "crowd.h"

#include <algorithm>
#include <numeric>

namespace ccbuf {

class test_shares : public crowd_test {
protected:
    /* Each has sent the server one message */
    void gather(size_t count, size_t memory_size = KIB)
    {
        /* Turns say nothing of a NIC that goes by the clock */
        if (GetParam().late) {
            nic::set_late(0);
        }

        m_server       = &add_crowd(1, memory_size);
        crowd &clients = add_crowd(count);

        for (size_t i = 0; i < count; ++i) {
            m_clients.push_back(&clients.connect(i, m_server->contact_of(0)));
            stream(*m_clients.back(), 1);
        }
    }

    /* Returns the turns that it took. In each, both sides do all that they can.
     */
    size_t stream(const connection &client, size_t count)
    {
        const bytes data = m_random.make_bytes(KIB);
        std::vector<bytes> received(count, bytes(data.size()));
        std::vector<ucs_status_ptr_t> requests;
        size_t turns = 0;

        for (bytes &buffer : received) {
            requests.push_back(client.send(data, 1));
            requests.push_back(receive(server(), buffer, 1));
        }

        poll_until([&] {
            while (ucp_worker_progress(client.worker) > 0) {
            }
            while (ucp_worker_progress(server()) > 0) {
            }
            ++turns;
            return has_ended(requests.back());
        });

        for (ucs_status_ptr_t request : requests) {
            wait(request);
        }
        EXPECT_EQ(count, std::count(received.begin(), received.end(), data));
        return turns;
    }

    /*
     * Each client starts its next step as soon as the last has ended. The
     * server gets one turn for every few clients, and so is what all of them
     * wait for.
     */
    void check_even_shares(
            size_t steps_each,
            const std::function<std::vector<ucs_status_ptr_t>(size_t client)>
                    &start_step)
    {
        std::vector<std::vector<ucs_status_ptr_t>> steps(m_clients.size());
        std::vector<size_t> started(m_clients.size());
        std::vector<size_t> order(m_clients.size());
        size_t total     = 0;
        bool is_counting = false;

        std::iota(order.begin(), order.end(), 0);

        poll_until([&] {
            for (size_t turn = 0; turn < order.size(); ++turn) {
                /* In a fixed order, the same clients would always follow the
                 * server */
                std::swap(order[turn],
                          order[turn + m_random.below(order.size() - turn)]);
                const size_t i = order[turn];

                while (!steps[i].empty() && has_ended(steps[i].back())) {
                    steps[i].pop_back();
                }
                if (steps[i].empty()) {
                    steps[i] = start_step(i);
                    ++started[i];
                    ++total;
                }

                ucp_worker_progress(m_clients[i]->worker);
                if ((turn % 4) == 0) {
                    ucp_worker_progress(server());
                }
            }
            /* Those that began first have had the server to themselves */
            if (!is_counting && (total >= 3 * m_clients.size())) {
                is_counting = true;
                total       = 0;
                started.assign(started.size(), 0);
            }
            return is_counting && (total >= steps_each * m_clients.size());
        });

        for (const auto &step : steps) {
            for (ucs_status_ptr_t request : step) {
                wait(request);
            }
        }

        auto [slowest, fastest] = std::minmax_element(started.begin(),
                                                      started.end());
        std::cout << "steps: slowest " << *slowest << ", fastest " << *fastest
                  << "\n";
        EXPECT_GE(2 * *slowest, *fastest);
    }

    ucp_worker_h server() const
    {
        return m_server->workers[0];
    }

    crowd *m_server = nullptr;
    std::vector<connection *> m_clients;
};

TEST_P(test_shares, the_hundredth_peer_is_as_fast_as_the_first)
{
    /* What the progress thread did meanwhile would count as no turn, so it is
     * off */
    const scoped_environment no_thread(
            settings{{"UCX_CCBUF_ASYNC_INTERVAL", "36000s"}});

    gather(100);

    const size_t first = stream(*m_clients.front(), 4000);
    const size_t last  = stream(*m_clients.back(), 4000);

    std::cout << "turns: first " << first << ", last " << last << "\n";
    EXPECT_LE(2 * last, 3 * first);
}

TEST_P(test_shares, three_hundred_peers_stream_to_one)
{
    const size_t peers = 300, length = 64 * KIB;
    const bytes message = m_random.make_bytes(KIB),
                block   = m_random.make_bytes(length);
    std::vector<bytes> buffers(peers, bytes(KIB));

    gather(peers, peers * length);

    check_even_shares(18, [&](size_t client) {
        std::vector<ucs_status_ptr_t> requests;

        for (int i = 0; i < 48; ++i) {
            requests.push_back(m_clients[client]->send(message, client));
            requests.push_back(receive(server(), buffers[client], client));
        }
        return requests;
    });
    EXPECT_EQ(peers, std::count(buffers.begin(), buffers.end(), message));

    check_even_shares(6, [&](size_t client) {
        return std::vector{m_clients[client]->put(block, client * length),
                           m_clients[client]->flush()};
    });
    for (size_t client = 0; client < peers; ++client) {
        EXPECT_TRUE(
                same_bytes(block, &m_server->memory[client * length], length));
    }
}

CCBUF_INSTANTIATE_ON(test_shares, mode_variants());

} // namespace ccbuf
