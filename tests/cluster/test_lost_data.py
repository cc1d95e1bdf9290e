"""What an operator sees, and can do, once the only node with the newest data is given up."""

import errno

import nbd
import pytest

from harness import KIB, MIB, assert_same_bytes

BLOCK = 4 * KIB


@pytest.fixture
def bereft(empty):
    """The one node that is left missed the last writes to "a", which the snapshot a@late has too."""
    nodes = [empty.add_node(gateway=number >= 2) for number in range(4)]
    for node in nodes:
        node.start()
    nodes[0].await_members(nodes)
    nodes[0].collie("cluster", "format", "-c", 2)
    older = empty.create_random("a", 5 * MIB)
    nodes[0].collie("vdi", "snapshot", "a", "-s", "early")
    nodes[1].stop()
    nodes[0].collie("vdi", "write", "a", stdin=b"n" * BLOCK)
    nodes[0].collie("vdi", "snapshot", "a", "-s", "late")
    nodes[0].stop()
    nodes[2].await_members(nodes[2:])
    nodes[1].start()
    nodes[2].await_members(nodes[1:])
    assert not nodes[2].json("node", "lost", nodes[0].address)["warnings"]
    nodes[2].collie("cluster", "wait")
    return nodes[2], older


def test_lost_ranges_are_named_and_fail_check_and_backup(bereft):
    node, older = bereft
    checked = node.collie("--json", "cluster", "check", code=1).json
    assert [(d["name"], d["offset"], d["length"], d["state"]) for d in checked["damage"]] == [
        ("a", 0, 5 * MIB, "lost"), ("a@late", 0, 5 * MIB, "lost")]
    backup = node.collie("vdi", "backup", "a@late", code=1)
    assert f'"a@late" has lost {5 * MIB} bytes at offset 0' in backup.stderr
    node.collie("vdi", "check", "a@early")
    node.collie("vdi", "backup", "a@early")
    assert_same_bytes(node.collie("vdi", "read", "a@early").stdout, older, "the early snapshot")

    node.collie("vdi", "rollback", "a@early", "-f")
    node.collie("vdi", "delete", "a", "-s", "late")
    node.collie("cluster", "check")


def test_older_bytes_are_served_only_on_request(bereft):
    node, older = bereft
    client = nbd.NBD()
    client.connect_uri(node.uri("a"))
    client.pwrite(b"x" * BLOCK, BLOCK)
    for refused in (lambda: client.pread(BLOCK, 0), lambda: client.pwrite(b"part", 0)):
        with pytest.raises(nbd.Error) as failure:
            refused()
        assert failure.value.errnum == errno.EIO

    node.collie("vdi", "read", "a", code=1)
    node.collie("vdi", "read", "a", "--older", code=64)
    for flags, rest in (([], bytes(5 * MIB)), (["--older"], older)):
        salvaged = node.collie("vdi", "read", "a", "--salvage", *flags, code=1)
        assert_same_bytes(salvaged.stdout, rest[:BLOCK] + b"x" * BLOCK + rest[2 * BLOCK:], "salvage")
        assert f"{BLOCK} bytes at offset 0 " in salvaged.stderr

    node.collie("vdi", "write", "a", stdin=salvaged.stdout)
    node.collie("vdi", "check", "a")
