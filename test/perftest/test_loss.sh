#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# ucx_perftest on ud_ccbuf, while datagrams are lost, doubled and reordered.

# shellcheck source=test/perftest/lib.sh
. "$(dirname "$0")/lib.sh"

check_all ud_ccbuf private 1
check_all ud_ccbuf private 10
