"""The tool's end of a job session: a shell or a command inside a running job."""

import os
import select
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

from msgspec import msgpack

from roost.base.errors import UserError
from roost.jobs import attributes as attr
from roost.jobs.hold_codes import HoldCode
from roost.jobs.status import Status
from roost.protocol.messages.common import JobId, Refusal
from roost.protocol.messages.job_sessions import (
    MAX_CHUNK_BYTES,
    FromSession,
    OpenSession,
    SessionEnded,
    SessionInput,
    SessionOutput,
    SessionProgram,
    WindowSize,
)
from roost.protocol.messages.requests import Selection

from ..pool import ANSWER_TIMEOUT_S, Pool, Refused
from ..transport.connection import Connection, no_answer_error

MIN_POLL_S, MAX_POLL_S = 0.02, 1.0
STDIN, STDOUT, STDERR = 0, 1, 2

_decode = msgpack.Decoder(FromSession | Refusal).decode


class NotRunning(UserError):
    """The job cannot take a session now, but may later."""


class JobSession:
    """An open session, which `relay` connects to this process's standard streams."""

    def __init__(self, connection: Connection, first: SessionOutput) -> None:
        self._connection = connection
        self._events: SimpleQueue[FromSession | WindowSize | bytes | Exception] = SimpleQueue()
        self._events.put(first)
        self._may_read = threading.Semaphore()

    def close(self) -> None:
        with suppress(OSError):
            self._connection.interrupt()
        self._connection.close()

    def resize(self, window: WindowSize) -> None:
        """A signal handler may call it."""
        self._events.put(window)

    def relay(self, inspect_input: Callable[[bytes], None] | None = None) -> SessionEnded:
        """Copy the streams until the session ends. `inspect_input` may end it by raising UserError."""
        for reader in (self._read_messages, self._read_input):
            threading.Thread(target=reader, daemon=True).start()
        try:
            return self._exchange(inspect_input)
        except _LinkLost:
            return SessionEnded(0, problem="The connection to the schedd was lost.")

    def _exchange(self, inspect_input: Callable[[bytes], None] | None) -> SessionEnded:
        data: bytes | None = None
        window: WindowSize | None = None
        awaits_answer, wants_input, must_ask = True, False, False
        while True:
            match event := self._events.get():
                case SessionEnded():
                    return event
                case SessionOutput():
                    _write(STDOUT, event.stdout)
                    _write(STDERR, event.stderr)
                    awaits_answer, wants_input = awaits_answer and not event.is_answer, event.wants_input
                    must_ask = bool(event.stdout or event.stderr) or not event.is_answer
                case WindowSize():
                    window = event
                case bytes():
                    data = event
                    if inspect_input:
                        inspect_input(data)
                case _:
                    raise event
            sends_data = data is not None and wants_input
            if awaits_answer or not (sends_data or window or must_ask):
                continue
            request = SessionInput(window=window)
            if data is not None and sends_data:
                request.data, request.is_last, data = data, not data, None
                self._may_read.release()
            with suppress(ConnectionError):  # The reader reports it, after any last messages.
                self._connection.send(request)
            awaits_answer, window = True, None

    def _read_messages(self) -> None:
        try:
            while True:
                self._events.put(_message(self._connection.receive(None)))
        except OSError:
            self._events.put(_LinkLost())
        except UserError as error:
            self._events.put(error)

    def _read_input(self) -> None:
        """Read one chunk ahead of what the job has taken. An empty one marks the end."""
        data = b"-"
        while data and self._may_read.acquire():
            data = _read(STDIN)
            self._events.put(data)


class _LinkLost(Exception):
    """The connection to the schedd has ended."""


def open_session(pool: Pool, job: JobId, program: SessionProgram) -> JobSession:
    """Start a program in a running job. Raises NotRunning, or another UserError if it is no use to wait."""
    _check_running(pool, job)
    connection = pool.connect("schedd")
    try:
        connection.send(OpenSession(job, program))
        answer = _message(connection.receive(ANSWER_TIMEOUT_S))
        if isinstance(answer, SessionEnded):
            raise (NotRunning if answer.may_retry else Refused)(answer.problem)
    except BaseException as error:
        connection.close()
        if isinstance(error, ConnectionError | TimeoutError):
            raise no_answer_error(pool.config, "schedd") from None
        raise
    return JobSession(connection, answer)


def open_when_running(
    pool: Pool, job: JobId, program: SessionProgram, on_wait: Callable[[], None]
) -> JobSession:
    """As `open_session`, but wait for the job to start. `on_wait` is called once, if there is a wait."""
    pause_s = MIN_POLL_S
    while True:
        with suppress(NotRunning):
            return open_session(pool, job, program)
        if pause_s == MIN_POLL_S:
            on_wait()
        time.sleep(pause_s)
        pause_s = min(pause_s * 1.3, MAX_POLL_S)


def await_run_end(pool: Pool, job: JobId) -> None:
    """Wait until the job's outputs are back. Raises UserError if it is held or requeued."""
    pause_s = MIN_POLL_S
    while (status := _status(pool, job)) in (Status.RUNNING, Status.TRANSFERRING_OUTPUT):
        time.sleep(pause_s)
        pause_s = min(pause_s * 1.3, MAX_POLL_S)
    if status == Status.IDLE:
        raise UserError(
            f"Job {job} is back in the queue, and may have lost its outputs.", hint=f"See: roost why {job}"
        )


def _check_running(pool: Pool, job: JobId) -> None:
    status = _status(pool, job)
    if status in (None, Status.REMOVED, Status.COMPLETED):
        raise UserError(f"Job {job} is not in the queue, or has ended.")
    if status != Status.RUNNING:
        raise NotRunning(f"Job {job} is not running.")


def _status(pool: Pool, job: JobId) -> int | None:
    """The job's status, or None if it has left the queue. Raises UserError for a hold that needs the user."""
    for ad in pool.jobs(Selection([job]), [attr.JOB_STATUS, attr.HOLD_REASON, attr.HOLD_REASON_CODE]):
        if ad[attr.JOB_STATUS] == Status.HELD and ad.get(attr.HOLD_REASON_CODE) != HoldCode.SPOOLING_INPUT:
            raise UserError(
                f'Job is held: "{ad.get(attr.HOLD_REASON)}".', hint=f"For advice: roost why {job}"
            )
        return int(ad[attr.JOB_STATUS])
    return None


def _message(body: bytearray) -> FromSession:
    message: FromSession | Refusal = _decode(body)
    if isinstance(message, Refusal):
        raise Refused(message.problem, hint=message.hint)
    return message


def _read(descriptor: int) -> bytes:
    """Programs such as rsync hand over descriptors that do not block, so both helpers wait with select."""
    while True:
        try:
            return os.read(descriptor, MAX_CHUNK_BYTES)
        except BlockingIOError:
            select.select([descriptor], [], [])
        except OSError:
            return b""


def _write(descriptor: int, data: bytes) -> None:
    while data:
        try:
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:
            select.select([], [descriptor], [])
