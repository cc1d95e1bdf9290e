"""Real sheep on real Corosync: one side serves, no read is stale, and all heals unaided."""

import signal

import pytest

from harness import wait_until
from load import VDI_BYTES, Load


@pytest.fixture
def load():
    made = Load()
    yield made
    made.stop()


@pytest.fixture
def start(hosted_cluster, load):
    """Gives a cluster in which every node has a writer and a reader of one VDI."""

    def start(count):
        cluster = hosted_cluster(count)
        cluster.start_formatted(count)
        cluster.collie("vdi", "create", "shared", VDI_BYTES)
        for node in cluster.nodes:
            load.add_writer(node, "shared")
            load.add_reader(node, "shared")
        load.await_progress(*cluster.nodes)
        return cluster

    return start


def epochs(node):
    return node.json("cluster", "info")["epochs"]


def assert_heals(cluster, load):
    """Each reader then checks each block through its node."""
    cluster.hosts.wait_for_ring()
    for node in cluster.nodes:
        node.await_members(cluster.nodes)
    load.await_progress(*cluster.nodes)
    load.stop()
    load.assert_no_faults()
    cluster.settle()
    assert cluster.live == cluster.nodes
    cluster.assert_one_history()


@pytest.mark.parametrize(
    "count, cut_off",
    # The first node is the master, and the last breaks a tie.
    [(3, [0]), (3, [2]), (4, [0, 1])],
    ids=["2:1 without the master", "2:1 without the tie-breaker", "2:2"],
)
def test_only_one_side_of_a_partition_serves(count, cut_off, start, load):
    cluster = start(count)
    losers = [cluster.nodes[index] for index in cut_off]
    winners = [node for node in cluster.nodes if node not in losers]
    # The loser comes to own this VDI, so only its lease keeps it from reading its own copy after the cut.
    cluster.collie("vdi", "create", "moving", VDI_BYTES)
    load.add_reader(losers[0], "moving")
    load.await_progress(losers[0])

    cluster.hosts.partition([node.host for node in losers], [node.host for node in winners])
    writers = [client for client in load.writers if client.node in losers]
    # A write that was under way may have reached all its holders before the cut.
    most = [writer.steps + 1 for writer in writers]
    load.add_writer(winners[0], "moving")
    load.await_progress(*winners)
    for side in (losers, winners):
        cluster.hosts.wait_for_ring(*(node.host for node in side))
    for node in losers:
        node.await_status("halted")
    load.await_progress(*winners)

    assert winners[0].members() == [node.address for node in winners]
    assert all(writer.steps <= limit for writer, limit in zip(writers, most))
    histories = [epochs(node) for node in cluster.nodes]
    cluster.hosts.heal()
    assert_heals(cluster, load)
    assert all(epochs(winners[0])[-len(history):] == history for history in histories)


@pytest.mark.parametrize("ends", [(0, 2), (1, 2)], ids=["at the master", "between members"])
def test_a_cut_link_costs_one_of_its_ends(ends, start, load):
    cluster = start(3)
    one, other = (cluster.nodes[index] for index in ends)
    (middle,) = set(cluster.nodes) - {one, other}

    cluster.hosts.cut_link(one.host, other.host)
    wait_until(lambda: len(middle.members()) < 3, "a node to be dropped")
    load.await_progress(middle)
    members = [node for node in cluster.nodes if node.address in middle.members()]

    assert middle in members and len(members) == 2
    load.await_progress(*members)
    cluster.hosts.heal()
    assert_heals(cluster, load)


def test_a_killed_host_is_dropped_and_catches_up(start, load):
    cluster = start(3)
    victim, *survivors = cluster.nodes

    victim.host.kill()
    load.await_progress(*survivors)
    cluster.hosts.wait_for_ring(*(node.host for node in survivors))
    victim.boot()

    assert_heals(cluster, load)


def test_the_cluster_serves_on_while_every_corosync_restarts(start, load):
    cluster = start(3)
    before = epochs(cluster.nodes[0])

    for host, how in zip(cluster.hosts, (signal.SIGTERM, signal.SIGKILL, signal.SIGTERM)):
        host.stop_corosync(how)
        load.await_progress(*cluster.nodes)
    for host in cluster.hosts:
        host.start_corosync()
        load.await_progress(*cluster.nodes)
    cluster.hosts.wait_for_ring()
    load.await_progress(*cluster.nodes)
    assert epochs(cluster.nodes[0]) == before

    # A sheep that starts now finds the others only if they are back in the group.
    cluster.nodes[1].stop()
    cluster.nodes[1].start()
    assert_heals(cluster, load)


def test_a_staggered_crash_keeps_the_last_writes_though_a_stale_host_starts_first(start, load):
    cluster = start(3)
    first, second, last = cluster.nodes

    first.host.kill()
    load.await_progress(second, last)
    second.host.kill()
    last.await_members([last])
    history = epochs(last)
    last.host.kill()

    second.boot()
    first.boot()
    for node in (second, first):
        wait_until(lambda: node.json("cluster", "info")["waiting_for"] == [last.address], "the two to meet")
    last.boot()

    assert_heals(cluster, load)
    assert epochs(first)[-len(history):] == history
