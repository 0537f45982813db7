#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# ccbuf_info --metrics, on processes that this script starts. CCBUF_PROMTOOL may name
# Prometheus's promtool, which then checks every scrape too.

# shellcheck source=test/tools/lib.sh
. "$(dirname "$0")/lib.sh"

# A scrape asks every process of its network namespace.
if [[ ${1:-} != --isolated ]]; then
    "$CCBUF_BUILD/test/common/isolate" true || exit 77
    exec "$CCBUF_BUILD/test/common/isolate" "$0" --isolated
fi

counters='connections=1 bytes_in_frames=2 bytes_shared_shared=3 bytes_private_shared=4'
counters+=' bytes_shared_private=5 bytes_private_private=6 retransmissions=7'
counters+=' credit_stalls=8 rejected=9 shared_memory=10'

# scrape STATUS [PID]: checks the format, and keeps the files out and err.
scrape() {
    exits "$1" ccbuf_info --metrics "${@:2}" 2>err
    perl -MEncode -ne '
        decode("UTF-8", my $copy = $_, Encode::FB_CROAK);
        if (/^# HELP (\w+) \S/) { die "a second HELP: $_" if $seen{$helped = $1}++; next }
        if (/^# TYPE (\w+) (counter|gauge)$/) { $typed = $1; next }
        $label = qr/\w+="(?:[^"\\\n]|\\["\\n])*"/;
        /^((\w+)\{$label(?:,$label)*\}) \d+$/ or die "malformed: $_";
        die "not under its HELP and TYPE: $_" if $2 ne $helped || $2 ne $typed;
        die "a duplicate: $_" if $seen{$1}++' out
    [[ -z ${CCBUF_PROMTOOL:-} ]] || "$CCBUF_PROMTOOL" check metrics <out
}

# answers TEXT: starts a process whose dump is TEXT.
answers() {
    start mock 0 "$(printf %s "$1" | od -An -v -tx1 | tr -d ' \n')"
}

nobody_runs() {
    scrape 0
    expect_match out '^# TYPE ccbuf_payload_bytes_total counter$'
    ! grep -v '^#' out || fail "there are series"
}

# Each rank sends 4 bytes and a tag to the other, on the first of its three workers.
a_job() {
    local peer rank labels="transport=\"rc_ccbuf\",device=\"$device\",mode=\"sealed\""

    unset UCX_CCBUF_SEAL
    start on_nic coco UCX_TLS=rc_ccbuf "UCX_NET_DEVICES=$device" "$small_job" 2 2
    read -r -t 100 peer _ <&4
    scrape 0
    for rank in "$pid" "$peer"; do
        expect_match out "^ccbuf_up\{pid=\"$rank\"\} 1$"
        expect_match out "^ccbuf_shared_memory_bytes\{pid=\"$rank\"\} [1-9]"
        expect_equal "the connections" "$(sed -n \
            "s/^ccbuf_connections{pid=\"$rank\",iface=\"[0-9]*\",$labels} //p" out | xargs)" \
            '1 0 0'
        expect_match out "^ccbuf_payload_bytes_total\{pid=\"$rank\".*\"frames\"\} [1-9]"
        expect_match out "^ccbuf_receives\{pid=\"$rank\".*\"held\"\} [1-9]"
    done

    scrape 0 "$peer"
    expect_equal "the processes" "$(grep ^ccbuf_up out)" "ccbuf_up{pid=\"$peer\"} 1"

    kill -STOP "$peer"
    trap 'kill -CONT "$peer"' EXIT
    until grep -q '^State:.*stopped' "/proc/$peer/status"; do sleep 0.01; done
    scrape 0
    expect_match out "^ccbuf_up\{pid=\"$peer\"\} 0$"
    expect_match out "^ccbuf_connections\{pid=\"$pid\""
    expect_match err "^warning: process $peer is stopped"
    scrape 1 "$peer"
    kill -CONT "$peer"
    trap - EXIT
    finish
}

every_value_has_its_place() {
    answers "a host:1 rc_ccbuf/mlx5_0:1 open $counters
  iface 5: back_end=mlx5 copy_threads=0 features=none
  budget message_credit: held=11 free=12 holders=13; 11 by free=1
  budget receives: held=14 free=15 holders=16
  budget leases: held=17 free=18 holders=19
  budget shared_memory: held=20 free=21 holders=22
"
    scrape 0
    sed -n 's/^ccbuf_//; s/pid=.*mode="open",*//p' out >values
    diff - values <<'END'
connections{} 1
payload_bytes_total{route="frames"} 2
payload_bytes_total{route="shared_shared"} 3
payload_bytes_total{route="private_shared"} 4
payload_bytes_total{route="shared_private"} 5
payload_bytes_total{route="private_private"} 6
retransmissions_total{} 7
credit_stalls_total{} 8
rejected_total{} 9
message_credit_bytes{state="held"} 11
message_credit_bytes{state="free"} 12
receives{state="held"} 14
receives{state="free"} 15
leases{state="held"} 17
leases{state="free"} 18
iface_shared_memory_bytes{} 20
budget_holders{budget="message_credit"} 13
budget_holders{budget="receives"} 16
budget_holders{budget="leases"} 19
budget_holders{budget="shared_memory"} 22
END
    expect_match out "^ccbuf_shared_memory_bytes\{pid=\"$pid\"\} 10$"
    finish
}

# A network interface may have any such name.
labels_are_escaped() {
    answers "vm:1 ud_ccbuf/"$'a"}\\n\x1b\xff'" sealed $counters"$'\nnonsense connections=\n'
    scrape 0
    grep -qF ',device="a\"}\\n?'$'\xef\xbf\xbd''",mode="sealed"} 1' out || fail "$(<out)"
    finish
}

# is_left_out TEXT REGEX
is_left_out() {
    answers "$1"
    scrape 0
    expect_equal "the series" "$(grep -v '^#' out)" "ccbuf_up{pid=\"$pid\"} 0"
    expect_match err "^warning: .*$2"
    finish
}

a_locked_iface() {
    answers "$iface"$'\nud_ccbuf mlx5_0:1: a thread keeps the iface locked\n'
    scrape 0
    expect_match out "^ccbuf_up\{pid=\"$pid\"\} 0$"
    expect_match out '^ccbuf_connections.*rc_ccbuf'
    expect_match err '^warning: .*has not reported all its ifaces'
    finish
}

# In turn, they would outlast the time limit of a scrape here.
many_are_silent() {
    local silent=()

    mkfifo hold ready
    exec 5<>hold 6<>ready
    for _ in {1..110}; do
        mock 0 <hold >ready 5>&- &
        silent+=($!)
        read -r -t 100 _ <&6
    done
    answers "$iface"$'\n' 5>&-
    scrape 0 --timeout 1
    expect_equal "the silent" "$(grep -c '^ccbuf_up.* 0$' out)" ${#silent[@]}
    expect_match out "^ccbuf_up\{pid=\"$pid\"\} 1$"
    exec 5>&-
    finish
    wait "${silent[@]}"
}

iface="vm:1 rc_ccbuf/mlx5_0:1 open $counters"
numbered=$iface$'\n  iface 1: back_end=mlx5\n'

test_case "no process" nobody_runs
test_case "a job with several workers, and a stopped rank" a_job
test_case "every value has its place" every_value_has_its_place
test_case "labels are escaped" labels_are_escaped
test_case "no process can cause duplicates" is_left_out "$numbered$numbered" \
    'numbers its ifaces wrongly'
test_case "a locked iface is not passed over" a_locked_iface
test_case "silent processes share one time-out" many_are_silent
test_case "an answer that is cut short" is_left_out "${iface%0}" 'cut short'
