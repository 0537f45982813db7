#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# A short seeded pass of each libFuzzer target, after any saved inputs.
# shellcheck source=test/common/lib.sh
. "$(dirname "$0")/../common/lib.sh"

declare -A runs=([addresses]=10000 [completions]=5000 [frames]=1500
    [handshake]=2000 [keyfile]=3000 [keys]=20000 [socket]=2000)

survives() {
    mkdir corpus
    "$source_dir/test/fuzz/run" "$1" corpus -seed=1 -runs="${runs[$1]}" 2>&1 |
        tee log | grep -Ev '^#[0-9]+\s+(NEW|REDUCE) |NEW_FUNC'
    expect_match log "^Done ${runs[$1]} runs"
}

for target in $(printf '%s\n' "${!runs[@]}" | sort); do
    test_case "fuzzing $target finds nothing" survives "$target"
done
