#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# Each command of ccbuf_info still gives the JSON fields that 0.1.0 gave.

# shellcheck source=test/common/lib.sh
. "$(dirname "$0")/../common/lib.sh"

here=$source_dir/test/upgrade
"$here/reports"

for old in "$here"/0.1.0/*.json; do
    test_case "${old##*/}" python3 "$here/compare.py" "$old" "$PWD/${old##*/}"
done
