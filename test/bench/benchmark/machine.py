# SPDX-License-Identifier: BSD-3-Clause
"""The CPUs and the NIC that the benchmark uses, and how a program is run on them."""

import os
import re
import resource
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Settings = Mapping[str, str]
Command = Sequence[str | int | Path]
Nic = Literal["coco", "plain", "efa"]

SOURCE_DIR = Path(__file__).resolve().parents[1]
TIME_LIMIT: Command = ("timeout", "--verbose", "--foreground", "--kill-after=5", 280)

# Every program gets these, unless its own settings say otherwise.
COMMON_SETTINGS: Settings = {
    # UCX's log stays out of the figures.
    "UCX_LOG_FILE": "stderr",
    # UCX otherwise waits 0.4 s at start-up for threads that these programs lack.
    "UCX_MEM_BISTRO_GRACE_DURATION": "0",
    # The thread of a UCX with FUSE can deadlock a program that forks at once.
    "UCX_VFS_ENABLE": "n",
}


class MeasurementError(Exception):
    """A program failed, or did not give the figures that it should."""


def assignments(settings: Settings) -> list[str]:
    return [f"{name}={value}" for name, value in settings.items()]


def run(command: Command) -> subprocess.CompletedProcess[str]:
    """Runs a command, which must succeed, and keeps its output."""
    words = [str(word) for word in command]
    done = subprocess.run(
        words,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    if done.returncode != 0:
        raise MeasurementError(
            f"exit status {done.returncode} from {shlex.join(words)}\n"
            f"{done.stdout}{done.stderr}"
        )
    return done


def program(name: str) -> Path:
    return Path(os.environ["CCBUF_BUILD"], "test", "bench", name)


def find_cpus() -> list[int]:
    """Returns the first two CPUs that this process may use, on different cores."""
    first_of_core: dict[str, int] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings")
        first_of_core.setdefault(siblings.read_text(), cpu)
    return list(first_of_core.values())[:2]


def find_active_port() -> str:
    for state in sorted(Path("/sys/class/infiniband").glob("*/ports/*/state")):
        if state.read_text().split()[-1] == "ACTIVE":
            return f"{state.parents[2].name}:{state.parent.name}"
    raise MeasurementError("--nic real: there is no RDMA device with an active port")


def allow_many_descriptors() -> None:
    """Each RC peer takes one."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


@dataclass(frozen=True)
class Machine:
    is_real: bool  # Whether a real NIC takes the place of every simulated one
    device: str
    cpus: list[int]  # The sender's and the receiver's

    @classmethod
    def open(cls, is_real: bool = False) -> "Machine":
        allow_many_descriptors()
        return cls(is_real, find_active_port() if is_real else "mlx5_0:1", find_cpus())

    @property
    def cpu_pair(self) -> list[int]:
        if len(self.cpus) < 2:
            raise MeasurementError("timed rows need two CPUs")
        return self.cpus

    def device_on(self, nic: Nic) -> str:
        return "efa_0:1" if nic == "efa" and not self.is_real else self.device

    def has(self, nic: Nic) -> bool:
        """A real NIC stands for the simulated ones of its own make."""
        return not self.is_real or (nic == "efa") == self.device.startswith(
            ("efa", "rdmap")
        )

    def launch(
        self, nic: Nic, settings: Settings, command: Command, fabric: Command = ()
    ) -> subprocess.CompletedProcess[str]:
        """Runs a command on a fresh simulated fabric, or on the real NIC."""
        simulator = () if self.is_real else ("simnic", "--nic", nic, *fabric, "--")
        # The simulated NIC has no DEVX.
        devx = {"UCX_IB_MLX5_DEVX": "n"} if simulator and nic == "plain" else {}
        environment = assignments({**COMMON_SETTINGS, **devx, **settings})
        # contrib/dev sets that one, which users do not.
        env = ("env", "--unset=UCX_CCBUF_ENABLE", *environment)
        return run([*simulator, *TIME_LIMIT, *env, *command])

    def describe(self) -> str:
        model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        return (
            f"{self.device if self.is_real else 'Simulated NIC'}; "
            f"CPUs {' '.join(map(str, self.cpus))} of {len(os.sched_getaffinity(0))}: "
            f"{model[1] if model else os.uname().machine}"
        )
