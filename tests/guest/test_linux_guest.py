"""A real Linux guest on a VDI. It is emulated and slow, so it runs only by name:

    scripts/install-packages guest
    scripts/test tests/guest
"""

import contextlib
import os
import re
import shutil
import subprocess
import threading

import pytest

from harness import BUILD, MIB, Cluster, run

MODULES = ["virtio_ring", "virtio", "virtio_pci_modern_dev", "virtio_pci_legacy_dev", "virtio_pci",
           "virtio_blk"]
BOOT_SECONDS = 600
SUM = re.compile(r"([0-9a-f]{32})  (\S+)")

WRITER = """
mount -t ext4 /dev/vda /mnt && cd /mnt
(read line < /dev/console; touch /stop) &
n=0
while [ ! -e /stop ]; do
    n=$((n + 1))
    dd if=/dev/urandom of=/data bs=4099 count=$((n * 7 % 90 + 1)) 2>/dev/null
    cp /data unsynced$n && dd if=/data of=file$n bs=64k conv=fsync 2>/dev/null || echo FAILED
    echo "$(md5sum < /data | cut -c -32)  file$n"
done
cd / && umount /mnt && echo DONE
"""

READER = """
for disk in vda vdb; do
    mkdir /$disk && mount -t ext4 /dev/$disk /$disk && md5sum $disk/file* && umount /$disk || echo FAILED
done
echo DONE
"""


@pytest.fixture(scope="module")
def kernel():
    """Debian's, unpacked and not installed."""
    folder = BUILD / "guest-kernel"
    if not (folder / "boot").exists():
        folder.mkdir(exist_ok=True)
        package = re.search(r"Depends: (\S+)", run("apt-cache", "depends", "linux-image-cloud-amd64").text)[1]
        run("sh", "-c", 'cd "$0" && apt-get download "$1" && dpkg-deb -x "$1"_*.deb .', folder, package)
    return folder


@contextlib.contextmanager
def guest(kernel, folder, script, node, *vdis):
    root = folder / "root"
    (root / "mnt").mkdir(parents=True)
    shutil.copy("/bin/busybox", root)
    for module in MODULES:
        shutil.copy(next(kernel.rglob(f"{module}.ko")), root)
    (root / "init").write_text(
        "#!/busybox sh\n/busybox mkdir -p /bin /dev; /busybox --install -s /bin; mount -t devtmpfs dev /dev\n"
        + "".join(f"insmod /{module}.ko\n" for module in MODULES) + script + "poweroff -f\n")
    (root / "init").chmod(0o755)
    run("sh", "-c", 'cd "$0" && find . | cpio -o -H newc > ../initrd', root)

    command = ["qemu-system-x86_64", "-accel", "tcg", "-m", "256", "-nodefaults", "-nic", "none",
               "-display", "none", "-serial", "stdio", "-kernel", next(kernel.glob("boot/vmlinuz-*")),
               "-no-reboot", "-initrd", folder / "initrd", "-append", "console=ttyS0 quiet panic=-1"]
    for vdi in vdis:
        command += ["-blockdev", f"driver=nbd,node-name={vdi},server.type=inet,server.host=127.0.0.1,"
                    f"server.port={node.nbd_port},export={vdi},reconnect-delay=600,discard=unmap",
                    "-device", f"virtio-blk-pci,drive={vdi}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as qemu:
        limit = threading.Timer(BOOT_SECONDS, qemu.kill)
        limit.start()
        try:
            yield qemu
        finally:
            limit.cancel()
            qemu.kill()


def read_sums(qemu, count=None):
    """That many, or all up to the script's end."""
    sums = {}
    for line in qemu.stdout:
        print(line, end="")
        assert "FAILED" not in line and "error" not in line
        if found := SUM.search(line):
            sums[found[2]] = found[1]
        if len(sums) == count or (count is None and "DONE" in line):
            return sums
    raise AssertionError("the guest ended early")


def test_ext4_survives_killed_nodes_and_a_snapshot_of_it_is_consistent(kernel, tmp_path):
    image = tmp_path / "image"

    def copy_out(vdi):
        image.write_bytes(cluster.collie("vdi", "read", vdi).stdout)
        return image

    with Cluster(tmp_path / "cluster") as cluster:
        cluster.start_formatted()
        gateway, other, victim = cluster.nodes
        image.touch()
        os.truncate(image, 256 * MIB)
        run("mkfs.ext4", "-q", image)
        cluster.collie("vdi", "create", "disk", 256 * MIB)
        with image.open("rb") as file:
            cluster.collie("vdi", "write", "disk", stdin=file)

        with guest(kernel, tmp_path / "writer", WRITER, gateway, "disk") as qemu:
            before_snapshot = read_sums(qemu, 5)
            victim.stop()
            before_snapshot |= read_sums(qemu, 5)
            other.collie("vdi", "snapshot", "disk", "-s", "live")
            written = before_snapshot | read_sums(qemu, 5)
            victim.start()
            cluster.settle()
            gateway.stop()
            gateway.start()
            print("stop", file=qemu.stdin, flush=True)
            written |= read_sums(qemu)

        cluster.settle()
        cluster.collie("vdi", "clone", "-s", "live", "disk", "clone")
        assert "needs_recovery" in run("dumpe2fs", "-h", copy_out("clone")).text
        with guest(kernel, tmp_path / "reader", READER, victim, "disk", "clone") as qemu:
            found = read_sums(qemu)

        assert {name: found.get(f"vda/{name}") for name in written} == written
        assert {name: found.get(f"vdb/{name}") for name in before_snapshot} == before_snapshot
        for vdi in ("disk", "clone"):
            run("e2fsck", "-fn", copy_out(vdi))
