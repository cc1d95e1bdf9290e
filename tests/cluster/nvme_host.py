"""A small NVMe/TCP host, which can also do what no real one would."""

import base64
import hmac
import os
import socket
import struct
from collections.abc import Iterable
from dataclasses import dataclass

from harness import PATIENCE_SECONDS, Cluster

DISCOVERY = "nqn.2014-08.org.nvmexpress.discovery"
HOST = "nqn.2014-08.org.nvmexpress:uuid:11111111-2222-3333-4444-555555555555"
CAPSULE_BYTES = 16384
COMMAND, RESPONSE, HOST_DATA, CONTROLLER_DATA, READY = 4, 5, 6, 7, 9
WRITE, READ, WRITE_ZEROES, TRIM = 1, 2, 8, 9
LOG, IDENTIFY, ABORT, SET_FEATURE, EVENT, KEEP_ALIVE, FABRICS = 2, 6, 8, 9, 12, 24, 127


class Refused(Exception):
    """With the status, or for a failed authentication its reason."""


def start_with_nvme(cluster: Cluster, *options: object, count: int = 3) -> list[int]:
    """Returns the port of each node."""
    ports = []
    for _ in range(count):
        ports.append(cluster.ports.take())
        cluster.add_node().options += ["--nvme", ports[-1], *options]
    cluster.start_formatted(count=count, copies=count)
    return ports


def crc32c(data: bytes) -> bytes:
    crc = 0xffffffff
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82f63b78 if crc & 1 else 0)
    return struct.pack("<I", crc ^ 0xffffffff)


@dataclass
class Completion:
    id: int
    status: int
    result: int
    data: bytes


class Queue:
    def __init__(self, port: int, digests: bool = False, alignment: int = 4) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port), PATIENCE_SECONDS)
        self.digests = digests
        self.alignment = alignment
        self.last_id = 0
        self.unsent: dict[int, bytes] = {}
        self.done: dict[int, Completion] = {}
        self.socket.sendall(struct.pack("<BBBBIHBB116x", 0, 0, 128, 0, 128, 0, alignment // 4 - 1,
                                        3 * digests))
        assert self.take(128)[11] == 3 * digests

    def close(self) -> None:
        self.socket.close()

    def take(self, size: int) -> bytes:
        """Unbuffered, so that `select` sees all that is left."""
        data = b""
        while len(data) < size:
            part = self.socket.recv(size - len(data))
            if not part:
                raise ConnectionError("the sheep has hung up")
            data += part
        return data

    def pdu(self, kind: int, fields: bytes, data: bytes = b"", flags: int = 0) -> bytes:
        start = 8 + len(fields) + 4 * self.digests
        trailer = crc32c(data) if data and self.digests else b""
        flags |= self.digests | 2 * bool(trailer)
        header = struct.pack("<BBBBI", kind, flags, 8 + len(fields), start if data else 0,
                             start + len(data) + len(trailer)) + fields
        return header + (crc32c(header) if self.digests else b"") + data + trailer

    def capsule(self, opcode: int, dwords: Iterable[int] = (), data: bytes = b"", length: int = 0,
                namespace: int = 1) -> bytes:
        """Its id is `last_id`."""
        self.last_id += 1
        if len(data) > CAPSULE_BYTES:
            self.unsent[self.last_id], data, length = data, b"", len(data)
        entry = struct.pack("<BBHI24xI3xB6I", opcode, 0x40, self.last_id, namespace, len(data) or length,
                            1 if data else 0x5a, *[*dwords, 0, 0, 0, 0, 0, 0][:6])
        return self.pdu(COMMAND, entry, data)

    def send(self, capsule: bytes) -> int:
        self.socket.sendall(capsule)
        return self.last_id

    def completion(self, wanted: int) -> Completion:
        data = b""
        while wanted not in self.done:
            header = self.take(24)
            kind, _, _, start, total = struct.unpack_from("<BBBBI", header)
            rest = self.take(total - 24)
            if kind not in (RESPONSE, CONTROLLER_DATA, READY):
                raise ConnectionError(f"ended with the fault {header[8]}")
            assert not self.digests or rest[:4] == crc32c(header)
            if kind == CONTROLLER_DATA:
                data = rest[start - 24:][:struct.unpack_from("<I", header, 16)[0]]
                assert start % self.alignment == 0 and (not self.digests or rest[-4:] == crc32c(data))
            elif kind == READY:
                self.send_data(*struct.unpack_from("<HH", header, 8))
            else:
                result, command, status = struct.unpack_from("<Q4xHH", header, 8)
                self.done[command], data = Completion(command, status >> 1 & 0x7ff, result, data), b""
        return self.done.pop(wanted)

    def send_data(self, command: int, tag: int) -> None:
        data = self.unsent.pop(command)
        half = len(data) // 2
        for offset, part in ((0, data[:half]), (half, data[half:])):
            self.socket.sendall(self.pdu(HOST_DATA, struct.pack("<HHII4x", command, tag, offset, len(part)),
                                         part,
                                         4 * bool(offset)))

    def call(self, opcode: int, dwords: Iterable[int] = (), data: bytes = b"", length: int = 0,
             namespace: int = 1) -> Completion:
        done = self.completion(self.send(self.capsule(opcode, dwords, data, length, namespace)))
        if done.status != 0:
            raise Refused(done.status)
        return done

    def connect(self, subsystem: str, host: str, number: int, controller: int, keep_alive_ms: int = 0) -> int:
        data = struct.pack("<16sH238x256s256s256x", b"host", controller, subsystem.encode(), host.encode())
        return self.call(FABRICS, [number << 16, 127, keep_alive_ms], data, namespace=1).result

    def authenticate(self, subsystem: str, host: str, secrets: tuple[str, str]) -> None:
        def exchange(message: bytes) -> bytes:
            self.call(FABRICS, [0xe9010100, len(message)], message, namespace=5)
            answer = self.call(FABRICS, [0xe9010100, 256], length=256, namespace=6).data
            if answer[1] == 0xf1:
                raise Refused(answer[7])
            return answer

        own, other = (base64.b64decode(secret.split(":")[2])[:-4] for secret in secrets)
        challenge = exchange(struct.pack("<4xHxBBxBB30s30s", 7, 1, 1, 1, 1, b"\1", b"\0"))
        proof = hmac.digest(own, challenge[16:48] + challenge[12:16]
                            + f"\7\0\0HostHost{host}\0{subsystem}".encode(),
                            "sha256")
        question = os.urandom(32)
        success = exchange(struct.pack("<BB2xHBxBxHI", 1, 2, 7, 32, 1, 0, 9) + proof + question)
        assert success[16:48] == hmac.digest(
            other, question + f"\x09\0\0\0\7\0\0Controller{subsystem}\0{host}".encode(), "sha256")
        self.call(FABRICS, [0xe9010100, 16], struct.pack("<BB2xH10x", 1, 4, 7), namespace=5)


