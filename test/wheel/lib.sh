# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# A Python environment with a UCX inside a wheel, and ccbuf installed elsewhere.

# shellcheck source=test/install/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../install/lib.sh"

patchelf=${CCBUF_PATCHELF:-patchelf}
if ! type -P "$patchelf" >/dev/null || [[ ! -f $tools/lib/libucp.so.0 ]]; then
    echo "skipped: it needs patchelf and the pinned UCX"
    exit 77
fi

unset UCX_CCBUF_SEAL

# A UCX that is loaded twice by mistake allocates without end.
ulimit -v $((4 << 20))

# make_wheel FOLDER HASH: as NIXL's build leaves it. auditwheel renames the
# libraries, rdma-core's among them, and the modules keep only their longest name.
make_wheel() {
    local file name renames=()

    mkdir -p "$1/ucx"
    for name in libuc{m,p,s,t}.so.0 lib{ibverbs,mlx5}.so.1 libnl{,-route}-3.so.200; do
        file=$(basename "$(realpath "$tools/lib/$name")")
        file=${file/.so/-$2.so}
        cp "$tools/lib/$name" "$1/$file"
        "$patchelf" --set-soname "$file" "$1/$file"
        renames+=(--replace-needed "$name" "$file")
    done
    cp "$tools"/lib/ucx/libuct_{cma,ib,ib_mlx5}.so.0.0.0 "$1/ucx"
    for file in "$1"/*.so.* "$1"/ucx/*; do
        "$patchelf" "${renames[@]}" --replace-needed libuct_ib.so{.0,.0.0.0} "$file"
        # shellcheck disable=SC2016
        "$patchelf" --set-rpath '$ORIGIN:$ORIGIN/..' "$file"
    done
}

# install_ccbuf FOLDER: sets module_dir.
install_ccbuf() {
    step install.log make -C "$CCBUF_BUILD/src" install "DESTDIR=$1"
    step install.log make -C "$CCBUF_BUILD/src/tools" install "DESTDIR=$1"
    # shellcheck disable=SC2034
    module_dir=$(find "$1" -type d -name ucx)
}
