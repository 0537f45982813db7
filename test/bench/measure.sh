# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# The benchmark's measurements, which README.md describes. Each takes settings,
# as VAR=VALUE, after its own arguments. Unless it says otherwise, it prints
# lines of a key and a number.

# shellcheck source=test/common/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../common/lib.sh"

programs=$CCBUF_BUILD/test/bench

# The benchmark sets these: whether a real NIC takes the place of every
# simulated one, the two sides' CPUs, and the least time spent on one size.
is_real=0 cpus=(0 1) msec=300

# Each RC peer takes a descriptor.
ulimit -n "$(ulimit -H -n)"

# launch NIC [VAR=VALUE...] CMD...: UCX's log stays out of the numbers.
launch() {
    local command=(timeout --verbose --foreground --kill-after 5 280
        env UCX_LOG_FILE=stderr "${@:2}")

    if ((is_real)); then
        "${command[@]}"
    else
        # The simulated NIC has no DEVX.
        on_nic "$1" UCX_IB_MLX5_DEVX=n "${command[@]}"
    fi
}

# polling TRANSPORT: prints the setting that keeps a transport's timers out of
# a measurement that is slowed by valgrind or by sleeps. ccbuf's progress thread
# would do a varying part of the owner's work, and ud_mlx5 would send again.
polling() {
    case $1 in
    *_ccbuf) echo "UCX_${1^^}_ASYNC_INTERVAL=36000s" ;;
    ud_mlx5) echo UCX_UD_MLX5_TIMER_TICK=1000s ;;
    esac
}

# count_events COUNT NIC TRANSPORT PROGRAM ARGUMENTS: the instructions, system
# calls and allocations in the program's counted_* functions, divided by COUNT.
# The simulated NIC runs on a thread of its own, which never enters them. When a
# time slice ends, callgrind charges the system call that the next thread returns
# from to the function that was interrupted, so a slice outlasts the program.
count_events() {
    rm -f callgrind.out*
    # shellcheck disable=SC2046,SC2086
    launch "$2" SIMNIC_DOORBELL=thread $(polling "$3") "${@:6}" valgrind --quiet \
        --tool=callgrind --callgrind-out-file=callgrind.out \
        --fair-sched=yes --scheduling-quantum=1000000000 \
        --instr-atstart=no --collect-atstart=no '--toggle-collect=counted_*' \
        --collect-systime=yes --compress-strings=no --separate-callers=16 \
        "$programs/$4" "$3" "$device" $5 >output ||
        fail "could not count the instructions of $3: $(<output)"
    awk -v count="$1" -f "$source_dir/test/bench/callgrind.awk" callgrind.out.1 ||
        fail "callgrind counted nothing for $3"
}

# value_of KEY: picks one number from a measurement's output.
value_of() {
    awk -v key="$1" '$1 == key { print $2; found = 1 } END { exit !found }'
}

# measure_operation NIC TRANSPORT am|put|fadd|control: the events for each.
measure_operation() {
    # A multiple of every batch in which transports post receives or credits.
    local count=1024

    # While UCX_TLS allows cma, ccbuf allocates private memory.
    count_events "$count" "$1" "$2" host_cost "$count $3" "UCX_TLS=$2" "${@:4}"
}

# measure_idle NIC TRANSPORT PEERS: the events of a progress call that finds
# nothing. The divisor is IDLE_POLLS in peers.c.
measure_idle() {
    local kind=endpoints

    [[ $2 == *_ccbuf ]] && kind=
    count_events 4096 "$1" "$2" peers "$3 $kind" "${@:4}"
}

# The same, but it prints only the number of instructions.
measure_idle_progress() {
    measure_idle "$@" | value_of instructions
}

# measure_nic_work NIC TRANSPORT am|put|get|fadd: see nic_work.c.
measure_nic_work() {
    # shellcheck disable=SC2046
    simnic --nic "$1" --topology "$source_dir/test/bench/two.topology" -- \
        env UCX_LOG_FILE=stderr UCX_IB_MLX5_DEVX=n $(polling "$2") "${@:4}" \
        timeout --verbose --foreground 120 "$programs/nic_work" "$2" 4096 "$3"
}

