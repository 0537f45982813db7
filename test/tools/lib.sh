# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# What the tests of ccbuf_info share.

# shellcheck source=test/common/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../common/lib.sh"

# As on a user's node.
unset UCX_CCBUF_ENABLE

# shellcheck disable=SC2034
small_job=$CCBUF_BUILD/test/tools/small_job

# Checks JSON strictly, and prints "PATH VALUE" for each leaf. In a list, an
# object goes by its name. The pinned tools have perl, for autoconf.
flatten() {
    perl -MJSON::PP -0777 -ne '
        sub walk {
            my ($path, $node) = @_;
            if (ref $node eq "HASH") {
                walk("$path/$_", $node->{$_}) for sort keys %$node;
            } elsif (ref $node eq "ARRAY") {
                walk(ref $_ ? "$path/$_->{name}" : $path, $_) for @$node;
            } else {
                print substr($path, 1), " ", $node // "null", "\n";
            }
        }
        binmode STDOUT, ":utf8";
        walk("", decode_json($_))'
}

# exits STATUS CMD...: keeps CMD's output in the file out.
exits() {
    local status=0

    timeout 100 "${@:2}" >out || status=$?
    ((status == $1)) || fail "${*:2} exited with $status, not $1: $(<out)"
}

# info STATUS coco|plain|none [VAR=VALUE...] [ARG...]: runs ccbuf_info --json,
# and keeps the flattened report in the file report.
info() {
    local status=$1 prefix=(simnic --nic "$2" -- env)

    [[ $2 == none ]] && prefix=(env)
    shift 2
    while [[ ${1:-} == [A-Z]*=* ]]; do
        prefix+=("$1")
        shift
    done
    exits "$status" "${prefix[@]}" ccbuf_info --json "$@"
    flatten <out >report
    expect_value ok $((status == 0))
}

# value PATH
value() {
    sed -n "s|^$1 ||p" report
}

expect_value() {
    [[ $(value "$1") == "$2" ]] || fail "$1 is not '$2' in: $(<report)"
}

# expect_only errors|warnings REGEX: there is one, and it matches.
expect_only() {
    expect_match report "^$1 .*$2"
    [[ $(grep -c "^$1 " report) == 1 ]] || fail "more $1 in: $(<report)"
}

# start CMD...: CMD prints a line that begins with a pid once it is ready, and
# ends with its stdin. Sets pid.
start() {
    mkfifo input output
    "$@" <input >output &
    exec 3>input 4<output
    # shellcheck disable=SC2034
    read -r -t 100 pid _ <&4
}

finish() {
    exec 3>&-
    wait $!
}

# mock OWNER [ANSWER]: listens at the socket of the process OWNER, or at its own
# for 0, and answers one client with the bytes that the hex digits give.
mock() {
    exec perl -MSocket -e '
        my ($owner, $answer) = @ARGV;
        socket(my $server, AF_UNIX, SOCK_STREAM, 0) or die;
        bind($server, pack("S", AF_UNIX) . "\0ccbuf." . ($owner || $$)) or die;
        listen($server, 1) or die;
        syswrite STDOUT, "$$\n";
        if (defined $answer) {
            alarm 100;
            accept(my $client, $server) or die;
            syswrite $client, pack("H*", $answer);
        }
        <STDIN>' "$@"
}
