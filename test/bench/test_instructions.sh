#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# The benchmark's targets that are counts. Those repeat from run to run, so this
# needs no quiet machine.

# shellcheck source=test/bench/lib.sh
. "$(dirname "$0")/lib.sh"

# table_holds TABLE ROWS
table_holds() {
    awk -F '\t' -v table="$1" '$1 == table' "$results" | tee rows
    expect_equal "the number of rows that hold" "$(cut -f 8 rows | grep -cx yes)" "$2"
    expect_equal "the number of rows" "$(wc -l <rows)" "$2"
}

# A counter that stood still would meet any upper bound.
nic_work_is_seen() {
    awk -F '\t' '$2 == "seconds" { next }
        $1 ~ /^(work|trips)\./ && $1 ~ /_ccbuf/ && $2 != "back" ||
        $1 ~ /^trips\./ { n++; if ($3 < 1) { print; low = 1 } }
        END { exit low || !n }' "${results%/*}/data.tsv"
}

# These are the results that were reached, and about 2% for libc's choice of
# copy. A change that lowers one lowers its line.
bounds() {
    cat <<END
sealed-counts: Instructions, tag send and receive, 8 B = 1.45
sealed-counts: Instructions, tag send and receive, 256 B = 1.49
sealed-counts: Instructions, put and flush, 8 B = 2.11
sealed-counts: Instructions, get, 8 B = 3.1
sealed-counts: Instructions, fetch-add = 1.54
open-counts: Instructions, tag send and receive, 8 B = 1.22
open-counts: Instructions, tag send and receive, 256 B = 1.27
open-counts: Instructions, put and flush, 8 B = 1.84
open-counts: Instructions, get, 8 B = 2.61
open-counts: Instructions, fetch-add = 1.3
uct-counts: Instructions, 8-byte am, rc_ccbuf = 1.24
uct-counts: Instructions, 8-byte put, rc_ccbuf = 0.81
uct-counts: Instructions, 8-byte fadd, rc_ccbuf = 1.06
uct-counts: Instructions, 8-byte am, srd_ccbuf = 1.09
uct-counts: Instructions, 8-byte am, ud_ccbuf = 0.89
uct-counts: Instructions, idle progress, peers: 1, rc_ccbuf = 0.55
uct-counts: Instructions, idle progress, peers: 1, ud_ccbuf = 0.61
END
}

no_ratio_has_risen() {
    awk -F '\t' '
        NR == FNR { split($0, entry, " = "); bound[entry[1]] = entry[2] + 0; next }
        $2 !~ /^Instructions, / { next }
        { n++; row = $1 ": " $2; printf "%s = %.3f\n", row, $6 }
        $6 > bound[row] { print "over " bound[row]; rose = 1 }
        END { exit rose || n != length(bound) }' <(bounds) "$results"
}

# figure SERIES KEY
figure() {
    awk -F '\t' -v series="$1" -v key="$2" '
        $1 == series && $2 == key { print $3; found = 1 }
        END { exit !found }' "${results%/*}/data.tsv"
}

cipher_is_seen() {
    expect_at_least "the cipher's share" "$(figure ucp.rc_ccbuf.sealed get.cipher)" 100
    expect_equal "its share when open" "$(figure ucp.rc_ccbuf.open get.cipher)" 0
}

seldom_polls_cost_little() {
    local tight

    tight=$(figure ucp.rc_ccbuf.sealed tag8.own_thread)
    count tag8 rc_ccbuf --sealed --pause 1000
    expect_equal "the allocations" "$(value_of tag8.allocations)" 0
    expect_at_most "the owner's instructions" "$(value_of tag8.own_thread)" \
        $((tight * 13 / 10))
}

# A put has nowhere to go until its lease is granted.
leases_cost_no_more() {
    local operation when

    for operation in put get tag; do
        for when in quiet first; do
            [[ $operation.$when == tag.first ]] && continue
            expect_at_most "the round trips of $operation.$when" \
                "$(figure first.rc_ccbuf "$operation.$when")" \
                "$([[ $operation == tag ]] && echo 3 || echo 2)"
        done
    done
}

calls_are_seen() {
    count control rc_ccbuf
    expect_equal "the system calls" "$(value_of system_calls)" 1
    expect_equal "the allocations" "$(value_of allocations)" 1
}

# setting_is_shown ROW COLUMN SETTING
setting_is_shown() {
    grep -F "$1" "$results" | cut -f "$2" >settings
    expect_match settings "(^| )$3( |$)"
    grep -F -e "$1" -e 'All rows have' "${results%/*}/table.txt" >lines
    expect_match lines "[^A-Z_]$3[^a-z]"
}

rows_show_their_settings() {
    setting_is_shown 'am, ud_ccbuf' 9 UCX_UD_CCBUF_ASYNC_INTERVAL=36000s
    setting_is_shown 'am, ud_ccbuf' 10 UCX_UD_MLX5_TIMER_TICK=1000s
}

# On a busy machine the progress thread would take over now and then, and its
# work would be counted. test_scale.sh shows that more peers add nothing to an
# idle progress call.
results=$PWD/rows.tsv
"$source_dir/test/bench/bench" --set UCX_RC_CCBUF_ASYNC_INTERVAL=36000s \
    sealed-counts open-counts uct-counts work burst first

test_case "the transports alone stay close to the stock ones' instructions" \
    table_holds uct-counts 7
test_case "no ratio of instructions has risen" no_ratio_has_risen
test_case "the cipher library is counted apart" cipher_is_seen
test_case "an owner that polls seldom allocates nothing, and pays little more" \
    seldom_polls_cost_little
test_case "a lone operation takes one round trip, and no system call or allocation" \
    table_holds work 22
test_case "the frames of a burst share work requests" table_holds burst 4
test_case "only a first put takes a round trip for its lease" leases_cost_no_more
test_case "the NIC's work is seen" nic_work_is_seen
test_case "a system call and an allocation are seen" calls_are_seen
test_case "a row shows its settings" rows_show_their_settings
