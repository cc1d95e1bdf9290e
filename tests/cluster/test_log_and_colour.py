"""What an operator reads: the log is rotated, and colour goes to terminals only."""

import os
import pty
import re
import subprocess

from harness import COLLIE, MIB, PATIENCE_SECONDS, SHEEP, wait_until


def test_a_full_log_is_rotated_and_three_older_ones_are_kept(empty):
    node = empty.add_node()
    for run in range(4):
        node.start()
        node.stop()
        os.truncate(node.store / "sheep.log", 8 * MIB + run)
    node.start()
    sizes = {path.name: path.stat().st_size for path in node.store.glob("sheep.*.log")}
    assert sizes == {"sheep.1.log": 8 * MIB + 3, "sheep.2.log": 8 * MIB + 2, "sheep.3.log": 8 * MIB + 1}
    assert node.log_tail().count("starts in") == 1


def test_the_journal_gets_priorities_and_no_other_stream_does(empty, tmp_path):
    node = empty.add_node()
    journal = tmp_path / "journal"
    journal.touch()
    env = {"JOURNAL_STREAM": f"{journal.stat().st_dev}:{journal.stat().st_ino}"}
    command = [str(word) for word in (SHEEP, "-f", node.store, "-p", node.port, *node.options)]

    with journal.open("a") as stream, subprocess.Popen(command, stderr=stream, env=env) as sheep:
        try:
            wait_until(lambda: "listening on" in journal.read_text(), "the sheep to start")
            for refused in (command, [SHEEP, "--unknown"]):
                subprocess.run(refused, stderr=stream, env=env, timeout=PATIENCE_SECONDS)
            elsewhere = subprocess.run(command, capture_output=True, env=env, timeout=PATIENCE_SECONDS)
        finally:
            sheep.kill()
    lines = journal.read_text().splitlines()
    assert all(re.match("<[3467]>", line) for line in lines), lines
    assert any(line.startswith("<6>listening on") for line in lines)
    assert "<3>Try 'sheep --help'." in lines and sum(line.startswith("<3>") for line in lines) == 3
    assert elsewhere.stderr.startswith(b"sheep: ")
    assert " info: listening on" in node.log_tail()


def test_colour_is_for_a_terminal_that_wants_it(empty):
    empty.start_formatted(count=1, copies=1)

    def on_a_terminal(*words, **env):
        screen, terminal = pty.openpty()
        with open(screen, "rb", buffering=0) as shown, open(terminal, "wb") as stdout:
            subprocess.run([COLLIE, "-p", str(empty.nodes[0].port), *words], stdout=stdout, check=True,
                           env={"TERM": "xterm", **env})
            return shown.readline()

    assert on_a_terminal("cluster", "info") == b"Cluster status: \033[32mrunning\033[0m\r\n"
    assert on_a_terminal("node", "list").startswith(b"\033[1m")
    assert b"\033" not in on_a_terminal("cluster", "info", NO_COLOR="1")
    assert b"\033" not in on_a_terminal("node", "list", TERM="dumb")
    assert b"\033" not in on_a_terminal("node", "list", "-r") + on_a_terminal("cluster", "info", "--json")
    assert b"\033" not in empty.collie("cluster", "info").stdout + empty.collie("node", "list").stdout
