# SPDX-License-Identifier: BSD-3-Clause
"""Measurements whose programs print their figures ready for use."""

from dataclasses import dataclass

from .machine import TIME_LIMIT, Command, Machine, Settings, program, run
from .measure import Figures, Measurement, Trial, parse_figures


@dataclass(frozen=True)
class UcpWork(Measurement):
    """The counts of ucp_work.c."""

    what: str  # burst or trips

    def settings(self, machine: Machine) -> Settings:
        return {"UCX_TLS": "rc_ccbuf"}

    def run(self, trial: Trial) -> Figures:
        return parse_figures(trial.output("coco", [program("ucp_work"), self.what]))


@dataclass(frozen=True)
class FrameCipher(Measurement):
    """The times of frame_cipher.c."""

    cipher: str

    def run(self, trial: Trial) -> Figures:
        done = run([*TIME_LIMIT, program("frame_cipher"), self.cipher, trial.msec])
        return parse_figures(done.stdout)


@dataclass(frozen=True)
class CopyStage(Measurement):
    """The rates of copy_stage.c on a buffer of 4 MiB, with one thread in the pool."""

    cipher: str  # Or open

    def run(self, trial: Trial) -> Figures:
        command: Command = [program("copy_stage"), self.cipher, 1, trial.msec, 4096]
        return parse_figures(run([*TIME_LIMIT, *command]).stdout)
