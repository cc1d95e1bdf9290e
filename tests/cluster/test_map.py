"""`collie vdi map`, run by a Linux guest on its own kernel."""

import contextlib
import json
import shlex
import signal
import socket
import struct
import threading

import pytest

from harness import COLLIE, KIB, MIB, PATIENCE_SECONDS, ROOT, SHEEP, run, wait_until
from linux_guest import HOST, Ext4Workload, Guest, needs_guest

DEVICE_OPTION = 0x53485044
GO, ACK, INVALID = 7, 1, 2**31 + 3
BLOCK = 4 * KIB


def option(number, payload):
    return b"IHAVEOPT" + struct.pack(">II", number, len(payload)) + payload


class Host:
    """The guest, as a host with collie."""

    def __init__(self, guest):
        self.guest = guest
        self.options = []

    def ask(self, node):
        self.options = ["-a", HOST, "-p", node.port]

    def line(self, *words):
        return shlex.join(map(str, ["collie", *self.options, *words]))

    def collie(self, *words, code=0):
        return self.guest.run(self.line(*words), code=code)

    def map(self, *words):
        return self.collie("--json", "vdi", "map", *words).json

    def mappings(self):
        return self.collie("--json", "vdi", "showmapped").json["mappings"]

    def write(self, device, letter):
        return f"yes {letter} | head -c {BLOCK} | dd of={device} bs={BLOCK} iflag=fullblock oflag=direct"

    def read(self, device):
        return self.guest.run(f"dd if={device} bs={BLOCK} count=1 iflag=direct").stdout

    def await_request(self, device):
        self.guest.wait_until(f"grep -q '[1-9]' /sys/block/{device[5:]}/inflight", "a request in flight")

    def await_end_of(self, pid):
        self.guest.wait_until(f"! test -e /proc/{pid}/fd/0", f"process {pid} to end")


