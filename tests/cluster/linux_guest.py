"""A real Linux under QEMU, for clients that are kernel drivers. It is emulated, so give it little to do."""

import base64
import contextlib
import fcntl
import itertools
import re
import shlex
import shutil
import socket
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

import pytest

from harness import BUILD, PATIENCE_SECONDS, Output, run, wait_until

# The host's loopback, as the guest sees it.
HOST = "10.0.2.2"
KERNEL_PACKAGE = "linux-image-6.12-amd64"
TOOLS = ["qemu-system-x86_64", "busybox", "cpio", "/sbin/depmod", "apt-get"]
ALWAYS_LOADED = ["virtio_net", "crc32c_generic", "ext4"]
BOOT_SECONDS = 4 * PATIENCE_SECONDS

needs_guest = pytest.mark.skipif(not all(map(shutil.which, TOOLS)),
                                 reason="needs QEMU and busybox: scripts/install-packages guest")

# Commands come as lines of base64 on a port of their own, where the kernel's messages cannot get between.
INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/usr/local/bin:/bin
mount -t devtmpfs dev /dev; mount -t proc proc /proc; mount -t sysfs sys /sys
for module in $(cat /modules/order); do insmod /modules/$module; done
ip link set lo up; ip link set eth0 up; ip address add 10.0.2.15/24 dev eth0
until [ -e /dev/vport*p1 ]; do sleep 0.1; done
exec 3<>$(echo /dev/vport*p1)
echo ready >&3
while read -r line <&3; do
    echo "$line" | base64 -d > /tmp/command
    sh -e /tmp/command < /dev/null > /tmp/out 2> /tmp/err 3>&-
    echo "$? $(wc -c < /tmp/out) $(wc -c < /tmp/err)" >&3
    cat /tmp/out /tmp/err >&3
    rm /tmp/command /tmp/out /tmp/err
done
poweroff -f
"""

# Each round replaces one of eight files, and reads it back past the page cache.
WRITE_AND_VERIFY = """
cd {folder}
round=0
while [ ! -e {state}.stop ]; do
    round=$((round + 1))
    file=file$((round % 8))
    dd if=/dev/urandom of={state}.$file bs=4096 count=$((round * 7 % 60 + 1)) 2> /dev/null
    dd if={state}.$file of=$file bs=64k conv=fsync 2> /dev/null
    dd if=$file bs=64k iflag=direct 2> /dev/null | cmp - {state}.$file
    echo $round >> {state}.rounds
    sleep 0.1
done
"""


def unpacked_kernel() -> Path:
    """Debian's, unpacked and not installed. Several workers may ask at once."""
    folder = BUILD / "guest-kernel" / KERNEL_PACKAGE
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            package = re.findall(r"Depends: (\S+)", run("apt-cache", "depends", KERNEL_PACKAGE).text)[0]
            run("sh", "-ec", 'cd "$0"; rm -rf boot lib usr; apt-get download "$1"; dpkg-deb -x "$1"_*.deb .;'
                'rm "$1"_*.deb; depmod -b . "$(ls lib/modules)"; touch complete',
                folder, package, timeout=900)
    return folder


def copy_modules(kernel: Path, names: Iterable[str], folder: Path) -> None:
    version = next((kernel / "lib/modules").iterdir()).name
    needed = run("modprobe", "-d", kernel, "-S", version, "-C", "/dev/null", "--show-depends", "-a", *names)
    modules = [Path(path) for path in dict.fromkeys(re.findall(r"^insmod (\S+)", needed.text, re.MULTILINE))]
    for module in modules:
        # The host unpacks them much faster than the guest would.
        (folder / module.stem).write_bytes(run("xz", "-dc", module).stdout)
    (folder / "order").write_text(" ".join(module.stem for module in modules))


