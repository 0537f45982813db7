#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# ccbuf_info's usage, its keys, its JSON, and the launch settings.

# shellcheck source=test/tools/lib.sh
. "$(dirname "$0")/lib.sh"

documents_every_option() {
    local option

    exits 0 ccbuf_info --version
    expect_match out "^ccbuf_info $(sed -n 's/^#define VERSION "\(.*\)"/\1/p' \
        "$CCBUF_BUILD/config.h")\$"
    exits 0 ccbuf_info --help
    sed 's/\\-/-/g' "$source_dir/src/tools/ccbuf_info.1" >manual
    sed -n 's/^ *{"\([a-z-]*\)", [a-z]*_argument.*/--\1/p' \
        "$source_dir/src/tools/options.c" >options
    expect_at_least "the number of options" "$(wc -l <options)" 10
    while read -r option; do
        expect_match out "$option"
        expect_match manual "$option"
        expect_match "$source_dir/docs/ccbuf_info.md" "$option"
    done <options
}

refuses_bad_usage() {
    local line words

    for line in --nothing -xy word --dump '--dump 0' '--dump 1x' '--dump -1' \
        '--dump 99999999999999999999' '--launch pvm' '--plan 4' '--peers 1' \
        '--plan 4 --per-node 5' '--plan 4 --per-node 1 --peers 5' \
        '--connect' '--listen --connect a' '--port 1' '--listen --port 65536' \
        '--listen --seconds 1' '--connect a --wait 1' '--listen a b' '--metrics x' \
        '--metrics --json' '--timeout 0' '--make-key key --version'; do
        read -ra words <<<"$line"
        exits 2 ccbuf_info "${words[@]}" 2>err
        expect_match err '^ccbuf_info: .*--help$'
        [[ ! -s out && ! -e key ]] || fail "$line did something"
    done
}

reports_a_full_disk() {
    ! ccbuf_info --version >/dev/full 2>err || fail "it succeeded"
    expect_match err 'No space left'
}

makes_keys() {
    local name

    (umask 0 && info 0 none --make-key one)
    (umask 377 && ccbuf_info --make-key two)
    expect_equal "the modes" "$(stat -c %a one two | xargs)" '600 600'
    expect_match one '^[0-9a-f]{64}$'
    ! cmp -s one two || fail "the keys are the same"
    ! grep -qf one out || fail "the key was printed"

    cp one before
    ln -s target link
    for name in one link; do
        info 1 none --make-key "$name"
        expect_only errors 'never overwritten'
    done
    cmp one before
    [[ ! -e target ]] || fail "a link was followed"
    info 1 none --make-key no/key
    expect_only errors 'No such file'
}

json_takes_any_bytes() {
    local kept=$'"\\\t\x01\x7f %s \xc3\xa9\xc2\x9b\xf0\x9f\x94\x91' bad=$'\xef\xbf\xbd'

    # A stray byte, an overlong form, a surrogate, and a character cut short.
    info 0 none --make-key "$kept"$'\xff\xc0\x80\xed\xa0\x80\xe2\x82'
    expect_value key_file "$kept$bad$bad$bad$bad$bad$bad$bad$bad"
    info 1 none --make-key "no/$(perl -e 'print map { chr } 1 .. 255')"
}

# Such as U+009B, which a terminal may take for the start of a command.
no_control_character_is_printed() {
    local name=$'\x1b\xc2\x9b\xc3\xa9\xff'

    exits 0 ccbuf_info --make-key "$name"
    expect_equal "the text" "$(<out)" 'key file: \x1b\u009b'$'\xc3\xa9''\xff'
    info 0 none --make-key "json$name"
    ! LC_ALL=C grep $'\x1b\\|\x9b' out || fail "the JSON holds a control character"
}

sealed_settings() {
    local client

    unset UCX_CCBUF_SEAL
    ccbuf_info --make-key key
    info 0 none UCX_CCBUF_KEY_FILE=key UCX_TLS=tcp --launch all
    for client in openmpi srun openshmem ucc mpich client-server perftest nixl nccl; do
        expect_value "clients/$client/environment/UCX_CCBUF_KEY_FILE" \
            "$(realpath key)"
    done
    ! grep -E 'UCX_TLS|CM_DEVICES' report || fail "a guest needs no such setting"
    expect_match report '^clients/nccl/note .*NCCL has not'
    expect_value clients/nccl/environment/NCCL_NET_GDR_LEVEL LOC
    expect_match report '^clients/nixl/environment/UCX_PLUGIN_PATH /'

    info 0 plain UCX_CCBUF_KEY_FILE=key --launch all
    expect_match report '^clients/openmpi/environment/UCX_TLS rc_ccbuf'
    expect_value clients/client-server/environment/UCX_CCBUF_CM_DEVICES all
    expect_match report '^clients/nixl/environment/UCX_TLS rc_ccbuf.*,cuda_copy'
    ! grep '^clients/nccl/environment/UCX_TLS .*cuda' report || fail "the plugin refuses that"

    echo short >key
    info 1 none UCX_CCBUF_KEY_FILE=key --launch mpich
    expect_only errors 'cannot use the key file'
}

# open_mpi_runs_as_printed openmpi|srun: the printed command is all that the job
# gets. On one node mpirun passes on its environment, and so stands in for srun.
open_mpi_runs_as_printed() {
    local command key="it's a \$key"
    local program="-np 2 --allow-run-as-root --host localhost --bind-to none \
        --map-by :oversubscribe --prtemca prte_if_include lo \
        --mca mpi_yield_when_idle 1 $CCBUF_BUILD/test/mpi/mpi_check -m 1 p2p"

    mkdir module
    cp "$CCBUF_BUILD/src/.libs/libuct_ccbuf.so.0" module
    unset UCX_CCBUF_SEAL UCX_PLUGIN_PATH
    ccbuf_info --make-key "$key"
    command=$(UCX_PLUGIN_PATH=module UCX_CCBUF_KEY_FILE=$key ccbuf_info \
        --launch "$1")
    command=${command/srun --mpi=pmix --export=ALL/mpirun}
    command="${command%PROGRAM} $program </dev/null 2>&1"

    exits 0 simnic -- env UCX_CCBUF_SUMMARY=y sh -c "$command"
    expect_match out '^checked [1-9][0-9]* bytes'
    expect_match out "rc_ccbuf/$device sealed"
    expect_no_ucx_complaint out

    rm module/*
    exits 1 simnic -- sh -c "$command"
    grep -aq 'No components were able to be opened in the pml' out
}

test_case "--version, and every option is documented" documents_every_option
test_case "bad usage" refuses_bad_usage
test_case "a report that cannot be written" reports_a_full_disk
test_case "job keys" makes_keys
test_case "JSON takes any bytes" json_takes_any_bytes
test_case "no control character is printed" no_control_character_is_printed
test_case "sealed launch settings" sealed_settings
test_case "Open MPI runs as printed, and fails without the module" \
    open_mpi_runs_as_printed openmpi
test_case "the same, with the environment for srun" open_mpi_runs_as_printed srun
