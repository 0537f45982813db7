# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# What the tests of the benchmark's counts share.

# shellcheck source=test/common/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../common/lib.sh"

# Each measurement names its own mode.
unset UCX_CCBUF_SEAL

# count WHAT TRANSPORT [ARGUMENT...]: keeps the figures for value_of.
count() {
    "$source_dir/test/bench/count" "$@" | tee figures
}

value_of() {
    awk -v key="$1" '$1 == key { print $2; found = 1 } END { exit !found }' figures
}
