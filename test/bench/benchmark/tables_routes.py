# SPDX-License-Identifier: BSD-3-Clause
"""The tables of other routes than the default's: zero copy, eager, and one node."""

from .machine import Settings
from .modes import OPEN
from .plan import Plan, RatioRow, Rows, ValueRow, at_least, at_most, size_name
from .streams import NicBytes, Routes, Stream
from .tables_bulk import BULK, BULK_RATE
from .uct import PeerCost

LONG_SEGMENT: Settings = {**OPEN, "UCX_RC_CCBUF_SEG_SIZE": "64k"}
EAGER: Settings = {**LONG_SEGMENT, "UCX_RNDV_THRESH": "inf", "UCX_ZCOPY_THRESH": "inf"}


def shared(plan: Plan) -> Rows:
    """Both on the plain NIC, so that the simulator's DMA takes the same path."""
    ours = plan.timed(
        "shared.rc_ccbuf",
        Routes("plain", "rc_ccbuf", [BULK], options=["-m"]),
        {**OPEN, "UCX_ALLOC_PRIO": "md:ccbuf"},
    )
    stock = plan.timed(
        "shared.rc_mlx5",
        Stream("plain", "rc_x", [BULK], options=["-m"]),
        {"UCX_ALLOC_PRIO": "mmap"},
    )
    yield RatioRow(
        "GB/s, 4 MiB", ours[BULK_RATE], "rc_mlx5", stock[BULK_RATE], at_least(0.95)
    )
    yield ValueRow("Bytes staged by a CPU", ours["staged"], at_most(0))
    # UCP's rendezvous headers are copied into frames. Payload would be far more.
    yield ValueRow("Bytes in frames per million", ours["framed"], at_most(1000))


def pinned(plan: Plan) -> Rows:
    """From malloc to malloc, which both sides register with the plain NIC."""
    ours = plan.timed("pinned.rc_ccbuf", Routes("plain", "rc_ccbuf", [BULK]), OPEN)
    stock = plan.timed("pinned.rc_mlx5", Stream("plain", "rc_x", [BULK]))
    yield RatioRow(
        "GB/s, 4 MiB", ours[BULK_RATE], "rc_mlx5", stock[BULK_RATE], at_least(0.95)
    )
    yield ValueRow("Bytes staged by a CPU", ours["staged"], at_most(0))


def eager(plan: Plan) -> Rows:
    stream = Stream("coco", "rc_ccbuf", [BULK])
    yield RatioRow(
        "GB/s, 4 MiB in eager copies of 64 KiB",
        plan.timed("eager.rc_ccbuf", stream, EAGER)[BULK_RATE],
        "rendezvous",
        plan.timed("bulk.rc_ccbuf.open", stream, OPEN)[BULK_RATE],
        at_least(0.7),
    )

    if not plan.has_simulator("the shared memory of an idle peer"):
        return
    peers = PeerCost("rc_ccbuf", 100)
    yield RatioRow(
        "Shared KiB for an idle peer",
        plan.counted("peers.100.rc_ccbuf.64k", peers, LONG_SEGMENT)["shared_kib"],
        "by default",
        plan.counted("peers.100.rc_ccbuf", peers)["shared_kib"],
        at_most(1),
    )


def node(plan: Plan) -> Rows:
    sizes = [64, 65536, BULK]
    tls = "rc_ccbuf,sm,self"
    ours = plan.timed("node.rc_ccbuf", Stream("coco", tls, sizes), msec=100)
    stock = plan.timed("node.sm", Stream("plain", "sm,self", sizes), msec=100)
    for size in sizes:
        label, key = f"GB/s, {tls}, {size_name(size)}", f"ucp.{size}.wall"
        yield RatioRow(label, ours[key], "sm,self", stock[key], at_least(0.95))

    if not plan.has_simulator("the NIC's bytes on one node"):
        return
    # Sealed, UCP would find the NIC too slow to use even when it may.
    never, always = (
        plan.counted(
            f"node.rc_ccbuf.{value}",
            NicBytes("coco", tls, sizes),
            {**OPEN, "UCX_CCBUF_INTRA_NODE": value},
            50,
        )["bytes"]
        for value in ("n", "y")
    )
    yield ValueRow("Bytes through the NIC", never, at_most(0), "otherwise", always)
