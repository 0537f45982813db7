# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# The test runner's jobs on the real device CCBUF_TEST_DEVICE, against the build
# CCBUF_BUILD. The caller sets root, and afterwards check_dir.

for part in jobs build run sandbox check; do
    # shellcheck source=/dev/null
    . "${root:?}/contrib/dev.d/$part.sh"
done

build_root=$(dirname "${CCBUF_BUILD:?}")
flavour=$(basename "$CCBUF_BUILD")
# RoCE needs the machine's own network.
# shellcheck disable=SC2034
sandbox_prefix=()
# UCX otherwise waits at each start for threads that these programs lack.
export UCX_MEM_BISTRO_GRACE_DURATION=${UCX_MEM_BISTRO_GRACE_DURATION:-0}
# The usual sample of sealed variants is all on mlx5.
export CCBUF_TEST_SEALED=all

# device_gtests NAME PATTERN FILTER
device_gtests() {
    local gtest=("$build_root/$flavour/test/gtest/gtest" --gtest_color=no)
    local batch=0 cases list=${check_dir:?}/gtest.list

    (run_enter "$flavour" && timeout "${check_limit:?}" "${gtest[@]}" \
        --gtest_list_tests --gtest_filter="$3" "--gtest_output=json:$list.json") >"$list"
    check_batches "$1" "$2" "$list.json" >"$list.batches"
    while read -r cases; do
        batch=$((batch + 1))
        check_job "$1/$batch" "$flavour" "$cases" "${gtest[@]}"
    done <"$list.batches"
}

# device_script NAME PATTERN SCRIPT short|all [ARGUMENT...]
device_script() {
    if [[ $1 =~ $2 ]]; then
        check_job "$1" "$flavour" '' "${@:3}"
    fi
}

# device_perftests NAME PATTERN short|all: a job for each setup, since together
# they pass a job's time limit under emulation. Only in the last does the NIC
# itself reach the user's buffers.
device_perftests() {
    local setup words

    for setup in {rc,ud}_ccbuf-{open,sealed}-private rc_ccbuf-open-shared; do
        IFS=- read -ra words <<<"$setup"
        device_script "$1/$setup" "$2" "$root/test/hardware/perftest.sh" "$3" \
            "${words[@]}"
    done
}
