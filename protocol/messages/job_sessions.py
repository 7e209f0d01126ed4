"""Job sessions: a shell or a command inside a running job, which the schedd relays between tool and startd.

A tool's connection carries at most one job session, which ends with that connection, with the link to the
node, and with the run.

The tool controls the flow. It sends one `SessionInput` at a time, which the startd answers at once with a
`SessionOutput`. After an answer that holds no output, the startd may send one more when it has news. So no
daemon holds more than a few chunks of a session, however fast either end writes.
"""

from typing import Annotated

from msgspec import Meta

from .common import JobId, Message, RunId, WireRecord

MAX_CHUNK_BYTES = 128 * 1024

Chunk = Annotated[bytes, Meta(max_length=MAX_CHUNK_BYTES)]
Dimension = Annotated[int, Meta(ge=0, le=0xFFFF)]
Name = Annotated[str, Meta(max_length=4096)]


class WindowSize(WireRecord):
    rows: Dimension
    columns: Dimension


class SessionProgram(WireRecord):
    """What a job session runs."""

    command: Chunk = b""
    """A line for the shell. Without one, the shell reads its standard input."""
    shells: Annotated[list[Name], Meta(max_length=16)] = []
    """The first of these that the job can run is used, or else /bin/sh."""
    window: WindowSize | None = None
    """With a size the program gets a terminal, and without one three pipes."""
    terminal_type: Name = ""


class OpenSession(Message):
    """From a tool. Answered by SessionOutput once the program runs, or by SessionEnded."""

    job: JobId
    program: SessionProgram


class OpenRunSession(Message):
    """The schedd's form of OpenSession, with the number that it has given the session."""

    session: int
    run: RunId
    program: SessionProgram


class SessionInput(Message):
    """Input, a new window size, or only a request for more output."""

    data: Chunk = b""
    """Allowed only while the last SessionOutput says `wants_input`."""
    is_last: bool = False
    window: WindowSize | None = None
    session: int = 0
    """Filled in by the schedd."""


class CloseSession(Message):
    """The tool is gone. It is not answered."""

    session: int


class SessionOutput(Message):
    session: int
    is_answer: bool
    wants_input: bool
    stdout: Chunk = b""
    stderr: Chunk = b""


class SessionEnded(Message):
    """A session's last message. It follows all the output of a program that ended by itself."""

    session: int
    status: int | None = None
    """The exit code, or 128 plus the signal's number. None if `problem` ended or prevented the session."""
    problem: str = ""
    may_retry: bool = False
    """The session never began, and a later try may succeed."""
    ends_job: bool = False
    """This was the last session of an interactive job."""


ToSession = OpenRunSession | SessionInput | CloseSession
FromSession = SessionOutput | SessionEnded
