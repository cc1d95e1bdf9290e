"""Callers that send garbage, go silent or never read cost a sheep little, and keep nobody else out."""

import contextlib
import os
import random
import resource
import struct

import nbd
import pytest

from harness import COLLIE, KIB, MIB, run, wait_until
from raw_callers import dial, memory_bytes

MAX_CONNECTIONS = 1024


@pytest.fixture(params=["plain", "tls"])
def node(request, empty, tmp_path, monkeypatch):
    """A cluster of one, whose VDI begins with "hello"."""
    node = empty.add_node()
    if request.param == "tls":
        run(COLLIE, "cluster", "keygen", tmp_path / "key")
        run(COLLIE, "cluster", "keygen", tmp_path / "psk", "--client", "guest")
        node.options += ["--key-file", tmp_path / "key", "--nbd-psk", tmp_path / "psk"]
        monkeypatch.setenv("SHEEPFOLD_KEY_FILE", str(tmp_path / "key"))
        uri = f"nbds://guest@127.0.0.1:{node.nbd_port}/disk?tls-psk-file={tmp_path}/psk"
        monkeypatch.setattr(node, "uri", lambda _: uri)
    empty.start_formatted(count=1, copies=1)
    node.collie("vdi", "create", "disk", 8 * MIB)
    node.collie("vdi", "write", "disk", stdin=b"hello" + os.urandom(4 * MIB))
    return node


def connect_nbd(node):
    client = nbd.NBD()
    client.set_uri_allow_local_file(True)
    client.connect_uri(node.uri("disk"))
    return client


def assert_serves(node):
    assert node.collie("vdi", "read", "disk", 0, 5).stdout == b"hello"
    assert connect_nbd(node).pread(5, 0) == b"hello"


def await_hang_up(caller):
    with contextlib.suppress(ConnectionError):
        while caller.recv(64 * KIB):
            pass


def test_garbage_is_refused_without_flooding_the_log(node):
    hello = b"SHEEPFLD" + struct.pack(">I", 1) + bytes(16)
    starttls = struct.pack(">I8sII", 3, b"IHAVEOPT", 5, 0)
    openings = [b"", hello, hello + struct.pack(">HHQII", 0x500, 0, 1, 2**32 - 1, 2**32 - 1),
                b"\x16\x03\x01\x00\x80", b"GET / HTTP/1.1\r\n", starttls, starttls + b"\x16\x03\x03\x00\x80"]
    noise = random.Random(1)
    before = len((node.store / "sheep.log").read_text().splitlines())
    for port in (node.port, node.nbd_port):
        for opening in openings * 20:
            with dial(port) as caller, contextlib.suppress(ConnectionError):
                caller.sendall(opening + noise.randbytes(20 * KIB))
                await_hang_up(caller)
    assert_serves(node)
    refusals = (node.store / "sheep.log").read_text().splitlines()[before:]
    seconds = {line[:19] for line in refusals}
    assert 0 < len(refusals) <= 2 * len(seconds)


def test_silent_callers_give_way_to_real_ones(node):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    before = memory_bytes(node, "VmRSS")
    with contextlib.ExitStack() as callers:
        for port in (node.port, node.nbd_port):
            for _ in range(MAX_CONNECTIONS + 50):
                callers.enter_context(dial(port))
        assert_serves(node)
        assert memory_bytes(node, "VmHWM") - before < 96 * MIB
    assert "another needed its connection" in node.log_tail()


@pytest.mark.parametrize("node", ["tls"], indirect=True)
def test_half_a_tls_handshake_is_cut_off(node):
    with dial(node.port) as caller:
        caller.sendall(b"\x16\x03\x01\x02\x00\x01")
        await_hang_up(caller)
    assert "did not finish its handshake in 10 seconds" in node.log_tail()


def test_a_client_that_never_reads_is_held_back(node):
    before = memory_bytes(node, "VmRSS")
    deaf = connect_nbd(node)
    landing = nbd.Buffer(4 * MIB)
    for _ in range(100):
        deaf.aio_pread(landing, 0)
    wait_until(lambda: memory_bytes(node, "VmHWM") - before > 32 * MIB, "the replies to pile up")
    assert_serves(node)
    while deaf.aio_in_flight() > 0:
        deaf.poll(-1)
    assert landing.to_bytearray()[:5] == b"hello"
    # It asked for 400 MiB.
    assert memory_bytes(node, "VmHWM") - before < 192 * MIB
