# SPDX-License-Identifier: BSD-3-Clause
"""Draws the series of a measured plan that run over many sizes."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import matplotlib
from matplotlib.figure import Figure

from .plan import Plan, Spread, WorstRow, size_name

Curve = dict[int, Spread]


class Plot(NamedTuple):
    file: str
    title: str
    unit: str
    scale: Literal["linear", "log"]
    curves: dict[str, Curve]


# By the last word of a series' name
COLOURS = {
    "sealed": "#d55e00",
    "aegis128l": "#009e73",
    "open": "#0072b2",
    "ud_ccbuf": "#cc79a7",
    "tcp": "#e69f00",
    "rc_mlx5": "#000000",
    "tag": "#d55e00",
    "am": "#009e73",
    "put": "#0072b2",
    "get": "#000000",
}


def size_curves(plan: Plan, prefix: str, key: str) -> dict[str, Curve]:
    """The key is a pattern, whose group is the size."""
    curves: dict[str, Curve] = defaultdict(dict)
    for series in plan.series.values():
        start, _, name = series.name.partition(".")
        for found, samples in series.samples.items():
            if start == prefix and (match := re.fullmatch(key, found)):
                curves[name][int(match[1])] = Spread.of(samples)
    return curves


def choice_curves(plan: Plan) -> dict[str, Curve]:
    return {
        row.ours.name.partition(".")[2]: {
            size: Spread.of([outcome.result or 0]) for size, outcome in cases.items()
        }
        for _, row in plan.rows
        if isinstance(row, WorstRow) and (cases := row.cases())
    }


def plots(plan: Plan) -> Iterator[Plot]:
    curves = size_curves(plan, "sweep", r"ucp\.(\d+)\.wall")
    title = "Tag bandwidth from end to end, malloc to malloc"
    yield Plot("bandwidth.svg", title, "GB/s", "linear", curves)

    title = "UCP's choice of protocol against the best that can be forced"
    yield Plot("protocols.svg", title, "Ratio of rates", "linear", choice_curves(plan))

    title = "Host time to send and receive an active message"
    yield Plot("host-cost.svg", title, "ns", "log", size_curves(plan, "cost", r"(\d+)"))


def draw(plot: Plot, nic: str) -> Figure:
    figure = Figure(figsize=(10, 5), layout="constrained")
    axes = figure.add_subplot()
    for name, curve in plot.curves.items():
        *words, last = name.split(".")
        # The bars show the range of the rounds.
        axes.errorbar(
            list(curve),
            [point.median for point in curve.values()],
            [
                [point.median - point.low for point in curve.values()],
                [point.high - point.median for point in curve.values()],
            ],
            label=name,
            color=COLOURS[last],
            linestyle="--" if "open" in words else "-",
            linewidth=2 if "ccbuf" in name else 1.2,
            elinewidth=0.6,
        )

    sizes = [size for curve in plot.curves.values() for size in curve]
    ticks = [1 << shift for shift in range(2, 30, 2)]
    ticks = [size for size in ticks if min(sizes) <= size <= max(sizes)]
    axes.set_xscale("log", base=2)
    axes.set_xticks(ticks, [size_name(size) for size in ticks])
    axes.set_yscale(plot.scale)
    if plot.scale == "linear":
        axes.set_ylim(bottom=0)
    axes.set(title=f"{plot.title}, on {nic}", xlabel="Message size", ylabel=plot.unit)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper")
    return figure


def write(plan: Plan, folder: Path) -> None:
    """Draws each plot for which the plan has series."""
    # Text stays text, and the same data gives the same file.
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "ccbuf"})
    nic = "a real NIC" if plan.machine.is_real else "the simulated NIC"
    for plot in plots(plan):
        if plot.curves:
            metadata = {"Date": None, "Creator": None}
            draw(plot, nic).savefig(folder / plot.file, metadata=metadata)
