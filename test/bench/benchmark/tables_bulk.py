# SPDX-License-Identifier: BSD-3-Clause
"""The tables of bulk data through UCP, on malloc'ed memory."""

import math
import shutil
from collections.abc import Sequence
from functools import partial

from .machine import Settings
from .modes import CIPHER_OF, MODES, OPEN, STOCK_TLS, doublings, nic_of
from .plan import (
    USUAL_MSEC,
    Derived,
    Figure,
    Plan,
    RatioRow,
    Rows,
    Series,
    ValueRow,
    WorstRow,
    at_least,
    at_most,
)
from .programs import CopyStage, UcpWork
from .streams import SIDES, CpuTime, Profile, Stream
from .uct import without_timers

BULK = 4 << 20
BULK_RATE = f"ucp.{BULK}.wall"
BATCH, PIECE = 2048, 64 << 10

TCP: Settings = {
    "UCX_CCBUF_ENABLE": "n",
    "UCX_NET_DEVICES": "lo",
    "UCX_TCP_TX_SEG_SIZE": "256k",
    "UCX_TCP_RX_SEG_SIZE": "256k",
}

# UCP's settings that force each protocol
RMA_WAYS = {"bcopy": "ZCOPY_THRESH=inf", "zcopy": "ZCOPY_THRESH=0"}
MESSAGE_WAYS = {
    **{way: f"RNDV_THRESH=inf,{setting}" for way, setting in RMA_WAYS.items()},
    "rndv_get": "RNDV_THRESH=0,RNDV_SCHEME=get_zcopy",
    "rndv_put": "RNDV_THRESH=0,RNDV_SCHEME=put_zcopy",
    "rndv_am": "RNDV_THRESH=0,RNDV_SCHEME=am",
}
WAYS = {"tag": MESSAGE_WAYS, "am": MESSAGE_WAYS, "put": RMA_WAYS, "get": RMA_WAYS}


def end_to_end(
    plan: Plan, prefix: str, name: str, sizes: Sequence[int], msec: int = USUAL_MSEC
) -> Series:
    """The name is a mode of rc_ccbuf, or another transport."""
    if name in MODES:
        stream = Stream("coco", "rc_ccbuf", sizes)
        return plan.timed(f"{prefix}.rc_ccbuf.{name}", stream, MODES[name], msec)
    stream = Stream(nic_of(name), STOCK_TLS.get(name, name), sizes)
    return plan.timed(f"{prefix}.{name}", stream, TCP if name == "tcp" else {}, msec)


def against_tcp(modes: dict[str, float], plan: Plan) -> Rows:
    tcp = end_to_end(plan, "bulk", "tcp", [BULK])[BULK_RATE]
    for mode, bound in modes.items():
        ours = end_to_end(plan, "bulk", mode, [BULK])[BULK_RATE]
        label = f"GB/s from end to end, 4 MiB tag, {mode}"
        yield RatioRow(label, ours, "tcp", tcp, at_least(bound))


def sweep(plan: Plan) -> Rows:
    """For the plot. Its rows set the default mode beside the stock transport."""
    sizes = doublings(1 << 10, 1 << 20 if plan.is_quick else 64 << 20)[::2]
    series = {
        name: end_to_end(plan, "sweep", name, sizes, 25)
        for name in (*MODES, "tcp", "rc_mlx5", "ud_ccbuf")
    }
    key = f"ucp.{min(BULK, sizes[-1])}.wall"
    for name in ("sealed", "ud_ccbuf"):
        label = f"GB/s from end to end, 4 MiB tag, {name}"
        yield RatioRow(label, series[name][key], "rc_mlx5", series["rc_mlx5"][key])


def cpu_time(plan: Plan, operation: str, mode: str) -> Series:
    stream = CpuTime("coco", "rc_ccbuf", [BULK], operation, ["-l", CIPHER_OF[mode]])
    return plan.timed(f"cpu.rc_ccbuf.{mode}.{operation}", stream, MODES[mode], 30)


def one_core(mode: str, plan: Plan) -> Rows:
    for operation in ("tag", "put", "get"):
        series = cpu_time(plan, operation, mode)
        for side in SIDES:
            yield RatioRow(
                f"GB/s of CPU time, 4 MiB {operation}, {mode}, {side}",
                series[f"ucp.{BULK}.{side}"],
                "limit",
                series[f"limit.{BULK}.{side}"],
                at_least(0.85),
            )


def datagrams(plan: Plan) -> Rows:
    key = f"ucp.{BULK}.busier"
    ours = plan.timed("cpu.ud_ccbuf", CpuTime("coco", "ud_ccbuf", [BULK]), OPEN, 100)
    yield RatioRow(
        "GB/s of CPU time, 4 MiB tag, open ud_ccbuf, busier side",
        ours[key],
        "rc_ccbuf",
        cpu_time(plan, "tag", "open")[key],
        at_least(0.5),
    )


