"""scripts/cluster, which the quickstart leaves the user with, and scripts/chaos."""

from harness import ROOT, Node, run


def test_a_cluster_keeps_its_data_from_down_to_up(empty):
    port = empty.ports.take()
    env = {"SHEEPFOLD_DIR": str(empty.folder / "my stores"), "SHEEPFOLD_PORT": str(port)}
    node = Node(empty.folder, port, [])

    def script(command, code=0):
        return run(ROOT / "scripts" / "cluster", command, env=env, code=code).text

    try:
        script("up")
        node.collie("vdi", "create", "x", 5)
        node.collie("vdi", "write", "x", stdin=b"hello")
        script("up")
        assert "Cluster status: running\n" in script("status")
        script("down")
        assert script("status", code=2).count("stopped") == 3
        script("up")
        assert node.collie("vdi", "read", "x").stdout == b"hello"
    finally:
        script("down")


def test_a_little_chaos_loses_nothing():
    assert "Nothing lost" in run(ROOT / "scripts" / "chaos", "--no-build", "--seconds", 10, "--seed", 1).text
