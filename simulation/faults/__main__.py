"""`python -m roost.simulation.faults`: run many seeds, or print the trace of one."""

import argparse
import multiprocessing
import os
import sys
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from .borrowing import run_borrowing_trial
from .invariants import Violation
from .trial import TrialResult, run_trial

PROGRAM = "python -m roost.simulation.faults"
SEEDS_PER_TASK = 20
PROGRESS_EVERY = 1000

Trial = Callable[[int], TrialResult]


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog=PROGRAM, description="Run the daemons' cores amid seeded faults.")
    parser.add_argument("--seeds", type=int, default=100_000, help="how many to try (default: 100,000)")
    parser.add_argument("--first", type=int, default=0, help="the seed to begin with")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="how many processes to use")
    parser.add_argument("--replay", type=int, metavar="SEED", help="print the trace of one seed")
    parser.add_argument("--borrowing", action="store_true", help="try a pool that borrows its nodes")
    options = parser.parse_args(arguments)
    trial = run_borrowing_trial if options.borrowing else run_trial
    if options.replay is not None:
        return _replay(trial, options.replay)
    return _run_seeds(trial, range(options.first, options.first + options.seeds), max(1, options.jobs))


def _replay(trial: Trial, seed: int) -> int:
    _, failure, trace = trial(seed)
    print(*trace.lines(), sep="\n")
    if failure and not (isinstance(failure, Violation) and failure.__cause__ is None):
        traceback.print_exception(failure, file=sys.stdout)
    print(f"Seed {seed}: {failure or 'all invariants held'}")
    return int(failure is not None)


def _run_seeds(trial: Trial, seeds: range, processes: int) -> int:
    began, failed = time.monotonic(), []
    # A worker that is not forked, as by default from Python 3.14, cannot import a package's __main__.
    with ProcessPoolExecutor(processes, multiprocessing.get_context("fork")) as workers:
        problems = workers.map(partial(_problem_with, trial), seeds, chunksize=SEEDS_PER_TASK)
        for tried, (seed, problem) in enumerate(zip(seeds, problems, strict=True), 1):
            if problem:
                failed.append(seed)
                print(f"Seed {seed}: {problem}", flush=True)
            if tried % PROGRESS_EVERY == 0 or tried == len(seeds):
                print(f"{tried:,} seeds, {len(failed)} failed, {time.monotonic() - began:.0f} s", flush=True)
    if failed:
        flag = " --borrowing" if trial is run_borrowing_trial else ""
        print(f"For the trace of one: {PROGRAM}{flag} --replay {failed[0]}")
    return int(bool(failed))


def _problem_with(trial: Trial, seed: int) -> str:
    failure = trial(seed).failure
    return "" if failure is None else str(failure) if isinstance(failure, Violation) else repr(failure)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
