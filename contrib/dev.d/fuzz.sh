# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# The libFuzzer targets in test/fuzz. Their corpora, logs and findings stay in
# .dev/fuzz, so that the next run goes on from there.

fuzz_dir=${root:?}/.dev/fuzz

# Only the module is instrumented; the simulated NIC is the release flavour's.
fuzz_build() {
    build fuzz -C src libccbuf.la
    build fuzz -C test/fuzz fuzzers
}

# fuzz_one TARGET SECONDS
fuzz_one() {
    local dir=$fuzz_dir/$1 outcome=passed TIMEFORMAT='cpu: %0U s + %0S s'

    mkdir -p "$dir/corpus"
    { time sandbox release "$root/test/fuzz/run" "$1" "$dir/corpus" \
        -max_total_time="$2" -artifact_prefix="$dir/"; } >"$dir/log" 2>&1 ||
        outcome=failed
    awk -v head="$outcome $1:" -v log_file="$dir/log" '
        /^#[0-9]+.* cov: / { edges = $4 }
        /^stat::number_of_executed_units/ { runs = $2 }
        /^cpu: / { cpu = $2 + $5 }
        END {
            printf "%s %d runs, %d edges, %d s of CPU; see %s\n", head, runs,
                edges, cpu, log_file
        }' "$dir/log" | tee "$dir/results"
}

cmd_fuzz() {
    local seconds=60 all targets results=() target

    [[ ${1:-} =~ ^[1-9][0-9]*$ ]] && seconds=$1 && shift
    all=$(sed -n 's/^EXTRA_PROGRAMS = //p' "$root/test/fuzz/Makefile.am")
    read -r -a targets <<<"${*:-$all}"
    for target in "${targets[@]}"; do
        [[ " $all " == *" $target "* ]] ||
            usage_error "'$target' is neither a time in seconds nor one of: $all"
    done

    build release product TEST_DIRS=test/common
    fuzz_build
    sandbox_init
    for target in "${targets[@]}"; do
        results+=("$fuzz_dir/$target/results")
        fuzz_one "$target" "$seconds" &
    done
    wait
    summarize "${results[@]}"
}
