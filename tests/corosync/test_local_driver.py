"""The local driver's directory, and what can happen to it."""

import contextlib
import fcntl
import os
import shutil
import stat

import pytest

from corosync_hosts import wait_until
from probes import see_each_other


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "not yet" / "there"


@pytest.fixture
def start(folder, start_probe):
    return lambda: start_probe(f"local:{folder}")


def file_of(folder, number):
    return folder / f"{number:016x}.sheep"


@contextlib.contextmanager
def held(path, contents):
    """Publishes a file as a sheep would."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path.with_suffix(".new"), "wb", buffering=0) as file:
        file.write(contents)
        fcntl.lockf(file, fcntl.LOCK_EX)
        os.rename(file.name, path)
        yield


def test_the_directory_is_made_private_and_left_empty(start, folder):
    probe = start().joined()
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    probe.exit()
    assert not list(folder.iterdir())


def test_stale_files_are_cleared_away_and_other_files_are_not(start, folder):
    start().joined().kill()
    draft, notes = folder / f"{9:016x}.sheep-draft", folder / "notes.sheep"
    for path in (draft, notes):
        path.touch()
        os.utime(path, (0, 0))
    os.mkfifo(file_of(folder, 8))
    assert start().joined().history == [[2]]
    assert set(folder.iterdir()) == {file_of(folder, 2), file_of(folder, 8), notes}


def test_a_deleted_file_proves_nothing_but_its_lock_still_does(start, folder):
    watcher, sleeper = start().joined(), start().joined()
    see_each_other(watcher, sleeper)
    sleeper.stop()
    file_of(folder, sleeper.number).unlink()
    watcher.sees(watcher, sleeper, start().joined())
    assert watcher.dead == []
    sleeper.kill()
    watcher.learns_death_of(sleeper)


def test_a_file_is_put_back_without_a_false_death_or_a_leak(start, folder):
    owner, sleeper = start().joined(), start().joined()
    see_each_other(owner, sleeper)
    sleeper.stop()
    before, path = owner.count_descriptors(), file_of(folder, owner.number)
    for _ in range(10):
        path.unlink()
        wait_until(path.exists, owner.__repr__)
    owner.has_descriptors(before + 1)
    sleeper.resume()
    see_each_other(owner, sleeper, start().joined())
    assert sleeper.history == [[1, 2], [1, 2, 3]]
    assert sleeper.dead == []
    owner.kill()
    sleeper.learns_death_of(owner)


def test_the_group_outlives_its_directory(start, folder, tmp_path):
    probes = [start().joined(), start().joined()]
    see_each_other(*probes)
    folder.rename(tmp_path / "trash")
    shutil.rmtree(tmp_path / "trash", ignore_errors=True)
    see_each_other(*probes, start().joined())
    assert probes[0].dead == probes[1].dead == []


def test_a_copy_or_a_link_of_a_living_sheeps_file_proves_nothing(start, folder):
    watcher, owner = start().joined(), start().joined()
    shutil.copy(file_of(folder, owner.number), folder / "copy")
    (folder / "copy").rename(file_of(folder, 77))
    os.link(file_of(folder, owner.number), file_of(folder, 78))
    see_each_other(watcher, owner, start().joined())
    assert watcher.dead == owner.dead == []


def test_an_unknown_version_is_refused_by_name_and_does_not_disturb_members(start, folder):
    member = start().joined()
    with held(file_of(folder, 99), b"sheepfold-group\n\x00\x07"):
        assert "version 7" in start().refusal()
        member.logs("version 7")
    see_each_other(member, start().joined())


def test_a_damaged_file_is_ignored(start, folder):
    with held(file_of(folder, 99), b"\xff" * 100_000):
        probe = start().joined()
    assert probe.history == [[1]]
    probe.logs("not the announcement of a sheep")


def test_a_full_group_refuses_one_more(start, folder):
    with contextlib.ExitStack() as members:
        for number in range(1000, 1127):
            members.enter_context(held(file_of(folder, number), b"?"))
        start().joined()
        assert "128 sheep" in start().refusal()


def test_a_path_that_is_no_directory_is_refused(start, folder):
    folder.parent.mkdir()
    folder.touch()
    assert "Not a directory" in start().refusal()


@pytest.fixture
def host_with_own_tmp(make_hosts):
    (host,) = make_hosts(1)
    host.run("mount", "-t", "tmpfs", "tmpfs", "/tmp")
    return host


DEFAULT = f"/tmp/sheepfold-{os.geteuid()}"


def test_sheep_meet_in_the_default_directory(host_with_own_tmp, start_probe, monkeypatch):
    monkeypatch.chdir("/")
    prefix = host_with_own_tmp.command()
    see_each_other(start_probe("local", prefix), start_probe(f"local:{DEFAULT}", prefix))


@pytest.mark.parametrize(
    "setup",
    ["mkdir -m 755 $0", "install -d -m 700 -o nobody $0", "mkdir -m 700 /tmp/x; ln -s x $0", "touch $0"],
)
def test_an_unsafe_default_directory_is_refused(setup, host_with_own_tmp, start_probe, monkeypatch):
    monkeypatch.chdir("/")
    host_with_own_tmp.run("sh", "-ec", setup, DEFAULT)
    assert "mode 0700" in start_probe("local", host_with_own_tmp.command()).refusal()
