"""The storage plugin for Proxmox VE, on a real cluster and a real QEMU. Proxmox itself is a stand-in."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import COLLIE, KIB, MIB, run, wait_until
from proxmox_hosts import STORAGE, ProxmoxHost, Refused, Vm

DISK = "vm-100-disk-0"

pytestmark = pytest.mark.skipif(not shutil.which("perl"), reason="NOT TESTED: there is no perl")
needs_qemu = pytest.mark.skipif(not shutil.which("qemu-system-x86_64"), reason="NOT TESTED: there is no QEMU")


def make_hosts(cluster, count):
    """The first owns VM 100, which has a disk of 1 MiB."""
    guests = {}
    hosts = [ProxmoxHost(cluster.folder / f"pve{n}", cluster.add_node(), guests) for n in range(count)]
    cluster.start_formatted(count, copies=count)
    hosts[0].own(100)
    assert hosts[0].call("alloc_image", 100, "raw", None, 1024) == DISK
    return hosts


@pytest.fixture
def host(empty):
    return make_hosts(empty, 1)[0]


@pytest.fixture
def pair(empty):
    return make_hosts(empty, 2)


def fill(host, volume, byte):
    run("qemu-io", "-f", "raw", "-c", f"write -P {byte} 0 4k", host.path(volume))


def byte_at(host, volume, snapshot=None, offset=0):
    (byte,) = set(run("nbdcopy", host.path(volume, snapshot), "-").stdout[offset:offset + 4 * KIB])
    return byte


def holders(host):
    return sorted(lock["node"] for lock in host.node.json("vdi", "status", DISK)["locks"])


def test_disks_are_made_listed_and_freed(host):
    host.node.collie("vdi", "create", "not for proxmox", MIB)
    assert host.call("alloc_image", 100, "raw", None, 4) == "vm-100-disk-1"
    host.call("alloc_image", 101, "raw", "vm-101-state-a", 4)
    assert host.volumes() == [DISK, "vm-100-disk-1", "vm-101-state-a"]
    assert host.volumes(101) == ["vm-101-state-a"]
    (image,) = host.call("list_images", None, [f"{STORAGE}:{DISK}"])
    assert (image["size"], image["format"], image["vmid"]) == (MIB, "raw", "100")

    host.call("activate_volume", DISK)
    fill(host, DISK, 7)
    assert host.call("volume_size_info", DISK, 5)[:3] == [MIB, "raw", 4 * KIB]
    host.call("volume_snapshot", DISK, "old")
    old_path = host.path(DISK)
    host.call("free_image", DISK)
    assert [vdi["tag"] for vdi in host.node.json("vdi", "list")["vdis"]] == [""] * 3

    assert host.call("alloc_image", 100, "raw", None, 1024) == DISK
    assert byte_at(host, DISK) == 0
    run("nbdinfo", old_path, code=1)


def test_the_path_of_a_cloud_init_disk_works_once_the_disk_is_made(host):
    path = host.path("vm-100-cloudinit")
    with pytest.raises(Refused, match="there is no VDI"):
        host.call("activate_volume", "vm-100-cloudinit")
    host.call("alloc_image", 100, "raw", "vm-100-cloudinit", 4)
    assert run("nbdinfo", "--size", path).text == "4096\n"


def test_bad_requests_change_nothing(host):
    before = host.node.json("cluster", "log")["entries"]
    for words, method, *arguments in [
        ("unsupported format", "alloc_image", 100, "qcow2", None, 4),
        ("illegal name", "alloc_image", 100, "raw", "vm-101-disk-0", 4),
        ("illegal name", "alloc_image", 100, "raw", "vm-100-$(reboot)", 4),
        ("exists", "alloc_image", 100, "raw", DISK, 4),
        ("unable to parse", "free_image", "@1"),
        ("unable to parse", "free_image", f"{DISK}\n"),
        ("no snapshot", "volume_snapshot_delete", DISK, ""),
        ("no snapshot", "volume_rollback_is_possible", DISK, "absent"),
        ("only a template", "clone_image", DISK, 101),
        ("collie: ", "volume_resize", DISK, KIB, 0),
    ]:
        with pytest.raises(Refused, match=words):
            host.call(method, *arguments)
    assert host.node.json("cluster", "log")["entries"] == before


def test_a_rollback_keeps_later_snapshots(host):
    tags = ["first", "--purge; $(x) 'y'"]
    host.call("activate_volume", DISK)
    for byte, tag in enumerate(tags, 1):
        fill(host, DISK, byte)
        host.call("volume_snapshot", DISK, tag)
    host.call("volume_snapshot_rollback", DISK, tags[0])
    assert (byte_at(host, DISK), byte_at(host, DISK, tags[1])) == (1, 2)
    options = host.call("qemu_blockdev_options", DISK, "10.0", {"snapshot-name": tags[1]})
    assert options["export"] == f"@{host.node.json('vdi', 'status', f'{DISK}@{tags[1]}')['id']}"
    host.call("volume_snapshot_delete", DISK, tags[1])
    assert [vdi["tag"] for vdi in host.node.json("vdi", "list")["vdis"]] == ["", "first"]


def test_a_linked_clone_keeps_its_template_through_snapshots_and_a_rename(host):
    host.call("activate_volume", DISK)
    fill(host, DISK, 1)
    template = host.call("create_base", DISK)
    assert template == "base-100-disk-0"
    assert [host.call_with("volume_has_feature", host.settings, "clone", STORAGE, volume)
            for volume in (template, DISK)] == [1, 0]
    clone = host.call("clone_image", template, 101)
    assert clone == f"{template}/vm-101-disk-0"
    assert host.call_with("parse_volname", clone)[:5] == ["images", "vm-101-disk-0", "101", template, "100"]
    assert byte_at(host, clone) == 1
    for tag in "ab":
        fill(host, clone, 2)
        host.call("volume_snapshot", clone, tag)
    host.call("volume_snapshot_delete", clone, "a")

    moved = f"{template}/vm-102-disk-0"
    assert host.call("rename_volume", clone, 102, None) == f"{STORAGE}:{moved}"
    assert host.volumes() == [template, moved]
    assert (byte_at(host, template), byte_at(host, moved, "b")) == (1, 2)


def test_storages_with_prefixes_do_not_see_each_other(host):
    host.settings["sheepfold-prefix"] = "lab"
    assert host.volumes() == []
    assert host.call("alloc_image", 100, "raw", None, 4) == DISK
    clone = host.call("clone_image", host.call("create_base", DISK), 101)
    assert host.volumes() == ["base-100-disk-0", clone]
    del host.settings["sheepfold-prefix"]
    assert host.volumes() == [DISK]


def test_space_is_counted_without_copies(pair, empty):
    host = pair[0]
    empty.write_random(DISK, MIB)
    empty.settle()
    total, free, used, active = host.call("status")
    assert (used, total, active) == (MIB, free + MIB, 1)
    assert 512 * MIB < free < 1024 * MIB
    host.settings["sheepfold-copies"] = 1
    assert empty.json("vdi", "status", host.call("alloc_image", 100, "raw", None, 4))["copies"] == 1


def test_activation_says_what_the_storage_lacks(empty):
    host = ProxmoxHost(empty.folder / "pve", empty.add_node(), {})
    key = empty.folder / "key"
    run(COLLIE, "cluster", "keygen", key)
    host.node.options += ["--key-file", key]
    host.node.start()
    host.settings["sheepfold-key-file"] = str(key)
    with pytest.raises(Refused, match="does not serve"):
        host.call("activate_storage")
    host.node.collie("--key-file", key, "cluster", "format", "-c", 1)
    host.node.collie("--key-file", key, "cluster", "wait")
    assert host.call("activate_storage") == 1
    host.settings["sheepfold-socket"] += "x"
    with pytest.raises(Refused, match="there is no socket"):
        host.call("activate_storage")
    for host.api, offered in ((12, 12), (16, 15)):
        assert host.call_with("api") == offered


@needs_qemu
def test_a_running_vm_grows_and_rides_out_a_restart_of_its_sheep(host):
    with Vm(host, 100, DISK) as vm:
        for size in (2 * MIB, 3 * MIB):
            host.call("volume_resize", DISK, size, 1)
            vm.monitor("block_resize", {"node-name": "top", "size": size})
        assert {node["node-name"] for node in vm.monitor("query-named-block-nodes")} == {"e1", "f1", "top"}
        host.node.stop()
        with ThreadPoolExecutor() as pool:
            write = pool.submit(vm.write, 9, 2 * MIB)
            host.node.start()
            write.result()
        assert byte_at(host, DISK, offset=2 * MIB) == 9


@needs_qemu
def test_a_vm_that_could_not_see_a_new_size_keeps_its_old_one(host):
    with Vm(host, 100, DISK, legacy_drive=True), pytest.raises(Refused, match="only grow while stopped"):
        host.call("volume_resize", DISK, 2 * MIB, 1)
    assert host.call("volume_size_info", DISK)[0] == MIB


@needs_qemu
def test_a_vm_with_an_iothread_grows_only_under_a_qemu_that_survives_it(host):
    with Vm(host, 100, DISK, iothread=True) as vm:
        if vm.monitor("query-version")["qemu"]["major"] >= 9:
            host.call("volume_resize", DISK, 2 * MIB, 1)
            vm.monitor("block_resize", {"node-name": "top", "size": 2 * MIB})
        else:
            with pytest.raises(Refused, match="needs QEMU 9"):
                host.call("volume_resize", DISK, 2 * MIB, 1)
            assert host.call("volume_size_info", DISK)[0] == MIB


@needs_qemu
def test_a_disk_in_use_is_neither_freed_nor_rolled_back(pair):
    host, other = pair
    host.call("volume_snapshot", DISK, "old")
    with Vm(host, 100, DISK):
        for method, *arguments in (["free_image"], ["volume_snapshot_rollback", "old"]):
            with pytest.raises(Refused, match=f"in use through the sheep at {host.node.address}"):
                other.call(method, DISK, *arguments)
    host.node.collie("vdi", "protect", DISK)
    with pytest.raises(Refused, match="protected"):
        other.call("free_image", DISK)
    assert holders(host) == [host.node.address]


@needs_qemu
def test_the_lock_follows_a_migration_and_stays_after_a_failed_one(pair):
    source, target = pair
    with Vm(source, 100, DISK) as old:
        target.call("activate_volume", DISK)
        target.call("deactivate_volume", DISK)
        assert holders(source) == [source.node.address]

        with Vm(target, 100, DISK) as new:
            source.call("activate_volume", DISK)
            old.write(1)
            target.own(100)
            new.write(2, 4 * KIB)
            source.call("deactivate_volume", DISK)
            old.write(3)
            assert holders(source) == [target.node.address]
    assert (byte_at(target, DISK), byte_at(target, DISK, offset=4 * KIB)) == (1, 2)


def test_a_migration_does_not_shut_out_a_source_that_has_no_lock(pair):
    source, target = pair
    target.call("activate_volume", DISK)
    fill(source, DISK, 1)
    assert byte_at(target, DISK) == 1


@needs_qemu
def test_a_recovered_vm_fences_its_old_host(pair):
    lost, heir = pair
    with Vm(lost, 100, DISK) as old:
        heir.own(100)
        with Vm(heir, 100, DISK) as new:
            new.write(1)
            old.write(2)
            lost.call("deactivate_volume", DISK)
    assert (byte_at(heir, DISK), holders(heir)) == (1, [heir.node.address])


def test_a_container_has_devices_until_they_are_given_up(host):
    host.own(100, "lxc")
    host.call("activate_volume", DISK)
    host.call("volume_snapshot", DISK, "vzdump")
    device, frozen = host.call("map_volume", DISK), host.call("map_volume", DISK, "vzdump")
    assert holders(host) == [host.node.address]
    host.call("volume_snapshot_delete", DISK, "vzdump")
    assert (os.path.exists(device), os.path.exists(frozen)) == (True, False)

    def resize():
        host.call("volume_resize", DISK, 2 * MIB, 0)
        return os.path.getsize(device)

    with ThreadPoolExecutor() as pool:
        resized = pool.submit(resize)
        wait_until(lambda: host.node.json("vdi", "status", DISK)["size"] == 2 * MIB, "the VDI to grow")
        assert host.volumes() == [DISK] and not resized.done()
        os.truncate(device, 2 * MIB)
        assert resized.result() == 2 * MIB

    for _ in range(2):
        host.call("deactivate_volume", DISK)
        assert (os.listdir(host.devices), holders(host)) == ([], [])
    host.call("volume_snapshot", DISK, "left")
    host.call("map_volume", DISK, "left")
    host.call("free_image", DISK)
    assert os.listdir(host.devices) == []
