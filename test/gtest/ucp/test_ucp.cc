/* SPDX-License-Identifier: BSD-3-Clause */

/* Each of UCP's APIs, over the module alone */

#include "ucp_test.h"

#include <common/request.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <utility>

namespace ccbuf {

class test_ucp : public ucp_test {
protected:
    using mover = std::function<void(uint8_t *local, const region &remote,
                                     size_t length)>;

    /* `move` must bring each size from the sender's memory to the receiver's */
    void check_each_size_and_route(const mover &move)
    {
        for_each_route([&](const region &local, const region &remote) {
            for (size_t length : sizes()) {
                m_random.fill(local.data, length);
                bytes data(local.data, local.data + length);

                move(local.data, remote, length);
                EXPECT_TRUE(same_bytes(data, remote.data, length));
            }
        });
    }

    void *send_tag(const void *data, size_t length, ucp_tag_t tag = 1) const
    {
        return ucp_tag_send_nbx(m_sender.ep, data, length, tag, &NO_PARAMS);
    }

    void *receive_tag(void *data, size_t length, ucp_tag_t tag = 1) const
    {
        return ucp_tag_recv_nbx(m_receiver.worker, data, length, tag,
                                UINT64_MAX, &NO_PARAMS);
    }

    void *put(const void *data, const region &remote, size_t length) const
    {
        return ucp_put_nbx(m_sender.ep, data, length,
                           reinterpret_cast<uintptr_t>(remote.data),
                           remote.rkey, &NO_PARAMS);
    }

    template <typename T> void check_atomics(const region &remote)
    {
        T *word = reinterpret_cast<T *>(remote.data);
        T old = m_random.next(), value = m_random.next(),
          swapped                                   = m_random.next();
        const std::pair<ucp_atomic_op_t, T> cases[] = {
                {UCP_ATOMIC_OP_ADD, old + value},
                {UCP_ATOMIC_OP_AND, old & value},
                {UCP_ATOMIC_OP_OR, old | value},
                {UCP_ATOMIC_OP_XOR, old ^ value},
                {UCP_ATOMIC_OP_SWAP, value},
                {UCP_ATOMIC_OP_CSWAP, swapped}};

        for (auto [opcode, expected] : cases) {
            ucp_request_param_t params = {};
            T reply                    = swapped;

            params.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE |
                                  UCP_OP_ATTR_FIELD_REPLY_BUFFER;
            params.datatype     = ucp_dt_make_contig(sizeof(T));
            params.reply_buffer = &reply;
            *word               = old;
            wait(ucp_atomic_op_nbx(m_sender.ep, opcode,
                                   (opcode == UCP_ATOMIC_OP_CSWAP) ? &old :
                                                                     &value,
                                   1, reinterpret_cast<uintptr_t>(word),
                                   remote.rkey, &params));
            EXPECT_EQ(old, reply) << "opcode " << opcode;
            EXPECT_EQ(expected, *word) << "opcode " << opcode;
        }
    }

