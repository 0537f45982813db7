#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# ccbuf_info's verdict on each kind of NIC, held against what a job there does.

# shellcheck source=test/tools/lib.sh
. "$(dirname "$0")/lib.sh"

# As a site would have them, so that the environment has no setting at all.
node_settings=$(env | grep -E '^UCX_(PLUGIN_PATH|MEM_BISTRO|VFS)')
unset "${!UCX_@}"

# says STATUS NIC NETWORK SEALED REGEX [VAR=VALUE...]: the verdict ends in REGEX. A UCP
# program then shows, by the module's own summary, which ifaces a job gets.
says() {
    local subject=no prefix=(simnic --nic "$2" --)

    [[ $2 == none ]] && prefix=()
    [[ ${*:6} == *UCX_* ]] && subject=these
    printf '%s\n' "$node_settings" UCX_IB_MLX5_DEVX=n UCX_WARN_UNUSED_ENV_VARS=n >ucx.conf
    info "$1" "$2" "PATH=$tool_only" "${@:6}"
    expect_match report "^verdict A job with $subject settings $5\$"
    expect_value job/network "$3"
    expect_value job/sealed "$4"
    expect_value job/runs $((${#3} > 0))

    "${prefix[@]}" env UCX_CCBUF_SUMMARY=y "${@:6}" ucx_info -w -u t >job 2>&1 || true
    if [[ -z $3 ]]; then
        ! grep -q '^# UCP worker' job || fail "a job starts: $(<job)"
        return
    fi

    expect_match job '^# UCP worker'
    case $3 in
    nic) expect_match job "^ccbuf: .*_ccbuf/(mlx5|efa)_0:1 $(value process/mode) " ;;
    ip) expect_equal "the job's ifaces" "$(awk '/^ccbuf:/ { print $3, $4 }' job | sort -u)" \
        'ud_ccbuf/lo sealed' ;;
    *) ! grep '^ccbuf:' job || fail "a job uses ccbuf" ;;
    esac
}

# gets NIC FEATURES ARG...: as for says, on the NIC and with these features.
gets() {
    says 0 "$1" nic "${@:3}"
    expect_equal "the features" "$(sed -n 's|^job/ifaces/s*r[cd]_ccbuf/.*/features ||p' report)" "$2"
}

stays_out() {
    says "$1" "$2" other 0 "runs without ccbuf, in plaintext on UCX's own .*tcp.*"
    expect_value job/progress_threads 0
    ! grep 'beside sealing' report || fail "nothing is sealed here"
}

threads() {
    local cpu

    says 0 coco nic 1 'runs sealed .*' UCX_CCBUF_THREADS=3
    expect_value job/settings UCX_CCBUF_THREADS
    expect_value job/progress_threads 1
    expect_value job/copy_threads 3

    cpu=$(sed -n 's/^Cpus_allowed_list:\s*\([0-9]*\).*/\1/p' /proc/self/status)
    exits 0 taskset -c "$cpu" simnic -- env "PATH=$tool_only" ccbuf_info
    expect_match out '^  copy threads: +0$'
    expect_match out '^  settings: +none$'
    expect_equal "the last line" "$(tail -n 1 out)" \
        "A job with no settings runs sealed on $device."
}

# Without ompi_info, which takes longer than all the rest.
tool_only=$(dirname "$(command -v ccbuf_info)")
rdma=rdma_read,rdma_write

test_case "a guest" gets coco "$rdma,out_of_order" 1 "runs sealed on $device."
test_case "a guest, open" gets coco "$rdma,device_memory" 0 \
    "runs in plaintext on $device, and on UCX's own tcp." UCX_CCBUF_SEAL=off UCX_CCBUF_OOO=n
test_case "a hardened guest" gets hardened "$rdma,out_of_order,udp_handshake" 1 \
    "runs sealed on $device."
test_case "a hardened guest, with UD alone" says 1 hardened ip 1 \
    'cannot use a NIC. It runs sealed over IP.*' UCX_TLS=ud_ccbuf
test_case "threads" threads
test_case "tcp beside sealing" says 0 coco nic 0 \
    "runs sealed on $device, and in plaintext on UCX's own tcp." UCX_CCBUF_ALLOW_TCP=y
test_case "a guest without its heap" says 1 coco ip 1 \
    'cannot use a NIC. It runs sealed over IP \(lo\), which is slow.' SIMNIC_HEAP_ERROR=ENOENT
test_case "a guest without its key" says 1 coco '' '' 'cannot start.' UCX_CCBUF_SEAL=on
test_case "an ordinary NIC" stays_out 0 plain
test_case "an ordinary NIC, asked for" gets plain \
    "$rdma,out_of_order,shared_receive_queue,huge_pages" 1 "runs sealed on $device." \
    UCX_TLS=rc_ccbuf
if grep -q '^#define HAVE_EFA 1' "$CCBUF_BUILD/config.h"; then
    test_case "an EFA" stays_out 0 efa
    test_case "an EFA, asked for" gets efa "$rdma" 1 'runs sealed on efa_0:1.' UCX_TLS=srd_ccbuf
    test_case "an EFA in a guest" says 1 efa-coco ip 1 'cannot use a NIC. It runs sealed .*'
    test_case "an EFA in a guest, open" says 1 efa-coco other 0 'runs without ccbuf.*tcp.' \
        UCX_CCBUF_SEAL=off
fi
if [[ ! -e /dev/infiniband ]]; then
    test_case "no NIC" stays_out 1 none
    test_case "no NIC, but asked for" says 1 none '' '' 'cannot start.' UCX_TLS=rc_ccbuf
fi
