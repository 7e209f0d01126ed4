"""Nodes that fail a cluster's jobs while other nodes complete them.

Such a node gets no more of that cluster for a while. A node that lacks a program fails its jobs long before
a sound one completes any, so while the others' first runs are under way it is only made to wait for them.
If they fail too, the jobs are at fault and no node is marked. Only marks outlast a restart.
"""

from dataclasses import dataclass, field

from ...protocol.core import NEVER
from .autoclusters import Autoclusters
from .job import Cluster, Job
from .queue import JobQueue
from .records import NodeMark
from .settings import Settings
from .turn import Turn

LONGEST_MARK_S = 6 * 3600.0
MARK_GROWTH = 4
BENEFIT_OF_SUCCESS = 4
"""A node that has completed some of the jobs must fail this many times more of them in a row."""


@dataclass(slots=True)
class Tally:
    """One node's record with one cluster. Its times are on the steady clock."""

    running: int = 0
    completed: int = 0
    failed_procs: set[int] = field(default_factory=set)
    """Since its last success. One job that fails again and again says nothing about the node."""
    accused_at: float | None = None
    marks: int = 0
    marked_until: float = -NEVER


class BadNodes:
    def __init__(self, turn: Turn, settings: Settings, queue: JobQueue, groups: Autoclusters) -> None:
        self.wake_at = NEVER
        self.revision = 0
        self._turn = turn
        self._settings = settings
        self._queue = queue
        self._groups = groups
        self._tallies: dict[Cluster, dict[str, Tally]] = {}
        self._suspects: dict[Cluster, dict[str, Tally]] = {}

    def on_start(self, job: Job, machine: str) -> None:
        tallies = self._tallies.setdefault(job.cluster, {})
        (tallies.get(machine) or tallies.setdefault(machine, Tally())).running += 1

    def on_end(self, job: Job, machine: str, went_well: bool | None) -> None:
        cluster = job.cluster
        tally = self._tallies[cluster][machine]
        tally.running -= 1
        if went_well:
            self._tallies[cluster][machine] = Tally(tally.running, tally.completed + 1)
            self._suspects.get(cluster, {}).pop(machine, None)
        elif went_well is False and (enough := self._settings.bad_node_failures):
            tally.failed_procs.add(job.id.proc)
            is_marked = tally.marked_until > self._turn.steady
            if (
                len(tally.failed_procs) >= enough * (BENEFIT_OF_SUCCESS if tally.completed else 1)
                and not is_marked
            ):
                tally.accused_at = self._turn.steady
                self._suspects.setdefault(cluster, {})[machine] = tally
        if cluster in self._suspects:
            self._judge(cluster)

    def read_clock(self) -> None:
        self.wake_at = NEVER
        self.revision += bool(self._suspects)  # Marks are stored and advertised with the pool's time.
        for cluster in list(self._suspects):
            self._judge(cluster)

    def forget_cluster(self, cluster: Cluster) -> None:
        self._tallies.pop(cluster, None)
        if self._suspects.pop(cluster, None):
            self.revision += 1

    def marks(self) -> list[tuple[Cluster, str, Tally]]:
        return [
            (cluster, machine, tally)
            for cluster, suspects in self._suspects.items()
            for machine, tally in suspects.items()
            if tally.marked_until > self._turn.steady
        ]

    def to_store(self) -> list[NodeMark]:
        return [
            NodeMark(
                cluster.id,
                machine,
                set(tally.failed_procs),
                tally.marks,
                self._turn.to_pool(tally.marked_until),
            )
            for cluster, machine, tally in self.marks()
        ]

    def restore(self, marks: list[NodeMark], stored_at: float) -> None:
        """No mark gets more time than it had left when it was stored, however the clock was set since."""
        for mark in marks:
            if cluster := self._queue.clusters.get(mark.cluster):
                until = self._turn.steady + mark.until - max(stored_at, self._turn.now)
                tally = Tally(failed_procs=mark.failed_procs, marks=mark.marks, marked_until=until)
                for tallies in (self._tallies, self._suspects):
                    tallies.setdefault(cluster, {})[mark.machine] = tally
        self.read_clock()

    def _judge(self, cluster: Cluster) -> None:
        now, suspects, first_mark_s = self._turn.steady, self._suspects[cluster], self._settings.bad_node_s
        others = [tally for machine, tally in self._tallies[cluster].items() if machine not in suspects]
        others_complete = any(tally.completed for tally in others)
        others_untried = any(tally.running and not tally.failed_procs for tally in others)
        avoided = []
        for machine, tally in suspects.items():
            if tally.accused_at is not None and others_complete:
                tally.marked_until = now + min(
                    first_mark_s * MARK_GROWTH ** min(tally.marks, 16), LONGEST_MARK_S
                )
                tally.marks, tally.accused_at = tally.marks + 1, None
                self.revision += 1
                self._turn.note("avoiding a node", cluster=cluster.id, machine=machine)
            until = tally.marked_until
            if tally.accused_at is not None and others_untried:
                until = tally.accused_at + first_mark_s
            if until > now:
                avoided.append(machine)
                self.wake_at = min(self.wake_at, until)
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
        self.revision += 1
        self._groups.forget_cluster(cluster)
        self._queue.review(job for job in cluster.jobs.values() if job.offer)
