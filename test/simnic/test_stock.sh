#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# Programs that were written for real NICs: rdma-core's examples, and
# ucx_perftest on UCX's own transports.
# shellcheck source=test/common/lib.sh disable=SC2016
. "$(dirname "$0")/../common/lib.sh"

# pingpong NIC [VAR=VALUE...] PROGRAM ARG...: a server, and once it listens, its
# client.
pingpong() {
    on_nic "$1" sh -c '
        port=$((10000 + $$ % 10000))
        timeout 60 env "$@" -n 100 -p $port &
        "$await_listener" $port $! || exit
        timeout 60 env "$@" -n 100 -p $port 127.0.0.1 && wait $!' sh "${@:2}"
}

pingpong_passes() {
    pingpong "$@" -c >output 2>&1 || fail "$(<output)"
    ! grep -E 'invalid data|simnic:' output || fail "it complained"
    expect_at_least "the NIC's byte count" "$(nic_counter bytes)" 200000
}

pingpong_fails() {
    ! pingpong coco ibv_rc_pingpong >output 2>&1 || fail "it passed"
    expect_match output "Couldn't register MR"
}

hostile_nic_breaks_pingpong() {
    pingpong coco SIMNIC_HOSTILE=1 SIMNIC_HOSTILE_RATE=0 ibv_rc_pingpong -U
    ! pingpong coco SIMNIC_HOSTILE=1 SIMNIC_HOSTILE_RATE=100 timeout 2 \
        ibv_rc_pingpong -U >output 2>&1 || fail "it passed"
}

# tag_test NIC TLS ARG...
tag_test() {
    perftest "$1" UCX_CCBUF_ENABLE=n "UCX_TLS=$2" "UCX_NET_DEVICES=$device" -- \
        -w 2 "${@:3}"
}

# tag_tests_pass TLS COUNTER
tag_tests_pass() {
    local test

    for test in "tag_lat -s 8" "tag_sync_lat -s 2000" "tag_bw -s 100000"; do
        # shellcheck disable=SC2086
        tag_test plain "$1" -n 20 -t $test
        expect_no_ucx_complaint server.out client.out
        expect_at_least "$2" "$(nic_counter "$2")" 20
    done
    expect_at_least bytes "$(nic_counter bytes)" 2000000
}

tag_test_fails() {
    ! tag_test coco "$1" -n 20 -t tag_lat >output 2>&1 || fail "it passed"
    expect_match output "ERROR.*Operation not supported"
}

for engine in trap thread; do
    [[ $engine == trap && $(uname -m) != x86_64 ]] && continue
    for run in "coco ibv_rc_pingpong -U" "coco ibv_rc_pingpong -U -e" \
        "coco SIMNIC_LATE=7 ibv_rc_pingpong -U -N" "plain ibv_rc_pingpong" \
        "plain ibv_rc_pingpong -j" \
        "plain ibv_ud_pingpong -g 0" "plain ibv_srq_pingpong -e"; do
        # shellcheck disable=SC2086
        SIMNIC_DOORBELL=$engine test_case "$run ($engine)" pingpong_passes $run
    done
done
test_case "coco ibv_rc_pingpong fails" pingpong_fails
test_case "hostile mode follows its variables" hostile_nic_breaks_pingpong

has_stock_ib || exit 0

# The RC transports connect with the help of a UD one.
for stock in rc_verbs,ud_verbs:sends rc_mlx5,ud_mlx5:sends ud_verbs:datagrams \
    ud_mlx5:datagrams; do
    tls=${stock%:*}
    test_case "$tls passes on plain" tag_tests_pass "$tls" "${stock#*:}"
    test_case "$tls fails on coco" tag_test_fails "$tls"
done
SIMNIC_DOORBELL=thread SIMNIC_LATE=7 test_case "rc_mlx5 passes late (thread)" \
    tag_tests_pass rc_mlx5,ud_mlx5 sends
