#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# Unmodified Open MPI in a confidential guest, with checked data.

# shellcheck source=test/common/lib.sh
. "$(dirname "$0")/../common/lib.sh"

program=$CCBUF_BUILD/test/mpi/mpi_check
shared_first=UCX_ALLOC_PRIO=md:ccbuf,md:sysv,md:posix,mmap,heap

# check_job RANKS TLS [VAR=VALUE...] PROGRAM ARG...
check_job() {
    mpi_job "$@"
    expect_no_ucx_complaint mpi.out
    expect_match mpi.out "^checked [1-9][0-9]* bytes between $1 ranks"
}

# The same, and every byte that the program checked must have crossed the NIC.
check_job_on_nic() {
    check_job "$@"
    expect_at_least "the NIC's byte count" "$(nic_counter bytes)" \
        "$(awk '$1 == "checked" { print $2 }' mpi.out)"
}

for transport in "${transports[@]}"; do
    for backend in "${backends[@]}"; do
        for ranks in 2 4; do
            test_case "$transport $backend, $ranks ranks" check_job_on_nic \
                "$ranks" "$transport" "UCX_CCBUF_BACKEND=$backend" "$program"
        done
    done

    test_case "$transport, 256 MiB messages" check_job_on_nic 2 "$transport" \
        "$program" -m 256 p2p
    test_case "$transport, late NIC with seed 1" check_job_on_nic 2 \
        "$transport" SIMNIC_LATE=1 "$program"
    test_case "$transport, windows in shared memory" check_job_on_nic 2 \
        "$transport" "$shared_first" "$program" win-allocate win-send

    # With sm, UCX reads a neighbour's memory by cma, which fails on the heap.
    test_case "$transport,sm,self" check_job 2 "$transport,sm,self" "$program"
    test_case "$transport,sm,self, ccbuf allocating first" check_job 2 \
        "$transport,sm,self" "$shared_first" "$program" win-allocate win-send
done
