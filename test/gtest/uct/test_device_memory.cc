/* SPDX-License-Identifier: BSD-3-Clause */

/* Memory on the NIC: what peers can do with it, and who is refused any */

#include "uct_test.h"

#include <uct/ib/ccbuf/wire/rkey.h>

#include <cstring>

namespace ccbuf {

namespace {

/* The simulated NIC's */
constexpr size_t SUPPLY = 128 * KIB;

ucs_status_t allocate(const domain &owner, size_t length,
                      uct_allocated_memory_t *mem,
                      unsigned rights = UCT_MD_MEM_ACCESS_ALL)
{
    return owner.mem_alloc(length, mem, rights, "counters",
                           UCS_MEMORY_TYPE_RDMA);
}

uint64_t allocations()
{
    simnic_objects_t objects;

    simnic_objects_get(&objects);
    return objects.dms;
}

std::vector<variant> direct_variants()
{
    std::vector<variant> variants;

    for (const variant &v : all_variants()) {
        if ((v.transport == "rc_ccbuf") && !v.is_sealed()) {
            variants.push_back(v);
        }
    }

    return variants;
}

} // namespace

class test_device_memory : public uct_pair_test {
protected:
    void SetUp() override
    {
        CCBUF_NEEDS_SIMULATOR();
        CCBUF_SKIP_UNLESS(GetParam().has_nic_atomics(),
                          "needs a NIC with device memory");
        uct_pair_test::SetUp();
        m_log.allow("failed to allocate|could not allocate");
    }

    void TearDown() override
    {
        free_all();
    }

    span take(size_t length, unsigned rights = UCT_MD_MEM_ACCESS_ALL)
    {
        uct_allocated_memory_t mem;

        require_ok(allocate(target(), length, &mem, rights));
        m_taken.push_back(mem);
        return target().view(mem);
    }

    void free_all()
    {
        for (const uct_allocated_memory_t &mem : m_taken) {
            EXPECT_EQ(UCS_OK, uct_mem_free(&mem));
        }

        m_taken.clear();
    }

    bytes fetch(const span &remote, method how = method::ZCOPY,
                memory kind = memory::PRIVATE)
    {
        span local = initiator().alloc(kind, remote.length);

        local.randomize(m_random);
        run(ep(), operation::get(how, {local}, remote));
        return local.read();
    }

