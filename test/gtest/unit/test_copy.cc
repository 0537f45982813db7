/* SPDX-License-Identifier: BSD-3-Clause */

/* Copy jobs: their tiles, their cipher and their faults */

#include "config.h"

#include "copy_job.h"
#include "unit_test.h"

#include <common/sealing.h>
#include <seal/cipher_tap.h>

extern "C" {
#include <uct/ib/ccbuf/crypto/channel.h>
}

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <thread>

namespace ccbuf {

namespace {

constexpr size_t TILE = 16 * KIB;

/* A link to itself */
class loop {
public:
    loop(const std::string &cipher, uint64_t limit = UCT_CCBUF_SEAL_MAX_LIMIT)
    {
        const uct_ccbuf_seal_params_t params = {
                1, nullptr,
                (cipher == "aes256gcm") ? UCT_CCBUF_CIPHER_AES256GCM :
                                          UCT_CCBUF_CIPHER_AEGIS128L,
                limit};

        require_ok(uct_ccbuf_keyring_create(&params, &ring));
        keys = connect();
    }

    ~loop()
    {
        uct_ccbuf_link_keys_destroy(keys);
        uct_ccbuf_keyring_destroy(ring);
    }

    loop(const loop &)            = delete;
    loop &operator=(const loop &) = delete;

    uct_ccbuf_link_keys_t *connect() const
    {
        auto *made = uct_ccbuf_link_keys_create(ring, UCT_CCBUF_KEYS_OWN);

        EXPECT_TRUE(uct_ccbuf_link_keys_start(made, ring));
        return made;
    }

