"""Between a schedd and a startd: claims on slots, and the runs on them.

A claim lasts no longer than its session, except that a run which has started goes on under its lease.
A startd keeps an ended run, and reports it again in each new session, until the schedd releases it.
"""

from enum import IntEnum

from .common import Bundle, Failure, Message, RunId, WireAd, WireRecord

DEFAULT_LEASE_S = 2400.0
"""For a job with no JobLeaseDuration."""


class RequestClaim(Message):
    """Claim `slot`, or a piece of it, for jobs like `job`. Answered by ClaimGranted or ClaimClosed.

    If another claim must be preempted first, the answer waits for that.
    """

    claim: str
    slot: str
    job: WireAd
    preempts: str = ""
    """The claim that must make way. If another claim holds the slot, the request is refused."""


class ReleaseClaim(Message):
    """Close a claim. A run that is under way goes on. It is not answered."""

    claim: str


class StartRun(Message):
    """Run a job on an idle claim. Always answered, in the end, by RunEnded."""

    claim: str
    run: RunId
    shared: WireAd | None
    """The cluster's ad. None: as for this claim's last run or, if it has had none, as last sent."""
    own: WireAd
    inputs: Bundle | None
    """None: the job uses a shared file system, and runs in its Iwd."""


class StopRun(Message):
    """End a run: with `signal` and then its time to vacate, or at once if there is none."""

    run: RunId
    signal: int | None
    keep_state: bool = False
    """The job will run again, so ON_EXIT_OR_EVICT applies."""


class PauseRun(Message):
    run: RunId
    paused: bool


class ReleaseRun(Message):
    """The schedd has all that it wants of an ended run: forget it and its files."""

    run: RunId


class PeekRun(Message):
    """Read part of a file in a running job's sandbox. Answered by RunPeeked."""

    peek_id: int
    run: RunId
    file: str
    """A path in the sandbox, or "Out" or "Err" when `stream` is set."""
    stream: bool
    offset: int
    """Negative: the last `max_bytes`."""
    max_bytes: int


class NodeState(Message):
    """A startd's first message in a session: all of this schedd's runs that it has begun or still holds.

    No other run will ever start. What it has told of them, or could not, follows again: of a run under way
    its RunStarted, its latest RunPaused messages and its last RunCheckpointed, and of the others RunEnded.
    """

    runs: list[RunId]


class ClaimGranted(Message):
    claim: str
    slot: WireAd
    """The slot's own attributes, and its clock. Of a partitionable one, it is the new dynamic slot."""
    shared: WireAd | None = None
    """What all the node's slots inherit. None: the same as in this session's last ClaimGranted."""


class ClaimClosed(Message):
    """The claim was refused or takes no more runs. One that is under way goes on."""

    claim: str
    reason: str


class RunStarted(Message):
    run: RunId
    at: float
    scratch_dir: str = ""


class RunUpdate(Message):
    """Measured use, as job attributes: ResidentSetSize, ImageSize, DiskUsage, RemoteUserCpu and the like."""

    run: RunId
    usage: WireAd


class RunPaused(Message):
    """The job's processes were stopped or continued, on the schedd's word or by machine policy."""

    run: RunId
    paused: bool
    processes: int = 0
    number: int = 0
    """Its place among those of its run, by which a repeat is known. 0: it is never repeated."""
    at: float | None = None


class RunOutput(Message):
    """More of a streamed stdout or stderr. The whole stream comes again with RunEnded."""

    run: RunId
    stream: str
    """Which job attribute names its destination: Out or Err."""
    offset: int
    data: bytes


class RunCheckpointed(Message):
    """The job exited with its checkpoint code and has been started again in the same sandbox."""

    run: RunId
    files: Bundle
    number: int = 1
    """How many its run has made."""
    at: float | None = None


class RunPeeked(Message):
    peek_id: int
    offset: int
    data: bytes
    problem: str = ""


class Ending(IntEnum):
    EXITED = 1
    """By itself. With a failure, its outputs could not all be collected."""
    EVICTED = 2
    """By StopRun, machine policy, draining, shutdown or its lease. With a failure, policy wants it held."""
    FAILED = 3
    """It could not be started, and the failure says why."""
    DECLINED = 4
    """It was never begun, and may run anywhere at no cost."""


class ProcessExit(WireRecord):
    code: int
    """The exit code or, with `by_signal`, the signal's number."""
    by_signal: bool = False
    core_dumped: bool = False


class RunEnded(Message):
    run: RunId
    ending: Ending
    at: float
    reason: str = ""
    exit: ProcessExit | None = None
    failure: Failure | None = None
    usage: WireAd = {}
    outputs: Bundle | None = None
    """For the user: stdout and stderr however the run ended, and output files when they are due."""
    state: Bundle | None = None
    """For the job's next run: what ON_EXIT_OR_EVICT saves."""
    stderr_tail: str = ""
    """Only of a run that did not exit with 0."""
    left_behind: list[str] = []
    """Some of what the job made in its sandbox and did not send back."""
    started_at: float | None = None
    """From its RunStarted, which a schedd that was away has not had."""
    earlier: tuple[RunPaused | RunCheckpointed, ...] = ()
    """What else such a schedd may have missed."""


ToStartd = RequestClaim | ReleaseClaim | StartRun | StopRun | PauseRun | ReleaseRun | PeekRun
FromStartd = (
    NodeState
    | ClaimGranted
    | ClaimClosed
    | RunStarted
    | RunUpdate
    | RunPaused
    | RunOutput
    | RunCheckpointed
    | RunPeeked
    | RunEnded
)
