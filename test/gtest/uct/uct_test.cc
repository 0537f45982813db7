/* SPDX-License-Identifier: BSD-3-Clause */

#include "uct_test.h"

#include <algorithm>
#include <numeric>

namespace ccbuf {

std::string to_string(route r)
{
    return to_string(r.local) + " local, " + to_string(r.remote) + " remote";
}

settings uct_test::smallest_settings()
{
    settings config = {{"SEG_SIZE", "256"},
                       {"TX_QUEUE_LEN", "16"},
                       {"RX_QUEUE_LEN", "16"}};

    if (!GetParam().retransmits()) {
        config.insert(config.end(), {{"CHUNK_SIZE", "4k"},
                                     {"STAGING_CHUNKS", "1"},
                                     {"PEER_CHUNKS", "1"}});
    }

    if (!GetParam().has_peer_queues()) {
        config.emplace_back("RX_BUFFERS", "32");
    }

    return config;
}

std::vector<size_t> uct_test::interesting_sizes(size_t least, size_t limit)
{
    const size_t small = 600, max_bcopy = 8256;
    /* With the immediate, which on SRD is a part of the header */
    const size_t max_inline  = nic::is_efa() ? 36 : 128;
    const bool is_rc         = GetParam().has_peer_queues();
    const size_t link_header = (is_rc ? 4 : 12) + GetParam().seal_size();
    const size_t max_frame   = GetParam().retransmits() ? 4096 : 8320;
    const size_t largest     = (GetParam().is_exhaustive() ? 512 : 128) * KIB;
    std::vector<size_t> thresholds = {1,        8,
                                      64,       max_inline,
                                      256,      4 * KIB,
                                      8 * KIB,  max_bcopy,
                                      64 * KIB, std::min(limit, largest)};
    std::vector<size_t> sizes;

    /* After the frame's header come nothing, a reply's count, or a place */
    for (size_t fixed : {0, 4, 16}) {
        size_t headers = link_header + 8 + fixed;

        thresholds.insert(thresholds.end(),
                          {std::max(max_inline, headers + 8) - headers,
                           256 - headers, max_frame - headers,
                           2 * (max_frame - headers)});
    }

    if (GetParam().is_exhaustive()) {
        sizes.resize(small + 1);
        std::iota(sizes.begin(), sizes.end(), 0);
        thresholds.insert(thresholds.end(), {12 * KIB, 192 * KIB, 320 * KIB});
        for (size_t size = KIB; size < largest; size *= 2) {
            thresholds.push_back(size);
        }
    }

    for (int i = 0; i < 8; ++i) {
        sizes.push_back(m_random.below(small));
        sizes.push_back(m_random.below(small << i));
    }

    for (size_t threshold : thresholds) {
        sizes.insert(sizes.end(), {threshold - 1, threshold, threshold + 1});
    }

    std::sort(sizes.begin(), sizes.end());
    sizes.erase(std::unique(sizes.begin(), sizes.end()), sizes.end());
    return {std::lower_bound(sizes.begin(), sizes.end(), least),
            std::upper_bound(sizes.begin(), sizes.end(), limit)};
}

uint64_t atomic_result(uct_atomic_op_t opcode, size_t width, uint64_t old_value,
                       uint64_t value, uint64_t compare)
{
    uint64_t mask = (width == sizeof(uint64_t)) ? UINT64_MAX : UINT32_MAX;

    switch (opcode) {
    case UCT_ATOMIC_OP_ADD:
        return (old_value + value) & mask;
    case UCT_ATOMIC_OP_AND:
        return old_value & value;
    case UCT_ATOMIC_OP_OR:
        return (old_value | value) & mask;
    case UCT_ATOMIC_OP_XOR:
        return (old_value ^ value) & mask;
    case UCT_ATOMIC_OP_SWAP:
        return value & mask;
    default:
        return (old_value == (compare & mask)) ? (value & mask) : old_value;
    }
}

uint64_t load_word(const void *address, size_t width)
{
    if (width == sizeof(uint64_t)) {
        return __atomic_load_n(static_cast<const uint64_t *>(address),
                               __ATOMIC_ACQUIRE);
    }

    return __atomic_load_n(static_cast<const uint32_t *>(address),
                           __ATOMIC_ACQUIRE);
}

uct_test::uct_test() : cluster(GetParam())
{
}

span_list uct_test::split(const span &whole, size_t count)
{
    span_list pieces(count);
    size_t offset = 0;

    for (size_t i = 0; i < count; ++i) {
        size_t left   = whole.length - offset;
        size_t length = left;

        if (i + 1 < count) {
            length = m_random.below((2 * left / (count - i)) + 1);
        }

        pieces[i] = whole.sub(offset, length);
        offset += length;
    }

    return pieces;
}

span_list uct_test::alloc_each(entity &owner, memory kind,
                               const std::vector<size_t> &sizes)
{
    const size_t gap = 3;
    size_t offset    = gap;
    span arena = owner.alloc(kind, std::accumulate(sizes.begin(), sizes.end(),
                                                   gap * (sizes.size() + 1)));
    span_list result;

    for (size_t size : sizes) {
        result.push_back(arena.sub(offset, size));
        offset += size + gap;
    }

    return result;
}

span_list uct_test::alloc_mixed(entity &owner, size_t length, size_t count)
{
    span whole[]     = {owner.alloc(memory::SHARED, length),
                        owner.alloc(memory::PRIVATE, length)};
    span_list pieces = split(whole[0], count);

    for (size_t i = m_random.below(2); i < count; i += 2) {
        pieces[i] = whole[1].sub(pieces[i].data - whole[0].data,
                                 pieces[i].length);
    }

    return pieces;
}

size_t uct_test::exhaust(endpoint &ep, const operation &op)
{
    operation *next = &keep(op);
    size_t count    = 0;

    poll_until([&] {
        if (next->start(ep) == UCS_ERR_NO_RESOURCE) {
            /* What the link lacks comes back by itself, but may take a while */
            flush(ep);
            settle();
            if (next->start(ep) == UCS_ERR_NO_RESOURCE) {
                return true;
            }
        }

        EXPECT_FALSE(UCS_STATUS_IS_ERR(next->status()));
        next = &keep(op);
        ++count;
        return false;
    });

    return count;
}

void uct_test::check_put_and_get(endpoint &ep, const span &local,
                                 const span &remote)
{
    bytes data = local.randomize(m_random);

    post(ep, operation::put(method::ZCOPY, {local}, remote));
    flush(ep);
    EXPECT_TRUE(remote.holds(data)) << "after a put";

    data = remote.randomize(m_random);
    run(ep, operation::get(method::ZCOPY, {local}, remote));
    EXPECT_TRUE(local.holds(data)) << "after a get";
}

void uct_test::check_traffic(endpoint &ep, entity &target, size_t length)
{
    const uint8_t id = UCT_AM_ID_MAX - 1;
    span payload     = ep.owner.alloc(memory::PRIVATE, 100);
    bytes data       = payload.randomize(m_random);

    post(ep, operation::am(method::BCOPY, {payload}, id));
    wait_until([&] {
        return std::any_of(target.inbox.begin(), target.inbox.end(),
                           [&](const message &m) {
                               return (m.id == id) && (m.data == data);
                           });
    });

    for (route r : ROUTES) {
        SCOPED_TRACE(to_string(r));
        check_put_and_get(ep, ep.owner.alloc(r.local, length),
                          target.alloc(r.remote, length));
    }

    EXPECT_TRUE(ep.errors.empty());
}

void uct_test::expect_one_error(const endpoint &ep)
{
    wait_until([&] { return !ep.errors.empty(); });
    settle();
    EXPECT_EQ(1U, ep.errors.size());
    EXPECT_TRUE(UCS_STATUS_IS_ERR(ep.errors[0]));
}

void uct_test::expect_invalid(endpoint &ep, const operation &op,
                              const std::string &words, site at)
{
    testing::ScopedTrace trace(at.file, at.line, "expect_invalid");

    EXPECT_EQ(UCS_ERR_INVALID_PARAM, attempt(ep, op, at).status());
    m_log.expect(words, at);
}

void uct_test::expect_refused(entity &from, entity &to, const operation &op,
                              const std::string &words, site at)
{
    testing::ScopedTrace trace(at.file, at.line, "expect_refused");

    /* A key that has ended is logged at UCX_FAILURE's level */
    log_catcher::catch_info();

    endpoint &ep        = from.connect(to);
    operation &started  = attempt(ep, op, at);
    ucs_status_t status = started.status();

    if (!UCS_STATUS_IS_ERR(status)) {
        operation &flushed = attempt(ep, operation::ep_flush(), at);

        wait_until([&] { return started.done() && flushed.done(); }, at);
        if (flushed.status() == UCS_OK) {
            abort_test("the operation was not refused", at);
        }

        wait_until([&] { return !ep.errors.empty(); }, at);
        EXPECT_TRUE((status == UCS_OK) || (started.status() != UCS_OK));
        EXPECT_EQ(UCS_ERR_CONNECTION_RESET, ep.errors[0])
                << "UCP expects the status of a failed endpoint";
        settle();
        EXPECT_EQ(1U, ep.errors.size());
    }

    ep.destroy();
    m_log.expect(words, at);
}

void uct_pair_test::SetUp()
{
    uct_test::SetUp();
    if (!IsSkipped()) {
        entity &from = add_entity(pair_settings());

        m_target = &add_entity(pair_settings());
        m_ep     = &establish(from, *m_target);
    }
}

settings uct_pair_test::pair_settings() const
{
    return {};
}

entity &uct_pair_test::initiator() const
{
    return m_ep->owner;
}

entity &uct_pair_test::target() const
{
    return *m_target;
}

endpoint &uct_pair_test::ep() const
{
    return *m_ep;
}

} // namespace ccbuf
