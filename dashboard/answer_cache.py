"""One answer for all viewers, made off the event loop and only when somebody asks.

An answer that was slow to make is kept for longer, so the pool's share of the work stays small at any size.
"""

import asyncio
import json
import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from dataclasses import dataclass
from http import HTTPStatus
from math import inf
from queue import SimpleQueue
from typing import NamedTuple

import msgspec

from roost.base.errors import UserError
from roost.client.pool import Pool, Refused

MIN_TTL_S = 1.0
MAX_TTL_S = 30.0
TTL_PER_SECOND_OF_WORK = 10
MAX_ANSWERS = 200

Query = Callable[[Pool], object]
"""It returns an Answer, or a value to send as JSON."""


class Answer(NamedTuple):
    status: HTTPStatus
    body: bytes
    content_type: str = "application/json"

    @classmethod
    def of(cls, value: object, status: HTTPStatus = HTTPStatus.OK) -> "Answer":
        return cls(status, json.dumps(msgspec.to_builtins(value), separators=(",", ":")).encode())

    @classmethod
    def failure(cls, status: HTTPStatus, problem: str, hint: str = "") -> "Answer":
        return cls.of({"problem": problem, "hint": hint}, status)


@dataclass
class _Entry:
    query: Query
    ttl_s: float
    answer: Future[Answer]
    stale_at: float = inf


class AnswerCache:
    """Caches answers by key. Queries run one at a time, on a daemon thread that never delays exit."""

    def __init__(self, pool: Pool, clock: Callable[[], float] = time.monotonic) -> None:
        self._pool = pool
        self._clock = clock
        self._entries: dict[Hashable, _Entry] = {}
        self._pending = SimpleQueue[_Entry]()
        threading.Thread(target=self._work, daemon=True).start()

    async def get(self, key: Hashable, query: Query, ttl_s: float = MIN_TTL_S) -> Answer:
        now = self._clock()
        self._entries = {key: entry for key, entry in self._entries.items() if entry.stale_at > now}
        if key not in self._entries:
            if len(self._entries) >= MAX_ANSWERS:
                return Answer.failure(HTTPStatus.TOO_MANY_REQUESTS, "Too many pages are open at once.")
            entry = self._entries[key] = _Entry(query, ttl_s, Future())
            # A viewer who leaves must not cancel it for the others.
            entry.answer.set_running_or_notify_cancel()
            self._pending.put(entry)
        return await asyncio.wrap_future(self._entries[key].answer)

    def _work(self) -> None:
        while True:
            entry, began = self._pending.get(), self._clock()
            try:
                answer = self._ask(entry.query)
            except Exception as error:
                entry.stale_at = self._clock() + entry.ttl_s
                entry.answer.set_exception(error)
            else:
                # The time spent waiting for a pool that is away is not work.
                took_s = self._clock() - began if answer.status is HTTPStatus.OK else 0
                scaled_ttl_s = min(took_s * TTL_PER_SECOND_OF_WORK, MAX_TTL_S)
                entry.stale_at = self._clock() + max(entry.ttl_s, scaled_ttl_s)
                entry.answer.set_result(answer)

    def _ask(self, query: Query) -> Answer:
        try:
            value = query(self._pool)
            return value if isinstance(value, Answer) else Answer.of(value)
        except UserError as error:
            status = HTTPStatus.NOT_FOUND if isinstance(error, Refused) else HTTPStatus.SERVICE_UNAVAILABLE
            return Answer.failure(status, error.problem, error.hint)
        except OSError as error:
            return Answer.failure(HTTPStatus.SERVICE_UNAVAILABLE, f"The pool cannot be reached: {error}")
