"""The collector's store of ads. Each ad is validated on arrival, and lasts for its sender's session."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

from roost.classads import ClassAd, Expr, ParseError, is_true, spent
from roost.matching.clock import stamp_clock
from roost.matching.feasibility import could_run
from roost.protocol.addresses import Address, Role, name_of, role_of, short_host
from roost.protocol.messages.common import WireAd
from roost.protocol.messages.matchmaking import Advertise, NodeAds

from .child_lists import child_lists, reads_children

MAX_ADS_PER_DAEMON = 20_000
MAX_QUERY_UNITS = 5_000_000
"""Evaluation work for one query: several hundred operators on each of 10,000 ads."""
MAX_FEASIBILITY_UNITS = 1_000_000
"""Evaluation work to decide whether one job could ever run. Past it, the answer is yes."""
FIRST_SLOTS = 16
ADS_PER_PAGE = 10_000
"""A page of an answer ends with the daemon that takes it past this many ads."""

_TYPES: dict[str, tuple[str, ...]] = {
    Role.NODE: ("Machine",),
    Role.SCHEDD: ("Scheduler", "Submitter"),
    Role.NEGOTIATOR: ("Negotiator",),
    Role.COLLECTOR: ("Collector",),
}


class QueryTooCostly(Exception):
    """A query has used up MAX_QUERY_UNITS."""


class Publisher:
    """One daemon's ads, and the attributes that they share."""

    def __init__(self) -> None:
        self.shared = ClassAd()
        self.shared_wire: WireAd = {}
        self.entries: dict[str, StoredAd] = {}
        self.types: set[str] = set()
        """The types of ad that it has had, so that a query for another passes over it."""

    def add(self, name: str, entry: "StoredAd") -> None:
        self.entries[name] = entry
        self.types.add(entry.type)

    def of_type(self, my_type: str) -> list["StoredAd"]:
        if my_type != "any" and my_type not in self.types:
            return []
        return [entry for entry in self.entries.values() if my_type in (entry.type, "any")]


class StoredAd:
    """An ad in both its parsed and its wire form."""

    __slots__ = ("ad", "minute", "publisher", "type", "wire")

    def __init__(self, publisher: Publisher, wire: WireAd, ad: ClassAd) -> None:
        self.publisher = publisher
        self.wire = wire
        self.ad = ad
        self.type = ad["MyType"].lower()
        self.minute: float | None = None

    def stamped(self, now: float) -> ClassAd:
        """The ad, with ClockMin and ClockDay up to date if it is a slot's."""
        if self.type == "machine" and self.minute != now // 60:
            self.minute = now // 60
            stamp_clock(self.ad, now)
        return self.ad

    def with_children(self, now: float) -> "StoredAd":
        lists = child_lists(self.ad, (entry.ad for entry in self.publisher.entries.values()), now)
        ad = self.ad.copy()
        ad.update(lists)
        return StoredAd(self.publisher, self.wire | lists.to_wire(), ad)

    def to_full_wire(self, now: float) -> WireAd:
        wire = self.publisher.shared_wire | _timestamps(now) | self.wire
        if self.type == "machine":
            wire.update(ClockMin=self.ad["ClockMin"], ClockDay=self.ad["ClockDay"])
        return wire


class AdStore:
    """Every connected daemon's ads, and the queries over them."""

    def __init__(self) -> None:
        self.publishers: dict[Address, Publisher] = {}

    def apply(self, peer: Address, change: Advertise, now: float) -> tuple[Advertise, list[str]]:
        """Store a change. Return the accepted part, and the reasons for refusing the rest.

        A refused ad also removes its previous version.
        """
        publisher = self.publishers.setdefault(peer, Publisher())
        accepted = Advertise(None, {}, [], change.settled, change.refused)
        problems: list[str] = []
        accepted.gone += [name for name in change.gone if publisher.entries.pop(name, None)]
        wires = change.ads
        if change.shared is not None:
            try:
                publisher.shared = ClassAd.from_wire(change.shared)
                accepted.shared = publisher.shared_wire = change.shared
                wires = {name: entry.wire for name, entry in publisher.entries.items()} | wires
            except ParseError as error:
                problems.append(f"the shared ad: {error}")
        for name, wire in wires.items():
            try:
                publisher.add(name, _validated(peer, publisher, name, wire, now))
            except ValueError as error:
                problems.append(f"{name}: {error}")
                if publisher.entries.pop(name, None):
                    accepted.gone.append(name)
                continue
            if name in change.ads:
                accepted.ads[name] = wire
        return accepted, problems

    def forget(self, peer: Address) -> bool:
        """Drop a daemon's ads, and return whether it had published any."""
        return self.publishers.pop(peer, None) is not None

    def snapshot(self, peer: Address) -> Advertise:
        publisher = self.publishers[peer]
        return Advertise(
            publisher.shared_wire, {name: entry.wire for name, entry in publisher.entries.items()}
        )

    def query(self, query: "Query", now: float, after: Address = "") -> tuple[list[WireAd], Address]:
        """A page of the matching ads, and the `after` of the next page, if any. Raises QueryTooCostly."""
        limit, found = spent() + MAX_QUERY_UNITS, []
        for peer in self._publishers_after(after):
            if query.hosts and role_of(peer) == Role.NODE and short_host(name_of(peer)) not in query.hosts:
                continue
            if entries := self.publishers[peer].of_type(query.type):
                self.publishers[peer].shared.update(_timestamps(now))
            for entry in entries:
                if (wire := query.answer_for(entry, now)) is not None:
                    found.append(wire)
                    limit -= len(query.wanted or ())
                if spent() > limit:
                    raise QueryTooCostly
            if len(found) >= ADS_PER_PAGE:
                return found, peer
        return found, ""

    def node_ads(self, after: Address, now: float) -> NodeAds:
        """A page of the nodes' ads as they sent them, in which slots do not repeat what they share."""
        page, count = NodeAds([], now), 0
        for peer in self._publishers_after(after):
            if role_of(peer) == Role.NODE:
                ads = self.snapshot(peer)
                ads.shared = self.publishers[peer].shared_wire | _timestamps(now)
                page.nodes.append(ads)
                if (count := count + len(ads.ads)) >= ADS_PER_PAGE:
                    page.next_after = peer
                    break
        return page

    def totals(self, now: float) -> WireAd:
        """The pool's totals of slots and jobs, for the collector's own ad."""
        states = Counter(entry.ad.string("State", now, "") for entry in self._of_type("machine"))
        totals = {f"Hosts{state}": states[state] for state in ("Claimed", "Unclaimed", "Owner")}
        for jobs in ("RunningJobs", "IdleJobs"):
            totals[jobs] = sum(
                entry.ad.integer(f"Total{jobs}", now, 0) for entry in self._of_type("scheduler")
            )
        return totals | {"HostsTotal": states.total()}

    def could_run(self, job: ClassAd, now: float) -> bool:
        """Whether any slot could ever run the job. The first few are tried alone, as most jobs fit one."""
        slots = (entry.stamped(now) for entry in self._of_type("machine"))
        few = list(islice(slots, FIRST_SLOTS))
        if could_run(job, few, now, MAX_FEASIBILITY_UNITS):
            return True
        return len(few) == FIRST_SLOTS and could_run(job, [*few, *slots], now, MAX_FEASIBILITY_UNITS)

    def _of_type(self, my_type: str) -> Iterator[StoredAd]:
        return (entry for publisher in self.publishers.values() for entry in publisher.of_type(my_type))

    def _publishers_after(self, after: Address) -> list[Address]:
        peers = sorted(self.publishers)
        return peers[bisect_right(peers, after) :]


