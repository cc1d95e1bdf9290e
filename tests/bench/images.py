#!/usr/bin/python3
"""Measures snapshots, clones, long chains, streaming, and a cluster with many VDIs, on three local nodes."""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import nbd

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "cluster"))
from harness import COLLIE, KIB, MIB, Cluster, run  # noqa: E402
from measuring import Server, compare, print_header  # noqa: E402
from servers import sheep_cluster, vdi_server  # noqa: E402

BLOCK = 4 * KIB
IMAGE = 256 * MIB
ROUNDS = 5
TIMED = 15
TURN_SECONDS = 2


def milliseconds(action: Callable[[], object]) -> float:
    start = time.monotonic()
    action()
    return (time.monotonic() - start) * 1000


def command_time(cluster: Cluster, *words: object) -> float:
    """Includes starting collie."""
    return milliseconds(partial(cluster.collie, *words))


def connect(cluster: Cluster, vdi: str) -> nbd.NBD:
    client = nbd.NBD()
    client.connect_uri(cluster.nodes[0].uri(vdi))
    return client


def snapshots(cluster: Cluster) -> None:
    sizes = {"empty": "1M", "full": "256M", "huge": "1P"}
    for name, size in sizes.items():
        cluster.collie("vdi", "create", name, size)
        cluster.write_random(name, 0 if name == "empty" else IMAGE)
    cluster.settle()
    times: dict[str, list[float]] = {}
    for turn in range(21):
        times.setdefault("cluster get, for comparison", []).append(command_time(cluster, "cluster", "get"))
        for name, size in sizes.items():
            times.setdefault(f"snapshot of {size}", []).append(
                command_time(cluster, "vdi", "snapshot", name, "-s", turn))
            times.setdefault(f"clone of {size}", []).append(
                command_time(cluster, "vdi", "clone", "-s", turn, name, f"{name}{turn}"))
    for what, samples in times.items():
        print(f"{what}: median {statistics.median(samples):.1f} ms, longest {max(samples):.1f} ms")

    before, client, objects = cluster.settled_bytes(), connect(cluster, "full"), range(0, IMAGE, 4 * MIB)
    for offset in objects:
        client.pwrite(os.urandom(BLOCK), offset)
    stored = (cluster.settled_bytes() - before) / len(objects) / len(cluster.nodes)
    print(f"a 4 KiB write after a snapshot stores {stored:.0f} B a copy")


def chain(cluster: Cluster) -> None:
    """Each snapshot has its own scattered 0.5% of the blocks, so every object is in every layer."""
    flat, deep = (vdi_server(cluster, cluster.nodes[0], name, IMAGE) for name in ("flat", "deep"))
    client = connect(cluster, "deep")
    for _ in range(100):
        for block in random.sample(range(IMAGE // BLOCK), IMAGE // BLOCK // 200):
            client.aio_pwrite(nbd.Buffer.from_bytearray(bytearray(os.urandom(BLOCK))), block * BLOCK)
        while client.aio_in_flight() > 0:
            client.poll(-1)
        cluster.collie("vdi", "snapshot", "deep")
    cluster.settle()
    print_header(ROUNDS, TURN_SECONDS)
    for workload in ("randread-qd1", "randread-qd32", "seqread-qd4"):
        compare([deep, flat], workload, ROUNDS, TURN_SECONDS)


def streams(cluster: Cluster) -> None:
    path, port, uri = cluster.folder / "image", str(cluster.nodes[0].port), cluster.nodes[0].uri("x")
    path.write_bytes(os.urandom(IMAGE))
    cluster.collie("vdi", "create", "x", IMAGE)

    def collie(verb: str) -> None:
        with path.open("rb") as file:
            subprocess.run([COLLIE, "-p", port, "vdi", verb, "x"], stdin=file, stdout=subprocess.DEVNULL,
                           check=True)

    for verb, words in (("write", [str(path), uri]), ("read", [uri, "null:"])):
        ratios = [milliseconds(partial(run, "nbdcopy", *words)) / milliseconds(partial(collie, verb))
                  for _ in range(ROUNDS)]
        print(f"vdi {verb} runs at {statistics.median(ratios):.2f} times the rate of nbdcopy")


def many(cluster: Cluster) -> None:
    cluster.collie("cluster", "set", "unstable-penalty", 0)
    cluster.collie("vdi", "create", "0", "10G")
    made, sheep = 1, Server("sheep", {}, [node.pid for node in cluster.nodes])
    print("   VDIs  create ms  cluster get ms  snapshot ms  list ms  join ms  sheep CPU ms for a create")
    for count in (100, 1000, 10_000):
        before, names = sheep.cpu_seconds(), "\n".join(map(str, range(made, count - TIMED)))
        run("xargs", "-P", 8, "-I{}", COLLIE, "-p", cluster.nodes[0].port, "vdi", "create", "{}", "10G",
            stdin=names.encode(), timeout=1800)
        cpu = (sheep.cpu_seconds() - before) * 1000 / (count - TIMED - made)
        made = count
        create, idle = [], []
        for number in range(count - TIMED, count):
            create.append(command_time(cluster, "vdi", "create", number, "10G"))
            idle.append(command_time(cluster, "cluster", "get"))
        snapshot = [command_time(cluster, "vdi", "snapshot", "0") for _ in range(5)]
        listing = [command_time(cluster, "vdi", "list") for _ in range(5)]
        joins = []
        for _ in range(3):
            node = cluster.add_node(gateway=True)
            node.start()
            joins.append(milliseconds(partial(node.collie, "cluster", "wait", "--nodes", 4)))
            node.collie("node", "kill", node.address)
            node.await_exit()
            cluster.settle()
        medians = (statistics.median(samples) for samples in (create, idle, snapshot, listing, joins))
        print("{:7}{:11.1f}{:16.1f}{:13.1f}{:9.0f}{:9.0f}{:27.2f}".format(count, *medians, cpu), flush=True)


PARTS = {part.__name__: part for part in (snapshots, chain, streams, many)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--dir", default="/var/tmp", help="a folder on the disk to measure, with 4 GiB free")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="sheepfold-", dir=arguments.dir) as folder:
        for name in arguments.parts:
            with sheep_cluster(Path(folder) / name) as cluster:
                PARTS[name](cluster)


if __name__ == "__main__":
    main()
