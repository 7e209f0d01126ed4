import asyncio
import threading

import pytest

from roost.base.errors import UserError
from roost.dashboard.answer_cache import MAX_ANSWERS, MAX_TTL_S, MIN_TTL_S, AnswerCache


class World:
    """A clock, and a question that takes some of its time."""

    def __init__(self, takes_s=0.0, error=None):
        self.now, self.asked, self.takes_s, self.error = 0.0, 0, takes_s, error
        self.answers = AnswerCache(None, lambda: self.now)

    def query(self, _):
        self.now += self.takes_s
        self.asked += 1
        if self.error:
            raise self.error
        return self.asked

    async def read(self):
        return await self.answers.get("key", self.query)


@pytest.mark.parametrize(
    ("takes_s", "error", "kept_s"),
    [(0, None, MIN_TTL_S), (0.5, None, 5), (60, None, MAX_TTL_S), (20, UserError("Away."), MIN_TTL_S)],
)
async def test_viewers_share_an_answer_for_longer_the_more_it_cost(takes_s, error, kept_s):
    world = World(takes_s, error)
    await asyncio.gather(*(world.read() for _ in range(20)))
    world.now += kept_s - 0.1
    await world.read()
    assert world.asked == 1
    world.now += 0.2
    await world.read()
    assert world.asked == 2


async def test_a_viewer_who_leaves_does_not_spoil_the_answer():
    answers, go = AnswerCache(None), threading.Event()
    leaving, staying = (asyncio.create_task(answers.get("key", lambda _: go.wait())) for _ in range(2))
    await asyncio.sleep(0)
    leaving.cancel()
    await asyncio.wait([leaving])
    go.set()
    assert (await staying).body == b"true"


async def test_a_fault_in_one_answer_does_not_stop_the_next():
    world = World(error=ZeroDivisionError())
    with pytest.raises(ZeroDivisionError):
        await world.read()
    assert (await world.answers.get("other", lambda _: 1)).body == b"1"


async def test_too_many_different_queries_are_refused():
    answers = World().answers
    statuses = [(await answers.get(key, lambda _: 1)).status for key in range(MAX_ANSWERS + 1)]
    assert statuses == [200] * MAX_ANSWERS + [429]
