/* SPDX-License-Identifier: BSD-3-Clause */

/* The key file changes while connections are in use */

#include "seal_test.h"

namespace ccbuf {

class test_seal_rotation : public seal_test {
protected:
    const std::string OLD = key_line(0), NEW = key_line(1);
};

/* Two hosts, each with its file; one is always a step ahead of the other */
TEST_P(test_seal_rotation, connections_carry_on_and_new_ones_open)
{
    std::vector<std::pair<endpoint *, entity *>> connections;
    const key_file *files[] = {&m_key, &m_other_key};

    m_other_key.replace(OLD);
    entity *servers[] = {&add_party(m_key.variables()),
                         &add_party(m_other_key.variables())};
    auto connect      = [&] {
        for (int host : {0, 1}) {
            entity &client = add_party(files[1 - host]->variables());
            entity &server = *servers[host];

            if ((connections.size() % 4) < 2) {
                connections.emplace_back(&client.connect(server), &server);
            } else {
                connections.emplace_back(&server.connect(client), &client);
            }
        }

        for (auto [ep, to] : connections) {
            check_traffic(*ep, *to, KIB);
        }
    };

    connect();
    for (const std::string &step : {OLD + NEW, NEW + OLD, NEW}) {
        for (const key_file *file : files) {
            endpoint &first = *connections[0].first;
            span local      = first.owner.alloc(memory::PRIVATE, BULK_SIZE);
            span remote     = servers[0]->alloc(memory::PRIVATE, BULK_SIZE);
            bytes data      = local.randomize(m_random);

            post(first, operation::put(method::ZCOPY, {local}, remote));
            file->replace(step);
            connect();
            EXPECT_TRUE(remote.holds(data));
        }
    }

    key_file stale(OLD);
    entity &late = add_party(stale.variables());

    expect_no_connection(late, *servers[0], "another job key");
    expect_no_connection(*servers[1], late, "another job key");
    late.close_iface();
}

/* Each queue pair of a connection holds a descriptor until both have agreed */
TEST_P(test_seal_rotation, a_connection_closes_after_its_key_has_gone)
{
    CCBUF_NEEDS_SIMULATOR();
    CCBUF_NEEDS_PEER_QUEUES();
    entity &a = add_party(m_key.variables()), &b = add_party(m_key.variables());
    entity &c      = add_party(m_key.variables());
    endpoint &aged = establish(a, b);
    unsigned one   = count_descriptors();

    m_key.replace(NEW);
    establish(a, c);
    unsigned cost = count_descriptors() - one;

    establish(c, b);
    ASSERT_GT(cost, 0U);
    aged.destroy();
    wait_until([&] { return count_descriptors() == (one + cost); });
    check_traffic(a.connect(b), b, KIB);
}

TEST_P(test_seal_rotation, a_peer_hears_goodbye_after_the_key_has_gone)
{
    entity &a = add_party(m_key.variables()), &b = add_party(m_key.variables());
    entity &c    = add_party(m_key.variables());
    endpoint &ep = establish(a, b);
    operation op = operation::am(method::SHORT, {a.alloc(memory::PRIVATE, 8)});

    m_key.replace(NEW);
    establish(a, c);
    establish(c, b).destroy();
    log_catcher::catch_info();
    b.close_iface();
    settle();

    EXPECT_TRUE(ep.errors.empty());
    EXPECT_EQ(UCS_ERR_CONNECTION_RESET, attempt(ep, op).status());
    m_log.expect("has closed its iface");
}

TEST_P(test_seal_rotation, a_file_that_goes_bad_leaves_the_keys_in_force)
{
    m_other_key.replace(OLD);
    entity &server = add_party(m_key.variables());
    auto client    = [&]() -> entity    &{
        return add_party(m_other_key.variables());
    };

    m_key.replace(NEW + NEW.substr(9));
    check_traffic(client().connect(server), server, KIB);
    m_log.expect("line 2 is too short.*stay in force");

    /* It is said once, and the good line of the bad file counts for nothing */
    m_other_key.replace(NEW);
    entity &early = client();

    expect_no_connection(early, server, "another job key");
    m_key.replace(NEW);
    check_traffic(early.connect(server), server, KIB);
}

CCBUF_INSTANTIATE_ON(test_seal_rotation, transport_variants());

} // namespace ccbuf
