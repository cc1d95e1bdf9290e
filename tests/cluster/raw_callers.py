"""The sheep's protocols on bare sockets, for what collie and libnbd are too polite to send."""

import contextlib
import ctypes
import socket
import struct
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from harness import KIB, PATIENCE_SECONDS, Node

VDI_CREATE, VDI_LIST, VDI_OPEN, VDI_READ, VDI_WRITE, VDI_GETATTR = 0x520, 0x521, 0x523, 0x524, 0x525, 0x52f
NBD_READ, NBD_WRITE, NBD_DISC = 0, 1, 2

_xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits_withSeed


def dial(port: int) -> socket.socket:
    return socket.create_connection(("127.0.0.1", port), PATIENCE_SECONDS)


def receive(link: socket.socket, size: int) -> bytes:
    data = bytearray()
    while len(data) < size:
        part = link.recv(size - len(data))
        assert part, "the sheep hung up"
        data += part
    return bytes(data)


def _varint(number: int) -> bytes:
    return bytes([number & 127 | 128]) + _varint(number >> 7) if number > 127 else bytes([number])


def _mix(value: int) -> int:
    for shift, factor in (30, 0xbf58476d1ce4e5b9), (27, 0x94d049bb133111eb):
        value = (value ^ value >> shift) * factor % 2**64
    return value ^ value >> 31


def frame(method: int, *fields: int | bytes, data: bytes = b"") -> bytes:
    """A request, whose fields are numbered from 1."""
    head = b""
    for number, field in enumerate(fields, 1):
        if isinstance(field, int):
            head += _varint(number << 3) + _varint(field)
        else:
            head += _varint(number << 3 | 2) + _varint(len(field)) + field
    seed = _mix(_mix(1) ^ (method << 40 | len(data)))
    checksum = _xxh3(head, ctypes.c_size_t(len(head)), ctypes.c_uint64(seed)) % 2**32
    return struct.pack(">HHQIII", method, 0, 1, len(head), len(data), checksum) + head + data


def dial_as_collie(node: Node) -> socket.socket:
    link = dial(node.port)
    link.sendall(b"SHEEPFLD" + struct.pack(">I", 1) + bytes(16))
    receive(link, 28)
    return link


@contextlib.contextmanager
def dial_with_key(node: Node, name: str, key: str, wanted: bytes,
                  requests: bytes = b"") -> Iterator[IO[bytes]]:
    """Greets the node with that id, and yields what comes back. Python's ssl has no pre-shared keys."""
    command = ["openssl", "s_client", "-quiet", "-connect", node.address, "-psk_identity", name, "-psk", key]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          stderr=subprocess.DEVNULL) as tls:
        assert tls.stdin and tls.stdout
        tls.stdin.write(b"SHEEPFLD" + struct.pack(">I", 1) + wanted + requests)
        tls.stdin.flush()
        try:
            yield tls.stdout
        finally:
            tls.kill()


def reply(link: socket.socket) -> tuple[int, bytes]:
    """The status, and the head with the data."""
    status, head, data = struct.unpack(">2xB9xII4x", receive(link, 24))
    return status, receive(link, head + data)


def nbd_option(option: int, payload: bytes = b"") -> bytes:
    return struct.pack(">8sII", b"IHAVEOPT", option, len(payload)) + payload


def nbd_request(command: int, offset: int = 0, length: int = 0) -> bytes:
    return struct.pack(">IHHQQI", 0x25609513, 0, command, 1, offset, length)


def dial_nbd(node: Node) -> socket.socket:
    """The options come next."""
    link = dial(node.nbd_port)
    receive(link, 18)
    link.sendall(struct.pack(">I", 3))
    return link


def attach(node: Node, vdi: str) -> socket.socket:
    link = dial_nbd(node)
    link.sendall(nbd_option(1, vdi.encode()))
    receive(link, 10)
    return link


def memory_bytes(node: Node, field: str) -> int:
    return int(Path(f"/proc/{node.pid}/status").read_text().partition(field + ":")[2].split()[0]) * KIB
