"""Named clients, and a new key for the cluster."""

import os
import shutil
import struct
import threading
import uuid

import nbd
import pytest

import raw_callers
from guests import Qemu, connect, error_of
from harness import COLLIE, KIB, MIB, accepts_connections, run, wait_until


@pytest.fixture
def keyed(empty, tmp_path, monkeypatch):
    """Three sheep with a key, each in a file of its own, and without --nbd-psk."""
    monkeypatch.setenv("SHEEPFOLD_KEY_FILE", str(tmp_path / "key"))
    run(COLLIE, "cluster", "keygen", tmp_path / "key")
    for number in range(3):
        empty.add_node().options += ["--key-file", shutil.copy(tmp_path / "key", tmp_path / f"key{number}")]
    empty.start_formatted()
    for name in ("web-1", "db"):
        empty.collie("vdi", "create", name, MIB)
    return empty


def add_client(cluster, name, *options):
    (cluster.folder / name).mkdir()
    cluster.collie("client", "add", name, cluster.folder / name / "keys.psk", *options)
    return cluster.folder / name / "keys.psk"


def uri(node, psk, export):
    return f"nbds://{psk.parent.name}@127.0.0.1:{node.nbd_port}/{export}?tls-psk-file={psk}"


def qemu(node, psk, export, **options):
    credentials = f"tls-creds-psk,id=tls,endpoint=client,dir={psk.parent},username={psk.parent.name}"
    return Qemu(node, export, "--object", credentials, tls=True, **options)


def test_a_new_key_works_at_once_on_every_node_for_its_vdis_alone(keyed):
    assert not accepts_connections(keyed.nodes[2].nbd_port)
    web = add_client(keyed, "web", "--vdi", "web-*", "--vdi", "db@public")
    for byte, node in enumerate(reversed(keyed.nodes)):
        with qemu(node, web, "web-1") as guest:
            assert guest.write(byte) == ""
    node = keyed.nodes[1]
    for tag in ("public", "private"):
        node.collie("vdi", "snapshot", "db", "-s", tag)
    db = node.json("vdi", "status", "db")["id"]
    for export in ("db", "db@private", f"@{db}", f"@{db}@private", "missing"):
        with pytest.raises(nbd.Error, match="policy"):
            connect(uri(node, web, export))
        assert "do not cover" in node.collie("--key-file", web, "vdi", "read", export, code=1).stderr
    listed = run("nbdinfo", "--list", "--json", uri(node, web, "")).json["exports"]
    assert [export["export-name"] for export in listed] == ["db@public", "web-1"]
    assert not [context for export in listed for context in export["contexts"] if "private" in context]
    assert [vdi["name"] for vdi in node.json("--key-file", web, "vdi", "list")["vdis"]] == ["db", "web-1"]
    node.collie("vdi", "read", "db")
    assert [vdi["name"] for vdi in node.json("--key-file", web, "vdi", "stat")["vdis"]] == ["web-1"]
    assert node.json("client", "list")["clients"][0]["vdis"] == ["web-*", "db@public"]
    assert web.read_text().partition(":")[2].strip() not in node.collie("--json", "client", "list").text


RIGHTS = {"reader": ["--read-only"], "plain": [], "tenant": ["--admin", "--vdi", "web-*"],
          "watcher": ["--admin", "--read-only"], "boss": ["--admin"]}
ALLOWED = {
    "vdi read web-1": "reader plain tenant watcher boss",
    "vdi write web-1": "plain tenant boss",
    "vdi write db": "plain boss",
    "vdi snapshot web-1": "tenant boss",
    "vdi snapshot web-1 db": "boss",
    "vdi backup web-1@1": "reader plain tenant watcher boss",
    "vdi clone web-1@1 web-{}": "tenant boss",
    "vdi clone web-1@1 db-{}": "boss",
    "vdi lock web-1 --shared": "tenant boss",
    "vdi unlock web-1 -f": "tenant boss",
    "vdi limit db --iops 0": "boss",
    "cluster health": "watcher boss",
    "cluster log": "watcher boss",
    "cluster set leave-grace 60": "boss",
    "client add {0}2 {1}/{0}2": "boss",
    "cluster rekey {1}/next": "",
}


def test_each_client_may_do_what_its_rights_say_and_no_more(keyed):
    keys = {name: add_client(keyed, name, *options) for name, options in RIGHTS.items()}
    for command, allowed in ALLOWED.items():
        for name, key in keys.items():
            output = keyed.nodes[1].collie("--key-file", key, *command.format(name, keyed.folder).split(),
                                           stdin=b"x", code=0 if name in allowed.split() else 1)
            assert output.returncode == 0 or f'the client "{name}"' in output.stderr
    assert not (keyed.folder / "next").exists()
    assert keyed.json("cluster", "log")["entries"][-1]["who"].endswith(" as boss")
    reader = connect(uri(keyed.nodes[0], keys["reader"], "db"))
    assert reader.is_read_only() and error_of(lambda: reader.pwrite(b"y", 0)) == "EPERM"
    assert reader.pread(1, 0) == b"x"


