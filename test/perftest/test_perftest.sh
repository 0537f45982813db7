#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# ucx_perftest on each of our transports, with private and with shared buffers.

# shellcheck source=test/perftest/lib.sh
. "$(dirname "$0")/lib.sh"

for transport in "${transports[@]}"; do
    check_all "$transport" private 0
    check_all "$transport" shared 0
done
