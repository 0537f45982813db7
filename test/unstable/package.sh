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
    expect_match files '/openmpi-mca-params\.conf$'
    expect_match files '/NEWS$'
    ! grep -E '/(lib)?simnic(\.so)?$' files || fail "it holds the simulator"
}

# The module names no library of UCX, so dpkg finds no such dependency by itself.
depends_on_a_supported_ucx() {
    # shellcheck disable=SC2016
    dpkg-query --show --showformat '${Depends}\n' ccbuf >depends
    expect_match depends 'libucx0 \(>= 1\.'
    expect_match depends 'libucx0 \(<< 1\.'
    expect_match depends 'libibverbs1 \(>= '
}

links_lead_to_the_module() {
    local module link

    module=$(dpkg --listfiles ccbuf | grep '/ucx/libuct_ccbuf\.so\.0$')
    for link in "${module%/*}"/ccbuf/libuct_ccbuf.{so,so.0,so.0.0.0}; do
        [[ $link -ef $module ]] || fail "$link is not the module"
    done
}

# The module stays out of a UCX that lacks any of its symbols, so this checks those too.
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
test_case "it depends on a supported UCX" depends_on_a_supported_ucx
test_case "it has the links for another UCX" links_lead_to_the_module
test_case "libibverbs' own heap code serves the module" uses_the_library_heap
test_case "ccbuf_info passes" passes_its_own_check
if can_make_nodes; then
    test_case "a bare mpirun runs sealed, without the source" runs_bare "$source_dir" "$marker"
fi
