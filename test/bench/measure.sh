# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# The benchmark's measurements. Unless it says otherwise, each takes NIC
# TRANSPORT [VAR=VALUE...] and prints one number.

# shellcheck source=test/common/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../common/lib.sh"

# The simulated NIC has no DEVX.
export UCX_IB_MLX5_DEVX=n

# Each RC peer takes a descriptor.
ulimit -n "$(ulimit -H -n)"

# count_instructions COUNT NIC TRANSPORT PROGRAM ARGUMENT [VAR=VALUE...]: prints
# the instructions in the program's counted_* functions, divided by COUNT. The
# simulated NIC runs on a thread of its own, which never enters them.
count_instructions() {
    # The count is of an owner that polls. Slowed by valgrind, it would seem to
    # be away, and ccbuf's async thread would do a varying part of its work.
    local polling=UCX_${3^^}_ASYNC_INTERVAL=36000s

    rm -f callgrind.out*
    on_nic "$2" SIMNIC_DOORBELL=thread "$polling" "${@:6}" valgrind --quiet \
        --tool=callgrind --callgrind-out-file=callgrind.out --fair-sched=yes \
        --instr-atstart=no --collect-atstart=no '--toggle-collect=counted_*' \
        "$CCBUF_BUILD/test/bench/$4" "$3" "$device" "$5" >output ||
        fail "could not count the instructions of $3: $(<output)"
    awk -v count="$1" '$1 == "totals:" { printf "%.0f\n", $2 / count }' \
        callgrind.out.1
}

# Host instructions for each 8-byte active message.
measure_instructions() {
    # A multiple of every batch in which transports post receives or credits.
    local count=1024

    count_instructions "$count" "$1" "$2" host_cost "$count" "${@:3}"
}

# measure_idle_progress NIC TRANSPORT PEERS: instructions of a progress call that
# finds nothing. The divisor is IDLE_POLLS in peers.c.
measure_idle_progress() {
    count_instructions 4096 "$1" "$2" peers "$3"
}

# measure_peers NIC TRANSPORT PEERS: the microseconds to contact them all, and
# the descriptors, shared bytes and private bytes that those after the first
# took in all. The first also starts pools that all of them use.
measure_peers() {
    local count

    for count in 1 "$3"; do
        on_nic "$1" "$CCBUF_BUILD/test/bench/peers" "$2" "$device" "$count" ||
            fail "could not connect $2 to $count peers"
    done | xargs | awk 'NF == 8 { print $5, $6 - $2, $7 - $3, $8 - $4 }'
}

# measure_async NIC TRANSPORT idle|busy: the three rates of async_cost.c.
measure_async() {
    on_nic "$1" "$CCBUF_BUILD/test/bench/async_cost" "$2" "$device" "$3"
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
