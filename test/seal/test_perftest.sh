#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# ucx_perftest, sealed. Each test runs once, and the pairs of transport and
# cipher take turns. CCBUF_TEST_SEALED=all runs it with every pair.

# shellcheck source=test/perftest/lib.sh
. "$(dirname "$0")/../perftest/lib.sh"

# check_sealed CIPHER ARG...
check_sealed() {
    seal_with "$1"
    check_test "${@:2}"
}

mapfile -t ciphers < <(list_ciphers)
buffers=(private shared)
pairs=()
for cipher in "${ciphers[@]}"; do
    pairs+=("${transports[@]/%/ $cipher}")
done

for i in "${!tests[@]}"; do
    read -r name api operation <<<"${tests[i]}"
    for j in "${!pairs[@]}"; do
        [[ ${CCBUF_TEST_SEALED:-} == all ]] || ((j == i % ${#pairs[@]})) || continue
        read -r transport cipher <<<"${pairs[j]}"
        test_case "${pairs[j]} $name" check_sealed "$cipher" "$transport" \
            "${buffers[i / ${#pairs[@]} % 2]}" "$name" "$api" "$operation" 0
    done
done
