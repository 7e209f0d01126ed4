"""Large and many files between a schedd and a node that share no file store, so that all cross the broker."""

import os
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

from harness import FOUR_SLOTS, SMALL_JOB, Figure, Heading, Options, Rows, Skipped, output_of, running
from mosquitto import free_port, mosquitto

Shell = Callable[[str], str]
"""Runs a bash script beside the schedd, and gives what it prints."""

LARGE_MB = 200
SMALL_FILES, SMALL_FILE_BYTES = 5000, 1000
NODE = {"node": ""}
HEADING = ["s", "MB/s"]


def through_mosquitto(options: Options) -> Rows:
    """Large and many files through Mosquitto, beside its own rate."""
    size = options.size(LARGE_MB) * 10**6
    with mosquitto(NODE) as broker:
        yield Heading("Through Mosquitto on loopback, with no shared store", HEADING)
        yield _rate(
            f"{size // 10**6} MB from one bare client to another", size, broker.seconds_to_relay(size)
        )
        with running(options, f"{FOUR_SLOTS}{broker.settings}SHARED_FILE_STORE = false\n", NODE) as bench:
            yield from _workloads(bench.output, options)


def between_containers(options: Options) -> Rows:
    """The same in the Compose pool, which is built first. ROOST_BASE_IMAGE chooses its base."""
    if not shutil.which("docker"):
        raise Skipped("Docker is not installed.")
    own_port = {"ROOST_BROKER_PORT": str(free_port())}
    project = ("docker", "compose", "--project-name", f"roost-bench-{os.getpid()}")
    compose = partial(output_of, *project, folder=Path(__file__).parents[1], env=own_port)
    try:
        compose("up", "--wait", "broker", "collector", "negotiator", "submit", "node")
        yield Heading("Between containers", HEADING)
        yield from _workloads(partial(compose, "exec", "-T", "submit", "bash", "-ec"), options)
    finally:
        compose("down", "--volumes", "--rmi", "all")


def _workloads(shell: Shell, options: Options) -> Rows:
    megabytes, files = options.size(LARGE_MB), options.size(SMALL_FILES)
    size, large = megabytes * 10**6, f"head -c {megabytes}MB /dev/urandom >large; tail -c 99 large >tail"
    reader, same_tails = "tail -c 99 large", "for out in out.*; do cmp tail $out; done"
    _time(shell, "true", "true", "queue", "true")
    seconds = _time(shell, large, reader, "transfer_input_files = large\nqueue", same_tails)
    yield _rate(f"A job with an input of {megabytes} MB", size, seconds)
    seconds = _time(shell, large, reader, "transfer_input_files = large\nqueue 20", same_tails)
    yield _rate("20 jobs that share such an input", 20 * size, seconds)
    writer = f"head -c {size} /dev/zero >made"
    seconds = _time(shell, "true", writer, "queue", f"head -c {size} /dev/zero | cmp - made")
    yield _rate(f"A job with an output of {megabytes} MB", size, seconds)
    size = files * SMALL_FILE_BYTES
    many = f"mkdir in; head -c {size} /dev/urandom | split -a 5 -b {SMALL_FILE_BYTES} - in/"
    lists = "transfer_input_files = in\ntransfer_output_files = back\nqueue"
    seconds = _time(shell, many, "mv in back", lists, "diff -r in back")
    yield _rate(f"A job with {files:,} files of 1 KB, in and out", 2 * size, seconds)


def _time(shell: Shell, prepare: str, program: str, description: str, check: str) -> float:
    """From submit to result, by the shell's own clock, since reaching a container takes time too."""
    description = f"request_disk = 1 GB\n{description}"  # A shared pool holds a job that outgrows its disk.
    script = f"""
        cd `mktemp -d -p .`
        {prepare}
        printf '#!/bin/sh\n{program}\n' >job.sh; chmod +x job.sh
        printf 'executable = job.sh\noutput = out.$(Process)\nlog = log\n{SMALL_JOB}{description}' >job.sub
        sync --file-system .
        LC_ALL=C TIMEFORMAT=%R
        {{ time {{ condor_submit job.sub; condor_wait -wait 300 log; }} >said 2>&1; }} 2>&1
        {check}
    """
    return float(shell(script))


def _rate(what: str, size: int, seconds: float) -> Figure:
    return Figure(what, [seconds, size / 1e6 / seconds])