class Query:
    """Which ads a caller wants, and which of their attributes."""

    def __init__(
        self, my_type: str, constraint: Expr | None, names: list[str] | None, hosts: Iterable[str] = ()
    ) -> None:
        self.type = my_type.lower()
        self.hosts = set(map(short_host, hosts))
        self.wanted = None if names is None else sorted({"name", "mytype", *map(str.lower, names)})
        self._constraint = constraint
        self._publisher: Publisher | None = None
        self._inherited: WireAd = {}
        """The wanted attributes that `_publisher`'s ads share."""
        tested = [name for _, name in constraint.references] if constraint else []
        self._lists_children = self.wanted is None or reads_children([*self.wanted, *tested])

    def answer_for(self, entry: StoredAd, now: float) -> WireAd | None:
        """The ad as it is to be sent, or None if it does not meet the constraint."""
        if self._lists_children and entry.ad.lookup("partitionableslot") is True:
            entry = entry.with_children(now)
        ad = entry.stamped(now)
        if self._constraint is not None and not is_true(self._constraint.evaluate(ad, None, now)):
            return None
        return entry.to_full_wire(now) if self.wanted is None else self._projected(entry, self.wanted, now)

    def _projected(self, entry: StoredAd, names: list[str], now: float) -> WireAd:
        """These attributes, and those that they read."""
        if entry.publisher is not self._publisher:
            self._publisher, self._inherited = entry.publisher, entry.publisher.shared.own_wire(names)
        wire = self._inherited | entry.ad.own_wire(names)
        if bytes not in map(type, wire.values()):
            return wire
        if (reads := entry.ad.reads(names)).opaque:
            return entry.to_full_wire(now)
        return entry.ad.project(sorted(reads.own)).to_wire()


def _timestamps(now: float) -> WireAd:
    """A daemon that is in session has just been heard from, and its ads are current."""
    return {"MyCurrentTime": int(now), "LastHeardFrom": int(now)}


def _validated(peer: Address, publisher: Publisher, name: str, wire: WireAd, now: float) -> StoredAd:
    """The parsed ad. Raises ValueError if it is malformed, or if the peer may not send it."""
    if name not in publisher.entries and len(publisher.entries) >= MAX_ADS_PER_DAEMON:
        raise ValueError(f"a daemon may have at most {MAX_ADS_PER_DAEMON:,} ads")
    ad = ClassAd.from_wire(wire, publisher.shared)
    types = _TYPES[role_of(peer)]
    if ad.get("MyType") not in types:
        raise ValueError(f"its MyType must be {' or '.join(types)}")
    if ad.get("Name") != name:
        raise ValueError("it has another Name")
    owner = name_of(peer)
    attribute = {"Machine": "Machine", "Scheduler": "Name", "Submitter": "ScheddName"}.get(ad["MyType"])
    if attribute and ad.get(attribute) != owner:
        raise ValueError(f"its {attribute} must be {owner}")
    if ad["MyType"] == "Machine":
        if name.partition("@")[2] != owner:
            raise ValueError(f"its Name must end in @{owner}")
        if isinstance(ad.get("TimeZone"), Expr):
            raise ValueError("its TimeZone must be a plain string")
    entry = StoredAd(publisher, wire, ad)
    entry.stamped(now)
    return entry
