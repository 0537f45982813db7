/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Everything at once, in a seeded random order, on too few links and chunks.
 * Where a set-up call gives the lock up, the node's other thread runs.
 */

#include "fixture.h"

#include <cstring>
#include <list>
#include <set>

namespace ccbuf {

class test_random : public proto_test {
protected:
    static constexpr size_t PARTIES = 5;
    static constexpr unsigned STEPS = 40000;

    /* One endpoint's life. It waits as a pending request if it cannot send. */
    struct stream : uct_pending_req_t {
        size_t from, to;
        uct_ep_h ep;
        std::vector<bytes> sent;
        bytes next; /* Not empty while it is pending */
        unsigned ops      = 0; /* Unfinished transfers */
        bool is_cancelled = false;
    };

    struct transfer {
        stream &by;
        region &local, &remote;
        completion &comp;
        bool is_put;
        bytes data; /* What it moves; once it has failed, what local held */
    };

    struct counter {
        region *word;
        uint64_t start;
        std::deque<std::pair<uint64_t, completion *>> adds;
    };

    static ucs_status_t send_next(uct_pending_req_t *req)
    {
        auto *s             = static_cast<stream *>(req);
        ucs_status_t status = ep_send(s->ep, s->next.data(), 0, s->next.size());

        if (status == UCS_OK) {
            s->sent.push_back(std::exchange(s->next, {}));
        }

        return status;
    }

    stream &open_stream(size_t from, size_t to)
    {
        stream &s = m_streams.emplace_back();

        s.func = send_next;
        s.from = from;
        s.to   = to;
        s.ep   = create_ep(m_parties[from], m_parties[to]);
        return s;
    }

    /* A message starts with the address of its stream */
    void start_message(stream &s)
    {
        size_t most = (m_random.below(8) == 0) ? (m_config.max_bcopy - 8) : 200;
        auto id     = reinterpret_cast<uintptr_t>(&s);

        s.next = m_random.make_bytes(sizeof(id) + m_random.below(most));
        memcpy(s.next.data(), &id, sizeof(id));

        /* UCS_ERR_BUSY says to try again */
        for (unsigned tries = 0; send_next(&s) == UCS_ERR_NO_RESOURCE;
             ++tries) {
            if (ep_pending_add(s.ep, &s) == UCS_OK) {
                return;
            }

            ASSERT_LT(tries, 10u) << "it can neither send nor wait";
        }

        s.next.clear();
    }

    /* NULL unless the operation is in progress */
    completion *try_start(const std::function<ucs_status_t(completion *)> &call)
    {
        completion &comp = add_completion();
        bool has_started = call(&comp) == UCS_INPROGRESS;

        comp.count -= !has_started;
        return has_started ? &comp : nullptr;
    }

    void start_transfer(stream &s)
    {
        size_t length  = 1 + m_random.below(m_random.below(3) ? 2000 : 50000);
        region &local  = add_region(m_parties[s.from], length,
                                    m_random.below(2));
        region &remote = add_region(m_parties[s.to], length, m_random.below(2));
        bool is_put    = m_random.below(2);
        completion *comp = try_start([&](completion *c) {
            return (!is_put && (length <= m_config.max_bcopy) &&
                    m_random.below(2)) ?
                           ep_get_bcopy(s.ep, local.data.data(), length,
                                        remote.data.data(), remote.key(), c) :
                           ep_zcopy(s.ep, is_put, local.data.data(),
                                    &local.memory, length, remote.data.data(),
                                    remote.key(), c);
        });

        if (comp != nullptr) {
            ++s.ops;
            m_transfers.push_back({s, local, remote, *comp, is_put,
                                   is_put ? local.data : remote.data});
        } else {
            discard(local);
            discard(remote);
        }
    }

    void start_add(stream &s)
    {
        counter &c = m_counters[(2 * s.to) + m_random.below(2)];
        auto &add  = c.adds.emplace_back(0, nullptr);

        add.second = try_start([&](completion *comp) {
            return ep_atomic(s.ep, UCT_ATOMIC_OP_ADD, 8, 1, 0, &add.first,
                             c.word->data.data(), c.word->key(), comp);
        });
        if (add.second == nullptr) {
            c.adds.pop_back();
        }
    }

    /* Destroying an endpoint may wait for a set-up call to end */
    void replace(stream *&s, bool is_in_setup)
    {
        bool has_failed = m_parties[s->from].errors.count(s->ep) > 0;

        if ((has_failed || s->next.empty()) && !(is_in_setup && (s->ops > 0))) {
            EXPECT_TRUE(m_has_failures || !has_failed);
            m_parties[s->from].errors.erase(s->ep);
            s->is_cancelled = true;
            s->next.clear();
            destroy_ep(s->ep);
            s = &open_stream(s->from, s->to);
        }
    }

    void act_as_owner(size_t from, bool is_in_setup)
    {
        stream *&s    = m_live[from][m_random.below(m_live[from].size())];
        size_t choice = m_random.below(100);

        if ((choice < 1) || (m_parties[from].errors.count(s->ep) > 0)) {
            replace(s, is_in_setup);
        } else if (choice < 50) {
            node_progress(m_parties[from].node);
        } else if (!s->next.empty()) {
            return;
        } else if (choice < 70) {
            start_message(*s);
        } else if (choice < 82) {
            start_transfer(*s);
        } else if (choice < 92) {
            start_add(*s);
        } else if (choice < 94) {
            try_start([&](completion *c) { return ep_check(s->ep, c); });
        } else if (choice < 97) {
            try_start([&](completion *c) { return ep_flush(s->ep, 0, c); });
        } else if (choice < 99) {
            ep_fence(s->ep);
        } else if (m_random.below(2) == 0) {
            s->is_cancelled = true;
            ep_flush(s->ep, UCT_FLUSH_FLAG_CANCEL, nullptr);
            replace(s, is_in_setup);
        }
    }