def batch(plan: Plan) -> Rows:
    size = BATCH * PIECE
    for mode in ("sealed", "open"):
        for operation in ("get", "put"):
            options = ("-b", PIECE, "-l", CIPHER_OF[mode])
            stream = CpuTime("coco", "rc_ccbuf", [size], operation, options)
            name = f"batch.rc_ccbuf.{mode}.{operation}"
            series = plan.timed(name, stream, MODES[mode], 1)
            yield RatioRow(
                f"GB/s of CPU time, {operation}, {mode}, busier side",
                series[f"ucp.{size}.busier"],
                "limit",
                series[f"limit.{size}.busier"],
                at_least(0.75),
            )
            if plan.has_simulator("the work requests of a batch"):
                each = Derived(lambda n: n / BATCH, [series[f"ucp.{size}.requests"]])
                label = f"Work requests for each {operation}, {mode}"
                yield ValueRow(label, each, at_most(2))


def largest(*values: float) -> float:
    return max(values)


def first_transfer(plan: Plan) -> Rows:
    if not plan.has_simulator("the round trips of a first transfer"):
        return
    # With a pool, a side's turn could end while a copy is still running.
    settings = {**without_timers("rc_ccbuf"), "UCX_CCBUF_THREADS": "0"}
    ours = plan.counted("first.rc_ccbuf", UcpWork("trips"), settings)
    # A new connection's first rendezvous also waits for UCP's own wire-up.
    both = ("first", "quiet")
    for operation, cases in {"put": both, "get": both, "tag": ("quiet",)}.items():
        yield RatioRow(
            f"Round trips, 256 KiB {operation}, without a lease",
            Derived(largest, [ours[f"{operation}.{case}"] for case in cases]),
            "busy one",
            ours[f"{operation}.warm"],
            at_most(1),
        )


def protocols(plan: Plan) -> Rows:
    """The ways take turns within one run, so one round is enough."""
    sizes = [8, 64, *doublings(256, 256 << 10), *doublings(1 << 20, 64 << 20)[::2]]
    # The switch to rendezvous lies near these.
    sizes = sorted([*sizes, 12 << 10, 24 << 10, 48 << 10])
    sizes = sizes[:6] if plan.is_quick else sizes
    for mode in ("sealed", "open"):
        for operation, ways in WAYS.items():
            options = [f"-w{way}:{settings}" for way, settings in ways.items()]
            stream = CpuTime("coco", "rc_ccbuf", sizes, operation, options)
            name = f"protocols.rc_ccbuf.{mode}.{operation}"
            series = plan.counted(name, stream, MODES[mode], 20)
            label = f"GB/s of CPU time, {operation}, {mode}, at worst"
            yield WorstRow(label, series, list(ways), sizes, at_least(0.85))


def share(plan: Plan, mode: str, part: str) -> Figure | None:
    if not shutil.which("perf"):
        plan.skipped.add("the shares of the work, for want of perf")
        return None
    settings = {**MODES[mode], "UCX_CCBUF_THREADS": "1"}
    stream = Profile("coco", "rc_ccbuf", [BULK])
    return plan.counted(f"profile.rc_ccbuf.{mode}", stream, settings, 800)[part]


def profile(plan: Plan) -> Rows:
    parts = {
        "parallel": "copies and cipher, with the lock free",
        "locked_copies": "copies and cipher, under the lock",
        "protocol": "UCP and the protocol",
    }
    for mode in MODES:
        for part, name in parts.items():
            if percent := share(plan, mode, part):
                yield ValueRow(f"% of the work in {name}, {mode}", percent)


def threads(plan: Plan) -> Rows:
    for mode in MODES:
        if serial := share(plan, mode, "serial"):
            label = f"% of the work that is serial or under a lock, {mode}"
            yield ValueRow(label, serial, at_most(8))

    for mode in MODES:
        stage = plan.timed(f"stage.{mode}", CopyStage(CIPHER_OF[mode]), msec=5)
        for side, way in zip(SIDES, ("from_user", "to_user"), strict=True):
            label = f"GB/s of the copy stage on two threads, {mode}, {side}"
            two, one = stage[f"{way}_pooled"], stage[f"{way}_alone"]
            yield RatioRow(label, two, "on one", one, at_least(1.7))


def cores_needed(gbits: int, rate: float, serial_percent: float = 0) -> float:
    """Amdahl's law: n cores take serial + (1 - serial) / n of one core's time."""
    serial = serial_percent / 100
    time_left = rate / (gbits / 8) - serial
    return math.ceil((1 - serial) / time_left) if time_left > 0 else math.inf


def cores(plan: Plan) -> Rows:
    for mode in MODES:
        rate = cpu_time(plan, "tag", mode)[f"ucp.{BULK}.busier"]
        if not (serial := share(plan, mode, "serial")):
            return
        for gbits in (100, 200, 400):
            model = partial(cores_needed, gbits)
            yield ValueRow(
                f"Cores of one rank for {gbits} Gb/s, {mode} (a model)",
                Derived(model, [rate, serial]),
                None,
                "ranks of one core",
                Derived(model, [rate]),
            )
