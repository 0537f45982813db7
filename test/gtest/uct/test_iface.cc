/* SPDX-License-Identifier: BSD-3-Clause */

/* What the module tells UCP about itself, and how it takes its settings */

#include "uct_test.h"

#include <ucs/memory/memory_type.h>

#include <cmath>

/* From UCT's v2 API, whose header is not installed */
struct uct_perf_attr {
    uint64_t field_mask;
    int operation;
    ucs_memory_type_t memory_types[2];
    ucs_sys_device_t sys_devices[2];
    double send_pre_overhead;
    double send_post_overhead;
    double recv_overhead;
    uct_ppn_bandwidth_t bandwidth;
    uct_ppn_bandwidth_t path_bandwidth;
    ucs_linear_func_t latency;
    size_t max_inflight_eps;
    uint64_t flags;
};

extern "C" ucs_status_t
uct_iface_estimate_perf(uct_iface_h iface, uct_perf_attr *attr);

namespace ccbuf {

class test_iface : public uct_test {
protected:
    static void
    expect_between(double low, double value, double high, site at = site())
    {
        testing::ScopedTrace trace(at.file, at.line, "expect_between");

        EXPECT_GE(value, low);
        EXPECT_LE(value, high);
    }
};

TEST_P(test_iface, capabilities_are_what_ucp_needs)
{
    const uint64_t flags = UCT_IFACE_FLAG_AM_SHORT | UCT_IFACE_FLAG_AM_BCOPY |
                           UCT_IFACE_FLAG_AM_ZCOPY | UCT_IFACE_FLAG_PUT_SHORT |
                           UCT_IFACE_FLAG_PUT_BCOPY | UCT_IFACE_FLAG_PUT_ZCOPY |
                           UCT_IFACE_FLAG_GET_SHORT | UCT_IFACE_FLAG_GET_BCOPY |
                           UCT_IFACE_FLAG_GET_ZCOPY | UCT_IFACE_FLAG_PENDING |
                           UCT_IFACE_FLAG_CONNECT_TO_IFACE |
                           UCT_IFACE_FLAG_CB_SYNC | UCT_IFACE_FLAG_INTER_NODE;
    const uint64_t events = UCT_IFACE_FLAG_EVENT_RECV |
                            UCT_IFACE_FLAG_EVENT_SEND_COMP |
                            UCT_IFACE_FLAG_EVENT_FD;
    const uct_iface_attr_t &attr = add_entity().attr();

    EXPECT_EQ(flags, attr.cap.flags & flags);
    EXPECT_EQ(events, attr.cap.event_flags & events);
    EXPECT_EQ(GetParam().has_nic_atomics() ? UCT_IFACE_FLAG_ATOMIC_DEVICE :
                                             UCT_IFACE_FLAG_ATOMIC_CPU,
              attr.cap.flags & (UCT_IFACE_FLAG_ATOMIC_DEVICE |
                                UCT_IFACE_FLAG_ATOMIC_CPU));

    for (const auto &atomics : {attr.cap.atomic32, attr.cap.atomic64}) {
        EXPECT_EQ(UCS_MASK(UCT_ATOMIC_OP_SWAP),
                  atomics.op_flags & UCS_MASK(UCT_ATOMIC_OP_SWAP));
        EXPECT_EQ(UCS_MASK(UCT_ATOMIC_OP_LAST), atomics.fop_flags);
    }

    EXPECT_LE(attr.device_addr_len, 31U);
    EXPECT_LE(attr.iface_addr_len, 63U);
    EXPECT_GT(attr.cap.am.max_short, sizeof(uint64_t));
    EXPECT_LE(attr.cap.am.max_hdr, attr.cap.am.max_zcopy);
    EXPECT_GE(attr.cap.put.max_zcopy, 16 * MIB);
    EXPECT_GE(attr.cap.get.max_zcopy, 16 * MIB);
}

TEST_P(test_iface, estimates_are_plausible)
{
    const int rma_and_am_operations = 9;
    const int put_bcopy             = 4;
    const uint64_t operation_field  = UCS_BIT(0);
    const uint64_t cost_fields      = UCS_MASK(12) & ~UCS_MASK(5);
    entity &e                       = add_entity();

    expect_between(1e-9, e.attr().overhead, 1e-5);
    expect_between(1e-7, e.attr().latency.c, 1e-4);
    expect_between(1e8,
                   e.attr().bandwidth.dedicated + e.attr().bandwidth.shared,
                   1e12);

    for (int op = 0; op < rma_and_am_operations; ++op) {
        SCOPED_TRACE("operation " + std::to_string(op));
        uct_perf_attr perf = {};

        perf.field_mask    = operation_field | cost_fields;
        perf.operation     = op;
        perf.recv_overhead = perf.send_post_overhead = NAN;
        require_ok(uct_iface_estimate_perf(e.iface(), &perf));

        double bandwidth = perf.bandwidth.dedicated + perf.bandwidth.shared;
        /* That one includes a fragment's time, on however slow a port */
        double fragment = (op == put_bcopy) ?
                                  double(e.attr().cap.am.max_bcopy) /
                                          bandwidth :
                                  0;

        expect_between(1e-9, perf.send_pre_overhead - fragment, 1e-5);
        expect_between(0, perf.send_post_overhead, 1e-5);
        expect_between(0, perf.recv_overhead, 1e-5);
        expect_between(1e-7, perf.latency.c, 1e-4);
        expect_between(1e8, bandwidth, 1e12);
        expect_between(1e8,
                       perf.path_bandwidth.dedicated +
                               perf.path_bandwidth.shared,
                       bandwidth);
        EXPECT_GT(perf.max_inflight_eps, 0U);
    }
}

TEST_P(test_iface, peers_are_distinct_and_reachable)
{
    entity &e          = add_entity();
    iface_address peer = add_entity().address();

    EXPECT_NE(peer.iface, e.address().iface);
    EXPECT_TRUE(uct_iface_is_reachable(
            e.iface(),
            reinterpret_cast<uct_device_addr_t *>(peer.device.data()),
            reinterpret_cast<uct_iface_addr_t *>(peer.iface.data())));
}

TEST_P(test_iface, intra_node_off_declines_this_node_and_nic_atomics)
{
    scoped_environment off(settings{{"UCX_CCBUF_INTRA_NODE", "n"}});
    entity &self       = add_entity();
    iface_address peer = add_entity().address();
    auto is_reachable  = [&] {
        return uct_iface_is_reachable(
                self.iface(),
                reinterpret_cast<uct_device_addr_t *>(peer.device.data()),
                reinterpret_cast<uct_iface_addr_t *>(peer.iface.data()));
    };

    EXPECT_FALSE(is_reachable());
    peer.iface.at(7) ^= 1; /* In the node's id */
    EXPECT_TRUE(is_reachable());
    EXPECT_TRUE(self.attr().cap.flags & UCT_IFACE_FLAG_ATOMIC_CPU);
    EXPECT_FALSE(self.attr().cap.flags & UCT_IFACE_FLAG_ATOMIC_DEVICE);
}

/* Each side in turn has the least of everything, and the other the most */
TEST_P(test_iface, peers_may_differ_in_their_settings)
{
    settings most = {{"SEG_SIZE", "256k"},
                     {"AM_WINDOW", "1m"},
                     {"AM_BACKLOG", "1g"},
                     {"TX_QUEUE_LEN", "1024"},
                     {"MAX_INLINE", "0"}};
    settings own  = GetParam().has_peer_queues() ?
                            settings{{"RX_QUEUE_LEN", "4096"},
                                     {"RING_SIZE", "1m"},
                                     {"CHUNK_SIZE", "4m"},
                                     {"STAGING_CHUNKS", "64"},
                                     {"PEER_CHUNKS", "32"}} :
                            settings{{"RX_QUEUE_LEN", "256"},
                                     {"RX_BUFFERS", "2048"}};

    most.insert(most.end(), own.begin(), own.end());
    entity &large = add_entity(most);
    scoped_environment frequent_keys(settings{{"UCX_CCBUF_KEY_LIMIT", "64k"}});
    entity &small = add_entity(smallest_settings());

    for (auto [from, to] :
         {std::pair{&large, &small}, std::pair{&small, &large}}) {
        endpoint &ep = from->connect(*to);
        span payload = from->alloc(memory::PRIVATE,
                                   from->attr().cap.am.max_bcopy);
        bytes data   = payload.randomize(m_random);

        post(ep, operation::am(method::BCOPY, {payload}));
        check_traffic(ep, *to);
        EXPECT_TRUE(same_bytes(data, to->inbox.front().data));
    }
}

TEST_P(test_iface, peers_that_would_mix_two_kinds_of_atomics_are_refused)
{
    CCBUF_NEEDS_DIRECT_RDMA();
    entity &to = add_entity();
    scoped_environment off(settings{{"UCX_CCBUF_INTRA_NODE", "n"}});
    entity &from       = add_entity();
    iface_address peer = to.address();

    CCBUF_SKIP_UNLESS(to.attr().cap.flags & UCT_IFACE_FLAG_ATOMIC_DEVICE,
                      "needs a device with atomics");
    peer.iface.at(7) ^= 1; /* As from another node */
    endpoint &ep = from.connect(peer);

    EXPECT_EQ(UCS_ERR_UNREACHABLE,
              attempt(ep,
                      operation::atomic_post(UCT_ATOMIC_OP_ADD,
                                             to.alloc(memory::SHARED, 8), 1))
                      .status());
    m_log.expect("the same UCX_CCBUF_INTRA_NODE");
}

TEST_P(test_iface, settings_show_in_the_attributes)
{
    const settings config = {{"SEG_SIZE", "64k"},
                             {"MAX_NUM_EPS", "7"},
                             {"MAX_INLINE", "0"}};
    entity &from = add_entity(config), &to = add_entity(config);
    span payload = from.alloc(memory::PRIVATE, from.attr().cap.am.max_bcopy);
    bytes data   = payload.randomize(m_random);
    endpoint &ep = from.connect(to);

    EXPECT_EQ(64 * KIB, from.attr().cap.am.max_bcopy);
    EXPECT_EQ(7U, from.attr().max_num_eps);
    post(ep, operation::am(method::BCOPY, {payload}));
    check_traffic(ep, to);
    EXPECT_TRUE(same_bytes(data, to.inbox.front().data));
}

TEST_P(test_iface, a_bad_iface_setting_is_named)
{
    const settings rc_only = {{"CHUNK_SIZE", "4095"},
                              {"CHUNK_SIZE", "inf"},
                              {"STAGING_CHUNKS", "0"},
                              {"PEER_CHUNKS", "0"},
                              {"MAX_CONNECTIONS", "0"}};
    const settings ud_only = {{"RX_BUFFERS", "16"},
                              {"RX_BUFFERS", "100"},
                              {"TIMEOUT", "0"},
                              {"RX_QUEUE_LEN", "512"}};
    settings bad           = GetParam().has_peer_queues() ? rc_only : ud_only;
    entity &e              = add_entity();

    bad.insert(bad.end(), {{"SEG_SIZE", "255"},
                           {"SEG_SIZE", "inf"},
                           {"SEG_SIZE", "large"},
                           {"MAX_INLINE", "1g"},
                           {"TX_QUEUE_LEN", "15"},
                           {"TX_QUEUE_LEN", "1000000000"},
                           {"RX_QUEUE_LEN", "15"},
                           {"RX_QUEUE_LEN", "1000000000"},
                           {"AM_BACKLOG", "0"},

                           {"CONNECT_TIMEOUT", "soon"}});
    for (const auto &setting : bad) {
        SCOPED_TRACE(setting.first + "=" + setting.second);
        e.close_iface();
        EXPECT_NE(UCS_OK, e.open_iface({setting}));
        m_log.expect(setting.first);
    }
}

TEST_P(test_iface, a_bad_domain_setting_is_named)
{
    const settings bad = {{"BACKEND", "fastest"},
                          {"MAX_SHARED", "plenty"},
                          {"SLAB_SIZE", "0"},
                          {"SLAB_SIZE", "inf"},
                          {"PORT_RANGE", "2000-1000"},
                          {"PORT_RANGE", "0-1000"},
                          {"PORT_RANGE", "65000-70000"}};
    uct_md_h md;

    for (const auto &setting : bad) {
        SCOPED_TRACE(setting.first + "=" + setting.second);
        if (domain::open({setting}, &md) == UCS_OK) {
            ADD_FAILURE() << "the setting was accepted";
            uct_md_close(md);
        }
        m_log.expect(setting.first);
    }
}

TEST_P(test_iface, all_routes_work_on_a_plain_nic_too)
{
    entity &from = add_entity(), &to = add_entity();

    check_traffic(establish(from, to), to);
}

TEST_P(test_iface, all_routes_work_without_blueflame)
{
    scoped_environment off(settings{{"UCX_CCBUF_BLUEFLAME", "n"}});
    entity &from = add_entity(), &to = add_entity();

    check_traffic(establish(from, to), to);
}

CCBUF_INSTANTIATE(test_iface);

class test_listing : public test {
protected:
    static void
    check(const std::string &tls, const std::string &enable, bool listed)
    {
        if (in_fresh_process(
                    {{"UCX_TLS", tls}, {"UCX_CCBUF_ENABLE", enable}})) {
            EXPECT_EQ(listed, !list_domains().empty());
        }
    }
};

TEST_P(test_listing, a_plain_nic_is_not_listed_unasked)
{
    check("", "", nic::is_bounce());
}

TEST_P(test_listing, a_plain_nic_is_not_listed_for_an_exclusion)
{
    CCBUF_SKIP_UNLESS(!nic::is_bounce(), "needs an ordinary NIC");
    check("^" + GetParam().transport, "", false);
}

TEST_P(test_listing, a_plain_nic_is_listed_when_the_transport_is_named)
{
    check("self," + GetParam().transport, "", true);
}

TEST_P(test_listing, a_plain_nic_is_listed_when_enabled)
{
    check("", "y", true);
}

TEST_P(test_listing, neither_plain_nor_bounce_is_listed_when_disabled)
{
    check(GetParam().transport, "n", false);
}

CCBUF_INSTANTIATE_ON(test_listing, transport_variants());

} // namespace ccbuf
