"""Clusters, jobs and runs as the schedd holds them in memory."""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING, Literal

from msgspec import structs

from roost.classads import ClassAd
from roost.jobs import attributes as attr
from roost.jobs.events.build import RunTotals
from roost.jobs.policy import Verdict
from roost.jobs.status import ACTIVE, BESIDE_THE_SCHEDD, ENDED_MARK, MATERIALIZE_LIMITS, Status
from roost.protocol.core import NEVER
from roost.protocol.messages.claims import RunEnded
from roost.protocol.messages.common import JobId, RunId
from roost.protocol.messages.requests import Attempt

from ..phases import RunPhase
from ..storage.records import ClusterRecord, JobRecord, RunRecord

if TYPE_CHECKING:
    from ..claims.autoclusters import Autocluster
    from ..claims.claims import Claim


PROMPT_S = 2.0
"""News that is no older than this counts as happening when it arrives."""
_STATUSES = {int(status): status for status in Status}

Account = tuple[str, object]
"""Whom a job is charged to, and its universe."""


class Cluster:
    """`ad` is what the jobs share. It is stored once, so an edit goes into each job's own ad."""

    __slots__ = ("account", "ad", "dormant", "host", "id", "jobs", "owner", "size", "waiting")

    def __init__(self, number: int, owner: str, host: str, size: int, ad: ClassAd) -> None:
        self.id = number
        self.owner = owner
        self.host = host
        self.size = size
        self.ad = ad
        self.account: Account = (owner, 0)
        """That of the job last added, which the next one most likely shares."""
        self.jobs: dict[int, Job] = {}
        self.waiting = 0
        """How many of them are idle or held, which is what max_idle limits."""
        self.dormant = deque[Job]() if any(name in ad for name in MATERIALIZE_LIMITS) else None
        """Jobs that max_materialize or max_idle keeps out of the queue for now. None: no such limit."""

    def members(self) -> Iterator["Job"]:
        """Queued or dormant."""
        return chain(self.jobs.values(), self.dormant or ())

    def has_dormant(self, proc: int) -> bool:
        dormant = self.dormant or ()
        place = bisect_left(dormant, proc, key=lambda job: job.id.proc)
        return place < len(dormant) and dormant[place].id.proc == proc

    def record(self) -> ClusterRecord:
        return ClusterRecord(self.owner, self.host, self.size, self.ad.to_wire())


