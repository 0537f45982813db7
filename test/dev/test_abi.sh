#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# On a UCX whose private layout it does not know, the module logs one line and
# stays out, and UCX works on without it.

# shellcheck source=test/common/lib.sh
. "$(dirname "$0")/../common/lib.sh"

# on_version MINOR CMD...: runs CMD on a UCX that says it is 1.MINOR.
on_version() {
    gcc -shared -fPIC -o version.so -x c - <<END
void ucp_get_version(unsigned *major, unsigned *minor, unsigned *release)
{
    *major = 1, *minor = $1, *release = 0;
}
END
    LD_PRELOAD=${LD_PRELOAD:+$LD_PRELOAD:}$PWD/version.so \
        on_nic coco UCX_TLS=rc_ccbuf,self "${@:2}"
}

list_devices() {
    on_version "$1" ucx_info -d >info 2>&1
    expect_match info 'Transport: self'
}

joins_known_ucx() {
    list_devices 22
    expect_match info 'Transport: rc_ccbuf'
    ! grep 'stays out' info || fail "the module complained"
}

stays_out_of_unknown_ucx() {
    list_devices 99
    expect_match info ' UCX +WARN +ccbuf stays out: .* this is UCX 1\.99;'
    expect_equal "the count of lines that name ccbuf" "$(grep -c ccbuf info)" 1
}

ccbuf_info_refuses_unknown_ucx() {
    expect_status 1 on_version 99 ccbuf_info
    expect_match stdout '^warning: ccbuf stays out: .* this is UCX 1\.99;'
    expect_match stdout '^error: this ccbuf does not run on UCX'
}

test_case "ccbuf_info refuses an unknown UCX" ccbuf_info_refuses_unknown_ucx
test_case "the module joins a UCX that it knows" joins_known_ucx
test_case "the module stays out of an unknown UCX" stays_out_of_unknown_ucx
