"""The commands of the runbook's page on disasters, and of the units, as they stand there."""

import re
import shlex
import shutil
import subprocess

import pytest

from contents import digest, listing, portrait, scribble
from harness import COLLIE, KIB, ROOT, run, wait_until


def follow(heading, places):
    """Runs the commands under that heading, with our places for those of the example."""
    section = (ROOT / "docs/disaster.md").read_text().partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    script = "".join(re.findall(r"```sh\n(.*?)```", section, re.S))
    assert "collie" in script
    script = re.sub("|".join(map(re.escape, places)), lambda old: shlex.quote(str(places[old[0]])), script)
    assert "example" not in script
    run("bash", "-ec", f'collie() {{ "$0" "$@"; }}\n{script}', COLLIE)


def test_from_a_repository(cluster, new_cluster, folder):
    for name in ("db", "web"):
        cluster.create_random(name, 64 * KIB)
    cluster.collie("cluster", "set", "trash", "on")
    folder.save(cluster)
    expected = portrait(cluster)
    for node in cluster.nodes:
        node.stop()
    fresh = new_cluster()
    fresh.start_blank()
    follow("From a repository", {"/mnt/backup": folder.location, "new.example": fresh.nodes[0].address})
    assert portrait(fresh) == expected


def test_to_the_mirror_and_back(new_cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("SHEEPFOLD_KEY_FILE", str(tmp_path / "key"))
    run(COLLIE, "cluster", "keygen", tmp_path / "key")
    main, standby = new_cluster(), new_cluster()
    for site in (main, standby):
        site.add_node().options += ["--key-file", tmp_path / "key"]
        site.start_formatted(count=1, copies=1)
    places = {"main.example": main.nodes[0].address, "standby.example": standby.nodes[0].address,
              "main.key": tmp_path / "key", "standby.key": tmp_path / "key"}
    for name in ("db", "web"):
        main.create_random(name, 64 * KIB)
    main.collie("mirror", "run", "--once", "--to", standby.nodes[0].address,
                "--to-key-file", tmp_path / "key")
    unsent = main.write_random("db", 64 * KIB)
    main.nodes[0].stop()

    follow("To the mirror", places)
    newest = {name: standby.write_random(name, 64 * KIB) for name in ("db", "web")}
    main.nodes[0].start()
    main.settle()
    follow("Back to the first site", places)
    for name, data in newest.items():
        main.assert_serves(name, data)
        assert [site.json("mirror", "status", name)["mirrors"][0]["role"] for site in (main, standby)] == [
            "primary", "copy"]
    (kept,) = [name for name in listing(main) if name.startswith("db@discarded")]
    main.assert_serves(kept, unsent)


def commands_of(unit, **variables):
    """As systemd expands them: ${NAME} within a word, and $NAME into words."""
    text = (ROOT / "packaging" / unit).read_text()
    preset = (word.split("=", 1) for word in re.search(r"^Environment=(.*)", text, re.M)[1].split())
    variables = {**dict(preset), **variables}
    for line in re.findall(r"^ExecStart=collie (.*)", text, re.M):
        words = [COLLIE]
        for word in line.split():
            if plain := re.fullmatch(r"\$(\w+)", word):
                words += variables[plain[1]].split()
            else:
                words.append(re.sub(r"\${(\w+)}", lambda name: variables[name[1]], word))
        yield words


def test_the_units_save_prune_and_mirror(single, spare, folder):
    single.create_random("a", 64 * KIB)
    options = f"-p {single.nodes[0].port}"
    for _ in range(2):
        scribble(single, "a", [0])
        for words in commands_of("sheepfold-backup@.service", REPO=folder.location, KEEP="1",
                                 COLLIE_OPTIONS=options):
            run(*words)
    assert len(folder.tags()) == 1
    folder.restore(spare, "a", "--as", "restored")
    (words,) = commands_of("sheepfold-mirror@.service", TO=spare.nodes[0].address, COLLIE_OPTIONS=options)
    with subprocess.Popen(words) as mirror:
        try:
            wait_until(lambda: spare.json("mirror", "status")["mirrors"], "the copy")
        finally:
            mirror.terminate()
    assert digest(spare, "a") == digest(spare, "restored") == digest(single, "a")


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="NOT TESTED: there is no systemd")
def test_systemd_accepts_the_units(tmp_path):
    units = ["sheepfold-backup@.service", "sheepfold-backup@.timer", "sheepfold-mirror@.service"]
    for unit in units:
        text = (ROOT / "packaging" / unit).read_text()
        (tmp_path / unit).write_text(text.replace("=collie ", f"={COLLIE} "))
    loaded = run("systemd-analyze", "verify", "--man=no", *(unit.replace("@", "@a") for unit in units),
                 env={"SYSTEMD_UNIT_PATH": f"{tmp_path}:"})
    assert "sheepfold" not in loaded.stderr
