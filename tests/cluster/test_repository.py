"""Saves, restores and prunes, in a folder and on MinIO."""

import os
import random
import time

import pytest

from contents import BLOCK, REGION, Counter, attached, counted_in, digest, listing, portrait, scribble
from guests import on_a_terminal
from harness import COLLIE, KIB, MIB, run
from test_lost_data import bereft  # noqa: F401


def furnish(cluster):
    """A little of everything that a cluster can have."""
    collie = cluster.collie
    collie("cluster", "set", "leave-grace", "2h")
    collie("vdi", "create", "golden", 3 * REGION)
    scribble(cluster, "golden", [0, REGION - MIB, 2 * REGION], 3 * MIB)
    collie("vdi", "snapshot", "golden", "-s", "v1")
    collie("vdi", "protect", "golden@v1")
    for name in ("web 1", "../羊"):
        collie("vdi", "clone", "golden@v1", name)
        scribble(cluster, name, [BLOCK, REGION + BLOCK])
    with attached(cluster, "web 1") as client:
        client.trim(MIB, 2 * REGION)
    collie("vdi", "snapshot", "web 1", "-s", "small")
    collie("vdi", "resize", "web 1", 4 * REGION)
    scribble(cluster, "web 1", [4 * REGION - BLOCK])
    collie("vdi", "snapshot", "web 1", "-s", "large")
    collie("vdi", "rollback", "web 1@small", "-f")
    collie("vdi", "setattr", "web 1", "notes", stdin=b"line\n\0\xff")
    collie("vdi", "limit", "../羊", "--iops", 50000)
    collie("vdi", "schedule", "../羊", "--every", "1d", "--keep", 7)
    collie("vdi", "protect", "../羊")
    collie("vdi", "create", "odd", 5000, "-c", 2)
    cluster.write_random("odd", 5000)
    collie("vdi", "create", "blank", "10G")
    cluster.create_random("gone", MIB)
    collie("vdi", "snapshot", "gone", "-s", "last")
    collie("vdi", "delete", "gone")


def test_a_cluster_that_is_saved_under_load_comes_back_whole(cluster, new_cluster, repo):
    furnish(cluster)
    cluster.collie("vdi", "create", "busy", 16 * MIB)
    with Counter(cluster, "busy") as guest:
        repo.save(cluster)
        scribble(cluster, "golden", [MIB])
        before = guest.count
        tag = repo.save(cluster)["save"]
        after = guest.count
    cluster.collie("vdi", "rollback", f"busy@{tag}", "-f")
    expected, used = portrait(cluster), cluster.settled_bytes()
    assert [name for name in expected if "backup-" in name and tag not in name] == []
    assert f'backup save "{tag}"' in cluster.collie("cluster", "log").text
    for node in cluster.nodes:
        node.stop()

    repo.verify()
    fresh = new_cluster()
    fresh.start_formatted()
    assert repo.restore(fresh)["warnings"] == []
    assert portrait(fresh) == expected
    assert before <= counted_in(fresh.collie("vdi", "read", "busy").stdout) <= after + 1
    assert fresh.settled_bytes() <= used
    assert listing(fresh)["web 1@small"]["parent"] == "golden@v1"
    assert "backup restore" in fresh.collie("cluster", "log").text
    assert repo.restore(fresh)["bytes_written"] == 0
    assert repo.save(fresh)["bytes_read"] == 0


