# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# What a new user has: a UCX to install beside, and none of contrib/dev's settings.

# shellcheck source=test/mpi/nodes.sh
. "$(dirname "${BASH_SOURCE[0]}")/../mpi/nodes.sh"

unset UCX_PLUGIN_PATH UCX_CCBUF_ENABLE
tools=$(realpath "$(dirname "$(type -P ucx_info)")/..")

# step LOG CMD...
step() {
    "${@:2}" >"$1" 2>&1 || fail "${*:2}: $(tail -n 40 "$1")"
}

# copy_ucx PREFIX: the pinned UCX's programs find their libraries, and those
# their modules, by relative paths.
copy_ucx() {
    mkdir -p "$1"/{bin,include,lib}
    cp "$tools"/bin/ucx_{info,perftest} "$1/bin"
    cp -r "$tools"/include/uc[mpst] "$1/include"
    cp -P "$tools"/lib/libuc[mpst].so* "$1/lib"
    cp -P -n -s "$tools"/lib/*.so.* "$1/lib"
}

# list_files FOLDER
list_files() {
    find "$1" ! -type d -printf '%P\n' | sort
}

# unpack_release: leaves the release's tree in "source".
unpack_release() {
    step dist.log make -C "$CCBUF_BUILD" dist GZIP_ENV=--fast
    mkdir source
    tar --extract --file "$CCBUF_BUILD"/ccbuf-*.tar.gz --strip-components 1 -C source
    rm "$CCBUF_BUILD"/ccbuf-*.tar.gz
}

# expect_transfer UCX_PREFIX [VAR=VALUE...]
expect_transfer() {
    PATH=$1/bin:$PATH perftest coco "${@:2}" -- -t tag_bw -s 100000 -n 10 -w 1
    expect_no_ucx_complaint client.out server.out
    expect_at_least "the NIC's byte count" "$(nic_counter bytes)" 1000000
}

# has_module UCX_PREFIX [VAR=VALUE...]
has_module() {
    on_nic coco "${@:2}" "$1/bin/ucx_info" -d >info 2>&1 || fail "$(<info)"
    expect_match info 'Transport: self'
    grep -q 'Component: ccbuf' info
}

# mpirun_works UCX_PREFIX TREE: a program that is linked with a UCX brings it along, and
# Open MPI then takes that one for its own.
mpirun_works() {
    OMPI_CC=gcc step link.log mpicc -o marker "$source_dir/test/mpi/marker.c" \
        "-L$1/lib" "-Wl,-rpath,$1/lib,--no-as-needed" -lucp -luct -lucs -lucm
    runs_bare "$2" "$PWD/marker"
}
