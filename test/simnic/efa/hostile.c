/* SPDX-License-Identifier: BSD-3-Clause */

/* Hostile mode and the tap, on the EFA. */

#include "efa_test.h"

#define LENGTH   64
#define CQE_SIZE 32


static void be_hostile(simnic_act_t act)
{
    simnic_set_hostile(LATE_SEED, 100, 1u << act);
}

static void send_filled(node_t *from, node_t *to, uint8_t value, uint32_t at)
{
    memset(from->data + BUFFER_SIZE - LENGTH, value, LENGTH);
    node_receive(to, at, LENGTH);
    CHECK(!node_execute(from, WORK(SEND, .offset = BUFFER_SIZE - LENGTH,
                                   .length = LENGTH)));
}

EFA_TEST_ONCE(efa_host_alters_sends_writes_and_reads)
{
    nodes();
    be_hostile(SIMNIC_ACT_ALTER);
    send_filled(&x, &y, 0, 0);
    CHECK(!node_execute(&x, WORK(RDMA_WRITE, .length = LENGTH,
                                 .remote_offset = 100)));
    CHECK(!node_execute(&x, WORK(RDMA_READ, .length = LENGTH,
                                 .remote_offset = 200)));
    CHECK(!all_bytes(y.data, LENGTH, 0) && !all_bytes(y.data + 100, LENGTH, 0));
    CHECK(!all_bytes(x.data, LENGTH, 0));
    CHECK_EQ(simnic_hostile_acts(SIMNIC_ACT_ALTER), 3);
}

EFA_TEST_ONCE(efa_host_replays_reflects_and_skips)
{
    nodes();
    be_hostile(SIMNIC_ACT_REPLAY);
    send_filled(&x, &y, 1, 0);
    send_filled(&x, &y, 2, 100);
    CHECK(all_bytes(y.data + 100, LENGTH, 1));

    be_hostile(SIMNIC_ACT_REFLECT);
    send_filled(&y, &x, 3, 0);
    CHECK(all_bytes(x.data, LENGTH, 2));

    be_hostile(SIMNIC_ACT_EARLY_SUCCESS);
    send_filled(&x, &y, 4, 200);
    CHECK(all_bytes(y.data + 200, LENGTH, 0));
}

EFA_TEST_ONCE(efa_host_scribbles)
{
    nodes();
    node_receive(&y, 0, LENGTH);
    be_hostile(SIMNIC_ACT_SCRIBBLE);
    node_post(&x, WORK(SEND, .length = LENGTH));

    /* The message, and both completions on either side of their phase */
    while (simnic_hostile_acts(SIMNIC_ACT_SCRIBBLE) < 5) {
        usleep(1);
    }
}

/* The first two entries of a new receiver's queue, after one message. They are
 * read from the ring, since libefa would trust them. */
static void completions_under(uint32_t acts, uint8_t entries[2 * CQE_SIZE])
{
    struct efadv_cq_attr cq;
    uint64_t before = counters().completions;

    nodes();
    node_receive(&y, 0, LENGTH);
    simnic_set_hostile(LATE_SEED, 100, acts);
    node_post(&x, WORK(SEND_WITH_IMM, .length = LENGTH));
    while (counters().completions == before) {
        usleep(1);
    }

    CHECK_EQ(efadv_query_cq(y.recv_cq, &cq, sizeof(cq)), 0);
    memcpy(entries, cq.buffer, (size_t)2 * CQE_SIZE);
    CHECK(!ibv_close_device(x.context) && !ibv_close_device(y.context));
}

EFA_TEST_ONCE(efa_host_forges_completions)
{
    uint8_t honest[2 * CQE_SIZE], forged[2 * CQE_SIZE];
    simnic_act_t act;

    completions_under(0, honest);
    for (act = SIMNIC_ACT_OPCODE; act < SIMNIC_NUM_ACTS; ++act) {
        completions_under(1u << act, forged);
        CHECK_EQ(memcmp(honest, forged, sizeof(honest)) != 0,
                 act != SIMNIC_ACT_SCATTER);
        CHECK_EQ(simnic_hostile_acts(act), (act != SIMNIC_ACT_SCATTER) ? 2 : 0);
    }
}

static bool tap_sees(work_t work)
{
    simnic_watch("marker", 6);
    node_receive(&y, 100, LENGTH);
    CHECK(!node_execute(&x, work));
    return simnic_watch_hits() != 0;
}

EFA_TEST_ONCE(efa_tap_sees_every_payload)
{
    nodes();
    memcpy(x.data, "marker", 7);
    CHECK(!tap_sees(WORK(SEND, .length = 5)));
    CHECK(tap_sees(WORK(SEND, .length = 6)));
    CHECK(tap_sees(WORK(SEND, .is_inline = true, .length = 6)));
    CHECK(tap_sees(WORK(RDMA_WRITE, .length = 6)));
    CHECK(tap_sees(WORK(RDMA_READ, .offset = 100, .length = 6)));
}
