# SPDX-License-Identifier: BSD-3-Clause
#
# Reads 'perf script -F cpu,time,ip,sym,dso' of samples in user space, one for
# each period seconds, and prints where the time of the CPUs sender and receiver
# went, in percent. What no sample covers was spent in the kernel, or asleep.

function part(symbol, object) {
    if (object ~ /libc\.so/ && symbol ~ /^_*mem(cpy|move)/) return "copies"
    # UCP's own copies are inlined there.
    if (symbol ~ /^ucp_.*eager.*_(pack|handler)/) return "copies"
    if (object ~ /libcrypto|libsodium/) return "cipher"
    if (object ~ /libsimnic/ || symbol ~ /pthread_mutex|lll_/) return "simulator"
    if (object ~ /tag_bw|limit/ || symbol ~ /_progress$|check_status$/) return "polling"
    return "protocol"
}

{
    cpu = substr($1, 2) + 0
    if (!(cpu in first)) first[cpu] = $2 + 0
    last[cpu] = $2 + 0
    count[cpu, part($4, $NF)]++
}

function show(side, cpu,    n, parts, i, percent, rest) {
    if (last[cpu] <= first[cpu]) exit 1
    n = split("copies cipher protocol polling simulator", parts)
    rest = 100
    for (i = 1; i <= n; i++) {
        percent = 100 * count[cpu, parts[i]] * period / (last[cpu] - first[cpu])
        print side "_" parts[i], percent
        rest -= percent
    }
    print side "_kernel", (rest > 0 ? rest : 0)
}

END {
    show("sender", sender)
    show("receiver", receiver)
}