    bytes store(const span &remote, method how = method::ZCOPY,
                memory kind = memory::PRIVATE)
    {
        span local = initiator().alloc(kind, remote.length);
        bytes data = local.randomize(m_random);

        run(ep(), operation::put(how, {local}, remote));
        flush(ep());
        return data;
    }

private:
    std::vector<uct_allocated_memory_t> m_taken;
};

TEST_P(test_device_memory, it_starts_as_zeros_and_takes_puts_and_gets)
{
    const uint64_t before = nic::counters().dm_bytes;
    const span whole      = take(70001);
    bytes expected(whole.length);

    EXPECT_EQ(70016U, whole.length);
    EXPECT_TRUE(same_bytes(expected, fetch(whole)));
    EXPECT_EQ(whole.length, nic::counters().dm_bytes - before);

    for (auto [how, length] : {std::pair{method::SHORT, 1},
                               {method::SHORT, 61},
                               {method::BCOPY, 5001},
                               {method::ZCOPY, 3},
                               {method::ZCOPY, 70001}}) {
        for (memory kind : MEMORY_KINDS) {
            const size_t offset = m_random.below(whole.length - length + 1);
            const bytes data    = store(whole.sub(offset, length), how, kind);

            EXPECT_TRUE(same_bytes(data, fetch(whole.sub(offset, length), how,
                                               kind)));
            memcpy(&expected[offset], data.data(), length);
        }
    }

    EXPECT_TRUE(same_bytes(expected, fetch(whole)));
}

TEST_P(test_device_memory, each_atomic_changes_its_word_and_no_other)
{
    const span cell = take(64).sub(48, 16);

    for (auto [offset, width] :
         {std::pair<size_t, size_t>{8, 8}, {8, 4}, {12, 4}}) {
        for (unsigned round = 0; round < 2 * UCT_ATOMIC_OP_LAST; ++round) {
            SCOPED_TRACE(testing::Message()
                         << offset << "+" << width << ", round " << round);
            const auto opcode      = static_cast<uct_atomic_op_t>(round / 2);
            const bool is_second   = (round % 2) != 0;
            const span word        = cell.sub(offset, width);
            bytes expected         = store(cell);
            const uint64_t old     = load_word(&expected[offset], width);
            const uint64_t value   = m_random.next() >> (64 - (8 * width));
            const uint64_t compare = old ^ (is_second ? 1 : 0);

            if (is_second && (opcode <= UCT_ATOMIC_OP_XOR)) {
                post(ep(), operation::atomic_post(opcode, word, value));
                flush(ep());
            } else {
                EXPECT_EQ(old,
                          run(ep(), operation::atomic_fetch(opcode, word, value,
                                                            compare))
                                  .fetched());
            }

            const uint64_t result = atomic_result(opcode, width, old, value,
                                                  compare);
            memcpy(&expected[offset], &result, width);
            EXPECT_TRUE(same_bytes(expected, fetch(cell)));
        }
    }
}

TEST_P(test_device_memory, contended_neighbours_lose_no_update)
{
    constexpr uint64_t ROUNDS = 20;
    const span cell           = take(8).sub(0, 8);
    endpoint *const peers[]   = {&ep(), &establish(add_entity(), target())};

    for (unsigned round = 0; round < ROUNDS; ++round) {
        for (endpoint *peer : peers) {
            post(*peer,
                 operation::atomic_post(UCT_ATOMIC_OP_ADD, cell.sub(0, 4), 1));
        }

        for (endpoint *peer : peers) {
            post(*peer,
                 operation::atomic_post(UCT_ATOMIC_OP_ADD, cell.sub(4, 4), 3));
            post(*peer, operation::atomic_post(UCT_ATOMIC_OP_ADD, cell, 100));
        }
    }

    for (endpoint *peer : peers) {
        flush(*peer);
    }

    const bytes result = fetch(cell);
    EXPECT_EQ(2 * ROUNDS * 101, load_word(result.data(), 4));
    EXPECT_EQ(2 * ROUNDS * 3, load_word(&result[4], 4));
}

TEST_P(test_device_memory, a_bad_access_is_refused_before_it_is_sent)
{
    const span whole    = take(64);
    const span readable = take(64, UCT_MD_MEM_ACCESS_REMOTE_GET);
    const span local    = initiator().alloc(memory::PRIVATE, 8);

    for (const span &word : {whole.sub(4, 8), whole.sub(2, 4)}) {
        expect_invalid(ep(),
                       operation::atomic_fetch(UCT_ATOMIC_OP_ADD, word, 1),
                       "not aligned");
    }

    expect_invalid(ep(),
                   operation::put(method::ZCOPY, {local}, whole.sub(57, 8)),
                   "bounds");
    expect_invalid(ep(),
                   operation::put(method::SHORT, {local}, readable.sub(0, 8)),
                   "rights");
    expect_invalid(establish(target(), initiator()),
                   operation::get(method::ZCOPY, {whole.sub(0, 8)}, local),
                   "cannot be a local buffer");
    expect_invalid(establish(target(), initiator()),
                   operation::am(method::ZCOPY, {whole.sub(0, 8)}),
                   "cannot be a local buffer");
    EXPECT_TRUE(same_bytes(bytes(64), fetch(whole)));
}

/* Its key has been damaged, so the peer takes the memory for private */
TEST_P(test_device_memory, the_targets_cpu_knows_nothing_of_it)
{
    span word    = take(64).sub(0, 8);
    span local   = initiator().alloc(memory::PRIVATE, 8);
    bytes packed = target().pack_key(word.memh);

    packed[offsetof(uct_ccbuf_packed_rkey_t, mem_class)] =
            UCT_CCBUF_MEM_PRIVATE;
    memset(&packed[offsetof(uct_ccbuf_packed_rkey_t, rkey)], 0,
           sizeof(uint32_t));
    require_ok(initiator().unpack_key(packed, &word.rkey));
    for (const operation &op :
         {operation::put(method::ZCOPY, {local}, word),
          operation::get(method::ZCOPY, {local}, word),
          operation::atomic_fetch(UCT_ATOMIC_OP_ADD, word, 1)}) {
        expect_refused(initiator(), target(), op, "key is unknown");
    }
}

TEST_P(test_device_memory, the_next_allocation_has_neither_its_data_nor_its_key)
{
    const span first = take(64);

    store(first);
    free_all();
    const span second = take(64);
    EXPECT_TRUE(same_bytes(bytes(64), fetch(second)));

    m_log.allow("connection|peer");
    expect_refused(add_entity(), target(),
                   operation::atomic_fetch(UCT_ATOMIC_OP_ADD, first.sub(0, 8),
                                           1),
                   "key");
    EXPECT_TRUE(same_bytes(bytes(64), fetch(second)));
}

TEST_P(test_device_memory, processes_share_the_supply)
{
    uct_allocated_memory_t mem;

    if (is_fresh_process()) {
        take(SUPPLY - KIB);
        line_to_parent().send();
        line_to_parent().receive();
        return;
    }

    child neighbour;
    neighbour.line().receive();
    for (size_t length : {KIB + 1, SUPPLY + 1, SIZE_MAX}) {
        EXPECT_EQ(UCS_ERR_NO_MEMORY, allocate(target(), length, &mem));
        m_log.expect("no device memory for .* has 131072 for all processes");
    }

    const span rest  = take(KIB);
    const bytes data = store(rest);
    neighbour.line().send();
    neighbour.finish();
    store(take(SUPPLY - KIB));
    EXPECT_TRUE(same_bytes(data, fetch(rest)));
}

TEST_P(test_device_memory, a_failed_registration_gives_it_back)
{
    uct_allocated_memory_t mem;

    simnic_fail_call(1, ENOMEM, "reg_dm_mr");
    EXPECT_EQ(UCS_ERR_NO_MEMORY, allocate(target(), SUPPLY, &mem));
    m_log.expect("ibv_reg_dm_mr.. failed");
    EXPECT_EQ(0U, allocations());
}

TEST_P(test_device_memory, a_transport_without_rdma_refuses_its_key)
{
    const span word = take(64).sub(0, 8);
    cluster others({"ud_ccbuf", "auto", false, 0});
    entity &from = others.add_entity();
    endpoint &ep = others.establish(from, others.add_entity());
    span local   = from.alloc(memory::PRIVATE, 8);

    for (const operation &op :
         {operation::put(method::SHORT, {local}, word),
          operation::get(method::BCOPY, {local}, word),
          operation::atomic_post(UCT_ATOMIC_OP_ADD, word, 1)}) {
        EXPECT_EQ(UCS_ERR_UNSUPPORTED, others.attempt(ep, op).status());
        m_log.expect("key is of device memory");
    }
}

CCBUF_INSTANTIATE_ON(test_device_memory, direct_variants());

class test_device_memory_absent : public test {
protected:
    void SetUp() override
    {
        CCBUF_NEEDS_SIMULATOR();
        test::SetUp();
    }

