# SPDX-License-Identifier: BSD-3-Clause
"""Checks the layers of the module's folder, and prints each fault.

A file includes and calls only its own layer and lower ones. Within a layer the
modules, each a .c, .h and .inl of one name, form no circle of calls. proto/ names
no particular link. Any use of a function's name counts as a call.
"""

import argparse
import json
import os
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

# From the top to the bottom
LAYERS = ("base", "proto", "link", "flow", "crypto", "mem", "wire", "hw", "abi")

LINK_NAMES = {"rc", "ud", "srd"}
LINK_INTERFACE = {Path("link/link.h"), Path("link/dispatch.h")}
INCLUDE_PREFIX = "uct/ib/ccbuf/"

CTAGS = (
    "ctags",
    "--options=NONE",
    "--output-format=json",
    "--language-force=C",
    "--kinds-C=fph",
    "--extras=+r",
    "--fields=+n",
    "--sort=no",
    # ctags would take this attribute for the function's name.
    "-IUCS_F_PRINTF+",
)
LEXER = ("clang-21", "-cc1", "-x", "c", "-dump-raw-tokens")
TOKEN = re.compile(r"^(\w+) '(.*?)'\t.*?\tLoc=<(.+?):(\d+):\d+>$", re.M | re.S)


class Mention(NamedTuple):
    name: str
    line: int


@dataclass
class Source:
    path: Path  # Within the module's folder
    includes: list[Mention] = field(default_factory=list)
    identifiers: list[Mention] = field(default_factory=list)
    members_and_tags: set[Mention] = field(default_factory=set)
    prototypes: set[Mention] = field(default_factory=set)
    functions: set[str] = field(default_factory=set)
    private_functions: set[str] = field(default_factory=set)  # Static, in a .c file

    @property
    def layer(self) -> str:
        return self.path.parts[0]

    @property
    def module(self) -> Path:
        return self.path.with_suffix("")


Sources = dict[Path, Source]


class Dependency(NamedTuple):
    source: Source
    mention: Mention
    target: Source

    @property
    def place(self) -> str:
        return f"{self.source.path}:{self.mention.line}"


def run(
    tool: tuple[str, ...], folder: Path, sources: Sources
) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [*tool, *sources], cwd=folder, capture_output=True, text=True, check=True
    )


def read_tags(folder: Path, sources: Sources) -> None:
    for tag in map(json.loads, run(CTAGS, folder, sources).stdout.splitlines()):
        source = sources[Path(tag["path"])]
        if tag["kind"] == "header":
            source.includes.append(Mention(tag["name"], tag["line"]))
        elif tag["kind"] == "prototype":
            source.prototypes.add(Mention(tag["name"], tag["line"]))
        elif tag.get("file") and source.path.suffix == ".c":
            source.private_functions.add(tag["name"])
        else:
            source.functions.add(tag["name"])


def read_identifiers(folder: Path, sources: Sources) -> None:
    previous = ""
    for kind, text, path, line in TOKEN.findall(run(LEXER, folder, sources).stderr):
        if kind == "raw_identifier":
            source, mention = sources[Path(path)], Mention(text, int(line))
            source.identifiers.append(mention)
            if previous in (".", "->", "struct", "union", "enum"):
                source.members_and_tags.add(mention)
        previous = text.strip() or previous


def read_sources(folder: Path) -> Sources:
    paths = [
        path.relative_to(folder)
        for path in sorted(folder.rglob("*"))
        if path.suffix in (".c", ".h", ".inl")
    ]
    if not paths:
        sys.exit(f"{folder} has no C files")
    sources = {path: Source(path) for path in paths}
    read_tags(folder, sources)
    read_identifiers(folder, sources)
    return sources


def find_includes(sources: Sources) -> Iterator[Dependency]:
    for source in sources.values():
        for mention in source.includes:
            beside = Path(os.path.normpath(source.path.parent / mention.name))
            from_top = Path(mention.name.removeprefix(INCLUDE_PREFIX))
            if target := sources.get(beside) or sources.get(from_top):
                yield Dependency(source, mention, target)


def find_calls(sources: Sources) -> Iterator[Dependency]:
    definers = defaultdict(list)
    for source in sources.values():
        for name in source.functions:
            definers[name].append(source)

    for source in sources.values():
        own = source.functions | source.private_functions
        no_calls = source.prototypes | source.members_and_tags
        for mention in source.identifiers:
            if mention.name not in own and mention not in no_calls:
                for target in definers[mention.name]:
                    yield Dependency(source, mention, target)


def check_folders(sources: Sources) -> Iterator[str]:
    for name in sorted({source.layer for source in sources.values()} - set(LAYERS)):
        yield f"{name}: it is in no layer; they are {', '.join(LAYERS)}"


def check_direction(verb: str, dependencies: list[Dependency]) -> Iterator[str]:
    depth = {layer: index for index, layer in enumerate(LAYERS)}
    for one in dependencies:
        ours, theirs = one.source.layer, one.target.layer
        if ours in depth and theirs in depth and depth[theirs] < depth[ours]:
            yield f"{one.place}: {ours} {verb} {one.mention.name} of {theirs}, above it"


def check_circles(calls: list[Dependency]) -> Iterator[str]:
    edges: dict[Path, dict[Path, Dependency]] = defaultdict(dict)
    for call in calls:
        source, target = call.source, call.target
        if source.layer == target.layer and source.module != target.module:
            edges[source.module].setdefault(target.module, call)

    def reached_from(start: Path) -> set[Path]:
        reached: set[Path] = set()
        frontier = {start}
        while frontier:
            frontier = {to for one in frontier for to in edges.get(one, ())} - reached
            reached |= frontier
        return reached

    reach = {module: reached_from(module) for module in edges}
    circles = {
        tuple(sorted(other for other in reached if module in reach.get(other, ())))
        for module, reached in reach.items()
    }
    for circle in sorted(circles - {()}):
        lines = [f"a circle of calls among {', '.join(map(str, circle))}:"]
        lines += [
            f"  {module} -> {to}: {call.mention.name} at {call.place}"
            for module in circle
            for to, call in sorted(edges[module].items())
            if to in circle
        ]
        yield "\n".join(lines)


def check_proto(sources: Sources, includes: list[Dependency]) -> Iterator[str]:
    for source in sources.values():
        if source.layer != "proto":
            continue
        # The lexer cuts the path in an #include <...> into identifiers.
        include_lines = {mention.line for mention in source.includes}
        code = [one for one in source.identifiers if one.line not in include_lines]
        for name, line in dict.fromkeys(source.includes + code):
            if LINK_NAMES & set(re.split(r"[\W_]", name.lower())):
                yield f"{source.path}:{line}: proto names a particular link: {name}"

    for one in includes:
        is_into_link = (one.source.layer, one.target.layer) == ("proto", "link")
        if is_into_link and one.target.path not in LINK_INTERFACE:
            yield (
                f"{one.place}: proto includes {one.target.path}; "
                "of link it may include only link.h and dispatch.h"
            )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    sources = read_sources(parser.parse_args().folder)
    includes, calls = list(find_includes(sources)), list(find_calls(sources))

    faults = [
        *check_folders(sources),
        *check_direction("includes", includes),
        *check_direction("calls", calls),
        *check_circles(calls),
        *check_proto(sources, includes),
    ]
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
