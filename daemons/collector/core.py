"""The collector's core. It holds a daemon's ads for as long as its session lasts.

Each node's changes are relayed to the negotiator in the order in which they were accepted.
"""

from collections.abc import Mapping, Sequence
from itertools import islice

from roost.base.errors import UserError
from roost.classads import ClassAd, ParseError, parse, spent
from roost.config import Config
from roost.config.access_lists import Access
from roost.config.settings import policy, pool
from roost.jobs import attributes as attr
from roost.protocol.addresses import (
    COLLECTOR,
    MAIN_CHANNEL,
    NEGOTIATOR,
    Address,
    Role,
    address,
    is_tool,
    name_of,
    role_of,
    user_and_host,
    with_channel,
)
from roost.protocol.core import (
    Accepts,
    Action,
    Connected,
    Event,
    Exit,
    Heard,
    Log,
    Lost,
    Now,
    Received,
    Reconfigured,
    Send,
    Shutdown,
)
from roost.protocol.messages.administration import (
    CentralSettings,
    ForgetNodes,
    NodeAdministration,
    NodeReport,
    OrderNodes,
)
from roost.protocol.messages.common import Done, JobId, Message, Refusal
from roost.protocol.messages.matchmaking import Advertise, ClockSeen, NodeChanged, NodeGone, QueryNodeAds
from roost.protocol.messages.requests import (
    MAX_JOBS_ASKED,
    Ads,
    AdvertiseAds,
    ClusterAds,
    CouldRun,
    Drain,
    InvalidateAds,
    PageEnd,
    QueryAds,
    QueryClock,
    SetClock,
    UnmatchableJobs,
)
from roost.protocol.messages.served import CollectorRequest

from ..common.central_manager import administrator_refusal, advertise_daemon
from .ads import MAX_QUERY_UNITS, AdStore, Query, QueryTooCostly
from .advertised import AdvertisedAds
from .known_nodes import KnownNodes, NodeRecord, NodesConfigured, asks_for_absent
from .node_orders import NodeOrders
from .pool_clock import ClockSource

_QUERIES = QueryAds | QueryClock
"""All that a command may ask under a daemon's login."""
_FROM_DAEMONS = Advertise | ClockSeen | _QUERIES
_DAEMON_USER = "condor"
"""Who such a command is to ALLOW_READ."""
_OPERATIONS: dict[type[Message], str] = {
    Drain: "drain a machine",
    SetClock: "set the pool's clock",
    ForgetNodes: "forget a node",
    OrderNodes: "give orders to nodes, or read their logs",
}
_CLOCK_IS_FIXED = Refusal(
    "This pool's clock may not be moved: every user's jobs go by it.",
    "To allow it, set ENABLE_CLOCK_CHANGES = true on the central manager, and run condor_reconfig.",
)


class CentralSettingsRead(Event):
    """The settings for all nodes have passed their check. Until the first do, nodes keep what they have."""

    settings: CentralSettings


def _may_move_clock(config: Config) -> bool:
    enabled = config[policy.ENABLE_CLOCK_CHANGES]
    return not config[pool.SHARED_POOL] if enabled is None else enabled


def _page(query: Query, stores: list[AdStore], after: PageEnd | None, now: float) -> Ads:
    """Query the stores in turn, from where the last page ended until one has filled a page."""
    first, peer = after or (0, "")
    ads = []
    for number, store in islice(enumerate(stores), max(first, 0), None):
        found, peer = store.query(query, now, peer)
        ads += sorted(found, key=lambda ad: str(ad.get("Name")))
        if peer:
            return Ads(ads, now, (number, peer))
    return Ads(ads, now)


