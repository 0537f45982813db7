# SPDX-License-Identifier: BSD-3-Clause
"""What the benchmark measures, and the targets.

A table is a function that adds series to the plan and yields rows.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from . import measure, perf
from .machine import Nic, Settings
from .plan import (
    USUAL_MSEC,
    Combined,
    Figure,
    Plan,
    RatioRow,
    Row,
    Series,
    StepRow,
    Target,
    ValueRow,
    at_least,
    at_most,
    best,
)

Rows = Iterator[Row]
Table = Callable[[Plan], Rows]

TRANSPORTS = ("rc_ccbuf", "ud_ccbuf")
CIPHERS = ("aes256gcm", "aegis128l")
MODES = ("open", *CIPHERS)
BULK = 4 << 20
SWEEP_MSEC = 25

# In the folder where the benchmark runs
KEY_FILE = "job.key"

TCP: Settings = {
    "UCX_NET_DEVICES": "lo",
    "UCX_TCP_TX_SEG_SIZE": "256k",
    "UCX_TCP_RX_SEG_SIZE": "256k",
}
LONG_SEGMENT: Settings = {"UCX_RC_CCBUF_SEG_SIZE": "64k"}
EAGER: Settings = {"UCX_RNDV_THRESH": "inf", "UCX_ZCOPY_THRESH": "inf", **LONG_SEGMENT}

# These aliases add the datagram transport that stock RC connects through.
STOCK_TLS = {"rc_mlx5": "rc_x", "rc_verbs": "rc_v", "ud_mlx5": "ud_x"}


def mode_settings(mode: str) -> Settings:
    if mode == "open":
        return {}
    return {
        "UCX_CCBUF_SEAL": "on",
        "UCX_CCBUF_KEY_FILE": KEY_FILE,
        "UCX_CCBUF_CIPHER": mode,
    }


def doublings(first: int, last: int) -> list[int]:
    return [first << shift for shift in range((last // first).bit_length())]


def nic_of(transport: str) -> Nic:
    """The stock transports cannot run in a confidential guest."""
    return "coco" if transport in TRANSPORTS else "plain"


def operation_series(plan: Plan, operation: str, transport: str) -> Series:
    measurement = measure.Operation(nic_of(transport), transport, operation)
    return plan.counted(f"{operation}.{transport}", measurement)


def ccbuf_bandwidth(
    plan: Plan, prefix: str, mode: str, sizes: Sequence[int], msec: int = USUAL_MSEC
) -> Series:
    measurement = measure.Bandwidth("coco", "rc_ccbuf", sizes)
    return plan.timed(
        f"{prefix}.rc_ccbuf.{mode}", measurement, mode_settings(mode), msec
    )


def limit_bandwidths(
    plan: Plan, prefix: str, mode: str, sizes: Sequence[int], msec: int = USUAL_MSEC
) -> list[Series]:
    return [
        plan.timed(
            f"{prefix}.limit.{mode}.{dma}", measure.Limit(mode, dma, sizes), msec=msec
        )
        for dma in (["none"] if plan.machine.is_real else ["write", "read"])
    ]


def other_bandwidth(
    plan: Plan,
    prefix: str,
    transport: str,
    sizes: Sequence[int],
    msec: int = USUAL_MSEC,
) -> Series:
    tls = STOCK_TLS.get(transport, transport)
    measurement = measure.Bandwidth(nic_of(transport), tls, sizes)
    settings = TCP if transport == "tcp" else {}
    return plan.timed(f"{prefix}.{transport}", measurement, settings, msec)


def instructions(
    operation: str, ours: str, stock: str, bound: float, plan: Plan
) -> Rows:
    yield RatioRow(
        f"Instructions, 8-byte {operation}, {ours}",
        operation_series(plan, operation, ours)["instructions"],
        stock,
        operation_series(plan, operation, stock)["instructions"],
        at_most(bound),
    )


def idle(peers: int, plan: Plan) -> Rows:
    def figure(transport: str) -> Figure:
        measurement = measure.IdleProgress(nic_of(transport), transport, peers)
        return plan.counted(f"idle.{peers}.{transport}", measurement)["instructions"]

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
    stock = plan.counted("work.rc_mlx5", measure.NicWork("plain", "rc_mlx5", "am"))
    for transport in TRANSPORTS:
        ours = plan.counted(
            f"work.{transport}", measure.NicWork("coco", transport, "am")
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
            measurement = measure.NicWork("coco", transport, operation)
            ours = plan.counted(f"trips.{operation}.{transport}", measurement)
            for way in ("out", "back"):
                label = f"Work requests {way}, private {operation}, {transport}"
                yield ValueRow(label, ours[way], at_most(1.1))


def bulk(mode: str, against_tcp: Target | None, plan: Plan) -> Rows:
    label = f"GB/s, 4 MiB, malloc, {mode}"
    ours = ccbuf_bandwidth(plan, "bulk", mode, [BULK])[BULK]
    limit = best(limit_bandwidths(plan, "bulk", mode, [BULK]), BULK)
    tcp = other_bandwidth(plan, "bulk", "tcp", [BULK])[BULK]
    yield RatioRow(label, ours, "limit", limit, at_least(0.8))
    yield RatioRow(label, ours, "tcp", tcp, against_tcp)


def shared(plan: Plan) -> Rows:
    """Both on the plain NIC, so that the simulator's DMA takes the same path."""
    ours = plan.timed(
        "shared.rc_ccbuf",
        measure.Routes("plain", "rc_ccbuf", [BULK], "mapped"),
        {"UCX_ALLOC_PRIO": "md:ccbuf"},
    )
    stock = plan.timed(
        "shared.rc_mlx5",
        measure.Bandwidth("plain", "rc_x", [BULK], "mapped"),
        {"UCX_ALLOC_PRIO": "mmap"},
    )
    yield RatioRow(
        "GB/s, 4 MiB, shared", ours[BULK], "rc_mlx5", stock[BULK], at_least(0.95)
    )
    yield ValueRow("Bytes staged by a CPU, shared", ours["staged"], at_most(0))
    # UCP's rendezvous headers are copied into frames. Payload would be far more.
    yield ValueRow("Bytes in frames per million, shared", ours["framed"], at_most(1000))


