"""Work that can wait is refused if it cannot fit, and can be cancelled."""

from harness import MIB


def test_work_that_cannot_fit_exits_4_and_leaves_the_guests_their_room(new_cluster, tmp_path):
    cluster = new_cluster(disk_space="64M")
    cluster.start_formatted(count=2, copies=2)
    data = cluster.create_random("a", 28 * MIB)
    cluster.collie("vdi", "snapshot", "a", "-s", "s")
    cluster.collie("vdi", "clone", "a@s", "b")
    backup = tmp_path / "backup"
    backup.write_bytes(cluster.collie("vdi", "backup", "a@s").stdout)

    assert "to spare" in cluster.collie("vdi", "flatten", "b", code=4).stderr
    with backup.open("rb") as file:
        assert "to spare" in cluster.collie("vdi", "restore", "c", stdin=file, code=4).stderr
    # The length of a pipe is not known beforehand.
    piped = cluster.collie("vdi", "restore", "c", stdin=backup.read_bytes(), code=4)
    assert "kept for guests" in piped.stderr

    assert cluster.settled_bytes() == 2 * len(data)
    cluster.assert_serves("b", data)


def test_cancel_says_when_there_is_nothing_to_cancel(cluster):
    cluster.collie("vdi", "create", "a", MIB)
    cluster.collie("vdi", "alter-copy", "a", "-c", 2)
    cluster.settle()
    assert "neither" in cluster.collie("vdi", "cancel", "a", code=1).stderr
    cluster.collie("vdi", "cancel", "b", code=5)
    assert cluster.json("vdi", "list", "a")["vdis"][0]["copies"] == 2
