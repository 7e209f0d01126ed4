"""The provisioner's core: which allocations to request, and which to cancel.

In each round it asks the collector for the slots and then the schedd for the waiting jobs. In that order, a
job that starts in between can only make it ask for too little, which the next round corrects.

An allocation is on disk before it is submitted, and stays there until its engine no longer lists it. Whatever
an engine lists under this pool's prefix, and is not wanted, is cancelled.
"""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from msgspec.structs import replace

from roost.classads import ClassAd
from roost.matching.clock import stamp_clock
from roost.matching.resources import resource_names
from roost.protocol.addresses import COLLECTOR, Address, Role
from roost.protocol.core import (
    NEVER,
    Accepts,
    Action,
    Connected,
    Dial,
    Event,
    Exit,
    Log,
    Lost,
    Now,
    Received,
    Send,
    Shutdown,
)
from roost.protocol.messages.common import Refusal
from roost.protocol.messages.grow import QuerySources, QueryWorkload, Workload
from roost.protocol.messages.requests import Ads, QueryAds

from .allocations import Allocations
from .effects import CommandEnded, Replanned, Save
from .plan import GrowPlan
from .sizing import Offer, Turnover, by_machine, nodes_needed, within_limits
from .source_health import SourceHealth
from .source_list import source_list
from .sources import Source
from .store import Allocation, Records

SURPLUS_ROUNDS = 3
"""Queued allocations keep their place for this long with no work, which bridges the steps of a DAG."""
RETRY_S = 0.25
SHUTDOWN_TIMEOUT_S = 15


