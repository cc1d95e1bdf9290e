"""A client that knows what each byte of its disk must be, and moves to another node when its own goes."""

import contextlib
import random
import threading
from collections.abc import Sequence

import nbd

from harness import KIB, MIB, PATIENCE_SECONDS, Cluster, Node, assert_same_bytes, wait_until

DISK_BYTES = 48 * MIB
LENGTHS = (1, 512, 4 * KIB, 4 * KIB, 4 * KIB, 64 * KIB, MIB)
PAUSE_SECONDS = 0.002


class Guest(threading.Thread):
    def __init__(self, cluster: Cluster, vdi: str, seed: int, nodes: Sequence[Node] = ()) -> None:
        super().__init__(daemon=True)
        cluster.collie("vdi", "create", vdi, DISK_BYTES)
        self.vdi = vdi
        self.model = bytearray(DISK_BYTES)
        self.requests = 0
        self.fault: Exception | None = None
        self.stopping = threading.Event()
        self._nodes = nodes or cluster.nodes
        self._dice = random.Random(seed)
        self._handle: nbd.NBD | None = None

    def run(self) -> None:
        try:
            while not self.stopping.wait(PAUSE_SECONDS):
                self._request()
                self.requests += 1
        except Exception as fault:
            self.fault = fault

    def _request(self) -> None:
        length = self._dice.choice(LENGTHS)
        offset = self._dice.randrange(DISK_BYTES - length)
        if self._dice.random() < 0.7:
            offset -= offset % (4 * KIB)
        kind = self._dice.choices(("read", "write", "zero"), (5, 4, 1))[0]
        data = self._dice.randbytes(length) if kind == "write" else bytes(length)
        if self._dice.random() < 0.002:
            self._handle = None

        # As with QEMU, a request on a lost connection is repeated, and an error is final.
        while True:
            handle = self._connection()
            try:
                if kind == "read":
                    assert_same_bytes(handle.pread(length, offset), bytes(self.model[offset:offset + length]),
                                      f"{self.vdi} at offset {offset}")
                    return
                handle.pwrite(data, offset) if kind == "write" else handle.zero(length, offset)
                self.model[offset:offset + length] = data
                return
            except nbd.Error:
                if handle.aio_is_ready():
                    raise
                self._handle = None

    def _connection(self) -> nbd.NBD:
        while self._handle is None:
            handle = nbd.NBD()
            try:
                handle.connect_uri(self._dice.choice(self._nodes).uri(self.vdi))
                self._handle = handle
            except nbd.Error:
                threading.Event().wait(0.05)
        return self._handle


class Guests(contextlib.AbstractContextManager["Guests"]):
    """One on each node, which it therefore makes the owner of its VDI, and to which it reconnects."""

    def __init__(self, cluster: Cluster, nodes: Sequence[Node] = ()) -> None:
        self.cluster = cluster
        self.all = [Guest(cluster, f"guest{seed}", seed, [node])
                    for seed, node in enumerate(nodes or cluster.nodes)]
        for guest in self.all:
            guest.start()

    def go_on(self) -> None:
        for guest in self.all:
            goal = guest.requests + 20
            wait_until(lambda: guest.fault or guest.requests >= goal, f"{guest.vdi} to go on")
            assert guest.fault is None, guest.fault

    def __exit__(self, failure: object, *_: object) -> None:
        for guest in self.all:
            guest.stopping.set()
        for guest in self.all if failure is None else []:
            guest.join(PATIENCE_SECONDS)
            assert not guest.is_alive() and guest.fault is None, guest.fault
            self.cluster.assert_serves(guest.vdi, bytes(guest.model))
