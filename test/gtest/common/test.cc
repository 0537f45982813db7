/* SPDX-License-Identifier: BSD-3-Clause */

#include "test.h"

namespace ccbuf {

test::test() : m_random(run_seed()), m_violations(nic::counters().violations)
{
}

/* Not TearDown(), so that what derived fixtures destroy is checked too */
test::~test()
{
    nic::set_late(0);
    nic::set_datagram_faults(0, 0);
    EXPECT_EQ(m_violations, nic::counters().violations)
            << "a rule of the NIC was broken; stderr says which";

    if (HasFailure()) {
        std::cout << "To repeat: CCBUF_TEST_SEED=" << run_seed() << "\n";
    }
}

void test::SetUp()
{
    CCBUF_SKIP_UNLESS(GetParam().is_possible(), "the NIC lacks this transport");
    CCBUF_SKIP_UNLESS((GetParam().backend != "mlx5") || nic::has_mlx5(),
                      "needs an mlx5 device, and a build with mlx5dv");

    if (GetParam().is_sealed()) {
        CCBUF_SKIP_UNLESS(has_cipher(GetParam().cipher), "needs libsodium");
        m_job_key.emplace(key_line(0));
        m_sealing.emplace(m_job_key->variables(GetParam().cipher));
        if (GetParam().backend == "verbs") {
            m_log.allow("the verbs back end is forced");
        }
    }

    if (GetParam().late) {
        CCBUF_NEEDS_SIMULATOR();
        nic::set_late(m_random.next() | 1);
    }

    nic::set_efa_rdma(GetParam().rdma != efa_rdma::NONE,
                      GetParam().rdma == efa_rdma::BOTH);
    if (GetParam().faults > 0) {
        CCBUF_NEEDS_SIMULATOR();
        nic::set_datagram_faults(GetParam().faults, m_random.next());
    }
}

} // namespace ccbuf