class Provisioner:
    """The provisioner's state machine."""

    accepts: Accepts = {
        Role.USER: QuerySources,
        Role.COLLECTOR: Ads | Refusal,
        Role.SCHEDD: Workload | Refusal,
    }

    def __init__(self, plan: GrowPlan, records: Records, schedd: Address, steady: float) -> None:
        self.wake_at = -NEVER
        self.allocations = Allocations(records, steady)
        self._schedd = schedd
        self._actions: list[Action] = [Dial(COLLECTOR), Dial(schedd)]
        self._peers: set[Address] = set()
        self._asked: Address | None = None
        self._round_at = self._exit_by = NEVER
        self._slots: list[ClassAd] = []
        self._machines: dict[str, list[ClassAd]] = {}
        self._pool_time = 0.0
        self._reported: list[Allocation] = []
        """The ended allocations that the outstanding QueryWorkload names."""
        self._turnover = Turnover()
        self._joined_at: dict[str, float] = {}
        self._health: dict[str, SourceHealth] = {}
        self._plan = plan
        self._adopt(plan, steady)

    def step(self, events: Sequence[Event], now: Now) -> list[Action]:
        allocations = self.allocations
        for event in events:
            self._apply(event, now.steady)
        if self._next_round_at() <= now.steady:
            self._ask(COLLECTOR, QueryAds())
        actions, self._actions = self._actions, []
        actions += allocations.next_commands(self._machines, self._plan.interval_s, now.steady)
        if allocations.take_changed():
            actions.insert(0, Save(allocations.records))
        if now.steady >= self._exit_by or (self._exit_by < NEVER and allocations.are_settled()):
            actions.append(Exit())
        self.wake_at = min(self._next_round_at(), allocations.wake_at, self._exit_by)
        return actions

    def _apply(self, event: Event, steady: float) -> None:
        match event:
            case Received(peer, QuerySources()):
                listing = source_list(self._plan, self._health, self.allocations, steady)
                self._actions.append(Send(peer, listing))
            case Received(peer, message) if peer == self._asked:
                self._asked, self._round_at = None, steady + self._plan.interval_s
                if isinstance(message, Ads):
                    self._on_slots(message, steady)
                elif isinstance(message, Workload):
                    self._on_workload(message, steady)
                else:
                    self._actions.append(Log("a question was refused", {"peer": peer, "answer": message}))
            case Connected(peer) | Lost(peer) if peer in (COLLECTOR, self._schedd):
                (self._peers.add if isinstance(event, Connected) else self._peers.discard)(peer)
                self._asked = None if peer == self._asked else self._asked
            case CommandEnded():
                for allocation, problem in self.allocations.on_command_ended(event, steady):
                    self._on_failure(allocation, problem, steady)
            case Replanned(plan) if self._exit_by == NEVER:
                self._adopt(plan, steady)
            case Shutdown():
                self._exit_by = min(self._exit_by, steady + SHUTDOWN_TIMEOUT_S)
                self._adopt(self._plan._replace(sources={}), steady)

    def _adopt(self, plan: GrowPlan, steady: float) -> None:
        """Take new settings. Nodes that run stay, unless there are now too many."""
        kept = {
            name: health
            for name, health in self._health.items()
            if self._plan.sources[name] == plan.sources.get(name)
        }
        self._health = {name: kept.get(name) or SourceHealth(plan.slots[name]) for name in plan.sources}
        self._plan, self._round_at = plan, steady
        staying: Counter[str] = Counter()
        for allocation in sorted(self.allocations.wanted(), key=lambda each: each.phase != "running"):
            source = plan.sources.get(allocation.source.name)
            has_room = source is not None and staying[source.name] < source.max_nodes
            if has_room and (allocation.phase == "running" or self._health_of(allocation)):
                staying[allocation.source.name] += 1
            else:
                self.allocations.cancel(allocation)

    def _health_of(self, allocation: Allocation) -> SourceHealth | None:
        """The health of the allocation's source, if that still asks for nodes like it."""
        source = self._plan.sources.get(allocation.source.name)
        is_current = source and replace(allocation.source, max_nodes=source.max_nodes) == source
        return self._health[allocation.source.name] if is_current else None

    def _next_round_at(self) -> float:
        is_needed = self.allocations.records.allocations or any(
            s.max_nodes for s in self._plan.sources.values()
        )
        can_ask = self._asked is None and self._peers == {COLLECTOR, self._schedd}
        return self._round_at if is_needed and can_ask else NEVER

    def _ask(self, peer: Address, question: QueryAds | QueryWorkload) -> None:
        if peer in self._peers:
            self._asked = peer
            self._actions.append(Send(peer, question))

    def _on_slots(self, answer: Ads, steady: float) -> None:
        self._slots, self._pool_time = list(map(ClassAd.from_wire, answer.ads)), answer.now
        self._machines = by_machine(self._slots)
        newest = {}
        for allocation in self.allocations.records.live():
            if slots := self._machines.get(allocation.name):
                self._on_node_seen(allocation, slots, steady)
                if health := self._health_of(allocation):
                    newest[health] = slots
        for health, slots in newest.items():
            health.learn(slots, answer.now)
        self._reported = self.allocations.ended()
        read = {
            name for health in self._health.values() for slot in health.slots for name in _job_reads(slot)
        }
        self._ask(self._schedd, QueryWorkload(sorted(read), [each.name for each in self._reported]))

    def _on_node_seen(self, allocation: Allocation, slots: list[ClassAd], steady: float) -> None:
        self.allocations.on_joined(allocation)
        stayed_s = steady - self._joined_at.setdefault(allocation.name, steady)
        is_busy = any(slot.lookup("state") == "Claimed" for slot in slots)
        if is_busy and stayed_s >= min(self._plan.horizon_s, allocation.source.walltime_s / 4):
            self._on_work(allocation)

    def _on_work(self, allocation: Allocation) -> None:
        if self.allocations.on_work(allocation) and (health := self._health_of(allocation)):
            health.on_success()

    def _on_failure(self, allocation: Allocation, problem: str, steady: float) -> None:
        self._actions.append(Log("an allocation failed", {"name": allocation.name, "problem": problem}))
        if health := self._health_of(allocation):
            health.on_failure(problem, allocation.host, self._plan.interval_s, steady)

    def _on_workload(self, workload: Workload, steady: float) -> None:
        self._turnover.add(workload.exits, steady)
        for machine in workload.exits:
            if allocation := self.allocations.records.allocations.get(machine):
                self._on_work(allocation)
        if workload.kinds is None:
            self._round_at = min(self._round_at, steady + RETRY_S)
            return
        waiting = within_limits(workload.kinds, self._plan.negotiator.limit, self._pool_time)
        turnover = self._turnover.expected(self._plan.horizon_s, steady)
        # Jobs that need no GPU are offered to the sources that have none first.
        sources = sorted(self._plan.sources.values(), key=lambda source: source.gpus > 0)
        offers = [self._offer(source, turnover, steady) for source in sources]
        needed = nodes_needed(waiting, self._slots, turnover, offers, self._pool_time)
        for allocation in self._reported:
            self._close(allocation, bool(needed.get(allocation.source.name)), steady)
        for source in sources:
            self._resize(source, needed[source.name], steady)

    def _offer(self, source: Source, turnover: dict[str, float], steady: float) -> Offer:
        health, own = self._health[source.name], self.allocations.wanted(source.name)
        running = [each.name for each in own if each.phase == "running"]
        # While a source backs off, the next one is offered the jobs.
        room = (len(own) if steady < health.retry_at else source.max_nodes) - len(running)
        for slot in health.slots:
            stamp_clock(slot, self._pool_time)
        return Offer(
            source.name, health.slots, room, fmean([turnover.get(name, 0) for name in running] or [0])
        )

    def _close(self, allocation: Allocation, has_demand: bool, steady: float) -> None:
        """Forget an ended allocation. It has failed if it never joined, or did nothing while jobs waited."""
        has_joined = self._joined_at.pop(allocation.name, None) is not None
        if not (allocation.is_cancelled or allocation.has_worked) and (has_demand or not has_joined):
            what = "finished a job" if has_joined else "joined the pool"
            output = f"Its output ends: {allocation.status}" if allocation.status else "It left no output."
            self._on_failure(allocation, f"{allocation.name} ended before its node {what}. {output}", steady)
        self.allocations.forget(allocation)

    def _resize(self, source: Source, needed: int, steady: float) -> None:
        health, own = self._health[source.name], self.allocations.wanted(source.name)
        queued = [each for each in own if each.phase != "running"]
        health.surplus_since = min(health.surplus_since, steady) if len(queued) > needed else NEVER
        if steady >= health.surplus_since + SURPLUS_ROUNDS * self._plan.interval_s:
            for allocation in queued[needed:]:
                self.allocations.cancel(allocation)
        # An allocation that has ended may be a failure that is not counted yet.
        if steady < health.retry_at or self.allocations.ended(source.name):
            return
        # The number doubles in each round, so the first nodes can show how quickly the jobs go.
        pace = 1 - len(queued) if health.failures else max(len(own), 1)
        live = [each for each in self.allocations.records.live() if each.source.name == source.name]
        in_use = Counter(each.host for each in live)
        for _ in range(min(needed - len(queued), pace, source.max_nodes - len(live))):
            host = min(source.hosts, key=lambda h: (in_use[h], health.failed_at.get(h, -NEVER)), default="")
            in_use[host] += 1
            name = self.allocations.add(source, host, steady).name
            self._actions.append(Log("requesting an allocation", {"name": name, "source": source.name}))


def _job_reads(slot: ClassAd) -> set[str]:
    """The job attributes that decide whether a job fits the slot."""
    resources = {prefix + name.lower() for name in resource_names(slot) for prefix in ("request", "require")}
    return resources | slot.reads(["Requirements"]).other
