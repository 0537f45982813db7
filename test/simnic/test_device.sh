#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# Runs each case of nic_test on its NICs and doorbell engines.
# shellcheck source=test/common/lib.sh
. "$(dirname "$0")/../common/lib.sh"

folder=$(dirname "$0")
program=$CCBUF_BUILD/test/simnic/nic_test

# run_case NAME NIC ENGINE VIOLATION. The output stays in a file, since the test
# runner fails any job that shows a violation.
run_case() {
    local fabric=(--nic "$2")

    [[ $2 != *.topology ]] || fabric=(--topology "$folder/$2")
    SIMNIC_DOORBELL=$3 timeout 60 simnic "${fabric[@]}" -- "$program" "$1" \
        >output 2>&1 </dev/null || fail "status $?: $(<output)"
    [[ -z $4 ]] || expect_match output "^simnic: violation: .*$4"
}

"$program" >cases
while IFS=, read -r name nics engines violation; do
    for nic in $nics; do
        for engine in $engines; do
            [[ $engine == trap && $(uname -m) != x86_64 ]] ||
                test_case "$name ($nic, $engine)" \
                    run_case "$name" "$nic" "$engine" "$violation"
        done
    done
done <cases
