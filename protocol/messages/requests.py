"""Between tools and daemons. Each request gets one answer, which may be a `Refusal`.

Long answers come in pages that the caller asks for in turn, so a caller that stalls holds nothing.
"""

from typing import Any, Literal

from .common import JobId, Message, WireAd, WireRecord

JobAction = Literal[
    "remove", "force_remove", "hold", "release", "suspend", "continue", "vacate", "vacate_fast"
]
Obstacle = Literal["not_found", "denied", "wrong_status", "already_done", "limit_exceeded"]
"""Why an action left a job unchanged."""
MAX_JOBS_ASKED = 32


class Selection(WireRecord):
    """Jobs that one of `ids` or `owners` names, or all if both are empty, for which `constraint` is true."""

    ids: list[JobId] = []
    """A proc of WHOLE_CLUSTER names the cluster."""
    owners: list[str] = []
    constraint: str = ""
    """In the new ClassAd syntax."""


class ClusterRecipe(WireRecord):
    """What a factory's jobs are made from. The fields after `size` are those of `jobs.submit.Recipe`."""

    size: int
    shared: bytes
    parts: dict[int, bytes]
    varying: list[str]
    jobs_per_row: int = 0


class ClusterAds(WireRecord):
    id: int
    shared: WireAd
    procs: list[WireAd]
    """What each job adds to `shared`, with its ProcId."""
    recipe: ClusterRecipe | None = None
    """In a submission with a recipe, `procs` are only the first jobs."""


class NewClusters(Message):
    """Ask for cluster ids to submit with. Answered by ClustersGranted."""

    count: int = 1


class ClustersGranted(Message):
    """Cluster ids from `first` on are the caller's. Each also makes a repeated Submit harmless."""

    first: int
    now: float
    owner: str
    schedd: str
    timezone: str
    """Empty: the machine's own."""


class Submit(Message):
    """Queue all of these jobs or none."""

    clusters: list[ClusterAds]


class Submitted(Message):
    warnings: list[str] = []


class QueryJobs(Message):
    """Ask for the ads of queued jobs. Answered by JobPage."""

    selection: Selection
    attributes: list[str] | None = None
    """The projection, to which what it reads, ClusterId and ProcId are added. None: all attributes."""
    limit: int | None = None
    after: JobId | None = None
    factories: bool = False
    """Ask instead for an ad of each cluster with max_materialize or max_idle. Its ProcId is WHOLE_CLUSTER."""


class JobPage(Message):
    clusters: list[ClusterAds]
    more_after: JobId | None
    now: float


class Summarize(Message):
    """Count jobs by status, in groups that share a cluster and the values of `attributes`."""

    selection: Selection
    attributes: list[str]
    after: JobId | None = None


class JobGroup(WireRecord):
    ad: WireAd
    counts: dict[int, int]
    """By JobStatus."""
    first_proc: int
    last_proc: int


class SummaryPage(Message):
    groups: list[JobGroup]
    """A group that spans pages appears in each."""
    more_after: JobId | None
    now: float
    totals: dict[str, dict[int, int]]
    """The whole queue, by owner and JobStatus."""
    schedd: str


class QueryHistory(Message):
    """Ask for the ads of jobs that have left the queue. Answered by HistoryPage."""

    selection: Selection
    attributes: list[str] | None = None
    limit: int | None = None
    forwards: bool = False
    after: int | None = None
    epoch_types: list[str] = []
    """If any, ask instead for the epoch history's records of these types."""
    from_cluster: int = 0
    """With `forwards`, start at the first job to have left whose cluster is this one or a later one."""


class HistoryPage(Message):
    clusters: list[ClusterAds]
    """In order, so a cluster can come more than once."""
    more_after: int | None
    now: float


class Act(Message):
    """Remove, hold, release, suspend, continue or vacate jobs. Answered by Acted."""

    action: JobAction
    selection: Selection
    reason: str = ""
    """Empty: HTCondor's "via condor_rm (by user ...)" and the like."""
    subcode: int = 0
    transfer: bool = False
    """For a removal: running jobs send back their output files first."""


class Edit(Message):
    """Set attributes of jobs, or add to their priority. Answered by Acted."""

    selection: Selection
    values: WireAd
    add_priority: int = 0


class Acted(Message):
    changed: list[JobId]
    """A cluster is listed whole if only its factory was there to change."""
    unchanged: list[tuple[JobId, Obstacle]]
    """Selected jobs that were left alone, and ids that name no job."""


class Subscribe(Message):
    """Follow jobs' events, on a connection that is used for nothing else.

    Answered by Done, and then by JobEvents until the connection ends.
    """

    selection: Selection


class AwaitLogs(Message):
    """Wait until the events so far of the caller's jobs are in their user logs. Answered by Done."""


class JobEvents(Message):
    """Events that are committed and in their jobs' logs, each with the fields of a `JobEvent`."""

    events: list[tuple[int, int, int, float, dict[str, Any]]]


