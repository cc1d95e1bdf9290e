"""Whether limits hold, and what they do for a neighbour."""

import argparse
import statistics
from pathlib import Path

import servers
from harness import MIB
from measuring import Server, finish_fio, run_fio, start_fio

LIMIT_SECONDS = 10
FLOOD, QUIET = "randwrite-qd32", "randwrite-qd1"
FLOOD_IOPS = 500


def spread(values: list[float]) -> str:
    return f"{statistics.median(values):.2f} ({min(values):.2f} to {max(values):.2f})"


def limits(folder: Path, arguments: argparse.Namespace) -> None:
    """how closely limits hold, and a quiet VDI's p99 beside a flood with and without one"""
    with servers.sheep_cluster(folder / "limits") as cluster:
        first, second, _ = cluster.nodes
        flood, quiet = (servers.vdi_server(cluster, first, name, 256 * MIB) for name in ("flood", "quiet"))
        elsewhere = Server("flood", {**flood.options, "uri": second.uri("flood")})

        for workload, clients, iops, mib in ((FLOOD, [flood], FLOOD_IOPS, 0),
                                             ("randread-qd32", [flood], 5000, 0),
                                             ("seqread-qd4", [flood], 0, 50),
                                             ("seqwrite-qd4", [flood], 0, 20),
                                             (FLOOD, [flood, elsewhere], FLOOD_IOPS, 0)):
            cluster.collie("vdi", "limit", "flood", "--iops", iops, "--bandwidth", mib * MIB)
            runs = [start_fio(client, workload, runtime=LIMIT_SECONDS) for client in clients]
            # The large workloads have requests of 1 MiB.
            share = sum(finish_fio(fio).iops for fio in runs) / (iops or mib)
            print(f"{workload} through {len(clients)} of the nodes, limited to "
                  f"{f'{iops} IOPS' if iops else f'{mib} MiB/s'}: {share:.2f} of that", flush=True)

        def p99_beside(iops: int) -> float:
            cluster.collie("vdi", "limit", "flood", "--iops", iops, "--bandwidth", 0)
            cluster.settle()
            load = start_fio(flood, FLOOD, runtime=arguments.runtime + 1)
            p99 = run_fio(quiet, QUIET, runtime=arguments.runtime).p99_us
            finish_fio(load)
            return p99

        limited, free = [], []
        for _ in range(arguments.rounds):
            cluster.settle()
            alone = run_fio(quiet, QUIET, runtime=arguments.runtime).p99_us
            limited.append(p99_beside(FLOOD_IOPS) / alone)
            free.append(p99_beside(0) / alone)
        print(f"p99 of {QUIET}, against its own alone: {spread(limited)} beside a flood that is limited to "
              f"{FLOOD_IOPS} IOPS, and {spread(free)} beside one that is not")
