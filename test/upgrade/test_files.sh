#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# What users stored with 0.1.0. Its ccbuf_info wrote job.key, sample.conf is the sample
# that it installed, and settings.txt is what "ucx_info -c" made of ucx.conf with it.

# shellcheck source=test/mpi/nodes.sh
. "$(dirname "$0")/../mpi/nodes.sh"

can_make_nodes || exit 77

old=$source_dir/test/upgrade/0.1.0
plugin_path=${UCX_PLUGIN_PATH:-/opt/ccbuf/lib/ucx}
unset UCX_CCBUF_ENABLE UCX_CCBUF_SEAL
# For a machine whose cores are busy
export OMPI_MCA_mpi_yield_when_idle=1

# localize FILE: prints it with this run's paths, and with a cipher that this build has.
localize() {
    sed -e "s|/run/ccbuf|$PWD|" -e "s|/opt/ccbuf/lib/ucx|$plugin_path|" \
        -e "s/aegis128l/$(list_ciphers | tail -n 1)/" "$old/$1"
}

# use_conf FILE: only that file then says where the module is.
use_conf() {
    install -m 600 "$old/job.key" .
    localize "$1" >ucx.conf
    unset UCX_PLUGIN_PATH
    export HOME=$PWD
}

# from_hex: turns hex digits into bytes.
from_hex() {
    python3 -c 'import sys; sys.stdout.buffer.write(bytes.fromhex(input()))'
}

# keyed_job FUNCTION: rank 0 has 0.1.0's key file, and rank 1 the file other.key.
keyed_job() {
    install -m 600 "$old/job.key" .
    "$1" -- mpirun -np 1 env "UCX_CCBUF_KEY_FILE=$PWD/job.key" "$marker" : \
        -np 1 env "UCX_CCBUF_KEY_FILE=$PWD/other.key" "$marker"
}

key_is_its_raw_bytes() {
    from_hex <"$old/job.key" >other.key
    keyed_job checked_on_two_nodes
}

key_is_its_base64() {
    printf '\xef\xbb\xbf# Rotated\r\n\r\n%s\r\n%064d\r\n' \
        "$(from_hex <"$old/job.key" | base64)" 1 >other.key
    keyed_job checked_on_two_nodes
}

key_counts_to_its_last_digit() {
    sed 's/0$/1/; t; s/.$/0/' "$old/job.key" >other.key
    ! keyed_job on_two_nodes || fail "the job ran"
    expect_match mpi.out 'it has another job key'
}

settings_have_their_values() {
    use_conf ucx.conf
    simnic -- ucx_info -c >now
    expect_no_ucx_complaint now
    expect_equal "what is no longer read so" "$(localize settings.txt | grep -vxFf now)" ''
}

settings_take_effect() {
    local line

    use_conf ucx.conf
    simnic -- ccbuf_info --json >report || fail "$(<report)"
    for line in '"mode": "sealed"' "\"key_file\": \"$PWD/job.key\"" \
        "\"cipher\": \"$(list_ciphers | tail -n 1)\"" '"max_shared_memory": 209715200' \
        '"max_rc_connections": 512' '"mtu": 2048' '"warnings": \[\]'; do
        expect_match report "$line"
    done

    simnic -- ucx_info -d | sed -n '/Component: ccbuf/,/^# Memory domain/p' >listing
    expect_equal "the transports" \
        "$(sed -n -E 's/.*(Transport:|am_bcopy: <=|max eps:) //p' listing | xargs)" \
        'rc_ccbuf 12K 128 ud_ccbuf 16K inf'
}

job_runs_on_the_settings() {
    use_conf ucx.conf
    checked_on_two_nodes -- mpirun -np 2 "$marker"
    expect_mode sealed
    expect_match mpi.out ' rc_ccbuf/mlx5_0:1 .* bytes_private_private=[1-9]'
}

# sample_runs SED_SCRIPT: which takes some of the sample's lines into use.
sample_runs() {
    use_conf sample.conf
    sed -i -e 's/^#UCX_PLUGIN/UCX_PLUGIN/' -e "$1" ucx.conf
    checked_on_two_nodes UCX_CCBUF_SUMMARY=y -- mpirun -np 2 "$marker"
    expect_mode sealed
}

test_case "the key file connects with its raw bytes" key_is_its_raw_bytes
test_case "and with its base64, in a file from Windows" key_is_its_base64
test_case "but not with another last digit" key_counts_to_its_last_digit
test_case "each setting has the value that it had" settings_have_their_values
test_case "the settings take effect" settings_take_effect
test_case "a job runs on them" job_runs_on_the_settings
test_case "the sample as it was shipped" sample_runs ''
test_case "the sample with every line in use" sample_runs 's/^#UCX_/UCX_/'
