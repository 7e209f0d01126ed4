"""Many nodes in one process: each is the real startd core on its own broker connection.

Only the machine is left out. A job starts at once and waits, and it and its node report measurements that
always differ from the last, as busy ones do.

    python node_host.py FIRST LAST < SETTINGS
"""

import asyncio
import gc
import logging
import random
import sys
import time
from collections.abc import Iterable
from signal import SIGKILL

import uvloop

from roost.config import Config
from roost.config.settings import startd
from roost.daemons.startd.core import Startd
from roost.daemons.startd.effects import Execute, MachineMeasured, RunKey, RunReported, Stop
from roost.daemons.startd.node.advertiser import PACES_PER_UPDATE
from roost.protocol.addresses import Role, address
from roost.protocol.core import NEVER, Action, Dial, Event, Hangup, Lost, Now, Received, Send
from roost.protocol.messages.claims import Ending, ProcessExit, RunEnded, RunStarted, RunUpdate
from roost.protocol.messages.common import WireAd
from roost.protocol.messages.matchmaking import ClockIs
from roost.protocol.messages.requests import Drain
from roost.protocol.transport.bus import Alarm, Bus, steady_time

STARTS_PER_S = 100


class HostedNode:
    """The shell of one node."""

    def __init__(self, host: str, settings: str) -> None:
        config = Config.from_text(f"{settings}\nFULL_HOSTNAME = {host}", "STARTD")
        self._core = Startd(config)
        accepts = {**Startd.accepts, Role.COLLECTOR: Drain | ClockIs}
        self._bus = Bus(config, address(Role.NODE, host), accepts, self._deliver, lambda _: None)
        self._polling_s = config[startd.POLLING_INTERVAL]
        self._alarm = Alarm(self._step)
        self._events: list[Event] = []
        self._runs: set[RunKey] = set()

    async def run(self) -> None:
        self._step()
        await asyncio.gather(self._bus.run(), self._measure())

    async def _measure(self) -> None:
        """Measure just often enough that the core always has news when it may send some."""
        await asyncio.sleep(random.uniform(0, self._polling_s))
        while True:
            interval_s = max(self._polling_s, PACES_PER_UPDATE * self._core.node.advertiser.pace_s / 2)
            await asyncio.sleep(random.uniform(0.5, 1) * interval_s)
            load = round(len(self._runs) + random.random(), 2)
            self._deliver(RunReported(key.schedd, RunUpdate(key.run, _usage())) for key in self._runs)
            self._deliver([MachineMeasured(load, int(steady_time()), int(steady_time()))])

    def _deliver(self, events: Iterable[Event]) -> None:
        for event in events:
            if not (isinstance(event, Received) and isinstance(event.message, ClockIs)):
                self._events.append(event)
                self._alarm.ring_by(-NEVER)
            if isinstance(event, Lost):
                self._step()

    def _step(self) -> None:
        events, self._events = self._events, []
        for action in self._core.step(events, Now(time.time(), steady_time())):
            self._perform(action)
        self._alarm.ring_by(self._core.wake_at)

    def _perform(self, action: Action) -> None:
        match action:
            case Send() | Dial() | Hangup():
                self._bus.perform(action)
            case Execute(key):
                self._runs.add(key)
                reports = RunStarted(key.run, time.time()), RunUpdate(key.run, _usage())
                self._deliver(RunReported(key.schedd, report) for report in reports)
            case Stop(key, signal) if key in self._runs:
                self._runs.remove(key)
                killed = ProcessExit(signal or SIGKILL, by_signal=True)
                self._deliver(
                    [RunReported(key.schedd, RunEnded(key.run, Ending.EVICTED, time.time(), exit=killed))]
                )


def _usage() -> WireAd:
    return {
        "RemoteUserCpu": round(time.process_time(), 2),
        "CpusUsage": round(random.uniform(0.9, 1), 2),
        "ResidentSetSize": 20_000,
        "ImageSize": 30_000,
        "DiskUsage": 100,
    }


async def serve(numbers: range, settings: str) -> None:
    async with asyncio.TaskGroup() as tasks:
        for number in numbers:
            tasks.create_task(HostedNode(f"node{number}.example.org", settings).run())
            await asyncio.sleep(1 / STARTS_PER_S)


if __name__ == "__main__":
    gc.set_threshold(100_000)  # A collection would stop thousands of nodes at once, which no real pool sees.
    # Each node would report it when the benchmark kills the broker.
    logging.getLogger("mqtt").addFilter(lambda record: "failed to receive on socket" not in str(record.msg))
    uvloop.run(serve(range(int(sys.argv[1]), int(sys.argv[2]) + 1), sys.stdin.read()))
