#!/usr/bin/python3
"""Measures how soon a crashed cluster serves again, and how long a failure pauses another node's client."""

import argparse
import itertools
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import nbd

sys.path[:0] = [str(Path(__file__).resolve().parents[1] / folder) for folder in ("cluster", "corosync")]
from corosync_hosts import Hosts  # noqa: E402
from harness import Cluster, Node  # noqa: E402
from hosted_cluster import HostedCluster  # noqa: E402
from namespaces import Unavailable  # noqa: E402

BLOCK = bytes(range(256)) * 16
IMAGE_BYTES = 16 << 20
STEADY_SECONDS = 0.5
VICTIMS = {"a member": False, "the master": True}
Order = tuple[int, ...]


def fill_image(cluster: Cluster, byte: int) -> None:
    cluster.collie("vdi", "write", "image", stdin=bytes([byte]) * IMAGE_BYTES)


def new_image(cluster: Cluster) -> None:
    cluster.start_formatted()
    cluster.collie("vdi", "create", "image", IMAGE_BYTES)
    fill_image(cluster, 1)


def seconds_to_serve(folder: Path, kills: Order, starts: Order) -> float:
    """From launching the last sheep until all three are members and each has answered a read."""
    with Cluster(folder) as cluster:
        new_image(cluster)
        cluster.crash_in_order(kills, signal.SIGKILL, after_first=lambda: fill_image(cluster, 2))
        for index in starts:
            last_start = time.monotonic()
            cluster.nodes[index].start()
        for node in cluster.nodes:
            node.await_members(cluster.nodes)
            if node.collie("vdi", "read", "image", 0, 1).stdout != b"\2":
                sys.exit(f"{node.address} served stale data after kills {kills} and starts {starts}")
        return time.monotonic() - last_start


def longest_write(client: nbd.NBD, seconds: float) -> float:
    longest = 0.0
    end = time.monotonic() + seconds
    for offset in itertools.cycle(range(0, IMAGE_BYTES, len(BLOCK))):
        start = time.monotonic()
        if start >= end:
            break
        client.pwrite(BLOCK, offset)
        longest = max(longest, time.monotonic() - start)
    return longest


def longest_pause(cluster: Cluster, strike: Callable[[Node], None], on_master: bool) -> float:
    """The time that striking takes counts as part of the pause."""
    new_image(cluster)
    masters = {node["address"]: node["master"] for node in cluster.json("node", "list")["nodes"]}
    victim = next(node for node in cluster.nodes if masters[node.address] == on_master)
    gateway = next(node for node in cluster.nodes if node is not victim)
    client = nbd.NBD()
    client.connect_uri(gateway.uri("image"))
    longest_write(client, STEADY_SECONDS)
    start = time.monotonic()
    strike(victim)
    pause = time.monotonic() - start + longest_write(client, STEADY_SECONDS)
    client.shutdown()
    return pause


def pause_at_signal(folder: Path, blow: signal.Signals, on_master: bool) -> float:
    with Cluster(folder) as cluster:
        return longest_pause(cluster, lambda victim: victim.send_signal(blow), on_master)


def pause_at_cut(folder: Path, on_master: bool) -> float:
    with Hosts(3, folder.with_name("hosts")) as hosts, HostedCluster(hosts, folder) as cluster:
        def cut_off(victim: Node) -> None:
            hosts.cut_host(hosts[cluster.nodes.index(victim)])
        return longest_pause(cluster, cut_off, on_master)


def report(what: str, seconds: list[float]) -> None:
    print(f"{what:44}{len(seconds):5}{statistics.median(seconds):9.3f}{max(seconds):9.3f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="runs of each failure (default 3)")
    rounds = parser.parse_args().rounds
    if rounds < 1:
        parser.error("--rounds must be 1 or more")

    print(f"{'Seconds':44}{'Runs':>5}{'Median':>9}{'Longest':>9}")
    with tempfile.TemporaryDirectory(prefix="sheepfold-failover-") as scratch:
        folder = Path(scratch) / "cluster"
        orders = itertools.product(itertools.permutations(range(3)), repeat=2)
        report("Last start to serving, in every order", [seconds_to_serve(folder, *pair) for pair in orders])
        for blow, (victim, on_master) in itertools.product((signal.SIGKILL, signal.SIGSTOP), VICTIMS.items()):
            report(f"Client's pause at {blow.name} of {victim}",
                   [pause_at_signal(folder, blow, on_master) for _ in range(rounds)])
        try:
            for victim, on_master in VICTIMS.items():
                report(f"Client's pause at cutting off {victim}",
                       [pause_at_cut(folder, on_master) for _ in range(rounds)])
        except Unavailable as cause:
            print(f"NOT MEASURED: cutting off a host needs root, network namespaces and nftables ({cause})")


if __name__ == "__main__":
    main()