# measure_peers NIC TRANSPORT PEERS: prints on one line the microseconds to
# contact them all, and the descriptors, shared bytes and private bytes that
# those after the first took in all. The first also starts pools that all use.
measure_peers() {
    local count

    for count in 1 "$3"; do
        launch "$1" "${@:4}" "$programs/peers" "$2" "$device" "$count" ||
            fail "could not connect $2 to $count peers"
    done | xargs | awk 'NF == 8 { print $5, $6 - $2, $7 - $3, $8 - $4 }'
}

# measure_each_peer NIC TRANSPORT PEERS: the same for each peer, with keys.
measure_each_peer() {
    measure_peers "$@" | awk -v n="$3" '{
        print "total_ms", $1 / 1000
        print "descriptors", $2 / (n - 1)
        print "shared_kib", $3 / (n - 1) / 1024
        print "private_kib", $4 / (n - 1) / 1024
    }'
}

# measure_async NIC TRANSPORT idle|busy: the three rates of async_cost.c.
measure_async() {
    launch "$1" "${@:4}" "$programs/async_cost" "$2" "$device" "$3" |
        awk '{ print "process", $1; print "thread", $2; print "wakeups", $3 }'
}

# measure_bandwidth NIC TLS malloc|mapped SIZES: GB/s of tag messages, by size.
measure_bandwidth() {
    # shellcheck disable=SC2086
    launch "$1" "UCX_TLS=$2" "UCX_NET_DEVICES=$device" "${@:5}" \
        "$programs/tag_bw" "$3" "${cpus[@]}" "$msec" $4
}

# The same, and from ccbuf's summary the bytes that a CPU staged, and those in
# frames for each million that went by RDMA alone.
measure_routes() {
    measure_bandwidth "$@" UCX_CCBUF_SUMMARY=y 2>summary || fail "$(<summary)"
    tr ' ' '\n' <summary | awk -F = '{ n[$1] += $2 } END {
        if (!("bytes_shared_shared" in n)) exit 1
        staged = n["bytes_private_shared"] + n["bytes_shared_private"]
        print "staged", staged + n["bytes_private_private"]
        print "framed", 1e6 * n["bytes_in_frames"] / (n["bytes_shared_shared"] + 1)
    }'
}

# The same arguments: all the bytes that the simulated NIC moved.
measure_nic_bytes() {
    measure_bandwidth "$@" >/dev/null
    echo "bytes $(nic_counter bytes)"
}

# measure_limit open|CIPHER write|read|none SIZES: GB/s of limit.c, by size.
measure_limit() {
    # shellcheck disable=SC2086
    timeout --verbose --foreground 280 "$programs/limit" "$1" "$2" "${cpus[@]}" \
        "$msec" $3
}

# measure_host_time NIC TRANSPORT SIZES: nanoseconds for a message, by size.
measure_host_time() {
    # shellcheck disable=SC2046,SC2086
    launch "$1" SIMNIC_DOORBELL=thread $(polling "$2") "${@:4}" \
        "$programs/host_time" "$2" "$device" "${cpus[@]}" "$msec" $3
}

# measure_sealed_time NIC CIPHER: the four times of sealed_time.c.
measure_sealed_time() {
    # shellcheck disable=SC2046
    launch "$1" SIMNIC_DOORBELL=thread $(polling rc_ccbuf) "${@:3}" \
        "$programs/sealed_time" "$2" "$device" "${cpus[@]}" "$msec"
}

# measure_profile NIC TLS SIZE: the bandwidth, and the shares of profile.awk. A
# sealed process that may not dump core cannot be sampled either.
measure_profile() {
    local nsec=200000

    type -P perf >/dev/null || fail "a profile needs perf, from linux-perf"
    launch "$1" "UCX_TLS=$2" "UCX_NET_DEVICES=$device" UCX_CCBUF_ALLOW_CORE=y \
        "${@:4}" perf record --quiet --output perf.data --no-buildid \
        --no-buildid-cache --event cpu-clock:u --count "$nsec" --sample-cpu -- \
        "$programs/tag_bw" malloc "${cpus[@]}" $((8 * msec)) "$3"
    perf script --input perf.data --fields cpu,time,ip,sym,dso |
        awk -v period="${nsec}e-9" -v sender="${cpus[0]}" -v receiver="${cpus[1]}" \
            -f "$source_dir/test/bench/profile.awk"
}
