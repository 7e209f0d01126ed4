"""Seeded faults on the real cores. A seed that fails is replayed with the command in its message."""

import os
import subprocess
import sys

import pytest

from roost.simulation.faults.__main__ import PROGRAM, main
from roost.simulation.faults.trial import run_trial
from roost.simulation.faults.users import JOB_KINDS

SEEDS, SEEDS_PER_TEST = 200, 20


def assert_holds(seed, focus=()):
    _, failure, trace = run_trial(seed, focus)
    if failure:
        ending = "\n".join(list(trace.lines())[-40:])
        raise AssertionError(f"{ending}\n{focus or f'{PROGRAM} --replay {seed}'}") from failure


@pytest.mark.parametrize("first", range(0, SEEDS, SEEDS_PER_TEST))
def test_every_invariant_holds(first):
    for seed in range(first, first + SEEDS_PER_TEST):
        assert_holds(seed)


@pytest.mark.parametrize("kind", JOB_KINDS)
def test_each_kind_of_job_survives_crashes_and_partitions(kind):
    assert_holds(list(JOB_KINDS).index(kind), (kind, "crash point", "partition"))


@pytest.mark.parametrize("seed", range(10))
def test_short_jobs_run_with_the_edits_that_their_history_shows(seed):
    assert_holds(seed, ("short", "edit short jobs"))


def test_a_job_may_start_while_a_large_edit_is_under_way():
    assert_holds(23828)


def test_a_seed_gives_the_same_trace_in_any_process():
    script = "from roost.simulation.faults.__main__ import main\nfor n in {}: main(['--replay', str(n)])"

    def traces(hash_seed, seeds):
        command, env = (
            [sys.executable, "-c", script.format(seeds)],
            os.environ | {"PYTHONHASHSEED": hash_seed},
        )
        printed = subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout
        return sorted(printed.split("all invariants held\n"))

    forwards = traces("1", "range(8)")
    assert len(forwards) == 9
    assert forwards == traces("2", "reversed(range(8))")


def test_the_trace_is_readable(capsys):
    assert main(["--replay", "3"]) == 0
    trace = capsys.readouterr().out
    for words in ("someone submits jobs", "-> negotiator: Demand(", "to the history", "the faults end"):
        assert words in trace


def test_the_command_counts_its_seeds():
    command = [sys.executable, *PROGRAM.split()[1:], "--first", "1000", "--seeds", "3", "--jobs", "1"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert printed.startswith("3 seeds, 0 failed")