def sealed64(plan: Plan) -> Rows:
    for cipher in CIPHERS:
        ours = plan.timed(
            f"small.rc_ccbuf.{cipher}",
            measure.SealedTime(cipher),
            mode_settings(cipher),
        )
        parts = Combined("sum", [ours["open"], ours["cipher"]])
        yield ValueRow(
            f"Host ns, 64 bytes, {cipher}", ours["sealed"], None, "open + cipher", parts
        )
        yield ValueRow(
            f"Host ns beyond open and cipher, {cipher}", ours["excess"], at_most(100)
        )


def eager(plan: Plan) -> Rows:
    bandwidth = measure.Bandwidth("coco", "rc_ccbuf", [BULK])
    yield RatioRow(
        "GB/s, 4 MiB, eager bcopy of 64 KiB",
        plan.timed("eager.rc_ccbuf", bandwidth, EAGER)[BULK],
        "rendezvous",
        plan.timed("rendezvous.rc_ccbuf", bandwidth, {"UCX_RNDV_THRESH": "1m"})[BULK],
        at_least(0.7),
    )

    if not plan.has_simulator("the shared memory of an idle peer"):
        return
    peers = measure.PeerCost("rc_ccbuf", 100)
    usual = plan.counted("peers.100.rc_ccbuf", peers)
    yield RatioRow(
        "Shared KiB per idle peer, with 64 KiB",
        plan.counted("peers.100.rc_ccbuf.64k", peers, LONG_SEGMENT)["shared_kib"],
        "default",
        usual["shared_kib"],
        at_most(1),
    )


def node(plan: Plan) -> Rows:
    sizes = [64, 65536, BULK]
    tls = "rc_ccbuf,sm,self"
    ours = plan.timed("node.rc_ccbuf", measure.Bandwidth("coco", tls, sizes))
    stock = plan.timed("node.sm", measure.Bandwidth("coco", "sm,self", sizes))
    for size in sizes:
        label = f"GB/s, one node, {size} bytes"
        yield RatioRow(label, ours[size], "sm,self", stock[size], at_least(0.95))

    if not plan.has_simulator("the NIC's bytes on one node"):
        return
    moved = measure.NicBytes("coco", tls, sizes)
    yield ValueRow(
        "NIC bytes, one node, INTRA_NODE=n",
        plan.counted("node.rc_ccbuf.off", moved, {"UCX_CCBUF_INTRA_NODE": "n"})[
            "bytes"
        ],
        at_most(0),
        "with y",
        plan.counted("node.rc_ccbuf.on", moved, {"UCX_CCBUF_INTRA_NODE": "y"})["bytes"],
    )


def sweep_sizes(plan: Plan) -> list[int]:
    return doublings(1 << 10, 1 << 20 if plan.is_quick else 256 << 20)


def sweep_mode(mode: str, plan: Plan) -> Rows:
    sizes = sweep_sizes(plan)
    ours = ccbuf_bandwidth(plan, "sweep", mode, sizes, SWEEP_MSEC)
    limits = limit_bandwidths(plan, "sweep", mode, sizes, SWEEP_MSEC)
    yield StepRow(f"Worst step in GB/s, {mode}", ours, limits, sizes, at_least(0.85))


def sweep(plan: Plan) -> Rows:
    for mode in MODES:
        yield from sweep_mode(mode, plan)

    # The rest is only plotted.
    for transport in ("tcp", "rc_mlx5", "rc_verbs"):
        other_bandwidth(plan, "sweep", transport, sweep_sizes(plan), SWEEP_MSEC)
    # At a simulated doorbell for each datagram, more would take most of the run.
    sizes = [size for size in sweep_sizes(plan) if size <= 4 * BULK]
    for transport in ("ud_ccbuf", "ud_mlx5"):
        other_bandwidth(plan, "sweep", transport, sizes, SWEEP_MSEC)


