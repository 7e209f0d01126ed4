"""Jobs' process trees. A tree ends when its first process does, and the rest of it is then killed.

The daemon is a child subreaper, so a process that a job detaches becomes the daemon's child, and is known by
its tag. A short job's processes are among the few pids given out since it began, so only those are probed.
For other jobs, one scan of /proc serves all trees that are ending, and takes a bounded share of the time.

A tree with limits is also checked against them for as long as it runs, and is killed if it breaches one.
"""

import asyncio
import itertools
import os
import resource
import signal
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from roost.protocol.messages.claims import ProcessExit
from roost.protocol.messages.common import Failure

from ..common.pidfds import open_pidfd
from ..common.subreaper import become_subreaper
from .limits.failures import MACHINE_OUT_OF_MEMORY, failure_of
from .limits.interface import Breach, JobGroup, Limiter, Limits, Share
from .process_tags import (
    all_pids,
    kill_leftovers,
    make_tag,
    pids_by_ancestry,
    pids_by_tag,
    real_uid,
    signal_all,
    tag_prefix,
)
from .spawner import Spawner
from .spawning import Launch, StartStage, prepare_signals
from .start_failures import read_start_failure, start_failure
from .usage import Usage

MAX_DESCRIPTORS = 65536
MIN_PID_WRAP_S = 2.0
"""The kernel's pids do not wrap around in less time than this."""
MAX_PROBED_PIDS = 256
MAX_SCAN_TIME_SHARE = 0.05
MIN_SCAN_INTERVAL_S = 0.002
KILL_TIMEOUT_S = 30.0
"""After this long a process that SIGKILL has not ended is given up on."""
MAX_CHECK_TIME_SHARE = 0.1
REMOVAL_RETRY_S = 0.05


