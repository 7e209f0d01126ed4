"""Each test's marker, and fixtures that start real pools and leave nothing of them behind."""

import subprocess
from contextlib import ExitStack, contextmanager

import pytest

pytest.register_assert_rewrite("pools")

from pools import LivePool  # noqa: E402

MARKERS = {
    "unit": "starts no pool and no job",
    "simulation": "runs whole pools in virtual time",
    "processes": "starts real pools, jobs or commands",
    "containers": "builds and runs the Compose pool",
}
PROCESS_FIXTURES = {"start_pool", "start_module_pool", "roost_pool", "roost_module_pool", "small_disk"}
# A test that uses none of those fixtures has the marker of its path, or else "unit".
MARKER_BY_PATH = {
    "tests/containers": "containers",
    "tests/simulation": "simulation",
    "tests/grow/test_decisions.py": "simulation",
    "tests/client": "processes",
    "tests/daemons/execution": "processes",
    "tests/daemons/startd/starter": "processes",
    "tests/daemons/startd/node/test_gpus.py": "processes",
    "tests/dashboard/test_metrics.py": "processes",
    "tests/dashboard/test_views.py": "processes",
    "tests/grow/engines": "processes",
    "tests/pool": "processes",
    "tests/scenarios": "processes",
    "tests/test_site.py": "processes",
    "tests/tools/roost/test_completion.py": "processes",
}
# These are also marked "slow", which keeps .ci/check under ten minutes on two cores. CI runs them.
SLOW_PATHS = (
    "tests/containers",
    "tests/daemons/execution/limits/test_cgroup_v2.py",
    "tests/dashboard/test_browser.py",
    "tests/grow/engines",
    "tests/pool/test_benchmarks.py",
    "tests/pool/test_container_jobs.py",
    "tests/pool/test_s3.py",
    "tests/simulation/faults/test_trial.py",
    "tests/simulation/test_shortcuts.py",
)


def pytest_configure(config):
    assert [path for path in (*MARKER_BY_PATH, *SLOW_PATHS) if not (config.rootpath / path).exists()] == []
    config.addinivalue_line("markers", "slow: runs many seeds, or starts a large program such as Docker")
    for name, meaning in MARKERS.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")


def marker_of(item):
    if PROCESS_FIXTURES.intersection(item.fixturenames):
        return "processes"
    place = item.path.relative_to(item.config.rootpath)
    return next((name for path, name in MARKER_BY_PATH.items() if place.is_relative_to(path)), "unit")


def pytest_itemcollected(item):
    item.add_marker(marker_of(item))
    if any(item.path.is_relative_to(item.config.rootpath / path) for path in SLOW_PATHS):
        item.add_marker("slow")


@contextmanager
def pool_starter(folders):
    with ExitStack() as stack:

        def start(settings="", nodes=None, up=True):
            live = LivePool(folders.mktemp("pool"))
            stack.callback(live.close)
            live.configure(settings, nodes)
            if up:
                live.up()
            return live

        yield start


@pytest.fixture
def start_pool(tmp_path_factory):
    """start_pool(settings="", nodes={host: text}, up=True) gives a `LivePool` for this test."""
    with pool_starter(tmp_path_factory) as start:
        yield start


@pytest.fixture(scope="module")
def start_module_pool(tmp_path_factory):
    """The same, for module-scoped fixtures."""
    with pool_starter(tmp_path_factory) as start:
        yield start


@pytest.fixture
def pool(start_pool):
    """A pool with one node of four cores."""
    return start_pool()


@pytest.fixture
def small_disk(tmp_path):
    (folder := tmp_path / "disk").mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", folder], capture_output=True
    ).returncode:
        pytest.skip("cannot mount a small file system")
    yield str(folder)
    subprocess.run(["umount", "--lazy", folder], check=True)
