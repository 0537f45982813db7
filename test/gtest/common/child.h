/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The current test, run again in a second process: as a peer that can be killed
 * or measured apart, or with another environment. It never outlives its parent.
 */

#ifndef CCBUF_TEST_CHILD_H
#define CCBUF_TEST_CHILD_H

#include "helpers.h"

#include <sys/types.h>

namespace ccbuf {

/* Whole, non-empty messages between parent and child. Both calls block. */
struct channel {
    int fd;

    void send(const bytes &data = {0}, site at = site()) const;
    bytes receive(site at = site()) const;
};

class child {
public:
    /* An empty value unsets a variable */
    explicit child(const settings &environment = {});
    ~child();
    child(const child &)            = delete;
    child &operator=(const child &) = delete;

    const channel &line() const;

    /* Waits for the child, and fails the test if it has failed there */
    void finish();

    /* For one that exits by itself, with status 0. Calls `meanwhile` until
     * then. */
    void finish_while(const std::function<void()> &meanwhile);

    /* These two return once it has happened */
    void stop() const;
    void kill();

    /* After stop() */
    void resume() const;

private:
    std::string output() const;

    pid_t m_pid    = 0;
    int m_output   = -1;
    channel m_line = {-1};
};

/* The child's end of child::line() */
channel line_to_parent();

/*
 * For state that is fixed once per process. Runs the current test again in a
 * child whose environment has these variables (an empty value unsets one), and
 * fails if the child does. Returns true in the child only.
 */
bool in_fresh_process(const settings &environment);

bool is_fresh_process();

} // namespace ccbuf

#endif
