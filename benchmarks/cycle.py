"""Time the negotiator's core, in CPU seconds, on large pools. No process is started."""

import random
import time
from collections import deque
from collections.abc import Iterator
from typing import Any

from harness import Figure, Heading, Options, Rows, expect

from roost.config import Config
from roost.daemons.negotiator.core import Negotiator
from roost.daemons.negotiator.cycle_timer import DEBOUNCE_S
from roost.matching.resources import STEPS
from roost.protocol.addresses import COLLECTOR, Role, address
from roost.protocol.core import Action, Connected, Event, Now, Received, Send
from roost.protocol.messages.common import WireAd
from roost.protocol.messages.matchmaking import (
    Advertise,
    Demand,
    Match,
    Matches,
    NodeChanged,
    ResourceRequest,
    SignificantAttributes,
)

SCHEDD = address(Role.SCHEDD, "submit")
USUAL = (
    '(TARGET.Arch == "X86_64") && (TARGET.OpSys == "LINUX") && (TARGET.Disk >= RequestDisk)'
    " && (TARGET.Memory >= RequestMemory) && (TARGET.Cpus >= RequestCpus) && TARGET.HasFileTransfer"
)


class TimedNegotiator:
    """A negotiator's core that is fed events directly, with the CPU time of its steps measured."""

    def __init__(self, nodes: list[Event], settings: str = "") -> None:
        self.core = Negotiator(Config.from_text(settings), {}, "bench")
        self.now = Now(1.8e9, 0.0)
        self.version = self.matches = 0
        self.latest: list[Match] = []
        self.longest_step_s = 0.0
        self.step([Connected(COLLECTOR), *nodes, Connected(SCHEDD)])

    def step(self, events: list[Event]) -> None:
        started = time.process_time()
        actions = self.core.step(events, self.now)
        self.longest_step_s = max(self.longest_step_s, time.process_time() - started)
        for action in actions:
            self._count(action)

    def demand(self, requests: list[ResourceRequest], timeout_s: float = 0.0) -> float:
        """The CPU time until the core has nothing more to do within `timeout_s`."""
        started, self.longest_step_s = time.process_time(), 0.0
        self.step([Received(SCHEDD, Demand(self.version, self.matches, requests))])
        self.pause()
        while self.core.wake_at <= self.now.steady + timeout_s:
            self.now = self.now._replace(steady=max(self.now.steady, self.core.wake_at))
            self.step([])
        return time.process_time() - started

    def pause(self) -> None:
        """Let the core do what it postpones for the debounce after an event."""
        self.now = self.now._replace(steady=self.now.steady + DEBOUNCE_S)
        self.step([])

    def figure(self, what: str, seconds: float, goal: float | None = None) -> Figure:
        return Figure(what, [self.matches, self.longest_step_s, seconds], goal)

    def _count(self, action: Action) -> None:
        match action:
            case Send(_, SignificantAttributes(version)):
                self.version = version
            case Send(_, Matches(matches)):
                self.matches += len(matches)
                self.latest += matches


def machines(count: int, slots_each: int, partitionable: bool, memory_spread: int = 1) -> Iterator[Event]:
    """Twenty kinds of hardware, and no two slots with the same free disk."""
    chance, losses = random.Random(1), random.Random(3)
    for number in range(count):
        host, kind = f"node{number}", number % 20
        cpus = 10 if partitionable else 1 + kind % 2
        shared = {
            "Machine": host,
            "Arch": "X86_64",
            "OpSys": "LINUX",
            "HasFileTransfer": True,
            "HasR": kind % 3 == 0,
            "Speed": kind % 7,
            "Rack": number % 50,
            "Rank": 0.0,
            "Requirements": b"Start",
            "Start": b'TARGET.Team isnt "optics"' if kind == 5 else True,
            "SlotWeight": b"Cpus",
        }
        ads = {
            f"slot{slot}@{host}": {
                "Name": f"slot{slot}@{host}",
                "SlotID": slot,
                "State": "Unclaimed",
                "PartitionableSlot": partitionable,
                "Cpus": cpus,
                "Memory": cpus * (2048 + 512 * kind) - losses.randrange(memory_spread),
                "Disk": chance.randrange(10**7, 10**8),
            }
            for slot in range(1, slots_each + 1)
        }
        yield Received(COLLECTOR, NodeChanged(address(Role.NODE, host), Advertise(shared, ads)))


def job(requirements: str, **attributes: object) -> WireAd:
    usual = {"RequestCpus": 1, "RequestMemory": 64, "RequestDisk": 1024, "Rank": 0.0}
    return usual | attributes | {"Requirements": f"{requirements} && {USUAL}".encode()}


