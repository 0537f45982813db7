/* SPDX-License-Identifier: BSD-3-Clause */

/* Puts and gets with GPU memory on one side or both, by every route */

#include "fixture.h"

namespace ccbuf {

class test_gpu : public proto_test {
protected:
    /* More than one run of frames */
    static constexpr size_t LONG = UCT_CCBUF_MAX_GPU_RUN + 5003;

    enum place {
        PRIVATE,
        SHARED,
        GPU
    };

    struct transfer {
        bool is_put;
        place local, remote;
    };

    test_gpu()
    {
        m_config.chunks = 4;
        m_a             = &add_party();
        m_b             = &add_party();
    }

    static std::vector<transfer> transfers()
    {
        std::vector<transfer> all;

        for (bool is_put : {true, false}) {
            all.insert(all.end(), {{is_put, GPU, GPU},
                                   {is_put, GPU, PRIVATE},
                                   {is_put, GPU, SHARED},
                                   {is_put, PRIVATE, GPU},
                                   {is_put, SHARED, GPU}});
        }

        return all;
    }

    completion &start(uct_ep_h ep, const transfer &t, size_t length)
    {
        m_local  = &add(*m_a, t.local, length);
        m_remote = &add(*m_b, t.remote, length);
        m_source = (t.is_put ? m_local : m_remote)->data;
        return t.is_put ? put(ep, *m_local, *m_remote) :
                          get(ep, *m_local, *m_remote);
    }

    /* Each side that has a GPU makes at most one copy for each chunk's worth */
    void check(uct_ep_h ep, const transfer &t, size_t length)
    {
        size_t chunks   = (length - 1) / m_config.limits.chunk_size + 1;
        unsigned local  = m_a->stats().gpu_copies;
        unsigned remote = m_b->stats().gpu_copies;

        SCOPED_TRACE(testing::Message()
                     << (t.is_put ? "put " : "get ") << t.local << t.remote
                     << " " << length);
        EXPECT_EQ(UCS_OK, wait(start(ep, t, length)));
        flush(ep);
        EXPECT_TRUE(same_bytes(m_source, m_local->data));
        EXPECT_TRUE(same_bytes(m_source, m_remote->data));
        EXPECT_GE(chunks * (t.local == GPU), m_a->stats().gpu_copies - local);
        EXPECT_GE(chunks * (t.remote == GPU), m_b->stats().gpu_copies - remote);
    }

    void check_all(uct_ep_h ep)
    {
        size_t chunk = m_config.limits.chunk_size;

        for (const transfer &t : transfers()) {
            for (size_t length : {1ul, 3000ul, chunk, chunk + 1, LONG}) {
                check(ep, t, length);
            }
        }
    }

    /* It takes all of the target's chunks, and stops */
    party &add_stopped_client()
    {
        party &p = add_party();

        put(connect(p, *m_b), add_region(p, BULK), add_region(*m_b, BULK));
        p.is_stopped = true;
        settle();
        return p;
    }

    party *m_a, *m_b;
    region *m_local = nullptr, *m_remote = nullptr;
    bytes m_source;

private:
    region &add(party &p, place where, size_t length)
    {
        return (where == GPU) ? add_gpu_region(p, length) :
                                add_region(p, length, where == SHARED);
    }
};

TEST_P(test_gpu, a_chunk_takes_one_copy)
{
    check_all(connect(*m_a, *m_b));
}

TEST_P(test_gpu, so_it_does_without_a_lease)
{
    party &stopped = add_stopped_client();

    check_all(connect(*m_a, *m_b));
    stopped.is_stopped = false;
}

TEST_P(test_gpu, a_lease_may_come_in_mid_transfer)
{
    for (const transfer &t : transfers()) {
        party &stopped   = add_stopped_client();
        uct_ep_h ep      = connect(*m_a, *m_b);
        completion &comp = start(ep, t, 8 * BULK);

        for (size_t steps = m_random.below(8); steps > 0; --steps) {
            step();
        }

        stopped.is_stopped = false;
        EXPECT_EQ(UCS_OK, wait(comp));
        flush(ep);
        EXPECT_TRUE(same_bytes(m_source, m_local->data));
        EXPECT_TRUE(same_bytes(m_source, m_remote->data));
        pass_time(100);
    }
}

TEST_P(test_gpu, a_cancel_leaves_nothing_for_the_next_transfer)
{
    uct_ep_h other = connect(*m_a, *m_b);

    for (const transfer &t : transfers()) {
        for (unsigned steps = 0; steps < 8; ++steps) {
            uct_ep_h ep        = create_ep(*m_a, *m_b);
            completion &comp   = start(ep, t, BULK);
            completion &cancel = add_completion();

            for (unsigned i = 0; i < steps; ++i) {
                step();
            }

            if (ep_flush(ep, UCT_FLUSH_FLAG_CANCEL, &cancel) == UCS_OK) {
                cancel.count = 0;
            }

            wait(cancel);
            EXPECT_TRUE(comp.is_done());

            region &local = *m_local;
            bytes before  = local.data;

            /* What was posted still arrives */
            settle();
            check(other, t, 20000);
            EXPECT_TRUE(same_bytes(before, local.data));
            destroy_ep(ep);
        }
    }
}

TEST_P(test_gpu, a_key_that_has_ended_is_refused)
{
    for (bool is_put : {true, false}) {
        for (size_t length : {8ul, BULK}) {
            uct_ep_h ep    = connect(*m_a, *m_b);
            region &local  = add_gpu_region(*m_a, length);
            region &remote = add_gpu_region(*m_b, length);

            deregister(remote);
            EXPECT_EQ(UCS_ERR_CONNECTION_RESET,
                      wait(is_put ? put(ep, local, remote) :
                                    get(ep, local, remote)));
            take_error(*m_a, ep);
            settle();
            EXPECT_EQ(0u, m_b->stats().gpu_copies);
        }
    }
}

TEST_P(test_gpu, a_copy_that_fails_at_the_initiator_fails_the_link)
{
    for (const transfer &t : transfers()) {
        if (t.local == GPU) {
            uct_ep_h ep = connect(*m_a, *m_b);

            m_a->faults().failing_gpu_copy = m_a->stats().gpu_copies + 2;
            EXPECT_EQ(UCS_ERR_IO_ERROR, wait(start(ep, t, LONG)));
            EXPECT_EQ(UCS_ERR_IO_ERROR, take_error(*m_a, ep));
            m_log.expect("the copy to or from the GPU failed");
            node_fail_link(m_b->node, m_a->node);
            settle();
        }
    }
}

TEST_P(test_gpu, a_copy_that_fails_at_the_target_fails_the_endpoint)
{
    for (const transfer &t : transfers()) {
        if (t.remote == GPU) {
            uct_ep_h ep = connect(*m_a, *m_b);

            m_b->faults().failing_gpu_copy = m_b->stats().gpu_copies + 2;
            EXPECT_EQ(UCS_ERR_CONNECTION_RESET, wait(start(ep, t, LONG)));
            take_error(*m_a, ep);
            m_log.expect("refused .*: the copy to or from the GPU failed");
            settle();
        }
    }
}

CCBUF_ON_ALL_LINKS(test_gpu);

} // namespace ccbuf
