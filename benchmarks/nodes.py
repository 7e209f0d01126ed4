"""Each daemon's CPU and memory for an idle node, for a full node, and for each job."""

import time
from collections.abc import Callable

import psutil
from harness import (
    FOUR_SLOTS,
    SMALL_JOB,
    Bench,
    Figure,
    Heading,
    Options,
    Rows,
    cpu_of,
    expect,
    gained,
    running,
    side_by_side,
)
from mosquitto import Mosquitto, mosquitto

from roost.client import Status

SETTLE_S = 2
WATCH_S = 12
"""A whole number of heartbeats."""
SLEEPER = f"executable = /bin/sleep\ntransfer_executable = false\nlog = log\n{SMALL_JOB}"

Meter = Callable[[], dict[str, float]]


def idle(options: Options) -> Rows:
    """An idle pool's CPU."""
    with running(options, "") as bench:
        (job,) = bench.pool.wait(bench.pool.submit({"executable": "/bin/true"}, folder=bench.work))
        expect(job.succeeded, True, "a job")
        shares = _shares(bench.cpu)
        memory = sum(bench.memory().values())
    yield Heading("An idle pool of one node, on the embedded broker")
    yield Figure("% of a core, all daemons", [100 * sum(shares.values())], 1)
    yield Figure("MB, all daemons", [memory / 1e6])


def many(options: Options) -> Rows:
    """200 startds on one Mosquitto."""
    count = options.size(200)
    hosts = {f"node{number}": "" for number in range(count)}
    with mosquitto(hosts) as broker:
        with running(options, FOUR_SLOTS + broker.settings, {"node0": ""}) as bench:
            time.sleep(SETTLE_S)
            alone = _memory(bench, broker)
        started = time.monotonic()
        with running(options, FOUR_SLOTS + broker.settings, hosts) as bench:
            start_s = time.monotonic() - started
            expect(len(bench.pool.slots(attributes=[])), count, "the count of slots")
            yield from _load(bench, broker, count, alone, start_s)


def _load(bench: Bench, broker: Mosquitto, count: int, alone: dict[str, float], start_s: float) -> Rows:
    def cpu() -> dict[str, float]:
        return bench.cpu() | {"Mosquitto": cpu_of(broker.pid)}

    cores = 4 * count
    idle_shares, idle_memory, at_rest = _shares(cpu), _memory(bench, broker), cpu()
    started = time.monotonic()
    sleepers = bench.pool.submit(f"{SLEEPER}arguments = 900\nqueue {cores}", folder=bench.work)
    bench.pool.wait(sleepers, until=Status.RUNNING, attributes=[])
    fill_s = time.monotonic() - started
    busy_shares, busy_memory = _shares(cpu), _memory(bench, broker)
    bench.pool.remove(sleepers)
    bench.output("condor_wait log; rm log")
    time.sleep(SETTLE_S)
    watched = {name: share * (SETTLE_S + WATCH_S) for name, share in busy_shares.items()}
    before = cpu()
    claim_ms = gained(watched, gained(at_rest, before, 1), 1000 / cores)

    jobs = 5 * cores
    bench.write("short.sub", f"{SLEEPER}arguments = 0\noutput = out.$(Process)\nqueue {jobs}")
    run_all = "{ condor_submit short.sub; condor_wait log; } >/dev/null; grep -c 'return value 0' log"
    short_s = bench.time(run_all, jobs)
    job_ms = gained(before, cpu(), 1000 / jobs)

    yield Heading(f"{count} nodes of 4 cores on one Mosquitto", ["s"])
    yield Figure("Start the pool", [start_s])
    yield Figure(f"Start {cores:,} jobs, which fill it", [fill_s])
    yield Figure(f"Run {jobs:,} short jobs", [short_s])
    yield Heading("CPU, ms", ["an idle node, each s", "a full node, each s", "a claim", "a short job"])
    per_node = [
        {name: 1000 * s / count for name, s in shares.items()} for shares in (idle_shares, busy_shares)
    ]
    yield from side_by_side([*per_node, claim_ms, job_ms])
    yield Heading("Memory, KB", ["a node", "a running job"])
    yield from side_by_side(
        [gained(alone, idle_memory, 1e-3 / max(1, count - 1)), gained(idle_memory, busy_memory, 1e-3 / cores)]
    )


def _shares(cpu: Meter) -> dict[str, float]:
    """The fraction of a core that each daemon uses while it gets no requests."""
    time.sleep(SETTLE_S)
    before = cpu()
    time.sleep(WATCH_S)
    return gained(before, cpu(), 1 / WATCH_S)


def _memory(bench: Bench, broker: Mosquitto) -> dict[str, float]:
    """The startds are forks of one process, so what they share is counted once."""
    others = {"startd": bench.memory()["startd"], "Mosquitto": psutil.Process(broker.pid).memory_info().rss}
    return bench.resident() | others
