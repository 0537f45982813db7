# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# Every test that ucx_perftest lists, in a confidential guest, in each data
# layout.

# shellcheck source=test/common/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../common/lib.sh"
# shellcheck source=test/perftest/runs.sh
. "$source_dir/test/perftest/runs.sh"

# check_test TRANSPORT BUFFERS NAME API OPERATION LOSS
check_test() {
    local transport=$1 buffers=$2 name=$3 api=$4 operation=$5 loss=$6 faults=()
    # No warm-up: it starts with a run of one iteration, after which ucp_cswap
    # compares with uninitialized memory and may hang, on any transport.
    local settings options=(-t "$name" -n 40 -w 0 -f -v -b runs)

    read -ra settings <<<"$(buffer_settings "$buffers" "$transport") \
        $(test_settings "$api" "$operation")"
    [[ $api == UCT ]] && options+=(-x "$transport" -d "$device")
    variants "$api" "$operation" | awk '{ print "run" NR, $0 }' >runs
    if ((loss > 0)); then
        read -ra faults <<<"$(datagram_faults "$loss")"
        # A link that stalls says so before perftest_pair ends it.
        faults+=(UCX_CCBUF_STALL_TIMEOUT=20s UCX_UD_CCBUF_TIMEOUT=40s
            UCX_CCBUF_CONNECT_TIMEOUT=40s)
        # Each loss can cost a time-out, so leave out sizes of six digits.
        sed -i -E '/[0-9]{6}/d' runs
    fi
    cat runs

    perftest "$guest_nic" "UCX_TLS=$transport" "${settings[@]}" "${faults[@]}" -- \
        "${options[@]}"

    expect_no_ucx_complaint client.out server.out
    expect_equal "the number of finished runs" \
        "$(grep -c '^run[0-9]*, *40,' client.out)" "$(wc -l <runs)"
    expect_at_least "the NIC's work requests" "$(nic_counter work_requests)" 1

    # Only shared memory can take the NIC's atomics, so they also prove that
    # the buffers are where this test says. Sealing leaves none of them shared.
    if [[ $operation == atomic && $buffers == shared && $transport == rc_* &&
        $UCX_CCBUF_SEAL == off && $guest_nic == coco ]]; then
        expect_at_least "the NIC's atomics" "$(nic_counter atomics)" 40
    else
        expect_equal "the NIC's atomics" "$(nic_counter atomics)" 0
    fi
}

# check_all TRANSPORT BUFFERS LOSS
check_all() {
    local entry name api operation label="$1 $2"

    (($3 == 0)) || label+=" $3% loss"
    for entry in "${tests[@]}"; do
        read -r name api operation <<<"$entry"
        test_case "$label $name" check_test "$1" "$2" "$name" "$api" \
            "$operation" "$3"
    done
}

list_tests >tests
mapfile -t tests <tests
