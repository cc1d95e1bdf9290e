"""Erasure codes and classes of disk, on real sheep."""

import os
import random
import signal
import threading

import pytest

from guest import Guests
from harness import KIB, MIB, assert_same_bytes, wait_until


def listed(cluster, name):
    return cluster.json("vdi", "list", name)["vdis"][0]


def encode(cluster, *names):
    for name in names:
        cluster.collie("vdi", "encode", name)
    cluster.settle()


def fragment_holders(cluster, vdi):
    """Of its first object."""
    copies = cluster.json("vdi", "object", vdi)["copies"]
    return {copy["fragment"]: copy["address"] for copy in copies if "fragment" in copy and copy["holder"]}


def assert_sound(cluster):
    cluster.settle()
    checked = cluster.json("cluster", "check", "--dry-run")
    assert (checked["damage"], checked["missing_copies"]) == ([], 0)


@pytest.fixture
def coded(empty):
    """Four zones, for the code 2:1."""
    empty.start_formatted(4, 2)
    return empty


class Urging(threading.Thread):
    """Has the guests' disks encoded again and again, so that every fault meets an encoding."""

    def __init__(self, guests, node):
        super().__init__(daemon=True)
        self.guests, self.node = guests, node
        self.stopping = threading.Event()

    def run(self):
        while not self.stopping.wait(0.05):
            for guest in self.guests.all:
                self.node.collie("--timeout", 2, "vdi", "encode", guest.vdi, code=None)

    def __enter__(self):
        self.start()

    def __exit__(self, *_):
        self.stopping.set()
        self.join()


def test_a_writer_goes_on_while_any_two_of_seven_are_killed_and_after_a_power_cut(empty):
    empty.start_formatted(7, "4:2")
    empty.collie("cluster", "set", "leave-grace", 1)
    empty.collie("cluster", "set", "unstable-penalty", 1)
    cold = empty.create_random("cold", 32 * MIB)
    encode(empty, "cold")
    assert len(set(fragment_holders(empty, "cold").values())) == 6
    gateway = empty.add_node(gateway=True)
    gateway.start()
    stores = random.sample(empty.nodes[:7], 7)

    def go_on():
        guests.go_on()
        assert_same_bytes(gateway.collie("vdi", "read", "cold").stdout, cold, "cold")

    with Guests(empty, [gateway]) as guests, Urging(guests, gateway):
        disk = guests.all[0].vdi
        wait_until(lambda: fragment_holders(empty, disk), "the guest's first fragments")
        for first, second in zip(stores[::2], stores[1::2]):
            first.stop()
            # The second dies while the first one's fragments are rebuilt.
            gateway.await_members(empty.live)
            guests.go_on()
            second.stop()
            go_on()
            for node in first, second:
                node.start()
            go_on()
            empty.settle()

        for node in empty.nodes:
            node.send_signal(signal.SIGKILL)
        for node in empty.nodes:
            node.await_exit()
        for node in [*stores, gateway]:
            node.start()
        go_on()
    assert_sound(empty)


def test_a_full_disk_at_rest_takes_what_its_code_says_and_a_sparse_one_no_more_than_copies(empty):
    empty.start_formatted(6, "4:2")
    assert empty.json("cluster", "info")["code"] == "4:2"
    data = empty.create_random("full", 32 * MIB)
    empty.collie("vdi", "create", "sparse", "1G")
    for index in range(8):
        empty.collie("vdi", "write", "sparse", index * 8 * MIB, stdin=os.urandom(4 * KIB))
    replicated = listed(empty, "sparse")["stored"]

    encode(empty, "full", "sparse")

    full = listed(empty, "full")
    assert (full["code"], full["used"]) == ("4:2", len(data))
    assert 1.5 * len(data) <= full["stored"] <= 1.55 * len(data)
    assert 0 < listed(empty, "sparse")["stored"] <= replicated
    assert empty.settled_bytes() <= 1.55 * len(data) + replicated
    assert "coded 4:2" in empty.collie("vdi", "status", "full").text
    empty.assert_serves("full", data)


