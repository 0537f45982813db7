/* SPDX-License-Identifier: BSD-3-Clause */

/* Sealing as UCP meets it: making a worker, and the connection manager */

#include "relay.h"

#include <common/sealing.h>
#include <common/test.h>
#include <sched.h>
#include <common/request.h>

#include <algorithm>
#include <cstring>
#include <optional>

namespace ccbuf {

class test_seal_ucp : public test {
protected:
    static constexpr ucp_request_param_t NO_PARAMS = {};
    static constexpr std::string_view MARKER = "for the two ends' eyes only";

    struct party {
        ucp_context_h context;
        ucp_worker_h worker;
        ucp_ep_h ep;
    };

    void TearDown() override
    {
        if (m_listener != nullptr) {
            ucp_listener_destroy(m_listener);
        }

        release(m_client);
        release(m_server);
    }

    static void release(party &p)
    {
        if (p.worker != nullptr) {
            ucp_worker_destroy(p.worker);
        }
        if (p.context != nullptr) {
            ucp_cleanup(p.context);
        }
        p = {};
    }

    /* The recipe: one transport, and no tcp */
    static ucs_status_t open(party &p, const settings &variables)
    {
        scoped_environment recipe({{"UCX_TLS", GetParam().transport},
                                   {"UCX_SOCKADDR_TLS_PRIORITY", "tcp"}});
        scoped_environment environment(variables);
        ucp_worker_params_t worker_params = {};
        ucp_params_t params               = {};

        params.field_mask   = UCP_PARAM_FIELD_FEATURES;
        params.features     = UCP_FEATURE_TAG;
        ucs_status_t status = ucp_init(&params, nullptr, &p.context);

        return (status != UCS_OK) ?
                       status :
                       ucp_worker_create(p.context, &worker_params, &p.worker);
    }

    void progress()
    {
        m_relay->progress();
        if ((ucp_worker_progress(m_client.worker) +
             ucp_worker_progress(m_server.worker)) == 0) {
            sched_yield();
        }
    }

    void wait(ucs_status_ptr_t request, site at = site())
    {
        complete_request(request, [this] { progress(); }, at);
    }

    static void accept(ucp_conn_request_h request, void *arg)
    {
        auto *server           = static_cast<party *>(arg);
        ucp_ep_params_t params = {};

        params.field_mask   = UCP_EP_PARAM_FIELD_CONN_REQUEST;
        params.conn_request = request;
        EXPECT_EQ(UCS_OK, ucp_ep_create(server->worker, &params, &server->ep));
    }

    void connect(const settings &variables)
    {
        const sockaddr_in any_port   = loopback_address();
        ucp_listener_params_t listen = {};
        ucp_listener_attr_t attr     = {};
        ucp_ep_params_t params       = {};

        require_ok(open(m_server, variables));
        require_ok(open(m_client, variables));

        listen.field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR |
                            UCP_LISTENER_PARAM_FIELD_CONN_HANDLER;
        listen.sockaddr     = {reinterpret_cast<const sockaddr *>(&any_port),
                               sizeof(any_port)};
        listen.conn_handler = {accept, &m_server};
        require_ok(ucp_listener_create(m_server.worker, &listen, &m_listener));
        attr.field_mask = UCP_LISTENER_ATTR_FIELD_SOCKADDR;
        require_ok(ucp_listener_query(m_listener, &attr));
        m_relay.emplace(*reinterpret_cast<sockaddr_in *>(&attr.sockaddr));

        params.field_mask = UCP_EP_PARAM_FIELD_FLAGS |
                            UCP_EP_PARAM_FIELD_SOCK_ADDR;
        params.flags    = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER;
        params.sockaddr = {reinterpret_cast<const sockaddr *>(
                                   &m_relay->address()),
                           sizeof(sockaddr_in)};
        require_ok(ucp_ep_create(m_client.worker, &params, &m_client.ep));
    }

    /* Both ways, from eager to rendezvous; returns the bytes. The first is sent
     * before the connection is up. */
    size_t exchange()
    {
        size_t total = 0;

        for (size_t size : {size_t{64}, 2 * KIB, 20 * KIB, MIB + 3}) {
            for (auto [from, to] : {std::pair(&m_client, &m_server),
                                    std::pair(&m_server, &m_client)}) {
                m_sent = m_random.make_bytes(size);
                m_received.assign(size, 0);
                for (size_t i = 0; (i + MARKER.size()) <= size; i += 64) {
                    std::copy(MARKER.begin(), MARKER.end(), &m_sent[i]);
                }

                void *receive = ucp_tag_recv_nbx(to->worker, m_received.data(),
                                                 size, size, UINT64_MAX,
                                                 &NO_PARAMS);

                wait(ucp_tag_send_nbx(from->ep, m_sent.data(), size, size,
                                      &NO_PARAMS));
                wait(receive);
                EXPECT_TRUE(same_bytes(m_sent, m_received));
                total += size;
            }
        }

        return total;
    }

