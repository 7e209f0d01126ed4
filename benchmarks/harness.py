"""What the benchmarks share: a throw-away pool to run shell scripts on, and the rows of their tables."""

import os
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil

from roost.client import TemporaryPool
from roost.client.admin.personal_pool import PersonalPool

TIMEOUT_S = 900
FOUR_SLOTS = "NUM_CPUS = 4\nMEMORY = 8192\n"
SMALL_JOB = "request_memory = 64\nrequest_disk = 1024\nshould_transfer_files = YES\n"


class Heading(NamedTuple):
    """The title and column names that begin a table."""

    title: str
    columns: Sequence[str] = ("",)


class Figure(NamedTuple):
    """One row of a table."""

    what: str
    values: Sequence[float]
    """One for each column."""
    goal: float | None = None
    """The upper limit that the last value should meet."""


Rows = Iterator[Heading | Figure]


class Options(NamedTuple):
    scale: float = 1.0
    by_cpu: bool = False
    """Time commands by their own and the daemons' CPU time, which a busy machine disturbs less."""
    htcondor: str | None = None
    """A command that starts bash with an HTCondor pool's tools on PATH."""

    def size(self, usual: int) -> int:
        return max(1, round(usual * self.scale))


class WrongResult(Exception):
    """The work was not done as asked, so its time means nothing."""


class Skipped(Exception):
    """This machine lacks something that the benchmark needs."""


def expect(found: object, wanted: object, what: str) -> None:
    if found != wanted:
        raise WrongResult(f"{what} gave {str(found)[:200]!r}, not {str(wanted)[:200]!r}")


def output_of(*command: str, folder: Path | None = None, env: Mapping[str, str] | None = None) -> str:
    """What a command prints. It must succeed."""
    done = subprocess.run(
        command,
        cwd=folder,
        env=os.environ | dict(env or {}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=TIMEOUT_S,
    )
    if done.returncode:
        raise WrongResult(f"{command[-1]} ended with {done.returncode}: {done.stdout[-500:]}{done.stderr}")
    return done.stdout.strip()


def cpu_of(pid: int) -> float:
    """A process's CPU seconds, from its kernel clock, since /proc counts only hundredths of a second."""
    return time.clock_gettime(~pid << 3 | 2)


def side_by_side(columns: Iterable[Mapping[str, float]]) -> Iterator[Figure]:
    """One figure for each key, with a value from each of the mappings."""
    first, *others = columns
    return (Figure(what, [value, *(other[what] for other in others)]) for what, value in first.items())


class Bench:
    """A running pool, and a scratch folder in which its commands run."""

    def __init__(self, pool: TemporaryPool, work: Path, options: Options) -> None:
        self.pool = pool
        self.work = work
        self.master = PersonalPool(pool.dir)
        self._by_cpu = options.by_cpu

    def write(self, name: str, text: str) -> None:
        path = self.work / name
        path.write_text(text)
        if text.startswith("#!"):
            path.chmod(0o755)

    def output(self, script: str) -> str:
        return output_of("bash", "-ec", script, folder=self.work, env=self.pool.environment())

    def time(self, script: str, prints: object, repeats: int = 1) -> float:
        """The median seconds of a shell script, which must print this."""
        return self.time_call(lambda: self.output(script), str(prints), script, repeats)

    def time_call(self, call: Callable[[], object], gives: object, what: str, repeats: int = 1) -> float:
        def once() -> float:
            started = self._clock()
            result = call()
            seconds = self._clock() - started
            expect(result, gives, what)
            return seconds

        return median(once() for _ in range(repeats))

    def cpu(self) -> dict[str, float]:
        """The seconds that each kind of daemon has used, without its jobs."""
        return self._by_daemon(cpu_of)

    def memory(self) -> dict[str, float]:
        """The bytes that each kind of daemon holds. A page that several share is divided among them."""
        return self._by_daemon(lambda pid: psutil.Process(pid).memory_full_info().pss)

    def resident(self) -> dict[str, float]:
        """As `memory`, but a shared page counts whole, so that only a daemon's own growth shows."""
        return self._by_daemon(lambda pid: psutil.Process(pid).memory_info().rss)

    def _by_daemon(self, measure: Callable[[int], float]) -> dict[str, float]:
        totals: dict[str, float] = {}
        for process in self.master.processes():
            totals[process.name] = totals.get(process.name, 0) + measure(process.pid)
        return totals

    def _clock(self) -> float:
        if not self._by_cpu:
            return time.perf_counter()
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime + sum(self.cpu().values())


def gained(before: Mapping[str, float], after: Mapping[str, float], factor: float) -> dict[str, float]:
    """The increase of each value, times `factor`."""
    return {name: (after[name] - value) * factor for name, value in before.items()}


@contextmanager
def running(
    options: Options, settings: str = FOUR_SLOTS, nodes: Mapping[str, str] | None = None
) -> Iterator[Bench]:
    with tempfile.TemporaryDirectory(prefix="roost-bench-") as work, TemporaryPool(nodes, settings) as pool:
        yield Bench(pool, Path(work), options)
