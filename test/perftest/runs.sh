# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# The tests that ucx_perftest has, and the sizes and layouts to run them in.

# Prints "NAME API OPERATION" for each test in ucx_perftest's help.
list_tests() {
    { ucx_perftest -h || true; } |
        awk '$2 == "-" && $3 ~ /^UC[TP]$/ { print $1, $3, $4; n++ } END { exit n < 26 }' ||
        fail "ucx_perftest lists fewer than its 26 tests"
}

# test_settings API OPERATION: on a rendezvous, ucx_perftest takes an active
# message's length for its count of iovs, and reads past them. UCP's own
# threshold differs between modes and releases.
test_settings() {
    [[ "$1 $2" != 'UCP am' ]] || echo UCX_RNDV_THRESH=16k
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
    'UCP am')
        variants UCP put
        printf -- '-D iov,iov -s %s\n' 16,48 1000,3000
        ;;
    'UCP tag' | 'UCP stream')
        variants UCP put
        printf -- '-D iov,iov -s %s\n' 16,48 1000,70000
        ;;
    *) fail "no data layouts are known for $1 tests of kind '$2'" ;;
    esac
}