class Attempt(WireRecord):
    """One finished run of a job."""

    number: int
    slot: str
    started: float
    ended: float
    outcome: Literal["exited", "evicted", "failed", "lost"]
    exit_code: int | None = None
    exit_signal: int | None = None
    reason: str = ""
    stderr_tail: str = ""
    """Shown only to those who may change the job, as is `left_behind`."""
    left_behind: list[str] = []


class WaitReason(WireRecord):
    """A reason, other than matching, why an idle job is not offered to machines."""

    kind: Literal[
        "start_after",
        "deferral",
        "dependency",
        "window",
        "paused",
        "queue_full",
        "local_limit",
        "node",
        "back_off",
    ]
    text: str
    until: float | None = None


class Explain(Message):
    """Ask what the schedd knows of a job, in the queue or in the history. Answered by Explanation."""

    job: JobId


class Explanation(Message):
    ad: WireAd
    in_queue: bool
    now: float
    attempts: list[Attempt]
    waits: list[WaitReason] = []
    request: int | None = None
    """The job's autocluster, for QueryQueuePosition."""
    ahead: int = 0
    """The submitter's idle jobs of the same autocluster that come first."""
    schedd: str = ""


class QueryAttempts(Message):
    """The attempts of a cluster's jobs, queued or not."""

    cluster: int


class Attempts(Message):
    by_proc: dict[int, list[Attempt]]


class Peek(Message):
    """Part of a running job's file. The fields are those of `claims.PeekRun`."""

    job: JobId
    file: str = "Out"
    stream: bool = True
    offset: int = -1
    max_bytes: int = 1024


class FilePart(Message):
    offset: int
    data: bytes


class QueryQueues(Message):
    """Ask for the state of the named queues. Answered by QueueList."""


class QueueState(WireRecord):
    name: str
    counts: dict[int, int]
    """By JobStatus."""
    default: bool
    paused: bool
    open: bool
    changes_at: float | None
    """When it next opens or closes."""
    open_spans: list[tuple[float, float]]
    """When jobs may start, from a day ago to a week ahead."""
    routes_to: list[str] = []


class QueueList(Message):
    queues: list[QueueState]
    now: float
    timezone: str


class PauseQueue(Message):
    name: str
    paused: bool


PageEnd = tuple[int, str]
"""Where the collector is to go on with a long answer."""


class QueryAds(Message):
    """Ask the collector for ads. Answered by Ads."""

    type: str = "Machine"
    """A MyType, or "Any"."""
    constraint: str = ""
    attributes: list[str] | None = None
    hosts: list[str] = []
    """If any are given, nodes with other short names are passed over. Other ads are not affected."""
    after: PageEnd | None = None


class Ads(Message):
    ads: list[WireAd]
    now: float
    next_after: PageEnd | None = None


class AdvertiseAds(Message):
    """Have the collector keep ads that no daemon sends. Each has a MyType and a Name. Answered by Done."""

    ads: list[WireAd]


class InvalidateAds(Message):
    """Remove those ads from AdvertiseAds that have this MyType and meet the constraint. Answered by Done."""

    type: str
    constraint: str


class CouldRun(Message):
    """To the collector: could any machine ever take these jobs? Only the first MAX_JOBS_ASKED count."""

    clusters: list[ClusterAds]


class UnmatchableJobs(Message):
    jobs: list[JobId]
    """The jobs that no machine could ever run."""


class Drain(Message):
    """Drain a machine, or cancel its draining. The collector passes this to the machine's startd."""

    machine: str
    how: Literal["graceful", "quick", "fast", "cancel"] = "graceful"
    resume: bool = False
    """Take jobs again once the machine is empty."""
    reason: str = ""
    start: str = ""
    """The START expression, in the old syntax, for as long as the machine's earlier jobs run."""


class QueryClock(Message):
    """Ask the collector for the pool's time. Answered by ClockReading."""


class SetClock(Message):
    """Set the pool's clock, or reset it with neither field. The collector answers once daemons follow."""

    to: float | None = None
    advance_s: float | None = None


class ClockReading(Message):
    now: float
    offset_s: float
    timezone: str


class QueryPriorities(Message):
    """Ask the negotiator for each submitter's and group's accounting ad. Answered by Ads."""


class SetPriority(Message):
    submitter: str
    what: Literal["factor", "priority", "ceiling", "floor", "usage", "reset", "reset_all", "delete"]
    value: float = 0.0
    lease_s: int | None = None
    """After this long, the earlier value returns."""
    cancel_lease: bool = False


class QueryQueuePosition(Message):
    """To the negotiator: what keeps a request that fits some machine from getting it."""

    schedd: str
    request: int


class QueuePosition(Message):
    jobs_ahead: int
    """Waiting jobs that could use the same machines and would be served first."""
    reasons: list[tuple[Literal["fair_share", "quota", "limit", "over_limit", "ceiling"], str]] = []
