#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
#
# The other ways to install. Each costs a build, so they run only with
# CCBUF_TEST_INSTALL=all. They need the host's gcc and OpenSSL headers.

# shellcheck source=test/install/lib.sh
. "$(dirname "$0")/lib.sh"

[[ ${CCBUF_TEST_INSTALL:-} == all ]] || exit 77

passes_distcheck() {
    unpack_release
    cd source
    step configure.log ./configure
    step distcheck.log make -j "$(nproc)" distcheck \
        DISTCHECK_CONFIGURE_FLAGS=CFLAGS=-O0
}

builds_a_clone() {
    local ucx=$PWD/ucx

    copy_ucx "$ucx"
    git clone --quiet "file://$source_dir" source
    cd source
    step autogen.log ./autogen.sh
    step configure.log ./configure "--with-ucx=$ucx" CFLAGS=-O0
    step make.log make -j "$(nproc)"
    step install.log make install
    cd ..
    find source -mindepth 1 -delete

    step info.log simnic -- "$ucx/bin/ccbuf_info"
    mpirun_works "$ucx" "$PWD/source"
}

# add_suffix PREFIX SUFFIX: gives a UCX's libraries the names that
# --with-soname-suffix does.
add_suffix() {
    local patchelf=${CCBUF_PATCHELF:-patchelf} name file

    for name in libuc{m,p,s,t}; do
        mv "$1/lib/$name.so.0.0.0" "$1/lib/$name-$2.so.0.0.0"
        rm "$1/lib/$name".so*
        for file in "$name.so" "$name-$2.so" "$name-$2.so.0"; do
            ln -s "$name-$2.so.0.0.0" "$1/lib/$file"
        done
        "$patchelf" --set-soname "$name-$2.so.0" "$1/lib/$name.so"
    done
    for name in libuc{m,p,s,t}; do
        "$patchelf" --replace-needed "$name.so.0" "$name-$2.so.0" "$1"/bin/* \
            "$1"/lib/libuc?.so
    done
}

# The host's compiler knows nothing of the pinned tools, and at first gets no
# mlx5dv.h, and never libefa. configure finds UCX by its ucx_info.
builds_a_lean_clone() {
    local ucx=$PWD/ucx options

    copy_ucx "$ucx"
    add_suffix "$ucx" site
    # The pinned UCX's own modules would bring in its libraries as well.
    export UCX_MODULE_DIR=$ucx/lib/ucx
    mkdir -p rdma/{include,lib}
    cp -r "$tools"/include/{infiniband,rdma,jansson*.h} rdma/include
    rm rdma/include/infiniband/mlx5dv.h
    cp -s "$tools"/lib/lib{ibverbs,jansson}.so* rdma/lib

    options=(--enable-werror --without-sodium --without-ipsec-mb CFLAGS=-O1 CXX=false
        "CPPFLAGS=-I$PWD/rdma/include"
        "LDFLAGS=-L$PWD/rdma/lib -Wl,-rpath-link,$tools/lib")

    git clone --quiet "file://$source_dir" source
    cd source
    step autogen.log ./autogen.sh
    PATH=$ucx/bin:/usr/bin:/bin
    step configure.log ./configure "${options[@]}"
    expect_match configure.log 'mlx5 back end: no; EFA: no; libsodium: no'
    step make.log make -j "$(nproc)"

    ! ./configure "${options[@]}" --enable-simnic >refusal 2>&1 ||
        fail "configure accepted a simulator that cannot be built"
    expect_match refusal '^configure: error: the simulated NIC needs .*mlx5dv'
    cp "$tools/include/infiniband/mlx5dv.h" ../rdma/include/infiniband
    step configure.log ./configure "${options[@]}" --enable-simnic \
        --without-mlx5dv --enable-tests --without-gtest --without-openmpi
    step make.log make -j "$(nproc)"
    step install.log make install
    cd ..
    rm -rf source

    expect_equal "the simulator" "$(type -P simnic)" "$ucx/bin/simnic"
    readelf --dynamic "$ucx/lib/ucx/libuct_ccbuf-site.so.0" >needed
    ! grep -E 'NEEDED.*libuc|libmlx5|libefa|libsodium|libIPSec' needed || fail "it needs too much"
    expect_transfer "$ucx" UCX_TLS=rc_ccbuf
    step info.log simnic -- ccbuf_info

    # The version is that of the module's own UCX, whatever else is loaded.
    echo 'void ucp_get_version(int *a, int *b) { *a = 1, *b = 99; }' |
        gcc -shared -fPIC -o other.so -x c -
    LD_PRELOAD=$PWD/other.so has_module "$ucx" || fail "$(<info)"
}

if can_make_nodes; then
    test_case "a clone installs, and runs a bare mpirun" builds_a_clone
fi
test_case "a clone, with the host's gcc, no optional library and a suffixed UCX" \
    builds_a_lean_clone
test_case "make distcheck" passes_distcheck
