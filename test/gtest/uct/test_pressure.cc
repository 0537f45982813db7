/* SPDX-License-Identifier: BSD-3-Clause */

/* Staging is bounded, and bounded staging never deadlocks */

#include "uct_test.h"

#include <sys/mman.h>

#include <cstring>

namespace ccbuf {

class test_pressure : public uct_test {};

TEST_P(test_pressure, peers_put_and_get_against_each_other_at_once)
{
    const size_t length = (40 * KIB) + 1;
    std::vector<std::pair<span, bytes>> expected;
    std::vector<std::pair<endpoint *, entity *>> links;
    std::vector<entity *> peers(3);

    for (entity *&peer : peers) {
        peer = &add_entity(smallest_settings());
    }
    for (entity *from : peers) {
        for (entity *to : peers) {
            links.emplace_back(&establish(*from, *to), to);
        }
    }

    for (route r : ROUTES) {
        for (bool is_put : {true, false}) {
            for (auto [ep, to] : links) {
                span local  = ep->owner.alloc(r.local, length);
                span remote = to->alloc(r.remote, length);

                expected.emplace_back(
                        is_put ? remote : local,
                        (is_put ? local : remote).randomize(m_random));
                post(*ep,
                     is_put ? operation::put(method::ZCOPY, {local}, remote) :
                              operation::get(method::ZCOPY, {local}, remote));
            }
        }
    }

    for (const auto &link : links) {
        flush(*link.first);
    }
    for (const auto &[destination, data] : expected) {
        EXPECT_TRUE(destination.holds(data));
    }
}

CCBUF_INSTANTIATE(test_pressure);

class test_huge : public uct_pair_test {
protected:
    /* UD's send buffers grow with what the NIC holds at once. A short queue is
     * full from the start, where a long one fills only as timing allows. */
    settings pair_settings() const override
    {
        return GetParam().has_peer_queues() ? settings() :
                                              settings{{"TX_QUEUE_LEN", "16"}};
    }

    /* Returns the most shared memory that was held during the transfer */
    uint64_t transfer(size_t length)
    {
        const size_t piece = std::min(length,
                                      initiator().attr().cap.put.max_zcopy);
        span local = map(initiator(), length), remote = map(target(), length);
        uint64_t peak = 0;

        /* The untouched rest of the source takes no memory */
        for (size_t offset = 0; offset < length; offset += 60 * KIB) {
            m_random.fill(local.data + offset, 8);
        }

        observer = [&] { peak = std::max(peak, nic::counters().shared_bytes); };
        for (size_t offset = 0; offset < length; offset += piece) {
            size_t size = std::min(piece, length - offset);

            post(ep(), operation::put(method::ZCOPY, {local.sub(offset, size)},
                                      remote.sub(offset, size)));
        }
        flush(ep());
        observer = nullptr;

        EXPECT_EQ(0, memcmp(local.data, remote.data, length));
        initiator().dereg(local);
        target().dereg(remote);
        munmap(local.data, length);
        munmap(remote.data, length);
        return peak;
    }

private:
    static span map(entity &owner, size_t length)
    {
        void *address = mmap(nullptr, length, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

        if (address == MAP_FAILED) {
            abort_test(std::string("mmap: ") + strerror(errno));
        }

        return owner.reg(address, length);
    }
};

TEST_P(test_huge, a_huge_transfer_needs_no_more_staging_than_16_mib)
{
    CCBUF_NEEDS_SHARED_TRACKING();
    /* The simulated NIC takes far longer over datagrams than over RDMA */
    size_t huge     = (GetParam().has_direct_rdma() ? 1024 : 96) * MIB;
    uint64_t modest = transfer(16 * MIB);

    EXPECT_GT(modest, 0U);
    EXPECT_LE(transfer(huge), modest);
}

CCBUF_INSTANTIATE_ON(test_huge, mode_variants());

} // namespace ccbuf
