"""Acting on each changed job: offer it to machines, make it wait, stop its run or move it to the history."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from roost.base.text import printable
from roost.classads import Expr, ParseError, is_true, parse, spent
from roost.jobs import dataflow
from roost.jobs.hold_codes import HoldCode
from roost.jobs.policy import stays_in_queue
from roost.jobs.status import FINAL, Status
from roost.protocol.messages.common import Failure, JobId

from ..claims.autoclusters import Autoclusters
from ..effects import CheckDataflow, DataflowChecked, DropJobFiles
from ..eligibility.bad_nodes import BadNodes
from ..eligibility.dependencies import Dependencies, has_succeeded
from ..eligibility.start_conditions import StartConditions
from ..phases import RunPhase
from ..runs.local_universe import LocalJobs
from ..runs.outcomes import Outcomes
from ..runs.runs import Runs
from ..step import ScheddStep
from .dag_cleanup import needs_cleanup
from .job import Cluster, Job, Run
from .job_queue import JobQueue
from .late_materialization import Materializer
from .lifecycle import Lifecycle
from .periodic_policy import PeriodicPolicy

# In the units of `classads.spent`. An ordinary job costs under a hundred.
MAX_JOB_COST = 20_000
STEP_COST = 500_000
BACKLOG_COST = 50_000
MAX_OTHER_JOBS_COST = 10_000_000


@dataclass(eq=False, repr=False)
class Reconciler:
    """Brings the rest of the schedd in line with each changed job. Doing so twice is harmless."""

    _step: ScheddStep
    _queue: JobQueue
    _lifecycle: Lifecycle
    _autoclusters: Autoclusters
    _local: LocalJobs
    _start_conditions: StartConditions
    _periodic_policy: PeriodicPolicy
    _runs: Runs
    _outcomes: Outcomes
    _dependencies: Dependencies
    _materializer: Materializer
    _bad_nodes: BadNodes
    _backlog: deque[Job] = field(default_factory=deque)
    _visits: int = 0
    _checking_dataflow: set[JobId] = field(default_factory=set)

    @property
    def is_behind(self) -> bool:
        return bool(self._queue.to_reconcile or self._backlog)

    def reconcile_changed(self) -> None:
        """Reconcile the changed jobs. Those past the step's budget go to the backlog, and may not start."""
        queue, budget = self._queue, self._spent() + STEP_COST
        while queue.to_reconcile:
            jobs, queue.to_reconcile = iter(queue.to_reconcile), {}
            self._reconcile_within(jobs, budget)
            for job in jobs:
                self._withdraw(job)
                self._backlog.append(job)

    def reconcile_backlog(self) -> None:
        self._reconcile_within(
            (self._backlog.popleft() for _ in range(len(self._backlog))), self._spent() + BACKLOG_COST
        )

    def force_remove(self, job: Job) -> None:
        """Take a removed job from the queue, whatever still runs and whatever LeaveJobInQueue says."""
        if job.run:
            self._outcomes.abandon(job.run)
        self._finish(job, forced=True)
        self._materializer.materialize(job.cluster)

    def discard_rest(self, cluster: Cluster) -> None:
        """Drop the jobs that are still to enter the queue, and the cluster if it has no others."""
        self._materializer.discard(cluster)
        if not cluster.jobs:
            self._drop(cluster)

    def on_dataflow_checked(self, event: DataflowChecked) -> None:
        self._checking_dataflow.discard(event.job)
        if (job := self._queue.get(event.job)) and job.status is Status.IDLE and not job.run:
            job.ad[dataflow.SKIPPED] = event.is_up_to_date
            self._queue.changed(job)
            if event.is_up_to_date:
                self._lifecycle.skip(job)

    def _spent(self) -> int:
        """Return the work done so far, which includes the jobs visited for OtherJobRemoveRequirements."""
        return spent() + self._visits

    def _reconcile_within(self, jobs: Iterator[Job], budget: int) -> None:
        factories: dict[Cluster, None] = {}
        while (before := self._spent()) < budget and (job := next(jobs, None)):
            if job.is_queued:
                self._reconcile(job)
                if job.status is Status.IDLE and self._spent() - before > MAX_JOB_COST:
                    self._hold_for_cost(job.cluster)
                if job.cluster.has_more:
                    factories[job.cluster] = None
        for cluster in factories:
            self._materializer.materialize(cluster)

    def _hold_for_cost(self, cluster: Cluster) -> None:
        """Hold the whole cluster without evaluating its other jobs, which would stall the schedd."""
        reason = f"The expressions of a job in this cluster take over {MAX_JOB_COST} steps to evaluate"
        idle = [job for job in cluster.jobs.values() if job.status is Status.IDLE]
        self._lifecycle.hold(idle, Failure(reason, HoldCode.EXPRESSIONS_TOO_COSTLY))

    def _drop(self, cluster: Cluster) -> None:
        self._materializer.close(cluster)
        self._queue.drop_cluster(cluster)
        self._autoclusters.forget_cluster(cluster)
        self._bad_nodes.forget_cluster(cluster)
        self._dependencies.forget_cluster(cluster.id)

    def _reconcile(self, job: Job) -> None:
        if not job.run and needs_cleanup(job, self._step.now):
            self._local.start_cleanup(job)
        elif job.status in FINAL and not job.run:
            self._finish(job, forced=False)
        elif not self._periodic_policy.note(job):
            self._withdraw(job)
        elif job.run:
            self._withdraw(job)
            self._reconcile_run(job.run)
        elif job.status is not Status.IDLE:
            self._withdraw(job)
        elif waits := self._start_conditions.waits(job):
            self._withdraw(job)
            if isinstance(waits, Failure):
                self._lifecycle.hold([job], waits)
        elif job.ad.lookup("isnoopjob") and job.ad.boolean("IsNoopJob", self._step.now, False):
            self._withdraw(job)
            self._lifecycle.complete_unrun(job)
        elif job.ad.lookup("skipifdataflow") and dataflow.needs_check(job.ad, self._step.now):
            self._withdraw(job)
            if job.id not in self._checking_dataflow:
                self._checking_dataflow.add(job.id)
                files = dataflow.dataflow_files(job.ad, self._step.now)
                self._step.do(CheckDataflow(job.id, job.cluster.owner, files))
        elif job.is_local:
            self._local.offer(job)
        else:
            self._autoclusters.offer(job, self._step.now)

    def _withdraw(self, job: Job) -> None:
        self._autoclusters.withdraw(job)
        self._local.withdraw(job)

    def _reconcile_run(self, run: Run) -> None:
        if verdict := self._runs.take_due_verdict(run):
            self._lifecycle.apply(run.job, verdict)
        self._runs.sync_with_job(run)
        if run.record.stop and run.phase is RunPhase.PREPARING:
            self._outcomes.cancel(run)

    def _finish(self, job: Job, forced: bool) -> None:
        now = self._step.now
        self._withdraw(job)
        job_succeeded = has_succeeded(job, now)
        if not job.has_ended:
            self._lifecycle.mark_ended(job)
            self._dependencies.on_ended(job, job_succeeded)
            if job.status is Status.REMOVED:
                self._remove_other_jobs(job)
        if not forced and stays_in_queue(job.ad, now):
            self._periodic_policy.note(job)
            return
        self._periodic_policy.forget(job)
        self._queue.depart(job, job_succeeded)
        self._step.do(DropJobFiles(job.id))
        if not job.cluster.jobs:
            self._materializer.materialize(job.cluster)
        if not (job.cluster.jobs or job.cluster.has_more):
            self._drop(job.cluster)

    def _remove_other_jobs(self, removed: Job) -> None:
        """Remove the owner's jobs that match OtherJobRemoveRequirements, such as a DAG's nodes."""
        rule = removed.ad.lookup("otherjobremoverequirements")
        if isinstance(rule, str):  # As condor_submit_dag writes it.
            with suppress(ParseError):
                rule = parse(rule, old=True)
        if not isinstance(rule, Expr):
            return
        now, budget = self._step.now, spent() + MAX_OTHER_JOBS_COST
        cause = f"<OtherJobRemoveRequirements = {printable(rule.text(old=True))}>"
        reason = f"removed because {cause} fired when job ({removed.id}) was removed"

        def matches(job: Job) -> bool:
            return job.status not in FINAL and spent() < budget and is_true(rule.evaluate(job.ad, None, now))

        self._visits += len(self._queue.clusters)
        for cluster in list(self._queue.clusters.values()):
            if cluster.owner == removed.cluster.owner:
                self._visits += len(cluster.jobs)
                if spent() < budget and self._materializer.is_selected(cluster, rule):
                    self.discard_rest(cluster)
                if matching := list(filter(matches, cluster.jobs.values())):
                    self._lifecycle.remove(matching, reason)
