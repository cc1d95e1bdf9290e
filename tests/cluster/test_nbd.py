"""What real NBD clients see of a sheep. tests/unit/nbd has the protocol's corners."""

import itertools
import json
import os
import signal
import subprocess

import nbd
import pytest

from harness import KIB, MIB, PATIENCE_SECONDS, accepts_connections, assert_same_bytes, run

GIB = 1 << 30


@pytest.fixture
def node(empty):
    """A cluster of one."""
    empty.start_formatted(count=1, copies=1)
    return empty.nodes[0]


def connect(uri, structured=True):
    client = nbd.NBD()
    client.set_strict_mode(0)
    client.set_request_structured_replies(structured)
    client.connect_uri(uri)
    return client


def error_of(request, *arguments):
    with pytest.raises(nbd.Error) as failure:
        request(*arguments)
    return failure.value.errno


def qemu_io(uri, *commands):
    output = run("qemu-io", "-f", "raw", "-d", "unmap", *(f"--cmd={command}" for command in commands), uri)
    assert "fail" not in output.text, output.text


def data_ranges(uri):
    extents = json.loads(run("nbdinfo", "--json", "--map", uri).stdout)
    assert {extent["type"] for extent in extents} <= {0, 3}
    return [(extent["offset"], extent["length"]) for extent in extents if extent["type"] == 0]


def test_nbdinfo_lists_every_vdi_with_its_size_and_abilities(node):
    sizes = {"disk": 10 * GIB, "my dïsk/2": 1234}
    for name, size in sizes.items():
        node.collie("vdi", "create", name, size)

    exports = json.loads(run("nbdinfo", "--json", "--list", node.uri("")).stdout)["exports"]

    assert {export["export-name"]: export["export-size"] for export in exports} == sizes
    for export in exports:
        assert export["contexts"] == ["base:allocation"]
        assert [export[f"block_size_{kind}"] for kind in ("minimum", "preferred", "maximum")] == [
            1, 4 * KIB, 32 * MIB]
        for ability in ("cache", "df", "fast_zero", "flush", "fua", "multi_conn", "trim", "zero"):
            assert export[f"can_{ability}"], ability


def test_qemu_shows_why_an_export_is_refused(node):
    assert "nowhere" in run("qemu-img", "info", node.uri("nowhere"), code=1).stderr.partition("reported")[2]
    assert "name a VDI" in run("qemu-img", "info", node.uri(""), code=1).stderr


def test_a_new_client_is_told_that_the_cluster_does_not_serve(empty):
    empty.start_blank(count=1)
    assert "does not serve" in run("qemu-img", "info", empty.nodes[0].uri("disk"), code=1).stderr


def test_the_map_follows_writes_trims_and_zeroing(node):
    node.collie("vdi", "create", "disk", "5G")
    uri = node.uri("disk")
    assert data_ranges(uri) == []

    qemu_io(uri, "write -P 7 4092k 24k", "write -P 8 4608M 3", "write -z 1G 4k")
    qemu_io(uri, "discard 4097k 8k", "write -z -u 4108k 4k")

    assert data_ranges(uri) == [
        (4092 * KIB, 8 * KIB), (4104 * KIB, 4 * KIB), (4112 * KIB, 4 * KIB), (GIB, 4 * KIB),
        (4608 * MIB, 4 * KIB)]
    qemu_io(uri, "read -P 7 4092k 8k", "read -P 0 4100k 4k", "read -P 7 4104k 4k", "read -P 0 4108k 4k",
            "read -P 8 4608M 3", "read -P 0 1G 4k")


@pytest.mark.parametrize("structured", [False, True], ids=["simple", "structured"])
def test_the_largest_requests_work_and_larger_ones_change_nothing(node, structured):
    node.collie("vdi", "create", "disk", "5G")
    client = connect(node.uri("disk"), structured)
    data = os.urandom(32 * MIB)

    client.pwrite(data, 1)
    assert error_of(client.pwrite, bytes(32 * MIB + 1), 0) == "EINVAL"
    assert error_of(client.pread, 32 * MIB + 1, 0) == "EINVAL"
    assert error_of(client.pwrite, b"xx", 2**64 - 1) == "ENOSPC"
    assert_same_bytes(client.pread(32 * MIB, 1), data, "the largest write")

    client.zero(2**32 - 1, 2, nbd.CMD_FLAG_FAST_ZERO)
    assert client.pread(3, 0) == b"\0" + data[:1] + b"\0"
    assert data_ranges(node.uri("disk")) == [(0, 4 * KIB)]


def test_a_client_of_the_oldest_handshake_is_served(node):
    node.collie("vdi", "create", "disk", "1M")
    client = nbd.NBD()
    # Without fixed newstyle, libnbd sends EXPORT_NAME.
    client.set_handshake_flags(0)
    client.connect_uri(node.uri("disk"))

    client.pwrite(b"old", 5)

    assert client.pread(9, 0) == b"\0\0\0\0\0old\0"


def test_writes_in_flight_that_share_a_block_all_land(node):
    node.collie("vdi", "create", "disk", "1M")
    clients = [connect(node.uri("disk")) for _ in range(2)]
    data = os.urandom(400)

    turns = zip(range(len(data)), itertools.cycle(clients))
    cookies = [(client, client.aio_pwrite(data[at:at + 1], 3900 + at)) for at, client in turns]
    for client, cookie in cookies:
        while not client.aio_command_completed(cookie):
            client.poll(-1)

    assert_same_bytes(clients[0].pread(400, 3900), data, "the bytes")


def test_the_client_of_a_deleted_vdi_never_reaches_its_namesake(node):
    node.collie("vdi", "create", "disk", "1M")
    client = connect(node.uri("disk"))
    client.pwrite(b"old", 0)

    node.collie("vdi", "delete", "disk")
    node.collie("vdi", "create", "disk", "1M")

    assert error_of(client.pwrite, b"old", 0) == "EIO"
    assert error_of(client.pread, 3, 0) == "EIO"
    assert connect(node.uri("disk")).pread(3, 0) == bytes(3)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=lambda how: how.name)
def test_qemu_rides_out_a_restart_of_its_sheep_on_a_unix_socket(empty, how):
    node = empty.add_node()
    path = node.store / "nbd"
    node.options += ["--nbd", f"unix:{path}"]
    empty.start_formatted(count=1, copies=1)
    node.collie("vdi", "create", "disk", "1M")
    assert not accepts_connections(node.nbd_port)
    image = f"driver=nbd,server.type=unix,server.path={path},export=disk,reconnect-delay={PATIENCE_SECONDS}"

    with subprocess.Popen(["qemu-io", "-t", "none", "--image-opts", image], text=True, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as qemu:
        print("write -P 1 0 8k", file=qemu.stdin, flush=True)
        assert "wrote 8192" in qemu.stdout.readline()
        node.stop(how)
        print("write -P 2 4k 4k", file=qemu.stdin, flush=True)
        node.start()
        rest = qemu.communicate()[0]

    assert qemu.returncode == 0, rest
    assert node.collie("vdi", "read", "disk", 0, "8K").stdout == b"\1" * 4096 + b"\2" * 4096
