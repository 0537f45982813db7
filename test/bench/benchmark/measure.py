# SPDX-License-Identifier: BSD-3-Clause
"""The measurements. Each runs a C program of this folder and returns its figures."""

import re
import shutil
import sys
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from . import callgrind, perf
from .machine import (
    SOURCE_DIR,
    TIME_LIMIT,
    Command,
    Machine,
    MeasurementError,
    Nic,
    Settings,
    program,
    run,
)

# By message size, or by name
Figures = dict[str, float]


@dataclass(frozen=True)
class Trial:
    """What one run of a measurement is given."""

    machine: Machine
    settings: Settings
    msec: int = 0  # The least time to spend on one size, if it is timed

    def output(self, nic: Nic, command: Command, fabric: Command = ()) -> str:
        done = self.machine.launch(nic, self.settings, command, fabric)
        sys.stderr.write(done.stderr)
        return done.stdout

    @property
    def timing(self) -> Command:
        """The arguments that every timed program takes."""
        return (*self.machine.cpu_pair, self.msec)


class Measurement(ABC):
    def settings(self, machine: Machine) -> Settings:
        """Returns the settings that the measurement itself depends on."""
        return {}

    @abstractmethod
    def run(self, trial: Trial) -> Figures: ...


def parse_figures(text: str) -> Figures:
    """Reads lines of a key and a number."""
    return {key: float(value) for key, value in map(str.split, text.splitlines())}


def uct_settings(transport: str) -> Settings:
    """For a program that opens one transport.

    While UCX_TLS allows cma, ccbuf allocates private memory.
    """
    return {"UCX_TLS": transport}


def without_timers(transport: str) -> Settings:
    """The same, with no timers in a measurement that valgrind or sleeps slow down.

    ccbuf's progress thread would do a varying part of the owner's work, and ud_mlx5
    would send again.
    """
    settings = dict(uct_settings(transport))
    if transport.endswith("_ccbuf"):
        settings[f"UCX_{transport.upper()}_ASYNC_INTERVAL"] = "36000s"
    elif transport == "ud_mlx5":
        settings["UCX_UD_MLX5_TIMER_TICK"] = "1000s"
    return settings


def host_only(machine: Machine, transport: str) -> Settings:
    """The same, and the simulator's work moves to a thread of its own."""
    doorbell = {} if machine.is_real else {"SIMNIC_DOORBELL": "thread"}
    return {**without_timers(transport), **doorbell}


def count_events(trial: Trial, nic: Nic, command: Command, repeats: int) -> Figures:
    # The program asks for one dump, which gets the number 1.
    dump = Path("callgrind.out.1")
    dump.unlink(missing_ok=True)
    trial.output(
        nic, [*callgrind.COMMAND, f"--callgrind-out-file={dump.stem}", *command]
    )
    return callgrind.count_events(dump.read_text().splitlines(), repeats)


@dataclass(frozen=True)
class Operation(Measurement):
    """The instructions, system calls and allocations of an 8-byte operation."""

    nic: Nic
    transport: str
    operation: str  # am, put, fadd or control

    # A multiple of every batch in which transports post receives or credits
    REPEATS = 1024

    def settings(self, machine: Machine) -> Settings:
        return host_only(machine, self.transport)

    def run(self, trial: Trial) -> Figures:
        command: Command = [program("host_cost"), self.transport, trial.machine.device]
        return count_events(
            trial, self.nic, [*command, self.REPEATS, self.operation], self.REPEATS
        )


@dataclass(frozen=True)
class IdleProgress(Measurement):
    """The same of a progress call that finds nothing."""

    nic: Nic
    transport: str
    peers: int

    REPEATS = 4096  # IDLE_POLLS in peers.c

    def settings(self, machine: Machine) -> Settings:
        return host_only(machine, self.transport)

    def run(self, trial: Trial) -> Figures:
        command: Command = [program("peers"), self.transport, trial.machine.device]
        kind = [] if self.transport.endswith("_ccbuf") else ["endpoints"]
        return count_events(
            trial, self.nic, [*command, self.peers, *kind], self.REPEATS
        )


@dataclass(frozen=True)
class NicWork(Measurement):
    """The simulated NIC's work for an operation; see nic_work.c."""

    nic: Nic
    transport: str
    operation: str  # am, put, get or fadd

    def settings(self, machine: Machine) -> Settings:
        return without_timers(self.transport)

    def run(self, trial: Trial) -> Figures:
        command: Command = [program("nic_work"), self.transport, 4096, self.operation]
        fabric: Command = ["--topology", SOURCE_DIR / "two.topology"]
        return parse_figures(trial.output(self.nic, command, fabric))


