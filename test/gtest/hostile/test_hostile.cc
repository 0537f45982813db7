/* SPDX-License-Identifier: BSD-3-Clause */

/* Three peers go on working, round after round, under a hostile NIC. */

#include "host_test.h"
#include "lane.h"

#include <common/nic_features.h>
#include <ucs/debug/log_def.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <numeric>

namespace ccbuf {

namespace {

constexpr size_t NUM_PEERS = 3;

/* In each case; four sealed cases on RC and UD make 100,000 */
constexpr uint64_t SEALED_RC_ACTS  = 8000;
constexpr uint64_t SEALED_UD_ACTS  = 42000;
constexpr uint64_t SEALED_SRD_ACTS = 3000;
constexpr uint64_t OPEN_ACTS       = 3000;
constexpr uint64_t LATE_ACTS       = 1500;

constexpr uint64_t ACTS_OF_A_KIND = 20;
constexpr unsigned MAX_ROUNDS     = 10000;

constexpr double OPEN_PATIENCE = 0.2;

struct attack {
    uint32_t acts;
    double percent;
    size_t max_operations; /* of each lane */
};

using act_counts = std::array<uint64_t, SIMNIC_NUM_ACTS>;

std::atomic<bool> an_iface_has_failed;

/* A forged completion of its datagram queue pair is the end of an iface */
ucs_log_func_rc_t notice_iface_failure(const char *file, unsigned line,
                                       const char *function,
                                       ucs_log_level_t level,
                                       const ucs_log_component_config_t *config,
                                       const char *format, va_list args)
{
    if (strstr(format, "the iface is of no more use") != nullptr) {
        an_iface_has_failed = true;
    }

    return UCS_LOG_FUNC_RC_CONTINUE;
}

act_counts acts_since(act_counts start)
{
    for (size_t act = 0; act < start.size(); ++act) {
        start[act] = simnic_hostile_acts(static_cast<simnic_act_t>(act)) -
                     start[act];
    }

    return start;
}

uint64_t total(const act_counts &counts)
{
    return std::accumulate(counts.begin(), counts.end(), uint64_t(0));
}

/* On an EFA the completions are libefa's to read, which believes what they say
 * of their queue and their request */
uint32_t possible_acts()
{
    return !nic::is_efa() ?
                   SIMNIC_ALL_ACTS :
                   (SIMNIC_ACTS_ON_MESSAGES | SIMNIC_ACT_BIT(EARLY_SUCCESS) |
                    SIMNIC_ACT_BIT(LENGTH) | SIMNIC_ACT_BIT(SYNDROME) |
                    SIMNIC_ACT_BIT(IMMEDIATE));
}

uint64_t rarest(const act_counts &counts)
{
    uint64_t least = UINT64_MAX;

    for (size_t act = 0; act < counts.size(); ++act) {
        if ((possible_acts() & (1U << act)) != 0) {
            least = std::min(least, counts[act]);
        }
    }

    return least;
}

} // namespace

class test_hostile : public host_test {
protected:
    test_hostile()
    {
        an_iface_has_failed = false;
        ucs_log_push_handler(notice_iface_failure);
    }

    ~test_hostile() override
    {
        if (nic::is_simulated()) {
            simnic_set_hostile(0, 0, 0);
        }

        for (entity *peer : m_peers) {
            peer->on_message = nullptr;
            peer->close_iface();
        }

        ucs_log_pop_handler();
    }

    /* The NIC also places writes, and consumes receives, in a random order */
    void withstand_reordering(const std::string &cipher)
    {
        CCBUF_NEEDS_PEER_QUEUES();
        CCBUF_SKIP_UNLESS(nic::has_ooo(), "needs out-of-order placement");
        const simnic_counters_t before = nic::counters();

        m_is_late = true;
        nic::set_late(m_random.next() | 1);
        withstand(cipher);
        EXPECT_GT(nic::counters().ooo_writes, before.ooo_writes);
        EXPECT_GT(nic::counters().ooo_receives, before.ooo_receives);
    }

    void withstand(const std::string &cipher)
    {
        const bool is_sealed   = !cipher.empty();
        const uint64_t least   = m_is_late                ? LATE_ACTS :
                                 !is_sealed               ? OPEN_ACTS :
                                 GetParam().retransmits() ? SEALED_UD_ACTS :
                                 nic::is_efa()            ? SEALED_SRD_ACTS :
                                                            SEALED_RC_ACTS;
        const act_counts start = acts_since({});
        size_t attacked = 0, survived = 0;
        act_counts counts = {};

        set_cipher(cipher);
        if (IsSkipped()) {
            return;
        }

        m_log.allow("the connection to .* failed|(datagram|SRD) queue pair");
        if (!is_sealed) {
            m_log.allow(".");
        }

        add_peers();
        for (unsigned round = 0;
             (round < MAX_ROUNDS) && !HasFailure() &&
             ((total(counts) < least) || (rarest(counts) < ACTS_OF_A_KIND));
             ++round) {
            const uint64_t before = total(counts);
            SCOPED_TRACE("round " + std::to_string(round));
            const size_t successes = run_round(next_attack(is_sealed),
                                               is_sealed);

            counts = acts_since(start);
            if (total(counts) > before) {
                attacked += m_lanes.size();
                survived += successes;
            }
        }

        std::cout << total(counts) << " acts " << testing::PrintToString(counts)
                  << "; " << survived << " of " << attacked
                  << " flushes succeeded; " << m_reopened << " new starts\n";
        if (HasFailure()) {
            return;
        }

        EXPECT_GE(total(counts), least);
        EXPECT_GE(rarest(counts), ACTS_OF_A_KIND);
        EXPECT_LT(survived, attacked);
        if (is_sealed) {
            EXPECT_GT(survived, attacked / 10);
        }

        recover(is_sealed);
    }

private:
    static settings peer_settings()
    {
        settings config = {{"CONNECT_TIMEOUT", "30ms"},
                           {"LINGER", "0"},
                           {"ASYNC_INTERVAL", "4ms"}};

        if (GetParam().has_peer_queues()) {
            config.insert(config.end(), {{"SEALED_TIMEOUT", "10ms"},
                                         {"TIMEOUT", "1ms"},
                                         {"CHUNK_SIZE", "4k"},
                                         {"MAX_CONNECTIONS", "16"}});
        } else {
            config.insert(config.end(),
                          {{"TIMEOUT", "30ms"}, {"RX_BUFFERS", "128"}});
        }

        if (nic::is_efa()) {
            config.emplace_back("CHUNK_SIZE", "4k");
        }

        return config;
    }

