# SPDX-License-Identifier: BSD-3-Clause
"""Tells from perf's call chains how much of a stream's work can use several cores."""

import re
from collections import Counter

from .machine import Command, MeasurementError

RECORD: Command = (
    "perf",
    "record",
    "--quiet",
    "--output=perf.data",
    "--no-buildid",
    "--no-buildid-cache",
    "--event=cpu-clock",
    "--count=400000",
    "--call-graph=dwarf,16384",
    "--mmap-pages=16M",
    "--",
)
LIST_SAMPLES: Command = (
    "perf",
    "script",
    "--input=perf.data",
    "--no-inline",
    "--fields=comm,tid,ip,sym,dso",
)

PROGRESS_THREAD = "ccbuf"
POOL_THREAD = re.compile(r"ccbuf.+")
LIBRARY_CALL = re.compile(r"uc[pt]_(?!stream$)")


def is_in_job(chain: list[str]) -> bool:
    return any(symbol.startswith("uct_ccbuf_copy_job_") for symbol in chain)


def part_of(thread: str, chain: list[str]) -> str | None:
    """Returns None for the simulator, the harness, and a thread that waits for jobs."""
    is_job = is_in_job(chain)
    if POOL_THREAD.fullmatch(thread):
        return "parallel" if is_job else None
    if is_job:
        # Whoever helps the pool has given the lock up.
        return "parallel" if "uct_ccbuf_copy_queue_help" in chain else "locked_copies"
    if "uct_ccbuf_progress_copy" in chain and any("sched_yield" in s for s in chain):
        return None
    in_library = "stream_pass" in chain and any(map(LIBRARY_CALL.match, chain))
    if thread == PROGRESS_THREAD or in_library:
        return "protocol"
    return None


def shares(script: str) -> dict[str, float]:
    """Returns each part's percentage of both sides' work while the stream ran."""
    samples = []
    last_job: dict[str, list[str]] = {}
    for sample in filter(str.strip, script.split("\n\n")):
        header, *frames = sample.strip().splitlines()
        thread, tid = header.rsplit(maxsplit=1)
        chain = [frame.split()[1] for frame in frames]
        # That library has no unwind tables, so its caller is taken to be the last job.
        if frames and "libIPSec_MB" in frames[0]:
            chain = last_job.get(tid, chain)
        elif is_in_job(chain):
            last_job[tid] = chain
        samples.append((thread.strip(), chain))

    running = [i for i, (_, chain) in enumerate(samples) if "stream_pass" in chain]
    within = samples[running[0] : running[-1]] if running else []
    counts = Counter(filter(None, (part_of(*sample) for sample in within)))
    if not counts:
        raise MeasurementError("perf took no samples of the stream")
    percent = {
        part: 100 * counts[part] / counts.total()
        for part in ("parallel", "locked_copies", "protocol")
    }
    return {**percent, "serial": 100 - percent["parallel"], "samples": counts.total()}
