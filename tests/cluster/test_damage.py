"""Bad blocks, full stores and failing disks."""

import errno
import mmap
import os
import resource
import shutil

import nbd
import pytest

from harness import KIB, MIB, assert_same_bytes, run, wait_until

BLOCK = 4 * KIB
BAD = 5 * MIB + 3 * BLOCK


@pytest.fixture
def small(new_cluster):
    made = new_cluster(disk_space="128M")
    made.start_formatted()
    return made


def flip_a_bit(node, data, offset):
    """In the node's stored copy of the block of `data` at that offset."""
    with (node.store / "data").open("r+b") as file, mmap.mmap(file.fileno(), 0) as stored:
        position = stored.find(data[offset:offset + BLOCK])
        assert position >= 0
        stored[position + 100] ^= 1
        stored.flush()


def damage(node, *words, code):
    output = node.collie("--json", *words, code=code)
    return [(d["offset"], d["length"], d["address"], d["state"]) for d in output.json["damage"]]


def connect(node, vdi):
    client = nbd.NBD()
    client.connect_uri(node.uri(vdi))
    return client


def fill_until_full(client, size):
    """Returns what was written."""
    data = bytearray()
    with pytest.raises(nbd.Error) as refusal:
        while len(data) < size:
            piece = os.urandom(MIB)
            client.pwrite(piece, len(data))
            data += piece
    assert refusal.value.errnum == errno.ENOSPC
    return bytes(data)


def test_a_read_takes_a_good_copy_and_mends_the_bad_one(small):
    data = small.create_random("image", 8 * MIB)
    node = small.nodes[0]
    flip_a_bit(node, data, BAD)

    small.assert_serves("image", data)

    wait_until(lambda: node.json("node", "stat")["mended_blocks"] == 1, "the block to be mended")
    assert damage(node, "cluster", "check", "--dry-run", code=0) == []


def test_a_check_reports_and_mends(small):
    data = small.create_random("image", 8 * MIB)
    small.create_random("other", MIB)
    first, second, _ = small.nodes
    flip_a_bit(first, data, BAD)
    flip_a_bit(first, data, BAD + BLOCK)
    flip_a_bit(second, data, 0)

    def found(state):
        return [(0, BLOCK, second.address, state), (BAD, 2 * BLOCK, first.address, state)]

    assert damage(first, "vdi", "check", "other", code=0) == []
    assert damage(first, "vdi", "check", "image", "--dry-run", code=1) == found("mendable")
    assert damage(second, "cluster", "check", code=0) == found("mended")
    checked = small.json("cluster", "check", "--dry-run")
    assert (checked["bytes"], checked["damage"]) == (3 * 9 * MIB, [])
    small.assert_serves("image", data)


def test_the_scrub_mends_what_nobody_reads(small):
    data = small.create_random("image", 8 * MIB)
    flip_a_bit(small.nodes[1], data, BAD)

    small.collie("cluster", "set", "scrub-rate", "1G")

    wait_until(lambda: small.nodes[1].json("node", "stat")["mended_blocks"] == 1, "the scrub")
    assert damage(small.nodes[0], "cluster", "check", "--dry-run", code=0) == []


def test_without_a_good_copy_only_that_block_fails(small):
    data = small.create_random("image", 8 * MIB)
    for node in small.nodes:
        flip_a_bit(node, data, BAD)
    client = connect(small.nodes[0], "image")

    with pytest.raises(nbd.Error) as failure:
        client.pread(BLOCK, BAD)
    assert failure.value.errnum == errno.EIO
    assert client.pread(BLOCK, BAD - BLOCK) == data[BAD - BLOCK:BAD]
    assert client.pread(BLOCK, BAD + BLOCK) == data[BAD + BLOCK:BAD + 2 * BLOCK]
    assert f"offset {BAD}" in small.collie("vdi", "read", "image", code=1).stderr
    assert damage(small.nodes[0], "vdi", "check", "image", code=1) == [
        (BAD, BLOCK, node.address, "lost") for node in small.nodes]

    salvaged = small.collie("vdi", "read", "image", "--salvage", code=1)
    assert_same_bytes(salvaged.stdout, data[:BAD] + bytes(BLOCK) + data[BAD + BLOCK:], "the salvage")
    assert f"{BLOCK} bytes at offset {BAD}" in salvaged.stderr

    client.pwrite(data[BAD:BAD + BLOCK], BAD)
    assert damage(small.nodes[0], "vdi", "check", "image", code=0) == []
    assert small.collie("vdi", "read", "image", "--salvage").stdout == data


