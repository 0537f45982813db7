# SPDX-License-Identifier: BSD-3-Clause
#
# Reads a callgrind profile with uncompressed names, and prints what happened
# within the functions named counted_*, divided by the variable count. Names
# carry their callers, which keeps calls from elsewhere apart.

BEGIN {
    allocator = "^(malloc|calloc|realloc|reallocarray|memalign|posix_memalign|" \
        "aligned_alloc|valloc|pvalloc)($|[@'])"
}

# A cost line is a position, and then these events.
$1 == "events:" { for (i = 2; i <= NF; i++) column[$i] = i }
/^fn=/ { caller = substr($0, 4) }
/^cfn=/ { callee = substr($0, 5) }

# The line after this one has the calls' inclusive cost. The totals would not do
# for system calls, which callgrind adds up even where it collects nothing else.
/^calls=/ {
    calls = substr($1, 7)
    getline
    if (callee ~ /^counted_/) {
        instructions += $column["Ir"]
        system_calls += $column["sysCount"]
    } else if ($column["Ir"] == 0) {
        next
    } else if (callee ~ allocator && caller !~ allocator) {
        allocations += calls
    } else if (callee ~ /^clock_gettime/ && caller !~ /^clock_gettime/) {
        # It enters the kernel only because valgrind hides the vDSO.
        clock_reads += $column["sysCount"]
    }
}

END {
    if (!instructions || !("sysCount" in column)) exit 1
    printf "instructions %.0f\n", instructions / count
    print "system_calls", (system_calls - clock_reads) / count
    print "clock_reads", clock_reads / count
    print "allocations", allocations / count
}
