"""The negotiator's core. Events update the pool state, and a step ends with a cycle if one is due."""

from collections.abc import Mapping, Sequence
from itertools import count

from roost.classads import ClassAd
from roost.config import Config
from roost.config.access_lists import Access
from roost.matching.negotiation import CyclePlan, NegotiatorSettings, PoolState
from roost.matching.negotiation.accounting_ads import accounting_ads, cycle_statistics
from roost.matching.negotiation.fair_share.accountant import UsageRecord
from roost.matching.negotiation.queue_position import queue_position
from roost.protocol.addresses import COLLECTOR, Address, Role, address, role_of, user_and_host
from roost.protocol.core import (
    NEVER,
    Accepts,
    Action,
    ClockChanged,
    Connected,
    Dial,
    Event,
    Exit,
    Lost,
    Now,
    Received,
    Reconfigured,
    Send,
    Shutdown,
)
from roost.protocol.messages.common import Done, Message, Refusal, WireAd
from roost.protocol.messages.matchmaking import Advertise, Demand, NodeChanged, NodeGone
from roost.protocol.messages.requests import (
    Ads,
    QueryQueuePosition,
    QueuePosition,
    SetPriority,
)
from roost.protocol.messages.served import NegotiatorRequest

from ..common.central_manager import administrator_refusal, advertise_daemon
from .cycle_timer import TICK_S, CycleTimer
from .pending_matches import PendingMatches
from .schedds import Schedds
from .unmatched import UnmatchedReporter
from .usage_store import SaveUsage
from .userprio import end_due_leases, next_lease_end, set_priority

REPORT_INTERVAL_S = 60.0
"""Between saves of usage, and between updates of an idle negotiator's ad. Heartbeats bring the steps."""
BUSY_REPORT_INTERVAL_S = 2.0
"""Between updates of the ad while cycles run or jobs wait."""


