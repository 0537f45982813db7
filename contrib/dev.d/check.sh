# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# The test runner. A job is a test script or a batch of gtest cases. It has its
# own time limit and log, and leaves one line for each case in a results file.

check_dir=${root:?}/.dev/check
check_limit=${CCBUF_TEST_TIMEOUT:-300}
check_batch_size=40

# The scripts that can share the machine with another job
check_sharing='^(bench|dev|fuzz|install|model|proto)/|/test_pair$'

# What ThreadSanitizer runs: the cases in which threads meet.
check_tsan_filter='*thread*:*test_async.*:*test_event.*-*_late:*_loss10'

# Long cases with hundreds of workers, which only the release flavour runs.
check_crowds='test_shares.*:test_absent_peers.*:test_few_resources.*'

# Long cases that are there for what AddressSanitizer sees.
check_asan_only='test_hostile.*:test_sweep.*:test_churn.*'

# A case runs in one flavour: these variants in release, and the rest in asan. The
# largest crowds run on half of their variants. CCBUF_TEST_VARIANTS=all runs every one.
check_release='*_late:*_verbs_immediate:*_loss1:*_loss10'
check_release_only=:$check_release
check_crowds_left_out='*three_hundred*/rc*_immediate:*three_hundred*/ud*_aes256gcm'
check_crowds_left_out+=':*two_thousand*_immediate'
if [[ ${CCBUF_TEST_VARIANTS:-} == all ]]; then
    check_release='*' check_release_only='' check_crowds_left_out=''
fi

# What the hardened NIC changes. CCBUF_TEST_HARDENED=all runs all but the crowds on it.
check_hardened='test_connect.*:test_atomic.*:test_fence.*:test_event.*:test_seal_*'
check_hardened+=':test_device_memory_absent.*:test_ooo.is_*:test_ooo.y_*'
check_hardened+=':test_marker.*:test_hostile.no_setting*:test_lost_peer.*-*_late'
[[ ${CCBUF_TEST_HARDENED:-} != all ]] || check_hardened="-test_fabric*:unit_*:$check_crowds"

# What a shared receive queue, our allocator and out-of-order placement change. It runs
# on the plain NIC with all three, and with none. CCBUF_TEST_FEATURES=all runs more.
check_features='test_connect.*/rc*:test_fence.*/rc*:test_teardown.*/rc*'
check_features+='-*_verbs_late:*_aes256gcm:*_aegis128l'
if [[ ${CCBUF_TEST_FEATURES:-} == all ]]; then
    # The last five need the shared heap: its descriptors, or its DMA past mprotect.
    check_features="*/rc*-test_fabric*:$check_crowds:test_sweep.kernel_calls*"
    check_features+=':*closes_after_its_key_has_gone*:*is_shared_in_every_domain*'
    check_features+=':*makes_no_cpu_copy*:*only_a_private_side_is_copied*'
fi

# A sample of srd_ccbuf: under asan what is its own, and in release its transfers and
# failures, open and sealed. CCBUF_TEST_EFA=all runs every case of every variant.
check_efa_asan='test_srd.*:test_marker.*:test_hostile.no_setting*:test_sweep.*_late'
check_efa='test_random.*:test_fence.*:test_flush.*:test_atomic.*:test_event.*'
check_efa+=':test_connect.*:test_teardown.*:test_failure.*:test_ucp.*-*_immediate'
if [[ ${CCBUF_TEST_EFA:-} == all ]]; then
    check_efa='*/srd_*-test_fabric*' check_efa_asan+=':test_hostile.*:test_teardown.*'
fi

check_results() {
    python3 -I -S "$root/contrib/dev.d/results.py" "$@"
}

