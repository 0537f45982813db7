/* SPDX-License-Identifier: BSD-3-Clause */

/* The module on a site with many kinds of port: simnic --topology site.topology
 */

#include <ucp/ucp_test.h>
#include <uct/uct_test.h>
#include <ucs/async/async_fwd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <set>

/* From UCX's uct_v2.h, which no package installs: the leading fields */
struct reachability_params {
    uint64_t field_mask;
    const void *device_addr;
    const void *iface_addr;
    char *info_string;
    size_t info_string_length;
    int scope;
};

extern "C" int
uct_iface_is_reachable_v2(uct_iface_h iface, const reachability_params *params);

namespace ccbuf {

namespace {

constexpr size_t NUM_DEVICES = 8;

constexpr const char *IB_A         = "mlx5_0:1";
constexpr const char *IB_MTU_1024  = "mlx5_0:2";
constexpr const char *IB_B         = "mlx5_1:1";
constexpr const char *OTHER_SUBNET = "mlx5_1:2";
constexpr const char *FULL_AT_1    = "mlx5_2:1";
constexpr const char *NEEDS_GRH    = "mlx5_2:2";
constexpr const char *LIMITED_AT_3 = "mlx5_3:1";
constexpr const char *LIMITED_AT_1 = "mlx5_3:2";
constexpr const char *GIDS_4_TO_7  = "mlx5_4:1";
constexpr const char *V1_A         = "mlx5_4:2";
constexpr const char *GIDS_8_TO_11 = "mlx5_5:1";
constexpr const char *V1_B         = "mlx5_5:2";
constexpr const char *IPV6_A       = "mlx5_6:1";
constexpr const char *LOOPBACK_A   = "mlx5_6:2";
constexpr const char *IPV6_B       = "mlx5_7:1";
constexpr const char *LOOPBACK_B   = "mlx5_7:2";

std::string device_of(const std::string &port)
{
    return port.substr(0, port.find(':'));
}

simnic_counters_t counters_of(const std::string &port)
{
    simnic_counters_t result = {};

    EXPECT_EQ(0, simnic_device_counters_get(device_of(port).c_str(), &result));
    return result;
}

bool is_on_site()
{
    simnic_counters_t unused;

    return nic::is_simulated() &&
           (simnic_device_counters_get(device_of(LOOPBACK_B).c_str(),
                                       &unused) == 0);
}

/* Each back end builds its own address vectors */
std::vector<variant> backend_variants()
{
    std::vector<variant> variants;

    for (const variant &v : transport_variants()) {
        for (const char *backend : {"mlx5", "verbs"}) {
            variants.push_back({v.transport, backend, false, 0});
        }
    }

    return variants;
}

} // namespace

class test_fabric : public uct_test {
protected:
    void SetUp() override
    {
        CCBUF_SKIP_UNLESS(is_on_site(), "needs site.topology");
        uct_test::SetUp();
    }

    /* Connects each way, and moves checked data on every route */
    void exchange(const char *first, const char *second,
                  const settings &variables = {})
    {
        const scoped_environment environment(variables);
        entity &a = add_entity_on(first);
        entity &b = add_entity_on(second);

        EXPECT_EQ("", why_unreachable(a, b));
        check_traffic(a.connect(b), b, 64 * KIB);
        check_traffic(b.connect(a), a, 64 * KIB);

        /* So that no later datagram of theirs is taken for another pair's */
        a.destroy_endpoints();
        b.destroy_endpoints();
        settle();
        a.close_iface();
        b.close_iface();
    }

    /* That of the data first. Connections are always made with datagrams. */
    static std::vector<simnic_path_t> last_paths(const std::string &port)
    {
        std::vector<simnic_path_t> paths;

        for (simnic_path_kind_t kind : {SIMNIC_PATH_RC, SIMNIC_PATH_UD}) {
            if ((kind == SIMNIC_PATH_UD) || GetParam().has_peer_queues()) {
                EXPECT_EQ(0, simnic_last_path(device_of(port).c_str(),
                                              port.back() - '0', kind,
                                              &paths.emplace_back()));
            }
        }

        return paths;
    }

