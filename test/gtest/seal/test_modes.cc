/* SPDX-License-Identifier: BSD-3-Clause */

/* What the settings make of an iface, and peers whose settings do not agree */

#include "seal_test.h"

#include <sys/resource.h>

#include <algorithm>

extern "C" {
#include <uct/ib/ccbuf/wire/rkey.h>
}

namespace ccbuf {

class test_seal_mode : public seal_test {
protected:
    /* Only the first of three parties may log this */
    void expect_one_warning(const std::function<void()> &add, const char *words)
    {
        add();
        m_log.expect(words);
        add();
        add();
    }

    static rlim_t core_limit()
    {
        rlimit limit = {};

        EXPECT_EQ(0, getrlimit(RLIMIT_CORE, &limit));
        return limit.rlim_cur;
    }
};

TEST_P(test_seal_mode, another_key_is_refused)
{
    entity &a = add_party(m_key.variables());
    entity &b = add_party(m_other_key.variables());

    expect_no_connection(a, b, "another job key");
    expect_no_connection(b, a, "another job key");
    check_traffic(add_party(m_key.variables()).connect(a), a, KIB);
}

TEST_P(test_seal_mode, another_cipher_is_refused)
{
    CCBUF_SKIP_UNLESS(has_cipher("aegis128l"), "needs libsodium");
    entity &a = add_party(m_key.variables("aes256gcm"));
    entity &b = add_party(m_key.variables("aegis128l"));

    expect_no_connection(a, b, "another cipher");
    expect_no_connection(b, a, "another cipher");
}

TEST_P(test_seal_mode, another_mode_is_refused)
{
    entity &sealed = add_party(m_key.variables());
    entity &open   = add_party(
            {{"UCX_CCBUF_SEAL", "off"}, {"UCX_CCBUF_KEY_FILE", m_key.path()}});

    expect_no_connection(sealed, open, "we are sealed and it is open");
    expect_no_connection(open, sealed, "it is sealed and we are open");
}

/* The file is read whenever an iface opens */
TEST_P(test_seal_mode, a_bad_key_file_fails_the_iface)
{
    entity &party = add_party(m_key.variables());

    party.close_iface();
    for (const auto &[content, words] :
         settings{{"", "holds no key"},
                  {key_line(0).substr(2), "line 1 is too short"},
                  {key_line(0).substr(0, 32), "ambiguous"},
                  {key_line(0) + std::string(MIB, '#'), "too long"}}) {
        m_key.replace(content);
        EXPECT_EQ(UCS_ERR_INVALID_PARAM, party.open_iface({}));
        m_log.expect(m_key.path() + ".*UCX_CCBUF_KEY_FILE.*" + words);
    }

    m_key.replace(key_line(0));
    EXPECT_EQ(UCS_OK, party.open_iface({}));
}

TEST_P(test_seal_mode, auto_seals_when_there_is_a_key)
{
    entity &by_default = add_party(
            {{"UCX_CCBUF_SEAL", ""}, {"UCX_CCBUF_KEY_FILE", m_key.path()}});

    check_traffic(add_party(m_key.variables()).connect(by_default), by_default,
                  KIB);
}

TEST_P(test_seal_mode, with_no_setting_it_seals_in_silence)
{
    entity &bare = add_party(default_variables());

    check_traffic(add_party(default_variables()).connect(bare), bare);
    check_traffic(bare.connect(bare), bare, KIB);
    expect_no_connection(add_party({{"UCX_CCBUF_SEAL", "off"}}), bare,
                         "it is sealed and we are open");
}

TEST_P(test_seal_mode, a_job_key_on_one_side_alone_is_refused)
{
    entity &bare  = add_party(default_variables()),
           &keyed = add_party(m_key.variables());

    expect_no_connection(bare, keyed, "only one side has any");
    expect_no_connection(keyed, bare, "only one side has any");
}

TEST_P(test_seal_mode, the_forced_verbs_back_end_warns_once)
{
    CCBUF_SKIP_UNLESS(nic::is_bounce(), "needs a bounce device");
    CCBUF_SKIP_UNLESS(nic::has_ud(), "the hardened provider is trusted");
    if (!in_fresh_process({})) {
        return;
    }

    scoped_environment environment(m_key.variables());
    variant forced = GetParam();

    forced.backend = "verbs";
    expect_one_warning([&] { entity party(forced, {}); },
                       "verbs back end is forced");
}

TEST_P(test_seal_mode, core_dumps_stop_unless_they_are_allowed)
{
    rlimit limit = {};

    ASSERT_EQ(0, getrlimit(RLIMIT_CORE, &limit));
    CCBUF_SKIP_UNLESS(limit.rlim_max > 1, "core dumps are forbidden here");
    limit.rlim_cur = limit.rlim_max;
    ASSERT_EQ(0, setrlimit(RLIMIT_CORE, &limit));

    add_entity();
    {
        scoped_environment allow(settings{{"UCX_CCBUF_ALLOW_CORE", "y"}});

        add_party(m_key.variables());
    }
    EXPECT_EQ(limit.rlim_max, core_limit());

    add_party(m_key.variables());
    EXPECT_LE(core_limit(), 1U);
}

TEST_P(test_seal_mode, allocated_memory_is_private)
{
    CCBUF_NEEDS_SHARED_TRACKING();
    entity &party = add_party(m_key.variables());

    for (const char *name : {"user memory", "ucp_rndv_frags"}) {
        uint64_t shared = nic::counters().shared_bytes;
        uct_allocated_memory_t mem;

        require_ok(party.mem_alloc(4 * MIB, &mem, UCT_MD_MEM_ACCESS_ALL, name));
        EXPECT_FALSE(nic::is_shared(mem.address, 1));
        EXPECT_EQ(shared, nic::counters().shared_bytes);
        EXPECT_EQ(0, party.pack_key(mem.memh).at(
                             offsetof(uct_ccbuf_packed_rkey_t, mem_class)));
        require_ok(uct_mem_free(&mem));
    }
}

/* The key is good for the NIC, which would reach the bait if it were asked */
TEST_P(test_seal_mode, a_key_that_says_shared_causes_no_direct_rdma)
{
    CCBUF_NEEDS_SHARED_TRACKING();
    entity &open = add_entity();
    entity &from = add_party(m_key.variables());
    entity &to   = add_party(m_key.variables());
    endpoint &ep = establish(from, to);
    span local   = from.alloc(memory::PRIVATE, BULK_SIZE);
    span bait    = open.alloc(memory::SHARED, BULK_SIZE);
    span remote  = to.alloc(memory::PRIVATE, BULK_SIZE);
    bytes packed = to.pack_key(remote.memh), lure = open.pack_key(bait.memh);

    std::copy_n(lure.begin(), offsetof(uct_ccbuf_packed_rkey_t, token),
                packed.begin());
    ASSERT_EQ(UCT_CCBUF_MEM_SHARED,
              packed[offsetof(uct_ccbuf_packed_rkey_t, mem_class)]);
    require_ok(from.unpack_key(packed, &remote.rkey));

    uint64_t atomics = nic::counters().atomics;
    span word        = remote.sub(0, 8);

    /* Direct RDMA to the private address would fail, and the endpoint too */
    check_put_and_get(ep, local, remote);
    check_put_and_get(ep, local.sub(0, 8), word);
    uint64_t old_value = load_word(word.data, 8);

    EXPECT_EQ(old_value,
              run(ep, operation::atomic_fetch(UCT_ATOMIC_OP_ADD, word, 1))
                      .fetched());
    EXPECT_EQ(atomics, nic::counters().atomics);

    local.randomize(m_random);
    expect_refused(from, to, operation::put(method::ZCOPY, {local}, bait),
                   "key|token");
    EXPECT_TRUE(bait.holds(bytes(BULK_SIZE)));
}

CCBUF_INSTANTIATE_ON(test_seal_mode, transport_variants());

} // namespace ccbuf
