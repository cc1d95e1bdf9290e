"""collie vdi."""

import json
import os

import pytest

from harness import COLLIE, MIB, assert_same_bytes, run


@pytest.fixture
def single(empty):
    """One node is enough for most of these."""
    empty.start_formatted(count=1, copies=1)
    return empty


def names(cluster):
    return [vdi["name"] for vdi in cluster.json("vdi", "list")["vdis"]]


def test_create_list_and_delete_are_seen_by_every_node(cluster):
    first, second, third = cluster.nodes
    created = first.json("vdi", "create", "b", "10G", "-c", 2)
    second.collie("vdi", "create", "a", 1)

    assert (created["name"], created["size"], created["copies"]) == ("b", 10 << 30, 2)
    assert [(vdi["name"], vdi["copies"]) for vdi in third.json("vdi", "list")["vdis"]] == [("a", 3), ("b", 2)]
    header, row = third.collie("vdi", "list", "b").text.splitlines()
    assert header.startswith("Name") and "10 GiB" in row
    assert '"b"' in third.collie("vdi", "create", "b", "1G", code=3).stderr

    assert third.json("vdi", "delete", "b")["deleted"] == "b"
    assert names(cluster) == ["a"]
    for command in ("delete", "list", "read", "write"):
        assert '"b"' in first.collie("vdi", command, "b", code=5).stderr


def test_sizes_are_powers_of_1024_however_they_are_spelled(single):
    for text in ("10G", "10g", "10GB", "10GiB", "10 GiB"):
        assert single.json("vdi", "create", text, text)["size"] == 10 << 30
    assert single.json("vdi", "create", "fraction", "1.5T")["size"] == 3 << 39
    assert single.json("vdi", "create", "largest", "4P")["size"] == 4 << 50
    single.collie("vdi", "write", "largest", (4 << 50) - 3, stdin=b"end")
    assert single.collie("vdi", "read", "largest", (4 << 50) - 4).stdout == b"\0end"


def test_names_are_kept_whole_or_refused(single):
    good = ["x" * 254 + "a", "x" * 254 + "b", "羊", "-v", "list", "vdi", '{"}', "[a,b]"]
    for name in good:
        single.collie("vdi", "create", "--", name, "1M")
    for name in ("x" * 256, "", "a@b", "a\nb", "\x1b[2J", os.fsdecode(b"\xff")):
        assert "name" in single.collie("vdi", "create", name, "1M", code=64).stderr
    assert names(single) == sorted(good)


def test_raw_output_has_one_record_a_line(single):
    vdi = single.json("vdi", "create", "my disk\\1", "1M")
    assert single.collie("vdi", "list", "-r").text == f"my\\ disk\\\\1 {vdi['id']} {MIB} 1 {vdi['time']} -\n"


def test_any_range_can_be_written_and_read(cluster):
    model = bytearray(30 * MIB + 5)
    cluster.collie("vdi", "create", "x", len(model))
    for offset, length in [(3, 27 * MIB), (4 * MIB - 1, 2), (30 * MIB, 5), (7, 0)]:
        model[offset:offset + length] = data = os.urandom(length)
        output = cluster.collie("vdi", "write", "x", offset, "--json", stdin=data)
        assert json.loads(output.stdout)["written"] == length
    cluster.collie("vdi", "write", "x", "1K", 3, stdin=b"abcdef")
    model[1024:1027] = b"abc"

    cluster.assert_serves("x", bytes(model))
    assert_same_bytes(cluster.collie("vdi", "read", "x", 1, "9M").stdout, model[1:9 * MIB + 1], "a range")
    assert cluster.collie("vdi", "read", "x", len(model) - 2, "--json").stdout == model[-2:]
    assert cluster.collie("vdi", "read", "x", len(model)).stdout == b""


def test_zeros_replace_data_and_take_no_space(single):
    single.create_random("x", 12 * MIB)
    data = bytes(8 * MIB) + os.urandom(4 * MIB)

    single.collie("vdi", "write", "x", stdin=data)

    single.assert_serves("x", data)
    single.settle()
    assert single.json("node", "info")["total"]["used"] == 4 * MIB


def test_what_is_known_not_to_fit_changes_nothing(single):
    data = single.create_random("x", MIB)
    path = single.folder / "input"
    path.write_bytes(b"x" * MIB)

    for words in (["read", "x", MIB + 1], ["read", "x", 1, MIB], ["write", "x", MIB + 1],
                  ["write", "x", 1, MIB], ["write", "x", 1]):
        with path.open("rb") as file:
            output = single.collie("vdi", *words, stdin=file, code=1)
        assert "past the end" in output.stderr
        assert output.stdout == b""
    path.write_bytes(b"short")
    with path.open("rb") as file:
        assert "LEN" in single.collie("vdi", "write", "x", 0, 6, stdin=file, code=1).stderr

    single.assert_serves("x", data)


def test_a_pipe_of_the_wrong_length_fails_and_says_what_was_written(single):
    single.collie("vdi", "create", "x", 8)

    too_long = single.collie("vdi", "write", "x", 5, stdin=b"abcd", code=1)
    too_short = single.collie("vdi", "write", "x", 0, 4, stdin=b"yz", code=1)

    assert "3 bytes were written" in too_long.stderr and "past the end" in too_long.stderr
    assert "after 2 of 4 bytes" in too_short.stderr
    single.assert_serves("x", b"yz\0\0\0abc")


@pytest.mark.parametrize("redirection", [">/dev/full", ">&-"])
def test_a_failed_write_to_stdout_is_reported(single, redirection):
    single.collie("vdi", "create", "x", "1M")
    for command in ("read", "list"):
        output = run("sh", "-c", f'"$@" {redirection}', "sh", COLLIE, "-p", single.nodes[0].port,
                     "vdi", command, "x", code=1)
        assert "cannot write to stdout" in output.stderr


def test_a_full_cluster_says_so_and_can_be_emptied(new_cluster):
    cluster = new_cluster(disk_space="64M")
    cluster.start_formatted(count=1, copies=1)
    cluster.collie("vdi", "create", "x", "128M")

    assert "stopped at offset" in cluster.collie("vdi", "write", "x", stdin=b"x" * (128 * MIB), code=4).stderr

    cluster.collie("vdi", "delete", "x")
    cluster.settle()
    cluster.assert_serves("y", cluster.create_random("y", MIB))