    using field = std::pair<unsigned simnic_path_t::*, unsigned>;

    static void expect_sent_with(const char *port,
                                 const std::vector<field> &fields,
                                 site at = site())
    {
        testing::ScopedTrace trace(at.file, at.line, port);

        for (const simnic_path_t &path : last_paths(port)) {
            for (auto [member, value] : fields) {
                EXPECT_EQ(value, path.*member);
            }
        }
    }

    /* Empty if it is reachable */
    static std::string why_unreachable(const entity &from, const entity &to)
    {
        const uint64_t all_but_scope     = 0xf;
        const iface_address peer         = to.address();
        char reason[512]                 = "";
        const reachability_params params = {
                all_but_scope, peer.device.data(), peer.iface.data(),
                reason,        sizeof(reason),     0};

        return uct_iface_is_reachable_v2(from.iface(), &params) ?
                       "" :
                       (std::string("unreachable: ") + reason);
    }

    void expect_unreachable(const entity &from, const entity &to,
                            const std::string &words)
    {
        const std::string reason = why_unreachable(from, to);
        const iface_address peer = to.address();
        const uint64_t sent      = nic::counters().work_requests;
        uct_ep_params_t params   = {};
        uct_ep_h ep;

        EXPECT_NE(std::string::npos, reason.find(words)) << reason;

        params.field_mask = UCT_EP_PARAM_FIELD_IFACE |
                            UCT_EP_PARAM_FIELD_DEV_ADDR |
                            UCT_EP_PARAM_FIELD_IFACE_ADDR;
        params.iface    = from.iface();
        params.dev_addr = reinterpret_cast<const uct_device_addr_t *>(
                peer.device.data());
        params.iface_addr = reinterpret_cast<const uct_iface_addr_t *>(
                peer.iface.data());
        EXPECT_EQ(UCS_ERR_UNREACHABLE, uct_ep_create(&params, &ep));
        m_log.expect(words);
        EXPECT_EQ(sent, nic::counters().work_requests);
    }

