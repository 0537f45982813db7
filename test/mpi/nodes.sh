# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# Jobs whose two ranks seem to be on two nodes, so that nothing but the NIC or a
# socket joins them. A sniffer on the sockets looks for what the program marker sends.

# shellcheck source=test/mpi/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

network=(unshare --map-root-user "$CCBUF_BUILD/test/common/isolate" --link)
# shellcheck disable=SC2034
marker=$CCBUF_BUILD/test/mpi/marker

can_make_nodes() {
    "${network[@]}" unshare --mount --uts --ipc true && return
    echo "skipped: this user may not make the namespaces of two nodes"
    return 1
}

# on_two_nodes [VAR=VALUE...] [PREFIX...] -- LAUNCHER ARG...: the options that this adds
# only make the nodes. The output is kept in mpi.out.
on_two_nodes() {
    local prefix=()

    while [[ $1 != -- ]]; do
        prefix+=("$1")
        shift
    done
    # A prefix may hide the source tree.
    cp "$source_dir/test/mpi/enter_node" .
    on_nic "${nic:-coco}" "${network[@]}" \
        "$CCBUF_BUILD/test/common/sniff" ccbuf-plaintext- \
        env "TMPDIR=$PWD" "${prefix[@]}" \
        "$2" --host "${hosts:-one,two}" --bind-to none --allow-run-as-root \
        --timeout 60 --prtemca plm_ssh_agent "$PWD/enter_node" \
        --prtemca plm_ssh_no_tree_spawn 1 "${@:3}" </dev/null 2>&1 |
        tr -d '\0' >mpi.out
}

expect_no_leak() {
    expect_match mpi.out '^sniff: 0 of [1-9][0-9]* packets held the marker, and 0 '
}

# checked_on_two_nodes ARG...: as on_two_nodes, and all data must cross the NIC.
checked_on_two_nodes() {
    on_two_nodes "$@" || fail "the job failed: $(<mpi.out)"
    expect_checked 2
    expect_checked_on_nic
    expect_no_leak
}

# expect_mode sealed|open: of each iface in the summaries of both ranks.
expect_mode() {
    expect_equal "the ifaces' modes" \
        "$(sed -n -E 's/^ccbuf: ([a-z]+):[0-9]+ [^ ]+ ([a-z]+) .*/\1 \2/p' mpi.out |
            sort -u | xargs)" "one $1 two $1"
}

# runs_bare TREE PROGRAM: an installed ccbuf serves mpirun, with no setting and with the
# folder that it was built in hidden. A second job asks only for the summary.
runs_bare() {
    # shellcheck disable=SC2016
    local hide=(unshare --mount sh -c 'mount -t tmpfs none "$0" && exec "$@"' "$1")

    unset "${!UCX_@}"
    checked_on_two_nodes "${hide[@]}" -- mpirun -np 2 "$2"
    checked_on_two_nodes UCX_CCBUF_SUMMARY=y "${hide[@]}" -- mpirun -np 2 "$2"
    expect_mode sealed
}
