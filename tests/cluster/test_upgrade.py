"""This version beside, and after, the real programs of the last release."""

import json
import os
import signal
from pathlib import Path
from types import SimpleNamespace

import pytest

from guest import Guests
from harness import COLLIE, KIB, MIB, PATIENCE_SECONDS, ROOT, SHEEP, run, wait_until

RELEASED_VERSION = "0.1.0"
IMAGE_BYTES = 5 * MIB


@pytest.fixture(scope="session")
def release():
    built = run(ROOT / "scripts" / "build-release", code=None, timeout=1800)
    if built.returncode == 5:
        pytest.skip(f"NOT TESTED: the upgrade, since {built.stderr.strip()}")
    assert built.returncode == 0, built.stderr
    folder = Path(built.text.strip())
    return SimpleNamespace(sheep=folder / "sheep", collie=folder / "collie")


def form(cluster, programs, copies=3):
    for program in programs:
        cluster.add_node().program = program
    cluster.start_formatted(len(programs), copies)
    return cluster.nodes


def restart(cluster, node, program):
    node.stop(signal.SIGTERM)
    node.program = program
    node.start()
    cluster.settle()


def level(node):
    return node.json("cluster", "info")["level"]


def refusal_of(node):
    """A sheep learns some refusals only once it runs."""
    output = node.try_start()
    node.await_exit()
    return output.stderr + node.log_tail()


def work_with_layers(cluster, name, owner, asked):
    """Writes through `owner`, and gives the commands to `asked`. Returns the images that remain."""
    def overwrite(vdi, image, offset):
        data = os.urandom(64 * KIB)
        owner.collie("vdi", "write", vdi, offset, stdin=data)
        return image[:offset] + data + image[offset + len(data):]

    clone = f"{name}-clone"
    asked.collie("vdi", "create", name, IMAGE_BYTES)
    first = overwrite(name, overwrite(name, bytes(IMAGE_BYTES), 0), 4 * MIB - 100)
    asked.collie("vdi", "snapshot", name, "-s", "first")
    second = overwrite(name, first, 10 * KIB)
    asked.collie("vdi", "snapshot", name, "-s", "second")
    asked.collie("vdi", "clone", "-s", "first", name, clone)
    images = {name: overwrite(name, second, MIB), f"{name}@second": second, clone: overwrite(clone, first, 1)}
    for command in ("flatten", clone), ("alter-copy", clone, "-c", 2), ("delete", name, "-s", "first"):
        asked.collie("vdi", *command)
        images[clone] = overwrite(clone, images[clone], 2 * MIB)
        wait_until(lambda: not any(vdi["moving"] for vdi in asked.json("vdi", "list")["vdis"]), command[0])
    assert asked.json("vdi", "list", clone)["vdis"][0]["copies"] == 2
    for vdi, image in images.items():
        cluster.assert_serves(vdi, image)
    return images


@pytest.mark.parametrize("master_is_new", [False, True], ids=["released-master", "new-master"])
def test_a_released_cluster_is_upgraded_node_by_node_under_guests(empty, release, master_is_new):
    first, second, last = nodes = form(empty, [release.sheep] * 3)
    with Guests(empty) as guests:
        guests.go_on()
        restart(empty, first, SHEEP)
        # The master is the member that has been one for longest.
        for node in (second, last) if master_is_new else ():
            restart(empty, node, release.sheep)
        guests.go_on()
        listed = {node["address"]: node for node in first.json("node", "list")["nodes"]}
        assert [listed[node.address]["version"] == RELEASED_VERSION for node in (first, second, last)] \
            == [False, True, True]
        assert listed[first.address]["master"] == master_is_new
        images = work_with_layers(empty, "new-owner", owner=first, asked=last)
        images |= work_with_layers(empty, "released-owner", owner=last, asked=first)
        for guest in guests.all:
            second.collie("vdi", "snapshot", guest.vdi, "-s", "mixed")

        restart(empty, second, SHEEP)
        guests.go_on()
        for guest in guests.all:
            second.collie("vdi", "delete", guest.vdi, "-s", "mixed")
        restart(empty, last, SHEEP)
        guests.go_on()
        assert level(last) == 1
        last.collie("cluster", "upgrade", "-f")
        guests.go_on()
    empty.settle()
    assert [level(node) for node in nodes] == [2, 2, 2]
    for vdi, image in images.items():
        empty.assert_serves(vdi, image)
    empty.collie("cluster", "check")
    empty.assert_one_history()


