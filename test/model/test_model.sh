#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# SPIN searches every state of handshake.pml within some bounds, and must find
# the fault in each variant that breaks one rule.

# shellcheck source=test/common/lib.sh
. "$(dirname "$0")/../common/lib.sh"

if [[ -z ${CCBUF_SPIN:-} ]]; then
    echo "CCBUF_SPIN names no SPIN; contrib/dev check installs one with apt-get"
    exit 77
fi

# search OPTIMIZATION MACRO...: leaves the verifier's report in the file report.
search() {
    cp "$source_dir/test/model/handshake.pml" .
    macros=("${@:2}")
    macros=("${macros[@]/#/-D}")
    "$CCBUF_SPIN" "${macros[@]}" -a handshake.pml
    # All steps share their variables, so partial orders would save nothing.
    gcc "$1" -w -DNOREDUCE -DNOFAIR -DMEMLIM=2048 -o pan pan.c
    ./pan -a -n -w22 >report
}

# holds MACRO...
holds() {
    search -O1 "$@"
    if [[ -f handshake.pml.trail ]]; then
        "$CCBUF_SPIN" "${macros[@]}" -T -t handshake.pml | grep -E '^(side|the) '
    fi
    expect_match report 'errors: 0$'
    ! grep -E 'too small|not completed|MEMLIM|out of memory' report ||
        fail "the search left states out"
    grep 'states, stored' report
}

# breaks ERROR MACRO...
breaks() {
    search -O0 "${@:2}"
    expect_match report "^pan:1: (assertion violated )?$1 "
}

test_case "opening, with late datagrams of earlier links" \
    holds LINKS=3 FAILURES=2
test_case "closing and recalling, with a second attempt" \
    holds LINKS=1 CLOSES=2 MESSAGES=2 RECALLS=1
test_case "messages across a close and a new link" \
    holds LINKS=2 MESSAGES=2 FAILURES=1 RECALLS=1
test_case "closing an iface" \
    holds LINKS=2 MESSAGES=1 FAILURES=1 LEAVES=1

test_case "with no tie-break, simultaneous opens never finish" \
    breaks makes_progress BROKEN_NO_TIE_BREAK
test_case "a tie-break on the responder's new link leaves a link unused" \
    breaks makes_progress BROKEN_TIE_BREAK_ON_NEW_LINK FAILURES=1
test_case "a HELLO that answers a second message is answered for ever" \
    breaks 'acceptance cycle' BROKEN_HELLO_ANSWERS_HELLO
test_case "a new fresh value in a repeated answer splits the session" \
    breaks same_session BROKEN_NEW_FRESH_VALUE ROUNDS=0
test_case "an old HELLO that ends a link fails endpoints for no cause" \
    breaks fails_for_cause BROKEN_OLD_HELLO_ENDS
test_case "a close without settling leaves messages in flight" \
    breaks closes_settled BROKEN_NO_SETTLING MESSAGES=1
test_case "a refused CLOSE that is accepted later closes a link in use" \
    breaks closes_settled BROKEN_NO_KEPT_SERIAL MESSAGES=1
test_case "a recall without draining loses messages" \
    breaks nothing_lost BROKEN_NO_DRAINING MESSAGES=1 FAILURES=1 RECALLS=1
