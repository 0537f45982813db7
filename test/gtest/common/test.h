/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The base of every UCT and UCP suite. It puts the NIC and the module
 * in the variant's modes, and fails a test that leaves a warning in the log or
 * breaks a rule of the simulated NIC.
 */

#ifndef CCBUF_TEST_TEST_H
#define CCBUF_TEST_TEST_H

#include "child.h"
#include "helpers.h"
#include "log_catcher.h"
#include "nic.h"
#include "sealing.h"
#include "variant.h"

#include <optional>

#define CCBUF_INSTANTIATE_ON(_suite, _variants) \
    INSTANTIATE_TEST_SUITE_P(, _suite, testing::ValuesIn(_variants), \
                             testing::PrintToStringParamName())

#define CCBUF_INSTANTIATE(_suite) CCBUF_INSTANTIATE_ON(_suite, all_variants())

#define CCBUF_SKIP_UNLESS(_condition, _reason) \
    if (!(_condition)) { \
        GTEST_SKIP() << (_reason); \
    }

#define CCBUF_NEEDS_SIMULATOR() \
    CCBUF_SKIP_UNLESS(nic::is_simulated(), "needs the simulated NIC")

#define CCBUF_NEEDS_SHARED_TRACKING() \
    CCBUF_SKIP_UNLESS(nic::tracks_shared_memory(), \
                      "needs the simulated NIC in coco mode")

#define CCBUF_NEEDS_UD() CCBUF_SKIP_UNLESS(nic::has_ud(), "needs a NIC with UD")

#define CCBUF_NEEDS_PORT_EVENTS() \
    CCBUF_SKIP_UNLESS(!nic::is_efa(), "an EFA's port never goes down")

#define CCBUF_NEEDS_DIRECT_RDMA() \
    CCBUF_SKIP_UNLESS(GetParam().has_direct_rdma(), "needs direct RDMA")

#define CCBUF_NEEDS_OPEN_MODE() \
    CCBUF_SKIP_UNLESS(!GetParam().is_sealed(), "needs shared user memory")

#define CCBUF_NEEDS_PEER_QUEUES() \
    CCBUF_SKIP_UNLESS(GetParam().has_peer_queues(), "needs per-peer queues")

namespace ccbuf {

class test : public testing::TestWithParam<variant> {
protected:
    test();
    ~test() override;
    void SetUp() override;

    log_catcher m_log;
    random_source m_random;

private:
    uint64_t m_violations;
    std::optional<key_file> m_job_key;
    std::optional<scoped_environment> m_sealing;
};

} // namespace ccbuf

#endif