    void add_peers()
    {
        for (size_t i = 0; i < NUM_PEERS; ++i) {
            m_peers.push_back(&add_entity(peer_settings()));
            m_peers.back()->on_message = [this](const message &m) {
                m_lanes[m.id % m_lanes.size()].receive(m);
            };
        }

        for (entity *from : m_peers) {
            for (entity *to : m_peers) {
                const route r = ROUTES[m_lanes.size() % std::size(ROUTES)];

                if (from != to) {
                    m_lanes.emplace_back(*from, *to, m_lanes.size(),
                                         alloc(*from, r.local,
                                               lane::ARENA_SIZE),
                                         alloc(*to, r.remote, lane::ARENA_SIZE),
                                         m_random);
                }
            }
        }
    }

    /* An RC or SRD connection survives only gentle rounds, and a UD one nearly
     * all that leave its completions alone. One kind alone gets further than a
     * mix, which the first check stops. */
    attack next_attack(bool is_sealed)
    {
        const bool is_frail  = !GetParam().retransmits();
        const bool is_gentle = m_random.below(is_frail ? 2 : 8) == 0;
        const size_t mix = m_random.below(!is_sealed ? 3 : is_frail ? 4 : 8);
        attack next = {SIMNIC_ACTS_ON_MESSAGES, is_frail ? 60.0 : 100.0, 48};

        if (mix == 0) {
            next = {SIMNIC_ALL_ACTS, 5.0 + m_random.below(45), 48};
        } else if (mix == 1) {
            next = {1U << m_random.below(SIMNIC_NUM_ACTS),
                    5.0 + m_random.below(45), 48};
        }

        return is_gentle ? attack{next.acts, 2, 8} : next;
    }

    /* Open mode may wait for ever for what the host has dropped */
    bool finish_round(bool checks_data)
    {
        const double give_up = now() + OPEN_PATIENCE;
        size_t busy          = 0;

        try {
            wait_until([&] {
                busy = std::count_if(m_lanes.begin(), m_lanes.end(),
                                     [](lane &l) { return !l.advance(); });
                return (busy == 0) || (!checks_data && (now() > give_up));
            });
        } catch (const testing::AssertionException &) {
            for (const lane &l : m_lanes) {
                std::cout << l.describe() << "\n";
            }

            throw;
        }

        return busy == 0;
    }

    size_t run_round(const attack &how, bool checks_data)
    {
        SCOPED_TRACE(testing::Message()
                     << "acts " << how.acts << " at " << how.percent << "%");
        size_t successes = 0;

        simnic_set_hostile(m_random.next() | 1, how.percent,
                           how.acts & possible_acts());
        for (lane &l : m_lanes) {
            l.begin_round(1 + m_random.below(how.max_operations), checks_data);
        }

        if (!finish_round(checks_data)) {
            reopen();
            return 0;
        }

        for (lane &l : m_lanes) {
            successes += l.end_round();
        }

        for (entity *peer : m_peers) {
            peer->inbox.clear();
        }

        if (an_iface_has_failed) {
            reopen();
        }

        return successes;
    }

    void reopen()
    {
        for (lane &l : m_lanes) {
            l.disconnect();
        }

        for (entity *peer : m_peers) {
            peer->close_iface();
        }

        an_iface_has_failed = false;
        ++m_reopened;
        for (entity *peer : m_peers) {
            require_ok(peer->open_iface(peer_settings()));
        }
    }

    /* Damage may show only at a connection's next use, and time-outs are short,
     * so the first calm rounds may still fail. */
    void recover(bool is_sealed)
    {
        const attack calm = {0, 0, 48};

        wait_until(
                [&] { return run_round(calm, is_sealed) == m_lanes.size(); });
        for (lane &l : m_lanes) {
            l.disconnect();
        }

        settle();
        wait_until([&] { return run_round(calm, true) == m_lanes.size(); });
    }

    std::vector<entity *> m_peers;
    std::deque<lane> m_lanes;
    unsigned m_reopened = 0;
    bool m_is_late      = false;
};

TEST_P(test_hostile, no_setting_gives_the_right_result_or_an_error)
{
    withstand(BY_DEFAULT);
}

TEST_P(test_hostile, aes256gcm_gives_the_right_result_or_an_error)
{
    withstand("aes256gcm");
}

TEST_P(test_hostile, aegis128l_gives_the_right_result_or_an_error)
{
    withstand("aegis128l");
}

TEST_P(test_hostile, open_mode_keeps_its_own_state)
{
    withstand("");
}

TEST_P(test_hostile, out_of_order_gives_the_right_result_or_an_error)
{
    withstand_reordering(BY_DEFAULT);
}

TEST_P(test_hostile, out_of_order_open_mode_keeps_its_own_state)
{
    withstand_reordering("");
}

CCBUF_INSTANTIATE_ON(test_hostile, transport_variants());

} // namespace ccbuf
