#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# Open MPI's collectives through UCC, which has a UCP worker of its own.

# shellcheck source=test/clients/lib.sh
. "$(dirname "$0")/lib.sh"

ompi_info --parsable >components
if ! grep -q '^mca:coll:ucc:' components; then
    echo "this Open MPI was built without UCC"
    exit 77
fi

ucc=(OMPI_MCA_coll_ucc_enable=1 OMPI_MCA_coll_ucc_priority=100
    'UCC_TLS=ucp,self')

# Open MPI hands whatever UCC refuses to its own algorithms, in silence.
runs_collectives() {
    local name

    check_job_on_nic "$2" "$1" "${ucc[@]}" UCC_COLL_TRACE=info "$program" \
        collectives
    for name in Allgather Allreduce Alltoall Barrier Bcast Gather Reduce; do
        expect_match mpi.out "coll_init: $name\\b.*TL_UCP"
    done
}

for transport in "${transports[@]}"; do
    test_case "$transport, 3 ranks" runs_collectives "$transport" 3
done

test_case "rc_ccbuf, sealed" sealed runs_collectives rc_ccbuf 2
