#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# ccbuf_info --listen and --connect, with no settings, between two network namespaces
# that a veth pair joins. Each case runs this script again, on a fabric of its own.

# shellcheck source=test/tools/lib.sh
. "$(dirname "$0")/lib.sh"

unset UCX_CCBUF_SEAL
PATH=$PATH:/usr/sbin:/sbin
declare -A addresses=([one]=192.0.2.1 [two]=192.0.2.2)

# Names come from a file, so that no name server is asked.
make_nodes() {
    local name

    mount -t tmpfs none /run
    echo 'hosts: files' >nsswitch.conf
    mount --bind nsswitch.conf /etc/nsswitch.conf
    for name in one two; do
        echo "${addresses[$name]} $name" >>hosts
        ip netns add "$name"
    done
    mount --bind hosts /etc/hosts
    ip link add eth0 netns one type veth peer name eth0 netns two
    for name in one two; do
        printf '%s\n' 'link set lo up' "address add ${addresses[$name]}/24 dev eth0" \
            'link set eth0 addrgenmode none' 'link set eth0 up' | ip -n "$name" -batch -
    done

    # The kernel marks a link as running a little later, and UCX skips it until then.
    until [[ $(ip -n one link && ip -n two link) =~ state\ UP.*state\ UP ]]; do
        sleep 0.02
    done
}

# node NAME [VAR=VALUE...] CMD...: becomes CMD.
node() {
    TMPDIR=$PWD exec ip netns exec "$1" "$source_dir/test/mpi/enter_node" "$1" \
        "exec env $(printf '%q ' "${@:2}")"
}

# drop PROTOCOL: what node two sends of it vanishes, as at a firewall.
drop() {
    ip -n two -batch - <<END
rule add ipproto $1 table 9
neighbour add 192.0.2.9 lladdr 02:00:00:00:00:09 dev eth0
route add default via 192.0.2.9 table 9
END
}

# await FILE REGEX
await() {
    local deadline=$((SECONDS + 60))

    until grep -Eqs -- "$2" "$1"; do
        ((SECONDS < deadline)) || fail "no '$2' in: $(cat "$1" ./*.out)"
        sleep 0.02
    done
}

# begin NAME [VAR=VALUE...] ARG...: starts ccbuf_info on a node.
declare -A pids
begin() {
    local name=$1 settings=()

    shift
    while [[ $1 == [A-Z]*=* ]]; do
        settings+=("$1")
        shift
    done
    node "$name" "${settings[@]}" ccbuf_info "$@" >"$name.out" 2>"$name.err" &
    pids[$name]=$!
}

# listens [VAR=VALUE...] [ARG...]
listens() {
    begin one "$@" --listen --json
    await one.err 'waiting on port'
}

# calls [VAR=VALUE...] [ARG...]
calls() {
    begin two "$@" --connect one --json --seconds "${seconds:-0}"
}

# ends NAME STATUS [REGEX]: leaves its flattened report in the file report.
ends() {
    local status=0

    wait "${pids[$1]}" || status=$?
    unset "pids[$1]"
    ((status == $2)) || fail "$1 exited with $status, not $2: $(cat "$1.out" "$1.err")"
    flatten <"$1.out" >report
    expect_value ok $((status == 0))
    [[ -z ${3:-} ]] || expect_match report "^errors .*$3"
}

both_fail() {
    ends two 1 "$1"
    ends one 1 "$1"
}

# passes SEALED [VAR=VALUE...]: the simulator says how much the NIC has moved.
passes() {
    local name end words=('in plaintext' sealed)

    listens "${@:2}"
    calls "${@:2}"
    for name in one two; do
        ends "$name" 0
        expect_value warnings ''
        expect_value local/host "$name"
        expect_match report "^verdict $name and .* ${words[$1]} on rc_ccbuf/$device\.$"
        expect_value test/network nic
        expect_value test/sealed "$1"
        for end in local remote; do
            expect_value "$end/ifaces/rc_ccbuf/$device/sealed" "$1"
        done
        expect_at_least "the checked data" "$(value test/data_checked)" $((16 << 20))
        expect_at_least "the latency" "$(value test/latency_ns)" 1
        expect_at_least "the rate out" "$(value test/send_bytes_per_second)" 1
        expect_at_least "the rate in" "$(value test/receive_bytes_per_second)" 1
        expect_match "$name.err" '^ccbuf_info: measuring latency$'
    done
    simnic stats >nic_counters
    expect_at_least "the NIC's byte count" "$(nic_counter bytes)" "$(value test/data_moved)"
}

