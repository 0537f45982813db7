/* SPDX-License-Identifier: BSD-3-Clause */

/* One rank with little of something serves many peers, which live in other
 * processes */

#include "crowd.h"

#include <survival/conditions.h>

namespace ccbuf {

class test_few_resources : public crowd_test {
protected:
    static constexpr ucp_tag_t QUESTION = 1;
    static constexpr size_t BURST       = 4 * MIB;

    /* Most are eager, and some a rendezvous */
    static size_t length_for(size_t peer, size_t round)
    {
        return (((peer + round) % 16) == 0) ? (200 * KIB) : (100 + peer);
    }

    /* Each worker answers each question with the same bytes, inverted */
    void be_the_echoes(size_t rounds)
    {
        struct echo {
            const connection *to;
            bytes data;
            ucs_status_ptr_t request;
            size_t steps; /* Two in each round */
        };

        const channel line = line_to_parent();
        const size_t first = receive_word(line);
        crowd &self        = add_crowd(receive_word(line), KIB, SMALL_IFACES);
        const contact rank = contact::receive(line);
        std::vector<echo> echoes;

        for (size_t i = 0; i < self.workers.size(); ++i) {
            self.contact_of(i).send(line);
            echoes.push_back({&self.connect(i, rank), {}, nullptr, 0});
        }

        for (; !is_readable(line.fd); progress()) {
            for (size_t i = 0; i < echoes.size(); ++i) {
                echo &e = echoes[i];

                if (!has_ended(e.request) || (e.steps == 2 * rounds)) {
                    continue;
                }

                if ((e.steps++ % 2) == 0) {
                    e.data.resize(length_for(first + i, e.steps / 2));
                    e.request = receive(e.to->worker, e.data, QUESTION);
                } else {
                    invert(e.data);
                    e.request = e.to->send(e.data, first + i);
                }
            }
        }

        /* The rank may have an answer before we hear that its rendezvous ended
         */
        for (const echo &e : echoes) {
            wait(e.request);
        }
    }

    static void invert(bytes &data)
    {
        for (uint8_t &byte : data) {
            byte = ~byte;
        }
    }

    /* Six long puts on each connection at once */
    void burst(const std::vector<connection *> &connections)
    {
        const bytes data = m_random.make_bytes(BURST);
        std::vector<ucs_status_ptr_t> requests;

        for (const connection *to : connections) {
            for (int i = 0; i < 6; ++i) {
                requests.push_back(to->put(data));
            }
            requests.push_back(to->flush());
        }

        for (ucs_status_ptr_t request : requests) {
            wait(request);
        }
    }

    void be_the_burst_and_the_latecomers(size_t early, size_t late)
    {
        const channel line = line_to_parent();
        crowd &self        = add_crowd(early + late, BURST);
        const contact rank = contact::receive(line);
        std::vector<connection *> connections;

        for (size_t i = 0; i < early; ++i) {
            self.contact_of(i).send(line);
            connections.push_back(&self.connect(i, rank));
        }

        burst(connections);
        await(line);
        for (size_t i = early; i < early + late; ++i) {
            check_put_and_get(self.connect(i, rank), 100 * KIB);
        }

        line.send();
        await(line);
    }
};

TEST_P(test_few_resources, two_thousand_peers_within_256_descriptors)
{
    const size_t processes = 20, each = 100, rounds = 2;

    CCBUF_NEEDS_PEER_QUEUES();
    if (is_fresh_process()) {
        be_the_echoes(rounds);
        return;
    }

    std::vector<child> children(processes);
    const scoped_rlimit limit(RLIMIT_NOFILE, 256);
    crowd &rank = add_crowd(1);
    std::vector<connection *> peers;

    for (size_t i = 0; i < processes; ++i) {
        send_word(children[i].line(), i * each);
        send_word(children[i].line(), each);
        rank.contact_of(0).send(children[i].line());
        while (peers.size() < (i + 1) * each) {
            peers.push_back(
                    &rank.connect(0, contact::receive(children[i].line())));
        }
    }

    /* All at once, and in the second round on links that were closed in between
     */
    for (size_t round = 0; round < rounds; ++round) {
        std::vector<bytes> questions, answers;
        std::vector<ucs_status_ptr_t> requests;

        for (size_t i = 0; i < peers.size(); ++i) {
            questions.push_back(m_random.make_bytes(length_for(i, round)));
            answers.emplace_back(questions[i].size());
            requests.push_back(peers[i]->send(questions[i], QUESTION));
            requests.push_back(receive(rank.workers[0], answers[i], i));
        }

        for (ucs_status_ptr_t request : requests) {
            wait(request);
        }

        for (size_t i = 0; i < peers.size(); ++i) {
            invert(answers[i]);
            ASSERT_TRUE(same_bytes(questions[i], answers[i])) << "peer " << i;
        }
        EXPECT_LE(count_descriptors(), 256U - 16)
                << "the program needs some too";
    }

    for (child &c : children) {
        c.line().send();
    }
    for (child &c : children) {
        c.finish_while([this] { progress(); });
    }
}

TEST_P(test_few_resources, sixty_peers_connect_after_a_burst_within_16_mib)
{
    const size_t early = 4, late = 60;

    if (is_fresh_process()) {
        be_the_burst_and_the_latecomers(early, late);
        return;
    }

    crowd &rank = add_crowd(1, BURST, {{"UCX_CCBUF_MAX_SHARED", "16m"}});
    std::vector<connection *> connections;
    child peers;

    m_log.allow("raise UCX_CCBUF_MAX_SHARED");
    rank.contact_of(0).send(peers.line());
    while (connections.size() < early) {
        connections.push_back(&rank.connect(0, contact::receive(peers.line())));
    }

    burst(connections);
    peers.line().send();
    await(peers.line());
    peers.line().send();
    peers.finish_while([this] { progress(); });
}

CCBUF_INSTANTIATE_ON(test_few_resources, mode_variants());

} // namespace ccbuf
