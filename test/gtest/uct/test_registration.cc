/* SPDX-License-Identifier: BSD-3-Clause */

/* How shared memory is registered: in how many pages, and with what ordering */

#include "uct_test.h"

namespace ccbuf {

class test_registration : public uct_test {
protected:
    /* What 32,768 pages of 4 KiB hold */
    static constexpr size_t SMALL_PAGES_LIMIT = 128 * MIB;

    void SetUp() override
    {
        uct_test::SetUp();
        CCBUF_NEEDS_SIMULATOR();
    }

    static bool is_relaxed_only()
    {
        return getenv("SIMNIC_NIC") == std::string("hardened");
    }

    static uint64_t strict_keys()
    {
        simnic_objects_t objects;

        simnic_objects_get(&objects);
        return objects.mrs - simnic_relaxed_keys();
    }

    /* Leaves the keys of the slabs, the rings and the staging in place */
    entity &exchange_private_data(const char *setting)
    {
        scoped_environment variables(
                settings{{"UCX_IB_PCI_RELAXED_ORDERING", setting}});
        entity &from = add_entity();
        entity &to   = add_entity();

        check_put_and_get(from.connect(to),
                          from.alloc(memory::PRIVATE, BULK_SIZE),
                          to.alloc(memory::PRIVATE, BULK_SIZE));
        return to;
    }
};

TEST_P(test_registration, an_allocation_may_exceed_32768_small_pages)
{
    CCBUF_NEEDS_DIRECT_RDMA();
    CCBUF_NEEDS_SHARED_TRACKING();
    entity &from = add_entity();
    entity &to   = add_entity();
    endpoint &ep = from.connect(to);
    span local   = from.alloc(memory::SHARED, 8 * KIB);
    uct_allocated_memory_t mem;

    /* The heap would end it with a single page */
    ASSERT_EQ(UCS_OK, to.mem_alloc(SMALL_PAGES_LIMIT + MIB + 1, &mem));
    const span whole = to.view(mem);
    const span part  = to.reg(whole.data + 4097, whole.length - 4097);
    const span own   = to.reg(whole.data, whole.length, LOCAL_ACCESS);
    const size_t end = whole.length - local.length;

    check_put_and_get(ep, local, whole.sub(end, local.length));
    check_put_and_get(ep, local, part.sub(end - 4097, local.length));
    check_put_and_get(to.connect(from), own.sub(end, local.length), local);

    to.dereg(own);
    to.dereg(part);
    require_ok(uct_mem_free(&mem));
}

TEST_P(test_registration, a_refusal_of_a_large_key_names_the_pages)
{
    CCBUF_NEEDS_DIRECT_RDMA();
    CCBUF_NEEDS_SHARED_TRACKING();
    domain d(GetParam());
    uct_allocated_memory_t mem;

    m_log.allow("failed to allocate|could not allocate");
    simnic_fail_call(1, ENOMEM, "reg_dmabuf_mr,reg_mr_ex");
    EXPECT_EQ(UCS_ERR_NO_MEMORY, d.mem_alloc(SMALL_PAGES_LIMIT + 1, &mem));
    m_log.expect("at most 32768 pages.*128 MiB");
}

TEST_P(test_registration, only_users_keys_stay_strict_when_relaxed)
{
    entity &owner = exchange_private_data("yes");

    EXPECT_GT(simnic_relaxed_keys(), 0U);
    EXPECT_EQ(0U, strict_keys());

    span range            = owner.alloc(memory::SHARED, KIB);
    const uint64_t before = strict_keys();

    owner.reg(range.data, range.length);
    EXPECT_EQ((GetParam().is_sealed() || is_relaxed_only()) ? 0U : 1U,
              strict_keys() - before);
}

TEST_P(test_registration, no_key_is_relaxed_where_the_site_says_no)
{
    exchange_private_data("no");
    EXPECT_EQ(0U, is_relaxed_only() ? strict_keys() : simnic_relaxed_keys());
}

CCBUF_INSTANTIATE_ON(test_registration, mode_variants());

} // namespace ccbuf
