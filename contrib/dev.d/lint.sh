# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# The formatters and linters. Each run of a tool counts as one test.

lint_dir=${root:?}/.dev/lint
lint_module=src/uct/ib/ccbuf
# Paths that the analyzer follows in a function outside src/. Its default, 225000,
# would add minutes to CI.
lint_test_nodes=30000
lint_ruff=(ruff --config config/ruff.toml)

# Prints the project's files, also in a tree that git does not know.
lint_all_files() {
    git ls-files --cached --others --exclude-standard 2>/dev/null ||
        find . \( -name .dev -o -name autom4te.cache -o -path ./config/aux \
            -o -path ./configure \) -prune -o -type f -printf '%P\n'
}

# As build_header, for clang
lint_precompile() {
    local flags

    read -ra flags <<<"$(clang_flags)"
    clang++-21 "${flags[@]}" -std=gnu++17 -D_GNU_SOURCE -Og -fpch-instantiate-templates \
        -x c++-header -c "${build_root:?}/release/precompiled/gtest_headers.h" \
        -o "$lint_dir/gtest.pch"
}

# The release build has recorded gcc's command for each file.
lint_tidy() {
    local config=.clang-tidy flags

    read -ra flags <<<"$(clang_flags) -Wno-error"
    if [[ $1 == *.cc ]]; then
        config=config/clang-tidy-gtest.yaml
        flags+=(-include-pch "$lint_dir/gtest.pch")
    elif [[ $1 != src/* ]]; then
        flags+=(-Xclang -analyzer-config -Xclang "max-nodes=$lint_test_nodes")
    fi
    clang-tidy --quiet -p "${build_root:?}/release" --config-file "$config" \
        "${flags[@]/#/--extra-arg=}" "$1"
}

# lint_one TOOL FILE...
lint_one() {
    local output

    if output=$(
        case $1 in
        clang-format) clang-format --dry-run --Werror "$2" ;;
        clang-tidy) lint_tidy "$2" ;;
        layers) python3 contrib/dev.d/layers.py "$2" ;;
        mypy) mypy --strict --scripts-are-modules --cache-dir "$lint_dir/mypy" "${@:2}" ;;
        ruff) "${lint_ruff[@]}" check --no-cache "$2" ;;
        ruff-format) "${lint_ruff[@]}" format --no-cache --diff "$2" ;;
        shellcheck) shellcheck --external-sources "$2" ;;
        esac 2>&1
    ); then
        echo "passed $1: ${*:2}" >>"$lint_dir/results"
    else
        echo "$output"
        echo "failed $1: ${*:2}" >>"$lint_dir/results"
    fi
}

cmd_lint() {
    local fix=no files=() code=() units=() scripts=() python=() file

    [[ ${1:-} == --fix ]] && fix=yes && shift
    for file; do
        [[ -f $file ]] || usage_error "'$file' is not a file"
        files+=("$(realpath --relative-to "$root" "$file")")
    done
    env_enter
    cd "$root" || exit
    (($# > 0)) || mapfile -t files < <(lint_all_files)

    for file in "${files[@]}"; do
        [[ -f $file ]] || continue
        case $file in
        *.c | *.cc) code+=("$file") units+=("$file") ;;
        *.h | *.inl) code+=("$file") ;;
        *.sh) scripts+=("$file") ;;
        *.py) python+=("$file") ;;
        *)
            head -n 1 "$file" | grep -aq '^#!.*sh$' && scripts+=("$file")
            head -n 1 "$file" | grep -aq '^#!.*python3$' && python+=("$file")
            ;;
        esac
    done

    if [[ $fix == yes ]]; then
        ((${#code[@]} == 0)) || clang-format -i "${code[@]}"
        ((${#python[@]} == 0)) || "${lint_ruff[@]}" format --no-cache --quiet "${python[@]}"
        return
    fi

    lock_until_exit "$lint_dir.lock"
    mkdir -p "$lint_dir"
    : >"$lint_dir/results"
    if [[ " ${units[*]}" == *' test/'* ]]; then
        build release all
    elif ((${#units[@]} > 0)); then
        build release product
    fi
    [[ "${units[*]} " != *'.cc '* ]] || lint_precompile
    for file in "${units[@]}"; do
        in_parallel lint_one clang-tidy "$file"
    done
    for file in "${code[@]}"; do
        in_parallel lint_one clang-format "$file"
    done
    for file in "${scripts[@]}"; do
        in_parallel lint_one shellcheck "$file"
    done
    for file in "${python[@]}"; do
        in_parallel lint_one ruff "$file"
        in_parallel lint_one ruff-format "$file"
    done
    ((${#python[@]} == 0)) || in_parallel lint_one mypy "${python[@]}"
    [[ " ${code[*]}" == *" $lint_module/"* ]] && in_parallel lint_one layers "$lint_module"
    wait
    summarize "$lint_dir/results"
}
