/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The base of the suites that drive the module's plain state machines, which
 * are linked in and need no device. An unexpected warning fails the test.
 */

#ifndef CCBUF_TEST_UNIT_TEST_H
#define CCBUF_TEST_UNIT_TEST_H

#include <common/helpers.h>
#include <common/log_catcher.h>

namespace ccbuf {

class unit_test : public testing::Test {
protected:
    ~unit_test() override
    {
        if (HasFailure()) {
            std::cout << "To repeat: CCBUF_TEST_SEED=" << run_seed() << "\n";
        }
    }

    log_catcher m_log;
    random_source m_random{run_seed()};
};

} // namespace ccbuf

#endif
