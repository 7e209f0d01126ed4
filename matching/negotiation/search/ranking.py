"""The search for a job profile's best slots, in rank order, during one cycle.

Profiles with the same rank terms share one ranking, and each walks down it once. A rank is evaluated only
among the slots that the more important ranks leave tied, and tests only for the leading slot.

A slot that a match makes worse moves down the ranking. One that a match makes better keeps its position until
the next cycle, so no search has to go back.
"""

from bisect import bisect_left, bisect_right, insort

from .match_cache import JobProfile
from .slot_index import IndexedSlot, SlotIndex, without

Key = tuple[float, ...]


def any_fit(profile: JobProfile, mask: int, index: SlotIndex, now: float) -> IndexedSlot | None:
    while mask := mask & ~profile.refused:
        slot = index.any_of(mask)
        if profile.passes(profile.tests, slot, now):
            return slot
    return None


def rank_key(profile: JobProfile, slot: IndexedSlot, now: float) -> Key:
    """The slot's sort key for this profile. Lower is better."""
    return tuple([profile.answer(term, slot, now) for term in profile.ranks])


class Ranking:
    """Slots sorted lazily into ties. A key with too few ranks holds slots not yet sorted further."""

    def __init__(self, mask: int) -> None:
        self.ties: dict[Key, int] = {(): mask}
        self._keys: list[Key] = [()]

    def after(self, key: Key, wanted: int) -> Key | None:
        """The next tie that has one of the wanted slots."""
        keys, ties = self._keys, self.ties
        for at in range(bisect_right(keys, key), len(keys) if wanted else 0):
            if ties[keys[at]] & wanted:
                return keys[at]
        return None

    def move_down(self, mask: int, key: Key, worse: Key) -> None:
        if rest := self.ties[key] ^ mask:
            self.ties[key] = rest
        else:
            del self.ties[key], self._keys[bisect_left(self._keys, key)]
        if worse in self.ties:
            self.ties[worse] |= mask
        else:
            self.ties[worse] = mask
            insort(self._keys, worse)


class Search:
    """One job profile's cursor in a ranking."""

    def __init__(
        self, profile: JobProfile, ranking: Ranking, offered: int, index: SlotIndex, now: float
    ) -> None:
        self._profile = profile
        self._ranking = ranking
        self._index = index
        self._now = now
        self._key: Key | None = () if any_fit(profile, offered, index, now) else None
        self._round = 0
        """The slots of the current tie that are left in this round-robin pass."""

    def best(self, offered: int) -> IndexedSlot | None:
        """The best offered slot that fits. One that a call leaves out may be skipped for good."""
        profile, ranking, now = self._profile, self._ranking, self._now
        while (key := self._key) is not None:
            tie = ranking.ties.get(key, 0) & offered
            self._round = self._round & tie or without(tie, profile.refused)
            if not self._round:
                self._key = ranking.after(key, without(offered, profile.refused))
            elif len(key) < len(profile.ranks):
                parts = profile.split(profile.ranks[len(key)], self._round, self._index, now)
                for value, part in parts.items():
                    ranking.move_down(part, key, (*key, value))
            elif not self._move_if_worse(slot := self._index.first_of(self._round), key):
                if profile.fits(slot, now):
                    return slot
                self._round = without(self._round, profile.refused)
        return None

    def rotate(self, slot: IndexedSlot) -> None:
        """Put the slot that `best` gave behind the others of its tie."""
        self._round ^= slot.bit

    def _move_if_worse(self, slot: IndexedSlot, key: Key) -> bool:
        """If the slot now ranks below its tie, move it down with the others that have changed alike."""
        ranks = self._profile.ranks
        for level, term in enumerate(ranks):
            present: float = self._profile.answer(term, slot, self._now)
            if present > key[level]:
                alike = self._ranking.ties[key]
                for deciding in ranks[: level + 1]:
                    alike &= slot.classes[deciding.partition].mask
                self._ranking.move_down(alike, key, (*key[:level], present))
                return True
            if present < key[level]:
                break
        return False
