"""The recipes of docs/libvirt.md, under real libvirt daemons."""

import contextlib
import re
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest

import libvirt_hosts
from harness import KIB, MIB, ROOT, run, wait_until
from libvirt_hosts import SOCKET_FOLDER, LibvirtHost

EXAMPLE = (ROOT / "examples/libvirt-guest.xml").read_text()
PASSED_THROUGH = re.compile(r"<qemu:commandline>.*</qemu:commandline>", re.S)
PLAIN_DISK = textwrap.dedent(f"""
    <disk type='network' device='disk'>
      <driver name='qemu' type='raw' cache='none' discard='unmap' detect_zeroes='unmap'/>
      <source protocol='nbd' name='@1'><host transport='unix' socket='{SOCKET_FOLDER}/nbd.sock'/></source>
      <target dev='vda' bus='virtio'/>
    </disk>""")


def guest(xml=EXAMPLE):
    return xml.replace("type='kvm'", "type='qemu'").replace(">1024<", ">16<")


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    """Shared, since libvirt takes seconds to learn what QEMU can do."""
    if reason := libvirt_hosts.why_unavailable():
        pytest.skip(f"NOT TESTED: libvirt ({reason})")
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def make_hosts(cache, empty):
    """Each has a sheep. The VDI "web" has the id of the example."""
    with contextlib.ExitStack() as stack:
        def make(count):
            folders = [empty.folder / f"run{number}" for number in range(count)]
            for folder in folders:
                folder.mkdir()
                empty.add_node().options += ["--nbd", f"unix:{folder}/nbd.sock"]
            empty.start_formatted(count, copies=count)
            assert empty.json("vdi", "create", "web", MIB)["id"] == 1
            return [stack.enter_context(LibvirtHost(folder.name, folder, cache)) for folder in folders]
        yield make


def blockresize(*words, code=0):
    return run(ROOT / "integrations/libvirt/sheepfold-blockresize", *words, code=code,
               env={"PERL5LIB": str(ROOT / "integrations/perl")})


def block_at(cluster, offset):
    return set(cluster.collie("vdi", "read", "web", offset, 4 * KIB).stdout)


def nodes_of(host):
    kept = ("drv", "file", "cache", "detect_zeroes", "ro")
    nodes = host.monitor("query-named-block-nodes")
    return {node["node-name"]: [node[key] for key in kept] for node in nodes}


def write_through_a_crash(host, cluster, offset):
    node = cluster.nodes[0]
    node.stop()
    with ThreadPoolExecutor() as pool:
        write = pool.submit(host.guest_io, f"write -P 77 {offset} 4k")
        wait_until(lambda: "occupied" in host.virsh("domcontrol", "web").text, "the write to wait")
        node.start()
        write.result()
    assert block_at(cluster, offset) == {77}


def test_the_page_shows_the_example():
    page = (ROOT / "docs/libvirt.md").read_text()
    assert PASSED_THROUGH.findall(page) == PASSED_THROUGH.findall(EXAMPLE) != []


def test_a_guest_rides_out_a_crash_of_its_sheep_before_and_after_it_grows(make_hosts, empty):
    (host,) = make_hosts(1)
    host.start(guest())
    write_through_a_crash(host, empty, 8 * KIB)

    before = nodes_of(host)
    assert blockresize("-c", host.uri, "web").text == f"@1 has {MIB} bytes\n"
    empty.collie("vdi", "resize", "web", 3 * MIB)
    assert blockresize("-c", host.uri, "web").text == f"@1 grew to {3 * MIB} bytes\n"
    assert nodes_of(host) == before
    write_through_a_crash(host, empty, 2 * MIB)
    host.guest_io(f"discard {2 * MIB} 4k")
    assert block_at(empty, 2 * MIB) == {0}


def test_a_plain_disk_grows_too_even_after_an_interrupted_try(make_hosts, empty):
    (host,) = make_hosts(1)
    host.start(guest(PASSED_THROUGH.sub("", EXAMPLE).replace("<devices>", "<devices>" + PLAIN_DISK)))
    before = nodes_of(host)
    empty.collie("vdi", "resize", "web", 2 * MIB)
    assert "Cannot grow NBD nodes" in host.virsh("blockresize", "web", "vda", "2M", code=1).stderr

    server = {"type": "unix", "path": f"{SOCKET_FOLDER}/nbd.sock"}
    host.monitor("blockdev-add", {"driver": "nbd", "node-name": "left", "server": server, "export": "@1"})
    blockresize("-c", host.uri, "web")
    assert nodes_of(host) == before
    assert re.search(rf"Capacity: +{2 * MIB}\n", host.virsh("domblkinfo", "web", "vda").text)
    host.guest_io(f"write -P 5 {MIB} 4k", device="virtio-disk0")
    assert block_at(empty, MIB) == {5}


def test_blockresize_says_what_is_wrong(make_hosts):
    (host,) = make_hosts(1)
    assert "Usage:" in blockresize(code=64).stderr
    assert "failed to get domain 'a; b'" in blockresize("-c", host.uri, "a; b", code=1).stderr
    host.start(guest().replace("export=@1", "export=web"))
    assert "no writable raw disk with an export @ID" in blockresize("-c", host.uri, "web", code=1).stderr


def test_a_locked_guest_migrates_live_between_two_sheep(make_hosts, empty):
    source, target = make_hosts(2)
    first, second = empty.nodes
    first.collie("vdi", "lock", "web")
    source.start(guest())
    empty.collie("vdi", "resize", "web", 2 * MIB)
    blockresize("-c", source.uri, "web")
    source.guest_io("write -P 1 8k 4k")

    second.collie("vdi", "lock", "web", "--shared")
    source.virsh("migrate", "--live", "--persistent", "web", target.uri,
                 "--migrateuri", f"unix://{target.folder}/migration")
    first.collie("vdi", "unlock", "web")

    assert target.virsh("domstate", "web").text.strip() == "running"
    assert source.virsh("list", "--name").text.strip() == ""
    target.guest_io(f"write -P 2 {MIB} 4k")
    assert (block_at(empty, 8 * KIB), block_at(empty, MIB)) == ({1}, {2})
    status = empty.json("vdi", "status", "web")
    assert [entry["node"] for entry in status["locks"] + status["clients"]] == [second.address] * 2
