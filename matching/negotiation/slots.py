"""The negotiator's view of the slots: what startds advertise, less what pending matches will take."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from msgspec import Struct

from roost.classads import ClassAd, Expr, is_true

from ..resources import STEPS, ResourceShare, portion, remainder, resource_names, usable_devices
from .search.request_queue import Amounts, most_offered
from .search.request_sizes import STANDARD_RESOURCES, RequestSize, slot_weight
from .search.slot_index import IndexedSlot, SlotIndex
from .settings import NegotiatorSettings

OFFERED_STATES = ("Unclaimed", "Owner")


class Promise(Struct, gc=False):
    """The resources set aside for a match until the slot's ad shows its outcome."""

    job: ClassAd
    portion: ResourceShare | None
    """The part of a partitionable slot, or None for the whole slot."""
    weight: float
    size: RequestSize | None = None
    """The portion as a precomputed size, if it is the job's usual one."""


class Slots:
    """Every slot of the pool, with masks of those that are free, claimed and so on."""

    def __init__(self, settings: NegotiatorSettings) -> None:
        self.index = SlotIndex()
        self.free = 0
        self.claimed = 0
        """Slots whose claim could be preempted."""
        self.with_rank = 0
        """Slots whose Rank can tell jobs apart."""
        self.partitionable = 0
        self.base_slots = 0
        """Static and partitionable slots: all but the dynamic ones."""
        self.changed = 0
        """Slots that have changed in a way that matters since the last cycle."""
        self.weight = 0.0
        self.custom_resources: set[str] = set()
        self._settings = settings
        self._by_weight: dict[float, int] = {}
        self._nodes: defaultdict[str, dict[str, IndexedSlot]] = defaultdict(dict)
        self._promises: dict[tuple[str, str], dict[str, Promise]] = {}
        self._outdated: dict[IndexedSlot, None] = {}
        self._by_claim: dict[tuple[str, object], IndexedSlot] = {}
        self._parents: dict[tuple[str, object], IndexedSlot] = {}
        self._children: defaultdict[tuple[str, object], dict[IndexedSlot, None]] = defaultdict(dict)

    def of_node(self, node: str) -> dict[str, IndexedSlot]:
        return self._nodes.get(node, {})

    def with_claim(self, node: str, claim: str) -> IndexedSlot | None:
        """The slot that advertises this claim."""
        return self._by_claim.get((node, claim))

    def base_slot(self, slot: IndexedSlot) -> IndexedSlot | None:
        """A dynamic slot's partitionable parent, or any other slot itself."""
        return slot if slot.bit & self.base_slots else self._parents.get(_parent_key(slot))

    def children(self, base_slot: IndexedSlot) -> list[IndexedSlot]:
        return (
            list(self._children.get(_parent_key(base_slot), ())) if base_slot.bit & self.partitionable else []
        )

    def free_amounts(self) -> Iterator[Amounts]:
        return (most_offered(slot.ad) for slot in self.index.each_of(self.free))

    def as_heavy_as(self, slot: IndexedSlot) -> int:
        """The slots that are taken whole, and weigh at least as much as this one."""
        heavy = sum(mask for weight, mask in self._by_weight.items() if weight >= slot.weight)
        return heavy & ~self.partitionable

    def advertise(self, node: str, name: str, ad: ClassAd) -> None:
        """Store a slot's new ad, which takes effect at the next `refresh`."""
        slot = self._nodes[node].get(name)
        if slot is None:
            slot = self._nodes[node][name] = IndexedSlot(node, name, ad)
            self.index.add(slot)
            self.changed |= slot.bit
        else:
            self._unregister(slot)
            if ad.lookup("publicclaimid") != slot.advertised.lookup("publicclaimid"):
                self.changed |= slot.bit
        slot.advertised = ad
        self._register(slot)
        self._outdated[slot] = None

    def withdraw(self, node: str, name: str) -> None:
        if slot := self.of_node(node).pop(name, None):
            self._unregister(slot)
            self._outdated.pop(slot, None)
            self.index.remove(slot)
            self._set_availability(slot, free=False, claimed=False)
            self._set_weight(slot, 0.0)
            self.changed |= slot.bit
            if not self._nodes[node]:
                del self._nodes[node]

    def configure(self, settings: NegotiatorSettings) -> None:
        self._settings = settings
        self._outdated |= dict.fromkeys(self.index.each_of(self.index.everything))

    def refresh(self, now: float) -> None:
        for slot in self._outdated:
            promises = self._promises.get((slot.node, slot.name), {})
            is_partitionable = bool(slot.bit & self.partitionable)
            ad = (
                _minus_promises(slot.advertised, list(promises.values()), now)
                if is_partitionable
                else slot.advertised
            )
            constraint = self._settings.slot_constraint
            is_used = constraint is None or is_true(constraint.evaluate(slot.advertised, None, now))
            state = ad.string("State", now, "Unclaimed") if is_used else ""
            free = state in OFFERED_STATES and (_has_cores(ad, now) if is_partitionable else not promises)
            claimed = state == "Claimed" and not (is_partitionable or promises)
            if self._set_ad(slot, ad) | self._set_availability(
                slot, free and bool(slot.bit & self.base_slots), claimed
            ):
                self.changed |= slot.bit
            weight = slot_weight(slot.advertised, self._settings.uses_slot_weights, now)
            self._set_weight(slot, weight if is_used else 0.0)
        self._outdated.clear()

    def prepare_promise(
        self, slot: IndexedSlot, job: ClassAd, size: RequestSize | None, now: float
    ) -> Promise:
        """What the job would take of a slot that fits it. Nothing is set aside until `promise`."""
        if not slot.bit & self.partitionable:
            return Promise(job, None, slot.weight)
        if size:
            return Promise(job, size.portion, size.weight, size)
        taken = portion(job, slot.ad, now)
        return Promise(
            job, taken, slot_weight(ClassAd(taken.amounts, slot.ad), self._settings.uses_slot_weights, now)
        )

    def promise(self, slot: IndexedSlot, claim: str, promise: Promise, now: float) -> None:
        self._promises.setdefault((slot.node, slot.name), {})[claim] = promise
        taken = promise.portion
        if promise.size:
            if slot.ad is slot.advertised:
                slot.ad = slot.ad.copy()
            promise.size.take_from(slot.ad)
            self.index.mark_changed(slot, STANDARD_RESOURCES)
        elif taken:
            slot.ad = remainder(slot.ad, taken, now)
            names = [*taken.amounts, *(f"Available{name}" for name in taken.devices)]
            self.index.mark_changed(slot, frozenset(map(str.lower, names)))
        if not (taken and _has_cores(slot.ad, now)):
            self._set_availability(slot, free=False, claimed=False)

    def drop_promise(self, node: str, name: str, claim: str) -> None:
        """Stop setting resources aside for a claim, because the slot's ad now shows its outcome."""
        promises = self._promises.get((node, name), {})
        if promises.pop(claim, None):
            if not promises:
                del self._promises[node, name]
            if slot := self.of_node(node).get(name):
                self._outdated[slot] = None

    def validate(self) -> None:
        assert not self.free & self.claimed
        assert not self.free & ~self.base_slots
        assert sum(map(len, self._nodes.values())) == len(self.index)
        classified = sum(slot.bit for slot in self.index.classified)
        for partition in self.index.partitions.values():
            assert sum(slot_class.mask for slot_class in partition.classes.values()) == classified
        for (node, name), promises in self._promises.items():
            slot = self.of_node(node).get(name)
            if slot and not slot.bit & self.partitionable:
                assert not slot.bit & self.free, f"{name} is both promised and on offer"
                assert sum(promise.portion is None for promise in promises.values()) <= 1

    def _set_ad(self, slot: IndexedSlot, ad: ClassAd) -> bool:
        """Set the ad that matching sees, and return whether anything that matching reads has changed.

        A dynamic slot is classified only if it could be preempted.
        """
        former, slot.ad = slot.ad, ad
        if slot.bit & self.base_slots or slot.bit & self.with_rank or self._settings.preemption_requirements:
            return self.index.classify(slot, former)
        self.index.unclassify(slot)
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

    def _set_availability(self, slot: IndexedSlot, free: bool, claimed: bool) -> bool:
        """Update the `free` and `claimed` masks, and return whether either changed."""
        changed = False
        if free != bool(self.free & slot.bit):
            self.free ^= slot.bit
            changed = True
        if claimed != bool(self.claimed & slot.bit):
            self.claimed ^= slot.bit
            changed = True
        return changed

    def _register(self, slot: IndexedSlot) -> None:
        ad = slot.advertised
        if ad.lookup("dynamicslot") is True:
            self._children[_parent_key(slot)][slot] = None
        else:
            self.base_slots |= slot.bit
            if ad.lookup("partitionableslot") is True:
                self.partitionable |= slot.bit
                self._parents[_parent_key(slot)] = slot
        if isinstance(ad.lookup("rank"), Expr):
            self.with_rank |= slot.bit
        if claim := ad.lookup("publicclaimid"):
            self._by_claim[slot.node, claim] = slot
        self.custom_resources.update(map(str.lower, resource_names(ad)[len(STEPS) :]))

    def _unregister(self, slot: IndexedSlot) -> None:
        parent_key, claim = _parent_key(slot), (slot.node, slot.advertised.lookup("publicclaimid"))
        if self._by_claim.get(claim) is slot:
            del self._by_claim[claim]
        if self._parents.get(parent_key) is slot:
            del self._parents[parent_key]
        if not slot.bit & self.base_slots:
            del self._children[parent_key][slot]
            if not self._children[parent_key]:
                del self._children[parent_key]
        others = ~slot.bit
        self.base_slots &= others
        self.partitionable &= others
        self.with_rank &= others


def _parent_key(slot: IndexedSlot) -> tuple[str, object]:
    return slot.node, slot.advertised.lookup("slotid")


def _has_cores(ad: ClassAd, now: float) -> bool:
    return ad.real("Cpus", now, 0.0) >= 1


def _minus_promises(ad: ClassAd, promises: list[Promise], now: float) -> ClassAd:
    amounts: Counter[str] = Counter()
    for promise in promises:
        if taken := promise.portion:
            amounts.update(taken.amounts)
            # The list may have changed since the promise, so choose again, as the node will.
            for name, positions in taken.devices.items():
                chosen = usable_devices(promise.job, ad, name, now)[: len(positions)]
                ad = remainder(ad, ResourceShare({}, {name: chosen}), now)
    return remainder(ad, ResourceShare(dict(amounts), {}), now) if amounts else ad
