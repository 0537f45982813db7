#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# The test runner must not let a failure pass, however it shows.

# shellcheck source=test/common/lib.sh
. "$(dirname "$0")/../common/lib.sh"

# expect_results RESULTS STATUS GTEST_CASES LOG_LINE...
expect_results() {
    expect_equal "the list of results" "$(printf '%s\n' "${@:4}" |
        awk -v job=job -v status="$2" -v cases="$3" \
            -f "$source_dir/contrib/dev.d/results.awk" |
        cut -d ' ' -f 1 | xargs)" "$1"
}

scripts() {
    expect_results passed 0 '' 'some output'
    expect_results failed 1 '' 'some output'
    expect_results skipped 77 '' 'no such device'
    expect_results 'passed failed' 0 '' 'ok - a' 'not ok - b'
    expect_results 'passed failed' 124 '' 'ok - a'
}

gtests() {
    local ok='[       OK ] s.a (1 ms)' bad='[  FAILED  ] s.b, where x (1 ms)'

    expect_results 'passed failed' 1 's.a s.b' "$ok" "$bad" "$bad"
    expect_results 'passed skipped' 0 's.a s.b' "$ok" '[  SKIPPED ] s.b (0 ms)'
    expect_results 'passed failed failed' 139 's.a s.b s.c' "$ok"
    expect_results 'passed failed' 0 's.a s.b' "$ok"
    expect_results 'passed failed' 1 s.a "$ok"
}

reports() {
    local report

    for report in 'simnic: violation: ring overrun' \
        '==1==ERROR: LeakSanitizer: detected memory leaks' \
        'a.c:1:2: runtime error: signed integer overflow'; do
        expect_results failed 0 '' "$report"
        expect_results 'failed passed' 0 '' "$report" 'ok - a' 'ok - b'
        expect_results 'passed failed' 0 s.a '[       OK ] s.a' "$report"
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

test_case "a script's status and cases" scripts
test_case "gtest cases that fail, crash or never run" gtests
test_case "reports from sanitizers and the simulated NIC" reports
test_case "a case fails at its first error" case_stops_at_first_error
