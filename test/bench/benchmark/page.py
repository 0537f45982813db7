# SPDX-License-Identifier: BSD-3-Clause
"""Puts the tables and plots of a run into docs/performance.md."""

import re
import shutil
from pathlib import Path

from . import report
from .machine import SOURCE_DIR
from .plan import Plan

DOCS = SOURCE_DIR.parents[1] / "docs"
PLACE = re.compile(r"(<!-- bench (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)


def update(plan: Plan, results: Path) -> None:
    """The tables that were not measured stay as they are."""
    parts = {
        name: list(report.markdown(plan, name, is_aligned=False))
        for name in report.table_names(plan)
    }
    parts["machine"] = list(report.preamble(plan))

    def fill(place: re.Match[str]) -> str:
        if place[2] not in parts:
            return place[0]
        return "\n".join([place[1], *parts[place[2]], "", place[3]])

    page = DOCS / "performance.md"
    page.write_text(PLACE.sub(fill, page.read_text()))
    for plot in results.glob("*.svg"):
        shutil.copy(plot, DOCS / "plots")
