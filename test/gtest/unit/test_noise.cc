/* SPDX-License-Identifier: BSD-3-Clause */

/* The handshake that gives a connection its keys */

#include "unit_test.h"

#include <common/sealing.h>

extern "C" {
#include <uct/ib/ccbuf/crypto/link_keys.h>
}

#include <cstring>
#include <numeric>
#include <set>

namespace ccbuf {

namespace {

template <typename T> std::string hex(const T &data)
{
    return to_hex(std::data(data), std::size(data));
}

uct_ccbuf_key_pair_t key_pair(uint8_t first)
{
    uct_ccbuf_key_pair_t pair = {};

    std::iota(std::begin(pair.private_key), std::end(pair.private_key), first);
    EXPECT_TRUE(uct_ccbuf_openssl_complete_pair(&pair));
    return pair;
}

using unit_noise = unit_test;

/* The code that gave these also gave Cacophony's published vector */
TEST_F(unit_noise, known_answers)
{
    const uct_ccbuf_key_pair_t ours = key_pair(0x00), theirs = key_pair(0x20);
    const bytes psk(32, 0x5a), prologue(5, 0x11), first(3, 0x22),
            second(4, 0x33);
    bytes offer(80 + 3 + 16), answer(32 + 4 + 16), payload(4);
    uct_ccbuf_noise_t a, b;
    uint8_t keys[2][2][32];
    uct_ccbuf_aead_t aead;
    uint64_t id;

    require_ok(uct_ccbuf_aead_init(&aead, UCT_CCBUF_CIPHER_AES256GCM));
    EXPECT_TRUE(uct_ccbuf_noise_init(&a, &ours, theirs.public_key, &aead,
                                     prologue.data(), 5));
    EXPECT_TRUE(uct_ccbuf_noise_init(&b, &theirs, nullptr, &aead,
                                     prologue.data(), 5));
    a.e = key_pair(0x40);
    b.e = key_pair(0x60);

    EXPECT_TRUE(uct_ccbuf_noise_write_offer(&a, psk.data(), first.data(), 3,
                                            offer.data()));
    EXPECT_TRUE(uct_ccbuf_noise_read_sender(&b, offer.data()));
    EXPECT_TRUE(uct_ccbuf_noise_read_offer(&b, psk.data(), offer.data(),
                                           payload.data(), 3));
    EXPECT_EQ("22222200", hex(payload));
    EXPECT_EQ(hex(ours.public_key), hex(b.rs));

    EXPECT_TRUE(
            uct_ccbuf_noise_write_answer(&b, second.data(), 4, answer.data()));
    EXPECT_TRUE(
            uct_ccbuf_noise_read_answer(&a, answer.data(), payload.data(), 4));
    EXPECT_EQ(second, payload);
    EXPECT_TRUE(uct_ccbuf_noise_split(&a, keys[0]) &&
                uct_ccbuf_noise_split(&b, keys[1]));
    uct_ccbuf_aead_cleanup(&aead);

    EXPECT_EQ("79a631eede1bf9c98f12032cdeadd0e7a079398fc786b88cc846ec89af85a51a"
              "46fd3e392c4e47dce1da72036b8dad83c78ba8e0c4f87138fd7e64bff0697887"
              "7a2658a009fd23a506d37414fd2cbc9ea9c49f3e8d55dad5533bb1e9068fd066"
              "be12f4",
              hex(offer));
    EXPECT_EQ("675dd574ed7789310b3d2e7681f3790b466c773b1521fecf36577958371ea52f"
              "0a0ebb2b78214c9d7b05818bcf9a5df1b377d1ab",
              hex(answer));
    for (const auto &side : keys) {
        EXPECT_EQ("9bc678fea8122f83f48f007b54da789288ef4c699a1da19bd417eec33eff"
                  "9adc",
                  hex(side[0]));
        EXPECT_EQ("c0d9a5ef408dd8ffc74494e84ab4a94dbdc21625f76ec1dd86b178a32fcb"
                  "ae7a",
                  hex(side[1]));
    }

    EXPECT_TRUE(uct_ccbuf_key_id(ours.public_key, &id));
    EXPECT_EQ("0756cf714d485eee", to_hex(&id, sizeof(id)));
}

/* A file of 0.1.0 must give the key that it gave then */
TEST_F(unit_noise, a_job_key_gives_a_known_psk)
{
    const key_file file(hex(key_pair(0).private_key));
    uct_ccbuf_job_keys_t keys;

    require_ok(uct_ccbuf_job_keys_init(&keys, file.path().c_str()));
    EXPECT_EQ(
            "42196e61630a047f1fe0055db10eb448bd5e98a69943c7c85eeeb9a15dc9a981",
            to_hex(uct_ccbuf_job_keys_get(&keys, 0), 32));
    EXPECT_EQ(nullptr, uct_ccbuf_job_keys_get(&keys, 1));
    uct_ccbuf_job_keys_cleanup(&keys);
}

class unit_link_keys : public unit_test {
protected:
    using datagram = uct_ccbuf_sealed_control_t;

