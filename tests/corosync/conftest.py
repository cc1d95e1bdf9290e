import contextlib
import itertools
import os
import warnings

import pytest

from corosync_hosts import Hosts
from hosted_cluster import HostedCluster
from namespaces import Unavailable
from probes import Probe

CLUSTER = pytest.StashKey[HostedCluster]()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.failed and CLUSTER in item.stash:
        report.sections.append(("sheep logs", item.stash[CLUSTER].logs()))


@pytest.fixture
def make_hosts(tmp_path):
    """`make_hosts(3)` gives three hosts in one ring, until the end of the test."""
    folders = (tmp_path / f"hosts{number}" for number in itertools.count(1))
    with contextlib.ExitStack() as cleanup:

        def make(count):
            try:
                return cleanup.enter_context(Hosts(count, next(folders)))
            except Unavailable as cause:
                message = f"NOT TESTED: Corosync hosts need root, network namespaces and nftables ({cause})"
            if os.environ.get("CI", "").lower() in ("true", "1"):
                pytest.fail(message)
            warnings.warn(message)
            pytest.skip(message)

        yield make


@pytest.fixture
def hosted_cluster(request, make_hosts, tmp_path):
    """`hosted_cluster(3)` gives three hosts with a sheep each, not started yet."""
    with contextlib.ExitStack() as cleanup:

        def make(count):
            cluster = cleanup.enter_context(HostedCluster(make_hosts(count), tmp_path / "sheep"))
            request.node.stash[CLUSTER] = cluster
            return cluster

        yield make


@pytest.fixture
def start_probe(tmp_path):
    """`start_probe(cluster, prefix)` starts a member with the next number, under the command `prefix`."""
    numbers = itertools.count(1)
    probes = []

    def start(cluster, prefix=(), number=None):
        number = number or next(numbers)
        probes.append(Probe(number, cluster, prefix, tmp_path / f"probe{number}.log"))
        return probes[-1]

    yield start
    # All at once, or each would first hear of every earlier death.
    for probe in probes:
        probe.process.kill()
    for probe in probes:
        probe.kill()