class Job:
    __slots__ = (
        "account",
        "ad",
        "attempts",
        "attempts_ended_at",
        "cluster",
        "id",
        "last_attempt",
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
        self.attempts: tuple[Attempt, ...] = ()
        self.attempts_ended_at: tuple[float, ...] = ()
        """On the steady clock, for back-off."""
        self.run: Run | None = None
        self.offer: Autocluster | None = None

    @property
    def is_queued(self) -> bool:
        """False for one that is dormant or has left."""
        return self.id.proc in self.cluster.jobs

    @property
    def is_local(self) -> bool:
        return self.ad.lookup("jobuniverse") in BESIDE_THE_SCHEDD

    @property
    def has_ended(self) -> bool:
        return ENDED_MARK in self.ad

    @property
    def queue_name(self) -> str:
        return self.text("BatchQueue")

    def text(self, name: str) -> str:
        """An attribute that counts only as a plain string, so that reading it never costs an evaluation."""
        value = self.ad.get(name)
        return value if isinstance(value, str) else ""

    def settle_account(self) -> None:
        cluster = self.cluster
        account = (self.text("AccountingGroup") or cluster.owner, self.ad.lookup("jobuniverse"))
        if account != cluster.account:
            cluster.account = account
        self.account = cluster.account

    def add(self, name: str, amount: float) -> None:
        value = self.ad.get(name)
        self.ad[name] = value + amount if isinstance(value, int | float) and abs(value) < 2**62 else amount

    def note_transfer(self, way: Literal["In", "Out"], started: float, finished: float) -> None:
        ad = self.ad
        ad[f"Transfer{way}Started"] = ad[f"JobCurrentStartTransfer{way}putDate"] = int(started)
        ad[f"Transfer{way}Finished"] = ad[f"JobCurrentFinishTransfer{way}putDate"] = int(finished)

    def end_suspension(self, now: float) -> None:
        if since := self.ad.integer("LastSuspensionTime", now, 0):
            for name in ("CumulativeSuspensionTime", "UncommittedSuspensionTime"):
                self.add(name, max(0, int(now) - since))
            self.ad["LastSuspensionTime"] = 0

    def record(self) -> JobRecord:
        run = self.run.to_store() if self.run else None
        return JobRecord(self.ad.to_wire(), self.last_attempt, self.attempts, run, not self.is_queued)


class Run:
    """One attempt at a job, from its dispatch until its result is committed."""

    __slots__ = (
        "bytes_in",
        "bytes_out",
        "checkpoints_saved",
        "checkpoints_saving",
        "claim",
        "disconnected",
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
        "saves_left",
        "start_due",
        "transfers",
        "verdict",
        "verdict_due",
    )

    def __init__(self, job: Job, record: RunRecord, claim: "Claim | None") -> None:
        self.id = RunId(*job.id, job.last_attempt)
        self.job = job
        self.record = record
        self.claim = claim
        self.node = record.match.node if record.match else ""
        self.queue_name = job.queue_name
        self.phase = RunPhase.PREPARING
        self.transfers, self.bytes_in, self.bytes_out = record.transfers, record.bytes_in, 0
        self.pause_sent: bool | None = False
        """What the node was last told. None: unknown."""
        self.in_touch_at = -NEVER
        """On the steady clock: when all that happened in its last absence will have been heard."""
        self.disconnected = False
        """Its log has been told so."""
        self.ended: RunEnded | None = None
        """Its node's report, from the phase SAVING on."""
        self.late_end: float | None = None
        """When it ended, if its result then waited for the schedd. That time is not the job's."""
        self.saves_left = 0
        self.checkpoints_saved = 0
        """Not stored: a crash may have cut the saving of the last one short."""
        self.checkpoints_saving: list[int] = []
        """The numbers of those whose SaveState is unanswered."""
        self.verdict = Verdict(*record.verdict) if record.verdict else None
        """What job policy decided. It waits a moment for the run's end, so that stdout is back first."""
        self.verdict_due = NEVER
        """On the steady clock, as are the next two."""
        self.start_due = NEVER
        """Until then, periodic policy waits for it to start."""
        self.kill_at = NEVER
        """When a local run's time to vacate is up. A startd keeps this time for its own."""

    @property
    def machine(self) -> str:
        return self.claim.node.machine if self.claim else ""

    @property
    def is_at_node(self) -> bool:
        """Whether it may be executing, as far as the schedd knows."""
        return self.phase in (RunPhase.SENT, RunPhase.EXECUTING)

    @property
    def was_absent(self) -> bool:
        return self.in_touch_at > -NEVER

    @property
    def decides(self) -> bool:
        """Whether its end decides what becomes of the job, which no user has held or removed meanwhile."""
        return self.job.status in ACTIVE

    def to_store(self) -> RunRecord:
        verdict = self.verdict[:4] if self.verdict else None
        return structs.replace(self.record, transfers=self.transfers, bytes_in=self.bytes_in, verdict=verdict)

    def moment_of(self, at: float | None, now: float) -> float:
        """When something happened that its node dates `at`. That clock is trusted only for spans."""
        if at is None or self.record.started is None:
            return now
        moment = self._began(now) + at - self.record.started
        return moment if at >= self.record.started and moment < now - PROMPT_S else now

    def figures(self, now: float) -> RunTotals:
        if self.record.started is None:
            return RunTotals(0, self.bytes_in, self.bytes_out)
        took_s = self.ended.at - self.record.started if self.ended else int(now) - self._began(now)
        return RunTotals(max(0, int(took_s)), self.bytes_in, self.bytes_out)

    def _began(self, now: float) -> float:
        """On the schedd's own clock."""
        return self.job.ad.real("JobCurrentStartExecutingDate", now, now)

    def ad(self) -> ClassAd:
        """The job as this run sees it."""
        ad = self.job.ad.copy()
        ad.update_wire(self.record.expanded)
        return ad
