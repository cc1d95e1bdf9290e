"""The findings, as collie, the metrics and the page show them."""

import os
import re
import shutil
import signal

import pytest

from harness import KIB, MIB, ROOT, SHEEP, run, wait_until
from test_http import browse, metrics, start
from test_upgrade import form, release, restart  # noqa: F401

EXIT_CODES = {"ok": 0, "warning": 1, "error": 2}


def findings(node):
    """By code. The exit code must agree with them."""
    output = node.collie("--json", "cluster", "health", code=None)
    assert output.returncode == EXIT_CODES[output.json["health"]]
    return {finding["code"]: finding for finding in output.json["findings"]}


def await_finding(node, code):
    seen = {}

    def shows():
        seen.update(findings(node))
        return code in seen
    wait_until(shows, f"the finding {code}")
    return seen[code]


def test_each_loss_of_a_node_is_worse_and_wait_does_not_call_a_read_only_cluster_ready(empty):
    node = start(empty, 3)
    assert list(findings(node)) == ["unformatted"]
    node.collie("cluster", "format")
    data = empty.create_random("disk", MIB)
    empty.settle()
    assert re.fullmatch(r"Cluster health: ok\nScrub: .* ago\n", node.collie("cluster", "health").text)
    assert metrics(node)['health{health="ok"}'] == 1

    _, second, third = empty.nodes
    third.stop(signal.SIGTERM)
    empty.settle()
    raw = node.collie("-r", "cluster", "health", code=1).text
    assert raw == f"warning\nwarning degraded {third.address} {third.address} is absent\n"
    assert findings(node)["degraded"]["remedy"] in node.collie("cluster", "health", code=1).text

    second.stop(signal.SIGTERM)
    assert await_finding(node, "read-only")["nodes"] == [second.address, third.address]
    assert "read-only" in node.collie("cluster", "wait", "--timeout", 1, code=2).stderr
    seen = metrics(node)
    assert seen['findings{code="read-only",severity="error"}'] == seen['health{health="error"}'] == 1
    assert seen['own_findings{code="read-only",severity="error"}'] == 0
    empty.assert_serves("disk", data)


def test_the_voters_that_a_quorum_lacks_are_named(cluster):
    node, *others = cluster.nodes
    for other in others:
        other.stop()
    assert others[-1].address in await_finding(node, "no-quorum")["nodes"]


def test_a_released_sheep_gives_what_it_can_and_versions_are_named(empty, release):  # noqa: F811
    old, new, third = form(empty, [release.sheep] * 3)
    assert findings(old) == {}
    restart(empty, new, SHEEP)
    assert findings(new)["mixed-versions"]["nodes"] == [old.address, third.address]

    third.stop(signal.SIGTERM)
    assert await_finding(old, "degraded")["nodes"] == [third.address]
    new.stop(signal.SIGTERM)
    assert await_finding(old, "read-only")["nodes"] == [new.address, third.address]
    assert "read-only" in old.collie("cluster", "wait", "--timeout", 1, code=2).stderr


def test_data_that_moves_to_a_new_node_is_no_cause_for_alarm(empty):
    node = start(empty, 3, copies=3)
    data = empty.create_random("disk", 48 * MIB)
    node.collie("cluster", "set", "recovery-rate", 64 * KIB)
    empty.settle()
    new = empty.add_node()
    new.start()
    moving = f"running (rebalancing: copies are moving to {new.address})"
    wait_until(lambda: node.json("cluster", "info")["description"] == moving, "the data to move")
    assert list(findings(node)) == ["rebalancing"]
    assert metrics(node)['cluster_status{status="running"}'] == 1
    empty.assert_serves("disk", data)


def test_lost_ranges_are_named_and_shown_as_text(empty, tmp_path):
    node = start(empty, 3, copies=1)
    name = "<img src=x> \"a\""
    empty.create_random(name, 64 * MIB)
    gone = empty.nodes[1]
    gone.stop()
    assert await_finding(node, "waiting")["nodes"] == [gone.address]
    node.collie("node", "lost", gone.address)
    empty.settle()

    lost = findings(node)["lost-data"]
    (vdi,) = lost["vdis"]
    assert (vdi["name"], lost["severity"]) == (name, "error")
    first = vdi["ranges"][0]
    node.collie("vdi", "read", name, first["offset"], 1, code=1)
    assert f"at {first['offset']}" in node.collie("cluster", "health", code=2).text
    assert metrics(node)['findings{code="lost-data",severity="error"}'] == 1
    page = browse(node, tmp_path / "lost")
    assert "<title>Sheepfold: lost-data</title>" in page
    assert "&lt;img src=x&gt;" in page and "<img" not in page

    node.collie("vdi", "delete", name)
    empty.settle()
    assert findings(node) == {}


def test_a_member_that_is_stopped_does_not_hold_up_the_answer(cluster):
    cluster.nodes[2].send_signal(signal.SIGSTOP)
    found = findings(cluster.nodes[0])
    # The others may be peering just then.
    found.pop("rebalancing", None)
    named = {address for finding in found.values() for address in finding["nodes"]}
    assert named == {cluster.nodes[2].address}


@pytest.mark.skipif(os.geteuid() != 0, reason="mounting a small file system needs root")
def test_a_store_that_other_files_crowd_out_is_named_everywhere(empty):
    disk = empty.folder / "disk"
    disk.mkdir()
    run("mount", "-t", "tmpfs", "-o", "size=300M", "small", disk)
    empty.disk_space = "256M"
    node = empty.add_node(store=disk / "store")
    try:
        node.http_port = empty.ports.take()
        node.options += ["--http", node.http_port]
        empty.start_formatted(count=1, copies=1)
        node.collie("vdi", "create", "disk", "200M")
        (disk / "other").write_bytes(bytes(shutil.disk_usage(disk).free - 40 * MIB))
        node.collie("vdi", "write", "disk", stdin=os.urandom(150 * MIB), code=4)

        full = await_finding(node, "full")
        assert full["nodes"] == [node.address] and "file system" in full["message"]
        wait_until(lambda: full["message"] in node.json("cluster", "info")["warnings"], "a warning")
        info = node.json("node", "info")
        (row,) = info["nodes"]
        assert info["warnings"] == [full["message"]]
        assert row["room"] < 4 * MIB and row["used"] <= row["usable"] < row["size"]
        assert metrics(node)["store_room_bytes"] < 4 * MIB
    finally:
        node.stop()
        run("umount", "--lazy", disk)


def test_the_manual_and_the_alerts_know_every_finding(empty):
    samples = "\n".join(metrics(start(empty, 1)))
    kinds = dict(re.findall(r'^findings{code="(.*)",severity="(.*)"', samples, re.M))
    manual = (ROOT / "docs/monitoring.md").read_text()
    assert dict(re.findall(r"^\| `([\w-]+)` \| (error|warning|info) \|", manual, re.M)) == kinds
    alerted = "|".join(re.findall(r'code=~?"(.*?)"', (ROOT / "examples/alerts.yml").read_text())).split("|")
    assert set(kinds) - set(alerted) == {"unformatted", "rebalancing", "maintenance"}
    assert set(alerted) < set(kinds)