def test_a_lock_for_a_client_holds_through_every_node(keyed):
    first, second, _ = keyed.nodes
    one, two = add_client(keyed, "one"), add_client(keyed, "two")
    first.collie("vdi", "lock", "db", "--client", "nobody", code=5)
    first.collie("--key-file", one, "vdi", "lock", "db")
    for node in (first, second):
        assert error_of(lambda: connect(uri(node, one, "db")).pwrite(b"1", 0)) == ""
        assert error_of(lambda: connect(uri(node, two, "db")).pwrite(b"2", 0)) == "EPERM"
    first.collie("--key-file", two, "vdi", "lock", "db", code=3)
    first.collie("--key-file", two, "vdi", "unlock", "db", "--client", "one", code=1)
    assert second.json("vdi", "lock", "db", "--client", "two", "-f")["locks"] == [{"client": "two"}]


def test_removal_cuts_off_its_connections_and_no_others(keyed):
    first, second, _ = keyed.nodes
    gone, stays = add_client(keyed, "gone"), add_client(keyed, "stays")
    with qemu(second, gone, "db") as cut, qemu(second, stays, "web-1") as other:
        assert cut.write(1) == ""
        assert [client["client"] for client in first.json("vdi", "status", "db")["clients"]] == ["gone"]
        first.collie("client", "remove", "gone")
        assert "Input/output error" in cut.write(2) and other.write(3) == ""
        wait_until(lambda: first.json("vdi", "status", "db")["clients"] == [], "its connection to end")
    assert first.collie("vdi", "read", "db", 0, 1).stdout == b"\1"
    keyed.collie("client", "add", "gone", keyed.folder / "another")
    second.collie("--key-file", gone, "vdi", "list", code=64)
    keyed.collie("client", "add", "gone", keyed.folder / "unused", code=3)
    assert not (keyed.folder / "unused").exists()


def test_a_removed_client_stays_out_of_a_sheep_that_restarts_alone(keyed):
    gone = add_client(keyed, "gone", "--admin")
    keyed.collie("client", "remove", "gone")
    for node in keyed.nodes:
        node.stop()
    keyed.nodes[1].start()
    keyed.nodes[1].collie("--key-file", gone, "cluster", "info", code=64)


def test_a_tenant_renames_snapshots_within_its_patterns(keyed):
    tenant = add_client(keyed, "tenant", "--admin", "--vdi", "web-*", "--vdi", "db@public")
    for snapshot in ("web-1@a", "db@public"):
        keyed.collie("vdi", "snapshot", snapshot)
    keyed.collie("--key-file", tenant, "vdi", "rename", "web-1@a", "b")
    keyed.collie("--key-file", tenant, "vdi", "rename", "db@public", "web-2", code=1)
    keyed.collie("client", "add", "by-id", keyed.folder / "by-id", "--vdi", "@1", code=64)


def test_a_clients_key_does_not_make_a_sheep(keyed):
    node = keyed.nodes[0]
    name, key = add_client(keyed, "boss", "--admin").read_text().strip().split(":")
    wanted = uuid.UUID(node.json("node", "list")["nodes"][0]["uuid"]).bytes
    with raw_callers.dial_with_key(node, name, key, wanted) as as_peer:
        assert len(as_peer.read()) == 28
    wait_until(lambda: "poses as a sheep" in node.log_tail(), "the refusal")
    with raw_callers.dial_with_key(node, name, key, bytes(16), raw_callers.frame(0x100)
                                   + raw_callers.frame(0x202)) as said:
        said.read(28)
        for _ in range(2):
            status, head = struct.unpack(">2xB9xI8x", said.read(24))
            assert status == 10 and b"the cluster's key" in said.read(head)


def test_there_are_no_clients_without_a_key(single, tmp_path):
    assert "--key-file" in single.collie("client", "add", "web", tmp_path / "web", code=1).stderr
    assert not (tmp_path / "web").exists()


def test_the_key_is_replaced_under_load(keyed, tmp_path, monkeypatch):
    first, second, third = keyed.nodes
    psk = add_client(keyed, "vm")
    errors, done, written = [], threading.Event(), [0]

    def write_on():
        with qemu(second, psk, "db") as guest:
            while not done.is_set():
                errors.append(guest.write((written[0] + 1) % 256))
                written[0] += 1

    def await_writes():
        before = written[0]
        wait_until(lambda: written[0] > before + 10, "the guest to write")

    load = threading.Thread(target=write_on)
    load.start()
    try:
        for name in ("second", "third"):
            await_writes()
            first.collie("cluster", "rekey", tmp_path / name)
            for node in keyed.nodes:
                assert "different keys" in node.collie("cluster", "info", code=1).stderr
            monkeypatch.setenv("SHEEPFOLD_KEY_FILE", str(tmp_path / name))
            keyed.settle()
        first.collie("cluster", "rekey", tmp_path / "key", code=64)
        first.collie("cluster", "rekey", tmp_path / "third", code=3)

        # Its file still has the first key.
        first.stop()
        first.start()
        keyed.settle()
        assert "belongs in that file" in first.log_tail()
        third.stop()
        first.await_members([first, second])
        assert third.address in first.collie("cluster", "rekey", tmp_path / "last", code=1).stderr
        assert third.address in first.collie("cluster", "rekey", tmp_path / "last", "-f").stderr
        monkeypatch.setenv("SHEEPFOLD_KEY_FILE", str(tmp_path / "last"))
        shutil.copy(tmp_path / "last", tmp_path / "key2")
        third.start()
        keyed.settle()
        await_writes()
    finally:
        done.set()
        load.join()
    assert not any(errors)
    keyed.assert_serves("db", bytes([written[0] % 256]) * 4 * KIB + bytes(MIB - 4 * KIB))
    assert os.stat(tmp_path / "last").st_mode & 0o077 == 0
