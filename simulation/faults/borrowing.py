"""Fault runs of a pool that has no node of its own, and borrows them from a simulated batch system."""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from roost.client.jobs.submission import cluster_ads
from roost.config import Config
from roost.daemons.schedd.storage.records import Commit
from roost.jobs import attributes as attr
from roost.jobs.submit import Context, Description, expand
from roost.protocol.core import Action, Event, Shutdown
from roost.protocol.messages import requests
from roost.protocol.messages.common import JobId, Message

from ..daemons.disk import job_of
from ..daemons.job_process import SimulatedProcess
from ..daemons.provisioner import BorrowedNodeHost, EngineJob, ProvisionerHost, SimulatedEngine
from ..daemons.shell import SimulatedShell
from ..environment import Environment, Observer
from ..network.faulty import FaultRates, FaultyNetwork
from ..pool import PoolConfigs, SimulatedPool
from ..virtual_time import Task, VirtualClock
from .invariants import Violation
from .pool_settings import MONDAY_NOON
from .trace import Trace
from .trial import TrialResult

HEARTBEAT_S = 10.0
FAULT_PHASE_S = 200.0
MAX_DRAINING_S = 6000.0
RETRY_S = 3.0

_POOL = f"""
FULL_HOSTNAME = head
DAEMON_LIST = COLLECTOR NEGOTIATOR SCHEDD
HEARTBEAT_INTERVAL = {HEARTBEAT_S}
GROW = slurm
"""
_JOB_KINDS = (
    "+SimulatedRuntime = 0.5\nqueue 20",
    "+SimulatedRuntime = 5 + random(30)\nqueue 5",
    "+SimulatedRuntime = 50\n+MaxRuntime = 55\nqueue 3",
    "+SimulatedRuntime = 20\nrequest_cpus = 2\nqueue 2",
    "+SimulatedRuntime = 200\n+SimulatedCheckpointInterval = 10\ncheckpoint_exit_code = 85\nqueue 1",
)


class BorrowingPool(Observer):
    """The pool, its provisioner and an engine. It raises Violation as soon as an invariant is broken."""

    def __init__(self, settings: str, seed: int = 0, latency: Callable[[], float] = float) -> None:
        random.seed(seed)  # For the ClassAd function random().
        self.clock = VirtualClock()
        self.trace = Trace(self.clock)
        self.network = FaultyNetwork(self.clock, random.Random(seed), HEARTBEAT_S, 1 << 20)
        self.accepted: set[JobId] = set()
        self.unanswered = 0
        self.ended = Counter[JobId]()
        self.launches: list[SimulatedProcess] = []
        self._alive: dict[JobId, SimulatedProcess] = {}
        self._config = config = Config.from_text(_POOL + settings)
        environment = Environment(self.clock, self.network, self, MONDAY_NOON, seed, latency)
        self.pool = SimulatedPool(environment, PoolConfigs(config, config, config, []), tick_s=1.0)
        self.engine = SimulatedEngine(environment)
        self.provisioner = ProvisionerHost(environment, config, self.engine)
        self.pool.daemons.append(self.provisioner)
        self.pool.start()

    def wait(self, seconds: float) -> None:
        self.clock.run_until(self.clock.now + seconds)

    def submit(self, commands: str) -> None:
        text = f"executable = /bin/job\nrequest_memory = 128\nshould_transfer_files = YES\n{commands}"
        context = Context(self._config, now=MONDAY_NOON, folder="/home", owner="ada", touch_files=False)
        submission = expand(Description.parse(text, "job.sub"), context, 1)

        def on_granted(granted: Message) -> None:
            assert isinstance(granted, requests.ClustersGranted), granted
            jobs = [JobId(granted.first, proc) for proc in range(submission.size)]
            self.request(
                requests.Submit([cluster_ads(granted.first, submission)]),
                lambda _: self.accepted.update(jobs),
            )

        self.request(requests.NewClusters(), on_granted)

    def request(self, request: Message, then: Callable[[Message], object] = bool) -> None:
        """Ask the schedd until it answers."""

        def on_answer(answer: Message | None) -> None:
            if answer is None:
                self.clock.after(RETRY_S, ask)
            else:
                self.unanswered -= 1
                then(answer)

        self.unanswered += 1
        (ask := partial(self.pool.schedd.ask, "ada", request, on_answer))()

    def drain(self) -> None:
        """Run until every job has ended and every allocation has been given back."""
        deadline = self.clock.now + MAX_DRAINING_S
        while self.unanswered or self.accepted - set(self.ended):
            if self.clock.now > deadline:
                raise Violation("progress", f"jobs still wait: {sorted(self.accepted - set(self.ended))}")
            self.wait(RETRY_S)
        while self.engine.jobs or self.provisioner.records.allocations:
            if self.clock.now > deadline:
                raise Violation("no orphan", "an allocation is left long after the last job")
            self.wait(RETRY_S)

    def on_step(self, daemon: SimulatedShell, events: Sequence[Event], actions: Sequence[Action]) -> None:
        self.trace.add(daemon.address, *events, *actions)
        if daemon is self.provisioner:
            live = self.provisioner.core.allocations.records.live()
            if any(
                sum(other.source == each.source for other in live) > each.source.max_nodes for each in live
            ):
                raise Violation("limits", "a source has more allocations than its MAX_NODES")

    def on_commit(self, commit: Commit) -> None:
        for departure in commit.departures:
            self.ended[departure.id] += 1
            if self.ended[departure.id] > 1:
                raise Violation("one terminal event", f"{departure.id} leaves the queue a second time")
            if departure.job.ad.get(attr.EXIT_BY_SIGNAL):
                raise Violation("the right output", f"{departure.id} is blamed for its node's end")

    def on_launch(self, process: SimulatedProcess) -> None:
        if other := self._alive.get(job_of(process.run)):
            raise Violation("one copy", f"{process.run} starts while {other.run} runs")
        self._alive[job_of(process.run)] = process
        self.launches.append(process)
        if isinstance(process.host, BorrowedNodeHost) and "SuccessCheckpointExitCode" not in process.job:
            self._check_time_left(process, process.host)

    def on_death(self, process: SimulatedProcess) -> None:
        del self._alive[job_of(process.run)]

    def _check_time_left(self, process: SimulatedProcess, node: BorrowedNodeHost) -> None:
        started_at = next(job.started_at or 0.0 for job in self.engine.jobs if job.node is node)
        left_s = started_at + node.spec.terms.walltime_s - self.clock.now
        if process.job.real("MaxRuntime", node.time, 0.0) > left_s:
            problem = f"{process.run} starts on {node.spec.name}, which has {left_s:.0f} s left"
            raise Violation("no forbidden start", problem)