def test_a_coded_disk_has_snapshots_clones_backups_and_another_size(coded):
    coded.collie("vdi", "create", "disk", "12M", "-c", "2:1")
    old = coded.write_random("disk", 12 * MIB)
    encode(coded, "disk")
    coded.collie("vdi", "snapshot", "disk", "-s", "old")
    new = coded.write_random("disk", 5 * MIB + 1) + old[5 * MIB + 1:]
    coded.collie("vdi", "clone", "-s", "old", "disk", "clone")
    backup = coded.collie("vdi", "backup", "disk", "-s", "old").stdout
    coded.collie("vdi", "restore", "restored", "-c", "3:1", stdin=backup)
    coded.collie("vdi", "resize", "disk", "13M")
    encode(coded, "disk", "restored")

    assert [listed(coded, name)["code"] for name in ("clone", "restored")] == ["2:1", "3:1"]
    assert len(fragment_holders(coded, "restored")) == 4
    coded.collie("vdi", "flatten", "clone")
    coded.settle()
    coded.collie("vdi", "delete", "disk", "-s", "old")
    assert_sound(coded)
    coded.nodes[3].stop()
    for name, data in ("disk", new + bytes(MIB)), ("clone", old), ("restored", old):
        coded.assert_serves(name, data)


def test_listings_show_the_code_and_what_snapshots_take(coded):
    coded.collie("vdi", "create", "disk", "4M", "-c", "2:1")
    coded.write_random("disk", 4 * MIB)
    coded.collie("vdi", "snapshot", "disk", "-s", "old")
    encode(coded, "disk")
    status = coded.json("vdi", "status", "disk")
    assert (status["stored"], status["stored_with_snapshots"]) == (0, 6 * MIB + 3 * 4 * KIB)
    assert " 2:1 " in coded.collie("vdi", "list").text


def test_a_repository_keeps_a_code_and_a_mirror_takes_the_far_one(coded, new_cluster, tmp_path):
    coded.collie("vdi", "create", "disk", "8M", "-c", "2:2")
    data = coded.write_random("disk", 8 * MIB)
    encode(coded, "disk")
    coded.collie("backup", "save", tmp_path / "repo")
    coded.collie("backup", "restore", tmp_path / "repo", "disk", "--as", "again")
    encode(coded, "again")
    assert listed(coded, "again")["code"] == "2:2" and len(fragment_holders(coded, "again")) == 4
    coded.assert_serves("again", data)

    far = new_cluster()
    far.start_formatted(3, "2:1")
    assert "4 zones" in far.collie("backup", "restore", tmp_path / "repo", "disk", code=1).stderr
    far.collie("backup", "restore", tmp_path / "repo", "disk", "--as", "plain", "-c", 2)
    assert listed(far, "plain")["code"] == ""
    far.assert_serves("plain", data)
    for _ in range(2):
        data = coded.write_random("disk", 5 * MIB) + data[5 * MIB:]
        coded.collie("mirror", "run", "--to", far.nodes[0].address, "--once", "disk")
        encode(far, "disk")
        assert listed(far, "disk")["code"] == "2:1" and fragment_holders(far, "disk")
        far.assert_serves("disk", data)

    far.nodes[2].stop()
    far.nodes[0].await_members(far.live)
    data = coded.write_random("disk", MIB) + data[MIB:]
    coded.collie("mirror", "run", "--to", far.nodes[0].address, "--once", "disk")
    far.assert_serves("disk", data)
    far.collie("node", "lost", far.nodes[2].address)
    wait_until(lambda: len(far.json("node", "list")["nodes"]) == 2, "the node loses its place")
    assert "2:1 needs 3 zones" in far.collie("vdi", "create", "new", "1M").stderr


def test_a_vdi_that_waits_keeps_no_other_from_being_encoded_saved_or_mirrored(coded, spare, folder):
    coded.collie("vdi", "create", "scratch", "64M", "-c", 1)
    for index in range(16):
        coded.collie("vdi", "write", "scratch", index * 4 * MIB, stdin=b"x")
    coded.collie("vdi", "create", "disk", "4M", "-c", "2:1")
    data = coded.write_random("disk", 4 * MIB)
    (copy,) = coded.json("vdi", "object", "scratch")["copies"]
    next(node for node in coded.nodes if node.address == copy["address"]).stop()
    wait_until(lambda: coded.collie("--json", "cluster", "info", code=None).json["status"] == "waiting"
               and coded.live[0].members() == [node.address for node in coded.live], "the cluster waits")

    # It is done, or refused for the zone that is missing.
    assert "timed out" not in coded.collie("--timeout", 30, "vdi", "encode", "disk", code=None).stderr
    saved = coded.collie("--json", "--timeout", 3, "backup", "save", folder.location, code=2).json
    assert (saved["vdis"], saved["failed"]) == (1, ["scratch"])
    folder.restore(coded, "disk", "--as", "again", "-c", 2)
    coded.assert_serves("again", data)
    for _ in range(2):
        sent = coded.collie("--json", "--timeout", 3, "mirror", "run", "--once", "--to",
                            spare.nodes[0].address, "scratch", "disk", code=2).json
        assert ([vdi["name"] for vdi in sent["vdis"]], sent["failed"]) == (["disk"], ["scratch"])
    spare.assert_serves("disk", data)


