"""Kills, races, full and damaged repositories, and S3's errors."""

import collections
import contextlib
import itertools
import json
import os
import shutil
import signal
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from contents import BLOCK, REGION, digest, listing, portrait, scribble
from harness import KIB, MIB, PATIENCE_SECONDS, run, wait_until
from repositories import Relay, Repository, s3_error

REGIONS, SMALL, LARGE = 12, 128 * KIB, 16 * MIB


def spread(cluster, name, regions, length):
    """Makes a VDI with that much data in each of its regions."""
    cluster.collie("vdi", "create", name, regions * REGION)
    scribble(cluster, name, range(0, regions * REGION, REGION), length)


def slow_to_finish(cluster, name):
    """Under a limit on bandwidth, its first regions are soon through, and its last takes long."""
    spread(cluster, name, REGIONS, SMALL)
    scribble(cluster, name, [REGIONS * REGION - LARGE], LARGE)


def restores(repo, cluster, expected):
    """Each point must have its digest."""
    repo.verify()
    for point, contents in expected.items():
        repo.restore(cluster, point, "--as", "trial")
        assert digest(cluster, "trial") == contents, point
        cluster.collie("vdi", "delete", "trial", "--purge")


def is_change(method, path):
    return method != "GET" and "/running/" not in path


def killed_after(changes, relay, bucket, *words):
    """Kills the command once that many of its changes have been made. False if it has ended before."""
    made, turn, launched = itertools.count(1), threading.Lock(), threading.Event()

    def rule(method, path, forward):
        launched.wait()
        with turn:
            answer = forward() if process.poll() is None else None
            if is_change(method, path) and next(made) == changes:
                process.kill()
                process.wait()
            return answer

    relay.rule = rule
    with bucket.started(*words) as process:
        launched.set()
        code = process.wait(PATIENCE_SECONDS)
    with turn:
        relay.rule = lambda method, path, forward: forward()
    assert code in (0, -signal.SIGKILL)
    return code != 0


@contextlib.contextmanager
def paused_at(relay, matches):
    """Keeps the first such request back until the block ends. Yields a function that waits for it."""
    first, arrived, released = threading.Lock(), threading.Event(), threading.Event()

    def rule(method, path, forward):
        if matches(method, path) and first.acquire(blocking=False):
            arrived.set()
            released.wait()
        return forward()

    relay.rule = rule
    try:
        yield lambda: wait_until(arrived.is_set, "the request")
    finally:
        released.set()


def outcome(process):
    said = process.communicate(timeout=PATIENCE_SECONDS)[0]
    assert process.returncode == 0, said
    return json.loads(said)


def test_a_save_is_killed_after_each_of_its_steps(single, spare, bucket, relay):
    spread(single, "a", 1, 64 * KIB)
    while not bucket.ending(".data"):
        assert killed_after(2, relay, bucket, "save", single)
    points = {f"a@{bucket.save(single)['save']}": digest(single, "a")}
    for step in itertools.count(1):
        scribble(single, "a", [step * BLOCK])
        if not killed_after(step, relay, bucket, "save", single):
            break
        restores(bucket, spare, dict([list(points.items())[-1]]))
        scribble(single, "a", [0])
        points[f"a@{bucket.save(single)['save']}"] = digest(single, "a")
    assert step > 5
    restores(bucket, spare, points)
    assert len(listing(single)) == 2
    assert bucket.prune(1)["warnings"] == []
    assert len(bucket.ending(".index")) == 1 and not [name for name in bucket.files() if "running" in name]


def test_a_prune_is_killed_after_each_of_its_steps(single, spare, bucket, relay):
    spread(single, "a", 1, 192 * KIB)
    bucket.save(single)
    scribble(single, "a", [0], 128 * KIB)
    points = {f"a@{bucket.save(single)['save']}": digest(single, "a")}
    before = {name: bucket.read(name) for name in bucket.files()}
    for step in itertools.count(1):
        bucket.go_through(relay.server_port)
        was_killed = killed_after(step, relay, bucket, "prune", None, "--keep", 1)
        bucket.go_through(bucket.minio.port)
        bucket.verify()
        bucket.prune(1)
        assert bucket.size() < 196 * KIB
        restores(bucket, spare, points)
        if not was_killed:
            break
        after = bucket.files()
        for name in after.keys() - before.keys():
            bucket.remove(name)
        for name in before.keys() - after.keys():
            bucket.write(name, before[name])
    assert step > 12


