"""A real Linux guest whose disk is a VDI. It runs only by name: scripts/test tests/guest"""

import re

from harness import MIB, Cluster, run
from linux_guest import Ext4Workload, Guest, needs_guest

pytestmark = needs_guest


def guest_on(folder, node, *vdis):
    options = []
    for vdi in vdis:
        options += ["-blockdev", f"driver=nbd,node-name={vdi},server.type=inet,server.host=127.0.0.1,"
                    f"server.port={node.nbd_port},export={vdi},reconnect-delay=600,discard=unmap",
                    "-device", f"virtio-blk-pci,drive={vdi}"]
    return Guest(folder, modules=["virtio_blk"], qemu_options=options)


def sums_in(guest, folder):
    return re.findall(r"([0-9a-f]{32})  (\S+)", guest.run(f"cd {folder}; md5sum kept*").text)


def test_ext4_survives_killed_nodes_and_a_snapshot_of_it_is_consistent(tmp_path):
    image = tmp_path / "image"

    def copy_out(vdi):
        image.write_bytes(cluster.collie("vdi", "read", vdi).stdout)
        return image

    def keep(name):
        guest.run(f"dd if=/dev/urandom of=/mnt/kept-{name} bs=4099 count=50 conv=fsync;"
                  f"cp /mnt/kept-{name} /mnt/unsynced-{name}")
        workload.await_progress()
        return sums_in(guest, "/mnt")

    with Cluster(tmp_path / "cluster") as cluster:
        cluster.start_formatted()
        gateway, other, victim = cluster.nodes
        cluster.collie("vdi", "create", "disk", 256 * MIB)

        with guest_on(tmp_path / "writer", gateway, "disk") as guest:
            workload = Ext4Workload(guest, "/dev/vda")
            keep("first")
            victim.stop()
            before_snapshot = keep("degraded")
            other.collie("vdi", "snapshot", "disk", "-s", "live")
            keep("after-snapshot")
            victim.start()
            cluster.settle()
            gateway.stop()
            gateway.start()
            written = keep("last")
            workload.finish()

        cluster.settle()
        cluster.collie("vdi", "clone", "-s", "live", "disk", "clone")
        assert "needs_recovery" in run("dumpe2fs", "-h", copy_out("clone")).text
        with guest_on(tmp_path / "reader", victim, "disk", "clone") as guest:
            for device, expected in (("/dev/vda", written), ("/dev/vdb", before_snapshot)):
                guest.mount(device, "/mnt")
                assert sums_in(guest, "/mnt") == expected
                guest.run("umount /mnt")

        assert (len(before_snapshot), len(written)) == (2, 4)
        for vdi in ("disk", "clone"):
            run("e2fsck", "-fn", copy_out(vdi))
