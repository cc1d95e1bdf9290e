"""A mirror to a second cluster: a cut link, a promotion, a fail-back, and two sides with writes."""

import contextlib
import signal
import subprocess

import nbd
import pytest

from contents import BLOCK, Counter, attached, counted_in, digest, listing, scribble
from guests import connect, error_of
from harness import COLLIE, KIB, MIB, run, wait_until
from repositories import Line
from test_http import metrics, request, start


def mirror(source, target, *words, code=0):
    to = target if isinstance(target, str) else target.live[0].address
    return source.collie("--json", "mirror", "run", "--once", "--to", to, *words, code=code).json


@contextlib.contextmanager
def mirroring(source, *words):
    command = [str(word) for word in (COLLIE, "-p", source.nodes[0].port, "mirror", "run", *words)]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        try:
            yield process
            assert process.poll() is None
        finally:
            process.kill()


def status(cluster, name):
    (entry,) = cluster.json("mirror", "status", name)["mirrors"]
    return entry


def test_a_copy_follows_its_vdi_and_is_read_only(cluster, spare):
    cluster.create_random("a", 6 * MIB + 100)
    cluster.collie("vdi", "setattr", "a", "stale", "1")
    assert mirror(cluster, spare)["bytes_sent"] == 6 * MIB + 100
    assert (listing(spare)["a"]["copies"], digest(spare, "a")) == (1, digest(cluster, "a"))
    client = connect(spare.nodes[0].uri("a"))
    assert client.is_read_only() and error_of(lambda: client.pwrite(b"x", 0)) == "EPERM"
    spare.collie("vdi", "write", "a", stdin=b"x", code=1)
    for words in (["resize", "a", "1G"], ["rollback", "-f", f"a@{status(spare, 'a')['tag']}"]):
        assert "mirror promote" in spare.collie("vdi", *words, code=1).stderr

    cluster.collie("vdi", "snapshot", "a", "-s", "small")
    cluster.collie("vdi", "resize", "a", 9 * MIB)
    scribble(cluster, "a", [BLOCK, 8 * MIB])
    with attached(cluster, "a") as guest:
        guest.trim(MIB, 2 * MIB)
    cluster.collie("vdi", "setattr", "a", "stale", "-d")
    cluster.collie("vdi", "setattr", "a", "new", "2")
    cluster.collie("vdi", "rename", "a", "b")
    assert mirror(cluster, spare)["bytes_sent"] == 2 * BLOCK
    with pytest.raises(nbd.Error):
        client.pread(BLOCK, 0)
    assert digest(spare, "b") == digest(cluster, "b")
    assert spare.json("vdi", "listattr", "b") == cluster.json("vdi", "listattr", "b")
    near, far = status(cluster, "b"), status(spare, "b")
    assert (near["role"], far["role"], near["incoming"], far["incoming"]) == ("primary", "copy", False, True)
    assert (near["tag"], near["peer"]) == (far["tag"], spare.json("cluster", "info")["uuid"])

    cluster.collie("vdi", "rollback", "b@small", "-f")
    for _ in range(2):
        mirror(cluster, spare)
        assert digest(spare, "b") == digest(cluster, "b")
    assert (len(listing(cluster)), len(listing(spare))) == (3, 3)
    spare.collie("vdi", "delete", "b")
    assert spare.settled_bytes() == 0
    mirror(cluster, spare)
    assert digest(spare, "b") == digest(cluster, "b")


