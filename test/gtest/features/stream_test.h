/* SPDX-License-Identifier: BSD-3-Clause */

/* The base of the suites for what only some devices have */

#ifndef CCBUF_TEST_STREAM_TEST_H
#define CCBUF_TEST_STREAM_TEST_H

#include <common/nic_features.h>
#include <survival/survival_test.h>

namespace ccbuf {

/* Each back end makes queue pairs, and polls, in its own way */
inline const std::vector<variant> FEATURE_VARIANTS = {
        {"rc_ccbuf", "mlx5", false, 0},
        {"rc_ccbuf", "verbs", false, 0},
        {"rc_ccbuf", "mlx5", false, 0, "aes256gcm"},
        {"rc_ccbuf", "verbs", false, 0, "aes256gcm"}};

class stream_test : public survival_test {
protected:
    void SetUp() override
    {
        survival_test::SetUp();
        CCBUF_NEEDS_SIMULATOR();
    }

    static simnic_objects_t held()
    {
        simnic_objects_t result;

        simnic_objects_get(&result);
        return result;
    }

    /* Messages of random lengths, which must arrive whole and in order */
    void check_stream(endpoint &ep, entity &to, unsigned count,
                      size_t longest = 8 * KIB)
    {
        const span buffer = ep.owner.alloc(memory::PRIVATE, longest);
        std::vector<bytes> sent;

        for (unsigned i = 0; i < count; ++i) {
            const span payload = buffer.sub(
                    0, 1 + m_random.below(1 + ((longest - 1) >> (i % 8))));

            sent.push_back(payload.randomize(m_random));
            post(ep, operation::am(method::BCOPY, {payload}));
        }

        flush(ep);
        wait_until([&] { return to.inbox.size() >= count; });
        ASSERT_EQ(count, to.inbox.size());
        for (unsigned i = 0; i < count; ++i) {
            ASSERT_TRUE(same_bytes(sent[i], to.inbox[i].data))
                    << "number " << i;
        }

        to.inbox.clear();
        EXPECT_TRUE(ep.errors.empty());
    }

    /* The simulated NIC then reorders whatever the queue pairs allow */
    void reorder()
    {
        nic::set_late(m_random.next() | 1);
    }
};

} // namespace ccbuf

#endif
