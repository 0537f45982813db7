# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# What the tests of clients share.

# shellcheck source=test/mpi/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../mpi/lib.sh"

programs=$CCBUF_BUILD/test/clients

# The two sides then share no memory.
# shellcheck disable=SC2034
as_two_nodes=(UCX_SHM_DEVICES= UCX_WARN_INVALID_CONFIG=n)

# Some cases crash on purpose.
ulimit -S -c 0

# sealed CMD...
sealed() {
    seal_with aes256gcm
    "$@"
}

# pair_job TLS [VAR=VALUE...] PROGRAM ARG...: runs one of this folder's programs
# in a simulated confidential guest that has the mock GPU. An empty TLS sets none.
# The output is printed, and kept in pair.out.
pair_job() {
    on_nic "$guest_nic" ${1:+"UCX_TLS=$1"} \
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

check_pair() {
    pair_job "$@"
    expect_pair_on_nic
}

# Every byte that the job checked must have crossed the NIC.
expect_pair_on_nic() {
    expect_no_ucx_complaint pair.out
    expect_at_least "the checked bytes" "$(pair_total checked)" 1
    expect_at_least "the NIC's byte count" "$(nic_counter bytes)" \
        "$(pair_total checked)"
}
