#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# The module finds out what each kind of simulated NIC can do.
# shellcheck source=test/common/lib.sh
. "$(dirname "$0")/../common/lib.sh"

# probes NIC [VAR=VALUE...]
probes() {
    on_nic "$@" "$CCBUF_BUILD/test/gtest/gtest" --gtest_color=no \
        '--gtest_filter=unit_device.*' >output 2>&1 || fail "$(<output)"
    expect_match output 'PASSED.* 2 tests'
}

for nic in coco plain hardened; do
    test_case "$nic" probes "$nic"
    test_case "$nic, with plain verbs only" probes "$nic" SIMNIC_PLAIN_VERBS=1
done
