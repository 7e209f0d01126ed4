"""Slots, grouped into classes by the values of the attributes that an expression reads.

An expression cannot tell the slots of one class apart, so one evaluation answers for all of them. A slot that
no job could be given has a bit, but no classes.
"""

from collections.abc import Collection, Iterable, Iterator

from roost.classads import ClassAd, Expr

from ... import references
from ...references import References

MAX_UNUSED_PARTITIONS = 64


class IndexedSlot:
    """A slot with its bit in every mask, and its class in each partition."""

    __slots__ = ("ad", "advertised", "classes", "name", "node", "position", "weight")

    def __init__(self, node: str, name: str, ad: ClassAd) -> None:
        self.node = node
        self.name = name
        self.advertised = ad
        self.ad = ad
        """The advertised ad, less the resources promised to pending matches."""
        self.position = 0
        """The length of the slot's bit, or 0 until it is indexed."""
        self.weight = 0.0
        self.classes: dict[Partition, SlotClass] = {}

    @property
    def bit(self) -> int:
        """Made on each use, since keeping every slot's bit takes memory quadratic in the pool's size."""
        return 1 << (self.position - 1) if self.position else 0


class SlotClass:
    """The slots that have equal values for one partition's attributes."""

    __slots__ = ("mask",)

    def __init__(self) -> None:
        self.mask = 0


class Partition:
    """A division of all classified slots into classes, by the values of one set of attributes."""

    def __init__(self, names: frozenset[str] | None) -> None:
        self.names = names
        """The attributes. With None, each version of each slot is a class of its own."""
        self.classes: dict[object, SlotClass] = {}
        """By fingerprint. Empty classes stay a while, because slots often return to earlier values."""
        self.outdated: dict[IndexedSlot, None] = {}
        """Slots to classify again when a class is next needed, so that a run of changes is handled once."""
        self.moved = 0
        """The slots that have come, gone or changed class since the last `MatchCache.refresh`."""
        self.users = 0

    def settle(self) -> None:
        for slot in self.outdated:
            self.place(slot)
        self.outdated.clear()

    def place(self, slot: IndexedSlot) -> None:
        key = object() if self.names is None else fingerprint(slot.ad, self.names)
        slot_class = self.classes.get(key)
        if slot_class is None:
            slot_class = self.classes[key] = SlotClass()
        bit = slot.bit
        if former := slot.classes.get(self):
            former.mask ^= bit
        self.moved |= bit
        slot_class.mask |= bit
        slot.classes[self] = slot_class

    def remove(self, slot: IndexedSlot) -> None:
        slot.classes.pop(self).mask ^= slot.bit
        self.outdated.pop(slot, None)
        self.moved |= slot.bit


class SlotIndex:
    """Gives each slot a bit, and keeps a partition for each set of attributes that a criterion reads."""

    def __init__(self) -> None:
        self.everything = 0
        self.classified: dict[IndexedSlot, None] = {}
        self.partitions: dict[frozenset[str] | None, Partition] = {}
        self.tracked: dict[str, References] = {}
        """For each slot attribute that anything reads, what it reads in turn."""
        self.references_grew = False
        self._slots: dict[int, IndexedSlot] = {}
        self._readers: dict[frozenset[str], list[Partition]] = {}
        """For a set of names, the partitions that read any of them. Cached for one cycle."""

    def __len__(self) -> int:
        return len(self._slots)

    def any_of(self, mask: int) -> IndexedSlot:
        return self._slots[mask.bit_length()]

    def first_of(self, mask: int) -> IndexedSlot:
        return self._slots[(mask & -mask).bit_length()]

    def each_of(self, mask: int) -> Iterator[IndexedSlot]:
        while mask:
            slot = self.first_of(mask)
            mask ^= slot.bit
            yield slot

    def add(self, slot: IndexedSlot) -> None:
        slot.position = ((self.everything + 1) & ~self.everything).bit_length()
        self.everything |= slot.bit
        self._slots[slot.position] = slot

    def remove(self, slot: IndexedSlot) -> None:
        self.unclassify(slot)
        del self._slots[slot.position]
        self.everything ^= slot.bit

    def classify(self, slot: IndexedSlot, former: ClassAd) -> bool:
        """Classify a slot by its new ad, and return whether any tracked attribute has changed."""
        ad = slot.ad
        if slot not in self.classified:
            self.classified[slot] = None
            self._add_references(ad, self.tracked)
            for partition in self.partitions.values():
                partition.place(slot)
            return True
        names = self.tracked.keys()
        suspects = names & {*ad.attrs, *former.attrs} if ad.parent is former.parent else names
        changed = frozenset(name for name in suspects if not _same(former.lookup(name), ad.lookup(name)))
        if not all(_is_plain(former.lookup(name)) and _is_plain(ad.lookup(name)) for name in changed):
            self._add_references(ad, names)
        return self.mark_changed(slot, changed)

    def unclassify(self, slot: IndexedSlot) -> None:
        if slot in self.classified:
            del self.classified[slot]
            for partition in self.partitions.values():
                partition.remove(slot)

    def mark_changed(self, slot: IndexedSlot, changed: frozenset[str]) -> bool:
        readers = self._readers.get(changed)
        if readers is None:
            readers = [each for names, each in self.partitions.items() if names is None or names & changed]
            self._readers[changed] = readers
        for partition in readers:
            partition.outdated[slot] = None
        return bool(readers)

    def track(self, name: str) -> References:
        """Track changes to this slot attribute from now on, and return what it reads in any slot."""
        if name not in self.tracked:
            self.tracked[name] = References()
            for slot in self.classified:
                self._add_references(slot.ad, (name,))
        return self.tracked[name]

    def partition(self, names: frozenset[str] | None) -> Partition:
        partition = self.partitions.get(names)
        if partition is None:
            partition = self.partitions[names] = Partition(names)
            self._readers.clear()
            for slot in self.classified:
                partition.place(slot)
            partition.moved = 0
        return partition

    def drop_unused(self) -> None:
        """Drop unused partitions, but keep the newest: building one costs a pass over the pool."""
        self._readers.clear()
        if None in self.partitions and not self.partitions[None].users:
            self._drop(self.partitions[None])
        if len(self.partitions) > MAX_UNUSED_PARTITIONS:
            unused = [partition for partition in self.partitions.values() if not partition.users]
            for partition in unused[:-MAX_UNUSED_PARTITIONS]:
                self._drop(partition)

    def _drop(self, partition: Partition) -> None:
        del self.partitions[partition.names]
        for slot in self.classified:
            del slot.classes[partition]

    def _add_references(self, ad: ClassAd, names: Iterable[str]) -> None:
        for name in names:
            expr = ad.lookup(name)
            if isinstance(expr, Expr) and not self.tracked[name].covers(more := references.in_slot(expr, ad)):
                self.tracked[name] = self.tracked[name].union(more)
                self.references_grew = True


def fingerprint(ad: ClassAd, names: Collection[str]) -> tuple[object, ...]:
    """A key that is equal for ads with equal values. It includes types, since Python has 1 == 1.0 == True."""
    values = [*map(ad.lookup, names)]
    return *values, *map(type, values)


def _is_plain(value: object) -> bool:
    """Whether the value is a literal. A change between literals cannot make an expression read more."""
    return value is not None and not isinstance(value, Expr)


def _same(one: object, other: object) -> bool:
    return one is other or (type(one) is type(other) and one == other)
