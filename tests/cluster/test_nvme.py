"""NVMe over TCP, as a host of our own sees it."""

import os
import select
import signal
import struct

import pytest

import nvme_host
from harness import COLLIE, KIB, MIB, SHEEP, run, wait_until
from nvme_host import DISCOVERY, HOST, Controller, Queue, Refused, sectors, start_with_nvme

SIZE_CHANGED, ACCESS_CHANGED = 0x040002, 0x0c0302


def create(cluster, name="vm", size=4 * MIB):
    cluster.collie("vdi", "create", name, size)
    return cluster.json("vdi", "status", name)["nqn"]


def status_of(action):
    with pytest.raises(Refused) as refusal:
        action()
    return refusal.value.args[0]


def assert_cut_off(queue):
    with pytest.raises(ConnectionError) as end:
        queue.completion(0)
    return str(end.value)


def discover(controller):
    count = struct.unpack_from("<Q", controller.log(0x70, 16), 8)[0]
    entries = [controller.log(0x70, KIB, KIB * (1 + number)) for number in range(count)]
    return [(entry[256:512].rstrip(b"\0").decode(), entry[512:768].decode().strip(), int(entry[32:64]))
            for entry in entries]


def test_every_node_serves_the_same_disk_under_its_own_controller_id(empty):
    ports = start_with_nvme(empty)
    nqn, other = create(empty), create(empty, "other")
    found = discover(Controller(ports[1], DISCOVERY))
    assert sorted(found) == sorted((name, "127.0.0.1", port) for name in (nqn, other) for port in ports)

    paths = [Controller(port, nqn) for port in ports]
    assert len({path.id for path in paths}) == 3
    assert len({(path.identify(1)[4:64], path.identify(0)) for path in paths}) == 1
    assert Controller(ports[0], other).identify(0)[104:120] != paths[0].identify(0)[104:120]
    data = os.urandom(MIB)
    paths[0].write(512, data)
    paths[1].write(0, b"a" * KIB)
    assert paths[2].read(0, MIB) == b"a" * KIB + data[512:-512]
    wait_until(lambda: [path.log(0x0c, 52)[32] for path in paths] == [2, 2, 1],
               "the owner to be the best path")
    assert {client["protocol"] for client in empty.json("vdi", "status", "vm")["clients"]} == {"nvme"}
    assert status_of(lambda: Controller(ports[0], nqn + "0")) == 0x182


def test_trims_and_zeroing_free_space_and_wrong_commands_are_refused(empty):
    port, = start_with_nvme(empty, count=1)
    host = Controller(port, create(empty))
    host.write(0, b"x" * MIB)
    host.io.call(nvme_host.WRITE_ZEROES, sectors(512, 512 * KIB))
    host.io.call(nvme_host.TRIM, [1, 4], struct.pack("<IIQIIQ", 0, 512, 1024, 0, 504, 1536))
    assert host.read(0, MIB) == b"x" * 512 + bytes(MIB - 4 * KIB - 512) + b"x" * 4 * KIB
    assert empty.settled_bytes() == 8 * KIB
    assert status_of(lambda: host.read(4 * MIB - 512, KIB)) == 0x80
    assert status_of(lambda: host.io.call(nvme_host.READ, [0xffffffff, 0xffffffff, 1], length=KIB)) == 0x80
    assert status_of(lambda: host.read(0, 2 * MIB)) == 0x02
    assert status_of(lambda: host.io.call(nvme_host.WRITE, sectors(0, KIB), b"x" * 512)) == 0x0f
    assert status_of(lambda: host.io.call(0x55)) == 0x01
    assert status_of(lambda: host.io.call(nvme_host.READ, length=512, namespace=2)) == 0x0b


