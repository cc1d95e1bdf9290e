"""What an operator reads: the log is rotated, and colour goes to terminals only."""

import os
import pty
import subprocess

from harness import COLLIE, MIB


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
