# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# clang-format, clang-tidy and shellcheck. Each file counts once for each tool.

lint_dir=${root:?}/.dev/lint

# Prints the project's files, also in a tree that git does not know.
lint_all_files() {
    git ls-files --cached --others --exclude-standard 2>/dev/null ||
        find . \( -name .dev -o -name autom4te.cache -o -path ./config/aux \
            -o -path ./configure \) -prune -o -type f -printf '%P\n'
}

# Writes clang-tidy's compile_commands.json from what make would run if every
# source had changed, so that the flags are stated only in the Makefiles.
lint_write_database() {
    local build=${build_root:?}/release changed folder flags

    flags="$(clang_flags) -Wno-error"

    mapfile -t changed < <(lint_all_files |
        sed -n -E "s#.*\.cc?\$#--what-if=$root/&#p")
    find "$build" -mindepth 2 -name Makefile -printf '%h\n' |
        while read -r folder; do
            make -C "$folder" -w --dry-run V=1 "${changed[@]}" all-am
        done | awk -v root="$root" -v flags="$flags" \
        -f "$root/contrib/dev.d/database.awk" >"$lint_dir/compile_commands.json"
}

# lint_one TOOL FILE
lint_one() {
    local output config=.clang-tidy

    [[ $2 == *.cc ]] && config=config/clang-tidy-gtest.yaml
    if output=$(
        case $1 in
        clang-format) clang-format --dry-run --Werror "$2" ;;
        clang-tidy) clang-tidy --quiet -p "$lint_dir" --config-file "$config" "$2" ;;
        shellcheck) shellcheck --external-sources "$2" ;;
        esac 2>&1
    ); then
        echo "passed $1: $2" >>"$lint_dir/results"
    else
        echo "$output"
        echo "failed $1: $2" >>"$lint_dir/results"
    fi
}

cmd_lint() {
    local fix=no files=() code=() units=() scripts=() file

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
        *) head -n 1 "$file" | grep -aq '^#!.*sh$' && scripts+=("$file") ;;
        esac
    done

    if [[ $fix == yes ]]; then
        ((${#code[@]} == 0)) || clang-format -i "${code[@]}"
        return
    fi

    lock_until_exit "$lint_dir.lock"
    mkdir -p "$lint_dir"
    : >"$lint_dir/results"
    if ((${#units[@]} > 0)); then
        build release product
        lint_write_database
    fi
    for file in "${units[@]}"; do
        in_parallel lint_one clang-tidy "$file"
    done
    for file in "${code[@]}"; do
        in_parallel lint_one clang-format "$file"
    done
    for file in "${scripts[@]}"; do
        in_parallel lint_one shellcheck "$file"
    done
    wait
    summarize "$lint_dir/results"
}
