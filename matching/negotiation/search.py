"""The best slots for one profile, in turn, during one cycle.

The search is best-first over ties: a rank is evaluated only among the slots that the more important ranks
leave tied, and tests only for the slot that is in the lead.
"""

from heapq import heappop, heappush, heapreplace

from .index import Index, Slot
from .matcher import Profile

Key = tuple[float, ...]


def any_fit(profile: Profile, mask: int, index: Index, now: float) -> Slot | None:
    while mask := mask & ~profile.refused:
        slot = index.any_of(mask)
        if profile.passes(profile.tests, slot, now):
            return slot
    return None


def rank_key(profile: Profile, slot: Slot, now: float) -> Key:
    """Lower is better."""
    return tuple([profile.answer(term, slot, now) for term in profile.ranks])


class Search:
    def __init__(self, profile: Profile, mask: int, index: Index, now: float) -> None:
        self._profile = profile
        self._index = index
        self._now = now
        self._ties: list[tuple[Key, int]] = [((), mask)] if any_fit(profile, mask, index, now) else []

    def best(self, offered: int) -> Slot | None:
        """The best of the offered slots that fits. One that is once left out may never come up again."""
        profile, ties, now = self._profile, self._ties, self._now
        while ties:
            key, mask = ties[0]
            mask &= offered
            mask ^= mask & profile.refused
            if not mask:
                heappop(ties)
            elif len(key) < len(profile.ranks):
                parts = profile.split(profile.ranks[len(key)], mask, self._index, now)
                heappop(ties)
                for value, part in parts.items():
                    heappush(ties, ((*key, value), part))
            elif profile.passes(profile.tests, slot := self._index.first_of(mask), now):
                present = rank_key(profile, slot, now)
                if present <= key:
                    return slot
                # What has been promised of it since it was ranked has made it worse.
                heapreplace(ties, (key, mask ^ slot.bit))
                heappush(ties, (present, slot.bit))
        return None

    def rotate(self, slot: Slot) -> None:
        """Put the slot that `best` gave behind those that were ranked the same."""
        (key, mask), levels = self._ties[0], len(self._profile.ranks)
        heapreplace(self._ties, (key, mask ^ slot.bit))
        heappush(self._ties, ((*key[:levels], sum(key[levels:]) + 1), slot.bit))