    /* Each worker runs only when its descriptor has woken it */
    void wait_asleep(void *request) const
    {
        const ucp_worker_h workers[] = {m_sender.worker, m_receiver.worker};
        bool asleep[]                = {false, false};

        poll_until([&] {
            for (int i = 0; i < 2; ++i) {
                int fd;

                require_ok(ucp_worker_get_efd(workers[i], &fd));
                if (!asleep[i] || is_readable(fd)) {
                    asleep[i] = (ucp_worker_progress(workers[i]) == 0) &&
                                (ucp_worker_arm(workers[i]) == UCS_OK);
                }
            }
            return !UCS_PTR_IS_PTR(request) ||
                   (ucp_request_check_status(request) != UCS_INPROGRESS);
        });
        wait(request);
    }
};

/* Only a rendezvous waits for its receive. The sizes fit the simulated port's
 * speed and this copy rate, which would otherwise be measured. */
TEST_P(test_ucp, thresholds_follow_the_costs)
{
    CCBUF_NEEDS_SIMULATOR();
    scoped_environment rate(settings{{"UCX_CCBUF_COPY_BW", "10GBps"}});

    open(UCP_FEATURE_TAG);
    for (size_t length : {4 * KIB, 48 * KIB}) {
        bytes data = m_random.make_bytes(length), received(length);
        ucp_tag_recv_info_t info;
        void *send = send_tag(data.data(), length);

        poll_until([&] {
            progress();
            return ucp_tag_probe_nb(m_receiver.worker, 1, UINT64_MAX, 0,
                                    &info) != nullptr;
        });
        auto is_waiting = [&] {
            return UCS_PTR_IS_PTR(send) &&
                   (ucp_request_check_status(send) == UCS_INPROGRESS);
        };

        if ((length > 4 * KIB) && GetParam().has_reads()) {
            for (int i = 0; i < 8; ++i) {
                flush(m_sender);
            }
            EXPECT_TRUE(is_waiting());
        } else {
            poll_until([&] {
                progress();
                return !is_waiting();
            });
        }

        wait(receive_tag(received.data(), length));
        wait(send);
        EXPECT_TRUE(same_bytes(data, received));
    }
}

TEST_P(test_ucp, tag_expected_and_unexpected)
{
    open(UCP_FEATURE_TAG | UCP_FEATURE_RMA);
    check_each_size_and_route(
            [&](uint8_t *local, const region &remote, size_t length) {
                void *receive = receive_tag(remote.data, length);

                wait(send_tag(local, length));
                wait(receive);
            });
    check_each_size_and_route(
            [&](uint8_t *local, const region &remote, size_t length) {
                void *send = send_tag(local, length);
                ucp_tag_recv_info_t info;

                poll_until([&] {
                    progress();
                    return ucp_tag_probe_nb(m_receiver.worker, 1, UINT64_MAX, 0,
                                            &info) != nullptr;
                });
                wait(receive_tag(remote.data, length));
                wait(send);
            });
}

TEST_P(test_ucp, a_flood_of_tags_keeps_its_order)
{
    std::vector<bytes> messages(GetParam().rounds(1000));
    std::vector<void *> sends;

    open(UCP_FEATURE_TAG);
    for (bytes &data : messages) {
        data = m_random.make_bytes(
                m_random.below((64 * KIB) >> m_random.below(12)));
        sends.push_back(send_tag(data.data(), data.size()));
    }

    for (size_t i = 0; i < messages.size(); ++i) {
        bytes received(messages[i].size());

        wait(receive_tag(received.data(), received.size()));
        wait(sends[i]);
        EXPECT_TRUE(same_bytes(messages[i], received));
    }
}

TEST_P(test_ucp, active_messages)
{
    struct arrival {
        ucp_worker_h worker;
        uint8_t *destination;
        void *request;
        bool seen;
    } state                        = {};
    ucp_am_handler_param_t handler = {};

    open(UCP_FEATURE_AM | UCP_FEATURE_RMA);
    handler.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID |
                         UCP_AM_HANDLER_PARAM_FIELD_CB |
                         UCP_AM_HANDLER_PARAM_FIELD_ARG;
    handler.arg = &state;
    handler.cb  = [](void *arg, const void *, size_t, void *data, size_t length,
                    const ucp_am_recv_param_t *param) {
        auto *self = static_cast<arrival *>(arg);

        self->seen = true;
        if ((param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) == 0) {
            std::copy_n(static_cast<uint8_t *>(data), length,
                         self->destination);
            return UCS_OK;
        }

        self->request = ucp_am_recv_data_nbx(self->worker, data,
                                              self->destination, length,
                                              &NO_PARAMS);
        return UCS_INPROGRESS;
    };
    require_ok(ucp_worker_set_am_recv_handler(m_receiver.worker, &handler));

    check_each_size_and_route(
            [&](uint8_t *local, const region &remote, size_t length) {
                state = {m_receiver.worker, remote.data, nullptr, false};
                wait(ucp_am_send_nbx(m_sender.ep, 0, nullptr, 0, local, length,
                                     &NO_PARAMS));
                poll_until([&] {
                    progress();
                    return state.seen;
                });
                wait(state.request);
            });
}

TEST_P(test_ucp, stream)
{
    ucp_request_param_t params = {};

    params.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
    params.flags        = UCP_STREAM_RECV_FLAG_WAITALL;

    open(UCP_FEATURE_STREAM | UCP_FEATURE_RMA);
    check_each_size_and_route([&](uint8_t *local, const region &remote,
                                  size_t length) {
        size_t received;

        if (length > 0) {
            wait(ucp_stream_send_nbx(m_sender.ep, local, length, &NO_PARAMS));
            wait(ucp_stream_recv_nbx(m_receiver.ep, remote.data, length,
                                     &received, &params));
        }
    });
}

TEST_P(test_ucp, put_fence_get)
{
    std::atomic<bool> finished(false);
    auto move = [&](uint8_t *local, const region &remote, size_t length) {
        bytes fetched(length);
        void *request = put(local, remote, length);

        require_ok(ucp_worker_fence(m_sender.worker));
        wait(ucp_get_nbx(m_sender.ep, fetched.data(), length,
                         reinterpret_cast<uintptr_t>(remote.data), remote.rkey,
                         &NO_PARAMS));
        wait(request);
        EXPECT_TRUE(same_bytes(fetched, local, length));
    };

    /* UCP blocks inside a fence, so the target needs a thread of its own */
    open(UCP_FEATURE_RMA, UCS_THREAD_MODE_MULTI);
    run_threads(2, [&](unsigned self) {
        if (self == 0) {
            check_each_size_and_route(move);
            finished = true;
            return;
        }

        poll_until([&] {
            ucp_worker_progress(m_receiver.worker);
            sched_yield();
            return finished.load();
        });
    });
}

TEST_P(test_ucp, atomics)
{
    open(UCP_FEATURE_AMO32 | UCP_FEATURE_AMO64);
    for_each_route([&](const region &, const region &remote) {
        check_atomics<uint32_t>(remote);
        check_atomics<uint64_t>(remote);
    });
}

TEST_P(test_ucp, wake_up)
{
    open(UCP_FEATURE_TAG | UCP_FEATURE_RMA | UCP_FEATURE_WAKEUP);
    check_each_size_and_route(
            [&](uint8_t *local, const region &remote, size_t length) {
                wait_asleep(put(local, remote, length));
                wait_asleep(ucp_ep_flush_nbx(m_sender.ep, &NO_PARAMS));
            });
    check_each_size_and_route(
            [&](uint8_t *local, const region &remote, size_t length) {
                void *send = send_tag(local, length);

                wait_asleep(receive_tag(remote.data, length));
                wait_asleep(send);
            });
}

/* A worker with no endpoint does not poll the iface. It arms it inside a
 * progress call, and goes to sleep even if that was refused. */
TEST_P(test_ucp, a_worker_without_endpoints_wakes_after_puts)
{
    bytes data = m_random.make_bytes(64), there(data.size());
    bytes received(data.size());
    int fd;

    open(UCP_FEATURE_TAG | UCP_FEATURE_RMA | UCP_FEATURE_WAKEUP);
    region remote       = map(m_receiver, there.data(), there.size());
    auto put_while_away = [&] {
        for (void *request : {put(data.data(), remote, data.size()),
                              ucp_ep_flush_nbx(m_sender.ep, &NO_PARAMS)}) {
            complete_request(
                    request, [&] { ucp_worker_progress(m_sender.worker); },
                    site());
        }
    };
    auto falls_asleep = [&] {
        return (ucp_worker_progress(m_receiver.worker) == 0) &&
               (ucp_worker_arm(m_receiver.worker) == UCS_OK);
    };

    wait(ucp_ep_close_nbx(std::exchange(m_receiver.ep, nullptr), &NO_PARAMS));
    require_ok(ucp_worker_get_efd(m_receiver.worker, &fd));
    void *receive = receive_tag(received.data(), received.size());

    poll_until(falls_asleep);
    put_while_away();
    poll_until([&] { return is_readable(fd); });

    /* Each progress call now follows work of our thread's */
    bool is_asleep = false;
    for (int i = 0; (i < 8) && !is_asleep; ++i) {
        put_while_away();
        is_asleep = falls_asleep();
    }

    void *send = send_tag(data.data(), data.size());

    poll_until([&] {
        ucp_worker_progress(m_sender.worker);
        if (!is_asleep || is_readable(fd)) {
            is_asleep = falls_asleep();
        }
        return ucp_request_check_status(receive) != UCS_INPROGRESS;
    });
    wait(receive);
    wait(send);
    EXPECT_TRUE(same_bytes(data, received));
    unmap(remote);
}

TEST_P(test_ucp, threads_share_a_worker)
{
    open(UCP_FEATURE_TAG, UCS_THREAD_MODE_MULTI);
    run_threads(4, [&](unsigned self) {
        random_source random(run_seed() + self);

        for (unsigned round = 0; round < GetParam().rounds(3); ++round) {
            for (size_t length : sizes()) {
                bytes data = random.make_bytes(length), received(length);
                void *send = send_tag(data.data(), length, self);

                wait(receive_tag(received.data(), length, self));
                wait(send);
                EXPECT_TRUE(same_bytes(data, received));
            }
        }
    });
}

/* A send without a handle leaves its range in UCP's registration cache */
TEST_P(test_ucp, freed_memory_is_reused_under_the_registration_cache)
{
    open(UCP_FEATURE_TAG | UCP_FEATURE_RMA);
    region anchor = map(m_sender, nullptr, KIB);

    for (unsigned round = 0; round < 2 * GetParam().rounds(6); ++round) {
        size_t length = (64 * KIB) + m_random.below(MIB);
        region first  = map(m_sender, nullptr, length);
        region second = map(m_receiver, nullptr, length);
        bool forth    = (round % 2) == 0;
        bytes data    = m_random.make_bytes(length);

        /* Every other round, each context meets the other one's allocation */
        memcpy((forth ? first : second).data, data.data(), length);
        void *receive = receive_tag((forth ? second : first).data, length);
        wait(send_tag((forth ? first : second).data, length));
        wait(receive);
        EXPECT_TRUE(same_bytes(data, (forth ? second : first).data, length));

        m_random.fill(data.data(), length);
        wait(put(data.data(), second, length));
        flush(m_sender);
        EXPECT_TRUE(same_bytes(data, second.data, length));
        unmap(first);
        unmap(second);
    }

    unmap(anchor);
}

/* On an ordinary NIC a slab may be heap memory that the program had registered
 * and has freed. Free pages of a slab stand in for that here. */
TEST_P(test_ucp, an_allocation_drops_what_the_cache_holds_for_its_range)
{
    CCBUF_NEEDS_OPEN_MODE();
    open(UCP_FEATURE_RMA);
    ucp_mem_map_params_t params = {};
    ucp_mem_h stale;

    region anchor = map(m_receiver, nullptr, KIB);
    region first  = map(m_receiver, nullptr, KIB);
    unmap(first);

    params.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                        UCP_MEM_MAP_PARAM_FIELD_LENGTH;
    params.address = first.data;
    params.length  = first.length;
    require_ok(ucp_mem_map(m_receiver.context, &params, &stale));
    require_ok(ucp_mem_unmap(m_receiver.context, stale));

    /* UCP would free the cached handle in place of the allocation's own */
    for (int round = 0; round < 2; ++round) {
        region again = map(m_receiver, nullptr, KIB);
        bytes data   = m_random.make_bytes(KIB);

        EXPECT_EQ(first.data, again.data);
        wait(put(data.data(), again, KIB));
        flush(m_sender);
        EXPECT_TRUE(same_bytes(data, again.data, KIB));
        unmap(again);
    }

    unmap(anchor);
}

CCBUF_INSTANTIATE(test_ucp);

class test_ucp_choice : public test_ucp {
protected:
    /* With both transports enabled, in a job of this many endpoints */
    void check_choice(const std::string &num_eps, const std::string &expected)
    {
        ucp_transport_entry_t lanes[16] = {};
        ucp_ep_attr_t attr              = {};
        bytes data = m_random.make_bytes(LARGEST), received(LARGEST);

        CCBUF_NEEDS_UD();
        m_config = {{"TLS", "rc_ccbuf,ud_ccbuf"}, {"NUM_EPS", num_eps}};
        open(UCP_FEATURE_TAG | UCP_FEATURE_RMA | UCP_FEATURE_AMO64);

        void *receive = receive_tag(received.data(), LARGEST);
        wait(send_tag(data.data(), LARGEST));
        wait(receive);
        EXPECT_TRUE(same_bytes(data, received));

        attr.field_mask = UCP_EP_ATTR_FIELD_TRANSPORTS;
        attr.transports = {lanes, std::size(lanes), sizeof(lanes[0])};
        require_ok(ucp_ep_query(m_sender.ep, &attr));
        ASSERT_GT(attr.transports.num_entries, 0U);
        for (unsigned i = 0; i < attr.transports.num_entries; ++i) {
            EXPECT_EQ(expected, lanes[i].transport_name) << "lane " << i;
        }
    }
};

TEST_P(test_ucp_choice, a_small_job_takes_rc)
{
    check_choice("4", "rc_ccbuf");
}

TEST_P(test_ucp_choice, a_large_job_takes_ud)
{
    check_choice("10000", "ud_ccbuf");
}

CCBUF_INSTANTIATE_ON(test_ucp_choice,
                     std::vector{transport_variants().front()});

} // namespace ccbuf
