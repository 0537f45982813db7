#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# ucx_perftest through UCP, with its target buffer on the NIC.

# shellcheck source=test/common/lib.sh
. "$(dirname "$0")/../common/lib.sh"

# passes NIC TLS TEST SIZE...
passes() {
    local size

    for size in "${@:4}"; do
        perftest "$1" "UCX_TLS=$2" -- -t "$3" -m host,rdma -s "$size" -n 20 -w 0
        expect_no_ucx_complaint client.out server.out
        expect_at_least "the bytes to and from device memory" \
            "$(nic_counter dm_bytes)" $((20 * size))
    done
}

# is_refused NIC SIZE REGEX [VAR=VALUE...]: in one process, so that no peer waits.
is_refused() {
    ! on_nic "$1" UCX_TLS=rc_ccbuf "${@:4}" timeout 60 \
        ucx_perftest -l -t ucp_put_bw -m host,rdma -s "$2" -n 20 >output 2>&1 ||
        fail "it passed"
    expect_match output "ERROR +mlx5_0: $3"
}

# is_shown NIC BYTES
is_shown() {
    on_nic "$1" ccbuf_info --json >output
    expect_match output "\"device_memory\": *$2\\b"
}

for setup in "coco rc_ccbuf" "plain rc_ccbuf,ud_ccbuf,sm,self"; do
    read -r nic tls <<<"$setup"
    for test in ucp_put_lat ucp_put_bw ucp_get; do
        test_case "$setup $test" passes "$nic" "$tls" "$test" 8 30001
    done
    for test in ucp_add ucp_fadd ucp_swap ucp_cswap; do
        test_case "$setup $test" passes "$nic" "$tls" "$test" 4 8
    done
done

test_case "too much" is_refused coco 200000 "no device memory for"
test_case "sealed" is_refused coco 8 "cannot allocate device memory: .* sealed" \
    UCX_CCBUF_SEAL=auto
test_case "hardened" is_refused hardened 8 "cannot allocate device memory: .* has none"
test_case "ccbuf_info shows its size" is_shown coco 131072
test_case "ccbuf_info shows that there is none" is_shown hardened 0
