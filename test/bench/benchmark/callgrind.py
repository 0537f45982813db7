# SPDX-License-Identifier: BSD-3-Clause
"""Runs callgrind, and reads its dumps."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from .machine import Command, MeasurementError

BASE_COMMAND: Command = (
    "valgrind",
    "--quiet",
    "--tool=callgrind",
    "--fair-sched=yes",
    "--instr-atstart=no",
    "--toggle-collect=counted_*",
    "--collect-systime=yes",
    "--compress-strings=no",
)

# This one counts only what happens within functions named counted_*.
# The simulated NIC runs on a thread of its own, which never enters those functions.
# When a time slice ends, callgrind charges the system call that the next thread
# returns from to the function that was interrupted, so a slice outlasts the program.
# Names carry their callers, which keeps calls from elsewhere apart.
COMMAND: Command = (
    *BASE_COMMAND,
    "--scheduling-quantum=1000000000",
    "--collect-atstart=no",
    "--separate-callers=16",
)

ALLOCATOR = re.compile(
    r"(malloc|calloc|realloc|reallocarray|memalign|posix_memalign|aligned_alloc"
    r"|valloc|pvalloc)($|[@'])"
)
# It enters the kernel only because valgrind hides the vDSO.
CLOCK = re.compile(r"clock_gettime")


@dataclass(frozen=True)
class Call:
    """The calls from one place, with all that happened within them."""

    caller: str
    caller_library: str
    callee: str
    library: str
    count: int
    instructions: int
    system_calls: int

    def enters(self, family: re.Pattern[str]) -> bool:
        """Whether it was collected, and goes to such a function from outside."""
        return bool(
            self.instructions
            and family.match(self.callee)
            and not family.match(self.caller)
        )


@dataclass(frozen=True)
class Profile:
    instructions: int
    functions: set[str]
    calls: list[Call]

    @classmethod
    def read(cls, dump: Path) -> "Profile":
        events: list[str] = []
        names: dict[str, str] = {}
        functions, calls, instructions = set(), [], 0

        lines = iter(dump.read_text().splitlines())
        for line in lines:
            key, _, value = line.partition("=")
            if line.startswith("events:"):
                events = line.split()[1:]
            elif line.startswith("totals:"):
                instructions = int(line.split()[1])
            elif key in ("ob", "fn", "cob", "cfn"):
                names[key] = value
                functions.add(names.get("fn", ""))
            elif key == "calls":
                # The next line has a position and then the calls' inclusive cost,
                # without its last zeros.
                numbers = map(int, next(lines).split()[1:])
                cost = Counter(dict(zip(events, numbers, strict=False)))
                caller = names["fn"], names["ob"]
                callee = names["cfn"], names.pop("cob", names["ob"])
                count = int(value.split()[0])
                calls.append(
                    Call(*caller, *callee, count, cost["Ir"], cost["sysCount"])
                )

        if "sysCount" not in events:
            raise MeasurementError(f"{dump} is no dump of callgrind's")
        return cls(instructions, functions, calls)


def count_events(dump: Path, repeats: int) -> dict[str, float]:
    """Returns the instructions, system calls and allocations of one repeat."""
    total: Counter[str] = Counter()
    for call in Profile.read(dump).calls:
        # The totals would not do for system calls, which callgrind adds up even where
        # it collects nothing else.
        if call.callee.startswith("counted_"):
            total["instructions"] += call.instructions
            total["system_calls"] += call.system_calls
        elif call.enters(ALLOCATOR):
            total["allocations"] += call.count
        elif call.enters(CLOCK):
            total["clock_reads"] += call.system_calls

    if total["instructions"] == 0:
        raise MeasurementError("callgrind counted nothing")
    return {
        "instructions": round(total["instructions"] / repeats),
        "system_calls": (total["system_calls"] - total["clock_reads"]) / repeats,
        "clock_reads": total["clock_reads"] / repeats,
        "allocations": total["allocations"] / repeats,
    }
