"""collie vdi backup and restore."""

import os
import subprocess

import pytest

from harness import COLLIE, KIB, MIB, wait_until


def backup(cluster, tag, *words):
    return cluster.collie("vdi", "backup", "x", "-s", tag, *words).stdout


def names(cluster):
    return [(vdi["name"], vdi["tag"]) for vdi in cluster.json("vdi", "list")["vdis"]]


def test_a_sparse_pebibyte_goes_to_another_cluster_in_full_and_then_by_its_changes(single, cluster):
    far = 1 << 49
    single.collie("vdi", "create", "x", "1P")
    old = single.write_random("x", 5 * MIB)
    single.collie("vdi", "write", "x", far, stdin=b"far")
    single.collie("vdi", "snapshot", "x", "-s", "a")
    single.collie("vdi", "write", "x", MIB, stdin=bytes(MIB) + b"changed")
    single.collie("vdi", "resize", "x", "2P")
    single.collie("vdi", "snapshot", "x", "-s", "b")
    full, changes = backup(single, "a"), backup(single, "b", "-F", "a")
    assert len(full) < 5 * MIB + 8 * KIB and len(changes) < 8 * KIB

    cluster.collie("vdi", "restore", "y", stdin=changes, code=5)
    cluster.collie("vdi", "restore", "y", stdin=full)
    cluster.collie("vdi", "restore", "y", stdin=full, code=3)
    assert cluster.collie("vdi", "read", "y", 0, "5M").stdout == old
    assert cluster.nodes[1].collie("vdi", "restore", "y", "-s", "a", stdin=changes).stderr == ""

    new = old[:MIB] + bytes(MIB) + b"changed" + old[2 * MIB + 7:]
    for name, data in (("y@a", old), ("y@b", new), ("y", new)):
        assert cluster.collie("vdi", "read", name, 0, "5M").stdout == data
        assert cluster.collie("vdi", "read", name, far, 4).stdout == b"far\0"
    assert [vdi["size"] >> 50 for vdi in cluster.json("vdi", "list")["vdis"]] == [2, 1, 2]


def test_changes_go_only_onto_their_own_snapshot_and_never_over_newer_writes(single):
    old = single.create_random("x", MIB)
    single.collie("vdi", "snapshot", "x", "-s", "a")
    new = single.write_random("x", 100) + old[100:]
    single.collie("vdi", "snapshot", "x", "-s", "b")
    changes = backup(single, "b", "-F", "a")
    single.collie("vdi", "create", "y", MIB)
    single.collie("vdi", "write", "y", stdin=old)
    single.collie("vdi", "snapshot", "y", "-s", "a")
    own = single.write_random("y", MIB)

    assert "not the snapshot" in single.collie("vdi", "restore", "y", stdin=changes, code=1).stderr
    assert "left as it is" in single.collie("vdi", "restore", "y", "-f", stdin=changes).stderr

    single.assert_serves("y@b", new)
    single.assert_serves("y", own)


def test_streams_of_version_1_restore_and_are_made_again_byte_for_byte(single):
    full = bytes.fromhex(
        "534845455042414b0000000148000000000000000000000000000000283ef8ce60c6281ce20000000000001004000000"
        "006b2ede31e4ca213be469955300000000000000000001780001610000bd4564d3ce1250b44400000000000010000000"
        "0000000000041d760edd76d70cd17461696c0c5e0791ebe38ed94500000000000000000000000000000000d02ada4006"
        "2928fa")
    changes = bytes.fromhex(
        "534845455042414b00000001480000000000000000000000000000002944220a39d217dbe20000000000001004000000"
        "006b2ede3289d9704d6726b6bbe4ca213be4699553000178000162000161f8333dafdc3ece205a000000000000100000"
        "0000000000000402c843270d3f81cc45000000000000000000000000000000002adb9557d0e54d4d")

    single.collie("vdi", "restore", "x", stdin=full)
    single.collie("vdi", "restore", "x", stdin=changes)

    single.assert_serves("x@a", bytes(4096) + b"tail")
    single.assert_serves("x", bytes(4100))
    assert (backup(single, "a"), backup(single, "b", "-F", "a")) == (full, changes)


def test_a_cut_or_damaged_stream_leaves_nothing(single):
    single.create_random("x", 5 * MIB)
    single.collie("vdi", "snapshot", "x", "-s", "a")
    stream = backup(single, "a")
    places = [*range(0, 130, 7), 2 * MIB, 4 * MIB + 130, len(stream) - 30, len(stream) - 25, len(stream) - 1]
    cut = [stream[:place] for place in places]
    flipped = [stream[:place] + bytes([stream[place] ^ 1]) + stream[place + 1:] for place in places]
    last_data = len(stream) - 25 - (25 + MIB + 8)
    assert stream[last_data:last_data + 1] == b"D"

    for bad in [*cut, *flipped, stream + b"\n", stream[:last_data] + stream[-25:], os.urandom(100)]:
        assert "backup" in single.collie("vdi", "restore", "y", stdin=bad, code=1).stderr
    later = stream[:11] + b"\7" + stream[12:]
    assert "version 7" in single.collie("vdi", "restore", "y", stdin=later, code=1).stderr

    assert names(single) == [("x", ""), ("x", "a")]
    assert single.settled_bytes() == 5 * MIB


@pytest.mark.parametrize("victim", ["collie", "sheep"])
def test_an_unfinished_restore_is_never_seen_and_vanishes_with_its_client_or_node(cluster, victim):
    data = cluster.create_random("x", 8 * MIB)
    cluster.collie("vdi", "snapshot", "x", "-s", "a")
    stream = backup(cluster, "a")
    cluster.collie("vdi", "delete", "x")
    cluster.collie("vdi", "delete", "x@a")
    assert cluster.settled_bytes() == 0
    node = cluster.nodes[1]

    command = [COLLIE, "-p", str(node.port), "vdi", "restore", "y"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as collie:
        collie.stdin.write(stream[:-1])
        collie.stdin.flush()
        wait_until(lambda: cluster.json("node", "info")["total"]["used"] == 3 * len(data), "the data")
        assert names(cluster) == []
        if victim == "sheep":
            node.stop()
        else:
            collie.kill()
        wait_until(lambda: cluster.settled_bytes() == 0, "the data to be freed")

    cluster.collie("vdi", "restore", "y", stdin=stream)
    cluster.assert_serves("y", data)
