/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A host that has seen all traffic and has the job key, and sends its own
 * offers to a socket: that of the handshake on a NIC without UD, and otherwise
 * that of the loopback interface's device.
 */

#include "seal_test.h"

#include <unistd.h>

extern "C" {
#include <uct/ib/ccbuf/link/link_iface.h>
}

namespace ccbuf {

class test_seal_intruder : public seal_test {
protected:
    using datagram = uct_ccbuf_sealed_control_t;

    ~test_seal_intruder() override
    {
        close(m_fd);
        if (m_ring != nullptr) {
            uct_ccbuf_keyring_destroy(m_ring);
        }
    }

    entity &add_listener()
    {
        scoped_environment listed(settings{{"UCX_CCBUF_CM_DEVICES", "lo"}});
        scoped_environment keyed(m_key.variables());

        return add_entity_on(nic::is_hardened() ? "" : "lo");
    }

    /* Records the offer of an honest party, by giving it the host's port */
    void start(const key_file &stolen)
    {
        const std::string path         = stolen.path();
        uct_ccbuf_seal_params_t params = {1, path.c_str(),
                                          UCT_CCBUF_CIPHER_AES256GCM,
                                          UCT_CCBUF_SEAL_MAX_LIMIT};
        socklen_t length               = sizeof(uct_ccbuf_ip_t);

        m_victim           = &add_listener();
        iface_address lure = m_victim->address();
        memcpy(&m_address, lure.iface.data(), sizeof(m_address));
        require_ok(uct_ccbuf_keyring_create(&params, &m_ring));

        uct_ccbuf_ip_t own = uct_ccbuf_ip_from_gid(m_address.tail.ip, 0);
        m_fd               = socket(own.any.sa_family,
                                    SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        ASSERT_EQ(0, bind(m_fd, &own.any, length));
        ASSERT_EQ(0, getsockname(m_fd, &own.any, &length));
        m_port = ntohs(own.v4.sin_port);
        memcpy(&lure.iface.at(offsetof(uct_ccbuf_iface_addr_t, qpn)), &m_port,
               sizeof(m_port));

        entity &lured = add_listener();
        uct_ep_am_short(lured.connect(lure).handle, 0, 0, "", 0);
        wait_until([&] { return receive(&m_recorded); });
        lured.close_iface();
        count_answers();

        m_honest = &add_listener().connect(*m_victim);
        check_honest_traffic();
    }

    bool receive(datagram *data) const
    {
        return recv(m_fd, data, sizeof(*data), 0) > 0;
    }

    unsigned count_answers()
    {
        unsigned count = 0;

        settle();
        for (; receive(&m_answer); ++count) {
        }

        return count;
    }

    void send(const void *data, size_t length) const
    {
        const uct_ccbuf_ip_t to = uct_ccbuf_ip_from_gid(m_address.tail.ip,
                                                        m_address.qpn);

        ASSERT_EQ(ssize_t(length),
                  sendto(m_fd, data, length, 0, &to.any, sizeof(to)));
    }

    /* The recorded one, but from the host, and made for this public key */
    datagram offer(const uint8_t *key)
    {
        uct_ccbuf_link_keys_t *keys =
                uct_ccbuf_link_keys_create(m_ring, UCT_CCBUF_KEYS_OFFERING);
        datagram hello = m_recorded;
        uint64_t id    = 0;

        EXPECT_TRUE(uct_ccbuf_key_id(m_ring->secrets->pair.public_key, &id));
        hello.control.head.src_iface = id;
        hello.control.head.src_qpn   = m_port;
        EXPECT_TRUE(
                uct_ccbuf_link_keys_write_offer(keys, m_ring, key, &hello) &&
                uct_ccbuf_address_sign(key, m_address.tail.ip, &hello));
        uct_ccbuf_link_keys_destroy(keys);
        return hello;
    }

    /* It also shows that the victim has read all that was sent before */
    void check_honest_traffic()
    {
        bytes data = m_random.make_bytes(3 * KIB);

        run(*m_honest,
            operation::am(method::BCOPY, {span{data.data(), data.size()}}));
        wait_until([&] { return !m_victim->inbox.empty(); });
        EXPECT_TRUE(same_bytes(data, m_victim->inbox.front().data));
        m_victim->inbox.clear();
    }

    const uct_ccbuf_link_iface_t &victim() const
    {
        return *reinterpret_cast<const uct_ccbuf_link_iface_t *>(
                m_victim->iface());
    }

    int m_fd                         = -1;
    uint32_t m_port                  = 0;
    uct_ccbuf_keyring_t *m_ring      = nullptr;
    entity *m_victim                 = nullptr;
    endpoint *m_honest               = nullptr;
    uct_ccbuf_iface_addr_t m_address = {};
    datagram m_recorded = {}, m_answer = {};
};

TEST_P(test_seal_intruder, without_the_address_it_gets_no_link_and_no_answer)
{
    start(m_key);
    std::vector<datagram> tries(6, offer(m_ring->secrets->pair.public_key));

    tries[1].control.required_features = 0;
    tries[2].control.head.version += 1;
    tries[3].control.head.dst_iface += 1;
    tries[4].control.head.type     = UCT_CCBUF_CONTROL_CLOSE;
    tries[5].control.head.is_stray = 1;
    tries.push_back(m_recorded);
    tries.back().control.head.src_qpn = m_port;

    const uint64_t rejected = victim().counters.rejected;
    for (const datagram &hello : tries) {
        send(&hello, sizeof(hello));
        send(&hello, sizeof(hello.control));
    }

    wait_until([&] {
        return victim().counters.rejected >=
               (rejected + (2 * (tries.size() - 1)));
    });
    check_honest_traffic();
    EXPECT_EQ(0U, count_answers());
    EXPECT_EQ(1U, victim().num_links);

    /* The key is all that it lacked, and that is in nothing that it saw */
    const datagram hello = offer(m_address.tail.key);
    send(&hello, sizeof(hello));
    wait_until([&] { return receive(&m_answer); });
    EXPECT_EQ(UCT_CCBUF_CONTROL_HELLO, m_answer.control.head.type);
    for (const datagram *seen : {&m_recorded, &m_answer}) {
        EXPECT_EQ(nullptr, memmem(seen, sizeof(*seen), m_address.tail.key, 8));
    }

    m_log.allow("the connection to .* failed");
}

/* Each is worth checking, since it comes with the address */
TEST_P(test_seal_intruder,
       a_flood_of_offers_without_the_job_key_is_mostly_dropped)
{
    start(m_other_key);
    const datagram hello = offer(m_address.tail.key);
    const double began   = now();
    unsigned refusals    = 0;

    for (int round = 0; round < 50; ++round) {
        for (int i = 0; i < 40; ++i) {
            send(&hello, sizeof(hello));
        }

        check_honest_traffic();
        for (; receive(&m_answer); ++refusals) {
            ASSERT_EQ(UCT_CCBUF_REJECT_KEY, m_answer.control.head.reason);
        }
    }

    wait_until([&] { return (refusals += count_answers()) > 0; });
    EXPECT_LE(refusals, 1 + ((now() - began) * 1000))
            << "more than one a millisecond";
    EXPECT_EQ(1U, victim().num_links);
}

CCBUF_INSTANTIATE_ON(test_seal_intruder,
                     std::vector{transport_variants().at(0)});

} // namespace ccbuf
