"""The master's child processes: forking a daemon, reaping, and killing what a dead daemon left."""

import gc
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Container
from contextlib import suppress
from typing import NoReturn

from ..execution.limits.cgroups import remove_made_by
from ..execution.process_tags import all_pids, stat_fields

SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGCHLD)
KILL_ORPHANS_TIMEOUT_S = 5
FOLDER_CHECK_INTERVAL_S = 2

_ALLOCATIONS_BETWEEN_COLLECTIONS = 20_000


def name_process(name: str) -> None:
    with open("/proc/self/comm", "w", encoding="utf-8") as file:
        file.write(f"roost-{name}")


def fork(work: Callable[[], None]) -> int:
    """Run `work` in a child that has its own session and none of this process's signal handling."""
    sys.stdout.flush()
    gc.freeze()  # A collection would touch, and so copy, the pages that all daemons share.
    # Held back until the child has dropped the handlers, or a signal for it would be taken as the master's.
    signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
    try:
        if pid := os.fork():
            return pid
        signal.set_wakeup_fd(-1)
        for number in SIGNALS:
            signal.signal(number, signal.SIG_DFL)
    finally:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)
    os.setsid()
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    gc.enable()
    return run_and_exit(work)


def run_and_exit(work: Callable[[], object]) -> NoReturn:
    """Run `work` and exit: a forked process must never return into its parent's code."""
    status = 1
    try:
        work()
        status = 0
    except SystemExit as ending:
        status = 1 if ending.code else 0
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def reap() -> dict[int, int]:
    """The exit code of each child that has ended, or minus its signal."""
    ended = {}
    with suppress(ChildProcessError):
        while (found := os.waitpid(-1, os.WNOHANG))[0]:
            ended[found[0]] = os.waitstatus_to_exitcode(found[1])
    return ended


def kill_orphans(daemons: Container[int]) -> int:
    """Kill every child that is not one of `daemons`, and its descendants. Returns their number."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return 0
    killed, deadline = set(), time.monotonic() + KILL_ORPHANS_TIMEOUT_S
    # An orphan's children come to this process when it dies, and are found in the next round.
    while time.monotonic() < deadline:
        orphans = [pid for pid in _children() if pid not in daemons]
        if not orphans:
            break
        for pid in orphans:
            with suppress(PermissionError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.001)
        for pid in orphans:
            os.waitpid(pid, os.WNOHANG)
        killed.update(orphans)
    return len(killed)


def exit_when_deleted(pool_dir: str, is_deleted: Callable[[], bool]) -> None:
    """Have this process kill its descendants and exit once the pool's folder is deleted.

    It saves nothing, since a new pool may already be using the same paths. A timer signal serves the master
    and the daemons alike, and needs no thread or event loop.
    """

    def check(*_: object) -> None:
        if is_deleted():
            signal.setitimer(signal.ITIMER_REAL, 0)
            try:
                daemons = [os.getpid(), *_children()]
                kill_orphans(())
                remove_made_by(daemons)
                os.write(2, os.fsencode(f"Stopped, because the pool in {pool_dir} was deleted.\n"))
            finally:
                os._exit(1)

    signal.signal(signal.SIGALRM, check)
    signal.siginterrupt(signal.SIGALRM, False)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
    signal.setitimer(signal.ITIMER_REAL, FOLDER_CHECK_INTERVAL_S, FOLDER_CHECK_INTERVAL_S)


def _children() -> list[int]:
    own = [b"%d" % os.getpid()]
    return [pid for pid in all_pids() if stat_fields(pid)[1:2] == own]
