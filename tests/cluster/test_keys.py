"""A cluster with a key serves those who hold it, and refuses strangers at every door."""

import os
import re
import shutil
import socket
import stat
import struct
import tempfile
from pathlib import Path

import nbd
import pytest

from harness import (COLLIE, MIB, PATIENCE_SECONDS, SHEEP, Cluster, accepts_connections, assert_same_bytes,
                     run, wait_until)

NO_KEY = {"SHEEPFOLD_KEY_FILE": ""}
LIST, STARTTLS, GO = 3, 5, 7
ACK, INVALID, TLS_REQUIRED = 1, 0x80000003, 0x80000005


def keygen(path, *options):
    path.parent.mkdir(exist_ok=True)
    run(COLLIE, "cluster", "keygen", path, *options)
    return path


def write_private(path, text):
    path.touch(0o600)
    path.write_bytes(text.encode())
    return path


@pytest.fixture
def key(tmp_path, monkeypatch):
    monkeypatch.setenv("SHEEPFOLD_KEY_FILE", str(keygen(tmp_path / "cluster.key")))
    return tmp_path / "cluster.key"


@pytest.fixture
def psk(tmp_path):
    return keygen(tmp_path / "alice" / "keys.psk", "--client", "alice")


@pytest.fixture
def node(empty, key, psk):
    """A cluster of one, with both keys and a VDI."""
    empty.add_node().options += ["--key-file", key, "--nbd-psk", psk]
    empty.start_formatted(count=1, copies=1)
    empty.collie("vdi", "create", "disk", MIB)
    return empty.nodes[0]


def connect_tls(node, psk, name="alice"):
    client = nbd.NBD()
    client.set_uri_allow_local_file(True)
    client.connect_uri(f"nbds://{name}@127.0.0.1:{node.nbd_port}/disk?tls-psk-file={psk}")
    return client


def test_keygen_makes_a_new_private_secret_and_overwrites_nothing(tmp_path):
    first, second = keygen(tmp_path / "a"), keygen(tmp_path / "b")
    secret = first.read_text()
    assert re.fullmatch(r"[0-9a-f]{64}\n", secret) and secret != second.read_text()
    assert stat.S_IMODE(first.stat().st_mode) == 0o600
    assert "exists" in run(COLLIE, "cluster", "keygen", first, code=3).stderr
    assert first.read_text() == secret
    assert "--client" in run(COLLIE, "cluster", "keygen", tmp_path / "c", "--client", "a:b", code=64).stderr


def test_keygen_makes_the_key_that_the_environment_already_names(tmp_path):
    run(COLLIE, "cluster", "keygen", tmp_path / "key", env={"SHEEPFOLD_KEY_FILE": str(tmp_path / "key")})
    assert (tmp_path / "key").exists()


def test_data_goes_through_tls_and_survives_a_lost_node(empty, key, psk, tmp_path):
    for _ in range(3):
        empty.add_node().options += ["--key-file", key, "--nbd-psk", psk]
    empty.start_formatted()
    empty.create_random("disk", 12 * MIB)
    empty.nodes[2].stop()

    data = os.urandom(12 * MIB)
    (tmp_path / "image").write_bytes(data)
    run("qemu-img", "convert", "-n", "-f", "raw", tmp_path / "image",
        "--object", f"tls-creds-psk,id=tls,endpoint=client,dir={psk.parent},username=alice",
        "--target-image-opts",
        f"driver=nbd,host=127.0.0.1,port={empty.nodes[0].nbd_port},export=disk,tls-creds=tls")
    empty.nodes[2].start()
    empty.settle()
    empty.nodes[0].stop()
    empty.assert_serves("disk", data)
    uri = f"nbds://alice@127.0.0.1:{empty.nodes[2].nbd_port}/disk?tls-psk-file={psk}"
    assert_same_bytes(run("nbdcopy", uri, "-").stdout, data, "the copy made over TLS")


