"""What is measured. Each makes a write durable before it answers, and has a filled image."""

import contextlib
import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from harness import COLLIE, SHEEP, Cluster, Node, PortBlock, accepts_connections, run, wait_until
from measuring import PREFILL, Server, run_fio

GIB = 1 << 30


def filled(server: Server) -> Server:
    run_fio(server, PREFILL)
    return server


def vdi_server(cluster: Cluster, gateway: Node, vdi: str, size: int = GIB, code: str = "") -> Server:
    cluster.collie("vdi", "create", vdi, size, *(["-c", code] if code else []))
    options = {"ioengine": "nbd", "uri": gateway.uri(vdi), "size": size}
    return filled(Server(vdi, options, [node.pid for node in cluster.live]))


@contextlib.contextmanager
def sheep_cluster(folder: Path, nodes: int = 3, disk_space: str = "16G") -> Iterator[Cluster]:
    with Cluster(folder, disk_space=disk_space) as cluster:
        cluster.start_formatted(count=nodes)
        yield cluster


@contextlib.contextmanager
def sheepfold(folder: Path, name: str = "sheepfold", nodes: int = 3,
              program: Path = SHEEP) -> Iterator[Server]:
    with Cluster(folder / name, disk_space="16G") as cluster:
        for _ in range(nodes):
            cluster.add_node().program = program
        cluster.start_formatted(count=nodes)
        yield vdi_server(cluster, cluster.nodes[0], name)


@contextlib.contextmanager
def sheepfold_on_a_socket(folder: Path, name: str, with_key: bool) -> Iterator[Server]:
    """fio cannot use a key, so it comes in through a Unix socket, and only the sheep use TLS."""
    with Cluster(folder / name, disk_space="16G") as cluster, contextlib.ExitStack() as stack:
        key, socket = cluster.folder / "key", cluster.folder / "nbd"
        for _ in range(3):
            cluster.add_node().options += ["--key-file", key] if with_key else []
        cluster.nodes[0].options += ["--nbd", f"unix:{socket}"]
        if with_key:
            run(COLLIE, "cluster", "keygen", key)
            os.environ["SHEEPFOLD_KEY_FILE"] = str(key)
            stack.callback(os.environ.pop, "SHEEPFOLD_KEY_FILE")
        cluster.start_formatted()
        cluster.collie("vdi", "create", name, GIB)
        stack.close()
        options: dict[str, object] = {"ioengine": "nbd", "uri": f"nbd+unix:///{name}?socket={socket}"}
        yield filled(Server(name, options, [node.pid for node in cluster.nodes]))


@contextlib.contextmanager
def ceph(folder: Path, coded: bool = False) -> Iterator[Server]:
    """Its client is a library, so part of its CPU time is fio's and not counted."""
    script, home = Path(__file__).with_name("ceph-peer"), folder / "ceph"
    os.environ["CEPH_CONF"] = run(script, "up-coded" if coded else "up", home, timeout=600).text.strip()
    try:
        pids = [int(file.read_text()) for file in home.glob("*.pid")]
        options = {"ioengine": "rbd", "pool": "rbd", "rbdname": "bench", "clientname": "admin"}
        yield filled(Server("ceph", {**options, "size": GIB // 2 if coded else GIB}, pids))
    finally:
        run(script, "down", home)


def allocated_image(path: Path) -> Path:
    with path.open("wb") as file:
        os.posix_fallocate(file.fileno(), 0, GIB)
    return path


@contextlib.contextmanager
def storage_daemon(folder: Path) -> Iterator[Server]:
    disk = {"driver": "file", "node-name": "disk", "filename": str(allocated_image(folder / "single.raw")),
            "aio": "io_uring", "cache": {"direct": True}}
    with PortBlock() as ports:
        port = ports.take()
        daemon = subprocess.Popen([
            "qemu-storage-daemon", "--blockdev", json.dumps(disk),
            "--nbd-server", f"addr.type=inet,addr.host=127.0.0.1,addr.port={port}",
            "--export", "type=nbd,id=bench,node-name=disk,name=bench,writable=on,writethrough=on"])
        try:
            wait_until(lambda: daemon.poll() is not None or accepts_connections(port), "qemu-storage-daemon")
            yield filled(Server("qemu", {"ioengine": "nbd", "uri": f"nbd://127.0.0.1:{port}/bench"},
                                [daemon.pid]))
        finally:
            daemon.terminate()
            daemon.wait()


@contextlib.contextmanager
def bare_disk(folder: Path) -> Iterator[Server]:
    image = allocated_image(folder / "bare.raw")
    yield filled(Server("disk", {"ioengine": "io_uring", "filename": image, "sync": "dsync"}))
