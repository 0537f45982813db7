#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# What an unmodified UCX program gets in a guest: ccbuf in place of UCX's own
# InfiniBand transports, and no plaintext lane beside sealing.

# shellcheck source=test/clients/lib.sh
. "$(dirname "$0")/lib.sh"

unset UCX_CCBUF_ENABLE
topology=()

# The lanes of a worker that leave the node, less those that only connect.
lanes() {
    simnic "${topology[@]}" -- env "$@" ucx_info -p -w -u t >info.out
    awk '/ resource / && $NF !~ /\/memory$|^[a-z]+_[a-z0-9]+\/lo$/ { print $NF }' \
        info.out | sort | xargs
}

# lists LANES VAR=VALUE...
lists() {
    expect_equal "the lanes" "$(lanes "${@:2}")" "$1"
    expect_match info.out '^# UCP worker'
    ! grep ' UCX  *ERROR' info.out || fail "UCX complained"
}

# runs_as LANES [TLS]: ucp_check has both sides in one node.
runs_as() {
    lists "$1" ${2:+"UCX_TLS=$2"}
    expect_no_ucx_complaint info.out
    on_nic coco ${2:+"UCX_TLS=$2"} UCX_SHM_DEVICES= UCX_WARN_INVALID_CONFIG=n \
        timeout 120 "$programs/ucp_check" host host send put get 2>&1 | tee pair.out
    expect_no_ucx_complaint pair.out
    expect_at_least "the checked bytes" "$(pair_total checked)" 1
    expect_at_least "the NIC's byte count" "$(nic_counter bytes)" "$(pair_total checked)"
}

stock_is_not_probed() {
    simnic -- env UCX_LOG_LEVEL=debug ucx_info -d >devices
    expect_equal "the domains on the NIC" \
        "$(grep -A 1 'Memory domain: mlx5_0' devices | awk '/Component/ { print $3 }')" ccbuf
    ! grep -E 'ib_(device|iface)\.c|failed to open (interface|memory)' devices || fail "it was probed"
}

stock_is_back() {
    [[ $(lanes "$@" || true) == *ud_verbs/$device* ]] || fail "$(<info.out)"
    expect_match info.out 'ERROR.*Operation not supported'
}

# mixed CMD...: mlx5_1 is an ordinary NIC.
mixed() {
    printf '%s\n' 'mlx5_0:1 ib' 'mlx5_1:1 ib plain' >ports
    topology=(--topology ports)
    "$@"
}

# Each side sees the other's stock and ccbuf lanes under one name.
two_kinds_carry_one_job() {
    simnic "${topology[@]}" -- sh -ec '"$@"; simnic stats mlx5_0 >ours; simnic stats mlx5_1 >theirs' sh \
        env UCX_TLS=rc_x UCX_IB_MLX5_DEVX=n timeout 120 "$programs/ucp_check" host host send \
        2>&1 | tee pair.out
    expect_no_ucx_complaint pair.out
    expect_at_least "the bytes on both NICs" \
        "$(awk '$1 == "bytes" { sum += $2 } END { print sum }' ours theirs)" \
        "$(pair_total checked)"
}

# stops REGEX VAR=VALUE...
stops() {
    ! simnic "${topology[@]}" -- env "${@:2}" "$programs/ucp_check" host host send >out 2>&1 ||
        fail "it ran: $(<out)"
    expect_match out "$1"
}

# runs_over_ip CAUSE VAR=VALUE...: and stops where it may not
runs_over_ip() {
    simnic "${topology[@]}" -- env "${@:2}" UCX_SHM_DEVICES= UCX_WARN_INVALID_CONFIG=n \
        timeout 120 "$programs/ucp_check" host host send put get 2>&1 | tee pair.out
    expect_at_least "the checked bytes" "$(pair_total checked)" 1
    expect_equal "the log's lines" "$(grep -c ' UCX  *[A-Z]' pair.out)" 2
    expect_equal "the warnings" "$(grep -c "WARN.*runs sealed over IP.*$1" pair.out)" 2

    stops "$1" "${@:2}" UCX_CCBUF_CM_DEVICES=none
    expect_match out 'is to be sealed, and ccbuf cannot start'
}

runs_without_a_port() {
    echo 'mlx5_0:1 ethernet' >ports
    topology=(--topology ports)
    runs_over_ip 'the port has no GID'
}

# with_no_setting CMD...
with_no_setting() {
    unset UCX_CCBUF_SEAL
    "$@"
}

hardened() {
    topology=(--nic hardened)
    "$@"
}

