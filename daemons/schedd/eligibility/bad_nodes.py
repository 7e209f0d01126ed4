"""Nodes that fail a cluster's jobs while other nodes complete them.

A streak of failures proves little. Failing jobs are often quick, so one healthy node may take a whole stretch
of them while the others are busy. A streak that the other nodes' recent results do not explain therefore only
opens a trial: the node waits while others run the next jobs, then gets one job as a probe, and so on. A
success ends the trial, and so do enough failures elsewhere. The node is marked once the trial's own results
set it apart (see `log_evidence`). Only marks outlast a restart.
"""

import math
from collections import deque
from dataclasses import dataclass, field
from itertools import count

from roost.protocol.core import NEVER

from ..claims.autoclusters import Autoclusters
from ..queue.job import Cluster, Job
from ..queue.job_queue import JobQueue
from ..settings import ScheddSettings
from ..step import ScheddStep
from ..storage.records import NodeMark

SIGNIFICANCE = 0.001
RECENT_RESULTS = 16
"""How many of a node's results give its current rate of failure."""
MAX_AWAITED_RESULTS = 64
PROBE_TIMEOUT_S = 10.0
"""A node whose probe runs this long may fill its other slots."""
MAX_WAIT_S = 12 * 3600.0
WAIT_GROWTH = 4


@dataclass(slots=True)
class Trial:
    """A comparison of a suspect node with the others. Only their runs that began after it opened count."""

    opened: int
    """The serial number of the first such run."""
    round_began: int
    waits_until: float
    rounds: int = 1
    """Failures of the node with results of others between them. A burst of failures is one."""
    failed_probes: int = 0
    timeouts: int = 0
    """Waits that ended before the awaited results had come. Each makes the next wait longer."""
    awaited: int = WAIT_GROWTH
    """The results of others that are still to come before the next probe."""
    has_new_results: bool = False
    is_probing: bool = False
    others_failed: int = 0
    others_completed: int = 0
    completed_elsewhere: int = 0
    """Jobs that failed on the node and then completed on another."""


@dataclass(slots=True)
class Tally:
    """One node's record with one cluster. Its times are on the steady clock."""

    running: int = 0
    completed: int = 0
    recent_failures: deque[bool] = field(default_factory=lambda: deque(maxlen=RECENT_RESULTS))
    failed_procs: set[int] = field(default_factory=set)
    """Since its last success. One job that fails again and again says nothing about the node."""
    trial: Trial | None = None
    marks: int = 0
    marked_until: float = -NEVER

    @property
    def avoided_until(self) -> float:
        return max(self.marked_until, self.trial.waits_until if self.trial else -NEVER)


def log_evidence(node_failed: int, others_failed: int, others_completed: int) -> float:
    """The log of the likelihood ratio of "the node fails every job" to "all nodes fail at one rate".

    The first takes the others' rate from Jeffreys's prior, and the second takes the rate that fits best. If
    runs do fail at one rate, the ratio ever reaches 1/a with a chance of at most a (Ville's inequality).
    """
    failed, others = node_failed + others_failed, others_failed + others_completed
    apart = math.lgamma(others_failed + 0.5) + math.lgamma(others_completed + 0.5)
    apart -= math.lgamma(others + 1) + math.log(math.pi)
    alike = sum(part * math.log(part / (node_failed + others)) for part in (failed, others_completed) if part)
    return apart - alike