    void expect_refusal(const settings &environment, const std::string &words)
    {
        const scoped_environment scope(environment);
        const domain owner(GetParam());
        uct_allocated_memory_t mem;

        m_log.allow("failed to allocate|could not allocate");
        EXPECT_EQ(UCS_ERR_UNSUPPORTED, allocate(owner, 64, &mem));
        m_log.expect("_0: cannot allocate device memory: " +
                     ((nic::has_ud() && !nic::is_efa()) ?
                              words :
                              "this device has none"));
        EXPECT_EQ(0U, allocations());
    }
};

TEST_P(test_device_memory_absent, where_the_nic_could_not_serve_it)
{
    expect_refusal({{"UCX_CCBUF_SEAL", "auto"}},
                   ".*sealed.*UCX_CCBUF_SEAL=off");
    expect_refusal({{"UCX_TLS", "ud_ccbuf"}}, ".*add rc_ccbuf");
    expect_refusal({{"UCX_CCBUF_INTRA_NODE", "n"}},
                   ".*unset UCX_CCBUF_INTRA_NODE");
}

TEST_P(test_device_memory_absent, on_a_device_without_any)
{
    if (in_fresh_process({{"SIMNIC_NO_DM", "1"}})) {
        expect_refusal({}, "this device has none");
    }
}

CCBUF_INSTANTIATE_ON(test_device_memory_absent,
                     std::vector{transport_variants().front()});

} // namespace ccbuf
