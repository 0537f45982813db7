# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# Out-of-tree builds, one folder for each flavour.

build_root=${root:?}/.dev/build

# Prints the paths that the pinned gcc has built in, as clang's options.
clang_flags() {
    echo "-isystem ${env_dir:?}/include --sysroot=$(gcc -print-sysroot)" \
        "--gcc-install-dir=$(dirname "$(gcc -print-libgcc-file-name)")" \
        "--target=$(gcc -dumpmachine)"
}

# Prints configure's arguments for a flavour, one a line.
build_options() {
    # Only gtest cases are C++, and they take longer to optimize than to run.
    local flags cxx_flags='-Og -g1' compiler=gcc
    local ipsec_mb=${env_ipsec_mb:?}/usr
    local libraries=$ipsec_mb/lib/x86_64-linux-gnu

    case $1 in
    release) flags='-O2 -g' ;;
    debug) flags='-O0 -g' cxx_flags=$flags && echo --enable-assertions ;;
    asan) flags='-O1 -g1' && echo --enable-sanitizer=address,undefined ;;
    tsan) flags='-O1 -g1' cxx_flags='-O0 -g1' && echo --enable-sanitizer=thread ;;
    fuzz)
        flags='-O1 -gline-tables-only -fsanitize=fuzzer-no-link'
        # Unlike gcc, clang warns of the {NULL} that ends a table.
        flags+=' -Wno-missing-field-initializers'
        # UCX's ucs_offsetof() goes through NULL; ASan still sees a real access.
        flags+=' -fno-sanitize=null,object-size'
        compiler="clang-21 $(clang_flags)"
        echo --enable-sanitizer=address,undefined
        echo "LIBS=-L${env_dir:?}/lib -Wl,-rpath,$env_dir/lib"
        ;;
    arm) arm_build_options && return ;;
    *) usage_error "unknown flavour '$1'" ;;
    esac
    printf '%s\n' "--with-ucx=${env_dir:?}" --enable-tests --enable-werror \
        --with-mlx5dv --with-efa --with-gtest --with-openmpi --with-valgrind \
        "CC=$compiler" CXX=g++ \
        "CFLAGS=$flags" "CXXFLAGS=$cxx_flags"
    if [[ -d $libraries ]]; then
        printf '%s\n' --with-ipsec-mb "CPPFLAGS=-isystem $ipsec_mb/include" \
            "LDFLAGS=-L$libraries -Wl,-rpath,$libraries"
    else
        printf '%s\n' CPPFLAGS= LDFLAGS=
    fi
}

# build_header FOLDER: precompiles what most gtest files include, which takes a
# third of their time. Prints the CXXFLAGS that use it.
build_header() {
    local header=$1/precompiled/gtest_headers.h own flags

    own=$(sed -n 's/^CXXFLAGS = //p' "$1/Makefile")
    read -ra flags <<<"$(sed -n 's/^BASE_CXXFLAGS = //p' "$1/Makefile") $own"
    if [[ ! -f $header.gch ]]; then
        mkdir -p "${header%/*}"
        printf '#include <%s>\n' gtest/gtest.h atomic deque functional optional \
            thread >"$header"
        g++ "${flags[@]}" -x c++-header -c "$header" -o "$header.gch"
    fi
    # Given the header's path, clang-tidy would try to read gcc's file.
    echo "$own -I${header%/*} -include ${header##*/}"
}

build_locked() {
    local flavour=$1 dir=$build_root/$1 inputs recipe options
    local make=(make -C "$dir" --no-print-directory -j "$(nproc)")

    # The caller's make or simulated fabric has nothing to do with this build.
    unset MAKEFLAGS MAKELEVEL LD_PRELOAD

    # make's own rules would regenerate configure too, but they install no
    # missing helper script, and leave a broken tree behind when they fail.
    inputs=$(cat "$root/configure.ac" "$root"/config/m4/ccbuf_*.m4 | cksum)
    if ! stamp_is "$build_root/inputs" "$inputs" || [[ ! -x $root/configure ]]; then
        rm -rf "$build_root"
        mkdir -p "$build_root"
        quietly "$build_root/autogen.log" "$root/autogen.sh"
        echo "$inputs" >"$build_root/inputs"
    fi

    mapfile -t options < <(build_options "$flavour")
    recipe=$(printf '%s\n' "$root" "${options[@]}" && env_packages)
    if ! stamp_is "$dir/recipe" "$recipe"; then
        note "configuring and building $flavour"
        rm -rf "$dir"
        mkdir -p "$dir"
        cd "$dir" || exit
        quietly "$dir/configure.log" "$root/configure" "${options[@]}"
        echo "$recipe" >recipe
    fi

    if [[ $flavour =~ ^(release|asan|tsan)$ ]]; then
        make+=("CXXFLAGS=$(build_header "$dir")")
    fi
    # clang-tidy reads how this flavour compiled each file. Without its wrappers
    # bear would also watch each of the many commands that libtool runs.
    if [[ $flavour == release ]]; then
        make=(bear --force-wrapper --config "$root/config/bear.json" --append
            --output "$dir/compile_commands.json" -- "${make[@]}")
    fi
    quietly "$dir/make.log" "${make[@]}" "${@:2}"
}

# build FLAVOUR MAKE_ARGUMENT...: brings a flavour up to date.
build() {
    env_enter
    build_options "$1" >/dev/null
    env_add_ipsec_mb
    # One lock for all flavours, since they share the generated Makefile.in.
    locked "$build_root.lock" build_locked "$@"
}

cmd_build() {
    local flavour

    for flavour in "${@:-release}"; do
        build "$flavour" all
    done
}