def block_of(letter):
    return f"{letter}\n".encode() * (BLOCK // 2)


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    with Guest(tmp_path_factory.mktemp("guest"), modules=["nbd"], programs=[COLLIE, SHEEP]) as booted:
        yield booted


@pytest.fixture
def host(guest):
    made = Host(guest)
    yield made
    for mapping in made.mappings():
        made.collie("vdi", "unmap", "-f", mapping["device"])
    guest.run("umount /mnt", code=None)


@needs_guest
def test_ext4_rides_out_sheep_and_mapper_and_sees_a_resize(cluster, host, guest):
    gateway, other, _ = cluster.nodes
    host.ask(gateway)
    cluster.collie("vdi", "create", "disk", 64 * MIB)
    device = host.collie("vdi", "map", "disk").text.strip()
    workload = Ext4Workload(guest, "/dev/sheepfold/disk")
    workload.await_progress()

    other.stop()
    workload.await_progress()
    other.start()
    cluster.settle()

    # Frozen first, so that it surely dies with a request in flight.
    gateway.send_signal(signal.SIGSTOP)
    host.await_request(device)
    gateway.stop()
    gateway.start()
    workload.await_progress()
    cluster.settle()

    gateway.send_signal(signal.SIGSTOP)
    host.await_request(device)
    other.await_members(cluster.nodes[1:])
    gateway.send_signal(signal.SIGCONT)
    workload.await_progress()

    (before,) = host.mappings()
    guest.run(f"kill -9 {before['mapper']}")
    host.await_end_of(before["mapper"])
    workload.await_progress()
    assert "has no mapper" in host.collie("vdi", "showmapped").stderr
    after = host.map("disk")
    assert after["device"] == device and after["mapper"] not in (0, before["mapper"])
    assert host.map("disk") == after

    cluster.collie("vdi", "resize", "disk", 96 * MIB)
    guest.wait_until(f"test $(blockdev --getsize64 {device}) = {96 * MIB}", "the device to grow")
    assert "is in use: it is mounted" in host.collie("vdi", "unmap", "disk", code=1).stderr
    workload.finish()

    guest.run(host.write(device, "z") + f" seek={96 * MIB // BLOCK - 1}")
    assert other.collie("vdi", "read", "disk", 96 * MIB - BLOCK).stdout == block_of("z")
    host.collie("vdi", "unmap", device)
    host.await_end_of(after["mapper"])
    assert (host.mappings(), guest.size_of(device)) == ([], 0)
    assert guest.run("find /dev/sheepfold /run/sheepfold-map -mindepth 1").text == ""


class SlowPath(contextlib.AbstractContextManager):
    """A relay that can keep a write back, and drop the client while the sheep sees nothing."""

    def __init__(self, node, fenced):
        self._node = node
        self._fenced = fenced
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._pairs = []
        self.port = self._listener.getsockname()[1]
        self.holding = False
        self.held = b""
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                sheep = socket.create_connection(("127.0.0.1", self._node.nbd_port))
                replies = threading.Thread(target=self._pass_replies, args=(sheep, client), daemon=True)
                self._pairs.append((client, sheep, replies))
                replies.start()
                threading.Thread(target=self._pass_requests, args=(client, sheep), daemon=True).start()

    def _pass_requests(self, client, sheep):
        header = option(DEVICE_OPTION, bytes(8))[:-8]
        with contextlib.suppress(OSError):
            while data := client.recv(MIB):
                if not self._fenced and header in data:
                    data = data[:-8] + struct.pack(">Q", len(self._pairs))
                if self.holding:
                    self.held += data
                else:
                    sheep.sendall(data)

    def _pass_replies(self, sheep, client):
        with contextlib.suppress(OSError):
            while data := sheep.recv(MIB):
                client.sendall(data)

    def drop_client(self):
        self.holding = False
        self._pairs[0][0].shutdown(socket.SHUT_RDWR)

    def deliver_late(self):
        """Returns once the sheep has answered the write, or has closed its connection."""
        _, sheep, replies = self._pairs[0]
        with contextlib.suppress(OSError):
            sheep.sendall(self.held)
        replies.join(PATIENCE_SECONDS)
        assert not replies.is_alive()

    def __exit__(self, *_):
        for end in [self._listener, *(end for pair in self._pairs for end in pair[:2])]:
            with contextlib.suppress(OSError), end:
                end.shutdown(socket.SHUT_RDWR)


@needs_guest
@pytest.mark.parametrize("fenced, survivor", [(True, "b"), (False, "a")], ids=["fenced", "control"])
def test_a_late_write_never_undoes_a_later_one(single, host, guest, fenced, survivor):
    """The control gives each connection another token, and so shows the damage that the fence prevents."""
    host.ask(single.nodes[0])
    single.collie("vdi", "create", "disk", MIB)
    with SlowPath(single.nodes[0], fenced) as path:
        device = host.map("disk", "--nbd", path.port)["device"]
        assert host.read(device) == bytes(BLOCK)
        path.holding = True
        first = guest.start(host.write(device, "a"))
        wait_until(lambda: path.held.endswith(block_of("a")), "the write to be on its way")
        path.drop_client()
        first.wait()
        guest.run(host.write(device, "b"))
        path.deliver_late()
        assert single.collie("vdi", "read", "disk", 0, BLOCK).stdout == block_of(survivor)


@needs_guest
def test_a_device_keeps_to_its_vdi_and_names_stay_text(single, host, guest):
    node = single.nodes[0]
    host.ask(node)
    name, link = "../é $x", r"/dev/sheepfold/\x2e.\x2fé\x20\x24x"
    single.collie("vdi", "create", name, MIB)
    mapped = host.map(name)
    device = mapped["device"]
    assert (mapped["name"], mapped["link"]) == (name, link)
    guest.run(host.write(shlex.quote(link), "a"))

    single.collie("vdi", "snapshot", name, "-s", "v1")
    snapshot = host.map(name, "-s", "v1")
    assert (snapshot["tag"], snapshot["read_only"], snapshot["link"]) == ("v1", True, link + "@v1")
    assert not guest.succeeds(host.write(snapshot["device"], "b"))
    assert host.read(snapshot["device"]) == block_of("a")
    host.collie("vdi", "unmap", name + "@v1")

    single.collie("vdi", "rename", name, "old")
    single.collie("vdi", "create", name, MIB + 1)
    node.stop()
    node.start()
    assert host.read(device) == block_of("a")
    namesake = host.map(name)
    assert (namesake["link"], namesake["size"], len(namesake["warnings"])) == ("", MIB, 2)
    assert "name the device" in host.collie("vdi", "unmap", name, code=1).stderr
    assert host.map("old")["device"] == device
    assert guest.run("ls /dev/sheepfold").text == "old\n"
    host.collie("vdi", "unmap", f"@{namesake['id']}")
    listed = host.collie("-r", "vdi", "showmapped").text
    assert listed.split()[:5] == ["old", "-", str(mapped["id"]), device, str(MIB)]


@needs_guest
def test_refusals(single, host, guest):
    host.ask(single.nodes[0])
    single.collie("vdi", "create", "disk", MIB)
    for words in (["map", "disk"], ["unmap", "disk"], ["showmapped"]):
        line = host.line("vdi", *words)
        assert "only root" in guest.run(f"su nobody -c '/usr/local/bin/{line}'", code=1).stderr
    guest.wait_until("rmmod nbd", "the driver to be unused")
    said = host.collie("vdi", "map", "disk", code=None)
    guest.run("insmod /modules/nbd.ko")
    assert said.returncode == 1 and "no nbd driver" in said.stderr
    host.collie("vdi", "map", "nothing", code=5)
    assert "is not mapped" in host.collie("vdi", "unmap", "disk", code=5).stderr

    device = host.map("disk")["device"]
    assert "unmap it first" in host.collie("vdi", "map", "disk", "--nbd", "unix:/tmp/other", code=3).stderr
    while_open = f"exec 5< {device}; {host.line('vdi', 'unmap', 'disk')}"
    assert "in use by process" in guest.run(while_open, code=1).stderr

    # A forced unmap frees a writer that waits for a sheep which is gone.
    single.nodes[0].send_signal(signal.SIGSTOP)
    writer = guest.start(host.write(device, "a"))
    host.await_request(device)
    single.nodes[0].stop()
    host.collie("vdi", "unmap", "-f", "disk")
    writer.wait(code=1)


@needs_guest
def test_the_sheep_of_another_cluster_is_refused(single, new_cluster, host):
    stranger = new_cluster()
    stranger.start_formatted(count=1, copies=1)
    for each in (single, stranger):
        each.collie("vdi", "create", "disk", MIB)
    host.ask(single.nodes[0])
    said = host.collie("vdi", "map", "disk", "--nbd", stranger.nodes[0].nbd_port, code=1).stderr
    assert "not of the VDI's cluster" in said and host.mappings() == []


@needs_guest
def test_the_unit_maps_through_the_socket_of_a_keyed_sheep(host, guest):
    host.options = ["--key-file", "/tmp/key"]
    guest.run("collie cluster keygen /tmp/key; collie cluster keygen --client qemu /tmp/psk;"
              "mkdir -p /run/sheepfold/disk0")
    guest.run("sheep /tmp/store -s 100M --key-file /tmp/key --nbd-psk /tmp/psk "
              "--nbd 10809 --nbd unix:/run/sheepfold/disk0/nbd.sock")
    guest.wait_until(host.line("cluster", "format", "-c", 1), "the sheep to take a format")
    host.collie("vdi", "create", "vm-1", MIB)
    assert "needs TLS" in host.collie("vdi", "map", "vm-1", "--nbd", 10809, code=1).stderr

    unit = (ROOT / "packaging/sheepfold-map@.service").read_text()
    command = unit.partition("ExecStart=")[2].partition("\n")[0].replace("%i", "vm-1")

    def start_unit():
        job = guest.start(f"COLLIE_OPTIONS='--json --key-file /tmp/key'; exec {command}")
        wait_until(lambda: not job.running or any(each["mapper"] for each in host.mappings()), "the mapper")
        (mapping,) = host.mappings()
        return job, mapping

    job, first = start_unit()
    assert first["nbd"] == "unix:/run/sheepfold/disk0/nbd.sock"
    guest.run(host.write("/dev/sheepfold/vm-1", "a") + f"; kill -9 {first['mapper']}")
    job.wait(code=128 + signal.SIGKILL)

    job, second = start_unit()
    host.collie("vdi", "resize", "vm-1", 2 * MIB)
    assert host.map("vm-1") == {**second, "size": 2 * MIB, "warnings": []}
    assert host.read(first["device"]) == block_of("a")
    guest.run(f"kill {second['mapper']}")
    assert json.loads(job.wait().stdout)["device"] == first["device"]
    assert host.mappings() == []
    guest.run("kill -9 $(cat /tmp/store/sheep.pid)")


@pytest.mark.parametrize("where", ["", "unix:", "unix:/" + "x" * 108, "0", "socket", "127.0.0.1:port"])
def test_a_bad_endpoint_is_a_usage_error(port, where):
    assert "--nbd" in run(COLLIE, "-p", port, "vdi", "map", "disk", "--nbd", where, code=64).stderr


def test_a_token_closes_only_its_own_earlier_connection(single):
    node = single.nodes[0]
    uuid = single.json("cluster", "info")["uuid"]
    identity = bytes.fromhex(uuid.replace("-", "")) + struct.pack(">H", node.port)

    def receive(client, size):
        return client.recv(size, socket.MSG_WAITALL) if size else b""

    def ask(client, number, payload):
        client.sendall(option(number, payload))
        while True:
            kind, length = struct.unpack(">12xII", receive(client, 20))
            answer = receive(client, length)
            if kind == ACK or kind >> 31:
                return kind, answer

    def is_served(client):
        with contextlib.suppress(ConnectionError):
            client.sendall(struct.pack(">IHHQQI", 0x25609513, 0, 3, 0, 0, 0))
            return len(receive(client, 16)) == 16
        return False

    def attach(vdi, token):
        client = stack.enter_context(socket.create_connection(("127.0.0.1", node.nbd_port)))
        receive(client, 18)
        client.sendall(struct.pack(">I", 1))
        assert ask(client, DEVICE_OPTION, b"short")[0] == INVALID
        assert ask(client, DEVICE_OPTION, struct.pack(">Q", token)) == (ACK, identity)
        assert ask(client, GO, struct.pack(">I", len(vdi)) + vdi + bytes(2))[0] == ACK
        assert is_served(client)
        return client

    for name in "ab":
        single.collie("vdi", "create", name, MIB)
    with contextlib.ExitStack() as stack:
        clients = [attach(b"a", 1), attach(b"a", 2), attach(b"b", 1), attach(b"a", 1)]
        assert [is_served(client) for client in clients] == [False, True, True, True]
