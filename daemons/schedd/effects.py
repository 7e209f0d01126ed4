"""What the schedd's core asks of the world besides messages, and what it hears back.

Work on a user's files is done as that user, off the event loop. One owner's `WriteLogs` are done in order,
and so are one job's other actions.
"""

from ...classads import ClassAd
from ...protocol.addresses import Address
from ...protocol.claims import RunEnded, RunPaused, RunStarted, RunUpdate
from ...protocol.core import Action, Event
from ...protocol.message import Bundle, Failure, JobId, RunId, WireAd


class PackInputs(Action):
    """Gather a job's inputs, and let `node` fetch them until `DropRunFiles`. Answered by InputsPacked."""

    run: RunId
    owner: str
    node: Address
    job: ClassAd
    now: float
    with_state: bool
    """Add what `SaveState` last kept for this job."""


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
    """The node no longer has them, which is not the job's fault."""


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


class DropRunFiles(Action):
    """The run is over: give up its transfers, unanswered, and let go of what was kept for it."""

    run: RunId


class DropJobFiles(Action):
    """The job has left the queue: delete its saved state and its spool folder."""

    job: JobId


class WriteLogs(Action):
    """Append events to users' logs and sync them. Answered by LogsWritten, even if a log is unwritable."""

    batch: int
    owner: str
    events: dict[str, list[str]]
    """The text of each event, by the log's absolute path."""
    recovering: bool = False
    """An earlier process may have written some of these: append only what each log lacks."""


class LogsWritten(Event):
    batch: int
    owner: str
    problems: dict[str, str] = {}
    """By path."""


class Spooled(Event):
    """A job's inputs are in the spool. `peer` is answered once the changes are committed."""

    job: JobId
    changes: WireAd
    peer: Address


class Fetched(Event):
    """`peer` has a spooled job's outputs."""

    job: JobId
    peer: Address


class SpawnLocal(Action):
    """Run a local or scheduler universe job here. It reports as a startd would, in LocalReports."""

    run: RunId
    job: ClassAd


class LocalReport(Event):
    message: RunStarted | RunUpdate | RunPaused | RunEnded


class SignalLocal(Action):
    run: RunId
    signal: int | None
    """SIGSTOP and SIGCONT pause and continue the whole tree, and None kills it."""
