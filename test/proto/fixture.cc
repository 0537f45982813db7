/* SPDX-License-Identifier: BSD-3-Clause */

#include "fixture.h"

#include <climits>

namespace ccbuf {

namespace {

constexpr unsigned MAX_STEPS = 200000;

ucs_status_t on_message(void *arg, void *data, size_t length, unsigned flags)
{
    auto *start = static_cast<uint8_t *>(data);

    static_cast<party *>(arg)->messages.emplace_back(start, start + length);
    return UCS_OK;
}

ucs_status_t on_error(void *arg, uct_ep_h ep, ucs_status_t status)
{
    EXPECT_TRUE(static_cast<party *>(arg)->errors.emplace(ep, status).second)
            << "an endpoint has failed twice";
    return UCS_OK;
}

void on_unlocked(void *arg)
{
    auto *p = static_cast<party *>(arg);

    if (p->on_unlocked) {
        p->on_unlocked();
    }
}

void on_frame(void *arg, const void *frame, size_t length)
{
    auto *p     = static_cast<party *>(arg);
    auto *start = static_cast<const uint8_t *>(frame);

    if (p->on_frame) {
        p->on_frame(bytes(start, start + length));
    }
}

} // namespace

completion::completion() :
    uct_completion_t{[](uct_completion_t *) {}, 1, UCS_OK}
{
}

proto_test::proto_test() : m_random(run_seed()), m_config()
{
    const link_kind &kind = GetParam();

    fabric_reset(m_random.next());
    m_config.caps              = kind.caps;
    m_config.is_sealed         = kind.is_sealed;
    m_config.max_packet        = 1000;
    m_config.room              = kind.is_awkward ? 3 : 32;
    m_config.max_links         = 100;
    m_config.chunks            = (kind.caps != 0) ? 8 : 0;
    m_config.limits.chunk_size = 16 * KIB;
    m_config.limits.am_window  = 16;
    m_config.limits.requests   = 8;
    m_config.limits.leases     = 4;
    m_config.max_bcopy         = 8 * KIB;
    m_config.am_window         = 4096;
    m_config.am_backlog        = 16384;
    m_config.shuffles          = kind.is_awkward;
    m_config.copy_threads      = kind.has_threads;
    m_config.merges            = kind.is_awkward;
}

void proto_test::check_all_comes_back()
{
    run_until([this] {
        return std::all_of(m_parties.begin(), m_parties.end(), [](party &p) {
            return (p.node == nullptr) || (p.stats().peers == 0);
        });
    });

    for (const party &p : m_parties) {
        node_stats_t stats = (p.node != nullptr) ? p.stats() : node_stats_t();

        EXPECT_EQ(0u, stats.links);
        EXPECT_EQ(0u, stats.holders);
        EXPECT_EQ(0u, stats.credit_used);
        EXPECT_EQ(0u, stats.leases_used);
        EXPECT_EQ(0u, stats.buffers_taken);
    }
}

void proto_test::TearDown()
{
    for (party &p : m_parties) {
        for (const auto &error : p.errors) {
            ADD_FAILURE() << "an endpoint failed: "
                          << ucs_status_string(error.second);
        }

        p.is_stopped = p.is_away = false;
        p.on_unlocked            = nullptr;
        p.on_frame               = nullptr;
        if (p.node != nullptr) {
            p.faults() = {};
        }
    }

    while (!m_eps.empty()) {
        destroy_ep(m_eps.back());
    }

    EXPECT_NO_THROW(check_all_comes_back());
    for (party &p : m_parties) {
        close(p);
    }

    for (const completion &comp : m_completions) {
        EXPECT_EQ(0, comp.count) << "an operation must end exactly once";
    }
}

party &proto_test::add_party()
{
    party &p                   = m_parties.emplace_back();
    node_callbacks_t callbacks = {&p, on_message, on_error, on_unlocked,
                                  on_frame};

    p.node = node_open(&m_config, &callbacks);
    return p;
}

void proto_test::close(party &p)
{
    if (p.node == nullptr) {
        return;
    }

    for (region &r : m_regions) {
        if (r.node == p.node) {
            deregister(r);
        }
    }

    node_close(std::exchange(p.node, nullptr));
}

region &proto_test::add_region(party &p, size_t length, bool is_shared)
{
    region &r = m_regions.emplace_back();

    /* A sealed iface has no memory that the host sees */
    r.data   = m_random.make_bytes(length);
    r.node   = p.node;
    r.memory = node_register(p.node, r.data.data(), length,
                             is_shared && !m_config.is_sealed);
    return r;
}

region &proto_test::add_gpu_region(party &p, size_t length)
{
    region &r = m_regions.emplace_back();

    r.data   = m_random.make_bytes(length);
    r.node   = p.node;
    r.memory = node_register_gpu(p.node, r.data.data(), length);
    return r;
}

void proto_test::deregister(region &r)
{
    node_deregister(std::exchange(r.node, nullptr), &r.memory);
}

completion &proto_test::add_completion()
{
    return m_completions.emplace_back();
}

uct_ep_h proto_test::create_ep(party &from, party &to)
{
    return m_eps.emplace_back(ep_create(from.node, to.node));
}

void proto_test::destroy_ep(uct_ep_h ep)
{
    m_eps.erase(std::find(m_eps.begin(), m_eps.end(), ep));
    ep_destroy(ep);
}

uct_ep_h proto_test::connect(party &from, party &to)
{
    uct_ep_h ep      = create_ep(from, to);
    completion &comp = add_completion();

    EXPECT_EQ(UCS_INPROGRESS, ep_check(ep, &comp));
    require_ok(wait(comp));
    settle();
    return ep;
}

bool proto_test::step()
{
    bool is_busy = false;

    for (party &p : m_parties) {
        if ((p.node != nullptr) && !p.is_stopped) {
            is_busy |= p.is_away ? node_serve(p.node) : node_progress(p.node);
        }

        is_busy |= (p.node != nullptr) && (node_run_nic(p.node, UINT_MAX) > 0);
    }

    return is_busy;
}

/* A control datagram that a quiet step has sent arrives in the next */
void proto_test::settle(site at)
{
    for (unsigned steps = 0, quiet = 0; quiet < 2; ++steps) {
        quiet = step() ? 0 : (quiet + 1);
        if (steps > MAX_STEPS) {
            abort_test("the nodes never come to rest", at);
        }
    }
}

void proto_test::pass_time(uint64_t milliseconds)
{
    constexpr uint64_t TICK = 10;

    for (uint64_t passed = 0; passed < milliseconds; passed += TICK) {
        fabric_advance(TICK * MSEC);
        settle();
    }
}

void proto_test::run_until(const condition &done, site at)
{
    for (unsigned steps = 0, idle_ms = 0, quiet = 0; !done(); ++steps) {
        quiet = step() ? 0 : (quiet + 1);
        if (quiet >= 2) {
            fabric_advance(MSEC);
            ++idle_ms;
        }

        if ((steps > MAX_STEPS) || (idle_ms > NODE_TIMEOUT_MS / 10)) {
            abort_test("gave up waiting", at);
        }
    }
}

ucs_status_t
proto_test::retry(const std::function<ucs_status_t()> &call, site at)
{
    ucs_status_t status = UCS_OK;

    run_until([&] { return (status = call()) != UCS_ERR_NO_RESOURCE; }, at);
    return status;
}

ucs_status_t proto_test::wait(const completion &comp, site at)
{
    run_until([&] { return comp.is_done(); }, at);
    return comp.status;
}

void proto_test::send(uct_ep_h ep, const bytes &message, site at)
{
    size_t header = m_random.below(2) * std::min<size_t>(8, message.size());
    bytes copy    = message;

    require_ok(
            retry([&] { return ep_send(ep, copy.data(), header, copy.size()); },
                  at),
            at);

    /* The caller was told UCS_OK, so the buffer is its own again */
    m_random.fill(copy.data(), copy.size());
}

void proto_test::flush(uct_ep_h ep, site at)
{
    completion &comp    = add_completion();
    ucs_status_t status = ep_flush(ep, 0, &comp);

    comp.count -= status != UCS_INPROGRESS;
    require_ok((status == UCS_INPROGRESS) ? wait(comp, at) : status, at);
}

completion &
proto_test::zcopy(uct_ep_h ep, bool is_put, region &local, region &remote)
{
    completion &comp = add_completion();

    EXPECT_EQ(UCS_INPROGRESS, retry([&] {
                  return ep_zcopy(ep, is_put, local.address(), &local.memory,
                                  local.data.size(), remote.address(),
                                  remote.key(), &comp);
              }));
    return comp;
}

completion &proto_test::put(uct_ep_h ep, region &local, region &remote)
{
    return zcopy(ep, true, local, remote);
}

completion &proto_test::get(uct_ep_h ep, region &local, region &remote)
{
    return zcopy(ep, false, local, remote);
}

ucs_status_t proto_test::take_error(party &p, uct_ep_h ep, site at)
{
    run_until([&] { return p.errors.count(ep) > 0; }, at);
    return p.errors.extract(ep).mapped();
}

} // namespace ccbuf

int main(int argc, char **argv)
{
    testing::InitGoogleTest(&argc, argv);
    if (!GTEST_FLAG_GET(list_tests)) {
        std::cout << ccbuf::SEED_VARIABLE << "=" << ccbuf::run_seed()
                  << std::endl;
    }

    return RUN_ALL_TESTS();
}
