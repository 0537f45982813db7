#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# ccbuf_info's check of a node: sound, with each fault, and with bad settings.

# shellcheck source=test/tools/lib.sh
. "$(dirname "$0")/lib.sh"

export UCX_TLS=rc_ccbuf,ud_ccbuf
module=$CCBUF_BUILD/src/.libs/libuct_ccbuf.so.0
lanes=devices/mlx5_0/ports/$device/transports

# passes NIC BOUNCE BACKEND MODE
passes() {
    local transport checked=0

    [[ $4 == open ]] || seal_with aes256gcm
    on_nic "$1" "UCX_CCBUF_BACKEND=$3" ccbuf_info --json | flatten >report
    expect_value ok 1
    expect_value warnings ''
    expect_value ucx/version "$(ucx_info -v | sed -n 's/.*Library version: //p')"
    expect_value ucx/module "$(realpath "${module%/*}")/${module##*/}"
    expect_value process/mode "$4"
    expect_value process/max_descriptors "$(ulimit -n)"
    expect_value devices/mlx5_0/bounce "$2"
    expect_value devices/mlx5_0/back_end "${3/auto/mlx5}"
    expect_value job/worker_starts 1
    for transport in "${transports[@]}"; do
        expect_value "$lanes/$transport/loopback" passed
        checked=$((checked + $(value "$lanes/$transport/data_checked")))
    done
    expect_at_least "the checked data" "$checked" 1000000
    expect_at_least "the NIC's byte count" "$(nic_counter bytes)" "$checked"
}

# finds NIC REGEX VAR=VALUE...
finds() {
    info 1 "$1" "${@:3}"
    expect_match report "^errors .*$2"
}

heap_fails() {
    info 1 coco "SIMNIC_HEAP_ERROR=$1"
    expect_only errors "$2"
    expect_value warnings ''
    expect_value devices/mlx5_0/bounce 1
    expect_value devices/mlx5_0/heap 'not reached'
}

no_paging() {
    info 1 coco SIMNIC_NO_ODP=1
    expect_only errors CONFIG_INFINIBAND_ON_DEMAND_PAGING
    expect_value devices/mlx5_0/heap /dev/dma_heap/system_cc_shared
}

# under_limit OPTION LIMIT CMD...
under_limit() {
    ulimit -S "$1" "$2"
    "${@:3}"
}

datagrams_vanish() {
    info 1 coco SIMNIC_LOSS=100 UCX_CCBUF_LINGER=0 UCX_TLS=rc_ccbuf \
        UCX_UD_CCBUF_CONNECT_TIMEOUT=50ms --timeout 1
    expect_only errors 'rc_ccbuf .* did not arrive in 1 s'
    expect_value "$lanes/rc_ccbuf/loopback" failed
    expect_value "$lanes/ud_ccbuf/loopback" failed
}

an_unused_port_only_warns() {
    printf '%s\n' 'mlx5_0:1 ib' 'mlx5_1:1 ethernet' >ports
    exits 0 simnic --topology ports -- ccbuf_info
    expect_match out '^warning: mlx5_1:1: the port has no GID'
    expect_match out '^ +loopback: +passed'
    expect_match out "^A job with these settings runs in plaintext on $device\.$"

    echo 'mlx5_0:1 ethernet' >ports
    exits 1 simnic --topology ports -- ccbuf_info
    expect_match out '^error: mlx5_0:1: the port has no GID'
    expect_match out '^A job with these settings cannot start'
}

stock_transports() {
    info 1 coco UCX_TLS=all UCX_CCBUF_STAND_IN=n
    expect_only errors "own InfiniBand .* bounce.* UCX_CCBUF_STAND_IN"
    expect_value job/worker_starts 0
}

no_settings() {
    unset UCX_TLS
    seal_with aes256gcm
    info 0 coco
    expect_value warnings ''
    expect_value job/worker_starts 1
    expect_match report "^job/transports .* rc_mlx5/$device\(ccbuf\)"
}

mca_file() {
    info 0 coco "HOME=$PWD"
    expect_value open_mpi/on_path 1
    expect_value open_mpi/mca_file_in_force 0
    mkdir .openmpi
    cp "$source_dir/packaging/openmpi-mca-params.conf" .openmpi/mca-params.conf
    info 0 coco "HOME=$PWD"
    expect_value open_mpi/mca_file_in_force 1
    info 0 coco "HOME=$PWD" OMPI_MCA_opal_common_ucx_tls=any
    expect_value open_mpi/mca_file_in_force 0
    exits 0 simnic -- env PATH=/nonexistent "$(command -v ccbuf_info)"
    expect_match out 'on path: +no'
}

ordinary_nic() {
    unset UCX_TLS
    info 0 plain UCX_IB_MLX5_DEVX=n
    expect_match report '^warnings .*ccbuf stays out until UCX_TLS names it'
    expect_value devices/mlx5_0/heap 'not needed'
    expect_value "$lanes/rc_ccbuf/loopback" passed
}

ordinary_nic_with_a_spare_port() {
    unset UCX_TLS
    printf '%s\n' 'mlx5_0:1 ib' 'mlx5_1:1 ethernet' >ports
    exits 0 simnic --nic plain --topology ports -- env UCX_IB_MLX5_DEVX=n ccbuf_info
    expect_match out '^warning: mlx5_1:1: the port has no GID'
}

