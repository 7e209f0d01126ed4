"""Seeded faults on the real cores. A seed that fails is replayed with the command in its message."""

import os
import subprocess
import sys

import pytest

from roost.simulation.faults.__main__ import PROGRAM, main
from roost.simulation.faults.trial import run_trial
from roost.simulation.faults.users import KINDS

SEEDS, SEEDS_PER_TEST = 200, 20


def assert_holds(seed, focus=()):
    _, failure, story = run_trial(seed, focus)
    if failure:
        ending = "\n".join(list(story.lines())[-40:])
        raise AssertionError(f"{ending}\n{focus or f'{PROGRAM} --replay {seed}'}") from failure


@pytest.mark.parametrize("first", range(0, SEEDS, SEEDS_PER_TEST))
def test_every_invariant_holds(first):
    for seed in range(first, first + SEEDS_PER_TEST):
        assert_holds(seed)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_job_survives_crashes_and_partitions(kind):
    assert_holds(list(KINDS).index(kind), (kind, "ambush", "partition"))


@pytest.mark.parametrize("seed", range(10))
def test_short_jobs_run_with_the_edits_that_their_history_shows(seed):
    assert_holds(seed, ("short", "edit short jobs"))


def test_a_seed_tells_the_same_story_in_any_process():
    script = "from roost.simulation.faults.__main__ import main\nfor n in {}: main(['--replay', str(n)])"

    def stories(hash_seed, seeds):
        command, env = (
            [sys.executable, "-c", script.format(seeds)],
            os.environ | {"PYTHONHASHSEED": hash_seed},
        )
        told = subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout
        return sorted(told.split("all invariants held\n"))

    forwards = stories("1", "range(8)")
    assert len(forwards) == 9
    assert forwards == stories("2", "reversed(range(8))")


def test_the_story_is_readable(capsys):
    assert main(["--replay", "3"]) == 0
    story = capsys.readouterr().out
    for words in ("someone submits jobs", "-> negotiator: Demand(", "to the history", "all is well"):
        assert words in story


def test_the_command_counts_its_seeds(capsys):
    assert main(["--first", "1000", "--seeds", "3", "--jobs", "1"]) == 0
    assert capsys.readouterr().out.startswith("3 seeds, 0 failed")
