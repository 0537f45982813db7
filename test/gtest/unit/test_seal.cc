/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The keys of a stream, and its nonces. Each known answer is also computed here
 * as docs/security.md defines it, with none of the module's code.
 */

#include "config.h"

#include "unit_test.h"

#include <common/sealing.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#if HAVE_SODIUM
#include <sodium.h>
#endif

extern "C" {
#include <uct/ib/ccbuf/crypto/stream.h>
}

#include <cstring>
#include <deque>
#include <numeric>
#include <set>

namespace ccbuf {

namespace {

constexpr uint64_t EPOCH = 1 << 22;
constexpr uint32_t FRAME = UCT_CCBUF_SEAL_RC_FRAME | 7;

bytes count_from(uint8_t first, size_t length)
{
    bytes data(length);

    std::iota(data.begin(), data.end(), first);
    return data;
}

std::string hex(const bytes &data)
{
    return to_hex(data.data(), data.size());
}

namespace defined {

bytes join(std::initializer_list<bytes> parts)
{
    bytes all;

    for (const bytes &part : parts) {
        all.insert(all.end(), part.begin(), part.end());
    }

    return all;
}

bytes little_endian(uint64_t value, size_t length)
{
    bytes data(length);

    for (size_t i = 0; i < length; ++i) {
        data[i] = static_cast<uint8_t>(value >> (8 * i));
    }

    return data;
}

bytes label(const std::string &text)
{
    return join({{text.begin(), text.end()}, bytes(8 - text.size())});
}

bytes hmac(const bytes &key, const bytes &data)
{
    bytes mac(32);

    EXPECT_NE(nullptr,
              HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
                   data.data(), data.size(), mac.data(), nullptr));
    return mac;
}

/* HKDF-Expand, for one block */
bytes expand(const bytes &secret, const bytes &info)
{
    return hmac(secret, join({info, bytes{1}}));
}

bytes aes256gcm(const bytes &key, const bytes &nonce, const bytes &header,
                bytes &text)
{
    EVP_CIPHER_CTX *ctx = EVP_CIPHER_CTX_new();
    bytes tag(16);
    int length;

    EXPECT_TRUE(
            EVP_EncryptInit(ctx, EVP_aes_256_gcm(), key.data(), nonce.data()) &&
            (header.empty() ||
             EVP_EncryptUpdate(ctx, nullptr, &length, header.data(),
                               static_cast<int>(header.size()))) &&
            EVP_EncryptUpdate(ctx, text.data(), &length, text.data(),
                              static_cast<int>(text.size())) &&
            EVP_EncryptFinal(ctx, tag.data(), &length) &&
            EVP_CIPHER_CTX_ctrl(ctx, EVP_CTRL_GCM_GET_TAG, 16, tag.data()));
    EVP_CIPHER_CTX_free(ctx);
    return tag;
}

bytes aegis128l(const bytes &key, const bytes &nonce, const bytes &header,
                bytes &text)
{
    bytes tag(32);

#if HAVE_SODIUM
    EXPECT_EQ(0, crypto_aead_aegis128l_encrypt_detached(
                         text.data(), tag.data(), nullptr, text.data(),
                         text.size(), header.data(), header.size(), nullptr,
                         nonce.data(), key.data()));
#endif
    return tag;
}

/* The ciphertext, and then the seal */
bytes seal(uint8_t cipher, const bytes &secret, uint64_t counter,
           uint32_t context, const bytes &header, bytes text)
{
    const bytes key   = expand(secret, join({label("epoch"),
                                             little_endian(counter >> 22, 8)}));
    const bytes nonce = join(
            {little_endian(counter, 8), little_endian(context, 4), bytes(4)});
    const bytes tag = ((cipher == 0) ? aes256gcm : aegis128l)(key, nonce,
                                                              header, text);

    return join({text, little_endian(counter, 8), tag});
}

} // namespace defined

} // namespace

