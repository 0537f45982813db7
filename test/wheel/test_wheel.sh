#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# One installed module serves whichever UCX loads it: one inside a wheel, and
# several in one Python process.

# shellcheck source=test/wheel/lib.sh
. "$(dirname "$0")/lib.sh"

install_ccbuf "$PWD/installed"
make_wheel "$PWD/one.libs" 311e600f
make_wheel "$PWD/two.libs" e091ff91
one=$(echo "$PWD"/one.libs/libucp-*) two=$(echo "$PWD"/two.libs/libucp-*)
site=$tools/lib/libucp.so.0

# Two workers of one process stand for two nodes.
export UCX_SHM_DEVICES='' UCX_SELF_DEVICES='' UCX_WARN_INVALID_CONFIG=n
export UCX_PLUGIN_PATH=$module_dir/ccbuf UCX_MODULE_DIR=/nonexistent

# transfer STEP...
transfer() {
    on_nic coco timeout 60 python3 -I -S "$source_dir/test/wheel/transfer.py" "$@" \
        >out 2>&1
}

# runs_sealed STEP...
runs_sealed() {
    local copies

    copies=$(printf '%s\n' "$@" | grep -c =)
    transfer "$@" || fail "$(<out)"
    expect_no_ucx_complaint out
    expect_equal "the sealed copies" "$(grep -c 'saw no plaintext$' out)" "$copies"
    expect_at_least "the NIC's byte count" "$(nic_counter bytes)" $((copies << 20))
}

the_watch_sees_plaintext() {
    UCX_CCBUF_SEAL=off transfer "local=$one" || fail "$(<out)"
    expect_match out 'saw plaintext$'
}

test_case "a wheel's UCX, outside the global scope" runs_sealed "local=$one"
test_case "a wheel's UCX, in the global scope" runs_sealed "global=$one"
test_case "open mode shows what sealing hides" the_watch_sees_plaintext
