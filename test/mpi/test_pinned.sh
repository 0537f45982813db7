#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# Direct registration as a user meets it: open mode on an ordinary NIC, with
# buffers from malloc.

# shellcheck source=test/mpi/lib.sh
. "$(dirname "$0")/lib.sh"

guest_nic=plain transport=rc_ccbuf
size=$((4 << 20)) rounds=10

# moved ROUTE: the bytes that the summaries of both sides give that route.
moved() {
    grep -ohE "\bbytes_$1=[0-9]+" client.out server.out |
        awk -F = '{ sum += $2 } END { print sum + 0 }'
}

# stream TEST [VAR=VALUE...]
stream() {
    perftest "$guest_nic" "UCX_TLS=$transport" UCX_ALLOC_PRIO=heap UCX_CCBUF_SUMMARY=y \
        "${@:2}" -- -t "$1" -s "$size" -n "$rounds" -w 0
    expect_no_ucx_complaint client.out server.out
}

copies_nothing() {
    stream "$@"
    expect_at_least "the bytes by RDMA alone" "$(moved shared_shared)" $((rounds * size))
    expect_equal "the bytes staged" \
        $(($(moved shared_private) + $(moved private_private))) 0
    # Short puts that tell the other side of the end
    expect_at_most "the bytes staged by the initiator" "$(moved private_shared)" 64
    expect_at_most "the bytes in frames" "$(moved in_frames)" 10000
    # Each side has two buffers, and registers them once, beside its slabs.
    expect_at_least "the bytes registered" "$(nic_counter registered_bytes)" $((4 * size))
    expect_at_most "the bytes registered" "$(nic_counter registered_bytes)" $((12 * size))
}

# copies_all [VAR=VALUE...]
copies_all() {
    stream tag_bw "$@"
    expect_equal "the bytes by RDMA alone" "$(moved shared_shared)" 0
    expect_at_least "the bytes staged" "$(moved private_private)" $((rounds * size))
}

short_of_locked_memory() {
    ulimit -S -l 6144
    copies_all SIMNIC_MEMLOCK=1 UCX_LOG_LEVEL=diag UCX_RC_CCBUF_STAGING_CHUNKS=4
    expect_match client.out "not pinned, and will be copied.*raise 'ulimit -l'"
}

for test in tag_bw ucp_put_bw ucp_get; do
    test_case "$test copies nothing" copies_nothing "$test"
done
test_case "nor does the verbs back end" copies_nothing tag_bw UCX_CCBUF_BACKEND=verbs
test_case "MAX_PINNED=0 copies" copies_all UCX_CCBUF_MAX_PINNED=0
test_case "a sealed job copies" copies_all UCX_CCBUF_SEAL=auto
if (ulimit -S -l 6144) 2>/dev/null; then
    test_case "a job that is short of locked memory copies" short_of_locked_memory
fi
test_case "MPI" check_job_on_nic 2 rc_ccbuf "$program"
test_case "MPI, with a part pinned and a late NIC" check_job_on_nic 2 rc_ccbuf \
    UCX_CCBUF_MAX_PINNED=1m SIMNIC_LATE=1 "$program" -m 1

if grep -q '^#define HAVE_EFA 1' "$CCBUF_BUILD/config.h"; then
    guest_nic=efa transport=srd_ccbuf
    for test in tag_bw ucp_put_bw ucp_get; do
        test_case "$test copies nothing on an EFA" copies_nothing "$test"
    done
    test_case "MAX_PINNED=0 copies on an EFA" copies_all UCX_CCBUF_MAX_PINNED=0
fi
