"""The metrics as Prometheus reads them, and the status page as a browser shows it."""

import contextlib
import html
import http.client
import json
import os
import re
import socket
from concurrent.futures import ThreadPoolExecutor

import nbd
import pytest

from harness import KIB, MIB, PATIENCE_SECONDS, ROOT, run, wait_until

HOSTILE_NAMES = ["<script>document.title='x'<", "<img src=x onerror=alert(1)>", "\"'><h1>big",
                 "&lt;b&gt; &amp", "<!--", "{} {0} %s", "two  spaces", "\u202eright to left",
                 "羊" * 20, "w" * 255]


def start(cluster, count, copies=None):
    for _ in range(count):
        node = cluster.add_node()
        node.http_port = cluster.ports.take()
        node.options += ["--http", node.http_port]
    if copies:
        cluster.start_formatted(count, copies)
    else:
        cluster.start_blank(count)
    return cluster.nodes[0]


def request(node, path, method="GET", **options):
    caller = http.client.HTTPConnection("127.0.0.1", node.http_port, PATIENCE_SECONDS)
    with contextlib.closing(caller):
        caller.request(method, path, **options)
        response = caller.getresponse()
        return response.status, response.read()


def metrics(node):
    lines = request(node, "/metrics")[1].decode().splitlines()
    samples = (line.removeprefix("sheepfold_").rsplit(" ", 1) for line in lines if not line.startswith("#"))
    return {name: float(value) for name, value in samples}


def await_health(node, health):
    wait_until(lambda: metrics(node)[f'cluster_status{{status="{health}"}}'] == 1, f"the status {health}")


def browse(node, folder):
    """The document that Chromium built. Set SHEEPFOLD_SCREENSHOTS to a folder to see it too."""
    options = ["--headless", "--no-sandbox", "--disable-gpu", f"--user-data-dir={folder}",
               "--no-proxy-server", "--disable-background-networking", "--disable-component-update",
               "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--window-size=1150,1250"]
    if shots := os.environ.get("SHEEPFOLD_SCREENSHOTS"):
        options.append(f"--screenshot={shots}/{folder.name}.png")
    return run("chromium", *options, "--dump-dom", f"http://127.0.0.1:{node.http_port}/").text


def rows(page, section):
    body = re.search(f' id="{section}">.*?<tbody>(.*?)</tbody>', page, re.S)[1]
    table = (re.findall(r"<t[dh].*?</t[dh]>", row, re.S) for row in body.split("</tr>")[:-1])
    return [[html.unescape(re.sub("<.*?>", "", cell)).strip() for cell in row] for row in table]


def test_metrics_follow_what_clients_do(empty):
    node = start(empty, 1)
    assert metrics(node)['cluster_status{status="unformatted"}'] == 1
    node.collie("cluster", "format", "-c", 1)
    node.collie("vdi", "create", "disk", MIB)
    client = nbd.NBD()
    client.set_strict_mode(0)
    client.connect_uri(node.uri("disk"))
    for block in range(3):
        client.pwrite(os.urandom(4 * KIB), block * 4 * KIB)
    client.pread(8 * KIB, 0)
    client.trim(64 * KIB, 64 * KIB)
    with pytest.raises(nbd.Error):
        client.pread(1, MIB)
    empty.settle()

    seen = metrics(node)
    for op, count, size in [("write", 3, 12), ("read", 1, 8), ("zero", 1, 64)]:
        assert seen[f'nbd_request_duration_seconds_count{{op="{op}"}}'] == count
        assert seen[f'nbd_request_bytes_total{{op="{op}"}}'] == size * KIB
    took = seen['nbd_request_duration_seconds_sum{op="read"}']
    buckets = {float(name.split('"')[3]): value for name, value in seen.items() if 'bucket{op="read"' in name}
    assert took > 0 and len(buckets) == 21 and all(value == (took <= le) for le, value in buckets.items())
    assert (seen["nbd_errors_total"], seen["nbd_connections"], seen["epoch"]) == (1, 1, 1)
    assert (seen["store_used_bytes"], seen["store_size_bytes"]) == (12 * KIB, 1024 * MIB)


