"""Hosts that run real Corosync daemons, with the settings of examples/corosync.conf.

    with Hosts(3, folder) as hosts:          # or the fixture: hosts = make_hosts(3)
        a, b, c = hosts
        a.spawn(program, "--myaddr", a.address)
        hosts.partition([a, b], [c])
        hosts.heal()

Each host has its own network, /run and /dev/shm. The other files and the pids are those of the tests.
"""

import contextlib
import itertools
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from harness import PATIENCE_SECONDS, ROOT
from namespaces import SEARCH_PATH, Namespace, Unavailable

PROGRAMS = ("corosync", "corosync-cmapctl", "corosync-keygen", "ip", "nft", "nsenter", "unshare")


def wait_until(condition: Callable[[], object], describe: Callable[[], str]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(describe())
        time.sleep(0.01)


class Host(Namespace):
    corosync: subprocess.Popen[bytes]

    def __init__(self, number: int, switch: Namespace, config: Path) -> None:
        super().__init__()
        self.number = number
        self.address = f"10.77.0.{number}"
        self.log = config.with_name(f"corosync{number}.log")
        self._switch = switch
        self._port = f"port{number}"
        self._config = config

    def __repr__(self) -> str:
        return f"host{self.number}"

    def install(self) -> None:
        for folder in ("/run", "/dev/shm", "/var/lib/corosync"):
            self.run("mount", "-t", "tmpfs", "tmpfs", folder)
        cable = f"link add name {self._port} master bridge0 up type veth peer name eth0 netns {self.pid}"
        self._switch.run("ip", *cable.split())
        settings = f"address add {self.address}/24 dev eth0\nlink set eth0 up\nlink set lo up\n"
        self.run("ip", "-batch", "-", input=settings)
        self.drop_packets_from([])

    def drop_packets_from(self, hosts: Iterable["Host"]) -> None:
        """Replaces the earlier list. Dropping on arrival gives the sender no error, as with a real cut."""
        rules = [
            "flush ruleset",
            "add table ip cut",
            "add chain ip cut input { type filter hook input priority 0; }",
            *(f"add rule ip cut input ip saddr {host.address} drop" for host in hosts),
        ]
        self.run("nft", "-f", "-", input="\n".join(rules) + "\n")

    def use_jumbo_frames(self) -> None:
        self._switch.run("ip", "link", "set", self._port, "mtu", 9000)
        # Segments that are offloaded would pass any port.
        self.run("ip", "link", "set", "eth0", "mtu", 9000, "gso_max_segs", 1)

    def drop_jumbo_frames(self) -> None:
        """At its switch port, so the host is not told."""
        self._switch.run("ip", "link", "set", self._port, "mtu", 1500)

    def start_corosync(self) -> None:
        """Returns once it answers. It begins alone, and merges with the others a little later."""
        with self.log.open("a") as log:
            self.corosync = self.spawn(
                "corosync", "-f", "-c", self._config, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        wait_until(lambda: self.corosync.poll() is not None or self.ring(), self.log.read_text)
        assert self.corosync.poll() is None, self.log.read_text()

    def stop_corosync(self, how: signal.Signals = signal.SIGTERM) -> None:
        self.corosync.send_signal(how)
        self.corosync.wait(PATIENCE_SECONDS)

    def restart_corosync(self, how: signal.Signals = signal.SIGTERM) -> None:
        self.stop_corosync(how)
        self.start_corosync()

    def ring(self) -> set[int]:
        """The numbers of the hosts that this one's Corosync counts as members."""
        listing = self.run("corosync-cmapctl", "runtime.members", check=False).stdout
        return {int(number) for number in re.findall(r"members\.(\d+)\.status \(str\) = joined", listing)}

    def kill(self) -> None:
        """Like a loss of power: the cable goes first, so that peers get no reset."""
        self._switch.run("ip", "link", "set", self._port, "down")
        self.kill_processes()
        self.run("find", "/run", "/dev/shm", "-mindepth", "1", "-delete")

    def boot(self) -> None:
        """Brings a killed host back, with only Corosync running."""
        self._switch.run("ip", "link", "set", self._port, "up")
        self.start_corosync()


class Hosts:
    """`count` hosts on one switch, in one ring. Raises Unavailable where the system does not allow them."""

    def __init__(self, count: int, folder: Path) -> None:
        if missing := [name for name in PROGRAMS if not shutil.which(name, path=SEARCH_PATH)]:
            raise Unavailable(f"not installed: {', '.join(missing)}")
        folder.mkdir(parents=True, exist_ok=True)
        self._hosts: list[Host] = []
        self._cuts: set[frozenset[Host]] = set()
        config, key = folder.resolve() / "corosync.conf", folder.resolve() / "authkey"
        with contextlib.ExitStack() as cleanup:
            switch = cleanup.enter_context(contextlib.closing(Namespace()))
            try:
                switch.run("ip", "link", "add", "name", "bridge0", "up", "type", "bridge")
                for number in range(1, count + 1):
                    host = Host(number, switch, config)
                    cleanup.callback(host.close)
                    host.install()
                    self._hosts.append(host)
            except RuntimeError as refusal:
                raise Unavailable(str(refusal)) from refusal
            switch.run("corosync-keygen", "-k", key)
            config.write_text(configuration(self._hosts, key))
            for host in self:
                host.start_corosync()
            self.wait_for_ring()
            self._cleanup = cleanup.pop_all()

    def __enter__(self) -> "Hosts":
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def __iter__(self) -> Iterator[Host]:
        return iter(self._hosts)

    def __getitem__(self, index: int) -> Host:
        return self._hosts[index]

    def wait_for_ring(self, *hosts: Host) -> None:
        """Until these hosts, or all, see each other and nobody else."""
        side = hosts or self._hosts
        numbers = {host.number for host in side}
        wait_until(
            lambda: all(host.ring() == numbers for host in side),
            lambda: f"expected the ring {numbers}, but have { {host: host.ring() for host in side} }",
        )

    def partition(self, *sides: Sequence[Host]) -> None:
        """Cuts every link between two of the sides. Cuts add up until `heal`."""
        for one, other in itertools.combinations(sides, 2):
            self._cuts.update(frozenset(pair) for pair in itertools.product(one, other))
        self._apply_cuts()

    def cut_link(self, one: Host, other: Host) -> None:
        self.partition([one], [other])

    def cut_host(self, host: Host) -> None:
        self.partition([host], [other for other in self if other is not host])

    def heal(self) -> None:
        self._cuts.clear()
        self._apply_cuts()

    def _apply_cuts(self) -> None:
        for host in self:
            host.drop_packets_from(other for other in self if frozenset((host, other)) in self._cuts)


def configuration(hosts: list[Host], key: Path) -> str:
    """The example, with these hosts and this key, and a daemon that leaves the rest of the system alone."""
    text = (ROOT / "examples/corosync.conf").read_text().replace("/etc/corosync/authkey", str(key))
    text = re.sub(r"^(nodelist|logging) \{$.*?^\}$", "", text, flags=re.MULTILINE | re.DOTALL)
    lines = ["system {", "sched_rr: no", "move_to_root_cgroup: no", "}"]
    lines += ["logging {", "to_stderr: yes", "to_syslog: no", "to_logfile: no", "timestamp: hires", "}"]
    lines += ["nodelist {"]
    for host in hosts:
        lines += ["node {", f"name: {host}", f"nodeid: {host.number}", f"ring0_addr: {host.address}", "}"]
    return text + "\n".join([*lines, "}", ""])
