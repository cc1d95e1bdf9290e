"""How soon guests are rid of a node that is alive but useless, and whether mere load costs a node."""

import argparse
import contextlib
import itertools
import os
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import nbd

import servers
from harness import MIB, Cluster, Node, run
from measuring import finish_fio, start_fio

sys.path.append(str(Path(__file__).resolve().parents[1] / "corosync"))
from corosync_hosts import Hosts  # noqa: E402
from hosted_cluster import HostedCluster  # noqa: E402

IMAGE_BYTES = 16 * MIB
STALL_SECONDS, RESPITE_SECONDS = 2, 0.1
CALM_SECONDS, TROUBLE_SECONDS = 3, 20
VICTIMS = {"the master": 0, "a member": 2}
LOADS = ("randwrite-qd32", "seqwrite-qd4", "randread-qd32")


def write_for(client: nbd.NBD, seconds: float, size: int) -> list[float]:
    """When each write ended, in seconds from the start."""
    ends, start, data = [0.0], time.monotonic(), os.urandom(size)
    for offset in itertools.cycle(range(0, IMAGE_BYTES, size)):
        client.pwrite(data, offset)
        ends.append(time.monotonic() - start)
        if ends[-1] >= seconds:
            break
    return ends


def attach_guest(cluster: Cluster, gateway: Node) -> nbd.NBD:
    cluster.collie("vdi", "create", "image", IMAGE_BYTES)
    client = nbd.NBD()
    client.connect_uri(gateway.uri("image"))
    return client


@contextlib.contextmanager
def own_file_system(folder: Path) -> Iterator[Path]:
    image = folder.with_suffix(".image")
    folder.mkdir()
    run("mkfs.ext4", "-q", "-b", 4096, image, "400M")
    run("mount", "-o", "loop", image, folder)
    try:
        yield folder
    finally:
        run("umount", "--lazy", folder)
        image.unlink()
        folder.rmdir()


@contextlib.contextmanager
def stalling(disk: Path) -> Iterator[None]:
    mended = threading.Event()

    def stall() -> None:
        while not mended.wait(RESPITE_SECONDS):
            run("fsfreeze", "--freeze", disk)
            mended.wait(STALL_SECONDS)
            run("fsfreeze", "--unfreeze", disk)

    staller = threading.Thread(target=stall)
    staller.start()
    try:
        yield
    finally:
        mended.set()
        staller.join()


def seconds_to_half_speed(folder: Path, victim: int) -> float:
    """Until the start of the first second from which on every one has half of the normal writes."""
    with own_file_system(folder / "disk") as disk, Cluster(folder / "slow", disk_space="256M") as cluster:
        for index in range(3):
            cluster.add_node(store=disk / "store" if index == victim else None)
        cluster.start_formatted()
        guest = attach_guest(cluster, cluster.nodes[1])
        normal = len(write_for(guest, CALM_SECONDS, 4096)) / CALM_SECONDS
        with stalling(disk):
            seconds = [int(end) for end in write_for(guest, TROUBLE_SECONDS, 4096)]
    poor = [second for second in range(TROUBLE_SECONDS) if seconds.count(second) < normal / 2]
    return max(poor, default=-1) + 1


def longest_write_behind_bad_port(folder: Path, victim: int) -> float:
    with Hosts(3, folder / "hosts") as hosts, HostedCluster(hosts, folder / "port") as cluster:
        for host in hosts:
            host.use_jumbo_frames()
        cluster.start_formatted()
        guest = attach_guest(cluster, cluster.nodes[1])
        write_for(guest, CALM_SECONDS, 64 << 10)
        hosts[victim].drop_jumbo_frames()
        return max(b - a for a, b in itertools.pairwise(write_for(guest, TROUBLE_SECONDS, 64 << 10)))


def slow(folder: Path, arguments: argparse.Namespace) -> None:
    """a disk that stalls for 2 s again and again, and a port that drops large frames (needs root)"""
    measures = {"Back at half speed with a stalling disk on": seconds_to_half_speed,
                "Longest write with a bad port on": longest_write_behind_bad_port}
    for (what, measure), (who, victim) in itertools.product(measures.items(), VICTIMS.items()):
        seconds = [measure(folder, victim) for _ in range(arguments.rounds)]
        print(f"{what} {who}: {', '.join(f'{each:.1f}' for each in seconds)} s", flush=True)


def busy(folder: Path, arguments: argparse.Namespace) -> None:
    """full load through all three sheep for --runtime seconds, which must set nobody aside"""
    with servers.sheep_cluster(folder / "busy", disk_space="1500M") as cluster:
        disks = [servers.vdi_server(cluster, node, f"disk{i}", 256 * MIB)
                 for i, node in enumerate(cluster.nodes)]
        before = len(cluster.json("cluster", "info")["epochs"])
        runs = [start_fio(disk, load, runtime=arguments.runtime) for disk, load in zip(disks, LOADS)]
        looks = named = 0
        while any(fio.poll() is None for fio in runs):
            time.sleep(1)
            findings = cluster.collie("--json", "cluster", "health", code=None).json["findings"]
            looks += 1
            named += any(finding["code"] == "slow" for finding in findings)
        rates = ", ".join(f"{finish_fio(fio).iops:.0f} {load}" for fio, load in zip(runs, LOADS))
        logs = "".join((node.store / "sheep.log").read_text() for node in cluster.nodes)
        asked = logs.count("asking to be set aside, since")
        epochs = len(cluster.json("cluster", "info")["epochs"]) - before
        print(f"{arguments.runtime} s at {rates} a second: {asked} nodes set aside, {epochs} new epochs, "
              f"and something named as slow in {named} of {looks} looks")
