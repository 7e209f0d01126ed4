"""The user's terminal during a job session: raw mode, the window's size, the escape keys, and signals."""

import os
import signal
import sys
import termios
import tty
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from roost.base.errors import UserError
from roost.client.jobs.sessions import STDIN, JobSession
from roost.protocol.messages.job_sessions import SessionEnded, SessionProgram, WindowSize

DEFAULT_WINDOW = WindowSize(24, 80)
_ENDING_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)


class Interrupted(UserError):
    """A signal asked the command to end."""


class EscapeKeys:
    """Watches what is typed for ssh's `~.` at the start of a line, the way out of a suspended job."""

    def __init__(self) -> None:
        self._last_keys = b"\r"

    def __call__(self, typed: bytes) -> None:
        keys = self._last_keys + typed
        # Keys come one at a time, so the same characters in pasted text do not count.
        if len(typed) <= len(b"\r~.") and keys.endswith(b"\r~."):
            raise UserError("The session was closed with ~.")
        self._last_keys = keys[-2:]


def raise_on_signals() -> None:
    """From now on a signal raises Interrupted, so that the terminal is restored."""

    def interrupt(number: int, _: object) -> None:
        for each in _ENDING_SIGNALS:
            signal.signal(each, signal.SIG_IGN if each == signal.SIGHUP else signal.SIG_DFL)
        raise Interrupted(f"Interrupted by signal {number} ({signal.Signals(number).name}).")

    for number in _ENDING_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, interrupt)


def program_for(
    command: str = "", shells: list[str] | None = None, with_tty: bool | None = None
) -> SessionProgram:
    """As with ssh, a shell gets a terminal if the user has one, and a command gets none."""
    if with_tty is None:
        with_tty = not command and os.isatty(STDIN)
    if shells is None:
        shells = ["/bin/bash" if command else os.environ.get("SHELL", "/bin/bash")]
    window = _window_size() if with_tty else None
    return SessionProgram(
        os.fsencode(command), shells, window, os.environ.get("TERM", "") if with_tty else ""
    )


def say_waiting() -> None:
    print("Waiting for job to start...", file=sys.stderr)


def attach(session: JobSession, program: SessionProgram) -> SessionEnded:
    """Relay the session until its program exits, and close it. Raises UserError if it ends otherwise."""
    with closing(session):
        if program.window and os.isatty(STDIN):
            signal.signal(signal.SIGWINCH, lambda *_: session.resize(_window_size()))
            session.resize(_window_size())  # It may have changed while the job waited.
            with _raw_mode():
                ended = session.relay(EscapeKeys())
        else:
            ended = session.relay()
    if ended.status is None:
        raise UserError(ended.problem)
    return ended


def _window_size() -> WindowSize:
    try:
        columns, rows = os.get_terminal_size(STDIN)
    except OSError:
        return DEFAULT_WINDOW
    return WindowSize(rows, columns)


@contextmanager
def _raw_mode() -> Iterator[None]:
    before = termios.tcgetattr(STDIN)
    try:
        tty.setraw(STDIN, termios.TCSADRAIN)  # What was typed ahead is kept.
        yield
    finally:
        with suppress(termios.error):  # The terminal may have hung up.
            termios.tcsetattr(STDIN, termios.TCSADRAIN, before)
