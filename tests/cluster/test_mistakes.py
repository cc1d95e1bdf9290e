"""Mistakes can be prevented, undone and traced."""

import getpass
import os
import time

from guests import Qemu, connect, on_a_terminal
from harness import COLLIE, MIB, run, wait_until


def names(cluster, *options):
    return [f"{vdi['name']}@{vdi['tag']}".rstrip("@")
            for vdi in cluster.json("vdi", "list", *options)["vdis"]]


def test_what_is_protected_is_neither_deleted_nor_rolled_back_nor_formatted_away(single):
    single.collie("vdi", "create", "vm", MIB)
    single.collie("vdi", "snapshot", "vm@empty")
    data = single.write_random("vm", MIB)
    single.collie("vdi", "protect", "vm")
    for command in ("vdi delete vm", "vdi delete vm --trash -f", "vdi rollback -f vm@empty",
                    "cluster format -f -c 1"):
        assert "is protected" in single.collie(*command.split(), code=1).stderr
    single.collie("vdi", "protect", "vm@empty")
    single.collie("vdi", "unprotect", "vm")
    single.collie("vdi", "delete", "vm", "--purge", code=1)
    single.assert_serves("vm", data)
    single.collie("vdi", "unprotect", "vm", "-s", "empty")
    single.collie("vdi", "delete", "vm", "--purge")
    assert names(single) == []


def test_the_trash_keeps_all_through_a_crash_and_frees_it_in_time(cluster):
    old = cluster.create_random("vm", 4 * MIB)
    cluster.collie("vdi", "snapshot", "vm@old")
    new = cluster.write_random("vm", 4 * MIB)
    cluster.collie("vdi", "setattr", "vm", "owner", "web")
    cluster.collie("cluster", "set", "trash", "on")
    assert cluster.json("vdi", "delete", "vm", "--purge")["trashed"]
    assert (names(cluster), names(cluster, "--trash")) == ([], ["vm", "vm@old"])
    entry = cluster.json("vdi", "list", "--trash")["vdis"][0]
    assert (entry["expires"] - entry["trashed"], entry["used"]) == (7 * 86400, 4 * MIB)
    cluster.collie("vdi", "read", "vm", code=5)
    for node in cluster.nodes:
        node.stop()
    for node in cluster.nodes:
        node.start()
    cluster.settle()

    cluster.collie("vdi", "undelete", "vm")
    cluster.collie("vdi", "undelete", "vm", code=5)
    cluster.assert_serves("vm", new)
    cluster.assert_serves("vm@old", old)
    assert cluster.json("vdi", "listattr",
                        "vm")["attributes"] == [{"key": "owner", "size": 3, "value": "web"}]
    assert cluster.collie("vdi", "listattr", "vm", "-r").text == "owner 3\n"

    cluster.collie("vdi", "delete", "vm@old")
    assert cluster.json("vdi", "empty-trash")["deleted"] == 1
    assert cluster.settled_bytes() == 3 * 4 * MIB
    cluster.collie("vdi", "delete", "vm")
    cluster.collie("cluster", "set", "trash-time", "1s")
    wait_until(lambda: names(cluster, "--trash") == [], "the trash to be emptied")
    assert cluster.settled_bytes() == 0


def test_a_terminal_is_asked_about_a_disk_in_use_and_a_script_is_not(cluster):
    near, far, _ = cluster.nodes
    for name in ("vm", "idle", "scripted"):
        near.collie("vdi", "create", name, MIB)
    near.collie("vdi", "snapshot", "vm@empty")
    with Qemu(far, "vm") as guest, Qemu(far, "scripted"):
        assert guest.write(1) == ""
        for command in (["delete", "vm"], ["rollback", "vm@empty"]):
            asked = on_a_terminal(near, "vdi", *command, typed="no\n")
            assert asked.returncode == 1 and "is in use by" in asked.text and far.address in asked.text
        assert "failed" not in guest.do("read -P 1 0 4k")
        assert on_a_terminal(near, "vdi", "delete", "idle").returncode == 0
        near.collie("vdi", "delete", "scripted")
        assert on_a_terminal(near, "vdi", "delete", "vm", typed="yes\n").returncode == 0
    assert names(cluster) == ["vm@empty"]


def test_the_question_covers_the_snapshots_that_a_purge_takes(single):
    node = single.nodes[0]
    node.collie("vdi", "create", "vm", MIB)
    node.collie("vdi", "snapshot", "vm@used")
    reader = connect(node.uri("vm@used"))
    asked = on_a_terminal(node, "vdi", "delete", "vm", "--purge", typed="no\n")
    assert asked.returncode == 1 and '"vm@used" is in use' in asked.text
    assert reader.pread(1, 0) == b"\0"


def test_a_script_that_has_lost_its_name_deletes_no_vdi_by_id(single):
    vm = single.json("vdi", "create", "vm", MIB)["id"]
    for words in (["delete", "", "-s", vm], ["delete", f"@{vm}"], ["clone", "", "copy", "-s", vm]):
        single.collie("vdi", *words, code=5)
    assert names(single) == ["vm"]


def test_a_rollback_to_the_snapshot_of_an_earlier_vdi_warns(single):
    for command in ("create vm 1M", "snapshot vm@old", "delete vm", "create vm 2M"):
        single.collie("vdi", *command.split())
    assert "has been deleted" in single.collie("vdi", "snapshot", "vm@old", code=3).stderr
    assert "earlier VDI" in single.collie("vdi", "rollback", "-f", "vm@old").stderr


def test_a_salvage_is_counted_like_any_read(single):
    data = single.create_random("vm", MIB)
    before = single.json("vdi", "stat", "vm")["vdis"][0]["bytes_read"]
    assert single.collie("vdi", "read", "vm", "--salvage").stdout == data
    assert single.json("vdi", "stat", "vm")["vdis"][0]["bytes_read"] == before + MIB


def test_the_log_says_who_changed_what_on_every_node_and_after_a_restart(cluster):
    began = int(time.time())
    first, second, third = cluster.nodes
    vm = first.json("vdi", "create", 'my "vm"', MIB)["id"]
    second.collie("vdi", "create", 'my "vm"', MIB, code=3)
    second.collie("vdi", "list")
    third.stop()
    run(COLLIE, "-p", second.port, "vdi", "delete", "-f", f"@{vm}", env={"SUDO_USER": "operator"})
    third.start()
    cluster.settle()
    first.collie("cluster", "shutdown")
    for node in cluster.nodes:
        node.await_exit()
    for node in cluster.nodes:
        node.start()
    cluster.settle()

    entries = third.json("cluster", "log")["entries"]
    me = f"{os.environ.get('SUDO_USER') or getpass.getuser()}@127.0.0.1"
    assert [(entry["who"], entry["what"]) for entry in entries] == [
        (me, "cluster format -c 3 --min-copies 2"), (me, r'vdi create "my \"vm\"" 1 MiB'),
        ("operator@127.0.0.1", rf'vdi delete "my \"vm\"" (@{vm})'), (me, "cluster shutdown")]
    assert began <= entries[1]["time"] <= time.time()
    assert first.json("cluster", "log", "-n", 2)["entries"] == entries[2:]
