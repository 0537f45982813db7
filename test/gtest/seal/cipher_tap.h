/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Records the key and nonce of everything that the module seals while it
 * exists, and fails the test if a pair comes twice. The test program stands in
 * front of the libraries' functions for this, and passes each call on.
 */

#ifndef CCBUF_TEST_CIPHER_TAP_H
#define CCBUF_TEST_CIPHER_TAP_H

#include <common/helpers.h>

#include <set>

namespace ccbuf {

class cipher_tap {
public:
    cipher_tap();
    ~cipher_tap();
    cipher_tap(const cipher_tap &)            = delete;
    cipher_tap &operator=(const cipher_tap &) = delete;

    static size_t seals();
    /* Those of streams */
    static std::set<bytes> keys();

    /* The most messages that one key has sealed */
    static size_t longest_use();
};

} // namespace ccbuf

#endif
