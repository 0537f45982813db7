# SPDX-License-Identifier: BSD-3-Clause
"""Counts what happens within a program's functions named counted_*."""

import re
from collections import Counter
from collections.abc import Iterable

from .machine import Command, MeasurementError

# The simulated NIC runs on a thread of its own, which never enters those functions.
# When a time slice ends, callgrind charges the system call that the next thread
# returns from to the function that was interrupted, so a slice outlasts the program.
# Names carry their callers, which keeps calls from elsewhere apart.
COMMAND: Command = (
    "valgrind",
    "--quiet",
    "--tool=callgrind",
    "--fair-sched=yes",
    "--scheduling-quantum=1000000000",
    "--instr-atstart=no",
    "--collect-atstart=no",
    "--toggle-collect=counted_*",
    "--collect-systime=yes",
    "--compress-strings=no",
    "--separate-callers=16",
)

ALLOCATOR = re.compile(
    r"(malloc|calloc|realloc|reallocarray|memalign|posix_memalign|aligned_alloc"
    r"|valloc|pvalloc)($|[@'])"
)
CLOCK = re.compile(r"clock_gettime")


def count_events(profile: Iterable[str], repeats: int) -> dict[str, float]:
    """Returns the instructions, system calls and allocations of one repeat."""
    total: Counter[str] = Counter()
    events: list[str] = []
    caller = callee = ""

    lines = iter(profile)
    for line in lines:
        if line.startswith("events:"):
            events = line.split()[1:]
        elif line.startswith("fn="):
            caller = line.removeprefix("fn=")
        elif line.startswith("cfn="):
            callee = line.removeprefix("cfn=")
        elif line.startswith("calls="):
            # The next line has a position and then the calls' inclusive cost, without
            # its last zeros. The totals would not do for system calls, which callgrind
            # adds up even where it collects nothing else.
            numbers = map(int, next(lines).split()[1:])
            cost = Counter(dict(zip(events, numbers, strict=False)))
            if callee.startswith("counted_"):
                total["instructions"] += cost["Ir"]
                total["system_calls"] += cost["sysCount"]
            elif cost["Ir"] == 0:
                continue
            elif ALLOCATOR.match(callee) and not ALLOCATOR.match(caller):
                total["allocations"] += int(line.removeprefix("calls=").split()[0])
            elif CLOCK.match(callee) and not CLOCK.match(caller):
                # It enters the kernel only because valgrind hides the vDSO.
                total["clock_reads"] += cost["sysCount"]

    if total["instructions"] == 0 or "sysCount" not in events:
        raise MeasurementError("callgrind counted nothing")
    return {
        "instructions": round(total["instructions"] / repeats),
        "system_calls": (total["system_calls"] - total["clock_reads"]) / repeats,
        "clock_reads": total["clock_reads"] / repeats,
        "allocations": total["allocations"] / repeats,
    }
