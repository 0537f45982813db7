/* SPDX-License-Identifier: BSD-3-Clause */

/* UCP's peer error mode: keepalive, a killed peer, invalidation, zero copy */

#include "conditions.h"

#include <common/request.h>
#include <ucp/ucp_test.h>
#include <uct/domain.h>
#include <unistd.h>

#include <deque>

namespace ccbuf {

class test_peer_mode : public ucp_test {
protected:
    static constexpr size_t LENGTH = 300 * KIB;

    struct watched_ep {
        ucp_ep_h handle;
        unsigned errors;
    };

    /* Its buffer is out of the CPU's reach from its completion on */
    struct request {
        bytes buffer         = bytes(LENGTH);
        unsigned completions = 0;
        ucs_status_t status  = UCS_INPROGRESS;
        std::optional<no_cpu_access> guard;
    };

    void SetUp() override
    {
        ucp_test::SetUp();
        log_catcher::catch_info();
        m_config = {{"KEEPALIVE_INTERVAL", "50ms"}, {"RNDV_THRESH", "64k"}};
    }

    static bytes address_of(const peer &p)
    {
        ucp_worker_attr_t attr = {};

        attr.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS;
        require_ok(ucp_worker_query(p.worker, &attr));
        const auto *start = reinterpret_cast<const uint8_t *>(attr.address);
        bytes address(start, start + attr.address_length);
        ucp_worker_release_address(p.worker, attr.address);
        return address;
    }

    watched_ep &connect(const peer &from, const bytes &address)
    {
        watched_ep &ep         = m_endpoints.emplace_back();
        ucp_ep_params_t params = {};

        params.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                            UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                            UCP_EP_PARAM_FIELD_ERR_HANDLER;
        params.address = reinterpret_cast<const ucp_address_t *>(
                address.data());
        params.err_mode        = UCP_ERR_HANDLING_MODE_PEER;
        params.err_handler.arg = &ep;
        params.err_handler.cb  = [](void *arg, ucp_ep_h, ucs_status_t) {
            ++static_cast<watched_ep *>(arg)->errors;
        };
        require_ok(ucp_ep_create(from.worker, &params, &ep.handle));
        return ep;
    }

    void abandon(const watched_ep &ep) const
    {
        ucp_request_param_t params = {};

        params.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
        params.flags        = UCP_EP_CLOSE_FLAG_FORCE;
        outcome(ucp_ep_close_nbx(ep.handle, &params));
    }

    void wait_until(const condition &done, site at = site()) const
    {
        poll_until(
                [&] {
                    progress();
                    return done();
                },
                at);
    }

    void progress_for(double seconds) const
    {
        const double end = now() + seconds;

        wait_until([&] { return now() >= end; });
    }

    ucs_status_t outcome(ucs_status_ptr_t pointer) const
    {
        return finish_request(pointer,
                              [&](const condition &done) { wait_until(done); });
    }

    template <typename call> request &start(call begin)
    {
        request &r                 = m_requests.emplace_back();
        ucp_request_param_t params = {};

        params.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK |
                              UCP_OP_ATTR_FIELD_USER_DATA;
        params.user_data = &r;
        params.cb.send   = [](void *handle, ucs_status_t status, void *arg) {
            auto *self = static_cast<request *>(arg);

            ++self->completions;
            self->status = status;
            self->guard.emplace(span{self->buffer.data(), LENGTH});
            ucp_request_free(handle);
        };

        EXPECT_TRUE(UCS_PTR_IS_PTR(begin(r.buffer.data(), &params)));
        return r;
    }

    void transfer(const watched_ep &ep, const void *from, void *to) const
    {
        void *send = ucp_tag_send_nbx(ep.handle, from, LENGTH, 0, &NO_PARAMS);

        wait(ucp_tag_recv_nbx(m_receiver.worker, to, LENGTH, 0, UINT64_MAX,
                              &NO_PARAMS));
        wait(send);
    }

    void check_works(const watched_ep &ep)
    {
        bytes data = m_random.make_bytes(LENGTH), received(LENGTH);

        transfer(ep, data.data(), received.data());
        EXPECT_TRUE(same_bytes(data, received));
        EXPECT_EQ(0U, ep.errors);
    }

    void be_the_victim()
    {
        const channel line = line_to_parent();
        bytes exposed(LENGTH);
        region r = map(m_receiver, exposed.data(), LENGTH);
        size_t size;
        void *key;

        require_ok(ucp_rkey_pack(r.context, r.memh, &key, &size));
        send_word(line, getpid());
        line.send(address_of(m_receiver));
        send_word(line, reinterpret_cast<uintptr_t>(r.data));
        line.send({static_cast<uint8_t *>(key),
                   static_cast<uint8_t *>(key) + size});
        for (;;) {
            progress();
        }
    }

    /* The peer is stopped first, so that none of these can end well */
    void keep_busy(ucp_ep_h ep, uint64_t remote, ucp_rkey_h key)
    {
        using params = const ucp_request_param_t *;

        for (int i = 0; i < 3; ++i) {
            start([&](void *buffer, params p) {
                return ucp_get_nbx(ep, buffer, LENGTH, remote, key, p);
            });
            start([&](void *buffer, params p) {
                return ucp_tag_send_nbx(ep, buffer, LENGTH, 1, p);
            });
            start([&](void *buffer, params p) {
                return ucp_tag_send_sync_nbx(ep, buffer, KIB, 1, p);
            });
        }

        start([&](void *, params p) { return ucp_ep_flush_nbx(ep, p); });
        progress_for(0.01);
    }

