"""What is installed does the main job with no help from the checkout."""

import configparser
import os
import shlex
import signal
import socket
import subprocess

import pytest

import harness
from harness import BUILD, MIB, PATIENCE_SECONDS, ROOT, assert_same_bytes, run


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    return run(ROOT / "scripts" / "package", tmp_path_factory.mktemp("out") / "new folder").text.strip()


@pytest.fixture
def use_programs(monkeypatch, tmp_path):
    def use(prefix):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(harness, "SHEEP", prefix / "bin" / "sheep")
        monkeypatch.setattr(harness, "COLLIE", prefix / "bin" / "collie")
    return use


def store_an_image_through_a_crash(cluster, prefix):
    cluster.start_formatted()
    assert os.readlink(f"/proc/{cluster.nodes[0].pid}/exe") == str(prefix / "bin" / "sheep")
    data = os.urandom(5 * MIB)
    cluster.collie("vdi", "create", "disk", len(data))
    run("nbdcopy", "-", cluster.nodes[0].uri("disk"), stdin=data)
    for node in cluster.nodes:
        node.stop()
    for node in reversed(cluster.nodes):
        node.start()
    cluster.settle()
    assert_same_bytes(run("nbdcopy", cluster.nodes[1].uri("disk"), "-").stdout, data, "the image")


def start_as_systemd_would(root, cluster):
    """Runs the unit's command on the packaged config file, and waits for the word that it is ready."""
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(root / "usr/lib/systemd/system/sheep@.service")
    assert (unit["Service"]["Type"], unit["Service"]["User"]) == ("notify", "sheepfold")
    program, *words = shlex.split(unit["Service"]["ExecStart"].replace("%i", "disk0"))
    node = cluster.add_node()
    with (root / "etc/sheepfold/disk0.conf").open("a") as config:
        config.write(f"port = {node.port}\ncluster = {cluster.group}-unit\ndisk-space = 1G\n")

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0sheepfold-test-{node.port}")
        manager.settimeout(PATIENCE_SECONDS)
        command = [f"{root}{word}" if word[0] == "/" else word for word in (f"/usr/bin/{program}", *words)]
        with subprocess.Popen(command, env={"NOTIFY_SOCKET": f"@sheepfold-test-{node.port}"}) as sheep:
            try:
                assert manager.recv(100) == b"READY=1"
                node.collie("cluster", "format", "-c", 1)
                sheep.send_signal(signal.SIGTERM)
                assert manager.recv(100) == b"STOPPING=1"
                assert sheep.wait(PATIENCE_SECONDS) == 0
            finally:
                sheep.kill()


def test_the_package(package, empty, use_programs, tmp_path):
    root = tmp_path / "root"
    run("dpkg-deb", "--raw-extract", package, root)
    assert "librocksdb" in run("dpkg-deb", "--field", package, "Depends").text
    assert "/etc/sheepfold/disk0.conf\n" in (root / "DEBIAN/conffiles").read_text()
    for path in ("man/man8/sheep.8.gz", "man/man8/collie.8.gz", "bash-completion/completions/collie"):
        assert (root / "usr/share" / path).is_file()
    use_programs(root / "usr")
    store_an_image_through_a_crash(empty, root / "usr")
    start_as_systemd_would(root, empty)


def test_meson_install(empty, use_programs, tmp_path):
    run("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", tmp_path / "root")
    (sheep,) = (tmp_path / "root").glob("**/bin/sheep")
    use_programs(sheep.parents[1])
    store_an_image_through_a_crash(empty, sheep.parents[1])


@pytest.mark.skipif(not os.environ.get("SHEEPFOLD_SLOW_TESTS"), reason="slow: set SHEEPFOLD_SLOW_TESTS=1")
def test_a_build_from_a_clone(empty, use_programs, tmp_path):
    clone, prefix = tmp_path / "clone", tmp_path / "prefix"
    run("git", "clone", ROOT.as_uri(), clone)
    cache = {"CCACHE_BASEDIR": str(clone), "CCACHE_NOHASHDIR": "1"}
    # With the options of a development build, it shares that build's compiler cache.
    run("meson", "setup", clone / "build", clone, "--prefix", prefix, "-Dwerror=true", env=cache)
    run("meson", "install", "-C", clone / "build", env=cache, timeout=3600)
    run("rm", "-rf", clone)
    use_programs(prefix)
    store_an_image_through_a_crash(empty, prefix)
