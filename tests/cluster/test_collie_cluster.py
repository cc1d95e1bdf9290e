"""collie cluster and collie node."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import COLLIE, MIB, run, wait_until


def addresses(cluster):
    return [node.address for node in cluster.nodes]


def test_before_format_the_nodes_present_are_listed_and_nothing_is_served(empty):
    empty.start_blank()

    assert empty.collie("cluster", "info").text == "Cluster status: waiting for format\n"
    info = empty.json("cluster", "info")
    assert (info["status"], info["epochs"]) == ("unformatted", [])
    assert len(empty.collie("node", "list", "-r").text.splitlines()) == 3
    assert "format" in empty.collie("vdi", "create", "x", "1M", code=2).stderr
    assert "format" in empty.collie("cluster", "wait", "--timeout", 2, code=2).stderr


def test_info_has_one_shape_on_every_node(cluster):
    text = cluster.collie("cluster", "info").text
    members = re.escape(", ".join(addresses(cluster)))

    assert re.fullmatch(r"Cluster status: running\n\nCreation time        Epoch Nodes\n"
                        rf"\d{{4}}-\d\d-\d\d \d\d:\d\d:\d\d      1 \[{members}\]\n", text)
    assert all(node.collie("cluster", "info").text == text for node in cluster.nodes)
    info = cluster.json("cluster", "info")
    assert (info["status"], info["copies"], info["min_copies"]) == ("running", 3, 2)
    assert info["waiting_for"] == info["leave_nodes"] == info["warnings"] == []
    assert [(e["epoch"], e["nodes"], e["leave"]) for e in info["epochs"]] == [(1, addresses(cluster), [])]


def test_common_options_go_anywhere(cluster):
    port = cluster.nodes[1].port
    expected = cluster.collie("cluster", "info", "-r").text

    assert expected.startswith("running\n")
    assert run(COLLIE, "-r", "-p", port, "cluster", "info").text == expected
    assert run(COLLIE, "cluster", f"--port={port}", "info", "-a", "localhost", "--raw").text == expected
    assert run(COLLIE, "Cluster", "INFO", f"-rp{port}").text == expected


@pytest.mark.parametrize("options, answer", [([], b" Yes\r\n"), (["-f"], b"")])
def test_formatting_again_needs_consent(cluster, options, answer):
    cluster.collie("vdi", "create", "precious", "1M")
    for refusal in (b"", b"no\n", b"yesterday\n"):
        assert "-f" in cluster.collie("cluster", "format", stdin=refusal, code=3).stderr
    assert len(cluster.json("vdi", "list")["vdis"]) == 1

    cluster.collie("cluster", "format", *options, stdin=answer)

    cluster.settle()
    assert cluster.json("vdi", "list")["vdis"] == []


def test_format_warns_of_too_few_zones(empty):
    empty.add_node(zone=7)
    empty.add_node(zone=7)
    empty.start_blank(2)

    formatted = empty.json("cluster", "format")

    assert (formatted["nodes"], formatted["zones"], formatted["min_copies"]) == (2, 1, 2)
    assert re.search("writes will wait.* -c.*sheep -z", formatted["warnings"][0])


def test_wait_rides_out_a_node_that_is_not_up_yet(cluster):
    late = cluster.nodes[2]
    late.stop()
    cluster.settle()
    assert "not 3" in cluster.collie("cluster", "wait", "--nodes", 3, "--timeout", 2, code=2).stderr

    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(late.json, "cluster", "wait", "--nodes", 3)
        late.start()
        assert waiting.result()["nodes"] == addresses(cluster)


def test_a_setting_holds_for_the_whole_cluster(cluster):
    first, second, _ = cluster.nodes
    assert first.json("cluster", "get")["settings"] == {
        "recovery-grace": 30, "leave-grace": 600, "unstable-penalty": 10,
        "recovery-rate": 0, "recovery": 1, "scrub-rate": 2 << 20, "scrub-period": 7 * 86400,
        "trash": 0, "trash-time": 7 * 86400, "encode-delay": 600}

    first.collie("cluster", "set", "Leave_Grace", 1234)

    assert first.collie("cluster", "get", "leave-grace").text == "1234\n"
    assert "leave-grace 1234" in second.collie("cluster", "get", "-r").text.splitlines()


def test_recover_leaves_a_running_cluster_alone(cluster):
    assert not cluster.json("cluster", "recover")["needed"]
    assert not cluster.json("cluster", "recover", "--force")["needed"]
    assert len(cluster.json("cluster", "info")["epochs"]) == 1


def test_node_list_tells_members_from_others(cluster):
    nodes = cluster.json("node", "list")["nodes"]
    assert [(n["id"], n["address"], n["zone"], n["incarnation"], n["state"]) for n in nodes] == [
        (i, node.address, i, 1, "trusted") for i, node in enumerate(cluster.nodes)]
    assert sum(node["master"] for node in nodes) == 1

    gone = cluster.nodes[0]
    gone.stop()
    cluster.settle()

    listed = cluster.json("node", "list")
    assert [node["address"] for node in listed["nodes"]] == addresses(cluster)[1:]
    assert [(node["address"], node["state"]) for node in listed["others"]] == [(gone.address, "left")]
    assert re.search(rf"{gone.address} .* non-member .* left", cluster.collie("node", "list").text)
    assert len(cluster.collie("node", "list", "-r").text.splitlines()) == 2
    assert len(cluster.collie("node", "list", "-r", "-v").text.splitlines()) == 3
    assert f"leave [{gone.address}]" in cluster.collie("cluster", "info", "-v").text
    assert cluster.collie("cluster", "info").text.startswith("Cluster status: running (degraded: ")


def test_node_info_counts_data_until_it_is_deleted(cluster):
    cluster.create_random("image", 8 * MIB)
    cluster.settle()

    info = cluster.json("node", "info")
    assert [(node["address"], node["used"]) for node in info["nodes"]] == [
        (address, 8 * MIB) for address in addresses(cluster)]
    size = sum(node["size"] for node in info["nodes"])
    room = sum(node["room"] for node in info["nodes"])
    assert info["total"] == {"size": size, "used": 24 * MIB, "room": room}
    assert cluster.collie("node", "info", "-r").text.splitlines()[-1].split(" ")[:4] == [
        "Total", "-", str(size), str(24 * MIB)]

    cluster.collie("vdi", "delete", "image")
    cluster.settle()
    assert cluster.json("node", "info")["total"]["used"] == 0


@pytest.mark.parametrize("field", ["id", "address", "uuid"])
def test_node_kill_takes_any_name_of_a_node(cluster, field):
    victim = cluster.nodes[1]
    name = str(cluster.json("node", "list")["nodes"][1][field]).upper()

    assert cluster.json("node", "kill", name)["stopped"] == [victim.address]

    victim.collie("cluster", "info", code=2)
    victim.await_exit()
    cluster.settle()
    assert len(cluster.live) == 2


def test_an_unknown_node_is_missing(cluster):
    for name in (3, f"127.0.0.1:{cluster.ports.take()}", "01234567-89ab-cdef-0123-456789abcdef"):
        assert str(name) in cluster.collie("node", "kill", name, code=5).stderr
    assert len(cluster.live) == 3


def test_the_copies_of_a_lost_node_are_made_anew(empty):
    empty.start_formatted(count=4)
    data = empty.create_random("image", 32 * MIB)
    lost = empty.nodes[3]
    lost.stop()
    empty.settle()

    empty.collie("node", "lost", lost.address)

    wait_until(lambda: not empty.json("cluster", "info")["epochs"][0]["leave"], "the leave list to empty")
    empty.settle()
    assert [node["used"] for node in empty.json("node", "info")["nodes"]] == [32 * MIB] * 3
    empty.assert_serves("image", data)
