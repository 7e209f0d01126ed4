"""The same short script, four at a time, each with its output in a file: by xargs, HyperQueue and Roost."""

import sys
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from tempfile import mkdtemp

from harness import SMALL_JOB, Bench, Figure, Heading, Options, Rows, expect, gained, running, side_by_side

REPEATS = (5, 1)
SLOTS = 4

Runner = Callable[[Bench, Path, int], float]
"""Runs that many jobs with their outputs in a folder, and gives the time at which it began."""


def measure(options: Options) -> Rows:
    """Short jobs beside xargs and HyperQueue."""
    counts = [options.size(500), options.size(5000)]
    trials = list(zip(counts, REPEATS, strict=True))
    with running(options) as bench:
        bench.write("job.sh", "#!/bin/sh\necho $1\n")
        _seconds(_roost, bench, SLOTS)

        def row(runner: Runner) -> list[float]:
            return [
                median(_seconds(runner, bench, count) for _ in range(repeats)) for count, repeats in trials
            ]

        yield Heading("Seconds to the last output, 4 at a time", [f"{count:,} jobs" for count in counts])
        yield Figure("`xargs -P4`", row(_xargs))
        if find_spec("hyperqueue"):
            yield Figure("HyperQueue", row(_hyperqueue))
        else:
            print("HyperQueue is left out: pip install '.[bench]'", file=sys.stderr)
        before = bench.cpu()
        yield Figure("Roost, each job in a sandbox", row(_roost))
        each_ms = gained(before, bench.cpu(), 1000 / sum(count * repeats for count, repeats in trials))
        yield Figure("Roost, with no sandbox", row(_roost_in_place))
    yield Heading("CPU for one sandboxed job", ["ms"])
    yield from side_by_side([each_ms])


def _seconds(runner: Runner, bench: Bench, count: int) -> float:
    folder = Path(mkdtemp(dir=bench.work))
    started = runner(bench, folder, count)
    outputs = [folder / f"out.{number}" for number in range(count)]
    expect([path.read_text() for path in outputs], [f"{n}\n" for n in range(count)], runner.__name__)
    return max(path.stat().st_ctime for path in outputs) - started  # Renaming a file sets its ctime too.


def _xargs(bench: Bench, folder: Path, count: int) -> float:
    started = time.time()
    bench.output(f"cd {folder}; seq 0 {count - 1} | xargs -P{SLOTS} -I@ sh -c 'exec ../job.sh @ >out.@'")
    return started


def _hyperqueue(bench: Bench, folder: Path, count: int) -> float:
    command = f"{sys.executable} {Path(__file__).with_name('with_hyperqueue.py')}"
    return float(bench.output(f"cd {folder}; {command} {bench.work}/job.sh {count} {SLOTS}").split()[-1])


def _roost(bench: Bench, folder: Path, count: int, extra: str = "") -> float:
    description = f"executable = {bench.work}/job.sh\narguments = $(Process)\noutput = out.$(Process)\n"
    (folder / "job.sub").write_text(f"{description}log = log\n{SMALL_JOB}{extra}\nqueue {count}\n")
    started = time.time()
    bench.output(f"cd {folder}; condor_submit job.sub; condor_wait log")
    return started


def _roost_in_place(bench: Bench, folder: Path, count: int) -> float:
    return _roost(bench, folder, count, "should_transfer_files = NO")
