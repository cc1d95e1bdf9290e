"""One writer: locks, and exports that stay bound to one VDI."""

import signal

from guests import Qemu, connect, error_of
from harness import KIB, MIB, run, wait_until

REFUSED = "Operation not permitted"


def first_byte(node, name):
    return node.collie("vdi", "read", name, 0, 1).stdout[0]


def test_only_the_holders_write_as_a_vm_migrates(cluster):
    source, target, third = cluster.nodes
    source.collie("vdi", "create", "vm", MIB)
    source.collie("vdi", "snapshot", "vm@empty")
    with Qemu(source, "vm") as old, Qemu(target, "vm") as new:
        for _ in range(2):
            source.collie("vdi", "lock", "vm")
        assert old.write(1) == "" and REFUSED in new.write(2)
        assert REFUSED in new.do("discard 0 4k") and REFUSED in new.do("write -z 0 4k")
        assert "locked" in third.collie("vdi", "write", "vm", stdin=b"x", code=1).stderr
        assert "failed" not in new.do("read -P 1 0 4k")
        target.collie("vdi", "lock", "vm", code=3)
        target.collie("vdi", "unlock", "vm", code=3)
        for command in (["delete", "vm"], ["rollback", "-f", "vm@empty"]):
            assert "is locked" in source.collie("vdi", *command, code=1).stderr

        target.collie("vdi", "lock", "vm", "--shared")
        status = third.json("vdi", "status", "vm")
        assert [lock["node"] for lock in status["locks"]] == [source.address, target.address]
        assert sorted(client["node"] for client in status["clients"] if client["protocol"] == "nbd") == [
            source.address, target.address]
        assert old.write(3) == "" and new.write(4) == ""
        source.collie("vdi", "lock", "vm", code=3)
        source.collie("vdi", "unlock", "vm")
        assert REFUSED in old.write(5) and first_byte(third, "vm") == 4

        third.collie("vdi", "unlock", "vm", "-f")
        assert old.write(6) == ""
    wait_until(lambda: third.json("vdi", "status", "vm")["clients"] == [], "the clients to go")


def test_a_frozen_holder_is_fenced_and_the_lock_outlasts_a_crash_of_all(cluster):
    old, new, _ = cluster.nodes
    old.collie("vdi", "create", "vm", MIB)
    old.collie("vdi", "lock", "vm")
    guest = connect(old.uri("vm"))
    guest.pwrite(b"\1" * 4 * KIB, 0)
    old.freeze()
    late = guest.aio_pwrite(b"\2" * 4 * KIB, 0)
    new.await_members(cluster.nodes[1:])
    new.collie("vdi", "lock", "vm", code=3)
    new.collie("vdi", "lock", "vm", "-f")
    assert first_byte(new, "vm") == 1
    old.send_signal(signal.SIGCONT)

    def await_late_write():
        while not guest.aio_command_completed(late):
            guest.poll(-1)
    assert error_of(await_late_write)

    for node in cluster.nodes:
        node.stop()
    for node in cluster.nodes:
        node.start()
    cluster.settle()
    assert error_of(lambda: connect(old.uri("vm")).pwrite(b"\3", 0)) == "EPERM"
    assert first_byte(new, "vm") == 1


def test_an_export_by_id_follows_its_vdi_and_never_reaches_a_namesake(single):
    node = single.nodes[0]
    export = f"@{node.json('vdi', 'create', 'vm', MIB)['id']}"
    with Qemu(node, export, reconnect=True) as guest:
        assert guest.write(1) == ""
        node.collie("vdi", "snapshot", export, "-s", "old")
        node.collie("vdi", "rename", "vm", "web")
        node.collie("vdi", "create", "vm", MIB)
        node.stop()
        node.start()
        assert guest.write(2) == ""
        assert [first_byte(node, name) for name in ("web", "web@old", "vm")] == [2, 1, 0]

        node.collie("vdi", "delete", "web", "--trash")
        assert "Input/output error" in guest.write(3) and "Input/output error" in guest.do("read 0 4k")
        node.collie("vdi", "create", "web", MIB)
        assert "trash" in run("qemu-img", "info", node.uri(export), code=1).stderr
        node.collie("vdi", "undelete", "web", "back")
        assert "failed" not in guest.do("read -P 2 0 4k") and first_byte(node, "web") == 0


def test_a_new_vdi_does_not_show_the_snapshots_of_a_deleted_namesake(single):
    data = single.create_random("vm", MIB)
    single.collie("vdi", "snapshot", "vm@old")
    single.collie("vdi", "delete", "vm")
    single.collie("vdi", "create", "vm", MIB)
    single.collie("vdi", "snapshot", "vm@new")

    assert [vdi["tag"] for vdi in single.json("vdi", "list", "vm")["vdis"]] == ["", "new"]
    assert {vdi["tag"]: vdi["orphaned"] for vdi in single.json("vdi", "list")["vdis"]} == {
        "": False, "old": True, "new": False}
    contexts = run("nbdinfo", single.nodes[0].uri("vm")).text
    assert "dirty-bitmap:new" in contexts and "dirty-bitmap:old" not in contexts
    assert single.json("vdi", "status", "vm")["used_with_snapshots"] == 0
    single.collie("vdi", "delete", "vm", "--purge")
    single.assert_serves("vm@old", data)
