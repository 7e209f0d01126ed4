"""What a job takes of any slot that has that much. It is worked out once, and a match is then a subtraction.

A job that takes devices, or the last of a slot, has no such size, and `resources.portion` decides.
"""

from typing import Any, Literal

from roost.classads import ClassAd

from ...resources import MAX_AMOUNT, STEPS, ResourceShare, usual_portion

CARVED = frozenset(map(str.lower, STEPS))
"""The attributes that taking a size changes."""


class RequestSize:
    def __init__(self, portion: ResourceShare, weight: float) -> None:
        self.portion = portion
        self.weight = weight
        self._amounts = [(name.lower(), portion.amounts[name]) for name in STEPS]

    def is_within(self, slot: ClassAd) -> bool:
        for key, amount in self._amounts:
            stock = slot.attrs.get(key)
            if not (type(stock) is int and amount <= stock < MAX_AMOUNT):
                return False
        return True

    def take_from(self, slot: ClassAd) -> None:
        stocks: dict[str, Any] = slot.attrs
        for key, amount in self._amounts:
            stocks[key] -= amount


def size_of(uses_weights: bool, job: ClassAd, slot: ClassAd, now: float) -> RequestSize | Literal[False]:
    taken = usual_portion(job, slot, now)
    return RequestSize(taken, weigh(ClassAd(taken.amounts, slot), uses_weights, now)) if taken else False


def weigh(slot: ClassAd, uses_weights: bool, now: float) -> float:
    weight = slot.real("SlotWeight" if "SlotWeight" in slot else "Cpus", now, 1.0)
    return weight if uses_weights and 0 <= weight < 1e12 else 1.0