class StartError(Exception):
    """A job's program could not be started. `failure` gives the hold reason."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.reason)
        self.failure = failure


class ProcessTree:
    """One program and all that it starts."""

    def __init__(
        self, owner: "ProcessTrees", launch: Launch, tag: int, usage: Usage, group: JobGroup
    ) -> None:
        self.tag = tag
        self.group = group
        self.account = launch.account
        self.inner_trees: list[ProcessTree] = []
        """Trees that count as part of this one, and are killed with it."""
        self.breach: Breach | None = None
        self.usage = usage
        self.started_at = time.monotonic()
        self.exited_at = 0.0
        self.exit: ProcessExit | None = None
        """How the first process ended. Once this is set, `pid` may have been reused."""
        self._owner = owner
        self._last_tagged: list[int] = []
        self._launch = launch
        self._loop = asyncio.get_running_loop()
        self._ended: asyncio.Future[None] = self._loop.create_future()
        usage.begin_tree()
        launch.limit_entry = group.entry or launch.limit_entry
        self.pid, self._error_pipe = owner.spawner.spawn(launch, tag)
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
        for inner in list(self.inner_trees):
            await inner.ended()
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
        return 0 if self._ended.done() else self.group.freeze(paused, lambda: self._owner.members(self))

    def check_limits(self, tagged: list[int], now_s: float) -> None:
        """Measure the tree, and kill it if it has breached a limit."""
        self._last_tagged = tagged
        self.group.measure(self.usage, tagged, now_s)
        self.breach = self.breach or self.group.breach(self.usage, self.exit)
        if self.breach is Breach.MEMORY and self.group.limits and self.group.limits.memory_mib:
            self.usage.resident_kib = max(self.usage.resident_kib, self.group.limits.memory_mib * 1024)
        if self.breach:
            self.group.kill(tagged)

    @property
    def last_seen_pids(self) -> list[int]:
        return [] if self.exit else self.group.members(self._last_tagged)

    @property
    def failure(self) -> Failure | None:
        """The hold for a job that has gone over a limit."""
        return failure_of(self.breach, self.group.limits, self.usage.resident_kib)

    @property
    def eviction_reason(self) -> str:
        """Why the job must run again, if it was killed through no fault of its own."""
        return MACHINE_OUT_OF_MEMORY if self.breach is Breach.MACHINE_MEMORY else ""

    def reap(self, pids: Iterable[int]) -> list[int]:
        """Reap the dead orphans among these pids, and return the other pids."""
        alive = []
        for pid in pids:
            reaped = 0
            if pid != self.pid or self.exit is not None:
                with suppress(ChildProcessError):
                    reaped, _, used = os.wait4(pid, os.WNOHANG)
            if reaped:
                self._count_reaped(used)
            else:
                alive.append(pid)
        return alive

    def finish(self) -> None:
        if not self._ended.done():
            self._ended.set_result(None)

    def _count_reaped(self, used: resource.struct_rusage) -> None:
        (self.usage.note_size if self.group.knows_members else self.usage.add_reaped)(used)

    def _on_exit(self) -> None:
        self._loop.remove_reader(self._pidfd)
        os.close(self._pidfd)
        signal_all([-self.pid], signal.SIGKILL)  # The group's id is safe to use until its leader is reaped.
        _, status, used = os.wait4(self.pid, 0)
        self._count_reaped(used)
        code = os.waitstatus_to_exitcode(status)
        self.exit = ProcessExit(abs(code), code < 0, os.WCOREDUMP(status))
        self.exited_at = time.monotonic()
        if self.group.limits:
            self.check_limits([], self.exited_at)
        for inner in self.inner_trees:
            inner.kill()
        self._owner.kill_remaining(self)


class ProcessTrees:
    """Starts, measures and cleans up all process trees of one daemon.

    Creating it kills what an earlier process with this `state_dir` left.
    """

    def __init__(self, state_dir: str, open_limiter: Callable[[], Limiter] = Limiter) -> None:
        self.leftovers_killed = kill_leftovers(state_dir)
        self.limiter = open_limiter()
        self.spawner = Spawner()
        self._share_limiters: dict[str, Limiter] = {}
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
        self._next_check: asyncio.TimerHandle | None = None
        self._loadavg = os.open("/proc/loadavg", os.O_RDONLY)

    def new_tag(self) -> int:
        return make_tag(self._prefix, next(self._serials))

    def start(
        self,
        launch: Launch,
        usage: Usage | None = None,
        limits: Limits | None = None,
        share: Share | None = None,
        tag: int | None = None,
    ) -> ProcessTree:
        """Start a program, whose tree adds to `usage` if that is given. Raises StartError."""
        tag, group = tag or self.new_tag(), JobGroup()
        try:
            if limits:
                group = self._limiter_for(share).apply(limits, f"job_{tag % 2**32}")
                self._schedule_check(0.0)
            tree = self._trees[tag] = ProcessTree(self, launch, tag, usage or Usage(time.monotonic()), group)
        except OSError as error:
            self._remove(group)
            raise StartError(start_failure(launch, StartStage.EXECUTE, error.errno or 0)) from None
        return tree

    def start_within(self, outer: ProcessTree, launch: Launch) -> ProcessTree:
        """Start a program under a running tree's limits. It can end alone. Raises StartError."""
        launch.limit_entry = outer.group.entry
        inner = self.start(launch)
        outer.inner_trees = [*(each for each in outer.inner_trees if each.tag in self._trees), inner]
        return inner

    def measure(self) -> bool:
        """Update every tree's usage. Kill any process whose tree has ended, and return true if so."""
        found, now_s = self._scan(self._trees.values()), time.monotonic()
        for tag, tree in self._trees.items():  # An outer tree comes before its inner ones.
            pids = found.pop(tag, [])
            inner_pids = [
                pid
                for inner in tree.inner_trees
                if not inner.is_starting
                for pid in inner.reap(found.pop(inner.tag, []))
            ]
            if not tree.is_starting and tree.exit is None:
                tree.check_limits(tree.reap(pids) + inner_pids, now_s)
        for pids in found.values():
            signal_all(pids, signal.SIGKILL)
            for pid in pids:
                with suppress(ChildProcessError):
                    os.waitpid(pid, os.WNOHANG)
        return bool(found)

    def members(self, tree: ProcessTree) -> list[int]:
        """Those of inner trees too. A young tree's threads may be among them."""
        candidates = self._pids_since(tree)
        found = pids_by_tag(self._prefix, all_pids() if candidates is None else candidates)
        return [pid for each in (tree, *tree.inner_trees) for pid in found.get(each.tag, [])]

    def own_members(self, tree: ProcessTree) -> list[int]:
        """The tree's processes, without threads and without inner trees.

        Any process can copy a tag, and a session trusts what it finds here, so other accounts' are left out.
        """
        pids, account = pids_by_tag(self._prefix, all_pids()).get(tree.tag, []), tree.account
        return [pid for pid in pids if account is None or real_uid(pid) == account.uid]

    def kill_remaining(self, tree: ProcessTree) -> None:
        """Kill what a tree's first process has left, and then finish the tree."""
        if tree.group.knows_members:
            is_empty = not tree.group.members([])
        else:
            candidates = self._pids_since(tree)
            is_empty = candidates is not None and tree.tag not in pids_by_tag(self._prefix, candidates)
        if is_empty:
            self._finish(tree)
            return
        if not self._dying:
            self._schedule_scan()
        self._dying.append(tree)

    def close(self) -> None:
        if self._next_check:
            self._next_check.cancel()
        for tree in self._trees.values():
            tree.kill()  # A process that the spawner has just forked has no tag yet.
        if self._trees or self.limiter.means:
            kill_leftovers(self._state_dir)
        self.spawner.close()
        os.close(self._loadavg)

    def _limiter_for(self, share: Share | None) -> Limiter:
        if share is None:
            return self.limiter
        if share.name not in self._share_limiters:
            self._share_limiters[share.name] = self.limiter.subdivide(share.total, share.name)
        return self._share_limiters[share.name]

    def _pids_since(self, tree: ProcessTree) -> range | None:
        """Every pid that the tree can have, if they are few."""
        newest = int(os.pread(self._loadavg, 128, 0).split()[-1])
        if 0 <= newest - tree.pid <= MAX_PROBED_PIDS and time.monotonic() - tree.started_at < MIN_PID_WRAP_S:
            return range(tree.pid, newest + 1)
        return None

    def _scan(self, trees: Iterable[ProcessTree]) -> dict[int, list[int]]:
        """The processes by tag, unless cgroups already know those of all these trees."""
        if not self.limiter.means:
            return pids_by_tag(self._prefix, all_pids())
        if self.limiter.knows_members and all(tree.group.knows_members for tree in trees):
            return {}
        return pids_by_ancestry(self._prefix)

    def _schedule_check(self, min_wait_s: float) -> None:
        if self._next_check is None:
            wait_s = max(self.limiter.check_interval_s, min_wait_s)
            self._next_check = asyncio.get_running_loop().call_later(wait_s, self._check)

    def _check(self) -> None:
        """It runs once more after the last tree has ended, for the orphans that this has left."""
        self._next_check, began_s = None, time.thread_time()
        self._reap_orphans()
        if self.measure() or any(tree.group.limits for tree in self._trees.values()):
            self._schedule_check((time.thread_time() - began_s) / MAX_CHECK_TIME_SHARE)

    def _reap_orphans(self) -> None:
        """A zombie is no longer listed in its cgroup, but still holds a pid and counts against the limit."""
        self.spawner.reap()
        first_pids = {tree.pid for tree in self._trees.values() if tree.exit is None}
        with suppress(ChildProcessError, ProcessLookupError):
            while dead := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                if dead.si_pid in first_pids or os.getsid(dead.si_pid) == os.getsid(0):
                    return  # Whoever started this child is about to reap it.
                if tree := self._trees.get(next(iter(pids_by_tag(self._prefix, [dead.si_pid])), 0)):
                    tree.reap([dead.si_pid])
                else:
                    os.waitpid(dead.si_pid, 0)

    def _schedule_scan(self) -> None:
        asyncio.get_running_loop().call_later(self._next_scan_at - time.monotonic(), self._kill_dying)

    def _kill_dying(self) -> None:
        began_s = time.thread_time()
        found, now_s = self._scan(self._dying), time.monotonic()
        wait_s = max((time.thread_time() - began_s) / MAX_SCAN_TIME_SHARE, MIN_SCAN_INTERVAL_S)
        self._next_scan_at = now_s + wait_s
        dying, self._dying = self._dying, []
        for tree in dying:
            pids = tree.group.members(found.get(tree.tag, []))
            tree.group.kill(tree.reap(pids))
            if pids and now_s - tree.exited_at < KILL_TIMEOUT_S:
                self._dying.append(tree)
            else:
                tree.group.measure(tree.usage, [], now_s)
                self._finish(tree)
        if self._dying:
            self._schedule_scan()

    def _finish(self, tree: ProcessTree) -> None:
        del self._trees[tree.tag]
        self._remove(tree.group)
        tree.finish()

    def _remove(self, group: JobGroup) -> None:
        if not group.remove():
            asyncio.get_running_loop().call_later(REMOVAL_RETRY_S, self._remove, group)
