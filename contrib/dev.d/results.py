# SPDX-License-Identifier: BSD-3-Clause
"""Lists gtest cases for the test runner, and turns a finished job into results.

A result is a line "passed|failed|skipped JOB: CASE". This runs on the python3 of
any machine that runs the tests, so it uses only the standard library.
"""

from __future__ import annotations

import argparse
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

EXIT_SKIPPED = 77
EXIT_TIMED_OUT = 124

ERROR_REPORT = re.compile(
    r"simnic: violation|(ERROR|WARNING|SUMMARY): [A-Za-z]+Sanitizer|: runtime error: "
)
ERROR_REPORTED = "a sanitizer or the simulated NIC reported an error"
SCRIPT_CASE = re.compile(r"(ok|not ok) - (.*)")


class Result(NamedTuple):
    outcome: str
    case: str


def read_gtest_cases(report: Path) -> dict[str, dict[str, Any]]:
    """Returns the cases in gtest's JSON report, by their full names."""
    # A failure's message may quote any bytes.
    suites = json.loads(report.read_text("utf-8", "replace"))["testsuites"]
    return {
        f"{suite['name']}.{case['name']}": case
        for suite in suites
        for case in suite["testsuite"]
    }


def gtest_results(
    log: str, status: int, report: Path, names: list[str]
) -> Iterator[Result]:
    try:
        cases = read_gtest_cases(report)
    except (FileNotFoundError, json.JSONDecodeError):
        # gtest writes its report last, so a crash or a time-out leaves none.
        cases = {}

    for name in names:
        case = cases.get(name, {})
        if "failures" in case:
            yield Result("failed", name)
        elif case.get("result") == "COMPLETED":
            yield Result("passed", name)
        elif case.get("result") == "SKIPPED":
            yield Result("skipped", name)
        else:
            yield Result("failed", f"{name} (no result)")

    # gtest exits with 1 if a case has failed, which needs no second line.
    has_failed_case = any("failures" in cases.get(name, {}) for name in names)
    if ERROR_REPORT.search(log):
        yield Result("failed", ERROR_REPORTED)
    elif status != 0 and not (status == 1 and has_failed_case):
        yield exit_failure(status)


def script_results(log: str, status: int) -> Iterator[Result]:
    has_case = has_error = False

    for line in log.split("\n"):
        has_error = has_error or bool(ERROR_REPORT.search(line))
        if match := SCRIPT_CASE.match(line):
            has_passed = match[1] == "ok" and not has_error
            yield Result("passed" if has_passed else "failed", match[2])
            has_case, has_error = True, False

    if has_error:
        yield Result("failed", ERROR_REPORTED)
    elif status == EXIT_SKIPPED and not has_case:
        yield Result("skipped", "")
    elif status != 0:
        yield exit_failure(status)
    elif not has_case:
        yield Result("failed", "it reported no case")


def exit_failure(status: int) -> Result:
    return Result(
        "failed", "timed out" if status == EXIT_TIMED_OUT else f"exit status {status}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    listing = commands.add_parser("list", help="print the cases in a gtest report")
    listing.add_argument("report", type=Path)
    job = commands.add_parser("job", help="print the results of a job")
    job.add_argument("name")
    job.add_argument("status", type=int, help="its exit status")
    job.add_argument("log", type=Path)
    job.add_argument("report", type=Path, help="where gtest was to write its JSON")
    job.add_argument("cases", help="the gtest cases that had to run; none for a script")
    args = parser.parse_args()

    if args.command == "list":
        for name in read_gtest_cases(args.report):
            print(name)
        return

    log = args.log.read_text("utf-8", "replace")
    if args.cases:
        results = gtest_results(log, args.status, args.report, args.cases.split())
    else:
        results = script_results(log, args.status)
    for outcome, case in results:
        print(outcome, f"{args.name}: {case}" if case else args.name)


if __name__ == "__main__":
    main()
