"""What collie does without a sheep: bad command lines, and peers that are no help."""

import contextlib
import re
import socket
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import COLLIE, PATIENCE_SECONDS, run

BAD_NUMBERS = ["4294967297", "-1", "1x", "nan", ""]


@contextlib.contextmanager
def server_that_says(port, greeting):
    def serve():
        with listener.accept()[0] as caller:
            caller.recv(28, socket.MSG_WAITALL)
            caller.sendall(greeting)

    with socket.create_server(("127.0.0.1", port)) as listener, ThreadPoolExecutor() as pool:
        listener.settimeout(PATIENCE_SECONDS)
        served = pool.submit(serve)
        yield
        served.result()


@pytest.mark.parametrize("words, allowed", [
    (["cluster", "info", "-p"], "from 1 to 65535"),
    (["cluster", "info", "--timeout"], "from 1 s to 365 d"),
    (["cluster", "format", "-c"], "from 1 to 31"),
    (["cluster", "format", "--min-copies"], "from 1 to 3"),
    (["cluster", "wait", "--nodes"], "from 1 to 128"),
    (["cluster", "set", "unstable-penalty"], "from 0 s to 1 h"),
    (["vdi", "create", "x", "1G", "-c"], "from 1 to 31"),
])
def test_a_bad_number_is_refused_with_the_range(port, words, allowed):
    for value in BAD_NUMBERS:
        assert allowed in run(COLLIE, "-p", port, *words, value, code=64).stderr


@pytest.mark.parametrize("size", ["0", "5P", "-1", "1x", "1,5G", ""])
def test_a_bad_size_is_refused_with_the_range(port, size):
    assert "from 1 B to 4 PiB" in run(COLLIE, "-p", port, "vdi", "create", "x", size, code=64).stderr


@pytest.mark.parametrize("words, hint", [
    ([], "cluster, node, vdi"),
    (["vdi"], "create, list, delete, resize, read, write"),
    (["clustre", "info"], "did you mean 'collie cluster'?"),
    (["vdi", "craete", "x", "1G"], "did you mean 'collie vdi create'?"),
    (["format"], "did you mean 'collie cluster format'?"),
    (["vdi", "create", "x"], "SIZE is required"),
    (["vdi", "delete", "x", "y"], '"y"'),
    (["vdi", "create", "x", "1G", "-s", "tag"], '"-s"'),
    (["cluster", "format", "-c"], "--copies"),
    (["cluster", "format", "-c", "2", "--min-copies", "3"], "from 1 to 2"),
    (["cluster", "get", "grace"], "recovery-grace, leave-grace, unstable-penalty"),
    (["node", "kill", "first"], "HOST:PORT"),
])
def test_a_wrong_command_line_gets_a_hint(port, words, hint):
    output = run(COLLIE, "-p", port, *words, code=64)
    assert hint in output.stderr
    assert output.stdout == b""


def test_version():
    assert re.fullmatch(r"collie \d+\.\d+\.\d+\n", run(COLLIE, "--version").text)


@pytest.mark.parametrize("command", ["info", "wait"])
def test_an_unreachable_node_is_named(port, command):
    output = run(COLLIE, "cluster", command, "-p", port, "--timeout", 1, code=2)
    assert f"127.0.0.1:{port}: Connection refused" in output.stderr


def test_a_silent_node_times_out(port):
    with socket.create_server(("127.0.0.1", port)):
        assert "timed out" in run(COLLIE, "-p", port, "--timeout", 1, "node", "list", code=2).stderr


def test_an_unknown_wire_version_is_refused_by_its_number(port):
    with server_that_says(port, b"SHEEPFLD" + struct.pack(">I", 77) + bytes(16)):
        assert "version 77" in run(COLLIE, "-p", port, "cluster", "wait", code=1).stderr


def test_another_protocol_is_recognised_as_such(port):
    with server_that_says(port, b"NBDMAGICIHAVEOPT\0\3"):
        assert "does not speak" in run(COLLIE, "-p", port, "cluster", "info", code=1).stderr