def test_a_disk_goes_from_copies_to_a_code_and_back_under_its_guest(coded):
    with Guests(coded, coded.nodes[:1]) as guests:
        disk = guests.all[0].vdi
        for copies, code in ("2:1", "2:1"), ("2:2", "2:2"), (3, ""):
            coded.collie("vdi", "alter-copy", disk, "-c", copies)
            guests.go_on()
            wait_until(lambda: not listed(coded, disk)["moving"], f"the move to {copies}")
            assert listed(coded, disk)["code"] == code
            guests.go_on()
    assert_sound(coded)
    assert not fragment_holders(coded, disk)


def test_with_too_few_fragments_reads_wait_and_after_node_lost_they_fail(empty):
    empty.start_formatted(5, 3)
    empty.collie("vdi", "create", "disk", "4M", "-c", "4:1")
    data = empty.write_random("disk", 4 * MIB)
    encode(empty, "disk")
    holders = fragment_holders(empty, "disk")
    gone = [node for node in empty.nodes if node.address in (holders[0], holders[1])]
    gone[0].stop()
    empty.assert_serves("disk", data)
    gone[1].stop()

    def finding(code):
        findings = empty.collie("--json", "cluster", "health", code=None).json["findings"]
        return next((one for one in findings if one["code"] == code), {})

    awaited = sorted(node.address for node in gone)
    wait_until(lambda: sorted(finding("waiting").get("nodes", [])) == awaited, "health to name the nodes")
    assert empty.collie("--timeout", 1, "vdi", "read", "disk", code=None).returncode != 0
    for node in gone:
        empty.collie("node", "lost", node.address)

    wait_until(lambda: finding("lost-data"), "health to tell of the loss")
    assert [vdi["name"] for vdi in finding("lost-data")["vdis"]] == ["disk"]
    read = empty.collie("vdi", "read", "disk", code=None)
    assert read.returncode != 0 and data.startswith(read.stdout)
    empty.assert_serves("disk", empty.write_random("disk", 4 * MIB))


@pytest.mark.parametrize("words, code, reason", [
    (["-c", "4:2"], 1, "6 zones"), (["-c", "17:1"], 64, "16"), (["-c", "2:5"], 64, "4"),
    (["-c", "2:"], 64, "DATA:PARITY"), (["--class", "ssd"], 1, "ssd"), (["--class", "a b"], 64, "class")])
def test_storage_that_cannot_be_had_is_refused(coded, words, code, reason):
    assert reason in coded.collie("vdi", "create", "disk", "1M", *words, code=code).stderr
    assert coded.json("vdi", "list")["vdis"] == []


def test_disks_keep_to_their_class_and_move_to_another(empty):
    for _ in range(3):
        node = empty.add_node()
        node.options += ["--disk", f"{node.store}-slow,size=256M,class=HDD"]
    empty.start_formatted(3, 2)
    for node in empty.nodes:
        node.collie("node", "md", "plug", f"{node.store}-fast", "-s", "256M", "--class", "ssd")

    def used():
        empty.settle()
        disks = empty.json("node", "md", "info", "--all")["disks"]
        return [sum(one["used"] for one in disks if one["class"] == name) // MIB for name in ("ssd", "hdd")]

    empty.settle()
    empty.collie("vdi", "create", "disk", "16M", "--class", "SSD")
    data = empty.write_random("disk", 16 * MIB)
    assert used() == [32, 0]

    empty.collie("vdi", "alter-copy", "disk", "-c", "2:1", "--class", "hdd", "--write-class", "ssd")
    empty.settle()
    encode(empty, "disk")
    assert used() == [0, 24]
    data = empty.write_random("disk", MIB) + data[MIB:]
    assert used() == [2, 24]

    empty.collie("cluster", "shutdown")
    for node in empty.nodes:
        node.await_exit()
    for node in empty.nodes:
        node.start()
    assert used() == [2, 24]
    empty.assert_serves("disk", data)
