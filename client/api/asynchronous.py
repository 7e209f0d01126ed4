"""The API for asyncio. Each call runs the blocking client's method in a thread, so the loop is never held up.

Cancelling a call returns at once. A wait then ends and gives up its connection. Any other call that has
begun finishes in the background, so a cancelled submission is queued whole or not at all.
"""

import asyncio
import threading
from collections.abc import Callable, Collection, Coroutine, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from roost.jobs.events import JobEvent
from roost.jobs.status import Status

from .blocking import MAX_CALLS_AT_ONCE, Client
from .descriptions import AnyPath, Settings
from .results import Job, Jobs, Where, select
from .temporary import TemporaryPool
from .waiting import EventStream, Wait

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def _awaitable(
    method: Callable[Concatenate[Client, Arguments], Result],
) -> Callable[Concatenate["AsyncClient", Arguments], Coroutine[Any, Any, Result]]:
    @wraps(method)
    async def call(self: "AsyncClient", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return await asyncio.wrap_future(self._threads.submit(method, self.blocking, *args, **kwargs))

    return call


def _on_own_thread(work: Callable[[], Result]) -> asyncio.Future[Result]:
    """Run `work` on a new thread. It may take days, and so would tie up an executor."""
    future: Future[Result] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name="roost-wait", daemon=True).start()
    return asyncio.wrap_future(future)


class AsyncClient:
    """`Client`, with each method a coroutine. Tasks may share one. It closes a `Client` that it is given."""

    def __init__(self, pool: AnyPath | Client | None = None, *, schedd: str | None = None) -> None:
        self.blocking = pool if isinstance(pool, Client) else Client(pool, schedd=schedd)
        # Not the loop's own executor, which a slow pool would take from the rest of the program.
        self._threads = ThreadPoolExecutor(MAX_CALLS_AT_ONCE, "roost-call")

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Close the connections, and stop the pool if it is a temporary one."""
        await _on_own_thread(self.blocking.close)

    submit = _awaitable(Client.submit)
    submit_dag = _awaitable(Client.submit_dag)
    rerun = _awaitable(Client.rerun)
    query = _awaitable(Client.query)
    history = _awaitable(Client.history)
    slots = _awaitable(Client.slots)
    why = _awaitable(Client.why)
    report = _awaitable(Client.report)
    act = _awaitable(Client.act)
    remove = _awaitable(Client.remove)
    hold = _awaitable(Client.hold)
    release = _awaitable(Client.release)
    edit = _awaitable(Client.edit)
    retrieve = _awaitable(Client.retrieve)
    now = _awaitable(Client.now)
    set_clock = _awaitable(Client.set_clock)
    advance_clock = _awaitable(Client.advance_clock)
    add_node = _awaitable(Client.add_node)
    stop_node = _awaitable(Client.stop_node)
    kill_node = _awaitable(Client.kill_node)
    start_node = _awaitable(Client.start_node)
    restart = _awaitable(Client.restart)
    grow = _awaitable(Client.grow)
    sources = _awaitable(Client.sources)
    stop_growing = _awaitable(Client.stop_growing)

    async def wait(
        self,
        jobs: Jobs | None = None,
        *,
        until: Status | Collection[Status] = (),
        timeout: float | None = None,  # noqa: ASYNC109  Unlike asyncio.timeout, it says why the jobs wait.
        allow_holds: bool = False,
        attributes: Iterable[str] | None = None,
    ) -> list[Job]:
        """As `Client.wait`."""
        wait = Wait(self.blocking.borrow, jobs, until, timeout, allow_holds, attributes)
        try:
            return await _on_own_thread(wait.run)
        finally:
            wait.cancel()

    def events(
        self, jobs: Jobs | None = None, *, where: Where | None = None, timeout: float | None = None
    ) -> "AsyncEventStream":
        """As `Client.events`: `async with pool.events() as events: async for event in events: ...`."""
        return AsyncEventStream(EventStream(self.blocking.borrow, select(jobs, where), timeout))


class AsyncEventStream:
    """The job events from the start of its `async with` block. A cancelled read loses none."""

    def __init__(self, stream: EventStream) -> None:
        self._stream = stream
        self._work: asyncio.Future[Any] | None = None
        self._is_open = False

    async def __aenter__(self) -> Self:
        try:
            await self._resume(self._stream.open)
        except BaseException:
            await self.__aexit__()
            raise
        self._is_open = True
        return self

    async def __aexit__(self, *_: object) -> None:
        self._stream.cancel()
        if self._work:
            self._work.cancel()
        await _on_own_thread(self._stream.close)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> JobEvent:
        if not self._is_open:
            raise RuntimeError("Events are read inside `async with pool.events() as events:`.")
        while not self._stream.unread:
            if not await self._resume(self._stream.fill):
                raise StopAsyncIteration
        return self._stream.unread.popleft()

    async def _resume(self, work: Callable[[], Result]) -> Result:
        """Wait for the work that a cancelled call left under way, or else start it."""
        future: asyncio.Future[Result] = self._work or _on_own_thread(work)
        self._work = future
        await asyncio.wait([future])
        self._work = None
        return future.result()


class AsyncTemporaryPool(AsyncClient):
    """`TemporaryPool`, for `async with`."""

    blocking: TemporaryPool

    def __init__(
        self,
        nodes: Mapping[str, Settings] | None = None,
        settings: Settings = "",
        *,
        config: AnyPath | None = None,
        like: AnyPath | None = None,
    ) -> None:
        super().__init__(TemporaryPool(nodes, settings, config=config, like=like))

    async def __aenter__(self) -> Self:
        try:
            await _on_own_thread(self.blocking.start)
        except BaseException:
            await self.close()
            raise
        return self
