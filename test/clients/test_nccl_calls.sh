#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# The UCP calls and the settings of NCCL's UCX plugin, on host and GPU buffers.

# shellcheck source=test/clients/lib.sh
. "$(dirname "$0")/lib.sh"

on_host() {
    check_pair "$1" "${@:2}" nccl_calls "$device" host

    # RNDV_SCHEME=get_zcopy has the receiver fetch, and most bytes are bulk.
    if [[ $1 != ud_ccbuf ]]; then
        expect_at_least "the bytes read by RDMA" "$(nic_counter read_bytes)" \
            $(($(pair_total checked) / 2))
    fi
}

on_gpu() {
    check_pair "$1,mockgpu" "${@:2}" nccl_calls "$device" gpu
    expect_at_least "the bytes that UCX copied on the GPU" \
        "$(pair_total gpu_bytes)" $((2 * $(pair_total checked)))
}

# By default the plugin keeps CUDA's transports out of UCX_TLS.
on_gpu_with_no_setting() {
    unset UCX_CCBUF_ENABLE UCX_CCBUF_SEAL
    check_pair "" nccl_calls "$device" gpu
    expect_equal "the longest copies" "$(pair_figure gpu_longest | xargs)" "262144 262144"
}

# as_in_the_manual NIC: no setting of UCX's or of ours.
as_in_the_manual() {
    unset UCX_CCBUF_ENABLE UCX_CCBUF_SEAL
    guest_nic=$1 on_host ""
}

for nic in coco hardened; do
    test_case "$nic, no setting" as_in_the_manual "$nic"
done

# UCX takes the plugin's setting for a misspelt one of its own.
with_cuda=(NCCL_UCX_CUDA_DISABLE=0 UCX_WARN_UNUSED_ENV_VARS=n)

for transport in "${transports[@]}"; do
    test_case "$transport, host buffers" on_host "$transport"
    test_case "$transport, host buffers, late NIC with seed 1" on_host \
        "$transport" SIMNIC_LATE=1
    test_case "$transport, GPU buffers" on_gpu "$transport"
    test_case "$transport, GPU buffers, CUDA allowed" on_gpu "$transport" \
        "${with_cuda[@]}"
    test_case "$transport, sealed, host buffers" sealed on_host "$transport"
    test_case "$transport, sealed, GPU buffers" sealed on_gpu "$transport" \
        "${with_cuda[@]}"
done

test_case "GPU buffers, no setting" on_gpu_with_no_setting
test_case "the job fails without the module" without_module \
    'ucp_init.*No such device' pair_job rc_ccbuf nccl_calls "$device" host
