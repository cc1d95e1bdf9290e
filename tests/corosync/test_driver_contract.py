"""What every group driver promises, to sheep on one host."""

import pytest

from probes import see_each_other


@pytest.fixture(params=["local", "corosync"])
def start(request, tmp_path, make_hosts, start_probe):
    if request.param == "local":
        return lambda group="flock", **options: start_probe(f"local:{tmp_path}/{group}", **options)
    (host,) = make_hosts(1)
    return lambda group="flock", **options: start_probe(f"corosync:{group}", host.command(), **options)


def test_the_first_report_names_all_who_are_there_in_order_of_start_id(start):
    probes = [start(number=number).joined() for number in (300, 2, 40)]
    assert [probe.history[0] for probe in probes] == [[300], [2, 300], [2, 40, 300]]
    see_each_other(*probes)


def test_of_any_two_that_join_at_once_one_sees_the_other_in_its_first_report(start):
    probes = [start() for _ in range(16)]
    first = {probe.number: probe.joined().history[0] for probe in probes}
    assert all(one in first[other] or other in first[one] for one in first for other in first)
    see_each_other(*probes)


def test_only_changes_are_reported(start):
    watcher = start().joined()
    visitor = start().joined()
    watcher.sees(watcher, visitor)
    last = start().joined()
    watcher.sees(watcher, visitor, last)
    assert watcher.history == [[1], [1, 2], [1, 2, 3]]


def test_a_sheep_that_leaves_is_absent_and_gets_no_more_reports(start):
    stayer, leaver = start().joined(), start().joined()
    see_each_other(stayer, leaver)
    leaver.leave()
    stayer.sees(stayer)
    see_each_other(stayer, start().joined())
    leaver.exit()
    assert leaver.history == [[1, 2]]
    stayer.learns_death_of(leaver)


def test_a_killed_sheep_is_reported_dead_once_and_never_present_again(start):
    *survivors, victim = probes = [start().joined() for _ in range(3)]
    see_each_other(*probes)
    victim.process.kill()  # Not reaped: a zombie is dead too.
    for survivor in survivors:
        survivor.learns_death_of(victim)
    successor = start().joined()
    see_each_other(*survivors, successor)
    assert successor.history[0] == [1, 2, 4]
    for survivor in survivors:
        assert survivor.dead == [victim.number]
        death = next(index for index, report in enumerate(survivor.reports) if report["dead"])
        assert all(victim.number not in present for present in survivor.history[death:])


def test_a_stopped_sheep_is_not_dead_holds_up_nobody_and_catches_up(start):
    watcher, sleeper = start().joined(), start().joined()
    see_each_other(watcher, sleeper)
    sleeper.stop()
    newcomer = start().joined()
    watcher.sees(watcher, sleeper, newcomer)
    sleeper.resume()
    see_each_other(watcher, sleeper, newcomer)
    assert watcher.dead == sleeper.dead == newcomer.dead == []


def test_groups_are_separate(start):
    long_name = "x" * 127
    ours, theirs = [], []
    for _ in range(2):
        ours.append(start(long_name + "a").joined())
        theirs.append(start(long_name + "b").joined())
    see_each_other(*ours)
    see_each_other(*theirs)
    assert ours[0].history == [[1], [1, 3]]


def test_visitors_leave_no_descriptors_behind(start):
    watcher = start().joined()
    before = watcher.count_descriptors()
    for _ in range(5):
        visitor = start().joined()
        watcher.sees(watcher, visitor)
        visitor.kill()
        watcher.learns_death_of(visitor)
    watcher.has_descriptors(before)
