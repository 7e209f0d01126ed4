"""Requests about very many jobs: what a factory costs, and how long other commands wait meanwhile."""

import resource
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import median

from harness import SMALL_JOB, Bench, Figure, Heading, Options, Rows, cpu_of, expect, running
from long_queue import STUCK_JOB

from roost.jobs.status import Status

MIB = 2**20
PAUSE_S = 0.02
FACTORY = f"""\
executable = /bin/echo
arguments = $(name)
output = $(name).out
log = factory.log
max_materialize = 10
{SMALL_JOB}queue name from rows
"""
FIRST_RESULT = "condor_submit factory.sub >/dev/null; condor_wait factory.log 1.0 >/dev/null; cat sample0.out"
SHORT_LEASE = f"executable = /bin/sleep\narguments = 900\njob_lease_duration = 20\n{SMALL_JOB}queue"


def factory(options: Options) -> Rows:
    """A million rows with max_materialize = 10."""
    count = options.size(1_000_000)
    with running(options) as bench:
        bench.write("rows", "".join(f"sample{number}\n" for number in range(count)))
        bench.write("factory.sub", FACTORY)
        before = bench.resident()["schedd"]
        seconds = bench.time(FIRST_RESULT, "sample0")
        command_kib = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
        grown = bench.resident()["schedd"] - before
        expect(bench.output("condor_q -factory -af TotalSubmitProcs"), str(count), "the factory's size")
    yield Heading(f"{count:,} rows with `max_materialize = 10`")
    yield Figure("Seconds from `condor_submit` to the first result", [seconds], 1)
    yield Figure("MiB that the schedd grows by", [grown / MIB])
    yield Figure("MiB of the largest command so far", [command_kib / 1024])


def beside_others(options: Options) -> Rows:
    """The wait for an answer while 200,000 jobs are submitted, held, released, edited and removed."""
    count = options.size(200_000)
    with running(options) as bench:
        bench.pool.wait(bench.pool.submit(SHORT_LEASE, folder=bench.work), until=Status.RUNNING)
        schedd = next(process.pid for process in bench.master.processes() if process.name == "schedd")
        clock = partial(cpu_of, schedd) if options.by_cpu else time.perf_counter
        bench.write("many.sub", f"{STUCK_JOB}queue {count}\n")
        yield Heading(
            f"Seconds for {count:,} jobs, and for another's edit meanwhile", ["Command", "Median", "Longest"]
        )
        for command, status in (
            ("condor_submit many.sub", 1),
            ("condor_hold 2", 5),
            ("condor_release 2", 1),
            ("condor_qedit 2 Mark 1", 1),
            ("condor_rm 2", None),
        ):
            seconds, waits = _waits_during(bench, command, clock)
            found = bench.output(f"condor_q 2 -constraint 'JobStatus == {status or 3}' -af ProcId | wc -l")
            expect(found, str(count if status else 0), command)
            yield Figure(f"`{command}`", [seconds, median(waits), max(waits)], 0.2)
        expect(bench.output("condor_q 1 -af JobStatus NumJobStarts"), "2 1", "the job with a short lease")


def _waits_during(bench: Bench, command: str, clock: Callable[[], float]) -> tuple[float, list[float]]:
    """The command's seconds, and those of each edit of the running job that was made meanwhile."""
    waits: list[float] = []
    with ThreadPoolExecutor(1) as threads:
        timing = threads.submit(bench.time, f"{command} >/dev/null 2>&1", "")
        while not (timing.done() and waits):
            started = clock()
            bench.pool.edit("1.0", {"Edits": len(waits)})
            waits.append(clock() - started)
            time.sleep(PAUSE_S)
        return timing.result(), waits
