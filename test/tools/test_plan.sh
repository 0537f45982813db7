#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# ccbuf_info's plan, against docs/scaling.md and against a job.

# shellcheck source=test/tools/lib.sh
. "$(dirname "$0")/lib.sh"

# expect_size WHAT BYTES NUMBER UNIT: equal, to the digits that NUMBER has.
expect_size() {
    expect_equal "$1" "$(awk -v bytes="$2" -v number="$3" -v unit="$4" 'BEGIN {
        printf "%.*f", number ~ /\./, bytes / 2 ^ (unit == "GiB" ? 30 : 20) }')" "$3"
}

agrees_with_the_table() {
    local ranks transport qps descriptors shared private node rows=0

    unset UCX_CCBUF_SEAL
    # shellcheck disable=SC2016
    grep -E '^\| ([0-9,]+ )?\| `.._ccbuf` \|' "$source_dir/docs/scaling.md" |
        tr -d ',`' >table
    while IFS='|' read -r _ ranks transport qps descriptors shared private; do
        if [[ $ranks != ' ' ]]; then
            # Whether the job fits this machine does not matter here.
            { ccbuf_info --json --plan $((ranks)) --per-node 192 || true; } |
                flatten >report
        fi
        node=node/${transport// /}
        expect_value "$node/queue_pairs" $((qps))
        expect_value "$node/descriptors_a_rank" $((descriptors))
        # shellcheck disable=SC2086
        expect_size "$node, shared" "$(value "$node/shared_idle")" $shared
        # shellcheck disable=SC2086
        expect_size "$node, private" "$(value "$node/private_idle")" $private
        rows=$((rows + 1))
    done <table
    expect_at_least "the number of rows" "$rows" 8
}

# agrees_with_a_job TLS [VAR=VALUE...]: four ranks, each as if on its own node.
agrees_with_a_job() {
    local node=node/$1 qps descriptors shared pages
    # Not ccbuf's: UCX's two pipes and its event set, and one of the simulator.
    local others=6

    info 0 coco "UCX_TLS=$1" "${@:2}" --plan 4 --per-node 1
    on_nic coco "UCX_TLS=$1" "${@:2}" "$small_job" 4 </dev/null | tee ranks
    grep "^$node/" report
    expect_equal "the number of ranks" "$(wc -l <ranks)" 4
    while read -r _ qps descriptors shared pages; do
        expect_value "$node/doorbell_pages" "$pages"
        expect_value "$node/queue_pairs" "$qps"
        expect_between "the planned descriptors" \
            "$(value "$node/descriptors_a_rank")" $((descriptors - others))
        expect_between "the planned shared memory" \
            "$(value "$node/shared_idle")" "$shared"
    done <ranks
}

# expect_between WHAT PLANNED MEASURED: enough, and not twice too much.
expect_between() {
    expect_at_least "$1" "$2" "$3"
    expect_at_most "$1" "$2" $((2 * $3))
}

names_the_limits() {
    local job=(UCX_CCBUF_MAX_SHARED=32m SIMNIC_MAX_QP=1000 --plan 2000
        --per-node 2)

    ulimit -S -n 512
    info 0 coco UCX_TLS=rc_ccbuf "${job[@]}"
    expect_match report '^warnings .*1998 peers.*MAX_CONNECTIONS.*closed and made again'
    expect_match report "^warnings .*may open 512; raise 'ulimit -n'"
    expect_match report '^warnings .*may hold 32; raise UCX_CCBUF_MAX_SHARED'
    expect_match report '^warnings .*3998 queue pairs.* have 1000'

    # Not even one link for each worker fits.
    info 1 coco UCX_TLS=rc_ccbuf "${job[@]}" --workers 300
    expect_match report "^errors .*may open 512; raise 'ulimit -n'"
    expect_match report '^errors .*may hold 32; raise UCX_CCBUF_MAX_SHARED'
    expect_match report '^errors .* queue pairs.* have 1000'

    info 0 coco "${job[@]}"
    expect_value job/transport ud_ccbuf
    info 0 coco UCX_TLS=rc_ccbuf "${job[@]}" --peers 26 --workers 2
    expect_value node/rc_ccbuf/queue_pairs $((2 * 2 * 27))
    info 1 none --plan 100000000 --per-node 1000000
    expect_match report '^errors the node needs .* of memory'
}

follows_ucx_tls() {
    info 0 coco UCX_TLS=^rc_ccbuf --plan 4 --per-node 1
    expect_value job/transport ud_ccbuf
    info 0 coco UCX_TLS=ud_ccbuf,not_rc_ccbuf --plan 4 --per-node 1
    expect_value job/transport ud_ccbuf
}

several_ports() {
    local plan=(simnic --topology "$source_dir/test/bench/two.topology" --
        ccbuf_info --json --plan 4 --per-node 1)

    "${plan[@]}" | flatten >report
    expect_only warnings 'one port a rank, and this node has 2'
    UCX_NET_DEVICES=$device "${plan[@]}" | flatten >report
    expect_value warnings ''
}

# The first device has 256 pages, and the second is for subnet management.
small_bar() {
    local plan=(simnic --topology "$source_dir/test/simnic/vf.topology" --
        ccbuf_info --json --plan 1000)

    "${plan[@]}" --per-node 64 --workers 2 | flatten >report
    expect_value node/ud_ccbuf/doorbell_pages $((64 * 2))
    expect_value node/rc_ccbuf,ud_ccbuf/doorbell_pages $((64 * 3))
    expect_value warnings ''
    "${plan[@]}" --per-node 128 | flatten >report
    expect_only warnings '256 doorbell pages.* have 256.*VF_LOG_BAR_SIZE'
    expect_status 1 "${plan[@]}" --per-node 192
    expect_match stdout '384 doorbell pages.* have 256.*VF_LOG_BAR_SIZE'
}

# A sealed worker also has an iface on each network interface.
sealed_job() {
    local without

    seal_with aes256gcm
    agrees_with_a_job rc_ccbuf UCX_CCBUF_CM_DEVICES=none
    without=$(value node/rc_ccbuf/descriptors_a_rank)
    agrees_with_a_job rc_ccbuf UCX_CCBUF_CM_DEVICES=lo
    expect_value node/rc_ccbuf/descriptors_a_rank $((without + 3))

    info 0 coco --plan 4 --per-node 1
    expect_value warnings ''
}

test_case "the table of docs/scaling.md" agrees_with_the_table
for tls in "${transports[@]}" rc_ccbuf,ud_ccbuf; do
    test_case "a job on $tls" agrees_with_a_job "$tls"
done
test_case "a job with large rings" agrees_with_a_job rc_ccbuf \
    UCX_RC_CCBUF_RING_SIZE=1m UCX_CCBUF_TX_QUEUE_LEN=1024 \
    UCX_RC_CCBUF_MAX_CONNECTIONS=8192
test_case "a job with many receives, out of order" agrees_with_a_job rc_ccbuf \
    UCX_RC_CCBUF_RX_QUEUE_LEN=4096
test_case "a job with many receive buffers" agrees_with_a_job ud_ccbuf \
    UCX_UD_CCBUF_RX_BUFFERS=4096
test_case "a sealed job" sealed_job
test_case "the transport follows UCX_TLS" follows_ucx_tls
test_case "a node with several ports" several_ports
test_case "a virtual function with a small BAR" small_bar
test_case "the limits that a job would meet" names_the_limits
