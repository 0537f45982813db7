# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# Runs test/bench/bench, and draws its plots.

# bench_plot FOLDER NIC: gnuplot is large and nothing else needs it, so it has
# an environment of its own.
bench_plot() {
    local tools=${env_dir:?}-plot

    grep -Eq '^(sweep|cost)\.' "$1/data.tsv" || return 0
    if [[ ! -x $tools/bin/gnuplot ]]; then
        note "installing gnuplot in $tools"
        locked "$tools.lock" conda_install "$tools" gnuplot ||
            die "could not install gnuplot; the figures are in $1"
    fi
    (cd "$1" && "$tools/bin/gnuplot" -e "nic = '$2'" "${root:?}/test/bench/plots.gp")
}

cmd_bench() {
    local out=$root/.dev/bench nic='the simulated NIC' arguments=() status=0

    while (($# > 0)); do
        case $1 in
        --*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" ;;
        --out)
            (($# > 1)) || usage_error "--out needs a value"
            out=$(realpath -m "$2")
            shift 2
            ;;
        *) arguments+=("$1") && shift ;;
        esac
    done

    build release product TEST_DIRS='test/common test/bench'
    sandbox_init
    if [[ " ${arguments[*]} " == *' --nic real '* ]]; then
        # RoCE needs the host's interfaces. Only tcp listens, and only on lo.
        # shellcheck disable=SC2034
        sandbox_prefix=() nic='a real NIC'
    fi

    # The last run's figures must not pass for this one's.
    rm -f "$out"/{data.tsv,rows.tsv,table.txt,bandwidth.svg,host-cost.svg}
    sandbox release "$root/test/bench/bench" --out "$out" "${arguments[@]}" ||
        status=$?
    if [[ -f $out/data.tsv ]]; then
        bench_plot "$out" "$nic"
        note "the results are in $out"
    fi
    return "$status"
}
