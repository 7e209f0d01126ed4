"""The API for a user on another machine, whose every call goes through a shared pool's broker."""

import sys

from shared_pools import shared_pool

PROGRAM = """
import asyncio, sys, threading
from roost.client import AsyncClient, Refused

async def main():
    async with AsyncClient() as pool:
        echo = {"executable": "/bin/echo", "arguments": "hi", "output": "out"}
        cluster = await pool.submit(echo, spool=True)
        print(*(job.state for job in await pool.wait(cluster, timeout=20)))
        await pool.retrieve(cluster)
        try:
            await pool.remove(sys.argv[1])
        except Refused as error:
            print(error)
        try:
            await asyncio.wait_for(pool.wait(sys.argv[1], allow_holds=True), 0.2)
        except TimeoutError:
            print("cancelled")

asyncio.run(main())
for thread in threading.enumerate():
    if thread.name in ("roost-wait", "roost-bus"):
        thread.join()
"""


def test_a_remote_user_submits_waits_and_cancels():
    with shared_pool() as shared:
        shared.add_node("alder")
        theirs = shared.alice.submit("true", "hold = true")
        said = shared.guest.out(sys.executable, "-c", PROGRAM, theirs)
        assert said.splitlines() == ["completed: exit code 0", "Job 1.0 is not yours.", "cancelled"]
        assert shared.guest.read("out") == "hi\n"
