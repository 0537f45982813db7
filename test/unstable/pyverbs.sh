#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# rdma-core's own tests as an outside check of the simulated NIC.

# shellcheck source=test/common/lib.sh
. "$(dirname "$0")/../common/lib.sh"

cp -r /usr/share/doc/rdma-core/tests .
gunzip tests/*.gz

# The tests ask iproute2 for a port's network interface. It would ask the real
# kernel, and the simulated InfiniBand port has none.
mkdir bin
printf '#!/bin/sh\necho []\n' >bin/rdma
chmod +x bin/rdma
PATH=$PWD/bin:$PATH

# One test shares its context with its children, and so needs what was the default
# before Python 3.14.
mkdir site
echo 'import multiprocessing; multiprocessing.set_start_method("fork")' \
    >site/sitecustomize.py
export PYTHONPATH=$PWD/site

echo 'mlx5_0:1 ethernet gid=0,v1,fe80::1 gid=1,v2,fe80::1' >roce.topology

# run_file NIC FILE: reports each of the file's cases, and prints those that skip
# themselves with their reasons.
run_file() {
    local status=0 name=${device%:*} fabric=(--nic "$1")
    local label=$1${SIMNIC_LATE:+, late}

    [[ $1 != efa ]] || name=efa_0
    [[ $1 != roce ]] || fabric=(--nic plain --topology roce.topology)
    simnic "${fabric[@]}" -- python3 tests/run_tests.py --dev "$name" \
        --verbose "tests.$2" >output 2>&1 || status=$?
    cat output
    awk -v nic="$label" '
        /^test_[a-z0-9_]+ \(/ { name = $1 }
        /(^| \.\.\. )ok$/ { print "ok - " name " (" nic ")"; passed++ }
        /(^| \.\.\. )(FAIL|ERROR)$/ { print "not ok - " name " (" nic ")" }
        END { exit !passed }' output && return "$status"
}

status=0
run_file coco test_buf || status=1
run_file plain test_buf || status=1
for nic in plain roce efa; do
    run_file "$nic" test_device || status=1
done

# These register private memory, which a confidential guest's NIC refuses.
run_file plain test_parent_domain || status=1
for seed in '' 7; do
    SIMNIC_LATE=$seed run_file plain test_mlx5_ooo_qp || status=1
    SIMNIC_LATE=$seed run_file efa test_efa_srd || status=1
done
exit "$status"
