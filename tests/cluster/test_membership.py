"""Who is let in, who is refused, and who is held out."""

import re
import signal
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor

from harness import MIB, PATIENCE_SECONDS, run, wait_until


def epochs(cluster):
    return cluster.json("cluster", "info")["epochs"]


def uuids(cluster):
    return {node["address"]: node["uuid"] for node in cluster.json("node", "list")["nodes"]}


def test_a_gateway_is_a_third_vote_and_stores_nothing(empty):
    gateway = empty.add_node(gateway=True)
    empty.start_formatted(copies=2)
    empty.create_random("image", 5 * MIB)
    tie_breaker = empty.nodes[2]

    # Without the gateway's vote, the other store would have to halt.
    tie_breaker.stop()
    data = empty.write_random("image", 5 * MIB)
    empty.assert_serves("image", data)

    tie_breaker.start()
    empty.settle()
    empty.assert_serves("image", data)
    used = {node["address"]: node["used"] for node in empty.json("node", "info")["nodes"]}
    assert used[gateway.address] == 0
    assert used[tie_breaker.address] >= 5 * MIB


def test_a_store_is_the_same_node_at_a_new_address(cluster):
    data = cluster.create_random("image", 5 * MIB)
    old = cluster.nodes[1]
    uuid = uuids(cluster)[old.address]

    old.stop(signal.SIGTERM)
    moved = cluster.add_node(store=old.store, zone=1)
    moved.start()

    cluster.settle()
    assert uuids(cluster)[moved.address] == uuid
    assert cluster.json("node", "list")["others"] == []
    cluster.assert_serves("image", data)


def test_a_copied_store_is_refused(cluster):
    data = cluster.create_random("image", MIB)
    original = cluster.nodes[1]
    original.stop(signal.SIGTERM)
    run("cp", "-a", "--sparse=always", original.store, cluster.folder / "twin")
    original.start()
    cluster.settle()
    before = epochs(cluster)

    output = cluster.add_node(store=cluster.folder / "twin", zone=1).try_start()

    assert output.returncode != 0
    assert re.search("copy|copied", output.stderr.replace(str(cluster.folder), "")), output.stderr
    assert epochs(cluster) == before
    assert original.running
    cluster.assert_serves("image", data)


def test_a_store_of_another_cluster_is_refused_and_stays_usable(cluster, new_cluster):
    other = new_cluster()
    other.start_formatted(count=1, copies=1)
    data = other.create_random("theirs", MIB)
    other.nodes[0].stop(signal.SIGTERM)
    before = epochs(cluster)

    output = cluster.add_node(store=other.nodes[0].store, zone=0).try_start()

    assert output.returncode != 0
    assert "another cluster" in output.stderr
    assert epochs(cluster) == before
    other.nodes[0].start()
    other.settle()
    other.assert_serves("theirs", data)


def test_sixteen_sheep_that_start_at_once_agree_on_one_history(new_cluster):
    cluster = new_cluster(disk_space="128M")
    nodes = [cluster.add_node() for _ in range(16)]

    def start_all():
        with ThreadPoolExecutor(len(nodes)) as pool:
            list(pool.map(lambda node: node.start(), nodes))

    start_all()
    nodes[0].await_members(nodes)
    cluster.collie("cluster", "format")
    cluster.settle()
    data = cluster.create_random("image", 9 * MIB)
    for node in nodes:
        node.send_signal(signal.SIGKILL)
    for node in nodes:
        node.await_exit()
    start_all()

    cluster.settle()
    cluster.assert_one_history()
    history = epochs(cluster)
    assert [epoch["epoch"] for epoch in history] == list(range(len(history), 0, -1))
    assert history[0]["nodes"] == [node.address for node in nodes]
    cluster.assert_serves("image", data)


def test_a_node_that_restarts_20_times_in_16_seconds_is_held_out(cluster):
    steady, _, restless = cluster.nodes
    data = cluster.create_random("image", MIB)
    before = len(epochs(cluster))

    start = time.monotonic()
    for restart in range(20):
        # The pace is the scenario; nothing is awaited here.
        time.sleep(max(0, start + 0.8 * restart - time.monotonic()))
        restless.stop()
        restless.start()

    def held_out():
        others = steady.json("node", "list")["others"]
        return [(node["address"], node["state"]) for node in others] == [(restless.address, "unstable")]
    wait_until(held_out, "the node to be called unstable")
    assert len(epochs(cluster)) - before <= 12
    assert steady.collie("vdi", "read", "image", 0, 64).stdout == data[:64]


def test_a_stopped_process_is_dropped_and_catches_up_later(cluster):
    cluster.create_random("image", 5 * MIB)
    sleeper = cluster.nodes[2]

    sleeper.send_signal(signal.SIGSTOP)
    data = cluster.write_random("image", 5 * MIB)
    assert sleeper.address not in cluster.nodes[0].members()

    sleeper.send_signal(signal.SIGCONT)
    cluster.settle()
    assert sleeper.running
    cluster.assert_serves("image", data)


def test_a_sheep_refuses_an_unknown_wire_version_by_its_number(cluster):
    node = cluster.nodes[0]
    with socket.create_connection(("127.0.0.1", node.port), timeout=PATIENCE_SECONDS) as caller:
        caller.sendall(b"SHEEPFLD" + struct.pack(">I", 77) + bytes(16))
        answer = caller.makefile("rb").read(4096)

    # The sheep's own hello lets the caller name the version too.
    assert answer[:12] == b"SHEEPFLD" + struct.pack(">I", 1)
    wait_until(lambda: "version 77" in node.log_tail(), "the log to name the version")
    assert node.json("cluster", "info")["status"] == "running"
