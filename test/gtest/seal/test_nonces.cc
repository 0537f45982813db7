/* SPDX-License-Identifier: BSD-3-Clause */

/* No renewal, retransmission, restart or fork uses a nonce twice */

#include "cipher_tap.h"
#include "seal_test.h"

#include <sys/wait.h>
#include <unistd.h>

namespace ccbuf {

class test_seal_nonces : public seal_test {
protected:
    /* The child reports by its exit status, and leaves without cleaning up */
    static bool is_refused_in_a_child(endpoint &ep, std::vector<operation> ops)
    {
        int status = -1;
        pid_t pid  = fork();

        if (pid == 0) {
            size_t seals   = cipher_tap::seals();
            uint64_t posts = nic::counters().doorbells;
            bool is_good   = true;

            alarm(60);
            for (operation &op : ops) {
                is_good = is_good && (op.start(ep) == UCS_ERR_REJECTED);
            }

            _exit((is_good && (cipher_tap::seals() == seals) &&
                   (nic::counters().doorbells == posts)) ?
                          0 :
                          1);
        }

        return (waitpid(pid, &status, 0) == pid) && (status == 0);
    }
};

TEST_P(test_seal_nonces, traffic_crosses_many_renewals)
{
    scoped_environment limit(settings{{"UCX_CCBUF_KEY_LIMIT", "64k"},
                                      {"UCX_RC_CCBUF_CHUNK_SIZE", "64k"},
                                      {"UCX_SRD_CCBUF_CHUNK_SIZE", "64k"}});

    for (const std::string &cipher : cipher_names()) {
        SCOPED_TRACE(cipher);
        cipher_tap tap;
        endpoint &ep = add_pair(m_key.variables(cipher), MIB + 1);

        /* 8 MiB, of which a key takes its limit and at most one more chunk */
        EXPECT_GE(cipher_tap::keys().size(), 64U);
        EXPECT_LE(cipher_tap::longest_use(), 16U);
        ep.destroy();
    }
}

TEST_P(test_seal_nonces, lost_datagrams_are_sealed_again)
{
    CCBUF_NEEDS_SIMULATOR();
    nic::set_datagram_faults(10, m_random.next());

    for (const std::string &cipher : cipher_names()) {
        cipher_tap tap;

        for (const char *bytes_per_key : {"64k", "16g"}) {
            scoped_environment limit(
                    settings{{"UCX_CCBUF_KEY_LIMIT", bytes_per_key}});

            add_pair(m_key.variables(cipher), 100 * KIB).destroy();
        }
    }
}

TEST_P(test_seal_nonces, a_new_connection_or_iface_has_new_keys)
{
    for (const std::string &cipher : cipher_names()) {
        cipher_tap tap;
        entity &a = add_party(m_key.variables(cipher));
        entity &b = add_party(m_key.variables(cipher));

        for (size_t round = 1; round <= 3; ++round) {
            establish(a, b).destroy();
            EXPECT_EQ(2 * round, cipher_tap::keys().size());
            settle();
            a.close_iface();
            require_ok(a.open_iface({}));
        }

        /* With itself, a party has one direction */
        establish(b, b).destroy();
        EXPECT_EQ(7U, cipher_tap::keys().size());

        /* Its close is sealed too, and must not count for the next cipher */
        settle();
    }
}

TEST_P(test_seal_nonces, a_restarted_process_has_new_keys)
{
    cipher_tap tap;

    add_pair(m_key.variables(), 8);
    std::set<bytes> keys = cipher_tap::keys();

    ASSERT_EQ(2U, keys.size());
    if (is_fresh_process()) {
        for (const bytes &key : keys) {
            line_to_parent().send(key);
        }
        return;
    }

    for (int run = 0; run < 2; ++run) {
        child again;

        EXPECT_TRUE(keys.insert(again.line().receive()).second);
        EXPECT_TRUE(keys.insert(again.line().receive()).second);
        again.finish();
    }
}

TEST_P(test_seal_nonces, a_forked_child_cannot_send)
{
    for (const std::string &cipher : cipher_names()) {
        cipher_tap tap;
        entity &from               = add_party(m_key.variables(cipher));
        entity &to                 = add_party(m_key.variables(cipher));
        endpoint &ep               = establish(from, to);
        span local                 = from.alloc(memory::PRIVATE, 64);
        span remote                = to.alloc(memory::PRIVATE, 64);
        span word                  = remote.sub(0, 8);
        std::vector<operation> ops = {
                operation::am(method::SHORT, {local}),
                operation::am(method::SHORT_IOV, {local}),
                operation::put(method::SHORT, {local}, remote),
                operation::atomic_post(UCT_ATOMIC_OP_ADD, word, 1),
                operation::atomic_fetch(UCT_ATOMIC_OP_ADD, word, 1)};

        for (method how : {method::BCOPY, method::ZCOPY}) {
            ops.insert(ops.end(), {operation::am(how, {local}),
                                   operation::put(how, {local}, remote),
                                   operation::get(how, {local}, remote)});
        }

        local.randomize(m_random);
        settle();
        EXPECT_TRUE(is_refused_in_a_child(ep, ops));

        settle();
        EXPECT_TRUE(to.inbox.empty());
        EXPECT_TRUE(remote.holds(bytes(remote.length)));
        check_traffic(ep, to);
    }
}

CCBUF_INSTANTIATE_ON(test_seal_nonces, transport_variants());

} // namespace ccbuf
