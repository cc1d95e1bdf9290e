"""Sheep with several disks: `sheep --disk` and `collie node md`."""

import contextlib
import shutil
import signal
import urllib.request
from pathlib import Path

import pytest

from guest import Guests
from harness import MIB, SHEEP, run, wait_until
from loop_disks import LoopDisk, can_use_loop_devices


def name_disks(node, *paths, size="256M"):
    node.options += [word for path in paths for word in ("--disk", f"{path},size={size}")]


def add_node(cluster, disks):
    node = cluster.add_node()
    paths = [cluster.folder / f"{node.store.name}-{number}" for number in range(disks)]
    name_disks(node, *paths)
    return node, paths


def disks_of(node):
    return {disk["path"]: disk for disk in node.json("node", "md", "info")["disks"]}


def await_state(node, path, state):
    wait_until(lambda: disks_of(node)[str(path)]["state"] == state, f"{path} to be {state}")


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def assert_redundant(cluster):
    cluster.settle()
    checked = cluster.json("cluster", "check", "--dry-run")
    assert (checked["damage"], checked["missing_copies"]) == ([], 0)


@pytest.mark.skipif(not can_use_loop_devices(), reason="loop devices need root")
def test_disks_fail_hang_leave_and_move_under_guests(empty, tmp_path):
    with contextlib.ExitStack() as stack:
        hosts = []
        for host in range(3):
            disks = [stack.enter_context(LoopDisk(tmp_path / f"{host}-{number}.img")) for number in range(3)]
            for disk in disks:
                disk.mount(disk.image.with_suffix(""))
            name_disks(empty.add_node(), *(disk.path for disk in disks))
            hosts.append(disks)
        first, second, third = empty.nodes
        empty.start_formatted()
        empty.collie("cluster", "set", "unstable-penalty", 1)
        cold = empty.create_random("cold", 48 * MIB)

        with Guests(empty) as guests:
            guests.go_on()
            hosts[0][1].fail()
            await_state(first, hosts[0][1].path, "failed")
            guests.go_on()
            assert_redundant(empty)
            finding, = [one for one in first.collie("--json", "cluster", "health", code=1).json["findings"]
                        if one["code"] == "disk-absent"]
            assert finding["nodes"] == [first.address] and str(hosts[0][1].path) in finding["message"]

            hosts[1][0].freeze()
            await_state(second, hosts[1][0].path, "slow")
            guests.go_on()
            assert_redundant(empty)
            hosts[1][0].thaw()

            third.collie("node", "md", "unplug", hosts[2][2].path)
            hosts[2][2].unmount()
            guests.go_on()
            assert_redundant(empty)
            await_state(second, hosts[1][0].path, "ok")

            second.stop()
            paths = [disk.path for disk in hosts[1]]
            for disk in hosts[1]:
                disk.unmount()
            hosts[1][0].mount(paths[1])
            hosts[1][1].mount(paths[0])
            second.start()
            assert [disks_of(second)[str(path)]["state"] for path in paths] == ["ok", "ok", "missing"]
            assert list(paths[2].iterdir()) == []
            guests.go_on()
            assert_redundant(empty)
        # Nobody has been out but for that restart.
        assert sum(len(epoch["nodes"]) < 3 for epoch in first.json("cluster", "info")["epochs"]) <= 1
        empty.assert_serves("cold", cold)
        empty.settle()
        assert len({node["used"] for node in first.json("node", "info")["nodes"]}) == 1
        for node in empty.nodes:
            node.stop()


def test_a_disk_that_is_plugged_gets_its_share_and_an_unplug_outlasts_a_restart(single):
    node, disk = single.nodes[0], single.folder / "a disk, with=signs" / "in its path"
    data = single.create_random("image", 128 * MIB)
    node.collie("node", "md", "plug", f"{disk}/", "-s", "1 GiB")
    node.collie("node", "md", "plug", disk, code=3)
    wait_until(lambda: {one["used"] for one in disks_of(node).values()} == {64 * MIB}, "even disks")
    assert node.json("node", "info")["nodes"][0]["size"] == 2048 * MIB

    node.stop()
    node.start()
    assert node.json("node", "md", "unplug", node.store)["unplugged"] == str(node.store)
    assert "last good disk" in node.collie("node", "md", "unplug", disk, code=1).stderr
    node.collie("node", "md", "unplug", "/no/such/disk", code=5)
    node.stop()
    node.start()
    assert [(path, one["used"]) for path, one in disks_of(node).items()] == [(str(disk), 128 * MIB)]
    assert (node.store / "data").stat().st_size == 0
    single.assert_serves("image", data)


def test_an_unplugged_disk_that_is_still_named_is_skipped_until_it_is_plugged(empty):
    node, paths = add_node(empty, 2)
    empty.start_formatted(1, copies=1)
    data = empty.create_random("image", 16 * MIB)
    node.collie("node", "md", "unplug", disks_of(node)[str(paths[0])]["uuid"].upper())
    node.stop(signal.SIGTERM)
    node.start()
    assert list(disks_of(node)) == [str(paths[1])] and "which has been unplugged" in node.log_tail()
    node.collie("node", "md", "plug", paths[0])
    assert len(disks_of(node)) == 2
    empty.assert_serves("image", data)


