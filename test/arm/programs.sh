#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# The aarch64 module inside Debian's UCX, in a guest that has no NIC.

# shellcheck source=test/arm/lib.sh
. "$(dirname "$0")/lib.sh"

# The shared heap's node marks a guest, so the script runs under a /dev of its own.
if (($# == 0)); then
    if ! unshare --map-root-user --mount true; then
        echo "skipped: this user may not make the namespaces"
        exit 77
    fi
    exec unshare --map-root-user --mount "$0" inside
fi
mkdir -p dev/{dma_heap,shm} bin
touch dev/{dma_heap/system_cc_shared,null,urandom}
ln -s /proc/self/fd dev
mount --bind /dev/null dev/null
mount --bind /dev/urandom dev/urandom
mount --rbind dev /dev

unset UCX_CCBUF_ENABLE UCX_CCBUF_SEAL

{
    echo '#!/usr/bin/env bash'
    echo "exec ${qemu[*]@Q} ${sysroot@Q}/usr/bin/ucx_perftest \"\$@\""
} >bin/ucx_perftest
chmod +x bin/ucx_perftest
PATH=$PWD/bin:$PATH

load=$PWD/load
read -ra compiler < <(sed -n 's/^CC = //p' "$CCBUF_BUILD/Makefile")
"${compiler[@]}" -o "$load" "$source_dir/test/arm/load.c"

binds_to_a_local_ucx() {
    "${qemu[@]}" "$load" libuct.so.0 >out 2>&1 || fail "$(<out)"
    expect_match out "^pages of $QEMU_PAGESIZE bytes$"
    expect_match out '^ccbuf has 1 domains$'
    expect_match out '^tcp has 0 domains$'
}

# runs_over_ip TEST
runs_over_ip() {
    UCX_SHM_DEVICES='' UCX_WARN_INVALID_CONFIG=n UCX_CCBUF_SUMMARY=y \
        "$source_dir/test/common/perftest_pair" -t "$1" -s 100000 -n 10 -w 1
    expect_match client.out 'runs sealed over IP'
    expect_match client.out 'ud_ccbuf/lo sealed'
}

ccbuf_info_reports() {
    expect_status 1 "${qemu[@]}" "$CCBUF_BUILD/src/tools/ccbuf_info"
    expect_match stdout 'module loaded: +yes'
    expect_match stdout '^error: no InfiniBand or RoCE device opens'
}

for size in "${page_sizes[@]}"; do
    export QEMU_PAGESIZE=$size
    test_case "the module binds to a local UCX, pages of $size" binds_to_a_local_ucx
    for test in tag_bw ucp_get; do
        test_case "$test, sealed over IP, pages of $size" runs_over_ip "$test"
    done
done
test_case "ccbuf_info loads the module, and finds no device" ccbuf_info_reports
