"""The users in a fault run: the jobs that they submit and the commands that they give."""

import os
from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from random import Random

from roost.client.jobs.submission import cluster_ads
from roost.jobs import attributes as attr
from roost.jobs.hold_codes import HoldCode
from roost.jobs.status import Status
from roost.jobs.submit import Context, Description, Submission, expand
from roost.protocol.addresses import name_of
from roost.protocol.messages import requests as ask
from roost.protocol.messages.common import WHOLE_CLUSTER, JobId, Message, Refusal, WireAd

from ..daemons.dagman import dag_job
from ..daemons.shell import SimulatedShell
from ..pool import SimulatedPool
from . import pool_settings
from .invariants import Invariants

OWNERS = ("ada", "bob")
RETRY_S = 0.7
LOST_ANSWER_RATE = 0.15
LOG = "/home/jobs.log"

_EVERY_JOB = f"""
executable = /bin/job
log = {LOG}
request_memory = 256
+JobLeaseDuration = 8
should_transfer_files = YES
+SimulatedRuntime = 1 + random(8.0)
"""
JOB_KINDS = {
    "plain": "queue 3",
    "shared files": "should_transfer_files = NO\nqueue 3",
    "short": "+SimulatedRuntime = ifThenElse(random(12) == 0, 2.0, 0.004)\nqueue 14",
    "long": "+SimulatedRuntime = 25\n+SimulatedVacateTime = random(5)\nqueue 2",
    "long lease": "+SimulatedRuntime = 20\n+JobLeaseDuration = 30\nqueue 4",
    "wide": "request_cpus = 3\nrequest_memory = 3000\nqueue 2",
    "gpu": "request_gpus = 1\nqueue 3",
    "urgent": '+Urgent = true\nrank = Machine == "birch"\npriority = 5\nqueue 4',
    "licensed": "concurrency_limits = licence\nqueue 4",
    "retried": "max_retries = 2\n+SimulatedExitCode = random(2)\nqueue 3",
    "held on exit": "on_exit_hold = NumJobStarts == 1\nperiodic_release = HoldReasonCode == 3\nqueue 2",
    "periodic hold": "periodic_hold = NumHolds =?= undefined && RemoteWallClockTime > 2\nqueue 2",
    "periodic remove": "periodic_remove = RemoteWallClockTime > 3\n+SimulatedVacateTime = 2.5\nqueue 2",
    "periodic vacate": "periodic_vacate = NumJobStarts == 1 && time() > JobCurrentStartDate + 1\nqueue 2",
    "submitted on hold": "hold = true\nqueue 2",
    "outgrown": "retry_request_memory = 1024\n+SimulatedMemory = 600\nqueue 2",
    "unstartable": '+SimulatedRuntime = ifThenElse(NumHolds > 0 =?= true, 1, "none")\nqueue 1',
    "checkpoints": "+SimulatedRuntime = 15\n+SimulatedCheckpointInterval = 3\nqueue 2",
    "saved on eviction": "when_to_transfer_output = ON_EXIT_OR_EVICT\n+SimulatedRuntime = 12\nqueue 2",
    "max_materialize": "max_materialize = 2\n+SimulatedRuntime = random(2.0)\nqueue 6",
    "max_idle": "max_idle = 1\nqueue 4",
    "dispatch window": "batch_queue = shifts\nqueue 4",
    "run window": "batch_queue = thawed\nqueue 3",
    "narrow queue": "batch_queue = narrow\nqueue 4",
    "local": "universe = local\n+SimulatedVacateTime = 1\nqueue 2",
    "left in queue": "leave_in_queue = JobStatus == 4\nqueue 1",
    "mailed": "notification = complete\n+SimulatedExitCode = random(2)\nqueue 3",
    "start_after": "queue 2",
    "deferred": "deferral_window = 8\nqueue 2",
    "noop": "noop_job = $(Process) != 1\nqueue 3",
    "afterok": "queue 2",
    "afterany": "queue 2",
    "DAG": "",
}
ACTIONS: tuple[ask.JobAction, ...] = (
    *("remove", "force_remove", "hold", "release", "suspend", "continue", "vacate", "vacate_fast"),
)
_PERMANENT_HOLDS = (HoldCode.DEPENDENCY_NEVER_MET, HoldCode.MISSED_DEFERRED_EXECUTION_TIME)


