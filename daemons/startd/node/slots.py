"""A slot and its ad. A partitionable slot and its dynamic ones always add up to the resources of its spec."""

import heapq
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from roost.classads import ClassAd, parse
from roost.matching.resources import ResourceShare

from .resources import SlotSpec
from .settings import device_attribute

if TYPE_CHECKING:
    from ..claims.state import SlotClaim

_RESERVED_ATTRIBUTES = frozenset(
    {
        "name",
        "machine",
        "timezone",
        "slotid",
        "dslotid",
        "state",
        "activity",
        "partitionableslot",
        "dynamicslot",
    }
)


class Slot:
    """A static, partitionable or dynamic slot, with its resources, its claim and its ad."""

    def __init__(self, name: str, slot_id: int, spec: SlotSpec, shared: ClassAd, kind: str) -> None:
        self.name = name
        self.id = slot_id
        self.spec = spec
        self.ad = ClassAd(
            {"Name": name, "SlotID": slot_id, "SlotTypeID": spec.type_id, "SlotType": kind}, shared
        )
        self.parent: Slot | None = None
        self.children: dict[int, Slot] = {}
        self.claim: SlotClaim | None = None
        self.preempting_claim: SlotClaim | None = None
        """A claim that waits for the present one to give up the slot."""
        self.amounts: dict[str, float] = dict(spec.resources.amounts)
        self.devices = {name: list(ids) for name, ids in spec.resources.devices.items()}
        self._free_numbers: list[int] = []
        self._layers: dict[str, Mapping[str, Any]] = {}
        if kind != "Static":
            self.ad[f"{kind}Slot"] = True
        self.ad.update({"TotalSlot" + name: amount for name, amount in self.amounts.items()})
        self.ad.update({"Assigned" + name: ",".join(ids) for name, ids in self.devices.items() if ids})
        self._publish_resources()

    def set_layer(self, layer: str, attributes: Mapping[str, Any]) -> None:
        """Replace a named group of attributes, such as those of the claim or of the job."""
        for name in self._layers.get(layer, ()):
            if name not in attributes:
                self.ad.pop(name)
        self._layers[layer] = attributes
        self.ad.update(attributes)

    def is_reserved(self, name: str) -> bool:
        """Whether an attribute is one that only the slot itself may set."""
        key = name.lower()
        bare_name = key.removeprefix("assigned").removeprefix("available")
        return key in _RESERVED_ATTRIBUTES or any(bare_name == resource.lower() for resource in self.amounts)

    @property
    def job_load(self) -> float:
        return float(self.layer("usage").get("CondorLoadAvg", 0.0))

    def layer(self, layer: str) -> Mapping[str, Any]:
        return self._layers.get(layer, {})

    def enter(self, state: str, activity: str, now: float) -> bool:
        """Set the State and Activity, and return whether either changed."""
        ad = self.ad
        if ad.lookup("state") != state:
            ad["State"], ad["EnteredCurrentState"] = state, int(now)
        elif ad.lookup("activity") == activity:
            return False
        ad["Activity"], ad["EnteredCurrentActivity"] = activity, int(now)
        return True

    def split_off(self, portion: ResourceShare) -> "Slot":
        """Make a dynamic slot from part of this partitionable slot."""
        number = heapq.heappop(self._free_numbers) if self._free_numbers else len(self.children) + 1
        taken: dict[str, list[str]] = {name: [] for name in self.devices}
        for name, positions in portion.devices.items():
            taken[name] = [self.devices[name][at] for at in positions]
            self.devices[name] = [each for at, each in enumerate(self.devices[name]) if at not in positions]
        amounts = {name: portion.amounts.get(name, 0) for name in self.amounts}
        spec = SlotSpec(
            self.spec.type_id, False, self.spec.resources._replace(amounts=amounts, devices=taken)
        )
        assert self.ad.parent is not None
        child = Slot(self.name.replace("@", f"_{number}@", 1), self.id, spec, self.ad.parent, "Dynamic")
        child.parent = self
        child.ad.update({"DSlotId": number, "ParentSlotId": self.id})
        child.set_layer("settings", self.layer("settings"))
        self.children[number] = child
        self._add(amounts, -1)
        return child

    def merge_back(self, child: "Slot") -> None:
        """Remove a dynamic slot, and take its resources back."""
        number = child.ad["DSlotId"]
        del self.children[number]
        heapq.heappush(self._free_numbers, number)
        for name, ids in child.devices.items():
            self.devices[name] = sorted(self.devices[name] + ids, key=self.spec.resources.devices[name].index)
        self._add(child.amounts, 1)

    def _add(self, amounts: Mapping[str, float], sign: int) -> None:
        for name, amount in amounts.items():
            # Rounding keeps fractions of a custom resource from drifting.
            left = round(self.amounts[name] + sign * amount, 9)
            self.amounts[name] = int(left) if left % 1 == 0 else left
        self._publish_resources()

    def _publish_resources(self) -> None:
        self.ad.update(self.amounts)
        for name, ids in self.devices.items():
            self.ad["Available" + name] = parse("{" + ",".join(device_attribute(name, i) for i in ids) + "}")
        if self.spec.partitionable:
            self.ad["NumDynamicSlots"] = len(self.children)
