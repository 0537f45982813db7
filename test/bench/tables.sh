# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# What the benchmark measures, and the targets. A table is a function table_NAME
# that names its series and its rows, with the functions in the script bench.
# A row refers to a number as SERIES/KEY.

# shellcheck disable=SC2034
tables=(am put fadd ud idle work trips open aes256gcm aegis128l shared sealed64
    eager node sweep cost stock scale async)

ciphers=(aes256gcm aegis128l)
bulk=$((4 << 20))
tcp=(UCX_NET_DEVICES=lo UCX_TCP_TX_SEG_SIZE=256k UCX_TCP_RX_SEG_SIZE=256k)
segment=UCX_RC_CCBUF_SEG_SIZE=64k
eager=(UCX_RNDV_THRESH=inf UCX_ZCOPY_THRESH=inf "$segment")

# These aliases add the datagram transport that stock RC connects through.
declare -A stock_tls=([rc_mlx5]=rc_x [rc_verbs]=rc_v [ud_mlx5]=ud_x)

# mode_settings open|CIPHER
mode_settings() {
    [[ $1 == open ]] ||
        echo UCX_CCBUF_SEAL=on "UCX_CCBUF_KEY_FILE=$PWD/job.key" "UCX_CCBUF_CIPHER=$1"
}

# doublings FIRST LAST
doublings() {
    local size

    for ((size = $1; size <= $2; size *= 2)); do
        printf '%d ' "$size"
    done
}

# nic_of TRANSPORT: the stock ones cannot run in a confidential guest.
nic_of() {
    if [[ $1 == *_ccbuf ]]; then echo coco; else echo plain; fi
}

# operation am|put|fadd TRANSPORT
operation() {
    counted "$1.$2" measure_operation "$(nic_of "$2")" "$2" "$1"
}

# ccbuf_bandwidth PREFIX open|CIPHER SIZES: the series PREFIX.rc_ccbuf.MODE, and
# its limits, whose names it leaves in $limits.
ccbuf_bandwidth() {
    local dma dmas=(write read)

    # shellcheck disable=SC2046
    timed "$1.rc_ccbuf.$2" measure_bandwidth coco rc_ccbuf malloc "$3" \
        $(mode_settings "$2")
    ((${is_real:?})) && dmas=(none)
    limits=
    for dma in "${dmas[@]}"; do
        timed "$1.limit.$2.$dma" measure_limit "$2" "$dma" "$3"
        limits+=${limits:+|}$1.limit.$2.$dma
    done
}

# other_bandwidth PREFIX TRANSPORT SIZES
other_bandwidth() {
    if [[ $2 == tcp ]]; then
        timed "$1.tcp" measure_bandwidth plain tcp malloc "$3" "${tcp[@]}"
    else
        timed "$1.$2" measure_bandwidth "$(nic_of "$2")" "${stock_tls[$2]:-$2}" \
            malloc "$3"
    fi
}

# instruction_row OPERATION OURS STOCK BOUND
instruction_row() {
    operation "$1" "$2"
    operation "$1" "$3"
    ratio_row "Instructions, 8-byte $1, $2" "$1.$2/instructions" \
        "$3" "$1.$3/instructions" "<= $4"
}

table_am() {
    instruction_row am rc_ccbuf rc_mlx5 1.25
}

table_put() {
    instruction_row put rc_ccbuf rc_mlx5 1.25
}

table_fadd() {
    instruction_row fadd rc_ccbuf rc_mlx5 1.25
}

table_ud() {
    instruction_row am ud_ccbuf ud_mlx5 1
}

# idle_rows PEERS
idle_rows() {
    local transport

    counted "idle.$1.rc_mlx5" measure_idle plain rc_mlx5 "$1"
    for transport in "${transports[@]:?}"; do
        counted "idle.$1.$transport" measure_idle coco "$transport" "$1"
        ratio_row "Instructions, idle progress, peers: $1, $transport" \
            "idle.$1.$transport/instructions" \
            rc_mlx5 "idle.$1.rc_mlx5/instructions" '<= 1.25'
    done
}

table_idle1() {
    idle_rows 1
}

table_idle() {
    idle_rows 1
    idle_rows 1000
}

table_work() {
    local transport entry key

    for transport in "${transports[@]}"; do
        operation am "$transport"
        for key in system_calls allocations; do
            value_row "Per message, ${key/_/ }, $transport" "am.$transport/$key" '<= 0'
        done
    done

    has_simulator "the NIC's work per message" || return 0
    counted work.rc_mlx5 measure_nic_work plain rc_mlx5 am
    for transport in "${transports[@]}"; do
        counted "work.$transport" measure_nic_work coco "$transport" am
        for entry in work_requests:1.1 doorbells:1.1 completions:1.15; do
            key=${entry%:*}
            value_row "Per message, ${key/_/ }, $transport" "work.$transport/$key" \
                "<= ${entry#*:}" rc_mlx5 "work.rc_mlx5/$key"
        done
    done
}

