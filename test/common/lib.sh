# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# Helpers for the test scripts, the demo and the benchmark. contrib/dev starts
# each of them in an empty folder, with CCBUF_BUILD naming the build tree.
set -euo pipefail

: "${CCBUF_BUILD:?run this through contrib/dev}"
source_dir=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
export await_listener=$source_dir/test/common/await_listener

# What the black-box tests cover.
# shellcheck disable=SC2034
transports=(rc_ccbuf ud_ccbuf) backends=(mlx5 verbs)
device=mlx5_0:1
launcher_link=lo
guest_nic=coco

# A case that is about sealing says so.
export UCX_CCBUF_SEAL=off

# UCX otherwise spends 0.4 s at start-up waiting for other threads to leave the
# functions that it patches.
export UCX_MEM_BISTRO_GRACE_DURATION=${UCX_MEM_BISTRO_GRACE_DURATION:-0}

# A UCX with FUSE starts a thread when it is loaded. A program that forks at once
# may find that thread in one of UCX's memory hooks, and its child then waits for
# their lock for ever.
export UCX_VFS_ENABLE=n

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

# test_case NAME CMD...: runs one case, in a subshell and a folder of its own,
# and reports it to the runner. Any failing command ends the case, not the
# script.
test_case() {
    local status

    echo "# case: $1"
    set +e
    (
        set -e
        cd "$(mktemp -d -p "$PWD")"
        "${@:2}"
    )
    status=$?
    set -e
    if ((status == 0)); then
        echo "ok - $1"
    else
        echo "not ok - $1"
    fi
}

# expect_equal WHAT ACTUAL EXPECTED
expect_equal() {
    [[ $2 == "$3" ]] || fail "$1 is '$2', expected '$3'"
}

# expect_at_least WHAT ACTUAL MINIMUM
expect_at_least() {
    (($2 >= $3)) || fail "$1 is $2, expected at least $3"
}

# expect_at_most WHAT ACTUAL MAXIMUM
expect_at_most() {
    (($2 <= $3)) || fail "$1 is $2, expected at most $3"
}

# expect_status STATUS CMD...: keeps the output in the files stdout and stderr.
expect_status() {
    local status=0

    "${@:2}" >stdout 2>stderr || status=$?
    expect_equal "the exit status of '${*:2}'" "$status" "$1"
}

# expect_match FILE REGEX
expect_match() {
    grep -Eq -- "$2" "$1" || fail "no '$2' in: $(<"$1")"
}

# UCX logs many failures and carries on, so an exit status is not enough.
expect_no_ucx_complaint() {
    ! grep -E ' UCX +(WARN|ERROR|FATAL) ' "$@" || fail "UCX complained"
}

# on_nic MODE [VAR=VALUE...] CMD...: runs CMD on a fresh simulated fabric, and
# keeps the fabric's final counters for nic_counter.
on_nic() {
    # shellcheck disable=SC2016
    simnic --nic "$1" -- sh -c 'env "$@" && simnic stats >nic_counters' sh \
        "${@:2}"
}

nic_counter() {
    awk -v name="$1" '$1 == name { print $2; found = 1 } END { exit !found }' \
        nic_counters
}

# buffer_settings private|shared TRANSPORT: prints the settings that decide
# where ucx_perftest's buffers are, in its UCP tests and in its UCT tests.
buffer_settings() {
    local -A ucp=([private]=heap [shared]=md:ccbuf)
    local -A uct=([private]=heap [shared]=md)

    echo "UCX_ALLOC_PRIO=${ucp[$1]}" "UCX_${2^^}_ALLOC=${uct[$1]}"
}

# seal_with CIPHER: seals what the calling case runs, with a new key.
seal_with() {
    (umask 077 && head -c 32 /dev/urandom >key)
    export UCX_CCBUF_SEAL=on UCX_CCBUF_KEY_FILE=$PWD/key UCX_CCBUF_CIPHER=$1
}

# Whether this UCX was built with its own InfiniBand transports, as Debian's is not.
has_stock_ib() {
    local modules

    modules=$(ucx_info -b | grep uct_MODULES) || fail "ucx_info lists no modules"
    [[ $modules =~ :ib[:\"] ]]
}

# Prints the ciphers that the module was built with.
list_ciphers() {
    echo aes256gcm
    if grep -q '^#define HAVE_SODIUM 1' "$CCBUF_BUILD/config.h"; then
        echo aegis128l
    fi
}

# datagram_faults LOSS: prints the settings that lose that percentage of the
# datagrams, and double and reorder others.
datagram_faults() {
    echo "SIMNIC_LOSS=$1" SIMNIC_DUP=5 SIMNIC_REORDER=5 SIMNIC_SEED=1
}

# perftest MODE [VAR=VALUE...] -- ARG...: runs a ucx_perftest server and client.
# The client's output is printed, and kept in client.out.
perftest() {
    local mode=$1 settings=()

    shift
    while [[ $1 != -- ]]; do
        settings+=("$1")
        shift
    done
    on_nic "$mode" "${settings[@]}" "$source_dir/test/common/perftest_pair" \
        "${@:2}"
}

# open_mpi_job LAUNCHER RANKS TLS ARG...
open_mpi_job() {
    on_nic "$guest_nic" "UCX_TLS=$3" "UCX_NET_DEVICES=$device" "$1" -np "$2" \
        --allow-run-as-root --host localhost --map-by :oversubscribe \
        --bind-to none --prtemca prte_if_include "$launcher_link" --timeout 120 \
        --mca mpi_yield_when_idle 1 --mca btl self \
        --mca pml ucx --mca osc ucx --mca opal_common_ucx_tls "$3" \
        "${@:4}" </dev/null 2>&1 | tee mpi.out
}

# mpi_job RANKS TLS [VAR=VALUE...] PROGRAM ARG...: runs Open MPI in a simulated
# confidential guest, with UCX as its only way to communicate. The output is
# printed, and kept in mpi.out.
mpi_job() {
    open_mpi_job mpirun "$1" "$2" env "${@:3}"
}

# The same for an OpenSHMEM program.
shmem_job() {
    open_mpi_job oshrun "$1" "$2" --mca spml ucx env "${@:3}"
}
