#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# One-sided operations on a target that makes no call, many peers at once, and
# both transports in one job.

# shellcheck source=test/mpi/lib.sh
. "$(dirname "$0")/lib.sh"

spinning_pe_sees_a_put() {
    OMPI_CC=gcc OSHMEM_CC=gcc oshcc -O2 -Wall -Wextra -Werror -o shmem_spin \
        "$source_dir/test/mpi/shmem_spin.c"
    shmem_job 2 "$1" ./shmem_spin
    expect_no_ucx_complaint mpi.out
    expect_match mpi.out '^20 hops in static data, 20 on the heap$'
    expect_at_least "the NIC's work requests" "$(nic_counter work_requests)" 40
}

# The NIC's atomics and a CPU's do not exclude each other, so all ranks must use
# the same kind: in a small job the NIC's, and in a large one the target's CPU.
counter_loses_no_update() {
    check_job 4 rc_ccbuf,ud_ccbuf "$shared_first" "UCX_NUM_EPS=$1" "$program" \
        counter
    if [[ $2 == rc_ccbuf ]]; then
        expect_at_least "the NIC's atomics" "$(nic_counter atomics)" 1200
    else
        expect_equal "the NIC's atomics" "$(nic_counter atomics)" 0
        expect_equal "the NIC's RDMA writes" "$(nic_counter rdma_writes)" 0
    fi
}

read -ra faults <<<"$(datagram_faults 10)"

for transport in "${transports[@]}"; do
    test_case "$transport, first contact with a sleeping target" \
        check_job_on_nic 4 "$transport" "$program" win-sleep
    test_case "$transport, a spinning OpenSHMEM PE sees a put" \
        spinning_pe_sees_a_put "$transport"
    test_case "$transport, 16 ranks connect at once with ${faults[*]}" \
        check_job_on_nic 16 "$transport" "${faults[@]}" "$program" all-to-all
done

test_case "both transports, a small job's counter" counter_loses_no_update 4 \
    rc_ccbuf
test_case "both transports, a large job's counter" counter_loses_no_update \
    100000 ud_ccbuf
