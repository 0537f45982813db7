# SPDX-License-Identifier: BSD-3-Clause
"""A plan: the series to measure, and the rows that compare their figures."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from .machine import Machine, Settings
from .measure import Measurement

NO_SETTINGS: Settings = {}
USUAL_MSEC = 200


class Spread(NamedTuple):
    """A figure over all rounds."""

    median: float
    low: float
    high: float

    @classmethod
    def of(cls, samples: Sequence[float]) -> "Spread":
        return cls(statistics.median(samples), min(samples), max(samples))


@dataclass
class Series:
    """A measurement with its settings, and the samples that it has given."""

    name: str
    measurement: Measurement
    settings: Settings
    rounds: int
    msec: int
    samples: dict[str, list[float]] = field(default_factory=dict)

    def __getitem__(self, key: str | int) -> "Figure":
        return Figure(self, str(key))


class Quantity(Protocol):
    """What one side of a row shows."""

    @property
    def settings(self) -> Settings: ...

    def evaluate(self) -> Spread | None:
        """Returns None if it was not measured."""


@dataclass(frozen=True)
class Figure:
    series: Series
    key: str

    @property
    def settings(self) -> Settings:
        return self.series.settings

    def evaluate(self) -> Spread | None:
        samples = self.series.samples.get(self.key)
        return Spread.of(samples) if samples else None


@dataclass(frozen=True)
class Derived:
    """A function of the medians of several figures. It shows the first's settings."""

    function: Callable[..., float]
    figures: Sequence[Quantity]

    @property
    def settings(self) -> Settings:
        return self.figures[0].settings

    def evaluate(self) -> Spread | None:
        spreads = [spread for figure in self.figures if (spread := figure.evaluate())]
        if len(spreads) < len(self.figures):
            return None
        return Spread.of([self.function(*(spread.median for spread in spreads))])


class Target(NamedTuple):
    relation: Literal["<=", ">="]
    bound: float

    def is_met_by(self, value: float) -> bool:
        return value <= self.bound if self.relation == "<=" else value >= self.bound

    def __str__(self) -> str:
        return f"{self.relation} {self.bound:g}"


def at_most(bound: float) -> Target:
    return Target("<=", bound)


def at_least(bound: float) -> Target:
    return Target(">=", bound)


class Outcome(NamedTuple):
    """A row's figures. The target bounds the result."""

    label: str
    ours: Spread | None
    peer: Spread | None
    result: float | None


@dataclass(frozen=True)
class ValueRow:
    """Its result is our median. A peer is only shown."""

    label: str
    ours: Quantity
    target: Target | None = None
    peer_label: str = ""
    peer: Quantity | None = None

    def evaluate(self) -> Outcome:
        ours = self.ours.evaluate()
        peer = self.peer.evaluate() if self.peer else None
        return Outcome(self.label, ours, peer, ours.median if ours else None)


@dataclass(frozen=True)
class RatioRow:
    """Its result is our median over the peer's."""

    label: str
    ours: Quantity
    peer_label: str
    peer: Quantity
    target: Target | None = None

    def evaluate(self) -> Outcome:
        ours, peer = self.ours.evaluate(), self.peer.evaluate()
        ratio = ours.median / peer.median if ours and peer and peer.median else None
        return Outcome(self.label, ours, peer, ratio)


def size_name(size: float) -> str:
    for unit, name in ((1 << 20, "MiB"), (1 << 10, "KiB")):
        if size >= unit:
            return f"{size / unit:g} {name}"
    return f"{size:g} B"


@dataclass(frozen=True)
class WorstRow:
    """Its result is the lowest ratio of UCP's own way to the best, over all sizes."""

    label: str
    ours: Series
    ways: Sequence[str]
    sizes: Sequence[int]
    target: Target
    peer_label = "best"
    peer = None

    def cases(self) -> dict[int, Outcome]:
        """Returns each size's outcome, or none at all."""
        cases = {}
        for size in self.sizes:
            rates = {
                way: spread
                for way in ("ucp", *self.ways)
                if (spread := self.ours[f"{way}.{size}.busier"].evaluate())
            }
            if len(rates) <= len(self.ways):
                return {}
            best, way = max((rates[way], way) for way in self.ways)
            label = f"{self.label}: {size_name(size)}, against {way}"
            ratio = rates["ucp"].median / best.median
            cases[size] = Outcome(label, rates["ucp"], best, ratio)
        return cases

    def evaluate(self) -> Outcome:
        return min(
            self.cases().values(),
            key=lambda outcome: outcome.result or 0,
            default=Outcome(self.label, None, None, None),
        )


Row = ValueRow | RatioRow | WorstRow
Rows = Iterator[Row]


@dataclass
class Plan:
    machine: Machine
    rounds: int
    is_quick: bool
    overrides: Settings  # For every series that uses ccbuf
    series: dict[str, Series] = field(default_factory=dict)
    rows: list[tuple[str, Row]] = field(default_factory=list)  # With their tables
    skipped: set[str] = field(default_factory=set)

    def timed(
        self,
        name: str,
        measurement: Measurement,
        settings: Settings = NO_SETTINGS,
        msec: int = USUAL_MSEC,
    ) -> Series:
        """Adds a series that is measured in every round."""
        return self._add(name, measurement, settings, self.rounds, msec)

    def counted(
        self,
        name: str,
        measurement: Measurement,
        settings: Settings = NO_SETTINGS,
        msec: int = USUAL_MSEC,
    ) -> Series:
        """Adds a series that is measured once."""
        return self._add(name, measurement, settings, 1, msec)

    def has_simulator(self, what: str) -> bool:
        """On a real NIC, lists as skipped what needs the simulator's counters."""
        if self.machine.is_real:
            self.skipped.add(f"{what}, for want of the simulator's counters")
        return not self.machine.is_real

    def _add(
        self, name: str, measurement: Measurement, own: Settings, rounds: int, msec: int
    ) -> Series:
        settings = {
            **measurement.settings(self.machine),
            **own,
            **(self.overrides if "_ccbuf" in name else {}),
        }
        series = Series(
            name, measurement, settings, rounds, 1 if self.is_quick else msec
        )
        # A name that several tables share is measured once.
        return self.series.setdefault(name, series)
