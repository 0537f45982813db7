#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# The command lines of 0.1.0's manual, word for word but for the key's folder. Each
# recipe runs in one mode on one transport, and with CCBUF_TEST_UPGRADE=all in each.
# Those of MPICH and io_demo are in test/clients.
#
# shellcheck disable=SC2086 # The recipes split $ompi.

# shellcheck source=test/mpi/nodes.sh
. "$(dirname "$0")/../mpi/nodes.sh"

can_make_nodes || exit 77

unset UCX_CCBUF_ENABLE UCX_CCBUF_SEAL
# For a machine whose cores are busy
export OMPI_MCA_mpi_yield_when_idle=1
shmem_check=$PWD/shmem_check
OMPI_CC=gcc OSHMEM_CC=gcc oshcc -o "$shmem_check" "$source_dir/test/clients/shmem_check.c"

# Each program checks its data, which must cross the NIC in the expected mode.
launch() {
    checked_on_two_nodes UCX_CCBUF_SUMMARY=y -- "$@"
    expect_mode "${mode:-sealed}"
}

mpirun() {
    launch mpirun "$@"
}

oshrun() {
    launch oshrun "$@"
}

# recipe open|sealed TRANSPORT CMD...: how every recipe of docs/clients.md began.
recipe() {
    local mode=$1

    if [[ $mode == open ]]; then
        export UCX_TLS=$2 UCX_CCBUF_SEAL=off UCX_CCBUF_KEY_FILE=
    else
        ccbuf_info --make-key "$PWD/job.key"
        export UCX_TLS=$2 UCX_CCBUF_SEAL=on UCX_CCBUF_KEY_FILE=$PWD/job.key
    fi
    ompi="-x UCX_TLS -x UCX_CCBUF_SEAL -x UCX_CCBUF_KEY_FILE
          --mca pml ucx --mca osc ucx --mca btl self
          --mca opal_common_ucx_tls ${2%%,*} --mca opal_common_ucx_devices any"
    "${@:3}"
}

open_mpi() {
    mpirun -np 2 $ompi "$marker"
}

ucc() {
    mpirun -np 2 $ompi -x UCC_TLS=ucp,self \
        --mca coll_ucc_enable 1 --mca coll_ucc_priority 100 "$marker"
}

openshmem() {
    oshrun -np 2 $ompi --mca spml ucx "$shmem_check"
}

without_stock_modules() {
    UCX_MODULES=^ib,rdmacm open_mpi
}

security_page() {
    ccbuf_info --make-key "$PWD/job.key"
    export UCX_CCBUF_KEY_FILE=$PWD/job.key UCX_CCBUF_SEAL=on UCX_TLS=rc_ccbuf
    mpirun -x UCX_CCBUF_KEY_FILE -x UCX_CCBUF_SEAL -x UCX_TLS \
        --mca pml ucx --mca osc ucx --mca btl self \
        --mca opal_common_ucx_tls rc_ccbuf "$marker"
}

man_page() {
    mpirun -x UCX_TLS=rc_ccbuf --mca pml ucx --mca osc ucx \
        --mca opal_common_ucx_tls rc_ccbuf "$marker"
}

zero_copy() {
    UCX_ALLOC_PRIO=md:ccbuf,mmap,heap mpirun -np 2 $ompi "$program" -m 1 win-allocate
    expect_match mpi.out 'bytes_(private|shared)_shared=[1-9]'
}

# printed_line CLIENT PROGRAM: what 0.1.0's "ccbuf_info --launch" printed.
printed_line() {
    local line

    install -m 600 "$source_dir/test/upgrade/0.1.0/job.key" .
    line=$(python3 -c 'import json, sys
print(*(client["command"] for client in json.load(sys.stdin)["clients"]
        if client["name"] == sys.argv[1]))' "$1" <"$source_dir/test/upgrade/0.1.0/launch.json")
    line=${line//\/run\/ccbuf/$PWD}
    line=${line//\/opt\/ccbuf\/lib\/ucx/${UCX_PLUGIN_PATH:-/opt/ccbuf/lib/ucx}}
    ${line% PROGRAM} "$2"
}

any_program() {
    perftest coco "UCX_TLS=$1" -- -t tag_bw -s 100000 -n 10 -w 1
    expect_no_ucx_complaint client.out server.out
    expect_at_least "the NIC's byte count" "$(nic_counter bytes)" 1000000
}

tools() {
    ccbuf_info --help
    ccbuf_info --make-key "$PWD/job.key"
    simnic -- ucx_info -f >/dev/null
    simnic -- sh -c 'ccbuf_info && ccbuf_info --launch all'
    export UCX_CCBUF_KEY_FILE=$PWD/job.key UCX_TLS=rc_ccbuf
    simnic -- sh -c 'ccbuf_info && ccbuf_info --launch openmpi' >out
    expect_match out '^mpirun '
    for client in srun openshmem ucc mpich client-server perftest nccl; do
        simnic -- ccbuf_info --launch "$client"
    done
    simnic -- ccbuf_info --plan 384 --per-node 192 >out || true
    expect_match out '^  queue pairs: +37056$'
}

clients=(open_mpi openshmem)
if ompi_info --parsable | grep '^mca:coll:ucc:' >/dev/null; then
    clients+=(ucc)
fi
modes=(open sealed)
for client in "${!clients[@]}"; do
    for m in 0 1; do
        for t in 0 1; do
            if [[ ${CCBUF_TEST_UPGRADE:-} == all ]] || ((m + 2 * t == client)); then
                test_case "${clients[client]}, ${modes[m]}, ${transports[t]}" \
                    recipe "${modes[m]}" "${transports[t]}" "${clients[client]}"
            fi
        done
    done
done
test_case "with sm, and without UCX's own modules" \
    recipe sealed rc_ccbuf,sm,self without_stock_modules
test_case "zero copy" recipe open rc_ccbuf,posix,sysv,self zero_copy
test_case "security.md" security_page
test_case "ccbuf(7)" man_page
test_case "the printed line for Open MPI" printed_line openmpi "$marker"
test_case "the printed line for OpenSHMEM" printed_line openshmem "$shmem_check"
for transport in "${transports[@]}"; do
    test_case "UCX_TLS=$transport PROGRAM" any_program "$transport"
done
test_case "ccbuf_info and ucx_info" tools