    ~unit_link_keys() override
    {
        for (uct_ccbuf_link_keys_t *keys : m_keys) {
            uct_ccbuf_link_keys_destroy(keys);
        }

        for (uct_ccbuf_keyring_t *ring : m_rings) {
            uct_ccbuf_keyring_destroy(ring);
        }
    }

    uct_ccbuf_keyring_t *keyring(const key_file *file = nullptr)
    {
        const std::string path         = (file != nullptr) ? file->path() : "";
        uct_ccbuf_seal_params_t params = {1,
                                          (file != nullptr) ? path.c_str() :
                                                              nullptr,
                                          UCT_CCBUF_CIPHER_AES256GCM,
                                          UCT_CCBUF_SEAL_MAX_LIMIT};

        require_ok(uct_ccbuf_keyring_create(&params, &m_rings.emplace_back()));
        return m_rings.back();
    }

    static const uint8_t *address(const uct_ccbuf_keyring_t *ring)
    {
        return ring->secrets->pair.public_key;
    }

    uct_ccbuf_link_keys_t *
    keys(uct_ccbuf_keyring_t *ring, uct_ccbuf_keys_role_t role)
    {
        return m_keys.emplace_back(uct_ccbuf_link_keys_create(ring, role));
    }

    /* In the name of the iface with the key "as" */
    datagram offer(uct_ccbuf_keyring_t *from, const uint8_t *to,
                   const uint8_t *as = nullptr)
    {
        datagram hello = {};
        uint64_t id    = 0;

        EXPECT_TRUE(
                uct_ccbuf_key_id((as != nullptr) ? as : address(from), &id));
        hello.control.head.src_iface = id;
        m_initiator                  = keys(from, UCT_CCBUF_KEYS_OFFERING);
        EXPECT_TRUE(
                uct_ccbuf_link_keys_write_offer(m_initiator, from, to, &hello));
        return hello;
    }

    ucs_status_t read(uct_ccbuf_keyring_t *ring, const datagram &hello)
    {
        m_responder = keys(ring, UCT_CCBUF_KEYS_ANSWERING);
        return uct_ccbuf_link_keys_read_offer(m_responder, ring, &hello);
    }

    datagram answer()
    {
        datagram hello = {};

        EXPECT_TRUE(uct_ccbuf_link_keys_write_answer(m_responder, &hello));
        return hello;
    }

    datagram altered(datagram original, size_t offset)
    {
        reinterpret_cast<uint8_t *>(&original)[offset] ^= 1
                                                          << m_random.below(8);
        return original;
    }

