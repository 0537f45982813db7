#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# The benchmark's targets that are counts. Those repeat from run to run, so this
# needs no quiet machine.

# shellcheck source=test/bench/measure.sh
. "$(dirname "$0")/measure.sh"

# table_holds TABLE ROWS
table_holds() {
    awk -F '\t' -v table="$1" '$1 == table' "$results" | tee rows
    expect_equal "the number of rows that hold" "$(grep -c 'yes$' rows)" "$2"
    expect_equal "the number of rows" "$(wc -l <rows)" "$2"
}

# A counter that stood still would meet any upper bound.
nic_work_is_seen() {
    awk -F '\t' '$1 ~ /^(work|trips)\./ && $1 ~ /_ccbuf/ && $2 != "back" ||
        $1 ~ /^trips\./ { n++; if ($3 < 1) { print; low = 1 } }
        END { exit low || !n }' "${results%/*}/data.tsv"
}

calls_are_seen() {
    measure_operation coco rc_ccbuf control | tee events
    expect_equal "the system calls" "$(value_of system_calls <events)" 1
    expect_equal "the allocations" "$(value_of allocations <events)" 1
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
test_case "a message takes little NIC work, and no system call or allocation" \
    table_holds work 10
test_case "an operation on private memory takes one round trip" table_holds trips 12
test_case "the NIC's work is seen" nic_work_is_seen
test_case "a system call and an allocation are seen" calls_are_seen
