/* SPDX-License-Identifier: BSD-3-Clause */

/* Put and get: every method and size on each of the four routes */

#include "uct_test.h"

#include <cstring>

namespace ccbuf {

class test_rma : public uct_pair_test {
protected:
    /* The bytes from the first span to the last, gaps included */
    static span extent(const span_list &spans)
    {
        const span &last = spans.back();

        return spans[0].sub(0, last.data + last.length - spans[0].data);
    }

    /* Many transfers in flight at once, one of each size */
    void
    sweep(bool is_put, method how, route r, size_t limit, size_t max_iov = 1)
    {
        SCOPED_TRACE(to_string(how) + ", " + to_string(r));
        std::vector<size_t> sizes = interesting_sizes(0, limit);
        span_list local           = alloc_each(initiator(), r.local, sizes);
        span_list remote          = alloc_each(target(), r.remote, sizes);
        const span_list &sources  = is_put ? local : remote;

        for (const span &source : sources) {
            m_random.fill(source.data, source.length);
        }
        bytes expected = extent(sources).read();

        for (size_t i = 0; i < sizes.size(); ++i) {
            span_list iov = split(local[i], 1 + m_random.below(max_iov));
            operation op  = is_put ? operation::put(how, iov, remote[i]) :
                                     operation::get(how, iov, remote[i]);

            /* The source is overwritten at the first moment that UCT allows */
            op.on_done = [source = sources[i]] {
                memset(source.data, 0xee, source.length);
            };
            post(ep(), op);
        }

        flush(ep());
        wait_all();
        EXPECT_TRUE(extent(is_put ? remote : local).holds(expected));
    }

    void sweep_puts(size_t largest)
    {
        const auto &cap = initiator().attr().cap.put;

        for (route r : ROUTES) {
            if (r.local == memory::PRIVATE) { /* These take no local handle */
                sweep(true, method::SHORT, r, cap.max_short);
                sweep(true, method::BCOPY, r, cap.max_bcopy);
            }
            sweep(true, method::ZCOPY, r, std::min(largest, cap.max_zcopy),
                  cap.max_iov);
        }
    }

    void sweep_gets(size_t largest)
    {
        const auto &cap = initiator().attr().cap.get;

        for (route r : ROUTES) {
            if (r.local == memory::PRIVATE) {
                sweep(false, method::SHORT, r, cap.max_short);
                sweep(false, method::BCOPY, r, cap.max_bcopy);
            }
            sweep(false, method::ZCOPY, r, std::min(largest, cap.max_zcopy),
                  cap.max_iov);
        }
    }

    static bytes gather(const span_list &iov)
    {
        bytes data;

        for (const span &piece : iov) {
            data.insert(data.end(), piece.data, piece.data + piece.length);
        }

        return data;
    }
};

class test_rma_smallest : public test_rma {
protected:
    static constexpr size_t EIGHT_CHUNKS = 32 * KIB;

