# SPDX-License-Identifier: BSD-3-Clause
"""Measurements of the timed streams of ucp_stream.c."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from . import perf
from .machine import (
    SOURCE_DIR,
    Command,
    Machine,
    MeasurementError,
    Nic,
    Settings,
    program,
    run,
)
from .measure import Figures, Measurement, Trial, parse_figures

SIDES = ("sender", "receiver")


@dataclass(frozen=True)
class Stream(Measurement):
    """From end to end, on two cores. The keys are those of timed_stream.h."""

    nic: Nic
    tls: str
    sizes: Sequence[int]
    operation: str = "tag"
    options: Command = ()

    def settings(self, machine: Machine) -> Settings:
        device = {"UCX_NET_DEVICES": machine.device} if machine.is_real else {}
        return {"UCX_TLS": self.tls, **device}

    def cpus(self, machine: Machine) -> Command:
        return (*machine.cpu_pair, "-")

    def command(self, trial: Trial) -> Command:
        return [
            *(program("ucp_stream"), *self.options, self.operation),
            *(*self.cpus(trial.machine), trial.msec, *self.sizes),
        ]

    def run(self, trial: Trial) -> Figures:
        return parse_figures(trial.output(self.nic, self.command(trial)))


class CpuTime(Stream):
    """Each side's CPU time. Both sides share one core, and the simulator has the other.

    It adds the figure "busier", which is the lower of the sides' rates, and the way
    "limit", which for each side is the best of the limit's ways.
    """

    def settings(self, machine: Machine) -> Settings:
        doorbell = {} if machine.is_real else {"SIMNIC_DOORBELL": "thread"}
        return {**super().settings(machine), **doorbell}

    def cpus(self, machine: Machine) -> Command:
        ours, other = machine.cpu_pair
        return (ours, ours, other)

    def run(self, trial: Trial) -> Figures:
        figures: Figures = {}
        for key, value in super().run(trial).items():
            best = re.sub(r"^limit_\w+", "limit", key)
            figures[key] = value
            figures[best] = max(value, figures.get(best, 0))

        for case in {key.rpartition(".")[0] for key in figures}:
            figures[f"{case}.busier"] = min(figures[f"{case}.{side}"] for side in SIDES)
        return figures


class Profile(CpuTime):
    """The percentages of perf.shares()."""

    def settings(self, machine: Machine) -> Settings:
        return {**super().settings(machine), "UCX_CCBUF_ALLOW_CORE": "y"}

    def run(self, trial: Trial) -> Figures:
        trial.output(self.nic, [*perf.RECORD, *self.command(trial)])
        return perf.shares(run(perf.LIST_SAMPLES).stdout)


class Routes(Stream):
    """The bandwidth, and two figures from ccbuf's summary.

    They are the bytes that a CPU staged, and the bytes in frames for each million
    that went by RDMA alone.
    """

    STAGED = ("private_shared", "shared_private", "private_private")

    def settings(self, machine: Machine) -> Settings:
        return {**super().settings(machine), "UCX_CCBUF_SUMMARY": "y"}

    def run(self, trial: Trial) -> Figures:
        done = trial.machine.launch(self.nic, trial.settings, self.command(trial))
        moved: Counter[str] = Counter()
        for route, count in re.findall(r"\bbytes_(\w+)=(\d+)", done.stderr):
            moved[route] += int(count)
        if "shared_shared" not in moved:
            raise MeasurementError(f"ccbuf printed no summary\n{done.stderr}")
        return {
            **parse_figures(done.stdout),
            "staged": sum(moved[route] for route in self.STAGED),
            "framed": 1e6 * moved["in_frames"] / (moved["shared_shared"] + 1),
        }


class NicBytes(Stream):
    """All the bytes that the simulated NIC moved."""

    def run(self, trial: Trial) -> Figures:
        command = [SOURCE_DIR / "with_counters", *self.command(trial)]
        return {"bytes": parse_figures(trial.output(self.nic, command))["bytes"]}