def test_what_only_a_lost_disk_had_is_named_and_the_disk_is_refused(empty):
    node, paths = add_node(empty, 2)
    node.options += ["--http", http_port := empty.ports.take()]
    empty.start_formatted(1, copies=1)
    data = empty.create_random("image", 32 * MIB)
    assert "is not lost" in node.collie("node", "md", "lost", paths[0], code=1).stderr
    node.stop()
    paths[0].rename(empty.folder / "away")
    node.start()
    await_state(node, paths[0], "missing")
    with urllib.request.urlopen(f"http://127.0.0.1:{http_port}/metrics") as reply:
        assert 'sheepfold_disks{state="missing"} 1' in reply.read().decode()
    wait_until(lambda: node.collie("cluster", "health", code=None).returncode == 2, "shards that wait")

    node.collie("node", "md", "lost", paths[0], "-f")
    empty.settle()
    salvaged = node.collie("vdi", "read", "image", "--salvage", code=None).stdout
    objects = [(salvaged[at:at + 4 * MIB], data[at:at + 4 * MIB]) for at in range(0, len(data), 4 * MIB)]
    assert sorted((got == wanted, got == bytes(4 * MIB)) for got, wanted in objects) \
        == [(False, True)] * 4 + [(True, False)] * 4
    assert "image" in node.collie("cluster", "check", code=1).text
    assert "declared lost" in node.collie("node", "md", "plug", empty.folder / "away", code=1).stderr


def test_a_wrong_folder_is_refused_by_name_with_nothing_changed(empty):
    (node, own), (other, foreign) = add_node(empty, 1), add_node(empty, 1)
    empty.start_formatted(2, copies=2)
    other.stop(signal.SIGTERM)
    (empty.folder / "thesis").mkdir()
    (empty.folder / "thesis" / "draft").write_text("mine")
    (empty.folder / "link").symlink_to(own[0])
    (empty.folder / "copy").mkdir()
    shutil.copy(own[0] / "sheepfold-disk", empty.folder / "copy")
    causes = {empty.folder / "thesis": 'it holds "draft"', foreign[0]: "is a disk of another node",
              other.store: "is the directory of a sheep", empty.folder / "link": "same folder",
              empty.folder / "copy": "same disk", own[0] / "within": "one within the other"}
    for path in causes:
        before = contents(empty.folder / "thesis"), contents(foreign[0]), contents(empty.folder / "copy")
        refusal = node.collie("node", "md", "plug", path, code=None)
        assert refusal.returncode in (1, 3) and len(disks_of(node)) == 1, refusal.stderr
        assert before == (contents(empty.folder / "thesis"), contents(foreign[0]),
                          contents(empty.folder / "copy"))

    node.stop(signal.SIGTERM)
    usual = list(node.options)
    for path, cause in causes.items():
        before = {name: data for name, data in contents(empty.folder).items()
                  if node.store not in name.parents}
        node.options = [*usual, "--disk", path]
        refusal = node.try_start()
        assert refusal.returncode != 0 and cause in refusal.stderr and path.name in refusal.stderr
        assert before.items() <= contents(empty.folder).items()

    fresh = empty.add_node()
    name_disks(fresh, foreign[0])
    assert fresh.try_start().returncode == 1 and not fresh.store.exists()


def test_a_first_start_without_a_usable_disk_leaves_the_directory_whole(empty):
    node = empty.add_node()
    node.start()
    node.stop()
    usual = list(node.options)
    (empty.folder / "disk" / "sheepfold-disk.new").mkdir(parents=True)
    name_disks(node, empty.folder / "disk")
    assert "cannot write to" in node.try_start().stderr and not node.running
    node.options = usual
    empty.start_formatted(1, copies=1)
    empty.assert_serves("image", empty.create_random("image", MIB))


@pytest.mark.parametrize("words, cause", [
    (["--disk", "d,size=1k"], "--disk"),
    (["--disk", "d,colour=red"], 'no option "colour"'),
    (["--disk", ""], "--disk"),
    (["--disk", "d", "--gateway"], "a gateway has no disks"),
    (["--disk", "d"] * 33, "at most 32"),
    (["--threads", 0], "--threads"),
    (["--threads", 65], "--threads"),
])
def test_bad_options_are_refused(tmp_path, words, cause):
    assert cause in run(SHEEP, tmp_path / "store", *words, code=64).stderr


def test_the_sheep_of_a_host_are_merged_into_one_under_guests(empty):
    for zone in (0, 1, 2, 0):
        empty.add_node(zone=zone)
    empty.start_formatted(4)
    stays, goes = empty.nodes[0], empty.nodes[3]
    data = empty.create_random("cold", 64 * MIB)
    with Guests(empty, empty.nodes[:3]) as guests:
        guests.go_on()
        stays.collie("node", "drain", goes.address)
        empty.settle()
        stays.collie("node", "kill", goes.address)
        goes.await_exit()
        shutil.rmtree(goes.store)
        stays.collie("node", "md", "plug", goes.store, "-s", "1G")
        guests.go_on()
        wait_until(lambda: disks_of(stays)[str(goes.store)]["used"] > 0, "the new disk to get data")
    assert_redundant(empty)
    empty.assert_serves("cold", data)
    assert len(empty.json("node", "md", "info", "--all")["disks"]) == 4


def test_guests_on_all_threads_see_their_bytes_through_a_crash(empty):
    for threads in (1, 2, 3):
        add_node(empty, 2)[0].options += ["--threads", threads]
    empty.start_formatted()
    for threads, node in enumerate(empty.nodes, 1):
        names = [name.read_text() for name in Path(f"/proc/{node.pid}/task").glob("*/comm")]
        assert len({name for name in names if name.startswith("sheep-data-")}) == threads
    with Guests(empty, empty.nodes * 2) as guests:
        guests.go_on()
        empty.collie("vdi", "snapshot", "guest1", "-s", "s")
        empty.nodes[0].stop()
        empty.nodes[0].start()
        guests.go_on()
        empty.collie("vdi", "delete", "guest1", "-s", "s")
        guests.go_on()
    assert_redundant(empty)
