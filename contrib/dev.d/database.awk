# SPDX-License-Identifier: BSD-3-Clause
#
# Turns the output of "make -w --dry-run V=1" into a compilation database, with
# one entry for each source file under root, and flags added to each command.

function quote(text) {
    gsub(/[\\"]/, "\\\\&", text)
    return "\"" text "\""
}

BEGIN {
    printf "["
}

/^make.*: Entering directory / {
    split($0, part, "'")
    directory = part[2]
}

match($0, /(^| )(gcc|g\+\+) .* -MT /) {
    command = substr($0, RSTART, RLENGTH - length("-MT "))
    sub(/^ /, "", command)

    # Automake names the source in one of two ways.
    if (match($0, /echo '[^']*'`[^ ]+/)) {
        split(substr($0, RSTART, RLENGTH), part, "'`?")
        file = part[2] part[3]
    } else if (match($0, / -c -o [^ ]+ [^ ]+/)) {
        split(substr($0, RSTART, RLENGTH), part, " ")
        file = part[4]
    } else {
        next
    }

    if (index(file, root "/") == 1 && !seen[file]++) {
        printf "%s\n{\"directory\": %s, \"file\": %s, \"command\": %s}",
            count++ ? "," : "", quote(directory), quote(file),
            quote(command flags " -c " file)
    }
}

END {
    print "\n]"
}
