"""Running a workload on a pool with no faults, until the queue is empty or nothing more can happen."""

import gc
import random
import sys
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from roost.daemons.schedd.eligibility.dependencies import has_succeeded
from roost.daemons.schedd.storage.records import ClusterRecord, Commit
from roost.jobs import attributes as attr
from roost.jobs.status import FINAL
from roost.protocol.addresses import COLLECTOR, name_of
from roost.protocol.core import NEVER, Lost
from roost.protocol.messages import requests as ask
from roost.protocol.messages.common import JobId, Message, Refusal, WireAd

from ..daemons.dagman import DagmanProcess, is_dag
from ..daemons.disk import job_of
from ..daemons.job_process import SimulatedProcess
from ..environment import Environment
from ..network.reliable import ReliableNetwork
from ..pool import PoolConfigs, SimulatedPool
from ..virtual_time import VirtualClock
from .batch import Batch
from .reasons import Reason, Reasons
from .recorder import JobOutcome, Recorder, Start
from .swf import RecordedFigures
from .workload import Workload

IDLE_TIMEOUT_S = 8 * 86_400
"""Give up after a week and a day with no job at work, by when any weekly rule has applied."""
POLL_INTERVAL_S = 3600.0
MAX_STARTS = 500


class SimulationResult(NamedTuple):
    """The jobs and starts of one simulation, from which the reports are made."""

    start: float
    cores: dict[str, float]
    """Each node's number of cores."""
    jobs: list[JobOutcome]
    starts: list[Start]
    never_ran: list[Reason]
    unfinished: list[Reason]
    cut_off_s: float | None
    """When the time that was asked for ran out, if there was still work."""
    recorded: list[RecordedFigures]


def simulate(
    configs: PoolConfigs, workload: Workload, seed: int, tick_s: float, span_s: float = NEVER
) -> SimulationResult:
    """Simulate for at most `span_s`. Raises UserError for settings that a daemon cannot work with."""
    random.seed(seed)  # For the ClassAd function random().
    simulator, thresholds = _Simulator(configs, workload, seed, tick_s), gc.get_threshold()
    gc.set_threshold(200_000, 50, 100)  # Jobs are many and long-lived.
    try:
        return simulator.simulate(span_s)
    finally:
        gc.set_threshold(*thresholds)
        simulator.pool.close()


