#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# Unmodified programs on the hardened NIC, open and sealed, on both back ends. The
# tests of ucx_perftest take turns at those four; CCBUF_TEST_HARDENED=all runs each
# on all of them.

# shellcheck source=test/perftest/lib.sh
. "$(dirname "$0")/../perftest/lib.sh"
# shellcheck source=test/mpi/lib.sh
. "$source_dir/test/mpi/lib.sh"

guest_nic=hardened
setups=("auto mlx5" "off verbs" "auto verbs" "off mlx5")

# within SETUP CMD...: no setting chooses the verbs back end. The provider does, by
# keeping its queues to itself.
within() {
    export UCX_CCBUF_SEAL=${1% *}
    [[ $1 == *mlx5 ]] || export SIMNIC_PLAIN_VERBS=1
    "${@:2}"
}

survives_kills() {
    on_nic hardened UCX_TLS=rc UCX_RC_TIMEOUT=100ms \
        "$source_dir/test/clients/io_demo_churn" "${CCBUF_IO_DEMO_SECONDS:-2}"
    expect_at_least "the NIC's byte count" "$(nic_counter bytes)" 1000000
}

buffers=(private shared)
for j in "${!setups[@]}"; do
    setup=${setups[j]} label="SEAL=${setups[j]}"
    for i in "${!tests[@]}"; do
        [[ ${CCBUF_TEST_HARDENED:-} == all ]] || ((j == i % ${#setups[@]})) || continue
        read -r name api operation <<<"${tests[i]}"
        test_case "$label, $name" within "$setup" check_test rc_ccbuf \
            "${buffers[i / ${#setups[@]} % 2]}" "$name" "$api" "$operation" 0
    done

    parts=(all-to-all)
    [[ ${CCBUF_TEST_HARDENED:-} != all ]] || parts=()
    test_case "$label, MPI on 16 ranks" within "$setup" check_job_on_nic 16 rc_ccbuf \
        "$program" -m 1 "${parts[@]}"
    test_case "$label, io_demo with killed peers" within "$setup" survives_kills
done

# The tool neither tries UD nor plans on it.
info_does_without_ud() {
    on_nic hardened ccbuf_info >report
    expect_match report 'loopback: +passed'
    ! grep -E 'ud_ccbuf|^(warning|error)' report || fail "$(<report)"
    simnic --nic hardened -- ccbuf_info --plan 1024 --per-node 8 >plan
    expect_match plan 'transport: +rc_ccbuf'
}

test_case "ccbuf_info" info_does_without_ud
