# SPDX-License-Identifier: BSD-3-Clause
"""Writes a measured plan as table.txt, rows.tsv and data.tsv."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from .machine import COMMON_SETTINGS, Settings, assignments
from .modes import REASONS
from .plan import Outcome, Plan, Row, Spread, ValueRow
from .tables import TABLES

HEADINGS = ("Measure", "ccbuf", "Beside", "Ratio", "Target", "Holds", "Settings")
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
    if math.isinf(value):
        return "no number"
    if value >= 100 or value == int(value):
        return f"{value:,.0f}"
    return f"{value:.3g}"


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


def shown_settings(row: Row) -> list[Settings]:
    """Ours, and what the peer has besides. The label names the transport."""
    ours = {k: v for k, v in row.ours.settings.items() if k != "UCX_TLS"}
    peer = row.peer.settings if row.peer else {}
    return [
        ours,
        {k: v for k, v in peer.items() if k != "UCX_TLS" and ours.get(k) != v},
    ]


def cells(row: Row, common: Settings) -> list[str]:
    outcome = row.evaluate()
    has_ratio = outcome.result is not None and not isinstance(row, ValueRow)
    ours, peer = shown_settings(row)
    own = show_settings({k: v for k, v in ours.items() if k not in common})
    settings = [f"`{own}`"] if own else []
    settings += [f"{row.peer_label}: `{show_settings(peer)}`"] if peer else []
    return [
        outcome.label,
        show_spread(outcome.ours),
        f"{row.peer_label} {show_spread(outcome.peer)}" if row.peer_label else "",
        f"{outcome.result:.3f}" if has_ratio else "",
        str(row.target or ""),
        holds(row, outcome).replace("NO", "**no**"),
        "; ".join(settings),
    ]


def markdown(plan: Plan, table: str, is_aligned: bool) -> Iterator[str]:
    """One table, without its empty columns, and then why its settings are there."""
    rows = [row for name, row in plan.rows if name == table]
    first, *others = (shown_settings(row)[0] for row in rows)
    common = {k: v for k, v in first.items() if all(o.get(k) == v for o in others)}
    grid = zip(HEADINGS, *(cells(row, common) for row in rows), strict=True)
    columns = [column for column in grid if any(column[1:])]
    widths = [max(map(len, column)) if is_aligned else 3 for column in columns]
    for number, line in enumerate(zip(*columns, strict=True)):
        padded = (c.ljust(w * is_aligned) for c, w in zip(line, widths, strict=True))
        yield f"| {' | '.join(padded)} |"
        if number == 0:
            yield f"|{'|'.join('-' * (w + 2 * is_aligned) for w in widths)}|"

    names = {name for row in rows for part in shown_settings(row) for name in part}
    notes = [f"- All rows have `{show_settings(common)}`."] if common else []
    notes += [f"- `{name}`: {why}" for name, why in REASONS.items() if name in names]
    yield from ["", *notes] if notes else []


def table_names(plan: Plan) -> list[str]:
    return list(dict.fromkeys(name for name, _ in plan.rows))


def preamble(plan: Plan) -> Iterator[str]:
    yield f"{plan.machine.describe()}."
    yield f"Timed figures are the median and range of {plan.rounds} round(s)."
    if plan.is_quick:
        yield "A quick run: its timed figures mean nothing."
    for what in sorted(plan.skipped):
        yield f"Skipped: {what}."


def table_lines(plan: Plan) -> Iterator[str]:
    yield from preamble(plan)
    yield (
        "Rows show their settings that differ from the defaults, beyond UCX_TLS and "
        + show_settings(COMMON_SETTINGS)
    )
    for name in table_names(plan):
        yield from ("", f"## {name}: {TABLES[name].title}", "")
        yield from markdown(plan, name, is_aligned=True)

    tally = Counter(holds(row, row.evaluate()) for _, row in plan.rows)
    yield ""
    yield (
        f"Targets: {tally['yes']} held, {tally['NO']} missed. "
        f"Rows not measured: {tally['not measured']}."
    )


def row_records(plan: Plan) -> Iterator[Sequence[str]]:
    common = COMMON_SETTINGS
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