another_ucx_stops_it() {
    echo 'void ucp_get_version(int *a, int *b, int *c) { *a = 2; *b = *c = 0; }' |
        gcc -shared -fPIC -x c -o version.so -
    # shellcheck disable=SC2016
    local run=(simnic -- sh -c 'LD_PRELOAD=$PWD/version.so:$LD_PRELOAD ucx_info -p -u t')

    UCX_TLS=self,tcp expect_status 1 "${run[@]}"
    expect_match stdout 'this is UCX 2\.0'
    expect_match stdout 'ccbuf ends this process'
    UCX_TLS=self,tcp UCX_CCBUF_SEAL=off expect_status 0 "${run[@]}"
}

rc=rc_mlx5/$device ud=ud_mlx5/$device
test_case "UCX_TLS unset" sealed runs_as "$rc $ud"
test_case "UCX_TLS=all" sealed runs_as "$rc $ud" all
test_case "UCX_TLS=ib" runs_as "$rc $ud" ib
for tls in rc,sm,self rc_x ^ud ^ud_ccbuf; do
    test_case "UCX_TLS=$tls" sealed runs_as "$rc" "$tls"
done
test_case "UCX_TLS=ud" runs_as "$ud" ud
test_case "UCX_TLS=dc" runs_as "dc_mlx5/$device" dc
test_case "UCX_TLS=rc_v,ud_v" lists "rc_verbs/$device ud_verbs/$device" UCX_TLS=rc_v,ud_v
test_case "a name without its aliases" lists "rc_verbs/$device" 'UCX_TLS=\rc_verbs'
test_case "our own name" runs_as "rc_ccbuf/$device" rc_ccbuf
test_case "our own name beside a stock one" lists "rc_ccbuf/$device $ud" UCX_TLS=ib,rc_ccbuf
test_case "UCX_TLS=^ib" sealed lists "rc_ccbuf/$device ud_ccbuf/$device" UCX_TLS=^ib
test_case "the stock transports are not probed" stock_is_not_probed

test_case "tcp stays in open mode" lists "$rc tcp/lo $ud"
test_case "tcp is withdrawn though it is named" sealed lists "$rc" UCX_TLS=rc,tcp
test_case "ALLOW_TCP keeps it" sealed lists "$rc tcp/lo $ud" UCX_CCBUF_ALLOW_TCP=y
test_case "so does a job that leaves ccbuf out" sealed lists tcp/lo UCX_TLS=tcp
test_case "STAND_IN=n keeps our names, and still seals" sealed lists \
    "rc_ccbuf/$device ud_ccbuf/$device" UCX_CCBUF_STAND_IN=n

test_case "no setting withdraws tcp too" with_no_setting lists "$rc $ud"
test_case "a hardened NIC has no UD" with_no_setting hardened lists "$rc"

test_case "with no heap, a job runs over IP" with_no_setting runs_over_ip \
    CONFIG_DMABUF_HEAPS_SYSTEM_CC_SHARED SIMNIC_HEAP_ERROR=ENOENT
test_case "so it does with no port" sealed runs_without_a_port
test_case "and with no device" sealed runs_over_ip 'no RDMA device opens' SYSFS_PATH=/nonexistent
test_case "and with UD alone on a hardened NIC" with_no_setting hardened runs_over_ip \
    'it has no UD' UCX_TLS=ud
test_case "an unknown interface for the handshake stops it" hardened stops \
    'HANDSHAKE_DEVICE=eth9' UCX_CCBUF_HANDSHAKE_DEVICE=eth9
test_case "so does a UCX that the module does not fit" with_no_setting another_ucx_stops_it
for name in CCBUF_SEAL=on RC_CCBUF_RING_SIZE=1m; do
    test_case "NCCL_UCX_$name is an error" stops "set UCX_${name%=*} instead" "NCCL_UCX_$name"
done
test_case "a prefixed setting that agrees" lists "$rc" UCX_TLS=rc NCCL_UCX_CCBUF_SEAL=off

has_stock_ib || exit 0
test_case "STAND_IN=n" stock_is_back UCX_CCBUF_STAND_IN=n
test_case "ENABLE=n" sealed stock_is_back UCX_CCBUF_ENABLE=n
test_case "an ordinary NIC keeps its transports" mixed lists \
    "$rc rc_mlx5/mlx5_1:1 ud_mlx5/mlx5_1:1" UCX_TLS=rc_x UCX_IB_MLX5_DEVX=n
test_case "but not beside sealing" sealed mixed lists "$rc $ud"
test_case "stock and ccbuf lanes of one name" mixed two_kinds_carry_one_job