def test_a_killed_save_resumes_with_the_newest_data(single, spare, repo):
    slow_to_finish(single, "a")
    with repo.started("save", single, "--bandwidth", "1M"):
        wait_until(lambda: len(repo.ending(".map")) >= 6, "some regions to be saved")
    finished = len(repo.ending(".map"))
    assert repo.tags() == []
    scribble(single, "a", [0, (REGIONS - 1) * REGION])
    saved = repo.save(single)
    assert saved["bytes_read"] <= (REGIONS - finished) * SMALL + LARGE + 2 * BLOCK
    restores(repo, spare, {"a": digest(single, "a")})
    assert list(listing(single)) == ["a", f"a@{saved['save']}"]


def test_a_prune_removes_what_a_killed_save_has_left(single, repo):
    single.create_random("a", 64 * KIB)
    repo.save(single)
    kept = {name for name in repo.files() if not name.startswith("log/")}
    slow_to_finish(single, "b")
    with repo.started("save", single, "--bandwidth", "1M"):
        wait_until(lambda: len(repo.ending(".map")) >= 3, "some regions to be saved")
    assert repo.prune(1)["warnings"] == []
    assert {name for name in repo.files() if not name.startswith("log/")} == kept
    repo.save(single)
    repo.verify()


def test_a_killed_restore_shows_nothing_and_resumes(single, spare, repo):
    slow_to_finish(single, "a")
    repo.save(single)
    with repo.started("restore", spare, "--bandwidth", "512K"):
        wait_until(lambda: spare.json("vdi", "list", "--trash")["vdis"], "a checkpoint")
    assert listing(spare) == {}
    (checkpoint,) = spare.json("vdi", "list", "--trash")["vdis"]
    assert "only the part" in spare.collie("vdi", "undelete", f"a@{checkpoint['tag']}", code=1).stderr
    spare.nodes[0].stop()
    spare.nodes[0].start()
    spare.settle()
    assert repo.restore(spare)["bytes_written"] < REGIONS * SMALL + LARGE
    assert portrait(spare) == portrait(single)
    assert spare.json("vdi", "list", "--trash")["vdis"] == []
    assert spare.settled_bytes() == REGIONS * SMALL + LARGE


def test_a_restore_that_is_cut_off_between_snapshots_goes_on(single, spare, bucket, relay):
    single.create_random("a", MIB)
    for tag in ("v1", "v2"):
        single.collie("vdi", "snapshot", "a", "-s", tag)
        single.write_random("a", 64 * KIB)
    bucket.save(single)
    chunks = itertools.count(1)
    with paused_at(relay, lambda _, path: path.endswith(".data") and next(chunks) == 3) as arrival:
        with bucket.started("restore", spare):
            arrival()
    assert list(listing(spare)) == ["a@v1", "a@v2"]
    assert bucket.restore(spare)["bytes_written"] == 64 * KIB
    assert portrait(spare) == portrait(single)


def test_a_prune_leaves_a_running_save_its_work(single, spare, bucket, relay):
    spread(single, "a", 2, 64 * KIB)
    tags = [bucket.save(single)["save"] for _ in range(2)]
    scribble(single, "a", [0])
    with contextlib.ExitStack() as stack:
        with paused_at(relay, lambda method, path: method == "PUT" and "/saves/" in path) as arrival:
            save = stack.enter_context(bucket.started("save", single))
            arrival()
            pruned = bucket.prune(1)
            assert pruned["removed"] == tags[:1] and "is running" in pruned["warnings"][0]
        assert outcome(save)["bytes_read"] == BLOCK
    restores(bucket, spare, {"a": digest(single, "a")})


def test_a_save_that_a_prune_has_taken_for_dead_begins_again(single, spare, bucket, relay):
    spread(single, "a", 2, 64 * KIB)
    bucket.save(single)
    scribble(single, "a", [0])
    with contextlib.ExitStack() as stack:
        with paused_at(relay, lambda method, path: method == "PUT" and "/log/" in path) as arrival:
            save = stack.enter_context(bucket.started("save", single))
            arrival()
            save.send_signal(signal.SIGSTOP)
            assert bucket.prune(1)["bytes_freed"] > BLOCK
            # The entry that the save is about to create has then come and gone.
            for _ in range(2):
                bucket.save(spare)
            save.send_signal(signal.SIGCONT)
        assert outcome(save)["bytes_read"] == 2 * BLOCK
    restores(bucket, spare, {"a": digest(single, "a")})


