"""Clusters, jobs and runs as the schedd holds them in memory."""

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import TYPE_CHECKING, Literal

from msgspec import structs

from roost.classads import ClassAd
from roost.jobs import attributes as attr
from roost.jobs.clock_moves import set_date, shift_of, shifted_date
from roost.jobs.events.build import RunTotals
from roost.jobs.policy import Verdict
from roost.jobs.status import ACTIVE, ENDED_MARK, MATERIALIZE_LIMITS, UNIVERSES_WITHOUT_SLOT, Status
from roost.protocol.core import NEVER
from roost.protocol.messages.claims import RunEnded
from roost.protocol.messages.common import WHOLE_CLUSTER, JobId, RunId, WireAd
from roost.protocol.messages.requests import Attempt

from ..phases import RunPhase
from ..storage.records import ClusterRecord, JobRecord, RunRecord
from .factory import Factory

if TYPE_CHECKING:
    from ..claims.autoclusters import Autocluster
    from ..claims.claims import Claim


MAX_REPORT_DELAY_S = 2.0
"""A report that is no older than this is dated by its arrival."""
MAX_PRIORITY = 2**31 - 1
_STATUSES = {int(status): status for status in Status}

Account = tuple[str, object]
"""Whom a job is charged to, and its universe."""


class Cluster:
    """The jobs of one submission, and the ad that they share.

    The cluster's ad is stored once, so an edit goes into each job's own ad.
    """

    __slots__ = ("account", "ad", "factory", "host", "id", "jobs", "owner", "size", "submitted")

    def __init__(
        self, number: int, owner: str, host: str, size: int, ad: ClassAd, submitted: ClassAd | None = None
    ) -> None:
        self.id = number
        self.owner = owner
        self.host = host
        self.size = size
        self.ad = ad
        self.account: Account = (owner, 0)
        """The account of the job last added, which the next job most likely shares."""
        self.jobs: dict[int, Job] = {}
        self.factory: Factory | None = None
        self.submitted = submitted
        """The shared ad before the schedd's rules changed it. It is kept only to make more jobs."""

    @property
    def is_limited(self) -> bool:
        """Whether it has max_materialize or max_idle."""
        return any(name in self.ad for name in MATERIALIZE_LIMITS)

    @property
    def has_more(self) -> bool:
        """Whether some of its jobs are still to enter the queue."""
        return self.factory is not None and self.factory.has_more

    def members(self) -> Iterator["Job"]:
        """Iterate over the queued jobs and then the dormant ones."""
        return chain(self.jobs.values(), self.factory.dormant if self.factory else ())

    def awaits(self, proc: int) -> bool:
        """Whether this job is still to enter the queue."""
        return self.factory is not None and self.factory.awaits(proc)

    def stand_in(self) -> "Job":
        """A job that stands for the cluster in its events, and for the jobs that are still to enter."""
        ad = ClassAd.from_wire(self.factory.record.edits if self.factory else {}, self.ad)
        status = Status.HELD if self.ad.get(attr.JOB_STATUS) == Status.HELD else Status.IDLE
        ad.update({attr.PROC_ID: WHOLE_CLUSTER, attr.JOB_STATUS: int(status)})
        return Job(self, ad)

    def record(self) -> ClusterRecord:
        submitted = self.submitted.to_wire() if self.submitted else None
        return ClusterRecord(self.owner, self.host, self.size, self.ad.to_wire(), submitted)


