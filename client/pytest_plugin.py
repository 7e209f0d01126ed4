"""The fixtures `roost_pool` and `roost_module_pool`. docs/how-to/testing-with-roost.md is their manual.

pytest loads this module into every run, so until a test asks for a pool it imports nothing of Roost's and
hooks into no test.
"""

from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from pluggy import Result

    from .api.temporary import TemporaryPool


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "roost(nodes, settings, config, like): the arguments of roost_pool's TemporaryPool"
    )


@pytest.fixture
def roost_pool(request: pytest.FixtureRequest) -> "Iterator[TemporaryPool]":
    """A running HTCondor-compatible pool, with CONDOR_CONFIG set and the condor_* commands on PATH.

    Give it nodes, settings or a site with @pytest.mark.roost(like="ospool"), or by indirect parameters.
    """
    yield from _running_pool(request)


@pytest.fixture(scope="module")
def roost_module_pool(request: pytest.FixtureRequest) -> "Iterator[TemporaryPool]":
    """As roost_pool, but the tests of a module share it. It reads the module's `pytestmark`."""
    yield from _running_pool(request)


def _running_pool(request: pytest.FixtureRequest) -> "Iterator[TemporaryPool]":
    from roost.base.errors import UserError

    from .api.temporary import TemporaryPool

    mark = request.node.get_closest_marker("roost") or pytest.mark.roost
    try:
        pool = TemporaryPool(*mark.args, **{**mark.kwargs, **getattr(request, "param", {})})
        pool.start()
    except UserError as error:
        raise pytest.fail.Exception(f"The Roost pool did not start: {error}", pytrace=False) from None
    request.addfinalizer(pool.close)
    reporter = _Reporter(pool)
    request.config.pluginmanager.register(reporter)
    with pytest.MonkeyPatch.context() as patch:
        for name, value in pool.environment().items():
            patch.setenv(name, value)
        yield pool
    request.config.pluginmanager.unregister(reporter)


class _Reporter:
    """Adds the state of a pool to the report of each test that fails while it runs."""

    def __init__(self, pool: "TemporaryPool") -> None:
        self._pool = pool

    # The newer `wrapper=True` would stop every run of a pytest whose pluggy is older than 1.2.
    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self) -> "Generator[None, Result[pytest.TestReport], None]":
        report = (yield).get_result()
        if report.failed:
            report.sections.append(("Roost pool", "\n".join([*self._pool.warnings, self._state()])))

    def _state(self) -> str:
        from roost.base.errors import UserError

        try:
            return self._pool.why()
        except UserError as error:
            return str(error)
