/* SPDX-License-Identifier: BSD-3-Clause */

/* Direct registration of the user's memory, and its fall-back to staging */

#include "uct_test.h"

#include <survival/conditions.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

namespace ccbuf {

class test_pinned : public uct_pair_test {
protected:
    /* Several chunks, if it is staged */
    static constexpr size_t LENGTH = MIB;

    void SetUp() override
    {
        CCBUF_NEEDS_SIMULATOR();
        uct_pair_test::SetUp();
    }

    void TearDown() override
    {
        for (auto [address, length] : m_mappings) {
            munmap(address, length);
        }
    }

    static bool may_pin()
    {
        return !nic::is_bounce() && !GetParam().is_sealed();
    }

    static uint64_t pinned_bytes()
    {
        simnic_objects_t objects;

        simnic_objects_get(&objects);
        return objects.pinned_bytes;
    }

    uint8_t *map(size_t length)
    {
        void *address = mmap(nullptr, length, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1,
                             0);

        if (address == MAP_FAILED) {
            abort_test("mmap() failed");
        }

        m_mappings.emplace_back(address, length);
        return static_cast<uint8_t *>(address);
    }

    static span reg(domain &owner, void *address, size_t length, bool is_pinned,
                    unsigned flags = UCT_MD_MEM_ACCESS_ALL, site at = site())
    {
        const testing::ScopedTrace trace(at.file, at.line, "");
        const uint64_t before = nic::counters().registered_bytes;
        const span range      = owner.reg(address, length, flags);

        EXPECT_EQ(is_pinned ? length : 0,
                  nic::counters().registered_bytes - before);
        return range;
    }

