#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# Open MPI's OpenSHMEM: puts, gets and atomics with checked data.

# shellcheck source=test/clients/lib.sh
. "$(dirname "$0")/lib.sh"

shmem_check=$PWD/shmem_check
OMPI_CC=gcc OSHMEM_CC=gcc oshcc -O1 -Wall -Wextra -Werror -o "$shmem_check" \
    "$source_dir/test/clients/shmem_check.c"

runs() {
    shmem_job "$2" "$1" "$shmem_check"
    expect_checked "$2"
    expect_checked_on_nic
}

for transport in "${transports[@]}"; do
    test_case "$transport, 3 PEs" runs "$transport" 3
done

test_case "rc_ccbuf, sealed" sealed runs rc_ccbuf 2
test_case "the job fails without the module" without_module \
    'No components were able to be opened' shmem_job 2 rc_ccbuf "$shmem_check"
