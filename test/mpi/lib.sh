# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# What the MPI test scripts share.

# shellcheck source=test/common/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../common/lib.sh"

# shellcheck disable=SC2034
program=$CCBUF_BUILD/test/mpi/mpi_check \
    shared_first=UCX_ALLOC_PRIO=md:ccbuf,md:sysv,md:posix,mmap,heap

# expect_checked RANKS: the job in mpi.out ran to its end.
expect_checked() {
    expect_no_ucx_complaint mpi.out
    expect_match mpi.out "^checked [1-9][0-9]* bytes between $1 ranks"
}

# Every byte that the job checked must have crossed the NIC.
expect_checked_on_nic() {
    expect_at_least "the NIC's byte count" "$(nic_counter bytes)" \
        "$(awk '$1 == "checked" { print $2 }' mpi.out)"
}

# check_job RANKS TLS [VAR=VALUE...] PROGRAM ARG...
check_job() {
    mpi_job "$@"
    expect_checked "$1"
}

check_job_on_nic() {
    check_job "$@"
    expect_checked_on_nic
}

# without_module REGEX CMD...: a sealed job must fail, and say REGEX, rather than
# take another way.
without_module() {
    seal_with aes256gcm
    # mpirun's complaint ends in a NUL, which would hide the case's verdict.
    if UCX_MODULES=^ccbuf device=all "${@:2}" 2>&1 | tr -d '\0' >job.out; then
        fail "the job ran: $(<job.out)"
    fi
    expect_match job.out "$1"
}
