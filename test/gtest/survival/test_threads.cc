/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Eight threads on one UCP context. When sealed, a nonce that two of them both
 * took would fail the peer's check of the next frame, and so the transfer.
 */

#include <common/test.h>
#include <sched.h>
#include <common/request.h>

#include <atomic>

namespace ccbuf {

class test_threads : public test {
protected:
    static constexpr unsigned THREADS = 8;

    void check_one_worker_then_one_each()
    {
        ucp_params_t params = {};
        ucp_config_t *config;

        params.field_mask = UCP_PARAM_FIELD_FEATURES |
                            UCP_PARAM_FIELD_MT_WORKERS_SHARED;
        params.features          = UCP_FEATURE_TAG;
        params.mt_workers_shared = 1;
        require_ok(ucp_config_read(nullptr, nullptr, &config));
        require_ok(
                ucp_config_modify(config, "TLS", GetParam().transport.c_str()));
        ucs_status_t status = ucp_init(&params, config, &m_context);
        ucp_config_release(config);
        require_ok(status);

        ucp_worker_h shared = create_worker(UCS_THREAD_MODE_MULTI);
        std::vector<ucp_worker_h> workers(THREADS, shared);
        pass_round_a_ring(workers);
        ucp_worker_destroy(shared);

        run_threads(THREADS, [&](unsigned self) {
            workers[self] = create_worker(UCS_THREAD_MODE_SERIALIZED);
        });
        pass_round_a_ring(workers);
        run_threads(THREADS,
                    [&](unsigned self) { ucp_worker_destroy(workers[self]); });
        ucp_cleanup(m_context);
    }

private:
    ucp_worker_h create_worker(ucs_thread_mode_t mode) const
    {
        ucp_worker_params_t params = {};
        ucp_worker_h worker;

        params.field_mask  = UCP_WORKER_PARAM_FIELD_THREAD_MODE;
        params.thread_mode = mode;
        require_ok(ucp_worker_create(m_context, &params, &worker));
        return worker;
    }

    static ucp_ep_h connect(ucp_worker_h from, ucp_worker_h to)
    {
        ucp_ep_params_t params = {};
        ucp_worker_attr_t attr = {};
        ucp_ep_h ep;

        attr.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS;
        require_ok(ucp_worker_query(to, &attr));
        params.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS;
        params.address    = attr.address;
        require_ok(ucp_ep_create(from, &params, &ep));
        ucp_worker_release_address(to, attr.address);
        return ep;
    }

    static void wait_until(ucp_worker_h worker, const condition &done)
    {
        poll_until([&] {
            if (ucp_worker_progress(worker) == 0) {
                sched_yield();
            }
            return done();
        });
    }

    static void wait(ucp_worker_h worker, ucs_status_ptr_t request)
    {
        require_ok(finish_request(request, [&](const condition &done) {
            wait_until(worker, done);
        }));
    }

    /* Each thread sends to the next one, which knows from the seed what */
    static void pass_round_a_ring(const std::vector<ucp_worker_h> &workers)
    {
        const ucp_request_param_t params = {};
        std::atomic<unsigned> finished   = 0;
        std::vector<ucp_ep_h> eps(THREADS);

        for (unsigned i = 0; i < THREADS; ++i) {
            eps[i] = connect(workers[i], workers[(i + 1) % THREADS]);
        }

        run_threads(THREADS, [&](unsigned self) {
            const unsigned sender = (self + THREADS - 1) % THREADS;
            random_source own(run_seed() + self), theirs(run_seed() + sender);
            ucp_worker_h worker = workers[self];

            for (unsigned round = 0; round < 24; ++round) {
                const size_t length = 1 + (size_t(40) << (round % 12));
                bytes data          = own.make_bytes(length), received(length);
                void *send = ucp_tag_send_nbx(eps[self], data.data(), length,
                                              self, &params);

                wait(worker, ucp_tag_recv_nbx(worker, received.data(), length,
                                              sender, UINT64_MAX, &params));
                wait(worker, send);
                EXPECT_TRUE(same_bytes(theirs.make_bytes(length), received));
            }

            wait(worker, ucp_ep_close_nbx(eps[self], &params));
            ++finished;
            wait_until(worker, [&] { return finished == THREADS; });
        });
    }

    ucp_context_h m_context = nullptr;
};

TEST_P(test_threads, share_a_worker_and_then_have_one_each)
{
    check_one_worker_then_one_each();
}

CCBUF_INSTANTIATE_ON(test_threads, mode_variants());

} // namespace ccbuf
