"""A store's files after power cuts, rot, and on a file system that others fill."""

import contextlib
import os
import shutil
import signal
import struct

import pytest

from harness import KIB, MIB, run, wait_until

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="mounting a small file system needs root")


def newest_log(node, table):
    return max((node.store / table).glob("*.log"))


@pytest.fixture
def alone(new_cluster):
    made = new_cluster(disk_space="64M")
    made.start_formatted(count=1, copies=1)
    return made


@pytest.fixture
def on_own_disk(new_cluster):
    """One node that may take 1 GiB, on a file system of 400 MiB."""
    made = new_cluster(disk_space="1G")
    disk = made.folder / "disk"
    disk.mkdir()
    node = made.add_node(store=disk / "store")
    run("mount", "-t", "tmpfs", "-o", "size=400M", "small", disk)
    try:
        made.start_formatted(count=1, copies=1)
        yield made
    finally:
        node.stop()
        run("umount", "--lazy", disk)


def fill(disk):
    with (disk / "other").open("ab", buffering=0) as other:
        for size in (MIB, 4 * KIB):
            with contextlib.suppress(OSError):
                while True:
                    other.write(bytes(size))
    assert shutil.disk_usage(disk).free == 0


def test_both_tables_open_with_a_torn_end_and_are_refused_with_a_damaged_one(alone):
    data = alone.create_random("image", MIB)
    [node] = alone.nodes
    node.stop()
    for table in ("epochs", "index"):
        for file in (newest_log(node, table), max((node.store / table).glob("MANIFEST-*"))):
            with file.open("ab") as log:
                log.write(struct.pack("<IHB", 1, 300, 1) + os.urandom(100) + bytes(200))
    node.start()
    alone.assert_serves("image", data)

    node.stop()
    for table in ("epochs", "index"):
        log = newest_log(node, table)
        whole = log.read_bytes()
        log.write_bytes(whole[:5] + bytes([whole[5] ^ 0x40]) + whole[6:])
        refusal = node.try_start()
        assert refusal.returncode != 0 and table in refusal.stderr and "is damaged" in refusal.stderr
        log.write_bytes(whole)
    node.start()
    alone.assert_serves("image", data)


def test_after_a_clean_stop_the_last_write_does_not_rest_on_the_journal(alone):
    data = alone.create_random("image", 4 * KIB)
    [node] = alone.nodes
    node.stop(signal.SIGTERM)
    with (node.store / "journal").open("r+b") as journal:
        journal.seek(journal.read().index(data))
        journal.write(b"rot" * 10)
    node.start()
    alone.assert_serves("image", data)


@needs_root
def test_on_a_file_system_that_others_have_filled_a_sheep_serves_starts_and_deletes(on_own_disk):
    cluster = on_own_disk
    [node] = cluster.nodes
    data = cluster.create_random("image", MIB)
    cluster.create_random("old", MIB)
    cluster.settle()
    fill(node.store.parent)

    def write_exits():
        return cluster.collie("vdi", "write", "image", stdin=data[:4 * KIB], code=None).returncode

    wait_until(lambda: write_exits() == 4, "writes to be refused")
    cluster.collie("vdi", "delete", "old")
    cluster.settle()
    node.stop()
    node.start()
    cluster.assert_serves("image", data)

    (node.store.parent / "other").unlink()
    wait_until(lambda: write_exits() == 0, "writes to go on")
    wait_until(lambda: (node.store / "spare-space").stat().st_blocks * 512 == 2 * MIB, "the spare space")


@needs_root
def test_a_sheep_starts_on_its_spare_space_and_without_that_says_what_is_wrong(on_own_disk):
    [node] = on_own_disk.nodes
    data = on_own_disk.create_random("image", MIB)
    node.stop()
    fill(node.store.parent)
    node.start()
    on_own_disk.assert_serves("image", data)

    node.stop()
    fill(node.store.parent)
    refusal = node.try_start()
    assert refusal.returncode == 1 and "No space left" in refusal.stderr
    (node.store.parent / "other").unlink()
    node.start()
    on_own_disk.assert_serves("image", data)
