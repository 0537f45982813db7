#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# The module shares its process with all of UCX and MPI, and must neither clash
# with their symbols nor need the simulated NIC's.

# shellcheck source=test/common/lib.sh
. "$(dirname "$0")/../common/lib.sh"

module=$CCBUF_BUILD/src/.libs/libuct_ccbuf.so.0

# symbols defined|undefined
symbols() {
    "$(gcc -print-prog-name=nm)" --dynamic "--$1-only" "$module" |
        awk '$(NF - 1) != "A" { sub(/@.*/, "", $NF); print $NF }'
}

exports_entry_point() {
    expect_equal "the list of exports" "$(symbols defined | xargs)" \
        'ucs_module_global_init uct_ccbuf_module_init'
}

# It would bring a second UCX into a process whose own has other names.
names_no_ucx() {
    "$(gcc -print-prog-name=readelf)" --dynamic "$module" | grep NEEDED >needed
    expect_match needed libibverbs
    ! grep libuc needed || fail "the module names a library of UCX"
}

ignores_simulator() {
    symbols undefined >imports
    expect_match imports '^ibv_alloc_buf$'
    ! grep -i simnic imports || fail "the module uses the simulated NIC"
}

test_case "the module exports only its entry points" exports_entry_point
test_case "the module names no library of UCX" names_no_ucx
test_case "the module imports nothing from the simulator" ignores_simulator
