"""What a borrowed node offers, and what it reports when the jobs are signalled together with the startd."""

import os

import pytest
from startd_harness import SCHEDD, StartdHarness, only, run_id

from roost.daemons.master.borrowed_node import limit_to_allocation
from roost.daemons.provisioner.node_script import NodeSpec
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


@pytest.mark.parametrize(
    ("gpus", "given", "offered"),
    [
        (0, {"CUDA_VISIBLE_DEVICES": "0,1"}, (4, 4096, "")),
        (2, {"ROOST_CPUS": "2", "ROOST_MEMORY": "0"}, (2, 4096, "0,1")),
        (1, {"ROOST_CPUS": "64", "ROOST_MEMORY": "512", "CUDA_VISIBLE_DEVICES": "3,5"}, (4, 512, "3")),
    ],
)
def test_a_node_offers_no_more_than_was_asked_for_and_given(monkeypatch, gpus, given, offered):
    monkeypatch.setattr(os, "environ", dict(given))
    limit_to_allocation(spec := NodeSpec("n", "slurm", 4, 4096, gpus, Terms(60, 1, 1), {}, "", False))
    assert (spec.cpus, spec.memory_mib, os.environ["CUDA_VISIBLE_DEVICES"]) == offered
