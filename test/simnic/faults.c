/* SPDX-License-Identifier: BSD-3-Clause */

/* Failing calls, limits, and ports and devices that fail. */

#include "nic_test.h"

#include <sys/resource.h>
#include <sys/wait.h>

#define TEST_ONCE(_name, _nic) TEST_ON(_name, _nic, "thread", "")


static simnic_objects_t objects(void)
{
    simnic_objects_t result;

    simnic_objects_get(&result);
    return result;
}

static void expect_port_event(const host_t *host, enum ibv_event_type type)
{
    struct ibv_async_event event;

    CHECK_EQ(ibv_get_async_event(host->context, &event), 0);
    CHECK_EQ(event.event_type, type);
    CHECK((type == IBV_EVENT_DEVICE_FATAL) || (event.element.port_num == 1));
    ibv_ack_async_event(&event);
}

static enum ibv_port_state port_state(const host_t *host)
{
    struct ibv_port_attr attr;

    CHECK_EQ(ibv_query_port(host->context, 1, &attr), 0);
    return attr.state;
}

TEST_ONCE(the_nth_call_fails_once_and_is_named, "coco")
{
    const host_t *host = host_open();
    struct ibv_buf *buf;
    struct ibv_pd *pd;

    CHECK_EQ(simnic_fail_call(2, EAGAIN, NULL), 0);
    CHECK_EQ(ibv_dealloc_pd(ibv_alloc_pd(host->context)), 0);
    CHECK(simnic_failed_call() == NULL);
    CHECK((ibv_alloc_pd(host->context) == NULL) && (errno == EAGAIN));
    CHECK(!strcmp(simnic_failed_call(), "alloc_pd"));

    CHECK_EQ(simnic_fail_call(1, ENOMEM, "create_qp,heap_alloc"), 0);
    pd = ibv_alloc_pd(host->context);
    CHECK((pd != NULL) && (ibv_alloc_buf(host->pd, 1, &buf) == NULL));
    CHECK(!strcmp(simnic_failed_call(), "heap_alloc"));

    CHECK_EQ(simnic_fail_call(1, EBUSY, "all"), 0);
    CHECK_EQ(ibv_dealloc_pd(pd), EBUSY);
    CHECK_EQ(ibv_dealloc_pd(pd), 0);
    CHECK_EQ(simnic_fail_call(1, EIO, "alloc"), EINVAL);
}

TEST_ONCE(a_device_that_fails_to_open_leaves_nothing, "coco")
{
    struct ibv_device **devices = ibv_get_device_list(NULL);
    struct ibv_context *context;
    unsigned n = 0, refused = 0;

    do {
        CHECK_EQ(simnic_fail_call(++n, ENOMEM, NULL), 0);
        context = ibv_open_device(devices[0]);
        refused += context == NULL;
        CHECK_EQ(objects().contexts, context != NULL);
        CHECK((context == NULL) || !ibv_close_device(context));
        CHECK_EQ(objects().contexts, 0);
    } while (simnic_failed_call() != NULL);

    CHECK((refused > 0) && (objects().abandoned == 0));
}

TEST_ONCE(live_objects_are_counted, "coco")
{
    simnic_objects_t held;

    end_create(&a, host_open(), (options_t){0});
    held = objects();
    CHECK((held.contexts == 1) && (held.domains == 1) && (held.mrs == 1));
    CHECK((held.qps == 1) && (held.cqs == 2) && (held.buffers >= 4));
    CHECK(!ibv_destroy_qp(a.qp) && (objects().qps == 0));
    CHECK(objects().buffers < held.buffers);
    CHECK(!ibv_close_device(a.host->context) && (objects().abandoned == 4));
}

TEST_ONCE(queue_pairs_and_the_heap_have_limits, "coco")
{
    struct ibv_qp_init_attr init = {.cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_RC};
    struct ibv_parent_domain_init_attr parent = {
            .comp_mask =
                    IBV_PARENT_DOMAIN_INIT_ATTR_ALLOW_CC_UNPROTECTED_ALLOC};
    struct ibv_buf *buf;

    simnic_set_limits(&(simnic_limits_t){.max_qp = 2});
    pair();
    init.send_cq = init.recv_cq = a.send_cq.cq;
    CHECK((ibv_create_qp(a.host->pd, &init) == NULL) && (errno == ENOMEM));
    CHECK(!ibv_destroy_qp(b.qp) && (ibv_create_qp(a.host->pd, &init) != NULL));

    simnic_set_limits(&(simnic_limits_t){.heap_bytes = counters().shared_bytes +
                                                       BUFFER_SIZE,
                                         .heap_error = EACCES});
    CHECK(ibv_alloc_buf(a.host->pd, BUFFER_SIZE, &buf) != NULL);
    CHECK((ibv_alloc_buf(a.host->pd, 1, &buf) == NULL) && (errno == ENOMEM));
    parent.pd = a.host->base_pd;
    CHECK(ibv_alloc_parent_domain(a.host->context, &parent) == NULL);
    CHECK_EQ(errno, EACCES);
}