    settings pair_settings() const override
    {
        return smallest_settings();
    }
};

TEST_P(test_rma, put_every_method_size_and_route)
{
    sweep_puts(SIZE_MAX);
}

TEST_P(test_rma, get_every_method_size_and_route)
{
    sweep_gets(SIZE_MAX);
}

TEST_P(test_rma_smallest, put_every_method_size_and_route)
{
    sweep_puts(EIGHT_CHUNKS);
}

TEST_P(test_rma_smallest, get_every_method_size_and_route)
{
    sweep_gets(EIGHT_CHUNKS);
}

TEST_P(test_rma, one_iov_may_mix_shared_and_private_memory)
{
    const auto &cap = initiator().attr().cap;

    for (memory kind : MEMORY_KINDS) {
        for (size_t length : {size_t(20), 5 * KIB, BULK_SIZE}) {
            SCOPED_TRACE(to_string(kind) + ", " + std::to_string(length));
            span remote   = target().alloc(kind, length);
            span_list iov = alloc_mixed(initiator(), length,
                                        std::min(cap.put.max_iov,
                                                 cap.get.max_iov));
            bytes data    = remote.randomize(m_random);

            run(ep(), operation::get(method::ZCOPY, iov, remote));
            EXPECT_TRUE(same_bytes(data, gather(iov)));

            remote.randomize(m_random);
            post(ep(), operation::put(method::ZCOPY, iov, remote));
            flush(ep());
            EXPECT_TRUE(remote.holds(data));
        }
    }
}

TEST_P(test_rma, an_empty_transfer_needs_no_buffer)
{
    for (memory kind : MEMORY_KINDS) {
        span remote = target().alloc(kind, 8);

        for (const span_list &iov : {span_list(), span_list(1)}) {
            run(ep(), operation::put(method::ZCOPY, iov, remote));
            run(ep(), operation::get(method::ZCOPY, iov, remote.sub(8, 0)));
        }
        flush(ep());
        EXPECT_TRUE(remote.holds(bytes(8)));
    }
}

TEST_P(test_rma, the_initiator_needs_local_rights_only)
{
    for (route r : ROUTES) {
        check_put_and_get(ep(),
                          initiator().alloc(r.local, BULK_SIZE, LOCAL_ACCESS),
                          target().alloc(r.remote, BULK_SIZE));
    }
}

TEST_P(test_rma, what_exceeds_a_limit_is_refused_at_once)
{
    const auto &cap          = initiator().attr().cap;
    const size_t size        = cap.put.max_short + cap.get.max_bcopy + 1;
    const std::string length = "length|size|bytes";
    span local               = initiator().alloc(memory::PRIVATE, size);

    local.randomize(m_random);
    for (memory kind : MEMORY_KINDS) {
        span remote = target().alloc(kind, size);
        auto put    = [&](method how, size_t count, size_t each) {
            return operation::put(how, span_list(count, local.sub(0, each)),
                                     remote);
        };
        auto get = [&](method how, size_t count, size_t each) {
            return operation::get(how, span_list(count, local.sub(0, each)),
                                  remote);
        };

        expect_invalid(ep(), put(method::SHORT, 1, cap.put.max_short + 1),
                       length);
        expect_invalid(ep(), get(method::BCOPY, 1, cap.get.max_bcopy + 1),
                       length);
        expect_invalid(ep(), put(method::ZCOPY, 2, (cap.put.max_zcopy / 2) + 1),
                       length);
        expect_invalid(ep(), get(method::ZCOPY, 2, (cap.get.max_zcopy / 2) + 1),
                       length);
        expect_invalid(ep(), put(method::ZCOPY, cap.put.max_iov + 1, 1), "iov");
        expect_invalid(ep(), get(method::ZCOPY, cap.get.max_iov + 1, 1), "iov");
        flush(ep());
        EXPECT_TRUE(remote.holds(bytes(size)));
    }
}

TEST_P(test_rma, shared_to_shared_makes_no_cpu_copy)
{
    CCBUF_NEEDS_SIMULATOR();
    CCBUF_NEEDS_DIRECT_RDMA();
    span source = initiator().alloc(memory::SHARED, MIB);
    span result = initiator().alloc(memory::SHARED, MIB);
    span remote = target().alloc(memory::SHARED, MIB);
    bytes data  = source.randomize(m_random);

    settle();
    simnic_counters_t before = nic::counters();
    {
        no_cpu_access first(source), second(remote), third(result);

        target().paused = true;
        post(ep(), operation::put(method::ZCOPY, {source}, remote));
        flush(ep());
        run(ep(), operation::get(method::ZCOPY, {result}, remote));
    }
    simnic_counters_t after = nic::counters();

    EXPECT_TRUE(result.holds(data));
    EXPECT_EQ(MIB, after.write_bytes - before.write_bytes);
    EXPECT_EQ(MIB + nic::has_relaxed_keys_only(),
              after.read_bytes - before.read_bytes);
}

TEST_P(test_rma, only_a_private_side_is_copied)
{
    CCBUF_NEEDS_SIMULATOR();
    CCBUF_NEEDS_DIRECT_RDMA();

    for (route r : {ROUTES[1], ROUTES[2]}) {
        SCOPED_TRACE(to_string(r));
        span local  = initiator().alloc(r.local, MIB);
        span remote = target().alloc(r.remote, MIB);
        span shared = (r.local == memory::SHARED) ? local : remote;
        bytes data  = local.randomize(m_random);
        {
            no_cpu_access untouched(shared);

            post(ep(), operation::put(method::ZCOPY, {local}, remote));
            flush(ep());
        }
        EXPECT_TRUE(remote.holds(data));

        data = remote.randomize(m_random);
        {
            no_cpu_access untouched(shared);

            run(ep(), operation::get(method::ZCOPY, {local}, remote));
        }
        EXPECT_TRUE(local.holds(data));
    }
}

CCBUF_INSTANTIATE(test_rma);
CCBUF_INSTANTIATE(test_rma_smallest);

} // namespace ccbuf
