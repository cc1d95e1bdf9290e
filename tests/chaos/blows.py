"""What can happen to a cluster. Each blow leaves every store that has data running again."""

import random
import shutil
import signal
import time

from harness import Cluster, Node

LONGEST_OUTAGE_SECONDS = 3


class Blows:
    def __init__(self, cluster: Cluster, vdis: list[str], seed: int) -> None:
        self._cluster = cluster
        self._vdis = vdis
        self._dice = random.Random(seed)
        self._snapshots: list[tuple[str, str]] = []
        self._taken = 0

    def strike(self) -> str:
        kinds = (self.kill, self.terminate, self.freeze, self.kill_two, self.kill_all, self.replace_a_store,
                 self.take_a_snapshot, self.delete_a_snapshot)
        blow = self._dice.choice(kinds)
        blow()
        return blow.__name__

    def _outage(self) -> None:
        """Its length is part of the scenario; nothing is awaited."""
        time.sleep(self._dice.uniform(0, LONGEST_OUTAGE_SECONDS) * self._dice.choice((0, 0.1, 1)))

    def _restart(self, count: int, number: signal.Signals) -> None:
        victims = self._dice.sample(self._cluster.nodes, count)
        for node in victims:
            node.stop(number)
            self._outage()
        for node in self._dice.sample(victims, count):
            node.start()
            self._outage()

    def _anyone(self) -> Node:
        return self._dice.choice(self._cluster.nodes)

    def kill(self) -> None:
        self._restart(1, signal.SIGKILL)

    def terminate(self) -> None:
        self._restart(1, signal.SIGTERM)

    def kill_two(self) -> None:
        self._restart(2, signal.SIGKILL)

    def kill_all(self) -> None:
        self._restart(len(self._cluster.nodes), signal.SIGKILL)

    def freeze(self) -> None:
        node = self._anyone()
        node.send_signal(signal.SIGSTOP)
        self._outage()
        node.send_signal(signal.SIGCONT)

    def replace_a_store(self) -> None:
        """One node is drained, and a new one joins in its place."""
        self._cluster.settle()
        node = self._anyone()
        self._anyone().collie("node", "drain", node.address)
        node.stop(signal.SIGTERM)
        shutil.rmtree(node.store)
        node.start()

    def take_a_snapshot(self) -> None:
        self._cluster.settle()
        self._taken += 1
        self._snapshots.append((self._dice.choice(self._vdis), f"s{self._taken}"))
        self._anyone().collie("vdi", "snapshot", self._snapshots[-1][0], "-s", self._snapshots[-1][1])

    def delete_a_snapshot(self) -> None:
        """Its layer is merged while the next blows fall."""
        self._cluster.settle()
        for _ in range(min(2, len(self._snapshots))):
            vdi, tag = self._snapshots.pop(self._dice.randrange(len(self._snapshots)))
            self._anyone().collie("vdi", "delete", vdi, "-s", tag)

    def delete_everything(self) -> None:
        while self._snapshots:
            self.delete_a_snapshot()
        for vdi in self._vdis:
            self._anyone().collie("vdi", "delete", vdi)