def test_only_what_has_changed_is_read_and_sent_and_each_point_restores_alone(single, spare, repo):
    size = 40 * MIB
    single.create_random("a", size)
    points = {repo.save(single)["save"]: digest(single, "a")}
    for _ in range(2):
        changed = random.sample(range(0, size, BLOCK), size // BLOCK // 100)
        scribble(single, "a", changed)
        stored = repo.size()
        saved = repo.save(single)
        assert saved["bytes_read"] == len(changed) * BLOCK
        assert saved["bytes_read"] < repo.size() - stored <= saved["bytes_sent"] < 0.02 * size
        points[saved["save"]] = digest(single, "a")
    assert repo.tags() == list(points)
    for number, (tag, expected) in enumerate(points.items()):
        repo.restore(spare, f"a@{tag}", "--as", f"a{number}")
        assert digest(spare, f"a{number}") == expected


@pytest.mark.parametrize("origin", ["kept", "deleted"])
def test_clones_share_their_data_in_the_repository_and_after_a_restore(single, spare, folder, origin):
    single.create_random("golden", 8 * MIB)
    single.collie("vdi", "snapshot", "golden", "-s", "v1")
    for name in "abc":
        single.collie("vdi", "clone", "golden@v1", name)
        scribble(single, name, [MIB])
    if origin == "deleted":
        single.collie("vdi", "delete", "golden", "--purge")
    assert folder.save(single)["bytes_sent"] < 9 * MIB
    scribble(single, "b", [0])
    assert folder.save(single)["bytes_read"] == BLOCK
    folder.restore(spare, "a", "b", "c", *(["golden@v1"] if origin == "kept" else []))
    assert [digest(spare, name) for name in "abc"] == [digest(single, name) for name in "abc"]
    assert spare.settled_bytes() < 9 * MIB


def test_a_clone_restores_alone_and_finds_its_origin_if_that_is_there(single, spare, folder):
    single.create_random("golden", 4 * MIB)
    single.collie("vdi", "snapshot", "golden", "-s", "v1")
    single.collie("vdi", "clone", "golden@v1", "web")
    scribble(single, "web", [0])
    folder.save(single)
    assert folder.restore(spare, "web")["bytes_written"] == 4 * MIB
    assert folder.restore(single, "web", "--as", "web2")["bytes_written"] == BLOCK
    assert digest(spare, "web") == digest(single, "web2") == digest(single, "web")


def test_a_save_follows_a_rollback_a_trim_a_rename_and_the_loss_of_its_snapshot(single, spare, folder):
    single.create_random("a", 2 * MIB + 100)
    single.collie("vdi", "snapshot", "a", "-s", "early")
    points = {}

    def save(name):
        saved = folder.save(single)
        points[f"{name}@{saved['save']}"] = digest(single, name)
        return saved["bytes_read"]

    single.collie("vdi", "resize", "a", 2 * REGION)
    scribble(single, "a", [2 * MIB + 50, REGION])
    save("a")
    with attached(single, "a") as client:
        client.trim(REGION, REGION)
        client.pwrite(bytes(BLOCK), 0)
    save("a")
    single.collie("vdi", "rollback", "a@early", "-f")
    assert save("a") == 0
    single.collie("vdi", "rename", "a", "b")
    scribble(single, "b", [MIB])
    assert save("b") == BLOCK
    single.collie("vdi", "delete", list(points)[-1])
    assert save("b") == BLOCK
    for number, (point, expected) in enumerate(points.items()):
        folder.restore(spare, point, "--as", number)
        assert digest(spare, str(number)) == expected
    single.collie("vdi", "delete", "b")
    assert list(listing(single)) == ["b@early"]


def test_a_restore_never_changes_a_vdi_that_exists(single, folder):
    for name in "ab":
        single.create_random(name, MIB)
    folder.save(single)
    saved = digest(single, "b")
    newer = single.write_random("a", MIB)
    single.collie("vdi", "delete", "b")
    refused = folder.collie("restore", single, code=3)
    assert refused.json["failed"] == ["a"] and "--as" in refused.stderr
    single.assert_serves("a", newer)
    assert digest(single, "b") == saved


def test_chunks_are_compressed_and_encrypted(single, spare, repo, tmp_path):
    keys = [tmp_path / "key", tmp_path / "other"]
    for key in keys:
        run(COLLIE, "cluster", "keygen", key)
    secret = os.urandom(MIB)
    single.collie("vdi", "create", "payroll", 8 * MIB)
    single.collie("vdi", "write", "payroll", stdin=secret + b"plain text. " * (MIB // 2))
    assert repo.save(single, "--repo-key-file", keys[0])["bytes_sent"] < MIB + 64 * KIB
    everything = b"".join(repo.read(name) for name in repo.files())
    assert not [text for text in (secret[5000:5016], b"payroll", b"plain text") if text in everything]

    assert "--repo-key-file" in repo.collie("list", None, code=1).stderr
    for verb in ("save", "restore", "verify"):
        assert "another key" in repo.collie(verb, single, "--repo-key-file", keys[1], code=1).stderr
    repo.env["SHEEPFOLD_REPO_KEY_FILE"] = str(keys[0])
    with repo.flipped(repo.ending(".data")[0]):
        repo.verify(code=1)
    repo.restore(spare)
    assert digest(spare, "payroll") == digest(single, "payroll")

    repo.remove("sheepfold-repository")
    assert "right key" in repo.collie("save", single, "--repo-key-file", keys[1], code=1).stderr
    repo.save(single)
    repo.verify()


def test_a_key_is_not_taken_for_a_plain_repository(single, folder, tmp_path):
    run(COLLIE, "cluster", "keygen", tmp_path / "key")
    folder.save(single)
    refused = folder.collie("save", single, "--repo-key-file", tmp_path / "key", code=1)
    assert "not encrypted" in refused.stderr


def test_a_prune_frees_what_only_older_saves_need(single, spare, repo):
    size = 8 * MIB
    single.create_random("a", size)
    single.collie("vdi", "snapshot", "a", "-s", "v1")
    single.collie("vdi", "clone", "a@v1", "b")
    tags = [repo.save(single)["save"]]
    single.collie("vdi", "delete", "a@v1")
    # No chunk of the first save is then without a block that is needed.
    for name in "ab":
        scribble(single, name, range(0, size, 256 * KIB), 192 * KIB)
    tags += [repo.save(single)["save"] for _ in range(2)]
    assert repo.collie("prune", None, "--keep", 2, "--dry-run").json["removed"] == tags[:1]
    before = repo.size()
    assert repo.tags() == tags and before > 20 * MIB

    pruned = repo.prune(2)
    assert (pruned["removed"], pruned["kept"], repo.tags()) == (tags[:1], 2, tags[1:])
    assert repo.size() < 14.1 * MIB and abs(pruned["bytes_freed"] - (before - repo.size())) < 4 * KIB
    repo.verify()
    files = repo.files()
    repo.prune(2)
    assert repo.files() == files
    scribble(single, "a", [0])
    assert repo.save(single)["bytes_read"] == BLOCK
    repo.restore(spare)
    assert portrait(spare) == portrait(single)
    assert spare.settled_bytes() < 14.1 * MIB


def test_each_vdi_keeps_its_own_saves(single, spare, folder):
    for name in "abc":
        single.create_random(name, 64 * KIB)
    whole = folder.save(single)["save"]
    single.write_random("a", 64 * KIB)
    of_a = [folder.save(single, "a")["save"] for _ in range(2)]
    assert folder.prune(1)["removed"] == of_a[:1]
    # A new cluster, whose timer fires before the restore.
    empty = folder.save(spare)["save"]
    assert folder.prune(1)["removed"] == [] and folder.tags() == [whole, of_a[1], empty]
    folder.restore(spare)
    assert [digest(spare, name) for name in "abc"] == [digest(single, name) for name in "abc"]
    single.collie("vdi", "delete", "c")
    newest = folder.save(single)["save"]
    folder.prune(1)
    assert folder.tags() == [newest]


def test_a_vdi_with_lost_data_is_left_out_and_comes_from_an_older_save(bereft, spare, folder):  # noqa: F811
    node, older = bereft
    whole = spare.create_random("a", MIB)
    first = folder.save(spare)["save"]
    spare.collie("vdi", "delete", "a")
    node.collie("vdi", "create", "b", MIB)
    saved = folder.collie("save", node, code=1).json
    assert (saved["failed"], saved["vdis"], saved["snapshots"]) == (["a@late", "a"], 1, 1)
    assert not folder.collie("list", None).json["saves"][1]["whole"]
    assert [vdi["name"] for vdi in node.json("vdi", "list")["vdis"] if vdi.get("holds")] == ["b"]
    folder.collie("restore", node, "a@early", "--as", "again")
    assert node.collie("vdi", "read", "again").stdout == older
    assert folder.prune(1)["removed"] == []
    assert folder.restore(spare, "-c", 1)["tags"] == sorted([first, saved["save"]])
    spare.assert_serves("a", whole)


def test_a_limit_on_bandwidth_holds_and_a_terminal_shows_progress(single, spare, folder):
    single.create_random("a", 2 * MIB)
    for verb, cluster in (("save", single), ("verify", single), ("restore", spare)):
        began = time.monotonic()
        shown = on_a_terminal(cluster.nodes[0], "backup", verb, folder.location, "--bandwidth", "4M/s")
        assert shown.returncode == 0 and time.monotonic() - began > 0.4
        assert "100%" in shown.text
    assert digest(spare, "a") == digest(single, "a")


def test_what_people_and_scripts_read(single, folder):
    single.create_random("my disk", 64 * KIB)
    single.collie("vdi", "snapshot", "my disk", "-s", "v1")
    tag, vdis, snapshots, read, _ = single.collie("backup", "save", folder.location + "/", "-r").text.split()
    assert (vdis, snapshots, read) == ("1", "1", "65536")
    rows = single.collie("backup", "list", folder.location, "-r", "-v").text.splitlines()
    assert [row.rsplit(" ", 1)[0] for row in rows] == [rf"{tag} my\ disk {own} 65536" for own in ("v1", "-")]
    assert "All is whole: 1 save" in single.collie("backup", "verify", folder.location).text
    pruned = single.collie("backup", "prune", folder.location, "--keep", 1)
    assert pruned.text == "Kept 1 save, and freed 0 B\n"


def test_mistakes_are_named(single, folder, tmp_path):
    def refusal(code, *words):
        return single.collie("backup", *words, code=code).stderr

    assert "cannot open" in refusal(5, "list", folder.location)
    assert "no repository" in refusal(5, "verify", tmp_path / "cluster0" / "group")
    assert "not empty" in refusal(1, "save", tmp_path)
    for location in ("", "https://127.0.0.1/bucket", "s3:/bucket", "s3://", "x" * 5000):
        refusal(64, "save", location)
    assert "--bandwidth" in refusal(64, "save", folder.location, "--bandwidth", 50)
    assert "no VDI" in refusal(5, "save", folder.location, "nothing")
    assert "cannot open" in refusal(5, "list", folder.location)
    folder.save(single)
    assert "no save has" in refusal(5, "list", folder.location, "nothing")
    single.collie("vdi", "create", "a", MIB)
    tag = folder.save(single)["save"]
    assert "name its VDI" in refusal(64, "save", folder.location, f"a@{tag}")
    assert "--keep" in refusal(64, "prune", folder.location)
    assert "--keep" in refusal(64, "prune", folder.location, "--keep", 0)
    for point in ("b", "a@other"):
        assert "not been saved" in refusal(5, "restore", folder.location, point)
    assert "no save named" in refusal(5, "restore", folder.location, "--save", "other")
    assert "--as" in refusal(64, "restore", folder.location, "--as", "b")
    assert "zones" in refusal(1, "restore", folder.location, "a", "--as", "b", "-c", 5)
    folder.write("sheepfold-repository", b"sheepfold-repository 2\n")
    assert "version 2" in refusal(1, "list", folder.location)


def test_a_client_saves_and_restores_only_what_its_rights_cover(empty, folder, tmp_path, monkeypatch):
    monkeypatch.setenv("SHEEPFOLD_KEY_FILE", str(tmp_path / "key"))
    run(COLLIE, "cluster", "keygen", tmp_path / "key")
    empty.add_node().options += ["--key-file", tmp_path / "key"]
    empty.start_formatted(count=1, copies=1)
    data = {name: empty.create_random(name, 64 * KIB) for name in ("web-1", "db")}
    for name, options in {"tenant": ["--admin", "--vdi", "web-*"], "plain": []}.items():
        empty.collie("client", "add", name, tmp_path / name, *options)
    tenant, plain = (["--key-file", tmp_path / name] for name in ("tenant", "plain"))
    for words in (["backup", "save", folder.location], ["vdi", "schedule", "db", "--every", 5, "--keep", 1],
                  ["mirror", "demote", "db"]):
        assert "--admin" in empty.collie(*words, *plain, code=1).stderr
    for words in (["vdi", "schedule", "db", "--off"], ["mirror", "demote", "db"]):
        assert "do not cover" in empty.collie(*words, *tenant, code=1).stderr
    empty.collie("mirror", "demote", "db")
    assert empty.json("mirror", "status", *tenant)["mirrors"] == []
    folder.save(empty)
    assert folder.save(empty, *tenant)["vdis"] == 1
    assert [save["whole"] for save in folder.collie("list", None).json["saves"]] == [True, False]
    for name in data:
        empty.collie("vdi", "delete", name)
    assert folder.collie("restore", empty, *tenant, code=1).json["failed"] == ["db"]
    empty.assert_serves("web-1", data["web-1"])
