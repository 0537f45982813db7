/* SPDX-License-Identifier: BSD-3-Clause */

/* Device memory: its supply, its keys, and who may reach it. */

#include "nic_test.h"

#include <sys/wait.h>

#define SUPPLY (128 * 1024)
#define ACCESS (ALL_RIGHTS | IBV_ACCESS_ZERO_BASED)


static struct ibv_dm *dm_alloc(const host_t *host, size_t length)
{
    return ibv_alloc_dm(host->context,
                        &(struct ibv_alloc_dm_attr){.length = length});
}

static uint64_t dm_supply(const host_t *host)
{
    struct ibv_device_attr_ex attr;

    CHECK(!ibv_query_device_ex(host->context, NULL, &attr));
    return attr.max_dm_size;
}

static void expect_success(pid_t child)
{
    int status = -1;

    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK_EQ(status, 0);
}

TEST(device_memory_is_reached_from_zero_by_rdma_and_by_its_owner)
{
    uint64_t words[2] = {5, 6};
    struct ibv_dm *dm;
    struct ibv_mr *mr;
    request_t request;

    pair();
    dm = dm_alloc(b.host, 200);
    CHECK(dm != NULL);
    CHECK(!ibv_memcpy_to_dm(dm, 64, words, sizeof(words)));
    mr = ibv_reg_dm_mr(b.host->pd, dm, 64, sizeof(words), ACCESS);
    CHECK(mr != NULL);

    request = REQUEST(ATOMIC_FA, .length = 8, .operand = 10, .rkey = mr->rkey,
                      .remote_offset = 8 - (int64_t)a.peer.address);
    CHECK_EQ(execute(&a, request), 0);
    request.opcode = MLX5_OPCODE_RDMA_WRITE;
    request.remote_offset -= 8;
    CHECK_EQ(execute(&a, request), 0);
    CHECK(!ibv_memcpy_from_dm(words, dm, 64, sizeof(words)));
    CHECK((words[0] == 6) && (words[1] == 16));
    CHECK_EQ(counters().dm_bytes, 24);

    request.remote_offset += 9;
    CHECK_EQ(execute(&a, request), SYNDROME(REMOTE_ACCESS));
}

TEST_ON(device_memory_keeps_the_kernels_rules, "coco plain", "thread", "")
{
    struct ibv_alloc_dm_attr aligned = {.length = 64, .log_align_req = 40};
    const host_t *host               = host_open();
    struct ibv_dm *dm                = dm_alloc(host, 100);
    struct ibv_mr *mr;
    uint32_t rkey;

    CHECK((dm != NULL) && (dm_alloc(host, 0) == NULL));
    CHECK(ibv_alloc_dm(host->context, &aligned) == NULL);
    CHECK(!ibv_reg_dm_mr(host->pd, dm, 4, 100, ACCESS) && (errno == EINVAL));
    CHECK(!ibv_reg_dm_mr(host->pd, dm, 0, 8,
                         ACCESS & ~IBV_ACCESS_LOCAL_WRITE) &&
          (errno == EINVAL));

    mr = ibv_reg_dm_mr(host->pd, dm, 0, 100, ACCESS);
    CHECK(mr != NULL);
    rkey = mr->rkey;
    CHECK_EQ(ibv_free_dm(dm), EBUSY);
    CHECK(!ibv_dereg_mr(mr));

    mr = ibv_reg_dm_mr(host->pd, dm, 0, 100, ACCESS);
    CHECK((mr != NULL) && (mr->rkey != rkey));
    CHECK(!ibv_dereg_mr(mr) && !ibv_free_dm(dm));
}

TEST_ON(processes_share_one_supply_of_device_memory, "coco plain", "thread", "")
{
    const host_t *host = host_open();
    pid_t child;

    /* It comes in units of 64 bytes */
    CHECK_EQ(dm_supply(host), SUPPLY);
    CHECK(dm_alloc(host, (SUPPLY / 2) - 63) != NULL);

    child = fork();
    if (child == 0) {
        /* The parent's context serves the child, as does one of its own */
        struct ibv_dm *dm = dm_alloc(host, SUPPLY / 2);

        CHECK((dm != NULL) && !ibv_free_dm(dm));
        host = host_open();
        CHECK(dm_alloc(host, SUPPLY / 2) != NULL);
        CHECK(dm_alloc(host, 4) == NULL);
        _exit(0);
    }

    expect_success(child);
    CHECK(dm_alloc(host, SUPPLY / 2) != NULL);
    CHECK(dm_alloc(host, 4) == NULL);
}

TEST(an_imported_context_imports_device_memory)
{
    const host_t *host = host_open();
    struct ibv_dm *dm  = dm_alloc(host, 72), *twin;
    uint64_t word      = 42;
    struct ibv_context *imported;

    imported = ibv_import_device(dup(host->context->cmd_fd));
    CHECK((dm != NULL) && (imported != NULL));
    CHECK(ibv_import_dm(imported, dm->handle + 1) == NULL);
    twin = ibv_import_dm(imported, dm->handle);
    CHECK(twin != NULL);

    CHECK(!ibv_memcpy_to_dm(dm, 64, &word, sizeof(word)));
    word = 0;
    CHECK(!ibv_memcpy_from_dm(&word, twin, 64, sizeof(word)));
    CHECK_EQ(word, 42);
    CHECK_EQ(ibv_memcpy_from_dm(&word, twin, 68, sizeof(word)), EFAULT);

    ibv_unimport_dm(twin);
    CHECK(!ibv_close_device(imported) && !ibv_free_dm(dm));
}

TEST_ON(a_hardened_device_reports_no_device_memory, "hardened", "thread", "")
{
    CHECK_EQ(dm_supply(host_open()), 0);
}
