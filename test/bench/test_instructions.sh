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
    awk -F '\t' '$1 ~ /^(work|trips)\./ && $1 ~ /_ccbuf/ && $2 != "back" ||
        $1 ~ /^trips\./ { n++; if ($3 < 1) { print; low = 1 } }
        END { exit low || !n }' "${results%/*}/data.tsv"
}

# The targets leave room. These are the ratios that were reached, and about 2%
# for libc's choice of copy. A change that lowers one lowers its line.
no_ratio_has_risen() {
    awk -F '\t' '
        NR == FNR { split($0, entry, " = "); bound[entry[1]] = entry[2] + 0; next }
        $2 !~ /^Instructions, / { next }
        { n++; print $2, $6 }
        $6 > bound[substr($2, 15)] { print "over " bound[substr($2, 15)]; rose = 1 }
        END { exit rose || n != length(bound) }' - "$results" <<END
8-byte am, rc_ccbuf = 1.23
8-byte put, rc_ccbuf = 0.83
8-byte fadd, rc_ccbuf = 1.06
8-byte am, ud_ccbuf = 0.88
idle progress, peers: 1, rc_ccbuf = 0.55
idle progress, peers: 1, ud_ccbuf = 0.61
END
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
    grep -F "$1" "${results%/*}/table.txt" >line
    expect_match line " $3(;| |$)"
}

rows_show_their_settings() {
    setting_is_shown 'am, rc_ccbuf' 9 UCX_RC_CCBUF_ASYNC_INTERVAL=36000s
    setting_is_shown 'am, ud_ccbuf' 10 UCX_UD_MLX5_TIMER_TICK=1000s
}

# test_scale.sh shows that more peers add nothing to an idle progress call.
results=$PWD/rows.tsv
"$source_dir/test/bench/bench" am put fadd ud idle1 work trips

test_case "a message takes at most 1.25 times rc_mlx5's instructions" table_holds am 1
test_case "a put takes at most 1.25 times rc_mlx5's instructions" table_holds put 1
test_case "a fetch-add takes at most 1.25 times rc_mlx5's instructions" \
    table_holds fadd 1
test_case "a ud_ccbuf message takes at most ud_mlx5's instructions" table_holds ud 1
test_case "idle progress takes at most 1.25 times rc_mlx5's instructions" \
    table_holds idle1 2
test_case "no ratio of instructions has risen" no_ratio_has_risen
test_case "a message takes little NIC work, and no system call or allocation" \
    table_holds work 10
test_case "an operation on private memory takes one round trip" table_holds trips 12
test_case "the NIC's work is seen" nic_work_is_seen
test_case "a system call and an allocation are seen" calls_are_seen
test_case "a row shows its settings" rows_show_their_settings
