"""Network and mount namespaces that cannot outlive the test run.

They have no names, so parallel runs cannot collide. A keeper process, which is this file run as a program,
holds each one. When its input ends, even because the tests were killed, it ends all that runs inside.
"""

import contextlib
import os
import select
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

# Debian keeps ip, nft and corosync off an ordinary user's PATH.
SEARCH_PATH = os.environ.get("PATH", os.defpath) + ":/usr/sbin:/sbin"


class Unavailable(Exception):
    """This system does not let the tests make hosts."""


def network_of(pid: int | str) -> str:
    return os.readlink(f"/proc/{pid}/ns/net")


def kill_inhabitants(keeper: int) -> None:
    """Kills all that was started in the keeper's namespace, daemons included, and waits for its end."""
    network = network_of(keeper)
    while True:
        victims = []
        for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):
            with contextlib.suppress(OSError):
                if pid != keeper and network_of(pid) == network:
                    victims.append(os.pidfd_open(pid))
                    signal.pidfd_send_signal(victims[-1], signal.SIGKILL)
        if not victims:
            return
        for victim in victims:
            ended = select.poll()
            ended.register(victim, select.POLLIN)
            ended.poll()
            os.close(victim)


class Namespace:
    def __init__(self) -> None:
        self._keeper = subprocess.Popen(
            ["unshare", "--net", "--mount", sys.executable, __file__, network_of("self")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        assert self._keeper.stdout
        answer = self._keeper.stdout.readline()
        if answer != "ready\n":
            raise Unavailable((answer + self._keeper.communicate()[0]).strip())
        self.pid = self._keeper.pid
        self._children: list[subprocess.Popen[bytes]] = []

    def command(self, *argv: object) -> list[str]:
        """A command line that runs `argv` inside, under the pid that it is started with."""
        enter = ["nsenter", f"--target={self.pid}", "--net", "--mount"]
        return [*enter, "env", f"--chdir={Path.cwd()}", f"PATH={SEARCH_PATH}", *map(str, argv)]

    def run(self, *argv: object, check: bool = True, **options: Any) -> subprocess.CompletedProcess[str]:
        options = {"capture_output": True, "text": True, "timeout": 60, **options}
        result = subprocess.run(self.command(*argv), check=False, **options)
        if check and result.returncode != 0:
            raise RuntimeError(f"{argv} exited with {result.returncode}: {result.stderr}")
        return result

    def spawn(self, *argv: object, **options: Any) -> subprocess.Popen[bytes]:
        self._children.append(subprocess.Popen(self.command(*argv), **options))
        return self._children[-1]

    def kill_processes(self) -> None:
        # By pid as well: a child may not have entered the namespace yet.
        for child in self._children:
            child.kill()
        kill_inhabitants(self.pid)
        while self._children:
            self._children.pop().wait()

    def close(self) -> None:
        try:
            self.kill_processes()
        finally:
            self._keeper.communicate()


def keep(outer_network: str) -> None:
    if network_of("self") == outer_network:
        sys.exit("the keeper must run in a network namespace of its own")
    print("ready", flush=True)
    sys.stdin.read()
    kill_inhabitants(os.getpid())


if __name__ == "__main__":
    keep(sys.argv[1])
