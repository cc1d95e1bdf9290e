"""Clients cannot use up a sheep's descriptors or memory, and are seen to go even when they are not read."""

import contextlib
import os
import re
import socket
from pathlib import Path

import nbd
import pytest

import raw_callers as raw
from harness import KIB, MIB, run, wait_until

BLOCK = 4 * KIB
INVALID = 6


@pytest.fixture
def keep():
    """Closes what it is given, at the end of the test."""
    with contextlib.ExitStack() as stack:
        yield stack.enter_context


def with_files(count):
    return ["prlimit", f"--nofile={count}:{count}"]


def open_sockets(node):
    links = []
    for entry in Path(f"/proc/{node.pid}/fd").iterdir():
        with contextlib.suppress(OSError):
            links.append(os.readlink(entry))
    return {link for link in links if link.startswith("socket:")}


@pytest.mark.parametrize("count", [8, 16, 24, 199])
def test_too_few_descriptors_are_refused_in_words(empty, count):
    node = empty.add_node()
    output = node.try_start(with_files(count))
    assert output.returncode == 1 and "ulimit -n" in output.stderr and not node.store.exists()


def test_clients_leave_descriptors_for_peers_and_the_rest_are_told(empty, keep):
    tight, other, returning = (empty.add_node() for _ in range(3))
    assert tight.try_start(with_files(256)).returncode == 0
    other.start()
    returning.start()
    tight.await_members(empty.nodes)
    other.collie("cluster", "format", "-c", 3)
    empty.settle()
    empty.create_random("disk", MIB)
    log = (tight.store / "sheep.log").read_text()
    nbd_seats = int(re.search(r"room for (\d+) NBD clients", log)[1])

    idle = [keep(raw.attach(tight, "disk")) for _ in range(nbd_seats)]
    idle += [keep(raw.dial_as_collie(tight)) for _ in range(300)]
    assert "limit on open files" in tight.collie("vdi", "list", code=2).stderr
    assert "limit on open files" in run("qemu-img", "info", tight.uri("disk"), code=1).stderr

    returning.stop()
    data = os.urandom(MIB)
    other.collie("vdi", "write", "disk", stdin=data)
    returning.start()
    other.collie("cluster", "wait", "--nodes", 3)
    idle[0].sendall(raw.nbd_request(raw.NBD_READ, 0, KIB))
    assert raw.receive(idle[0], 16 + KIB)[16:] == data[:KIB]

    for link in idle:
        link.close()
    wait_until(lambda: tight.collie("vdi", "list", code=None).returncode == 0, "a free connection")
    empty.assert_serves("disk", data)


def test_unread_replies_share_one_budget_and_give_way(single, keep):
    node = single.nodes[0]
    node.collie("vdi", "create", "disk", 64 * MIB)
    node.collie("vdi", "write", "disk", stdin=b"hello")
    before = raw.memory_bytes(node, "VmRSS")
    for _ in range(5):
        keep(raw.attach(node, "disk")).sendall(raw.nbd_request(raw.NBD_READ, 0, 32 * MIB) * 2)
        link = keep(raw.dial_as_collie(node))
        link.sendall(raw.frame(raw.VDI_OPEN, b"disk"))
        assert raw.reply(link)[0] == 0
        link.sendall(raw.frame(raw.VDI_READ, 0, 32 * MIB) * 3)
    assert node.collie("vdi", "read", "disk", 0, 5).stdout == b"hello"
    client = nbd.NBD()
    client.connect_uri(node.uri("disk"))
    assert client.pread(32 * MIB, 0)[:5] == b"hello"
    assert "left replies unread" in node.log_tail()
    # They asked for 800 MiB.
    assert raw.memory_bytes(node, "VmHWM") - before < 448 * MIB


