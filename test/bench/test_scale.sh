#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# Bounds on what a peer costs. These are counts, and need no quiet machine.

# shellcheck source=test/bench/lib.sh
. "$(dirname "$0")/lib.sh"

# peers_cost_at_most TRANSPORT DESCRIPTORS SHARED PRIVATE: for each of 999 peers.
peers_cost_at_most() {
    local descriptors shared private slabs

    count peers "$1" 1000 "${@:5}"
    descriptors=$(value_of descriptors)
    shared=$(value_of shared_bytes)
    private=$(value_of private_bytes)
    # A slab holds a descriptor too, and at least 1 MiB.
    slabs=$((shared >> 20))
    expect_at_most "the number of descriptors" "$descriptors" $((999 * $2 + slabs))
    expect_at_most "the shared memory" "$shared" $((999 * $3))
    expect_at_most "the private memory" "$private" $((999 * $4))
    expect_at_least "the private memory" "$private" 999
}

idle_peers_cost_no_instructions() {
    local one many

    count idle "$1" 1
    one=$(value_of instructions)
    count idle "$1" 100
    many=$(value_of instructions)
    expect_at_least "the count with one peer" "$one" 1
    # Rounding, and a look at the clock now and then.
    expect_at_most "the count with 100 peers" "$many" $((one + 1))
}

test_case "an rc_ccbuf peer takes a descriptor and at most 64 KiB shared" \
    peers_cost_at_most rc_ccbuf 1 $((64 << 10)) $((12 << 10))
test_case "a ud_ccbuf peer takes at most 1 KiB private, and nothing else" \
    peers_cost_at_most ud_ccbuf 0 0 1024
test_case "sealed, it takes at most 3 KiB" peers_cost_at_most ud_ccbuf 0 0 3072 --sealed
for transport in "${transports[@]}"; do
    test_case "$transport, idle peers add nothing to a progress call" \
        idle_peers_cost_no_instructions "$transport"
done