def test_collie_needs_the_clusters_key(node, psk, tmp_path):
    def refusal(*options, code=1):
        return run(COLLIE, "-p", node.port, "vdi", "delete", "disk", *options, env=NO_KEY, code=code).stderr

    assert "--key-file" in refusal()
    assert "different keys" in refusal("--key-file", keygen(tmp_path / "other.key"))
    assert "for NBD clients" in refusal("--key-file", psk, code=64)
    bare = write_private(tmp_path / "bare.key", psk.read_text().partition(":")[2])
    assert "different keys" in refusal("--key-file", bare)
    assert len(node.json("vdi", "list")["vdis"]) == 1
    assert "refused a caller" in node.log_tail()


def test_collie_with_a_key_does_not_trust_a_sheep_without(empty, key):
    empty.add_node().start()
    assert "does not speak TLS" in empty.collie("cluster", "info", code=1).stderr


def test_a_key_may_have_capitals_and_dos_line_ends(node, key, tmp_path):
    retyped = write_private(tmp_path / "retyped", " " + key.read_text().upper().replace("\n", "\r\n\r\n"))
    assert "running" in node.collie("cluster", "info", "--key-file", retyped).text


def test_key_files_may_begin_with_a_byte_order_mark(empty, key, psk, tmp_path):
    marked = [write_private(tmp_path / f"marked-{file.name}", "\ufeff" + file.read_text())
              for file in (key, psk)]
    empty.add_node().options += ["--key-file", marked[0], "--nbd-psk", marked[1]]
    empty.start_formatted(count=1, copies=1)
    empty.collie("vdi", "create", "disk", 4096)
    assert connect_tls(empty.nodes[0], psk).get_size() == 4096


def test_nbd_needs_a_clients_key(node, key, psk, tmp_path):
    with pytest.raises(nbd.Error, match="TLS"):
        nbd.NBD().connect_uri(node.uri("disk"))
    strangers = {"alice": keygen(tmp_path / "wrong.psk", "--client", "alice"),
                 "bob": write_private(tmp_path / "renamed.psk", psk.read_text().replace("alice", "bob")),
                 "sheepfold": write_private(tmp_path / "cluster.psk", "sheepfold:" + key.read_text())}
    for name, file in strangers.items():
        with pytest.raises(nbd.Error, match="handshake"):
            connect_tls(node, file, name)
    client = connect_tls(node, psk)
    client.pwrite(b"hello", 4094)
    assert client.get_tls_negotiated() and client.pread(5, 4094) == b"hello"
    client.shutdown()


def test_nbd_tells_nothing_before_tls(node):
    with socket.create_connection(("127.0.0.1", node.nbd_port), PATIENCE_SECONDS) as plain:
        replies = plain.makefile("rb")

        def ask(option, payload=b"", then=b""):
            plain.sendall(struct.pack(">8sII", b"IHAVEOPT", option, len(payload)) + payload + then)
            _, _, kind, length = struct.unpack(">QIII", replies.read(20))
            assert b"disk" not in replies.read(length)
            return kind

        assert replies.read(18).startswith(b"NBDMAGIC")
        plain.sendall(struct.pack(">I", 3))
        assert ask(LIST) == ask(GO, b"\0\0\0\4disk\0\0") == ask(999) == TLS_REQUIRED
        assert ask(STARTTLS, b"x") == INVALID
        # An option that rides behind STARTTLS is taken for a broken handshake, and gets a TLS alert.
        assert ask(STARTTLS, then=struct.pack(">8sII", b"IHAVEOPT", LIST, 0)) == ACK
        rest = replies.read()
        assert rest[0] == 21 and len(rest) == 7


def test_a_key_without_client_keys_turns_nbd_off_but_for_unix_sockets(empty, key):
    node = empty.add_node()
    node.options += ["--key-file", key, "--nbd", node.nbd_port, "--nbd", f"unix:{node.store}/nbd"]
    assert "NBD over TCP is off" in node.try_start().stderr
    node.collie("cluster", "format", "-c", 1)
    node.collie("vdi", "create", "disk", MIB)
    assert not accepts_connections(node.nbd_port)
    assert run("nbdinfo", "--size", f"nbd+unix:///disk?socket={node.store}/nbd").text.strip() == str(MIB)


