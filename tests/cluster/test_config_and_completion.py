"""sheep --config, and what bash offers for sheep and collie."""

import pytest

from harness import COLLIE, MIB, ROOT, SHEEP, accepts_connections, run


def complete(program, *words, word=None):
    script = f'''source "$0"; COMP_WORDS=("${{@:2}}"); COMP_CWORD=$(($# - 2))
                 _sheepfold_{program.name} "$2" "$1"; printf '%s\\n' "${{COMPREPLY[@]}}"'''
    return run("bash", "-c", script, ROOT / "packaging/completion.bash", words[-1] if word is None else word,
               program, *words).text.splitlines()


def test_a_config_file_gives_the_options_that_the_command_line_leaves_open(empty, tmp_path):
    node, nbd_port = empty.add_node(zone=7), empty.ports.take()
    node.options = ["--config", tmp_path / "conf", "-z", 7]
    lines = ["\ufeff# A comment", "", f"cluster={empty.group}", "zone = 3", 'disk-space = "128 MiB"  # Small',
             "gateway = false", f'  nbd = ["unix:{node.store}/nbd", "{nbd_port}"]']
    (tmp_path / "conf").write_bytes("\r\n".join(lines).encode())
    node.start()
    node.collie("cluster", "format", "-c", 1)
    assert node.json("node", "list")["nodes"][0]["zone"] == 7
    assert node.json("node", "info")["nodes"][0]["size"] == 128 * MIB
    assert accepts_connections(nbd_port) and (node.store / "nbd").is_socket()


@pytest.mark.parametrize("text, cause", [
    (None, "conf"),
    ("prot = 7000", "prot"),
    ("disk-space = 1x", "--disk-space"),
    ("disk-space = 10 GiB", "quotes"),
    ("gateway = perhaps", "--gateway"),
])
def test_a_bad_config_file_is_refused_with_the_cause(empty, tmp_path, text, cause):
    if text is not None:
        (tmp_path / "conf").write_text(text)
    node = empty.add_node()
    node.options = ["-c", empty.group, "--config", tmp_path / "conf"]
    output = node.try_start()
    assert output.returncode == 64 and cause in output.stderr


def test_completion_offers_commands_and_options():
    assert complete(COLLIE, "") == ["cluster", "node", "vdi", "client", "backup", "mirror"]
    assert complete(COLLIE, "-p", 1, "cluster", "k") == ["keygen"]
    assert complete(COLLIE, "cluster", "format", "--mi") == ["--min-copies"]
    assert complete(COLLIE, "node", "list", "--k") == ["--key-file"]
    assert complete(COLLIE, "node", "md", "") == ["info", "plug", "unplug", "lost"]
    assert complete(COLLIE, "node", "md", "plug", "/a", "--s") == ["--size"]
    assert complete(SHEEP, "--nb") == ["--nbd", "--nbd-psk"]


def test_completion_offers_names_as_text(empty):
    empty.start_formatted(count=1, copies=1)
    for name in ("web $(id)", "web1", "db"):
        empty.collie("vdi", "create", name, MIB)
    offered = complete(COLLIE, "vdi", "-p", empty.nodes[0].port, "read", "web")
    assert sorted(offered) == ["web1", r"web\ \$\(id\)"]


def test_completion_offers_tags_and_nodes(single):
    port = single.nodes[0].port
    for name, tag in (("web", "v1"), ("db", "v2")):
        single.collie("vdi", "create", name, MIB)
        single.collie("vdi", "snapshot", name, "-s", tag)
    assert complete(COLLIE, "-p", port, "vdi", "rollback", "web", "-s", "") == ["v1"]
    assert complete(COLLIE, "-p", port, "vdi", "clone", "-s", "v") == ["v1", "v2"]
    # Bash splits words at these two signs, and replaces only the last part.
    assert complete(COLLIE, "-p", port, "vdi", "clone", "db", "@", "v", word="@v") == ["@v2"]
    assert complete(COLLIE, "-a", "127.0.0.1", ":", port, "node", "kill", "127") == [f"127.0.0.1:{port}"]
    assert complete(COLLIE, "-p", port, "node", "drain", "127.0.0.1", ":", word="") == [str(port)]
    single.collie("vdi", "delete", "db", "--trash")
    assert complete(COLLIE, "-p", port, "vdi", "undelete", "") == ["db"]
    assert complete(COLLIE, "-p", port, "cluster", "set", "tr") == ["trash", "trash-time"]
    for words in (["vdi", "limit", "web", "--iops"], ["vdi", "resize", "web"],
                  ["node", "maintenance", "0", "--for"]):
        assert complete(COLLIE, "-p", port, *words, "") == [""]


def test_completion_offers_what_a_repository_has(single, tmp_path):
    port, repo = single.nodes[0].port, tmp_path / "repo"
    for name in ("web", "db"):
        single.collie("vdi", "create", name, MIB)
    tag = single.json("backup", "save", repo, "web")["save"]
    assert complete(COLLIE, "-p", port, "backup", "save", "") == [""]
    assert complete(COLLIE, "-p", port, "backup", "save", "--bandwidth", "1M", repo, "web", "d") == ["db"]
    assert complete(COLLIE, "backup", "restore", repo, "") == ["web"]
    assert complete(COLLIE, "backup", "restore", repo, "web", "@", word="@") == [f"@{tag}"]
    assert complete(COLLIE, "backup", "restore", repo, "--save", "") == [tag]
    assert complete(COLLIE, "-p", port, "mirror", "demote", "web", "d") == ["db"]
    assert complete(COLLIE, "-p", port, "vdi", "schedule", "--every", "") == [""]
