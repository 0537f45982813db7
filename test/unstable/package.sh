#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# The Debian package, once it is installed.

# shellcheck source=test/mpi/nodes.sh
. "$(dirname "$0")/../mpi/nodes.sh"

holds_the_product() {
    dpkg --listfiles ccbuf >files
    expect_match files '/ucx/libuct_ccbuf\.so\.0$'
    expect_match files '/udev/rules\.d/60-ccbuf\.rules$'
    expect_match files '^/usr/bin/ccbuf_info$'
    expect_match files '/man1/ccbuf_info\.1'
    expect_match files '/man7/ccbuf\.7'
    expect_match files '/ucx\.conf$'
    ! grep -E '/(lib)?simnic(\.so)?$' files || fail "it holds the simulator"
}

# A function that UCX has dropped would otherwise show only on the path that
# calls it.
finds_every_symbol() {
    ldd -r "$(dpkg --listfiles ccbuf | grep '\.so\.0$')" >libraries 2>&1
    expect_match libraries libuct
    ! grep -E 'undefined symbol|not found' libraries || fail "the module cannot load"
}

uses_the_library_heap() {
    perftest coco UCX_TLS=rc_ccbuf -- -t tag_bw -s 100000 -n 20 -w 2
    expect_no_ucx_complaint client.out server.out
    expect_at_least "the NIC's byte count" "$(nic_counter bytes)" 2000000
    expect_at_least "the heap's ioctls" "$(nic_counter heap_ioctls)" 2
}

passes_its_own_check() {
    simnic -- ccbuf_info || fail "ccbuf_info says that a job could not run"
}

test_case "the package holds the product and no simulator" holds_the_product
test_case "this UCX has every symbol of the module's" finds_every_symbol
test_case "libibverbs' own heap code serves the module" uses_the_library_heap
test_case "ccbuf_info passes" passes_its_own_check
if can_make_nodes; then
    test_case "a bare mpirun runs sealed, without the source" runs_bare "$source_dir" "$marker"
fi
