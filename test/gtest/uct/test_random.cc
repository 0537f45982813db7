/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A seeded mix of all operations among three peers, checked against a model in
 * which each operation takes effect when it is posted. That is true of the
 * transport too, provided that a fence or a flush separates any two accesses
 * that overlap, one of them a write; the generator inserts them.
 */

#include "uct_test.h"

#include <algorithm>
#include <cstring>

namespace ccbuf {

class test_random : public uct_test {
protected:
    void run_mix(const settings &config, size_t window, unsigned epochs)
    {
        m_window = window;
        for (peer &p : m_peers) {
            p.self = &add_entity(config);
            for (size_t k = 0; k < 2; ++k) {
                p.arena[k] = p.self->alloc(MEMORY_KINDS[k], 8 * window);
            }
        }

        for (peer &from : m_peers) {
            for (peer &to : m_peers) {
                link &l = m_links.emplace_back();

                l = {&from, &to, &from.self->connect(*to.self), {}, {}, {}, {}};
                for (size_t k = 0; k < 2; ++k) {
                    l.window[k] = to.self->alloc(MEMORY_KINDS[k], window);
                    l.model[k]  = l.window[k].randomize(m_random);
                }
            }
        }

        for (unsigned epoch = 0; (epoch < epochs) && !HasFailure(); ++epoch) {
            SCOPED_TRACE("epoch " + std::to_string(epoch));
            for (peer &p : m_peers) {
                p.self->slowdown = 1 + m_random.below(4);
            }
            for (unsigned i = 0; (i < 400) && step(); ++i) {
                if (m_random.below(4) == 0) {
                    progress();
                }
            }
            verify();
        }
    }

private:
    struct peer {
        entity *self;
        span arena[2]; /* Local buffers, handed out once per epoch */
        size_t used;
    };

    struct access {
        span range;
        bool writes;
    };

    /* Each endpoint has a shared and a private window to itself */
    struct link {
        peer *from;
        peer *to;
        endpoint *ep;
        span window[2];
        bytes model[2];
        std::vector<access> unordered;
        std::vector<bytes> messages;
    };

    /* Returns false when a peer's arena is used up */
    bool step()
    {
        link &l       = m_links[m_random.below(m_links.size())];
        size_t choice = m_random.below(10);

        if (l.from->used + m_window > l.from->arena[0].length) {
            return false;
        }

        if (choice < 2) {
            send_message(l);
        } else if (choice < 4) {
            atomic(l);
        } else {
            transfer(l, choice < 7);
        }
        return true;
    }

    /* Small lengths are as likely as large ones */
    size_t random_length(size_t limit)
    {
        return m_random.below(
                (std::min(limit, m_window) >> m_random.below(10)) + 1);
    }

    /* Fills `data` with what the new buffers hold */
    span_list take_local(peer &p, size_t length, size_t max_iov, bytes &data)
    {
        span_list iov = split(p.arena[0].sub(p.used, length),
                              1 + m_random.below(max_iov));

        for (span &piece : iov) {
            piece = p.arena[m_random.below(2)].sub(piece.data - p.arena[0].data,
                                                   piece.length);
            m_random.fill(piece.data, piece.length);
            data.insert(data.end(), piece.data, piece.data + piece.length);
        }

        p.used += length;
        return iov;
    }

    void order(link &l, const span &range, bool writes)
    {
        auto conflicts = [&](const access &a) {
            return (writes || a.writes) &&
                   (a.range.address() < range.address() + range.length) &&
                   (range.address() < a.range.address() + a.range.length);
        };

        if (std::any_of(l.unordered.begin(), l.unordered.end(), conflicts)) {
            const operation barriers[] = {operation::ep_fence(),
                                          operation::ep_fence(),
                                          operation::iface_fence(),
                                          operation::ep_flush()};

            run(*l.ep, barriers[m_random.below(4)]);
            l.unordered.clear();
        }

        l.unordered.push_back({range, writes});
    }

    void send_message(link &l)
    {
        const auto &cap = l.from->self->attr().cap.am;
        auto how        = static_cast<method>(m_random.below(4));
        size_t limits[] = {cap.max_short, cap.max_short, cap.max_bcopy,
                           cap.max_zcopy};
        size_t length   = std::max<size_t>(
                8, random_length(limits[static_cast<int>(how)]));
        bool has_iov = (how == method::SHORT_IOV) || (how == method::ZCOPY);

        post(*l.ep, operation::am(how,
                                  take_local(*l.from, length,
                                             has_iov ? cap.max_iov : 1,
                                             l.messages.emplace_back()),
                                  l.from - m_peers));
    }

