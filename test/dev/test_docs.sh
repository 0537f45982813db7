#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# The manual agrees with the module.

# shellcheck source=test/common/lib.sh
. "$(dirname "$0")/../common/lib.sh"

docs=$source_dir/docs

# Prints the words in backquotes in the first column of a page's tables.
first_column() {
    # shellcheck disable=SC2016
    awk -F '|' '/^\|---/ { body = 1; next } !/^\|/ { body = 0 } body { print $2 }' \
        "$1" | grep -o '`[^`]*`' | tr -d '`'
}

# What UCX gives every iface, and documents itself, is left out.
settings_are_listed() {
    simnic -- ucx_info -f | sed -n -E 's/^UCX_(RC_|UD_|SRD_)?CCBUF_([A-Z_]+)=.*/\2/p' |
        grep -vxE 'ALLOC|FAILURE' | sort -u >module
    first_column <(sed '/^## Standing in/,/^## Addressing/d' "$docs/settings.md") |
        sort -u >manual
    expect_at_least "the number of settings" "$(wc -l <module)" 30
    diff module manual || fail "docs/settings.md and ucx_info -f differ"
}

messages_exist() {
    local text count=0

    while read -r text; do
        [[ $text == ib ]] && continue
        grep -qaF -- "$text" "$CCBUF_BUILD/src/.libs/libuct_ccbuf.so.0" ||
            fail "the module never says '$text'"
        count=$((count + 1))
    done < <(first_column "$docs/troubleshooting.md")
    expect_at_least "the number of messages" "$count" 30
}

links_lead_somewhere() {
    local page target

    for page in "$source_dir"/*.md "$docs"/*.md; do
        while read -r target; do
            [[ -e $(dirname "$page")/$target ]] || fail "$page links to $target"
        done < <(grep -oE '\]\([^)#]+' "$page" | cut -c 3-)
    done
}

test_case "settings.md lists each setting and no other" settings_are_listed
test_case "each message in troubleshooting.md is the module's" messages_exist
test_case "each link between pages has a target" links_lead_somewhere
