"""The schedd's actions other than messages (file work and local jobs), and the events that answer them.

Work on a user's files is done as that user, off the event loop. One job's actions are done in order.
"""

from msgspec import field

from roost.classads import ClassAd
from roost.jobs.dataflow import DataflowFiles
from roost.protocol.addresses import Address
from roost.protocol.core import Action, Event
from roost.protocol.messages.claims import ChirpRequest, RunEnded, RunPaused, RunStarted, RunUpdate
from roost.protocol.messages.common import Bundle, Failure, JobId, RunId, WireAd, WireRecord

from .storage.records import LogPosition


class PackInputs(Action):
    """Gather a job's inputs, and let `node` fetch them until `DropRunFiles`. Answered by InputsPacked."""

    run: RunId
    owner: str
    node: Address
    job: ClassAd
    now: float
    with_state: bool
    """Whether to add the files that `SaveState` last kept for this job."""


class InputsPacked(Event):
    run: RunId
    inputs: Bundle | None
    failure: Failure | None = None


class SaveOutputs(Action):
    """Fetch outputs from `node`, then write, sync and rename them. Answered by OutputsSaved."""

    run: RunId
    owner: str
    node: Address
    job: ClassAd
    now: float
    outputs: Bundle


class OutputsSaved(Event):
    run: RunId
    failure: Failure | None = None
    lost: bool = False
    """True if the node no longer has the outputs, which is not the job's fault."""


class SaveState(Action):
    """Durably replace what a job's next run starts from. Answered by StateSaved."""

    run: RunId
    node: Address
    files: Bundle


class StateSaved(Event):
    run: RunId
    failure: Failure | None = None


class WriteStream(Action):
    """Put a piece of a running job's stdout or stderr in its place. Offset 0 starts the file afresh."""

    run: RunId
    owner: str
    job: ClassAd
    now: float
    stream: str
    offset: int
    data: bytes


class ServeChirpFile(Action):
    """Carry out a job's request on its owner's files, and send `node` the ChirpAnswer."""

    owner: str
    node: Address
    folder: str
    """Where relative paths start."""
    request: ChirpRequest


class DropRunFiles(Action):
    """The run is over: give up its transfers, unanswered, and let go of what was kept for it."""

    run: RunId


class DropJobFiles(Action):
    """The job has left the queue: delete its saved state and its spool folder."""

    job: JobId


class CheckDataflow(Action):
    """Find whether a job's outputs are newer than its inputs. Answered by DataflowChecked."""

    job: JobId
    owner: str
    files: DataflowFiles


class DataflowChecked(Event):
    job: JobId
    is_up_to_date: bool


class LogRotation(WireRecord):
    """The size at which a log is renamed, and the suffixes of its copies, newest first."""

    max_bytes: int
    suffixes: list[str]


class LogAppend(WireRecord):
    """Events to append to one user log."""

    events: list[str]
    position: LogPosition | None = field(default_factory=LogPosition)
    """Where the schedd's earlier events end. None: a store of format 1 did not say."""
    uncertain: bool = False
    """The first of the events may already be in the log, beyond `position`."""
    relocated: bool = False
    """Write them even if the log is no longer the file that `position` names."""
    rotation: LogRotation | None = None


class LogResult(WireRecord):
    """The result of a `LogAppend`."""

    position: LogPosition = field(default_factory=LogPosition)
    """Where the events end."""
    problem: str = ""
    uncertain: bool = False
    """Events that are still in the store may be in the log too."""
    relocated: bool = False
    """Nothing was written, as the log is not as expected. `position` is its end, and must be stored first."""


class WriteLogs(Action):
    """Append events to users' logs and sync them. Answered by LogsWritten, even if a log is unwritable."""

    owner: str
    appends: dict[str, LogAppend]
    """By the log's absolute path."""


class LogsWritten(Event):
    owner: str
    results: dict[str, LogResult]


class MakeJobs(Action):
    """Make up to `count` of a factory's jobs from its stored recipe. Answered by JobsMade."""

    cluster: int
    owner: str
    first_proc: int
    count: int


class JobsMade(Event):
    cluster: int
    jobs: list[WireAd]
    problem: str = ""
    """Why the job after these could not be made."""


class Spooled(Event):
    """A job's inputs are in the spool. `peer` is answered once the changes are committed."""

    job: JobId
    changes: WireAd
    peer: Address


class Fetched(Event):
    """The tool at `peer` has fetched a spooled job's outputs."""

    job: JobId
    peer: Address


class SendMail(Action):
    """Send one message about the owner's jobs. Answered by MailSent."""

    owner: str
    recipients: tuple[str, ...]
    subject: str
    body: str


class MailSent(Event):
    owner: str
    problem: str = ""


class SpawnLocal(Action):
    """Run a local or scheduler universe job here. It reports as a startd would, in LocalReports."""

    run: RunId
    job: ClassAd
    host: str
    """Where the job was submitted."""


class LocalReport(Event):
    message: RunStarted | RunUpdate | RunPaused | RunEnded


class SignalLocal(Action):
    run: RunId
    signal: int | None
    """SIGSTOP and SIGCONT pause and continue the whole tree, and None kills it."""
