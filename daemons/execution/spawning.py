"""Starting a job's first process, without ever blocking on a user's path.

`Popen` is quick, but blocks the daemon until the program is loaded, so it is used only when all that it
touches is the daemon's own, the system's or on a local disk. Otherwise a forked child opens the files, with
the job's rights, and takes as long as it needs. Either way the process leads a new session, has default
signal handling and holds no descriptor but its three streams.
"""

import errno
import fcntl
import gc
import os
import resource
import signal
import subprocess
import termios
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import IntEnum
from typing import NoReturn

from roost.jobs.hold_codes import HoldCode

from .accounts import Account
from .isolation.confinement import Confinement
from .isolation.namespaces import outside_path
from .limits.entry import LimitEntry
from .local_paths import is_quick_to_open
from .process_tags import tag_limits

UMASK, PRIVATE_UMASK = 0o022, 0o077
SYSTEM_FOLDERS = ("/bin/", "/usr/bin/", "/sbin/", "/usr/sbin/")
_ERROR_PIPE_FD = 3
_BUSY_RETRIES = 100
_HANDLED_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGPIPE, signal.SIGXFSZ)


@dataclass(slots=True)
class Launch:
    """How to start a program. Paths are absolute; a stream may also be an open descriptor."""

    argv: list[str]
    environment: dict[str, str]
    cwd: str
    stdin: str | int = os.devnull
    stdout: str | int = os.devnull
    stderr: str | int = os.devnull
    has_terminal: bool = False
    """`stdin` is a terminal, which becomes the controlling one."""
    append: bool = False
    account: Account | None = None
    keeps_rights: bool = False
    """True for a program of the daemon's, for which `account` only opens the folder and the streams."""
    confinement: Confinement | None = None
    limit_entry: LimitEntry | None = None
    nice: int = 0
    core_bytes: int = 0
    """A negative value means no limit."""
    stack_bytes: int | None = None
    new_sandbox: str | None = None
    """A folder that the daemon has just filled, so that nothing in it can block."""

    @property
    def is_confined(self) -> bool:
        return bool(self.account or self.confinement or self.limit_entry)


class StartStage(IntEnum):
    """The stages at which a start can fail, as their hold codes."""

    EXECUTE = HoldCode.FAILED_TO_CREATE_PROCESS
    OUTPUT = HoldCode.UNABLE_TO_OPEN_OUTPUT
    INPUT = HoldCode.UNABLE_TO_OPEN_INPUT
    FOLDER = HoldCode.IWD_ERROR


def prepare_signals() -> None:
    """Undo what jobs would inherit from whoever started us. A handler ends at exec; SIG_IGN does not."""
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for number in signal.valid_signals() - {signal.SIGPIPE, signal.SIGXFSZ}:  # Each spawn restores these.
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def reset_signals() -> None:
    """Give this process the signal handling with which a job starts."""
    for number in _HANDLED_SIGNALS:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())


def spawn(launch: Launch, tag: int) -> tuple[int, int | None]:
    """The pid and, unless the program already runs, a pipe for `read_start_failure`. Raises OSError."""
    with inherited_limits(launch, tag):
        if _cannot_block(launch):
            with suppress(OSError, ValueError):  # The forked child tries again, and tells which stage fails.
                return _spawn_with_popen(launch), None
        return _spawn_with_fork(launch)


@contextmanager
def inherited_limits(launch: Launch, tag: int) -> Iterator[None]:
    """A child that is made within this block has its tag from its first moment."""
    before = set_inherited_limits(launch, tag)
    try:
        yield
    finally:
        for which, limits in before.items():
            resource.setrlimit(which, limits)


def set_inherited_limits(launch: Launch, tag: int) -> dict[int, tuple[int, int]]:
    """Give this process the job's tag and core size. Returns the limits as they were."""
    before = {which: _set_soft_limit(which, tag) for which in tag_limits()}
    before[resource.RLIMIT_CORE] = _set_soft_limit(resource.RLIMIT_CORE, launch.core_bytes)
    return before


def _set_soft_limit(which: int, value: int) -> tuple[int, int]:
    """Set a soft limit as near to `value` as the hard one allows. Returns the old pair of limits."""
    soft, hard = resource.getrlimit(which)
    resource.setrlimit(which, (hard if value < 0 or 0 <= hard < value else value, hard))
    return soft, hard


def _cannot_block(launch: Launch) -> bool:
    if launch.is_confined or launch.nice or launch.append or launch.stack_bytes:
        return False
    known = (os.devnull, *SYSTEM_FOLDERS, *([f"{launch.new_sandbox}/"] if launch.new_sandbox else []))

    def is_quick(path: str | int) -> bool:
        return isinstance(path, str) and (
            (path.startswith(known) and "/../" not in path) or is_quick_to_open(path)
        )

    if not all(map(is_quick, (launch.cwd + "/", launch.argv[0], launch.stdin, launch.stdout, launch.stderr))):
        return False
    interpreter = _interpreter(launch.argv[0])
    return not interpreter or (interpreter.startswith("/") and is_quick(interpreter))


def _interpreter(program: str) -> str:
    """What a script's first line names, with any carriage return, as the kernel takes it."""
    try:
        descriptor = os.open(program, os.O_RDONLY | os.O_NONBLOCK)
        try:
            head = os.read(descriptor, 256)
        finally:
            os.close(descriptor)
    except (OSError, ValueError):
        return ""
    line = head.partition(b"\n")[0].replace(b"\t", b" ")
    return os.fsdecode(line[2:].lstrip(b" ").partition(b" ")[0]) if line.startswith(b"#!") else ""