    void transfer(link &l, bool is_put)
    {
        const auto &cap = l.from->self->attr().cap;
        size_t choice   = m_random.below(4);
        method how      = method::ZCOPY;
        size_t limit    = m_window;
        size_t max_iov  = std::min(cap.put.max_iov, cap.get.max_iov);
        bytes data;

        if (choice < 2) {
            how     = (is_put && (choice == 0)) ? method::SHORT : method::BCOPY;
            limit   = (how == method::SHORT) ?
                              cap.put.max_short :
                              std::min(cap.put.max_bcopy, cap.get.max_bcopy);
            max_iov = 1;
        }

        size_t length  = random_length(limit);
        size_t k       = m_random.below(2);
        size_t offset  = random_length(m_window - length);
        span remote    = l.window[k].sub(offset, length);
        uint8_t *model = l.model[k].data() + offset;
        span_list iov  = take_local(*l.from, length, max_iov, data);

        order(l, remote, is_put);
        if (is_put) {
            std::copy(data.begin(), data.end(), model);
            post(*l.ep, operation::put(how, iov, remote));
            return;
        }

        post(*l.ep, operation::get(how, iov, remote));
        for (const span &piece : iov) {
            m_gets.emplace_back(piece, bytes(model, model + piece.length));
            model += piece.length;
        }
    }

    void atomic(link &l)
    {
        auto opcode = static_cast<uct_atomic_op_t>(
                m_random.below(UCT_ATOMIC_OP_LAST));
        size_t width     = 4 << m_random.below(2);
        size_t k         = m_random.below(2);
        size_t offset    = random_length(m_window - width) / width * width;
        span word        = l.window[k].sub(offset, width);
        uint8_t *model   = l.model[k].data() + offset;
        uint64_t old     = load_word(model, width);
        uint64_t value   = m_random.next();
        uint64_t compare = old + m_random.below(2);
        uint64_t wide    = atomic_result(opcode, width, old, value, compare);
        auto narrow      = static_cast<uint32_t>(wide);

        memcpy(model, (width == 8) ? static_cast<void *>(&wide) : &narrow,
               width);
        order(l, word, true);
        if ((opcode < UCT_ATOMIC_OP_SWAP) && (m_random.below(2) == 0)) {
            post(*l.ep, operation::atomic_post(opcode, word, value));
        } else {
            m_fetches.emplace_back(
                    &post(*l.ep, operation::atomic_fetch(opcode, word, value,
                                                         compare)),
                    old);
        }
    }

    std::vector<bytes> received(const link &l) const
    {
        std::vector<bytes> result;

        for (const message &m : l.to->self->inbox) {
            if (m.id == l.from - m_peers) {
                result.push_back(m.data);
            }
        }

        return result;
    }

    void verify()
    {
        for (link &l : m_links) {
            flush(*l.ep);
            EXPECT_TRUE(l.window[0].holds(l.model[0])) << "the shared window";
            EXPECT_TRUE(l.window[1].holds(l.model[1])) << "the private window";
            wait_until([&] { return received(l).size() >= l.messages.size(); });
            EXPECT_TRUE(received(l) == l.messages);
            l.unordered.clear();
            l.messages.clear();
        }

        wait_all();
        for (const auto &[destination, data] : std::exchange(m_gets, {})) {
            EXPECT_TRUE(destination.holds(data)) << "a get";
        }
        for (const auto &[op, old] : std::exchange(m_fetches, {})) {
            EXPECT_EQ(old, op->fetched());
        }
        for (peer &p : m_peers) {
            p.used = 0;
            p.self->inbox.clear();
        }
    }

    size_t m_window = 0;
    peer m_peers[3] = {};
    std::vector<link> m_links;
    std::vector<std::pair<span, bytes>> m_gets;
    std::vector<std::pair<operation *, uint64_t>> m_fetches;
};

TEST_P(test_random, with_the_default_settings)
{
    run_mix({}, 256 * KIB, GetParam().rounds(8));
}

TEST_P(test_random, with_the_smallest_pools_and_queues)
{
    run_mix(smallest_settings(), 32 * KIB, GetParam().rounds(8));
}

CCBUF_INSTANTIATE(test_random);

} // namespace ccbuf
