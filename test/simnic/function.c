/* SPDX-License-Identifier: BSD-3-Clause */

/* What a virtual function in a guest is short of: doorbell pages, write
 * combining, and time to convert pages. */

#include "nic_test.h"

#include <sys/stat.h>

static unsigned slow_calls;


TEST_ON(a_small_bar_has_few_doorbell_pages, "vf.topology", "trap thread", "")
{
    struct ibv_context *context  = host_open()->context;
    struct ibv_td_init_attr attr = {0};
    unsigned domains             = 1;
    struct stat bar;

    CHECK(!stat("/sys/class/infiniband/mlx5_0/device/resource0", &bar));
    CHECK_EQ(bar.st_size, 256 * 4096L);
    while (ibv_alloc_td(context, &attr) != NULL) {
        ++domains;
    }

    /* The context has a page, and two thread domains share one */
    CHECK_EQ(errno, ENOMEM);
    CHECK_EQ(domains, 2 * 255L);
}

TEST_ON(there_is_no_data_direct_function, "coco", "trap", "")
{
    char path[64];

    CHECK_EQ(mlx5dv_get_data_direct_sysfs_path(host_open()->context, path,
                                               sizeof(path)),
             ENODEV);
}

TEST_ON(a_copy_without_blueflame, "coco", "trap", "without write combining")
{
    CHECK(!setenv("SIMNIC_NO_BLUEFLAME", "1", 1));
    pair();
    CHECK_EQ(a.dv.bf.size, 0);
    CHECK(!execute(&a, REQUEST(RDMA_WRITE, .length = 8)));
    CHECK_EQ(counters().violations, 0);

    enqueue(&a, REQUEST(RDMA_WRITE, .length = 8));
    ring_blueflame(&a);
}

static void count_slow_call(void)
{
    ++slow_calls;
}

TEST_ON(each_piece_of_a_buffer_is_converted, "coco", "trap thread", "")
{
    const size_t size = (2 << 20) + (3 * (64 << 10)) + (5 * 4096);
    host_t *host      = host_open();
    uint64_t before   = counters().conversions;
    struct ibv_port_attr attr;
    struct ibv_buf *buf;

    simnic_on_slow_call(count_slow_call);
    CHECK(ibv_alloc_buf(host->pd, size, &buf) != NULL);
    CHECK_EQ(counters().conversions - before, 10);
    ibv_free_buf(buf);
    CHECK_EQ(counters().conversions - before, 20);
    CHECK_EQ(slow_calls, 2);

    CHECK(!ibv_query_port(host->context, 1, &attr));
    CHECK_EQ(slow_calls, 3);
}