# A second round trip would make it 2. Credits get the tenth that messages have.
table_trips() {
    local transport op way

    has_simulator "round trips" || return 0
    for transport in "${transports[@]}"; do
        for op in put get fadd; do
            counted "trips.$op.$transport" measure_nic_work coco "$transport" "$op"
            for way in out back; do
                value_row "Work requests $way, private $op, $transport" \
                    "trips.$op.$transport/$way" '<= 1.1'
            done
        done
    done
}

# bulk_rows open|CIPHER TARGET_AGAINST_TCP
bulk_rows() {
    ccbuf_bandwidth bulk "$1" "$bulk"
    other_bandwidth bulk tcp "$bulk"
    ratio_row "GB/s, 4 MiB, malloc, $1" "bulk.rc_ccbuf.$1/$bulk" \
        limit "${limits//|//$bulk|}/$bulk" '>= 0.8'
    ratio_row "GB/s, 4 MiB, malloc, $1" "bulk.rc_ccbuf.$1/$bulk" \
        tcp "bulk.tcp/$bulk" "$2"
}

table_open() {
    bulk_rows open '>= 1.5'
}

table_aes256gcm() {
    bulk_rows aes256gcm ''
}

table_aegis128l() {
    bulk_rows aegis128l ''
}

# Both on the plain NIC, so that the simulator's DMA takes the same path.
table_shared() {
    timed shared.rc_ccbuf measure_routes plain rc_ccbuf mapped "$bulk" \
        UCX_ALLOC_PRIO=md:ccbuf
    timed shared.rc_mlx5 measure_bandwidth plain rc_x mapped "$bulk" \
        UCX_ALLOC_PRIO=mmap
    ratio_row 'GB/s, 4 MiB, shared' "shared.rc_ccbuf/$bulk" \
        rc_mlx5 "shared.rc_mlx5/$bulk" '>= 0.95'
    value_row 'Bytes staged by a CPU, shared' shared.rc_ccbuf/staged '<= 0'
    # UCP's rendezvous headers are copied into frames. Payload would be far more.
    value_row 'Bytes in frames per million, shared' shared.rc_ccbuf/framed '<= 1000'
}

table_sealed64() {
    local mode name

    for mode in "${ciphers[@]}"; do
        name=small.rc_ccbuf.$mode
        timed "$name" measure_sealed_time coco "$mode" "UCX_CCBUF_KEY_FILE=$PWD/job.key"
        value_row "Host ns, 64 bytes, $mode" "$name/sealed" '' \
            'open + cipher' "$name/open+$name/cipher"
        value_row "Host ns beyond open and cipher, $mode" "$name/excess" '<= 100'
    done
}

table_eager() {
    timed eager.rc_ccbuf measure_bandwidth coco rc_ccbuf malloc "$bulk" "${eager[@]}"
    timed rendezvous.rc_ccbuf measure_bandwidth coco rc_ccbuf malloc "$bulk" \
        UCX_RNDV_THRESH=1m
    ratio_row 'GB/s, 4 MiB, eager bcopy of 64 KiB' "eager.rc_ccbuf/$bulk" \
        rendezvous "rendezvous.rc_ccbuf/$bulk" '>= 0.7'

    has_simulator "the shared memory of an idle peer" || return 0
    counted peers.100.rc_ccbuf measure_each_peer coco rc_ccbuf 100
    counted peers.100.rc_ccbuf.64k measure_each_peer coco rc_ccbuf 100 "$segment"
    ratio_row 'Shared KiB per idle peer, with 64 KiB' peers.100.rc_ccbuf.64k/shared_kib \
        default peers.100.rc_ccbuf/shared_kib '<= 1'
}

table_node() {
    local sizes="64 65536 $bulk" size

    timed node.rc_ccbuf measure_bandwidth coco rc_ccbuf,sm,self malloc "$sizes"
    timed node.sm measure_bandwidth coco sm,self malloc "$sizes"
    for size in $sizes; do
        ratio_row "GB/s, one node, $size bytes" "node.rc_ccbuf/$size" \
            sm,self "node.sm/$size" '>= 0.95'
    done

    has_simulator "the NIC's bytes on one node" || return 0
    counted node.rc_ccbuf.off measure_nic_bytes coco rc_ccbuf,sm,self malloc \
        "$sizes" UCX_CCBUF_INTRA_NODE=n
    counted node.rc_ccbuf.on measure_nic_bytes coco rc_ccbuf,sm,self malloc \
        "$sizes" UCX_CCBUF_INTRA_NODE=y
    value_row 'NIC bytes, one node, INTRA_NODE=n' node.rc_ccbuf.off/bytes '<= 0' \
        'with y' node.rc_ccbuf.on/bytes
}

