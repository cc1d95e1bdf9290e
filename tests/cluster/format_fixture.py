#!/usr/bin/python3
"""Makes a small cluster in today's formats: tests/cluster/format_fixture.py tests/fixtures/NAME.tar.xz

Add one whenever a format's version changes, and never replace one that has been released.
"""

import signal
import sys
import tempfile
from pathlib import Path

from harness import KIB, MIB, Cluster, run

NODES = 3
SIZE = 24 * MIB
# VDI, offset and length, in order. None takes the snapshot and makes the clone.
WRITES = [("disk", 0, 256 * KIB), *(("disk", index * 4 * MIB + 100, 5000) for index in range(6)), None,
          ("disk", 4 * KIB, 4 * KIB), ("clone", 8 * MIB, 128 * KIB), ("clone", 20 * MIB, 512)]


def pattern(step: int, length: int) -> bytes:
    return b"".join(b"%3d:%27d\n" % (step, line) for line in range(length // 32 + 1))[:length]


def expected_images() -> dict[str, bytearray]:
    images = {"disk": bytearray(SIZE)}
    for step, write in enumerate(WRITES):
        if write is None:
            images |= {"disk@first": images["disk"].copy(), "clone": images["disk"].copy()}
        else:
            vdi, offset, length = write
            images[vdi][offset:offset + length] = pattern(step, length)
    return images


def make(archive: Path) -> None:
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder) / "made", "64M") as cluster:
        # With fewer copies than nodes, the stores open only if placement is unchanged.
        cluster.start_formatted(NODES, copies=2)
        cluster.collie("cluster", "set", "leave-grace", 1234)
        cluster.collie("vdi", "create", "disk", SIZE)
        cluster.collie("vdi", "setattr", "disk", "colour", "blue")
        for step, write in enumerate(WRITES):
            if write is None:
                cluster.nodes[0].stop(signal.SIGTERM)
                cluster.nodes[0].start()
                cluster.settle()
                cluster.collie("vdi", "snapshot", "disk", "-s", "first")
                cluster.collie("vdi", "clone", "-s", "first", "disk", "clone")
            else:
                cluster.collie("vdi", "write", write[0], write[1], stdin=pattern(step, write[2]))
        # The last writes are still in the journals.
        for node in cluster.nodes:
            node.send_signal(signal.SIGKILL)
        for node in cluster.nodes:
            node.await_exit()
        run("tar", "-cSJf", archive, "--owner=0", "--group=0", "--exclude=sheep.*", "--exclude=LOG*",
            "--exclude=OPTIONS-*", "-C", cluster.folder, *range(NODES))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    make(Path(sys.argv[1]).resolve())
