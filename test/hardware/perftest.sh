#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# perftest.sh short|all TRANSPORT MODE BUFFERS: ucx_perftest on a real device. One
# pair of processes makes many runs, since it is their start that is slow under
# emulation.

# shellcheck source=test/hardware/lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=test/perftest/runs.sh
. "$source_dir/test/perftest/runs.sh"

form=$1
shift

# Each of these prints the options of its runs, one a line.
short_runs() {
    printf -- "-x $1 -d $device -t %s\n" 'am_lat -D short -s 8' \
        'put_bw -D zcopy -s 70000' 'get -D bcopy -s 8192' 'fadd -s 8'
    printf -- '-t %s\n' 'tag_lat -s 8' 'tag_bw -s 100000' 'ucp_get -s 100000'
}

# all_runs TRANSPORT NAME API OPERATION
all_runs() {
    local options="-t $2"

    [[ $3 == UCT ]] && options+=" -x $1 -d $device"
    variants "$3" "$4" | sed "s/^/$options /"
}

# check_runs TRANSPORT MODE BUFFERS LISTER [NAME API OPERATION]
check_runs() {
    local settings

    use_mode "$2"
    read -ra settings <<<"$(buffer_settings "$3" "$1") $(test_settings "${6:-}" "${7:-}")"
    "$4" "$1" "${@:5}" | awk '{ print "run" NR, $0 }' | tee runs
    perftest real "UCX_TLS=$1" "UCX_NET_DEVICES=$device" "${settings[@]}" -- \
        -n 10 -w 0 -f -v -b runs

    expect_no_ucx_complaint client.out server.out
    expect_equal "the number of finished runs" \
        "$(grep -c '^run[0-9]*, *10,' client.out)" "$(wc -l <runs)"
    expect_packets "$(wc -l <runs)"
}

if [[ $form == short ]]; then
    test_case "a sample" check_runs "$@" short_runs
else
    tests=$(list_tests)
    while read -r -u 4 name api operation; do
        test_case "$name" check_runs "$@" all_runs "$name" "$api" "$operation"
    done 4<<<"$tests"
fi
