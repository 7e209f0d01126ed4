"""The same shell scripts on a new Roost pool and on any HTCondor pool.

A script reaches its pool on the standard input of one shell, keeps its files in a folder of its own, and
removes no jobs but its own. The HTCondor pool may therefore be on another machine, and have other users.
"""

import os
import shlex
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from harness import (
    SMALL_JOB,
    TIMEOUT_S,
    Figure,
    Heading,
    Options,
    Rows,
    Skipped,
    WrongResult,
    expect,
    running,
)

NEVER_RUNS = "requirements = TARGET.NoMachineHasThis"
_COMMON = f'{SMALL_JOB}transfer_output_files = ""'
"""The jobs list their outputs, because HTCondor waits a second before it looks for new files."""
_SCRIPT = f"""
set -e
export LC_ALL=C
cd "$(mktemp -d "$PWD/benchmark.XXXXXX")"
own="Iwd == \\"$(pwd -P)\\""
trap 'condor_rm -constraint "$own" >/dev/null 2>&1 || true
      while [ -n "$(condor_q -constraint "$own" -limit 1 -af ProcId)" ]; do sleep 1; done
      rm -rf "$PWD"' EXIT
describe() {{
    printf '#!/bin/sh\\n%s\\n' "$2" >"$1.sh"
    chmod +x "$1.sh"
    printf '%s\\n' "executable = $1.sh" "log = $1.log" '{_COMMON}' "${{@:3}}" >"$1.sub"
}}
finish() {{ rm -f "$1.log"; condor_submit "$1.sub"; condor_wait "$1.log"; }}
"""


class Workload(NamedTuple):
    what: str
    setup: str
    timed: str
    check: str
    prints: object
    repeats: int = 1
    """How often `timed` runs. The figure is the mean."""


def measure(options: Options) -> Rows:
    """Everyday work on Roost, beside the HTCondor pool that --htcondor reaches."""
    if options.htcondor is None:
        raise Skipped("it needs --htcondor")
    yield Heading("Seconds", ["Roost", "HTCondor", "Ratio"])
    for workload in _workloads(options):
        with running(options) as bench:
            ours = _seconds(workload, ["bash"], bench.work, bench.pool.environment())
        theirs = _seconds(workload, shlex.split(options.htcondor), Path.cwd(), {})
        yield Figure(workload.what, [ours, theirs, theirs / ours])


def _seconds(workload: Workload, shell: Sequence[str], folder: Path, env: Mapping[str, str]) -> float:
    """The shell reads the clock itself, so that reaching the pool's machine is not counted."""
    steps = f"""
        {{ describe first true queue; finish first; {workload.setup}
        started=$EPOCHREALTIME
        for ((repeat = 0; repeat < {workload.repeats}; repeat++)); do {workload.timed}; done
        ended=$EPOCHREALTIME; }} >/dev/null
        echo "$started $ended"; {workload.check}
    """
    done = subprocess.run(
        shell,
        input=f"{_SCRIPT}{{ {steps} }} </dev/null\n",
        cwd=folder,
        env=os.environ | dict(env),
        capture_output=True,
        text=True,
        timeout=TIMEOUT_S,
    )
    if done.returncode or not done.stdout:
        raise WrongResult(f"{workload.what}: {shlex.join(shell)} ended with {done.returncode}: {done.stderr}")
    started, ended, *printed = done.stdout.split()
    expect(" ".join(printed), str(workload.prints), f"{workload.what}: {shlex.join(shell)}")
    return (float(ended) - float(started)) / workload.repeats


def _workloads(options: Options) -> Iterator[Workload]:
    yield from _jobs(options)
    yield from _dags(options)
    yield from _files(options)
    yield from _commands(options)


