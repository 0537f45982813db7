# SPDX-License-Identifier: BSD-3-Clause
"""The tables of the transports alone, through UCT."""

from . import uct
from .machine import Settings
from .modes import MODES, OPEN, TRANSPORTS, doublings, nic_of
from .plan import Figure, Plan, RatioRow, Rows, Series, ValueRow, at_most, size_name


def open_mode(transport: str) -> Settings:
    return OPEN if transport.endswith("_ccbuf") else {}


def operation_series(plan: Plan, operation: str, transport: str) -> Series:
    measurement = uct.Operation(nic_of(transport), transport, operation)
    return plan.counted(f"{operation}.{transport}", measurement, open_mode(transport))


def instructions(plan: Plan) -> Rows:
    for operation, ours, stock, bound in (
        ("am", "rc_ccbuf", "rc_mlx5", 1.25),
        ("put", "rc_ccbuf", "rc_mlx5", 1.25),
        ("fadd", "rc_ccbuf", "rc_mlx5", 1.25),
        ("am", "ud_ccbuf", "ud_mlx5", 1),
        ("am", "srd_ccbuf", "srd", 1.1),
    ):
        if not plan.machine.has(nic_of(ours)):
            plan.skipped.add(f"{ours}, which this NIC does not have")
            continue
        yield RatioRow(
            f"Instructions, 8-byte {operation}, {ours}",
            operation_series(plan, operation, ours)["instructions"],
            stock,
            operation_series(plan, operation, stock)["instructions"],
            at_most(bound),
        )


def idle(peers: int, plan: Plan) -> Rows:
    def figure(transport: str) -> Figure:
        measurement = uct.IdleProgress(nic_of(transport), transport, peers)
        name = f"idle.{peers}.{transport}"
        return plan.counted(name, measurement, open_mode(transport))["instructions"]

    stock = figure("rc_mlx5")
    for transport in TRANSPORTS:
        label = f"Instructions, idle progress, peers: {peers}, {transport}"
        yield RatioRow(label, figure(transport), "rc_mlx5", stock, at_most(1.25))


def work(plan: Plan) -> Rows:
    def label(key: str, transport: str) -> str:
        return f"Per message, {key.replace('_', ' ')}, {transport}"

    for transport in TRANSPORTS:
        ours = operation_series(plan, "am", transport)
        for key in ("system_calls", "allocations"):
            yield ValueRow(label(key, transport), ours[key], at_most(0))

    if not plan.has_simulator("the NIC's work per message"):
        return
    bounds = {"work_requests": 1.1, "doorbells": 1.1, "completions": 1.15}
    stock = plan.counted("work.rc_mlx5", uct.NicWork("plain", "rc_mlx5", "am"))
    for transport in TRANSPORTS:
        ours = plan.counted(
            f"work.{transport}", uct.NicWork("coco", transport, "am"), OPEN
        )
        for key, bound in bounds.items():
            yield ValueRow(
                label(key, transport), ours[key], at_most(bound), "rc_mlx5", stock[key]
            )


def trips(plan: Plan) -> Rows:
    """A second round trip would make it 2. Credits get the tenth that messages have."""
    if not plan.has_simulator("round trips"):
        return
    for transport in TRANSPORTS:
        for operation in ("put", "get", "fadd"):
            measurement = uct.NicWork("coco", transport, operation)
            ours = plan.counted(f"trips.{operation}.{transport}", measurement, OPEN)
            for way in ("out", "back"):
                label = f"Work requests {way}, private {operation}, {transport}"
                yield ValueRow(label, ours[way], at_most(1.1))


def cost(plan: Plan) -> Rows:
    def add(name: str, transport: str, settings: Settings) -> Series:
        measurement = uct.HostTime(nic_of(transport), transport, doublings(8, 8192))
        return plan.timed(f"cost.{name}", measurement, settings, 15)

    ours = {mode: add(f"rc_ccbuf.{mode}", "rc_ccbuf", MODES[mode]) for mode in MODES}
    others = {
        name: add(name, name, open_mode(name)) for name in ("ud_ccbuf", "rc_mlx5")
    }
    for size in (8, 8192):
        for mode, series in ours.items():
            label = f"Host ns, {size_name(size)}, {mode}"
            yield RatioRow(label, series[size], "rc_mlx5", others["rc_mlx5"][size])


def verbs(plan: Plan) -> Rows:
    rc_verbs = operation_series(plan, "am", "rc_verbs")["instructions"]
    for transport in TRANSPORTS:
        on_verbs = plan.counted(
            f"am.{transport}.verbs",
            uct.Operation("coco", transport, "am"),
            {**OPEN, "UCX_CCBUF_BACKEND": "verbs"},
        )
        label = f"Instructions, 8-byte am, {transport} on verbs"
        yield RatioRow(label, on_verbs["instructions"], "rc_verbs", rc_verbs)


def scale(plan: Plan) -> Rows:
    for transport in TRANSPORTS:
        for peers in (100, 1000):
            measurement = uct.PeerCost(transport, peers)
            ours = plan.counted(f"peers.{peers}.{transport}", measurement)
            label = f"{peers} peers, {transport}"
            yield ValueRow(f"{label}, ms to contact all", ours["total_ms"])
            yield ValueRow(f"{label}, descriptors each", ours["descriptors"])
            yield ValueRow(f"{label}, private KiB each", ours["private_kib"])
            if plan.has_simulator("the shared memory of an idle peer"):
                yield ValueRow(f"{label}, shared KiB each", ours["shared_kib"])


def progress_thread(plan: Plan) -> Rows:
    for transport in TRANSPORTS:
        for owner in ("idle", "busy"):
            measurement = uct.ProgressThread(transport, owner)
            ours = plan.counted(f"async.{owner}.{transport}", measurement)
            label = f"Owner {owner}, {transport}"
            yield ValueRow(f"{label}, process, % of a core", ours["process"])
            yield ValueRow(f"{label}, progress thread, %", ours["thread"])
            yield ValueRow(f"{label}, its wake-ups/s", ours["wakeups"])
