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
    expect_equal "the list of exports" "$(symbols defined)" \
        ucs_module_global_init
}

ignores_simulator() {
    symbols undefined >imports
    expect_match imports '^ibv_alloc_buf$'
    ! grep -i simnic imports || fail "the module uses the simulated NIC"
}

test_case "the module exports only its entry point" exports_entry_point
test_case "the module imports nothing from the simulator" ignores_simulator