@pytest.mark.parametrize("method", ["PUT", "DELETE"], ids=["before-its-commit", "in-its-sweep"])
def test_a_save_overtakes_a_prune(single, spare, bucket, relay, method):
    single.create_random("a", MIB)
    single.collie("vdi", "snapshot", "a", "-s", "old")
    old = digest(single, "a")
    bucket.save(single)
    single.collie("vdi", "delete", "a", "--trash", "--purge")
    single.create_random("b", 64 * KIB)
    bucket.save(single)
    # The prune has found that nothing needs the data of a@old, which the next save has again.
    single.collie("vdi", "undelete", "a")
    with contextlib.ExitStack() as stack:
        with paused_at(relay, lambda asked, path: asked == method and "/running/" not in path) as arrival:
            prune = stack.enter_context(bucket.started("prune", None, "--keep", 1))
            arrival()
            bucket.save(single)
        outcome(prune)
    restores(bucket, spare, {"a@old": old, "b": digest(single, "b")})


def test_a_prune_leaves_another_its_work(single, spare, bucket, relay):
    spread(single, "a", 1, MIB)
    bucket.save(single)
    scribble(single, "a", [0], 512 * KIB)
    bucket.save(single)
    with contextlib.ExitStack() as stack:
        with paused_at(relay, lambda method, path: method == "PUT" and path.endswith(".index")) as arrival:
            first = stack.enter_context(bucket.started("prune", None, "--keep", 1))
            arrival()
            assert bucket.prune(1)["bytes_freed"] == 0
        assert outcome(first)["bytes_freed"] > 500 * KIB
    restores(bucket, spare, {"a": digest(single, "a")})


def test_a_restore_and_a_verify_follow_what_a_prune_moves(single, spare, bucket, relay):
    for verb in ("verify", "restore"):
        spread(single, verb, 1, MIB)
        bucket.save(single)
        scribble(single, verb, [0], 512 * KIB)
        bucket.save(single)
        with contextlib.ExitStack() as stack:
            with paused_at(relay, lambda _, path: path.endswith(".map")) as arrival:
                reader = stack.enter_context(bucket.started(verb, spare))
                arrival()
                assert bucket.prune(1)["bytes_freed"] > 500 * KIB
            outcome(reader)
    assert portrait(spare) == portrait(single)


def test_the_save_that_began_later_is_the_newer(single, spare, bucket, relay):
    single.create_random("a", 64 * KIB)
    bucket.save(single)
    with contextlib.ExitStack() as stack:
        with paused_at(relay, lambda method, path: method == "PUT" and "/log/" in path) as arrival:
            slow = stack.enter_context(bucket.started("save", single))
            arrival()
            single.write_random("a", 64 * KIB)
            later = bucket.save(single)["save"]
        assert [outcome(slow)["save"], later] == bucket.tags()[1:]
    restores(bucket, spare, {"a": digest(single, "a")})
    assert list(listing(single)) == ["a", f"a@{later}"]


def test_saves_and_prunes_all_at_once(single, spare, repo):
    spread(single, "a", 3, 512 * KIB)
    for turn in range(4):
        scribble(single, "a", range(0, 3 * REGION, REGION), 256 * KIB)
        commands = [("save", single)] * 2 + [("prune", None, "--keep", 1)] * (2 if turn else 0)
        with contextlib.ExitStack() as stack:
            for process in [stack.enter_context(repo.started(*words)) for words in commands]:
                outcome(process)
        restores(repo, spare, {"a": digest(single, "a")})


def test_a_full_folder_costs_no_save_and_can_be_pruned(single, spare, tmp_path):
    (tmp_path / "small").mkdir()
    if run("mount", "-t", "tmpfs", "-o", "size=5m", "none", tmp_path / "small", code=None).returncode != 0:
        pytest.skip("NOT TESTED: a full folder, which needs root")
    try:
        repo = Repository(tmp_path / "small" / "repo")
        single.create_random("a", 2 * MIB)
        points = {}
        for length in (2 * MIB, 1536 * KIB):
            single.write_random("a", length)
            points[f"a@{repo.save(single)['save']}"] = digest(single, "a")
        single.write_random("a", 2 * MIB)
        for _ in range(2):
            assert "No space left" in repo.collie("save", single, code=4).stderr
        assert len(listing(single)) == 2
        run("dd", "if=/dev/zero", f"of={tmp_path}/small/other", code=1)
        restores(repo, spare, points)
        assert "too full" in repo.prune(1)["warnings"][0] and len(repo.tags()) == 1
        (tmp_path / "small" / "other").unlink()
        assert repo.prune(1)["bytes_freed"] > MIB
        repo.save(single)
        restores(repo, spare, {"a": digest(single, "a")})
    finally:
        run("umount", tmp_path / "small")


