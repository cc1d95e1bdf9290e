"""Snapshots that the cluster takes and thins."""

from contents import Counter, counted_in, listing
from harness import KIB, MIB, wait_until


def scheduled(cluster, every="1s"):
    """The oldest first."""
    return [name for name in listing(cluster) if f"@every-{every}-" in name]


def await_turns(cluster, count):
    seen = set(scheduled(cluster))
    goal = len(seen) + count
    wait_until(lambda: seen.update(scheduled(cluster)) or len(seen) >= goal, "scheduled snapshots")


def test_a_schedule_thins_only_its_own_snapshots_under_a_guest_and_outlasts_its_nodes(cluster):
    cluster.collie("vdi", "create", "a", MIB)
    cluster.collie("vdi", "snapshot", "a", "-s", "every-1s-mine")
    cluster.collie("vdi", "schedule", "a", "--every", "1", "s", "--keep", 3,
                   "--every", "1 Hour", "--keep", 24)
    assert [row.split()[:3] for row in cluster.collie("vdi", "schedule", "-r").text.splitlines()] == [
        ["a", "1", "3"], ["a", "3600", "24"]]
    with Counter(cluster, "a"):
        await_turns(cluster, 2)
        _, protected, renamed, *_ = scheduled(cluster)
        cluster.collie("vdi", "protect", protected)
        cluster.collie("vdi", "rename", renamed, "kept")
        await_turns(cluster, 2)
        assert listing(cluster)["a"]["owner"] == cluster.nodes[-1].address
    infos = cluster.json("node", "list")["nodes"]
    (master,) = [node for node, info in zip(cluster.nodes, infos) if info["master"]]
    for node in dict.fromkeys([master, cluster.nodes[-1]]):
        node.stop()
        await_turns(cluster, 1)
        node.start()
        cluster.settle()

    await_turns(cluster, 1)
    cluster.collie("vdi", "schedule", "a", "--off", "--every", 1)
    mine, oldest, *newest = scheduled(cluster)
    assert (mine, oldest, len(newest)) == ("a@every-1s-mine", protected, 3)
    counts = [counted_in(cluster.collie("vdi", "read", name).stdout) for name in ("a@kept", *newest)]
    assert counts == sorted(counts) and counts[0] < counts[-1]
    assert [schedule["every"] for schedule in cluster.json("vdi", "schedule", "a")["schedules"]] == [3600]
    cluster.collie("vdi", "schedule", "a", "--off")
    assert cluster.json("vdi", "schedule")["schedules"] == []
    assert "--every 3600 --keep 24" in cluster.collie("cluster", "log").text


def test_a_snapshot_that_a_save_needs_is_not_thinned(single, folder):
    single.create_random("a", 4 * MIB)
    single.collie("vdi", "schedule", "a", "--every", 1, "--keep", 1)
    await_turns(single, 1)
    with folder.started("save", single, "--bandwidth", "64K"):
        wait_until(lambda: any(vdi["holds"] for name, vdi in listing(single).items() if "@every" in name),
                   "a hold")
        held = scheduled(single)[0]
        await_turns(single, 2)
    assert held in scheduled(single)
    folder.save(single)
    (save,) = folder.collie("list", None).json["saves"]
    assert held in [f"a@{snapshot['tag']}" for snapshot in save["snapshots"]]
    wait_until(lambda: held not in scheduled(single), "the snapshot to be thinned")


def test_mistakes_are_named(single):
    single.collie("vdi", "create", "a", 4 * KIB)
    single.collie("vdi", "snapshot", "a", "-s", "v1")
    for code, cause, *words in [(64, "pairs", "a", "--every", "1h"), (64, "pairs", "a", "--keep", 1),
                                (64, "pairs", "a", "--off", "--keep", 1), (64, "name the VDI", "--off"),
                                (64, "--every", "a", "--every", 0, "--keep", 1),
                                (64, "--keep", "a", "--every", 1, "--keep", 5000),
                                (64, "snapshot", "a@v1", "--every", 1, "--keep", 1),
                                (5, "no VDI", "b", "--every", 1, "--keep", 1),
                                (5, "no schedule", "a", "--off", "--every", "1h")]:
        assert cause in single.collie("vdi", "schedule", *words, code=code).stderr
    many = [word for hours in range(1, 10) for word in ("--every", f"{hours}h", "--keep", 1)]
    assert "at most 8" in single.collie("vdi", "schedule", "a", *many, code=4).stderr
