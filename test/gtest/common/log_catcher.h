/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Holds what UCX logs, from any thread, while it exists. A warning or an error
 * that the test neither expected nor allowed fails the test. Patterns are
 * extended regular expressions, and ignore case.
 */

#ifndef CCBUF_TEST_LOG_CATCHER_H
#define CCBUF_TEST_LOG_CATCHER_H

#include "helpers.h"

namespace ccbuf {

class log_catcher {
public:
    log_catcher();
    ~log_catcher();
    log_catcher(const log_catcher &)            = delete;
    log_catcher &operator=(const log_catcher &) = delete;

    /* Some line caught so far must match. Takes away all that do. */
    void expect(const std::string &pattern, site at = site());

    /* Matching lines may be logged at any time in this test */
    void allow(const std::string &pattern);

    /* Also catch the diagnostic and informational levels, which never fail */
    static void catch_info();

private:
    std::vector<std::string> m_allowed;
};

} // namespace ccbuf

#endif
