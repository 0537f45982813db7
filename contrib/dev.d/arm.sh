# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# aarch64: a cross build with the pinned clang, against Debian unstable's arm64
# packages, and the tests of test/arm under qemu-user. None of it needs root.

arm_dir=${root:?}/.dev/arm
arm_sysroot=$arm_dir/sysroot

# Named one by one, since UCX's package also depends on all of ROCm.
arm_packages=(
    libc6 libc6-dev linux-libc-dev libgcc-s1 libgcc-16-dev libgomp1 libstdc++6
    libstdc++-16-dev libgtest-dev libucx0 libucx-dev ucx-utils libibverbs1
    libibverbs-dev ibverbs-providers libnl-3-200 libnl-route-3-200 libssl3t64
    libssl-dev zlib1g libzstd1 libsodium26 libsodium-dev libjansson4 libjansson-dev
)
arm_host_packages=(qemu-user libcapstone4 libglib2.0-0 libnuma1 liburing2)

arm_unpack_sysroot() {
    local mirror=${CCBUF_DEBIAN_MIRROR:-$(unstable_mirror)}
    local keys=/usr/share/keyrings/debian-archive-keyring.gpg
    # shellcheck disable=SC2034
    local env_apt_options=(-o "Dir::Etc::SourceList=$arm_dir/sources.list"
        -o Dir::Etc::SourceParts=- -o Dir::State::status=/dev/null
        -o APT::Architecture=arm64 -o Acquire::Languages=none)

    [[ -n $mirror ]] ||
        die "apt knows no Debian mirror here; give one in CCBUF_DEBIAN_MIRROR"
    echo "deb [arch=arm64 signed-by=$keys] $mirror unstable main" >"$arm_dir/sources.list"
    quietly "$arm_dir/sysroot.log" env_unpack "$arm_sysroot" "${arm_packages[@]}"
    ln -s usr/lib "$arm_sysroot/lib"
    # clang does not tell configure the name of that folder.
    ln -s lib/aarch64-linux-gnu "$arm_sysroot/usr/lib64"
}

arm_install() {
    local recipe="${arm_packages[*]} ${arm_host_packages[*]}"

    stamp_is "$arm_dir/recipe" "$recipe" && return
    note "unpacking Debian's arm64 libraries and qemu-user, and installing lld, in $arm_dir"
    rm -rf "$arm_dir" "${build_root:?}/arm"
    mkdir -p "$arm_dir"
    arm_unpack_sysroot
    quietly "$arm_dir/qemu.log" env_unpack "$arm_dir/qemu" "${arm_host_packages[@]}"
    conda_install "$arm_dir/lld" lld=21 || die "could not install lld"
    echo "$recipe" >"$arm_dir/recipe"
}

# Prints configure's arguments, one a line. libtool drops most options from a
# link, but none that is part of the compiler's name.
arm_build_options() {
    local target="--target=aarch64-linux-gnu --sysroot=$arm_sysroot"

    target+=" --no-default-config --ld-path=$arm_dir/lld/bin/ld.lld"
    target+=" -Wno-unused-command-line-argument"
    printf '%s\n' --host=aarch64-linux-gnu "--with-sysroot=$arm_sysroot" \
        "--with-ucx=$arm_sysroot/usr" --enable-tests --enable-werror \
        --enable-assertions --with-mlx5dv --with-efa --with-sodium --with-gtest \
        --without-ipsec-mb --without-openmpi --without-valgrind \
        "CC=clang-21 $target" "CXX=clang++-21 $target" \
        'CFLAGS=-O1 -Wno-missing-field-initializers' CXXFLAGS=-O0 \
        CPPFLAGS= LDFLAGS= STRIP=: "NM=$(gcc -print-prog-name=nm)"
}

arm_build() {
    local header=$build_root/arm/gtest.h compiler

    build arm -C src
    build arm -C src/tools 'CFLAGS=-O0 -Wno-missing-field-initializers'

    # To read gtest's header takes longer than to compile most files of cases.
    if [[ ! -f $header.pch ]]; then
        read -ra compiler < <(arm_build_options | sed -n 's/^CXX=//p')
        echo '#include <gtest/gtest.h>' >"$header"
        "${compiler[@]}" -std=gnu++17 -D_GNU_SOURCE -fpch-instantiate-templates \
            -x c++-header -c "$header" -o "$header.pch"
    fi
    build arm -C test/proto "CXXFLAGS=-include-pch $header.pch"
    build arm -C test/gtest "CXXFLAGS=-include-pch $header.pch" \
        'GTEST_PARTS=libunitsupport.a libunit.a'
}

cmd_arm() {
    # shellcheck disable=SC2034
    local check_dir=$arm_dir/check script

    (($# == 0)) || usage_error "arm takes no arguments"
    type -P apt-get >/dev/null || die "arm takes its packages from Debian, and needs apt"
    lock_until_exit "$arm_dir.lock"
    arm_install </dev/null >&2
    build release -C test/common
    arm_build
    sandbox_init
    rm -rf "$check_dir"
    mkdir "$check_dir"
    for script in unit programs; do
        CCBUF_ARM=$arm_dir check_job "arm/$script" arm '' "$root/test/arm/$script.sh"
    done
    check_report arm
}
