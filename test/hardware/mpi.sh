#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# mpi.sh short|all: Open MPI on a real device, with checked data.

# shellcheck source=test/mpi/lib.sh
. "$(dirname "$0")/../mpi/lib.sh"
# shellcheck source=test/hardware/lib.sh
. "$source_dir/test/hardware/lib.sh"

# check_mode MODE RANKS TLS [VAR=VALUE...] PROGRAM ARG...
check_mode() {
    use_mode "$1"
    check_job "${@:2}"
    expect_payload "$(awk '$1 == "checked" { print $2 }' mpi.out)"
}

sections=()
[[ $1 == short ]] && sections=(all-to-all)

for transport in "${transports[@]}"; do
    for mode in "${modes[@]}"; do
        test_case "$transport $mode" check_mode "$mode" 2 "$transport" \
            "$program" -m 1 "${sections[@]}"
    done
done

if [[ $1 == all ]]; then
    test_case "rc_ccbuf open, windows in shared memory" check_mode open 2 \
        rc_ccbuf "$shared_first" "$program" -m 1 win-allocate win-send
fi
