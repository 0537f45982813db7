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

for transport in "${transports[@]}"; do
    test_case "$transport,sm,self" runs "$transport"
done

test_case "rc_ccbuf,sm,self, sealed" sealed runs rc_ccbuf
