#!/usr/bin/python3
"""Measures a rebuild with and without a client, and how pauses and restarts grow with the data."""

import argparse
import os
import signal
import statistics
import sys
import tempfile
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import nbd

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "cluster"))
from harness import KIB, MIB, Cluster, Node, wait_until  # noqa: E402
from measuring import proc_field, run_fio  # noqa: E402
from servers import GIB, sheep_cluster, vdi_server  # noqa: E402

BLOCK = os.urandom(4 * KIB)
OBJECT = 4 * MIB
TURN_SECONDS = 3
COLD_GIB = 4


def objects_left(cluster: Cluster) -> int:
    return sum(node["objects_left"] for node in cluster.json("node", "recovery")["nodes"])


def received(node: Node) -> int:
    return int(node.json("node", "stat")["recovery_bytes_received"])


def rebuild(folder: Path, rounds: int) -> None:
    """A third node joins two. The client has a VDI of its own, and the turns share the rebuild of another."""
    with sheep_cluster(folder, nodes=2) as cluster:
        vdi_server(cluster, cluster.nodes[0], "cold", COLD_GIB * GIB)
        cluster.collie("cluster", "recover", "disable")
        new = cluster.add_node()
        new.start()
        wait_until(lambda: objects_left(cluster) == COLD_GIB * GIB // OBJECT, "the new node to be peered")
        client = vdi_server(cluster, cluster.nodes[0], "hot")

        for workload in ("randwrite-qd32", "randread-qd32"):
            ratios, speeds = [], []
            for _ in range(rounds):
                normal = run_fio(client, workload, runtime=TURN_SECONDS)
                # Recovery is let loose only once the client is at work.
                with ThreadPoolExecutor() as pool:
                    turn = pool.submit(run_fio, client, workload, runtime=TURN_SECONDS)
                    time.sleep(0.3)
                    before, start = received(new), time.monotonic()
                    cluster.collie("cluster", "recover", "enable")
                    ratios.append(turn.result().iops / normal.iops)
                cluster.collie("cluster", "recover", "disable")
                speeds.append((received(new) - before) / (time.monotonic() - start) / MIB)
            print(f"{workload} during a rebuild: {statistics.median(ratios):.2f} of normal, "
                  f"while {statistics.median(speeds):.0f} MiB/s are rebuilt", flush=True)

        if objects_left(cluster) == 0:
            sys.exit("the rebuild ended early, so the last turns had none; use fewer rounds")
        before, start = received(new), time.monotonic()
        cluster.collie("cluster", "recover", "enable")
        wait_until(lambda: objects_left(cluster) == 0, "the rebuild")
        speed = (received(new) - before) / (time.monotonic() - start) / MIB
        print(f"A rebuild without clients: {speed:.0f} MiB/s")


def touch_objects(client: nbd.NBD, first: int, end: int) -> None:
    data = nbd.Buffer.from_bytearray(bytearray(BLOCK))
    cookies = []
    for index in range(first, end):
        cookies.append(client.aio_pwrite(data, index * OBJECT))
        while cookies and (len(cookies) >= 64 or index == end - 1):
            if client.aio_command_completed(cookies[0]):
                cookies.pop(0)
            else:
                client.poll(-1)


def longest_write_until(client: nbd.NBD, done: "Future[Any]") -> float:
    """All writes go to one object, so every other shard is undisturbed, and this one nearly."""
    longest = 0.0
    end = None
    while end is None or time.monotonic() < end:
        start = time.monotonic()
        client.pwrite(BLOCK, 0)
        longest = max(longest, time.monotonic() - start)
        if end is None and done.done():
            end = time.monotonic() + 0.5
    done.result()
    return longest


def growth(folder: Path, rounds: int) -> None:
    with sheep_cluster(folder) as cluster, ThreadPoolExecutor() as pool:
        cluster.collie("cluster", "set", "unstable-penalty", 0)
        cluster.collie("vdi", "create", "sparse", "1T")
        client = nbd.NBD()
        client.connect_uri(cluster.nodes[0].uri("sparse"))
        victim = cluster.nodes[2]
        print(f"{'Objects':>8}{'Pause at a kill':>17}{'at the return':>15}{'Restart':>9}{'RSS MiB':>9}")
        for first, count in ((0, 10_000), (10_000, 100_000)):
            touch_objects(client, first, count)
            rows = []
            for _ in range(rounds):
                cluster.settle()
                at_kill = longest_write_until(client, pool.submit(victim.stop, signal.SIGKILL))
                start = pool.submit(timed_start, victim)
                rows.append((at_kill, longest_write_until(client, start), start.result()))
            at_kill, at_return, restart = (statistics.median(column) for column in zip(*rows))
            rss = proc_field(victim.pid, "status", "VmRSS") / 1024
            print(f"{count:8}{at_kill:17.3f}{at_return:15.3f}{restart:9.3f}{rss:9.1f}", flush=True)


def timed_start(node: Node) -> float:
    start = time.monotonic()
    node.start()
    return time.monotonic() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="runs of each measurement (default 3)")
    parser.add_argument("--dir", default="/var/tmp", help="a folder on the disk to measure, with 16 GiB free")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be 1 or more")
    with tempfile.TemporaryDirectory(prefix="sheepfold-", dir=arguments.dir) as folder:
        rebuild(Path(folder) / "rebuild", arguments.rounds)
        growth(Path(folder) / "growth", arguments.rounds)


if __name__ == "__main__":
    main()
