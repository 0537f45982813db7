/* SPDX-License-Identifier: BSD-3-Clause */

/* The devices that are named after network interfaces, on loopback */

#include "uct_test.h"

#include <unistd.h>

extern "C" {
#include <uct/ib/ccbuf/hw/ip.h>
#include <uct/ib/ccbuf/wire/address.h>
}

namespace ccbuf {

class test_socket : public uct_test {
protected:
    entity &add_party()
    {
        scoped_environment listed(settings{{"UCX_CCBUF_CM_DEVICES", "lo"}});

        return add_entity_on("lo");
    }

    /* Its domain registers nothing */
    void send(endpoint &ep, size_t length)
    {
        bytes &data = m_sent.emplace_back(m_random.make_bytes(length));

        post(ep, operation::am(method::BCOPY, {span{data.data(), length}}));
    }

    void expect_all_at(entity &to)
    {
        wait_until([&] { return to.inbox.size() >= m_sent.size(); });
        ASSERT_EQ(m_sent.size(), to.inbox.size());
        for (size_t i = 0; i < m_sent.size(); ++i) {
            ASSERT_TRUE(same_bytes(m_sent[i], to.inbox[i].data))
                    << "message " << i;
        }

        to.inbox.clear();
        m_sent.clear();
    }

    std::deque<bytes> m_sent;
};

TEST_P(test_socket, messages_arrive_in_order_without_the_nic)
{
    const uint64_t nic_bytes = nic::counters().bytes,
                   shared    = nic::counters().shared_bytes;
    entity &a = add_party(), &b = add_party();

    for (auto [from, to] :
         {std::pair(&a, &b), std::pair(&b, &a), std::pair(&a, &a)}) {
        endpoint &ep = from->connect(*to);

        for (int i = 0; i < 500; ++i) {
            send(ep, m_random.below(1 + from->attr().cap.am.max_bcopy));
        }

        flush(ep);
        expect_all_at(*to);
    }

    EXPECT_EQ(nic_bytes, nic::counters().bytes);
    EXPECT_EQ(shared, nic::counters().shared_bytes);
}

/* After so many empty polls, only the progress thread looks at the socket */
TEST_P(test_socket, an_idle_or_sleeping_owner_still_gets_its_messages)
{
    entity &from = add_party(), &to = add_party();
    endpoint &ep = from.connect(to);

    for (unsigned sleep_on : {0U, unsigned(UCT_EVENT_RECV)}) {
        to.sleep_on = sleep_on;
        for (int round = 0; round < 5; ++round) {
            for (int i = 0; i < 5000; ++i) {
                to.progress();
            }

            send(ep, 8);
            expect_all_at(to);
        }
    }
}

TEST_P(test_socket, it_offers_nothing_that_ucp_could_stripe_over)
{
    const uct_iface_attr_t attr = add_party().attr();

    EXPECT_EQ(0U, attr.cap.flags &
                          (UCT_IFACE_FLAG_PUT_BCOPY | UCT_IFACE_FLAG_PUT_ZCOPY |
                           UCT_IFACE_FLAG_GET_BCOPY | UCT_IFACE_FLAG_GET_ZCOPY |
                           UCT_IFACE_FLAG_AM_ZCOPY));
    EXPECT_LE(attr.iface_addr_len, 63U);
}

TEST_P(test_socket, it_listens_on_its_own_address_alone)
{
    uct_ccbuf_iface_addr_t address;

    memcpy(&address, add_party().address().iface.data(), sizeof(address));
    for (uint8_t host : {1, 2}) {
        int fd                  = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
        address.tail.ip[15]     = host;
        const uct_ccbuf_ip_t ip = uct_ccbuf_ip_from_gid(address.tail.ip,
                                                        address.qpn);

        EXPECT_EQ(host == 2, bind(fd, &ip.any, sizeof(ip)) == 0);
        close(fd);
    }
}

/* The range lies below the ports that the kernel picks */
TEST_P(test_socket, its_ports_stay_within_their_range)
{
    scoped_environment range(settings{{"UCX_CCBUF_PORT_RANGE", "20456-20457"}});
    entity &from = add_party(), &to = add_party();
    auto port_of = [](const entity &party) {
        uct_ccbuf_iface_addr_t address;

        memcpy(&address, party.address().iface.data(), sizeof(address));
        return unsigned(address.qpn);
    };

    EXPECT_EQ(20456U, port_of(from));
    EXPECT_EQ(20457U, port_of(to));

    from.close_iface();
    entity &next = add_party();

    EXPECT_NE(UCS_OK, from.open_iface({}));
    m_log.expect("UCX_CCBUF_PORT_RANGE failed: Address already in use");
    send(next.connect(to), 8);
    expect_all_at(to);
}

TEST_P(test_socket, another_nodes_loopback_is_out_of_reach)
{
    entity &party      = add_party();
    iface_address peer = add_party().address();
    auto is_reachable  = [&] {
        return uct_iface_is_reachable(
                party.iface(),
                reinterpret_cast<const uct_device_addr_t *>(peer.device.data()),
                reinterpret_cast<const uct_iface_addr_t *>(peer.iface.data()));
    };

    EXPECT_TRUE(is_reachable());
    peer.iface.at(offsetof(uct_ccbuf_iface_addr_t, node)) ^= 1;
    EXPECT_FALSE(is_reachable());
}

CCBUF_INSTANTIATE_ON(test_socket, mode_variants());

} // namespace ccbuf
