#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# What scripts outside the repository may expect of "contrib/dev run".
# shellcheck disable=SC2016

# shellcheck source=test/common/lib.sh
. "$(dirname "$0")/../common/lib.sh"

tools=$("$source_dir/contrib/dev" env)

# As a user calls it: with nothing of the test runner's environment.
dev() {
    env -i PATH=/usr/bin:/bin "CCBUF_DEV_ENV=$tools" "TMPDIR=$TMPDIR" \
        "$source_dir/contrib/dev" "$@"
}

keeps_identity() {
    local probe='id -u; pwd -P; readlink /proc/self/ns/net /proc/self/ns/user'

    expect_equal "the user, folder and namespaces" \
        "$(dev run --nic "$1" -- sh -c "$probe")" "$(sh -c "$probe")"
}

passes_streams() {
    echo input | dev run --nic "$1" -- sh -c 'cat; printf "[%s]" "$@"' sh \
        'a b' '' --nic '*' >stdout 2>stderr
    expect_equal stdout "$(<stdout)" $'input\n[a b][][--nic][*]'
    expect_equal stderr "$(<stderr)" ''
}

exits_as_command() {
    expect_status 42 dev run --nic "$1" -- sh -c 'exit 42'
    expect_status 143 dev run --nic "$1" -- sh -c 'kill -TERM $$'
    expect_status 127 dev run --nic "$1" -- ./missing
    expect_equal stdout "$(<stdout)" ''
}

sets_environment() {
    expect_equal ucx_info "$(dev run -- sh -c 'command -v ucx_info')" \
        "$tools/bin/ucx_info"
    expect_status 1 dev run -- printenv UCX_TLS
}

# Without the module enabled, an ordinary NIC would not be listed.
lists_transports() {
    dev run --nic "$1" -- ucx_info -d >devices
    expect_equal "the transports of ccbuf" \
        "$(awk '/Component:/ { ours = $3 == "ccbuf" } ours && /Device: mlx5/' devices | wc -l)" \
        "${#transports[@]}"
}

defaults_to_coco() {
    dev run -- ccbuf_info >default.out
    dev run --nic plain -- ccbuf_info >plain.out
    expect_match default.out 'bounce: +yes'
    expect_match plain.out 'bounce: +no'
}

# Children share the fabric and its counters. The next run starts from zero.
gives_fresh_fabric() {
    dev run -- sh -c 'UCX_TLS=$1 ucx_perftest -l -t tag_lat -n 10 -w 1 &&
        simnic stats >nic_counters' sh "${transports[0]}"
    expect_at_least "the count of work requests" \
        "$(nic_counter work_requests)" 10
    dev run -- simnic stats >nic_counters
    expect_equal "the count of work requests" "$(nic_counter work_requests)" 0
}

runs_concurrently() {
    local pids=() pid

    for pid in 1 2 3; do
        dev run -- echo "$pid" >"out.$pid" &
        pids+=($!)
    done
    for pid in "${pids[@]}"; do
        wait "$pid"
    done
    expect_equal "the outputs" "$(cat out.*)" $'1\n2\n3'

    # This would wait for ever if a command kept the build's lock.
    expect_equal "a nested run's output" \
        "$(dev run -- "$source_dir/contrib/dev" run -- echo nested)" nested
}

rejects_bad_usage() {
    expect_status 2 dev run --nic fast -- true
    expect_match stderr "not 'fast'"
    expect_status 2 dev run --flavour mint -- true
    expect_match stderr "unknown flavour 'mint'"
    expect_status 2 dev run --
    expect_match stderr 'needs a command'
    expect_status 2 dev walk
    expect_match stderr "unknown command 'walk'"
}

explains_missing_installer() {
    local tool

    mkdir bin
    for tool in bash dirname flock grep mkdir realpath; do
        ln -s "$(type -P "$tool")" bin
    done
    expect_status 1 env -i "PATH=$PWD/bin" "CCBUF_DEV_ENV=$PWD/env" \
        "$source_dir/contrib/dev" run -- true
    expect_match stderr 'none of micromamba, mamba and conda'
    expect_equal stdout "$(<stdout)" ''
}

for nic in coco real; do
    test_case "$nic: same user, folder and network" keeps_identity "$nic"
    test_case "$nic: arguments and streams pass through" passes_streams "$nic"
    test_case "$nic: exits as the command did" exits_as_command "$nic"
done
for nic in coco plain; do
    test_case "$nic: UCX lists our transports" lists_transports "$nic"
done
test_case "pinned tools, and no UCX_TLS" sets_environment
test_case "the default NIC is coco" defaults_to_coco
test_case "one fresh fabric for each run" gives_fresh_fabric
test_case "concurrent and nested runs" runs_concurrently
test_case "bad usage is named" rejects_bad_usage
test_case "no installer: says how to get one" explains_missing_installer
