"""Runs real sheep on loopback, each cluster with its own ports, group and folder."""

import contextlib
import json
import os
import random
import select
import shlex
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SHEEPFOLD_BUILD") or ROOT / "build").resolve()
SHEEP = BUILD / "sheep" / "sheep"
COLLIE = BUILD / "collie" / "collie"

KIB = 1 << 10
MIB = 1 << 20
NBD_OFFSET = 3809
# Only a failure takes this long, even on a busy host.
PATIENCE_SECONDS = 90
LOG_LINES_SHOWN = 80


@dataclass
class Output:
    returncode: int
    stdout: bytes
    stderr: str

    @property
    def text(self) -> str:
        return self.stdout.decode()

    @property
    def json(self) -> Any:
        return json.loads(self.stdout)


def run(*words: object, stdin: bytes | IO[bytes] = b"", code: int | None = 0,
        env: dict[str, str] | None = None, timeout: float = 2 * PATIENCE_SECONDS) -> Output:
    """Runs a program to its end, and checks its exit code unless `code` is None."""
    command = [str(word) for word in words]
    feed: dict[str, Any] = {"input": stdin} if isinstance(stdin, bytes) else {"stdin": stdin}
    environment = {**os.environ, "PATH": os.environ["PATH"] + ":/usr/sbin:/sbin", **(env or {})}
    done = subprocess.run(command, capture_output=True, timeout=timeout, env=environment, **feed)
    output = Output(done.returncode, done.stdout, done.stderr.decode(errors="replace"))
    if code is not None and output.returncode != code:
        raise AssertionError(f"{shlex.join(command)} exited with {output.returncode}, not {code}:\n"
                             f"{output.stdout[:2000]!r}\n{output.stderr}")
    return output


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting for {what}")
        time.sleep(0.02)


def assert_same_bytes(actual: bytes, expected: bytes, what: str) -> None:
    """Unlike an assert statement, this does not try to print megabytes."""
    if actual != expected:
        pairs = enumerate(zip(actual, expected))
        offset = next((i for i, (a, b) in pairs if a != b), min(len(actual), len(expected)))
        raise AssertionError(f"{what}: {len(actual)} bytes differ from the {len(expected)} expected, "
                             f"first at offset {offset}")


