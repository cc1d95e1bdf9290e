"""The corosync driver, when hosts, links and Corosync itself fail."""

import signal
import subprocess
import sys

import pytest

from corosync_hosts import wait_until
from probes import see_each_other, stop

# The one probe that announces a loopback address.
ON_LOOPBACK = 65535
# Joins the default group with libcpg alone, and answers each change of members with the bytes in argv[1].
STRANGER = """
import ctypes as c, sys
cpg, handle, text = c.CDLL("libcpg.so.4"), c.c_uint64(), bytes.fromhex(sys.argv[1])
message = (c.c_size_t * 2)(c.cast(text, c.c_void_p).value, len(text))
answer = c.CFUNCTYPE(None)(lambda: print(cpg.cpg_mcast_joined(handle, 2, message, 1), flush=True))
assert cpg.cpg_initialize(c.byref(handle), (c.c_void_p * 2)(None, c.cast(answer, c.c_void_p))) == 1
while cpg.cpg_join(handle, (9).to_bytes(4, sys.byteorder) + b"sheepfold".ljust(128, b"\\0")) != 1: pass
cpg.cpg_dispatch(handle, 3)
"""


@pytest.fixture
def start(start_probe):
    return lambda host, *prefix: start_probe("corosync", host.command(*prefix))


def start_on_each(start, hosts):
    probes = [start(host).joined() for host in hosts]
    see_each_other(*probes)
    return probes


def nobody_died(*probes):
    return all(probe.dead == [] for probe in probes)


def test_death_is_proven_only_on_the_same_host(make_hosts, start):
    a, b = make_hosts(2)
    victim, neighbour, distant = start_on_each(start, [a, a, b])
    assert distant.history[0] == [1, 2, 3]
    victim.kill()
    neighbour.learns_death_of(victim)
    see_each_other(neighbour, distant, start(b).joined())
    assert nobody_died(distant)


def test_a_pid_of_another_namespace_proves_nothing_and_may_collide(make_hosts, start):
    (host,) = make_hosts(1)
    container = ("unshare", "--pid", "--kill-child")
    outside, inside = start(host).joined(), start(host, *container).joined()
    see_each_other(outside, inside)
    assert "one pid namespace" in start(host, *container).refusal()
    inside.exit()
    outside.sees(outside)
    assert nobody_died(outside, inside)


@pytest.mark.parametrize("count", [3, 4])
def test_sides_of_a_partition_merge_with_those_who_joined_meanwhile(count, make_hosts, start):
    hosts = make_hosts(count)
    probes = start_on_each(start, hosts)
    hosts.partition(hosts[:2], hosts[2:])
    see_each_other(*probes[:2])
    see_each_other(*probes[2:])
    newcomers = [start(hosts[0]).joined(), start(hosts[2]).joined()]
    hosts.heal()
    see_each_other(*probes, *newcomers)
    assert nobody_died(*probes, *newcomers)


def test_a_sheep_may_join_while_a_cut_off_host_is_being_dropped(make_hosts, start):
    hosts = make_hosts(3)
    *majority, lone = start_on_each(start, hosts)
    hosts.cut_host(hosts[2])
    majority.append(start(hosts[0]).joined())
    see_each_other(*majority)
    hosts.heal()
    see_each_other(*majority, lone)


def test_the_group_is_whole_again_after_a_cut_link(make_hosts, start):
    hosts = a, b, c = make_hosts(3)
    probes = start_on_each(start, hosts)
    hosts.cut_link(a, c)
    assert not reaches(a, c) and not reaches(c, a)
    assert reaches(a, b) and reaches(c, b)
    hosts.heal()
    hosts.wait_for_ring()
    see_each_other(*probes, start(b).joined())
    assert nobody_died(*probes)


def reaches(host, other):
    """Nothing listens on the port, so a host within reach refuses."""
    knock = f"import socket; socket.create_connection(('{other.address}', 9), 2)"
    return "ConnectionRefusedError" in host.run(sys.executable, "-c", knock, check=False).stderr


def test_a_killed_host_is_absent_and_can_come_back(make_hosts, start):
    hosts = make_hosts(3)
    *survivors, victim = start_on_each(start, hosts)
    hosts[2].kill()
    assert victim.process.wait() == -signal.SIGKILL
    see_each_other(*survivors)
    hosts[2].boot()
    see_each_other(*survivors, start(hosts[2]).joined())
    assert nobody_died(*survivors)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["SIGTERM", "SIGKILL"])
