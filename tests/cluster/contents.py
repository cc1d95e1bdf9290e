"""Writing VDIs and comparing them, block by block and whole clusters at a time."""

import contextlib
import hashlib
import os
import struct
import threading
from collections.abc import Iterable, Iterator
from typing import Any

import nbd

from harness import KIB, MIB, Cluster, wait_until

BLOCK = 4 * KIB
REGION = 32 * MIB
COUNTER_PLACES = 16


@contextlib.contextmanager
def attached(cluster: Cluster, export: str) -> Iterator[nbd.NBD]:
    client = nbd.NBD()
    client.add_meta_context("base:allocation")
    client.set_export_name(export)
    client.connect_tcp("127.0.0.1", str(cluster.live[-1].nbd_port))
    yield client
    client.shutdown()


def scribble(cluster: Cluster, vdi: str, offsets: Iterable[int], length: int = BLOCK) -> None:
    with attached(cluster, vdi) as client:
        for offset in offsets:
            client.pwrite(os.urandom(length), offset)


def digest(cluster: Cluster, export: str) -> str:
    """Of its size and of the blocks that are not zeros, which are all that it reads."""
    with attached(cluster, export) as client:
        size, offset = client.get_size(), 0
        hashed = hashlib.sha256(str(size).encode())
        while offset < size:
            extents: list[int] = []
            client.block_status(min(size - offset, 1 << 31), offset, lambda *said: extents.extend(said[2]))
            for length, state in zip(extents[::2], extents[1::2]):
                for start in range(offset, offset + length, 4 * MIB) if not state & nbd.STATE_ZERO else ():
                    data = client.pread(min(4 * MIB, offset + length - start), start)
                    for at in range(0, len(data), BLOCK):
                        if data[at:at + BLOCK].strip(b"\0"):
                            hashed.update(struct.pack("Q", start + at) + data[at:at + BLOCK])
                offset += length
        return hashed.hexdigest()


def listing(cluster: Cluster) -> dict[str, Any]:
    vdis = cluster.json("vdi", "list")["vdis"]
    return {"@".join(filter(None, (vdi["name"], vdi["tag"]))): vdi for vdi in vdis}


def portrait(cluster: Cluster) -> dict[str, Any]:
    """All that a restore is to bring back."""
    found: dict[str, Any] = {"@settings": cluster.json("cluster", "get")["settings"]}
    for name, vdi in listing(cluster).items():
        fields = ("size", "copies", "time", "protected", "limits", "orphaned", "taken_by")
        kept = {field: vdi.get(field) for field in fields}
        if not vdi["tag"]:
            kept["attributes"] = cluster.json("vdi", "listattr", name)["attributes"]
            kept["schedules"] = [(schedule["every"], schedule["keep"]) for schedule in vdi["schedules"]]
        found[name] = {**kept, "contents": digest(cluster, name)}
    return found


class Counter(contextlib.AbstractContextManager["Counter"]):
    """A guest that writes 1, 2, 3 and so on to places all over a VDI, in turn."""

    def __init__(self, cluster: Cluster, vdi: str) -> None:
        self.count = 0
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._write, args=(cluster, vdi))
        self._thread.start()
        self.await_more(COUNTER_PLACES)

    def _write(self, cluster: Cluster, vdi: str) -> None:
        with attached(cluster, vdi) as client:
            step = client.get_size() // COUNTER_PLACES
            while not self._stop.is_set():
                block = struct.pack("Q", self.count + 1) * (BLOCK // 8)
                client.pwrite(block, self.count % COUNTER_PLACES * step)
                self.count += 1

    def await_more(self, writes: int) -> None:
        goal = self.count + writes
        wait_until(lambda: self.count >= goal, "the guest to go on")

    def __exit__(self, *_: object) -> None:
        survived = self._thread.is_alive()
        self._stop.set()
        self._thread.join()
        assert survived, "the guest got an error"


def counted_in(image: bytes) -> int:
    """How far a Counter had come. Fails unless the image is of one instant."""
    places = range(0, len(image), len(image) // COUNTER_PLACES)
    counts = sorted(int(struct.unpack_from("Q", image, offset)[0]) for offset in places)
    assert counts == list(range(counts[0], counts[0] + COUNTER_PLACES)), counts
    return counts[-1]
