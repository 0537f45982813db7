# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# Runs a command against a build. It stays the caller's user, in the caller's
# directory and network.

# run_enter FLAVOUR: lets UCX find and enable the module of a finished build.
run_enter() {
    export CCBUF_BUILD=${build_root:?}/$1
    export PATH=$CCBUF_BUILD/contrib/simnic:$CCBUF_BUILD/src/tools:$PATH
    export UCX_PLUGIN_PATH=$CCBUF_BUILD/src/.libs${UCX_PLUGIN_PATH:+:$UCX_PLUGIN_PATH}
    export UCX_CCBUF_ENABLE=${UCX_CCBUF_ENABLE:-y}
    export UBSAN_OPTIONS=${UBSAN_OPTIONS:-print_stacktrace=1}
}

# run_preload FLAVOUR: prints LD_PRELOAD for programs that load that flavour.
# A sanitizer must be the first library, also in those built without it.
run_preload() {
    if [[ $1 == [at]san ]]; then
        echo "${env_dir:?}/lib/lib$1.so${LD_PRELOAD:+:$LD_PRELOAD}"
    else
        echo "${LD_PRELOAD:-}"
    fi
}

cmd_run() {
    local nic=coco flavour=release target=product

    while (($# > 0)); do
        case $1 in
        --nic=* | --flavour=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" ;;
        --nic | --flavour)
            (($# > 1)) || usage_error "$1 needs a value"
            printf -v "${1#--}" %s "$2"
            shift 2
            ;;
        --) shift && break ;;
        -*) usage_error "run has no option '$1'" ;;
        *) break ;;
        esac
    done
    [[ $nic =~ ^(coco|hardened|plain|efa|efa-coco|real)$ ]] ||
        usage_error "--nic is coco, hardened, plain, efa, efa-coco or real, not '$nic'"
    (($# > 0)) || usage_error "run needs a command"

    # The test programs are slow to build: do so only if CMD names one.
    [[ "$PWD/ $*" == *"/$flavour/test/"* ]] && target=all
    build "$flavour" "$target"
    run_enter "$flavour"
    if [[ $flavour == [at]san ]]; then
        LD_PRELOAD=$(run_preload "$flavour")
        # Shells and most tools leak at exit, so that check is the caller's choice.
        ASAN_OPTIONS=detect_leaks=0${ASAN_OPTIONS:+:$ASAN_OPTIONS}
        export LD_PRELOAD ASAN_OPTIONS
    fi
    [[ $nic == real ]] && exec -- "$@"
    exec simnic --nic "$nic" -- "$@"
}
