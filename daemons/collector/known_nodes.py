"""The nodes that the pool has had. One whose session has ended is down until it returns or is forgotten.

A node is stored when its session begins and when it ends, so a node that stays up costs nothing.
"""

from collections.abc import Container, Iterator, Mapping

from msgspec import Struct

from roost.classads import ClassAd, Expr, is_true
from roost.config import Config
from roost.config.settings import administration
from roost.matching import borrowed
from roost.protocol.addresses import Address, name_of
from roost.protocol.core import NEVER, Action, Event, Log, Now
from roost.protocol.messages.common import WireAd
from roost.protocol.messages.matchmaking import Advertise

from .ads import AdStore, Publisher

RETURN_TIMEOUT_S = 60.0
"""How long a restarted collector waits before it stores as down the nodes that were up."""


class NodeRecord(Struct):
    """A node's last ads, without those of its dynamic slots."""

    shared: WireAd
    slots: dict[str, WireAd]
    down_since: int | None = None


class SaveNode(Action):
    """Store a node's record, or delete it if `record` is None."""

    node: Address
    record: NodeRecord | None


class NodesConfigured(Event):
    """The hosts of a pool that has only one master's nodes. Any other has been removed, and is not down."""

    hosts: Container[str]


def asks_for_absent(constraint: Expr | None) -> bool:
    """As in HTCondor, a query sees the nodes that are down only if its constraint names Absent."""
    return constraint is not None and any(name == "absent" for _, name in constraint.references)


class KnownNodes:
    """Tracks which nodes are down, and gives their ads."""

    def __init__(self, config: Config, stored: Mapping[Address, NodeRecord]) -> None:
        self.configure(config)
        self.wake_at = NEVER
        self._up: set[Address] = set()
        self._down = dict(stored)
        self._unsaved = [node for node, record in stored.items() if record.down_since is None]
        self._heard_at: dict[Address, float] = {}
        self._ads = AdStore()
        """The parsed ads of nodes in `_down`, made when a query first needs them."""

    def configure(self, config: Config) -> None:
        self._requirements = config[administration.ABSENT_REQUIREMENTS]
        self._lifetime_s = config[administration.ABSENT_EXPIRE_ADS_AFTER]
        self._ads = AdStore()

    def open(self, now: Now) -> None:
        """Count the nodes that were up when the last collector stopped as down since this one started."""
        for node in self._unsaved:
            self._down[node].down_since = int(now.pool)
            self.wake_at = now.steady + RETURN_TIMEOUT_S

    def due_saves(self, now: Now) -> list[Action]:
        if now.steady < self.wake_at:
            return []
        self.wake_at = NEVER
        return [SaveNode(node, self._down[node]) for node in self._unsaved if node in self._down]

    def on_heard(self, node: Address, heard_at: float) -> None:
        if node in self._up:
            self._heard_at[node] = heard_at

    def on_arrival(self, node: Address, ads: Publisher, now: Now) -> list[Action]:
        """Note a node's first ads in a session."""
        self._down.pop(node, None)
        self._ads.forget(node)
        slots = (entry.ad for entry in ads.entries.values())
        if not any(self._is_worth_keeping(slot, now) for slot in slots):
            return [SaveNode(node, None)]
        self._up.add(node)
        return [SaveNode(node, _record(ads))]

    def on_lost(self, node: Address, ads: Publisher, now: Now) -> list[Action]:
        if node not in self._up:
            return []
        self._up.remove(node)
        silent_s = now.steady - self._heard_at.pop(node, now.steady)
        self._down[node] = record = _record(ads, int(now.pool - silent_s))
        return [SaveNode(node, record), Log("a node is down", {"node": name_of(node)})]

    def forget(self, nodes: list[Address]) -> list[Action]:
        for node in nodes:
            self._up.discard(node)
            self._heard_at.pop(node, None)
            self._down.pop(node, None)
            self._ads.forget(node)
        return [SaveNode(node, None) for node in nodes]

    def keep_only(self, hosts: Container[str]) -> list[Action]:
        return self.forget([node for node in self._down if name_of(node) not in hosts])

    def expire(self, now: float) -> list[Action]:
        return self.forget(list(self._expired(now))) if self._lifetime_s else []

    def absent_ads(self, now: float) -> AdStore:
        for node in self._down.keys() - self._ads.publishers.keys():
            record = self._down[node]
            marks: WireAd = {"Absent": True, "LastHeardFrom": record.down_since}
            if self._lifetime_s:
                marks["ClassAdLifetime"] = self._lifetime_s
            slots = {name: slot | marks for name, slot in record.slots.items()}
            self._ads.apply(node, Advertise(record.shared, slots), now)
        return self._ads

    def _expired(self, now: float) -> Iterator[Address]:
        for node, record in self._down.items():
            if record.down_since is not None and now >= record.down_since + self._lifetime_s:
                yield node

    def _is_worth_keeping(self, slot: ClassAd, now: Now) -> bool:
        if borrowed.SOURCE in slot:  # A borrowed node that leaves is not down, and never returns.
            return False
        return is_true(self._requirements.evaluate(slot, None, now.pool))


def _record(ads: Publisher, down_since: int | None = None) -> NodeRecord:
    slots = {name: entry.wire for name, entry in ads.entries.items() if "DynamicSlot" not in entry.wire}
    return NodeRecord(ads.shared_wire, slots, down_since)
