import contextlib
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from harness import MIB, Cluster, PortBlock
from repositories import MINIO, NO_MINIO, Bucket, Minio, Relay, Repository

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


@pytest.fixture
def spare(new_cluster):
    """Like `single`, and a second cluster beside it."""
    made = new_cluster()
    made.start_formatted(count=1, copies=1)
    return made


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    if not MINIO:
        pytest.skip(NO_MINIO)
    # Its syncs would take most of the time, and test nothing of ours.
    in_memory = os.path.isdir("/dev/shm") and shutil.disk_usage("/dev/shm").free > 2048 * MIB
    place = tempfile.mkdtemp(prefix="minio-", dir="/dev/shm" if in_memory else tmp_path_factory.getbasetemp())
    with PortBlock() as block, Minio(Path(place), block.take()) as server:
        server.await_ready()
        yield server


@pytest.fixture
def folder(tmp_path):
    """A backup repository that is yet to be made, as are the next two."""
    yield Repository(tmp_path / "back ups" / "repo")
    shutil.rmtree(tmp_path / "back ups", ignore_errors=True)


@pytest.fixture
def bucket(minio):
    return Bucket(minio)


@pytest.fixture(params=["folder", "bucket"])
def repo(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def relay(bucket):
    """All of collie's requests to the bucket pass through it."""
    with Relay(bucket.minio) as server:
        bucket.go_through(server.server_port)
        yield server
