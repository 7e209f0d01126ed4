"""Slots, grouped by the values of the attributes that some expression reads.

Slots of one class are alike to that expression, so one evaluation answers for all of them. A slot that
no job could be given has its bit, and no classes.
"""

from collections.abc import Collection, Iterable, Iterator

from roost.classads import ClassAd, Expr

from . import references
from .references import References

MAX_UNUSED_PARTITIONS = 64


class IndexedSlot:
    __slots__ = ("ad", "advertised", "bit", "classes", "name", "node", "weight")

    def __init__(self, node: str, name: str, ad: ClassAd) -> None:
        self.node = node
        self.name = name
        self.advertised = ad
        self.ad = ad
        """What it advertised, less what has been promised."""
        self.bit = 0
        self.weight = 0.0
        self.classes: dict[Partition, SlotClass] = {}


class SlotClass:
    __slots__ = ("mask",)

    def __init__(self) -> None:
        self.mask = 0


class Partition:
    def __init__(self, names: frozenset[str] | None) -> None:
        self.names = names
        """None: each version of each slot is a class of its own."""
        self.classes: dict[object, SlotClass] = {}
        """Empty ones are kept for a while, because slots often return to earlier values."""
        self.outdated: dict[IndexedSlot, None] = {}
        """Slots that are classed again when a class is next needed. A run of changes then costs one."""
        self.moved = 0
        """The slots that have come, gone or changed class since the matcher last looked."""
        self.users = 0

    def settle(self) -> None:
        for slot in self.outdated:
            self.place(slot)
        self.outdated.clear()

    def place(self, slot: IndexedSlot) -> None:
        key = object() if self.names is None else fingerprint(slot.ad, self.names)
        home = self.classes.get(key)
        if home is None:
            home = self.classes[key] = SlotClass()
        if former := slot.classes.get(self):
            former.mask ^= slot.bit
        self.moved |= slot.bit
        home.mask = home.mask | slot.bit if home.mask else slot.bit
        slot.classes[self] = home

    def remove(self, slot: IndexedSlot) -> None:
        slot.classes.pop(self).mask ^= slot.bit
        self.outdated.pop(slot, None)
        self.moved |= slot.bit


class SlotIndex:
    def __init__(self) -> None:
        self.everything = 0
        self.classed: dict[IndexedSlot, None] = {}
        self.partitions: dict[frozenset[str] | None, Partition] = {}
        self.links: dict[str, References] = {}
        """For each attribute that anything reads, what it reads in turn."""
        self.links_grew = False
        self._slots: dict[int, IndexedSlot] = {}
        self._readers: dict[frozenset[str], list[Partition]] = {}
        """The partitions that read any of these names. Worked out once in a cycle."""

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
        slot.bit = (self.everything + 1) & ~self.everything
        self.everything |= slot.bit
        self._slots[slot.bit.bit_length()] = slot

    def remove(self, slot: IndexedSlot) -> None:
        self.unclass(slot)
        del self._slots[slot.bit.bit_length()]
        self.everything ^= slot.bit

    def classify(self, slot: IndexedSlot, former: ClassAd) -> bool:
        """Class a slot by its new ad, and say whether anything that is read has changed."""
        ad = slot.ad
        if slot not in self.classed:
            self.classed[slot] = None
            self._link(ad, self.links)
            for partition in self.partitions.values():
                partition.place(slot)
            return True
        names = self.links.keys()
        suspects = names & {*ad.attrs, *former.attrs} if ad.parent is former.parent else names
        changed = frozenset(name for name in suspects if not _same(former.lookup(name), ad.lookup(name)))
        if not all(_is_plain(former.lookup(name)) and _is_plain(ad.lookup(name)) for name in changed):
            self._link(ad, names)
        return self.regroup(slot, changed)

    def unclass(self, slot: IndexedSlot) -> None:
        if slot in self.classed:
            del self.classed[slot]
            for partition in self.partitions.values():
                partition.remove(slot)

    def regroup(self, slot: IndexedSlot, changed: frozenset[str]) -> bool:
        readers = self._readers.get(changed)
        if readers is None:
            readers = [each for names, each in self.partitions.items() if names is None or names & changed]
            self._readers[changed] = readers
        for partition in readers:
            partition.outdated[slot] = None
        return bool(readers)

    def link(self, name: str) -> References:
        """What this attribute reads in any slot. From now on, changes to it are noticed."""
        if name not in self.links:
            self.links[name] = References()
            for slot in self.classed:
                self._link(slot.ad, (name,))
        return self.links[name]

    def partition(self, names: frozenset[str] | None) -> Partition:
        partition = self.partitions.get(names)
        if partition is None:
            partition = self.partitions[names] = Partition(names)
            self._readers.clear()
            for slot in self.classed:
                partition.place(slot)
            partition.moved = 0
        return partition

    def drop_unused(self) -> None:
        """Some are kept for the next job, since making one costs a pass over the pool."""
        self._readers.clear()
        if None in self.partitions and not self.partitions[None].users:
            self._drop(self.partitions[None])
        if len(self.partitions) > MAX_UNUSED_PARTITIONS:
            unused = [partition for partition in self.partitions.values() if not partition.users]
            for partition in unused[:-MAX_UNUSED_PARTITIONS]:
                self._drop(partition)

    def _drop(self, partition: Partition) -> None:
        del self.partitions[partition.names]
        for slot in self.classed:
            del slot.classes[partition]

    def _link(self, ad: ClassAd, names: Iterable[str]) -> None:
        for name in names:
            expr = ad.lookup(name)
            if isinstance(expr, Expr) and not self.links[name].covers(more := references.in_slot(expr, ad)):
                self.links[name] = self.links[name].union(more)
                self.links_grew = True


def fingerprint(ad: ClassAd, names: Collection[str]) -> tuple[object, ...]:
    """Equal for ads that hold the same under these names. To Python, 1, 1.0 and true would be the same."""
    values = [*map(ad.lookup, names)]
    return *values, *map(type, values)


def _is_plain(value: object) -> bool:
    """A change from one such value to another cannot make an expression read more."""
    return value is not None and not isinstance(value, Expr)


def _same(one: object, other: object) -> bool:
    return one is other or (type(one) is type(other) and one == other)