def test_promtool_accepts_the_metrics_the_rules_and_the_dashboard_and_the_manual_names_them(empty, tmp_path):
    text = request(start(empty, 1, copies=1), "/metrics")[1]
    run("promtool", "check", "metrics", stdin=text)
    run("promtool", "check", "rules", ROOT / "examples/alerts.yml")

    def names(text):
        return {re.sub("_(bucket|sum|count)$", "", name) for name in re.findall(r"sheepfold_\w+", text)}
    assert names((ROOT / "docs/monitoring.md").read_text()) == names(text.decode())
    assert names((ROOT / "examples/alerts.yml").read_text()) < names(text.decode())

    panels = json.loads((ROOT / "examples/grafana-dashboard.json").read_text())["panels"]
    queries = [target["expr"].replace("$__rate_interval", "1m") for panel in panels
               for target in panel["targets"]]
    assert queries and names(" ".join(queries)) < names(text.decode())
    rules = [{"record": f"query{number}", "expr": query} for number, query in enumerate(queries)]
    (tmp_path / "queries.yml").write_text(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
    run("promtool", "check", "rules", tmp_path / "queries.yml")


def test_the_page_shows_an_absent_node_and_hostile_names_as_text(empty, tmp_path):
    node = start(empty, 3, copies=3)
    for name in HOSTILE_NAMES:
        node.collie("vdi", "create", name, MIB)
    empty.create_random("disk", 40 * MIB)
    empty.nodes[1].stop()
    await_health(node, "degraded")

    page = browse(node, tmp_path / "degraded")
    first, second, third = (each.address for each in empty.nodes)
    assert f"Cluster status: running (degraded: {second} is absent)" in page
    assert "<title>Sheepfold: degraded</title>" in page
    assert sorted(row[0] for row in rows(page, "vdis")) == sorted([*HOSTILE_NAMES, "disk"])
    assert not re.search("<(script|img|!--)", page) and page.count("<h1") == 1
    assert [row[:3] for row in rows(page, "nodes")][1] == ["1", second, "left"]
    assert "40 MiB of 1 GiB" in rows(page, "nodes")[2][3]
    assert [(row[0], row[1], row[-1]) for row in rows(page, "epochs")] == [
        (first, "M", "M"), (second, "M", "L"), (third, "M", "M")]


def test_the_page_shows_capacity_load_the_top_vdis_and_dead_disks(empty, tmp_path):
    for _ in range(2):
        node = empty.add_node()
        node.http_port = empty.ports.take()
        node.options += ["--http", node.http_port]
    near, far = empty.nodes
    disks = [empty.folder / name for name in ("good", "<dead>")]
    far.options += [word for disk in disks for word in ("--disk", f"{disk},size=512M")]
    empty.start_formatted(count=2, copies=2)
    far.stop()
    disks[1].rename(empty.folder / "unmounted")
    far.start()
    near.await_members(empty.nodes)
    for name, size in (("<b>large", 8 * MIB), ("busy", MIB)):
        empty.create_random(name, size)
    client = nbd.NBD()
    client.connect_uri(far.uri("busy"))
    with ThreadPoolExecutor() as pool:
        browsing = pool.submit(browse, near, tmp_path / "production")
        while not browsing.done():
            client.pwrite(client.pread(4 * KIB, 0), 0)
    page = browsing.result()

    assert re.search(r'id="capacity".*?MiB of 1.5 GiB are in use.*?<b>\d.*?iB</b> more, at -c 2', page, re.S)
    for chart in ("iops", "latency"):
        lines = re.findall(r'points="(.*?)"', re.search(f'<figure id="{chart}">.*?</figure>', page)[0])
        heights = [[float(point.split(",")[1]) for point in line.split()] for line in lines]
        assert [(len(line), min(line) < 100, line[-1]) for line in heights] == [(30, True, 100)] * 2
    assert rows(page, "busiest")[0][0] == "busy"
    assert rows(page, "largest") == [["<b>large", "8 MiB"], ["busy", "1 MiB"]]
    assert [far.address, str(disks[1]), "missing"] in [row[:3] for row in rows(page, "disks")]
    assert re.search("disk-absent.*collie node md lost", page)


def test_series_are_bounded_and_names_stay_text(empty):
    node = start(empty, 1, copies=1)
    names = [f"vm{number}" for number in range(101)] + ['a"b\\c']
    for name in names:
        node.collie("vdi", "create", name, 512)
        node.collie("vdi", "read", name)
    client = nbd.NBD()
    client.set_export_name(names[-1])
    client.connect_tcp("127.0.0.1", str(node.nbd_port))
    for _ in range(3):
        client.pwrite(b"x" * 512, 0)
    run("promtool", "check", "metrics", stdin=request(node, "/metrics")[1])
    seen = metrics(node)
    assert seen[r'vdi_bytes_total{vdi="a\"b\\c",op="write"}'] == 3 * 512
    assert sum(name.startswith("vdi_requests_total") for name in seen) == 200
    assert seen["vdis_without_series"] == 2


def test_an_alert_about_the_cluster_fires_once():
    run("promtool", "test", "rules", ROOT / "tests/cluster/alert_cases.yml")


def test_recovery_and_a_halt_show(empty, tmp_path):
    node = start(empty, 3, copies=3)
    node.collie("vdi", "create", "disk", 32 * MIB)
    node.collie("cluster", "set", "recovery-rate", 64 * KIB)
    late = empty.nodes[1]
    late.stop()
    empty.write_random("disk", 32 * MIB)
    late.start()
    wait_until(lambda: metrics(late)["degraded_objects"] > 0, "the node to find what it lacks")
    recovering = {row[0]: row for row in rows(browse(node, tmp_path / "recovering"), "recovery")}
    assert 0 < int(recovering[late.address][2]) <= 8

    late.stop()
    empty.nodes[2].stop()
    await_health(node, "halted")
    assert metrics(node)["awaited_nodes"] >= 1
    assert b"halted (no quorum" in request(node, "/")[1]


def test_it_is_read_only_and_outlasts_bad_callers(empty):
    node = start(empty, 1, copies=1)
    assert request(node, "/", "POST", body=b"x")[0] == 405
    assert request(node, "/../sheep.log")[0] == 404
    assert request(node, "/", "HEAD") == (200, b"")
    with contextlib.ExitStack() as stack:
        address = ("127.0.0.1", node.http_port)
        callers = [stack.enter_context(socket.create_connection(address, PATIENCE_SECONDS))
                   for _ in range(50)]
        with contextlib.suppress(ConnectionError):
            callers[0].sendall(b"GET / HTTP/1.1\r\n" + b"X: y\r\n" * MIB)
        callers[1].sendall(os.urandom(KIB))
        callers[2].sendall(b"GET / HTTP/1.1\r\nHost: x\r\n\r\n")
        callers[2].close()
        with ThreadPoolExecutor(20) as pool:
            assert set(pool.map(lambda _: request(node, "/")[0], range(100))) == {200}
        assert callers[-1].recv(1) == b""


def test_a_port_in_use_is_refused_before_the_store_is_made(empty):
    node = empty.add_node()
    with socket.create_server(("127.0.0.1", empty.ports.take())) as taken:
        node.options += ["--http", taken.getsockname()[1]]
        output = node.try_start()
    assert output.returncode == 1 and "--http" in output.stderr and not node.store.exists()
