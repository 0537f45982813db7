#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# UCP on the buffers of a mock GPU, which the CPU cannot touch.
# CCBUF_TEST_GPU=all runs every combination.

# shellcheck source=test/clients/lib.sh
. "$(dirname "$0")/lib.sh"

unset UCX_CCBUF_ENABLE UCX_CCBUF_SEAL

chunk=262144
open=UCX_CCBUF_SEAL=off
rc=rc,mockgpu ud=ud,mockgpu
over_ip=(UCX_NET_DEVICES=lo)
nccl=("UCX_NET_DEVICES=$device" UCX_RNDV_THRESH=0 UCX_RNDV_SCHEME=get_zcopy)

# UCP's own pipeline cannot be aborted, and must lose even where it is allowed.
# UCX 1.23 allows it for put and get by default, and has no setting for that.
nixl=(UCX_RNDV_THRESH=inf UCX_RNDV_PIPELINE_ERROR_HANDLING=y)
if [[ $(ucx_info -c) == *UCX_RMA_PPLN_ENABLE* ]]; then
    nixl+=(UCX_RMA_PPLN_ENABLE=y)
fi

check=(ucp_check -c "$chunk")

# moves TLS [VAR=VALUE...] PROGRAM ARG...
moves() {
    check_pair "$@"
    expect_at_least "the bytes that UCX copied on the GPU" \
        "$(pair_total gpu_bytes)" "$(pair_total checked)"
}

# UCP's pipeline would make longer copies than ours.
moves_in_chunks() {
    moves "$@"
    expect_equal "the longest copy" "$(pair_figure gpu_longest | sort -n | tail -n 1)" "$chunk"
}

# fails REGEX TLS PROGRAM ARG...: and no side crashes.
fails() {
    if pair_job "${@:2}"; then
        fail "the job ran"
    fi
    expect_match pair.out "$1"
    ! grep -E 'died of signal|Caught signal|touched GPU memory' pair.out || fail "a side crashed"
}

refusal='ccbuf refuses an atomic on GPU memory'

# refuses_atomics TLS [VAR=VALUE...]: both sides then go on.
refuses_atomics() {
    pair_job "$@" ucp_check host gpu no-atomic put get
    expect_equal "the kinds of atomic that were refused" "$(grep -c "$refusal" pair.out)" 3
}

# A send from host memory has the host's threshold, which on open UD is above a chunk.
if [[ ${CCBUF_TEST_GPU:-} == all ]]; then
    for tls in "$rc" "$ud"; do
        for setting in UCX_CCBUF_SEAL=auto "$open" SIMNIC_LATE=1 UCX_CCBUF_THREADS=3; do
            for mode in "" -e; do
                for memory in "gpu gpu send" "gpu host send" "host gpu"; do
                    read -ra job <<<"$setting ${check[*]} $mode $memory put get"
                    test_case "$tls ${job[*]}" moves_in_chunks "$tls" "${job[@]}"
                done
            done
        done
    done
fi

test_case "no setting" moves_in_chunks "" "${as_two_nodes[@]}" \
    "${check[@]}" gpu gpu send put get
for tls in "$rc" "$ud"; do
    name=${tls%,*}
    test_case "$name, peer error mode" moves_in_chunks "$tls" \
        "${check[@]}" -e gpu gpu send put get
    test_case "$name, open" moves_in_chunks "$tls" "$open" "${check[@]}" gpu gpu send put get
    test_case "$name, NIXL's settings" moves_in_chunks "$tls" "${nixl[@]}" \
        "${check[@]}" -e gpu gpu put get
    test_case "$name, NCCL's settings" moves_in_chunks "$tls" "${nccl[@]}" \
        "${check[@]}" gpu gpu send put get
    test_case "$name, from host to GPU" moves_in_chunks "$tls" "${check[@]}" host gpu send put get
    test_case "$name, from GPU to host, atomics too" moves_in_chunks "$tls" \
        "${check[@]}" gpu host send put get atomic
    test_case "$name, an atomic on GPU memory is refused" refuses_atomics "$tls"
    test_case "$name, open, an atomic on GPU memory is refused" refuses_atomics "$tls" "$open"
done

test_case "open, peer error mode, late NIC with seed 1" moves_in_chunks "$rc" "$open" \
    SIMNIC_LATE=1 "${check[@]}" -e gpu gpu send put get
test_case "on copy threads" moves_in_chunks "$rc" UCX_CCBUF_THREADS=3 \
    "${check[@]}" gpu gpu send put get
test_case "the user's threshold wins, and zero-copy messages are gathered" moves "$rc" \
    UCX_RNDV_THRESH=inf UCX_ZCOPY_THRESH=0 ucp_check gpu gpu send
test_case "the user's scheme wins" moves "$rc" UCX_RNDV_SCHEME=put_ppln ucp_check gpu gpu send
test_case "a buffer that spans several mappings" moves_in_chunks "$rc" MOCKGPU_MAPPING=65536 \
    "${check[@]}" gpu gpu send put get
test_case "the same, where the user has UCP register whole allocations" moves_in_chunks "$rc" \
    MOCKGPU_MAPPING=65536 UCX_MOCKGPU_REG_WHOLE_ALLOC=on "${check[@]}" gpu host put get
test_case "between neighbours" pair_job all ucp_check gpu gpu send put get
test_case "over IP, with UCP's own atomics on host memory" pair_job "$rc" "${over_ip[@]}" \
    ucp_check gpu host send put get atomic

test_case "between neighbours, an atomic on GPU memory is refused" refuses_atomics all
test_case "over IP, an atomic on GPU memory is refused" refuses_atomics "$rc" "${over_ip[@]}"
test_case "in peer error mode, an atomic on GPU memory is refused" \
    fails "$refusal" "$rc" ucp_check -e host gpu no-atomic

test_case "memory that the GPU has freed is refused" \
    fails 'refused a put: .* unmapped after its registration' "$rc" ucp_check -e gpu gpu free put
test_case "a copy that fails at the target is reported" \
    fails 'refused a get: the copy to or from the GPU failed' "$rc" MOCKGPU_FAILS=70000 \
    ucp_check -e host gpu get
test_case "a copy that fails at the initiator is reported" \
    fails 'a copy of 70001 bytes from GPU memory at .* failed' "$rc" MOCKGPU_FAILS=70000 \
    ucp_check -e gpu host put
test_case "without the GPU's transport, a buffer that UCP takes for the host's is refused" \
    fails 'add cuda_copy to UCX_TLS' rc ucp_check gpu gpu send
