#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# Unmodified programs over srd_ccbuf, on an EFA that reorders: open and sealed, with
# both kinds of RDMA, with reads alone and with neither. The tests of ucx_perftest take
# turns at those six; CCBUF_TEST_EFA=all runs each on all of them.

# shellcheck source=test/perftest/lib.sh
. "$(dirname "$0")/../perftest/lib.sh"
# shellcheck source=test/mpi/lib.sh
. "$source_dir/test/mpi/lib.sh"

grep -q '^#define HAVE_EFA 1' "$CCBUF_BUILD/config.h" || exit 77

guest_nic=efa device=efa_0:1
setups=("off both" "auto both" "off read" "auto none" "auto read" "off none")

# within SETUP CMD...
within() {
    export UCX_CCBUF_SEAL=${1% *} SIMNIC_LATE=1
    [[ $1 == *both ]] || export SIMNIC_EFA_NO_WRITE=1
    [[ $1 != *none ]] || export SIMNIC_EFA_NO_READ=1
    "${@:2}"
    expect_at_least "the SRD sends" "$(nic_counter srd_sends)" 1
}

# mpi_moves_by both|read|none RANKS ARG...
mpi_moves_by() {
    check_job_on_nic "$2" srd_ccbuf "$program" "${@:3}"
    expect_at_least "the overtaken requests" "$(nic_counter srd_late_arrivals)" 1
    expect_equal "the use of reads" "$(($(nic_counter srd_reads) > 0))" \
        "$([[ $1 == none ]] && echo 0 || echo 1)"
    expect_equal "the use of writes" "$(($(nic_counter srd_writes) > 0))" \
        "$([[ $1 == both ]] && echo 1 || echo 0)"
}

buffers=(private shared)
for j in "${!setups[@]}"; do
    setup=${setups[j]} label="SEAL=${setups[j]% *}, RDMA: ${setups[j]#* }"
    for i in "${!tests[@]}"; do
        [[ ${CCBUF_TEST_EFA:-} == all ]] || ((j == i % ${#setups[@]} && i % 3 != 2)) ||
            continue
        read -r name api operation <<<"${tests[i]}"
        test_case "$label, $name" within "$setup" check_test srd_ccbuf \
            "${buffers[i / ${#setups[@]} % 2]}" "$name" "$api" "$operation" 0
    done

    if [[ ${CCBUF_TEST_EFA:-} == all ]]; then
        test_case "$label, MPI" within "$setup" mpi_moves_by "${setup#* }" 4
    elif ((j < 4)); then
        test_case "$label, MPI" within "$setup" mpi_moves_by "${setup#* }" 2 -m 1
    fi
done

survives_kills() {
    on_nic efa UCX_TLS=srd_ccbuf UCX_CCBUF_CM_DEVICES=all \
        "$source_dir/test/clients/io_demo_churn" "${CCBUF_IO_DEMO_SECONDS:-2}"
    expect_at_least "the NIC's byte count" "$(nic_counter bytes)" 1000000
}

for setup in "${setups[@]:0:2}"; do
    [[ ${CCBUF_TEST_EFA:-} == all ]] || continue
    test_case "SEAL=${setup% *}, io_demo with killed peers" within "$setup" \
        survives_kills
done
