#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# When ccbuf takes an EFA, when it leaves it alone, and what ccbuf_info says of one.

# shellcheck source=test/mpi/lib.sh
. "$(dirname "$0")/../mpi/lib.sh"

grep -q '^#define HAVE_EFA 1' "$CCBUF_BUILD/config.h" || exit 77
unset UCX_CCBUF_ENABLE UCX_CCBUF_SEAL

# transports NIC [VAR=VALUE...]: prints each transport, with its device.
transports() {
    on_nic "$@" ucx_info -d |
        awk '$2 == "Transport:" { name = $3 } $2 == "Device:" { print name "/" $3 }'
}

is_left_alone() {
    transports efa UCX_PLUGIN_PATH= "$@" >without
    transports efa "$@" >with
    expect_match with '^tcp/'
    diff without with || fail "the module made a difference"
}

is_taken_when_named() {
    transports efa UCX_TLS=srd_ccbuf,sm,self >listed
    expect_equal "the transports on the EFA" "$(grep efa_0 listed)" srd_ccbuf/efa_0:1
    ! grep -E '^(tcp|rc_ccbuf|ud_ccbuf)/' listed || fail "a sealed job has other ways out"
}

is_not_on_other_nics() {
    transports plain UCX_CCBUF_ENABLE=y >listed
    transports coco >>listed
    expect_match listed '^rc_ccbuf/'
    ! grep srd_ccbuf listed || fail "srd_ccbuf is listed without an EFA"
}

open_mpi_needs_only_the_name() {
    on_nic efa UCX_TLS=srd_ccbuf UCX_CCBUF_SUMMARY=y mpirun -np 2 --allow-run-as-root \
        --host localhost --map-by :oversubscribe --bind-to none --timeout 120 \
        --prtemca prte_if_include lo "$program" -m 1 p2p </dev/null 2>&1 | tee mpi.out
    expect_checked 2
    expect_match mpi.out 'srd_ccbuf/efa_0:1 sealed .*bytes_private_private=[1-9]'
}

info_checks_it() {
    on_nic efa SIMNIC_EFA_NO_WRITE=1 UCX_TLS=srd_ccbuf,posix,sysv,self ccbuf_info >report
    expect_match report 'fabric: +EFA'
    expect_match report 'rdma.read: +yes'
    expect_match report 'rdma.write: +no'
    expect_match report 'loopback: +passed'
    ! grep -E '(rc|ud)_ccbuf|^(warning|error)' report || fail "$(<report)"
}

info_names_the_transport() {
    on_nic efa ccbuf_info >report 2>&1
    expect_match report '^warning: .*UCX_TLS=srd_ccbuf,'
    on_nic efa ccbuf_info --launch openmpi >report
    expect_match report 'UCX_TLS=srd_ccbuf,'
    on_nic efa ccbuf_info --plan 1024 --per-node 8 >report
    expect_match report 'transport: +srd_ccbuf'
    expect_match report 'queue.pairs: +8$'
}

is_refused_in_a_guest() {
    local cause='efa_0: an EFA cannot work in a confidential guest'

    ! on_nic efa-coco ccbuf_info >report 2>&1 || fail "$(<report)"
    expect_match report "$cause"

    # A sealed job goes on over IP, and an open one does not start.
    on_nic efa-coco UCX_TLS=srd_ccbuf ucx_info -w -u t >report 2>&1
    expect_match report "WARN +ccbuf runs sealed over IP.*$cause"
    on_nic efa-coco UCX_TLS=srd_ccbuf UCX_CCBUF_SEAL=off ucx_info -w -u t >report 2>&1 ||
        true
    expect_match report "ERROR +$cause"
}

test_case "with no UCX_TLS an EFA is left alone" is_left_alone
test_case "and with another of ccbuf's names" is_left_alone UCX_TLS=rc_ccbuf,tcp
test_case "it is taken when named" is_taken_when_named
test_case "no other NIC lists srd_ccbuf" is_not_on_other_nics
test_case "Open MPI needs only the name" open_mpi_needs_only_the_name
test_case "ccbuf_info checks an EFA" info_checks_it
test_case "ccbuf_info advises, launches and plans srd_ccbuf" info_names_the_transport
test_case "an EFA in a confidential guest is refused, with the cause" \
    is_refused_in_a_guest
