"""Jobs' process trees. A tree ends when its first process does, and the rest of it is then killed.

The daemon is a child subreaper, so a process that a job detaches becomes the daemon's child, and is known by
its tag. A short job's processes are among the few pids given out since it began, so only those are probed.
For other jobs, one scan of /proc serves all trees that are ending, and takes a bounded share of the time.
"""

import asyncio
import itertools
import os
import resource
import signal
import time
from collections.abc import Iterable
from contextlib import suppress

from roost.protocol.messages.claims import ProcessExit
from roost.protocol.messages.common import Failure

from ..common.pidfds import open_pidfd
from ..common.subreaper import become_subreaper
from .process_tags import all_pids, kill_leftovers, make_tag, pids_by_tag, signal_all, tag_prefix
from .spawning import Launch, StartStage, prepare_signals, read_start_failure, spawn, start_failure
from .usage import Usage

MAX_DESCRIPTORS = 65536
MIN_PID_WRAP_S = 2.0
"""The kernel's pids do not wrap around in less time than this."""
MAX_PROBED_PIDS = 256
MAX_SCAN_TIME_SHARE = 0.05
KILL_TIMEOUT_S = 30.0
"""After this long a process that SIGKILL has not ended is given up on."""
_PAUSE_ROUNDS = 5


class StartError(Exception):
    """A job's program could not be started. `failure` gives the hold reason."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.reason)
        self.failure = failure


class ProcessTree:
    """One program and all that it starts."""

    def __init__(self, owner: "ProcessTrees", launch: Launch, tag: int, usage: Usage) -> None:
        self.tag = tag
        self.usage = usage
        self.started_at = time.monotonic()
        self.exited_at = 0.0
        self.exit: ProcessExit | None = None
        """How the first process ended. Once this is set, `pid` may have been reused."""
        self._owner = owner
        self._launch = launch
        self._loop = asyncio.get_running_loop()
        self._ended: asyncio.Future[None] = self._loop.create_future()
        self.pid, self._error_pipe = spawn(launch, tag)
        try:
            self._pidfd = open_pidfd(self.pid)
        except OSError:
            self.kill()
            raise
        self._loop.add_reader(self._pidfd, self._on_exit)

    async def started(self) -> None:
        """Wait until the program is loaded or its process is killed. Raises StartError."""
        if (pipe := self._error_pipe) is None:
            return
        readable = asyncio.Event()
        self._loop.add_reader(pipe, readable.set)
        try:
            await readable.wait()
            failure = read_start_failure(pipe, self._launch)
        finally:
            self._loop.remove_reader(pipe)
            os.close(pipe)
            self._error_pipe = None
        if failure:
            raise StartError(failure)

    @property
    def is_starting(self) -> bool:
        """True from the fork until the program is executed."""
        return self._error_pipe is not None

    async def ended(self) -> ProcessExit:
        """Wait until no process is left, and return how the first one ended."""
        await self._ended
        assert self.exit is not None
        return self.exit

    def signal(self, number: int) -> None:
        """Signal the first process only: the job decides whether to pass the signal on."""
        if self.exit is None:
            signal_all([self.pid], number)

    def kill(self) -> None:
        self.signal(signal.SIGKILL)

    def pause(self, paused: bool) -> int:
        """Stop or continue every process, and return how many there are."""
        done: set[int] = set()
        for _ in range(_PAUSE_ROUNDS):  # A process that is not stopped yet may fork.
            if not (found := set(self._owner.members(self)) - done):
                break
            signal_all(found, signal.SIGSTOP if paused else signal.SIGCONT)
            done |= found
        return len(done)

    def reap(self, pids: Iterable[int]) -> list[int]:
        """Reap the dead orphans among these pids, and return the other pids."""
        alive = []
        for pid in pids:
            reaped = 0
            if pid != self.pid or self.exit is not None:
                with suppress(ChildProcessError):
                    reaped, _, used = os.wait4(pid, os.WNOHANG)
            if reaped:
                self.usage.add_reaped(used)
            else:
                alive.append(pid)
        return alive

    def finish(self) -> None:
        if not self._ended.done():
            self._ended.set_result(None)

    def _on_exit(self) -> None:
        self._loop.remove_reader(self._pidfd)
        os.close(self._pidfd)
        signal_all([-self.pid], signal.SIGKILL)  # The group's id is safe to use until its leader is reaped.
        _, status, used = os.wait4(self.pid, 0)
        self.usage.add_reaped(used)
        code = os.waitstatus_to_exitcode(status)
        self.exit = ProcessExit(abs(code), code < 0, os.WCOREDUMP(status))
        self.exited_at = time.monotonic()
        self._owner.kill_remaining(self)


class ProcessTrees:
    """Starts, measures and cleans up all process trees of one daemon.

    Creating it kills what an earlier process with this `state_dir` left.
    """

    def __init__(self, state_dir: str) -> None:
        self.leftovers_killed = kill_leftovers(state_dir)
        become_subreaper()
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, MAX_DESCRIPTORS)), hard))
        # Jobs inherit this. HTCondor gives them all the stack there is, and Fortran programs count on it.
        _, stack = resource.getrlimit(resource.RLIMIT_STACK)
        resource.setrlimit(resource.RLIMIT_STACK, (stack, stack))
        prepare_signals()
        self._state_dir = state_dir
        self._prefix = tag_prefix(state_dir)
        self._serials = itertools.count(1)
        self._trees: dict[int, ProcessTree] = {}
        self._dying: list[ProcessTree] = []
        self._next_scan_at = 0.0
        self._loadavg = os.open("/proc/loadavg", os.O_RDONLY)

    def start(self, launch: Launch, usage: Usage | None = None) -> ProcessTree:
        """Start a program, whose tree adds to `usage` if that is given. Raises StartError."""
        tag = make_tag(self._prefix, next(self._serials))
        try:
            tree = self._trees[tag] = ProcessTree(self, launch, tag, usage or Usage(time.monotonic()))
        except OSError as error:
            raise StartError(start_failure(launch, StartStage.EXECUTE, error.errno or 0)) from None
        return tree

    def measure(self) -> None:
        """Bring every tree's usage up to date, and kill any process whose tree has ended."""
        found, now_s = pids_by_tag(self._prefix, all_pids()), time.monotonic()
        for tag, pids in found.items():
            if tree := self._trees.get(tag):
                if not tree.is_starting:
                    tree.usage.sample(tree.reap(pids), now_s)
                continue
            signal_all(pids, signal.SIGKILL)
            for pid in pids:
                with suppress(ChildProcessError):
                    os.waitpid(pid, os.WNOHANG)

    def members(self, tree: ProcessTree) -> list[int]:
        candidates = self._pids_since(tree)
        return pids_by_tag(self._prefix, all_pids() if candidates is None else candidates).get(tree.tag, [])

    def kill_remaining(self, tree: ProcessTree) -> None:
        """Kill what a tree's first process has left, and then finish the tree."""
        candidates = self._pids_since(tree)
        if candidates is not None and tree.tag not in pids_by_tag(self._prefix, candidates):
            self._finish(tree)
            return
        if not self._dying:
            self._schedule_scan()
        self._dying.append(tree)

    def close(self) -> None:
        if self._trees:
            kill_leftovers(self._state_dir)
        os.close(self._loadavg)

    def _pids_since(self, tree: ProcessTree) -> range | None:
        """Every pid that the tree can have, if they are few."""
        newest = int(os.pread(self._loadavg, 128, 0).split()[-1])
        if 0 <= newest - tree.pid <= MAX_PROBED_PIDS and time.monotonic() - tree.started_at < MIN_PID_WRAP_S:
            return range(tree.pid, newest + 1)
        return None

    def _schedule_scan(self) -> None:
        asyncio.get_running_loop().call_later(self._next_scan_at - time.monotonic(), self._kill_dying)

    def _kill_dying(self) -> None:
        began_s = time.thread_time()
        found, now_s = pids_by_tag(self._prefix, all_pids()), time.monotonic()
        self._next_scan_at = now_s + (time.thread_time() - began_s) / MAX_SCAN_TIME_SHARE
        dying, self._dying = self._dying, []
        for tree in dying:
            pids = found.get(tree.tag, [])
            signal_all(tree.reap(pids), signal.SIGKILL)
            if pids and now_s - tree.exited_at < KILL_TIMEOUT_S:
                self._dying.append(tree)
            else:
                self._finish(tree)
        if self._dying:
            self._schedule_scan()

    def _finish(self, tree: ProcessTree) -> None:
        del self._trees[tree.tag]
        tree.finish()
