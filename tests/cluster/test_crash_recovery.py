"""A cluster that has stopped altogether comes back by itself, with its newest data."""

import itertools
import os
import signal

import pytest

from harness import MIB, ROOT, run, wait_until

ORDERS = ["".join(order) for order in itertools.permutations("012")]
IMAGE_BYTES = 9 * MIB


@pytest.mark.parametrize("name", ["TERM", "KILL"])
def test_the_script_finds_six_epochs_and_the_new_image(empty, name):
    port = empty.ports.take()
    output = run(ROOT / "scripts" / "crash-recovery", name, timeout=600,
                 env={"SHEEPFOLD_PORT": str(port), "SHEEPFOLD_GROUP": empty.group})

    a, b, c = (f"127.0.0.1:{port + i}" for i in range(3))
    table = output.text.partition("Cluster status: running\n\nCreation time        Epoch Nodes\n")[2]
    assert [row[19:] for row in table.splitlines()[:6]] == [
        f"      6 [{a}, {b}, {c}]",
        f"      5 [{a}, {b}]",
        f"      4 [{b}]",
        f"      3 [{c}]",
        f"      2 [{b}, {c}]",
        f"      1 [{a}, {b}, {c}]",
    ]


@pytest.mark.parametrize("starts", ORDERS, ids=lambda order: f"start{order}")
@pytest.mark.parametrize("kills", ORDERS, ids=lambda order: f"kill{order}")
def test_an_overwrite_after_the_first_kill_survives(cluster, kills, starts):
    cluster.create_random("image", IMAGE_BYTES)
    new = os.urandom(IMAGE_BYTES)

    cluster.crash_in_order([int(index) for index in kills], signal.SIGKILL,
                           after_first=lambda: cluster.collie("vdi", "write", "image", stdin=new))
    for index in starts:
        cluster.nodes[int(index)].start()

    cluster.settle()
    assert len(cluster.live) == 3
    cluster.assert_serves("image", new)
    cluster.assert_one_history()


def test_shutdown_stops_every_node_and_a_restart_finds_the_data(cluster):
    data = cluster.create_random("image", IMAGE_BYTES)

    stopped = cluster.json("cluster", "shutdown")["stopped"]

    assert sorted(stopped) == [node.address for node in cluster.nodes]
    for node in cluster.nodes:
        node.collie("cluster", "info", code=2)
        node.await_exit()
    for node in reversed(cluster.nodes):
        node.start()
    cluster.settle()
    cluster.assert_serves("image", data)
    cluster.assert_one_history()


def test_a_node_without_a_quorum_names_whom_it_awaits_and_serves_nothing(cluster):
    first, second, third = cluster.nodes
    cluster.collie("cluster", "shutdown")
    for node in cluster.nodes:
        node.await_exit()

    first.start()

    first.await_status("waiting")
    assert first.json("cluster", "info")["waiting_for"] == [second.address, third.address]
    assert first.collie("cluster", "info").text.startswith(f"Cluster status: waiting for {second.address}")
    assert second.address in first.collie("cluster", "wait", "--timeout", 2, code=2).stderr
    assert first.collie("vdi", "list", "--timeout", 2, code=2).stderr


def test_recover_lets_a_quorum_go_on_before_the_grace_time_ends(cluster):
    data = cluster.create_random("image", MIB)
    cluster.collie("cluster", "set", "recovery-grace", 3600)
    cluster.collie("cluster", "shutdown")
    for node in cluster.nodes:
        node.await_exit()
    absent = cluster.nodes[2].address
    for node in cluster.nodes[:2]:
        node.start()
    for node in cluster.live:
        wait_until(lambda: node.json("cluster", "info")["waiting_for"] == [absent], "the two to meet")

    recovery = cluster.json("cluster", "recover")

    assert (recovery["needed"], recovery["forced"], recovery["absent"]) == (True, False, [absent])
    cluster.settle()
    cluster.assert_serves("image", data)


def test_a_forced_recovery_says_what_is_at_stake_and_needs_a_yes(cluster):
    survivor, *others = cluster.nodes
    cluster.collie("vdi", "create", "image", "1M")
    cluster.collie("cluster", "shutdown")
    for node in cluster.nodes:
        node.await_exit()
    survivor.start()
    survivor.await_status("waiting")

    refused = survivor.collie("cluster", "recover", "--force", stdin=b"no\n", code=1)
    assert "lost" in refused.stderr
    assert all(node.address in refused.stderr for node in others)
    assert survivor.json("cluster", "info")["status"] == "waiting"

    survivor.collie("cluster", "recover", "--force", stdin=b"yes\n")
    survivor.await_status("running")
    assert [vdi["name"] for vdi in survivor.json("vdi", "list")["vdis"]] == ["image"]
