# SPDX-License-Identifier: BSD-3-Clause
"""Tells from perf's samples of user space where a CPU's time went."""

import re
from collections import Counter
from collections.abc import Iterable

from .machine import Command, MeasurementError

PERIOD_NSEC = 200_000
RECORD: Command = (
    "perf",
    "record",
    "--quiet",
    "--output=perf.data",
    "--no-buildid",
    "--no-buildid-cache",
    "--event=cpu-clock:u",
    f"--count={PERIOD_NSEC}",
    "--sample-cpu",
    "--",
)
LIST_SAMPLES: Command = (
    "perf",
    "script",
    "--input=perf.data",
    "--fields=cpu,time,ip,sym,dso",
)

SAMPLED_PARTS = ("copies", "cipher", "protocol", "polling", "simulator")
PARTS = (*SAMPLED_PARTS, "kernel")


def part_of(symbol: str, library: str) -> str:
    if "libc.so" in library and re.match(r"_*mem(cpy|move)", symbol):
        return "copies"
    # UCP's own copies are inlined there.
    if re.match(r"ucp_.*eager.*_(pack|handler)", symbol):
        return "copies"
    if re.search(r"libcrypto|libsodium", library):
        return "cipher"
    if "libsimnic" in library or re.search(r"pthread_mutex|lll_", symbol):
        return "simulator"
    if "tag_bw" in library or symbol.endswith(("_progress", "check_status")):
        return "polling"
    return "protocol"


def shares(samples: Iterable[str], cpu: int) -> dict[str, float]:
    """Returns each part's percentage of a CPU's time.

    What no sample covers was spent in the kernel, or asleep.
    """
    times: list[float] = []
    counts: Counter[str] = Counter()
    for line in samples:
        where, time, _, symbol, *_, library = line.split()
        if int(where.strip("[]")) == cpu:
            times.append(float(time.rstrip(":")))
            counts[part_of(symbol, library)] += 1

    if len(times) < 2:
        raise MeasurementError(f"perf took no samples on CPU {cpu}")
    percent_each = 100 * PERIOD_NSEC * 1e-9 / (times[-1] - times[0])
    result = {part: counts[part] * percent_each for part in SAMPLED_PARTS}
    return {**result, "kernel": max(0, 100 - sum(result.values()))}