TEST_ONCE(memlock_counts_each_key_and_ring, "plain")
{
    const host_t *host  = host_open();
    struct rlimit limit = {BUFFER_SIZE, BUFFER_SIZE};

    CHECK(!setrlimit(RLIMIT_MEMLOCK, &limit));
    CHECK(!ibv_dereg_mr(ibv_reg_mr(host->base_pd, host->data, 1, 0)));
    CHECK_EQ(objects().pinned_bytes, BUFFER_SIZE);

    simnic_set_limits(&(simnic_limits_t){.memlock = 1});
    CHECK(!ibv_reg_mr(host->base_pd, host->data, 1, 0) && (errno == ENOMEM));
    CHECK(!ibv_create_cq(host->context, 1, NULL, NULL, 0) && (errno == ENOMEM));
    CHECK(!ibv_dereg_mr(host->mr));
    CHECK(ibv_reg_mr(host->base_pd, host->data, BUFFER_SIZE, 0) != NULL);

    limit.rlim_cur = 0;
    CHECK(!setrlimit(RLIMIT_MEMLOCK, &limit));
    CHECK(!ibv_reg_mr(host->base_pd, host->data, 1, 0) && (errno == EPERM));
}

TEST(a_connection_survives_a_short_outage)
{
    int status;

    pair();
    if (fork() == 0) {
        _exit(simnic_set_port_state("mlx5_0", 1, 0));
    }

    CHECK((wait(&status) > 0) && (status == 0));
    expect_port_event(a.host, IBV_EVENT_PORT_ERR);
    expect_port_event(b.host, IBV_EVENT_PORT_ERR);
    CHECK_EQ(port_state(a.host), IBV_PORT_DOWN);

    a.data[0] = 1;
    post(&a, REQUEST(RDMA_WRITE, .length = 1));
    settle();
    CHECK((cq_peek(&a.send_cq) == NULL) && (b.data[0] == 0));
    CHECK_EQ(simnic_set_port_state("mlx5_0", 1, 1), 0);
    CHECK(!cq_wait_syndrome(&a.send_cq) && (b.data[0] == 1));
    expect_port_event(a.host, IBV_EVENT_PORT_ACTIVE);
    CHECK_EQ(port_state(a.host), IBV_PORT_ACTIVE);
    CHECK_EQ(simnic_set_port_state("mlx5_0", 2, 1), ENODEV);
}

TEST_ONCE(reads_in_flight_survive_outages, "coco")
{
    unsigned round;

    pair();
    simnic_set_late(LATE_SEED);
    for (round = 0; round < 100; ++round) {
        post(&a, REQUEST(RDMA_READ, .length = 1));
        usleep(3 * round);
        CHECK_EQ(simnic_set_port_state("mlx5_0", 1, 0), 0);
        usleep(300);
        CHECK_EQ(simnic_set_port_state("mlx5_0", 1, 1), 0);
        CHECK_EQ(cq_wait_syndrome(&a.send_cq), 0);
    }
}

TEST_ONCE(a_long_outage_exhausts_the_retries, "coco")
{
    pair_with((options_t){.short_timeout = true}, (options_t){0});
    CHECK_EQ(simnic_set_port_state("mlx5_0", 1, 0), 0);
    CHECK_EQ(execute(&a, REQUEST(RDMA_WRITE, .length = 1)),
             SYNDROME(TRANSPORT_RETRY_EXC));
}

TEST_ONCE(datagrams_vanish_in_an_outage, "coco")
{
    pair_with((options_t){.datagram = true}, (options_t){.datagram = true});
    post_receive(&b, 0, 100);
    CHECK_EQ(simnic_set_port_state("mlx5_0", 1, 0), 0);
    CHECK(!execute(&a, REQUEST(SEND, .length = 1)));
    CHECK_EQ(simnic_set_port_state("mlx5_0", 1, 1), 0);
    CHECK(!execute(&a, REQUEST(SEND, .length = 2)));
    CHECK_EQ(be32toh(cq_wait(&b.recv_cq).byte_cnt), sizeof(struct ibv_grh) + 2);
}

TEST(a_fatal_event_ends_all_but_destruction)
{
    end_create(&b, host_open(), (options_t){0});
    post_receive(&b, 0, 1);
    CHECK_EQ(simnic_fail_device("mlx5_0"), 0);
    expect_port_event(b.host, IBV_EVENT_DEVICE_FATAL);
    CHECK((ibv_alloc_pd(b.host->context) == NULL) && (errno == EIO));
    CHECK(!ibv_destroy_qp(b.qp) && !ibv_dereg_mr(b.host->mr));

    pair();
    a.data[0] = 1;
    post(&a, REQUEST(SEND, .length = 1));
    CHECK_EQ(simnic_fail_device("mlx5_0"), 0);
    post_receive(&b, 0, 1);
    post(&b, REQUEST(RDMA_READ, .length = 1));
    cq_arm(&b.send_cq, 0, false);
    settle();
    CHECK(!cq_peek(&a.send_cq) && !cq_peek(&b.send_cq) && !cq_peek(&b.recv_cq));
    CHECK_EQ(b.data[0], 0);
}