make_keys() {
    (umask 077 && head -c 32 /dev/urandom >key && head -c 32 /dev/urandom >other)
}

passes_with_a_key() {
    make_keys
    passes 1 UCX_CCBUF_KEY_FILE=key
    expect_value remote/job_key 1
}

# misses NETWORK SEALED REGEX VAR=VALUE...: the data arrives, by the wrong way.
misses() {
    listens "${@:4}"
    calls "${@:4}"
    both_fail "$3"
    expect_value test/reachable 1
    expect_value test/network "$1"
    expect_value test/sealed "$2"
}

one_node() {
    begin one --listen 127.0.0.1 --json
    await one.err 'waiting on port'
    exits 1 nsenter --net --mount --uts --ipc --target "${pids[one]}" \
        ccbuf_info --connect 127.0.0.1 --seconds 0
    ends one 1 'both ends are on one node'
    expect_match out '^  latency: +[0-9.]+ us$'
    expect_equal "the last line" "$(tail -n 1 out)" 'The test of two nodes failed.'
}

# differ REGEX VAR=VALUE [VAR=VALUE]: the caller has the first, and the other the second.
differ() {
    make_keys
    listens "${@:3}"
    calls "$2"
    both_fail "$1"
    expect_value test/reachable 0
}

wrong_data() {
    listens
    calls "LD_PRELOAD=$LD_PRELOAD:$CCBUF_BUILD/test/tools/.libs/libspoil_put.so"
    both_fail 'a put of 300007 bytes brought wrong data, first at byte 300006'
}

finds_nobody() {
    begin two --connect three --json
    ends two 1 "cannot find the address of 'three'"
    begin one --listen "${addresses[two]}" --json
    ends one 1 'give --listen an address of this node'

    # It listens, but not where the caller looks.
    begin one --listen 127.0.0.1 --wait 1 --json
    calls --timeout 1
    ends two 1 'nobody listens on port 13338 of one'
    ends one 1 'nobody came in 1 s'
}

tcp_is_dropped() {
    drop tcp
    calls --timeout 1
    ends two 1 'cannot reach TCP port 13338 of one: .*firewall'
}

udp_is_dropped() {
    drop udp
    listens
    calls --timeout 2
    both_fail 'UDP passes between 192.0.2.2 and 192.0.2.1'
    expect_match report '^errors .*open the firewall to UDP'
}

# interrupted SIGNAL VICTIM SURVIVOR REGEX: in a measurement that would go on for long.
interrupted() {
    listens --timeout 2
    seconds=100 calls --timeout 2
    await one.err 'measuring latency'
    await two.err 'measuring latency'
    kill "-$1" "${pids[$2]}"
    ends "$3" 1 "$4"
    expect_value test/reachable 1
}

