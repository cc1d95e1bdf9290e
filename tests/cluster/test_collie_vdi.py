"""collie vdi."""

import json
import os
import pty
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import COLLIE, KIB, MIB, assert_same_bytes, run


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
    expected = f"my\\ disk\\\\1 - {vdi['id']} {MIB} 0 0 1 {vdi['time']} -\n"
    assert single.collie("vdi", "list", "-r").text == expected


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


def test_holes_survive_a_trip_through_files_however_large(single):
    size, islands = 1 << 40, {5: b"first", 4 * MIB: b"x" * (4 * KIB), 1 << 39: b"middle"}
    source, copy = single.folder / "source", single.folder / "copy"
    with source.open("wb") as file:
        file.truncate(size)
        for offset, data in islands.items():
            os.pwrite(file.fileno(), data, offset)
    single.collie("vdi", "create", "x", size)
    single.collie("vdi", "write", "x", 1 << 38, stdin=b"in the way")

    with source.open("rb") as file:
        single.collie("vdi", "write", "x", stdin=file)
    run("sh", "-c", '"$0" -p "$1" vdi read x > "$2"', COLLIE, single.nodes[0].port, copy)

    assert single.json("vdi", "list")["vdis"][0]["used"] == 12 * KIB
    assert copy.stat().st_size == size and copy.stat().st_blocks * 512 < MIB
    with copy.open("rb") as file:
        for offset, data in {**islands, 1 << 38: bytes(10)}.items():
            assert os.pread(file.fileno(), len(data), offset) == data


@pytest.mark.parametrize("redirection, expected", [("1<>", bytes(8) + b"!"), (">>", b"contents!" + bytes(8))])
def test_holes_are_written_out_into_a_file_that_has_contents(single, redirection, expected):
    single.collie("vdi", "create", "x", 8)
    path = single.folder / "output"
    path.write_bytes(b"contents!")
    run("sh", "-c", f'"$0" -p "$1" vdi read x {redirection} "$2"', COLLIE, single.nodes[0].port, path)
    assert path.read_bytes() == expected


def test_a_terminal_gets_a_progress_bar_and_a_pipe_does_not(single):
    data = single.create_random("x", MIB)
    assert single.collie("vdi", "read", "x").stderr == ""
    screen, terminal = pty.openpty()
    with open(screen, "rb", 0) as shown, open(terminal, "wb") as stderr:
        command = [COLLIE, "-p", str(single.nodes[0].port), "vdi", "read", "x"]
        assert subprocess.run(command, stdout=subprocess.PIPE, stderr=stderr, check=True).stdout == data
        while b"100%" not in shown.readline():
            pass


def test_a_vdi_grows_with_zeros_and_never_shrinks(single):
    data = single.create_random("x", 5000)
    assert single.json("vdi", "resize", "x", "5M")["size"] == 5 * MIB
    assert "shrink" in single.collie("vdi", "resize", "x", "1M", code=1).stderr
    single.collie("vdi", "resize", "x", "5P", code=64)
    single.collie("vdi", "resize", "y", "1M", code=5)
    single.assert_serves("x", data.ljust(5 * MIB, b"\0"))


def test_attributes_hold_any_bytes_up_to_their_limit(single):
    single.collie("vdi", "create", "x", 1)
    value = os.urandom(64 * KIB)
    single.collie("vdi", "setattr", "x", "鍵", stdin=value)
    assert "64 KiB" in single.collie("vdi", "setattr", "x", "鍵", stdin=value + b"!", code=64).stderr
    assert single.collie("vdi", "getattr", "x", "鍵").stdout == value
    single.collie("vdi", "setattr", "x", "鍵", "")
    assert single.json("vdi", "getattr", "x", "鍵")["value"] == ""

    single.collie("vdi", "setattr", "x", "鍵", "-d", "-x", code=64)
    single.collie("vdi", "setattr", "x", "鍵", "-d")
    single.collie("vdi", "setattr", "x", "鍵", "-d", code=5)
    single.collie("vdi", "getattr", "x", "鍵", code=5)


def test_an_exclusive_attribute_has_exactly_one_winner(cluster):
    cluster.collie("vdi", "create", "x", 1)

    def claim(number):
        node = cluster.nodes[number % 3]
        return node.collie("vdi", "setattr", "x", "lock", number, "-x", code=None).returncode

    with ThreadPoolExecutor(9) as pool:
        codes = list(pool.map(claim, range(9)))

    assert sorted(codes) == [0] + [3] * 8
    for node in cluster.nodes:
        assert node.collie("vdi", "getattr", "x", "lock").text == str(codes.index(0))


def test_alter_copy_moves_a_vdi_and_its_snapshots_to_other_copies(cluster):
    old = cluster.create_random("x", 8 * MIB)
    cluster.collie("vdi", "snapshot", "x", "-s", "old")
    new = cluster.write_random("x", MIB) + old[MIB:]
    assert "zones" in cluster.collie("vdi", "alter-copy", "x", "-c", 9, code=1).stderr
    cluster.collie("vdi", "alter-copy", "x", code=64)

    for copies in (1, 3):
        cluster.collie("vdi", "alter-copy", "x", "-c", copies)
        cluster.assert_serves("x", new)
        assert cluster.settled_bytes() == 9 * MIB * copies
        assert [(vdi["copies"], vdi["used"]) for vdi in cluster.json("vdi", "list")["vdis"]] == [
            (copies, MIB), (copies, 8 * MIB)]

    cluster.nodes[0].stop()
    cluster.assert_serves("x", new)
    cluster.assert_serves("x@old", old)
