"""A sheep that cannot start says why, and changes nothing."""

import os
import socket

import pytest

from harness import MIB


def contents(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("value", ["4294967297", "-1", "1x", "?", ""])
@pytest.mark.parametrize("option", ["-p", "-z"])
def test_a_bad_number_is_refused_with_the_range(empty, option, value):
    node = empty.add_node()
    if option == "-p":
        node.port = value
    else:
        node.options = ["-c", empty.group, option, value]

    output = node.try_start()

    assert output.returncode == 64
    assert ("to 65535" if option == "-p" else "to 4294967295") in output.stderr
    assert not node.store.exists()


@pytest.mark.parametrize("which", ["port", "nbd_port"])
def test_a_busy_port_is_named(empty, which):
    node = empty.add_node()
    busy = getattr(node, which)

    with socket.create_server(("127.0.0.1", busy)):
        output = node.try_start()

    assert output.returncode != 0
    assert str(busy) in output.stderr
    assert "in use" in output.stderr
    node.start()


def test_an_unwritable_folder_is_named(empty):
    node = empty.add_node()
    node.store.mkdir(mode=0o500)
    # Root would write there anyway.
    as_plain_user = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]

    output = node.try_start(launcher=as_plain_user if os.geteuid() == 0 else [])

    assert output.returncode != 0
    assert str(node.store) in output.stderr
    assert "Permission denied" in output.stderr
    assert contents(node.store) == {}


def test_a_file_is_no_store(empty):
    node = empty.add_node()
    node.store.write_text("mine")

    output = node.try_start()

    assert output.returncode != 0
    assert str(node.store) in output.stderr
    assert node.store.read_text() == "mine"


def test_a_folder_of_other_files_is_left_alone(empty):
    node = empty.add_node()
    (node.store / "photos").mkdir(parents=True)
    (node.store / "notes.txt").write_text("mine")
    before = contents(node.store)

    output = node.try_start()

    assert output.returncode != 0
    assert str(node.store) in output.stderr
    assert contents(node.store) == before


def test_a_second_sheep_on_a_store_disturbs_nothing(cluster):
    data = cluster.create_random("image", MIB)
    first = cluster.nodes[0]

    output = cluster.add_node(store=first.store, zone=0).try_start()

    assert output.returncode != 0
    assert str(first.store) in output.stderr
    assert int((first.store / "sheep.pid").read_text()) == first.pid
    assert len(cluster.json("cluster", "info")["epochs"]) == 1
    cluster.assert_serves("image", data)
