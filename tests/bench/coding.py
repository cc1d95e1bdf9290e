"""A VDI coded 4:2 against one with three copies on the same sheep, and against Ceph's 4:2 pool."""

import argparse
import contextlib
import signal
import time
from collections.abc import Iterator
from pathlib import Path

import servers
from harness import KIB, MIB, Cluster
from measuring import Server, compare, print_header, run_fio

IMAGE_BYTES = 512 * MIB
ZONES = 6
WRITES = ("randwrite-qd1", "randwrite-qd32")
READS = ("randread-qd1", "randread-qd32", "seqread-qd4")
STEADY_SECONDS = 120
STEADY_TURNS = 4


def encode(cluster: Cluster) -> None:
    cluster.collie("vdi", "encode", "coded")
    cluster.settle()


def coded_server(cluster: Cluster) -> Server:
    before = cluster.settled_bytes()
    coded = servers.vdi_server(cluster, cluster.nodes[0], "coded", IMAGE_BYTES, "4:2")
    began = time.monotonic()
    encode(cluster)
    print(f"Encoded at {IMAGE_BYTES / MIB / (time.monotonic() - began):.0f} MiB/s; at rest it takes "
          f"{(cluster.settled_bytes() - before) / IMAGE_BYTES:.3f} times its data, and "
          f"{coded.disk_bytes_written() / IMAGE_BYTES:.1f} bytes were written for each of the client's")
    return coded


def steady_writes(cluster: Cluster, coded: Server, copies: Server) -> None:
    """The encoder is at work all the time, and the bytes with which it then catches up count too."""
    cluster.collie("cluster", "set", "encode-delay", 1)
    rates, written = {"coded": 0.0, "copies": 0.0}, {"coded": 0.0, "copies": 0.0}
    seconds = STEADY_SECONDS // STEADY_TURNS
    for _ in range(STEADY_TURNS):
        for server in coded, copies:
            before = server.disk_bytes_written()
            iops = run_fio(server, WRITES[1], runtime=seconds).iops
            encode(cluster)
            rates[server.name] += iops
            written[server.name] += (server.disk_bytes_written() - before) / (iops * 4 * KIB * STEADY_SECONDS)
    print(f"{STEADY_SECONDS} s of {WRITES[1]}, encoding all the while: "
          f"{rates['coded'] / rates['copies']:.2f} of the rate with copies; {written['coded']:.1f} bytes "
          f"written for each of the client's, against {written['copies']:.1f}", flush=True)


@contextlib.contextmanager
def through_a_gateway(cluster: Cluster, *both: Server) -> Iterator[None]:
    gateway = cluster.add_node()
    gateway.options.append("--gateway")
    gateway.start()
    cluster.settle()
    for server in both:
        server.options["uri"] = gateway.uri(server.name)
        server.pids.append(gateway.pid)
    yield
    for server in both:
        server.options["uri"] = cluster.nodes[0].uri(server.name)
        server.pids.pop()
    gateway.stop(signal.SIGTERM)
    cluster.nodes.remove(gateway)
    cluster.settle()


def coding(folder: Path, arguments: argparse.Namespace) -> None:
    """a VDI coded 4:2 against one with three copies, on the same six sheep"""
    def measure(title: str, workloads: tuple[str, ...]) -> None:
        print(title)
        print_header(arguments.rounds, arguments.runtime)
        for workload in workloads:
            compare([coded, copies], workload, arguments.rounds, arguments.runtime)

    with servers.sheep_cluster(folder / "coding", ZONES) as cluster:
        coded = coded_server(cluster)
        copies = servers.vdi_server(cluster, cluster.nodes[0], "copies", IMAGE_BYTES)
        cluster.settle()
        measure("Healthy, all of it encoded", READS)
        with through_a_gateway(cluster, coded, copies):
            measure("The same through a gateway, which has no copy at hand for either", READS)
        measure("Bursts of writes", WRITES)
        steady_writes(cluster, coded, copies)

        # With six zones there is nowhere to rebuild the fragments.
        for node in cluster.nodes[-2:]:
            node.stop()
        cluster.nodes[0].await_members(cluster.live)
        coded.pids = copies.pids = [node.pid for node in cluster.live]
        measure("Two of the six sheep are dead", READS)


def cephcode(folder: Path, arguments: argparse.Namespace) -> None:
    """a VDI coded 4:2 on six sheep against Ceph's 4:2 pool on six OSDs"""
    with servers.sheep_cluster(folder / "coding", ZONES) as cluster, servers.ceph(folder, coded=True) as ceph:
        coded = coded_server(cluster)
        print_header(arguments.rounds, arguments.runtime)
        for workload in READS + WRITES:
            compare([coded, ceph], workload, arguments.rounds, arguments.runtime)
