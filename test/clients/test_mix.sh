#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# The usual mix of a cluster: shared memory between neighbours, and ccbuf to the
# others, in one job.

# shellcheck source=test/clients/lib.sh
. "$(dirname "$0")/lib.sh"

# Rank 2 gets no shared memory device, as if it were in another guest. So two of
# the three pairs have only the NIC.
# shellcheck disable=SC2016
apart=(sh -c '[ "$OMPI_COMM_WORLD_RANK" != 2 ] || export UCX_SHM_DEVICES=
    exec "$@"' sh)

runs() {
    local checked

    check_job 3 "$1,sm,self" UCX_LOG_LEVEL=info "${apart[@]}" "$program" -m 1 \
        p2p win-create counter
    expect_match mpi.out 'tag\((sysv|posix)/memory'
    expect_match mpi.out "tag\\($1/$device"
    checked=$(awk '$1 == "checked" { print $2 }' mpi.out)
    expect_at_least "the NIC's byte count" "$(nic_counter bytes)" $((checked / 2))
}

# neighbours INTRA_NODE CHECK: the NIC's bytes against a tenth of the job's.
neighbours() {
    check_job 2 rc_ccbuf,sm,self "UCX_CCBUF_INTRA_NODE=$1" "$program" -m 4 p2p
    "$2" "the NIC's byte count" "$(nic_counter bytes)" \
        "$(awk '$1 == "checked" { print int($2 / 10) }' mpi.out)"
}

for transport in "${transports[@]}"; do
    test_case "$transport,sm,self" runs "$transport"
done

test_case "rc_ccbuf,sm,self, sealed" sealed runs rc_ccbuf
test_case "without UCX's own InfiniBand modules" check_job_on_nic 2 rc_ccbuf \
    UCX_MODULES=^ib,rdmacm "$program" -m 1 p2p
test_case "a rendezvous between neighbours stays off the NIC" \
    neighbours auto expect_at_most
test_case "UCX_CCBUF_INTRA_NODE=y lets it cross" neighbours y expect_at_least