def test_locks_limits_snapshots_and_the_trash_hold(empty):
    ports = start_with_nvme(empty, count=2)
    nqn = create(empty)
    holder, other = (Controller(port, nqn) for port in ports)
    empty.collie("vdi", "lock", "vm")
    empty.collie("vdi", "limit", "vm", "--iops", 20)
    for _ in range(10):
        holder.write(0, b"1" * 512)
    assert empty.json("vdi", "stat", "vm")["vdis"][0]["throttled_percent"] > 0
    assert status_of(lambda: other.write(0, b"2" * 512)) == 0x83
    empty.collie("vdi", "snapshot", "vm@s")
    frozen = Controller(ports[1], empty.json("vdi", "status", "vm@s")["nqn"])
    assert frozen.read(0, 512) == b"1" * 512 and frozen.identify(0)[99] == 1
    assert status_of(lambda: frozen.write(0, b"3" * 512)) == 0x20
    empty.collie("vdi", "unlock", "vm")
    empty.collie("vdi", "delete", "vm", "--trash")
    assert status_of(lambda: holder.read(0, 512)) == 0x0b


def test_a_host_is_told_of_a_new_size(empty):
    ports = start_with_nvme(empty, count=2)
    host = Controller(ports[1], create(empty))
    host.take_events()
    empty.collie("vdi", "resize", "vm", 8 * MIB)
    assert host.next_event() == SIZE_CHANGED
    assert host.log(0x04, 8) == b"\1" + bytes(7) and host.log(0x04, 8) == bytes(8)
    assert struct.unpack_from("<Q", host.identify(0))[0] * 512 == 8 * MIB
    assert host.read(7 * MIB, 512) == bytes(512)


def test_digests_are_checked_and_given(empty):
    port, = start_with_nvme(empty, count=1)
    host = Controller(port, create(empty), digests=True, alignment=64)
    data = os.urandom(32 * KIB)
    host.write(0, data)
    damaged = bytearray(host.io.capsule(nvme_host.WRITE, sectors(0, 512), bytes(512)))
    damaged[100] ^= 1
    assert host.io.completion(host.io.send(damaged)).status == 0x22
    assert host.read(0, len(data)) == data
    damaged = bytearray(host.io.capsule(nvme_host.WRITE_ZEROES, sectors(0, 512)))
    damaged[48] ^= 1
    host.io.send(damaged)
    assert "fault 3" in assert_cut_off(host.io)
    assert empty.collie("vdi", "read", "vm", 0, len(data)).stdout == data


@pytest.mark.parametrize("pdu", [
    struct.pack("<BBBBI", 0x33, 0, 24, 0, 24) + bytes(16),
    struct.pack("<BBBBI", 4, 0, 72, 72, 0xffffffff) + bytes(64),
    struct.pack("<BBBBI", 4, 0, 72, 8, 80) + bytes(72),
    struct.pack("<BBBBI", 4, 0, 72, 72, 8) + bytes(64),
    struct.pack("<BBBBIHHII4x", 6, 4, 24, 24, 28, 1, 0, 0, 4) + bytes(4),
], ids=["type", "huge", "offset", "short", "unasked"])
def test_a_malformed_pdu_ends_only_its_own_connection(empty, pdu):
    port, = start_with_nvme(empty, count=1)
    nqn = create(empty)
    good, bad = Controller(port, nqn), Controller(port, nqn)
    for queue in (bad.io, bad.admin, Queue(port)):
        queue.send(pdu)
        assert "fault" in assert_cut_off(queue)
    good.write(0, b"g" * 512)
    assert good.read(0, 512) == b"g" * 512


def write_answering_events(host, offset, data):
    command = host.begin_write(offset, data)
    while (host.event_request in host.admin.done
           or host.io.socket not in select.select([host.io.socket, host.admin.socket], [], [])[0]):
        assert host.next_event() == ACCESS_CHANGED
    assert host.io.completion(command).status == 0


