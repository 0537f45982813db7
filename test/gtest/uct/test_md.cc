/* SPDX-License-Identifier: BSD-3-Clause */

/* The memory domain: what it allocates, for whom, and that it gives it back */

#include "uct_test.h"

namespace ccbuf {

class test_md : public uct_test {};

TEST_P(test_md, attributes_are_what_ucp_needs)
{
    const uint64_t flags = UCT_MD_FLAG_ALLOC | UCT_MD_FLAG_REG |
                           UCT_MD_FLAG_NEED_MEMH | UCT_MD_FLAG_NEED_RKEY;
    uct_md_attr_t attr = domain(GetParam()).md_attr();

    EXPECT_EQ(flags, attr.cap.flags & flags);
    EXPECT_EQ(UCS_BIT(UCS_MEMORY_TYPE_HOST), attr.cap.reg_mem_types);
    EXPECT_EQ(UCS_BIT(UCS_MEMORY_TYPE_HOST) | UCS_BIT(UCS_MEMORY_TYPE_RDMA),
              attr.cap.alloc_mem_types);
    EXPECT_STREQ("ccbuf", attr.component_name);
    EXPECT_GT(attr.rkey_packed_size, 0U);
    EXPECT_LE(attr.rkey_packed_size, 255U);
    EXPECT_GT(attr.reg_cost.c, 0);
}

TEST_P(test_md, a_neighbour_declines_only_a_rendezvous_key_beside_cma)
{
    const unsigned rendezvous = UCT_MD_MEM_ACCESS_RMA |
                                UCT_MD_MEM_FLAG_HIDE_ERRORS;
    const size_t bypass_offset = 5;
    const std::string mix      = GetParam().transport + ",sm,self";
    bytes buffer(KIB);
    auto unpack = [&](const std::string &tls, const char *intra_node,
                      unsigned flags, bool is_far = false) {
        scoped_environment variables(
                {{"UCX_TLS", tls}, {"UCX_CCBUF_INTRA_NODE", intra_node}});
        domain d(GetParam());
        uct_mem_h memh;
        uct_rkey_t rkey;

        require_ok(uct_md_mem_reg(d.md(), buffer.data(), KIB, flags, &memh));
        bytes packed = d.pack_key(memh);
        require_ok(uct_md_mem_dereg(d.md(), memh));
        packed[bypass_offset] ^= is_far;
        return d.unpack_key(packed, &rkey);
    };

    EXPECT_EQ(UCS_ERR_UNREACHABLE, unpack(mix, "", rendezvous));
    EXPECT_EQ(UCS_OK, unpack(mix, "", rendezvous, true));
    EXPECT_EQ(UCS_OK, unpack(mix, "y", rendezvous));
    EXPECT_EQ(UCS_OK, unpack(mix, "", UCT_MD_MEM_ACCESS_RMA));
    EXPECT_EQ(UCS_OK, unpack(mix, "", rendezvous | UCT_MD_MEM_ACCESS_ALL));
    EXPECT_EQ(nic::is_bounce() ? UCS_ERR_UNREACHABLE : UCS_OK,
              unpack("", "", rendezvous))
            << "where it stands in, and only there";
    EXPECT_EQ(UCS_OK, unpack(GetParam().transport + ",posix", "", rendezvous));
}

TEST_P(test_md, memory_is_zeroed_when_new_and_when_reused)
{
    domain d(GetParam());
    uct_allocated_memory_t mem;

    d.alloc(memory::SHARED, 1); /* Keeps the first slab in use */
    for (size_t length : {size_t(1), 4 * KIB, BULK_SIZE, 5 * MIB}) {
        for (int round = 0; round < 2; ++round) {
            require_ok(d.mem_alloc(length, &mem));
            EXPECT_GE(mem.length, length);
            EXPECT_TRUE(d.view(mem).holds(bytes(mem.length)));
            m_random.fill(mem.address, mem.length);
            require_ok(uct_mem_free(&mem));
        }
    }
}

TEST_P(test_md, live_allocations_never_overlap)
{
    std::vector<uct_allocated_memory_t> blocks(32);
    std::vector<bytes> contents(blocks.size());
    domain d(GetParam());

    for (size_t step = 0; step < 300; ++step) {
        size_t i = (step < blocks.size()) ? step :
                                            m_random.below(blocks.size());

        if (step >= blocks.size()) {
            EXPECT_TRUE(same_bytes(contents[i], blocks[i].address,
                                   blocks[i].length));
            require_ok(uct_mem_free(&blocks[i]));
        }
        require_ok(d.mem_alloc(1 + m_random.below(BULK_SIZE), &blocks[i]));
        contents[i] = d.view(blocks[i]).randomize(m_random);
    }

    for (const uct_allocated_memory_t &mem : blocks) {
        require_ok(uct_mem_free(&mem));
    }
}

TEST_P(test_md, pools_that_hold_pointers_get_private_memory)
{
    CCBUF_NEEDS_OPEN_MODE();
    CCBUF_NEEDS_SHARED_TRACKING();
    domain d(GetParam());
    uct_allocated_memory_t mem;

    for (std::string name : {"ucp_reg_bufs", "ucp_rndv_frags", "user memory"}) {
        require_ok(d.mem_alloc(BULK_SIZE, &mem, LOCAL_ACCESS, name.c_str()));
        EXPECT_EQ(name != "ucp_reg_bufs",
                  nic::is_shared(mem.address, mem.length))
                << name;
        require_ok(uct_mem_free(&mem));
    }
}

TEST_P(test_md, users_get_private_memory_while_cma_may_be_selected)
{
    CCBUF_NEEDS_OPEN_MODE();
    CCBUF_NEEDS_SHARED_TRACKING();
    if (!in_fresh_process({{"UCX_TLS", GetParam().transport + ",sm"}})) {
        return;
    }

    entity &from = add_entity(), &to = add_entity();
    uct_allocated_memory_t local, remote;

    log_catcher::catch_info();
    require_ok(from.mem_alloc(BULK_SIZE, &local));
    require_ok(to.mem_alloc(BULK_SIZE, &remote));
    m_log.expect("cma.*UCX_TLS|UCX_TLS.*cma");
    EXPECT_FALSE(nic::is_shared(local.address, 1));

    check_put_and_get(from.connect(to), from.view(local), to.view(remote));
    require_ok(uct_mem_free(&local));
    require_ok(uct_mem_free(&remote));
}

TEST_P(test_md, the_cap_is_per_process_and_is_named)
{
    CCBUF_NEEDS_OPEN_MODE();
    const size_t cap = 8 * MIB;

    if (!in_fresh_process({{"UCX_CCBUF_MAX_SHARED", std::to_string(cap)},
                           {"UCX_CCBUF_SLAB_SIZE", "2m"}})) {
        return;
    }

    domain first(GetParam()), second(GetParam());
    std::vector<uct_allocated_memory_t> blocks;
    uct_allocated_memory_t mem;
    ucs_status_t status;

    while ((status = first.mem_alloc(MIB, &mem)) == UCS_OK) {
        blocks.push_back(mem);
        ASSERT_LE(blocks.size() * MIB, cap);
    }

    EXPECT_EQ(UCS_ERR_NO_MEMORY, status);
    m_log.expect("UCX_CCBUF_MAX_SHARED");
    m_log.allow("failed to allocate"); /* UCX repeats each refusal */
    ASSERT_GE(blocks.size() * MIB, cap / 2);
    EXPECT_LE(nic::counters().shared_bytes, cap);

    EXPECT_EQ(UCS_ERR_NO_MEMORY, second.mem_alloc(MIB, &mem));
    EXPECT_EQ(UCS_ERR_NO_MEMORY, second.mem_alloc(SIZE_MAX - 1, &mem));
    m_log.expect("UCX_CCBUF_MAX_SHARED");

    require_ok(uct_mem_free(&blocks.back()));
    require_ok(second.mem_alloc(MIB, &blocks.back()));
    for (const uct_allocated_memory_t &block : blocks) {
        require_ok(uct_mem_free(&block));
    }
}

TEST_P(test_md, an_allocation_is_shared_in_every_domain)
{
    CCBUF_NEEDS_SIMULATOR();
    CCBUF_NEEDS_DIRECT_RDMA();
    entity &from = add_entity(), &to = add_entity();
    endpoint &ep = establish(from, to);

    /* Each side registers what the other one allocated */
    span local  = from.reg(to.alloc(memory::SHARED, BULK_SIZE).data, BULK_SIZE);
    span remote = to.reg(from.alloc(memory::SHARED, BULK_SIZE).data, BULK_SIZE);
    bytes data  = local.randomize(m_random);
    {
        no_cpu_access source(local), destination(remote);

        post(ep, operation::put(method::ZCOPY, {local}, remote));
        flush(ep);
    }

    EXPECT_TRUE(remote.holds(data));
    from.dereg(local);
    to.dereg(remote);
}

TEST_P(test_md, a_slab_outlives_the_domain_that_allocated_it)
{
    std::list<domain> first;

    first.emplace_back(GetParam()).alloc(memory::SHARED, KIB);

    entity &from = add_entity(), &to = add_entity();
    span local  = from.alloc(memory::SHARED, KIB);
    span remote = to.alloc(memory::SHARED, KIB);

    first.clear();
    check_put_and_get(from.connect(to), local, remote);
    check_traffic(add_entity().connect(to), to);
}

TEST_P(test_md, a_range_can_be_deregistered_after_it_was_freed)
{
    entity &from = add_entity(), &to = add_entity();
    endpoint &ep = from.connect(to);
    uct_allocated_memory_t mem;

    for (size_t length : {BULK_SIZE, 9 * MIB}) {
        require_ok(to.mem_alloc(length, &mem));
        span own     = to.reg(mem.address, KIB);
        span foreign = from.reg(mem.address, KIB, LOCAL_ACCESS);
        require_ok(uct_mem_free(&mem));

        /* This one is likely to take the same place */
        require_ok(to.mem_alloc(length, &mem));
        to.dereg(own);
        from.dereg(foreign);
        check_put_and_get(ep, from.alloc(memory::SHARED, KIB),
                          to.view(mem).sub(0, KIB));
        require_ok(uct_mem_free(&mem));
    }
}

TEST_P(test_md, closing_returns_all_descriptors_and_shared_memory)
{
    auto use_and_close = [] {
        cluster c(GetParam());
        entity &from = c.add_entity(), &to = c.add_entity();

        c.run(c.establish(from, to),
              operation::get(method::ZCOPY, {from.alloc(memory::PRIVATE, MIB)},
                             to.alloc(memory::SHARED, 3 * MIB)));
    };
    uint64_t shared_bytes = nic::counters().shared_bytes;

    use_and_close(); /* UCX and libibverbs keep what their first use opens */
    unsigned descriptors = count_descriptors();

    use_and_close();
    EXPECT_EQ(descriptors, count_descriptors());
    EXPECT_EQ(shared_bytes, nic::counters().shared_bytes);
}

CCBUF_INSTANTIATE_ON(test_md, mode_variants());

} // namespace ccbuf
