#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# configure names a dependency that is missing or too old.

# shellcheck source=test/common/lib.sh
. "$(dirname "$0")/../common/lib.sh"

# expect_refusal MESSAGE ARG...
expect_refusal() {
    ! "$source_dir/configure" "${@:2}" >output 2>&1 ||
        fail "configure accepted ${*:2}"
    expect_match output "configure: error: .*$1"
}

wrong_prefix() {
    expect_refusal 'nowhere/include/uct/api/uct.h does not exist' \
        "--with-ucx=$PWD/nowhere"
}

# ucx_headers MINOR MESSAGE: a UCX 1.MINOR that has no libraries.
ucx_headers() {
    mkdir -p ucx/include/uct/api
    touch ucx/include/uct/api/uct.h
    echo "#define UCT_API (1 << 24 | $1 << 16)" >ucx/include/uct/api/version.h
    expect_refusal "$2" "--with-ucx=$PWD/ucx"
}

old_rdma_core() {
    echo 'void ibv_alloc_buf(void) {}' | gcc -shared -x c -o libibverbs.so -
    expect_refusal 'rdma-core 65 or later' "LDFLAGS=-L$PWD"
}

old_jansson() {
    echo 'void json_string(void) {}' | gcc -shared -x c -o libjansson.so -
    expect_refusal 'Jansson 2.7 or later' "LDFLAGS=-L$PWD"
}

test_case "a wrong --with-ucx" wrong_prefix
test_case "UCX 1.21" ucx_headers 21 'UCX 1.21 in .* is older than 1.22'
test_case "UCX 1.99" ucx_headers 99 'UCX 1.99 in .* is newer than'
test_case "UCX without its libraries" ucx_headers 22 'libuct.so is in no lib folder'
test_case "rdma-core 64" old_rdma_core
test_case "Jansson 2.6" old_jansson
