"""The hosts clean up after themselves."""

import os
import select
import subprocess
import sys

from harness import PATIENCE_SECONDS

DOOMED_RUN = """
import sys, pathlib, corosync_hosts
(host,) = corosync_hosts.Hosts(1, pathlib.Path(sys.argv[1]))
daemon = host.run("sh", "-c", "setsid sleep 600 >&- 2>&- & echo $!").stdout
print(host.pid, host.corosync.pid, daemon.strip(), flush=True)
sys.stdin.read()
"""


def test_nothing_outlives_a_run_that_is_killed(make_hosts, tmp_path):
    make_hosts(1)  # Skips where there can be none.
    with subprocess.Popen(
        [sys.executable, "-c", DOOMED_RUN, tmp_path / "doomed"],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as run:
        processes = [os.pidfd_open(int(pid)) for pid in run.stdout.readline().split()]
        run.kill()
    assert len(processes) == 3
    for process in processes:
        assert select.select([process], [], [], PATIENCE_SECONDS)[0]
        os.close(process)
