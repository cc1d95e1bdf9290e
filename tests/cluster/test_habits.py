"""The command line, as people type it."""

import json

from guests import on_a_terminal
from harness import COLLIE, MIB, SHEEP, run


def test_units_may_stand_apart_and_names_that_look_like_them_stay_names(single):
    assert single.json("vdi", "create", "vm1", "10", "GB")["size"] == 10 << 30
    assert single.json("vdi", "resize", "vm1", "+1G")["size"] == 11 << 30
    assert single.json("vdi", "resize", "vm1", "+1", "GiB")["size"] == 12 << 30
    assert len(single.collie("vdi", "read", "vm1", "1", "G", "2", "k").stdout) == 2048
    single.collie("--timeout", "2h", "cluster", "set", "leave-grace", "2", "hours")
    assert single.collie("cluster", "get", "leave-grace").text == "7200\n"
    single.collie("vdi", "setattr", "vm1", "10", "GB")
    assert single.collie("vdi", "getattr", "vm1", "10").text == "GB"
    assert single.json("vdi", "snapshot", "vm1@v3")["tag"] == "v3"
    assert single.json("vdi", "clone", "vm1@v3", "b")["name"] == "b"
    single.collie("vdi", "snapshot", "vm1@v4", "-s", "v5", code=64)


def test_an_address_may_have_its_port(single):
    node = single.nodes[0]
    for address in (node.address, f"localhost:{node.port}", f"[::ffff:127.0.0.1]:{node.port}"):
        assert "running" in run(COLLIE, "-a", address, "cluster", "info").text
    assert "--port" in run(COLLIE, "-a", node.address, "-p", 1, "cluster", "info", code=64).stderr


def test_a_typo_is_never_answered_with_a_command_that_destroys(port):
    for words in (["vdi", "select"], ["vdi", "delte"], ["cluster", "form"], ["node", "list2", "x"],
                  ["node", "last"],
                  ["client", "delete"], ["vdi", "remove"]):
        said = run(COLLIE, "-p", port, *words, code=64).stderr
        assert not any(f"{word}'?" in said for word in ("delete", "format", "lost", "kill", "remove"))


def test_what_will_disappoint_is_warned_of(cluster, tmp_path):
    assert "only 3 of the 5" in cluster.collie("vdi", "create", "many", MIB, "-c", 5).stderr
    assert cluster.collie("vdi", "create", "vm", MIB, "-c", 3).stderr == ""
    assert "only 3 of the 4" in cluster.collie("vdi", "alter-copy", "vm", "-c", 4).stderr
    run("qemu-img", "create", "-f", "qcow2", tmp_path / "image", "1M")
    assert "qemu-img convert" in cluster.collie("vdi", "write", "vm",
                                                stdin=(tmp_path / "image").read_bytes()).stderr
    assert cluster.collie("vdi", "write", "vm", stdin=b"raw bytes").stderr == ""
    assert "only 3 of the 5" in cluster.collie("cluster", "format", "-f", "-c", 5).stderr


def test_errors_are_json_too(single, port):
    for words, code in ((["vdi", "delete", "nothing"], 5), (["vdi", "create", "x"], 64), (["nonsense"], 64),
                        (["cluster", "info", "-p", port], 2)):
        output = single.collie("--json", *words, code=code)
        assert output.json["exit_code"] == code and output.json["error"] in output.stderr
    output = single.collie("--json", "vdi", "read", "nothing", code=5)
    assert output.stdout == b"" and "nothing" in json.loads(output.stderr)["error"]


def test_a_long_history_leaves_the_status_on_a_terminal(single):
    node = single.nodes[0]
    while len(node.json("cluster", "info")["epochs"]) < 14:
        node.collie("cluster", "format", "-f", "-c", 1)
    shown = on_a_terminal(node, "cluster", "info").text.splitlines()
    assert len(shown) == 14 and shown[0] == "Cluster status: running" and "4 older" in shown[-1]
    assert on_a_terminal(node, "cluster", "info", "--all").text == node.collie("cluster", "info").text


def test_check_config_judges_the_options_and_touches_nothing(tmp_path):
    (tmp_path / "conf").write_text(f"dir = {tmp_path}/store\nzone = rack-1\n")
    assert "valid" in run(SHEEP, "--config", tmp_path / "conf", "-s", "10", "GB", "--check-config").text
    (tmp_path / "conf").write_text(f"dir = {tmp_path}/store\nzone = 1x\n")
    assert "conf:2" in run(SHEEP, "--config", tmp_path / "conf", "--check-config", code=64).stderr
    assert not (tmp_path / "store").exists()
    assert "valid" in run(SHEEP, "--check-config", "-p", 7001).text
    run(SHEEP, "--check-config", "--nbd", 8000, "--http", 8000, code=64)
    run(SHEEP, "--check-config", tmp_path / "conf", code=64)