@dataclass(frozen=True)
class PeerCost(Measurement):
    """What each peer after the first costs. The first also starts shared pools."""

    transport: str
    peers: int

    def settings(self, machine: Machine) -> Settings:
        return uct_settings(self.transport)

    def totals(self, trial: Trial) -> Figures:
        """Returns what those peers cost together."""
        command: Command = [program("peers"), self.transport, trial.machine.device]
        _, *first = map(float, trial.output("coco", [*command, 1]).split())
        usec, *every = map(float, trial.output("coco", [*command, self.peers]).split())
        keys = ("descriptors", "shared_bytes", "private_bytes")
        costs = zip(keys, every, first, strict=True)
        return {"usec": usec, **{key: total - one for key, total, one in costs}}

    def run(self, trial: Trial) -> Figures:
        totals = self.totals(trial)
        others = self.peers - 1
        return {
            "total_ms": totals["usec"] / 1000,
            "descriptors": totals["descriptors"] / others,
            "shared_kib": totals["shared_bytes"] / others / 1024,
            "private_kib": totals["private_bytes"] / others / 1024,
        }


@dataclass(frozen=True)
class ProgressThread(Measurement):
    """The three rates of async_cost.c."""

    transport: str
    owner: str  # idle or busy

    def settings(self, machine: Machine) -> Settings:
        return uct_settings(self.transport)

    def run(self, trial: Trial) -> Figures:
        command: Command = [program("async_cost"), self.transport, trial.machine.device]
        rates = map(float, trial.output("coco", [*command, self.owner]).split())
        return dict(zip(("process", "thread", "wakeups"), rates, strict=True))


@dataclass(frozen=True)
class Bandwidth(Measurement):
    """GB/s of tag messages, by size."""

    nic: Nic
    tls: str
    sizes: Sequence[int]
    buffers: Literal["malloc", "mapped"] = "malloc"

    def settings(self, machine: Machine) -> Settings:
        return {"UCX_TLS": self.tls, "UCX_NET_DEVICES": machine.device}

    def command(self, trial: Trial) -> Command:
        return [program("tag_bw"), self.buffers, *trial.timing, *self.sizes]

    def run(self, trial: Trial) -> Figures:
        return parse_figures(trial.output(self.nic, self.command(trial)))


class Routes(Bandwidth):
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


class NicBytes(Bandwidth):
    """All the bytes that the simulated NIC moved."""

    def run(self, trial: Trial) -> Figures:
        command = [SOURCE_DIR / "with_counters", *self.command(trial)]
        return {"bytes": parse_figures(trial.output(self.nic, command))["bytes"]}


class Profile(Bandwidth):
    """The bandwidth, and where each side's time goes, in percent."""

    def settings(self, machine: Machine) -> Settings:
        # A sealed process that may not dump core cannot be sampled either.
        return {**super().settings(machine), "UCX_CCBUF_ALLOW_CORE": "y"}

    def run(self, trial: Trial) -> Figures:
        if not shutil.which("perf"):
            raise MeasurementError("a profile needs perf, from linux-perf")
        longer = Trial(trial.machine, trial.settings, 8 * trial.msec)
        command = [*perf.RECORD, *self.command(longer)]
        figures = parse_figures(trial.output(self.nic, command))
        samples = run(perf.LIST_SAMPLES).stdout.splitlines()
        for side, cpu in zip(("sender", "receiver"), trial.machine.cpus, strict=True):
            for part, share in perf.shares(samples, cpu).items():
                figures[f"{side}_{part}"] = share
        return figures


@dataclass(frozen=True)
class Limit(Measurement):
    """GB/s of limit.c, by size. It uses no NIC."""

    mode: str  # open, or a cipher
    dma: str  # write, read or none
    sizes: Sequence[int]

    def run(self, trial: Trial) -> Figures:
        command: Command = [program("limit"), self.mode, self.dma, *trial.timing]
        return parse_figures(run([*TIME_LIMIT, *command, *self.sizes]).stdout)


@dataclass(frozen=True)
class HostTime(Measurement):
    """Nanoseconds to send and receive an active message, by size."""

    nic: Nic
    transport: str
    sizes: Sequence[int]

    def settings(self, machine: Machine) -> Settings:
        return host_only(machine, self.transport)

    def run(self, trial: Trial) -> Figures:
        command: Command = [program("host_time"), self.transport, trial.machine.device]
        return parse_figures(
            trial.output(self.nic, [*command, *trial.timing, *self.sizes])
        )


@dataclass(frozen=True)
class SealedTime(Measurement):
    """The four times of sealed_time.c."""

    cipher: str

    def settings(self, machine: Machine) -> Settings:
        return host_only(machine, "rc_ccbuf")

    def run(self, trial: Trial) -> Figures:
        command: Command = [program("sealed_time"), self.cipher, trial.machine.device]
        return parse_figures(trial.output("coco", [*command, *trial.timing]))