def copy_program(program: str | Path, root: Path, folder: str = "usr/local/bin") -> None:
    found = run("sh", "-c", 'command -v "$0"', program).text.strip()
    shutil.copy(found, root / folder)
    for library in re.findall(r"(/\S+) \(0x", run("ldd", found, code=None).text):
        copy = root / library.lstrip("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, copy)


class Guest(contextlib.AbstractContextManager["Guest"]):
    """Boots with `modules` loaded, and the host's `programs` in /usr/local/bin.

    Busybox's shell prefers its own applets, so call a program of the same name by its path.
    """

    def __init__(self, folder: Path, modules: Sequence[str] = (), programs: Sequence[str | Path] = (),
                 qemu_options: Sequence[str] = (), memory_mib: int = 512) -> None:
        kernel = unpacked_kernel()
        root = folder / "root"
        for name in ("bin", "dev", "etc", "mnt", "modules", "proc", "run", "sys", "tmp", "usr/local/bin"):
            (root / name).mkdir(parents=True)
        copy_program("busybox", root, "bin")
        for program in ("mkfs.ext4", *programs):
            copy_program(program, root)
        copy_modules(kernel, [*ALWAYS_LOADED, *modules], root / "modules")
        (root / "etc/passwd").write_text("root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n")
        (root / "init").write_text(INIT)
        (root / "init").chmod(0o755)
        run("sh", "-c", 'cd "$0" && find . | cpio -o -H newc -R 0:0 > ../initrd', root)
        shutil.rmtree(root)

        self._console = folder / "console"
        self._job_numbers = itertools.count()
        self._port, far_end = socket.socketpair()
        self._answers = self._port.makefile("rb")
        with far_end:
            self._qemu = subprocess.Popen(
                ["qemu-system-x86_64", "-accel", "tcg", "-m", str(memory_mib), "-nodefaults", "-no-reboot",
                 "-display", "none", "-serial", f"file:{self._console}",
                 "-kernel", next(kernel.glob("boot/vmlinuz-*")), "-initrd", folder / "initrd",
                 "-append", "console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests no_timer_check",
                 "-netdev", "user,id=net,ipv6=off", "-device", "virtio-net-pci,netdev=net,romfile=",
                 "-chardev", f"socket,id=shell,fd={far_end.fileno()}", "-device", "virtio-serial-pci",
                 "-device", "virtserialport,chardev=shell", *qemu_options],
                stdin=subprocess.DEVNULL, pass_fds=[far_end.fileno()])
        try:
            self._read_line("the boot", BOOT_SECONDS)
        except BaseException:
            self.__exit__()
            raise
        (folder / "initrd").unlink()

    def __exit__(self, *_: object) -> None:
        self._qemu.kill()
        self._qemu.wait()
        self._answers.close()
        self._port.close()

    def console(self) -> str:
        return self._console.read_text(errors="replace") if self._console.exists() else ""

    def _read_line(self, what: str, seconds: float) -> bytes:
        self._port.settimeout(seconds)
        with contextlib.suppress(TimeoutError):
            if line := self._answers.readline():
                return line
        raise AssertionError(f"the guest did not finish {what}; its console:\n{self.console()[-4000:]}")

    def run(self, command: str, code: int | None = 0, timeout: float = PATIENCE_SECONDS) -> Output:
        """Runs a script under `sh -e`, and checks its exit code unless `code` is None."""
        self._port.sendall(base64.b64encode(command.encode()) + b"\n")
        returncode, out_bytes, err_bytes = map(int, self._read_line(repr(command), timeout).split())
        stdout = self._answers.read(out_bytes)
        output = Output(returncode, stdout, self._answers.read(err_bytes).decode(errors="replace"))
        if code is not None and returncode != code:
            raise AssertionError(f"in the guest, {command!r} exited with {returncode}, not {code}:\n"
                                 f"{stdout[:2000]!r}\n{output.stderr}\n{self.console()[-2000:]}")
        return output

    def succeeds(self, command: str) -> bool:
        return self.run(command, code=None).returncode == 0

    def wait_until(self, command: str, what: str) -> None:
        """Until the command succeeds. The pause spares the emulator."""
        wait_until(lambda: self.succeeds(f"{{ {command}; }} || {{ sleep 0.2; false; }}"), what)

    def start(self, command: str) -> "Job":
        """Runs a script in the background."""
        files = f"/tmp/job{next(self._job_numbers)}"
        self.run(f"(set +e; sh -ec {shlex.quote(command)} > {files}.out 2> {files}.err;"
                 f"echo $? > {files}.code) > /dev/null 2>&1 &")
        return Job(self, files)

    def write_file(self, path: str, data: bytes, mode: int = 0o600) -> None:
        """For small files, such as keys."""
        self.run(f"echo {base64.b64encode(data).decode()} | base64 -d > {path}; chmod {mode:o} {path}")

    def size_of(self, device: str) -> int:
        return int(self.run(f"blockdev --getsize64 {device}").text)

    def mount(self, device: str, folder: str, options: str = "rw") -> None:
        """Checks that the folder is on that very device, since a test would also pass on the initramfs."""
        self.run(f"mkdir -p {folder}; mount -t ext4 -o {options} {device} {folder}")
        numbers = self.run(f"stat -L -c '%t %T' {device}; stat -c %D {folder}").text.split()
        major, minor, mounted = (int(number, 16) for number in numbers)
        assert mounted == (minor & 0xff) | major << 8 | (minor & ~0xff) << 12, f"{folder} is not on {device}"

    def io_errors(self) -> list[str]:
        """What the kernel has logged of failed requests and damaged file systems."""
        log = self.run("dmesg").text
        return re.findall(r".*(?:error, dev |I/O error|EXT4-fs error|Aborting journal).*", log)


class Job:
    def __init__(self, guest: Guest, files: str) -> None:
        self._guest = guest
        self._files = files

    @property
    def running(self) -> bool:
        return not self._guest.succeeds(f"test -s {self._files}.code")

    def wait(self, code: int | None = 0) -> Output:
        files = self._files
        self._guest.wait_until(f"test -s {files}.code", f"{files} to end")
        return self._guest.run(f"cat {files}.out; cat {files}.err >&2; exit $(cat {files}.code)", code=code)


class Ext4Workload:
    """Makes ext4 on a device, and writes and verifies files in it until `finish`."""

    def __init__(self, guest: Guest, device: str, folder: str = "/mnt") -> None:
        self._guest = guest
        self._device = device
        self._folder = folder
        self._state = "/tmp/workload" + folder.replace("/", "-")
        self._old_errors = guest.io_errors()
        guest.run(f"mkfs.ext4 -q -F -b 4096 {device}; rm -f {self._state}.*; touch {self._state}.rounds")
        guest.mount(device, folder)
        self._job = guest.start(WRITE_AND_VERIFY.format(folder=folder, state=self._state))

    def rounds(self) -> int:
        return int(self._guest.run(f"wc -l < {self._state}.rounds").text)

    def await_progress(self, rounds: int = 2) -> None:
        """Two rounds hold one that began after this call."""
        wanted = self.rounds() + rounds

        def has_got_there() -> bool:
            if not self._job.running:
                raise AssertionError(f"the workload ended: {self._job.wait(None)}\n{self._guest.io_errors()}")
            return self._guest.succeeds(f"sleep 0.3; test $(wc -l < {self._state}.rounds) -ge {wanted}")
        wait_until(has_got_there, f"the workload to get to round {wanted}")

    def finish(self) -> None:
        """Compares every file again on a fresh mount, and leaves the device unmounted."""
        self.await_progress()
        self._guest.run(f"touch {self._state}.stop")
        self._job.wait()
        self._guest.run(f"umount {self._folder}; echo 3 > /proc/sys/vm/drop_caches")
        self._guest.mount(self._device, self._folder, "ro")
        self._guest.run(f"for kept in {self._state}.file*; do cmp $kept {self._folder}/${{kept##*.}}; done;"
                        f"umount {self._folder}")
        assert [line for line in self._guest.io_errors() if line not in self._old_errors] == []
