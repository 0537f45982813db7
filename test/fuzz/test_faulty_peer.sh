#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# Frames that only a faulty peer with the job key would send.
# shellcheck source=test/common/lib.sh
. "$(dirname "$0")/../common/lib.sh"

# is_reported FAULT REGEX. The program has its own copy of the module.
is_reported() {
    simnic -- env -u UCX_PLUGIN_PATH "$CCBUF_BUILD/test/fuzz/faulty_peer" "$1" |
        tee log
    expect_match log "$2"
}

test_case "a refused flush fails the connection" \
    is_reported refusal 'a reply to no request'
test_case "a message between the parts of another fails the connection" \
    is_reported interruption 'a part of no active message'
test_case "a ring whose size is no power of two is refused" \
    is_reported ring 'its offer is malformed'
test_case "a packet that waits behind a gap is freed with its link" \
    is_reported gap 'packets held: 1'