    void disconnect()
    {
        void *client = ucp_ep_close_nbx(m_client.ep, &NO_PARAMS);
        void *server = ucp_ep_close_nbx(m_server.ep, &NO_PARAMS);

        wait(client);
        wait(server);
    }

    static bool has_nic_lane(const party &p)
    {
        ucp_transport_entry_t lanes[16] = {};
        ucp_ep_attr_t attr              = {};

        attr.field_mask = UCP_EP_ATTR_FIELD_TRANSPORTS;
        attr.transports = {lanes, std::size(lanes), sizeof(lanes[0])};
        require_ok(ucp_ep_query(p.ep, &attr));
        return std::any_of(lanes, lanes + attr.transports.num_entries,
                           [](const ucp_transport_entry_t &lane) {
                               return (GetParam().transport ==
                                       lane.transport_name) &&
                                      (strchr(lane.device_name, ':') !=
                                       nullptr);
                           });
    }

    void check_client_and_server(const std::string &cipher)
    {
        const simnic_counters_t before = nic::counters();

        connect(m_key.variables(cipher));
        const size_t total            = exchange();
        const simnic_counters_t after = nic::counters();

        EXPECT_TRUE(has_nic_lane(m_client));
        EXPECT_TRUE(has_nic_lane(m_server));
        EXPECT_GE(after.bytes - before.bytes, total);
        if (GetParam().has_peer_queues()) {
            EXPECT_GE(after.write_bytes + after.read_bytes,
                      before.write_bytes + before.read_bytes + total);
            EXPECT_GT(after.rdma_writes, before.rdma_writes);
        }

        /* The relay's bytes arrive twice, and there are no others */
        EXPECT_EQ(2 * (m_relay->recorded[0] + m_relay->recorded[1]).size(),
                  tcp_bytes_received());
        disconnect();
        for (const std::string &stream : m_relay->recorded) {
            EXPECT_FALSE(stream.empty());
            EXPECT_EQ(std::string::npos, stream.find(MARKER));
        }
    }

    key_file m_key{key_line(0)};
    party m_client            = {};
    party m_server            = {};
    ucp_listener_h m_listener = nullptr;
    std::optional<relay> m_relay;
    bytes m_sent, m_received;
};

TEST_P(test_seal_ucp, no_usable_key_means_no_worker)
{
    const struct {
        std::string mode, path, words;
    } cases[] = {{"on", "", "SEAL=on needs a key"},
                 {"on", m_key.path(), "too short"},
                 {"auto", m_key.path(), "too short"},
                 {"auto", "no-such-key", "'no-such-key'.*No such file"},
                 {"auto", ".", "not a regular file"}};

    m_key.replace(key_line(0).substr(2));
    m_log.allow("uct_iface_open");
    for (const auto &[mode, path, words] : cases) {
        EXPECT_EQ(UCS_ERR_INVALID_PARAM,
                  open(m_client, {{"UCX_CCBUF_SEAL", mode},
                                  {"UCX_CCBUF_KEY_FILE", path}}));
        m_log.expect(words);
        release(m_client);
    }
}

TEST_P(test_seal_ucp, without_the_module_nothing_falls_back)
{
    if (in_fresh_process({{"UCX_MODULES", "^ccbuf"}})) {
        EXPECT_EQ(UCS_ERR_NO_DEVICE, open(m_client, m_key.variables()));
        m_log.expect(GetParam().transport + ".* not available");
        m_log.allow("no usable transports");
    }
}

TEST_P(test_seal_ucp, client_and_server_with_aes256gcm)
{
    CCBUF_NEEDS_SIMULATOR();
    check_client_and_server("aes256gcm");
}

TEST_P(test_seal_ucp, client_and_server_with_aegis128l)
{
    CCBUF_NEEDS_SIMULATOR();
    CCBUF_SKIP_UNLESS(has_cipher("aegis128l"), "needs libsodium");
    check_client_and_server("aegis128l");
}

/* So the count of bytes on sockets would show a lane that bypassed the relay */
TEST_P(test_seal_ucp, data_over_tcp_is_counted)
{
    connect({{"UCX_TLS", "tcp"}, {"UCX_NET_DEVICES", "lo"}});
    size_t total = exchange();

    EXPECT_GE(tcp_bytes_received(), total);
    disconnect();
}

CCBUF_INSTANTIATE_ON(test_seal_ucp, transport_variants());

} // namespace ccbuf
