"""A sheep as its supervisor sees it."""

import signal
import subprocess

import pytest

from harness import PATIENCE_SECONDS, SHEEP


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT], ids=lambda how: how.name)
def test_in_the_foreground_it_logs_to_stderr_and_tidies_up_at_a_signal(empty, how):
    node = empty.add_node()
    pid_files = [node.store / "sheep.pid", empty.folder / "my.pid"]
    socket_file = empty.folder / "nbd"
    words = [SHEEP, node.store, "-f", "-p", node.port, "-P", pid_files[1], f"--nbd=unix:{socket_file}"]

    with subprocess.Popen(list(map(str, words + node.options)), stderr=subprocess.PIPE, text=True) as sheep:
        try:
            assert any("serving NBD" in line for line in sheep.stderr)
            assert [int(path.read_text()) for path in pid_files] == [sheep.pid] * 2
            sheep.send_signal(signal.SIGHUP)
            sheep.send_signal(how)
            assert sheep.wait(PATIENCE_SECONDS) == 0
        finally:
            sheep.kill()

    assert not any(path.exists() for path in [*pid_files, socket_file])
    assert "stopped" in node.log_tail()
