/* SPDX-License-Identifier: BSD-3-Clause */

/* Unreliable datagrams, and their faults. */

#include "nic_test.h"

#define GRH_SIZE     40
#define MTU          4096
#define CQE_GRH_MASK (3u << 28)
#define NUM_SENT     200

static const options_t datagram = {.datagram = true};


TEST(a_datagram_follows_40_bytes_of_grh)
{
    const struct ibv_grh *grh;
    struct mlx5_cqe64 cqe;
    unsigned global;

    pair_with(datagram, datagram);
    grh = (const void *)b.data;
    for (global = 0; global <= 1; ++global) {
        memset(a.data, 'x' + (int)global, MTU);
        end_set_route(&a, global);
        post_receive(&b, 0, GRH_SIZE + MTU);
        CHECK(!execute(&a, REQUEST(SEND, .length = MTU)));

        cqe = cq_wait(&b.recv_cq);
        CHECK_EQ(be32toh(cqe.byte_cnt), GRH_SIZE + MTU);
        CHECK_EQ(be16toh(cqe.slid), a.host->lid);
        CHECK_EQ(be32toh(cqe.flags_rqpn) & 0xffffff, a.qp->qp_num);
        CHECK_EQ((be32toh(cqe.flags_rqpn) & CQE_GRH_MASK) != 0, global);
        CHECK_EQ(!memcmp(&grh->sgid, a.av.rgid, sizeof(grh->sgid)), global);
        CHECK(all_bytes(b.data + GRH_SIZE, MTU, 'x' + global));
    }

    CHECK_EQ(counters().datagrams, 2);
}

TEST(a_datagram_must_fit_the_mtu)
{
    pair_with(datagram, datagram);
    CHECK_EQ(execute(&a, REQUEST(SEND, .length = MTU + 1)),
             SYNDROME(LOCAL_LENGTH));
    CHECK_EQ(end_state(&a), IBV_QPS_SQE);
    end_set_state(&a, IBV_QPS_RTS);
    CHECK(!execute(&a, REQUEST(SEND, .length = MTU)));
}

TEST(a_datagram_without_receive_qkey_or_route_is_dropped)
{
    pair_with(datagram, datagram);
    CHECK(!execute(&a, REQUEST(SEND, .length = 1)));
    post_receive(&b, 0, MTU);
    a.av.key.qkey.qkey = htobe32(QKEY + 1);
    CHECK(!execute(&a, REQUEST(SEND, .length = 1)));
    ++a.peer.lid;
    end_set_route(&a, false);
    CHECK(!execute(&a, REQUEST(SEND, .length = 1)));
    CHECK(cq_peek(&b.recv_cq) == NULL);
}

typedef struct {
    unsigned received;
    unsigned overtaken;
    uint8_t copies[NUM_SENT];
} arrivals_t;

static arrivals_t
send_with_faults(double loss, double dup, double reorder, uint64_t seed)
{
    arrivals_t arrivals = {0};
    uint32_t highest    = 0;
    uint32_t sent, number;

    pair_with(datagram, datagram);
    simnic_set_datagram_faults(loss, dup, reorder, seed);
    while (b.recv_producer < QUEUE_SIZE) {
        post_receive(&b, 0, MTU);
    }

    /* One more, unharmed, releases a datagram that is held back */
    for (sent = 0; sent <= NUM_SENT; ++sent) {
        if (sent == NUM_SENT) {
            simnic_set_datagram_faults(0, 0, 0, 0);
        }

        CHECK(!execute(&a, REQUEST(SEND_IMM, .imm = sent)));
        while (cq_peek(&b.recv_cq) != NULL) {
            number = be32toh(cq_wait(&b.recv_cq).imm_inval_pkey);
            post_receive(&b, 0, MTU);
            if (number < NUM_SENT) {
                ++arrivals.copies[number];
                ++arrivals.received;
                arrivals.overtaken += number < highest;
                highest = (number > highest) ? number : highest;
            }
        }
    }

    return arrivals;
}

TEST_ON(datagram_faults_follow_their_seed, "coco", "trap thread", "")
{
    arrivals_t first = send_with_faults(25, 0, 0, LATE_SEED);
    arrivals_t other = send_with_faults(25, 0, 0, LATE_SEED);

    CHECK((first.received > NUM_SENT * 0.6) &&
          (first.received < NUM_SENT * 0.9));
    CHECK(!memcmp(first.copies, other.copies, NUM_SENT) && !first.overtaken);
    other = send_with_faults(25, 0, 0, LATE_SEED + 1);
    CHECK(memcmp(first.copies, other.copies, NUM_SENT) != 0);

    CHECK_EQ(send_with_faults(100, 0, 0, LATE_SEED).received, 0);
    other = send_with_faults(0, 100, 0, LATE_SEED);
    CHECK(all_bytes(other.copies, NUM_SENT, 2));
    other = send_with_faults(0, 0, 50, LATE_SEED);
    CHECK(all_bytes(other.copies, NUM_SENT, 1) && (other.overtaken > 0));
}

TEST(a_datagram_that_is_held_back_arrives_alone_too)
{
    pair_with(datagram, datagram);
    simnic_set_datagram_faults(0, 0, 100, LATE_SEED);
    post_receive(&b, 0, MTU);
    CHECK(!execute(&a, REQUEST(SEND, .length = 1)));
    CHECK(!cq_wait_syndrome(&b.recv_cq));
}
