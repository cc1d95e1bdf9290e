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
SOCKETS = "/run/sheepfold/disk0"
AS_THE_UNIT = ["setpriv", "--reuid=sheepfold", "--regid=sheepfold", "--init-groups", "--no-new-privs"]
AS_A_GUEST = ["setpriv", "--reuid=libvirt-qemu", "--regid=libvirt-qemu", "--init-groups"]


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
    host.run("dpkg", "--no-triggers", "--path-include=*", "--install", package)
    host.run("systemd-analyze", "verify", "sheep@disk0.service")
    (folder / "disk").mkdir()
    host.run("mount", "--mkdir", "--bind", folder / "disk", STORE)
    host.run("chown", "sheepfold:", STORE)
    host.run("install", "-d", "-o", "sheepfold", "-g", "sheepfold", "-m", "750", SOCKETS)
    # What libvirt-daemon-system brings.
    host.run("useradd", "--system", "--user-group", "libvirt-qemu", check=False)
    host.run("mkdir", "-p", "/etc/apparmor.d/local/abstractions")


@pytest.mark.skipif(not os.environ.get("SHEEPFOLD_SLOW_TESTS"), reason="slow: set SHEEPFOLD_SLOW_TESTS=1")
def test_the_deployment_page_works_from_the_package(make_hosts, tmp_path):
    page = (ROOT / "docs/deploying.md").read_text()
    steps = re.findall(r"^   ```\w+\n(.*?)^   ```", page, re.S | re.M)
    keygen, config, formatting, access, first_guest = steps
    package = run(ROOT / "scripts/package", "--no-build", tmp_path).text.splitlines()[0]
    hosts = list(make_hosts(3))
    # The hosts share /srv with the real system.
    config = config.replace("/srv/", f"{STORE}-")

    def shell(host, script):
        script = script.replace("192.0.2.1", host.address)
        return host.run("bash", "-ec", script, timeout=PATIENCE_SECONDS).stdout

    for host in hosts:
        install(host, package, tmp_path / str(host))
    shell(hosts[0], keygen + f"tar -cf {tmp_path}/keys.tar {KEYS}/cluster.key")
    # Corosync looks for this folder beside its configuration, which the hosts keep elsewhere.
    shutil.copytree(tmp_path / "host1/etc/corosync/uidgid.d", hosts[0].log.parent / "uidgid.d")
    for host in hosts:
        shell(host, f"tar -C / -xf {tmp_path}/keys.tar; echo {shlex.quote(config)} >> {KEYS}/disk0.conf")
        host.run("install", "-d", "-o", "sheepfold", f"{STORE}-nvme0", f"{STORE}-nvme1")
        host.restart_corosync()
        command = shell(host, f"sed -n 's/%i/disk0/g; s/^ExecStart=//p' {UNIT}")
        host.spawn(*AS_THE_UNIT, *command.split(), umask=0o007)

    collie = f"collie --key-file {KEYS}/cluster.key"
    wait_until(lambda: shell(hosts[0], f"{collie} node list -r || true").count("\n") == 3, "three nodes")
    data = os.urandom(MIB).hex()
    (tmp_path / "image").write_text(data)
    run("qemu-img", "convert", "-O", "qcow2", tmp_path / "image", tmp_path / "debian.qcow2")
    # So that the guest's VDI has another id than the example's.
    formatting += "collie vdi create older 1M\n"
    shell(hosts[1], f"cd {tmp_path}; virsh() {{ :; }}\n{formatting}{access}{first_guest}")
    (disk,) = re.findall(r"value='(driver=nbd,[^']*)'", (tmp_path / "web.xml").read_text())
    assert "20 GiB" in hosts[1].run(*AS_A_GUEST, "qemu-img", "info", "--image-opts", disk).stdout
    hosts[1].kill()
    assert shell(hosts[2], f"{collie} vdi read web 0 {len(data)}") == data
