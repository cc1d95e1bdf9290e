import contextlib

import pytest

from harness import Cluster, PortBlock

CLUSTERS = pytest.StashKey[list]()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.failed:
        for cluster in item.stash.get(CLUSTERS, []):
            report.sections.append((f"sheep logs of {cluster.folder.name}", cluster.logs()))


@pytest.fixture
def new_cluster(request, tmp_path):
    """Makes clusters that have no nodes yet."""
    clusters = request.node.stash.setdefault(CLUSTERS, [])
    with contextlib.ExitStack() as stack:
        def make(**options):
            clusters.append(stack.enter_context(Cluster(tmp_path / f"cluster{len(clusters)}", **options)))
            return clusters[-1]
        yield make


@pytest.fixture
def empty(new_cluster):
    """A cluster with no nodes yet."""
    return new_cluster()


@pytest.fixture
def cluster(new_cluster):
    """Three running nodes in three zones, formatted with three copies."""
    made = new_cluster()
    made.start_formatted()
    return made


@pytest.fixture
def single(empty):
    """One running node, formatted with one copy."""
    empty.start_formatted(count=1, copies=1)
    return empty


@pytest.fixture
def port():
    """A port on which nothing listens."""
    with PortBlock() as block:
        yield block.take()
