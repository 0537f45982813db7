# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# The pinned tools: a conda-forge environment that needs no root.

env_dir=$(realpath -m "${CCBUF_DEV_ENV:-${root:?}/.dev/env}")
env_stamp=$env_dir/ccbuf-packages.txt

env_packages() {
    grep -v -e '^#' -e '^$' "$root/contrib/environment.txt"
}

env_is_current() {
    stamp_is "$env_stamp" "$(env_packages)"
}

# conda_install FOLDER PACKAGE...
conda_install() {
    local tool action=create

    tool=$(type -P micromamba || type -P mamba || type -P conda) ||
        die "the pinned tools come from conda-forge, and none of micromamba," \
            "mamba and conda is on PATH. micromamba is one file and needs no" \
            "root: get it from your distribution, or as the Mamba project's" \
            "installation guide says, then run this command again."

    [[ -d $1/conda-meta ]] && action=install
    "$tool" "$action" --yes --quiet --prefix "$1" --override-channels \
        --channel conda-forge "${@:2}"
}

env_install() {
    local packages

    # Another invocation may have done it while we waited for the lock.
    env_is_current && return

    mapfile -t packages < <(env_packages)
    note "installing the pinned tools in $env_dir"
    conda_install "$env_dir" "${packages[@]}" ||
        die "could not install the packages in contrib/environment.txt"
    env_packages >"$env_stamp"
}

# Installs the tools if needed, and puts them first on PATH.
env_enter() {
    env_is_current || locked "$env_dir.lock" env_install
    [[ $PATH == "$env_dir/bin:"* ]] || export PATH=$env_dir/bin:$PATH
}

env_install_mpich() {
    local stamp=$CCBUF_MPICH/ccbuf-packages.txt packages

    mapfile -t packages < <(env_packages | grep -E '^(ucx|rdma-core)=')
    packages+=(mpich=5.0.2)
    stamp_is "$stamp" "${packages[*]}" && return

    note "installing MPICH in $CCBUF_MPICH"
    conda_install "$CCBUF_MPICH" "${packages[@]}" ||
        die "could not install ${packages[*]}"
    echo "${packages[*]}" >"$stamp"
}

# MPICH and Open MPI exclude each other, so MPICH has an environment of its own,
# with the same UCX and rdma-core. CCBUF_MPICH names it to the tests.
env_add_mpich() {
    export CCBUF_MPICH=$env_dir-mpich
    locked "$CCBUF_MPICH.lock" env_install_mpich
}

env_apt_options=()

# env_unpack FOLDER PACKAGE...: apt gets lists of its own, so that it needs no root
# and leaves the host's alone.
env_unpack() {
    local work=$1/work apt file

    mkdir -p "$work/lists/partial"
    cat >"$work/apt.conf" <<END
Dir::State::Lists "$work/lists";
Dir::Cache "$work";
Debug::NoLocking "true";
Acquire::Retries "3";
APT::Sandbox::User "$(id -un)";
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
END
    apt=(timeout --verbose 300 apt-get --config-file "$work/apt.conf"
        "${env_apt_options[@]}")
    # A source that we do not need may be broken.
    "${apt[@]}" update || true
    (cd "$work" && "${apt[@]}" download "${@:2}") || return
    for file in "$work"/*.deb; do
        dpkg-deb --extract "$file" "$1" || return
    done
    rm -rf "$work"
}

env_install_spin() {
    [[ -x $1/usr/bin/spin ]] && return

    note "unpacking Debian's SPIN in $1"
    rm -rf "$1"
    quietly "$1.log" env_unpack "$1" spin </dev/null
}

# The model checker is Debian's; conda-forge's "spin" is another program.
# CCBUF_SPIN names it to the tests, and a host without apt may set that itself.
env_add_spin() {
    local dir=$env_dir-spin

    if [[ -z ${CCBUF_SPIN:-} ]] && type -P apt-get >/dev/null; then
        locked "$dir.lock" env_install_spin "$dir"
        export CCBUF_SPIN=$dir/usr/bin/spin
    fi
}

env_install_patchelf() {
    [[ -x $1/bin/patchelf ]] && return

    note "installing patchelf in $1"
    conda_install "$1" patchelf || die "could not install patchelf"
}

# It renames libraries as a wheel's build does. CCBUF_PATCHELF names it to the tests.
env_add_patchelf() {
    local dir=$env_dir-patchelf

    locked "$dir.lock" env_install_patchelf "$dir"
    export CCBUF_PATCHELF=$dir/bin/patchelf
}

env_ipsec_mb=$env_dir-ipsec-mb

env_install_ipsec_mb() {
    local library

    stamp_is "$env_ipsec_mb/unpacked" yes && return

    note "unpacking Debian's intel-ipsec-mb in $env_ipsec_mb"
    rm -rf "$env_ipsec_mb"
    # The library's own package is named for its major version.
    library='?name(^libipsec-mb[0-9]+$)?architecture(amd64)'
    quietly "$env_ipsec_mb.log" env_unpack "$env_ipsec_mb" libipsec-mb-dev \
        "$library" </dev/null
    echo yes >"$env_ipsec_mb/unpacked"
}

# conda-forge has no intel-ipsec-mb. A host without Debian's builds without it.
env_add_ipsec_mb() {
    if [[ $HOSTTYPE == x86_64 ]] && type -P apt-get >/dev/null; then
        locked "$env_ipsec_mb.lock" env_install_ipsec_mb
    fi
}

cmd_env() {
    (($# == 0)) || usage_error "env takes no arguments"
    env_enter
    echo "$env_dir"
}
