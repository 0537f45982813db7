#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# UCX's own client and server, which use the connection manager and the peer
# error mode, with validated data and without tcp. CCBUF_IO_DEMO_SECONDS says
# for how long each of the last cases kills their peers.

# shellcheck source=test/clients/lib.sh
. "$(dirname "$0")/lib.sh"

cat >pair <<'SCRIPT'
set -eu
args=(-p 20331 -d 1:300000 -q)
timeout 120 io_demo "${args[@]}" >server.out 2>&1 &
trap 'kill $!; wait' EXIT
"$await_listener" 20331 $!
timeout 100 io_demo 127.0.0.1 "${args[@]}" -o read,write -i 100 -w 4 -c 1 \
    >client.out 2>&1
SCRIPT
pair=$PWD/pair

# serves TRANSPORT VAR=VALUE...
serves() {
    on_nic coco "UCX_TLS=$1" "${@:2}" bash "$pair" ||
        fail "$(cat client.out server.out)"
    expect_match client.out "Client exit with status 'OK'"
    expect_no_ucx_complaint client.out server.out
    expect_at_least "the NIC's byte count" "$(nic_counter bytes)" 1000000

    # The device that the connection manager starts on has only datagrams.
    if [[ $1 != ud* ]]; then
        expect_at_least "the bytes moved by RDMA" \
            $(($(nic_counter write_bytes) + $(nic_counter read_bytes))) 1000000
    fi
}

# survives TRANSPORT VAR=VALUE...
survives() {
    on_nic coco "UCX_TLS=$1" "${@:2}" \
        "$source_dir/test/clients/io_demo_churn" "${CCBUF_IO_DEMO_SECONDS:-5}"
}

test_case "sealed, on every transport" sealed serves all
test_case "open, on UCX_TLS=rc" serves rc
test_case "sealed on rc_ccbuf" sealed serves rc_ccbuf
test_case "sealed on ud_ccbuf" sealed serves ud_ccbuf
test_case "open, when asked for the devices" serves rc_ccbuf \
    UCX_CCBUF_CM_DEVICES=all UCX_SOCKADDR_TLS_PRIORITY=tcp
test_case "peers are killed, on rc_ccbuf" survives rc_ccbuf \
    UCX_CCBUF_CM_DEVICES=lo UCX_RC_TIMEOUT=100ms
test_case "peers are killed, sealed on rc_ccbuf" sealed survives rc_ccbuf \
    UCX_RC_TIMEOUT=100ms
test_case "peers are killed, sealed on ud_ccbuf" sealed survives ud_ccbuf \
    UCX_UD_CCBUF_TIMEOUT=5s
