"""Hosts with a key, and the steps of docs/deploying.md on hosts that install the package."""

import os
import re
import shlex
import shutil

import pytest

from harness import COLLIE, MIB, PATIENCE_SECONDS, ROOT, run, wait_until

KEYS = "/etc/sheepfold"
UNIT = "/usr/lib/systemd/system/sheep@.service"
STORE = "/var/lib/sheepfold/disk0"
AS_THE_UNIT = ["setpriv", "--reuid=sheepfold", "--regid=sheepfold", "--init-groups", "--no-new-privs"]


def test_only_hosts_with_the_key_form_the_cluster(hosted_cluster, tmp_path, monkeypatch):
    cluster = hosted_cluster(3)
    first, second, stranger = cluster.nodes
    for node, key in zip(cluster.nodes, ("ours", "ours", "theirs")):
        if not (tmp_path / key).exists():
            run(COLLIE, "cluster", "keygen", tmp_path / key)
        node.options.remove("--insecure")
        node.options += ["--key-file", tmp_path / key]
    monkeypatch.setenv("SHEEPFOLD_KEY_FILE", str(tmp_path / "ours"))
    for node in (stranger, first, second):
        node.start()
    wait_until(lambda: "it has another key" in first.log_tail(), "the stranger to be noticed")
    first.await_members([first, second])
    first.collie("cluster", "format", "-c", 2)
    stranger.stop()
    cluster.assert_serves("disk", cluster.create_random("disk", MIB))


def install(host, package, folder):
    """Into overlays, which only this host sees."""
    for name in ("etc", "usr", "var"):
        upper, work = folder / name, folder / f"{name}.work"
        upper.mkdir(parents=True)
        work.mkdir()
        layers = f"lowerdir=/{name},upperdir={upper},workdir={work}"
        host.run("mount", "-t", "overlay", "-o", layers, "overlay", f"/{name}")
    host.run("dpkg", "--install", package)
    host.run("systemd-analyze", "verify", "sheep@disk0.service")
    (folder / "disk").mkdir()
    host.run("mount", "--mkdir", "--bind", folder / "disk", STORE)
    host.run("chown", "sheepfold:", STORE)


@pytest.mark.skipif(not os.environ.get("SHEEPFOLD_SLOW_TESTS"), reason="slow: set SHEEPFOLD_SLOW_TESTS=1")
def test_the_deployment_page_works_from_the_package(make_hosts, tmp_path):
    page = (ROOT / "docs/deploying.md").read_text()
    keygen, config, formatting = re.findall(r"^   ```\w+\n(.*?)^   ```", page, re.S | re.M)
    package = run(ROOT / "scripts/package", tmp_path).text.strip()
    hosts = list(make_hosts(3))

    def shell(host, script):
        script = script.replace("192.0.2.1", host.address)
        return host.run("bash", "-ec", script, timeout=PATIENCE_SECONDS).stdout

    for host in hosts:
        install(host, package, tmp_path / str(host))
    shell(hosts[0], keygen + f"tar -cf {tmp_path}/keys.tar {KEYS}/cluster.key {KEYS}/keys.psk")
    # Corosync looks for this folder beside its configuration, which the hosts keep elsewhere.
    shutil.copytree(tmp_path / "host1/etc/corosync/uidgid.d", hosts[0].log.parent / "uidgid.d")
    for host in hosts:
        shell(host, f"tar -C / -xf {tmp_path}/keys.tar; echo {shlex.quote(config)} >> {KEYS}/disk0.conf")
        host.restart_corosync()
        command = shell(host, f"sed -n 's/%i/disk0/g; s/^ExecStart=//p' {UNIT}")
        host.spawn(*AS_THE_UNIT, *command.split())

    collie = f"collie -a 192.0.2.1 --key-file {KEYS}/cluster.key"
    wait_until(lambda: shell(hosts[0], f"{collie} node list -r || true").count("\n") == 3, "three nodes")
    assert "with TLS" in shell(hosts[0], formatting)
    data = os.urandom(MIB).hex()
    (tmp_path / "image").write_text(data)
    uri = f"nbds://qemu@{hosts[1].address}/disk?tls-psk-file={KEYS}/keys.psk"
    hosts[0].run("nbdcopy", tmp_path / "image", uri)
    hosts[1].kill()
    assert shell(hosts[2], f"{collie} vdi read disk 0 {len(data)}") == data
