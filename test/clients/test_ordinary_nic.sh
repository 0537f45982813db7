#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# On an ordinary NIC and with no UCX_TLS, the module's presence changes nothing.

# shellcheck source=test/clients/lib.sh
. "$(dirname "$0")/lib.sh"

has_stock_ib || exit 77
unset UCX_CCBUF_ENABLE UCX_CCBUF_SEAL

# observe PLUGIN_PATH [VAR=VALUE...] CMD...: prints CMD's output and UCX's log,
# less what differs between any two runs. posix may allocate /dev/shm's free space.
observe() {
    on_nic plain "UCX_PLUGIN_PATH=$1" UCX_LOG_LEVEL=info timeout --verbose 120 \
        env "${@:2}" 2>&1 |
        sed -E -e 's/^\[[0-9.]+\] \[[^]]*\] *//' -e 's/0x[0-9a-f]+/ADDRESS/g' \
            -e 's/(peer: ).*/\1/' -e 's/UCX_PLUGIN_PATH=[^ ]*//' \
            -e 's/(allocate: <=) .*/\1/' | sort
}

# is_unchanged REGEX [VAR=VALUE...] CMD...: REGEX is a line that must be there.
is_unchanged() {
    observe '' "${@:2}" >without
    observe "$UCX_PLUGIN_PATH" "${@:2}" >with
    expect_match with "$1"
    diff without with || fail "the module made a difference"
}

lanes_are_unchanged() {
    is_unchanged 'lane\[0\].*mlx5_0:1' UCX_SHM_DEVICES= "$programs/ucp_check" -l \
        host host send put get
    expect_at_least "the NIC's byte count" "$(nic_counter bytes)" 3000000
}

# Otherwise the other cases would pass with a module that never loads.
module_is_there() {
    observe "$UCX_PLUGIN_PATH" UCX_TLS=rc_ccbuf ucx_info -d >devices
    expect_match devices 'Transport: rc_ccbuf$'
}

test_case "the module loads, and is listed when named" module_is_there
test_case "the same devices and log" is_unchanged 'Transport: rc_mlx5$' ucx_info -d
test_case "the same lanes and log between neighbours" is_unchanged 'lane\[0\]' \
    "$programs/ucp_check" -l host host send put get
test_case "the same lanes and log over the NIC" lanes_are_unchanged