# tells LINE: node two sends it to the listener, and reads to the end.
tells() {
    # shellcheck disable=SC2016
    (node two perl -MIO::Socket::INET -e '
        $SIG{PIPE} = "IGNORE";
        my $socket = IO::Socket::INET->new("one:4000") or die $@;
        print $socket <STDIN>;
        shutdown($socket, 1);
        1 while <$socket>') <<<"$1"
}

hello='"type":"hello","protocol":1,"version":"0","ucx":"0","ccbuf":true,"sealed":true,'
hello+='"cipher":"aes256gcm","key":false,"udp":false,"address":""'

ignores_strangers() {
    local line

    begin one --listen one --port 4000 --json
    await one.err 'waiting on port 4000'
    for line in 'GET / HTTP/1.0' '[]' '{"type":1}' '{"type":"report"}' \
        "$(printf '%70000s' x)"; do
        tells "$line"
    done
    calls --port 4000
    ends two 0
    ends one 0
    expect_equal "the strangers" "$(grep -c "ignored ${addresses[two]}" one.err)" 5
}

# refuses MEMBERS REGEX: the members replace those of a sound hello.
refuses() {
    begin one --listen --port 4000
    await one.err 'waiting on port'
    tells "{$hello,\"host\":\"two\",\"seconds\":0,$1"
    wait "${pids[one]}" && fail "it passed"
    expect_match one.out "^error: .*$2"
    ! grep $'\x1b' one.out || fail "a control character was printed"
    rm one.err
}

checks_a_hello() {
    refuses '"protocol":2}' 'another version'
    refuses '"seconds":99999}' 'malformed hello'
    refuses '"host":5}' 'malformed hello'
    refuses '"host":"\u001b[2J","cipher":"x"}' 'the ciphers differ'
}

# A relay on node two passes all on, but for the caller's count of bytes.
checks_a_report() {
    listens
    # shellcheck disable=SC2016
    node two perl -MIO::Socket::INET -e '
        alarm 100;
        my $caller = IO::Socket::INET->new(LocalAddr => "two:4000", Listen => 1)->accept;
        my $other = IO::Socket::INET->new("one:13338") or die $@;
        while (<$caller>) {
            s/"bytes":/"bytes":-/;
            print $other $_;
            print $caller scalar <$other>;
        }' &
    pids[relay]=$!
    begin two --connect two --port 4000 --seconds 0
    ends one 1 'sent a malformed report'
}

stop_all() {
    ((${#pids[@]} == 0)) || kill -KILL "${pids[@]}" 2>/dev/null || true
    wait
}

if (($# > 0)); then
    trap stop_all EXIT
    make_nodes
    "$@"
    exit
fi

namespaces=(unshare --map-root-user --net --mount)
if ! "${namespaces[@]}" sh -ec 'mount -t tmpfs none /run; ip netns add a
    ip netns exec a ip link add type veth'; then
    echo "skipped: it needs iproute2's ip, and the right to make namespaces"
    exit 77
fi

# on NIC FUNCTION ARG...
on() {
    timeout 120 simnic --nic "$1" -- "${namespaces[@]}" "$script" "${@:2}"
}
script=$source_dir/test/tools/test_pair.sh

test_case "no settings, coco NIC" on coco passes 1
test_case "no settings, hardened NIC" on hardened passes 1
test_case "a job key" on hardened passes_with_a_key
test_case "open mode" on coco passes 0 UCX_CCBUF_SEAL=off
test_case "no NIC that works" on coco misses ip 1 'went over IP' SIMNIC_HEAP_ERROR=ENOENT
test_case "UCX's own tcp" on coco misses other 0 "UCX's own transports \(tcp/eth0\)" \
    UCX_CCBUF_ENABLE=n UCX_TLS=tcp
test_case "both ends on one node" on coco one_node
test_case "wrong data" on coco wrong_data

test_case "the modes differ" on coco differ 'one is sealed and two is open' UCX_CCBUF_SEAL=off
test_case "one end has a key" on coco differ 'two has a job key and one has none' \
    UCX_CCBUF_KEY_FILE=key
test_case "one end is without ccbuf" on plain differ 'uses ccbuf on two, and not on one' \
    UCX_TLS=rc_ccbuf UCX_TLS=tcp
for kind in coco hardened; do
    test_case "the keys differ, $kind NIC" on "$kind" differ 'another job key' \
        UCX_CCBUF_KEY_FILE=key UCX_CCBUF_KEY_FILE=other
done

test_case "an unknown name, a wrong address, and nobody there" on coco finds_nobody
if "${namespaces[@]}" ip rule add ipproto udp table 9; then
    test_case "a firewall on TCP" on coco tcp_is_dropped
    test_case "a firewall on the handshake" on hardened udp_is_dropped
fi
test_case "the caller dies" on hardened interrupted KILL two one '192.0.2.2 went away'
test_case "the waiting end stalls" on coco interrupted STOP one two \
    'nothing came from one for 2 s while measuring latency'

test_case "strangers are ignored, on another port" on coco ignores_strangers
test_case "a hello is checked" on coco checks_a_hello
test_case "a report is checked" on coco checks_a_report
