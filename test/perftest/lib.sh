# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# Every test that ucx_perftest lists, in a confidential guest, in each data
# layout.

# shellcheck source=test/common/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../common/lib.sh"

# Prints "NAME API OPERATION" for each test in ucx_perftest's help.
list_tests() {
    { ucx_perftest -h || true; } |
        awk '$2 == "-" && $3 ~ /^UC[TP]$/ { print $1, $3, $4 }'
}

# variants API OPERATION: prints the options of each run of a test, one a line.
variants() {
    case "$1 $2" in
    'UCT active')
        printf -- '-D %s\n' 'short -s 8' 'short -s 64' 'shortiov -s 16,8,24' \
            'bcopy -s 8' 'bcopy -s 8192' 'zcopy -s 4096' 'zcopy -s 1000,3000'
        ;;
    'UCT put')
        printf -- '-D %s\n' 'short -s 8' 'short -s 64'
        variants UCT get
        ;;
    'UCT get')
        printf -- '-D %s\n' 'bcopy -s 8' 'bcopy -s 8192' 'zcopy -s 4096' \
            'zcopy -s 300000' 'zcopy -s 1000,70000'
        ;;
    'UCT atomic' | 'UCP atomic') printf -- '-s %s\n' 4 8 ;;
    'UCP put' | 'UCP get') printf -- '-s %s\n' 8 4096 100000 1048576 ;;
    'UCP tag' | 'UCP stream' | 'UCP am')
        variants UCP put
        printf -- '-D iov,iov -s %s\n' 16,48 1000,70000
        ;;
    *) fail "no data layouts are known for $1 tests of kind '$2'" ;;
    esac
}

# check_test TRANSPORT BUFFERS NAME API OPERATION LOSS
check_test() {
    local transport=$1 buffers=$2 name=$3 api=$4 operation=$5 loss=$6 faults=()
    # No warm-up: it starts with a run of one iteration, after which ucp_cswap
    # compares with uninitialized memory and may hang, on any transport.
    local settings options=(-t "$name" -n 40 -w 0 -f -v -b runs)

    read -ra settings <<<"$(buffer_settings "$buffers" "$transport")"
    [[ $api == UCT ]] && options+=(-x "$transport" -d "$device")
    variants "$api" "$operation" | awk '{ print "run" NR, $0 }' >runs
    if ((loss > 0)); then
        read -ra faults <<<"$(datagram_faults "$loss")"
        # Each loss can cost a time-out, so leave out sizes of six digits.
        sed -i -E '/[0-9]{6}/d' runs
    fi
    cat runs

    perftest coco "UCX_TLS=$transport" "${settings[@]}" "${faults[@]}" -- \
        "${options[@]}"

    expect_no_ucx_complaint client.out server.out
    expect_equal "the number of finished runs" \
        "$(grep -c '^run[0-9]*, *40,' client.out)" "$(wc -l <runs)"
    expect_at_least "the NIC's work requests" "$(nic_counter work_requests)" 1

    # Only shared memory can take the NIC's atomics, so they also prove that
    # the buffers are where this test says. Sealing leaves none of them shared.
    if [[ $operation == atomic && $buffers == shared && $transport == rc_* &&
        $UCX_CCBUF_SEAL == off ]]; then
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

mapfile -t tests < <(list_tests)
expect_at_least "the number of ucx_perftest's tests" "${#tests[@]}" 26
