#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# ccbuf_info --dump, on processes that this script starts.

# shellcheck source=test/tools/lib.sh
. "$(dirname "$0")/lib.sh"

idle() {
    # shellcheck disable=SC2016
    exec "$@" sh -c 'echo $$; exec cat'
}

shows_a_rank() {
    local peer

    start on_nic coco UCX_TLS=rc_ccbuf "$small_job" 2
    read -r -t 100 peer _ <&4
    info 0 none --dump "$pid"
    expect_match report "^lines .*:$pid rc_ccbuf/$device open "
    expect_match report "^lines +peer .*:$peer .* state up"
    exits 0 ccbuf_info --dump "$peer"
    expect_match out "^  peer .*:$pid .* state up"
    finish
}

# budget NAME FIELD: of the first iface in the file out.
budget() {
    sed -n "s/^  budget $1:.* $2=\([0-9]*\).*/\1/p" out | head -n 1
}

# The peers' own lines must add up to the totals, and no more than eight are named.
names_holders() {
    local peers=9 column name

    start on_nic coco UCX_TLS=rc_ccbuf "UCX_NET_DEVICES=$device" "$small_job" $((peers + 1))
    exits 0 ccbuf_info --dump "$pid"
    sed -n 's/^  peer .*holds: \(.*\); oldest.*/\1/p' out | tr -dc '0-9 \n' >holdings
    for column in 1:message_credit 2:receives; do
        name=${column#*:}
        expect_equal "the holders of $name" "$(budget "$name" holders)" "$peers"
        expect_equal "the $name" "$(budget "$name" held)" \
            "$(awk -v n="${column%:*}" '{ sum += $n } END { print sum }' holdings)"
        expect_match out "^  budget $name: [^;]*;( [1-9][0-9]* by [^ ]*:[0-9]+,){8} \.\.\.$"
    done
    expect_match out "^  budget leases: held=0 free=[1-9][0-9]* holders=0$"
    expect_match out "^  budget shared_memory: .* by the target's staging.* by [^ ]*:[0-9]+"
    expect_at_most "the iface's shared memory" "$(budget shared_memory held)" \
        "$(sed -n 's/.* shared_memory=//p' out)"
    finish
}

explains_a_process() {
    start idle
    info 1 none --dump "$pid"
    expect_only errors 'has no ccbuf iface'

    kill -STOP "$pid"
    trap 'kill -CONT "$pid"' EXIT
    until grep -q '^State:.*stopped' "/proc/$pid/status"; do sleep 0.01; done
    info 1 none --dump "$pid"
    expect_only errors "is stopped.*kill -CONT $pid"
    kill -CONT "$pid"
    trap - EXIT

    finish
    info 1 none --dump "$pid"
    expect_only errors "there is no process $pid"
}

explains_a_container() {
    start idle unshare -n
    info 1 none --dump "$pid"
    expect_only errors 'another network namespace'
    finish
}

refuses_another_process() {
    start mock $$
    info 1 none --dump $$
    expect_only errors "is held by process $pid"
    finish
}

gives_up() {
    start mock 0
    info 1 none --dump "$pid" --timeout 1
    expect_only errors 'did not answer in 1 s'
    finish
}

explains_silence() {
    start mock 0 ''
    info 1 none --dump "$pid"
    expect_only errors 'neither its user nor root'
    finish
}

escapes_the_answer() {
    start mock 0 61001b5b324aff0a62
    exits 0 ccbuf_info --dump "$pid" 2>err
    expect_match out '^a\\x00\\x1b\[2J\\xff$'
    expect_match err '^warning: .*cut short'
    finish
}

test_case "a rank of a job" shows_a_rank
test_case "who holds each budget" names_holders
test_case "a process with no iface, stopped, and gone" explains_a_process
if unshare -n true 2>/dev/null; then
    test_case "a process in another namespace" explains_a_container
fi
test_case "a socket that another process holds" refuses_another_process
test_case "a process that does not answer" gives_up
test_case "a process that hangs up" explains_silence
test_case "an answer with any bytes" escapes_the_answer
