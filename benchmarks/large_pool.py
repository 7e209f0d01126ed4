"""A large pool: the real central daemons and Mosquitto, with the nodes of `node_host.py`."""

import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
from harness import (
    SMALL_JOB,
    TIMEOUT_S,
    Bench,
    Figure,
    Heading,
    Options,
    Rows,
    WrongResult,
    cpu_of,
    expect,
    gained,
    running,
    side_by_side,
)
from mosquitto import Mosquitto, mosquitto

from roost.daemons.startd.node.advertiser import PACES_PER_UPDATE
from roost.protocol.transport.sessions import MAX_HEARTBEATS_PER_S

CORES = 10
NODES_PER_PROCESS = 2500
BROKER_DOWN_S = 5
JOB = f"executable = /bin/sleep\narguments = infinity\ntransfer_executable = false\nlog = log\n{SMALL_JOB}"
NODE = "node0.example.org"


def measure(options: Options) -> Rows:
    """10,000 nodes that run 100,000 jobs."""
    count = options.size(10_000)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with (
        mosquitto(f"node{number}.example.org" for number in range(count)) as broker,
        running(options, f"{broker.settings}DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD") as bench,
        _hosted_nodes(count, broker) as hosts,
    ):
        pool = LargePool(bench, broker, hosts, count)
        yield from pool.fill()
        yield from pool.rest()
        yield from pool.commands()
        yield from pool.restart_broker()


@contextmanager
def _hosted_nodes(count: int, broker: Mosquitto) -> Iterator[list[int]]:
    """Start the nodes, and give the ids of their processes."""
    settings = f"{broker.settings}DETECTED_CPUS = {CORES}\nDETECTED_MEMORY = 16384\n"
    with ExitStack() as stack:
        pids = []
        for first in range(0, count, NODES_PER_PROCESS):
            last = min(first + NODES_PER_PROCESS, count) - 1
            command = [sys.executable, str(Path(__file__).with_name("node_host.py")), str(first), str(last)]
            host = stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, text=True))
            stack.callback(host.kill)
            assert host.stdin
            with host.stdin:
                host.stdin.write(settings)
            pids.append(host.pid)
        yield pids


class LargePool:
    """The stages of the benchmark, which run in the order in which they are written."""

    def __init__(self, bench: Bench, broker: Mosquitto, hosts: list[int], count: int) -> None:
        self._bench = bench
        self._broker = broker
        self._hosts = hosts
        self._count = count
        self._jobs = CORES * count

    def fill(self) -> Rows:
        yield Heading(f"{self._count:,} nodes and {self._jobs:,} jobs", ["s"])
        yield Figure("Until all nodes are in the pool", [_wait(lambda: self._slots() == self._count)])
        self._bench.write("job.sub", f"{JOB}queue {self._jobs}")
        self._bench.output("condor_submit job.sub")
        yield Figure("From the submission until all jobs run", [_wait(self._is_full)])

    def rest(self) -> Rows:
        """Watch one whole round of the nodes' updates."""
        watch_s = max(1, PACES_PER_UPDATE * self._count / MAX_HEARTBEATS_PER_S)
        time.sleep(watch_s / 5)
        before = self._by_process(cpu_of)
        time.sleep(watch_s)
        shares = gained(before, self._by_process(cpu_of), 100 / watch_s)
        memory = self._by_process(lambda pid: psutil.Process(pid).memory_info().rss / 1e6)
        expect(self._is_full(), True, "whether the pool is still full")
        yield Heading(f"At rest, over {watch_s:.0f} s", ["MB", "% of a core"])
        for figure in side_by_side([memory, shares]):
            yield figure if figure.what == "all nodes" else figure._replace(goal=25)

    def commands(self) -> Rows:
        self._bench.write("one.sub", f"{JOB}queue")
        scripts = {
            "condor_q": f"grep -c 'Total for all users: {self._jobs} jobs'",
            "condor_q 1.0 -af JobStatus": "grep -cx 2",
            "condor_q -constraint 'ProcId == 7' -af ProcId": "grep -cx 7",
            f"condor_status slot1@{NODE} -af Cpus": "grep -cx 0",
            "condor_status -schedd -af TotalRunningJobs": f"grep -cx {self._jobs}",
            "condor_status -total": f"grep -c '^ *Total *{self._jobs + self._count} '",
            "condor_status": f"grep -c '^slot1@{NODE}'",
            "condor_userprio": "grep -c '^Number of users: 1 '",
            "condor_submit one.sub": "grep -c '^1 job'",
            "roost why 2.0": "grep -c '^Job 2.0'",
        }
        yield Heading("Commands on the full pool", ["s"])
        for command, check in scripts.items():
            yield Figure(f"`{command}`", [self._bench.time(f"{command} >out; {check} out", 1)], 1)
        self._bench.output("condor_rm -constraint 'ClusterId > 1'")

    def restart_broker(self) -> Rows:
        """Every node must answer for the pool to count as whole, so each has one of its jobs removed."""
        placed = self._bench.output("condor_q -af ProcId RemoteHost").splitlines()
        one_each = {line.partition("@")[2]: f"1.{line.split()[0]}" for line in placed}
        self._broker.stop()
        time.sleep(BROKER_DOWN_S)
        self._broker.start()
        started = time.monotonic()
        self._bench.pool.remove(list(one_each.values()))
        _wait(lambda: self._slots() == self._jobs and self._queued() == self._jobs - self._count)
        yield Heading(f"After the broker was down for {BROKER_DOWN_S} s")
        yield Figure(
            "Seconds until every node has ended a job and freed its slot", [time.monotonic() - started], 60
        )
        expect(self._logged(b"001"), self._jobs, "the count of starts")
        yield Figure("Jobs that were logged as disconnected meanwhile", [self._logged(b"022")])

    def _is_full(self) -> bool:
        return self._logged(b"001") == self._jobs and self._slots() == self._jobs + self._count

    def _slots(self) -> int:
        return int(self._bench.output("condor_status -collector -af HostsTotal"))

    def _queued(self) -> int:
        """How many jobs are in the queue. A removed one stays until its node has stopped it."""
        return int(self._bench.output("condor_status -schedd -af TotalJobAds"))

    def _logged(self, code: bytes) -> int:
        """How many events with this number the jobs' log has."""
        return (self._bench.work / "log").read_bytes().count(b"\n" + code + b" (")

    def _by_process(self, measure: Callable[[int], float]) -> dict[str, float]:
        daemons = {each.name: measure(each.pid) for each in self._bench.master.processes()}
        del daemons["master"]
        return daemons | {"Mosquitto": measure(self._broker.pid), "all nodes": sum(map(measure, self._hosts))}


def _wait(condition: Callable[[], bool]) -> float:
    """The seconds until a condition holds. It is polled the more seldom, the longer that takes."""
    started = time.monotonic()
    while not condition():
        if (waited_s := time.monotonic() - started) > TIMEOUT_S:
            raise WrongResult(f"The pool did not settle within {TIMEOUT_S} s.")
        time.sleep(0.1 + waited_s / 20)
    return time.monotonic() - started
