#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# The protocol on links in memory, with no device and no simulator.
# shellcheck source=test/common/lib.sh
. "$(dirname "$0")/../common/lib.sh"

program=$CCBUF_BUILD/test/proto/proto

passes() {
    env -u UCX_PLUGIN_PATH "$program" --gtest_brief=1 --gtest_filter="$1*" | tee log
    expect_match log 'PASSED +\] [1-9]'
}

suites=$("$program" --gtest_list_tests | grep '^[^ ]')
for suite in $suites; do
    test_case "${suite%.}" passes "$suite"
done
