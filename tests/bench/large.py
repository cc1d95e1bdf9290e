"""What a disk of terabytes costs, on stores that are small enough to measure."""

import argparse
import contextlib
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import servers
from harness import MIB, Cluster, run
from measuring import Server, compare, print_header, proc_field, run_fio

STORE_BYTES = 4 * servers.GIB
EVICT_SECONDS = 0.002


@contextlib.contextmanager
def index_kept_cold(cluster: Cluster) -> Iterator[None]:
    """Keeps throwing the files of the index out of the page cache."""
    done = threading.Event()

    def evict() -> None:
        files = [file for node in cluster.nodes
                 for file in (node.store / "checksums", *(node.store / "index").glob("*.sst"))]
        descriptors = [os.open(file, os.O_RDONLY) for file in files]
        while not done.wait(EVICT_SECONDS):
            for descriptor in descriptors:
                os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        for descriptor in descriptors:
            os.close(descriptor)

    thread = threading.Thread(target=evict)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def full_store(cluster: Cluster, cache: str) -> Server:
    cluster.add_node().options += ["--cache", cache]
    cluster.start_formatted(count=1, copies=1)
    return servers.vdi_server(cluster, cluster.nodes[0], cache, STORE_BYTES)


def cache(folder: Path, arguments: argparse.Namespace) -> None:
    """a full 4 GiB store with --cache 1M against one whose cache holds everything"""
    with Cluster(folder / "small", "5G") as small, Cluster(folder / "large", "5G") as large:
        rivals = [full_store(small, "1M"), full_store(large, "1G")]
        for title, state in ("may be", contextlib.nullcontext()), ("is not", index_kept_cold(small)):
            print(f"The index {title} in the page cache.")
            print_header(arguments.rounds, arguments.runtime)
            with state:
                for workload in arguments.workloads:
                    compare(rivals, workload, arguments.rounds, arguments.runtime)
        print(f"Peak RSS with --cache 1M: {rivals[0].peak_rss_mib():.0f} MiB")


def merge(folder: Path, arguments: argparse.Namespace) -> None:
    """deleting a snapshot of 1 GiB under 1 GiB, and mapping a sparse 16 TiB disk"""
    with servers.sheep_cluster(folder / "merge") as cluster:
        server = servers.vdi_server(cluster, cluster.nodes[0], "disk")
        cluster.collie("vdi", "snapshot", "disk", "-s", "old")
        run_fio(server, "prefill")
        cluster.settled_bytes()
        before, start = server.disk_bytes_written(), time.monotonic()
        cluster.collie("vdi", "delete", "disk@old")
        cluster.settled_bytes()
        written = (server.disk_bytes_written() - before) / len(server.pids)
        print(f"The merge takes {time.monotonic() - start:.1f} s and writes {written / MIB:.1f} MiB for each "
              f"copy, which is {100 * written / servers.GIB:.2f}%")

        cluster.collie("vdi", "create", "sparse", "16T")
        for tib in range(16):
            cluster.collie("vdi", "write", "sparse", f"{tib}T", stdin=os.urandom(MIB))
        uri = cluster.nodes[0].uri("sparse")
        for words in ("map", uri), ("convert", "-O", "qcow2", uri, folder / "sparse.qcow2"):
            start = time.monotonic()
            run("qemu-img", *words)
            print(f"qemu-img {words[0]} of 16 MiB in 16 TiB takes {time.monotonic() - start:.1f} s")


def memory(folder: Path, arguments: argparse.Namespace) -> None:
    """a sheep with --cache 1M and as many objects as a full TiB has"""
    with Cluster(folder / "memory", "4G") as cluster:
        node = cluster.add_node()
        node.options += ["--cache", "1M"]
        cluster.start_formatted(count=1, copies=1)
        empty = proc_field(node.pid, "status", "VmRSS") / 1024
        cluster.collie("vdi", "create", "wide", "1T")
        server = Server("wide", {"ioengine": "nbd", "uri": node.uri("wide"), "size": "1t"}, [node.pid])
        run_fio(server, "prefill", rw=f"write:{4 * MIB - 4096}", bs="4k", iodepth=32, io_size="1g")
        run_fio(server, "randread-qd32", blockalign="4m", runtime=arguments.runtime)
        peak = server.peak_rss_mib()
        node.stop()
        start = time.monotonic()
        node.start()
        print(f"RSS: {empty:.0f} MiB empty, {peak:.0f} MiB at its peak, "
              f"{proc_field(node.pid, 'status', 'VmRSS') / 1024:.0f} MiB after a start of "
              f"{time.monotonic() - start:.1f} s")
