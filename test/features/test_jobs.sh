#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# Unmodified programs on rc_ccbuf while the NIC places data out of order: in a
# guest, and on an ordinary NIC with its shared receive queue and our allocator.
# One set-up has none of those. The seed picks a test of ucx_perftest for each;
# CCBUF_TEST_FEATURES=all runs every test on all of them, and more of MPI.

# shellcheck source=test/perftest/lib.sh
. "$(dirname "$0")/../perftest/lib.sh"
# shellcheck source=test/mpi/lib.sh
. "$source_dir/test/mpi/lib.sh"

seed=${CCBUF_TEST_SEED:-$((RANDOM + 1))}
echo "CCBUF_TEST_SEED=$seed"

# NIC, UCX_CCBUF_SEAL, back end, and whether the device has all that it can
setups=("coco auto mlx5 full" "coco off verbs full" "hardened auto verbs full"
    "plain off mlx5 full" "plain auto verbs full" "plain auto mlx5 bare")

# expect_use WANTED COUNTER...: each is above 0 if WANTED is 1, and otherwise 0.
expect_use() {
    local counter

    for counter in "${@:2}"; do
        expect_equal "whether $counter counts" \
            $(($(nic_counter "$counter") > 0)) "$1"
    done
}

# within SETUP CMD...
within() {
    local seal backend extent is_full=0 is_plain=0

    read -r guest_nic seal backend extent <<<"$1"
    export UCX_CCBUF_SEAL=$seal SIMNIC_LATE=$seed
    [[ $backend == mlx5 ]] || export SIMNIC_PLAIN_VERBS=1
    if [[ $extent == full ]]; then
        export UCX_CCBUF_OOO=y
        is_full=1
    else
        export SIMNIC_NO_OOO=1 SIMNIC_NO_SRQ=1 SIMNIC_NO_ALLOCATORS=1
    fi
    [[ $guest_nic != plain ]] || is_plain=1

    "${@:2}"
    expect_use "$is_full" ooo_qps
    expect_use $((is_full && is_plain)) allocator_bytes
    [[ $2 == check_test ]] || {
        expect_use "$is_full" ooo_writes ooo_receives
        expect_use $((is_full && is_plain)) srq_receives
    }
}

for j in "${!setups[@]}"; do
    setup=${setups[j]}
    for i in "${!tests[@]}"; do
        [[ ${CCBUF_TEST_FEATURES:-} == all ]] ||
            ((i == (seed + 5 * j) % ${#tests[@]})) || continue
        read -r name api operation <<<"${tests[i]}"
        test_case "$setup, $name" within "$setup" check_test rc_ccbuf private \
            "$name" "$api" "$operation" 0
    done

    parts=(all-to-all)
    [[ ${CCBUF_TEST_FEATURES:-} != all ]] || parts=()
    test_case "$setup, MPI" within "$setup" check_job_on_nic 3 rc_ccbuf \
        "$program" -m 1 "${parts[@]}"
done
