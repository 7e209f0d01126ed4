"""The parts of the schedd's core, wired together and filled from the disk.

submissions, commands ─► queue ◄─ outcomes ◄─ reports ◄─ nodes
                           │ changed jobs
                           ▼
                         review ─► autoclusters ─► demand ─► negotiator
                                        │ ready jobs            │ matches
                                        ▼                       ▼
                                    dispatcher ◄───────────── claims
"""

from itertools import chain

from roost.classads import ClassAd

from .advertiser import Advertiser
from .claims.autoclusters import Autoclusters
from .claims.claims import Claims
from .claims.demand import DemandReporter
from .claims.leases import Leases
from .eligibility.bad_nodes import BadNodes
from .eligibility.dependencies import Dependencies
from .eligibility.start_conditions import Gates
from .eligibility.throttles import Throttles
from .phases import RunPhase
from .queue.job import Cluster, Job
from .queue.job_queue import JobQueue
from .queue.late_materialization import Factory
from .queue.lifecycle import Lifecycle
from .queue.periodic_policy import Watcher
from .queue.reconciler import Review
from .requests.admission import refresh_queues
from .requests.explanations import Explanations
from .requests.job_actions import Commands
from .requests.queries import Queries
from .requests.submission import Submissions
from .runs.dispatch import Dispatcher
from .runs.local_universe import LocalJobs
from .runs.outcomes import Outcomes
from .runs.reports import Reports
from .runs.runs import Runs
from .settings import Settings
from .step import Turn
from .storage.history import History
from .storage.records import Counters, RunRecord, Snapshot
from .storage.user_log import Journal


class Parts:
    def __init__(self, turn: Turn, settings: Settings, snapshot: Snapshot, history: History) -> None:
        self.turn, self.settings = turn, settings
        self.queue = queue = JobQueue(turn.transitions)
        self.journal = journal = Journal(turn, snapshot.batches)
        self.lifecycle = lifecycle = Lifecycle(turn, queue, journal)
        self.throttles = throttles = Throttles(turn, settings, snapshot.counters.paused_queues)
        self.dependencies = dependencies = Dependencies(queue, history)
        self.factory = factory = Factory(turn, settings, queue, journal)
        gates = Gates(turn, queue, dependencies)

        self.groups = groups = Autoclusters(queue, settings.uid_domain)
        self.demand = demand = DemandReporter(turn, groups, throttles)
        self.claims = claims = Claims(turn, groups, demand, throttles)
        self.leases = leases = Leases(turn, claims)
        self.bad_nodes = bad_nodes = BadNodes(turn, settings, queue, groups)
        self.runs = runs = Runs(turn, settings, queue, journal, claims, throttles)
        self.outcomes = outcomes = Outcomes(
            turn, settings, queue, journal, lifecycle, claims, runs, bad_nodes
        )
        self.reports = Reports(turn, queue, journal, claims, runs, outcomes)
        self.local = local = LocalJobs(turn, settings, throttles, runs)
        self.dispatcher = Dispatcher(
            turn, settings, lifecycle, groups, throttles, claims, runs, leases, bad_nodes, outcomes
        )
        self.watcher = watcher = Watcher(turn, settings, queue, lifecycle, runs)
        self.review = review = Review(
            turn,
            queue,
            lifecycle,
            groups,
            local,
            gates,
            watcher,
            runs,
            outcomes,
            dependencies,
            factory,
            bad_nodes,
        )

        next_cluster = snapshot.counters.next_cluster
        self.submissions = Submissions(
            turn, settings, queue, factory, dependencies, next_cluster, snapshot.grants
        )
        self.commands = Commands(
            turn, settings, queue, journal, lifecycle, runs, review, factory, dependencies
        )
        self.queries = Queries(turn, queue, history)
        self.explanations = Explanations(turn, settings, queue, history, groups, gates, throttles, local)
        self.advertiser = Advertiser(turn, settings, queue, local, bad_nodes)
        self._restore(snapshot)

    def follow_queue_settings(self) -> None:
        for cluster in self.queue.clusters.values() if self.settings.queues else ():
            refresh_queues(cluster, self.settings.queues.get)
            self.groups.forget_cluster(cluster)

    def save_counters(self) -> None:
        self.queue.pending.counters = Counters(
            self.submissions.next_cluster,
            sorted(self.throttles.paused),
            self.turn.now,
            self.bad_nodes.to_store(),
        )

    def _restore(self, snapshot: Snapshot) -> None:
        turn = self.turn
        alive_at = snapshot.counters.alive_at or turn.now
        for number, stored in sorted(snapshot.clusters.items()):
            cluster = Cluster(number, stored.owner, stored.host, stored.size, ClassAd.from_wire(stored.ad))
            self.queue.add_cluster(cluster)
        self.bad_nodes.restore(snapshot.counters.node_marks, alive_at)
        for job_id, record in snapshot.jobs:
            cluster = self.queue.clusters[job_id.cluster]
            job = Job(cluster, ClassAd.from_wire(record.ad, cluster.ad))
            job.last_attempt, job.attempts = record.last_attempt, record.attempts
            job.attempts_ended_at = tuple(turn.to_steady(min(each.ended, turn.now)) for each in job.attempts)
            if record.dormant:
                self.queue.add_dormant(job)
            else:
                self.queue.add(job)
            if record.run:
                self._resume(job, record.run, alive_at)
        everyone = chain.from_iterable(cluster.members() for cluster in self.queue.clusters.values())
        self.dependencies.restore(everyone, snapshot.awaited, turn.now)
        self.follow_queue_settings()

    def _resume(self, job: Job, record: RunRecord, alive_at: float) -> None:
        """A run on a node gets a whole lease from now. A local one died with the last process."""
        claim = self.claims.restore(record.match) if record.match else None
        run = self.runs.add(job, record, claim)
        self.runs.enter(run, RunPhase.SENT)
        if record.started is not None:
            self.runs.enter(run, RunPhase.EXECUTING)
        if record.placement is not None:
            # Its node may have run it, so it is treated as running until the node says otherwise.
            self.runs.begin(run, record.placement, record.dispatched_at)
            record.placement = None
        self.runs.note_absence(run, alive_at, "The schedd was restarted")
        if claim:
            self.leases.watch(claim.node, record.lease_s)
            self.bad_nodes.on_start(job, run.machine)
        else:
            self.outcomes.lose(run, "The schedd was restarted")
