"""Random lives of disks, with crashes, against a dictionary of byte strings.

SHEEPFOLD_SEEDS=100 runs that many sequences instead of one.
"""

import os
import random
import threading

import pytest

from harness import KIB, MIB, assert_same_bytes

STEPS = 90
MOST_IMAGES = 10


class Life:
    def __init__(self, cluster, seed):
        self.cluster = cluster
        self.dice = random.Random(seed)
        self.images = {}
        self.serial = 0

    def fresh(self):
        self.serial += 1
        return f"n{self.serial}"

    def pick(self, snapshot):
        return self.dice.choice([name for name in self.images if ("@" in name) == snapshot] or [None])

    def vdi(self, *words, stdin=b""):
        return self.dice.choice(self.cluster.nodes).collie("vdi", *words, stdin=stdin).stdout

    def names(self):
        return {vdi["name"] + "@" * bool(vdi["tag"]) + vdi["tag"]
                for vdi in self.cluster.json("vdi", "list")["vdis"]}

    def check(self, name):
        assert_same_bytes(self.vdi("read", name), self.images[name], name)

    def plan(self):
        """A command, its input, and the images that it changes; None deletes one."""
        dice, images = self.dice, self.images
        disk, snapshot, new = self.pick(False), self.pick(True), self.fresh()
        origin = snapshot and snapshot.partition("@")[0]
        if disk is None:
            return ["create", new, 5 * MIB + 1], b"", {new: bytes(5 * MIB + 1)}
        old = images[disk]
        kind = "delete" if len(images) >= MOST_IMAGES else dice.choice(
            ["write"] * 6 + ["snapshot"] * 4 + ["delete"] * 2
            + ["clone", "rollback", "resize", "flatten", "alter-copy", "restore", "restore"])
        if kind == "snapshot":
            return ["snapshot", disk, "-s", new], b"", {f"{disk}@{new}": old}
        if kind == "delete":
            doomed = dice.choice(list(images))
            return ["delete", doomed], b"", {doomed: None}
        if kind == "clone" and snapshot:
            return ["clone", snapshot, new], b"", {new: images[snapshot]}
        if kind == "rollback" and origin in images:
            return ["rollback", snapshot, "-f"], b"", {origin: images[snapshot]}
        if kind == "resize":
            more = dice.randrange(MIB)
            return ["resize", disk, len(old) + more], b"", {disk: old + bytes(more)}
        if kind == "flatten":
            return ["flatten", disk], b"", {}
        if kind == "alter-copy":
            return ["alter-copy", disk, "-c", dice.choice([2, 3])], b"", {}
        if kind == "restore" and snapshot:
            return self.plan_restore(snapshot, new)
        offset = dice.randrange(len(old))
        length = min(len(old) - offset, dice.randrange(dice.choice([8 * KIB, 3 * MIB])))
        data = bytes(length) if dice.random() < 0.25 else dice.randbytes(length)
        return ["write", disk, offset], data, {disk: old[:offset] + data + old[offset + length:]}

    def plan_restore(self, snapshot, new):
        origin, tag = snapshot.split("@")
        data = self.images[snapshot]
        changed = {new: data, f"{new}@{tag}": data}
        bases = [name for name, base in self.images.items()
                 if name.startswith(origin + "@") and name != snapshot and len(base) <= len(data)]
        if not bases:
            return ["restore", new], self.vdi("backup", snapshot), changed
        base = self.dice.choice(bases)
        base_tag = base.split("@")[1]
        self.vdi("restore", new, stdin=self.vdi("backup", base))
        self.vdi("delete", new)
        self.images[f"{new}@{base_tag}"] = self.images[base]
        return ["restore", new], self.vdi("backup", snapshot, "-F", base_tag), changed

    def step(self):
        words, stdin, changed = self.plan()
        after = {name: data for name, data in {**self.images, **changed}.items() if data is not None}
        crashes = self.dice.random() < 0.1
        print("crashing in" if crashes else "", *words)
        if not crashes:
            self.vdi(*words, stdin=stdin)
            self.images = after
        elif self.crash_during(words, stdin):
            self.images = after
        elif words[0] == "write":
            self.images[words[1]] = self.torn_between(words[1], after[words[1]])
        elif self.names() == set(after) and all(
                self.vdi("read", name) == data for name, data in changed.items() if data is not None):
            self.images = after
        assert not crashes or self.names() == set(self.images)
        for name in self.images if crashes else self.dice.sample(list(self.images), min(2, len(self.images))):
            self.check(name)

    def crash_during(self, words, stdin):
        """Kills one node or all while the command runs, and says whether that succeeded."""
        nodes = self.cluster.nodes
        victims = nodes if self.dice.random() < 0.4 else [self.dice.choice(nodes)]
        asked = self.dice.choice(nodes)
        codes = []
        command = threading.Thread(target=lambda: codes.append(
            asked.collie("vdi", *words, stdin=stdin, code=None).returncode))
        command.start()
        command.join(self.dice.uniform(0, 0.05))
        for node in victims:
            node.stop()
        for node in victims:
            node.start()
        command.join()
        self.cluster.settle()
        return codes == [0]

    def torn_between(self, name, new):
        """Each block of a failed write is old or new, and stays what it is."""
        found = self.vdi("read", name)
        for at in range(0, len(new), 4 * KIB):
            block = slice(at, at + 4 * KIB)
            assert found[block] in (self.images[name][block], new[block]), f"{name} at {at}"
        return found


@pytest.mark.parametrize("seed", range(int(os.environ.get("SHEEPFOLD_SEEDS", 1))))
def test_random_operations_with_crashes_agree_with_a_model_and_leak_nothing(cluster, seed):
    cluster.collie("cluster", "set", "unstable-penalty", 0)
    life = Life(cluster, seed)
    for _ in range(STEPS):
        life.step()

    for name in life.dice.sample(list(life.images), len(life.images)):
        life.check(name)
        life.vdi("delete", name)
    cluster.settle()
    assert [node["used"] for node in cluster.json("node", "info")["nodes"]] == [0, 0, 0]
