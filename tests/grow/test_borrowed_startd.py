"""An engine signals a node's jobs together with its startd, and either may notice first."""

import pytest
from startd_harness import SCHEDD, StartdHarness, only, run_id

from roost.daemons.startd.borrowed import SIGNAL_SPREAD_S, BorrowedStartd, Terms
from roost.daemons.startd.effects import RunReported
from roost.protocol.addresses import COLLECTOR
from roost.protocol.core import Connected, Shutdown
from roost.protocol.messages.claims import Ending, ProcessExit, RunEnded


@pytest.fixture
def node():
    harness = StartdHarness()
    harness.core = BorrowedStartd(harness.core, Terms(3600, 300, 600))
    harness.step(Connected(COLLECTOR))
    harness.run()
    return harness


def exit_with(code):
    return RunReported(SCHEDD, RunEnded(run_id(0), Ending.EXITED, 0, exit=ProcessExit(code)))


@pytest.mark.parametrize(
    "events",
    [(exit_with(143), Shutdown()), (Shutdown(), exit_with(143)), (Shutdown(), exit_with(0))],
    ids=["the job first", "the startd first", "the job catches the signal"],
)
def test_a_job_that_ends_with_its_allocation_is_evicted(node, events):
    assert (
        only(RunEnded, [action for event in events for action in node.step(event)]).ending is Ending.EVICTED
    )


def test_a_success_is_reported_at_once(node):
    assert only(RunEnded, node.step(exit_with(0))).ending is Ending.EXITED


def test_a_failure_of_the_jobs_own_is_reported_soon(node):
    node.step(exit_with(1))
    assert only(RunEnded, node.wait(SIGNAL_SPREAD_S)).ending is Ending.EXITED
