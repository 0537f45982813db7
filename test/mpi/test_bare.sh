#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# mpirun and oshrun as a user starts them in a guest: no choice of network, and
# two nodes. A sniffer on their sockets looks for what the ranks send.

# shellcheck source=test/mpi/nodes.sh
. "$(dirname "$0")/nodes.sh"

can_make_nodes || exit 77

unset UCX_CCBUF_ENABLE UCX_CCBUF_SEAL
shmem_check=$PWD/shmem_check
OMPI_CC=gcc OSHMEM_CC=gcc oshcc -O1 -o "$shmem_check" \
    "$source_dir/test/clients/shmem_check.c"

# two_nodes [VAR=VALUE...] [-- LAUNCHER PROGRAM ARG...]: with a key, unless a VAR says
# otherwise. The options only show what Open MPI selects.
two_nodes() {
    local settings=()

    (umask 077 && head -c 32 /dev/urandom >key)
    while (($# > 0)) && [[ $1 != -- ]]; do
        settings+=("$1")
        shift
    done
    on_two_nodes "UCX_CCBUF_KEY_FILE=$PWD/key" "${settings[@]}" -- "${2:-mpirun}" -np 2 \
        --mca pml_base_verbose 10 --mca osc_base_verbose 10 "${3:-$marker}" "${@:4}"
}

expect_leak() {
    expect_checked 2
    expect_match mpi.out '^sniff: [1-9]'
}

# runs_on_nic ARG...: as for two_nodes
runs_on_nic() {
    two_nodes "$@" || fail "the job failed: $(<mpi.out)"
    expect_checked 2
    expect_checked_on_nic
    expect_no_leak
    # Each rank says so for pml, and for osc if it makes a window.
    expect_equal "the choices of UCX" "$(grep -c 'select: component ucx selected' mpi.out)" \
        "$([[ $* == *oshrun* ]] && echo 2 || echo 4)"
}

# runs_over_ip ARG...: the sniffer then sees every byte. Our two nodes have one IP
# address, so the ranks share a node, and do without its shared memory.
runs_over_ip() {
    hosts=one:2 two_nodes SIMNIC_HEAP_ERROR=ENOENT UCX_CCBUF_KEY_FILE= UCX_SHM_DEVICES= \
        UCX_WARN_INVALID_CONFIG=n "$@" || fail "the job failed: $(<mpi.out)"
    expect_equal "the warnings" "$(grep -c 'runs sealed over IP' mpi.out)" 2
    sed -i '/runs sealed over IP/d' mpi.out
    expect_checked 2
    expect_no_leak
    expect_equal "the NIC's byte count" "$(nic_counter bytes)" 0
}

# with_no_setting NIC ARG...: nor any line in the log.
with_no_setting() {
    nic=$1 runs_on_nic UCX_CCBUF_KEY_FILE= "${@:2}"
    expect_no_ucx_complaint mpi.out
}

# Open MPI 6 has no TCP between nodes of one address, so these ranks share a node.
runs_in_plaintext() {
    hosts=one:2 two_nodes "$@" || fail "the job failed: $(<mpi.out)"
    expect_leak
}

# stops REGEX ARG...
stops() {
    if two_nodes "${@:2}"; then
        fail "the job ran: $(<mpi.out)"
    fi
    expect_match mpi.out "$1"
    expect_no_leak
}

open_mode_takes_ucx() {
    two_nodes UCX_CCBUF_KEY_FILE= UCX_CCBUF_SEAL=off || fail "$(<mpi.out)"
    expect_checked 2
    expect_match mpi.out 'select: component ucx selected'
    expect_at_least "the NIC's byte count" "$(nic_counter bytes)" $((4 << 20))
}

# Open MPI then finds the driver in /sys, as on a real node.
an_ordinary_nic_stays_stock() {
    nic=plain two_nodes UCX_CCBUF_SUMMARY=y OMPI_MCA_opal_common_ucx_verbose=2 \
        -- mpirun "$program" -m 1 p2p || fail "$(<mpi.out)"
    expect_checked 2
    expect_match mpi.out "driver '.*mlx5_core' matched"
    ! grep _ccbuf mpi.out || fail "ccbuf took part"
}

an_explicit_list_is_kept() {
    runs_in_plaintext OMPI_MCA_opal_common_ucx_tls=none OMPI_MCA_btl=tcp,self
    expect_match mpi.out 'select: component ob1 selected'
}

# The shipped file, where a site would put it.
with_mca_file() {
    mkdir .openmpi
    cp "$source_dir/packaging/openmpi-mca-params.conf" .openmpi/mca-params.conf
    "$@" "HOME=$PWD"
}

for kind in coco hardened; do
    test_case "no setting, $kind NIC" with_no_setting "$kind"
    test_case "OpenSHMEM, no setting, $kind NIC" with_no_setting "$kind" -- oshrun "$shmem_check"
done
test_case "no NIC that works" runs_over_ip
test_case "OpenSHMEM, no NIC that works" runs_over_ip -- oshrun "$shmem_check"
test_case "no setting but the key" runs_on_nic
test_case "OpenSHMEM, no setting but the key" runs_on_nic -- oshrun "$shmem_check"
for tls in all rc,sm,self rc_x ib ud dc ^ud rc_ccbuf; do
    test_case "UCX_TLS=$tls" runs_on_nic "UCX_TLS=$tls"
    test_case "OpenSHMEM, UCX_TLS=$tls" runs_on_nic "UCX_TLS=$tls" -- oshrun "$shmem_check"
done
test_case "UCX_TLS under Open MPI's prefix" runs_on_nic UCX_TLS=ud MPI_UCX_TLS=rc_ccbuf
test_case "open mode" open_mode_takes_ucx
if has_stock_ib; then
    test_case "an ordinary NIC stays with UCX's own" an_ordinary_nic_stays_stock
fi

test_case "ENABLE=n, which shows that the sniffer works" runs_in_plaintext \
    UCX_CCBUF_ENABLE=n UCX_TLS=tcp,self OMPI_MCA_btl=tcp,self
test_case "the user's pml is kept" runs_in_plaintext OMPI_MCA_pml=ob1 \
    OMPI_MCA_btl=tcp,self
test_case "the user's list of transports is kept" an_explicit_list_is_kept

test_case "a missing key stops the job" stops '/nonexistent.*No such file' \
    UCX_CCBUF_KEY_FILE=/nonexistent
test_case "SEAL=on without a key stops it" stops 'needs a key' \
    UCX_CCBUF_KEY_FILE= UCX_CCBUF_SEAL=on
test_case "a malformed setting stops it" stops 'CIPHER.*rot13' UCX_CCBUF_CIPHER=rot13
test_case "a setting out of range stops it" stops 'RING_SIZE' UCX_RC_CCBUF_RING_SIZE=1
test_case "too little shared memory stops it" stops 'MAX_SHARED' UCX_CCBUF_MAX_SHARED=1m
test_case "a port that cannot be used stops it" stops 'GID_INDEX' UCX_IB_GID_INDEX=200
test_case "a prefixed setting stops it" stops 'MPI_UCX_CCBUF_SEAL would have no effect' \
    UCX_CCBUF_KEY_FILE= MPI_UCX_CCBUF_SEAL=on
test_case "a device that is not there stops it" stops "mlx5_9" UCX_NET_DEVICES=mlx5_9:1

test_case "with the MCA file" with_mca_file runs_on_nic
test_case "with the MCA file, a missing module stops the job" with_mca_file \
    stops 'No components were able to be opened' UCX_MODULES=^ccbuf
