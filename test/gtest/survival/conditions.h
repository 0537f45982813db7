/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Conditions that hold while an object exists, and what a test may observe of
 * the process: the module's log lines, and what it holds of the kernel's.
 */

#ifndef CCBUF_TEST_CONDITIONS_H
#define CCBUF_TEST_CONDITIONS_H

#include <common/test.h>
#include <sys/resource.h>

#include <optional>

namespace ccbuf {

class scoped_rlimit {
public:
    scoped_rlimit(int resource, rlim_t value);
    ~scoped_rlimit();
    scoped_rlimit(const scoped_rlimit &)            = delete;
    scoped_rlimit &operator=(const scoped_rlimit &) = delete;

private:
    int m_resource;
    rlimit m_before = {};
};

struct scoped_nic_limits {
    explicit scoped_nic_limits(const simnic_limits_t &limits);
    ~scoped_nic_limits();
    scoped_nic_limits(const scoped_nic_limits &)            = delete;
    scoped_nic_limits &operator=(const scoped_nic_limits &) = delete;
};

/* Setting a timer descriptor has no effect */
struct frozen_timers {
    frozen_timers();
    ~frozen_timers();
    frozen_timers(const frozen_timers &)            = delete;
    frozen_timers &operator=(const frozen_timers &) = delete;
};

/* Copies the log's lines on their way to the log_catcher, to count them */
class log_tally {
public:
    using lines = std::vector<std::string>;

    log_tally();
    ~log_tally();
    log_tally(const log_tally &)            = delete;
    log_tally &operator=(const log_tally &) = delete;

    /* The warnings and errors since the last call: the module's, or anyone's */
    static lines take_complaints(bool with_ucx = false);

    /* Lines of any level that are not yet taken, and have this text in them */
    static size_t count(const std::string &text);

    /* The module has complained in one line, which matches the pattern */
    static void expect_one(const std::string &pattern, site at = site());
};

bool matches(const std::string &text, const std::string &pattern);

/* What `action` writes to standard error. It needs no writable /tmp. */
std::string standard_error_of(const std::function<void()> &action);

/* "host:pid", as the module names a process */
std::string process_name(pid_t pid);

/* Descriptors, shared memory and the device's objects, as text to compare */
std::string holdings();

void send_word(const channel &line, uint64_t value);
uint64_t receive_word(const channel &line);

} // namespace ccbuf

#endif