def test_without_corosync_the_last_report_stands_but_for_proven_deaths(how, make_hosts, start):
    a, b = make_hosts(2)
    stranded, neighbour, distant = start_on_each(start, [a, a, b])
    a.stop_corosync(how)
    stranded.logs("Corosync is not running")
    distant.sees(distant)
    assert stranded.history[-1] == [1, 2, 3]
    assert nobody_died(stranded, neighbour, distant)

    neighbour.kill()
    stranded.learns_death_of(neighbour)
    assert stranded.history[-1] == [1, 3]
    a.start_corosync()
    see_each_other(stranded, distant)
    stranded.logs("back in the Corosync group")


def test_the_group_forms_again_after_every_corosync_restarts(make_hosts, start):
    hosts = make_hosts(3)
    probes = start_on_each(start, hosts)
    before = probes[0].count_descriptors()
    for how in (signal.SIGTERM, signal.SIGKILL):
        for host in hosts:
            host.stop_corosync(how)
        for host in hosts:
            host.start_corosync()
        hosts.wait_for_ring()
        probes.append(start(hosts[1]).joined())
        see_each_other(*probes)
    assert nobody_died(*probes)
    probes[0].has_descriptors(before)


def test_a_frozen_corosync_holds_up_neither_leaving_nor_exiting_nor_refusing(make_hosts, start):
    (host,) = make_hosts(1)
    leaver, stayer = start_on_each(start, [host, host])
    stop(host.corosync)
    leaver.leave()
    leaver.exit()
    stayer.learns_death_of(leaver)
    assert "Corosync has not answered" in start(host).refusal()
    host.restart_corosync(signal.SIGKILL)
    see_each_other(stayer, start(host).joined())


def test_a_frozen_corosync_merges_again_when_it_thaws(make_hosts, start):
    hosts = make_hosts(3)
    probes = start_on_each(start, hosts)
    stop(hosts[2].corosync)
    see_each_other(*probes[:2])
    hosts[2].corosync.send_signal(signal.SIGCONT)
    see_each_other(*probes)
    assert nobody_died(*probes)


def test_joining_without_corosync_says_what_to_start(make_hosts, start):
    (host,) = make_hosts(1)
    host.stop_corosync()
    assert "systemctl start corosync" in start(host).refusal()


def test_joining_as_another_user_says_what_to_allow(make_hosts, start):
    (host,) = make_hosts(1)
    as_nobody = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")
    assert "uid: 65534" in start(host, *as_nobody).refusal()


def test_a_loopback_address_is_refused_across_hosts_whoever_comes_first(make_hosts, start, start_probe):
    a, b = make_hosts(2)
    member = start(a).joined()
    assert "--myaddr" in start_probe("corosync", b.command(), number=ON_LOOPBACK).refusal()
    neighbour = start_probe("corosync", a.command(), number=ON_LOOPBACK).joined()
    assert "--myaddr" in start(b).refusal()
    see_each_other(member, neighbour)


def start_stranger(host, message):
    stranger = host.spawn(sys.executable, "-c", STRANGER, message.hex(), stdout=subprocess.PIPE)
    assert stranger.stdout.readline() == b"1\n"
    return stranger


def test_an_unknown_version_is_refused_by_name_and_does_not_disturb_members(make_hosts, start):
    (host,) = make_hosts(1)
    member = start(host).joined()
    stranger = start_stranger(host, b"sheepfold-group\n\x00\x07")
    member.logs("version 7")
    assert "version 7" in start(host).refusal()
    stranger.kill()
    stranger.communicate()
    see_each_other(member, start(host).joined())


def test_a_member_that_is_no_sheep_is_ignored(make_hosts, start):
    (host,) = make_hosts(1)
    start_stranger(host, b"\xff" * 10_000)
    probe = start(host).joined()
    assert probe.history == [[1]]
    probe.logs("not the announcement of a sheep")


def test_a_full_group_refuses_one_more(make_hosts, start):
    (host,) = make_hosts(1)
    probes = []
    # Every member answers each arrival, and once only for those that come together.
    while len(probes) < 128:
        probes += [probe.joined() for probe in [start(host) for _ in range(4)]]
    see_each_other(*probes)
    assert "128 sheep" in start(host).refusal()
    probes.pop().kill()
    see_each_other(*probes)

    rivals = [start(host) for _ in range(4)]
    wait_until(lambda: sum(rival.process.poll() is not None for rival in rivals) >= 3, rivals.__repr__)
    (winner,) = (rival for rival in rivals if rival.process.poll() is None)
    assert all("128 sheep" in rival.refusal() for rival in rivals if rival is not winner)
    see_each_other(*probes, winner.joined())