class unit_stream : public unit_test,
                    public testing::WithParamInterface<std::string> {
protected:
    unit_stream()
    {
        require_ok(uct_ccbuf_contexts_init(&m_contexts, cipher()));
    }

    ~unit_stream() override
    {
        for (uct_ccbuf_stream_t &stream : m_streams) {
            uct_ccbuf_stream_cleanup(&stream);
        }

        uct_ccbuf_contexts_cleanup(&m_contexts);
    }

    static uct_ccbuf_cipher_t cipher()
    {
        return (GetParam() == "aes256gcm") ? UCT_CCBUF_CIPHER_AES256GCM :
                                             UCT_CCBUF_CIPHER_AEGIS128L;
    }

    /* From the members below, as they are now */
    uct_ccbuf_stream_t &stream(uint64_t limit = UCT_CCBUF_SEAL_MAX_LIMIT)
    {
        uct_ccbuf_stream_init(&m_streams.emplace_back(), &m_contexts,
                              m_secret.data(), limit);
        return m_streams.back();
    }

    /* The ciphertext, and then the seal */
    bytes seal(uct_ccbuf_stream_t &tx, uint32_t context = FRAME) const
    {
        bytes sealed(m_text.size() + uct_ccbuf_seal_size(cipher()), 0xff);
        uct_ccbuf_text_t text = {m_header.data(), m_header.size(),
                                 m_text.data(), sealed.data(), m_text.size()};

        uct_ccbuf_stream_seal(&tx, context, &text, &sealed[m_text.size()]);
        return (sealed != bytes(sealed.size())) ? sealed : bytes();
    }

    bool open(uct_ccbuf_stream_t &rx, bytes sealed, uint64_t max_age = 0,
              uint32_t context = FRAME) const
    {
        uct_ccbuf_text_t text = {m_header.data(), m_header.size(),
                                 sealed.data(), sealed.data(), m_text.size()};

        if (uct_ccbuf_stream_open(&rx, context, &text, &sealed.at(text.length),
                                  max_age) == 0) {
            return false;
        }

        EXPECT_TRUE(same_bytes(m_text, sealed.data(), m_text.size()));
        return true;
    }

    uint64_t counter_of(const bytes &sealed) const
    {
        uint64_t counter;

        memcpy(&counter, &sealed.at(m_text.size()), sizeof(counter));
        return counter;
    }

    uct_ccbuf_contexts_t m_contexts = {};
    bytes m_secret                  = count_from(0x40, 32);
    bytes m_header                  = count_from(0xf0, 4);
    bytes m_text                    = count_from(0x20, 20);

private:
    std::deque<uct_ccbuf_stream_t> m_streams;
};

/* The limit is two messages, so the third is sealed with the second key */
TEST_P(unit_stream, known_answers)
{
    static const struct {
        const char *secret, *sealed[3];
    } answers[] = {
            {"8ee92ab57f68aa9f33ec6b4ba498899bf69e95d552205b14daadfd1e07d71fec",
             {"ed2e58885d17c095b5a8ee7c856b7f24b80d03aa00000000"
              "00000000ffc2c7c11a28ebb9247a95f135bae2e4",
              "48a270851e0a2ffded680f77a5bd7d3ba0cc917c01000000"
              "00000000791420ddb10c96f4a5557b014dc9f97c",
              "87c11d471b4b6813f7f30a4e6b981f5a46f1b38600004000"
              "000000008a9a72b4562211dcca4623581a82dfbb"}},
            {"9db8cd26b5a5f57901cd8b728a1e9945249a7d803ca8a91c20232cf61a23b713",
             {"8194c2a38a79a20d8444a489d42573f31241129c00000000"
              "00000000f7c4c08673ea2fea9d12a347ac017b294b9abd15"
              "965288588cc42c14b2fc0a63",
              "09a494f4d9f59c385e83666686a67be5d5d19ef701000000"
              "0000000044441778e0fb452a49524776328385a9f0e52233"
              "33b8f678a4d1a67ef18d5f2c",
              "11567c476696e78e1b2336d853233d94a5c6d17b00004000"
              "00000000fa82a0bf4b339b70baf57b90eb1b41e0ac3d6d5d"
              "30dd010fba2337a1e7d47520"}}};
    const uint32_t contexts[] = {FRAME, UCT_CCBUF_SEAL_DATAGRAM, 0x30000};
    const size_t headers[]    = {4, 12, 0};
    const uint8_t number      = cipher();
    const uint64_t counters[] = {0, 1, EPOCH};
    const uint32_t defined_contexts[] = {0x10007, 0x20000, 0x30000};
    m_secret                          = from_hex(answers[cipher()].secret);
    uct_ccbuf_stream_t &tx = stream(8 * KIB), &rx = stream(0);


    for (size_t i = 0; i < 3; ++i) {
        m_header     = count_from(0xf0, headers[i]);
        bytes sealed = seal(tx, contexts[i]);

        EXPECT_EQ(answers[cipher()].sealed[i], hex(sealed));
        EXPECT_EQ(answers[cipher()].sealed[i],
                  hex(defined::seal(number, m_secret, counters[i],
                                    defined_contexts[i], m_header, m_text)));
        EXPECT_TRUE(open(rx, sealed, 0, contexts[i]));
    }
}

