/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What every test needs, whichever API it drives: ending a test from inside a
 * helper, deadlines, seeded data, and the process's environment.
 */

#ifndef CCBUF_TEST_HELPERS_H
#define CCBUF_TEST_HELPERS_H

#include <gtest/gtest.h>
#include <ucs/type/status.h>

#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

namespace ccbuf {

constexpr size_t KIB = 1024;
constexpr size_t MIB = 1024 * KIB;

constexpr const char *SEED_VARIABLE = "CCBUF_TEST_SEED";

using bytes     = std::vector<uint8_t>;
using settings  = std::vector<std::pair<std::string, std::string>>;
using condition = std::function<bool()>;

/* As a default argument, makes a helper report its caller's line */
struct site {
    explicit site(const char *file = __builtin_FILE(),
                  int line         = __builtin_LINE()) : file(file), line(line)
    {
    }

    const char *file;
    int line;
};

/* Fails the test and leaves its body, from any depth */
[[noreturn]] void abort_test(const std::string &reason, site at = site());

void require_ok(ucs_status_t status, site at = site());

/* Monotonic, in seconds */
double now();

/* Ends the test if `done` stays false for long while the NIC moves next to no
 * data. A slow machine alone does not end it. */
void poll_until(const condition &done, site at = site());

/* Runs the functions side by side, one thread each */
void run_threads(unsigned count, const std::function<void(unsigned)> &body);

/* This run's seed: CCBUF_TEST_SEED, or a new one */
uint64_t run_seed();

/* SplitMix64, which gives the same sequence with every standard library */
class random_source {
public:
    explicit random_source(uint64_t seed);
    uint64_t next();
    size_t below(size_t limit);
    void fill(void *data, size_t length);
    bytes make_bytes(size_t length);

private:
    uint64_t m_state;
};

/* Names the first byte that differs */
testing::AssertionResult
same_bytes(const bytes &expected, const void *data, size_t length);
testing::AssertionResult same_bytes(const bytes &expected, const bytes &actual);

unsigned count_descriptors();

/* What the process has taken from malloc() and not given back */
size_t private_bytes();

bool is_readable(int fd);

} // namespace ccbuf

#endif
