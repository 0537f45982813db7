#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# Bounds on the host's work. Instruction counts repeat from run to run, so this
# needs no quiet machine.

# shellcheck source=test/bench/measure.sh
. "$(dirname "$0")/measure.sh"

half_of_rc_verbs() {
    local stock ours

    stock=$(measure_instructions plain rc_verbs)
    ours=$(measure_instructions coco rc_ccbuf)
    echo "rc_verbs: $stock instructions, rc_ccbuf: $ours"
    expect_at_least "rc_ccbuf's count" "$ours" 1
    expect_at_least "rc_verbs' count" "$stock" $((2 * ours))
}

test_case "a message takes at most half of rc_verbs' instructions" \
    half_of_rc_verbs