def test_a_full_cluster_refuses_writes_and_still_starts_reads_trims_and_deletes(new_cluster):
    cluster = new_cluster(disk_space="512M")
    cluster.start_formatted(count=1, copies=1)
    [node] = cluster.nodes
    cluster.create_random("spare", 8 * MIB)
    cluster.collie("vdi", "create", "image", "1G")

    data = fill_until_full(connect(node, "image"), 1024 * MIB)

    print(f"{len(data) // MIB + 8} of 512 MiB hold data")
    assert len(data) >= 256 * MIB
    assert sum(path.stat().st_blocks * 512 for path in node.store.rglob("*")) <= 512 * MIB
    assert "is full" in cluster.collie("vdi", "write", "image", stdin=os.urandom(2 * MIB), code=4).stderr
    node.stop()
    node.start()
    assert cluster.collie("vdi", "read", "image", 0, len(data) + MIB).stdout == data + bytes(MIB)

    client = connect(node, "image")
    client.trim(8 * MIB, 0)
    client.pwrite(data[:8 * MIB], 0)
    cluster.collie("vdi", "delete", "spare")
    cluster.settle()
    client.pwrite(data[:8 * MIB], len(data))


@pytest.mark.skipif(os.geteuid() != 0, reason="mounting a small file system needs root")
def test_a_full_file_system_leaves_room_for_the_tables(empty):
    disk = empty.folder / "disk"
    disk.mkdir()
    node = empty.add_node(store=disk / "store")
    run("mount", "-t", "tmpfs", "-o", "size=512M", "small", disk)
    try:
        empty.start_formatted(count=1, copies=1)
        empty.collie("vdi", "create", "image", "1G")
        data = fill_until_full(connect(node, "image"), 512 * MIB)

        assert shutil.disk_usage(disk).free >= 16 * MIB
        node.stop()
        node.start()
        assert empty.collie("vdi", "read", "image", 0, len(data)).stdout == data
        empty.collie("vdi", "delete", "image")
        empty.settle()
        empty.assert_serves("next", empty.create_random("next", 4 * MIB))
    finally:
        node.stop()
        run("umount", "--lazy", disk)


def test_recovery_stops_at_the_reserve_and_says_so(empty):
    empty.start_formatted(count=2, copies=3)
    data = empty.create_random("image", 8 * MIB)
    empty.create_random("ballast", 80 * MIB)
    empty.disk_space = "64M"
    cramped = empty.add_node()

    cramped.start()

    wait_until(lambda: "recovery has stopped" in empty.collie("node", "recovery").stderr, "the store to fill")
    assert cramped.address in empty.collie("cluster", "wait", "--timeout", 1, code=2).stderr
    empty.assert_serves("image", data)
    empty.collie("vdi", "delete", "ballast")
    empty.settle()
    assert [node["used"] for node in empty.json("node", "info")["nodes"]] == [8 * MIB] * 3


def test_a_store_that_fails_takes_its_sheep_out_once(small):
    small.create_random("image", 8 * MIB)
    failing = small.nodes[2]
    # From now on the kernel refuses its writes past the first MiB of any file, which spares the log.
    resource.prlimit(failing.pid, resource.RLIMIT_FSIZE, (MIB, MIB))

    data = small.write_random("image", 8 * MIB)

    failing.await_exit()
    assert "the store has failed" in failing.log_tail() and "File too large" in failing.log_tail()
    small.settle()
    assert len(small.json("cluster", "info")["epochs"]) == 2
    failing.start()
    small.settle()
    small.assert_serves("image", data)


@pytest.mark.parametrize("part", ["journal", "index"])
def test_a_damaged_journal_or_index_is_refused(small, part):
    data = small.create_random("image", 8 * MIB)
    node = small.nodes[2]
    small.settle()
    node.stop()

    if part == "journal":
        os.truncate(node.store / "journal", MIB)
    else:
        for log in (node.store / "index").glob("*.log"):
            if stored := bytearray(log.read_bytes()):
                stored[len(stored) // 4] ^= 1
                log.write_bytes(stored)
    output = node.try_start()

    assert output.returncode != 0
    assert part in output.stderr
    small.assert_serves("image", data)