    /* Opens a domain and an iface on the port, and closes them again */
    static ucs_status_t try_port(const char *port)
    {
        const char *transport     = GetParam().transport.c_str();
        uct_iface_params_t params = {};
        uct_iface_config_t *config;
        ucs_async_context_t *async;
        uct_worker_h worker;
        uct_iface_h iface;
        uct_md_h md;

        ucs_status_t status = domain::open({}, &md, port);
        if (status != UCS_OK) {
            return status;
        }

        params.field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE |
                            UCT_IFACE_PARAM_FIELD_DEVICE;
        params.open_mode            = UCT_IFACE_OPEN_MODE_DEVICE;
        params.mode.device.tl_name  = transport;
        params.mode.device.dev_name = port;
        require_ok(ucs_async_context_create(UCS_ASYNC_MODE_THREAD_SPINLOCK,
                                            &async));
        require_ok(uct_worker_create(async, UCS_THREAD_MODE_SINGLE, &worker));
        require_ok(uct_md_iface_config_read(md, transport, nullptr, nullptr,
                                            &config));
        status = uct_iface_open(md, worker, &params, config, &iface);
        if (status == UCS_OK) {
            uct_iface_close(iface);
        }

        uct_config_release(config);
        uct_worker_destroy(worker);
        ucs_async_context_destroy(async);
        uct_md_close(md);
        return status;
    }
};

#define PATH(_member) (&simnic_path_t::_member)

TEST_P(test_fabric, infiniband_needs_no_settings)
{
    exchange(IB_A, IB_B);
    expect_sent_with(IB_A, {{PATH(has_grh), 0}, {PATH(service_level), 0}});
}

TEST_P(test_fabric, a_grh_is_sent_where_needed_or_asked_for)
{
    exchange(NEEDS_GRH, IB_B);
    expect_sent_with(IB_B, {{PATH(has_grh), 1}});

    exchange(IB_A, IB_B, {{"UCX_IB_IS_GLOBAL", "y"}});
    expect_sent_with(IB_A, {{PATH(has_grh), 1}, {PATH(traffic_class), 0}});
}

TEST_P(test_fabric, sparse_tables_give_their_routable_ipv4_entries)
{
    simnic_objects_t held;

    exchange(GIDS_4_TO_7, GIDS_8_TO_11);
    expect_sent_with(GIDS_4_TO_7, {{PATH(gid_index), 7},
                                   {PATH(traffic_class), 106},
                                   {PATH(hop_limit), 255}});
    expect_sent_with(GIDS_8_TO_11, {{PATH(gid_index), 11}});
    simnic_objects_get(&held);
    EXPECT_EQ(0U, held.ahs);
}

TEST_P(test_fabric, ipv6_takes_the_global_entry)
{
    exchange(IPV6_A, IPV6_B);
    expect_sent_with(IPV6_A, {{PATH(gid_index), 3}});
    expect_sent_with(IPV6_B, {{PATH(gid_index), 200}});
}

TEST_P(test_fabric, roce_v1_needs_no_settings)
{
    exchange(V1_A, V1_B);
    expect_sent_with(V1_B, {{PATH(gid_index), 2}, {PATH(traffic_class), 0}});
}

TEST_P(test_fabric, partition_keys_match_by_value)
{
    exchange(FULL_AT_1, LIMITED_AT_3);
    expect_sent_with(FULL_AT_1, {{PATH(pkey_index), 1}});
    expect_sent_with(LIMITED_AT_3, {{PATH(pkey_index), 3}});

    exchange(FULL_AT_1, LIMITED_AT_3, {{"UCX_IB_PKEY", "0x8002"}});
    expect_sent_with(FULL_AT_1, {{PATH(pkey_index), 2}});
    expect_sent_with(LIMITED_AT_3, {{PATH(pkey_index), 4}});
}

TEST_P(test_fabric, the_smaller_mtu_is_used)
{
    const uint64_t oversized = nic::counters().oversized;

    exchange(IB_B, IB_MTU_1024);
    EXPECT_EQ(oversized, nic::counters().oversized);
    if (GetParam().has_peer_queues()) {
        EXPECT_EQ(1024U, last_paths(IB_B)[0].mtu);
    }
}

TEST_P(test_fabric, a_sites_settings_reach_a_roce_port)
{
    exchange(IPV6_A, IPV6_A,
             {{"UCX_IB_GID_INDEX", "2"},
              {"UCX_IB_SL", "5"},
              {"UCX_IB_TRAFFIC_CLASS", "160"},
              {"UCX_IB_HOP_LIMIT", "17"}});
    expect_sent_with(IPV6_A, {{PATH(gid_index), 2},
                              {PATH(service_level), 5},
                              {PATH(traffic_class), 160},
                              {PATH(hop_limit), 17}});
}

TEST_P(test_fabric, a_sites_settings_reach_an_infiniband_port)
{
    const simnic_counters_t before = nic::counters();

    exchange(IB_A, IB_B,
             {{"UCX_IB_SL", "3"},
              {"UCX_CCBUF_SL", "12"},
              {"UCX_IB_PATH_MTU", "512"},
              {"UCX_RC_TIMEOUT", "3s"},
              {"UCX_RC_RETRY_COUNT", "4"}});
    expect_sent_with(IB_A, {{PATH(service_level), 12}});

    const simnic_counters_t after = nic::counters();
    const simnic_path_t path      = last_paths(IB_B)[0];

    if (GetParam().has_peer_queues()) {
        EXPECT_EQ(512U, path.mtu);
        EXPECT_EQ(20U, path.timeout) << "4.096 us times 2^20 is 4.3 s";
        EXPECT_EQ(4U, path.retry_count);
    } else {
        EXPECT_LE(after.bytes - before.bytes,
                  512 * (after.datagrams - before.datagrams));
    }
}

CCBUF_INSTANTIATE_ON(test_fabric, backend_variants());

/* What does not depend on the back end */
class test_fabric_ports : public test_fabric {};

TEST_P(test_fabric_ports, mismatches_are_unreachable_at_once)
{
    const char *const cases[][3] = {
            {IB_A, OTHER_SUBNET, "different InfiniBand subnets"},
            {IB_A, FULL_AT_1, "different partition keys"},
            {LIMITED_AT_3, LIMITED_AT_1, "limited members"},
            {IB_A, V1_A, "link layer"},
            {V1_A, IPV6_B, "RoCE version"},
            {GIDS_4_TO_7, IPV6_B, "IPv4 and the other IPv6"}};

    for (const auto &[first, second, words] : cases) {
        SCOPED_TRACE(words);
        const entity &a = add_entity_on(first);
        const entity &b = add_entity_on(second);

        expect_unreachable(a, b, words);
        expect_unreachable(b, a, words);
    }
}

TEST_P(test_fabric_ports, roce_v2_follows_the_routing_table)
{
    const entity &far = add_entity_on(GIDS_4_TO_7);

    exchange(LOOPBACK_A, LOOPBACK_B);
    expect_unreachable(add_entity_on(LOOPBACK_A), far, "no IP route");
    exchange(LOOPBACK_B, GIDS_8_TO_11,
             {{"UCX_IB_ROCE_REACHABILITY_MODE", "all"}});
}

TEST_P(test_fabric_ports, roce_v2_may_be_kept_to_its_subnet)
{
    const entity &far = add_entity_on(GIDS_4_TO_7);
    entity &near      = add_entity_on(LOOPBACK_B);
    scoped_environment mode(
            settings{{"UCX_IB_ROCE_REACHABILITY_MODE", "local_subnet"}});
    entity &self = add_entity_on(LOOPBACK_A);

    check_traffic(self.connect(near), near, KIB);
    expect_unreachable(self, far, "outside the port's subnet");
}

TEST_P(test_fabric_ports, the_older_settings_for_the_subnet_apply)
{
    const entity &far = add_entity_on(GIDS_4_TO_7);
    entity &near      = add_entity_on(LOOPBACK_B);
    const scoped_environment mode({{"UCX_IB_ROCE_LOCAL_SUBNET", "y"},
                                   {"UCX_IB_ROCE_REACHABILITY_MODE", "all"}});

    expect_unreachable(add_entity_on(LOOPBACK_A), far,
                       "outside the port's subnet");

    /* 127.0.0.1 and 127.0.0.7 differ in their 30th bit */
    for (const std::string bits : {"29", "30", "inf"}) {
        const scoped_environment length(
                settings{{"UCX_IB_ROCE_SUBNET_PREFIX_LEN", bits}});

        EXPECT_EQ(bits == "29",
                  why_unreachable(add_entity_on(LOOPBACK_A), near).empty())
                << bits;
    }
}

TEST_P(test_fabric_ports, a_gid_may_be_chosen_by_its_subnet)
{
    for (const char *subnets : {"10.0.0.0/8,fe80::/10", "^192.0.2.0/23"}) {
        SCOPED_TRACE(subnets);
        exchange(GIDS_4_TO_7, GIDS_8_TO_11, {{"UCX_IB_ROCE_SUBNETS", subnets}});
        expect_sent_with(GIDS_4_TO_7, {{PATH(gid_index), 5}});
    }

    const scoped_environment both({{"UCX_IB_ROCE_SUBNETS", "192.0.2.0/24"},
                                   {"UCX_IB_GID_INDEX", "0"}});
    EXPECT_EQ(UCS_OK, try_port(IB_A));
    EXPECT_EQ(UCS_ERR_INVALID_PARAM, try_port(V1_A));
    m_log.expect("set only one");
}

TEST_P(test_fabric_ports, adaptive_routing_goes_by_the_service_level)
{
    exchange(IB_A, IB_B, {{"UCX_IB_AR_ENABLE", "y"}, {"UCX_IB_SL", "2"}});
    expect_sent_with(IB_A, {{PATH(service_level), 2}});
}

TEST_P(test_fabric_ports, a_device_for_subnet_management_is_not_listed)
{
    const std::vector<std::string> names = list_domains();

    EXPECT_EQ(1, std::count(names.begin(), names.end(), "mlx5_7"));
    EXPECT_EQ(0, std::count(names.begin(), names.end(), "mlx5_8"));
}

TEST_P(test_fabric_ports, bad_settings_are_refused_by_name)
{
    const std::vector<std::array<const char *, 3>> cases = {
            {IB_A, "UCX_IB_GID_INDEX", "256"},
            {IB_A, "UCX_IB_GID_INDEX", "1"},
            {GIDS_4_TO_7, "UCX_IB_GID_INDEX", "3"},
            {IB_A, "UCX_IB_PKEY", "0x10000"},
            {FULL_AT_1, "UCX_IB_PKEY", "0x8003"},
            {GIDS_4_TO_7, "UCX_IB_ROCE_SUBNETS", "10.0.0.0/8"},
            {GIDS_4_TO_7, "UCX_IB_ROCE_SUBNETS", "192.0.2.0"},
            {GIDS_4_TO_7, "UCX_IB_ROCE_SUBNETS", "^192.0.2/24"},
            {IB_A, "UCX_IB_AR_ENABLE", "y"},
            {IB_A, "UCX_IB_AR_ENABLE", "n"},
            {IB_A, "UCX_IB_PATH_MTU", "1500"}};

    m_log.allow("Failed to read MD config");
    for (const auto &[port, name, value] : cases) {
        SCOPED_TRACE(std::string(name) + "=" + value);
        EXPECT_EQ(UCS_OK, try_port(port));

        const scoped_environment environment(settings{{name, value}});
        EXPECT_EQ(UCS_ERR_INVALID_PARAM, try_port(port));
        /* UCX's own parser gives the name without its prefix */
        m_log.expect(name + strlen("UCX_IB_"));
    }
}

/* rc_mlx5 or rc_verbs of UCX 1.22 starts with each of these */
TEST_P(test_fabric_ports, what_the_stock_transports_accept_is_accepted)
{
    const std::vector<std::array<const char *, 3>> cases = {
            {IB_A, "UCX_IB_SL", "16"},
            {IB_A, "UCX_IB_SL", "inf"},
            {GIDS_4_TO_7, "UCX_IB_SL", "15"},
            {GIDS_4_TO_7, "UCX_IB_PKEY", "0x0"},
            {GIDS_4_TO_7, "UCX_IB_PKEY", "0x3"},
            {GIDS_4_TO_7, "UCX_IB_TRAFFIC_CLASS", "1000"},
            {IB_A, "UCX_IB_HOP_LIMIT", "inf"},
            {IB_A, "UCX_IB_AR_ENABLE", "try"},
            {GIDS_4_TO_7, "UCX_IB_AR_ENABLE", "n"},
            {IB_A, "UCX_RC_TIMEOUT", "0"},
            {IB_A, "UCX_RC_TIMEOUT", "-1"},
            {IB_A, "UCX_RC_TIMEOUT", "inf"},
            {IB_A, "UCX_RC_RETRY_COUNT", "1000"}};

    for (const auto &[port, name, value] : cases) {
        SCOPED_TRACE(std::string(name) + "=" + value);
        const scoped_environment environment(settings{{name, value}});
        entity &from = add_entity_on(port), &to = add_entity_on(port);

        check_traffic(from.connect(to), to, KIB);
    }
}

TEST_P(test_fabric_ports, each_device_has_its_own_system_device)
{
    for (size_t i = 0; i < NUM_DEVICES; ++i) {
        const std::string name = "mlx5_" + std::to_string(i);
        uct_tl_resource_desc_t *resources;
        std::set<std::string> ports;
        unsigned count;
        char bdf[32];
        uct_md_h md;

        require_ok(domain::open({}, &md, name));
        require_ok(uct_md_query_tl_resources(md, &resources, &count));
        for (unsigned r = 0; r < count; ++r) {
            if (GetParam().is_listed_as(resources[r].tl_name)) {
                ports.insert(resources[r].dev_name);
                ucs_topo_sys_device_bdf_name(resources[r].sys_device, bdf,
                                             sizeof(bdf));
                EXPECT_EQ("0000:" + std::to_string(51 + i) + ":00.0", bdf);
            }
        }

        EXPECT_EQ(std::set<std::string>({name + ":1", name + ":2"}), ports);
        uct_release_tl_resource_list(resources);
        uct_md_close(md);
    }
}

TEST_P(test_fabric_ports, one_domain_shares_what_another_allocated)
{
    CCBUF_NEEDS_DIRECT_RDMA();
    CCBUF_NEEDS_SHARED_TRACKING();
    entity &owner = add_entity_on(V1_A);
    entity &from = add_entity_on(IB_A), &to = add_entity_on(IB_B);
    const span source = owner.alloc(memory::SHARED, BULK_SIZE);
    const span sink   = owner.alloc(memory::SHARED, BULK_SIZE);
    const span local  = from.reg(source.data, source.length);
    const span remote = to.reg(sink.data, sink.length);
    const bytes data  = local.randomize(m_random);
    endpoint &ep      = establish(from, to);

    {
        const no_cpu_access here(local), there(remote);

        post(ep, operation::put(method::ZCOPY, {local}, remote));
        flush(ep);
    }

    EXPECT_TRUE(remote.holds(data));
    from.dereg(local);
    to.dereg(remote);
}

CCBUF_INSTANTIATE_ON(test_fabric_ports, transport_variants());

class test_fabric_rails : public ucp_test {
protected:
    void SetUp() override
    {
        CCBUF_SKIP_UNLESS(is_on_site(), "needs site.topology");
        ucp_test::SetUp();
    }

