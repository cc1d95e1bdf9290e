"""NVMe over TCP against NBD."""

import argparse
from pathlib import Path

import servers
from fairness import spread
from harness import BUILD, KIB, MIB, Cluster, run

LOADS = [("write", 4 * KIB, 1), ("write", 4 * KIB, 32), ("read", 4 * KIB, 1), ("read", 4 * KIB, 32),
         ("write", MIB, 4), ("read", MIB, 4)]


def nvme(folder: Path, arguments: argparse.Namespace) -> None:
    """NVMe over TCP against NBD, with one small client for both, on one VDI"""
    with Cluster(folder / "nvme", disk_space="16G") as cluster:
        gateway, port = cluster.add_node(), cluster.ports.take()
        gateway.options += ["--nvme", port]
        cluster.start_formatted()
        servers.vdi_server(cluster, gateway, "disk")
        targets = {"nvme": (port, gateway.json("vdi", "status", "disk")["nqn"]),
                   "nbd": (gateway.nbd_port, "disk")}
        for load in LOADS:
            ratios = []
            for number in range(arguments.rounds):
                rates = {name: float(run(BUILD / "tests/bench/load_client", name, *targets[name], *load,
                                         arguments.runtime, servers.GIB).text)
                         for name in sorted(targets, reverse=number % 2 == 1)}
                ratios.append(rates["nvme"] / rates["nbd"])
            print(f"{load[0]} of {load[1] // KIB} KiB at depth {load[2]}: {spread(ratios)} of NBD's rate",
                  flush=True)
