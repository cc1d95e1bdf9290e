"""NBD clients that keep writing and reading while a cluster fails, and check every read.

Each writer has a block of its own, which it fills with 1, then 2, and so on. A read must give a number that
was sent, and none below one that was acknowledged or read, through any node, before the read began.
"""

import contextlib
import socket
import threading
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import nbd

from harness import MIB, wait_until
from hosted_cluster import HostedNode

BLOCK_BYTES = 4096
# An object each, so that the blocks have different holders.
STRIDE_BYTES = 4 * MIB
VDI_BYTES = 8 * STRIDE_BYTES
# Leaves the CPUs to the sheep and to Corosync.
PAUSE_SECONDS = 0.005


def filled_with(number: int) -> bytes:
    return number.to_bytes(8, "big") * (BLOCK_BYTES // 8)


@dataclass
class Block:
    offset: int
    sent: int = 0
    acknowledged: int = 0
    # The highest number that any client knows to have been there.
    known: int = 0


class Client:
    """Repeats a step. Like QEMU, it reconnects when its connection is lost, and takes an error as final."""

    def __init__(self, node: HostedNode, vdi: str, step: Callable[[nbd.NBD], None]) -> None:
        self.node = node
        self.vdi = vdi
        self.steps = 0
        self.fault: Exception | None = None
        self._step = step
        self._socket = socket.socket(socket.AF_UNIX)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def __repr__(self) -> str:
        return f"the {self._step.__name__} client of {self.vdi} at {self.node.address}"

    def _run(self) -> None:
        try:
            while not self._stopping.wait(PAUSE_SECONDS):
                with socket.socket(socket.AF_UNIX) as self._socket:
                    self._use_connection()
        except Exception as fault:
            self.fault = fault

    def _use_connection(self) -> None:
        handle = nbd.NBD()
        handle.set_export_name(self.vdi)
        try:
            self._socket.connect(str(self.node.socket))
            handle.connect_socket(self._socket.dup().detach())
        except (OSError, nbd.Error):
            return
        try:
            while not self._stopping.wait(PAUSE_SECONDS):
                self._step(handle)
                self.steps += 1
        except nbd.Error:
            if handle.aio_is_ready():
                raise

    def stop(self) -> None:
        self._stopping.set()
        while self._thread.is_alive():
            with contextlib.suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)
            self._thread.join(PAUSE_SECONDS)


class Load:
    def __init__(self) -> None:
        self.clients: list[Client] = []
        self.writers: list[Client] = []
        self._blocks: dict[str, list[Block]] = defaultdict(lambda: [Block(0)])
        self._lock = threading.Lock()

    def add_writer(self, node: HostedNode, vdi: str) -> None:
        """The first writer of a VDI takes the block that its readers have been reading."""
        blocks = self._blocks[vdi]
        if any(writer.vdi == vdi for writer in self.writers):
            blocks.append(Block(len(blocks) * STRIDE_BYTES))
        block = blocks[-1]

        def writing(handle: nbd.NBD) -> None:
            block.sent = block.acknowledged + 1
            handle.pwrite(filled_with(block.sent), block.offset)
            block.acknowledged = block.sent
            self._learn(block, block.sent)

        self.writers.append(Client(node, vdi, writing))
        self.clients.append(self.writers[-1])

    def add_reader(self, node: HostedNode, vdi: str) -> None:
        blocks = self._blocks[vdi]

        def reading(handle: nbd.NBD) -> None:
            for block in list(blocks):
                self._check(block, handle)

        self.clients.append(Client(node, vdi, reading))

    def _check(self, block: Block, handle: nbd.NBD) -> None:
        least = block.known
        data = handle.pread(BLOCK_BYTES, block.offset)
        number = int.from_bytes(data[:8], "big")
        assert data == filled_with(number), f"{block} is torn"
        assert least <= number <= block.sent, f"read {number} from {block}, which held {least} before"
        self._learn(block, number)

    def _learn(self, block: Block, number: int) -> None:
        with self._lock:
            block.known = max(block.known, number)

    def assert_no_faults(self) -> None:
        for client in self.clients:
            if client.fault:
                raise AssertionError(f"{client} failed: {client.fault}") from client.fault

    def await_progress(self, *nodes: HostedNode) -> None:
        """Until every client of these nodes has finished steps that it began after this call."""
        goals = {client: client.steps + 5 for client in self.clients if client.node in nodes}
        assert goals
        for client, goal in goals.items():
            wait_until(lambda: client.fault or client.steps >= goal, f"{client} to go on")
        self.assert_no_faults()

    def stop(self) -> None:
        for client in self.clients:
            client.stop()
