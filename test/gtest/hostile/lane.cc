/* SPDX-License-Identifier: BSD-3-Clause */

#include "lane.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace ccbuf {

namespace {

constexpr size_t GAP      = 8;
constexpr size_t MAX_SIZE = 20 * KIB;

} // namespace

lane::lane(entity &from, entity &to, uint8_t id, const span &local,
           const span &remote, random_source &random) :
    m_from(from), m_to(to), m_id(id), m_random(random), m_local{local, {}, {}},
    m_remote{to.reg(remote.data, remote.length), {}, {}}
{
}

/* Fresh bytes at the same offset of both arenas, with a gap after them */
size_t lane::reserve(size_t length)
{
    const size_t offset = m_local.before.size();

    for (image *side : {&m_local, &m_remote}) {
        bytes fresh = side->arena
                              .sub(offset, (length + (2 * GAP) - 1) / GAP * GAP)
                              .randomize(m_random);

        side->before.insert(side->before.end(), fresh.begin(), fresh.end());
        side->after.insert(side->after.end(), fresh.begin(), fresh.end());
    }

    return offset;
}

void lane::plan_transfer()
{
    const auto &cap   = m_from.attr().cap;
    const size_t kind = m_random.below(4);
    const bool is_put = kind == 0, is_get = kind == 1;
    /* A short get holds this thread until the target's progress thread answers,
     * which without sealing the host can keep it from doing for ever */
    const size_t way = (is_get &&
                        (!m_checks_data || (m_random.below(128) != 0))) ?
                               (1 + m_random.below(2)) :
                               m_random.below(3);
    const method how = std::array{method::SHORT, method::BCOPY,
                                  method::ZCOPY}[way];
    auto limit_of    = [way](const auto &c) {
        return std::array{c.max_short, c.max_bcopy, c.max_zcopy}[way];
    };
    const size_t limit = is_put ? limit_of(cap.put) :
                         is_get ? limit_of(cap.get) :
                                  limit_of(cap.am);
    const size_t length =
            std::min(limit, GAP + m_random.below((m_random.below(8) == 0) ?
                                                         (MAX_SIZE - GAP) :
                                                         200));
    const size_t offset = reserve(length);
    const span local    = m_local.arena.sub(offset, length);
    const span remote   = m_remote.arena.sub(offset, length);

    if (is_put) {
        memcpy(&m_remote.after[offset], local.data, length);
        m_operations.push_back(operation::put(how, {local}, remote));
    } else if (is_get) {
        memcpy(&m_local.after[offset], remote.data, length);
        m_operations.push_back(operation::get(how, {local}, remote));
    } else {
        m_messages.push_back({m_connection, local.read()});
        m_operations.push_back(operation::am(how, {local}, m_id));
    }
}

/* An addition shows if it is executed twice */
void lane::plan_atomic()
{
    const size_t width   = (m_random.below(2) == 0) ? 4 : 8;
    const size_t offset  = reserve(width);
    const span word      = m_remote.arena.sub(offset, width);
    const uint64_t old   = load_word(word.data, width);
    const uint64_t value = m_random.next();
    const uint64_t sum = atomic_result(UCT_ATOMIC_OP_ADD, width, old, value, 0);
    const auto narrow  = static_cast<uint32_t>(sum);

    memcpy(&m_remote.after[offset],
           (width == sizeof(sum)) ? static_cast<const void *>(&sum) : &narrow,
           width);
    if (m_random.below(2) == 0) {
        m_operations.push_back(
                operation::atomic_post(UCT_ATOMIC_OP_ADD, word, value));
        return;
    }

    operation &op = m_operations.emplace_back(
            operation::atomic_fetch(UCT_ATOMIC_OP_ADD, word, value));
    op.on_done = [this, &op, old] {
        if (m_checks_data && (op.status() == UCS_OK)) {
            EXPECT_EQ(old, op.fetched());
        }
    };
}

void lane::begin_round(unsigned count, bool checks_data)
{
    if (m_ep == nullptr) {
        m_ep = &m_from.connect(m_to);
    }

    m_checks_data = checks_data;
    m_started     = 0;
    m_operations.clear();
    for (image *side : {&m_local, &m_remote}) {
        side->before.clear();
        side->after.clear();
    }

    for (; (count > 0) &&
           (m_local.before.size() + MAX_SIZE + (2 * GAP) <= ARENA_SIZE);
         --count) {
        if (m_random.below(6) == 0) {
            plan_atomic();
        } else {
            plan_transfer();
        }
    }

    m_operations.push_back(operation::ep_flush());
}

bool lane::awaits_messages() const
{
    return m_checks_data && !m_messages.empty() &&
           (m_messages.back().connection == m_connection);
}

bool lane::advance()
{
    bool has_failed = false;

    while ((m_started < m_operations.size()) &&
           (m_operations[m_started].start(*m_ep) != UCS_ERR_NO_RESOURCE)) {
        ++m_started;
    }

    for (const operation &op : m_operations) {
        if (!op.done()) {
            return false;
        }

        has_failed |= op.status() != UCS_OK;
    }

    /* A failure must reach the error handler, and a success the receiver */
    return has_failed ? !m_ep->errors.empty() : !awaits_messages();
}

void lane::image::check(bool is_complete) const
{
    if (is_complete) {
        EXPECT_TRUE(arena.sub(0, after.size()).holds(after));
        return;
    }

    for (size_t i = 0; i < after.size(); ++i) {
        if ((arena.data[i] != before[i]) && (arena.data[i] != after[i])) {
            FAIL() << "byte " << i << " is neither old nor new";
        }
    }
}

bool lane::end_round()
{
    const bool is_flushed = m_operations.back().status() == UCS_OK;

    for (const operation &op : m_operations) {
        op.check_completion_count();
        EXPECT_TRUE(!is_flushed || (op.status() == UCS_OK))
                << "a flush succeeded after a failure";
    }

    EXPECT_LE(m_ep->errors.size(), 1U);
    if (!m_ep->errors.empty()) {
        disconnect();
    }

    if (m_checks_data) {
        m_local.check(is_flushed);
        m_remote.check(is_flushed);
    }

    return is_flushed;
}

/* The host may keep a request back, so the key goes with the connection */
void lane::disconnect()
{
    if (m_ep != nullptr) {
        std::exchange(m_ep, nullptr)->destroy();
        ++m_connection;
        m_to.dereg(m_remote.arena);
        m_remote.arena = m_to.reg(m_remote.arena.data, m_remote.arena.length);
    }
}

void lane::receive(const message &m)
{
    auto found = std::find_if(m_messages.begin(), m_messages.end(),
                              [&](const sent_message &sent) {
                                  return sent.data == m.data;
                              });

    if (!m_checks_data) {
        return;
    }

    ASSERT_TRUE(found != m_messages.end())
            << "a message is wrong, or came twice or late";

    /* Only the last ones of a connection that failed may be missing */
    EXPECT_TRUE((found == m_messages.begin()) ||
                (std::prev(found)->connection != found->connection))
            << "a message overtook another";
    m_messages.erase(m_messages.begin(), found + 1);
}

std::string lane::describe() const
{
    std::string text = "lane " + std::to_string(m_id) + ": " +
                       std::to_string(m_ep->errors.size()) + " errors, " +
                       (awaits_messages() ? "messages due, " : "") + "statuses";

    for (const operation &op : m_operations) {
        text += " " + std::to_string(op.status());
    }

    return text;
}

} // namespace ccbuf