    uct_ccbuf_link_keys_t *m_initiator = nullptr, *m_responder = nullptr;

private:
    std::vector<uct_ccbuf_keyring_t *> m_rings;
    std::vector<uct_ccbuf_link_keys_t *> m_keys;
};

TEST_F(unit_link_keys, each_direction_and_connection_has_its_own_secret)
{
    uct_ccbuf_keyring_t *a = keyring(), *b = keyring();
    std::set<std::string> seen;

    for (int round = 0; round < 3; ++round) {
        const datagram hello = offer(a, address(b));

        /* A replay gets a new answer too */
        for (int replay = 0; replay < 2; ++replay) {
            require_ok(read(b, hello));
            const datagram reply = answer();
            ASSERT_TRUE(uct_ccbuf_link_keys_start(m_responder, b));
            for (const auto *secret :
                 {&m_responder->tx.secret, &m_responder->rx.secret,
                  &m_responder->control}) {
                EXPECT_TRUE(seen.insert(hex(*secret)).second);
            }

            if (replay == 1) {
                ASSERT_TRUE(
                        uct_ccbuf_link_keys_read_answer(m_initiator, &reply));
            }
        }

        ASSERT_TRUE(uct_ccbuf_link_keys_start(m_initiator, a));
        EXPECT_EQ(hex(m_initiator->tx.secret), hex(m_responder->rx.secret));
        EXPECT_EQ(hex(m_initiator->rx.secret), hex(m_responder->tx.secret));

        /* Nothing is left from which a recording could be read */
        for (const uct_ccbuf_link_keys_t *side : {m_initiator, m_responder}) {
            EXPECT_TRUE(same_bytes(bytes(sizeof(side->noise)), &side->noise,
                                   sizeof(side->noise)));
        }
    }
}

TEST_F(unit_link_keys, every_byte_of_both_messages_counts)
{
    uct_ccbuf_keyring_t *a = keyring(), *b = keyring();
    const datagram hello = offer(a, address(b));

    for (size_t i = 0; i < offsetof(datagram, mac); ++i) {
        EXPECT_NE(UCS_OK, read(b, altered(hello, i))) << "byte " << i;
    }

    require_ok(read(b, hello));
    const datagram reply = answer();
    for (size_t i = 0; i < (offsetof(datagram, proof) + 80); ++i) {
        const datagram forged = altered(reply, i);
        EXPECT_FALSE(uct_ccbuf_link_keys_read_answer(m_initiator, &forged))
                << "byte " << i;
    }

    EXPECT_TRUE(uct_ccbuf_link_keys_read_answer(m_initiator, &reply));
}

TEST_F(unit_link_keys, every_byte_of_a_later_datagram_counts)
{
    uct_ccbuf_keyring_t *ring  = keyring();
    uct_ccbuf_link_keys_t *own = keys(ring, UCT_CCBUF_KEYS_OWN);
    datagram close             = {};
    const uint8_t ip[16] = {1}, other_ip[16] = {2};

    /* Not even with the key of zeros that it has until then */
    ASSERT_TRUE(uct_ccbuf_openssl_hmac(own->control, &close.control,
                                       sizeof(close.control), close.proof));
    EXPECT_FALSE(uct_ccbuf_link_keys_verify(own, &close));

    ASSERT_TRUE(uct_ccbuf_link_keys_start(own, ring) &&
                uct_ccbuf_link_keys_prove(own, &close) &&
                uct_ccbuf_address_sign(address(ring), ip, &close));
    EXPECT_TRUE(uct_ccbuf_link_keys_verify(own, &close));
    EXPECT_TRUE(uct_ccbuf_address_verify(address(ring), ip, &close));
    EXPECT_FALSE(uct_ccbuf_address_verify(address(ring), other_ip, &close));
    EXPECT_FALSE(uct_ccbuf_address_verify(address(keyring()), ip, &close));
    for (size_t i = 0; i < sizeof(close); ++i) {
        const datagram forged = altered(close, i);

        EXPECT_FALSE(uct_ccbuf_address_verify(address(ring), ip, &forged))
                << "byte " << i;
        EXPECT_EQ(i >= (offsetof(datagram, proof) + 32),
                  uct_ccbuf_link_keys_verify(own, &forged))
                << "byte " << i;
    }
}

TEST_F(unit_link_keys, an_offer_needs_the_address_and_its_senders_own_key)
{
    uct_ccbuf_keyring_t *a = keyring(), *b = keyring(), *host = keyring();

    EXPECT_EQ(UCS_ERR_INVALID_PARAM, read(b, offer(host, address(a))));
    EXPECT_EQ(UCS_ERR_INVALID_PARAM,
              read(b, offer(host, address(b), address(a))));
    EXPECT_EQ(UCS_OK, read(b, offer(host, address(b))));
}

TEST_F(unit_link_keys, a_job_key_is_needed_on_both_sides_or_on_neither)
{
    const key_file one(key_line(0)), other(key_line(1)),
            both(key_line(1) + key_line(0));
    uct_ccbuf_keyring_t *keyed = keyring(&one), *bare = keyring(),
                        *rotating = keyring(&both);

    EXPECT_EQ(UCS_ERR_REJECTED, read(keyed, offer(bare, address(keyed))));
    EXPECT_EQ(UCS_ERR_REJECTED, read(bare, offer(keyed, address(bare))));
    EXPECT_EQ(UCS_ERR_REJECTED,
              read(keyed, offer(keyring(&other), address(keyed))));
    EXPECT_EQ(UCS_OK, read(rotating, offer(keyed, address(rotating))));
}

TEST_F(unit_link_keys, a_key_of_low_order_gives_no_keys)
{
    uct_ccbuf_keyring_t *ring = keyring();
    const bytes zeros(32);
    datagram hello = {};

    EXPECT_FALSE(
            uct_ccbuf_link_keys_write_offer(keys(ring, UCT_CCBUF_KEYS_OFFERING),
                                            ring, zeros.data(), &hello));
    EXPECT_EQ(UCS_ERR_INVALID_PARAM, read(ring, {}));
}
} // namespace
} // namespace ccbuf
