# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# A second stack: Debian unstable, with its own compiler, UCX and rdma-core. This
# file makes and enters that system; test/unstable/run is what runs inside it.

unstable_dir=${root:?}/.dev/unstable
unstable_system=$unstable_dir/system
unstable_packages=(
    build-essential debhelper libucx-dev libibverbs-dev libssl-dev libsodium-dev
    libjansson-dev ucx-utils ibverbs-utils libgtest-dev libopenmpi-dev python3
    python3-pyverbs gawk libucc-dev mount procps libipsec-mb-dev iproute2
)

# Prints the mirror from which the host takes Debian's main archive.
unstable_mirror() {
    # shellcheck disable=SC2016
    apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' \
        'Label: Debian' | head -n 1
}

unstable_bootstrap() {
    local mirror=${CCBUF_DEBIAN_MIRROR:-$(unstable_mirror)} options

    type -P mmdebstrap >/dev/null || die "install the package mmdebstrap first"
    [[ -n $mirror ]] ||
        die "apt knows no Debian mirror here; give one in CCBUF_DEBIAN_MIRROR"

    # What the host's apt needs to use that mirror, the new system's needs too.
    mapfile -t options < <(apt-config dump --no-empty \
        --format='--aptopt=%f "%v";%n' Acquire::http Acquire::https \
        Acquire::Check-Valid-Until Acquire::Check-Date)

    note "bootstrapping Debian unstable in $unstable_system"
    rm -rf --one-file-system "$unstable_system"
    quietly "$unstable_dir/bootstrap.log" unshare --mount mmdebstrap \
        --mode=root --variant=apt --dpkgopt=force-unsafe-io "${options[@]}" \
        --include="${unstable_packages[*]}" unstable "$unstable_system" "$mirror"
    echo "${unstable_packages[*]}" >"$unstable_dir/packages"
}

# The system gets a copy, so that its autotools leave the checkout alone. Files
# keep their times, and a second run compiles only what has changed.
unstable_copy_source() {
    local copy=$unstable_system/ccbuf/source

    rm -rf "$copy"
    mkdir -p "$copy"
    (cd "$root" && lint_all_files | tar --create --ignore-failed-read --files-from -) |
        tar --extract --directory "$copy"
}

# unstable_enter CMD...: runs CMD there, with mounts and a network of its own.
# Under a bare chroot the tests could make no user namespace, hence the move.
unstable_enter() {
    # shellcheck disable=SC2016
    unshare --mount --net --pid --fork --kill-child bash -ec '
        mount --bind "$0" "$0"
        cd "$0"
        mount --rbind /dev dev
        mount --rbind /sys sys
        mount -t proc proc proc
        mount -t tmpfs tmpfs dev/shm
        mount --move . /
        exec chroot . "$@"' "$unstable_system" /usr/bin/env --ignore-environment \
        PATH=/usr/sbin:/usr/bin HOME=/root \
        "CCBUF_TEST_TIMEOUT=${check_limit:?}" "$@" 8>&-
}

cmd_unstable() {
    (($# <= 1)) || usage_error "unstable takes one pattern at most"
    ((EUID == 0)) || die "unstable bootstraps a system, which takes root"

    lock_until_exit "$unstable_dir/lock"
    stamp_is "$unstable_dir/packages" "${unstable_packages[*]}" ||
        unstable_bootstrap
    unstable_copy_source
    note "paths from here on are under $unstable_system"
    unstable_enter /ccbuf/source/test/unstable/run "${1:-.}"
}
