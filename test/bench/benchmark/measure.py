# SPDX-License-Identifier: BSD-3-Clause
"""What a measurement is: it runs a C program of this folder, and returns figures."""

import sys
from abc import ABC, abstractmethod
from dataclasses import dataclass

from .machine import Command, Machine, Nic, Settings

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
        """The arguments of a program that times one process."""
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