def test_a_full_bucket_costs_no_save(single, spare, bucket, relay):
    spread(single, "a", 4, 64 * KIB)
    points = {f"a@{bucket.save(single)['save']}": digest(single, "a")}
    scribble(single, "a", range(0, 4 * REGION, REGION))
    relay.rule = lambda method, path, forward: (
        s3_error(507, "XMinioStorageFull") if method == "PUT" and "/00000003-" in path else forward())
    assert "XMinioStorageFull" in bucket.collie("save", single, code=4).stderr
    restores(bucket, spare, points)
    relay.rule = lambda method, path, forward: forward()
    assert bucket.save(single)["bytes_read"] == BLOCK
    restores(bucket, spare, {"a": digest(single, "a")})


def test_a_full_cluster_refuses_a_restore_at_once(single, new_cluster, folder):
    single.create_random("a", 64 * MIB)
    folder.save(single)
    small = new_cluster(disk_space="64M")
    small.start_formatted(count=1, copies=1)
    assert "too full" in folder.collie("restore", small, code=4).stderr
    assert listing(small) == {}


def test_verify_names_what_a_flipped_byte_affects_and_a_full_save_mends_it(single, spare, repo):
    single.create_random("a", 3 * MIB)
    single.create_random("b", 64 * KIB)
    first = repo.save(single)["save"]
    scribble(single, "a", [MIB])
    second = repo.save(single)["save"]
    sizes = repo.files()
    largest = max(sizes, key=sizes.get)
    with repo.flipped(largest):
        losses = repo.verify(code=1)["losses"]
        assert [(loss["file"], loss["save"], loss["name"], loss["ranges"]) for loss in losses] == [
            (largest, first, "a", [{"offset": MIB, "length": MIB}]),
            (largest, second, "a", [{"offset": MIB + BLOCK, "length": MIB - BLOCK}])]
        refused = repo.collie("restore", spare, code=1)
        assert refused.json["failed"] == ["a"] and largest in refused.stderr
        assert list(listing(spare)) == ["b", f"b@{second}"]

    repo.remove(largest)
    assert repo.verify(code=1)["losses"][0]["ranges"] == [{"offset": 0, "length": 3 * MIB}]
    assert largest in repo.collie("prune", None, "--keep", 1, code=1).stderr and len(repo.tags()) == 2
    repo.save(single, "--full")
    repo.prune(1)
    restores(repo, spare, {"a": digest(single, "a")})