def _open_output(path: str, append: bool) -> int:
    return os.open(path, os.O_WRONLY | os.O_CREAT | (os.O_APPEND if append else os.O_TRUNC), 0o666 & ~UMASK)


def _spawn_with_popen(launch: Launch) -> int:
    streams = [os.open(str(launch.stdin), os.O_RDONLY)]
    try:
        for path in dict.fromkeys((launch.stdout, launch.stderr)):
            streams.append(_open_output(str(path), append=False))
        process = subprocess.Popen(
            launch.argv,
            env=launch.environment,
            cwd=launch.cwd,
            stdin=streams[0],
            stdout=streams[1],
            stderr=streams[-1],
            start_new_session=True,
            umask=UMASK,
        )
    finally:
        for descriptor in streams:
            os.close(descriptor)
    process.returncode = 0  # Or else Popen would try to reap it too.
    return process.pid


def _spawn_with_fork(launch: Launch) -> tuple[int, int]:
    reading, writing = os.pipe()
    # Until it has reset its handlers, a signal to the child would reach the daemon's loop.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _HANDLED_SIGNALS)
    try:
        pid = os.fork()
        if pid == 0:
            gc.disable()
            reset_signals()
            run_child(launch, writing)
    except OSError:
        os.close(reading)
        raise
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        os.close(writing)
    return pid, reading


def run_child(launch: Launch, error_pipe: int) -> NoReturn:
    """In the forked child: execute the job, or write the stage and errno that prevented it."""
    stage = StartStage.EXECUTE
    subject: str | None = ""
    try:
        error_pipe = _prepare_child(launch, error_pipe)
        originals = launch.confinement.enter(launch.cwd) if launch.confinement else {}
        _take_account(launch.account, launch.keeps_rights)
        stage, subject = StartStage.FOLDER, launch.cwd
        os.chdir(launch.cwd)
        stage, subject = StartStage.INPUT, str(launch.stdin)
        if isinstance(launch.stdin, str):
            _redirect(os.open(launch.stdin, os.O_RDONLY), 0)
        for number, stream in ((1, launch.stdout), (2, launch.stderr)):
            stage, subject = StartStage.OUTPUT, str(stream)
            if number == 2 and stream == launch.stdout:
                os.dup2(1, 2)
            elif isinstance(stream, str):
                _redirect(_open_output(outside_path(stream, originals), launch.append), number)
        if launch.confinement and launch.confinement.private_umask:
            os.umask(PRIVATE_UMASK)
        if launch.account and launch.keeps_rights:
            os.seteuid(os.getuid())
            os.setegid(os.getgid())
        stage, subject = StartStage.EXECUTE, None
        _execute(launch)
    except (OSError, ValueError) as error:
        report_failure(error_pipe, stage, error, _interpreter(launch.argv[0]) if subject is None else subject)
    finally:
        os._exit(127)


def report_failure(error_pipe: int, stage: StartStage, error: Exception, subject: str) -> None:
    cause = getattr(error, "errno", None) or errno.EINVAL
    os.write(error_pipe, os.fsencode(f"{stage:d} {cause} {subject}")[:4096])


def _prepare_child(launch: Launch, error_pipe: int) -> int:
    """Give up the daemon's session and descriptors. Returns the error pipe's new descriptor."""
    os.setsid()
    if launch.limit_entry:
        launch.limit_entry.enter()
    for number, stream in enumerate((launch.stdin, launch.stdout, launch.stderr)):
        if isinstance(stream, int):
            os.dup2(stream, number)
    if launch.has_terminal:
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    if launch.nice:
        os.setpriority(os.PRIO_PROCESS, 0, max(launch.nice, os.getpriority(os.PRIO_PROCESS, 0)))
        # Where Linux shares out time by session, a process's own value counts only within its session.
        with suppress(OSError), open("/proc/self/autogroup", "wb", buffering=0) as session:
            session.write(b"%d" % launch.nice)
    if launch.stack_bytes:
        _set_soft_limit(resource.RLIMIT_STACK, launch.stack_bytes)
    os.umask(UMASK)
    if error_pipe != _ERROR_PIPE_FD:
        os.dup2(error_pipe, _ERROR_PIPE_FD)
    os.set_inheritable(_ERROR_PIPE_FD, False)
    os.closerange(_ERROR_PIPE_FD + 1, resource.getrlimit(resource.RLIMIT_NOFILE)[0])
    return _ERROR_PIPE_FD


def _take_account(account: Account | None, for_now: bool) -> None:
    if account:
        os.setgroups(account.groups)
        (os.setegid if for_now else os.setgid)(account.gid)
        (os.seteuid if for_now else os.setuid)(account.uid)


def _redirect(descriptor: int, number: int) -> None:
    os.set_inheritable(os.dup2(descriptor, number), True)


def _execute(launch: Launch) -> NoReturn:
    for _ in range(_BUSY_RETRIES):
        try:
            os.execve(launch.argv[0], launch.argv, launch.environment)
        except OSError as error:
            # Another child may have been forked while the program was being written, and still hold it open.
            if error.errno != errno.ETXTBSY:
                raise
            time.sleep(0.01)
    os.execve(launch.argv[0], launch.argv, launch.environment)
