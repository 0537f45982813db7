# SPDX-License-Identifier: BSD-3-Clause
"""Measures the series that the tables name, in turn, and reports their rows."""

import argparse
import re
import sys
import time
from pathlib import Path

from . import page, plots, report
from .machine import Machine, MeasurementError
from .measure import Trial
from .plan import Plan, Series
from .tables import TABLES, USUAL_TABLES


def setting(text: str) -> tuple[str, str]:
    match = re.fullmatch(r"([A-Za-z_]\w*)=(.*)", text)
    if not match:
        raise argparse.ArgumentTypeError("it takes VAR=VALUE")
    return match[1], match[2]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "contrib/dev bench",
        description=__doc__,
        epilog="test/bench/README.md describes the options and the tables.",
        allow_abbrev=False,
    )
    parser.add_argument("--nic", choices=["real"])
    parser.add_argument("--rounds", type=int, metavar="N")
    parser.add_argument("--out", type=Path, default=Path(), metavar="DIR")
    parser.add_argument(
        "--set", type=setting, action="append", default=[], metavar="VAR=VALUE"
    )
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--update-docs", action="store_true")
    parser.add_argument("tables", nargs="*", metavar="TABLE")
    options = parser.parse_intermixed_args()

    if options.rounds is None:
        options.rounds = 1 if options.quick else 5
    if options.rounds < 1:
        parser.error("--rounds takes a number from 1")
    if options.update_docs and (options.quick or options.set):
        parser.error("--update-docs goes with neither --quick nor --set")
    for name in options.tables:
        if name not in TABLES:
            parser.error(f"there is no table '{name}', only: {' '.join(TABLES)}")
    return options


def show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"{text}\x1b[K", end="\r", file=sys.stderr)


def take_sample(series: Series, machine: Machine) -> bool:
    """A series that fails is reported, loses its samples and is not tried again."""
    start = time.monotonic()
    try:
        figures = series.measurement.run(Trial(machine, series.settings, series.msec))
    except (MeasurementError, OSError, ValueError) as error:
        print(f"The series {series.name} failed: {error}", file=sys.stderr)
        series.rounds, series.samples = 0, {}
        return False

    for key, value in {**figures, "seconds": time.monotonic() - start}.items():
        series.samples.setdefault(key, []).append(value)
    return True


def take_samples(plan: Plan) -> bool:
    """Series take turns, so that a busy moment does not fall on one alone."""
    is_complete = True
    for number in range(1, plan.rounds + 1):
        for series in plan.series.values():
            if number <= series.rounds:
                show_progress(f"Round {number} of {plan.rounds}: {series.name}")
                is_complete &= take_sample(series, plan.machine)
    show_progress("")
    return is_complete


def main() -> int:
    options = parse_options()
    try:
        machine = Machine.open(is_real=options.nic == "real")
    except MeasurementError as error:
        sys.exit(str(error))

    plan = Plan(machine, options.rounds, options.quick, dict(options.set))
    for name in options.tables or USUAL_TABLES:
        plan.rows.extend((name, row) for row in TABLES[name].rows(plan))

    options.out.mkdir(parents=True, exist_ok=True)
    is_complete = take_samples(plan)

    report.write(plan, options.out)
    print((options.out / "table.txt").read_text(), end="")
    plots.write(plan, options.out)
    if options.update_docs and is_complete:
        page.update(plan, options.out)
    return 0 if is_complete else 1
