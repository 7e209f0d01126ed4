"""A job's rounded cores, memory and disk, computed once so that a match is only a subtraction.

A job that takes devices, or the last of a slot, has no fixed size, and `resources.portion` decides for it.
"""

from typing import Any, Literal

from roost.classads import ClassAd

from ...resources import MAX_AMOUNT, STEPS, ResourceShare, usual_portion

STANDARD_RESOURCES = frozenset(map(str.lower, STEPS))
"""The slot attributes that `RequestSize.take_from` changes."""


class RequestSize:
    def __init__(self, portion: ResourceShare, weight: float) -> None:
        self.portion = portion
        self.weight = weight
        self._amounts = [(name.lower(), portion.amounts[name]) for name in STEPS]

    def is_within(self, slot: ClassAd) -> bool:
        for key, amount in self._amounts:
            available = slot.attrs.get(key)
            if not (type(available) is int and amount <= available < MAX_AMOUNT):
                return False
        return True

    def take_from(self, slot: ClassAd) -> None:
        attributes: dict[str, Any] = slot.attrs
        for key, amount in self._amounts:
            attributes[key] -= amount


def size_of(uses_weights: bool, job: ClassAd, slot: ClassAd, now: float) -> RequestSize | Literal[False]:
    taken = usual_portion(job, slot, now)
    return (
        RequestSize(taken, slot_weight(ClassAd(taken.amounts, slot), uses_weights, now)) if taken else False
    )


def slot_weight(slot: ClassAd, uses_weights: bool, now: float) -> float:
    weight = slot.real("SlotWeight" if "SlotWeight" in slot else "Cpus", now, 1.0)
    return weight if uses_weights and 0 <= weight < 1e12 else 1.0
