"""Unprivileged libvirt daemons, each with its own name, folders and /run."""

import contextlib
import json
import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path
from typing import Any

from harness import Output, run, wait_until

SEARCH_PATH = os.environ["PATH"] + ":/usr/sbin:/sbin"
PROGRAMS = ("libvirtd", "virsh", "qemu-system-x86_64", "unshare")
SOCKET_FOLDER = "/run/sheepfold/disk0"
ISOLATED = ["unshare", "--user", "--map-root-user", "--uts", "--net", "--mount", "--pid", "--fork",
            "--kill-child", "--mount-proc"]
# The shell is pid 1: it reaps QEMU, which libvirt waits for, and its end is that of the guests.
# As root, libvirtd would be the system's daemon.
ENTER = f"""
hostname "$1"
mount -t tmpfs tmpfs /run
mount --mkdir --bind "$2" {SOCKET_FOLDER}
unshare --user --map-user=65534 --map-group=65534 libvirtd &
wait $!
"""


def why_unavailable() -> str:
    if missing := [name for name in PROGRAMS if not shutil.which(name, path=SEARCH_PATH)]:
        return f"{', '.join(missing)} not installed; run scripts/install-packages test"
    return run(*ISOLATED, "true", code=None).stderr


class LibvirtHost(contextlib.AbstractContextManager["LibvirtHost"]):
    """Its guests find `sockets` where the manual has the sheep's socket."""

    def __init__(self, name: str, sockets: Path, cache: Path) -> None:
        # The paths of libvirt's sockets would be too long under pytest's folder.
        self.folder = Path(tempfile.mkdtemp(prefix="virt"))
        config = self.folder / "libvirt"
        config.mkdir()
        (config / "libvirtd.conf").write_text(f'host_uuid = "{uuid.uuid4()}"\n')
        (config / "qemu.conf").write_text('stdio_handler = "file"\nsecurity_driver = "none"\nmax_core = 0\n')
        (self.folder / "run").mkdir()
        socket = self.folder / "run/libvirt/libvirt-sock"
        self.uri = f"qemu+unix:///session?socket={socket}"
        env = {"PATH": SEARCH_PATH, "HOME": str(self.folder), "XDG_CONFIG_HOME": str(self.folder),
               "XDG_RUNTIME_DIR": str(self.folder / "run"), "XDG_CACHE_HOME": str(cache)}
        self._daemon = subprocess.Popen([*ISOLATED, "sh", "-ec", ENTER, "sh", name, sockets], env=env)
        try:
            wait_until(lambda: socket.exists() or self._daemon.poll() is not None, "libvirtd")
            assert self._daemon.poll() is None, "libvirtd did not start"
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_: object) -> None:
        self._daemon.kill()
        self._daemon.wait()
        shutil.rmtree(self.folder, ignore_errors=True)

    def virsh(self, *words: object, code: int | None = 0) -> Output:
        return run("virsh", "--connect", self.uri, *words, code=code)

    def start(self, xml: str) -> None:
        (self.folder / "guest.xml").write_text(xml)
        self.virsh("create", self.folder / "guest.xml")

    def monitor(self, command: str, arguments: dict[str, Any] | None = None) -> Any:
        request = json.dumps({"execute": command, "arguments": arguments or {}})
        answer = self.virsh("qemu-monitor-command", "web", request).json
        assert "return" in answer, answer
        return answer["return"]

    def guest_io(self, command: str, device: str = "disk0-device") -> None:
        """A qemu-io command, on the path that the guest's own requests take. It does not tell of failure."""
        line = f'qemu-io -d /machine/peripheral/{device}/virtio-backend "{command}"'
        assert self.monitor("human-monitor-command", {"command-line": line}) == ""