class Job:
    """A job in the queue. Its ad inherits from its cluster's."""

    __slots__ = (
        "account",
        "ad",
        "attempts",
        "attempts_ended_at",
        "cluster",
        "id",
        "last_attempt",
        "last_expansions",
        "last_run",
        "offer",
        "run",
        "status",
    )

    def __init__(self, cluster: Cluster, ad: ClassAd) -> None:
        self.id = JobId(cluster.id, ad[attr.PROC_ID])
        self.cluster = cluster
        self.ad = ad
        self.status = _STATUSES[ad[attr.JOB_STATUS]]
        self.account = cluster.account
        self.last_attempt = 0
        self.last_run: RunTotals | None = None
        self.last_expansions: WireAd | None = None
        """The $$() expansions of the run that completed the job, for its last event."""
        self.attempts: tuple[Attempt, ...] = ()
        self.attempts_ended_at: tuple[float, ...] = ()
        """When each of `attempts` ended, on the steady clock, for back-off."""
        self.run: Run | None = None
        self.offer: Autocluster | None = None
        """The autocluster in which the job is offered to machines, while it is ready to start."""

    @property
    def is_queued(self) -> bool:
        """False for a job that is dormant or has left the queue."""
        return self.id.proc in self.cluster.jobs

    @property
    def is_local(self) -> bool:
        return self.ad.lookup("jobuniverse") in UNIVERSES_WITHOUT_SLOT

    @property
    def has_ended(self) -> bool:
        return ENDED_MARK in self.ad

    @property
    def queue_name(self) -> str:
        return self.text("BatchQueue")

    def text(self, name: str) -> str:
        """Return an attribute if it is a literal string, or else "". This never costs an evaluation."""
        value = self.ad.get(name)
        return value if isinstance(value, str) else ""

    def expanded_ad(self) -> ClassAd:
        """Return the ad as the job's run sees it. It may be the job's own, so do not change it."""
        if not (expansions := self.run.record.expanded if self.run else self.last_expansions):
            return self.ad
        ad = self.ad.copy()
        ad.update_wire(expansions)
        return ad

    def update_account(self) -> None:
        cluster = self.cluster
        account = (self.text("AccountingGroup") or cluster.owner, self.ad.lookup("jobuniverse"))
        if account != cluster.account:
            cluster.account = account
        self.account = cluster.account

    def edit(self, values: Mapping[str, object], added_priority: int, now: float) -> None:
        self.ad.update(values)
        if added_priority:
            priority = self.ad.integer("JobPrio", now, 0) + added_priority
            self.ad["JobPrio"] = max(-MAX_PRIORITY, min(priority, MAX_PRIORITY))

    def add(self, name: str, amount: float) -> None:
        """Add to a numeric attribute, or set it if it holds no usable number."""
        value = self.ad.get(name)
        self.ad[name] = value + amount if isinstance(value, int | float) and abs(value) < 2**62 else amount

    def note_transfer(self, direction: Literal["In", "Out"], started: float, finished: float) -> None:
        ad = self.ad
        ad[f"Transfer{direction}Started"] = ad[f"JobCurrentStartTransfer{direction}putDate"] = int(started)
        ad[f"Transfer{direction}Finished"] = ad[f"JobCurrentFinishTransfer{direction}putDate"] = int(finished)
        self.add("CumulativeTransferTime", float(max(0, int(finished) - int(started))))
        if direction == "Out":
            set_date(ad, "TransferOutFinished", finished)

    def end_suspension(self, now: float) -> None:
        if since := shifted_date(self.ad, "LastSuspensionTime", now, 0):
            for name in ("CumulativeSuspensionTime", "UncommittedSuspensionTime"):
                self.add(name, max(0, int(now) - since))
            set_date(self.ad, "LastSuspensionTime", 0)

    def record(self) -> JobRecord:
        run = self.run.to_store() if self.run else None
        return JobRecord(self.ad.to_wire(), self.last_attempt, self.attempts, run)


class PendingSaves:
    """Counts a run's SaveOutputs and SaveState actions that have not been answered yet."""

    __slots__ = ("_checkpoints", "_last_checkpoint", "count")

    def __init__(self) -> None:
        self.count = 0
        self._checkpoints: list[int] = []
        self._last_checkpoint = 0
        """Not stored, since a crash may have interrupted the saving of the last checkpoint."""

    def __bool__(self) -> bool:
        return self.count != 0

    def add(self) -> None:
        self.count += 1

    def finish(self) -> None:
        self.count -= 1

    def add_checkpoint(self, number: int) -> bool:
        """Count the saving of a checkpoint. Returns false, and counts nothing, if it is a repeat."""
        if number <= self._last_checkpoint:
            return False
        self._last_checkpoint = number
        self._checkpoints.append(number)
        self.add()
        return True

    def pop_checkpoint(self) -> int | None:
        """Return the number of the checkpoint that the next StateSaved is about, if it is about one."""
        return self._checkpoints.pop(0) if self._checkpoints else None