class Users:
    """Sends users' requests, and tells the invariants which were acknowledged."""

    def __init__(self, pool: SimulatedPool, rng: Random, invariants: Invariants) -> None:
        self.waiting = 0
        """Requests that are still to be answered."""
        self._pool = pool
        self._rng = rng
        self._invariants = invariants
        self._clusters: list[tuple[int, int]] = []
        self._editions = 0
        self._releases: Counter[str] = Counter()

    def submit(self, kind: str, then: Callable[[int], None] | None = None) -> None:
        """Submit jobs of a kind. `then` gets the cluster's id once the submission is acknowledged."""
        owner = self._rng.choice(OWNERS)
        on_granted = partial(self._submit_as, owner, kind, then)
        self.request(self._pool.schedd, owner, ask.NewClusters(), on_granted)

    def act(self, action: ask.JobAction) -> None:
        if jobs := self._pick_jobs():
            self._act(action, jobs)
            if action == "force_remove":
                self._act("remove", jobs)
                self._pool.virtual_clock.after(self._rng.random(), partial(self._act, action, jobs))
            elif action in ("hold", "suspend") and self._rng.random() < 0.7:
                undo: ask.JobAction = "release" if action == "hold" else "continue"
                self._pool.virtual_clock.after(5 * self._rng.random() ** 3, partial(self._act, undo, jobs))

    def edit(self) -> None:
        if not (jobs := self._pick_jobs()) or self.waiting:  # Two edits at once may land in either order.
            return
        self._editions = edition = self._editions + 1
        changes: list[WireAd] = [{"JobPrio": edition}, {attr.REQUEST_MEMORY: 1024}, {"BatchQueue": "narrow"}]
        request = ask.Edit(ask.Selection(jobs), {"Edition": edition, **self._rng.choice(changes)})

        def note(answer: Message) -> None:
            if isinstance(answer, ask.Acted):
                self._invariants.edited.update(dict.fromkeys(answer.changed, edition))

        self.request(self._pool.schedd, pool_settings.ADMINISTRATOR, request, note)

    def edit_short_jobs(self) -> None:
        """Submit short jobs, and change what they start with while a claim works through them."""

        def edit(cluster: int) -> None:
            number = self._rng.randrange(1000)
            changes: list[WireAd] = [
                {"Arguments": f"--try {number}"},
                {"Environment": f"TRY={number}"},
                {attr.REQUEST_MEMORY: 24 + number},
            ]
            request = ask.Edit(ask.Selection([JobId(cluster, WHOLE_CLUSTER)]), self._rng.choice(changes))
            self.request(self._pool.schedd, pool_settings.ADMINISTRATOR, request)

        def plan_edits(cluster: int) -> None:
            for _ in range(3):
                self._pool.virtual_clock.after(self._rng.random() ** 3, partial(edit, cluster))

        self.submit("short", plan_edits)

    def pause_queue(self) -> None:
        self.request(
            self._pool.schedd,
            pool_settings.ADMINISTRATOR,
            ask.PauseQueue("usual", self._rng.random() < 0.7),
        )

    def drain(self) -> None:
        machine = self._rng.choice(list(pool_settings.MACHINES))
        drains = [ask.Drain(machine, "graceful"), ask.Drain(machine, "quick"), ask.Drain(machine, "fast")]
        drain = self._rng.choice(drains)
        drain.resume = self._rng.random() < 0.5
        self.request(self._pool.collector, pool_settings.ADMINISTRATOR, drain)

    def unblock_jobs(self) -> None:
        """Undo the drains, pauses, holds and suspensions that keep the queue from emptying.

        Send no other command: any command makes a daemon look again, which could hide a missed wake-up.
        """
        pool, admin = self._pool, pool_settings.ADMINISTRATOR
        for node in pool.nodes:
            if node.is_up and node.core.node.draining.request:
                self.request(pool.collector, admin, ask.Drain(name_of(node.address), "cancel"))
        if pool.schedd.core.components.throttles.paused:
            self.request(pool.schedd, admin, ask.PauseQueue("usual", False))
        for cluster in list(pool.schedd.core.components.queue.clusters.values()):
            if cluster.factory and cluster.factory.record.pause_reason and not cluster.jobs:
                self._act("release", [JobId(cluster.id, WHOLE_CLUSTER)])
        for job in list(pool.schedd.core.components.queue):
            if job.status is Status.COMPLETED or job.ad.get(attr.HOLD_REASON_CODE) in _PERMANENT_HOLDS:
                self._act("remove", [job.id])
            elif job.status is Status.HELD:
                self._act("release", [job.id])
            elif job.run and job.run.record.suspended_by_user:
                self._act("continue", [job.id])

    def request(
        self,
        daemon: SimulatedShell,
        user: str,
        request: Message,
        then: Callable[[Message], None] | None = None,
    ) -> None:
        """Send a request and, like the real tools, repeat it until an answer comes."""

        def on_answer(answer: Message | None) -> None:
            if answer is None or (isinstance(request, ask.Submit) and self._rng.random() < LOST_ANSWER_RATE):
                self._pool.virtual_clock.after(RETRY_S, partial(daemon.ask, user, request, on_answer))
                return
            self.waiting -= 1
            if then:
                then(answer)

        self.waiting += 1
        daemon.ask(user, request, on_answer)

    def _submit_as(self, owner: str, kind: str, then: Callable[[int], None] | None, granted: Message) -> None:
        assert isinstance(granted, ask.ClustersGranted), granted
        submission, cluster = _expanded(kind), granted.first
        shared = dict(submission.cluster)
        if kind in ("start_after", "deferred"):
            shared["StartAfter" if kind == "start_after" else "DeferralTime"] = int(granted.now) + 10
        elif kind == "DAG":
            shared["OtherJobRemoveRequirements"] = f"DAGManJobId =?= {cluster}"
        elif kind.startswith("after") and (earlier := [each for each, _ in self._clusters if each < cluster]):
            shared["DependsOn"] = f"{kind}:{self._rng.choice(earlier)}"

        def note(answer: Message) -> None:
            if isinstance(answer, Refusal) and "depends_on" in answer.problem:
                return
            assert isinstance(answer, ask.Submitted), answer
            self._clusters.append((cluster, submission.size))
            self._invariants.accepted.update((JobId(cluster, n), LOG) for n in range(submission.size))
            if then:
                then(cluster)

        self.request(
            self._pool.schedd,
            owner,
            ask.Submit([cluster_ads(cluster, submission._replace(cluster=shared))]),
            note,
        )

    def _pick_jobs(self) -> list[JobId]:
        """Pick a job or a cluster, with a preference for running jobs."""
        rng, schedd = self._rng, self._pool.schedd
        if schedd.is_up and (runs := list(schedd.core.components.runs.by_id)) and rng.random() < 0.6:
            run = rng.choice(runs)
            return [JobId(run.cluster, run.proc)]
        if not self._clusters:
            return []
        cluster, size = rng.choice(self._clusters)
        return [JobId(cluster, rng.choice((WHOLE_CLUSTER, rng.randrange(size))))]

    def _act(self, action: ask.JobAction, jobs: list[JobId]) -> None:
        invariants = self._invariants
        for job in jobs:
            if action == "remove" and job.proc == WHOLE_CLUSTER:
                invariants.discardable.add(job.cluster)
            elif action == "force_remove":
                invariants.forced.add(job)
        if action == "release":
            self._releases.update(("asked", "open"))
            invariants.held.clear()
        releases_before = None if self._releases["open"] else self._releases["asked"]

        def note(answer: Message) -> None:
            assert isinstance(answer, ask.Acted), answer
            if action == "remove":
                invariants.removed.update(answer.changed)
            elif action == "hold" and releases_before == self._releases["asked"]:
                invariants.held.update(answer.changed)
            elif action == "release":
                self._releases["open"] -= 1

        self.request(
            self._pool.schedd, pool_settings.ADMINISTRATOR, ask.Act(action, ask.Selection(jobs)), note
        )


@cache
def _expanded(kind: str) -> Submission:
    if kind == "DAG":
        return Submission(
            dag_job("diamond.dag", os.path.dirname(__file__), None) | {attr.USER_LOG: LOG}, [{}], [], 1
        )
    config = pool_settings.configs(()).schedd
    context = Context(
        config,
        now=pool_settings.MONDAY_NOON,
        folder="/home",
        owner="ada",
        environment={},
        touch_files=False,
        late=True,
    )
    return expand(Description.parse(_EVERY_JOB + JOB_KINDS[kind], kind), context, 1)
