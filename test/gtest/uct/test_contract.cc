/* SPDX-License-Identifier: BSD-3-Clause */

/* The lesser calls and rules of UCT, which UCP and UCX's own tests rely on */

#include "uct_test.h"

#include <sys/mman.h>

#include <algorithm>

extern "C" {
#include <uct/ib/ccbuf/abi/abi.h>

ucs_status_t
uct_md_mem_dereg_v2(uct_md_h md, const uct_ccbuf_abi_dereg_params_t *params);
ucs_status_t
uct_ep_invalidate(uct_ep_h ep, const uct_ccbuf_abi_params_t *params);
ucs_status_t
uct_rkey_compare(uct_component_h component, uct_rkey_t rkey1, uct_rkey_t rkey2,
                 const uct_ccbuf_abi_params_t *params, int *result);
}

namespace ccbuf {

class test_contract : public uct_pair_test {
protected:
    static uct_completion_t completion()
    {
        return {[](uct_completion_t *) {}, 1, UCS_OK};
    }

    ucs_status_t check_and_wait(endpoint &via)
    {
        uct_completion_t comp = completion();
        ucs_status_t status   = uct_ep_check(via.handle, 0, &comp);

        if (status != UCS_INPROGRESS) {
            return status;
        }

        wait_until([&] { return comp.count == 0; });
        return comp.status;
    }
};

TEST_P(test_contract, a_check_completes_once_the_peer_has_answered)
{
    entity &other = add_entity();

    EXPECT_EQ(UCS_OK, check_and_wait(ep()));
    EXPECT_EQ(UCS_OK, check_and_wait(initiator().connect(other)));
    EXPECT_EQ(UCS_ERR_INVALID_PARAM, uct_ep_check(ep().handle, 1, nullptr));
    m_log.expect("takes no flags");
}

TEST_P(test_contract, a_check_of_a_peer_that_has_left_fails)
{
    endpoint &sibling = initiator().connect(target());

    target().close_iface();
    settle();
    EXPECT_EQ(UCS_ERR_CONNECTION_RESET, check_and_wait(ep()));
    expect_one_error(ep());

    /* UCP's keepalive takes only the error handler for an answer */
    EXPECT_EQ(UCS_OK, uct_ep_check(sibling.handle, 0, nullptr));
    expect_one_error(sibling);
}

TEST_P(test_contract, an_invalidated_endpoint_fails_alone)
{
    endpoint &doomed = establish(initiator(), target());
    span local       = initiator().alloc(memory::PRIVATE, BULK_SIZE);
    operation &get   = post(doomed, operation::get(method::ZCOPY, {local},
                                                   target().alloc(memory::PRIVATE,
                                                                  BULK_SIZE)));

    require_ok(uct_ep_invalidate(doomed.handle, nullptr));
    expect_one_error(doomed);
    EXPECT_EQ(UCS_ERR_ENDPOINT_TIMEOUT, doomed.errors[0]);
    EXPECT_TRUE(get.done());
    check_put_and_get(ep(), local, target().alloc(memory::PRIVATE, BULK_SIZE));
}

TEST_P(test_contract, one_progress_call_makes_at_most_128_callbacks)
{
    span payload   = initiator().alloc(memory::PRIVATE, 8);
    span word      = initiator().alloc(memory::PRIVATE, 8);
    endpoint &back = establish(target(), initiator());
    std::vector<operation *> atomics;

    /* The progress thread gathers both messages and completions for it */
    target().paused = true;
    for (unsigned i = 0; i < 400; ++i) {
        post(ep(), operation::am(method::SHORT, {payload}));
    }

    flush(ep());
    for (unsigned i = 0; i < 100; ++i) {
        operation &op = keep(
                operation::atomic_fetch(UCT_ATOMIC_OP_ADD, word, 1));

        if (op.start(back) == UCS_INPROGRESS) {
            atomics.push_back(&op);
        }
    }

    settle();
    target().paused = false;
    auto delivered  = [&] {
        return target().inbox.size() +
               std::count_if(atomics.begin(), atomics.end(),
                              [](const operation *op) { return op->done(); });
    };

    poll_until([&] {
        size_t before = delivered();

        progress();
        EXPECT_LE(delivered() - before, 128U);
        return delivered() == 400 + atomics.size();
    });
}

TEST_P(test_contract, a_posted_atomic_outlives_its_endpoint)
{
    for (memory kind : MEMORY_KINDS) {
        endpoint &brief = establish(initiator(), target());
        span word       = target().alloc(kind, 8);

        /* The NIC's compare-swap loop starts from a guess of zero */
        word.write(bytes(8, 0x0f));
        post(brief,
             operation::atomic_post(UCT_ATOMIC_OP_XOR, word, UINT64_MAX));
        brief.destroy();
        run(ep(), operation::atomic_fetch(UCT_ATOMIC_OP_ADD, word, 0));
        EXPECT_TRUE(word.holds(bytes(8, 0xf0)));
    }
}

TEST_P(test_contract, after_a_cancel_the_peer_may_deregister)
{
    CCBUF_NEEDS_DIRECT_RDMA();
    span local = initiator().alloc(memory::PRIVATE, 4 * KIB);

    for (unsigned round = 0; round < 24; ++round) {
        endpoint &doomed        = establish(initiator(), target());
        span remote             = target().alloc(memory::SHARED, local.length);
        const operation kinds[] = {
                operation::put(method::SHORT, {local.sub(0, 8)},
                               remote.sub(0, 8)),
                operation::put(method::BCOPY, {local}, remote),
                operation::get(method::ZCOPY, {local}, remote)
                        .without_completion(),
                operation::atomic_post(UCT_ATOMIC_OP_ADD, remote.sub(0, 8), 1)};

        for (unsigned i = 0; i < 8; ++i) {
            post(doomed, kinds[round % std::size(kinds)]);
        }

        run(doomed, operation::ep_flush(UCT_FLUSH_FLAG_CANCEL));
        target().dereg(remote);
        doomed.destroy();
    }

    check_traffic(ep(), target(), KIB);
    EXPECT_TRUE(ep().errors.empty());
}

TEST_P(test_contract, a_remote_iface_flush_reads_back_also_after_a_local_one)
{
    CCBUF_NEEDS_PEER_QUEUES();
    CCBUF_NEEDS_SIMULATOR();
    CCBUF_NEEDS_DIRECT_RDMA();
    uint64_t reads = nic::counters().rdma_reads;

    post(ep(),
         operation::put(method::SHORT, {initiator().alloc(memory::PRIVATE, 8)},
                        target().alloc(memory::SHARED, 8)));
    for (unsigned flags :
         {UCT_FLUSH_FLAG_LOCAL, UCT_FLUSH_FLAG_REMOTE, UCT_FLUSH_FLAG_REMOTE}) {
        wait_until([&] {
            return uct_iface_flush(initiator().iface(), flags, nullptr) ==
                   UCS_OK;
        });
        EXPECT_EQ(reads + ((flags == UCT_FLUSH_FLAG_REMOTE) ||
                           nic::has_relaxed_keys_only()),
                  nic::counters().rdma_reads);
    }
}

CCBUF_INSTANTIATE(test_contract);

class test_contract_memory : public test_contract {};

TEST_P(test_contract_memory, advice_is_taken_within_the_handle)
{
    EXPECT_TRUE(target().md_attr().cap.flags & UCT_MD_FLAG_ADVISE);
    for (memory kind : MEMORY_KINDS) {
        span range = target().alloc(kind, BULK_SIZE);
        bytes data = range.randomize(m_random);

        EXPECT_EQ(UCS_OK,
                  uct_md_mem_advise(target().md(), range.memh, range.data + 7,
                                    KIB, UCT_MADV_WILLNEED));
        EXPECT_TRUE(range.holds(data));
        EXPECT_EQ(UCS_ERR_INVALID_PARAM,
                  uct_md_mem_advise(target().md(), range.memh, range.data + 1,
                                    BULK_SIZE, UCT_MADV_WILLNEED));
        m_log.expect("outside its memory handle");
    }
}

TEST_P(test_contract_memory, comparing_keys_checks_its_arguments)
{
    uct_rkey_t one                    = target().alloc(memory::PRIVATE, 8).rkey,
               other                  = target().alloc(memory::PRIVATE, 8).rkey;
    const uct_ccbuf_abi_params_t none = {0}, unknown = {1};
    int result = 0;

    require_ok(uct_rkey_compare(component(), one, other, &none, &result));
    EXPECT_NE(0, result);
    EXPECT_EQ(UCS_ERR_INVALID_PARAM,
              uct_rkey_compare(component(), one, other, &unknown, &result));
    EXPECT_EQ(UCS_ERR_INVALID_PARAM,
              uct_rkey_compare(component(), one, other, &none, nullptr));
    EXPECT_EQ(UCS_ERR_INVALID_PARAM,
              uct_rkey_compare(component(), 0, other, &none, &result));
}

TEST_P(test_contract_memory, invalidation_needs_a_completion)
{
    span range                          = target().alloc(memory::PRIVATE, KIB);
    uct_ccbuf_abi_dereg_params_t params = {UCT_CCBUF_ABI_DEREG_MEMH |
                                                   UCT_CCBUF_ABI_DEREG_FLAGS,
                                           UCT_CCBUF_ABI_DEREG_INVALIDATE,
                                           range.memh, nullptr};

    ASSERT_EQ(UCS_ERR_INVALID_PARAM,
              uct_md_mem_dereg_v2(target().md(), &params));
    params.field_mask |= UCT_CCBUF_ABI_DEREG_COMP;
    ASSERT_EQ(UCS_ERR_INVALID_PARAM,
              uct_md_mem_dereg_v2(target().md(), &params));
    check_put_and_get(ep(), initiator().alloc(memory::PRIVATE, KIB), range);
}

TEST_P(test_contract_memory, a_bad_alignment_is_refused)
{
    target().close_iface();
    for (size_t alignment : {0, 3}) {
        target().adjust_params = [alignment](uct_iface_params_t &params) {
            params.field_mask |= UCT_IFACE_PARAM_FIELD_AM_ALIGNMENT;
            params.am_alignment = alignment;
        };
        EXPECT_EQ(UCS_ERR_INVALID_PARAM, target().open_iface({}));
        m_log.expect("am_alignment");
    }
}

TEST_P(test_contract_memory, under_ucp_only_known_names_get_shared_memory)
{
    CCBUF_NEEDS_OPEN_MODE();
    CCBUF_NEEDS_SHARED_TRACKING();
    uct_allocated_memory_t mem;

    target().close_iface();
    target().adjust_params = [](uct_iface_params_t &params) {
        params.field_mask |= UCT_IFACE_PARAM_FIELD_FEATURES |
                             UCT_IFACE_PARAM_FIELD_ASYNC_EVENT_CB;
    };
    require_ok(target().open_iface({}));

    for (std::string name : {"a new pool", "ucp_rndv_frags", "user memory"}) {
        require_ok(target().mem_alloc(KIB, &mem, LOCAL_ACCESS, name.c_str()));
        EXPECT_EQ(name != "a new pool", nic::is_shared(mem.address, mem.length))
                << name;
        require_ok(uct_mem_free(&mem));
    }
}

CCBUF_INSTANTIATE_ON(test_contract_memory, transport_variants());

} // namespace ccbuf
