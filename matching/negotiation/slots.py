"""The pool's slots: what nodes advertise, less what has been promised and not yet settled."""

from collections import Counter, defaultdict

from msgspec import Struct

from roost.classads import ClassAd, Expr

from ..resources import STEPS, ResourceShare, portion, remainder, resource_names, usable_devices
from .search.request_sizes import CARVED, RequestSize, weigh
from .search.slot_index import IndexedSlot, SlotIndex
from .settings import NegotiatorSettings

OFFERED_STATES = ("Unclaimed", "Owner")


class UnsettledMatch(Struct, gc=False):
    job: ClassAd
    portion: ResourceShare | None
    """None: the whole slot."""
    weight: float
    size: RequestSize | None = None
    """The same as the portion, if that is the job's usual one."""


class Slots:
    def __init__(self, policy: NegotiatorSettings) -> None:
        self.index = SlotIndex()
        self.free = 0
        self.claimed = 0
        """Slots whose claim could be preempted."""
        self.choosy = 0
        """Slots whose Rank can tell jobs apart."""
        self.partitionable = 0
        self.hosts = 0
        """Slots that are not dynamic."""
        self.changed = 0
        """Slots that have changed in a way that matters since the last cycle."""
        self.weight = 0.0
        self.custom_resources: set[str] = set()
        self._policy = policy
        self._by_weight: dict[float, int] = {}
        self._nodes: defaultdict[str, dict[str, IndexedSlot]] = defaultdict(dict)
        self._promises: dict[tuple[str, str], dict[str, UnsettledMatch]] = {}
        self._outdated: dict[IndexedSlot, None] = {}
        self._carriers: dict[tuple[str, object], IndexedSlot] = {}
        self._parents: dict[tuple[str, object], IndexedSlot] = {}
        self._children: defaultdict[tuple[str, object], dict[IndexedSlot, None]] = defaultdict(dict)

    def of_node(self, node: str) -> dict[str, IndexedSlot]:
        return self._nodes.get(node, {})

    def carrier(self, node: str, claim: str) -> IndexedSlot | None:
        """The slot that says it has this claim."""
        return self._carriers.get((node, claim))

    def host(self, slot: IndexedSlot) -> IndexedSlot | None:
        """The slot that is offered again when this one's claim ends."""
        return slot if slot.bit & self.hosts else self._parents.get(_family(slot))

    def children(self, host: IndexedSlot) -> list[IndexedSlot]:
        return list(self._children.get(_family(host), ())) if host.bit & self.partitionable else []

    def as_heavy_as(self, slot: IndexedSlot) -> int:
        """The slots that are taken whole, and weigh at least as much as this one."""
        heavy = sum(mask for weight, mask in self._by_weight.items() if weight >= slot.weight)
        return heavy & ~self.partitionable

    def advertise(self, node: str, name: str, ad: ClassAd) -> None:
        """Takes effect at the next `refresh`."""
        slot = self._nodes[node].get(name)
        if slot is None:
            slot = self._nodes[node][name] = IndexedSlot(node, name, ad)
            self.index.add(slot)
            self.changed |= slot.bit
        else:
            self._unlist(slot)
            if ad.lookup("publicclaimid") != slot.advertised.lookup("publicclaimid"):
                self.changed |= slot.bit
        slot.advertised = ad
        self._list(slot)
        self._outdated[slot] = None

    def withdraw(self, node: str, name: str) -> None:
        if slot := self.of_node(node).pop(name, None):
            self._unlist(slot)
            self._outdated.pop(slot, None)
            self.index.remove(slot)
            self._offer(slot, free=False, claimed=False)
            self._set_weight(slot, 0.0)
            self.changed |= slot.bit
            if not self._nodes[node]:
                del self._nodes[node]

    def configure(self, policy: NegotiatorSettings) -> None:
        self._policy = policy
        self._outdated |= dict.fromkeys(self.index.each_of(self.index.everything))

    def refresh(self, now: float) -> None:
        for slot in self._outdated:
            promises = self._promises.get((slot.node, slot.name), {})
            divisible = bool(slot.bit & self.partitionable)
            ad = _less(slot.advertised, list(promises.values()), now) if divisible else slot.advertised
            state = ad.string("State", now, "Unclaimed")
            free = state in OFFERED_STATES and (_has_cores(ad, now) if divisible else not promises)
            claimed = state == "Claimed" and not (divisible or promises)
            if self._show(slot, ad) | self._offer(slot, free and bool(slot.bit & self.hosts), claimed):
                self.changed |= slot.bit
            self._set_weight(slot, weigh(slot.advertised, self._policy.uses_slot_weights, now))
        self._outdated.clear()

    def quote(self, slot: IndexedSlot, job: ClassAd, size: RequestSize | None, now: float) -> UnsettledMatch:
        """What the job would take of a slot that fits it."""
        if not slot.bit & self.partitionable:
            return UnsettledMatch(job, None, slot.weight)
        if size:
            return UnsettledMatch(job, size.portion, size.weight, size)
        taken = portion(job, slot.ad, now)
        return UnsettledMatch(
            job, taken, weigh(ClassAd(taken.amounts, slot.ad), self._policy.uses_slot_weights, now)
        )

    def promise(self, slot: IndexedSlot, claim: str, promise: UnsettledMatch, now: float) -> None:
        self._promises.setdefault((slot.node, slot.name), {})[claim] = promise
        taken = promise.portion
        if promise.size:
            if slot.ad is slot.advertised:
                slot.ad = slot.ad.copy()
            promise.size.take_from(slot.ad)
            self.index.regroup(slot, CARVED)
        elif taken:
            slot.ad = remainder(slot.ad, taken, now)
            names = [*taken.amounts, *(f"Available{name}" for name in taken.devices)]
            self.index.regroup(slot, frozenset(map(str.lower, names)))
        if not (taken and _has_cores(slot.ad, now)):
            self._offer(slot, free=False, claimed=False)

    def redeem(self, node: str, name: str, claim: str) -> None:
        """The slot's own ad now tells the truth about this claim."""
        promises = self._promises.get((node, name), {})
        if promises.pop(claim, None):
            if not promises:
                del self._promises[node, name]
            if slot := self.of_node(node).get(name):
                self._outdated[slot] = None

    def validate(self) -> None:
        assert not self.free & self.claimed
        assert not self.free & ~self.hosts
        assert sum(map(len, self._nodes.values())) == len(self.index)
        classed = sum(slot.bit for slot in self.index.classed)
        for partition in self.index.partitions.values():
            assert sum(home.mask for home in partition.classes.values()) == classed
        for (node, name), promises in self._promises.items():
            slot = self.of_node(node).get(name)
            if slot and not slot.bit & self.partitionable:
                assert not slot.bit & self.free, f"{name} is both promised and on offer"
                assert sum(promise.portion is None for promise in promises.values()) <= 1

    def _show(self, slot: IndexedSlot, ad: ClassAd) -> bool:
        """Says whether that is news to matching, which tries a dynamic slot only for preemption."""
        former, slot.ad = slot.ad, ad
        if slot.bit & self.hosts or slot.bit & self.choosy or self._policy.preemption_requirements:
            return self.index.classify(slot, former)
        self.index.unclass(slot)
        return False

    def _set_weight(self, slot: IndexedSlot, weight: float) -> None:
        if weight == slot.weight:
            return
        if slot.weight and (others := self._by_weight.pop(slot.weight) ^ slot.bit):
            self._by_weight[slot.weight] = others
        if weight:
            self._by_weight[weight] = self._by_weight.get(weight, 0) | slot.bit
        self.weight += weight - slot.weight
        slot.weight = weight

    def _offer(self, slot: IndexedSlot, free: bool, claimed: bool) -> bool:
        """Says whether that is news."""
        news = False
        if free != bool(self.free & slot.bit):
            self.free ^= slot.bit
            news = True
        if claimed != bool(self.claimed & slot.bit):
            self.claimed ^= slot.bit
            news = True
        return news

    def _list(self, slot: IndexedSlot) -> None:
        ad = slot.advertised
        if ad.lookup("dynamicslot") is True:
            self._children[_family(slot)][slot] = None
        else:
            self.hosts |= slot.bit
            if ad.lookup("partitionableslot") is True:
                self.partitionable |= slot.bit
                self._parents[_family(slot)] = slot
        if isinstance(ad.lookup("rank"), Expr):
            self.choosy |= slot.bit
        if claim := ad.lookup("publicclaimid"):
            self._carriers[slot.node, claim] = slot
        self.custom_resources.update(map(str.lower, resource_names(ad)[len(STEPS) :]))

    def _unlist(self, slot: IndexedSlot) -> None:
        family, claim = _family(slot), (slot.node, slot.advertised.lookup("publicclaimid"))
        if self._carriers.get(claim) is slot:
            del self._carriers[claim]
        if self._parents.get(family) is slot:
            del self._parents[family]
        if not slot.bit & self.hosts:
            del self._children[family][slot]
            if not self._children[family]:
                del self._children[family]
        others = ~slot.bit
        self.hosts &= others
        self.partitionable &= others
        self.choosy &= others


def _family(slot: IndexedSlot) -> tuple[str, object]:
    return slot.node, slot.advertised.lookup("slotid")


def _has_cores(ad: ClassAd, now: float) -> bool:
    return ad.real("Cpus", now, 0.0) >= 1


def _less(ad: ClassAd, promises: list[UnsettledMatch], now: float) -> ClassAd:
    amounts: Counter[str] = Counter()
    for promise in promises:
        if taken := promise.portion:
            amounts.update(taken.amounts)
            # The list may have changed since the promise, so choose again, as the node will.
            for name, positions in taken.devices.items():
                chosen = usable_devices(promise.job, ad, name, now)[: len(positions)]
                ad = remainder(ad, ResourceShare({}, {name: chosen}), now)
    return remainder(ad, ResourceShare(dict(amounts), {}), now) if amounts else ad