def test_a_mirror_goes_through_a_cut_link_a_promotion_and_a_fail_back(new_cluster):
    main, standby = sites = new_cluster(), new_cluster()
    for site in sites:
        run(COLLIE, "cluster", "keygen", site.folder / "key")
        node = site.add_node()
        node.options += ["--key-file", site.folder / "key", "--nbd", f"unix:{site.folder}/nbd"]
        node.collie = lambda *words, ask=node.collie, key=site.folder / "key", **options: ask(
            "--key-file", key, *words, **options)
        site.start_formatted(count=1, copies=1)
    to_standby, to_main = (["--to-key-file", site.folder / "key"] for site in (standby, main))
    assert "--to-key-file" in mirror(main, standby, code=1)["error"]
    first = main.create_random("a", 24 * MIB)
    mirror(main, standby, *to_standby)

    second = main.write_random("a", 24 * MIB)
    with Line(standby.nodes[0].port) as line:
        line.budget = 18 * MIB
        mirror(main, line.address, *to_standby, "--bandwidth", "8M", code=2)
        standby.assert_serves("a", first)
        line.budget = float("inf")
        assert mirror(main, line.address, *to_standby)["bytes_sent"] < 24 * MIB
    standby.assert_serves("a", second)

    main.nodes[0].stop()
    standby.collie("mirror", "promote", "a")
    third = standby.write_random("a", 64 * KIB) + second[64 * KIB:]
    main.nodes[0].start()
    main.settle()
    for source, target, key in ((main, standby, to_standby), (standby, main, to_main)):
        assert "never merged" in mirror(source, target, *key, code=1)["error"]
    main.collie("mirror", "demote", "a")
    assert mirror(main, standby, *to_standby)["vdis"] == []
    assert mirror(standby, main, *to_main)["bytes_sent"] == 64 * KIB
    main.assert_serves("a", third)

    fourth = standby.write_random("a", BLOCK) + third[BLOCK:]
    standby.collie("mirror", "demote", "a")
    assert mirror(standby, main, *to_main)["bytes_sent"] == BLOCK
    main.collie("mirror", "promote", "a")
    fifth = main.write_random("a", 2 * BLOCK) + fourth[2 * BLOCK:]
    assert mirror(main, standby, *to_standby)["bytes_sent"] == 2 * BLOCK
    for site in sites:
        site.assert_serves("a", fifth)
    assert all(f'mirror {verb} "a"' in main.collie("cluster", "log").text for verb in ("promote", "demote"))


def test_a_cut_at_any_message_leaves_a_whole_point(single, spare):
    single.create_random("a", BLOCK)
    with Line(spare.nodes[0].port) as line:
        for budget in range(100, 2 * BLOCK, 40):
            if 900 < budget < BLOCK + 500:
                continue
            points = [single.collie("vdi", "read", "a").stdout, single.write_random("a", BLOCK)]
            line.budget = line.carried + budget
            was_cut = "error" in mirror(single, line.address, code=None)
            far = spare.collie("vdi", "read", "a", code=None)
            assert far.stdout in points if far.returncode == 0 else budget == 100
            line.budget = float("inf")
            mirror(single, line.address)
            spare.assert_serves("a", points[-1])
            if not was_cut:
                break
    assert not was_cut and budget > BLOCK + 500
    assert (len(listing(single)), len(listing(spare))) == (2, 3)


def test_a_running_mirror_has_a_whole_point_under_load_and_outlasts_its_link(single, new_cluster):
    standby = new_cluster()
    node = start(standby, 1, copies=1)
    single.collie("vdi", "create", 'a"', MIB)

    def far_count():
        far = standby.collie("vdi", "read", 'a"', code=None)
        return counted_in(far.stdout) if far.returncode == 0 else 0

    def age():
        return next(value for name, value in metrics(node).items() if name.startswith("mirror_age_seconds"))

    with Line(node.port) as line, Counter(single, 'a"') as guest:
        with mirroring(single, "--to", line.address, "--every", "1s") as process:
            for _ in range(2):
                goal = guest.count
                wait_until(lambda: far_count() > goal, "a newer point")
            line.budget = 0
            assert process.stderr.readline().startswith(b"collie: ")
            wait_until(lambda: age() >= 3, "the copy to age")
            assert status(single, 'a"')["age"] >= 2
            line.budget, goal = float("inf"), guest.count
            wait_until(lambda: far_count() > goal, "the mirror to go on")
    run("promtool", "check", "metrics", stdin=request(node, "/metrics")[1])


def test_two_sides_that_were_both_written_are_refused_until_one_is_given_up(single, spare):
    single.create_random("a", 4 * MIB)
    single.create_random("b", BLOCK)
    mirror(single, spare)
    spare.collie("mirror", "promote", "a")
    scribble(single, "a", [0])
    scribble(spare, "a", [MIB])
    ours, theirs = digest(single, "a"), digest(spare, "a")
    with attached(single, "a") as guest:
        single.collie("mirror", "demote", "a")
        assert error_of(lambda: guest.pwrite(b"late", 0)) == "EPERM"
    assert "--discard" in mirror(spare, single, "a", code=1)["error"]
    spare.collie("mirror", "demote", "a")
    refused = mirror(single, spare, code=1)
    assert (refused["failed"], [vdi["name"] for vdi in refused["vdis"]]) == (["a"], ["b"])
    assert (digest(single, "a"), digest(spare, "a")) == (ours, theirs)

    kept = single.collie("mirror", "demote", "a", "--discard").text.strip()
    assert mirror(spare, single)["bytes_sent"] == BLOCK
    assert (digest(single, "a"), digest(single, kept)) == (theirs, ours)


