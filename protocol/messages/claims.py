"""Between a schedd and a startd: claims on slots, and the runs on them.

A claim lasts no longer than its session, except that a run which has started goes on under its lease.
A startd keeps an ended run, and reports it again in each new session, until the schedd releases it.
"""

from enum import IntEnum
from typing import Literal

from .common import Bundle, Failure, Message, RunId, WireAd, WireRecord

DEFAULT_LEASE_S = 2400.0
"""The lease of a job with no JobLeaseDuration."""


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
    send_outputs: bool = False
    """For condor_rm -transfer: the output files come back as they stand."""
    is_hold: bool = False


class PauseRun(Message):
    """Suspend or continue a run's processes."""

    run: RunId
    paused: bool


class ReleaseRun(Message):
    """The schedd has committed an ended run's result, so the startd may forget the run and its files."""

    can_wait = True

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


class ChirpAnswer(Message):
    number: int
    result: int
    """Negative for one of Chirp's errors."""
    data: bytes = b""


class NodeState(Message):
    """A startd's first message in a session: all of this schedd's runs that it has begun or still holds.

    No other run will ever start. Their reports follow again: for an active run its RunStarted, its latest
    RunPaused messages and its last RunCheckpointed, and for an ended one its RunEnded.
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
    can_wait = True

    run: RunId
    at: float
    scratch_dir: str = ""


class RunUpdate(Message):
    """Measured use, as job attributes: ResidentSetSize, ImageSize, DiskUsage, RemoteUserCpu and the like."""

    run: RunId
    usage: WireAd
    attributes: dict[str, str] = {}
    """What the job has set with set_job_attr_delayed, and how its scripts ended, as expressions."""


class RunNotice(Message):
    """A job hook's message, for the job's log."""

    run: RunId
    text: str
    is_error: bool = False


class ChirpRequest(Message):
    """What a running job asks of its schedd. Answered by a ChirpAnswer with the same number."""

    run: RunId
    number: int
    command: str
    words: list[bytes]
    data: bytes = b""


class RunPaused(Message):
    """The job's processes were suspended or continued, by PauseRun or by machine policy."""

    run: RunId
    paused: bool
    processes: int = 0
    number: int = 0
    """Counts the run's RunPaused messages, so that repeats are known. 0: it is never repeated."""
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
    """How many checkpoints the run has made."""
    at: float | None = None


class RunPeeked(Message):
    peek_id: int
    offset: int
    data: bytes
    problem: str = ""


class Ending(IntEnum):
    """How a run ended."""

    EXITED = 1
    """The job exited by itself. With a failure, its outputs could not all be collected."""
    EVICTED = 2
    """Stopped by StopRun, machine policy, draining, shutdown or its lease. A failure asks for a hold."""
    FAILED = 3
    """The job could not be started, and the failure says why."""
    DECLINED = 4
    """The startd never began the run, so the job may run anywhere at no cost."""


class ProcessExit(WireRecord):
    code: int
    """The exit code or, with `by_signal`, the signal's number."""
    by_signal: bool = False
    core_dumped: bool = False


class UrlReport(WireRecord):
    """What a run moved by URL in one direction. Long lists are cut short, but the totals are whole."""

    direction: Literal["Input", "Output"]
    totals: dict[str, int] = {}
    """Such as HTTPSFilesCount and HTTPSSizeBytes."""
    invocations: list[WireAd] = []
    """An ad for each run of a plug-in, as in HTCondor's <direction>PluginInvocations."""
    results: list[WireAd] = []
    """An ad for each file, as in HTCondor's <direction>PluginResultList."""


class RunEnded(Message):
    """A run's final report. It is repeated in each session until ReleaseRun."""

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
    """The end of stderr, only for a run that did not exit with 0."""
    left_behind: list[str] = []
    """Some of what the job made in its sandbox and did not send back."""
    started_at: float | None = None
    """The time in the run's RunStarted, which a disconnected schedd has missed."""
    earlier: tuple[RunPaused | RunCheckpointed, ...] = ()
    """Other reports that a disconnected schedd may have missed."""
    urls: tuple[UrlReport, ...] = ()
    vacate_code: int = 0
    """For a run that the node evicted, the VacateReasonCode."""
    attributes: dict[str, str] = {}
    """As in RunUpdate."""


ToStartd = RequestClaim | ReleaseClaim | StartRun | StopRun | PauseRun | ReleaseRun | PeekRun | ChirpAnswer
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
    | RunNotice
    | ChirpRequest
    | RunEnded
)
