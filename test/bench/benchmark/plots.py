# SPDX-License-Identifier: BSD-3-Clause
"""Draws bandwidth.svg and host-cost.svg from data.tsv."""

import csv
from collections import defaultdict
from pathlib import Path
from typing import Literal, NamedTuple

import matplotlib
from matplotlib.figure import Figure

from .plan import Spread, size_name

Curve = dict[int, Spread]


class Plot(NamedTuple):
    prefix: str  # Of its series
    file: str
    title: str
    unit: str
    scale: Literal["linear", "log"]


PLOTS = (
    Plot("sweep", "bandwidth.svg", "Tag bandwidth, malloc to malloc", "GB/s", "linear"),
    Plot(
        "cost",
        "host-cost.svg",
        "Host time to send and receive an active message",
        "ns",
        "log",
    ),
)

# By a word of the series name, so a limit has the colour of its mode.
COLOURS = {
    "open": "#0072b2",
    "aes256gcm": "#d55e00",
    "aegis128l": "#009e73",
    "ud_ccbuf": "#cc79a7",
    "tcp": "#e69f00",
    "rc_mlx5": "#000000",
    "rc_verbs": "#777777",
    "ud_mlx5": "#56b4e9",
}


def read_curves(data: Path, prefix: str) -> dict[str, Curve]:
    curves: dict[str, Curve] = defaultdict(dict)
    with data.open() as file:
        for record in csv.DictReader(file, delimiter="\t"):
            start, _, name = record["series"].partition(".")
            if start == prefix:
                spread = (float(record[column]) for column in ("median", "min", "max"))
                curves[name][int(record["key"])] = Spread(*spread)
    return curves


def draw(plot: Plot, curves: dict[str, Curve], nic: str) -> Figure:
    figure = Figure(figsize=(10, 5.8), layout="constrained")
    axes = figure.add_subplot()
    for name, curve in curves.items():
        words = name.split(".")
        # The bars show the range of the rounds.
        axes.errorbar(
            list(curve),
            [point.median for point in curve.values()],
            [
                [point.median - point.low for point in curve.values()],
                [point.high - point.median for point in curve.values()],
            ],
            label=name,
            color=next(COLOURS[word] for word in words if word in COLOURS),
            linestyle=":" if "read" in words else "--" if "limit" in words else "-",
            linewidth=2.5 if "ccbuf" in name else 1.2,
            elinewidth=0.6,
        )

    ticks = sorted({size for curve in curves.values() for size in curve})[::2]
    axes.set_xscale("log", base=2)
    axes.set_xticks(ticks, [size_name(size) for size in ticks])
    axes.set_yscale(plot.scale)
    if plot.scale == "linear":
        axes.set_ylim(bottom=0)
    axes.set(title=f"{plot.title}, on {nic}", xlabel="Message size", ylabel=plot.unit)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper")
    return figure


def write(folder: Path, nic: str) -> None:
    """Draws each plot for which the folder's data.tsv has series."""
    # Text stays text, and the same data gives the same file.
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "ccbuf"})
    for plot in PLOTS:
        if curves := read_curves(folder / "data.tsv", plot.prefix):
            figure = draw(plot, curves, nic)
            figure.savefig(folder / plot.file, metadata={"Date": None, "Creator": None})
