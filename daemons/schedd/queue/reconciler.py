"""Working out what follows from each changed job. Reviewing a job twice does no harm."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from roost.classads import Expr, ParseError, is_true, parse, spent
from roost.jobs.policy import stays_in_queue
from roost.jobs.status import FINAL, HoldCode, Status
from roost.protocol.messages.common import Failure

from ..claims.autoclusters import Autoclusters
from ..effects import DropJobFiles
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
from .late_materialization import JobFactory
from .lifecycle import Lifecycle
from .periodic_policy import PeriodicPolicy

# In the units of `classads.spent`. An ordinary job costs under a hundred.
MAX_JOB_COST = 20_000
STEP_COST = 500_000
BACKLOG_COST = 50_000
FOLLOWERS_COST = 10_000_000


@dataclass(eq=False, repr=False)
class Reconciler:
    _step: ScheddStep
    _queue: JobQueue
    _lifecycle: Lifecycle
    _groups: Autoclusters
    _local: LocalJobs
    _start_conditions: StartConditions
    _periodic_policy: PeriodicPolicy
    _runs: Runs
    _outcomes: Outcomes
    _dependencies: Dependencies
    _factory: JobFactory
    _bad_nodes: BadNodes
    _backlog: deque[Job] = field(default_factory=deque)
    _visits: int = 0

    @property
    def is_behind(self) -> bool:
        return bool(self._queue.to_review or self._backlog)

    def catch_up(self) -> None:
        """Review the changed jobs. Those that there is no time for go to the backlog, and may not start."""
        queue, budget = self._queue, self._spent() + STEP_COST
        while queue.to_review:
            jobs, queue.to_review = iter(queue.to_review), {}
            self._review_some(jobs, budget)
            for job in jobs:
                self._withdraw(job)
                self._backlog.append(job)

    def work_off_backlog(self) -> None:
        self._review_some(
            (self._backlog.popleft() for _ in range(len(self._backlog))), self._spent() + BACKLOG_COST
        )

    def force_out(self, job: Job) -> None:
        """Take a removed job from the queue, whatever still runs and whatever LeaveJobInQueue says."""
        if job.run:
            self._outcomes.abandon(job.run)
        self._finish(job, forced=True)
        self._factory.top_up(job.cluster)

    def _spent(self) -> int:
        """Looking for followers is work even where it evaluates nothing."""
        return spent() + self._visits

    def _review_some(self, jobs: Iterator[Job], budget: int) -> None:
        factories: dict[Cluster, None] = {}
        while (before := self._spent()) < budget and (job := next(jobs, None)):
            if job.is_queued:
                self._review(job)
                if job.status is Status.IDLE and self._spent() - before > MAX_JOB_COST:
                    self._hold_for_cost(job.cluster)
                if job.cluster.dormant:
                    factories[job.cluster] = None
        for cluster in factories:
            self._factory.top_up(cluster)

    def _hold_for_cost(self, cluster: Cluster) -> None:
        """The others are held unseen: to find that each costs as much is the stall to be avoided."""
        reason = f"The expressions of a job in this cluster take over {MAX_JOB_COST} steps to evaluate"
        idle = [job for job in cluster.jobs.values() if job.status is Status.IDLE]
        self._lifecycle.hold(idle, Failure(reason, HoldCode.EXPRESSIONS_TOO_COSTLY))

    def _drop(self, cluster: Cluster, last: Job) -> None:
        if cluster.dormant is not None:
            self._factory.close(cluster, last)
        self._queue.drop_cluster(cluster)
        self._groups.forget_cluster(cluster)
        self._bad_nodes.forget_cluster(cluster)
        self._dependencies.forget_cluster(cluster.id)

    def _review(self, job: Job) -> None:
        if not job.run and needs_cleanup(job, self._step.now):
            self._local.start_cleanup(job)
        elif job.status in FINAL and not job.run:
            self._finish(job, forced=False)
        elif not self._periodic_policy.note(job):
            self._withdraw(job)
        elif job.run:
            self._withdraw(job)
            self._steer(job.run)
        elif job.status is not Status.IDLE:
            self._withdraw(job)
        elif waits := self._start_conditions.waits(job):
            self._withdraw(job)
            if isinstance(waits, Failure):
                self._lifecycle.hold([job], waits)
        elif job.ad.lookup("isnoopjob") and job.ad.boolean("IsNoopJob", self._step.now, False):
            self._withdraw(job)
            self._lifecycle.complete_unrun(job)
        elif job.is_local:
            self._local.offer(job)
        else:
            self._groups.offer(job, self._step.now)

    def _withdraw(self, job: Job) -> None:
        self._groups.withdraw(job)
        self._local.withdraw(job)

    def _steer(self, run: Run) -> None:
        if verdict := self._runs.take_due_verdict(run):
            self._lifecycle.apply(run.job, verdict)
        self._runs.steer(run)
        if run.record.stop and run.phase is RunPhase.PREPARING:
            self._outcomes.cancel(run)

    def _finish(self, job: Job, forced: bool) -> None:
        now = self._step.now
        self._withdraw(job)
        went_well = has_succeeded(job, now)
        if not job.has_ended:
            self._lifecycle.mark_ended(job)
            self._dependencies.on_ended(job, went_well)
            if job.status is Status.REMOVED:
                self._remove_followers(job)
        if not forced and stays_in_queue(job.ad, now):
            self._periodic_policy.note(job)
            return
        self._periodic_policy.forget(job)
        self._queue.depart(job, went_well)
        self._step.do(DropJobFiles(job.id))
        if not job.cluster.jobs:
            self._factory.top_up(job.cluster)
        if not job.cluster.jobs:
            self._drop(job.cluster, job)

    def _remove_followers(self, leader: Job) -> None:
        """OtherJobRemoveRequirements is how the nodes of a DAG go with it."""
        rule = leader.ad.lookup("otherjobremoverequirements")
        if isinstance(rule, str):  # As condor_submit_dag writes it.
            with suppress(ParseError):
                rule = parse(rule, old=True)
        if not isinstance(rule, Expr):
            return
        now, budget = self._step.now, spent() + FOLLOWERS_COST
        cause = f"<OtherJobRemoveRequirements = {rule.text(old=True)}>"
        reason = f"removed because {cause} fired when job ({leader.id}) was removed"

        def follows(job: Job) -> bool:
            return job.status not in FINAL and spent() < budget and is_true(rule.evaluate(job.ad, None, now))

        self._visits += len(self._queue.clusters)
        for cluster in self._queue.clusters.values():
            if cluster.owner == leader.cluster.owner:
                self._visits += len(cluster.jobs)
                self._factory.discard(cluster, follows)
                if followers := list(filter(follows, cluster.jobs.values())):
                    self._lifecycle.remove(followers, reason)
