# SPDX-License-Identifier: BSD-3-Clause
"""FOLDER TIMEOUT: finds this Python's copies of UCX, and lets each load its modules.

ccbuf_info holds this text, and runs it in the user's Python. FOLDER has our
module. The facts go to descriptor 3, as a JSON list with an object for each copy.
"""

from __future__ import annotations

import ctypes
import json
import os
import re
import shlex
import signal
import sys
import tempfile
from pathlib import Path

LIBUCP = re.compile(r"libucp(-[^.]+)?\.so[.0-9]*")
COMPONENT_FIELD_NAME = 1


def find_copies() -> list[Path]:
    """Those of wheels, and that of a conda environment."""
    files = list(Path(sys.prefix, "lib").glob("libucp*"))
    for entry in sys.path:
        if entry.endswith("-packages") or entry in os.getenv("PYTHONPATH", "").split(
            ":"
        ):
            files += Path(entry).rglob("libucp*")
    return sorted(
        {
            file.resolve()
            for file in files
            if LIBUCP.fullmatch(file.name) and file.is_file()
        }
    )


def load(library: Path) -> None:
    """Loads it as Python's packages do, and prints its version and components."""
    ucp = ctypes.CDLL(str(library), os.RTLD_LOCAL)
    ucp.ucp_get_version_string.restype = ctypes.c_char_p
    print("version:", ucp.ucp_get_version_string().decode(), flush=True)

    components, count = ctypes.POINTER(ctypes.c_void_p)(), ctypes.c_uint()
    ucp.uct_query_components(ctypes.byref(components), ctypes.byref(count))
    for component in components[: count.value]:
        # A uct_component_attr_t: the mask, and then the name
        attr = (ctypes.c_uint64 * 64)(COMPONENT_FIELD_NAME)
        ucp.uct_component_query(ctypes.c_void_p(component), attr)
        name = ctypes.string_at(ctypes.addressof(attr) + 8)
        print("component:", name.decode(), flush=True)


def probe(library: Path, timeout: int, settings: dict[str, str]) -> list[str]:
    """Returns what load() and UCX print, in a process that holds no other copy."""
    # JSON allows the newline, which tells ccbuf_info that we have got further.
    os.write(3, b"\n")
    with tempfile.TemporaryFile() as log:
        child = os.fork()
        if child == 0:
            try:
                os.dup2(log.fileno(), 1)
                os.dup2(log.fileno(), 2)
                os.environ.update(settings, UCX_LOG_LEVEL="warn", UCX_LOG_FILE="stderr")
                signal.alarm(timeout)
                load(library)
            except (OSError, AttributeError) as error:
                print(error, flush=True)
            finally:
                os._exit(0)

        status = os.waitpid(child, 0)[1]
        log.seek(0)
        lines = log.read().decode(errors="replace").splitlines()

    if os.WIFSIGNALED(status):
        lines.append(f"its process ended: {signal.strsignal(os.WTERMSIG(status))}")
    return lines


def examine(library: Path, folder: str, timeout: int) -> dict[str, str | bool]:
    lines = probe(library, timeout, {})
    is_loaded = "component: ccbuf" in lines
    facts = {"library": str(library), "version": "", "said": ""}

    if not is_loaded:
        path = ":".join(filter(None, [os.getenv("UCX_PLUGIN_PATH"), folder]))
        lines = probe(library, timeout, {"UCX_PLUGIN_PATH": path})
        if "component: ccbuf" in lines:
            modules = shlex.quote(str(library.parent / "ucx"))
            ours = shlex.quote(f"{folder}/libuct_ccbuf.so")
            facts["setting"] = f"UCX_PLUGIN_PATH={shlex.quote(path)}"
            facts["link"] = f"mkdir -p {modules} && ln -sf {ours}* {modules}"

    for line in lines:
        if line.startswith("version: "):
            facts["version"] = line.split()[1]
        elif not line.startswith("component: ") and not facts["said"]:
            facts["said"] = re.sub(r"^\[.* UCX +[A-Z]+ +", "", line)

    # JSON has no way to write a byte that is not UTF-8.
    texts = {
        key: os.fsencode(text).decode(errors="replace") for key, text in facts.items()
    }
    return {**texts, "loaded": is_loaded}


def main() -> None:
    copies = [examine(copy, sys.argv[1], int(sys.argv[2])) for copy in find_copies()]
    with os.fdopen(3, "w") as report:
        json.dump(copies, report)


main()
