# SPDX-License-Identifier: BSD-3-Clause
"""The instructions of whole UCP operations, from the batches of ucp_cost.c."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from . import callgrind
from .machine import Command, Machine, MeasurementError, Nic, Settings, program
from .measure import Figures, Measurement, Trial

OPERATIONS = ("tag8", "tag256", "put", "get", "fadd")
SIDES = ("initiator", "target")
CIPHER_LIBRARY = re.compile(r"libcrypto|libsodium|libIPSec_MB")

# Each thread has its own dumps, and collects unless it says otherwise.
CALLGRIND: Command = (
    *callgrind.BASE_COMMAND,
    "--scheduling-quantum=20000000",
    "--collect-atstart=yes",
    "--separate-threads=yes",
)


def is_left_out(library: str) -> bool:
    return "libsimnic" in library or bool(CIPHER_LIBRARY.search(library))


def thread_costs(dump: Path, thread: str) -> Counter[str]:
    """Returns what one thread did in one batch, or nothing for the simulator's."""
    profile = callgrind.Profile.read(dump)
    if "simnic_worker_main" in profile.functions:
        return Counter()

    costs = Counter({thread: profile.instructions})
    for call in profile.calls:
        if is_left_out(call.library) and not is_left_out(call.caller_library):
            costs[thread] -= call.instructions
            if CIPHER_LIBRARY.search(call.library):
                costs["cipher"] += call.instructions
        elif call.callee.startswith("counted_"):
            costs[call.callee] += call.instructions
            costs["system_calls"] += call.system_calls
        elif call.enters(callgrind.ALLOCATOR):
            costs["allocations"] += call.count
        elif call.enters(callgrind.CLOCK) and thread == "own":
            costs["system_calls"] -= call.system_calls
    return costs


@dataclass(frozen=True)
class Batch:
    costs: Counter[str]
    empty_polls: dict[str, int]  # By side
    nsec: int
    own_dump: Path

    @classmethod
    def read(cls, numbers: Sequence[str], stem: Path) -> "Batch":
        *empty_polls, nsec = map(int, numbers)
        own, *others = sorted(stem.parent.glob(f"{stem.name}-*"))
        costs = thread_costs(own, "own")
        for dump in others:
            costs.update(thread_costs(dump, "others"))
        return cls(costs, dict(zip(SIDES, empty_polls, strict=True)), nsec, own)

    def figures(self, idle: "Batch", count: int) -> Figures:
        """Returns the cost of one operation, less what idling costs anyway.

        That is so much for each poll that returned 0, so work in such a poll counts,
        and so much for each second of the other threads.
        """
        polling = sum(
            self.empty_polls[side]
            * idle.costs[f"counted_poll_{side}"]
            / idle.empty_polls[side]
            for side in SIDES
        )
        waiting = self.nsec * idle.costs["others"] / idle.nsec
        own = self.costs["own"] - polling
        others = max(0, self.costs["others"] - waiting)
        totals = {
            "instructions": own + others,
            "own_thread": own,
            "other_threads": others,
            "empty_polls": polling,
            "with_polls": own + others + polling,
            **{k: self.costs[k] for k in ("cipher", "allocations", "system_calls")},
        }
        return {key: total / count for key, total in totals.items()}


@dataclass(frozen=True)
class UcpCost(Measurement):
    """Figures such as "put.instructions", from each operation's cheapest batch.

    A batch is dearer if the machine paused the program, and the progress thread took
    that for an owner that is away. The batch's dump stays, as callgrind.OPERATION.
    """

    nic: Nic
    tls: str
    operations: Sequence[str] = OPERATIONS
    pause_usec: int = 30

    BATCHES = 4

    @property
    def count(self) -> int:
        """A multiple of every batch in which transports post receives or credits."""
        return 256 if self.pause_usec < 1000 else 128

    def settings(self, machine: Machine) -> Settings:
        return {"UCX_TLS": self.tls}

    def run(self, trial: Trial) -> Figures:
        with TemporaryDirectory(dir=".") as folder:
            stem = Path(folder, "dump")
            output = trial.output(
                self.nic,
                [
                    *CALLGRIND,
                    f"--callgrind-out-file={stem}",
                    *(program("ucp_cost"), self.pause_usec, self.BATCHES, self.count),
                    *self.operations,
                ],
            )
            return self.summarize(output, stem)

    def summarize(self, output: str, stem: Path) -> Figures:
        batches: dict[tuple[str, bool], list[Batch]] = defaultdict(list)
        operation = ""
        for number, line in enumerate(output.splitlines(), 1):
            name, *numbers = line.split()
            operation = operation if name == "idle" else name
            batch = Batch.read(numbers, stem.with_suffix(f".{number}"))
            batches[operation, name == "idle"].append(batch)

        figures = {}
        for operation in self.operations:
            (idle,) = batches[operation, True]
            each = [(b.figures(idle, self.count), b) for b in batches[operation, False]]
            best, batch = min(each, key=lambda pair: pair[0]["instructions"])
            if best["own_thread"] <= 0:
                raise MeasurementError("callgrind counted nothing")
            # callgrind_annotate takes an unfinished call for the caller's own cost.
            text = batch.own_dump.read_text().replace("\ncalls=0 ", "\ncalls=1 ")
            Path(f"callgrind.{operation}").write_text(text)
            for key, value in best.items():
                figures[f"{operation}.{key}"] = round(value, 2 if value < 10 else 0)
        return figures
