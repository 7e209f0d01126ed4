"""Fixtures that start real pools, and leave nothing of them behind."""

import subprocess
from contextlib import ExitStack, contextmanager

import pytest

pytest.register_assert_rewrite("pools")

from pools import LivePool  # noqa: E402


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