def accepts_connections(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class PortBlock(contextlib.AbstractContextManager["PortBlock"]):
    """Consecutive ports and their NBD ports, below the ephemeral range.

    Holding the block's last port keeps other workers and other runs out, and ends with the process.
    """

    SIZE = 32
    STARTS = range(20000, 20000 + NBD_OFFSET - SIZE, SIZE)

    def __init__(self) -> None:
        for start in random.SystemRandom().sample(self.STARTS, len(self.STARTS)):
            self._free = list(range(start, start + self.SIZE - 1))
            self._claim = socket.socket()
            try:
                self._claim.bind(("127.0.0.1", start + self.SIZE - 1))
                for port in self._free:
                    socket.create_server(("127.0.0.1", port)).close()
                    socket.create_server(("127.0.0.1", port + NBD_OFFSET)).close()
                return
            except OSError:
                self._claim.close()
        raise RuntimeError("no block of ports is free")

    def take(self) -> int:
        return self._free.pop(0)

    def __exit__(self, *_: object) -> None:
        self._claim.close()


class Node:
    """A store and a port, and the sheep that may be running on them."""

    def __init__(self, store: Path, port: int, options: Sequence[object]) -> None:
        self.store = store
        self.port = port
        self.options = list(options)
        self.program = SHEEP
        self.pid = 0
        # A pidfd cannot reach a later owner of the pid, and becomes readable even if nobody reaps the sheep.
        self._pidfd: int | None = None

    @property
    def address(self) -> str:
        return f"127.0.0.1:{self.port}"

    @property
    def nbd_port(self) -> int:
        return self.port + NBD_OFFSET

    def uri(self, vdi: str) -> str:
        return f"nbd://127.0.0.1:{self.nbd_port}/{vdi}"

    def try_start(self, launcher: Sequence[str] = ()) -> Output:
        assert not self.running
        output = run(*launcher, self.program, self.store, "-p", self.port, *self.options, code=None)
        if output.returncode == 0:
            self.stop()
            self.pid = int((self.store / "sheep.pid").read_text())
            self._pidfd = os.pidfd_open(self.pid)
        return output

    def start(self) -> None:
        output = self.try_start()
        assert output.returncode == 0, f"the sheep at {self.address} did not start: {output.stderr}"

    def _ends_within(self, seconds: float) -> bool:
        return self._pidfd is None or bool(select.select([self._pidfd], [], [], seconds)[0])

    @property
    def running(self) -> bool:
        return not self._ends_within(0)

    def send_signal(self, number: signal.Signals) -> None:
        if self._pidfd is not None:
            with contextlib.suppress(ProcessLookupError):
                signal.pidfd_send_signal(self._pidfd, number)

    def freeze(self) -> None:
        """Some threads may run on for a moment after the signal."""
        self.send_signal(signal.SIGSTOP)
        threads = Path(f"/proc/{self.pid}/task")
        wait_until(lambda: all("State:\tT" in file.read_text() for file in threads.glob("*/status")),
                   f"{self.address} to freeze")

    def await_exit(self) -> None:
        assert self._ends_within(PATIENCE_SECONDS), f"the sheep at {self.address} did not exit"
        if self._pidfd is not None:
            os.close(self._pidfd)
            self._pidfd = None

    def stop(self, number: signal.Signals = signal.SIGKILL) -> None:
        self.send_signal(number)
        self.await_exit()

    def collie(self, *words: object, stdin: bytes | IO[bytes] = b"", code: int | None = 0) -> Output:
        return run(COLLIE, "-p", self.port, "--timeout", PATIENCE_SECONDS, *words, stdin=stdin, code=code)

    def json(self, *words: object) -> Any:
        return self.collie("--json", *words).json

    def members(self) -> list[str]:
        return [node["address"] for node in self.json("node", "list")["nodes"]]

    def await_members(self, nodes: Iterable["Node"]) -> None:
        wanted = sorted(node.address for node in nodes)
        wait_until(lambda: self.members() == wanted, f"{self.address} to list {wanted}")

    def await_status(self, status: str) -> None:
        wait_until(lambda: self.json("cluster", "info")["status"] == status, f"{self.address} to be {status}")

    def log_tail(self) -> str:
        try:
            lines = (self.store / "sheep.log").read_text(errors="replace").splitlines()
        except OSError as error:
            return str(error)
        return "\n".join(lines[-LOG_LINES_SHOWN:])


class Cluster(contextlib.AbstractContextManager["Cluster"]):
    """Starts out with no nodes. On exit, it kills its sheep and removes its folder."""

    def __init__(self, folder: Path, disk_space: str = "1G") -> None:
        folder.mkdir()
        self.folder = folder
        self.disk_space = disk_space
        self.group = f"local:{folder / 'group'}"
        self.ports = PortBlock()
        self.nodes: list[Node] = []

    def __exit__(self, *details: object) -> None:
        for node in self.nodes:
            node.send_signal(signal.SIGKILL)
        for node in self.nodes:
            node.await_exit()
        self.ports.__exit__(*details)
        shutil.rmtree(self.folder)

    def add_node(self, store: Path | None = None, zone: int | str | None = None,
                 gateway: bool = False) -> Node:
        """Does not start it. By default it has a new store and a zone of its own."""
        index = len(self.nodes)
        role = ["--gateway"] if gateway else ["-s", self.disk_space]
        options = ["-c", self.group, "-z", index if zone is None else zone, *role]
        self.nodes.append(Node(store or self.folder / str(index), self.ports.take(), options))
        return self.nodes[-1]

    def start_blank(self, count: int = 3) -> None:
        while len(self.nodes) < count:
            self.add_node()
        for node in self.nodes:
            node.start()
        self.nodes[0].await_members(self.nodes)

    def start_formatted(self, count: int = 3, copies: int | str = 3) -> None:
        self.start_blank(count)
        self.collie("cluster", "format", "-c", copies)
        self.settle()

    @property
    def live(self) -> list[Node]:
        return [node for node in self.nodes if node.running]

    def collie(self, *words: object, stdin: bytes | IO[bytes] = b"", code: int | None = 0) -> Output:
        """Asks the first node that runs."""
        return self.live[0].collie(*words, stdin=stdin, code=code)

    def json(self, *words: object) -> Any:
        return self.live[0].json(*words)

    def settle(self) -> None:
        """Waits until the nodes that run are the members, and nothing is left to copy or free."""
        live = self.live
        assert live, "no sheep runs"
        for node in live:
            node.collie("cluster", "wait", "--nodes", len(live))

    def settled_bytes(self) -> int:
        """The data on all members together, once nothing is left to copy or free."""
        self.settle()
        return int(self.json("node", "info")["total"]["used"])

    def write_random(self, vdi: str, size: int) -> bytes:
        data = os.urandom(size)
        self.collie("vdi", "write", vdi, stdin=data)
        return data

    def create_random(self, vdi: str, size: int) -> bytes:
        self.collie("vdi", "create", vdi, size)
        return self.write_random(vdi, size)

    def assert_serves(self, vdi: str, expected: bytes) -> None:
        """Reads the VDI through every node that runs."""
        assert self.live, "no sheep runs"
        for node in self.live:
            assert_same_bytes(node.collie("vdi", "read", vdi).stdout, expected, f"{vdi} at {node.address}")

    def assert_one_history(self) -> None:
        histories = [node.json("cluster", "info")["epochs"] for node in self.live]
        assert all(history == histories[0] for history in histories), histories

    def crash_in_order(self, order: Sequence[int], number: signal.Signals,
                       after_first: Callable[[], object]) -> None:
        """Stops three nodes, and lets the survivors go on each time that they can."""
        first, second, last = (self.nodes[index] for index in order)
        first.stop(number)
        after_first()
        second.stop(number)
        # Of two voters, the one with the higher address breaks the tie.
        if last.port > second.port:
            last.await_members([last])
        last.stop(number)

    def logs(self) -> str:
        return "\n".join(f"--- {node.address}\n{node.log_tail()}" for node in self.nodes)
