# SPDX-License-Identifier: BSD-3-Clause
#
# Reads the files samples (series, key, round, value) and rows, and prints the
# table. It writes every figure to the file that data names, and every row to
# the one that results names.
#
# A row is: table, kind, label, ours, the peer's label, the peer, target. Ours is
# SERIES/KEY. The peer may be a sum, A+B, or the better of several, A|B. The kind
# says what the target bounds:
#
#   value   our median
#   ratio   our median over the peer's
#   fall    the worst ratio of a size's double to that size, over the limit's
#           ratio where that is below 1; here both are series without a key

BEGIN {
    FS = OFS = "\t"
    format = "%-51s %-23s %-31s %7s  %-8s %s\n"
    print "series", "key", "median", "min", "max", "samples" >data
    print "table", "measure", "ours", "peer", "peer's", "result", "target",
        "holds" >results
    printf "\n" format, "Measure", "Ours", "Peer or limit", "Ratio", "Target", "Holds"
}

function number(x) {
    if (x == "") return "-"
    return sprintf(x >= 100 || x == int(x) ? "%.0f" : x >= 1 && x < 2 ? "%.4g" : "%.3g", x)
}

function summarize(    i, id, n, parts, list, j) {
    for (i = 1; i <= ids; i++) {
        id = order[i]
        n = count[id]
        median[id] = (sorted[id, int((n + 1) / 2)] + sorted[id, int(n / 2) + 1]) / 2
        low[id] = sorted[id, 1]
        high[id] = sorted[id, n]
        split(id, parts, "/")
        print parts[1], parts[2], median[id], low[id], high[id], samples[id] >data
    }
    is_summarized = 1
}

# Returns the median of an expression, or "", and leaves its range in range.
function evaluate(expression,    terms, n, i, id, best, sum, from, to) {
    range = ""
    n = split(expression, terms, /[|+]/)
    for (i = 1; i <= n; i++) {
        id = terms[i]
        if (!(id in median)) return ""
        if (expression ~ /\|/) {
            if (i > 1 && median[id] <= sum) continue
            sum = from = to = 0
        }
        sum += median[id]
        from += low[id]
        to += high[id]
    }
    if (from != to) range = " (" number(from) "-" number(to) ")"
    return n ? sum : ""
}

function at_size(series, size) {
    gsub(/\||$/, "/" size "&", series)
    return evaluate(series)
}

function size_name(size) {
    return size >= 2 ^ 20 ? size / 2 ^ 20 " MiB" : size / 2 ^ 10 " KiB"
}

# Sets ours, peer and result for the worst step, and returns where that is.
function worst_fall(series, limit,    size, step, limit_step, net, where) {
    ours = peer = result = ""
    for (size = 1024; at_size(series, 2 * size) && at_size(limit, 2 * size); size *= 2) {
        step = at_size(series, 2 * size) / at_size(series, size)
        limit_step = at_size(limit, 2 * size) / at_size(limit, size)
        net = limit_step < 1 ? step / limit_step : step
        if (result == "" || net < result) {
            ours = step
            peer = limit_step
            result = net
            where = ", " size_name(size) " to " size_name(2 * size)
        }
    }
    return where
}

FILENAME == ARGV[1] {
    id = $1 "/" $2
    if (!(id in count)) order[++ids] = id
    samples[id] = samples[id] (count[id] ? "," : "") $4
    for (i = ++count[id]; i > 1 && sorted[id, i - 1] > $4 + 0; i--)
        sorted[id, i] = sorted[id, i - 1]
    sorted[id, i] = $4 + 0
    next
}

{
    if (!is_summarized) summarize()
    label = $3
    our_range = peer_range = ""
    if ($2 == "fall") {
        label = label worst_fall($4, $6)
    } else {
        ours = evaluate($4)
        our_range = range
        peer = evaluate($6)
        peer_range = range
        if ($2 == "value") result = ours
        else if (ours == "" || peer == "") result = ""
        else result = peer ? ours / peer : ""
    }

    split($7, target, " ")
    if (result == "") holds = "not measured"
    else if ($7 == "") holds = ""
    else if (target[1] == "<=") holds = result <= target[2] + 0 ? "yes" : "NO"
    else holds = result >= target[2] + 0 ? "yes" : "NO"
    verdicts[holds]++

    shown = result == "" || $2 == "value" ? "" : sprintf("%.3f", result)
    printf format, label, number(ours) our_range,
        $5 == "" ? "" : $5 " " number(peer) peer_range, shown, $7, holds
    print $1, label, ours, $5, peer, result, $7, holds >results
}

END {
    printf "\nTargets: %d held, %d missed. Rows not measured: %d.\n", verdicts["yes"],
        verdicts["NO"], verdicts["not measured"]
}
