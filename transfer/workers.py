"""Threads, and for another account processes, in which a daemon's work on users' files is done.

A lane is a thread that does one piece of work at a time. For another account it hands the work to a child
process (see `user_process`). Threads are daemonic, so a mount that hangs cannot keep the daemon from
stopping.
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

IDLE_S = 30

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
FindCredentials = Callable[[], Credentials | None]
"""Called in a lane, since looking up an account may block. None: the daemon's own. Raises FileProblem."""

_Order = tuple[Callable[..., Any], TransferBlobs | None, tuple[Any, ...], "asyncio.Future[Any]"]


class WorkerPool:
    """Lanes for one account, started when needed and ended when idle."""

    def __init__(self, max_lanes: int, find_credentials: FindCredentials = lambda: None) -> None:
        self._room = asyncio.Semaphore(max_lanes)
        self._find_credentials = find_credentials
        self._idle: dict[SimpleQueue[_Order | None], asyncio.TimerHandle] = {}
        self._under_way: set[asyncio.Future[Any]] = set()

    async def call(
        self,
        work: Callable[Concatenate[BlobAccess | None, Arguments], Result],
        holding: TransferBlobs | None,
        *arguments: Arguments.args,
        **_: Arguments.kwargs,
    ) -> Result:
        """Do `work(holding, *arguments)`, a module-level function. Raises FileProblem or TooLarge.

        If the caller is cancelled, the work still ends first, so nothing overtakes it.
        """
        await self._room.acquire()
        done: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._under_way.add(done)
        self._free_lane().put((work, holding, arguments, done))
        try:
            return await asyncio.shield(done)
        except asyncio.CancelledError:
            await asyncio.gather(done, return_exceptions=True)
            raise

    def abandon(self) -> None:
        """Stop waiting for work under way, because the daemon is ending."""
        for done in self._under_way:
            done.cancel()

    def _free_lane(self) -> SimpleQueue[_Order | None]:
        if self._idle:
            orders, retirement = self._idle.popitem()
            retirement.cancel()
            return orders
        orders = SimpleQueue()
        threading.Thread(target=self._serve, args=(orders,), name="files", daemon=True).start()
        return orders

    def _serve(self, orders: SimpleQueue[_Order | None]) -> None:
        with UserProcess(self._find_credentials) as user_process:
            while self._serve_next(orders, user_process):
                pass

    def _serve_next(self, orders: SimpleQueue[_Order | None], user_process: UserProcess) -> bool:
        if (order := orders.get()) is None:
            return False
        work, holding, arguments, done = order
        result, failure = None, None
        try:
            result = user_process.do(work, holding, arguments)
        except Exception as error:
            failure = error
        with suppress(RuntimeError):  # The loop has closed.
            done.get_loop().call_soon_threadsafe(self._finish, orders, done, result, failure)
        return True

    def _finish(
        self,
        orders: SimpleQueue[_Order | None],
        done: asyncio.Future[Any],
        result: object,
        error: Exception | None,
    ) -> None:
        self._room.release()
        self._under_way.discard(done)
        self._idle[orders] = done.get_loop().call_later(IDLE_S, self._retire, orders)
        if done.cancelled():
            return
        if error:
            done.set_exception(error)
        else:
            done.set_result(result)

    def _retire(self, orders: SimpleQueue[_Order | None]) -> None:
        del self._idle[orders]
        orders.put(None)
