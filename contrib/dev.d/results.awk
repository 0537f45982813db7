# SPDX-License-Identifier: BSD-3-Clause
#
# Turns the log of one job into "passed|failed|skipped JOB: CASE" lines. It is
# given the job's name, its exit status, and the gtest cases that it had to run.

function report(result, name) {
    if (tainted) {
        result = "failed"
    }
    print result, job (name == "" ? "" : ": " name)
    tainted = 0
    reported++
    failures += (result == "failed")
}

BEGIN {
    for (i = split(cases, names, " "); i > 0; i--) {
        pending[names[i]] = 1
    }
}

/simnic: violation|(ERROR|WARNING|SUMMARY): [A-Za-z]+Sanitizer|: runtime error: / {
    tainted = 1
}

cases == "" && /^ok - / {
    report("passed", substr($0, 6))
}

cases == "" && /^not ok - / {
    report("failed", substr($0, 10))
}

# A case's own output may leave this in the middle of a line.
match($0, /\[ +(OK|FAILED|SKIPPED) +\] [^ ,]+/) {
    split(substr($0, RSTART, RLENGTH), word, " ")
    if (word[4] in pending) {
        delete pending[word[4]]
        report(word[2] == "OK" ? "passed" : tolower(word[2]), word[4])
    }
}

END {
    for (name in pending) {
        report("failed", name " (did not finish)")
    }

    if (status == 77 && !reported) {
        report("skipped", "")
    } else if (tainted) {
        report("failed", "a sanitizer or the simulated NIC reported an error")
    } else if (status != 0 && (cases == "" || !failures)) {
        report("failed", status == 124 ? "timed out" : "exit status " status)
    } else if (!reported) {
        report("passed", "")
    }
}
