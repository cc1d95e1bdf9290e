"""Snapshots and clones, and the disk of a guest that moves between hosts."""

import os
import random
import struct
from concurrent.futures import ThreadPoolExecutor

import nbd
import pytest

from harness import KIB, MIB, assert_same_bytes, wait_until

BLOCK = 4 * KIB


def connect(node, name, *contexts):
    client = nbd.NBD()
    for context in contexts:
        client.add_meta_context(context)
    client.connect_uri(node.uri(name))
    return client


def usage(cluster):
    return {vdi["name"] + "@" * bool(vdi["tag"]) + vdi["tag"]: (vdi["used"], vdi["shared"])
            for vdi in cluster.json("vdi", "list")["vdis"]}


def test_a_snapshot_is_a_read_only_export_that_outlives_its_vdi(single):
    data = single.create_random("x", MIB)
    assert single.collie("vdi", "snapshot", "x").text == "1\n"
    assert single.json("vdi", "snapshot", "x")["tag"] == "2"
    single.collie("vdi", "snapshot", "x", "-s", "1", code=3)
    for tag in ("", "a@b", "x" * 256):
        single.collie("vdi", "snapshot", "x", "-s", tag, code=64)
        single.collie("vdi", "delete", "x", "-s", tag, code=5)
    single.write_random("x", MIB)

    assert connect(single.nodes[0], "x@1").is_read_only()
    single.collie("vdi", "write", "x@1", stdin=b"no", code=64)
    assert "2 snapshots" in single.collie("vdi", "delete", "x").stderr
    assert usage(single) == {"x@1": (MIB, 0), "x@2": (0, MIB)}
    assert_same_bytes(single.collie("vdi", "read", "x", "-s", 2).stdout, data, "the snapshot")


def test_a_small_write_after_a_snapshot_stores_only_itself(cluster):
    cluster.create_random("x", 4 * MIB)
    cluster.collie("vdi", "snapshot", "x", "-s", "s")
    cluster.write_random("x", BLOCK)
    assert cluster.settled_bytes() == 3 * (4 * MIB + BLOCK)
    for node in cluster.nodes:
        node.stop()
    for node in cluster.nodes:
        node.start()
    cluster.settle()
    assert usage(cluster) == {"x": (BLOCK, 4 * MIB), "x@s": (4 * MIB, 0)}


def test_rollback_asks_first_and_keeps_later_snapshots(single):
    old = single.create_random("x", MIB)
    single.collie("vdi", "snapshot", "x", "-s", "old")
    single.collie("vdi", "resize", "x", "2M")
    new = single.write_random("x", 2 * MIB)
    single.collie("vdi", "snapshot", "x", "-s", "new")

    single.collie("vdi", "rollback", "x", "-s", "old", stdin=b"no\n", code=1)
    single.collie("vdi", "rollback", "x", "-s", "other", code=5)
    single.assert_serves("x", new)
    single.collie("vdi", "rollback", "x", "-s", "old", stdin=b"yes\n")
    single.assert_serves("x", old)
    single.collie("vdi", "resize", "x", "2M")
    single.assert_serves("x", old + bytes(MIB))
    single.collie("vdi", "rollback", "x@new", "-f")
    single.assert_serves("x", new)


def test_a_trimmed_range_of_a_clone_reads_as_zeros_not_as_the_parent(single):
    data = single.create_random("x", 5 * MIB)
    single.collie("vdi", "snapshot", "x", "-s", "s")
    single.collie("vdi", "clone", "-s", "s", "x", "clone")
    connect(single.nodes[0], "clone").trim(3 * MIB, 2 * MIB)
    trimmed = data[:2 * MIB] + bytes(3 * MIB)
    single.assert_serves("clone", trimmed)
    single.assert_serves("x", data)

    single.collie("vdi", "delete", "x")
    single.collie("vdi", "delete", "x", "-s", "s")
    assert single.settled_bytes() == 2 * MIB
    single.assert_serves("clone", trimmed)


