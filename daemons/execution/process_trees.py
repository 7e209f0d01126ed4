"""Jobs' process trees. A tree ends when its first process does, and then none of it is left.

The daemon is a child subreaper, so what a job detaches returns to it, and is known by its tag. A short job's
processes are among the few pids given out since it began. For the others, one listing of /proc serves all
trees that are waiting, and takes a bounded share of the time.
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
from .process_tags import all_pids, daemon_mark, make_tag, signal_all, sweep, tagged
from .spawning import Launch, StartStage, prepare_signals, read_report, spawn, start_failure
from .usage import Usage

MAX_DESCRIPTORS = 65536
YOUNG_S = 2.0
"""Pids do not come full circle in less time than this."""
FEW_PIDS = 256
LISTING_SHARE = 0.05
UNKILLABLE_S = 30.0
"""After this long a process that SIGKILL has not ended is given up on."""
_PAUSE_ROUNDS = 5


class StartError(Exception):
    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.reason)
        self.failure = failure


class ProcessTree:
    """One program and all that it starts."""

    def __init__(self, supervisor: "ProcessTrees", launch: Launch, tag: int, usage: Usage) -> None:
        self.tag = tag
        self.usage = usage
        self.born_at = time.monotonic()
        self.exited_at = 0.0
        self.exit: ProcessExit | None = None
        """Of the first process, once it is reaped and its pid may be another's."""
        self._supervisor = supervisor
        self._launch = launch
        self._loop = asyncio.get_running_loop()
        self._ended: asyncio.Future[None] = self._loop.create_future()
        self.pid, self._report = spawn(launch, tag)
        try:
            self._pidfd = open_pidfd(self.pid)
        except OSError:
            self.kill()
            raise
        self._loop.add_reader(self._pidfd, self._on_exit)

    async def started(self) -> None:
        """Wait until the program is loaded or its process is killed. Raises StartError."""
        if (report := self._report) is None:
            return
        readable = asyncio.Event()
        self._loop.add_reader(report, readable.set)
        try:
            await readable.wait()
            failure = read_report(report, self._launch)
        finally:
            self._loop.remove_reader(report)
            os.close(report)
            self._report = None
        if failure:
            raise StartError(failure)

    @property
    def is_loading(self) -> bool:
        return self._report is not None

    async def ended(self) -> ProcessExit:
        """Wait until no process is left, and say how the first one ended."""
        await self._ended
        assert self.exit is not None
        return self.exit

    def signal(self, number: int) -> None:
        """Signal the first process only: passing a warning on is the job's business."""
        if self.exit is None:
            signal_all([self.pid], number)

    def kill(self) -> None:
        self.signal(signal.SIGKILL)

    def pause(self, paused: bool) -> int:
        """Stop or continue every process, and say how many there are."""
        done: set[int] = set()
        for _ in range(_PAUSE_ROUNDS):  # One that is not stopped yet may fork.
            if not (found := set(self._supervisor.members(self)) - done):
                break
            signal_all(found, signal.SIGSTOP if paused else signal.SIGCONT)
            done |= found
        return len(done)

    def reap(self, pids: Iterable[int]) -> list[int]:
        """Bury the orphans among these that have died, and return the rest."""
        living = []
        for pid in pids:
            reaped = 0
            if pid != self.pid or self.exit is not None:
                with suppress(ChildProcessError):
                    reaped, _, used = os.wait4(pid, os.WNOHANG)
            if reaped:
                self.usage.add_reaped(used)
            else:
                living.append(pid)
        return living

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
        self._supervisor.clear(self)


class ProcessTrees:
    """All of one daemon's trees. Making one kills what an earlier process with this `state_dir` left."""

    def __init__(self, state_dir: str) -> None:
        self.swept = sweep(state_dir)
        become_subreaper()
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, MAX_DESCRIPTORS)), hard))
        # Jobs inherit this. HTCondor gives them all the stack there is, and Fortran programs count on it.
        _, stack = resource.getrlimit(resource.RLIMIT_STACK)
        resource.setrlimit(resource.RLIMIT_STACK, (stack, stack))
        prepare_signals()
        self._state_dir = state_dir
        self._mark = daemon_mark(state_dir)
        self._serials = itertools.count(1)
        self._trees: dict[int, ProcessTree] = {}
        self._dying: list[ProcessTree] = []
        self._next_listing_at = 0.0
        self._loadavg = os.open("/proc/loadavg", os.O_RDONLY)

    def start(self, launch: Launch, usage: Usage | None = None) -> ProcessTree:
        """Raises StartError. The tree adds to `usage`, if that is given."""
        tag = make_tag(self._mark, next(self._serials))
        try:
            tree = self._trees[tag] = ProcessTree(self, launch, tag, usage or Usage(time.monotonic()))
        except OSError as error:
            raise StartError(start_failure(launch, StartStage.EXECUTE, error.errno or 0)) from None
        return tree

    def measure(self) -> None:
        """Bring every tree's usage up to date, and kill any process whose tree is over."""
        found, now_s = tagged(self._mark, all_pids()), time.monotonic()
        for tag, pids in found.items():
            if tree := self._trees.get(tag):
                if not tree.is_loading:
                    tree.usage.sample(tree.reap(pids), now_s)
                continue
            signal_all(pids, signal.SIGKILL)
            for pid in pids:
                with suppress(ChildProcessError):
                    os.waitpid(pid, os.WNOHANG)

    def members(self, tree: ProcessTree) -> list[int]:
        candidates = self._pids_since(tree)
        return tagged(self._mark, all_pids() if candidates is None else candidates).get(tree.tag, [])

    def clear(self, tree: ProcessTree) -> None:
        """Kill what a tree's first process has left, and then finish the tree."""
        candidates = self._pids_since(tree)
        if candidates is not None and tree.tag not in tagged(self._mark, candidates):
            self._finish(tree)
            return
        if not self._dying:
            self._plan_listing()
        self._dying.append(tree)

    def close(self) -> None:
        if self._trees:
            sweep(self._state_dir)
        os.close(self._loadavg)

    def _pids_since(self, tree: ProcessTree) -> range | None:
        """Every pid that the tree can have, if they are few."""
        newest = int(os.pread(self._loadavg, 128, 0).split()[-1])
        if 0 <= newest - tree.pid <= FEW_PIDS and time.monotonic() - tree.born_at < YOUNG_S:
            return range(tree.pid, newest + 1)
        return None

    def _plan_listing(self) -> None:
        asyncio.get_running_loop().call_later(self._next_listing_at - time.monotonic(), self._clear_dying)

    def _clear_dying(self) -> None:
        began_s = time.thread_time()
        found, now_s = tagged(self._mark, all_pids()), time.monotonic()
        self._next_listing_at = now_s + (time.thread_time() - began_s) / LISTING_SHARE
        dying, self._dying = self._dying, []
        for tree in dying:
            pids = found.get(tree.tag, [])
            signal_all(tree.reap(pids), signal.SIGKILL)
            if pids and now_s - tree.exited_at < UNKILLABLE_S:
                self._dying.append(tree)
            else:
                self._finish(tree)
        if self._dying:
            self._plan_listing()

    def _finish(self, tree: ProcessTree) -> None:
        del self._trees[tree.tag]
        tree.finish()
