/* SPDX-License-Identifier: BSD-3-Clause */

/* Out-of-order data placement: who gets it, and that no order is lost */

#include "stream_test.h"

namespace ccbuf {

namespace {

const settings WITHOUT = {{"OOO", "n"}};
const settings NEEDED  = {{"OOO", "y"}};

} // namespace

class test_ooo : public stream_test {
protected:
    void SetUp() override
    {
        stream_test::SetUp();
        CCBUF_SKIP_UNLESS(is_fresh_process() || nic::has_ooo(),
                          "needs out-of-order placement");
    }

    uint64_t ooo_queue_pairs() const
    {
        return nic::counters().ooo_qps - m_before.ooo_qps;
    }

    /* Both ends send before either has heard from the other */
    void check_crossing(entity &a, entity &b)
    {
        endpoint &there = a.connect(b), &back = b.connect(a);

        keep(operation::am(method::SHORT, {a.alloc(memory::PRIVATE, 8)}))
                .start(there);
        keep(operation::am(method::SHORT, {b.alloc(memory::PRIVATE, 8)}))
                .start(back);
        check_works(there, b);
        check_works(back, a);
    }

    void expect_no_link(endpoint &ep, const std::string &words)
    {
        attempt(ep, operation::am(method::SHORT,
                                  {ep.owner.alloc(memory::PRIVATE, 8)}));
        expect_one_error(ep);
        EXPECT_EQ(UCS_ERR_UNREACHABLE, ep.errors.at(0));
        m_log.expect(words);
    }

    const simnic_counters_t m_before = nic::counters();
};

TEST_P(test_ooo, is_on_by_default_and_keeps_messages_and_chunks_whole)
{
    entity &from = add_entity(), &to = add_entity();
    endpoint &ep = establish(from, to);

    EXPECT_EQ(2U, ooo_queue_pairs());
    reorder();
    check_stream(ep, to, 400);
    check_works(ep, to, MIB + 3);
    EXPECT_GT(nic::counters().ooo_writes, m_before.ooo_writes);
    EXPECT_GT(nic::counters().ooo_receives, m_before.ooo_receives);
}

/* The last of the fenced puts must be there when the message after it comes */
TEST_P(test_ooo, a_fence_orders_puts_and_a_message_follows_them)
{
    CCBUF_NEEDS_DIRECT_RDMA();
    entity &from = add_entity(), &to = add_entity();
    endpoint &ep      = establish(from, to);
    const span local  = from.alloc(memory::PRIVATE, 8);
    const span remote = to.alloc(memory::SHARED, 8);

    to.on_message = [&](const message &m) {
        EXPECT_TRUE(remote.holds(m.data)) << "when its message came";
    };
    reorder();
    for (unsigned round = 1; (round <= 60) && !HasFailure(); ++round) {
        for (unsigned i = 0; i < 3; ++i) {
            local.randomize(m_random);
            post(ep, operation::ep_fence());
            post(ep, operation::put(method::SHORT, {local}, remote));
        }

        post(ep, operation::am(method::BCOPY, {local}));
        wait_until([&] { return to.inbox.size() == round; });
    }

    to.on_message = nullptr;
    EXPECT_GT(nic::counters().ooo_writes, m_before.ooo_writes);
}

TEST_P(test_ooo, is_off_if_either_end_is_without_it)
{
    entity &with = add_entity(), &without = add_entity(WITHOUT);

    reorder();
    check_stream(with.connect(without), without, 20);
    check_stream(add_entity(WITHOUT).connect(with), with, 20);
    check_crossing(with, add_entity(WITHOUT));
    EXPECT_EQ(0U, ooo_queue_pairs());

    /* Each link has its own answer */
    check_crossing(with, add_entity());
    EXPECT_EQ(2U, ooo_queue_pairs());
}

TEST_P(test_ooo, y_refuses_a_peer_without_it)
{
    const std::string words = "requires out-of-order placement.*OOO=auto";
    entity &strict          = add_entity(NEEDED);

    expect_no_link(strict.connect(add_entity(WITHOUT)), words);
    expect_no_link(add_entity(WITHOUT).connect(strict), "refused it.*" + words);
    m_log.allow(words);
    EXPECT_EQ(0U, ooo_queue_pairs());

    check_crossing(strict, add_entity());
    EXPECT_EQ(2U, ooo_queue_pairs());
}

TEST_P(test_ooo, y_refuses_a_device_without_it_and_auto_does_not)
{
    if (!in_fresh_process({{"SIMNIC_NO_OOO", "1"}})) {
        return;
    }

    entity &from = add_entity(), &to = add_entity();

    reorder();
    check_stream(from.connect(to), to, 20);
    EXPECT_EQ(0U, ooo_queue_pairs());

    from.close_iface();
    log_tally::take_complaints();
    EXPECT_EQ(UCS_ERR_UNSUPPORTED, from.open_iface(NEEDED));
    log_tally::expect_one("mlx5_0: UCX_CCBUF_OOO=y.*no out-of-order.*use auto");
    m_log.expect("UCX_CCBUF_OOO=y");
}

/* The two queue pairs would never answer each other */
TEST_P(test_ooo, an_address_that_denies_it_gets_no_link)
{
    const size_t flags_at = 2, ooo_flag = 4;
    iface_address address = add_entity().address();
    endpoint *ep;

    ASSERT_TRUE(address.iface.at(flags_at) & ooo_flag);
    address.iface[flags_at] &= ~ooo_flag;
    ep = &add_entity().connect(address);
    attempt(*ep, operation::am(method::SHORT,
                               {ep->owner.alloc(memory::PRIVATE, 8)}));
    expect_one_error(*ep);
    m_log.expect("its offer is malformed");
}

TEST_P(test_ooo, a_spare_queue_pair_serves_only_a_link_of_its_kind)
{
    entity &hub           = add_entity({{"MAX_CONNECTIONS", "1"}});
    entity *const peers[] = {&add_entity(), &add_entity(), &add_entity(WITHOUT),
                             &add_entity(WITHOUT)};
    std::vector<endpoint *> eps;

    for (entity *peer : peers) {
        eps.push_back(&hub.connect(*peer));
    }

    for (unsigned i = 0; i < 12; ++i) {
        check_stream(*eps[i % 4], *peers[i % 4], 3);
    }

    EXPECT_GE(ooo_queue_pairs(), 12U);
}

TEST_P(test_ooo, keeps_to_the_receives_that_the_device_allows)
{
    const settings config = {{"RX_QUEUE_LEN", "512"}, {"SRQ", "n"}};

    if (!in_fresh_process(
                {{"SIMNIC_MAX_RECEIVES", "512"}, {"SIMNIC_NO_OOO", ""}})) {
        return;
    }

    entity &from = add_entity(config), &to = add_entity(config);

    /* The target's window grows to 256, and the sender's stays small */
    check_stream(from.connect(to), to, 1500, 8);
    EXPECT_GT(held().rc_receives, 128U);
    EXPECT_LT(held().rc_receives, 256U + 128U);
    EXPECT_EQ(2U, ooo_queue_pairs());
}

CCBUF_INSTANTIATE_ON(test_ooo, FEATURE_VARIANTS);

} // namespace ccbuf
