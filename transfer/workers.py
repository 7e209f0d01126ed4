"""Worker pools, which keep a daemon's work on users' files off its event loop.

A worker is a thread that does one task at a time. For another account it hands the task to a child process
(see `user_process`). Threads are daemonic, so a mount that hangs cannot keep the daemon from stopping.
"""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, Concatenate, ParamSpec, TypeVar

from .blob_store import TransferBlobs
from .pack_format import BlobAccess
from .user_process import Credentials, UserProcess

IDLE_TIMEOUT_S = 30

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
FindCredentials = Callable[[], Credentials | None]
"""Gives the account, or None for the daemon's own. It may block, so a worker calls it. Raises FileProblem."""

_Task = tuple[Callable[..., Any], TransferBlobs | None, tuple[Any, ...], "asyncio.Future[Any]"]


class WorkerPool:
    """Workers for one account, started when needed and ended when idle."""

    def __init__(self, max_workers: int, find_credentials: FindCredentials = lambda: None) -> None:
        self._free_workers = asyncio.Semaphore(max_workers)
        self._find_credentials = find_credentials
        self._idle: dict[SimpleQueue[_Task | None], asyncio.TimerHandle] = {}
        self._in_progress: set[asyncio.Future[Any]] = set()

    async def call(
        self,
        work: Callable[Concatenate[BlobAccess | None, Arguments], Result],
        transfer_blobs: TransferBlobs | None,
        *arguments: Arguments.args,
        **_: Arguments.kwargs,
    ) -> Result:
        """Do `work(transfer_blobs, *arguments)`, a module-level function. Raises FileProblem or NeedsWorker.

        If the caller is cancelled, the work still ends first, so later work cannot run before it.
        """
        await self._free_workers.acquire()
        done: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._in_progress.add(done)
        self._idle_or_new_worker().put((work, transfer_blobs, arguments, done))
        try:
            return await asyncio.shield(done)
        except asyncio.CancelledError:
            await asyncio.gather(done, return_exceptions=True)
            raise

    def abandon(self) -> None:
        """Stop waiting for work under way, because the daemon is ending."""
        for done in self._in_progress:
            done.cancel()

    def _idle_or_new_worker(self) -> SimpleQueue[_Task | None]:
        if self._idle:
            tasks, idle_timer = self._idle.popitem()
            idle_timer.cancel()
            return tasks
        tasks = SimpleQueue()
        threading.Thread(target=self._serve, args=(tasks,), name="files", daemon=True).start()
        return tasks

    def _serve(self, tasks: SimpleQueue[_Task | None]) -> None:
        with UserProcess(self._find_credentials) as user_process:
            while self._serve_next(tasks, user_process):
                pass

    def _serve_next(self, tasks: SimpleQueue[_Task | None], user_process: UserProcess) -> bool:
        if (task := tasks.get()) is None:
            return False
        work, transfer_blobs, arguments, done = task
        result, failure = None, None
        try:
            result = user_process.do(work, transfer_blobs, arguments)
        except Exception as error:
            failure = error
        with suppress(RuntimeError):  # The loop has closed.
            done.get_loop().call_soon_threadsafe(self._finish, tasks, done, result, failure)
        return True

    def _finish(
        self,
        tasks: SimpleQueue[_Task | None],
        done: asyncio.Future[Any],
        result: object,
        error: Exception | None,
    ) -> None:
        self._free_workers.release()
        self._in_progress.discard(done)
        self._idle[tasks] = done.get_loop().call_later(IDLE_TIMEOUT_S, self._stop_worker, tasks)
        if done.cancelled():
            return
        if error:
            done.set_exception(error)
        else:
            done.set_result(result)

    def _stop_worker(self, tasks: SimpleQueue[_Task | None]) -> None:
        del self._idle[tasks]
        tasks.put(None)
