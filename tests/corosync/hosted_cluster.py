"""A cluster with one real sheep on each Corosync host."""

from collections.abc import Sequence
from pathlib import Path
from typing import IO

from corosync_hosts import Host, Hosts
from harness import COLLIE, PATIENCE_SECONDS, Cluster, Node, Output, run

PORT = 7000


class HostedNode(Node):
    """Its clients come through a Unix socket, so that like its host's guests they are never cut off."""

    def __init__(self, host: Host, store: Path, disk_space: str) -> None:
        self.host = host
        self.socket = store / "nbd"
        network = ["-c", "corosync", "-y", host.address, "--insecure", "--nbd", f"unix:{self.socket}"]
        super().__init__(store, PORT, [*network, "-s", disk_space])

    @property
    def address(self) -> str:
        return f"{self.host.address}:{self.port}"

    def uri(self, vdi: str) -> str:
        return f"nbd+unix:///{vdi}?socket={self.socket}"

    def try_start(self, launcher: Sequence[str] = ()) -> Output:
        return super().try_start(self.host.command(*launcher))

    def collie(self, *words: object, stdin: bytes | IO[bytes] = b"", code: int | None = 0) -> Output:
        command = self.host.command(COLLIE, "-a", self.host.address, "--timeout", PATIENCE_SECONDS, *words)
        return run(*command, stdin=stdin, code=code)

    def boot(self) -> None:
        """Brings a killed host back. The sheep starts at once, while its Corosync is still alone."""
        self.host.boot()
        self.start()


class HostedCluster(Cluster):
    def __init__(self, hosts: Hosts, folder: Path) -> None:
        super().__init__(folder)
        self.hosts = hosts
        self.nodes += [HostedNode(host, folder / str(host.number), self.disk_space) for host in hosts]
