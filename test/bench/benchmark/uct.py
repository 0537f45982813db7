# SPDX-License-Identifier: BSD-3-Clause
"""Measurements of one transport through UCT, with no UCP above it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from . import callgrind
from .machine import SOURCE_DIR, Command, Machine, Nic, Settings, program
from .measure import Figures, Measurement, Trial, parse_figures


def without_timers(transport: str) -> Settings:
    """For a measurement that valgrind or sleeps slow down.

    ccbuf's progress thread would do a varying part of the owner's work, and ud_mlx5
    would send again.
    """
    settings = {"UCX_TLS": transport}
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
    return callgrind.count_events(dump, repeats)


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
        device = trial.machine.device_on(self.nic)
        command: Command = [program("host_cost"), self.transport, device]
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
        return {"UCX_TLS": self.transport}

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
        return {"UCX_TLS": self.transport}

    def run(self, trial: Trial) -> Figures:
        command: Command = [program("async_cost"), self.transport, trial.machine.device]
        rates = map(float, trial.output("coco", [*command, self.owner]).split())
        return dict(zip(("process", "thread", "wakeups"), rates, strict=True))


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
