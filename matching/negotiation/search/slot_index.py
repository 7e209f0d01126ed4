"""Slots, grouped into classes by the values of the attributes that an expression reads.

An expression cannot tell the slots of one class apart, so one evaluation answers for all of them. A slot that
no job could be given has a bit, but no classes.
"""

from collections import defaultdict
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
    """The slots that have equal values for one partition's attributes.

    The mask is stored without its low zeros. Otherwise an attribute that tells every slot apart, such as
    Name, would take memory quadratic in the pool's size.
    """

    __slots__ = ("_bits", "_shift", "size")

    def __init__(self, positions: Collection[int]) -> None:
        self.size = len(positions)
        self._shift = min(positions) - 1
        self._bits = mask_of(positions, self._shift) if self.size > 1 else 1

    @property
    def mask(self) -> int:
        return self._bits << self._shift

    def add(self, position: int) -> None:
        if not self.size:
            self._bits, self._shift = 1, position - 1
        elif position > self._shift:
            self._bits |= 1 << (position - 1 - self._shift)
        else:
            self._bits, self._shift = self._bits << (self._shift - position + 1) | 1, position - 1
        self.size += 1

    def remove(self, position: int) -> None:
        self.size -= 1
        self._bits = self._bits ^ 1 << (position - 1 - self._shift) if self.size else 0


class Partition:
    """A division of all classified slots into classes, by the values of one set of attributes."""

    def __init__(self, names: frozenset[str] | None, slots: Iterable[IndexedSlot]) -> None:
        self.names = names
        """The attributes. With None, each version of each slot is a class of its own."""
        self.classes: dict[object, SlotClass] = {}
        """By fingerprint. Empty classes stay a while, because slots often return to earlier values."""
        self.outdated: dict[IndexedSlot, None] = {}
        """Slots to classify again when a class is next needed, so that a run of changes is handled once."""
        self.moved: set[int] = set()
        """The positions of slots that have come, gone or changed class since `MatchCache.refresh`."""
        self.users = 0
        members: defaultdict[object, list[IndexedSlot]] = defaultdict(list)
        for slot in slots:
            members[object() if names is None else fingerprint(slot.ad, names)].append(slot)
        for key, alike in members.items():
            slot_class = self.classes[key] = SlotClass([slot.position for slot in alike])
            for slot in alike:
                slot.classes[self] = slot_class

    def settle(self) -> None:
        for slot in self.outdated:
            self.place(slot)
        self.outdated.clear()

    def place(self, slot: IndexedSlot) -> None:
        key = object() if self.names is None else fingerprint(slot.ad, self.names)
        position = slot.position
        if former := slot.classes.get(self):
            former.remove(position)
        if slot_class := self.classes.get(key):
            slot_class.add(position)
        else:
            slot_class = self.classes[key] = SlotClass((position,))
        self.moved.add(position)
        slot.classes[self] = slot_class

    def remove(self, slot: IndexedSlot) -> None:
        slot.classes.pop(self).remove(slot.position)
        self.outdated.pop(slot, None)
        self.moved.add(slot.position)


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
            partition = self.partitions[names] = Partition(names, self.classified)
            self._readers.clear()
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


def without(mask: int, others: int) -> int:
    """As `mask & ~others`, but with no negative number, for which Python would copy both twice more."""
    return mask ^ (mask & others)


def mask_of(positions: Collection[int], shift: int = 0) -> int:
    """The mask of these slots, shifted right. It is built as bytes, since each change of an int copies it."""
    data = bytearray((max(positions) - shift + 7) // 8)
    for position in positions:
        index = position - 1 - shift
        data[index >> 3] |= 1 << (index & 7)
    return int.from_bytes(data, "little")


def fingerprint(ad: ClassAd, names: Iterable[str]) -> tuple[object, ...]:
    """A key that is equal for ads with equal values. It includes types, since Python has 1 == 1.0 == True."""
    key: list[object] = []
    for name in names:
        value = ad.lookup(name)
        key += value, type(value)
    return tuple(key)


def _is_plain(value: object) -> bool:
    """Whether the value is a literal. A change between literals cannot make an expression read more."""
    return value is not None and not isinstance(value, Expr)


def _same(one: object, other: object) -> bool:
    return one is other or (type(one) is type(other) and one == other)