def autoclusters(count: int) -> list[ResourceRequest]:
    """A hundred jobs in each, from fifty users. One in twenty fits nowhere."""
    chance = random.Random(2)
    wishes = ["true"] * 10 + ["TARGET.HasR"] * 5 + ["TARGET.Rack != Avoid"] * 4 + ["TARGET.Absent"]
    return [
        ResourceRequest(
            number,
            100,
            job(
                chance.choice(wishes),
                RequestCpus=chance.choice([1, 1, 1, 2]),
                RequestMemory=128 * chance.randrange(1, 48),
                RequestDisk=1024 + number,
                Avoid=chance.randrange(50),
                Rank=chance.choice([0.0, b"Speed", b"Memory"]),
            ),
            f"user{number % 50}@pool",
            first_job=(number, 0),
        )
        for number in range(count)
    ]


def full_cycle(options: Options, kind: str, hosts: int, slots_each: int) -> Rows:
    hosts, requests = options.size(hosts), autoclusters(options.size(1000))
    negotiator = TimedNegotiator(list(machines(hosts, slots_each, kind != "static")))
    what = (
        f"{100 * len(requests):,} jobs in {len(requests):,} autoclusters, {hosts * slots_each:,} {kind} slots"
    )
    yield negotiator.figure(what, negotiator.demand(requests, timeout_s=5), goal=2)
    negotiator.core.pool_state.slots.validate()
    expect(negotiator.matches >= hosts * slots_each, True, "whether every slot was matched")
    negotiator.demand([])
    yield negotiator.figure(
        "then one more request", negotiator.demand([ResourceRequest(-1, 1, job("true"), "late@pool")])
    )


def variant(options: Options, what: str, settings: str = "", memory_spread: int = 1) -> Rows:
    hosts = options.size(10_000)
    negotiator = TimedNegotiator(list(machines(hosts, 1, True, memory_spread)), settings)
    yield negotiator.figure(
        f"The same, {what}", negotiator.demand(autoclusters(options.size(1000)), timeout_s=5), goal=2
    )
    expect(negotiator.matches >= hosts, True, "whether every slot was matched")


def crowded() -> Rows:
    negotiator = TimedNegotiator(list(machines(1, 200, partitionable=False)))
    requirements = 'regexp(strcat("^rack", MY.Rack), TARGET.Name)'
    stuck = [
        ResourceRequest(n, 1, job(requirements, Rack=n), "ada@pool", first_job=(1, n)) for n in range(2000)
    ]
    good = ResourceRequest(2000, 1, job("true"), "ada@pool", first_job=(2, 0))
    yield negotiator.figure(
        "One job behind 2,000 unmatchable ones, 200 slots", negotiator.demand([*stuck, good])
    )
    yield negotiator.figure("then ruling those out, in the background", negotiator.demand([], timeout_s=5))
    yield negotiator.figure(
        "then one more job", negotiator.demand([ResourceRequest(2000, 1, first_job=(3, 0))])
    )
    expect(negotiator.matches, 2, "the count of matches")


def turnover(claims: int = 2000) -> Rows:
    """Claims end one by one on a full pool that two users share, while a large job waits in vain."""
    negotiator = TimedNegotiator(list(machines(100, 1, partitionable=True)))
    negotiator.demand(
        [ResourceRequest(n, 10**6, job("true"), f"user{n}@pool", first_job=(n, 0)) for n in (1, 2)]
    )
    running = deque(negotiator.latest)
    negotiator.step([granted(match) for match in running])
    negotiator.demand([ResourceRequest(0, 1, job("true", RequestCpus=8), "user1@pool", first_job=(0, 0))])
    started, negotiator.longest_step_s = time.process_time(), 0.0
    for _ in range(claims):
        negotiator.now, negotiator.latest = Now(negotiator.now.pool + 6, negotiator.now.steady + 6), []
        ended = running.popleft()
        negotiator.step(
            [Received(SCHEDD, Demand(negotiator.version, negotiator.matches, closed=[ended.claim]))]
        )
        negotiator.step([node_update(ended, cpus=1, gone=[ended.claim])])
        for match in list(negotiator.latest):
            running.append(match)
            negotiator.step([granted(match)])
        negotiator.pause()
    yield negotiator.figure(
        f"{claims:,} claims end and are replaced, 1,000 cores", time.process_time() - started
    )
    expect(negotiator.matches > claims, True, "whether claims were replaced")


