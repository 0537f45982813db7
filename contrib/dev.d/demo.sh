# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# Builds what the script demo needs, and runs it.

cmd_demo() {
    (($# == 0)) || usage_error "demo takes no arguments"
    build release product TEST_DIRS='test/common test/mpi'
    sandbox_init
    sandbox release "${root:?}/contrib/dev.d/demo"
}
