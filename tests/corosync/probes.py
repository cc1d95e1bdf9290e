"""Processes that join a group through a real driver, and what they were told."""

import json
import os
import signal
import subprocess
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

from corosync_hosts import wait_until
from harness import BUILD, PATIENCE_SECONDS

PROGRAM = BUILD / "tests/unit/group/group_probe"
Report = dict[str, Any]


class Probe:
    def __init__(self, number: int, cluster: str, prefix: Sequence[str], log: Path) -> None:
        self.number = number
        self.log = log
        self._lines: list[Report | str] = []
        # Run through a descriptor, since `prefix` may change the user or hide the build folder.
        with PROGRAM.open("rb") as program, log.open("w") as errors:
            self.process = subprocess.Popen(
                [*prefix, f"/proc/self/fd/{program.fileno()}", cluster, str(number)],
                pass_fds=[program.fileno()],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
            )
        assert self.process.stdin
        self._input = self.process.stdin
        self._reader = threading.Thread(target=self._read, args=[self.process.stdout], daemon=True)
        self._reader.start()

    def _read(self, output: IO[bytes]) -> None:
        with output:
            for line in output:
                self._lines.append(json.loads(line))

    def __repr__(self) -> str:
        return f"probe {self.number} (exit {self.process.poll()}): {self._lines} {self.log.read_text()}"

    @property
    def reports(self) -> list[Report]:
        return [line for line in self._lines if isinstance(line, dict)]

    @property
    def history(self) -> list[list[int]]:
        return [report["present"] for report in self.reports]

    @property
    def dead(self) -> list[int]:
        return [number for report in self.reports for number in report["dead"]]

    def joined(self) -> "Probe":
        wait_until(lambda: "joined" in self._lines or not self._reader.is_alive(), self.__repr__)
        assert self._lines[1:2] == ["joined"], f"expected one report and then success, from {self}"
        return self

    def refusal(self) -> str:
        assert self.process.wait(PATIENCE_SECONDS) == 1, self
        self._reader.join()
        assert not self._lines, self
        return self.log.read_text()

    def sees(self, *probes: "Probe") -> None:
        numbers = sorted(probe.number for probe in probes)
        wait_until(lambda: self.history[-1:] == [numbers], lambda: f"expected {numbers} at {self}")

    def learns_death_of(self, probe: "Probe") -> None:
        wait_until(lambda: probe.number in self.dead, lambda: f"expected {probe.number} dead at {self}")

    def logs(self, words: str) -> None:
        wait_until(lambda: words in self.log.read_text(), lambda: f"expected {words!r} from {self}")

    def leave(self) -> None:
        self._input.write(b"\n")
        self._input.flush()
        wait_until(lambda: "left" in self._lines, self.__repr__)

    def exit(self) -> None:
        self._input.close()
        assert self.process.wait(PATIENCE_SECONDS) == 0, self
        self._reader.join()

    def stop(self) -> None:
        stop(self.process)

    def resume(self) -> None:
        self.process.send_signal(signal.SIGCONT)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
        self._input.close()
        self._reader.join()

    def count_descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))

    def has_descriptors(self, most: int) -> None:
        wait_until(lambda: self.count_descriptors() <= most, lambda: f"{self.count_descriptors()} > {most}")


def stop(process: subprocess.Popen[bytes]) -> None:
    process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, process.pid, os.WSTOPPED)


def see_each_other(*probes: Probe) -> None:
    for probe in probes:
        probe.sees(*probes)
