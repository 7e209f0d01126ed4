"""What the asyncio API adds to the blocking one: a loop that stays free, and cancelling."""

import asyncio
import inspect
import math
import os
import signal
import threading
from pathlib import Path

import pytest

from roost.client import AsyncClient, AsyncTemporaryPool, Client, Code, TemporaryPool, WaitTimeout
from roost.client.admin.personal_pool import PersonalPool

HELD = {"executable": "/bin/true", "hold": True}


@pytest.fixture(scope="module")
def running_pool():
    with TemporaryPool() as pool:
        yield pool


@pytest.fixture
async def pool(running_pool, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with AsyncClient(running_pool.dir) as client:
        yield client


def waiting_threads():
    return [thread for thread in threading.enumerate() if thread.name == "roost-wait"]


def test_both_clients_take_the_same_calls():
    for name, method in inspect.getmembers(Client, inspect.isfunction):
        if not name.startswith("_") and name != "borrow":
            twin = inspect.signature(getattr(AsyncClient, name))
            assert twin.parameters == inspect.signature(method).parameters, name
    assert inspect.signature(AsyncTemporaryPool) == inspect.signature(TemporaryPool)


async def test_an_infinite_timeout_is_no_timeout(pool):
    async with pool.events(timeout=math.inf) as events:
        cluster = await pool.submit({"executable": "/bin/sleep", "arguments": "0.2"})
        assert (await anext(events)).code is Code.SUBMIT
    assert [job.exit_code for job in await pool.wait(cluster, timeout=math.inf)] == [0]


async def test_many_waits_leave_room_for_other_calls(pool):
    cluster = await pool.submit(HELD, count=50)
    waits = asyncio.gather(*(pool.wait(job, allow_holds=True, timeout=30) for job in cluster))
    await pool.release(cluster)
    assert [(job.id, job.succeeded) for (job,) in await waits] == [(job, True) for job in cluster]


async def test_a_frozen_schedd_does_not_hold_up_the_loop(pool, running_pool):
    (schedd,) = (
        process for process in PersonalPool(running_pool.dir).processes() if process.name == "schedd"
    )
    os.kill(schedd.pid, signal.SIGSTOP)
    try:
        for call in (pool.query(), pool.wait(), pool.events().__aenter__()):
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(call, 0.05)
    finally:
        os.kill(schedd.pid, signal.SIGCONT)
    assert await pool.query(9999) == []


async def test_a_cancelled_wait_ends_its_thread(pool):
    cluster = await pool.submit(HELD)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(pool.wait(cluster, allow_holds=True), 0.1)
    for thread in waiting_threads():
        thread.join(10)
    assert not waiting_threads()
    with pytest.raises(WaitTimeout, match="held"):
        await pool.wait(cluster, allow_holds=True, timeout=0)
    await pool.remove(cluster)


async def test_a_cancelled_read_loses_no_event(pool):
    cluster = await pool.submit(HELD)
    async with pool.events(cluster) as events:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(events), 0.05)
        await pool.remove(cluster)
        assert [(await anext(events)).code] == [Code.JOB_ABORTED]
    assert [event async for event in events] == []


async def test_a_pool_whose_start_is_cancelled_leaves_nothing():
    pool = AsyncTemporaryPool()
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(pool.__aenter__(), 0.05)
    assert not Path(pool.blocking.dir).parent.exists()