TEST_P(unit_stream, counters_rise_and_no_key_outlasts_its_limit)
{
    const size_t limit     = 64 * KIB;
    uct_ccbuf_stream_t &tx = stream(limit), &rx = stream();
    uint64_t least = 0, epoch = 0;
    size_t used = 0;

    for (int i = 0; i < 500; ++i) {
        m_text       = m_random.make_bytes(m_random.below(2 << (i % 15)));
        bytes sealed = seal(tx);

        if (used >= limit) {
            ++epoch;
            used = 0;
        }

        ASSERT_GE(counter_of(sealed), least);
        ASSERT_EQ(epoch, counter_of(sealed) / EPOCH);
        ASSERT_TRUE(open(rx, sealed));
        least = counter_of(sealed) + 1;
        used += ((m_text.size() / (4 * KIB)) + 1) * 4 * KIB;
    }

    EXPECT_GT(epoch, 20U);
}

TEST_P(unit_stream, a_long_message_at_the_largest_limit_starts_the_next_key)
{
    uct_ccbuf_stream_t &tx = stream();

    tx.counter = EPOCH - 2;
    m_text     = bytes(64 * KIB);
    EXPECT_EQ(EPOCH - 2, counter_of(seal(tx)));
    EXPECT_EQ(EPOCH, counter_of(seal(tx)));
}

TEST_P(unit_stream, the_counter_ends_and_does_not_wrap)
{
    uct_ccbuf_stream_t &tx = stream();

    tx.counter = UINT64_MAX - 1;
    EXPECT_EQ(UINT64_MAX - 1, counter_of(seal(tx)));
    for (int i = 0; i < 3; ++i) {
        EXPECT_TRUE(seal(tx).empty());
        m_log.expect("the cipher failed");
    }
}

/* Some are busy enough for a context of their own, and there are too few */
TEST_P(unit_stream, streams_that_share_contexts_keep_their_keys)
{
    std::vector<std::pair<uct_ccbuf_stream_t *, bytes>> senders;
    std::vector<uct_ccbuf_stream_t *> receivers;

    for (int i = 0; i < (2 * UCT_CCBUF_OWN_CONTEXTS); ++i) {
        m_secret = m_random.make_bytes(32);
        senders.emplace_back(&stream(64 * KIB), m_secret);
        receivers.push_back(&stream(0));
    }

    for (int round = 0; round < 8000; ++round) {
        size_t i           = m_random.below(1 + m_random.below(senders.size()));
        const bytes sealed = seal(*senders[i].first);

        ASSERT_EQ(defined::seal(cipher(), senders[i].second, counter_of(sealed),
                                FRAME, m_header, m_text),
                  sealed);
        ASSERT_FALSE(open(*receivers[(i + 1) % receivers.size()], sealed));
        ASSERT_TRUE(open(*receivers[i], sealed));
    }

    EXPECT_EQ(unsigned(UCT_CCBUF_OWN_CONTEXTS), m_contexts.made);
}

TEST_P(unit_stream, replays_and_old_counters_are_refused)
{
    uct_ccbuf_stream_t &tx = stream(12 * KIB), &rx = stream();
    const bytes sealed[] = {seal(tx), seal(tx), seal(tx), seal(tx)};

    EXPECT_TRUE(open(rx, sealed[2]));
    EXPECT_FALSE(open(rx, sealed[2]));
    EXPECT_FALSE(open(rx, sealed[1]));
    EXPECT_TRUE(open(rx, sealed[1], 2));
    EXPECT_FALSE(open(rx, sealed[0], 2));
    EXPECT_FALSE(open(rx, sealed[2])) << "an old one moved the counter back";

    /* A chunk may be opened after a frame that has the next key */
    EXPECT_TRUE(open(rx, sealed[3]));
    EXPECT_TRUE(open(rx, sealed[0], UINT64_MAX));
    EXPECT_FALSE(open(rx, sealed[3]));
}