# sweep_row open|CIPHER
sweep_row() {
    ccbuf_bandwidth sweep "$1" "$(doublings 1024 "${max_size:?}")"
    row fall "Worst step in GB/s, $1" "sweep.rc_ccbuf.$1" limit "$limits" '>= 0.85'
}

table_sweep-open() {
    sweep_row open
}

table_sweep() {
    local name

    for name in open "${ciphers[@]}"; do
        sweep_row "$name"
    done
    for name in tcp rc_mlx5 rc_verbs; do
        other_bandwidth sweep "$name" "$(doublings 1024 "$max_size")"
    done
    # At a simulated doorbell for each datagram, more would take most of the run.
    for name in ud_ccbuf ud_mlx5; do
        other_bandwidth sweep "$name" \
            "$(doublings 1024 $((max_size < 4 * bulk ? max_size : 4 * bulk)))"
    done
}

table_cost() {
    local sizes name size

    sizes=$(doublings 8 8192)
    for name in open "${ciphers[@]}"; do
        # shellcheck disable=SC2046
        timed "cost.rc_ccbuf.$name" measure_host_time coco rc_ccbuf "$sizes" \
            $(mode_settings "$name")
    done
    for name in ud_ccbuf rc_mlx5 rc_verbs ud_mlx5; do
        timed "cost.$name" measure_host_time "$(nic_of "$name")" "$name" "$sizes"
    done
    for size in 8 8192; do
        ratio_row "Host ns, $size bytes, open" "cost.rc_ccbuf.open/$size" \
            rc_mlx5 "cost.rc_mlx5/$size" ''
    done
}

# Figures without a target.
table_stock() {
    local name

    operation am rc_verbs
    for name in "${transports[@]}"; do
        counted "am.$name.verbs" measure_operation coco "$name" am UCX_CCBUF_BACKEND=verbs
        ratio_row "Instructions, 8-byte am, $name on verbs" \
            "am.$name.verbs/instructions" rc_verbs am.rc_verbs/instructions ''
    done

    timed bulk.rc_ccbuf.open measure_bandwidth coco rc_ccbuf malloc "$bulk"
    for name in rc_mlx5 rc_verbs ud_mlx5 ud_ccbuf; do
        other_bandwidth bulk "$name" "$bulk"
    done
    for name in rc_mlx5 rc_verbs; do
        ratio_row 'GB/s, 4 MiB, malloc, open' "bulk.rc_ccbuf.open/$bulk" \
            "$name" "bulk.$name/$bulk" ''
    done
    ratio_row 'GB/s, 4 MiB, malloc, ud_ccbuf' "bulk.ud_ccbuf/$bulk" \
        ud_mlx5 "bulk.ud_mlx5/$bulk" ''
}

table_scale() {
    local transport peers name

    for transport in "${transports[@]}"; do
        for peers in 100 1000; do
            name=peers.$peers.$transport
            counted "$name" measure_each_peer coco "$transport" "$peers"
            value_row "$peers peers, $transport, ms to contact all" "$name/total_ms"
            value_row "$peers peers, $transport, descriptors each" "$name/descriptors"
            value_row "$peers peers, $transport, private KiB each" "$name/private_kib"
            has_simulator "the shared memory of an idle peer" || continue
            value_row "$peers peers, $transport, shared KiB each" "$name/shared_kib"
        done
    done
}

table_async() {
    local transport owner name

    for transport in "${transports[@]}"; do
        for owner in idle busy; do
            name=async.$owner.$transport
            counted "$name" measure_async coco "$transport" "$owner"
            value_row "Owner $owner, $transport, process, % of a core" "$name/process"
            value_row "Owner $owner, $transport, progress thread, %" "$name/thread"
            value_row "Owner $owner, $transport, its wake-ups/s" "$name/wakeups"
        done
    done
}

# profile_rows NAME [VAR=VALUE...]
profile_rows() {
    local name=profile.rc_ccbuf.$1 part

    timed "$name" measure_profile coco rc_ccbuf "$bulk" "${@:2}"
    value_row "GB/s while sampled, $1" "$name/$bulk"
    for part in copies cipher protocol polling simulator kernel; do
        value_row "Receiver's %, $1, $part" "$name/receiver_$part" '' \
            "sender's" "$name/sender_$part"
    done
}

# Runs only when named, since it needs perf.
table_profile() {
    local mode

    for mode in open "${ciphers[@]}"; do
        # shellcheck disable=SC2046
        profile_rows "$mode" $(mode_settings "$mode")
    done
    profile_rows eager "${eager[@]}"
}

table_instructions() {
    table_am
    table_put
    table_fadd
    table_ud
}

table_bandwidth() {
    table_open
    table_aes256gcm
    table_aegis128l
    table_shared
}
