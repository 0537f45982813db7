/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * While it exists, the loaded module's calls to libraries pass through here, if
 * they can fail for lack of something. Its relocations are redirected, so the
 * calls of UCX, of the simulator and of the tests are not touched.
 */

#ifndef CCBUF_TEST_FAILING_CALLS_H
#define CCBUF_TEST_FAILING_CALLS_H

#include <cstdint>
#include <utility>
#include <vector>

namespace ccbuf {

class failing_calls {
public:
    failing_calls();
    ~failing_calls();
    failing_calls(const failing_calls &)            = delete;
    failing_calls &operator=(const failing_calls &) = delete;

    /* The n-th call from now fails, in whichever thread; 0 cancels */
    static void fail(uint64_t n);

    /* The function that has failed since then, or null */
    static const char *failed();

    /* What the module has mapped, less what it has unmapped */
    static int64_t mapped_bytes();

private:
    std::vector<std::pair<void **, void *>> m_slots;
};

} // namespace ccbuf

#endif
