# SPDX-License-Identifier: BSD-3-Clause
"""Writes a measured plan as table.txt, rows.tsv and data.tsv."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from .machine import Settings, assignments
from .plan import Outcome, Plan, Row, Spread, ValueRow

LINE = "{:51} {:23} {:31} {:>7}  {:8} {:5}  {}"
HEADINGS = ("Measure", "Ours", "Peer or limit", "Ratio", "Target", "Holds", "Settings")
DATA_COLUMNS = ("series", "key", "median", "min", "max", "samples")
ROW_COLUMNS = (
    "table",
    "measure",
    "ours",
    "peer",
    "peer's",
    "result",
    "target",
    "holds",
    "settings",
    "peer's settings",
)


def exact(value: float | None) -> str:
    return "" if value is None else f"{value:.12g}"


def rounded(value: float) -> str:
    if value >= 100 or value == int(value):
        return f"{value:.0f}"
    return f"{value:.4g}" if 1 <= value < 2 else f"{value:.3g}"


def show_spread(spread: Spread | None) -> str:
    if spread is None:
        return "-"
    if spread.low == spread.high:
        return rounded(spread.median)
    return f"{rounded(spread.median)} ({rounded(spread.low)}-{rounded(spread.high)})"


def show_settings(settings: Settings) -> str:
    return " ".join(assignments(settings))


def holds(row: Row, outcome: Outcome) -> str:
    if outcome.result is None:
        return "not measured"
    if row.target is None:
        return ""
    return "yes" if row.target.is_met_by(outcome.result) else "NO"


def row_settings(row: Row) -> str:
    text = show_settings(row.ours.settings) or "none"
    if row.peer is not None and row.peer.settings != row.ours.settings:
        text += f"; {row.peer_label}: {show_settings(row.peer.settings) or 'none'}"
    return text


def preamble(plan: Plan) -> Iterator[str]:
    yield plan.machine.describe()
    yield (
        f"Timed figures: the median and range of {plan.rounds} round(s). "
        "GB is 10^9 bytes."
    )
    yield (
        "Each row ends with its settings that differ from the defaults, beyond: "
        + show_settings(plan.machine.common_settings)
    )
    if plan.is_quick:
        yield "A quick run: its timed figures mean nothing."
    for what in sorted(plan.skipped):
        yield f"Skipped, for want of the simulator's counters: {what}"


def table_lines(plan: Plan) -> Iterator[str]:
    yield from preamble(plan)
    yield ""
    yield LINE.format(*HEADINGS)

    tally: Counter[str] = Counter()
    for _, row in plan.rows:
        outcome = row.evaluate()
        has_ratio = outcome.result is not None and not isinstance(row, ValueRow)
        tally[holds(row, outcome)] += 1
        yield LINE.format(
            outcome.label,
            show_spread(outcome.ours),
            f"{row.peer_label} {show_spread(outcome.peer)}" if row.peer_label else "",
            f"{outcome.result:.3f}" if has_ratio else "",
            str(row.target or ""),
            holds(row, outcome),
            row_settings(row),
        )

    yield ""
    yield (
        f"Targets: {tally['yes']} held, {tally['NO']} missed. "
        f"Rows not measured: {tally['not measured']}."
    )


def row_records(plan: Plan) -> Iterator[Sequence[str]]:
    common = plan.machine.common_settings
    yield ROW_COLUMNS
    for table, row in plan.rows:
        outcome = row.evaluate()
        yield (
            table,
            outcome.label,
            exact(outcome.ours.median if outcome.ours else None),
            row.peer_label,
            exact(outcome.peer.median if outcome.peer else None),
            exact(outcome.result),
            str(row.target or ""),
            holds(row, outcome),
            show_settings({**common, **row.ours.settings}),
            show_settings({**common, **row.peer.settings}) if row.peer else "",
        )


def data_records(plan: Plan) -> Iterator[Sequence[str]]:
    yield DATA_COLUMNS
    for series in plan.series.values():
        for key, samples in series.samples.items():
            spread = map(exact, Spread.of(samples))
            yield (series.name, key, *spread, ",".join(map(exact, samples)))


def write_lines(path: Path, lines: Iterable[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines))


def write(plan: Plan, folder: Path) -> None:
    write_lines(folder / "table.txt", table_lines(plan))
    write_lines(folder / "rows.tsv", map("\t".join, row_records(plan)))
    write_lines(folder / "data.tsv", map("\t".join, data_records(plan)))
