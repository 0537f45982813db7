#!/usr/bin/env python3
# SPDX-License-Identifier: BSD-3-Clause
"""Prints each field of an old report of ccbuf_info that a new one has lost or changed.

A field keeps its place, its type and, unless RULES says otherwise, its value.
The new report may have more fields.
"""

import argparse
import json
import re
import sys
from collections.abc import Callable, Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import Any


def any_value(_old: object, _new: object) -> bool:
    return True


def same_magnitude(old: int, new: int) -> bool:
    return old / 4 <= new <= old * 4


def has_the_words(old: str, new: str) -> bool:
    return set(old.split()) <= set(new.split())


def same_program(old: str, new: str) -> bool:
    return old.split()[0] == new.split()[0]


def both_or_neither(old: list[str], new: list[str]) -> bool:
    return bool(old) == bool(new) and all(isinstance(line, str) for line in new)


def same_key_file(old: dict[str, str], new: dict[str, str]) -> bool:
    """A launch line has the variables that this release needs."""
    return new.get("UCX_CCBUF_KEY_FILE") == old["UCX_CCBUF_KEY_FILE"]


def same_dump(old: list[str], new: list[str]) -> bool:
    """An iface's counters and its peer's state are there, in the same order."""

    def pattern(line: str) -> str:
        words = re.sub(r"^(  peer )?\S+:\d+", r"\1HOST", line.split(";")[0])
        return re.sub(r"=\d+", r"=\\d+", re.escape(words)).replace("HOST", r"\S+:\d+")

    return all(any(re.match(pattern(line), text) for text in new) for line in old[:2])


RULES: dict[str, Callable[[Any, Any], bool]] = {
    "*/version": any_value,
    "*/ucx/module": any_value,
    "*/warnings": any_value,
    "*/errors": both_or_neither,
    "*/data_checked": same_magnitude,
    # With no heap a job used to fail, and now runs over IP.
    "check-no-heap/job/*": any_value,
    "check*/job/transports": has_the_words,
    "launch/*/note": any_value,
    "launch/*/command": same_program,
    "launch/*/environment": same_key_file,
    "plan*/descriptors_a_rank": same_magnitude,
    "plan*/*_idle": same_magnitude,
    "plan*/*_under_load": same_magnitude,
    "dump/lines": same_dump,
}


def by_name(node: dict[str, Any] | list[Any]) -> dict[str, Any]:
    return node if isinstance(node, dict) else {item["name"]: item for item in node}


def differences(path: str, old: object, new: object) -> Iterator[str]:
    rule = next((RULES[name] for name in RULES if fnmatch(path, name)), None)

    if type(old) is not type(new):
        yield f"{path} was {old!r}, and is of another type: {new!r}"
    elif not rule and isinstance(old, dict | list) and isinstance(new, dict | list):
        members = by_name(new)
        for name, value in by_name(old).items():
            if name in members:
                yield from differences(f"{path}/{name}", value, members[name])
            else:
                yield f"{path}/{name} is gone"
    elif not (rule(old, new) if rule else old == new):
        yield f"{path} was {old!r}, and is {new!r}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old", type=Path)
    parser.add_argument("new", type=Path)
    options = parser.parse_args()
    old, new = (json.loads(file.read_bytes()) for file in (options.old, options.new))

    faults = list(differences(options.old.stem, old, new))
    if list(new)[-3:] != ["warnings", "errors", "ok"]:
        faults.append("the report does not end in warnings, errors and ok")
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
