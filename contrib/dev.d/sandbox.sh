# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# Where the tests, the demo and the benchmark run: in an empty folder, without
# the caller's settings, and with no network but loopback.

sandbox_forget_settings() {
    local name

    for name in $(compgen -e); do
        case $name in
        UCX_* | OMPI_* | PRTE_* | PMIX_* | SIMNIC_* | GTEST_*) unset "$name" ;;
        esac
    done
}

# Call after building test/common in the release flavour.
sandbox_init() {
    local reason

    sandbox_forget_settings
    sandbox_prefix=("${build_root:?}/release/test/common/isolate")
    if ! reason=$("${sandbox_prefix[@]}" true 2>&1); then
        sandbox_prefix=()
        note "$reason. All traffic stays on loopback, but ucx_perftest's" \
            "server and mpirun listen on every address while they run."
    fi
}

# sandbox FLAVOUR CMD...: runs CMD against a build, and removes what it leaves.
sandbox() (
    # Not in the build tree: MPI puts sockets here, and their paths are short.
    scratch=$(mktemp -d -t ccbuf.XXXXXX)
    trap 'rm -rf "$scratch"' EXIT
    cd "$scratch" || exit
    run_enter "$1"
    TMPDIR=$scratch "${sandbox_prefix[@]}" "${@:2}"
)
