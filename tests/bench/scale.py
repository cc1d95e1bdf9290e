"""What a large catalog costs, and what a second thread gains."""

import argparse
import re
import signal
import statistics
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import nbd

import servers
from failover import longest_write
from harness import BUILD, MIB, Cluster, run
from measuring import Server, finish_fio, proc_field, start_fio

ENTRIES = 999_000
COMMANDS = 30
VDIS = 8
# The functions that carry a request to another thread, and wake it.
HAND_OFF = re.compile(r"EventLoop::(post|run_jobs)|RemoteCall|run_on|ask_across|eventfd|pthread_mutex")


def helper(name: str) -> Path:
    run("meson", "configure", BUILD, "-Dtests=true")
    run("ninja", "-C", BUILD, f"tests/bench/{name}", timeout=1800)
    return BUILD / "tests" / "bench" / name


def seconds_of(work: Callable[[], object]) -> float:
    start = time.monotonic()
    work()
    return time.monotonic() - start


def bytes_received(pid: int) -> dict[str, int]:
    """By each TCP connection of the process."""
    lines = (line for line in run("ss", "-tinpHO").text.splitlines() if f"pid={pid}," in line)
    counts = ((line.split(), re.search(r"bytes_received:(\d+)", line)) for line in lines)
    return {words[3] + words[4]: int(count[1]) for words, count in counts if count}


def one_turn(cluster: Cluster, number: int) -> dict[str, float]:
    """Kills and restarts the master."""
    names = [f"new-{number}-{index}" for index in range(COMMANDS)]
    figures = {
        "vdi create, ms": 1000 * statistics.median(
            seconds_of(lambda: cluster.collie("vdi", "create", name, MIB)) for name in names),
        "vdi delete, ms": 1000 * statistics.median(
            seconds_of(lambda: cluster.collie("vdi", "delete", name)) for name in names)}
    master, = (str(node["address"]) for node in cluster.json("node", "list")["nodes"] if node["master"])
    victim, gateway, _ = sorted(cluster.nodes, key=lambda node: node.address != master)
    client = nbd.NBD()
    client.connect_uri(gateway.uri("image"))
    longest_write(client, 0.3)
    figures["Pause at kill -9, ms"] = 1000 * (seconds_of(victim.stop) + longest_write(client, 0.5))
    client.shutdown()
    figures["Start, s"] = seconds_of(victim.start)
    cluster.settle()
    figures["Peak RSS, MiB"] = max(proc_field(node.pid, "status", "VmHWM") for node in cluster.nodes) / 1024

    before = bytes_received(gateway.pid)
    victim.stop()
    gateway.await_members(cluster.live)
    time.sleep(0.3)
    figures["Received in a view change, with peering, KiB"] = sum(
        count - before.get(link, 0) for link, count in bytes_received(gateway.pid).items()) / 1024
    victim.start()
    cluster.settle()
    return figures


def catalog(folder: Path, arguments: argparse.Namespace) -> None:
    """three sheep with a million catalog entries against three with none"""
    grow = helper("grow_catalog")
    with servers.sheep_cluster(folder / "empty") as empty, servers.sheep_cluster(folder / "large") as large:
        for cluster in empty, large:
            cluster.collie("vdi", "create", "image", 16 * MIB)
        large.collie("cluster", "shutdown")
        for node in large.nodes:
            node.await_exit()
            run(grow, node.store, ENTRIES)
        for node in large.nodes:
            node.start()
        large.settle()
        turns = [(one_turn(empty, number), one_turn(large, number)) for number in range(arguments.rounds)]
    print(f"{'Median (least to most)':46}{'Empty':>26}{f'{ENTRIES} entries':>26}")
    for what in turns[0][0]:
        columns = ([turn[side][what] for turn in turns] for side in (0, 1))
        print(f"{what:46}" + "".join(f"{spread(column):>26}" for column in columns))


def spread(values: list[float]) -> str:
    return f"{statistics.median(values):.2f} ({min(values):.2f} to {max(values):.2f})"


def read_over_nbd(disks: list[Server], runtime: int) -> float:
    runs = [start_fio(disk, "randread-qd32", runtime=runtime) for disk in disks]
    return sum(finish_fio(fio).iops for fio in runs)


def hand_off_share(pid: int, folder: Path, load: Callable[[], object]) -> float:
    """Of the sheep's samples, by the function in which each was taken or the system call that it made."""
    samples = folder / "perf.data"
    with subprocess.Popen(["perf", "record", "-q", "-g", "-o", samples, "-p", str(pid)]) as perf:
        load()
        perf.send_signal(signal.SIGINT)
    stacks = run("perf", "script", "-i", samples, "-F", "ip,sym,dso").text.strip().split("\n\n")
    own_parts = ("".join(re.split(r"(?<=/sheep\))", stack)[:1]) for stack in stacks)
    return sum(bool(HAND_OFF.search(part)) for part in own_parts) / len(stacks)


def threads(folder: Path, arguments: argparse.Namespace) -> None:
    """small reads of one sheep with two disks, with two data threads against one"""
    inside = helper("read_inside")
    with Cluster(folder / "threads") as cluster:
        node, paths = cluster.add_node(), [cluster.folder / name for name in "ab"]
        node.options += [word for path in paths for word in ("--disk", f"{path},size=800M")]
        cluster.start_formatted(1, copies=1)
        disks = [servers.vdi_server(cluster, node, f"disk{index}", 128 * MIB) for index in range(VDIS)]
        usual = list(node.options)

        def within(source: str, count: int) -> float:
            node.stop(signal.SIGTERM)
            for path in paths if source == "cached" else []:
                run("dd", f"if={path}/data", "of=/dev/null", "bs=1M")
            return float(run(inside, count, arguments.runtime, source, node.port, cluster.group, node.store,
                             *paths).text)

        def outside(count: int) -> float:
            node.stop(signal.SIGTERM)
            node.options = [*usual, "--threads", count]
            node.start()
            cluster.settle()
            return read_over_nbd(disks, arguments.runtime)

        ways: dict[str, Callable[[int], float]] = {
            "within the process, from the page cache": partial(within, "cached"),
            "within the process": partial(within, "direct"), "over NBD": outside}
        for where, rate in ways.items():
            rates = [(rate(1), rate(2)) for _ in range(arguments.rounds)]
            print(f"Reads {where}: two threads do {spread([two / one for one, two in rates])} times the "
                  f"{statistics.median(one for one, _ in rates):.0f} a second of one", flush=True)
        share = hand_off_share(node.pid, folder, lambda: read_over_nbd(disks, arguments.runtime))
        print(f"Over NBD, {100 * share:.1f}% of the CPU of two threads goes into hand-offs")