class BadNodes:
    """Detects black holes: nodes that fail a cluster's jobs. Publishes them in AvoidedMachines."""

    def __init__(
        self, step: ScheddStep, settings: ScheddSettings, queue: JobQueue, autoclusters: Autoclusters
    ) -> None:
        self.wake_at = NEVER
        self.revision = 0
        self._step = step
        self._settings = settings
        self._queue = queue
        self._autoclusters = autoclusters
        self._tallies: dict[Cluster, dict[str, Tally]] = {}
        self._suspects: dict[Cluster, dict[str, Tally]] = {}
        """The nodes with a streak of BAD_NODE_FAILURES or more."""
        self._serials = count()
        self._run_serials: dict[Job, int] = {}

    def avoids(self, cluster: Cluster, machine: str) -> bool:
        """Whether the cluster avoids the machine. AvoidedMachines lags until its jobs are reconciled."""
        tally = self._suspects.get(cluster, {}).get(machine)
        return tally is not None and tally.avoided_until > self._step.steady

    def on_start(self, job: Job, machine: str) -> None:
        tallies = self._tallies.setdefault(job.cluster, {})
        tally = tallies.get(machine) or tallies.setdefault(machine, Tally())
        tally.running += 1
        self._run_serials[job] = next(self._serials)
        if (trial := tally.trial) and not trial.is_probing and tally.avoided_until <= self._step.steady:
            trial.timeouts += trial.awaited > 0
            trial.is_probing, trial.waits_until = True, self._step.steady + PROBE_TIMEOUT_S
        if job.cluster in self._suspects:
            self._update_avoided(job.cluster)

    def on_end(self, job: Job, machine: str, job_succeeded: bool | None) -> None:
        cluster, serial = job.cluster, self._run_serials.pop(job)
        tally = self._tallies[cluster][machine]
        tally.running -= 1
        if job_succeeded is not None and self._settings.bad_node_failures:
            tally.recent_failures.append(not job_succeeded)
            if job_succeeded:
                self._on_success(cluster, machine, tally)
            else:
                self._on_failure(job, machine, tally, serial)
            for name, suspect in () if tally.trial else self._suspects.get(cluster, {}).items():
                if suspect.trial and serial >= suspect.trial.opened:
                    self._compare(name, suspect.trial, job, serial, job_succeeded)
        if cluster in self._suspects:
            self._update_avoided(cluster)

    def read_clock(self) -> None:
        self.wake_at = NEVER
        self.revision += bool(self._suspects)  # Marks are stored and advertised with the pool's time.
        for cluster in list(self._suspects):
            self._update_avoided(cluster)

    def forget_cluster(self, cluster: Cluster) -> None:
        self._tallies.pop(cluster, None)
        if self._suspects.pop(cluster, None):
            self.revision += 1

    def marks(self) -> list[tuple[Cluster, str, Tally]]:
        return [
            (cluster, machine, tally)
            for cluster, suspects in self._suspects.items()
            for machine, tally in suspects.items()
            if tally.marked_until > self._step.steady
        ]

    def to_store(self) -> list[NodeMark]:
        return [
            NodeMark(
                cluster.id,
                machine,
                set(tally.failed_procs),
                tally.marks,
                self._step.to_pool(tally.marked_until),
            )
            for cluster, machine, tally in self.marks()
        ]

    def restore(self, marks: list[NodeMark], stored_at: float) -> None:
        """Restore marks, each with no more time than it had left when stored, however the clock was set."""
        for mark in marks:
            if cluster := self._queue.clusters.get(mark.cluster):
                until = self._step.steady + mark.until - max(stored_at, self._step.now)
                tally = Tally(failed_procs=mark.failed_procs, marks=mark.marks, marked_until=until)
                tally.trial = Trial(0, 0, -NEVER, awaited=0)
                for tallies in (self._tallies, self._suspects):
                    tallies.setdefault(cluster, {})[mark.machine] = tally
        self.read_clock()

    def _on_success(self, cluster: Cluster, machine: str, tally: Tally) -> None:
        self.revision += tally.marked_until > self._step.steady
        tally.completed += 1
        tally.failed_procs.clear()
        tally.trial, tally.marks, tally.marked_until = None, 0, -NEVER
        self._suspects.get(cluster, {}).pop(machine, None)

    def _on_failure(self, job: Job, machine: str, tally: Tally, serial: int) -> None:
        tally.failed_procs.add(job.id.proc)
        if len(tally.failed_procs) >= self._settings.bad_node_failures:
            self._suspects.setdefault(job.cluster, {})[machine] = tally
        if not (trial := tally.trial) or not trial.is_probing or serial < trial.round_began:
            return
        if not trial.has_new_results and not any(peer.running for peer in self._peers(job.cluster)):
            tally.trial = None  # No other node is left to compare it with.
            return
        trial.rounds += trial.has_new_results
        trial.failed_probes += 1
        trial.waits_until = self._step.steady + self._wait_s(trial.timeouts)
        if tally.marks and trial.has_new_results:
            self._mark(job.cluster, machine, trial)
        trial.awaited = min(WAIT_GROWTH**trial.rounds, MAX_AWAITED_RESULTS)
        trial.round_began, trial.has_new_results, trial.is_probing = next(self._serials), False, False

    def _compare(self, machine: str, trial: Trial, job: Job, serial: int, job_succeeded: bool) -> None:
        """Count another node's result in a suspect's trial."""
        suspect = self._suspects[job.cluster][machine]
        trial.others_completed += job_succeeded
        trial.others_failed += not job_succeeded
        trial.completed_elsewhere += job_succeeded and job.id.proc in suspect.failed_procs
        if serial < trial.round_began:
            return
        trial.has_new_results = True
        trial.awaited -= 1
        if trial.is_probing or suspect.marked_until > self._step.steady:
            return
        if trial.awaited <= 0:
            trial.waits_until = -NEVER
        if job_succeeded and trial.failed_probes and not suspect.marks and self._is_proven(suspect, trial):
            self._mark(job.cluster, machine, trial)

    def _mark(self, cluster: Cluster, machine: str, trial: Trial) -> None:
        suspect = self._suspects[cluster][machine]
        suspect.marks = max(suspect.marks, trial.timeouts) + 1
        suspect.marked_until = self._step.steady + self._wait_s(suspect.marks - 1)
        trial.waits_until = -NEVER
        self.revision += 1
        self._step.note("avoiding a node", cluster=cluster.id, machine=machine)

    def _is_proven(self, suspect: Tally, trial: Trial) -> bool:
        """Whether the evidence is significant. Each success began a new test, which lowers the level."""
        failed = max(trial.rounds, trial.completed_elsewhere)
        evidence = log_evidence(failed, trial.others_failed, trial.others_completed)
        return evidence >= math.log((1 + suspect.completed) / SIGNIFICANCE)

    def _wait_s(self, earlier_waits: int) -> float:
        return min(self._settings.bad_node_s * float(WAIT_GROWTH ** min(earlier_waits, 16)), MAX_WAIT_S)

    def _peers(self, cluster: Cluster) -> list[Tally]:
        suspects = self._suspects[cluster]
        return [tally for machine, tally in self._tallies[cluster].items() if machine not in suspects]

    def _update_avoided(self, cluster: Cluster) -> None:
        now, suspects, peers = self._step.steady, self._suspects[cluster], self._peers(cluster)
        failed = sum(peer.recent_failures.count(True) for peer in peers)
        peers_rate = failed / (1 + sum(len(peer.recent_failures) for peer in peers))
        peers_run = any(peer.running for peer in peers)
        avoided = []
        for machine, tally in suspects.items():
            trial, rate = tally.trial, peers_rate
            if trial:
                rate = max(rate, trial.others_failed / (2 + trial.others_failed + trial.others_completed))
            is_unexplained = rate ** len(tally.failed_procs) * (1 + tally.completed) < SIGNIFICANCE
            if not (is_unexplained and peers) and tally.marked_until <= now:
                tally.trial, tally.marks = None, 0
            elif not trial and peers_run:
                serial = next(self._serials)
                tally.trial = Trial(serial, serial, now + self._wait_s(0))
            if tally.avoided_until > now:
                avoided.append(machine)
                self.wake_at = min(self.wake_at, tally.avoided_until)
        if not suspects:
            del self._suspects[cluster]
        self._publish(cluster, ",".join(sorted(avoided)))

    def _publish(self, cluster: Cluster, avoided: str) -> None:
        if avoided == cluster.ad.get("AvoidedMachines", ""):
            return
        if avoided:
            cluster.ad["AvoidedMachines"] = avoided
        else:
            del cluster.ad["AvoidedMachines"]
        self._autoclusters.forget_cluster(cluster)
        self._queue.reconcile(job for job in cluster.jobs.values() if job.offer)
