"""File systems on loop devices, which can be made to fail and to hang. They need root."""

import contextlib
import fcntl
import os
import struct
from pathlib import Path

from harness import MIB, run

IMAGE_BYTES = 600 * MIB
EXT4_IOC_SHUTDOWN = 0x8004587D
EXT4_GOING_FLAGS_NOLOGFLUSH = 2


def can_use_loop_devices() -> bool:
    return os.geteuid() == 0 and os.access("/dev/loop-control", os.W_OK)


class LoopDisk(contextlib.AbstractContextManager["LoopDisk"]):
    def __init__(self, image: Path) -> None:
        self.image = image
        self.path: Path | None = None
        self._frozen = False
        with image.open("wb") as file:
            file.truncate(IMAGE_BYTES)
        run("mkfs.ext4", "-q", "-E", "lazy_itable_init=1,lazy_journal_init=1", image)

    def mount(self, path: Path) -> None:
        path.mkdir(exist_ok=True)
        run("mount", "-o", "loop,noinit_itable", self.image, path)
        self.path = path

    def unmount(self, *options: str) -> None:
        run("umount", *options, self.path)
        self.path = None

    def fail(self) -> None:
        """Every later read and write gives EIO, and what was not durable is lost."""
        assert self.path is not None
        folder = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.ioctl(folder, EXT4_IOC_SHUTDOWN, struct.pack("I", EXT4_GOING_FLAGS_NOLOGFLUSH))
        finally:
            os.close(folder)

    def freeze(self) -> None:
        run("fsfreeze", "--freeze", self.path)
        self._frozen = True

    def thaw(self) -> None:
        if self._frozen:
            run("fsfreeze", "--unfreeze", self.path)
        self._frozen = False

    def __exit__(self, *_: object) -> None:
        self.thaw()
        if self.path is not None:
            self.unmount("--lazy")
        self.image.unlink()
