/* SPDX-License-Identifier: BSD-3-Clause */

#include "child.h"
#include "variant.h"

#include <sys/prctl.h>

#include <csignal>

int main(int argc, char **argv)
{
    std::string transports;

    testing::InitGoogleTest(&argc, argv);


    /* The module gives no shared memory while UCX_TLS lets cma be selected. A
     * child has inherited the value, or was given another on purpose. */
    if (!ccbuf::is_fresh_process()) {
        for (const ccbuf::variant &v : ccbuf::transport_variants()) {
            transports += (transports.empty() ? "" : ",") + v.transport;
        }
        setenv("UCX_TLS", transports.c_str(), 1);
        setenv("UCX_CCBUF_SEAL", "off", 0);
    } else {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    }

    if (!GTEST_FLAG_GET(list_tests)) {
        std::cout << "CCBUF_TEST_SEED=" << ccbuf::run_seed() << "\n";
    }

    return RUN_ALL_TESTS();
}
