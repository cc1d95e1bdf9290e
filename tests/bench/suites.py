"""The comparisons of scripts/bench."""

import argparse
import os
import statistics
import time
from pathlib import Path

import backups
import chart
import coding
import fairness
import front_ends
import large
import scale
import servers
import slowness
from harness import MIB, ROOT, run
from measuring import Server, compare, finish_fio, print_header, run_fio, start_fio

STEADY_SECONDS = 120
IDLE_SECONDS = 10
WRITES, SEQUENTIAL_READS = "randwrite-qd32", "seqread-qd4"


def compare_all(rivals: list[Server], arguments: argparse.Namespace) -> dict[str, dict[str, float]]:
    print_header(arguments.rounds, arguments.runtime)
    ratios = {job: compare(rivals, job, arguments.rounds, arguments.runtime) for job in arguments.workloads}
    peaks = (f"{server.name} {server.peak_rss_mib():.0f} MiB" for server in rivals if server.pids)
    print("Peak RSS of the largest process:", ", ".join(peaks), flush=True)
    return ratios


def peers(folder: Path, arguments: argparse.Namespace) -> None:
    """three sheep against Ceph RBD (both with three copies), qemu-storage-daemon (one) and the bare disk"""
    with (servers.sheep_cluster(folder / "sheepfold") as cluster, servers.ceph(folder) as ceph,
          servers.storage_daemon(folder) as qemu, servers.bare_disk(folder) as disk):
        ours = servers.vdi_server(cluster, cluster.nodes[0], "sheepfold")
        ratios = compare_all([ours, ceph, qemu, disk], arguments)
        cluster.collie("cluster", "shutdown")
        for node in cluster.nodes:
            node.await_exit()
            node.options += ["--cache", "64K"]
            node.start()
        cluster.settle()
        past_cache = Server("past cache", ours.options, [node.pid for node in cluster.nodes])
        compare_all([past_cache, ceph], arguments)
    if arguments.chart:
        multiples = {workload: {name: row["ceph"] / ratio for name, ratio in row.items()}
                     for workload, row in ratios.items()}
        arguments.chart.write_text(chart.draw("Requests a second, as a multiple of Ceph's", multiples))


def release(folder: Path, arguments: argparse.Namespace) -> None:
    """three sheep against three of the last release"""
    program = Path(run(ROOT / "scripts" / "build-release", timeout=1800).text.strip()) / "sheep"
    with servers.sheepfold(folder) as ours, servers.sheepfold(folder, "release", program=program) as old:
        compare_all([ours, old], arguments)


def steady(folder: Path, arguments: argparse.Namespace) -> None:
    """two minutes of random writes against short runs, sequential reads after them, and an idle sheep"""
    with servers.sheep_cluster(folder / "steady") as cluster:
        worn, fresh = (servers.vdi_server(cluster, cluster.nodes[0], name) for name in ("worn", "fresh"))

        def short_run() -> float:
            cluster.settle()
            return run_fio(worn, WRITES, runtime=arguments.runtime).iops

        before = [short_run() for _ in range(arguments.rounds)]
        long = run_fio(worn, WRITES, runtime=STEADY_SECONDS)
        short = statistics.median(before + [short_run() for _ in range(arguments.rounds)])
        print(f"{STEADY_SECONDS} s of {WRITES}: {long.iops:.0f} IOPS, {long.iops / short:.2f} of the short "
              f"runs around it; p99 is {long.p99_us / long.p50_us:.1f} times p50; "
              f"{long.written_per_byte / 3:.2f} bytes written to each copy's disk for each of the client")
        cluster.settle()
        print_header(arguments.rounds, arguments.runtime)
        compare([worn, fresh], SEQUENTIAL_READS, arguments.rounds, arguments.runtime)

        cpu = worn.cpu_seconds()
        time.sleep(IDLE_SECONDS)
        idle = (worn.cpu_seconds() - cpu) / IDLE_SECONDS / len(worn.pids)
        print(f"Peak RSS {worn.peak_rss_mib():.0f} MiB; an idle sheep takes {100 * idle:.2f}% of a core")
        start = time.monotonic()
        cluster.add_node().start()
        print(f"A sheep on a new store starts in {time.monotonic() - start:.2f} s")


def nodes(folder: Path, arguments: argparse.Namespace) -> None:
    """five sheep against three"""
    with servers.sheepfold(folder, "five", 5) as five, servers.sheepfold(folder, "three") as three:
        compare_all([five, three], arguments)


def vdis(folder: Path, arguments: argparse.Namespace) -> None:
    """random writes to 16 VDIs at once, through all three sheep"""
    with servers.sheep_cluster(folder / "vdis") as cluster:
        disks = [servers.vdi_server(cluster, cluster.nodes[i % 3], f"disk{i}", 64 * MIB) for i in range(16)]
        alone = run_fio(disks[0], WRITES, runtime=arguments.runtime).iops
        runs = [start_fio(disk, WRITES, runtime=arguments.runtime) for disk in disks]
        rates = [finish_fio(fio).iops for fio in runs]
        print(f"16 VDIs: {sum(rates):.0f} IOPS in all, {sum(rates) / alone:.2f} times one alone; the slowest "
              f"has {min(rates) / statistics.mean(rates):.2f} of the mean; "
              f"peak RSS {disks[0].peak_rss_mib():.0f} MiB")


def tls(folder: Path, arguments: argparse.Namespace) -> None:
    """sheep that talk TLS to each other against sheep that do not"""
    os.environ.pop("SHEEPFOLD_KEY_FILE", None)
    with (servers.sheepfold_on_a_socket(folder, "tls", True) as keyed,
          servers.sheepfold_on_a_socket(folder, "plain", False) as plain):
        compare_all([keyed, plain], arguments)


SUITES = {suite.__name__: suite
          for suite in (peers, release, steady, nodes, vdis, tls, slowness.slow, slowness.busy,
                        scale.catalog, scale.threads, large.cache, large.merge, large.memory, fairness.limits,
                        front_ends.nvme, coding.coding, coding.cephcode, backups.backup)}