def test_no_flipped_byte_in_any_file_goes_unnoticed_or_gives_wrong_data(single, spare, repo):
    single.create_random("a", 64 * KIB)
    repo.save(single)
    scribble(single, "a", [0])
    repo.save(single)
    expected, files = digest(single, "a"), repo.files()
    del files[min(name for name in files if name.startswith("log/"))]
    assert len(files) == 10
    for name, size in files.items():
        for offset in (0, size // 2, size - 1):
            with repo.flipped(name, offset):
                assert [damage["file"] for damage in repo.verify(code=1)["damage"]] == [name]
        with repo.flipped(name):
            restored = repo.collie("restore", spare, code=None)
        assert restored.returncode in ([0] if name.startswith(("log/", "sheepfold")) else [0, 1])
        if restored.returncode == 0:
            assert digest(spare, "a") == expected
            spare.collie("vdi", "delete", "a", "--purge")
        assert listing(spare) == {}


def test_losing_the_log_or_its_newest_entry_loses_no_save(single, spare, folder):
    single.create_random("a", 64 * KIB)
    tags = []
    for _ in range(3):
        scribble(single, "a", [0])
        tags.append(folder.save(single)["save"])
    older, newest = sorted(name for name in folder.files() if name.startswith("log/"))
    folder.remove(newest)
    assert folder.tags() == tags
    folder.remove(older)
    assert [save["tag"] for save in folder.collie("list", None, code=1).json["saves"]] == tags
    assert "log is missing" in folder.restore(spare)["warnings"][0]
    assert digest(spare, "a") == digest(single, "a")
    assert folder.prune(1)["removed"] == tags[:2]
    folder.verify()


@pytest.mark.parametrize("kind", [".index", ".map", "log", "saves"])
def test_a_save_gets_past_damage(single, spare, folder, kind):
    single.create_random("a", 64 * KIB)
    folder.save(single)
    scribble(single, "a", [0])
    damaged = max(name for name in folder.files() if name.endswith(kind) or name.startswith(kind))
    folder.write(damaged, b"")
    folder.save(single)
    folder.prune(1)
    restores(folder, spare, {"a": digest(single, "a")})


def test_nothing_in_a_folder_leads_outside_or_takes_much_memory(single, folder, tmp_path):
    single.create_random("a", 64 * KIB)
    folder.save(single)
    root, outside = Path(folder.location), tmp_path / "outside"
    (index,) = folder.ending(".index")
    whole = folder.read(index)
    for replace in (lambda path: path.symlink_to("/dev/zero"), os.mkfifo, os.mkdir,
                    lambda path: run("truncate", "-s", "1T", path)):
        folder.remove(index)
        replace(root / index)
        said = run("prlimit", f"--data={256 * MIB}", *folder.words("verify", None), code=1).json
        assert [damage["file"] for damage in said["damage"]] == [index]
        (os.rmdir if (root / index).is_dir() else os.unlink)(root / index)
        folder.write(index, whole)

    shutil.move(root / "images", outside)
    (root / "images").symlink_to(outside)
    before = Repository(outside).files()
    for verb, *words in (["save"], ["prune", "--keep", 1], ["verify"]):
        folder.collie(verb, single, *words, code=1)
    assert Repository(outside).files() == before
    (root / "images").unlink()
    shutil.move(outside, root / "images")
    folder.write("saves/notes.txt", b"not ours")
    folder.save(single)
    folder.prune(1)
    assert folder.read("saves/notes.txt") == b"not ours"


def test_the_errors_of_s3_are_retried(single, spare, bucket, relay):
    single.create_random("a", 2 * MIB)
    troubles = itertools.cycle([lambda _: s3_error(503, "SlowDown"), lambda _: (500, b"<html"),
                                lambda _: None, lambda forward: forward() and None,
                                lambda _: s3_error(400, "RequestTimeout")])
    tries = collections.Counter()

    def rule(method, path, forward):
        tries[method, path] += 1
        return next(troubles)(forward) if tries[method, path] == 1 else forward()

    relay.rule = rule
    for _ in range(2):
        single.write_random("a", 2 * MIB)
        bucket.save(single)
    bucket.prune(1)
    assert len(bucket.tags()) == 1
    restores(bucket, spare, {"a": digest(single, "a")})

    tries.clear()
    relay.rule = lambda method, path, _: tries.update([path]) or s3_error(503, "SlowDown")
    bucket.env["AWS_MAX_ATTEMPTS"] = "3"
    assert "in 3 attempts" in bucket.collie("list", None, code=2).stderr and list(tries.values()) == [3]


def test_the_lists_of_s3_are_paged(single, bucket, relay):
    single.create_random("a", BLOCK)
    bucket.save(single)
    # These sort before all that the save needs.
    with ThreadPoolExecutor(4) as pool:
        names = [f"images/{0:016}/{0:016}/{number:016}.index" for number in range(1000)]
        list(pool.map(bucket.write, names, itertools.repeat(b"")))
    paths = []
    relay.rule = lambda method, path, forward: paths.append(path) or forward()
    bucket.prune(1)
    assert [path for path in paths if "continuation-token=" in path]
    assert len(bucket.ending(".index")) == 1
    bucket.verify()


def test_https_takes_only_a_certificate_that_is_vouched_for(single, bucket, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
        "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    single.create_random("a", 2 * MIB)
    with Relay(bucket.minio, tls) as relay:
        bucket.env["AWS_ENDPOINT_URL"] = f"https://127.0.0.1:{relay.server_port}"
        assert "certificate" in bucket.collie("save", single, code=1).stderr
        bucket.env["AWS_CA_BUNDLE"] = str(certificate)
        bucket.save(single)
        assert bucket.verify()["chunks"] == 2


def test_mistakes_with_s3_are_named(single, bucket, relay):
    def refusal(code, **variables):
        return run(*bucket.words("save", single), env=bucket.env | variables, code=code).stderr

    assert "AWS_ACCESS_KEY_ID" in refusal(64, AWS_ACCESS_KEY_ID="")
    assert "one line" in refusal(64, AWS_SESSION_TOKEN="a\r\nx-amz-acl: public-read")
    assert "AWS_ENDPOINT_URL" in refusal(64, AWS_ENDPOINT_URL="127.0.0.1:1")
    assert "SignatureDoesNotMatch" in refusal(1, AWS_SECRET_ACCESS_KEY="wrong")
    relay.rule = lambda method, path, forward: (200, b"") if method == "PUT" else forward()
    assert "If-None-Match" in refusal(1)
    endless = b"<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>"
    relay.rule = lambda method, path, forward: (200, endless) if "list-type" in path else forward()
    assert "listing" in refusal(1)
    relay.rule = lambda method, path, forward: forward()
    # As from a file with DOS line ends.
    refusal(0, **{name: value + "\r" for name, value in bucket.env.items() if name.startswith("AWS")})
    bucket.location = "S3://no-such-bucket"
    assert "NoSuchBucket" in refusal(5)
