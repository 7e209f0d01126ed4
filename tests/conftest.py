"""Fixtures that start real pools, and leave nothing of them behind."""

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