    void expect_usable(const span &range)
    {
        check_put_and_get(ep(),
                          initiator().alloc(memory::PRIVATE, range.length),
                          range);
    }

private:
    const scoped_environment m_setting{
            settings{{"UCX_CCBUF_MAX_PINNED", "auto"}}};
    std::vector<std::pair<void *, size_t>> m_mappings;
};

TEST_P(test_pinned, only_an_open_domain_on_a_plain_nic_pins)
{
    span local  = reg(initiator(), map(2 * LENGTH) + 5, LENGTH, may_pin(),
                      LOCAL_ACCESS);
    span remote = reg(target(), map(2 * LENGTH) + 4093, LENGTH, may_pin());

    for (size_t length : {size_t(1), size_t(4097), LENGTH}) {
        check_put_and_get(ep(), local.sub(LENGTH - length, length),
                          remote.sub(0, length));
    }

    /* UCP weighs this against a copy where it has no cache */
    const ucs_linear_func_t cost = target().md_attr().reg_cost;
    EXPECT_EQ(may_pin(), cost.c > 10e-6);
    EXPECT_EQ(may_pin(), cost.m > 0);
}

CCBUF_INSTANTIATE_ON(test_pinned, mode_variants());

class test_pinned_plain : public test_pinned {
protected:
    void SetUp() override
    {
        CCBUF_SKIP_UNLESS(may_pin(), "needs a NIC that reaches private memory");
        test_pinned::SetUp();
    }
};

TEST_P(test_pinned_plain, the_nic_moves_the_data_in_one_request)
{
    CCBUF_NEEDS_DIRECT_RDMA();
    span local  = initiator().alloc(memory::PRIVATE, LENGTH, LOCAL_ACCESS);
    span remote = target().alloc(memory::PRIVATE, LENGTH);
    bytes data  = remote.randomize(m_random);

    const simnic_counters_t before = nic::counters();
    run(ep(), operation::get(method::ZCOPY, {local}, remote));
    EXPECT_TRUE(local.holds(data));
    EXPECT_EQ(1U, nic::counters().rdma_reads - before.rdma_reads);
    EXPECT_EQ(LENGTH, nic::counters().read_bytes - before.read_bytes);

    data = local.randomize(m_random);
    run(ep(), operation::put(method::ZCOPY, {local}, remote));
    EXPECT_TRUE(remote.holds(data));
    EXPECT_EQ(2 * LENGTH, nic::counters().bytes - before.bytes);
}

TEST_P(test_pinned_plain, the_nic_keeps_to_a_keys_range_rights_and_lifetime)
{
    CCBUF_NEEDS_DIRECT_RDMA();
    span local    = initiator().alloc(memory::PRIVATE, 8);
    span readable = target().alloc(memory::PRIVATE, 64,
                                   UCT_MD_MEM_ACCESS_REMOTE_GET);
    span writable = target().reg(readable.data, 64);
    bytes data    = readable.randomize(m_random);
    auto put      = [&](const span &place) {
        return operation::put(method::ZCOPY, {local}, place);
    };

    m_log.allow("connection|peer");
    expect_invalid(ep(), put(readable.sub(0, 8)), "rights");
    expect_invalid(ep(), put(writable.sub(57, 8)), "bounds");

    /* The kernel gives its rkey to the next registration */
    target().dereg(writable);
    reg(target(), writable.data, 64, true);
    expect_refused(initiator(), target(), put(writable.sub(0, 8)), "key");
    EXPECT_TRUE(readable.holds(data));
}

/* One key to the word is pinned, and the other has fallen back */
TEST_P(test_pinned_plain, the_cpu_executes_all_atomics)
{
    uint8_t *page         = map(4 * KIB);
    span keys[]           = {reg(target(), page, 8, true),
                             reg(target(), page, 8, false,
                                 UCT_MD_MEM_ACCESS_ALL | UCT_MD_MEM_FLAG_NONBLOCK)};
    const uint64_t before = nic::counters().atomics;
    uint64_t expected     = 0;

    for (const span &word : keys) {
        post(ep(), operation::atomic_post(UCT_ATOMIC_OP_ADD, word, 2));
        EXPECT_EQ(expected + 2,
                  run(ep(), operation::atomic_fetch(UCT_ATOMIC_OP_ADD, word, 3))
                          .fetched());
        run(ep(), operation::atomic_fetch(UCT_ATOMIC_OP_CSWAP, word,
                                          expected + 7, expected + 5));
        expected += 7;
    }

    EXPECT_EQ(expected, load_word(page, 8));
    EXPECT_EQ(before, nic::counters().atomics);
}

TEST_P(test_pinned_plain, a_fence_orders_the_nic_and_the_cpu)
{
    span word   = target().alloc(memory::PRIVATE, 8);
    span source = initiator().alloc(memory::PRIVATE, 8);
    span result = initiator().alloc(memory::PRIVATE, 8);

    nic::set_late(m_random.next() | 1);
    for (unsigned round = 0; round < 20; ++round) {
        source.randomize(m_random);
        post(ep(), operation::put(method::SHORT, {source}, word));
        post(ep(), operation::ep_fence());
        post(ep(), operation::atomic_post(UCT_ATOMIC_OP_ADD, word, 1));
        post(ep(), operation::ep_fence());
        run(ep(), operation::get(method::ZCOPY, {result}, word));
        ASSERT_EQ(load_word(source.data, 8) + 1, load_word(result.data, 8));
    }
}

TEST_P(test_pinned_plain, read_only_memory_is_staged)
{
    span local = initiator().alloc(memory::PRIVATE, LENGTH);
    span range = {map(LENGTH), LENGTH};
    bytes data = range.randomize(m_random);

    ASSERT_EQ(0, mprotect(range.data, LENGTH, PROT_READ));
    range = reg(target(), range.data, LENGTH, false);
    run(ep(), operation::get(method::ZCOPY, {local}, range));
    EXPECT_TRUE(local.holds(data));
    expect_refused(initiator(), target(),
                   operation::put(method::ZCOPY, {local}, range), "protected");
}

TEST_P(test_pinned_plain, sparse_and_nonblocking_ranges_are_not_touched)
{
    for (auto [size, flag] :
         {std::pair{MIB * MIB, 0U},
          std::pair{16 * MIB, unsigned(UCT_MD_MEM_FLAG_NONBLOCK)}}) {
        span range                = reg(target(), map(size), size, false,
                                        UCT_MD_MEM_ACCESS_ALL | flag);
        unsigned char is_resident = 1;

        expect_usable(range.sub(size - LENGTH, LENGTH));
        ASSERT_EQ(0, mincore(range.data + (size / 2), 1, &is_resident));
        EXPECT_EQ(0, is_resident & 1);
    }
}

TEST_P(test_pinned_plain, a_refused_key_is_staged_and_costs_no_limit)
{
    const scoped_environment limit(settings{{"UCX_CCBUF_MAX_PINNED", "2500k"}});
    entity &owner = add_entity();
    endpoint &ep  = establish(initiator(), owner);

    simnic_fail_call(1, ENOMEM, "reg_mr,reg_mr_ex");
    span refused = reg(owner, map(LENGTH), LENGTH, false);
    span first   = reg(owner, map(LENGTH), LENGTH, true);
    span second  = reg(owner, map(LENGTH), LENGTH, true);
    span beyond  = reg(owner, map(LENGTH), LENGTH, false);

    /* The limit is the process's */
    owner.dereg(first);
    span local = reg(initiator(), map(LENGTH), LENGTH, true);
    reg(owner, first.data, LENGTH, false);
    for (const span &remote : {refused, second, beyond}) {
        check_put_and_get(ep, local, remote);
    }

    initiator().dereg(local);
    reg(owner, first.data, LENGTH, true);
}

TEST_P(test_pinned_plain, half_of_the_locked_memory_is_left_for_staging)
{
    domain owner(GetParam());
    const size_t half = 4 * MIB;
    rlimit memlock;

    ASSERT_EQ(0, getrlimit(RLIMIT_MEMLOCK, &memlock));
    CCBUF_SKIP_UNLESS(memlock.rlim_max >= 2 * half,
                      "needs 8 MiB of locked memory");

    /* So the kernel itself would take all that is asked below */
    initiator().close_iface();
    target().close_iface();
    {
        const domain closing(GetParam()); /* It takes the spare slab along */
    }

    ASSERT_LT(pinned_bytes(), half - MIB);
    const scoped_rlimit limit(RLIMIT_MEMLOCK, 2 * half);

    /* With CAP_IPC_LOCK the limit means nothing */
    owner.dereg(reg(owner, map(3 * half), 3 * half, true));

    const scoped_nic_limits enforced({0, 0, 1, 0});
    reg(owner, map(half - MIB), half - MIB, true);
    reg(owner, map(2 * MIB), 2 * MIB, false);
}

TEST_P(test_pinned_plain, nothing_is_pinned_that_a_child_would_lose)
{
    if (in_fresh_process({{"SIMNIC_NO_FORK_COPY", "1"}})) {
        expect_usable(reg(target(), map(LENGTH), LENGTH, false));
    }
}

TEST_P(test_pinned_plain, nor_for_a_job_without_rdma)
{
    const scoped_environment tls(settings{{"UCX_TLS", "ud_ccbuf"}});
    domain owner(GetParam());

    reg(owner, map(LENGTH), LENGTH, false);
}

TEST_P(test_pinned_plain, a_forked_child_keeps_the_data_and_leaves_the_key)
{
    span range = target().alloc(memory::PRIVATE, LENGTH);
    bytes data = range.randomize(m_random);
    int status = -1;

    pid_t pid = fork();
    if (pid == 0) {
        _exit((range.holds(data) &&
               (uct_md_mem_dereg(target().md(), range.memh) == UCS_OK)) ?
                      EXIT_SUCCESS :
                      EXIT_FAILURE);
    }

    ASSERT_EQ(pid, waitpid(pid, &status, 0));
    EXPECT_EQ(0, status);
    expect_usable(range);
}

CCBUF_INSTANTIATE_ON(test_pinned_plain, transport_variants());

} // namespace ccbuf
