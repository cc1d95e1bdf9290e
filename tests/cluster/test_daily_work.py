"""Who does what, how much room is left, and stopping nodes on purpose."""

import socket
import struct
import threading

from guests import Qemu, connect, on_a_terminal
from harness import KIB, MIB, wait_until


def test_stat_adds_up_all_nodes_and_top_puts_the_flood_first(cluster):
    first, second, third = cluster.nodes
    for name in ("calm", "flood", "unused"):
        first.collie("vdi", "create", name, MIB)
    with Qemu(first, "calm") as writer, Qemu(second, "calm") as reader, Qemu(second, "flood") as flood:
        for byte in range(3):
            assert writer.write(byte) == ""
        reader.do("read 0 64k")
        [calm] = third.json("vdi", "stat", "calm")["vdis"]
        assert [calm[key] for key in ("name", "reads", "writes", "bytes_read", "bytes_written")] == [
            "calm", 1, 3, 64 * KIB, 12 * KIB]
        assert 0 < calm["write_latency_us"] <= calm["write_p99_us"] and calm["throttled_percent"] == 0
        assert third.json("vdi", "stat", "unused")["vdis"][0]["reads"] == 0

        limits = third.json("vdi", "limit", "flood", "--iops", 5, "--bandwidth", "10", "MB/s")["limits"]
        assert limits == {"iops": 5, "bandwidth": 10 * MIB}
        done = threading.Event()

        def write_on():
            while not done.is_set():
                flood.write(1)
        load = threading.Thread(target=write_on)
        load.start()
        try:
            def shows_the_flood():
                top = third.json("vdi", "top")["vdis"][0]
                return top["name"] == "flood" and top["writes"] > 0 and top["throttled_percent"] > 0
            wait_until(shows_the_flood, "top to show the limit at work")
            assert "flood" in on_a_terminal(third, "vdi", "top", "--once").text.splitlines()[1]
        finally:
            done.set()
            load.join()
    assert third.json("vdi", "limit", "flood", "--iops", 0)["limits"] == {"iops": 0, "bandwidth": 10 * MIB}
    assert "50M" in third.collie("vdi", "limit", "flood", "--bandwidth", 50, code=64).stderr


def test_several_disks_are_frozen_at_one_instant_or_not_at_all(cluster):
    disks = ["log", "data", "index"]
    for name in disks:
        cluster.collie("vdi", "create", name, MIB)
    guests = [connect(node.uri(name)) for node, name in zip(cluster.nodes, disks)]
    done, counter = threading.Event(), [0]

    def count_on():
        while not done.is_set():
            counter[0] += 1
            for guest in guests:
                guest.pwrite(struct.pack(">Q", counter[0]), 0)
    load = threading.Thread(target=count_on)
    load.start()
    try:
        for number in range(12):
            before = counter[0]
            wait_until(lambda: counter[0] > before + 1, "the guest to write")
            node = cluster.nodes[number % 3]
            tag = node.collie("vdi", "snapshot", *disks).text.strip()
            log, data, index = (int.from_bytes(node.collie("vdi", "read", f"{name}@{tag}", 0, 8).stdout,
                                               "big")
                                for name in disks)
            assert before < index + 1 and index <= data <= log <= index + 1
    finally:
        done.set()
        load.join()
    cluster.collie("vdi", "snapshot", "index@taken")
    cluster.collie("vdi", "snapshot", *disks, "-s", "taken", code=3)
    cluster.collie("vdi", "snapshot", "log", "nothing", "-s", "taken", code=5)
    cluster.collie("vdi", "read", "log@taken", code=5)


def test_space_counts_snapshots_and_what_is_promised_can_be_written(new_cluster):
    cluster = new_cluster(disk_space="64M")
    cluster.start_formatted(count=3, copies=2)
    cluster.create_random("golden", 4 * MIB)
    cluster.collie("vdi", "snapshot", "golden@v1")
    cluster.write_random("golden", 2 * MIB)
    cluster.collie("vdi", "clone", "golden@v1", "vm")
    cluster.write_random("vm", MIB)
    listed = {vdi["name"]: vdi["used_with_snapshots"] for vdi in cluster.json("vdi", "list")["vdis"]
              if not vdi["tag"]}
    assert listed == {"golden": 6 * MIB, "vm": MIB}
    status = cluster.json("vdi", "status", "golden")
    assert (status["used"], status["used_with_snapshots"], status["snapshots"]) == (2 * MIB, 6 * MIB, 1)

    cluster.settle()
    space = cluster.json("node", "info")
    assert space["total"]["room"] // 3 < space["writable"] <= space["total"]["room"] // 2
    # Objects of 4 MiB spread only roughly over stores this small.
    cluster.create_random("rest", space["writable"] // 2 // MIB * MIB)


def test_ok_to_stop_knows_of_quorum_zones_and_only_copies(cluster):
    first, second, third = cluster.nodes

    def verdict(*nodes, code):
        return first.collie("node", "ok-to-stop", *(node.address for node in nodes), code=code).stderr

    cluster.create_random("vm", 8 * MIB)
    with Qemu(third, "vm"):
        assert "attached through" in verdict(third, code=0)
    assert "quorum" in verdict(second, third, code=1)
    first.collie("vdi", "create", "scratch", MIB, "-c", 1)
    assert "nowhere else" in verdict(third, code=1)
    first.collie("vdi", "delete", "scratch")

    first.collie("cluster", "recover", "disable")
    first.collie("node", "maintenance", third.address, "--for", "2", "h")
    third.stop()
    data = cluster.write_random("vm", 8 * MIB)
    verdict(third, code=0)
    verdict(first, code=1)
    findings = first.collie("--json", "cluster", "health", code=1).json["findings"]
    assert [found["nodes"] for found in findings if found["code"] == "maintenance"] == [[third.address]]
    third.start()
    first.await_members(cluster.nodes)
    assert third.address in verdict(second, code=1)
    first.collie("cluster", "recover", "enable")
    first.collie("node", "maintenance", third.address, "--end")
    cluster.settle()
    verdict(second, code=0)
    second.stop()
    cluster.assert_serves("vm", data)
    assert [node["maintenance_until"] for node in first.json("node", "list")["nodes"]] == [0, 0]


def test_zones_and_hosts_go_by_name(empty):
    for zone in ("rack-1", "Rack-1", "rack-2"):
        empty.add_node(zone=zone)
    empty.start_blank()
    assert empty.json("cluster", "format", "-c", 2)["zones"] == 2
    nodes = empty.json("node", "list")["nodes"]
    assert [(node["zone_name"], node["host"]) for node in nodes] == [
        (zone, socket.gethostname()) for zone in ("rack-1", "rack-1", "rack-2")]
    assert "rack-2" in empty.collie("node", "list").text
    assert [line.split()[2] for line in empty.collie("node", "list", "-r").text.splitlines()] == [
        str(node["zone"]) for node in nodes]
    assert "3 nodes" in empty.collie("node", "kill", socket.gethostname().upper(), code=64).stderr
    assert "no quorum" in empty.collie("node", "ok-to-stop", socket.gethostname().upper(), code=1).stderr
