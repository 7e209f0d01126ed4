"""Job hooks: the administrator's programs that run before, during and after a job, with the job's rights."""

import asyncio
import errno
import os
import signal
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

import structlog

from roost.classads import ClassAd, ParseError
from roost.classads.formats.native import format_long, read_long
from roost.config import Config
from roost.config.settings import Setting, starter
from roost.jobs import attributes as attr
from roost.jobs.arguments import split_new
from roost.jobs.hold_codes import HoldCode
from roost.protocol.messages.claims import ProcessExit
from roost.protocol.messages.common import Failure

from ...execution.process_trees import ProcessTree, StartError

MAX_OUTPUT_BYTES = 1 << 20
MAX_HOLDING_STATUS = 299
_HOOKS = (
    starter.HOOK_PREPARE_JOB_BEFORE_TRANSFER,
    starter.HOOK_PREPARE_JOB,
    starter.HOOK_UPDATE_JOB_INFO,
    starter.HOOK_JOB_EXIT,
)

Start = Callable[[list[str], int, int], ProcessTree]
"""Starts a command line in the sandbox, with descriptors for its stdin and stdout."""

log = structlog.get_logger()


class HookDeclined(Exception):
    """A prepare hook wants the job to run somewhere else."""


def hook_keyword(config: Config, job: ClassAd, now: float) -> str:
    """The keyword of the job's hooks, or "" if it has none."""
    if imposed := config[starter.STARTER_JOB_HOOK_KEYWORD]:
        return imposed
    own = job.string("HookKeyword", now, "")
    if own.isidentifier() and any(hook.named(own) in config for hook in _HOOKS):
        return own
    return config[starter.STARTER_DEFAULT_JOB_HOOK_KEYWORD]


def with_changes(job: ClassAd, changes: ClassAd) -> ClassAd:
    """The job's ad as a prepare hook leaves it. A new Cmd is a path on the node, not one to transfer."""
    changed = job.copy()
    if changes.string(attr.CMD, 0.0, "").startswith("/") and changes.get(attr.CMD) != job.get(attr.CMD):
        changed["TransferExecutable"] = False
    changed.update(changes)
    return changed


class JobHooks:
    """Runs one job's hooks. Each reads the job's ad on stdin."""

    def __init__(self, config: Config, keyword: str, start: Start) -> None:
        self._config = config
        self._keyword = keyword
        self._start = start

    async def prepare(self, hook: Setting[str], job: ClassAd) -> tuple[ClassAd, str]:
        """The attributes that the hook changes, and a line for the job's log if it has a message.

        Raises StartError to hold the job, and HookDeclined.
        """
        if not (program := self._program(hook)):
            return ClassAd(), ""
        subject = f"{hook.name.partition('_HOOK_')[2]} ({os.path.basename(program)})"
        try:
            arguments = split_new(self._config[starter.HOOK_PREPARE_JOB_ARGS.named(self._keyword)])
            status, output = await self._run([program, *arguments], job)
            changes = ClassAd()
            for ad in read_long(output):
                changes.update(ad)
        except StartError as error:
            _hold(f"{subject} cannot be run: {error.failure.reason}", error.failure.subcode)
        except (ValueError, ParseError) as error:
            _hold(f"{subject} has invalid arguments or output: {error}", errno.EINVAL)
        code, how = _status_of(status, changes)
        message = changes.string("HookStatusMessage", 0.0, "")
        text = f"{subject} {'failed' if code else 'succeeded'} ({how}): {message or '<no message>'}"
        if 0 < code <= MAX_HOLDING_STATUS:
            _hold(text, code)
        if code:
            raise HookDeclined(text)
        return changes, text if message else ""

    async def keep_updating(self, current_ad: Callable[[], ClassAd]) -> None:
        """Run the update hook at its intervals, until cancelled."""
        wait_s = self._config[starter.STARTER_INITIAL_UPDATE_INTERVAL]
        while program := self._program(starter.HOOK_UPDATE_JOB_INFO):
            await asyncio.sleep(wait_s)
            wait_s = self._config[starter.STARTER_UPDATE_INTERVAL]
            await self._inform([program], current_ad(), None)

    async def on_exit(self, job: ClassAd, how: str) -> None:
        """`how` is exit, evict, hold or remove."""
        if program := self._program(starter.HOOK_JOB_EXIT):
            timeout_s = self._config[starter.HOOK_JOB_EXIT_TIMEOUT.named(self._keyword)]
            await self._inform([program, how], job, timeout_s)

    def _program(self, hook: Setting[str]) -> str:
        return self._config[hook.named(self._keyword)]

    async def _inform(self, argv: list[str], job: ClassAd, timeout_s: float | None) -> None:
        """Run a hook whose result does not affect the job."""
        try:
            async with asyncio.timeout(timeout_s):
                await self._run(argv, job)
        except TimeoutError:
            log.warning("killed a job hook that took too long", hook=argv[0])
        except StartError as error:
            log.warning("cannot run a job hook", hook=argv[0], problem=error.failure.reason)

    async def _run(self, argv: list[str], job: ClassAd) -> tuple[ProcessExit, str]:
        with suppress(OSError):  # Starting it gives the better message.
            if os.stat(argv[0]).st_mode & stat.S_IWOTH:
                _hold(f"Anyone may change {argv[0]}. Run: chmod o-w {argv[0]}", errno.EPERM)
        with _unnamed_file(format_long(job)) as stdin, _unnamed_file("") as stdout:
            tree = self._start(argv, stdin, stdout)
            try:
                await tree.started()
                status = await tree.ended()
            finally:
                if not tree.exit:
                    tree.signal(signal.SIGKILL)
            return status, os.pread(stdout, MAX_OUTPUT_BYTES, 0).decode(errors="replace")


@contextmanager
def _unnamed_file(text: str) -> Iterator[int]:
    """Unlike a pipe, it never blocks a hook that does not read, or writes much."""
    with tempfile.TemporaryFile() as file:
        os.fchmod(file.fileno(), 0o666)  # The hook, under the job's account, may open it again as /dev/stdin.
        os.pwrite(file.fileno(), text.encode(errors="surrogateescape"), 0)
        yield file.fileno()


def _status_of(status: ProcessExit, output: ClassAd) -> tuple[int, str]:
    """A hook's status, and the words for it. A HookStatusCode in the output overrides the exit code."""
    if status.by_signal:
        return -status.code, f"died with signal {status.code}"
    if (reported := output.integer("HookStatusCode", 0.0, -1)) >= 0:
        return reported, f"reported status {reported:03}"
    return status.code, f"exited with status {status.code}"


def _hold(reason: str, subcode: int) -> NoReturn:
    raise StartError(Failure(reason, HoldCode.HOOK_PREPARE_JOB_FAILURE, subcode))
