# SPDX-License-Identifier: BSD-3-Clause
"""The transports, modes and settings that the tables share."""

from .machine import Nic, Settings

TRANSPORTS = ("rc_ccbuf", "ud_ccbuf")

# These aliases add the datagram transport that stock RC connects through.
STOCK_TLS = {"rc_mlx5": "rc_x", "ud_mlx5": "ud_x"}

OPEN: Settings = {"UCX_CCBUF_SEAL": "off"}
MODES: dict[str, Settings] = {
    "sealed": {},
    "aegis128l": {"UCX_CCBUF_CIPHER": "aegis128l"},
    "open": OPEN,
}
CIPHER_OF = {"sealed": "aes256gcm", "aegis128l": "aegis128l", "open": "open"}

# For the settings that are not themselves what a row is about
REASONS = {
    "SIMNIC_DOORBELL": "the simulator works on a thread of its own, which is left out.",
    "UCX_RC_CCBUF_ASYNC_INTERVAL": "the measurement slows or pauses the owner. The "
    "progress thread would think it away, and do a varying part of its work.",
    "UCX_UD_CCBUF_ASYNC_INTERVAL": "the same, on UD.",
    "UCX_SRD_CCBUF_ASYNC_INTERVAL": "the same, on SRD.",
    "UCX_UD_MLX5_TIMER_TICK": "ud_mlx5 would retransmit in those pauses.",
    "UCX_TCP_TX_SEG_SIZE": "long segments are tcp's fastest. It runs in plaintext on "
    "loopback, with ccbuf off.",
    "UCX_ALLOC_PRIO": "it makes `ucp_mem_map` take that kind of memory.",
    "UCX_CCBUF_SUMMARY": "it prints the bytes by route.",
    "UCX_CCBUF_ALLOW_CORE": "perf cannot read a process that may not dump core.",
}


def nic_of(transport: str) -> Nic:
    """The stock transports cannot run in a confidential guest."""
    if transport in ("srd", "srd_ccbuf"):
        return "efa"
    return "coco" if transport in TRANSPORTS else "plain"


def doublings(first: int, last: int) -> list[int]:
    return [first << shift for shift in range((last // first).bit_length())]