def test_unread_replies_of_unknown_length_count_too(single, keep):
    node = single.nodes[0]
    node.collie("vdi", "create", "disk", MIB)
    value = os.urandom(64 * KIB)
    node.collie("vdi", "setattr", "disk", "key", stdin=value)
    before = raw.memory_bytes(node, "VmRSS")
    link = keep(raw.dial_as_collie(node))
    link.sendall(raw.frame(raw.VDI_GETATTR, b"disk", b"key") * 1000)
    assert node.collie("vdi", "getattr", "disk", "key").stdout == value
    assert all(value in raw.reply(link)[1] for _ in range(1000))
    assert raw.memory_bytes(node, "VmHWM") - before < 16 * MIB


@pytest.mark.parametrize("name, data", [(100 * MIB, 0), (1, 32 * MIB)])
def test_a_frame_too_large_for_its_method_is_refused_unread(single, keep, name, data):
    node = single.nodes[0]
    before = raw.memory_bytes(node, "VmRSS")
    link = keep(raw.dial_as_collie(node))
    link.sendall(raw.frame(raw.VDI_CREATE, b"x" * name, MIB, data=bytes(data)))
    status, words = raw.reply(link)
    assert status == INVALID and b"may have 1048576 bytes of fields and 0 of data" in words
    assert raw.memory_bytes(node, "VmHWM") - before < 16 * MIB
    assert node.json("vdi", "list")["vdis"] == []


@pytest.mark.parametrize("ending", ["nbd", "collie", "goodbye"])
def test_the_end_of_a_connection_is_seen_behind_requests_that_are_not_read(empty, keep, ending):
    empty.start_blank(3)
    empty.collie("cluster", "format", "-c", 3, "--min-copies", 3)
    empty.settle()
    node, absent = empty.nodes[0], empty.nodes[2]
    expected = bytearray(empty.create_random("disk", 1050 * BLOCK))
    absent.stop()
    node.await_members(empty.nodes[:2])
    node.collie("vdi", "read", "disk")

    before = open_sockets(node)
    link = keep(raw.dial_as_collie(node) if ending == "collie" else raw.attach(node, "disk"))
    accepted = open_sockets(node) - before
    if ending == "collie":
        link.sendall(raw.frame(raw.VDI_OPEN, b"disk"))
        assert raw.reply(link)[0] == 0
        link.sendall(raw.frame(raw.VDI_WRITE, 0, 1, data=b"w") * 4200)
    else:
        link.sendall(b"".join(raw.nbd_request(raw.NBD_WRITE, i * BLOCK, 1) + b"w" for i in range(1050)))
    if ending == "goodbye":
        link.sendall(raw.nbd_request(raw.NBD_DISC))
        link.shutdown(socket.SHUT_WR)
    else:
        link.close()
        wait_until(lambda: accepted - open_sockets(node), "the sheep to drop the connection")

    absent.start()
    empty.settle()
    if ending == "goodbye":
        assert raw.receive(link, 16 * 1050).count(b"\x67\x44\x66\x98" + bytes(4)) == 1050
        expected[::BLOCK] = b"w" * 1050
    empty.assert_serves("disk", bytes(expected))


def test_an_idle_sheep_does_not_count_as_waiting_for_a_disk(single):
    """It would in a plain sleep in the ring."""
    io_uring_enter, no_iowait = "426", 0x80

    def sleeps_otherwise(thread):
        call = (thread / "syscall").read_text().split()
        if call[0] == io_uring_enter:
            return int(call[4], 16) & no_iowait
        return "poll" in (thread / "wchan").read_text()

    wait_until(lambda: sleeps_otherwise(Path(f"/proc/{single.nodes[0].pid}")), "a sleep without iowait")


def test_a_size_that_ends_within_a_sector_works_with_a_warning(single):
    assert "resize it to 1024" in single.collie("vdi", "create", "odd", 1000).stderr
    single.assert_serves("odd", single.write_random("odd", 1000))
    assert "resize it to 1536" in single.collie("vdi", "resize", "odd", 1025).stderr
    assert single.collie("vdi", "resize", "odd", 1536).stderr == ""
    run("qemu-io", "-f", "raw", "-c", "write 1024 512", single.nodes[0].uri("odd"))
