"""Clients that stay attached: QEMU's block layer, libnbd, and collie on a terminal."""

import contextlib
import errno
import os
import pty
import subprocess
from collections.abc import Callable, Iterator

import nbd

from harness import COLLIE, PATIENCE_SECONDS, Node, Output


class Qemu(contextlib.AbstractContextManager["Qemu"]):
    """qemu-io, which takes one command after another on one attachment."""

    def __init__(self, node: Node, export: str, *options: str, reconnect: bool = False,
                 tls: bool = False) -> None:
        image = f"driver=nbd,host=127.0.0.1,port={node.nbd_port},export={export}"
        image += f",reconnect-delay={PATIENCE_SECONDS if reconnect else 0}"
        image += ",tls-creds=tls" if tls else ""
        self._process = subprocess.Popen(["qemu-io", *options, "--image-opts", image], stdin=subprocess.PIPE,
                                         stdout=subprocess.PIPE, stderr=subprocess.STDOUT, bufsize=0)
        self.greeting = self._until_prompt()

    def _until_prompt(self) -> str:
        assert self._process.stdout
        said = b""
        while not said.endswith(b"qemu-io> ") and (more := self._process.stdout.read(4096)):
            said += more
        return said.decode().removesuffix("qemu-io> ")

    def do(self, command: str) -> str:
        assert self._process.stdin
        self._process.stdin.write(command.encode() + b"\n")
        return self._until_prompt()

    def write(self, byte: int) -> str:
        """Fills the first block. Returns the error, if any."""
        said = self.do(f"write -P {byte} 0 4k")
        return "" if said.startswith("wrote 4096/4096") else said

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.communicate()


def connect(uri: str) -> nbd.NBD:
    client = nbd.NBD()
    client.set_strict_mode(0)
    client.set_uri_allow_local_file(True)
    client.connect_uri(uri)
    return client


def error_of(call: Callable[[], object]) -> str:
    """Such as "EPERM"; empty for none."""
    try:
        call()
    except nbd.Error as error:
        return errno.errorcode.get(error.errnum, error.string)
    return ""


@contextlib.contextmanager
def terminal() -> Iterator[tuple[int, int]]:
    screen, device = pty.openpty()
    try:
        yield screen, device
    finally:
        os.close(screen)


def on_a_terminal(node: Node, *words: object, typed: str = "") -> Output:
    """All that it shows is in stdout."""
    with terminal() as (screen, device):
        collie = subprocess.Popen([str(word) for word in (COLLIE, "-p", node.port, *words)], stdin=device,
                                  stdout=device, stderr=device, env={**os.environ, "NO_COLOR": "1"})
        os.close(device)
        os.write(screen, typed.encode())
        shown = b""
        # The end of a terminal is an error.
        with contextlib.suppress(OSError):
            while more := os.read(screen, 4096):
                shown += more
        return Output(collie.wait(), shown.replace(b"\r\n", b"\n"), "")