def run_borrowing_trial(seed: int) -> TrialResult:
    trial = _Trial(seed)
    try:
        trial.run()
    except Exception as failure:
        return TrialResult(seed, failure, trial.trace)
    finally:
        trial.pool.close()
    return TrialResult(seed, None, trial.trace)


class _Trial(BorrowingPool):
    """Jobs amid faults, and then healing, after which all must end and no allocation may be left."""

    def __init__(self, seed: int) -> None:
        self._rng = rng = random.Random(seed)
        settings = (
            f"GROW_slurm_MAX_NODES = {rng.randint(1, 4)}\nGROW_slurm_CPUS = {rng.randint(2, 4)}\n"
            f"GROW_slurm_WALLTIME = {rng.choice((90, 600))}\nGROW_slurm_IDLE = {rng.choice((2, 40))}\n"
        )
        slowest_s = rng.choice((0.01, 1.0, 5.0))
        super().__init__(settings, seed, lambda: slowest_s * rng.random() ** 4)
        longest_wait_s = rng.choice((0, 10, 100))
        self.engine.queue_wait_s = lambda: longest_wait_s * rng.random()

    def run(self) -> None:
        rng, engine = self._rng, self.engine
        faults: list[Task] = [self._crash, self._crash, self._restart, self._upset_engine, self._lose_packets]
        faults += [partial(self._end_allocation, how) for how in (engine.cancel, engine.kill)]
        work: list[Task] = [
            partial(self.submit, kind) for kind in rng.choices(_JOB_KINDS, k=rng.randint(1, 4))
        ]
        for task in (*work, *rng.choices(rng.sample(faults, 3), k=rng.randint(2, 15))):
            self.clock.at(FAULT_PHASE_S * rng.random(), task)
        self.wait(FAULT_PHASE_S)
        self.trace.add("trial", "the faults end")
        self.network.heal()
        engine.is_down = engine.loses_answer = engine.fails_to_start = bool
        for daemon in self.pool.daemons:
            daemon.crash_after_actions = None
        self.drain()

    def on_exit(self, daemon: SimulatedShell, orderly: bool) -> None:
        self.trace.add(daemon.address, "exits" if orderly else "crashes")
        if daemon in self.pool.daemons:
            self.clock.after(0.01 + 60 * self._rng.random() ** 4, daemon.start)

    def _pick_daemon(self) -> SimulatedShell:
        return self._rng.choice([self.provisioner] * 3 + self.pool.daemons)

    def _crash(self) -> None:
        self._pick_daemon().crash_after_actions = self._rng.randrange(12)

    def _restart(self) -> None:
        if (daemon := self._pick_daemon()).is_up:
            daemon.post(Shutdown())

    def _upset_engine(self) -> None:
        trouble = self._rng.choice(("is_down", "loses_answer", "fails_to_start"))
        chance = self._rng.choice((0.0, 0.5, 1.0))
        self.trace.add("trial", f"the engine {trouble.replace('_', ' ')} with a chance of {chance}")
        setattr(self.engine, trouble, lambda: self._rng.random() < chance)

    def _lose_packets(self) -> None:
        self.network.fault_rates = FaultRates(0.5 * self._rng.random(), 0.1, 0.2, 5.0)
        self.trace.add("trial", str(self.network.fault_rates))

    def _end_allocation(self, how: Callable[[EngineJob], None]) -> None:
        if jobs := self.engine.jobs:
            how(self._rng.choice(jobs))
