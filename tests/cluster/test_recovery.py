"""Missing copies are made anew, and only as far as they differ."""

import os
import random
import signal
from pathlib import Path

import nbd

from harness import KIB, MIB, wait_until


def received(node):
    return node.json("node", "stat")["recovery_bytes_received"]


def used(cluster):
    return {node["address"]: node["used"] for node in cluster.json("node", "info")["nodes"]}


def objects_left(cluster):
    return sum(node["objects_left"] for node in cluster.json("node", "recovery")["nodes"])


def disk_bytes_read(node):
    return int(Path(f"/proc/{node.pid}/io").read_text().partition("\nread_bytes:")[2].split()[0])


def assert_alone_serves(cluster, survivor, vdi, data):
    """Takes the others away one by one, so that reads can only come from the survivor's own copies."""
    for node in cluster.live:
        if node is not survivor:
            node.stop(signal.SIGTERM)
            survivor.await_members(cluster.live)
    cluster.assert_serves(vdi, data)


def test_a_node_receives_little_more_than_the_64_writes_that_it_missed(cluster):
    data = bytearray(cluster.create_random("image", 256 * MIB))
    steady, other, absent = cluster.nodes
    cluster.settle()

    absent.stop()
    steady.await_members([steady, other])
    reads_before = disk_bytes_read(steady) + disk_bytes_read(other)
    absent.start()
    cluster.settle()
    assert received(absent) == 0
    assert disk_bytes_read(steady) + disk_bytes_read(other) - reads_before < 4 * MIB

    absent.stop()
    client = nbd.NBD()
    client.connect_uri(steady.uri("image"))
    for index in range(64):
        offset = index * 4 * MIB + random.Random(index).randrange(1024) * 4 * KIB
        data[offset:offset + 4 * KIB] = block = os.urandom(4 * KIB)
        client.pwrite(block, offset)
    client.shutdown()
    absent.start()
    cluster.settle()

    print(f"received {received(absent)} bytes")
    assert 64 * 4 * KIB <= received(absent) <= 4 * MIB
    assert_alone_serves(cluster, absent, "image", bytes(data))


def test_a_short_outage_moves_nothing_and_a_long_one_rebuilds(empty):
    empty.start_formatted(count=4, copies=3)
    data = empty.create_random("image", 48 * MIB)
    before = used(empty)
    *rest, absent = empty.nodes

    absent.stop()
    empty.settle()
    assert "degraded" in empty.json("cluster", "info")["description"]
    assert [received(node) for node in rest] == [0, 0, 0]
    assert used(empty) == {node.address: before[node.address] for node in rest}

    empty.collie("cluster", "set", "leave-grace", 1)
    wait_until(lambda: empty.json("cluster", "info")["description"] == "running", "the grace to end")
    empty.settle()
    assert list(used(empty).values()) == [48 * MIB] * 3

    # The copies that were made in its place go again.
    absent.start()
    empty.settle()
    assert used(empty) == before
    assert received(absent) == 0
    empty.assert_serves("image", data)


def test_a_new_node_takes_its_share_and_the_old_copies_go(empty):
    empty.start_formatted(count=3, copies=2)
    data = empty.create_random("image", 96 * MIB)

    new = empty.add_node()
    new.start()
    empty.settle()

    assert sum(used(empty).values()) == 2 * 96 * MIB
    assert used(empty)[new.address] > 0
    assert [received(node) for node in empty.nodes[:3]] == [0, 0, 0]
    empty.assert_serves("image", data)