class Run:
    """One attempt at a job, from its dispatch until its result is committed.

    Only `Runs` assigns these fields. What must survive a restart is in `record`.
    """

    __slots__ = (
        "claim",
        "disconnect_logged",
        "ended",
        "id",
        "in_touch_at",
        "job",
        "kill_at",
        "late_end",
        "node",
        "pause_sent",
        "phase",
        "queue_name",
        "record",
        "saves",
        "start_due",
        "verdict",
        "verdict_due",
    )

    def __init__(self, job: Job, record: RunRecord, claim: "Claim | None", start_due: float) -> None:
        self.id = RunId(*job.id, job.last_attempt)
        self.job = job
        self.record = record
        self.claim = claim
        self.node = record.match.node if record.match else ""
        self.queue_name = job.queue_name
        self.phase = RunPhase.PREPARING
        self.start_due = start_due
        """The steady time until which periodic policy waits for the run to start."""

        # Contact with the startd.
        self.in_touch_at = -NEVER
        """The steady time by which the startd will have reported all that the last disconnection hid."""
        self.disconnect_logged = False
        """True from the disconnect event in the job's user log until the reconnect event."""

        # Suspending and stopping.
        self.pause_sent: bool | None = False
        """Whether the startd was last told to suspend the run. None: unknown."""
        self.verdict = Verdict(*record.verdict) if record.verdict else None
        """What job policy decided. It waits briefly for the run's end, so that stdout is back first."""
        self.verdict_due = NEVER
        """The steady time at which the verdict applies even if the run has not ended."""
        self.kill_at = NEVER
        """The steady time at which a local run is killed. On a node, the startd keeps this time."""

        # The result.
        self.ended: RunEnded | None = None
        """The startd's final report, from the phase SAVING on."""
        self.late_end: float | None = None
        """When the run ended, if its result then waited for the schedd. The job is not charged the wait."""
        self.saves = PendingSaves()

    @property
    def bytes_out(self) -> int:
        return self.ended.outputs.size if self.claim and self.ended and self.ended.outputs else 0

    @property
    def machine(self) -> str:
        return self.claim.node.machine if self.claim else ""

    @property
    def is_at_node(self) -> bool:
        """Whether the run may be executing, as far as the schedd knows."""
        return self.phase in (RunPhase.SENT, RunPhase.EXECUTING)

    @property
    def was_disconnected(self) -> bool:
        return self.in_touch_at > -NEVER

    @property
    def decides_outcome(self) -> bool:
        """Whether the run's end decides the job's status, as the job was not held or removed meanwhile."""
        return self.job.status in ACTIVE

    def to_store(self) -> RunRecord:
        verdict = self.verdict[:4] if self.verdict else None
        return structs.replace(self.record, verdict=verdict)

    def schedd_time_of(self, at: float | None, now: float) -> float:
        """Convert a time on the node's clock, which is trusted only for spans, to the schedd's."""
        if at is None or self.record.started is None:
            return now
        moment = self._began(now) + self._span_s(at - self.record.started, now)
        return moment if moment < now - MAX_REPORT_DELAY_S else now

    def totals(self, now: float) -> RunTotals:
        if self.record.started is None:
            return RunTotals(0, self.record.bytes_in, self.bytes_out)
        if self.ended:
            took_s = self._span_s(self.ended.at - self.record.started, now)
        else:
            took_s = int(now) - self._began(now)
        return RunTotals(max(0, int(took_s)), self.record.bytes_in, self.bytes_out)

    def _span_s(self, reported_s: float, now: float) -> float:
        """Return the real length of a span from the run's start that its node reported.

        The node may or may not have followed a move of the pool's clock. The span cannot be longer than the
        time since the dispatch, which tells the two apart. If neither fits, the schedd's own count is used.
        """
        longest_s = now - self.record.dispatched_at + MAX_REPORT_DELAY_S
        spans = (reported_s - shift_of(self.job.ad, attr.JOB_CURRENT_START_DATE), reported_s)
        return next((span_s for span_s in spans if 0 <= span_s <= longest_s), now - self._began(now))

    def _began(self, now: float) -> float:
        """Return when the run began to execute, on the schedd's clock."""
        return shifted_date(self.job.ad, "JobCurrentStartExecutingDate", now, now)

    def ad(self) -> ClassAd:
        """Return the job's ad with this run's $$() expansions."""
        ad = self.job.ad.copy()
        ad.update_wire(self.record.expanded)
        return ad
