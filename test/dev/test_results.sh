#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# The test runner must not let a failure pass, however it shows.

# shellcheck source=test/common/lib.sh
. "$(dirname "$0")/../common/lib.sh"

root=$source_dir
# shellcheck source=contrib/dev.d/jobs.sh
. "$root/contrib/dev.d/jobs.sh"
# shellcheck source=contrib/dev.d/check.sh
. "$root/contrib/dev.d/check.sh"

# This script is in a sandbox already.
sandbox() {
    "${@:2}"
}

# expect_results RESULTS GTEST_CASES CMD...
expect_results() {
    check_dir=$(mktemp -d -p "$PWD")
    check_job job release "${@:2}" >/dev/null
    expect_equal "the list of results" \
        "$(cut -d ' ' -f 1 "$check_dir/job.results" | xargs)" "$1"
}

# expect_script RESULTS STATUS LOG_LINE...
expect_script() {
    printf '%s\n' "${@:3}" >lines
    expect_results "$1" '' sh -c "cat lines; exit $2"
}

build_gtest() {
    g++ -x c++ -o gtest - -lgtest -lgtest_main -lpthread <<'END'
#include <gtest/gtest.h>
#include <unistd.h>
TEST(s, passes) {}
TEST(s, fails) { FAIL() << "not UTF-8: \xff"; }
TEST(s, skips) { GTEST_SKIP(); }
TEST(s, fails_and_skips) { ADD_FAILURE(); GTEST_SKIP(); }
TEST(s, crashes) { abort(); }
TEST(s, hangs) { pause(); }
TEST(s, exits) { puts("[       OK ] s.exits (0 ms)"); exit(0); }
TEST(s, fails_at_exit) { atexit([] { _exit(1); }); }
TEST(s, prints) { puts(getenv("TEXT")); }
TEST(s, DISABLED_case) {}
END
}

scripts() {
    expect_script 'passed passed' 0 'ok - a' $'not UTF-8: \xff' 'ok - b'
    expect_script failed 0 'some output'
    expect_script failed 1 'some output'
    expect_script skipped 77 'no such device'
    expect_script 'passed failed' 77 'ok - a'
    expect_script 'passed failed' 0 'ok - a' 'not ok - b'
    expect_script 'passed failed' 124 'ok - a'
}

gtests() {
    expect_results 'passed skipped' 's.passes s.skips' "$program"
    expect_results 'passed failed' 's.passes s.fails' "$program"
    expect_results failed s.fails_and_skips "$program"
    expect_results 'passed failed failed' 's.passes s.none s.DISABLED_case' "$program"
    expect_results failed s.exits "$program"
    expect_results 'passed failed' s.fails_at_exit "$program"
    expect_results 'failed failed failed' 's.passes s.crashes' "$program"
    check_limit=0.2 expect_results 'failed failed' s.hangs "$program"
    expect_match "$check_dir/job.results" '^failed job: timed out$'
}

batches() {
    "$program" --gtest_list_tests '--gtest_filter=-*_at_exit' --gtest_output=json:list.json
    expect_equal "the batches" \
        "$(check_batch_size=2 check_batches job '^job s\.(p|f)' list.json)" \
        $'s.passes s.fails\ns.fails_and_skips s.prints'
    check_batches job nothing list.json >none
    [[ ! -s none ]] || fail "a pattern that matches nothing gave a batch"
}

reports() {
    local report

    for report in 'simnic: violation: ring overrun' \
        '==1==ERROR: LeakSanitizer: detected memory leaks' \
        'a.c:1:2: runtime error: signed integer overflow'; do
        expect_script 'passed failed' 0 'ok - a' "$report"
        expect_script failed 77 "$report"
        expect_script 'failed passed' 0 "$report" 'ok - a' 'ok - b'
        TEXT=$report expect_results 'passed failed' s.prints "$program"
    done
}

fails_midway() {
    false
    true
}

case_stops_at_first_error() {
    test_case inner fails_midway >output
    expect_match output '^not ok - inner$'
}

build_gtest
program=$PWD/gtest

test_case "a script's status and cases" scripts
test_case "gtest cases that fail, crash or never run" gtests
test_case "gtest's list is cut into batches" batches
test_case "reports from sanitizers and the simulated NIC" reports
test_case "a case fails at its first error" case_stops_at_first_error
