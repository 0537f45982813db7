/* SPDX-License-Identifier: BSD-3-Clause */

/* What the module learns by asking a device. test/simnic/test_probes.sh runs
 * this on each kind of simulated NIC. */

#include "unit_test.h"

#include <common/nic_features.h>

extern "C" {
#include <uct/ib/ccbuf/hw/device.h>
}

namespace ccbuf {

class unit_device : public unit_test {
protected:
    void SetUp() override
    {
        if (getenv("SIMNIC_NIC") == nullptr) {
            GTEST_SKIP() << "needs the simulated NIC";
        }

        ASSERT_EQ(UCS_OK, uct_ccbuf_device_open("mlx5_0", UCS_LOG_LEVEL_ERROR,
                                                &m_device));
    }

    ~unit_device() override
    {
        if (m_device != nullptr) {
            uct_ccbuf_device_put(m_device);
        }
    }

    static void expect_answers(const uct_ccbuf_device_t &device)
    {
        const bool is_hardened = getenv("SIMNIC_NIC") ==
                                 std::string("hardened");
        const bool is_plain = getenv("SIMNIC_PLAIN_VERBS") != nullptr;

        EXPECT_EQ(!is_hardened, device.has_ud);
        EXPECT_EQ(!nic::is_bounce(), device.has_srq);
        EXPECT_EQ(!nic::is_bounce(), device.has_allocator);
        EXPECT_EQ(nic::has_ooo() ? 16384U : 0U, device.max_ooo_receives);
        EXPECT_EQ(!is_hardened, device.has_compare_swap);
        EXPECT_EQ(is_hardened, device.has_checked_poller);
        EXPECT_EQ(is_hardened, device.is_relaxed_only);
        EXPECT_EQ(!is_plain && device.is_mlx5, device.has_direct_queues);
        EXPECT_EQ((is_hardened && is_plain) || !device.is_mlx5,
                  device.send_ops == 0);
    }

    uct_ccbuf_device_t *m_device = nullptr;
};

TEST_F(unit_device, says_what_it_can_do)
{
    expect_answers(*m_device);
}

TEST_F(unit_device, is_asked_once_in_a_process)
{
    uct_ccbuf_device_t *again;

    simnic_fail_call(1, ENOMEM, "create_cq,create_qp,heap_alloc");
    ucs_status_t status = uct_ccbuf_device_open("mlx5_0", UCS_LOG_LEVEL_ERROR,
                                                &again);
    EXPECT_EQ(nullptr, simnic_failed_call());
    simnic_fail_call(0, 0, nullptr);

    ASSERT_EQ(UCS_OK, status);
    expect_answers(*again);
    uct_ccbuf_device_put(again);
}

} // namespace ccbuf
