# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# Runs test/bench/bench against the release build.

cmd_bench() {
    local out=${root:?}/.dev/bench arguments=() status=0

    while (($# > 0)); do
        case $1 in
        --*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" ;;
        --out)
            (($# > 1)) || usage_error "--out needs a value"
            out=$(realpath -m "$2")
            shift 2
            ;;
        *) arguments+=("$1") && shift ;;
        esac
    done

    build release product TEST_DIRS='test/common test/bench'
    sandbox_init
    if [[ " ${arguments[*]} " == *' --nic real '* ]]; then
        # RoCE needs the host's interfaces. Only tcp listens, and only on lo.
        # shellcheck disable=SC2034
        sandbox_prefix=()
    fi

    # The last run's figures must not pass for this one's.
    rm -f "$out"/{data.tsv,rows.tsv,table.txt,*.svg}
    sandbox release "$root/test/bench/bench" --out "$out" "${arguments[@]}" ||
        status=$?
    [[ -f $out/data.tsv ]] && note "the results are in $out"
    return "$status"
}
