#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# Unmodified Open MPI in a confidential guest, with checked data.

# shellcheck source=test/mpi/lib.sh
. "$(dirname "$0")/lib.sh"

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

for loss in 1 10; do
    read -ra faults <<<"$(datagram_faults "$loss")"
    test_case "ud_ccbuf, ${faults[*]}" check_job_on_nic 2 ud_ccbuf \
        "${faults[@]}" "$program" -m 1
done
