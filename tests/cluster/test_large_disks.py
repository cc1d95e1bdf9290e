"""What large disks rest on: a small cache, block status, merges that move nothing, and freed space."""

import json
import os
import random

import nbd

from harness import KIB, MIB, run, wait_until

TIB = 1 << 40


def connect(node, vdi):
    client = nbd.NBD()
    client.connect_uri(node.uri(vdi))
    return client


def test_a_store_far_past_its_cache_reads_back_across_a_restart(empty):
    node = empty.add_node()
    node.options += ["--cache", "64k"]
    empty.start_formatted(count=1, copies=1)
    empty.collie("vdi", "create", "wide", "1T")
    blocks = {random.randrange(TIB // (4 * KIB)) * 4 * KIB: os.urandom(4 * KIB) for _ in range(1500)}
    client = connect(node, "wide")
    for offset, data in blocks.items():
        client.pwrite(data, offset)
    empty.settled_bytes()
    node.stop()
    node.start()
    client = connect(node, "wide")
    assert all(client.pread(4 * KIB, offset) == data for offset, data in blocks.items())


def test_qemu_maps_a_sparse_disk_with_few_looks(single):
    [node] = single.nodes
    single.collie("vdi", "create", "sparse", "2T")
    offsets = [0, 5 * MIB, TIB + 8 * KIB, 2 * TIB - 4 * KIB]
    for offset in offsets:
        single.collie("vdi", "write", "sparse", offset, stdin=b"x" * 4 * KIB)
    extents = json.loads(run("qemu-img", "map", "--output=json", node.uri("sparse")).stdout)
    assert [(part["start"], part["length"]) for part in extents if part["data"]] \
        == [(offset, 4 * KIB) for offset in offsets]
    # QEMU asks for 2 GiB at a time, which are 512 objects.
    assert node.json("node", "stat")["reads"] < 3 * 1024


def test_a_merge_writes_no_data_and_its_space_goes_back_to_the_file_system(new_cluster):
    cluster = new_cluster(disk_space="256M")
    cluster.start_formatted(count=2, copies=2)
    node = cluster.nodes[1]
    cluster.create_random("disk", 64 * MIB)
    cluster.collie("vdi", "snapshot", "disk", "-s", "old")
    data = cluster.write_random("disk", 64 * MIB)
    cluster.settle()
    written, taken = node.json("node", "stat")["bytes_written"], (node.store / "data").stat().st_blocks * 512

    cluster.collie("vdi", "delete", "disk@old")
    assert cluster.settled_bytes() == 2 * 64 * MIB
    assert node.json("node", "stat")["bytes_written"] == written
    wait_until(lambda: (node.store / "data").stat().st_blocks * 512 < taken - 40 * MIB, "holes")
    node.stop()
    node.start()
    cluster.settle()
    assert (node.store / "data").stat().st_blocks * 512 < taken - 40 * MIB
    cluster.assert_serves("disk", data)
    cluster.assert_serves("other", cluster.create_random("other", 100 * MIB))


def test_the_scrub_keeps_its_period_and_health_gives_its_age(single):
    single.create_random("disk", 8 * MIB)
    assert not single.json("node", "md", "info")["disks"][0]["scrubbed"]
    assert single.collie("cluster", "get", "scrub-period").text == "604800\n"
    assert single.json("cluster", "set", "scrub-period", "0.05 MIN")["settings"] == {"scrub-period": 3}
    single.collie("cluster", "set", "scrub-rate", 1)
    wait_until(lambda: single.json("node", "md", "info")["disks"][0]["scrubbed"], "a whole round")
    assert "scrub_age" in single.json("cluster", "health")
