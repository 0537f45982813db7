# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# Runs the aarch64 build. contrib/dev arm names its tools in CCBUF_ARM.

# shellcheck source=test/common/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../common/lib.sh"

sysroot=${CCBUF_ARM:?run this through contrib/dev arm}/sysroot

# Grace runs with the larger one.
page_sizes=(65536)
[[ ${CCBUF_TEST_ARM:-} != all ]] || page_sizes+=(4096)

# The command that runs the program after it. QEMU_PAGESIZE sets the size of a page.
# shellcheck disable=SC2034
qemu=(env "LD_LIBRARY_PATH=$CCBUF_ARM/qemu/usr/lib/x86_64-linux-gnu"
    "$CCBUF_ARM/qemu/usr/bin/qemu-aarch64" -L "$sysroot" -cpu neoverse-n1
    -U LD_LIBRARY_PATH)