only_a_network_interface() {
    seal_with aes256gcm
    finds coco 'would not use ccbuf' UCX_NET_DEVICES=lo
}

# dumps_go_to PATTERN HARD_LIMIT
dumps_go_to() {
    echo "$1" >pattern
    # shellcheck disable=SC2016
    exits 0 unshare --mount sh -ec 'mount --bind pattern /proc/sys/kernel/core_pattern
        ulimit -c "$0"
        simnic -- ccbuf_info' "$2"
}

a_dump_that_cannot_be_stopped() {
    seal_with aes256gcm
    dumps_go_to '|/bin/true' 0
    expect_match out "^warning: a crash would hand this process's keys"
    dumps_go_to core 0
    ! grep '^warning' out || fail "a limit of 0 stops a dump to a file"
}

plaintext_beside_sealing() {
    seal_with aes256gcm
    info 0 coco UCX_TLS=rc_ccbuf,tcp,sm UCX_CCBUF_ALLOW_TCP=y
    expect_only warnings 'tcp beside sealing'
    info 0 plain UCX_TLS=rc_ccbuf,ud_v,tcp
    expect_value job/transports "rc_ccbuf/$device rc_ccbuf/lo"
}

cma_costs_zero_copy() {
    info 0 coco UCX_TLS=rc_ccbuf,tcp,sm
    expect_only warnings 'cma.* costs zero copy'
}

installed_elsewhere() {
    local setting

    mkdir -p bin lib/ucx
    cp "$(command -v ccbuf_info)" bin
    cp "$module" lib/ucx
    PATH=$PWD/bin:$PATH
    info 1 coco UCX_PLUGIN_PATH=
    expect_only errors "UCX_PLUGIN_PATH=$(realpath lib/ucx)\$"
    setting=$(grep -o 'UCX_PLUGIN_PATH=.*' report)
    info 0 coco "$setting"
    info 0 none UCX_PLUGIN_PATH= --launch perftest
    expect_value clients/perftest/environment/UCX_PLUGIN_PATH "${setting#*=}"

    echo damaged >"lib/ucx/${module##*/}"
    finds coco 'the module cannot be loaded: .*too short' "$setting"
}

test_case "a guest" passes coco 1 auto open
test_case "a guest with no settings" no_settings
test_case "the MCA file" mca_file
test_case "a guest, sealed" passes coco 1 auto sealed
test_case "an ordinary NIC, on the verbs back end" passes plain 0 verbs open
test_case "an ordinary NIC that nothing asks for" ordinary_nic
test_case "an ordinary NIC with a spare port" ordinary_nic_with_a_spare_port
if [[ ! -e /dev/infiniband ]]; then
    test_case "no NIC" finds none 'no InfiniBand or RoCE device'
fi

test_case "no heap" heap_fails ENOENT CONFIG_DMABUF_HEAPS_SYSTEM_CC_SHARED
test_case "a heap for root only" heap_fails EACCES 'udev rule'
test_case "libibverbs without the heap" heap_fails EOPNOTSUPP 'rdma-core 65'
test_case "no on-demand paging" no_paging
test_case "a heap that runs out" finds coco 'heap ran out' SIMNIC_HEAP_BYTES=2000000
test_case "a low cap" finds coco UCX_CCBUF_MAX_SHARED UCX_CCBUF_MAX_SHARED=1m
test_case "few queue pairs" finds coco "device's 2 queue pairs" SIMNIC_MAX_QP=2
test_case "few descriptors" under_limit -n 24 finds coco "raise 'ulimit -n'"
test_case "little locked memory" under_limit -l 64 \
    finds plain "raise 'ulimit -l'" SIMNIC_MEMLOCK=1
test_case "datagrams vanish" datagrams_vanish
test_case "a port without an address" an_unused_port_only_warns

if has_stock_ib; then
    test_case "stock transports on a bounce device" stock_transports
fi
test_case "plaintext lanes beside sealing" plaintext_beside_sealing
test_case "cma costs zero copy" cma_costs_zero_copy
test_case "UCX_TLS leaves ccbuf out" finds coco 'would not use ccbuf' UCX_TLS=self
test_case "UCX_NET_DEVICES names no NIC" only_a_network_interface
if unshare --mount mount --version &>/dev/null; then
    test_case "a core dump that cannot be stopped" a_dump_that_cannot_be_stopped
fi
test_case "ccbuf is disabled" finds coco UCX_CCBUF_ENABLE=n UCX_CCBUF_ENABLE=n
test_case "a setting out of range" finds coco 'RING_SIZE is 1000' \
    UCX_RC_CCBUF_RING_SIZE=1000
test_case "a malformed setting" finds none 'SEAL.*perhaps' UCX_CCBUF_SEAL=perhaps
test_case "sealing without a key" finds coco make-key UCX_CCBUF_SEAL=on

test_case "the module is installed elsewhere" installed_elsewhere
test_case "UCX_MODULES leaves the module out" finds coco UCX_MODULES \
    UCX_MODULES=^ccbuf
