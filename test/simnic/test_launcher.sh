#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# The simnic command, and the settings.
# shellcheck source=test/common/lib.sh disable=SC2016
. "$(dirname "$0")/../common/lib.sh"

# expect_status STATUS CMD...: keeps the command's stderr in "errors".
expect_status() {
    local status=0

    "${@:2}" 2>errors || status=$?
    expect_equal "the exit status" "$status" "$1"
}

is_transparent() {
    expect_equal stdout "$(echo text | simnic -- cat)" text
    expect_status 42 simnic -- sh -c 'exit 42'
    expect_status 143 simnic -- sh -c 'kill -TERM $$'
    expect_status 127 simnic -- ./absent
    expect_match errors "cannot run ./absent"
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
    expect_match errors "coco or plain, not 'fast'"
    expect_status 125 simnic true
    expect_match errors usage:
    expect_status 125 simnic stats
    expect_match errors "cannot open the fabric"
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

test_case "input, output and status are the command's" is_transparent
test_case "signals are forwarded" forwards_signals_and_cleans_up
test_case "stats covers the fabric" sums_the_counters_of_all_processes
test_case "variables set faults" takes_faults_from_variables
test_case "bad arguments are named" rejects_bad_arguments
for setting in DOORBELL=bell LATE=-1 LOSS=101 DUP=1% REORDER=nan SEED=x \
    FAIL_CALLS=alloc_pd,sing HEAP_ERROR=2 MAX_QP=many; do
    test_case "SIMNIC_$setting is refused" rejects_setting "SIMNIC_$setting"
done
