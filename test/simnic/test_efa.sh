#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# Programs that were written for real EFAs: UCX's own srd, and Open MPI on
# libfabric. Each runs with the module off.
# shellcheck source=test/mpi/lib.sh disable=SC2016
. "$(dirname "$0")/../mpi/lib.sh"

export UCX_CCBUF_ENABLE=n

expect_reordering() {
    expect_at_least srd_late_arrivals "$(nic_counter srd_late_arrivals)" 1
    expect_at_least srd_late_completions "$(nic_counter srd_late_completions)" 1
}

# srd_passes COUNTER TEST SIZE
srd_passes() {
    perftest efa UCX_TLS=srd SIMNIC_LATE=7 -- -w 2 -n 200 -O 16 -t "$2" -s "$3"
    expect_no_ucx_complaint server.out client.out
    expect_at_least "$1" "$(nic_counter "$1")" 200
    expect_at_least bytes "$(nic_counter bytes)" $((200 * $3))
    expect_reordering
}

# ofi_job [VAR=VALUE...]. It leaves out the window whose owner sleeps, since an
# EFA has no atomics, and libfabric's need their target to run.
ofi_job() {
    on_nic efa FI_PROVIDER=efa FI_EFA_ENABLE_SHM_TRANSFER=0 SIMNIC_LATE=7 "$@" \
        mpirun -np 2 --allow-run-as-root --host localhost --map-by :oversubscribe \
        --bind-to none --prtemca prte_if_include lo --timeout 120 \
        --mca mpi_yield_when_idle 1 --mca pml cm --mca mtl ofi \
        --mca btl self,ofi --mca osc rdma \
        --mca opal_common_ofi_provider_include efa \
        "$program" -m 2 all-to-all p2p collectives win-create </dev/null 2>&1 |
        tee mpi.out
    expect_checked 2
    expect_checked_on_nic
    expect_reordering
}

ofi_uses_rdma() {
    ofi_job "$@"
    expect_at_least srd_reads "$(nic_counter srd_reads)" 1
    expect_at_least srd_writes "$(nic_counter srd_writes)" 1
}

ofi_does_without_rdma() {
    ofi_job SIMNIC_EFA_NO_READ=1 SIMNIC_EFA_NO_WRITE=1
    expect_equal RDMA $(($(nic_counter srd_reads) + $(nic_counter srd_writes))) 0
}

is_listed() {
    simnic --nic efa -- ibv_devinfo >devices
    expect_match devices 'hca_id:.efa_0'
}

has_only_loopback() {
    [[ $(grep -c : /proc/net/dev) == 1 ]]
}

test_case "libefa finds the device" is_listed

if has_stock_ib; then
    test_case "srd, small tags" srd_passes srd_sends tag_bw 8
    test_case "srd, large tags" srd_passes srd_reads tag_bw 100000
    test_case "srd, put" srd_passes srd_writes ucp_put_bw 5000
    SIMNIC_DOORBELL=thread test_case "srd, get (thread)" \
        srd_passes srd_reads ucp_get 5000
fi

# Software that finds an EFA takes the machine for one of AWS's, so it must not
# have a network on which to ask about that.
ompi_info >components
if has_only_loopback && grep -q 'mtl: ofi' components; then
    test_case "libfabric writes the rings" ofi_uses_rdma \
        FI_EFA_USE_DATA_PATH_DIRECT=1
    test_case "libfabric posts through libefa (thread)" ofi_uses_rdma \
        FI_EFA_USE_DATA_PATH_DIRECT=0 SIMNIC_DOORBELL=thread
    test_case "libfabric on an EFA without RDMA" ofi_does_without_rdma
fi
