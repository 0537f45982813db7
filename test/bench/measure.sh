# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# The benchmark's measurements. Each takes NIC TRANSPORT [VAR=VALUE...] and
# prints one number.

# shellcheck source=test/common/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../common/lib.sh"

# The simulated NIC has no DEVX.
export UCX_IB_MLX5_DEVX=n

# Host instructions for each 8-byte active message. The simulated NIC runs on a
# thread of its own, which never enters a counted function.
measure_instructions() {
    # A multiple of every batch in which transports post receives or credits.
    local count=1024

    # The count is of an owner that polls. Slowed by valgrind, it would seem to
    # be away, and ccbuf's async thread would do a varying part of its work.
    local polling=UCX_${2^^}_ASYNC_INTERVAL=36000s

    rm -f callgrind.out*
    on_nic "$1" SIMNIC_DOORBELL=thread "$polling" "${@:3}" valgrind --quiet \
        --tool=callgrind --callgrind-out-file=callgrind.out --fair-sched=yes \
        --instr-atstart=no --collect-atstart=no '--toggle-collect=counted_*' \
        "$CCBUF_BUILD/test/bench/host_cost" "$2" "$device" "$count" >&2 ||
        fail "could not count the instructions of $2"
    awk -v count="$count" '$1 == "totals:" { printf "%.0f\n", $2 / count }' \
        callgrind.out.1
}

# GB/s of 4 MiB UCP tag messages between two processes.
measure_bandwidth() {
    # These aliases add the datagram transport that stock RC connects through.
    local -A aliases=([rc_verbs]=rc_v [rc_mlx5]=rc_x)

    perftest "$1" "UCX_TLS=${aliases[$2]:-$2}" "${@:3}" -- -t tag_bw \
        -s $((4 << 20)) -n 200 -w 20 -f -v >output ||
        fail "ucx_perftest on $2: $(<output)"
    # ucx_perftest's MB is 2^20 bytes.
    awk -F , 'END { printf "%.1f\n", $6 * 2 ^ 20 / 1e9 }' client.out
}