    uct_ccbuf_keyring_t *ring   = nullptr;
    uct_ccbuf_link_keys_t *keys = nullptr;
};

struct chunk {
    bytes text, seal;
};

class unit_copy : public unit_test,
                  public testing::WithParamInterface<std::string> {
protected:
    unit_copy()
    {
        require_ok(ucs_region_table_create(&m_table));
    }

    ~unit_copy() override
    {
        ucs_region_table_destroy(m_table);
    }

    chunk seal(bytes plain)
    {
        chunk sealed = {bytes(plain.size()),
                        bytes(uct_ccbuf_channel_chunk_seal_size(m_link.keys,
                                                                plain.size()))};
        copy_job job(plain.data(), sealed.text, false);

        run(job, sealed.seal);
        return sealed;
    }

    /* Leaves in m_user what has reached the user */
    bool open(chunk sealed)
    {
        m_user.assign(sealed.text.size(), 0);
        copy_job job(m_user.data(), sealed.text, true);

        run(job, sealed.seal);
        return !job.is_forged;
    }

    void run(copy_job &job, bytes &seal)
    {
        uct_ccbuf_channel_seal_chunk(m_link.keys, &job, seal.data());
        uct_ccbuf_copy_queue_run(m_queue.get(), &job);
        EXPECT_TRUE(uct_ccbuf_copy_job_is_done(&job));
    }

    ucs_region_t add_region(void *address, size_t length)
    {
        ucs_region_t region = {0, reinterpret_cast<uintptr_t>(address), length,
                               UCS_REGION_ALL};

        require_ok(ucs_region_add(m_table, &region));
        return region;
    }

    static size_t tag_size()
    {
        return (GetParam() == "aes256gcm") ? 16 : 32;
    }

    loop m_link{GetParam()};
    queue_ptr m_queue           = make_queue(2);
    ucs_region_table_t *m_table = nullptr;
    bytes m_user;
};

TEST_P(unit_copy, a_chunk_of_any_length_comes_through)
{
    const std::pair<size_t, size_t> tiles_of[] = {
            {0, 1},          {1, 1},
            {TILE, 1},       {TILE + 1, 2},
            {16 * TILE, 16}, {(16 * TILE) + 1, 9},
            {MIB + 8, 9},    {(2 * MIB) - 1, 16}};

    for (auto [length, tiles] : tiles_of) {
        const bytes plain  = m_random.make_bytes(length);
        const chunk sealed = seal(plain);

        EXPECT_EQ(8 + (tiles * tag_size()), sealed.seal.size()) << length;
        EXPECT_TRUE((length < 8) || (plain != sealed.text));
        EXPECT_TRUE(open(sealed));
        EXPECT_TRUE(same_bytes(plain, m_user));
    }

    EXPECT_EQ(0U, uct_ccbuf_channel_chunk_seal_size(nullptr, MIB));
    EXPECT_EQ(8 + (16 * tag_size()),
              uct_ccbuf_channel_chunk_seal_size(m_link.keys, 16 * MIB));
}

/* As docs/security.md has it; test_seal.cc checks the keys and the ciphers */
TEST_P(unit_copy, a_tile_has_the_nonce_that_is_defined)
{
    const bytes plain  = m_random.make_bytes((2 * TILE) + 7);
    const chunk sealed = seal(plain);
    bytes last(sealed.text.begin() + (2 * TILE), sealed.text.end());
    bytes tile_seal(sealed.seal.begin(), sealed.seal.begin() + 8);
    uct_ccbuf_text_t text = {nullptr, 0, last.data(), last.data(), last.size()};

    tile_seal.insert(tile_seal.end(), sealed.seal.end() - tag_size(),
                     sealed.seal.end());
    EXPECT_TRUE(uct_ccbuf_stream_open(&m_link.keys->rx,
                                      0x40000000 + (16 * plain.size()) + 2,
                                      &text, tile_seal.data(), 0));
    EXPECT_TRUE(same_bytes(last, &plain[2 * TILE], last.size()));
}

TEST_P(unit_copy, nothing_of_a_forged_tile_reaches_the_user)
{
    const bytes plain = m_random.make_bytes((4 * TILE) - 5);
    const chunk good  = seal(plain);

    for (size_t i = 0; i < 8; ++i) {
        const size_t tile = i / 2;
        bytes expected(plain.begin(), plain.begin() + (tile * TILE));
        chunk bad = good;

        ((i % 2) ?
                 bad.text[(tile * TILE) + m_random.below(TILE - 5)] :
                 bad.seal[8 + (tile * tag_size()) +
                          m_random.below(tag_size())]) ^= 1
                                                          << m_random.below(8);
        expected.resize(plain.size());
        EXPECT_FALSE(open(bad));
        EXPECT_TRUE(same_bytes(expected, m_user));
    }

    EXPECT_TRUE(open(good));
}

TEST_P(unit_copy, a_tile_is_bound_to_its_place_and_its_chunk)
{
    const bytes plain = m_random.make_bytes(3 * TILE);
    const chunk good  = seal(plain);
    chunk swapped = good, cut = good, mixed = seal(plain);
    auto tags = swapped.seal.begin() + 8;

    std::swap_ranges(&swapped.text[0], &swapped.text[TILE],
                     &swapped.text[TILE]);
    std::swap_ranges(tags, tags + tag_size(), tags + tag_size());
    EXPECT_FALSE(open(swapped));

    cut.text.resize(2 * TILE);
    EXPECT_FALSE(open(cut));

    std::copy_n(good.text.begin(), TILE, mixed.text.begin());
    std::copy_n(good.seal.begin() + 8, tag_size(), mixed.seal.begin() + 8);
    EXPECT_FALSE(open(mixed));
}

TEST_P(unit_copy, an_access_that_ends_outside_its_range_moves_nothing)
{
    bytes user(3 * TILE, 1);
    const ucs_region_t region = add_region(user.data(), user.size() - 1);

    for (bool is_in : {true, false}) {
        chunk sealed = seal(bytes(user.size(), 2)), before = sealed;
        copy_job job(user.data(), sealed.text, is_in);

        job.check_in(m_table, region);
        run(job, sealed.seal);
        EXPECT_EQ(UCS_REGION_BAD_RANGE, job.result);
        EXPECT_FALSE(job.is_forged);
        EXPECT_EQ(bytes(user.size(), 1), user);
        EXPECT_EQ(before.text, sealed.text);
        EXPECT_EQ(is_in ? before.seal : bytes(before.seal.size()), sealed.seal);
    }
}

TEST_P(unit_copy, an_ended_stream_seals_no_chunk)
{
    m_link.keys->tx.counter = UINT64_MAX - 2;

    for (int i = 0; i < 2; ++i) {
        const chunk sealed = seal(bytes(2 * TILE, 1));

        m_log.expect("the cipher failed on a chunk");
        EXPECT_EQ(bytes(sealed.text.size()), sealed.text);
        EXPECT_EQ(bytes(sealed.seal.size()), sealed.seal);
    }
}

TEST_P(unit_copy, a_null_buffer_lets_no_earlier_tile_out)
{
    chunk sealed = seal(bytes(TILE, 1));
    copy_job job(nullptr, sealed.text, false);
    const bytes before = sealed.text;

    EXPECT_TRUE(open(sealed));
    run(job, sealed.seal);
    m_log.expect("the cipher failed on a chunk");
    EXPECT_TRUE(same_bytes(before, sealed.text));
}

TEST_P(unit_copy, a_pool_thread_survives_a_fault)
{
    auto *user                = static_cast<char *>(mmap(nullptr, 2 * TILE,
                                                         PROT_READ | PROT_WRITE,
                                                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    const ucs_region_t region = add_region(user, 2 * TILE);
    const size_t page         = getpagesize();

    ucs_guard_install();
    start_threads(m_queue.get(), 1);
    for (int protection : {PROT_NONE, PROT_READ | PROT_WRITE}) {
        ASSERT_EQ(0,
                  mprotect(user + ((TILE + 4096) & -page), page, protection));
        for (int i = 0; i < 4; ++i) {
            chunk sealed = seal(bytes(2 * TILE));
            copy_job job(user, sealed.text, i % 2);

            job.check_in(m_table, region);
            uct_ccbuf_channel_seal_chunk((i / 2) ? m_link.keys : nullptr, &job,
                                         sealed.seal.data());
            uct_ccbuf_copy_queue_submit(m_queue.get(), &job);
            job.await();
            EXPECT_EQ((protection == PROT_NONE) ? UCS_REGION_FAULT :
                                                  UCS_REGION_OK,
                      job.result);
            EXPECT_FALSE(job.is_forged);
        }
    }

    munmap(user, 2 * TILE);
}

TEST_P(unit_copy, no_thread_keeps_the_key_of_a_closed_link)
{
    const auto &contexts = m_link.ring->secrets->contexts.for_chunks;
    auto *other          = m_link.connect();
    bytes plain(TILE), text(TILE), seal(UCT_CCBUF_MAX_CHUNK_SEAL);
    copy_job job(plain.data(), text, false);
    auto count_keys = [&] {
        return std::count_if(std::begin(contexts.of_runner),
                             std::end(contexts.of_runner), [](const auto &one) {
                                 return (one.stream != nullptr) ||
                                        !same_bytes(bytes(32), one.key, 32);
                             });
    };

    start_threads(m_queue.get(), 1);
    uct_ccbuf_channel_seal_chunk(other, &job, seal.data());
    uct_ccbuf_copy_queue_submit(m_queue.get(), &job);
    job.await();
    EXPECT_EQ(1, count_keys());
    uct_ccbuf_link_keys_destroy(other);
    EXPECT_EQ(0, count_keys());
}

/* Each worker has a queue, a second helper, and keys that are soon renewed */
TEST_P(unit_copy, threads_run_jobs_while_frames_are_sealed)
{
    const size_t limit = 256 * KIB;
    cipher_tap tap;

    run_threads(2, [&](unsigned worker) {
        random_source random(run_seed() + worker);
        loop link(GetParam(), limit);
        queue_ptr queue = make_queue(2);
        std::atomic<bool> is_over{false};
        std::thread helper([&] {
            while (!is_over) {
                uct_ccbuf_copy_queue_help(queue.get());
                usleep(20);
            }
        });
        auto pass = [&](std::vector<bytes> &user, std::vector<chunk> &chunks,
                        bool is_in) {
            std::deque<copy_job> jobs;

            for (size_t i = 0; i < user.size(); ++i) {
                uint8_t frame[128] = {};

                jobs.emplace_back(user[i].data(), chunks[i].text, is_in);
                uct_ccbuf_channel_seal_chunk(link.keys, &jobs[i],
                                             chunks[i].seal.data());
                uct_ccbuf_copy_queue_submit(queue.get(), &jobs[i]);
                EXPECT_EQ(32U, uct_ccbuf_channel_open_frame(
                                       link.keys, 0, frame, 0,
                                       uct_ccbuf_channel_seal_frame(link.keys,
                                                                    0, frame, 0,
                                                                    32, frame),
                                       0));
            }

            for (copy_job &job : jobs) {
                if (random.below(2) == 0) {
                    uct_ccbuf_copy_queue_help(queue.get());
                }

                uct_ccbuf_copy_queue_finish(queue.get(), &job);
                EXPECT_TRUE(uct_ccbuf_copy_job_is_done(&job));
                EXPECT_FALSE(job.is_forged);
            }
        };

        for (int round = 0; round < 20; ++round) {
            std::vector<bytes> sent, received;
            std::vector<chunk> chunks;

            for (int i = 0; i < 6; ++i) {
                sent.push_back(random.make_bytes(random.below(5 * TILE)));
                received.emplace_back(sent[i].size());
                chunks.push_back(
                        {received[i], bytes(UCT_CCBUF_MAX_CHUNK_SEAL)});
            }

            pass(sent, chunks, false);
            pass(received, chunks, true);
            EXPECT_TRUE(sent == received);
        }

        is_over = true;
        helper.join();
    });

    EXPECT_GE(cipher_tap::keys().size(), 20U);
    EXPECT_LE(cipher_tap::longest_use(), limit / (4 * KIB));
}

TEST_P(unit_copy, the_measured_costs_are_plausible_and_do_not_change)
{
    const auto cipher  = m_link.keys->tx.cipher;
    const double frame = uct_ccbuf_channel_frame_time(cipher);

    for (int is_sealed : {0, 1}) {
        const double rate = uct_ccbuf_channel_copy_rate(is_sealed, cipher);

        EXPECT_TRUE((rate > 1e6) && (rate < 1e12)) << rate;
        EXPECT_EQ(rate, uct_ccbuf_channel_copy_rate(is_sealed, cipher));
    }

    EXPECT_TRUE((frame > 1e-9) && (frame < 1e-3)) << frame;
}

INSTANTIATE_TEST_SUITE_P(, unit_copy, testing::ValuesIn(cipher_names()),
                         [](const auto &test) { return test.param; });


class unit_bulk_copy : public unit_test {};

TEST_F(unit_bulk_copy, it_writes_its_range_and_no_more_at_any_alignment)
{
    const bytes source = m_random.make_bytes(8 * KIB);

    for (size_t offset = 0; offset < 2000; ++offset) {
        const size_t length = (offset % 5) ? m_random.below(6000) :
                                             (offset / 5);
        const uint8_t *from = &source[m_random.below(64)];
        bytes expected(source.size()), actual(source.size());

        std::copy_n(from, length, &expected[offset]);
        ucs_copy_bulk(&actual[offset], from, length);
        ASSERT_EQ(expected, actual) << length << " at " << offset;
    }
}

} // namespace

} // namespace ccbuf
