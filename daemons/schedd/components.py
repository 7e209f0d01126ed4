"""The components of the schedd's core, wired together and restored from the store.

submissions, job actions ─► queue ◄─ outcomes ◄─ run reports ◄─ startds
                              │ changed jobs
                              ▼
                         reconciler ─► autoclusters ─► demand ─► negotiator
                                            │ ready jobs             │ matches
                                            ▼                        ▼
                                        dispatcher ◄────────────── claims
"""

import sys

from roost.classads import ClassAd
from roost.jobs.clock_moves import RESULT_DATES, RUN_DATES, note_move
from roost.jobs.status import Status

from .advertiser import Advertiser
from .claims.autoclusters import Autoclusters
from .claims.claims import Claims
from .claims.demand import DemandReporter
from .claims.leases import Leases
from .eligibility.bad_nodes import BadNodes
from .eligibility.dependencies import Dependencies
from .eligibility.start_conditions import StartConditions
from .eligibility.throttles import Throttles
from .mail.notifications import Notifications
from .phases import RunPhase
from .queue.factory import Factory
from .queue.job import Cluster, Job
from .queue.job_queue import JobQueue
from .queue.late_materialization import Materializer
from .queue.lifecycle import Lifecycle
from .queue.periodic_policy import PeriodicPolicy
from .queue.reconciler import Reconciler
from .requests.admission import refresh_queues
from .requests.explanations import Explanations
from .requests.job_actions import JobActions
from .requests.queries import Queries
from .requests.submission import Submissions
from .runs.chirp_requests import ChirpRequests
from .runs.dispatch import Dispatcher
from .runs.epochs import Epochs
from .runs.local_universe import LocalJobs
from .runs.outcomes import Outcomes
from .runs.reports import RunReports
from .runs.runs import Runs
from .runs.session_relay import SessionRelay
from .settings import ScheddSettings
from .step import ScheddStep
from .storage.history import History
from .storage.records import Counters, RunRecord, Snapshot
from .storage.user_log import UserLogs


