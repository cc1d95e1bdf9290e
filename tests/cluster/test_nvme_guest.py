"""NVMe over TCP, with Linux's own driver as the host."""

import signal

import pytest

from harness import COLLIE, MIB, run
from linux_guest import HOST, Ext4Workload, Guest, needs_guest
from nvme_host import start_with_nvme

HOST_NQN = "nqn.2014-08.org.nvmexpress:uuid:6f1d7a52-0c3b-4e8f-9a47-2b5c8d1e0f63"
DEVICE = "/dev/nvme0n1"

pytestmark = needs_guest


@pytest.fixture(scope="module")
def booted(tmp_path_factory):
    with Guest(tmp_path_factory.mktemp("guest"), modules=["hmac", "nvme_tcp"], programs=["nvme"]) as guest:
        guest.run(f"mkdir /etc/nvme; cd /etc/nvme; echo {HOST_NQN} > hostnqn; echo {HOST_NQN[-36:]} > hostid")
        yield guest


@pytest.fixture
def guest(booted):
    yield booted
    booted.run("nvme disconnect-all")
    booted.run("umount /mnt", code=None)
    booted.wait_until("! ls /sys/class/nvme-subsystem/* /sys/class/nvme/*", "the paths to go")


def connect(guest, port, nqn, options="", code=0):
    return guest.run(f"nvme connect -t tcp -a {HOST} -s {port} -n {nqn} --ctrl-loss-tmo -1 "
                     f"--reconnect-delay 1 {options}", code=code)


def await_paths(guest, count):
    guest.wait_until(f"test -b {DEVICE} && test $(cat /sys/class/nvme/*/state | grep -c live) = {count}",
                     f"{count} live paths")


def test_ext4_on_two_paths_rides_out_its_sheep_and_sees_a_resize(empty, guest):
    ports = start_with_nvme(empty)
    first, second, third = empty.nodes
    empty.collie("vdi", "create", "disk", 64 * MIB)
    nqn = empty.json("vdi", "status", "disk")["nqn"]
    assert guest.run(f"nvme discover -t tcp -a {HOST} -s {ports[0]}").text.count(nqn) == 3
    connect(guest, ports[0], nqn, "--hdr-digest --data-digest")
    connect(guest, ports[1], nqn)
    await_paths(guest, 2)
    assert guest.run("ls /dev/nvme*n*").text.split() == [DEVICE]
    workload = Ext4Workload(guest, DEVICE)
    workload.await_progress()

    for node in (first, second):
        node.stop()
        workload.await_progress()
        node.start()
        empty.settle()
        await_paths(guest, 2)

    # The other path has just been away, so this one carries the writes.
    first.freeze()
    third.await_members([second, third])
    workload.await_progress()
    first.send_signal(signal.SIGCONT)
    empty.settle()
    await_paths(guest, 2)
    workload.await_progress()

    empty.collie("vdi", "resize", "disk", 96 * MIB)
    guest.wait_until(f"test $(blockdev --getsize64 {DEVICE}) = {96 * MIB}", "the device to grow")
    workload.finish()

    guest.run(f"yes | head -c {MIB} | dd of={DEVICE} bs=1M seek=95 iflag=fullblock oflag=direct")
    assert third.collie("vdi", "read", "disk", 95 * MIB).stdout == b"y\n" * (MIB // 2)
    guest.run(f"blkdiscard -o {95 * MIB} -l {MIB // 2} {DEVICE}")
    assert third.collie("vdi", "read", "disk", 95 * MIB).stdout == bytes(MIB // 2) + b"y\n" * (MIB // 4)


def test_linux_and_a_keyed_cluster_prove_themselves_to_each_other(empty, guest, tmp_path, monkeypatch):
    monkeypatch.setenv("SHEEPFOLD_KEY_FILE", str(tmp_path / "key"))
    run(COLLIE, "cluster", "keygen", tmp_path / "key")
    port, = start_with_nvme(empty, "--key-file", tmp_path / "key", count=1)
    data = empty.create_random("disk", MIB)
    nqn = empty.json("vdi", "status", "disk")["nqn"]
    added = empty.json("client", "add", "host", tmp_path / "host", "--host-nqn", HOST_NQN)
    own, other = added["dhchap_secret"], added["dhchap_ctrl_secret"]

    for wrong in ("", f"--dhchap-secret {other}", f"--dhchap-secret {own} --dhchap-ctrl-secret {own}"):
        assert connect(guest, port, nqn, wrong, code=None).returncode != 0
    connect(guest, port, nqn, f"--dhchap-secret {own} --dhchap-ctrl-secret {other}")
    await_paths(guest, 1)
    assert guest.run(f"dd if={DEVICE} bs=64k count=1 iflag=direct").stdout == data[:65536]
