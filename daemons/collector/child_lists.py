"""A partitionable slot's `Child*` lists, made from its dynamic slots' ads when a query reads one.

If startds advertised them, each new claim would send lists with an entry for every dynamic slot.
"""

from collections.abc import Iterable

from roost.classads import ClassAd
from roost.matching.resources import resource_names

PREFIX = "Child"
_LISTED = (
    *("Name", "DSlotId", "State", "Activity", "EnteredCurrentState", "CurrentRank"),
    *("RemoteUser", "RemoteOwner", "AccountingGroup"),
)


def reads_children(names: Iterable[str]) -> bool:
    return any(name.lower().startswith(PREFIX.lower()) for name in names)


def child_lists(parent: ClassAd, slots: Iterable[ClassAd], now: float) -> ClassAd:
    """The parent's Child* attributes. `slots` are all the slots of its node."""
    children = [slot for slot in slots if slot.get("ParentSlotId") == parent.get("SlotID", "")]
    resources = [name for name in resource_names(parent) if name.isidentifier() and name != "Swap"]
    return ClassAd(
        {PREFIX + name: [child.evaluate(name, now) for child in children] for name in (*_LISTED, *resources)}
    )
