"""What the schedd keeps on disk, as values: the core gives a `Commit`, and starts from a `Snapshot`."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from roost.jobs import policy
from roost.protocol.core import Action
from roost.protocol.messages.claims import StopRun
from roost.protocol.messages.common import JobId, WireAd, WireRecord
from roost.protocol.messages.matchmaking import Match
from roost.protocol.messages.requests import Act, Attempt, Edit

from .job_usage import JobUsage

MAX_SERIAL = 2**63 - 1
"""An upper bound on the serial numbers of history entries."""
SHARED_PART = 2**32 - 1
"""The proc under which a recipe's shared part is stored."""


class RunRecord(WireRecord):
    """The stored state of a run, from which a restarted schedd resumes it."""

    match: Match | None
    """None for a local or scheduler universe job."""
    lease_s: float = 0.0
    placement: WireAd | None = None
    """Set only by 0.1.0, for a run that waited behind another: what the job's ad has yet to gain."""
    expanded: WireAd = {}
    """The attributes whose $$() were filled in for this run."""
    started: float | None = None
    """When the run started, on its node's clock."""
    stop: StopRun | None = None
    suspended_by_user: bool = False
    transfers: bool = False
    bytes_in: int = 0
    verdict: tuple[policy.Action, str, int, int] | None = None
    dispatched_at: float = 0.0
    absent_since: float | None = None
    """While the run is disconnected, when it was last known to be alive."""
    pauses_reported: int = 0
    checkpoints_reported: int = 0
    checkpoints_logged: int = 0


class JobRecord(WireRecord):
    """Records of format 1 have a fifth field, a boolean, so a new field must not come fifth."""

    ad: WireAd
    last_attempt: int = 0
    attempts: tuple[Attempt, ...] = ()
    run: RunRecord | None = None


class ClusterRecord(WireRecord):
    owner: str
    host: str
    size: int
    ad: WireAd
    submitted: WireAd | None = None
    """For a cluster with a recipe, the shared ad as it was submitted."""


class FactoryRecord(WireRecord):
    """How far a cluster's jobs have entered the queue, and what users have asked of the rest."""

    next_proc: int = 0
    """The stored jobs from this one on are dormant."""
    unmade: int = 0
    varying: set[str] = set()
    """The attributes in which jobs may differ from their cluster, in lower case."""
    edits: WireAd = {}
    added_priority: int = 0
    pause_reason: str = ""
    hold_code: int = 0
    """0 if it was paused because a job could not be made."""
    is_removed: bool = False
    jobs_per_row: int = 0
    """0 if the rows are not counted."""


class ChangeRecord(WireRecord):
    """A slice of a user's request that is accepted, and not yet carried out."""

    user: str
    request: Act | Edit
    jobs: list[JobId]
    queues: list[str] = []
    """For an edit of BatchQueue, each job's new queue, or an empty name."""


class HistoryTransfer(NamedTuple):
    """A job that goes from the queue to the history."""

    id: JobId
    owner: str
    succeeded: bool
    job: JobRecord


class Epoch(NamedTuple):
    """A record for the epoch history. Only an EPOCH's ad inherits from its cluster's."""

    id: JobId
    owner: str
    type: str
    ad: WireAd


class Grant(NamedTuple):
    """A cluster id that was given to a user, and whether jobs have been submitted with it."""

    cluster: int
    owner: str
    used: bool


class LogPosition(WireRecord):
    """A place in a user's log. The default is the start of a log that the schedd has not seen."""

    inode: int = 0
    offset: int = 0


class LogBatch(WireRecord):
    """Events that are committed, and not yet known to be in their logs."""

    number: int
    owner: str
    events: dict[str, list[str]]
    positions: dict[str, LogPosition] = {}
    """For each log whose oldest batch this is, where the schedd's written events end. Format 1 has none."""


class NodeMark(WireRecord):
    """A node that gets no jobs of a cluster for now."""

    cluster: int
    machine: str
    failed_procs: set[int]
    marks: int
    until: float


News = Literal["started", "succeeded", "failed", "held", "removed", "expiring"]


class Notice(WireRecord):
    """What is still to be mailed about the jobs of one batch."""

    number: int
    owner: str
    recipients: tuple[str, ...]
    batch: int
    """The jobs' cluster, or their DAG's."""
    awaits_batch: bool
    name: str
    first_job: JobId
    counts: dict[News, int] = {}
    examples: list[str] = []
    """Descriptions of the first few jobs that had trouble, or else of the first job."""
    troubled_at: float = 0.0
    failures: int = 0
    """How often it could not be sent."""


class Counters(WireRecord):
    """The schedd's stored state that belongs to no job."""

    next_cluster: int = 1
    paused_queues: list[str] = []
    alive_at: float = 0.0
    """When this was written. A schedd with runs writes it often, so it dates a crash."""
    node_marks: list[NodeMark] = []
    clock_offset_s: float | None = None
    """The offset of the pool's clock that the stored jobs have taken into account. 0.1.0 stored none."""


class Commit(Action):
    """Write all of this or none, durably, before any later action is begun."""

    counters: Counters | None = None
    grants: list[Grant] = []
    expired_grants: list[int] = []
    abandoned: list[int] = []
    """Clusters of which a crash left only jobs or a recipe. These are deleted before anything is written."""
    clusters: list[tuple[int, ClusterRecord]] = []
    factories: list[tuple[int, FactoryRecord | None]] = []
    recipes: list[tuple[JobId, bytes]] = []
    """Each part of a recipe, by its first job."""
    changes: list[tuple[int, ChangeRecord]] = []
    finished_changes: list[int] = []
    jobs: list[tuple[JobId, JobRecord]] = []
    departures: list[HistoryTransfer] = []
    epochs: list[Epoch] = []
    usage: list[JobUsage] = []
    """What the jobs that have just ended add to the usage totals."""
    discarded: list[JobId] = []
    """For each, the cluster's recipe is deleted, and its jobs from this one on, which leave no history."""
    outcomes: list[tuple[JobId, bool]] = []
    """Whether jobs that others depend on succeeded, kept however the history is trimmed."""
    unawaited: list[int] = []
    """Clusters whose outcomes need be kept no longer."""
    batches: list[LogBatch] = []
    written_batches: list[int] = []
    notices: list[Notice] = []
    sent_notices: list[int] = []


class Snapshot(NamedTuple):
    """All that a schedd loads from its store at start."""

    counters: Counters
    grants: list[Grant]
    clusters: dict[int, ClusterRecord]
    jobs: Iterator[tuple[JobId, JobRecord]]
    """In order of id."""
    batches: list[LogBatch]
    awaited: list[int]
    """The clusters of which outcomes are kept."""
    factories: dict[int, FactoryRecord]
    changes: list[tuple[int, ChangeRecord]]
    abandoned: list[int]
    notices: list[Notice]


class HistoryEntry(NamedTuple):
    serial: int
    id: JobId
    cluster: ClusterRecord
    job: JobRecord
    inherits: bool = True
    """False for a record of the epoch history that has only a few of its job's attributes."""