class Collector:
    """The collector's state machine: it stores ads, answers queries, and keeps the pool's clock."""

    def __init__(
        self, config: Config, offset_s: float = 0.0, nodes: Mapping[Address, NodeRecord] = {}
    ) -> None:
        self.accepts: Accepts = {
            Role.NODE: _FROM_DAEMONS | NodeReport,
            Role.SCHEDD: _FROM_DAEMONS,
            Role.NEGOTIATOR: _FROM_DAEMONS,
            Role.USER: CollectorRequest | NodeAdministration,
        }
        self._config = config
        self._access = Access.from_config(config)
        self._may_move_clock = _may_move_clock(config)
        self._store = AdStore()
        self._advertised = AdvertisedAds()
        self._known = KnownNodes(config, nodes)
        self._orders = NodeOrders()
        self._central: CentralSettings | None = None
        self._ad_lifetime_s = config[policy.CLASSAD_LIFETIME]
        self._clock = ClockSource(offset_s, config[pool.TIMEZONE])
        self._has_negotiator = False
        self._real_time = self._started = self._duty_cycle = 0.0

    @property
    def wake_at(self) -> float:
        return min(self._clock.wake_at, self._known.wake_at, self._orders.wake_at)

    def step(self, events: Sequence[Event], now: Now) -> list[Action]:
        self._real_time = now.pool - self._clock.offset_s
        if not self._started:
            self._started = now.pool
            self._known.open(now)
        self._duty_cycle = now.duty_cycle
        actions = [action for event in events for action in self._apply(event, now)]
        actions += self._clock.due_replies(self._real_time, now)
        return actions + self._orders.due_replies(now) + self._known.due_saves(now)

    def _apply(self, event: Event, now: Now) -> list[Action]:
        match event:
            case Heard(peer, heard_at):
                self._known.on_heard(peer, heard_at)
            case Received(peer, message) if role_of(peer) == Role.USER or isinstance(message, _QUERIES):
                return self._on_request(peer, message, now)
            case Received(peer, Advertise() as change):
                return self._on_advertise(peer, change, now)
            case Received(peer, ClockSeen(offset_s)):
                self._clock.on_seen(peer, offset_s)
            case Received(peer, NodeReport() as report):
                self._orders.on_report(peer, report, now)
            case CentralSettingsRead(settings) if settings != self._central:
                self._central = settings
                return [Send(peer, settings) for peer in self._clock.daemons if role_of(peer) == Role.NODE]
            case Connected(peer) if not is_tool(peer):
                return self._on_lost(peer, now) + self._on_connected(peer)
            case Lost(peer):
                return self._on_lost(peer, now)
            case NodesConfigured(hosts):
                return self._known.keep_only(hosts)
            case Reconfigured(config):
                self._config = config
                self._ad_lifetime_s = config[policy.CLASSAD_LIFETIME]
                self._may_move_clock = _may_move_clock(config)
                self._access = Access.from_config(config)
                self._known.configure(config)
                self._clock.timezone = config[pool.TIMEZONE]
            case Shutdown():
                return [Exit()]
        return []

    def _on_connected(self, daemon: Address) -> list[Action]:
        actions: list[Action] = [self._clock.on_connected(daemon)]
        if self._central and role_of(daemon) == Role.NODE:
            actions.append(Send(daemon, self._central))
        if daemon == NEGOTIATOR:
            self._has_negotiator = True
            for peer in self._store.publishers:
                actions += self._relay(peer, NodeChanged(peer, self._store.snapshot(peer)))
        return actions

    def _on_lost(self, peer: Address, now: Now) -> list[Action]:
        self._clock.on_lost(peer)
        if peer == NEGOTIATOR:
            self._has_negotiator = False
        if (ads := self._store.publishers.get(peer)) is None:
            return []
        self._store.forget(peer)
        record = self._known.on_lost(peer, ads, now) or [Log("forgot a daemon's ads", {"peer": peer})]
        return [*record, *self._relay(peer, NodeGone(peer))]

    def _on_advertise(self, peer: Address, change: Advertise, now: Now) -> list[Action]:
        if peer != with_channel(peer, MAIN_CHANNEL):
            return [Log("refused ads", {"peer": peer, "problem": "only a daemon's main box may advertise"})]
        is_new_node = role_of(peer) == Role.NODE and peer not in self._store.publishers
        accepted, problems = self._store.apply(peer, change, now.pool)
        actions = self._relay(peer, NodeChanged(peer, accepted))
        if is_new_node:
            actions += self._known.on_arrival(peer, self._store.publishers[peer], now)
        if problems:
            actions.append(Log("refused ads", {"peer": peer, "count": len(problems), "problem": problems[0]}))
        return actions

    def _relay(self, peer: Address, change: Message) -> list[Action]:
        return [Send(NEGOTIATOR, change)] if self._has_negotiator and role_of(peer) == Role.NODE else []

    def _on_request(self, caller: Address, request: Message, now: Now) -> list[Action]:
        user, host = (
            user_and_host(caller) if role_of(caller) == Role.USER else (_DAEMON_USER, name_of(caller))
        )
        if problem := self._access.read_refusal(user, host):
            return [Send(caller, Refusal(problem))]
        match request:
            case AdvertiseAds() | InvalidateAds():
                if not self._access.is_administrator(user, host):
                    return [Send(caller, administrator_refusal(user, "advertise or invalidate ads"))]
                return [Send(caller, self._change_advertised(request, now))]
            case QueryAds():
                self._advertised.expire(now.steady)
                expired = self._known.expire(now.pool)
                return [*expired, Send(caller, self._query(request, self._real_time + self._clock.offset_s))]
            case QueryNodeAds(after):
                return [Send(caller, self._store.node_ads(after, self._real_time + self._clock.offset_s))]
            case CouldRun(clusters):
                return [Send(caller, self._unmatchable_jobs(clusters, now.pool))]
            case QueryClock():
                return [Send(caller, self._clock.reading(self._real_time))]
            case SetClock() if self._access.is_administrator(user, host):
                if not self._may_move_clock:
                    return [Send(caller, _CLOCK_IS_FIXED)]
                return self._clock.set(caller, request, self._real_time, now)
            case Drain() if self._access.is_administrator(user, host):
                return self._drain(caller, request)
            case OrderNodes() if self._access.is_administrator(user, host):
                return self._orders.send(caller, request, self._store.publishers, now)
            case ForgetNodes(hosts) if self._access.is_administrator(user, host):
                nodes = [address(Role.NODE, each) for each in hosts]
                return [*self._known.forget(nodes), Send(caller, Done())]
        return [Send(caller, administrator_refusal(user, _OPERATIONS[type(request)]))]

    def _query(self, request: QueryAds, now: float) -> Message:
        if request.type.lower() in ("collector", "any"):
            statistics = self._store.totals(now) | {"RecentDaemonCoreDutyCycle": self._duty_cycle}
            own = advertise_daemon("Collector", self._config, self._started, statistics)
            self._store.apply(COLLECTOR, own, now)
        try:
            constraint = parse(request.constraint) if request.constraint else None
            query = Query(request.type, constraint, request.attributes, request.hosts)
            stores: list[AdStore] = [self._store, self._advertised]
            if asks_for_absent(constraint):
                stores.append(self._known.absent_ads(now))
            return _page(query, stores, request.after, now)
        except ParseError as error:
            return Refusal(f"The constraint is not valid: {error}")
        except QueryTooCostly:
            return Refusal(
                "The query takes too much work to answer for all ads.",
                "Ask for fewer attributes, or start the constraint with a clause that rules out most ads.",
            )

    def _change_advertised(self, request: AdvertiseAds | InvalidateAds, now: Now) -> Message:
        self._advertised.expire(now.steady)
        try:
            if isinstance(request, AdvertiseAds):
                self._advertised.add(request.ads, self._store, self._ad_lifetime_s, now)
            else:
                self._advertised.invalidate(request.type, parse(request.constraint), now.pool)
        except ParseError as error:
            return Refusal(f"An expression is not valid: {error}")
        except UserError as error:
            return Refusal(error.problem, error.hint)
        return Done()

    def _unmatchable_jobs(self, clusters: list[ClusterAds], now: float) -> Message:
        asked = islice(((each, proc) for each in clusters for proc in each.procs), MAX_JOBS_ASKED)
        unmatchable, limit = [], spent() + MAX_QUERY_UNITS
        try:
            for cluster, proc in asked:
                job = ClassAd.from_wire(cluster.shared | proc)
                if spent() < limit and not self._store.could_run(job, now):
                    unmatchable.append(JobId(cluster.id, job.integer(attr.PROC_ID, now, 0)))
        except ParseError as error:
            return Refusal(f"A job's ad is not valid: {error}")
        return UnmatchableJobs(unmatchable)

    def _drain(self, caller: Address, request: Drain) -> list[Action]:
        node = address(Role.NODE, request.machine.rpartition("@")[2])
        if node not in self._store.publishers:
            problem = f"The pool has no machine named {request.machine}."
            return [Send(caller, Refusal(problem, "condor_status -af Machine lists those that it has."))]
        return [Send(node, request), Send(caller, Done())]