@pytest.mark.parametrize("second_node", [0, 1], ids=["on the same node", "on another"])
def test_a_write_that_arrives_on_a_path_that_was_given_up_never_lands(empty, second_node):
    ports = start_with_nvme(empty, count=2)
    nqn = create(empty)
    lost, second = Controller(ports[0], nqn), Controller(ports[second_node], nqn)
    for path in (lost, second):
        path.take_events()
        write_answering_events(path, 0, b"1" * 512)
    write_answering_events(second, 0, b"2" * 512)
    # The network delivers at last what the host sent before it failed over.
    lost.begin_write(0, b"1" * 512)
    assert_cut_off(lost.io)
    assert second.read(0, 512) == b"2" * 512


def test_a_write_that_waits_can_be_aborted_and_a_node_that_does_not_serve_lets_go(empty):
    ports = start_with_nvme(empty)
    host = Controller(ports[0], create(empty))
    host.write(0, b"1" * 512)
    for node in empty.nodes[1:]:
        node.send_signal(signal.SIGSTOP)
    wait_until(lambda: empty.json("cluster", "info")["status"] != "running", "the quorum to go")
    victim, bystander = host.begin_write(0, b"2" * 512), host.begin_write(MIB, b"3" * 512)
    host.io.call(0)
    host.admin.call(nvme_host.ABORT, [victim << 16 | 1])
    assert (host.io.completion(victim).status, host.io.completion(bystander).status) == (0x07, 0x21)
    assert_cut_off(host.admin)
    assert_cut_off(host.io)
    for node in empty.nodes[1:]:
        node.send_signal(signal.SIGCONT)
    empty.settle()
    empty.assert_serves("vm", b"1" * 512 + bytes(4 * MIB - 512))


def test_a_silent_host_is_dropped(empty):
    port, = start_with_nvme(empty, count=1)
    host = Controller(port, create(empty), keep_alive_ms=1000)
    assert_cut_off(host.io)
    wait_until(lambda: "keep-alives have stopped" in empty.nodes[0].log_tail(), "the reason")


def test_a_keyed_cluster_serves_only_hosts_that_authenticate_and_only_their_vdis(empty, tmp_path,
                                                                                 monkeypatch):
    monkeypatch.setenv("SHEEPFOLD_KEY_FILE", str(tmp_path / "key"))
    run(COLLIE, "cluster", "keygen", tmp_path / "key")
    ports = start_with_nvme(empty, "--key-file", tmp_path / "key", count=2)
    web, db = create(empty, "web"), create(empty, "db")
    assert status_of(lambda: Controller(ports[1], web)) == 0x184
    added = empty.json("client", "add", "host", tmp_path / "host", "--vdi", "web", "--host-nqn", HOST)
    secrets = added["dhchap_secret"], added["dhchap_ctrl_secret"]
    empty.collie("client", "add", "twin", tmp_path / "twin", "--host-nqn", HOST, code=3)
    empty.collie("client", "add", "odd", tmp_path / "odd", "--host-nqn", "my host", code=64)

    for subsystem in (web, DISCOVERY):
        assert status_of(lambda: Controller(ports[1], subsystem)) == 0x191
        assert status_of(lambda: Controller(ports[1], subsystem, secrets=secrets[::-1])) == 1
    assert status_of(lambda: Controller(ports[1], db, secrets=secrets)) == 0x182
    assert {name for name, _, _ in discover(Controller(ports[1], DISCOVERY, secrets=secrets))} == {web}
    host = Controller(ports[1], web, secrets=secrets)
    intruder = Queue(ports[1])
    intruder.connect(web, HOST, 2, host.id)
    assert status_of(lambda: intruder.call(nvme_host.READ, length=512)) == 0x191
    intruder.close()

    empty.collie("vdi", "lock", "web", "--client", "host")
    host.write(0, b"1" * 512)
    empty.collie("client", "remove", "host")
    assert_cut_off(host.io)


def test_it_stays_on_loopback_without_a_key(tmp_path):
    assert "--key-file" in run(SHEEP, "--check-config", "--nvme", "192.0.2.1:4420", code=64).stderr
    assert "already taken" in run(SHEEP, "--check-config", "--nvme", 7000, code=64).stderr
