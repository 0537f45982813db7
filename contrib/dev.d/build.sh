# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# Out-of-tree builds, one folder for each flavour.

build_root=${root:?}/.dev/build

# Prints configure's arguments for a flavour, one a line.
build_options() {
    local flags

    case $1 in
    release) flags='-O2 -g' ;;
    debug) flags='-O0 -g' ;;
    asan) flags='-O1 -g' && echo --enable-sanitizer=address,undefined ;;
    *) usage_error "unknown flavour '$1'" ;;
    esac
    printf '%s\n' "--with-ucx=${env_dir:?}" --enable-werror --with-mlx5dv \
        --with-gtest --with-openmpi --with-valgrind CC=gcc CXX=g++ \
        "CFLAGS=$flags" "CXXFLAGS=$flags" CPPFLAGS= LDFLAGS=
}

# quietly LOG CMD...: shows CMD's output only if it fails.
quietly() {
    "${@:2}" >"$1" 2>&1 || {
        tail -n 100 "$1"
        die "'$2' failed; all its output is in $1"
    }
}

build_locked() {
    local flavour=$1 target=$2 dir=$build_root/$1 recipe options

    # The caller's make or simulated fabric has nothing to do with this build.
    unset MAKEFLAGS MAKELEVEL LD_PRELOAD

    mapfile -t options < <(build_options "$flavour")
    recipe=$(printf '%s\n' "$root" "${options[@]}" && env_packages)
    if [[ ! -f $dir/recipe || $(<"$dir/recipe") != "$recipe" ||
        ! -x $root/configure ]]; then
        note "configuring and building $flavour"
        rm -rf "$dir"
        mkdir -p "$dir"
        cd "$dir" || exit
        [[ -x $root/configure && -f $root/config/aux/ltmain.sh ]] ||
            quietly "$dir/autogen.log" "$root/autogen.sh"
        quietly "$dir/configure.log" "$root/configure" "${options[@]}"
        echo "$recipe" >recipe
    fi
    quietly "$dir/make.log" make -C "$dir" --no-print-directory -j "$(nproc)" \
        "$target"
}

# build FLAVOUR all|product: brings a flavour up to date.
build() {
    build_options "$1" >/dev/null
    env_enter
    # One lock for all flavours, since they share the generated Makefile.in.
    locked "$build_root.lock" build_locked "$@"
}

cmd_build() {
    local flavour

    for flavour in "${@:-release}"; do
        build "$flavour" all
    done
}