class _Simulator(Recorder):
    """Submits a workload to a simulated pool, and advances the clock."""

    def __init__(self, configs: PoolConfigs, workload: Workload, seed: int, tick_s: float) -> None:
        super().__init__(virtual_clock := VirtualClock())
        self.pool = SimulatedPool(
            Environment(virtual_clock, ReliableNetwork(), self, workload.start, seed), configs, tick_s
        )
        self._workload = workload
        self._reasons = Reasons(self.pool, self.queued)
        self._granted: dict[int, Batch] = {}
        self._dags: dict[int, DagmanProcess] = {}

    def simulate(self, span_s: float) -> SimulationResult:
        self.pool.schedd.may_crash = self.pool.schedd.keeps_reports = False
        self.pool.schedd.store.columns["history"].block_size = sys.maxsize  # Nothing searches the history.
        self.pool.start()
        self.pool.negotiator.core.advertises = False
        self.pool.schedd.post(Lost(COLLECTOR))  # It then keeps no ad there, which nobody would read.
        self._virtual_clock.run_until(0.0)
        for batch in self._workload.batches:
            self._virtual_clock.at(batch.after_s, partial(self._ask_for_id, batch))
        is_cut_off = not self._run(span_s)
        self.close()
        self._record_remaining()
        never_ran, unfinished = self._reasons.find(self.unqueued, is_cut_off)
        cores = {name_of(n.address): n.core.node.settings.resources.amounts["Cpus"] for n in self.pool.nodes}
        jobs = [*self.queued.values(), *self.unqueued]
        cut_off_s = span_s if is_cut_off else None
        start, recorded = self._workload.start, self._workload.recorded
        return SimulationResult(start, cores, jobs, self.starts, never_ran, unfinished, cut_off_s, recorded)

    def on_start(self, process: SimulatedProcess) -> None:
        super().on_start(process)
        if isinstance(process, DagmanProcess):
            self._dags[process.run.cluster] = process
        elif process.run.attempt >= MAX_STARTS:
            reason = f"It has started {MAX_STARTS} times without ending, so the simulation holds it"
            hold = ask.Act("hold", ask.Selection([job_of(process.run)]), reason)
            self.pool.schedd.ask(process.job[attr.OWNER], hold, lambda _: None)

    def on_commit(self, commit: Commit) -> None:
        for number, cluster in commit.clusters:
            if is_dag(cluster.ad):
                continue
            batch = self._granted.pop(number, None) or self._dag_node_batch(cluster)
            self.queued.update(
                (JobId(number, proc), job) for proc, job in enumerate(self._outcomes(number, batch))
            )
        super().on_commit(commit)

    def _run(self, span_s: float) -> bool:
        """Advance the clock. Returns whether the simulation came to its end within `span_s`."""
        virtual_clock, queue = self._virtual_clock, self.pool.schedd.core.components.queue
        expected_s, done_s = self._workload.batches[-1].after_s, 0.0
        while virtual_clock.now < span_s:
            virtual_clock.run_until(min(virtual_clock.now + POLL_INTERVAL_S, span_s))
            if not queue.clusters and virtual_clock.now >= self._workload.batches[-1].after_s:
                return True
            done_before_s, done_s = done_s, sum(process.done_s for process in self.running)
            if done_s != done_before_s or any(process.is_working for process in self.running):
                expected_s = max(expected_s, virtual_clock.now)
            elif virtual_clock.now >= max(self.active_at, expected_s) + IDLE_TIMEOUT_S:
                expected_s = self._reasons.latest_awaited_time() - self._workload.start
                if expected_s <= virtual_clock.now:
                    return True
        return False

    def _ask_for_id(self, batch: Batch) -> None:
        self.pool.schedd.ask(batch.owner, ask.NewClusters(), partial(self._submit, batch))

    def _submit(self, batch: Batch, granted: Message | None) -> None:
        if not isinstance(granted, ask.ClustersGranted):
            self._note_refusal(0, batch, granted)
            return
        self._granted[granted.first] = batch
        request = ask.Submit([ask.ClusterAds(granted.first, batch.shared, batch.procs)])
        self.pool.schedd.ask(batch.owner, request, partial(self._note_refusal, granted.first, batch))

    def _note_refusal(self, cluster: int, batch: Batch, answer: Message | None) -> None:
        if isinstance(answer, Refusal):
            for job in self._outcomes(cluster, batch):
                job.reason = f"The schedd refuses it: {answer.problem} {answer.hint}".rstrip()
                job.ended_s = job.submitted_s
                self.unqueued.append(job)

    def _dag_node_batch(self, cluster: ClusterRecord) -> Batch:
        source = self._dags[cluster.ad[attr.DAGMAN_JOB_ID]].path
        node = cluster.ad[attr.DAG_NODE_NAME]
        names = [node] if cluster.size == 1 else [f"{node}.{proc}" for proc in range(cluster.size)]
        return Batch(source, cluster.owner, self._virtual_clock.now, cluster.ad, [{}] * cluster.size, names)

    def _outcomes(self, cluster: int, batch: Batch) -> Iterator[JobOutcome]:
        for proc, own in enumerate(batch.procs):
            name = batch.names[proc] if batch.names else f"{cluster}.{proc}"
            yield JobOutcome(
                name, batch.source, _user(own) or _user(batch.shared) or batch.owner, self._virtual_clock.now
            )

    def _record_remaining(self) -> None:
        """Record the finished jobs that are still queued, and the DAG nodes that were never submitted."""
        schedd = self.pool.schedd
        for job in schedd.core.components.queue:
            if job.status in FINAL:  # LeaveJobInQueue keeps it.
                self.on_end(job.id, has_succeeded(job, schedd.time), job.ad.to_wire())
        for dag in self._dags.values():
            self.unqueued += (
                JobOutcome(name, dag.path, dag.owner, dag.launched_at, ended_s=dag.launched_at, reason=reason)
                for name, reason in dag.unsubmitted()
            )


def _user(ad: WireAd) -> str:
    """The accounting group that the negotiator charges, if the ad names one."""
    return group if isinstance(group := ad.get("AccountingGroup"), str) else ""