def test_a_snapshot_taken_with_writes_in_flight_never_changes(cluster):
    blocks = 32
    cluster.collie("vdi", "create", "x", blocks * BLOCK)
    guest = connect(cluster.nodes[0], "x")
    first_reads = {}
    for number in range(1, 7):
        for step in range(8 * blocks):
            stamp = nbd.Buffer.from_bytearray(bytearray(struct.pack(">II", number, step) * (BLOCK // 8)))
            guest.aio_pwrite(stamp, step % blocks * BLOCK)
        guest.poll(0)
        node = cluster.nodes[number % 3]
        node.collie("vdi", "snapshot", "x", "-s", number)
        first_reads[number] = node.collie("vdi", "read", "x", "-s", number).stdout
        while guest.aio_in_flight() > 0:
            guest.poll(-1)
    for number, data in first_reads.items():
        cluster.assert_serves(f"x@{number}", data)
        rounds = {struct.unpack_from(">I", data, block * BLOCK)[0] for block in range(blocks)}
        assert rounds <= {number - 1, number}


def test_a_vdi_made_while_its_namesake_is_being_freed_reads_as_zeros_and_keeps_its_writes(cluster):
    cluster.create_random("x", 32 * MIB)
    cluster.collie("vdi", "delete", "x")
    cluster.collie("vdi", "create", "x", "32M")
    data = cluster.write_random("x", MIB)
    assert cluster.settled_bytes() == 3 * MIB
    cluster.assert_serves("x", data + bytes(31 * MIB))


def test_a_flattened_clone_shares_nothing_with_its_origin(cluster):
    data = cluster.create_random("x", 9 * MIB)
    cluster.collie("vdi", "snapshot", "x", "-s", "s")
    cluster.collie("vdi", "clone", "x@s", "clone")
    data = cluster.write_random("clone", MIB) + data[MIB:]
    cluster.collie("vdi", "snapshot", "clone", "-s", "t")

    cluster.nodes[1].collie("vdi", "flatten", "clone")

    assert usage(cluster) == {"clone": (0, 9 * MIB), "clone@t": (9 * MIB, 0),
                              "x": (0, 9 * MIB), "x@s": (9 * MIB, 0)}
    cluster.collie("vdi", "delete", "x")
    cluster.collie("vdi", "delete", "x@s")
    assert cluster.settled_bytes() == 3 * 9 * MIB
    cluster.assert_serves("clone", data)


def test_a_full_cluster_cannot_flatten_but_frees_a_deleted_snapshot(new_cluster):
    cluster = new_cluster(disk_space="64M")
    cluster.start_formatted(count=1, copies=1)
    cluster.collie("vdi", "create", "x", "64M")
    cluster.write_random("x", 16 * MIB)
    cluster.collie("vdi", "snapshot", "x", "-s", "s")
    cluster.collie("vdi", "clone", "x@s", "clone")
    cluster.collie("vdi", "write", "x", stdin=os.urandom(64 * MIB), code=4)
    with pytest.raises(nbd.Error, match="space|full"):
        client = connect(cluster.nodes[0], "x")
        for offset in range(64 * MIB - BLOCK, 0, -BLOCK):
            client.pwrite(b"x" * BLOCK, offset)
    data, full = cluster.collie("vdi", "read", "x").stdout, usage(cluster)["x"][0]

    assert "full" in cluster.collie("vdi", "flatten", "clone", code=4).stderr
    cluster.collie("vdi", "delete", "clone")
    cluster.collie("vdi", "delete", "x@s")

    assert cluster.settled_bytes() == full
    cluster.assert_serves("x", data)


def test_reads_stay_right_while_a_long_chain_is_merged_away(cluster):
    model = bytearray(cluster.create_random("x", 5 * MIB))
    guest = connect(cluster.nodes[1], "x")

    def change(number):
        offset = number * 300 * KIB % (4 * MIB)
        model[offset:offset + MIB] = data = os.urandom(MIB)
        guest.pwrite(data, offset)
        assert_same_bytes(bytes(guest.pread(len(model), 0)), model, f"step {number}")

    for number in range(10):
        change(number)
        cluster.collie("vdi", "snapshot", "x", "-s", number)
    for number in (4, 0, 9, 5, 3, 8, 1, 2, 7, 6):
        cluster.collie("vdi", "delete", "x", "-s", number)
        change(number)
    assert cluster.settled_bytes() == 3 * len(model)
    cluster.assert_serves("x", model)


def test_random_writes_survive_merges_and_new_copies_under_a_guest_on_two_hosts(cluster):
    dice = random.Random(1)
    model = bytearray(cluster.create_random("x", 12 * MIB))
    hosts = [connect(node, "x") for node in cluster.nodes[1:]]
    steps = [("snapshot", "x", "-s", "a"), ("snapshot", "x", "-s", "b"), ("delete", "x@a"), ("delete", "x@b"),
             ("alter-copy", "x", "-c", 2), ("snapshot", "x", "-s", "c"), ("alter-copy", "x", "-c", 3),
             ("delete", "x@c")]

    def operate():
        for words in steps:
            cluster.collie("vdi", *words)
        cluster.settle()

    with ThreadPoolExecutor(1) as pool:
        work, guest = pool.submit(operate), hosts[0]
        while not work.done():
            guest = dice.choice(hosts) if dice.random() < 0.01 else guest
            data = dice.randbytes(dice.randrange(1, 3 * BLOCK))
            offset, other = (dice.randrange(len(model) - 64 * KIB) for _ in range(2))
            model[offset:offset + len(data)] = data
            guest.pwrite(data, offset)
            assert_same_bytes(bytes(guest.pread(64 * KIB, other)), model[other:other + 64 * KIB], "a read")
        work.result()

    assert cluster.settled_bytes() == 3 * len(model)
    cluster.assert_serves("x", model)


def test_tree_and_graph_show_the_lineage_and_keep_names_as_text(single):
    odd = 'a"\\N&lt;'
    for words in (["create", "base", 1], ["snapshot", "base"], ["clone", "base@1", odd], ["snapshot", odd],
                  ["snapshot", "base"], ["create", "羊", 1]):
        single.collie("vdi", *words)

    drawn = [line.partition("  (")[0] for line in single.collie("vdi", "tree").text.splitlines()]
    assert drawn == ["base@1", f"|-- {odd}@1", f"|   {odd}", "base@2", "base", "", "羊"]
    assert "base base@2\n" in single.collie("vdi", "tree", "-r").text
    graph = single.collie("vdi", "graph").text
    assert graph.count(" -> ") == 4 and r'label="a\"\\N&amp;lt;@1\n' in graph


def test_dirty_bitmaps_tell_what_changed_since_each_snapshot(single):
    node = single.nodes[0]
    single.create_random("x", 8 * MIB)
    single.collie("vdi", "snapshot", "x", "-s", "a")
    guest = connect(node, "x")
    guest.pwrite(b"new", 5 * MIB + 1)
    single.collie("vdi", "snapshot", "x", "-s", "b")
    guest.trim(2 * BLOCK, 0)

    def marked(name, *contexts):
        found = {}

        def note(context, offset, entries, _):
            for length, flags in zip(entries[::2], entries[1::2]):
                found.setdefault(context, []).extend([(offset, length)] if flags else [])
                offset += length

        connect(node, name, *contexts).block_status(8 * MIB, 0, note)
        return [found.get(context) for context in contexts]

    a, b = "qemu:dirty-bitmap:a", "qemu:dirty-bitmap:b"
    written, trimmed = (5 * MIB, BLOCK), (0, 2 * BLOCK)
    assert marked("x@b", a, "qemu:dirty-bitmap:other") == [[written], None]
    assert marked("x", a, b, "base:allocation") == [[trimmed, written], [trimmed], [trimmed]]


def test_in_a_live_migration_each_host_sees_the_writes_of_the_other(cluster):
    cluster.collie("vdi", "create", "x", "8M")
    hosts = [connect(node, "x") for node in cluster.nodes[:2]]
    for turn in range(20):
        data = os.urandom(5000)
        hosts[turn % 2].pwrite(data, 4 * MIB - 2000)
        assert hosts[1 - turn % 2].pread(len(data), 4 * MIB - 2000) == data
    assert cluster.json("vdi", "list")["vdis"][0]["owner"] == cluster.nodes[0].address


def test_the_client_of_a_killed_gateway_goes_on_through_another_node_without_unlocking(cluster):
    first, second, _ = cluster.nodes
    cluster.collie("vdi", "create", "x", "1M")
    guest = connect(first, "x")
    guest.pwrite(b"before", 0)
    first.stop()

    guest = connect(second, "x")
    guest.pwrite(b" and after", 6)

    assert guest.pread(16, 0) == b"before and after"
    wait_until(lambda: second.json("vdi", "list")["vdis"][0]["owner"] == second.address, "the new owner")
