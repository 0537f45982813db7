# SPDX-License-Identifier: BSD-3-Clause
"""transfer.py STEP...: uses copies of UCX as Python's packages do, through ctypes.

local=LIBUCP, global=LIBUCP and deep=LIBUCP load a copy in that scope. "start"
opens two workers on each copy that has none, and remove=FILE deletes a file.
"fault" has each copy register a page that cannot be read. At the end each copy
sends checked messages, and a line says what the simulated NIC saw of them.
"""

import ctypes
import mmap
import os
import random
import signal
import sys
from ctypes import byref, c_int8, c_size_t, c_uint64, c_void_p
from pathlib import Path

SCOPES = {
    "local": os.RTLD_LOCAL,
    "global": os.RTLD_GLOBAL,
    "deep": os.RTLD_LOCAL | os.RTLD_DEEPBIND,
}
MARKER = b"ccbuf-plaintext-"
SIZES = (64, 5000, 1 << 20)
SEED = 1
UCS_INPROGRESS = 1
UCS_ERR_LAST = -100
UCP_FEATURE_TAG = 1


def params(*words: int) -> "ctypes.Array[c_uint64]":
    """Any of UCP's parameter structures: a field mask, and its first fields."""
    return (c_uint64 * 64)(*words)


def check(call: str, status: int) -> None:
    if c_int8(status).value != 0:
        sys.exit(f"{call} failed with status {c_int8(status).value}")


class Ucx:
    def __init__(self, scope: str, path: str) -> None:
        self.ucp = ctypes.CDLL(path, SCOPES[scope])
        self.context = c_void_p()
        self.workers = (c_void_p(), c_void_p())
        self.ep = c_void_p()
        for name in ("ucp_tag_send_nbx", "ucp_tag_recv_nbx", "ucp_ep_close_nbx"):
            getattr(self.ucp, name).restype = ctypes.c_ssize_t

    def call(self, name: str, *args: object) -> None:
        check(name, getattr(self.ucp, name)(*args))

    def start(self) -> None:
        if self.context:
            return
        address, length = c_void_p(), c_size_t()
        features = params(1, UCP_FEATURE_TAG)
        self.call("ucp_init_version", 1, 22, features, None, byref(self.context))
        for worker in self.workers:
            self.call("ucp_worker_create", self.context, params(), byref(worker))
        sender, receiver = self.workers
        self.call("ucp_worker_get_address", receiver, byref(address), byref(length))
        self.call(
            "ucp_ep_create", sender, params(1, address.value or 0), byref(self.ep)
        )
        self.ucp.ucp_worker_release_address(receiver, address)

    def wait(self, result: int) -> None:
        if UCS_ERR_LAST <= result <= 0:
            check("an operation", result)
            return
        request = c_void_p(result)
        while (
            c_int8(self.ucp.ucp_request_check_status(request)).value == UCS_INPROGRESS
        ):
            for worker in self.workers:
                self.ucp.ucp_worker_progress(worker)
            os.sched_yield()
        self.call("ucp_request_check_status", request)
        self.ucp.ucp_request_free(request)

    def send(self, data: bytes) -> None:
        received = ctypes.create_string_buffer(len(data))
        size, tag = c_size_t(len(data)), c_uint64(0)
        requests = (
            self.ucp.ucp_tag_recv_nbx(
                self.workers[1], received, size, tag, tag, params()
            ),
            self.ucp.ucp_tag_send_nbx(self.ep, data, size, tag, params()),
        )
        for request in requests:
            self.wait(request)
        if received.raw != data:
            sys.exit(f"a message of {len(data)} bytes has changed; the seed is {SEED}")

    def register(self, address: int) -> int:
        handle = c_void_p()
        page = params(3, address, mmap.PAGESIZE)
        status = c_int8(self.ucp.ucp_mem_map(self.context, page, byref(handle))).value
        if status == 0:
            self.call("ucp_mem_unmap", self.context, handle)
        return status

    def close(self) -> None:
        self.wait(self.ucp.ucp_ep_close_nbx(self.ep, params()))
        for worker in self.workers:
            self.ucp.ucp_worker_destroy(worker)
        self.ucp.ucp_cleanup(self.context)


def fault(process: ctypes.CDLL, copies: list[Ucx]) -> None:
    """The copies register in turn, and then the program takes SIGSEGV back."""
    memory = mmap.mmap(-1, 64 * mmap.PAGESIZE)
    start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    pages = iter(range(start, start + len(memory), 2 * mmap.PAGESIZE))

    for copy in 12 * copies:
        check("ucp_mem_map", copy.register(next(pages)))
    signal.signal(signal.SIGSEGV, signal.SIG_DFL)
    for copy in copies:
        page = next(pages)
        process.mprotect(c_void_p(page), c_size_t(mmap.PAGESIZE), 0)
        if copy.register(page) == 0:
            sys.exit("a page that cannot be read was registered")


def main() -> None:
    process = ctypes.CDLL(None)
    generator = random.Random(SEED)
    copies: list[Ucx] = []

    # With RTLD_DEEPBIND, UCX reads libc's own environ, and crashes where Python's
    # executable has taken that variable over and left it NULL.
    environ = c_void_p.in_dll(ctypes.CDLL("libc.so.6"), "environ")
    environ.value = c_void_p.in_dll(process, "environ").value

    for step in [*sys.argv[1:], "start"]:
        verb, _, path = step.partition("=")
        if verb == "start":
            for copy in copies:
                copy.start()
        elif verb == "fault":
            fault(process, copies)
        elif verb == "remove":
            Path(path).unlink()
        else:
            copies.append(Ucx(verb, path))

    for copy in copies:
        process.simnic_watch(MARKER, c_size_t(len(MARKER)))
        for size in SIZES:
            copy.send(MARKER + generator.randbytes(size))
        seen = "plaintext" if process.simnic_watch_hits() else "no plaintext"
        print(f"checked {sum(SIZES)} bytes; the NIC saw {seen}", flush=True)

    # The last one is left open, as Python's programs leave theirs.
    for copy in copies[:-1]:
        copy.close()


main()
