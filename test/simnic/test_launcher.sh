#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# The simnic command, and the settings.
# shellcheck source=test/common/lib.sh disable=SC2016
. "$(dirname "$0")/../common/lib.sh"

is_transparent() {
    expect_equal stdout "$(echo text | simnic -- cat)" text
    expect_status 42 simnic -- sh -c 'exit 42'
    expect_status 143 simnic -- sh -c 'kill -TERM $$'
    expect_status 127 simnic -- ./absent
    expect_match stderr "cannot run ./absent"
    LD_PRELOAD=libm.so.6 simnic -- printenv LD_PRELOAD >preload
    expect_match preload '^libm.so.6:/.*/libsimnic.so$'
}

forwards_signals_and_cleans_up() {
    local folder

    mkfifo started
    simnic -- sh -c 'trap "exit 7" TERM; echo "$SIMNIC_FABRIC" >started
        while :; do sleep 0.01; done' &
    read -r folder <started
    [[ -f $folder/fabric ]] || fail "no fabric in $folder"
    kill -TERM $!
    expect_status 7 wait $!
    [[ ! -e $folder ]] || fail "$folder is left behind"
}

sums_the_counters_of_all_processes() {
    local run="$CCBUF_BUILD/test/simnic/nic_test"

    run+=" each_opcode_moves_its_data_and_is_counted"
    on_nic coco sh -c "$run && $run"
    expect_equal work_requests "$(nic_counter work_requests)" 14
    expect_equal write_bytes "$(nic_counter write_bytes)" 100
    expect_equal shared_bytes "$(nic_counter shared_bytes)" 0
}

rejects_bad_arguments() {
    expect_status 125 simnic --nic fast -- true
    expect_match stderr "coco, hardened, plain, efa or efa-coco, not 'fast'"
    expect_status 125 simnic true
    expect_match stderr usage:
    expect_status 125 simnic stats
    expect_match stderr "cannot open the fabric"
}

rejects_setting() {
    ! simnic -- env "$1" ibv_devinfo >output 2>&1 || fail "the device opened"
    expect_match output "^simnic: $1: expected"
}

takes_faults_from_variables() {
    ! SIMNIC_FAIL=1 SIMNIC_FAIL_ERROR=EIO SIMNIC_FAIL_CALLS=alloc_async_channel \
        simnic -- ibv_devinfo >output 2>&1 || fail "the device opened"
    expect_match output "^simnic: failing alloc_async_channel with errno 5"
    SIMNIC_MAX_QP=12 simnic -- ibv_devinfo -v >output
    expect_match output "max_qp:[[:space:]]*12$"
}

# rejects_topology TEXT MESSAGE
rejects_topology() {
    printf '# A comment\n%s\n' "$1" >topology
    expect_status 125 simnic --topology topology -- true
    expect_match stderr "$2"
}

rejects_bad_topologies() {
    rejects_topology '' 'describes no port'
    rejects_topology 'mtu=256' 'topology:2: mtu=256: expected mlx5_0:1'
    rejects_topology 'mlx5_0:1' 'expected ib or ethernet'
    rejects_topology 'mlx5_1:1 ib' 'expected the next port'
    rejects_topology 'mlx5_0:1 ib mlx5_0:2 ib mlx5_0:3 ib' 'mlx5_0:3: expected'
    rejects_topology 'mlx5_0:1 ib mtu=1500' 'expected 256, 512'
    rejects_topology 'mlx5_0:1 ib pkeys=1,0x10000' 'expected up to 16 keys'
    rejects_topology 'mlx5_0:1 ib subnet=fe80::1' 'expected a prefix'
    rejects_topology 'mlx5_0:1 ib gid=0,v2,10.0.0.1' 'expected mtu=, pkeys='
    rejects_topology 'mlx5_0:1 ethernet gid=256,v2,10.0.0.1' 'expected mtu= or gid='
    rejects_topology 'mlx5_0:1 ethernet gid=0,v2,10.0.0' 'expected mtu= or gid='
    rejects_topology 'efa_0:1 efa_0:2' "efa_0:2: expected the next device's port 1"
    rejects_topology 'efa_0:1 mtu=256' 'an EFA has no options'
}

counts_by_device() {
    simnic --topology "$(dirname "$0")/mixed.topology" -- sh -c \
        '"$0" each_device_counts_its_own_work && simnic stats mlx5_1' \
        "$CCBUF_BUILD/test/simnic/nic_test" >output
    expect_match output '^write_bytes 20$'
}

test_case "input, output and status are the command's" is_transparent
test_case "signals are forwarded" forwards_signals_and_cleans_up
test_case "stats covers the fabric" sums_the_counters_of_all_processes
test_case "variables set faults" takes_faults_from_variables
test_case "stats can show one device" counts_by_device
test_case "bad topologies are explained" rejects_bad_topologies
test_case "bad arguments are named" rejects_bad_arguments
for setting in DOORBELL=bell LATE=-1 LOSS=101 DUP=1% REORDER=nan SEED=x \
    FAIL_CALLS=alloc_pd,sing HEAP_ERROR=2 MAX_QP=many; do
    test_case "SIMNIC_$setting is refused" rejects_setting "SIMNIC_$setting"
done
