/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What the host can read. Each operation carries a marker of its own, which is
 * then looked for in all shared memory and in all that the NIC has moved.
 */

#include "host_test.h"

#include <cstring>

namespace ccbuf {

class test_marker : public host_test {
protected:
    ~test_marker() override
    {
        if (nic::is_simulated()) {
            simnic_watch(nullptr, 0);
        }
    }

    void send_by_every_operation(const std::string &cipher)
    {
        set_cipher(cipher);
        if (IsSkipped()) {
            return;
        }

        entity &from = add_entity();

        m_is_sealed = !cipher.empty();
        m_target    = &add_entity();
        m_ep        = &establish(from, *m_target);

        /* First, while too little ciphertext exists to hold 4 bytes by chance
         */
        for (size_t width : {sizeof(uint32_t), sizeof(uint64_t)}) {
            for (memory kind : MEMORY_KINDS) {
                SCOPED_TRACE(to_string(kind) + " " + std::to_string(width));
                send_atomics(alloc(*m_target, kind, width));
            }
        }

        for (route r : ROUTES) {
            SCOPED_TRACE(to_string(r));
            send_payloads(alloc(from, r.local, BULK_SIZE),
                          alloc(*m_target, r.remote, BULK_SIZE));
        }
    }

private:
    /* Fresh heap memory has this bit in every byte, so no marker has */
    void new_marker(size_t length)
    {
        m_marker = m_random.make_bytes(length);
        for (uint8_t &byte : m_marker) {
            byte = (byte & ~0x10) | 0x80;
        }

        simnic_watch(m_marker.data(), m_marker.size());
    }

    bytes mark(const span &range)
    {
        new_marker(std::min(range.length, sizeof(uint64_t)));
        for (size_t i = 0; i < range.length; ++i) {
            range.data[i] = m_marker[i % m_marker.size()];
        }

        return range.read();
    }

    operation &send(const operation &op)
    {
        operation &sent = run(*m_ep, op);

        flush(*m_ep);
        EXPECT_EQ(m_is_sealed, simnic_watch_hits() == 0)
                << "in the NIC's copies";
        if (nic::is_bounce()) {
            EXPECT_EQ(m_is_sealed, simnic_scan_shared() == 0)
                    << "in shared memory";
        }

        return sent;
    }

    void send_atomics(const span &word)
    {
        const bytes zero(word.length);
        uint64_t value;

        auto next_value = [&] {
            mark(word);
            value = load_word(word.data, word.length);
        };

        for (uct_atomic_op_t opcode :
             {UCT_ATOMIC_OP_ADD, UCT_ATOMIC_OP_AND, UCT_ATOMIC_OP_OR,
              UCT_ATOMIC_OP_XOR, UCT_ATOMIC_OP_SWAP, UCT_ATOMIC_OP_CSWAP}) {
            const bytes neutral(word.length,
                                (opcode == UCT_ATOMIC_OP_AND) ? 0xff : 0);
            SCOPED_TRACE(opcode);

            next_value();
            word.write(neutral);
            send(operation::atomic_fetch(opcode, word, value));
            EXPECT_TRUE(word.holds(m_marker)) << "as the operand";

            next_value();
            EXPECT_EQ(value,
                      send(operation::atomic_fetch(opcode, word, 0)).fetched());

            if (opcode == UCT_ATOMIC_OP_CSWAP) {
                next_value();
                send(operation::atomic_fetch(opcode, word, 0, value));
                EXPECT_TRUE(word.holds(zero)) << "as the value to compare";
            } else if (opcode != UCT_ATOMIC_OP_SWAP) {
                next_value();
                word.write(neutral);
                send(operation::atomic_post(opcode, word, value));
                EXPECT_TRUE(word.holds(m_marker)) << "as a posted operand";
            }
        }
    }

    /* Inline, in a cell, in a frame, in several frames, and in chunks */
    static std::vector<size_t> sizes_up_to(size_t limit)
    {
        std::vector<size_t> sizes;

        for (size_t size : {size_t(16), size_t(200), 3 * KIB, 20 * KIB}) {
            if (size < limit) {
                sizes.push_back(size);
            }
        }

        sizes.push_back(std::min(limit, BULK_SIZE));
        return sizes;
    }

    void send_message(method how, const span &payload, const span &header = {})
    {
        const bytes data = mark((header.length != 0) ? header : payload);

        m_target->inbox.clear();
        send(operation::am(how, {payload}, 0, header));
        wait_until([&] { return !m_target->inbox.empty(); });
        ASSERT_EQ(header.length + payload.length,
                  m_target->inbox[0].data.size());
        EXPECT_TRUE(
                same_bytes(data, m_target->inbox[0].data.data(), data.size()));
    }

    void send_payloads(const span &local, const span &remote)
    {
        const auto &cap = m_ep->owner.attr().cap;
        const struct {
            method how;
            size_t am, put, get;
        } limits[] = {{method::SHORT, cap.am.max_short, cap.put.max_short,
                       cap.get.max_short},
                      {method::BCOPY, cap.am.max_bcopy, cap.put.max_bcopy,
                       cap.get.max_bcopy},
                      {method::ZCOPY, cap.am.max_zcopy, cap.put.max_zcopy,
                       cap.get.max_zcopy}};

        for (const auto &limit : limits) {
            SCOPED_TRACE(to_string(limit.how));
            for (size_t size : sizes_up_to(limit.am)) {
                SCOPED_TRACE("a message of " + std::to_string(size));
                send_message(limit.how, local.sub(0, size));
            }

            for (size_t size : sizes_up_to(limit.put)) {
                SCOPED_TRACE("a put of " + std::to_string(size));
                bytes data = mark(local.sub(0, size));
                send(operation::put(limit.how, {local.sub(0, size)}, remote));
                EXPECT_TRUE(remote.sub(0, size).holds(data));
            }

            for (size_t size : sizes_up_to(limit.get)) {
                SCOPED_TRACE("a get of " + std::to_string(size));
                bytes data = mark(remote.sub(0, size));
                send(operation::get(limit.how, {local.sub(0, size)}, remote));
                EXPECT_TRUE(local.sub(0, size).holds(data));
            }
        }

        send_message(method::SHORT_IOV, local.sub(0, 32));
        send_message(method::ZCOPY, local.sub(32, 100), local.sub(0, 16));
    }

    entity *m_target = nullptr;
    endpoint *m_ep   = nullptr;
    bool m_is_sealed = false;
    bytes m_marker;
};

TEST_P(test_marker, open_mode_always_shows_it)
{
    send_by_every_operation("");
}

TEST_P(test_marker, no_setting_never_shows_it)
{
    send_by_every_operation(BY_DEFAULT);
}

TEST_P(test_marker, aes256gcm_never_shows_it)
{
    send_by_every_operation("aes256gcm");
}

TEST_P(test_marker, aegis128l_never_shows_it)
{
    send_by_every_operation("aegis128l");
}

CCBUF_INSTANTIATE_ON(test_marker, transport_variants());

} // namespace ccbuf
