#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# rdma-core's own tests of buffers and parent domains, as an outside check of the
# simulated NIC.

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

# run_file NIC FILE: reports each of the file's cases, and prints those that skip
# themselves with their reasons.
run_file() {
    local status=0

    simnic --nic "$1" -- python3 tests/run_tests.py --dev "${device%:*}" \
        --verbose "tests.$2" >output 2>&1 || status=$?
    cat output
    awk -v nic="$1" '
        /^test_[a-z0-9_]+ \(/ { name = $1 }
        / \.\.\. ok$/ { print "ok - " name " (" nic ")"; passed++ }
        / \.\.\. (FAIL|ERROR)$/ { print "not ok - " name " (" nic ")" }
        END { exit !passed }' output && return "$status"
}

status=0
run_file coco test_buf || status=1
run_file plain test_buf || status=1
# These register private memory, which a confidential guest's NIC refuses.
run_file plain test_parent_domain || status=1
exit "$status"
