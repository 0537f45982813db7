/* SPDX-License-Identifier: BSD-3-Clause */

/* The check that keeps the module out of a UCX whose layout it does not know */

#include "unit_test.h"

extern "C" {
#include <uct/ib/ccbuf/abi/abi.h>
}

namespace ccbuf {

namespace {

/* UCX gives a log handler no argument */
unsigned logged_lines;

ucs_log_func_rc_t count_line(const char *file, unsigned line,
                             const char *function, ucs_log_level_t level,
                             const ucs_log_component_config_t *config,
                             const char *format, va_list args)
{
    ++logged_lines;
    return UCS_LOG_FUNC_RC_CONTINUE;
}

class unit_abi : public unit_test {
protected:
    unit_abi()
    {
        uct_ccbuf_abi_observe(&m_facts);
    }

    /* Returns how many lines it logged */
    unsigned check(ucs_status_t expected)
    {
        logged_lines = 0;
        ucs_log_push_handler(count_line);
        EXPECT_EQ(expected, uct_ccbuf_abi_check(&m_facts));
        ucs_log_pop_handler();
        return logged_lines;
    }

    void expect_refusal(const std::string &cause, site at = site())
    {
        EXPECT_EQ(1u, check(UCS_ERR_UNSUPPORTED)) << cause;
        m_log.expect("^ccbuf stays out: [[:print:]]* and " + cause +
                             "; install [[:print:]]*$",
                     at);
    }

    uct_ccbuf_abi_facts_t m_facts;
};

TEST_F(unit_abi, the_loaded_ucx_is_known)
{
    EXPECT_EQ(1u, m_facts.major);
    EXPECT_EQ(0u, check(UCS_OK));
}

TEST_F(unit_abi, the_sizes_decide_where_no_version_is_told)
{
    m_facts.major = m_facts.minor = 0;
    for (size_t statistics : {size_t(0), sizeof(void *)}) {
        m_facts.base_iface_size = sizeof(uct_ccbuf_abi_iface_t) - statistics;
        EXPECT_EQ(0u, check(UCS_OK));
    }

    m_facts.base_iface_size = 1000;
    expect_refusal("this UCX's base iface has 1000 bytes");
}

TEST_F(unit_abi, an_unknown_version_is_refused)
{
    m_facts.minor = 21;
    expect_refusal("this is UCX 1\\.21");
    m_facts.minor = 23;
    EXPECT_EQ(0u, check(UCS_OK));
    m_facts.minor = 24;
    expect_refusal("this is UCX 1\\.24");
    m_facts.major = 2;
    m_facts.minor = 22;
    expect_refusal("this is UCX 2\\.22");
}

TEST_F(unit_abi, a_missing_function_is_refused)
{
    m_facts.has_base_query_v2 = 0;
    expect_refusal("this UCX is older");
}

TEST_F(unit_abi, moved_settings_are_refused)
{
    m_facts.max_num_eps_offset += 8;
    expect_refusal("this UCX's iface settings differ");
}

TEST_F(unit_abi, several_differences_still_make_one_line)
{
    m_facts = {1, 99, 0, 0, 0};
    expect_refusal("this is UCX 1\\.99");
}

} // namespace

} // namespace ccbuf
