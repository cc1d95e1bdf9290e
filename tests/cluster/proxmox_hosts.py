"""Hosts that call the Proxmox plugin as Proxmox VE does, and the QEMUs that they start."""

import contextlib
import json
import os
import socket
import subprocess
from pathlib import Path
from typing import Any

from harness import COLLIE, PATIENCE_SECONDS, ROOT, Node, run

STAND_INS = Path(__file__).parent / "proxmox"
STORAGE = "flock"
# Proxmox has these take the storage's id before its settings, and the others after.
ID_FIRST = {"activate_storage", "status", "list_images", "alloc_image", "free_image", "create_base",
            "activate_volume", "deactivate_volume", "map_volume", "unmap_volume"}


class Refused(Exception):
    """The plugin died, with these words."""


class ProxmoxHost:
    def __init__(self, folder: Path, node: Node, guests: dict[int, dict[str, str]]) -> None:
        """Does not start the sheep. `guests` is the list that all hosts share."""
        self.devices = folder / "dev"
        self.devices.mkdir(parents=True)
        self.folder = folder
        self.name = folder.name
        self.node = node
        self.guests = guests
        self.monitors: dict[int, str] = {}
        self.api = 15
        self.settings = {"sheepfold-port": node.port, "sheepfold-socket": f"{folder}/nbd.sock"}
        node.options += ["--nbd", f"unix:{folder}/nbd.sock"]

    def own(self, vmid: int, kind: str = "qemu") -> None:
        self.guests[vmid] = {"node": self.name, "type": kind}

    def call_with(self, method: str, *arguments: object) -> Any:
        host = {"name": self.name, "guests": self.guests, "monitors": self.monitors, "api": self.api}
        folders = (STAND_INS, ROOT / "integrations/perl", ROOT / "integrations/proxmox")
        env = {"PATH": f"{self.folder}:/usr/bin", "REAL_COLLIE": str(COLLIE), "DEVICES": str(self.devices)}
        with contextlib.suppress(FileExistsError):
            os.symlink(STAND_INS / "collie", self.folder / "collie")
        # With taint checks, as in Proxmox's daemons.
        done = run("perl", "-T", *(f"-I{folder}" for folder in folders), STAND_INS / "call_plugin.pl",
                   stdin=json.dumps({"host": host, "method": method, "arguments": arguments}).encode(),
                   env=env, code=None)
        if done.returncode != 0:
            raise Refused(done.stderr)
        assert ".pm line" not in done.stderr
        return done.json[0] if len(done.json) == 1 else done.json

    def call(self, method: str, *arguments: object) -> Any:
        storage = (STORAGE, self.settings) if method in ID_FIRST else (self.settings, STORAGE)
        return self.call_with(method, *storage, *arguments)

    def path(self, volume: str, snapshot: str | None = None) -> str:
        return str(self.call_with("path", self.settings, volume, STORAGE, snapshot)[0])

    def volumes(self, vmid: int | None = None) -> list[str]:
        return sorted(image["volid"].removeprefix(f"{STORAGE}:") for image in self.call("list_images", vmid))


class Vm(contextlib.AbstractContextManager["Vm"]):
    """A paused QEMU with one disk, under the same nodes as Proxmox puts on it."""

    def __init__(self, host: ProxmoxHost, vmid: int, volume: str, legacy_drive: bool = False,
                 iothread: bool = False) -> None:
        host.call("activate_volume", volume)
        if legacy_drive:
            disk = ["-drive", f"file={host.path(volume)},format=raw,if=none,id=top"]
        else:
            common: dict[str, Any] = {"cache": {"direct": True}, "discard": "unmap", "detect-zeroes": "unmap"}
            file = {**host.call("qemu_blockdev_options", volume, "10.0", {}), "node-name": "e1", **common}
            raw = {"driver": "raw", "node-name": "f1", "file": file, **common}
            top = {"driver": "throttle", "node-name": "top", "throttle-group": "limits", "file": raw}
            disk = ["-object", "throttle-group,id=limits", "-blockdev", json.dumps(top)]
        controller = ["-device", "virtio-scsi-pci"]
        if iothread:
            controller = ["-object", "iothread,id=io", "-device", "virtio-scsi-pci,iothread=io"]
        self._host, self._vmid = host, vmid
        host.monitors[vmid] = f"{host.folder}/{vmid}.qmp"
        ours, theirs = socket.socketpair()
        ours.settimeout(PATIENCE_SECONDS)
        with ours, theirs:
            self._process = subprocess.Popen(
                ["qemu-system-x86_64", "-S", "-m", "16", "-nodefaults", "-display", "none", *disk,
                 *controller, "-device", "scsi-hd,id=disk,drive=top",
                 "-qmp", f"unix:{host.monitors[vmid]},server=on,wait=off",
                 "-chardev", f"socket,id=test,fd={theirs.fileno()}", "-mon", "test,mode=control"],
                pass_fds=[theirs.fileno()], stdout=subprocess.DEVNULL)
            self._monitor = ours.makefile("rw")
        self.monitor("qmp_capabilities")

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()
        self._monitor.close()
        self._host.monitors.pop(self._vmid, None)

    def monitor(self, command: str, arguments: dict[str, Any] | None = None) -> Any:
        print(json.dumps({"execute": command, "arguments": arguments or {}}), file=self._monitor, flush=True)
        while not {"return", "error"} & (answer := json.loads(self._monitor.readline())).keys():
            pass
        assert "return" in answer, answer
        return answer["return"]

    def write(self, byte: int, offset: int = 0) -> None:
        """Fills a block. It does not tell of failure."""
        line = f'qemu-io -d disk "write -P {byte} {offset} 4k"'
        assert self.monitor("human-monitor-command", {"command-line": line}) == ""
