#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# addresses.sh short|all: the kernel's own GID tables and routes.

# shellcheck source=test/hardware/lib.sh
. "$(dirname "$0")/../hardware/lib.sh"

# add_device NAME MTU ADDRESS...: a Soft-RoCE device on an interface of its own,
# until the case ends.
add_device() {
    local address

    ip link add "net_$1" mtu "$2" type dummy
    # shellcheck disable=SC2064
    trap "rdma link delete $1; ip link delete net_$1" EXIT
    ip link set "net_$1" up
    for address in "${@:3}"; do
        ip address add "$address" dev "net_$1"
    done
    rdma link add "$1" type rxe netdev "net_$1"
}

moves_data() {
    perftest real "UCX_TLS=$1" "UCX_NET_DEVICES=$device" -- -t tag_bw \
        -s 100000 -n 10 -w 0 -f
    expect_no_ucx_complaint client.out server.out
}

# The larger interface also gives the larger RDMA MTU, 4096.
check_ipv6() {
    add_device rxe6 9000 2001:db8::1/64
    device=rxe6:1
    moves_data "$1"
    expect_at_least "the kernel's packet count" "$(nic_counter rcvd_pkts)" 245
}

# One kernel has both ends, and would route between its own addresses.
check_unrouted() {
    local server status=0 options=(-t tag_lat -n 1 -w 0 -p 20000)

    add_device rxe1 1500 198.51.100.1/24
    ip route delete table local local 198.51.100.1
    export UCX_TLS=$1

    UCX_NET_DEVICES=rxe1:1 timeout 60 ucx_perftest "${options[@]}" \
        >server.out 2>&1 &
    server=$!
    "$await_listener" 20000 "$server"
    UCX_NET_DEVICES=rxe0:1 timeout 60 ucx_perftest 127.0.0.1 "${options[@]}" \
        >client.out 2>&1 || status=$?
    kill "$server" 2>/dev/null || true
    wait "$server" || true

    cat client.out
    ((status != 0 && status != 124)) || fail "the client's exit status is $status"
    expect_match client.out 'no IP route to the peer'
}

# The default is the IPv4 address, and index 0 has the link-local IPv6 one.
check_gid_index() {
    UCX_IB_GID_INDEX=0 moves_data "$1"
    expect_payload 1000000

    UCX_TLS=$1 UCX_IB_GID_INDEX=9 ucx_info -u t -w >info.out 2>&1 || true
    expect_match info.out 'rxe0:1: the port has no GID at index 9'
}

if [[ $1 == short ]]; then
    test_case "ud_ccbuf over IPv6" check_ipv6 ud_ccbuf
    test_case "rc_ccbuf between unrouted subnets" check_unrouted rc_ccbuf
    exit
fi

for transport in "${transports[@]}"; do
    test_case "$transport over IPv6" check_ipv6 "$transport"
    test_case "$transport between unrouted subnets" check_unrouted "$transport"
    test_case "$transport with UCX_IB_GID_INDEX" check_gid_index "$transport"
done
