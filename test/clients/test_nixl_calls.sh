#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# The UCP calls and the settings of NIXL, alone and with vLLM's threads, in a
# guest with no ccbuf setting. CCBUF_TEST_NIXL=all runs every combination.

# shellcheck source=test/clients/lib.sh
. "$(dirname "$0")/lib.sh"

unset UCX_CCBUF_ENABLE UCX_CCBUF_SEAL

refusal='its remote key was destroyed while it was queued'

# nixl_job NIC [VAR=VALUE...] nixl_calls ARG...
nixl_job() {
    guest_nic=$1 pair_job "" "${as_two_nodes[@]}" "${@:2}"
}

# runs NIC ...: as for nixl_job. Each abort may log one line.
runs() {
    local aborts

    nixl_job "$@"
    aborts=$(printf '%s\n' "$@" | grep -c -- '-abort$' || true)
    expect_at_most "the refusals in the log" "$(grep -c "$refusal" pair.out || true)" "$aborts"
    sed -i "/$refusal/d" pair.out
    expect_pair_on_nic
    if [[ $* == *SEAL=off* ]]; then
        expect_at_least "the NIC's copies of plaintext" "$(pair_total plaintext)" 1
    else
        expect_equal "the NIC's copies of plaintext" "$(pair_figure plaintext | xargs)" "0 0"
    fi
}

# Blocks that fit no frame hold two thirds of the bytes.
runs_by_rdma() {
    runs "$@" read
    expect_at_least "the bytes read by RDMA" "$(nic_counter read_bytes)" \
        $(($(pair_total checked) * 3 / 5))
}

runs_in_chunks() {
    runs "$@"
    expect_equal "the GPU's longest copies" "$(pair_figure gpu_longest | xargs)" "262144 262144"
}

# The NIC would otherwise try for 9 s.
survives() {
    nixl_job "$1" UCX_RC_TIMEOUT=50ms "${@:2}"
    expect_match pair.out '^the batch failed: '
    expect_pair_on_nic
}

batches=(read write read-asleep write-asleep) aborts=(read-abort write-abort)
vllm=(UCX_TLS=all UCX_NET_DEVICES=all UCX_RCACHE_MAX_UNRELEASED=1024)
dynamo=("UCX_TLS=rc_x,rc,mockgpu" UCX_RNDV_SCHEME=get_zcopy UCX_RNDV_THRESH=0)

if [[ ${CCBUF_TEST_NIXL:-} == all ]]; then
    for nic in coco hardened; do
        for setting in UCX_TLS=all UCX_CCBUF_SEAL=off SIMNIC_LATE=1; do
            for args in host "-t host" gpu "-t gpu"; do
                read -ra job <<<"$nic $setting nixl_calls $args"
                test_case "${job[*]}" runs "${job[@]}" "${batches[@]}" "${aborts[@]}"
                for step in read-kill write-kill; do
                    test_case "${job[*]} $step" survives "${job[@]}" "$step"
                done
            done
        done
    done
fi

test_case "batches, and a sleeping target" runs coco nixl_calls host "${batches[@]}"
test_case "the same with vLLM's threads and settings, hardened" runs hardened "${vllm[@]}" \
    nixl_calls -t host "${batches[@]}"
test_case "Dynamo's settings read by RDMA" runs_by_rdma coco "${dynamo[@]}" nixl_calls -t host
test_case "aborts, hardened" runs hardened nixl_calls host "${aborts[@]}"
test_case "aborts with threads" runs coco nixl_calls -t host "${aborts[@]}"
test_case "an abort, open" runs coco UCX_CCBUF_SEAL=off nixl_calls host read-abort
test_case "a target is killed, hardened" survives hardened nixl_calls host write-kill
test_case "a target is killed, with threads" survives coco nixl_calls -t host read-kill
test_case "GPU buffers, with threads" runs_in_chunks coco nixl_calls -t gpu read write
test_case "GPU buffers, a sleeping target and an abort" runs_in_chunks coco nixl_calls gpu \
    read-asleep write-abort
test_case "GPU buffers, a target is killed" survives coco nixl_calls gpu read-kill
