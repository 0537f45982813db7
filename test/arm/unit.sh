#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# The unit tests and the protocol's, on aarch64.

# shellcheck source=test/arm/lib.sh
. "$(dirname "$0")/lib.sh"

# The simulated NIC is not built, and QEMU aborts when a child that was forked
# among threads starts one.
left_out='unit_device.*:unit_copy_fork.*'

# The longest suites
if [[ ${CCBUF_TEST_ARM:-} != all ]]; then
    left_out+=':unit_??_flow.*:*unit_stream.*:*test_random.*:*test_messages.*'
fi

# passes PROGRAM PAGE_SIZE SUITE
passes() {
    QEMU_PAGESIZE=$2 env -u UCX_PLUGIN_PATH "${qemu[@]}" "$1" --gtest_brief=1 \
        "--gtest_filter=$3*-$left_out" | tee log
    expect_match log 'PASSED +\] [1-9]'
}

for program in "$CCBUF_BUILD"/test/{gtest/gtest,proto/proto}; do
    suites=$("${qemu[@]}" "$program" --gtest_list_tests "--gtest_filter=-$left_out" |
        grep -o '^[^ ]\+')
    for size in "${page_sizes[@]}"; do
        for suite in $suites; do
            test_case "${suite%.}, pages of $size" passes "$program" "$size" "$suite"
        done
    done
done
