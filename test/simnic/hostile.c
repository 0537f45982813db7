/* SPDX-License-Identifier: BSD-3-Clause */

/* Hostile mode does what it counts, and the tap sees what a host would. */

#include "nic_test.h"

#define LENGTH 64
#define MARKER "\x01\x02marker\x03\x04"


static void always(simnic_act_t act)
{
    simnic_set_hostile(LATE_SEED, 100, 1u << act);
}

static void write_letter(end_t *from, char letter, int64_t offset)
{
    memset(from->data + LENGTH * 8L, letter, LENGTH);
    CHECK(!execute(from, REQUEST(RDMA_WRITE, .offset = LENGTH * 8L,
                                 .length = LENGTH, .remote_offset = offset)));
}

TEST_ON(a_hostile_nic_changes_writes, "coco", "trap thread", "")
{
    pair();
    always(SIMNIC_ACT_ALTER);
    write_letter(&a, 'a', 0);
    CHECK(!all_bytes(b.data, LENGTH, 'a'));

    always(SIMNIC_ACT_REPLAY);
    write_letter(&a, 'b', 0);
    CHECK(all_bytes(b.data, LENGTH, 'a'));

    always(SIMNIC_ACT_REORDER);
    write_letter(&a, 'c', LENGTH);
    CHECK(all_bytes(b.data, LENGTH, 'c'));
    CHECK(all_bytes(b.data + LENGTH, LENGTH, 'b'));

    always(SIMNIC_ACT_REFLECT);
    write_letter(&b, 'd', 0);
    CHECK(all_bytes(a.data, LENGTH, 'c'));

    always(SIMNIC_ACT_EARLY_SUCCESS);
    write_letter(&a, 'e', 0);
    CHECK(all_bytes(b.data, LENGTH, 'c'));

    simnic_set_hostile(0, 0, 0);
    write_letter(&a, 'f', 0);
    CHECK(all_bytes(b.data, LENGTH, 'f'));
    CHECK_EQ(simnic_hostile_acts(SIMNIC_ACT_ALTER), 1);
    CHECK_EQ(simnic_hostile_acts(SIMNIC_ACT_MISDELIVER), 0);
}

TEST(a_hostile_nic_forges_completions)
{
    pair();
    always(SIMNIC_ACT_COUNTER);
    post(&a, REQUEST(RDMA_WRITE, .length = LENGTH));
    CHECK(cq_wait(&a.send_cq).wqe_counter != 0);

    always(SIMNIC_ACT_DUPLICATE);
    post(&a, REQUEST(RDMA_WRITE, .length = LENGTH));
    CHECK_EQ(be16toh(cq_wait(&a.send_cq).wqe_counter), 1);
    CHECK_EQ(be16toh(cq_wait(&a.send_cq).wqe_counter), 1);
}

TEST_ON(the_tap_finds_a_marker_once_it_is_shared, "coco", "trap thread", "")
{
    pair();
    simnic_watch(MARKER, strlen(MARKER));
    write_letter(&a, 'a', 0);
    CHECK_EQ(simnic_watch_hits() + simnic_scan_shared(), 0);

    memcpy(a.data, MARKER, sizeof(MARKER));
    CHECK_EQ(simnic_scan_shared(), 1);
    CHECK_EQ(simnic_watch_hits(), 0);

    CHECK(!execute(&a, REQUEST(RDMA_WRITE, .inline_text = MARKER)));
    CHECK(simnic_watch_hits() > 0);
}
