"""How fast a save is, how much a later one sends, and how much memory they take."""

import argparse
import json
import os
import random
import shutil
import statistics
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import nbd

import servers
from harness import COLLIE, KIB, MIB, Cluster, run

BLOCK = 4 * KIB
IMAGE = 512 * MIB
SPARSE_IMAGE = 16 << 40
SPARSE_BLOCKS = 16384
INTO_FILE, INTO_NOTHING = "into a file, with fsync", "into /dev/null"


@dataclass
class Outcome:
    seconds: float
    peak_mib: float
    said: Any


def timed(cluster: Cluster, *words: object, into: IO[bytes] | None = None) -> Outcome:
    """With a file, the time includes making it durable."""
    peak = cluster.folder / "peak"
    command = ["/usr/bin/time", "-f", "%M", "-o", peak, COLLIE, "-p", cluster.nodes[0].port, "--json", *words]
    began = time.monotonic()
    said = subprocess.run([str(word) for word in command], stdout=into or subprocess.PIPE, check=True).stdout
    if into and into.name != os.devnull:
        os.fsync(into.fileno())
    return Outcome(time.monotonic() - began, int(peak.read_text()) / KIB, said and json.loads(said))


def write_blocks(cluster: Cluster, vdi: str, size: int, count: int) -> None:
    client = nbd.NBD()
    client.connect_uri(cluster.nodes[0].uri(vdi))
    for block in random.sample(range(size // BLOCK), count):
        client.pwrite(os.urandom(BLOCK), block * BLOCK)
    client.shutdown()


def spread_of(ratios: list[float]) -> str:
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f}-{max(ratios):.2f})"


def first_saves(cluster: Cluster, repo: Path, rounds: int) -> None:
    key = cluster.folder / "key"
    run(COLLIE, "cluster", "keygen", key)
    seconds: dict[str, list[float]] = {}
    peak = 0.0
    for _ in range(rounds):
        for name, path in ((INTO_FILE, cluster.folder / "image"), (INTO_NOTHING, Path(os.devnull))):
            with path.open("wb") as file:
                seconds.setdefault(name, []).append(timed(cluster, "vdi", "read", "full", into=file).seconds)
        (cluster.folder / "image").unlink()
        for name, options in (("encrypted", ["--repo-key-file", str(key)]), ("plain", list[str]())):
            shutil.rmtree(repo, ignore_errors=True)
            os.sync()
            save = timed(cluster, "backup", "save", repo, "full", *options)
            seconds.setdefault(name, []).append(save.seconds)
            peak = max(peak, save.peak_mib)
    for save_name in ("plain", "encrypted"):
        for read_name in (INTO_FILE, INTO_NOTHING):
            ratios = [read / save for read, save in zip(seconds[read_name], seconds[save_name])]
            print(f"A first save, {save_name}, against vdi read {read_name}: {spread_of(ratios)}")
    rates = (f"{name} {IMAGE / MIB / statistics.median(times):.0f}" for name, times in seconds.items())
    print(f"MiB/s: {'; '.join(rates)}. Peak RSS of a save: {peak:.0f} MiB", flush=True)


def backup(folder: Path, arguments: argparse.Namespace) -> None:
    """a first save to a folder against vdi read, a save after 1% has changed, and a sparse 16 TiB VDI"""
    with servers.sheep_cluster(folder / "backup") as cluster:
        repo = cluster.folder / "repo"
        cluster.collie("vdi", "create", "full", IMAGE)
        for offset in range(0, IMAGE, 64 * MIB):
            cluster.collie("vdi", "write", "full", offset, stdin=os.urandom(64 * MIB))
        cluster.settle()
        first_saves(cluster, repo, arguments.rounds)

        shares = []
        for _ in range(arguments.rounds):
            write_blocks(cluster, "full", IMAGE, IMAGE // BLOCK // 100)
            shares.append(100 * timed(cluster, "backup", "save", repo, "full").said["bytes_sent"] / IMAGE)
        print(f"After a random 1% of the blocks has changed, a save sends {spread_of(shares)}% of the VDI")
        cluster.collie("vdi", "delete", "full")
        shutil.rmtree(repo)

        cluster.collie("vdi", "create", "sparse", SPARSE_IMAGE)
        write_blocks(cluster, "sparse", SPARSE_IMAGE, SPARSE_BLOCKS)
        cluster.settle()
        for words in map(str.split, ("save", "save", "verify", "prune --keep 1", "restore sparse --as b")):
            outcome = timed(cluster, "backup", words[0], repo, *words[1:])
            print(f"{SPARSE_BLOCKS} blocks in 16 TiB, {words[0]}: {outcome.seconds:.1f} s, "
                  f"peak RSS {outcome.peak_mib:.0f} MiB", flush=True)