    /* With direct RDMA, only that counts, and the CPU may touch neither side */
    void check_rails(const char *first, const char *second)
    {
        const size_t length = 4 * MIB;
        const bool direct   = GetParam().has_direct_rdma();
        const auto moved    = [&](const char *port) {
            const simnic_counters_t now = counters_of(port);

            return direct ? (now.read_bytes + now.write_bytes) : now.bytes;
        };

        m_config = {{"NET_DEVICES", std::string(first) + "," + second}};
        open(UCP_FEATURE_TAG | UCP_FEATURE_RMA);

        const region local  = map(m_sender, nullptr, length);
        const region remote = map(m_receiver, nullptr, length);
        const span source = {local.data, length}, sink = {remote.data, length};
        const bytes data        = source.randomize(m_random);
        const uint64_t before[] = {moved(first), moved(second)};

        flush(m_sender);
        {
            const no_cpu_access here(direct ? source : span());
            const no_cpu_access there(direct ? sink : span());
            void *receive = ucp_tag_recv_nbx(m_receiver.worker, sink.data,
                                             length, 1, UINT64_MAX, &NO_PARAMS);

            wait(ucp_tag_send_nbx(m_sender.ep, source.data, length, 1,
                                  &NO_PARAMS));
            wait(receive);
        }

        EXPECT_TRUE(sink.holds(data));
        EXPECT_GE(moved(first) - before[0], length / 3);
        EXPECT_GE(moved(second) - before[1], length / 3);
        unmap(local);
        unmap(remote);
    }
};

TEST_P(test_fabric_rails, two_infiniband_nics_share_a_message)
{
    check_rails(IB_A, IB_B);
}

TEST_P(test_fabric_rails, infiniband_and_roce_share_a_message)
{
    check_rails(IB_A, GIDS_4_TO_7);
}

CCBUF_INSTANTIATE_ON(test_fabric_rails, transport_variants());

} // namespace ccbuf
