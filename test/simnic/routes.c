/* SPDX-License-Identifier: BSD-3-Clause */

/* Addressing, on the ports of mixed.topology. */

#include "nic_test.h"

#define TEST_MIXED(_name) TEST_ON(_name, "mixed.topology", "thread", "")

#define GLOBAL(_index) .path = {.is_global = 1, .grh.sgid_index = (_index)}

typedef struct {
    const char *device;
    uint8_t port;
    options_t options;
} side_t;


static void pair_on(side_t from, side_t to, bool datagram)
{
    from.options.datagram = to.options.datagram = datagram;
    from.options.short_timeout = to.options.short_timeout = true;
    from.options.small_mtu = to.options.small_mtu = true;
    end_create(&a, host_open_on(from.device, from.port), from.options);
    end_create(&b, host_open_on(to.device, to.port), to.options);
    end_connect(&a, end_address(&b));
    end_connect(&b, end_address(&a));
}

/* The receive completes before the send does. */
static bool datagram_arrives(uint32_t length)
{
    bool arrived;

    post_receive(&b, 0, BUFFER_SIZE);
    CHECK(!execute(&a, REQUEST(SEND, .length = length)));
    arrived = cq_peek(&b.recv_cq) != NULL;
    CHECK(!arrived || !cq_wait_syndrome(&b.recv_cq));
    return arrived;
}

/* RC and UD must agree. */
static bool reaches(side_t from, side_t to)
{
    bool arrived;

    pair_on(from, to, true);
    arrived = datagram_arrives(1);
    pair_on(from, to, false);
    CHECK_EQ(execute(&a, REQUEST(RDMA_WRITE, .length = 1)),
             arrived ? 0 : SYNDROME(TRANSPORT_RETRY_EXC));
    return arrived;
}

static side_t partition(const char *device, uint16_t index)
{
    return (side_t){device, 1, {.pkey_index = index}};
}

static side_t roce(const char *device, uint8_t index)
{
    return (side_t){device, 1, {GLOBAL(index)}};
}

TEST_MIXED(partitions_match_by_value_with_a_full_member)
{
    CHECK(reaches(partition("mlx5_0", 1), partition("mlx5_1", 3)));
    CHECK(reaches(partition("mlx5_1", 0), partition("mlx5_0", 0)));
    CHECK(!reaches(partition("mlx5_0", 1), partition("mlx5_1", 1)));
    CHECK(!reaches(partition("mlx5_0", 2), partition("mlx5_1", 1)));
    CHECK(!reaches(partition("mlx5_0", 3), partition("mlx5_1", 2)));
}

TEST_MIXED(subnets_are_apart_and_a_port_may_need_a_grh)
{
    CHECK(!reaches(partition("mlx5_0", 0), (side_t){"mlx5_0", 2, {GLOBAL(0)}}));
    CHECK(reaches((side_t){"mlx5_0", 1, {GLOBAL(0)}},
                  (side_t){"mlx5_1", 2, {GLOBAL(0)}}));
    CHECK(!reaches(partition("mlx5_0", 0), (side_t){"mlx5_1", 2, {GLOBAL(0)}}));
}

TEST_MIXED(roce_needs_one_version_and_brings_its_header)
{
    struct ibv_wc wc = {.wc_flags = IBV_WC_GRH};
    struct ibv_ah_attr back;
    uint8_t index;

    for (index = 4; index < 8; ++index) {
        CHECK(reaches(roce("mlx5_2", index), roce("mlx5_3", index + 4)));

        /* libibverbs finds the way back from the header alone */
        pair_on(roce("mlx5_2", index), roce("mlx5_3", index + 4), true);
        CHECK(datagram_arrives(1));
        CHECK(!ibv_init_ah_from_wc(b.host->context, 1, &wc,
                                   (struct ibv_grh *)b.data, &back));
        CHECK_EQ(back.grh.sgid_index, index + 4);
        CHECK(!memcmp(back.grh.dgid.raw, b.peer.gid.raw, sizeof(b.peer.gid)));
    }

    a.av.rmac[5] ^= 1;
    CHECK(!datagram_arrives(1));
    CHECK_EQ(simnic_set_gid("mlx5_3", 1, "8"), 0);
    CHECK(!reaches(roce("mlx5_2", 4), roce("mlx5_3", 9)));
}

static int path_error(struct ibv_ah_attr path)
{
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_RTR,
                               .path_mtu = IBV_MTU_1024,
                               .ah_attr  = path};

    CHECK(ibv_create_ah(a.host->pd, &path) == NULL);
    return ibv_modify_qp(a.qp, &attr,
                         IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU |
                                 IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                                 IBV_QP_MAX_DEST_RD_ATOMIC |
                                 IBV_QP_MIN_RNR_TIMER);
}