def cost(plan: Plan) -> Rows:
    def add(name: str, transport: str, settings: Settings) -> Series:
        measurement = measure.HostTime(nic_of(transport), transport, doublings(8, 8192))
        return plan.timed(f"cost.{name}", measurement, settings, SWEEP_MSEC)

    ours = {
        mode: add(f"rc_ccbuf.{mode}", "rc_ccbuf", mode_settings(mode)) for mode in MODES
    }
    others = {name: add(name, name, {}) for name in ("ud_ccbuf", *STOCK_TLS)}
    for size in (8, 8192):
        label = f"Host ns, {size} bytes, open"
        yield RatioRow(label, ours["open"][size], "rc_mlx5", others["rc_mlx5"][size])


def stock(plan: Plan) -> Rows:
    """Figures without a target."""
    rc_verbs = operation_series(plan, "am", "rc_verbs")["instructions"]
    for transport in TRANSPORTS:
        on_verbs = plan.counted(
            f"am.{transport}.verbs",
            measure.Operation("coco", transport, "am"),
            {"UCX_CCBUF_BACKEND": "verbs"},
        )
        label = f"Instructions, 8-byte am, {transport} on verbs"
        yield RatioRow(label, on_verbs["instructions"], "rc_verbs", rc_verbs)

    ours = ccbuf_bandwidth(plan, "bulk", "open", [BULK])[BULK]
    others = {
        name: other_bandwidth(plan, "bulk", name, [BULK])[BULK]
        for name in (*STOCK_TLS, "ud_ccbuf")
    }
    for name in ("rc_mlx5", "rc_verbs"):
        yield RatioRow("GB/s, 4 MiB, malloc, open", ours, name, others[name])
    yield RatioRow(
        "GB/s, 4 MiB, malloc, ud_ccbuf",
        others["ud_ccbuf"],
        "ud_mlx5",
        others["ud_mlx5"],
    )


def scale(plan: Plan) -> Rows:
    for transport in TRANSPORTS:
        for peers in (100, 1000):
            measurement = measure.PeerCost(transport, peers)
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
            measurement = measure.ProgressThread(transport, owner)
            ours = plan.counted(f"async.{owner}.{transport}", measurement)
            label = f"Owner {owner}, {transport}"
            yield ValueRow(f"{label}, process, % of a core", ours["process"])
            yield ValueRow(f"{label}, progress thread, %", ours["thread"])
            yield ValueRow(f"{label}, its wake-ups/s", ours["wakeups"])


def profile(plan: Plan) -> Rows:
    measurement = measure.Profile("coco", "rc_ccbuf", [BULK])
    setups = {**{mode: mode_settings(mode) for mode in MODES}, "eager": EAGER}
    for name, settings in setups.items():
        ours = plan.timed(f"profile.rc_ccbuf.{name}", measurement, settings)
        yield ValueRow(f"GB/s while sampled, {name}", ours[BULK])
        for part in perf.PARTS:
            receiver, sender = ours[f"receiver_{part}"], ours[f"sender_{part}"]
            label = f"Receiver's %, {name}, {part}"
            yield ValueRow(label, receiver, None, "sender's", sender)


def joined(*tables: Table) -> Table:
    return lambda plan: (row for table in tables for row in table(plan))


# Those that run when none is named
USUAL_TABLES: dict[str, Table] = {
    "am": partial(instructions, "am", "rc_ccbuf", "rc_mlx5", 1.25),
    "put": partial(instructions, "put", "rc_ccbuf", "rc_mlx5", 1.25),
    "fadd": partial(instructions, "fadd", "rc_ccbuf", "rc_mlx5", 1.25),
    "ud": partial(instructions, "am", "ud_ccbuf", "ud_mlx5", 1),
    "idle": joined(partial(idle, 1), partial(idle, 1000)),
    "work": work,
    "trips": trips,
    "open": partial(bulk, "open", at_least(1.5)),
    "aes256gcm": partial(bulk, "aes256gcm", None),
    "aegis128l": partial(bulk, "aegis128l", None),
    "shared": shared,
    "sealed64": sealed64,
    "eager": eager,
    "node": node,
    "sweep": sweep,
    "cost": cost,
    "stock": stock,
    "scale": scale,
    "async": progress_thread,
}

TABLES: dict[str, Table] = {
    **USUAL_TABLES,
    "instructions": joined(
        *(USUAL_TABLES[name] for name in ("am", "put", "fadd", "ud"))
    ),
    "bandwidth": joined(*(USUAL_TABLES[name] for name in (*MODES, "shared"))),
    "idle1": partial(idle, 1),
    "sweep-open": partial(sweep_mode, "open"),
    "profile": profile,
}
