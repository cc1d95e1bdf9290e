"""What is installed does the main job with no help from the checkout."""

import configparser
import os
import shlex
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

import harness
from harness import BUILD, MIB, PATIENCE_SECONDS, ROOT, assert_same_bytes, run
from package_hosts import PackageHost, release_package
from proxmox_hosts import STAND_INS


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    """Sheepfold's own, and the plugin's."""
    folder = tmp_path_factory.mktemp("out") / "new folder"
    return run(ROOT / "scripts" / "package", "--no-build", folder).text.splitlines()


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
    unit = configparser.ConfigParser(interpolation=None, strict=False)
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


def test_the_package(packages, empty, use_programs, tmp_path):
    package = packages[0]
    root = tmp_path / "root"
    run("dpkg-deb", "--raw-extract", package, root)
    assert "librocksdb" in run("dpkg-deb", "--field", package, "Depends").text
    assert "/etc/sheepfold/disk0.conf\n" in (root / "DEBIAN/conffiles").read_text()
    for path in ("man/man8/sheep.8.gz", "man/man8/collie.8.gz", "bash-completion/completions/collie"):
        assert (root / "usr/share" / path).is_file()
    use_programs(root / "usr")
    store_an_image_through_a_crash(empty, root / "usr")
    start_as_systemd_would(root, empty)


@pytest.mark.skipif(not shutil.which("lintian"), reason="NOT TESTED: there is no lintian")
def test_lintian_finds_no_error(packages):
    run("lintian", "--fail-on", "error", *packages)


def test_the_perl_of_the_packages_finds_its_modules(packages, tmp_path):
    modules = tmp_path / "usr/share/perl5"
    run("dpkg-deb", "--extract", packages[0], tmp_path)
    assert "Usage:" in run(tmp_path / "usr/bin/sheepfold-blockresize", "--help").text
    assert not (modules / "PVE").exists()
    run("dpkg-deb", "--extract", packages[1], tmp_path)
    run("perl", f"-I{modules}", f"-I{STAND_INS}", "-MProxmoxStandIn", "-c",
        modules / "PVE/Storage/Custom/SheepfoldPlugin.pm")


@pytest.fixture
def host(tmp_path):
    if reason := PackageHost.why_unavailable():
        pytest.skip(f"NOT TESTED: installing the package, which needs root and mount namespaces ({reason})")
    return PackageHost(tmp_path / "host")


def test_an_upgrade_asks_nothing_and_a_purge_keeps_the_data(packages, host, empty, tmp_path):
    if not (release := release_package(tmp_path / "release")):
        pytest.skip("NOT TESTED: the upgrade, since git lacks the release's commit")
    node = empty.add_node(store=Path("/var/lib/sheepfold/disk0"))
    config = f"port = {node.port}\ndisk-space = 1G\ncluster = local:/var/lib/sheepfold/disk0/group\n"
    data = os.urandom(MIB)

    def with_a_sheep(script, stdin=b""):
        return host.shell(f"""
            setpriv --reuid=sheepfold --regid=sheepfold --init-groups \\
                sheep --config /etc/sheepfold/disk0.conf {node.store}
            collie() {{ command collie -p {node.port} --timeout {PATIENCE_SECONDS} "$@"; }}
            {script}
            collie cluster shutdown >&2""", stdin=stdin).stdout

    host.dpkg("--install", release)
    host.shell(f"""
        cat >> /etc/sheepfold/disk0.conf
        collie cluster keygen /etc/sheepfold/cluster.key
        install -d -o sheepfold -g sheepfold {node.store}
        systemctl --root=/ enable sheep@disk0""", stdin=config.encode())
    with_a_sheep("collie cluster format -c 1; collie vdi create a 1M; collie vdi write a", stdin=data)

    host.dpkg("--install", *packages)
    assert host.shell("sheep --version").text == run(harness.SHEEP, "--version").text
    host.shell("systemctl --root=/ is-enabled sheep@disk0")
    read = "collie cluster wait >&2; collie cluster upgrade >&2; collie vdi read a"
    assert_same_bytes(with_a_sheep(read), data, "the VDI after the upgrade")

    kept = "id sheepfold; find /var/lib/sheepfold /etc/sheepfold/*.key -printf '%p %u %m %s %C@\\n' | sort"
    before = host.shell(kept).text
    host.dpkg("--purge", "sheepfold-proxmox", "sheepfold")
    assert host.shell(kept).text == before
    assert host.shell("find /etc/systemd /usr/bin /usr/share/perl5 -iname 'sheep*'").text == ""

    host.dpkg("--install", packages[0])
    host.shell("cat >> /etc/sheepfold/disk0.conf", stdin=config.encode())
    assert_same_bytes(with_a_sheep(read), data, "the VDI after a purge")


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="NOT TESTED: there is no systemd")
def test_systemd_puts_the_sheep_before_its_users_and_gives_up_in_the_end(tmp_path):
    shutil.copy(ROOT / "packaging/sheep@.service", tmp_path)
    (tmp_path / "sheep@.service.d").mkdir()
    (tmp_path / "sheep@.service.d/test.conf").write_text("[Service]\nExecStart=\nExecStart=true\n")
    env = {"SYSTEMD_UNIT_PATH": f"{tmp_path}:", "SYSTEMD_LOG_LEVEL": "debug"}
    loaded = run("systemd-analyze", "verify", "--man=no", "sheep@disk0.service", env=env)
    assert f"{tmp_path}/sheep@.service:" not in loaded.stderr and "ordering cycle" not in loaded.stderr
    for line in ("Before: libvirtd.service", "Before: libvirt-guests.service", "Before: remote-fs-pre.target",
                 "Wants: remote-fs-pre.target"):
        assert line in loaded.text

    unit = configparser.ConfigParser(interpolation=None, strict=False)
    unit.read(tmp_path / "sheep@.service")

    def microseconds(section, key):
        return int(run("systemd-analyze", "timespan", unit[section][key]).text.splitlines()[1].split()[-1])

    slowest_try = microseconds("Service", "TimeoutStartSec") + microseconds("Service", "RestartSec")
    assert int(unit["Unit"]["StartLimitBurst"]) * slowest_try < microseconds("Unit", "StartLimitIntervalSec")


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
