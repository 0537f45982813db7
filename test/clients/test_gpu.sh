#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# UCP on the buffers of a mock GPU, which the CPU cannot touch.

# shellcheck source=test/clients/lib.sh
. "$(dirname "$0")/lib.sh"

segment=8256 fragment=524288

# UCX 1.23 pipelines put and get by default, and has no setting for it.
rma_pipeline=() rma_moves=moves_in_fragments
if [[ $(ucx_info -c) == *UCX_RMA_PPLN_ENABLE* ]]; then
    rma_pipeline=(UCX_RMA_PPLN_ENABLE=y) rma_moves=moves_in_messages
fi
pipeline=(UCX_RNDV_PIPELINE_ERROR_HANDLING=y "${rma_pipeline[@]}")

# moves TRANSPORT [VAR=VALUE...] PROGRAM ARG...
moves() {
    check_pair "$1,mockgpu" "${@:2}"
    expect_at_least "the bytes that UCX copied on the GPU" \
        "$(pair_total gpu_bytes)" "$(pair_total checked)"
}

longest_copy() {
    pair_figure gpu_longest | sort -n | tail -n 1
}

moves_in_fragments() {
    moves "$@"
    expect_equal "the longest copy" "$(longest_copy)" "$fragment"
}

moves_in_messages() {
    moves "$@"
    expect_at_most "the longest copy" "$(longest_copy)" "$segment"
}

# fails REGEX TLS PROGRAM ARG...
fails() {
    if pair_job "${@:2}"; then
        fail "the job ran"
    fi
    expect_match pair.out "$1"
}

touched='the CPU touched GPU memory'

for transport in "${transports[@]}"; do
    test_case "$transport, send" moves_in_fragments "$transport" \
        ucp_check gpu gpu send
    test_case "$transport, put and get" "$rma_moves" "$transport" \
        ucp_check gpu gpu put get
    test_case "$transport, put and get, pipelined" moves_in_fragments \
        "$transport" "${rma_pipeline[@]}" ucp_check gpu gpu put get
    test_case "$transport, peer error mode" moves_in_messages "$transport" \
        ucp_check -e gpu gpu send put get
    test_case "$transport, peer error mode, send, pipelined" \
        moves_in_fragments "$transport" "${pipeline[0]}" ucp_check -e gpu gpu send
    test_case "$transport, peer error mode, put and get, pipelined" \
        moves_in_fragments "$transport" "${pipeline[@]}" \
        ucp_check -e gpu gpu put get
    test_case "$transport, NCCL's settings" "$rma_moves" "$transport" \
        "UCX_NET_DEVICES=$device" UCX_RNDV_THRESH=0 UCX_RNDV_SCHEME=get_zcopy \
        ucp_check gpu gpu send put get
    test_case "$transport, from host to GPU" moves "$transport" \
        ucp_check host gpu send put get
    test_case "$transport, from GPU to host, atomics too" moves "$transport" \
        ucp_check gpu host send put get atomic
    test_case "$transport, fragments in shared memory, late NIC with seed 1" \
        moves_in_fragments "$transport" "$shared_first" SIMNIC_LATE=1 \
        UCX_RNDV_FRAG_ALLOC_COUNT=host:4 "${pipeline[@]}" \
        ucp_check gpu gpu send put get
    test_case "$transport, sealed" sealed moves_in_fragments "$transport" \
        ucp_check gpu gpu send put get
    test_case "$transport, sealed, peer error mode" sealed moves_in_messages \
        "$transport" ucp_check -e gpu gpu send put get
    test_case "$transport, without the GPU's transport a buffer is refused" \
        fails 'cannot register .* cannot be read' "$transport" ucp_check gpu gpu send
done

# Where ccbuf has no device atomics, UCP runs its own on the target's CPU.
atomic=(ucp_check host gpu atomic)
test_case "rc_ccbuf, an atomic on GPU memory is refused" \
    fails 'cannot find remote protocol' rc_ccbuf,mockgpu "${atomic[@]}"
test_case "rc_ccbuf, sealed, an atomic on GPU memory crashes the target" \
    sealed fails "$touched" rc_ccbuf,mockgpu "${atomic[@]}"
test_case "ud_ccbuf, an atomic on GPU memory crashes the target" \
    fails "$touched" ud_ccbuf,mockgpu "${atomic[@]}"