def _jobs(options: Options) -> Iterator[Workload]:
    echo = "describe job 'echo $1' 'arguments = $(n)' 'output = $(n).out'"
    count, rows, sizes, awaited = map(options.size, (500, 500_000, 10_000, 300))
    yield Workload(
        "One job, from submit to result", f"{echo} 'queue n in 7'", "finish job", "cat 7.out", 7, repeats=5
    )
    yield Workload(
        f"{count:,} short jobs",
        f"seq {count} >rows; {echo} 'queue n from rows'",
        "finish job",
        "cat *.out | sort -n | cmp - rows && echo same",
        "same",
    )
    yield Workload(
        f"The first result of {rows:,} rows, with `max_materialize`",
        f"seq {rows} >rows; {echo} 'max_materialize = 4' 'queue n from rows'",
        "condor_submit job.sub; while [ ! -s 1.out ]; do sleep 0.01; done",
        "cat 1.out",
        1,
    )
    yield Workload(
        f"The first {awaited:,} of {sizes:,} jobs, each with its own `request_disk`",
        f"seq {sizes} >rows; {echo} 'request_disk = 1024 + $(n)' 'queue n from rows'",
        f"condor_submit job.sub; condor_wait -num {awaited} job.log",
        "cat 1.out",
        1,
    )


def _dags(options: Options) -> Iterator[Workload]:
    length, width = options.size(15), options.size(200)
    chain = "".join(f"PARENT n{node} CHILD n{node + 1}\n" for node in range(1, length))
    middle = " ".join(f"n{node}" for node in range(2, width + 2))
    fan = f"PARENT n1 CHILD {middle}\nPARENT {middle} CHILD n{width + 2}\n"
    shapes = [(f"{length} jobs in a row", length, chain), (f"1, then {width:,}, then 1 jobs", width + 2, fan)]
    for shape, nodes, edges in shapes:
        yield Workload(
            f"A DAG of {shape}",
            "describe job 'echo $1' 'arguments = $(JOB)' 'output = $(JOB).out' queue\n"
            f"{{ seq -f 'JOB n%g job.sub' {nodes}; echo '{edges}'; }} >work.dag",
            "condor_submit_dag work.dag; condor_wait work.dag.dagman.log",
            "sort -u n*.out | wc -l",
            nodes,
        )


def _files(options: Options) -> Iterator[Workload]:
    megabytes, count = options.size(200), options.size(5000)
    yield Workload(
        f"20 jobs that share an input of {megabytes:,} MB",
        f"head -c {megabytes}MB /dev/urandom >input; tail -c 4096 input >end\n"
        "describe job 'tail -c 4096 input' 'transfer_input_files = input' 'output = $(Step).out' 'queue 20'",
        "finish job",
        "for out in *.out; do cmp end $out && echo; done | wc -l",
        20,
    )
    yield Workload(
        f"A job with {count:,} files of 1 KB, in and out",
        f"mkdir sent; head -c {count}KB /dev/urandom | split -b 1KB - sent/\n"
        "describe job 'mv sent back' 'transfer_input_files = sent' 'transfer_output_files = back' queue",
        "finish job",
        "diff -r sent back && ls back | wc -l",
        count,
    )


def _commands(options: Options) -> Iterator[Workload]:
    count, in_a_row = options.size(20_000), options.size(100)
    many = f"describe job true '+Row = $(Process)' '{NEVER_RUNS}' 'queue {count}'"
    queued = 'condor_q -constraint "$own" -af ProcId | wc -l'
    yield Workload(f"`condor_submit` of {count:,} jobs", many, "condor_submit job.sub", queued, count)
    yield Workload(
        f"`condor_q -constraint -af` that finds half of {count:,} jobs",
        f"{many}; condor_submit job.sub",
        f'condor_q -constraint "Row < {count // 2}" -af Row >found',
        "sort -u found | wc -l",
        count // 2,
        repeats=3,
    )
    yield Workload(
        "`condor_submit` of one job, in a loop",
        "describe job 'exec sleep 600' queue",
        "condor_submit job.sub",
        queued,
        in_a_row,
        repeats=in_a_row,
    )
    yield Workload("`condor_q` with no jobs", ":", "condor_q >found", "grep -c Schedd: found", 1, repeats=20)