    void act(size_t index)
    {
        party &p      = m_parties[index];
        size_t choice = m_random.below(1000);

        if (choice < 300) {
            node_run_nic(p.node, 1 + m_random.below(8));
        } else if (choice < 330) {
            fabric_advance(MSEC);
        } else if (choice < 335) {
            p.is_stopped            = !p.is_stopped && (m_random.below(4) == 0);
            p.is_away               = !p.is_away && (m_random.below(4) == 0);
            p.faults().holds_copies = m_random.below(4) == 0;
        } else if ((choice < 338) && m_has_failures) {
            node_fail_link(p.node, m_parties[m_random.below(PARTIES)].node);
        } else if (!p.is_stopped && (p.is_away || (choice < 500))) {
            p.on_unlocked = [this, index] { act_as_owner(index, true); };
            node_serve(p.node);
        } else if (!p.is_stopped) {
            p.on_unlocked = [&p] { node_serve(p.node); };
            act_as_owner(index, false);
        }

        p.on_unlocked = nullptr;
    }

    static void discard(region &r)
    {
        deregister(r);
        r.data = bytes();
    }

    /* One that has failed must not touch its local memory again */
    void check_transfers()
    {
        m_transfers.remove_if([this](transfer &t) {
            if (!t.comp.is_done()) {
                return false;
            }

            --t.by.ops;
            if (t.comp.status == UCS_OK) {
                EXPECT_TRUE(same_bytes(t.data, t.local.data));
                EXPECT_TRUE(same_bytes(t.data, t.remote.data));
                discard(t.local);
                discard(t.remote);
                ++m_transferred;
            } else {
                EXPECT_TRUE(m_has_failures || t.by.is_cancelled);
                deregister(t.local);
                t.data = t.local.data;
                m_failed.push_back(t);
            }

            return true;
        });
    }

    void check_messages()
    {
        std::map<const void *, std::vector<bytes>> received;
        const void *id;

        for (const party &p : m_parties) {
            for (const bytes &message : p.messages) {
                memcpy(&id, message.data(), sizeof(id));
                received[id].push_back(message);
            }
        }

        /* A failure may lose the end of a stream, but leaves no gap */
        for (stream &s : m_streams) {
            if (m_has_failures && (received[&s].size() < s.sent.size())) {
                s.sent.resize(received[&s].size());
            }

            EXPECT_TRUE(s.sent == received[&s]);
        }
    }

    static void check_counter(const counter &c)
    {
        std::set<uint64_t> seen;
        uint64_t end;

        memcpy(&end, c.word->data.data(), sizeof(end));
        EXPECT_LE(end - c.start, c.adds.size());
        for (const auto &add : c.adds) {
            if (add.second->status == UCS_OK) {
                EXPECT_LT(add.first - c.start, end - c.start);
                EXPECT_TRUE(seen.insert(add.first).second);
            }
        }
    }

    size_t count_unfinished()
    {
        check_transfers();
        return m_transfers.size() +
               std::count_if(m_streams.begin(), m_streams.end(),
                             [this](const stream &s) {
                                 return !s.next.empty() &&
                                        !m_parties[s.from].errors.count(s.ep);
                             });
    }

    void run(bool has_failures)
    {
        m_has_failures        = has_failures;
        m_config.max_links    = has(UCT_CCBUF_CAP_READ) ? 3 : PARTIES;
        m_config.chunks       = std::min(m_config.chunks, 3u);
        m_config.am_backlog   = 512;
        m_config.control_loss = has_failures ? 0 : 10;
        for (size_t i = 0; i < PARTIES; ++i) {
            party &p = add_party();

            for (bool is_shared : {false, true}) {
                counter &c = m_counters.emplace_back();

                c.word = &add_region(p, sizeof(c.start), is_shared);
                memcpy(&c.start, c.word->data.data(), sizeof(c.start));
            }
        }

        /* Two of a party's endpoints lead to the same peer */
        for (size_t i = 0; i < (PARTIES * PARTIES); ++i) {
            size_t from = i / PARTIES, hops = 1 + (i % (PARTIES - 1));

            m_live[from].push_back(&open_stream(from, (from + hops) % PARTIES));
        }

        for (unsigned i = 0; (i < STEPS) && !HasFailure(); ++i) {
            act(m_random.below(PARTIES));
            check_transfers();
        }

        finish();
    }

    void finish()
    {
        for (party &p : m_parties) {
            p.is_stopped = p.is_away = false;
            p.faults().holds_copies  = 0;
        }

        for (size_t left; (left = count_unfinished()) > 0;) {
            run_until([&] { return count_unfinished() < left; });
        }

        pass_time(200);
        check_messages();
        std::for_each(m_counters.begin(), m_counters.end(), check_counter);
        for (const transfer &t : m_failed) {
            EXPECT_TRUE(same_bytes(t.data, t.local.data));
        }

        for (party &p : m_parties) {
            EXPECT_TRUE(m_has_failures || p.errors.empty());
            p.errors.clear();
        }

        EXPECT_GT(m_transferred, 50u);
    }

    bool m_has_failures    = false;
    unsigned m_transferred = 0;
    std::deque<stream> m_streams;
    std::vector<stream *> m_live[PARTIES];
    std::list<transfer> m_transfers, m_failed;
    std::deque<counter> m_counters;
};

TEST_P(test_random, nothing_is_lost)
{
    run(false);
}

TEST_P(test_random, failures_end_each_op_once)
{
    run(true);
}

CCBUF_ON_ALL_LINKS(test_random);

} // namespace ccbuf
