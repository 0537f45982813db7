# SPDX-License-Identifier: BSD-3-Clause
"""The tables by name. Each is made of functions that add series and yield rows."""

from collections.abc import Callable
from functools import partial

from . import tables_bulk as bulk
from . import tables_routes as routes
from . import tables_small as small
from . import tables_uct as uct
from .modes import MODES
from .plan import Plan, Rows


class Table:
    def __init__(self, title: str, *parts: Callable[[Plan], Rows]) -> None:
        self.title = title
        self.parts = parts

    def rows(self, plan: Plan) -> Rows:
        for part in self.parts:
            yield from part(plan)


SEALED_SMALL = partial(small.instructions, "sealed")
OPEN_SMALL = partial(small.instructions, "open")

# Those that run when none is named
USUAL_TABLES = {
    "default": Table(
        "UCP, malloc'ed memory, sealed",
        SEALED_SMALL,
        partial(bulk.against_tcp, {"sealed": 1}),
    ),
    "open": Table(
        "the same in open mode, and with the other cipher",
        OPEN_SMALL,
        partial(bulk.against_tcp, {"open": 1.5, "aegis128l": 1}),
    ),
    "cipher": Table("the cipher on short frames", small.cipher),
    "burst": Table("frames that share a work request", small.burst),
    "seldom": Table("owners that poll once a millisecond", small.seldom),
    "bulk": Table(
        "bulk data on one core",
        *(partial(bulk.one_core, mode) for mode in MODES),
        bulk.datagrams,
    ),
    "batch": Table("2,048 operations of 64 KiB on a sleeping target", bulk.batch),
    "first": Table("a first transfer", bulk.first_transfer),
    "sweep": Table("bandwidth by size", bulk.sweep),
    "protocols": Table("UCP's choice against the best forced one", bulk.protocols),
    "threads": Table("several cores", bulk.threads, small.with_pool),
    "cores": Table("cores to fill a link", bulk.cores),
    "shared": Table("zero copy on ucp_mem_map buffers", routes.shared),
    "pinned": Table("zero copy from malloc, on an ordinary NIC", routes.pinned),
    "eager": Table("long eager fragments", routes.eager),
    "node": Table("two ranks on one node", routes.node),
    "am": Table(
        "instructions of the transports alone",
        uct.instructions,
        partial(uct.idle, 1),
        partial(uct.idle, 1000),
        uct.verbs,
    ),
    "work": Table("the NIC's work for a lone operation", uct.work, uct.trips),
    "cost": Table("host time of an active message", uct.cost),
    "scale": Table("what a peer costs", uct.scale),
    "async": Table("the progress thread", uct.progress_thread),
}

# The others: parts of those, which hold nothing but counts, and the profile
TABLES = {
    **USUAL_TABLES,
    "sealed-counts": Table("UCP's instructions, sealed", SEALED_SMALL),
    "open-counts": Table("UCP's instructions, open", OPEN_SMALL),
    "uct-counts": Table("UCT's instructions", uct.instructions, partial(uct.idle, 1)),
    "profile": Table("where the time of a stream goes", bulk.profile),
}
