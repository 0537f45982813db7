#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# The MPI program of test/mpi on MPICH's ch4:ucx device.

# shellcheck source=test/clients/lib.sh
. "$(dirname "$0")/lib.sh"

if [[ -z ${CCBUF_MPICH:-} ]]; then
    echo "CCBUF_MPICH names no MPICH; contrib/dev check installs one"
    exit 77
fi

program=$PWD/mpi_check
sources=("$source_dir"/test/mpi/{collectives,data,main,point_to_point,progress,windows}.c)
MPICH_CC=gcc "$CCBUF_MPICH/bin/mpicc" -O1 -D_GNU_SOURCE -o "$program" \
    "-Wl,-rpath,$CCBUF_MPICH/lib" "${sources[@]}"

# mpich_job TLS [VAR=VALUE...] PROGRAM ARG...: NOLOCAL has neighbours use the
# network too, and THROTTLE lets a waiting rank give up the CPU.
mpich_job() {
    on_nic coco "UCX_TLS=$1" "UCX_NET_DEVICES=$device" MPIR_CVAR_CH4_NETMOD=ucx \
        MPIR_CVAR_NOLOCAL=1 MPIR_CVAR_CH4_PROGRESS_THROTTLE=1 MPIEXEC_TIMEOUT=120 \
        "$CCBUF_MPICH/bin/mpiexec" -launcher fork -hosts 127.0.0.1 \
        -iface "$launcher_link" -n 2 env "${@:2}" </dev/null 2>&1 | tee mpi.out
}

runs() {
    mpich_job "$@"
    expect_checked 2
    expect_checked_on_nic
}

# On UCX's own transports too, MPICH 5.0 hangs in a receive from MPI_ANY_SOURCE
# whose message has already arrived, and a sleeper's locks need MPICH's thread.
awake=("$program" -m 1 -s all-to-all p2p collectives win-create win-allocate
    win-send counter)
asleep=(MPIR_CVAR_ASYNC_PROGRESS=1 "$program" win-sleep)

for transport in "${transports[@]}"; do
    test_case "$transport" runs "$transport" "${awake[@]}"
    test_case "$transport, a sleeping target" runs "$transport" "${asleep[@]}"
done

test_case "rc_ccbuf, sealed" sealed runs rc_ccbuf "${awake[@]}"
test_case "the job fails without the module" without_module 'No such device' \
    mpich_job rc_ccbuf "${awake[@]}"
