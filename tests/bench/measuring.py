"""Runs fio's workloads against a server, and compares servers in turns."""

import configparser
import json
import os
import statistics
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

JOBS = configparser.ConfigParser(allow_no_value=True, delimiters=["="])
JOBS.read(Path(__file__).with_name("workloads.fio"))
PREFILL = "prefill"
WORKLOADS = [name for name in JOBS.sections() if name not in ("global", PREFILL)]


def proc_field(pid: int, file: str, name: str) -> int:
    return int(Path(f"/proc/{pid}/{file}").read_text().partition(f"\n{name}:")[2].split()[0])


@dataclass
class Server:
    name: str
    # What tells fio how to reach it.
    options: dict[str, object]
    pids: list[int] = field(default_factory=list)

    def cpu_seconds(self) -> float:
        ticks = 0
        for pid in self.pids:
            fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
            ticks += int(fields[11]) + int(fields[12])
        return ticks / os.sysconf("SC_CLK_TCK")

    def disk_bytes_written(self) -> int:
        return sum(proc_field(pid, "io", "write_bytes") for pid in self.pids)

    def peak_rss_mib(self) -> float:
        """Of its largest process."""
        return max(proc_field(pid, "status", "VmHWM") for pid in self.pids) / 1024


@dataclass
class Sample:
    iops: float
    p50_us: float
    p99_us: float
    cpu_us_per_io: float
    written_per_byte: float


def start_fio(server: Server, workload: str, **overrides: object) -> "subprocess.Popen[str]":
    # On fio's command line, options would not override those of a job file. Requests in fio's own warm-up
    # would be missing from the CPU figure.
    options: dict[str, object] = {**server.options, **JOBS["global"], **JOBS[workload]}
    options.update(server.options, ramp_time=0)
    options.update(overrides)
    flags = [f"--{key}" if value is None else f"--{key}={value}" for key, value in options.items()]
    return subprocess.Popen(["fio", "--output-format=json", f"--name={workload}", *flags],
                            stdout=subprocess.PIPE, text=True)


def finish_fio(fio: "subprocess.Popen[str]", cpu_seconds: float = 0, disk_bytes: int = 0) -> Sample:
    output = fio.communicate()[0]
    if fio.returncode != 0:
        raise RuntimeError(f"fio failed: {output}")
    job = json.loads(output[output.index("{"):])["jobs"][0]
    side = max(job["read"], job["write"], key=lambda half: int(half["total_ios"]))
    percentiles = side["lat_ns"]["percentile"]
    return Sample(side["iops"], percentiles["50.000000"] / 1000, percentiles["99.000000"] / 1000,
                  cpu_seconds * 1e6 / side["total_ios"], disk_bytes / side["io_bytes"])


def run_fio(server: Server, workload: str, **overrides: object) -> Sample:
    cpu, written = server.cpu_seconds(), server.disk_bytes_written()
    with start_fio(server, workload, **overrides) as fio:
        # Its one report fits in the pipe.
        fio.wait()
        return finish_fio(fio, server.cpu_seconds() - cpu, server.disk_bytes_written() - written)


def print_header(rounds: int, runtime: int) -> None:
    print(f"Medians of {rounds} turns of {runtime} s. CPU and disk writes are those of all daemons.")
    titles = "".join(f"{title:>10}" for title in ("IOPS", "p50 us", "p99 us", "CPU us/IO", "Written/B"))
    print(f"{'Workload':16}{'Server':12}{titles}  First / this", flush=True)


def compare(servers: Sequence[Server], workload: str, rounds: int, runtime: int) -> dict[str, float]:
    """Prints a row for each server. Returns the first one's rate divided by that of each."""
    samples: dict[str, list[Sample]] = {server.name: [] for server in servers}
    for number in range(rounds):
        for server in servers if number % 2 == 0 else reversed(servers):
            if number == 0:
                run_fio(server, workload, runtime=1)
            samples[server.name].append(run_fio(server, workload, runtime=runtime))
    ratios = {}
    for name, runs in samples.items():
        each = [a.iops / b.iops for a, b in zip(samples[servers[0].name], runs)]
        ratios[name] = statistics.median(each)
        *whole, written = (statistics.median(column) for column in zip(*(vars(r).values() for r in runs)))
        figures = "".join(f"{median:10.0f}" for median in whole)
        print(f"{workload:16}{name:12}{figures}{written:10.1f}{ratios[name]:14.2f}"
              f" ({min(each):.2f} to {max(each):.2f})", flush=True)
    return ratios
