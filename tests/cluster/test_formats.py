"""What any release has stored opens whole."""

import pytest

from format_fixture import NODES, expected_images
from harness import ROOT, run

FIXTURES = sorted((ROOT / "tests" / "fixtures").glob("*.tar.xz"))
assert FIXTURES


@pytest.mark.parametrize("archive", FIXTURES, ids=lambda archive: archive.name)
def test_a_stored_cluster_opens_whole(new_cluster, archive):
    cluster = new_cluster(disk_space="64M")
    run("tar", "-xf", archive, "--no-same-owner", "-C", cluster.folder)
    for _ in range(NODES):
        cluster.add_node().start()
    cluster.settle()

    for name, image in expected_images().items():
        cluster.assert_serves(name, bytes(image))
    assert cluster.collie("vdi", "getattr", "disk", "colour").text.strip() == "blue"
    assert cluster.collie("cluster", "get", "leave-grace").text == "1234\n"
    assert len(cluster.json("cluster", "info")["epochs"]) >= 4
    assert [node.json("node", "stat")["recovery_bytes_received"] for node in cluster.nodes] == [0] * NODES
    assert cluster.json("cluster", "check", "--dry-run")["damage"] == []
    cluster.assert_serves("disk", cluster.write_random("disk", len(expected_images()["disk"])))