TEST_P(unit_stream, what_is_altered_is_refused_and_changes_nothing)
{
    uct_ccbuf_stream_t &rx = stream();
    bytes sealed           = seal(stream());

    for (uint32_t context : {FRAME + 1, FRAME + (1 << 16), FRAME + (2 << 16)}) {
        EXPECT_FALSE(open(rx, sealed, 0, context));
    }

    for (bytes *part : {&m_header, &sealed}) {
        for (size_t bit = 0; bit < (8 * part->size()); ++bit) {
            (*part)[bit / 8] ^= 1 << (bit % 8);
            EXPECT_FALSE(open(rx, sealed)) << "bit " << bit;
            (*part)[bit / 8] ^= 1 << (bit % 8);
        }
    }

    EXPECT_TRUE(open(rx, sealed));
}

TEST_P(unit_stream, a_forged_counter_does_not_displace_the_key)
{
    uct_ccbuf_stream_t &tx = stream(), &rx = stream(0);

    for (size_t byte = 0; byte < 8; ++byte) {
        bytes forged = seal(tx);

        EXPECT_TRUE(open(rx, seal(tx)));
        forged[m_text.size() + byte] ^= 0x80;
        EXPECT_FALSE(open(rx, forged));
        EXPECT_TRUE(open(rx, seal(tx)));
    }
}

/* Two ends may have different libraries, and these branch on each length */
TEST_P(unit_stream, the_libraries_agree_at_every_length)
{
    const bytes key = m_random.make_bytes(32);
    uct_ccbuf_aead_t aeads[2];

    require_ok(uct_ccbuf_aead_init(&aeads[0], cipher()));
    require_ok(uct_ccbuf_aead_init_portable(&aeads[1], cipher()));
    for (uct_ccbuf_aead_t &aead : aeads) {
        ASSERT_TRUE(uct_ccbuf_aead_set_key(&aead, key.data()));
    }

    for (size_t i = 0; i < 4000; ++i) {
        const size_t length = i / 2;
        const bytes plain   = m_random.make_bytes(length + 16);
        bytes data = plain, tag(uct_ccbuf_cipher_tag_size(cipher())), copy;
        uct_ccbuf_text_t text    = {key.data(), m_random.below(3) * 12,
                                    data.data(), data.data(), length};
        uct_ccbuf_aead_t *opener = &aeads[1 - (i % 2)];
        uct_ccbuf_nonce_t nonce;

        uct_ccbuf_nonce_set(&nonce, m_random.next(), m_random.next());
        ASSERT_TRUE(
                uct_ccbuf_aead_seal(&aeads[i % 2], &nonce, &text, tag.data()));
        copy = data;
        ASSERT_TRUE(uct_ccbuf_aead_open(opener, &nonce, &text, tag.data()));
        ASSERT_EQ(plain, data);

        text.input = copy.data();
        tag[m_random.below(tag.size())] ^= 1 << m_random.below(8);
        ASSERT_FALSE(uct_ccbuf_aead_open(opener, &nonce, &text, tag.data()));
    }

    for (uct_ccbuf_aead_t &aead : aeads) {
        uct_ccbuf_aead_cleanup(&aead);
    }
}

TEST_P(unit_stream, cleanup_wipes_it_and_then_it_does_nothing)
{
    uct_ccbuf_stream_t &tx = stream(), &rx = stream();
    const bytes sealed = seal(tx);

    uct_ccbuf_stream_cleanup(&tx);
    uct_ccbuf_stream_cleanup(&rx);
    EXPECT_TRUE(same_bytes(bytes(sizeof(tx)), &tx, sizeof(tx)));
    EXPECT_FALSE(open(rx, sealed));

    /* Zeros name the first cipher, and so the size of its seal */
    tx.cipher = cipher();
    EXPECT_TRUE(seal(tx).empty());
    m_log.expect("the cipher failed");
}

INSTANTIATE_TEST_SUITE_P(, unit_stream, testing::ValuesIn(cipher_names()),
                         [](const auto &test) { return test.param; });

TEST(unit_cipher, a_call_for_fips_keeps_aes_with_openssl)
{
    const int was_on = EVP_default_properties_is_fips_enabled(nullptr);

    ASSERT_NE(nullptr, uct_ccbuf_openssl_aes_gcm());
    ASSERT_TRUE(EVP_default_properties_enable_fips(nullptr, 1));
    EXPECT_FALSE(uct_ccbuf_openssl_aes_gcm_is_default());
    ASSERT_TRUE(EVP_default_properties_enable_fips(nullptr, was_on));
}

} // namespace ccbuf