def test_the_upgrade_waits_for_every_node_and_then_shuts_the_release_out(empty, release):
    asked, absent, old = form(empty, [SHEEP, SHEEP, release.sheep])
    assert level(asked) == 1
    data = empty.create_random("disk", IMAGE_BYTES)
    for node in asked, old:
        assert "level 2" in node.collie("vdi", "create", "coded", "1M", "-c", "2:1", code=1).stderr
        refusal = node.collie("cluster", "upgrade", code=1).stderr
        assert f"{old.address} runs version {RELEASED_VERSION}" in refusal
    restart(empty, old, SHEEP)
    absent.stop()
    asked.await_members([asked, old])
    refusal = asked.collie("cluster", "upgrade", "-f", code=1).stderr
    assert f"{absent.address} is absent" in refusal and old.address not in refusal and level(asked) == 1
    absent.start()
    empty.settle()
    assert asked.json("cluster", "upgrade", "-f")["level"] == 2

    old.stop()
    old.program = release.sheep
    output = old.try_start()
    assert output.returncode == 1 and "version" in output.stderr
    stranger = empty.add_node()
    stranger.program = release.sheep
    assert f"{stranger.address} has version {RELEASED_VERSION}" in refusal_of(stranger)
    assert not any(stranger.address in epoch["nodes"] for epoch in asked.json("cluster", "info")["epochs"])
    restart(empty, old, SHEEP)
    empty.assert_serves("disk", data)


@pytest.mark.parametrize("ending", ["shutdown", "kill"])
def test_stopped_stores_of_the_release_open_whole(empty, release, ending):
    nodes = form(empty, [release.sheep] * 3, copies=2)
    old = empty.create_random("disk", IMAGE_BYTES)
    empty.collie("vdi", "snapshot", "disk", "-s", "old")
    empty.collie("vdi", "setattr", "disk", "colour", "blue")
    new = empty.write_random("disk", 5000) + old[5000:]
    if ending == "shutdown":
        empty.collie("cluster", "shutdown")
    for node in nodes:
        node.send_signal(signal.SIGKILL)
    for node in nodes:
        node.await_exit()
        node.program = SHEEP
    for node in nodes:
        node.start()
    for expected in 1, 2:
        empty.settle()
        assert level(nodes[0]) == expected
        empty.assert_serves("disk", new)
        empty.assert_serves("disk@old", old)
        assert empty.collie("vdi", "getattr", "disk", "colour").text == "blue"
        empty.collie("cluster", "check")
        empty.collie("cluster", "upgrade", "-f")


def fields_of(value, path=""):
    """Each field's path, with its type."""
    if isinstance(value, dict):
        return {field for name, inner in value.items() for field in fields_of(inner, f"{path}.{name}")}
    if isinstance(value, list):
        return {(path, "list")} | {field for inner in value for field in fields_of(inner, path + "[]")}
    return {(path, "number" if type(value) in (int, float) else type(value).__name__)}


# With the exit codes of the release. They leave the cluster as they found it.
COMMANDS = [
    (0, "cluster info"), (0, "cluster get"), (0, "cluster set leave-grace 1234"), (0, "cluster wait"),
    (0, "cluster recover"), (0, "node list"), (0, "node info"), (0, "node stat"), (0, "node recovery"),
    (0, "vdi create a 1M"), (3, "vdi create a 1M"), (0, "vdi write a"), (0, "vdi resize a 2M"),
    (1, "vdi resize a 1M"), (0, "vdi snapshot a -s one"), (3, "vdi snapshot a -s one"),
    (0, "vdi clone -s one a b"), (0, "vdi setattr a key value"), (3, "vdi setattr -x a key value"),
    (0, "vdi getattr a key"), (5, "vdi getattr a other"), (0, "vdi list"), (0, "vdi tree"),
    (0, "vdi object a"), (0, "vdi check a"), (0, "cluster check"), (0, "vdi rollback -f -s one a"),
    (0, "vdi flatten b"), (0, "cluster wait"), (0, "vdi alter-copy b -c 1"), (0, "vdi delete b"),
    (0, "vdi delete a -s one"), (0, "vdi delete a"), (5, "vdi delete a"), (5, "node kill 9"),
    (64, "vdi create a nonsense"),
]


@pytest.mark.parametrize("upgraded", [False, True], ids=["level1", "level2"])
def test_either_collie_works_against_either_sheep(empty, release, upgraded):
    old, new = form(empty, [release.sheep] * 2, copies=2)

    def answers(collie, node):
        def ask(*words, **options):
            return run(collie, "-p", node.port, "--timeout", PATIENCE_SECONDS, *words, **options)

        data = os.urandom(MIB)
        ask("vdi", "create", "c", MIB)
        ask("vdi", "write", "c", stdin=data)
        ask("vdi", "snapshot", "c", "-s", "s")
        ask("vdi", "restore", "d", stdin=ask("vdi", "backup", "c", "-s", "s").stdout)
        assert ask("vdi", "read", "d").stdout == data
        for name in "c@s", "c", "d@s", "d":
            ask("vdi", "delete", name)
        outputs = [ask("--json", *words.split(), stdin=b"hello", code=code) for code, words in COMMANDS]
        return [fields_of(json.loads(output.stdout or "{}")) for output in outputs]

    released = answers(release.collie, old)
    assert "is too old for this command" in old.collie("vdi", "cancel", "c", code=1).stderr
    restart(empty, new, SHEEP)
    if upgraded:
        restart(empty, old, SHEEP)
        new.collie("cluster", "upgrade", "-f")
    for collie, node in [(release.collie, new), (COLLIE, new), *([] if upgraded else [(COLLIE, old)])]:
        for (_, words), before, after in zip(COMMANDS, released, answers(collie, node)):
            assert before <= after, f"{collie} {words}, against {node.program}"