TEST_MIXED(the_kernel_checks_a_roce_address)
{
    struct ibv_ah_attr path;
    simnic_objects_t held;
    struct ibv_ah *ah;

    end_create(&a, host_open_on("mlx5_2", 1), (options_t){GLOBAL(6)});
    a.peer = end_address(&a);
    path   = end_path(&a);
    ah     = ibv_create_ah(a.host->pd, &path);
    simnic_objects_get(&held);
    CHECK((ah != NULL) && (held.ahs == 1) && !ibv_destroy_ah(ah));

    path.is_global = 0;
    CHECK_EQ(path_error(path), EINVAL);
    path.is_global      = 1;
    path.grh.sgid_index = 0;
    CHECK_EQ(path_error(path), ENODATA);
    path.grh.sgid_index = 7;
    CHECK_EQ(path_error(path), EINVAL);
    path.grh.sgid_index   = 6;
    path.grh.dgid.raw[15] = 99;
    CHECK_EQ(path_error(path), ETIMEDOUT);
}

TEST_MIXED(tables_are_sparse)
{
    struct ibv_context *context = host_open_on("mlx5_2", 1)->context;
    struct ibv_gid_entry entries[4];
    __be16 pkey;

    CHECK_EQ(ibv_query_gid_ex(context, 1, 3, entries, 0), ENODATA);
    CHECK_EQ(ibv_query_gid_ex(context, 1, 256, entries, 0), EINVAL);
    CHECK_EQ(ibv_query_gid_table(context, entries, 3, 0), -EINVAL);
    CHECK_EQ(ibv_query_gid_table(context, entries, 4, 0), 4);
    CHECK_EQ(entries[0].gid_type, IBV_GID_TYPE_ROCE_V1);
    CHECK((entries[2].gid_index == 6) && (entries[2].ndev_ifindex == 7));
    CHECK(!ibv_query_pkey(host_open()->context, 1, 1, &pkey));
    CHECK_EQ(be16toh(pkey), 0x8001);
}

TEST_MIXED(a_datagram_above_the_receivers_mtu_is_dropped)
{
    pair_on(partition("mlx5_0", 0), partition("mlx5_1", 0), true);
    CHECK(datagram_arrives(1024) && !datagram_arrives(1025));
    CHECK_EQ(counters().oversized, 1);
}

TEST_MIXED(each_device_counts_its_own_work)
{
    simnic_counters_t first, second;

    pair_on(partition("mlx5_0", 0), partition("mlx5_1", 0), false);
    CHECK(!execute(&a, REQUEST(RDMA_WRITE, .length = 10)));
    CHECK(!execute(&b, REQUEST(RDMA_WRITE, .length = 20)));
    CHECK(!simnic_device_counters_get("mlx5_0", &first));
    CHECK(!simnic_device_counters_get("mlx5_1", &second));
    CHECK((first.write_bytes == 10) && (second.write_bytes == 20));
    CHECK_EQ(simnic_device_counters_get("mlx5_4", &first), ENODEV);
}

TEST_MIXED(the_last_path_is_kept)
{
    side_t from = roce("mlx5_2", 6);
    simnic_path_kind_t kind;
    simnic_path_t path;

    from.options.path.sl                = 5;
    from.options.path.grh.traffic_class = 106;
    from.options.path.grh.hop_limit     = 9;
    for (kind = 0; kind < SIMNIC_NUM_PATH_KINDS; ++kind) {
        pair_on(from, roce("mlx5_3", 10), kind == SIMNIC_PATH_UD);
        CHECK_EQ(simnic_last_path("mlx5_2", 1, kind, &path), ENODATA);
        CHECK(datagram_arrives(1));
        CHECK_EQ(simnic_last_path("mlx5_2", 1, kind, &path), 0);
        CHECK((path.service_level == 5) && (path.traffic_class == 106));
        CHECK((path.hop_limit == 9) && (path.gid_index == 6));
        CHECK_EQ(path.mtu, (kind == SIMNIC_PATH_RC) ? 256 : 4096);
        CHECK_EQ(path.retry_count, (kind == SIMNIC_PATH_RC) ? 2 : 0);
    }
}

TEST_MIXED(a_changed_address_is_announced_and_the_old_one_ends)
{
    struct ibv_async_event event;

    pair_on(partition("mlx5_0", 0), partition("mlx5_1", 0), true);
    CHECK(!simnic_set_lid("mlx5_1", 1, 77) && !datagram_arrives(1));
    CHECK(!ibv_get_async_event(b.host->context, &event));
    CHECK_EQ(event.event_type, IBV_EVENT_LID_CHANGE);
    CHECK(!is_readable(a.host->context->async_fd));

    pair_on(roce("mlx5_2", 6), roce("mlx5_3", 10), true);
    CHECK(!simnic_set_gid("mlx5_3", 1, "10,v2,10.0.0.9") &&
          !datagram_arrives(1));
    CHECK(!ibv_get_async_event(b.host->context, &event));
    CHECK_EQ(event.event_type, IBV_EVENT_GID_CHANGE);
}