def test_recovery_can_be_turned_off_slowed_down_and_followed(cluster):
    cluster.collie("vdi", "create", "image", "32M")
    steady, other, late = cluster.nodes
    late.stop()
    data = cluster.write_random("image", 32 * MIB)
    cluster.collie("cluster", "recover", "disable")
    late.start()
    wait_until(lambda: objects_left(cluster) == 8, "the node to learn what it lacks")

    assert "off" in cluster.collie("node", "recovery").stderr
    assert "to peer, copy or free" in cluster.collie("cluster", "wait", "--timeout", 1, code=2).stderr
    cluster.assert_serves("image", data)
    assert received(late) == 0

    # At this rate, each worker makes one copy and then rests for days.
    cluster.collie("cluster", "set", "recovery-rate", "10 B/s")
    cluster.collie("cluster", "recover", "Enable")
    wait_until(lambda: objects_left(cluster) < 8, "recovery to begin")
    assert cluster.collie("cluster", "wait", "--timeout", 1, code=2)
    left = objects_left(cluster)
    assert left >= 6

    # Progress outlives a view change.
    cluster.collie("cluster", "recover", "disable")
    other.stop()
    other.start()
    steady.await_members(cluster.nodes)
    wait_until(lambda: objects_left(cluster) == left, "the new epoch to be peered")
    cluster.collie("cluster", "set", "recovery-rate", 0)
    cluster.collie("cluster", "recover", "enable")
    assert "100%" in cluster.collie("node", "recovery", "-P").stderr
    assert 32 * MIB <= received(late) < 33 * MIB
    assert_alone_serves(cluster, late, "image", data)


def test_a_drain_ends_only_when_the_data_is_safe_elsewhere(empty):
    empty.start_formatted(count=3, copies=2)
    data = empty.create_random("image", 48 * MIB)
    first, second, third = empty.nodes

    empty.collie("cluster", "recover", "disable")
    assert "timed out" in empty.collie("node", "drain", third.address, "--timeout", 1, code=2).stderr
    assert used(empty)[third.address] > 0
    empty.collie("cluster", "recover", "enable")
    empty.collie("node", "drain", third.address)

    assert used(empty) == {first.address: 48 * MIB, second.address: 48 * MIB, third.address: 0}
    assert "1 for 2 copies" in empty.collie("node", "drain", second.address, code=1).stderr
    empty.collie("node", "drain", third.address, "--cancel")
    wait_until(lambda: used(empty)[third.address] > 0, "the node to be filled again")

    empty.collie("node", "drain", third.address)
    empty.collie("node", "kill", third.address)
    third.await_exit()
    empty.settle()
    assert empty.json("cluster", "info")["description"] == "running"
    assert_alone_serves(empty, first, "image", data)


def test_space_comes_back_on_a_node_that_was_away(cluster):
    cluster.create_random("deleted", 8 * MIB)
    kept = cluster.create_random("trimmed", 8 * MIB)[:MIB]
    absent = cluster.nodes[2]

    absent.stop()
    cluster.collie("vdi", "delete", "deleted")
    cluster.collie("vdi", "write", "trimmed", MIB, stdin=bytes(3 * MIB))
    cluster.collie("vdi", "write", "trimmed", 4 * MIB, stdin=bytes(4 * MIB))
    absent.start()
    cluster.settle()

    assert list(used(cluster).values()) == [MIB] * 3
    assert_alone_serves(cluster, absent, "trimmed", kept + bytes(7 * MIB))


def test_each_vdi_has_its_own_number_of_copies(cluster):
    cluster.collie("vdi", "create", "single", "8M", "-c", 1)
    data = cluster.write_random("single", 8 * MIB)

    assert sum(used(cluster).values()) == 8 * MIB
    [copy] = cluster.json("vdi", "object", "single", "-i", 1)["copies"]
    assert copy["holder"] and copy["version"] == "1.1" and copy["wanted"] == ""
    assert "past the end" in cluster.collie("vdi", "object", "single", "-i", 2, code=1).stderr
    cluster.assert_serves("single", data)


def test_a_cluster_in_memory_keeps_nothing_on_disk_and_outlives_a_restart(empty):
    empty.start_blank(3)
    assert "--max-bad" in empty.collie("cluster", "format", "--max-bad", 1, code=64).stderr
    assert "more nodes" in empty.collie("cluster", "format", "--store", "memory", "--max-bad", 3,
                                        code=64).stderr
    empty.collie("cluster", "format", "--store", "Memory", "--max-bad", 1)
    data = empty.create_random("scratch", 8 * MIB)

    empty.nodes[0].stop()
    empty.nodes[0].start()
    empty.settle()
    empty.assert_serves("scratch", data)
    assert list(used(empty).values()) == [8 * MIB] * 3

    for node in empty.nodes:
        node.stop()
        assert data[:64] not in (node.store / "data").read_bytes()
    empty.start_blank(3)
    assert empty.json("cluster", "info")["status"] == "unformatted"
