# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# What the tests of clients share.

# shellcheck source=test/mpi/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../mpi/lib.sh"

programs=$CCBUF_BUILD/test/clients

# Some cases crash on purpose.
ulimit -S -c 0

# sealed CMD...
sealed() {
    seal_with aes256gcm
    "$@"
}

# pair_job TLS [VAR=VALUE...] PROGRAM ARG...: runs ucp_check or nccl_calls in a
# simulated confidential guest that has the mock GPU. The output is printed, and
# kept in pair.out.
pair_job() {
    on_nic coco "UCX_TLS=$1" \
        "UCX_PLUGIN_PATH=${UCX_PLUGIN_PATH:+$UCX_PLUGIN_PATH:}$programs/.libs" \
        "PATH=$programs:$PATH" timeout --verbose 120 env "${@:2}" 2>&1 |
        tee pair.out
}

# pair_figure NAME: prints a figure of each side's last line.
pair_figure() {
    grep -oE " $1=[0-9]+" pair.out | cut -d = -f 2
}

pair_total() {
    pair_figure "$1" | awk '{ sum += $1 } END { print sum + 0 }'
}

# The same as pair_job, and every byte that was checked must have crossed the NIC.
check_pair() {
    pair_job "$@"
    expect_no_ucx_complaint pair.out
    expect_at_least "the checked bytes" "$(pair_total checked)" 1
    expect_at_least "the NIC's byte count" "$(nic_counter bytes)" \
        "$(pair_total checked)"
}
