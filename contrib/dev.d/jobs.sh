# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# Locks, stamps, parallel jobs, and results files, whose lines start with
# "passed", "failed" or "skipped".

# locked FILE CMD...: runs CMD alone among the users of FILE, and keeps it away
# from the caller's stdin and stdout.
locked() {
    mkdir -p "$(dirname "$1")"
    (
        flock 9
        "${@:2}" 9>&-
    ) 9>"$1" </dev/null >&2
}

lock_until_exit() {
    mkdir -p "$(dirname "$1")"
    exec 8>"$1"
    flock 8
}

# stamp_is FILE TEXT
stamp_is() {
    [[ -f $1 && $(<"$1") == "$2" ]]
}

# quietly LOG CMD...: shows CMD's output only if it fails.
quietly() {
    "${@:2}" >"$1" 2>&1 || {
        tail -n 100 "$1"
        die "'$2' failed; all its output is in $1"
    }
}

# in_parallel CMD...: starts CMD in the background once a core is free.
in_parallel() {
    while (($(jobs -pr | wc -l) >= $(nproc))); do
        wait -n || true
    done
    "$@" 8>&- &
}

# totals RESULTS...
totals() {
    awk '{ n[$1]++ } END {
        printf "%d passed, %d failed", n["passed"], n["failed"]
        print n["skipped"] ? ", " n["skipped"] " skipped" : ""
    }' "$@"
}

# summarize RESULTS...: lists the failures and the totals, and fails if any did.
summarize() {
    local status=0

    grep -h ^failed "$@" && status=1
    totals "$@"
    return "$status"
}
