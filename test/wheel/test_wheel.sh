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

    copies=$(printf '%s\n' "$@" | grep -cE '^(local|global|deep)=')
    transfer "$@" || fail "$(<out)"
    expect_no_ucx_complaint out
    expect_equal "the sealed copies" "$(grep -c 'saw no plaintext$' out)" "$copies"
    expect_at_least "the NIC's byte count" "$(nic_counter bytes)" $((copies << 20))
}

the_watch_sees_plaintext() {
    UCX_CCBUF_SEAL=off transfer "local=$one" || fail "$(<out)"
    expect_match out 'saw plaintext$'
}

runs_by_a_link() {
    cp -r "${one%/*}" linked.libs
    ln -s "$module_dir/libuct_ccbuf.so.0.0.0" linked.libs/ucx
    UCX_PLUGIN_PATH='' runs_sealed "local=$PWD/linked.libs/${one##*/}"
}

# A wheel's UCX also searches the folder that it was configured with, and the
# modules there bring in the site's libraries.
runs_beside_foreign_modules() {
    UCX_MODULE_DIR=$tools/lib/ucx runs_sealed "local=$one"
}

share_the_fault_handlers() {
    transfer "local=$one" "local=$two" start fault || fail "$(<out)"
    expect_equal "the sealed copies" "$(grep -c 'saw no plaintext$' out)" 2
}

# ends_with REGEX STEP...
ends_with() {
    expect_status 1 transfer "${@:2}"
    expect_match out "$1"
    expect_equal "the count of last words" "$(grep -c 'ccbuf ends this process' out)" 1
    ! grep checked out || fail "data was sent"
}

# The loaded module is known by its inode, but can be copied only by its name.
ends_without_a_second_instance() {
    cp -r "${two%/*}" second.libs
    cp "$module_dir/libuct_ccbuf.so.0.0.0" .
    ln libuct_ccbuf.so.0.0.0 second.libs/ucx
    UCX_PLUGIN_PATH=$PWD ends_with "stays out of this process's second UCX.*No such file" \
        "local=$one" start "remove=libuct_ccbuf.so.0.0.0" \
        "local=$PWD/second.libs/${two##*/}"
}

ends_on_a_ucx_that_lacks_a_symbol() {
    cp -r "${one%/*}" odd.libs
    echo ucs_crc32 ucs_crc33 >renames
    "$patchelf" --rename-dynamic-symbols renames odd.libs/libuc* odd.libs/ucx/*
    ends_with 'ccbuf stays out: this UCX lacks ucs_crc32;' "local=$PWD/odd.libs/${one##*/}"
}

damaged="second UCX was loaded while .*/libuct.so.0 was in the global scope"

test_case "a wheel's UCX, outside the global scope" runs_sealed "local=$one"
test_case "a wheel's UCX, in the global scope" runs_sealed "global=$one"
test_case "open mode shows what sealing hides" the_watch_sees_plaintext
test_case "a link in the wheel replaces the setting" runs_by_a_link
test_case "a wheel's UCX that finds the site's modules" runs_beside_foreign_modules
test_case "three copies of UCX" runs_sealed "local=$one" "local=$two" "local=$site"
test_case "two copies both survive a fault" share_the_fault_handlers
test_case "a wheel runs, and then a global UCX is loaded" runs_sealed \
    "local=$one" start "global=$site"
test_case "a global UCX is loaded before the wheel starts" runs_sealed \
    "local=$one" "global=$site"
test_case "a global UCX runs, and then a wheel is loaded with RTLD_DEEPBIND" \
    runs_sealed "global=$site" start "deep=$one"
test_case "a wheel that damages a running UCX gets one line" ends_with "$damaged" \
    "global=$site" start "local=$one"
test_case "the same, before that UCX has started" ends_with "$damaged" \
    "global=$site" "local=$one"
test_case "a second UCX that gets no instance ends the process" \
    ends_without_a_second_instance
test_case "a UCX that lacks a symbol ends the process" ends_on_a_ucx_that_lacks_a_symbol