class Components:
    """Holds every component of the core. The constructor restores the queue from a snapshot."""

    def __init__(
        self, step: ScheddStep, settings: ScheddSettings, snapshot: Snapshot, history: History
    ) -> None:
        self.step, self.settings, self.usage = step, settings, history.usage
        self.queue = queue = JobQueue(step.transitions)
        self.user_logs = user_logs = UserLogs(step, settings, snapshot.batches)
        self.lifecycle = lifecycle = Lifecycle(settings, step, queue, user_logs)
        self.throttles = throttles = Throttles(step, settings, snapshot.counters.paused_queues)
        self.dependencies = dependencies = Dependencies(queue, history)
        self.materializer = materializer = Materializer(step, settings, queue, user_logs, lifecycle)
        start_conditions = StartConditions(step, queue, dependencies)

        self.autoclusters = autoclusters = Autoclusters(queue, settings.uid_domain)
        self.demand = demand = DemandReporter(step, autoclusters, throttles)
        self.claims = claims = Claims(step, autoclusters, demand, throttles)
        self.leases = leases = Leases(step, claims)
        self.bad_nodes = bad_nodes = BadNodes(step, settings, queue, autoclusters)
        epochs = Epochs(step, settings, queue)
        self.runs = runs = Runs(step, settings, queue, user_logs, claims, throttles, epochs)
        self.outcomes = outcomes = Outcomes(
            step, settings, queue, user_logs, lifecycle, claims, runs, bad_nodes, epochs
        )
        self.job_sessions = SessionRelay(step, settings, queue)
        self.local = local = LocalJobs(step, settings, throttles, runs)
        self.dispatcher = Dispatcher(
            step, settings, lifecycle, autoclusters, throttles, claims, runs, leases, bad_nodes, outcomes
        )
        self.periodic_policy = periodic_policy = PeriodicPolicy(step, settings, queue, lifecycle, runs)
        self.reconciler = reconciler = Reconciler(
            step,
            queue,
            lifecycle,
            autoclusters,
            local,
            start_conditions,
            periodic_policy,
            runs,
            outcomes,
            dependencies,
            materializer,
            bad_nodes,
        )

        next_cluster = snapshot.counters.next_cluster
        self.submissions = Submissions(
            step, settings, queue, materializer, dependencies, next_cluster, snapshot.grants
        )
        self.job_actions = JobActions(
            step, settings, queue, user_logs, lifecycle, runs, reconciler, materializer, dependencies
        )
        chirp_requests = ChirpRequests(step, settings, user_logs, self.job_actions)
        self.reports = RunReports(step, queue, user_logs, claims, runs, outcomes, chirp_requests)
        self.queries = Queries(step, queue, history)
        self.explanations = Explanations(
            step, settings, queue, history, autoclusters, start_conditions, throttles, local
        )
        self.advertiser = Advertiser(step, settings, queue, local, bad_nodes)
        self.notifications = Notifications(step, settings, queue, snapshot.notices)
        self._restore(snapshot)
        self.notifications.watch_results(queue)

    def apply_queue_settings(self) -> None:
        for cluster in self.queue.clusters.values() if self.settings.queues else ():
            refresh_queues(cluster, self.settings.queues.get)
            self.autoclusters.forget_cluster(cluster)

    def save_counters(self) -> None:
        self.queue.pending.counters = Counters(
            self.submissions.next_cluster,
            sorted(self.throttles.paused),
            self.step.now,
            self.bad_nodes.to_store(),
            self.step.offset_s,
        )

    def note_clock_move(self, moved_s: float) -> None:
        """Keep a move of the pool's clock out of the durations of runs and the ages of results."""
        for job in self.queue:
            self._shift_dates(job, job.run.record if job.run else None, moved_s)
        self.runs.note_clock_move(moved_s)
        self.save_counters()

    def _shift_dates(self, job: Job, run: RunRecord | None, moved_s: float) -> None:
        if run:
            job.add("ShadowBday", round(moved_s))  # condor_q counts RUN_TIME from it.
            run.dispatched_at += moved_s
            run.absent_since = run.absent_since and run.absent_since + moved_s
        if run or job.status is Status.COMPLETED:
            note_move(job.ad, RUN_DATES if run else RESULT_DATES, moved_s)
            self.queue.save([job])

    def _restore(self, snapshot: Snapshot) -> None:
        step = self.step
        stored_offset_s = snapshot.counters.clock_offset_s
        moved_s = 0.0 if stored_offset_s is None else step.offset_s - stored_offset_s
        alive_at = snapshot.counters.alive_at + moved_s if snapshot.counters.alive_at else step.now
        for number, stored in sorted(snapshot.clusters.items()):
            submitted = ClassAd.from_wire(stored.submitted) if stored.submitted else None
            cluster = Cluster(
                number, stored.owner, stored.host, stored.size, ClassAd.from_wire(stored.ad), submitted
            )
            if number in snapshot.factories:
                cluster.factory = Factory(stored.size, snapshot.factories[number])
            self.queue.add_cluster(cluster)
        self.bad_nodes.restore(snapshot.counters.node_marks, alive_at - moved_s)
        for job_id, record in snapshot.jobs:
            cluster = self.queue.clusters[job_id.cluster]
            job = Job(cluster, ClassAd.from_wire(record.ad, cluster.ad))
            job.last_attempt, job.attempts = record.last_attempt, record.attempts
            job.attempts_ended_at = tuple(step.to_steady(min(each.ended, step.now)) for each in job.attempts)
            if cluster.factory and job_id.proc >= cluster.factory.record.next_proc:
                self.queue.add_dormant(cluster.factory, [job])
            else:
                self.queue.add(job)
            if moved_s:
                self._shift_dates(job, record.run, moved_s)
            if record.run:
                self._resume(job, record.run, alive_at)
        factories = [cluster for cluster in self.queue.clusters.values() if cluster.factory]
        all_jobs = [*self.queue.members(), *(cluster.stand_in() for cluster in factories)]
        self.dependencies.restore(all_jobs, snapshot.awaited, step.now)
        self.apply_queue_settings()
        # Nobody is served yet, so nobody sees half of a request that a crash interrupted.
        self.queue.pending.abandoned += snapshot.abandoned
        self.job_actions.restore(snapshot.changes)
        self.materializer.backlog.update(dict.fromkeys(factories))
        self.materializer.work_off_backlog(sys.maxsize)
        if moved_s:
            self.save_counters()

    def _resume(self, job: Job, record: RunRecord, alive_at: float) -> None:
        """Restore a stored run. One on a node gets a new lease, and a local one died with the last schedd."""
        claim = self.claims.restore(record.match) if record.match else None
        run = self.runs.add(job, record, claim)
        self.runs.enter(run, RunPhase.SENT)
        if record.started is not None:
            self.runs.enter(run, RunPhase.EXECUTING)
        if record.placement is not None:
            # Its node may have run it, so it is treated as running until the node says otherwise.
            self.runs.begin(run, record.placement, record.dispatched_at)
            record.placement = None
        self.runs.note_disconnect(run, alive_at, "The schedd was restarted")
        if claim:
            self.leases.watch(claim.node, record.lease_s)
            self.bad_nodes.on_start(job, run.machine)
        else:
            self.outcomes.lose(run, "The schedd was restarted")