def test_the_copy_of_a_deleted_vdi_is_not_replaced_by_its_namesake(single, spare):
    data = single.create_random("a", BLOCK)
    mirror(single, spare)
    single.collie("vdi", "delete", "a")
    newer = single.create_random("a", BLOCK)
    assert "copy of another VDI, rename it" in mirror(single, spare, code=1)["error"]
    spare.collie("vdi", "rename", "a", "old")
    mirror(single, spare)
    spare.assert_serves("old", data)
    spare.assert_serves("a", newer)


def test_a_promotion_during_a_transfer_keeps_the_old_point(single, spare):
    old = single.create_random("a", 4 * MIB)
    mirror(single, spare)
    single.write_random("a", 4 * MIB)
    with mirroring(single, "--to", spare.nodes[0].address, "--bandwidth", "1M") as process:
        wait_until(lambda: spare.json("node", "info")["total"]["used"] > 4 * MIB, "the transfer")
        process.send_signal(signal.SIGSTOP)
        spare.collie("mirror", "promote", "a")
        process.send_signal(signal.SIGCONT)
        assert b"not mirrored" in process.stderr.readline()
    spare.assert_serves("a", old)
    # Both have the newer snapshot now, and yet the far VDI never had its writes.
    single.collie("mirror", "demote", "a")
    assert "--discard" in mirror(spare, single, code=1)["error"]


def test_two_mirrors_at_once_do_no_harm(single, spare):
    single.create_random("a", MIB)
    command = [str(COLLIE), "-p", str(single.nodes[0].port), "mirror", "run", "--once",
               "--to", spare.nodes[0].address]
    for _ in range(6):
        data = single.write_random("a", MIB)
        rivals = [subprocess.Popen(command) for _ in range(2)]
        if 0 in [rival.wait() for rival in rivals]:
            spare.assert_serves("a", data)
        mirror(single, spare)
        spare.assert_serves("a", data)
    assert (len(listing(single)), len(listing(spare))) == (2, 3)


def test_a_restore_can_be_the_start_of_a_mirror(single, spare, folder):
    single.create_random("a", MIB)
    folder.save(single)
    folder.restore(spare)
    spare.collie("mirror", "demote", "a")
    scribble(single, "a", [0])
    assert mirror(single, spare)["bytes_sent"] == BLOCK
    assert digest(spare, "a") == digest(single, "a")


def test_saves_of_a_copy_read_only_what_the_mirror_has_changed(single, spare, folder):
    single.create_random("a", MIB)
    for turn in range(3):
        for block in range(3):
            scribble(single, "a", [block * BLOCK])
            mirror(single, spare)
        spare.settle()
        assert folder.save(spare)["bytes_read"] == (3 * BLOCK if turn else MIB)
    folder.restore(single, "a", "--as", "again")
    assert digest(single, "again") == digest(single, "a")


def test_mistakes_are_named(single, spare, port):
    single.create_random("a", BLOCK)
    theirs = spare.create_random("a", BLOCK)
    assert "another VDI" in mirror(single, spare, code=3)["error"]
    spare.collie("mirror", "demote", "a")
    assert "--discard" in mirror(single, spare, code=1)["error"]
    spare.assert_serves("a", theirs)
    assert "this very cluster" in mirror(single, single, code=64)["error"]
    assert "with --to" in mirror(single, f"127.0.0.1:{port}", code=2)["error"]
    assert "--to" in single.collie("mirror", "run", code=64).stderr
    for words in (["run", "--to", spare.nodes[0].address], ["status"], ["promote"], ["demote"]):
        single.collie("mirror", *words, "nothing", code=5)
    assert list(listing(single)) == ["a"]
    single.create_random("b", BLOCK)
    assert [vdi["name"] for vdi in mirror(single, spare, "nothing", "b", code=5)["vdis"]] == ["b"]