class Negotiator:
    """The negotiator's state machine: slot ads and schedds' demand come in, matches and yields go out."""

    def __init__(
        self, config: Config, usage_records: Mapping[str, UsageRecord], instance: str, tick_s: float = TICK_S
    ) -> None:
        """`instance` is part of each claim's id, and must differ from that of any earlier negotiator."""
        self.accepts: Accepts = {
            Role.COLLECTOR: NodeChanged | NodeGone,
            Role.SCHEDD: Demand,
            Role.USER: NegotiatorRequest,
        }
        self.advertises = True
        """Whether to keep the negotiator's own ad up to date, which no decision reads."""
        self._config = config
        self._access = Access.from_config(config)
        self.pool_state = PoolState(
            NegotiatorSettings(config), usage_records, (f"{instance}#{serial}" for serial in count(1))
        )
        self._pending_matches = PendingMatches(self.pool_state)
        self._schedds = Schedds(self.pool_state, self._pending_matches)
        self._cycle_timer = CycleTimer(self.pool_state, tick_s)
        self._unmatched = UnmatchedReporter(self.pool_state)
        self._shared_ads: dict[Address, ClassAd] = {}
        """For each node, the attributes that all its slot ads have in common."""
        self._started: float | None = None
        self._offset_s = 0.0
        self._save_at = 0.0
        self._unsaved = False
        self._unreported_cycle: tuple[float, CyclePlan] | None = None
        self._advertised_at = NEVER
        self._lease_ends_at = next_lease_end(self.pool_state.accountant)
        """On the pool's clock. Heartbeats bring the step that ends the lease."""

    @property
    def wake_at(self) -> float:
        return min(self._cycle_timer.wake_at, self._pending_matches.wake_at)

    def step(self, events: Sequence[Event], now: Now) -> list[Action]:
        actions: list[Action] = []
        if self._started is None:
            self._started, self._save_at = now.pool, now.steady + REPORT_INTERVAL_S
            actions.append(Dial(COLLECTOR))
        elif now.offset_s != self._offset_s:
            self.pool_state.accountant.note_clock_move(now.offset_s - self._offset_s)
            actions.append(self._save(now))
        self._offset_s = now.offset_s
        if now.pool >= self._lease_ends_at:
            end_due_leases(self.pool_state.accountant, now.pool)
            actions.append(self._on_priorities_changed(now, must_succeed=False))
        for event in events:
            actions += self._apply(event, now)
        actions += self._cycle(now)
        actions += self._unmatched.report(now)
        self._unsaved |= bool(self.pool_state.claims)
        if self._unsaved and now.steady >= self._save_at:
            actions.append(self._save(now))
        is_busy = self._unreported_cycle or self.pool_state.requests
        interval_s = BUSY_REPORT_INTERVAL_S if is_busy else REPORT_INTERVAL_S
        if self.advertises and now.steady - self._advertised_at >= interval_s:
            actions.append(self._advertise(now))
        return actions

    def validate(self) -> None:
        self.pool_state.validate()

    def _cycle(self, now: Now, at_once: bool = False) -> list[Action]:
        pool_state = self.pool_state
        expired = self._pending_matches.expire(now.steady)
        pool_state.refresh(now.pool)
        if expired or (pool_state.slots.changed and (pool_state.requests or pool_state.claims)):
            self._cycle_timer.request_cycle(now)
        actions = self._schedds.announce_significant()
        if self._cycle_timer.is_due(now, at_once or expired):
            self._pending_matches.apply_backoff(now.steady)
            plan = self._cycle_timer.run(now)
            self._unreported_cycle = now.pool, plan
            actions += self._schedds.deliver(plan, now)
            actions += self._schedds.announce_significant()
        return actions

    def _apply(self, event: Event, now: Now) -> list[Action]:
        match event:
            case Received(schedd, Demand() as demand):
                self._cycle_timer.request_cycle(now)
                return self._schedds.on_demand(schedd, demand, now)
            case Received(_, NodeChanged(node, change)):
                self._on_node_changed(node, change, now)
            case Received(_, NodeGone(node)):
                self._forget_node(node)
                self._schedds.drop_orphans(node, now)
            case Received(caller, request):
                return self._on_request(caller, request, now)
            case Connected(peer) | Lost(peer) if peer == COLLECTOR:
                for node in list(self._shared_ads):
                    self._forget_node(node)
                return [self._advertise(now)] if isinstance(event, Connected) else []
            case Connected(peer) if role_of(peer) == Role.SCHEDD:
                return [self._schedds.on_connected(peer, now)]
            case Lost(peer) if role_of(peer) == Role.SCHEDD:
                self._schedds.on_lost(peer, now)
                self._cycle_timer.request_cycle(now)
            case ClockChanged():
                self._cycle_timer.request_cycle(now, tick=True)
            case Reconfigured(config):
                self._config, self._advertised_at = config, -NEVER
                self._access = Access.from_config(config)
                self.pool_state.configure(NegotiatorSettings(config))
                self._cycle_timer.request_cycle(now, tick=True)
            case Shutdown():
                return [self._save(now), Exit()] if self._unsaved else [Exit()]
        return []

    def _on_node_changed(self, node: Address, change: Advertise, now: Now) -> None:
        """Apply a node's changed ads, which the collector has already validated."""
        slots = self.pool_state.slots
        for name in change.gone:
            slots.withdraw(node, name)
        shared = self._shared_ads.setdefault(node, ClassAd())
        if change.shared is not None:
            shared = self._shared_ads[node] = ClassAd.from_wire(change.shared)
            for name, slot in slots.of_node(node).items():
                ad = slot.advertised.copy()
                ad.parent = shared
                slots.advertise(node, name, ad)
        for name, wire in change.ads.items():
            slots.advertise(node, name, ClassAd.from_wire(wire, shared))
        refused = set(change.refused)
        for claim in change.settled:
            self._pending_matches.on_settled(node, claim, claim not in refused, now.steady)
        if self._schedds.drop_orphans(node, now) or change.settled:
            self._cycle_timer.request_cycle(now)

    def _forget_node(self, node: Address) -> None:
        self._shared_ads.pop(node, None)
        for name in list(self.pool_state.slots.of_node(node)):
            self.pool_state.slots.withdraw(node, name)

    def _on_request(self, caller: Address, request: Message, now: Now) -> list[Action]:
        user, host = user_and_host(caller)
        if problem := self._access.read_refusal(user, host):
            return [Send(caller, Refusal(problem))]
        # Run any pending cycle first, so that the answer reflects every earlier event.
        actions = self._cycle(now, at_once=True)
        if isinstance(request, QueryQueuePosition):
            waiting = self.pool_state.requests.get((address(Role.SCHEDD, request.schedd), request.request))
            found = queue_position(self.pool_state, waiting, now.pool, now.steady) if waiting else (0, [])
            answer: Message = QueuePosition(*found)
        elif not isinstance(request, SetPriority):
            answer = Ads(accounting_ads(self.pool_state, now.pool), now.pool)
        elif not self._access.is_administrator(user, host):
            answer = administrator_refusal(user, "change priorities")
        elif refusal := set_priority(self.pool_state.accountant, request, now.pool):
            answer = refusal
        else:
            actions.append(self._on_priorities_changed(now, must_succeed=True))
            answer = Done()
        return [*actions, Send(caller, answer)]

    def _on_priorities_changed(self, now: Now, must_succeed: bool) -> SaveUsage:
        self._lease_ends_at = next_lease_end(self.pool_state.accountant)
        self._cycle_timer.request_cycle(now)
        return self._save(now, must_succeed)

    def _advertise(self, now: Now) -> Send:
        # A cycle runs only if something has changed, so with none to report, one now would match nothing.
        # Autoscalers count only the jobs that were submitted before the last cycle.
        statistics = cycle_statistics(self.pool_state, *self._unreported_cycle or (now.pool, CyclePlan()))
        self._unreported_cycle, self._advertised_at = None, now.steady
        ad: WireAd = {**statistics, "RecentDaemonCoreDutyCycle": now.duty_cycle}
        return Send(COLLECTOR, advertise_daemon("Negotiator", self._config, self._started or now.pool, ad))

    def _save(self, now: Now, must_succeed: bool = False) -> SaveUsage:
        self._unsaved, self._save_at = False, now.steady + REPORT_INTERVAL_S
        return SaveUsage(self.pool_state.accountant.usage_records(now.pool), must_succeed)