# check_job NAME FLAVOUR CASES CMD...: CASES are the cases to run if CMD is gtest,
# and empty for a script.
check_job() {
    local name=$1 flavour=$2 cases=$3 file=$check_dir/${1//\//.} status=0
    local start=$SECONDS command=("${@:4}")

    if [[ -n $cases ]]; then
        command+=("--gtest_filter=${cases// /:}" "--gtest_output=json:$file.json")
    fi
    sandbox "$flavour" timeout --verbose --kill-after 10 "$check_limit" \
        "${command[@]}" </dev/null >"$file.log" 2>&1 8>&- || status=$?
    check_results job "$name" "$status" "$file.log" "$file.json" "$cases" \
        >"$file.results" ||
        echo "failed $name: its results could not be read" >>"$file.results"
    printf '%-4s %-40s %s (%d s)\n' \
        "$(grep -q ^failed "$file.results" && echo FAIL || echo ok)" "$name" \
        "$(totals "$file.results")" $((SECONDS - start))
}

# check_batches NAME PATTERN LIST: prints the matching cases of gtest's JSON list,
# a batch to a line.
check_batches() {
    check_results list "$3" | sed "s|^|$1 |" | { grep -E -- "$2" || true; } |
        cut -d ' ' -f 2 | xargs -r -n "$check_batch_size"
}

# check_gtest PATTERN FLAVOUR NIC FILTER [SIMNIC_OPTION...]: runs one batch of
# gtest cases on each core, and leaves the last ones running. With options, NIC is
# only a name.
check_gtest() {
    local pattern=$1 flavour=$2 nic=$3 filter=$4 batch=0 cases
    local name=gtest/$flavour/$nic list=$check_dir/gtest.$flavour.$nic.list
    local fabric=("${@:5}")

    (($# > 4)) || fabric=(--nic "$nic")
    local gtest=(env ASAN_OPTIONS=detect_leaks=1
        "LD_PRELOAD=$(run_preload "$flavour")" simnic "${fabric[@]}" --
        "${build_root:?}/$flavour/test/gtest/gtest" --gtest_color=no)

    quietly "$list" sandbox "$flavour" timeout "$check_limit" "${gtest[@]}" \
        --gtest_list_tests --gtest_filter="$filter" "--gtest_output=json:$list.json"
    check_batches "$name" "$pattern" "$list.json" >"$list.batches"

    while read -r cases; do
        batch=$((batch + 1))
        in_parallel check_job "$name/$batch" "$flavour" "$cases" "${gtest[@]}"
    done <"$list.batches"
}

# The module is what the sanitizers watch. Of the gtest files only the unit tests
# hold its code, so the others are linked as the release flavour compiled them.
check_build_asan() {
    local release=../../../release/test/gtest

    build asan product TEST_DIRS=test/gtest \
        "GTEST_PARTS=$release/libsupport.a $release/libcases.a libunit.a"
}

# To compile the other cases would take longer than this flavour's run.
check_build_tsan() {
    build tsan product TEST_DIRS=test/gtest 'GTEST_PARTS=libsupport.a libthreads.a'
}

# Most keep two cores spinning, and so run alone, after all other jobs.
check_scripts() {
    local script name alone=()

    for script in "$root"/test/*/test_*.sh; do
        name=${script#"$root/test/"}
        name=${name%.sh}
        if [[ $name =~ $1 && $name =~ $check_sharing ]]; then
            in_parallel check_job "$name" release '' "$script"
        elif [[ $name =~ $1 ]]; then
            alone+=("$name")
        fi
    done
    wait
    for name in "${alone[@]}"; do
        check_job "$name" release '' "$root/test/$name.sh"
    done
}

check_report() {
    local results=("$check_dir"/*.results) file

    [[ -f ${results[0]} ]] || die "no test matches '$1'"
    for file in "${results[@]}"; do
        grep -q ^failed "$file" || continue
        printf '\n==== %s\n' "${file%.results}.log"
        # Leave out the cases that passed, which would bury the one that did not.
        awk '/^(# case: |\[ RUN +\] )/ { printf "%s", text; text = "" }
            { text = text $0 "\n" }
            /simnic: violation|Sanitizer|runtime error/ { printf "%s", text; text = "" }
            /^(ok - |\[ +OK \] )/ { text = "" }
            END { printf "%s", text }' "${file%.results}.log" | tail -n 200
    done
    echo
    summarize "${results[@]}"
}

cmd_check() {
    local pattern=${1:-.} flavour script

    (($# <= 1)) || usage_error "check takes one pattern at most"
    cmd_build release
    check_build_asan
    check_build_tsan
    [[ fuzz/test_fuzz =~ $pattern ]] && fuzz_build
    [[ clients/test_mpich =~ $pattern ]] && env_add_mpich
    [[ model/test_model =~ $pattern ]] && env_add_spin
    for script in wheel/test_wheel wheel/test_info install/test_variants; do
        [[ $script =~ $pattern ]] && env_add_patchelf
    done
    sandbox_init
    lock_until_exit "$check_dir.lock"
    rm -rf "$check_dir"
    mkdir -p "$check_dir"
    check_gtest "$pattern" release coco \
        "$check_release-test_fabric*:$check_asan_only:$check_crowds"
    check_batch_size=3 check_gtest "$pattern" release crowd \
        "$check_crowds-$check_crowds_left_out" --nic coco
    check_gtest "$pattern" release hardened "$check_hardened"
    check_gtest "$pattern" release efa "$check_efa"
    check_gtest "$pattern" asan efa "$check_efa_asan"
    check_gtest "$pattern" asan coco "-test_fabric*:$check_crowds$check_release_only"
    for flavour in release asan; do
        check_gtest "$pattern" "$flavour" plain '*plain*'
    done
    check_gtest "$pattern" release full "$check_features" --nic plain
    SIMNIC_NO_OOO=1 SIMNIC_NO_SRQ=1 SIMNIC_NO_ALLOCATORS=1 \
        check_gtest "$pattern" release bare "$check_features" --nic plain
    check_gtest "$pattern" asan site 'test_fabric*' \
        --topology "$root/test/gtest/fabric/site.topology"
    check_gtest "$pattern" tsan coco "$check_tsan_filter"
    check_scripts "$pattern"
    check_report "$pattern"
}