def own_sizes(waiting: int, resource: str, users: int = 1, jobs: int = 300) -> float:
    """Milliseconds for each job that runs on one node. Each has its own size, so it is a new claim."""
    negotiator, chance = TimedNegotiator(list(machines(1, 1, partitionable=True))), random.Random(4)
    # Disk is plentiful, so cores run out first. Memory runs out while cores are free, and small jobs pass.
    sizes = {"Disk": range(1024, 100_000), "Memory": range(3000, 9000)}[resource]
    requests = [
        ResourceRequest(
            n,
            1,
            job("true", **{f"Request{resource}": chance.choice(sizes)}),
            f"user{n % users}@pool",
            0,
            (1, n),
        )
        for n in range(waiting + jobs)
    ]
    node = _OneNode(negotiator, requests)
    started = time.process_time()
    for _ in range(jobs):
        node.end_oldest()
    expect(negotiator.matches > jobs, True, "whether jobs were replaced")
    return (time.process_time() - started) / jobs * 1000


class _OneNode:
    """Plays the schedd and a node of one partitionable slot, which grants every match."""

    def __init__(self, negotiator: TimedNegotiator, requests: list[ResourceRequest]) -> None:
        self._negotiator = negotiator
        self._requests = requests
        self._running: deque[tuple[Match, dict[str, int]]] = deque()
        self._left = {"Cpus": 10, "Memory": 20480, "Disk": 10**7}
        self._tell(requests=requests)

    def end_oldest(self) -> None:
        match, size = self._running.popleft()
        self._advertise(match, {name: -amount for name, amount in size.items()}, gone=[match.claim])
        self._tell(closed=[match.claim])

    def _tell(self, **news: Any) -> None:
        negotiator = self._negotiator
        negotiator.step([Received(SCHEDD, Demand(negotiator.version, negotiator.matches, **news))])
        negotiator.pause()
        while negotiator.latest:
            match = negotiator.latest.pop(0)
            ad: Any = self._requests[match.request].ad
            size = {name: -(-ad[f"Request{name}"] // step) * step for name, step in STEPS.items()}
            piece = {"SlotID": 1, "DynamicSlot": True, "State": "Claimed", "PublicClaimId": match.claim}
            self._running.append((match, size))
            self._advertise(match, size, ads={match.claim: piece | size}, settled=[match.claim])
            self._tell(requests=[ResourceRequest(match.request, 0)])

    def _advertise(self, match: Match, taken: dict[str, int], **news: Any) -> None:
        self._left = {name: amount - taken[name] for name, amount in self._left.items()}
        change = Advertise(None, **news)
        change.ads[match.slot] = {"SlotID": 1, "PartitionableSlot": True, **self._left}
        self._negotiator.step([Received(COLLECTOR, NodeChanged(match.node, change))])


def node_update(match: Match, cpus: int, **news: Any) -> Event:
    left = {"SlotID": 1, "PartitionableSlot": True, "Cpus": cpus, "Memory": 2048, "Disk": 10**7}
    change = Advertise(None, **news)
    change.ads[match.slot] = left
    return Received(COLLECTOR, NodeChanged(match.node, change))


def granted(match: Match) -> Event:
    piece = {"SlotID": 1, "DynamicSlot": True, "State": "Claimed", "PublicClaimId": match.claim}
    size = {"Cpus": 1, "Memory": 128, "Disk": 1024}
    return node_update(match, cpus=0, ads={match.claim: piece | size}, settled=[match.claim])


def measure(options: Options) -> Rows:
    """The negotiator's cycle, with 100,000 jobs and 10,000 slots."""
    yield Heading("The negotiator's core", ["matches so far", "longest step, s", "CPU, s"])
    yield from full_cycle(options, "static", hosts=1000, slots_each=10)
    yield from full_cycle(options, "ten-core partitionable", hosts=1000, slots_each=1)
    yield from full_cycle(options, "ten-core partitionable", hosts=10_000, slots_each=1)
    yield from variant(options, "with the job's Rank first", "NEGOTIATOR_PRE_JOB_RANK =")
    yield from variant(options, "with the emptiest slot first", "NEGOTIATOR_PRE_JOB_RANK = Cpus")
    yield from variant(options, "with few slots alike in memory", memory_spread=400)
    yield from crowded()
    yield from turnover()
    lengths = (500, options.size(10_000))
    yield Heading("The core's ms for a job, with this many waiting", [f"{length:,}" for length in lengths])
    for resource, users in (("Disk", 1), ("Memory", 1), ("Memory", 2)):
        what = f"Each has its own `request_{resource.lower()}`, {'one user' if users == 1 else 'two users'}"
        yield Figure(what, [own_sizes(waiting, resource, users) for waiting in lengths])