    void check_killed_peer(bool is_busy)
    {
        scoped_environment timeout(
                settings{{"UCX_" + GetParam().config_prefix() + "TIMEOUT",
                          GetParam().has_peer_queues() ? "50ms" : "2s"}});

        open(UCP_FEATURE_TAG | UCP_FEATURE_RMA);
        if (is_fresh_process()) {
            be_the_victim();
        }

        child victim;
        const auto pid        = static_cast<pid_t>(receive_word(victim.line()));
        watched_ep &doomed    = connect(m_sender, victim.line().receive());
        watched_ep &healthy   = connect(m_sender, address_of(m_receiver));
        const uint64_t remote = receive_word(victim.line());
        uint64_t word;
        ucp_rkey_h key;

        require_ok(ucp_ep_rkey_unpack(doomed.handle,
                                      victim.line().receive().data(), &key));
        wait(ucp_get_nbx(doomed.handle, &word, 8, remote, key, &NO_PARAMS));
        wait(ucp_tag_send_nbx(doomed.handle, &word, 8, 1, &NO_PARAMS));
        wait(ucp_ep_flush_nbx(doomed.handle, &NO_PARAMS));
        check_works(healthy);

        if (is_busy) {
            victim.stop();
            keep_busy(doomed.handle, remote, key);
        } else {
            progress_for(0.2); /* Keepalive must not fail a live peer */
        }

        EXPECT_EQ(0U, doomed.errors);
        victim.kill();
        check_works(healthy);
        wait_until([&] { return doomed.errors > 0; });
        for (const request &r : m_requests) {
            wait_until([&] { return r.completions > 0; });
        }

        progress_for(0.1);
        EXPECT_EQ(1U, doomed.errors);
        EXPECT_EQ(1U, log_tally::count("connection to " + process_name(pid) +
                                       " failed"));
        for (const request &r : m_requests) {
            EXPECT_EQ(1U, r.completions);
            EXPECT_TRUE(UCS_STATUS_IS_ERR(r.status));
        }

        ucp_rkey_destroy(key);
        abandon(doomed);
        check_works(healthy);
        wait(ucp_ep_close_nbx(healthy.handle, &NO_PARAMS));
    }

    /* The cases need a target whose CPU serves its memory, on any NIC */
    const scoped_environment m_unpinned{
            settings{{"UCX_CCBUF_MAX_PINNED", "0"}}};
    log_tally m_tally;
    std::deque<watched_ep> m_endpoints;
    std::deque<request> m_requests;
};

TEST_P(test_peer_mode, a_peer_is_killed_while_busy)
{
    check_killed_peer(true);
}

TEST_P(test_peer_mode, a_peer_is_killed_while_idle)
{
    check_killed_peer(false);
}

/* The receiver holds the key of a send that was given up and completed */
TEST_P(test_peer_mode, an_abandoned_send_cannot_be_read_any_more)
{
    m_config.emplace_back("RNDV_SCHEME", "get_zcopy");
    open(UCP_FEATURE_TAG);
    watched_ep &ep   = connect(m_sender, address_of(m_receiver));
    watched_ep &back = connect(m_receiver, address_of(m_sender));
    bytes received(LENGTH, 1);
    ucp_tag_recv_info_t info;

    check_works(ep);
    const request &send = start(
            [&](void *buffer, const ucp_request_param_t *p) {
                return ucp_tag_send_nbx(ep.handle, buffer, LENGTH, 1, p);
            });
    wait_until([&] {
        return ucp_tag_probe_nb(m_receiver.worker, 1, UINT64_MAX, 0, &info) !=
               nullptr;
    });

    abandon(ep);
    wait_until([&] { return send.completions > 0; });
    EXPECT_EQ(UCS_ERR_CANCELED, send.status);

    m_log.allow("key");
    EXPECT_NE(UCS_OK,
              outcome(ucp_tag_recv_nbx(m_receiver.worker, received.data(),
                                       LENGTH, 1, UINT64_MAX, &NO_PARAMS)));
    EXPECT_TRUE(same_bytes(bytes(LENGTH, 1), received));
    abandon(back);
}

TEST_P(test_peer_mode, shared_buffers_are_still_not_copied)
{
    CCBUF_NEEDS_DIRECT_RDMA();
    CCBUF_NEEDS_SHARED_TRACKING();
    open(UCP_FEATURE_TAG | UCP_FEATURE_RMA);
    watched_ep &ep = connect(m_sender, address_of(m_receiver));
    region from    = map(m_sender, nullptr, LENGTH);
    region to      = map(m_receiver, nullptr, LENGTH);
    bytes data     = span{from.data, LENGTH}.randomize(m_random);

    {
        no_cpu_access source({from.data, LENGTH}),
                destination({to.data, LENGTH});

        transfer(ep, from.data, to.data);
    }

    EXPECT_TRUE(same_bytes(data, to.data, LENGTH));
    wait(ucp_ep_close_nbx(ep.handle, &NO_PARAMS));
    unmap(from);
    unmap(to);
}

CCBUF_INSTANTIATE_ON(test_peer_mode, mode_variants());

} // namespace ccbuf