class Controller:
    """An admin queue and, other than for discovery, an I/O queue."""

    def __init__(self, port: int, subsystem: str, host: str = HOST, secrets: tuple[str, str] | None = None,
                 digests: bool = False, alignment: int = 4, keep_alive_ms: int = 0) -> None:
        self.admin = Queue(port, digests, alignment)
        self.id = self.admin.connect(subsystem, host, 0, 0xffff, keep_alive_ms) & 0xffff
        if secrets:
            self.admin.authenticate(subsystem, host, secrets)
        self.admin.call(FABRICS, [0, 0x14, 1], namespace=0)
        self.event_request = 0
        if subsystem != DISCOVERY:
            self.io = Queue(port, digests, alignment)
            self.io.connect(subsystem, host, 1, self.id)
            if secrets:
                self.io.authenticate(subsystem, host, secrets)

    def identify(self, subject: int) -> bytes:
        return self.admin.call(IDENTIFY, [subject], length=4096).data

    def log(self, page: int, length: int, offset: int = 0) -> bytes:
        return self.admin.call(LOG, [page | (length // 4 - 1) << 16, 0, offset], length=length).data

    def take_events(self) -> None:
        self.admin.call(SET_FEATURE, [0x0b, 0x900])
        self.event_request = self.admin.send(self.admin.capsule(EVENT))
        self.admin.call(KEEP_ALIVE)

    def next_event(self) -> int:
        """Asks for another at once."""
        event = self.admin.completion(self.event_request).result
        self.event_request = self.admin.send(self.admin.capsule(EVENT))
        return event

    def begin_write(self, offset: int, data: bytes) -> int:
        return self.io.send(self.io.capsule(WRITE, sectors(offset, len(data)), data))

    def write(self, offset: int, data: bytes) -> None:
        self.io.call(WRITE, sectors(offset, len(data)), data)

    def read(self, offset: int, length: int) -> bytes:
        return self.io.call(READ, sectors(offset, length), length=length).data


def sectors(offset: int, length: int) -> list[int]:
    return [offset // 512 & 0xffffffff, offset // 512 >> 32, length // 512 - 1]