def test_a_sheep_without_the_key_does_not_join(empty, node, tmp_path):
    assert "--key-file" in empty.add_node().try_start().stderr
    other = keygen(tmp_path / "other.key")
    stranger = empty.add_node()
    stranger.options += ["--key-file", other]
    stranger.start()
    wait_until(lambda: "it has another key" in node.log_tail(), "the member to notice the stranger")
    assert len(stranger.json("node", "list", "--key-file", other)["nodes"]) == 1
    assert node.members() == [node.address]
    # Nor can a stranger keep a member from starting.
    node.stop()
    node.start()
    node.collie("cluster", "wait", "--nodes", 1)


@pytest.mark.parametrize("option, text, cause", [
    ("--key-file", "", "hex digits"),
    ("--key-file", "ab" * 15, "from 32"),
    ("--key-file", "xy" * 32, "hex digits"),
    ("--key-file", "a" * 65, "even number"),
    ("--key-file", "0" * (MIB + 1), "larger than"),
    ("--nbd-psk", "# nobody\n", "holds no key"),
    ("--nbd-psk", "ab" * 32, "no NAME:KEY on line 1"),
    ("--nbd-psk", f"a:{'ab' * 32}\r\n\r\nb:12\r\n", "bad key on line 3"),
    ("--nbd-psk", f"a:{'ab' * 32}\na:{'cd' * 32}\n", "repeats a name on line 2"),
], ids=range(9))
def test_a_bad_key_file_is_refused_with_the_cause(empty, tmp_path, option, text, cause):
    node = empty.add_node()
    node.options += [option, write_private(tmp_path / "bad", text)]
    output = node.try_start()
    assert output.returncode == 64 and cause in output.stderr and "abab" not in output.stderr
    assert not node.store.exists()


def test_keys_that_would_protect_nothing_are_refused(empty, key, tmp_path):
    node = empty.add_node()
    shared = write_private(tmp_path / "shared.psk", "guest:" + key.read_text())
    node.options += ["--key-file", key, "--nbd-psk", shared]
    assert "could administer the cluster" in node.try_start().stderr
    key.chmod(0o644)
    assert "chmod" in node.try_start().stderr


def test_an_ordinary_user_runs_it_all_and_keeps_the_files_private():
    drop_root = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] if os.geteuid() == 0 else []
    with (tempfile.TemporaryDirectory(dir="/var/tmp") as parent, Cluster(Path(parent) / "home") as cluster):
        home = cluster.folder
        os.chmod(parent, 0o755)
        home.chmod(0o777)
        # That user may be unable to reach the build.
        sheep, collie = shutil.copy(SHEEP, parent), shutil.copy(COLLIE, parent)
        node = cluster.add_node()
        node.options += ["--key-file", home / "key"]

        def ask(*words, **options):
            return run(*drop_root, collie, "-p", node.port, *words, **options,
                       env={"SHEEPFOLD_KEY_FILE": str(home / "key")})

        ask("cluster", "keygen", home / "key")
        # The shell swaps the program for its copy.
        started = node.try_start([*drop_root, "sh", "-c", 'umask 0; shift; exec "$0" "$@"', sheep])
        assert started.returncode == 0, started.stderr
        ask("cluster", "format", "-c", 1)
        ask("vdi", "create", "disk", 5)
        ask("vdi", "write", "disk", stdin=b"hello")
        assert ask("vdi", "read", "disk").stdout == b"hello"
        files = {path: path.stat() for path in home.rglob("*") if path.name != "sheep.pid"}
        assert node.store / "data" in files and any(path.parent.name == "group" for path in files)
        assert [path for path, status in files.items() if status.st_mode & 0o077 or status.st_uid == 0] == []
