# SPDX-License-Identifier: BSD-3-Clause
"""The tables of small UCP operations on malloc'ed memory."""

from .modes import CIPHER_OF, MODES
from .plan import Plan, RatioRow, Rows, Series, ValueRow, at_most
from .programs import FrameCipher, UcpWork
from .ucp_cost import UcpCost

LABELS = {
    "tag8": "tag send and receive, 8 B",
    "tag256": "tag send and receive, 256 B",
    "put": "put and flush, 8 B",
    "get": "get, 8 B",
    "fadd": "fetch-add",
}
BOUNDS = {
    "sealed": {"tag8": 1.35, "tag256": 1.4, "put": 2.3, "get": 3.0, "fadd": 1.8},
    "open": {"tag8": 1.05, "tag256": 1.1, "put": 1.9, "get": 2.3, "fadd": 1.4},
}

# Valgrind slows the owner about 50 times, so the default is stretched as much.
SLOWED = {"UCX_RC_CCBUF_ASYNC_INTERVAL": "400ms"}


def ucp_cost(plan: Plan, mode: str) -> Series:
    settings = {**MODES[mode], **SLOWED}
    return plan.counted(f"ucp.rc_ccbuf.{mode}", UcpCost("coco", "rc_ccbuf"), settings)


def instructions(mode: str, plan: Plan) -> Rows:
    ours = ucp_cost(plan, mode)
    stock = plan.counted("ucp.rc_mlx5", UcpCost("plain", "rc_x"))
    for operation, bound in BOUNDS[mode].items():
        key = f"{operation}.instructions"
        label = f"Instructions, {LABELS[operation]}"
        yield RatioRow(label, ours[key], "rc_mlx5", stock[key], at_most(bound))


def cipher(plan: Plan) -> Rows:
    for mode in ("sealed", "aegis128l"):
        name = CIPHER_OF[mode]
        ours = plan.timed(f"cipher.{name}", FrameCipher(name), msec=100)
        label = f"ns to seal and open a 32-byte frame, {name}"
        yield RatioRow(
            label, ours["module"], "fastest library", ours["fastest"], at_most(1.2)
        )

    for operation, label in LABELS.items():
        figure = ucp_cost(plan, "sealed")[f"{operation}.cipher"]
        yield ValueRow(f"Instructions in the cipher library, {label}", figure)


def burst(plan: Plan) -> Rows:
    if not plan.has_simulator("the work requests of a burst"):
        return
    for mode in BOUNDS:
        ours = plan.counted(f"burst.rc_ccbuf.{mode}", UcpWork("burst"), MODES[mode])
        for operation in ("put", "tag"):
            label = f"Work requests for each of 10,000, 8-byte {operation}, {mode}"
            yield ValueRow(label, ours[operation], at_most(0.25))


def seldom(plan: Plan) -> Rows:
    ours = plan.counted("seldom.rc_ccbuf", UcpCost("coco", "rc_ccbuf", ["tag8"], 1000))
    yield RatioRow(
        "Instructions on the owner's thread",
        ours["tag8.own_thread"],
        "tight poller",
        ucp_cost(plan, "sealed")["tag8.own_thread"],
        at_most(1.3),
    )
    yield ValueRow("Instructions on the progress thread", ours["tag8.other_threads"])
    yield ValueRow("Allocations, on any thread", ours["tag8.allocations"], at_most(0))


def with_pool(plan: Plan) -> Rows:
    """The progress thread's ticks make counts differ by up to a hundredth."""
    on, off = (
        plan.counted(
            f"pool.rc_ccbuf.{threads}",
            UcpCost("coco", "rc_ccbuf", ["tag8", "get"]),
            {"UCX_CCBUF_THREADS": threads, **SLOWED},
        )
        for threads in ("2", "0")
    )
    for operation in ("tag8", "get"):
        key = f"{operation}.instructions"
        label = f"Instructions with the pool, {LABELS[operation]}"
        yield RatioRow(label, on[key], "without", off[key], at_most(1.01))
