"""What a job asks of a slot's resources, and what it takes of a partitionable one.

A slot lists its resources in MachineResources, and has what is left of each under that name. A resource R
that is made of devices also has AvailableR, a list with an ad for each, from which a job's RequireR chooses.
"""

import math
from functools import lru_cache
from typing import NamedTuple

from roost.classads import UNDEFINED, ClassAd, Expr, is_true, nodes, parse

STEPS = {"Cpus": 1, "Memory": 128, "Disk": 1024}
"""The resources of which every job takes some, and the units in which they are handed out by default."""

MAX_AMOUNT = 1e15
ROUNDING_RULES = {name: f"modifyrequest{name.lower()}" for name in STEPS}

GPU_PROBLEM = "GPUsDetectionProblem"
"""The attribute that says why a machine with nvidia-smi offers no GPU."""

_NOT_CUSTOM = frozenset({"cpus", "memory", "disk", "swap"})


class ResourceShare(NamedTuple):
    """The part of a partitionable slot that one job takes."""

    amounts: dict[str, float]
    """For each of the slot's resources. A whole amount is an int."""
    devices: dict[str, list[int]]
    """For a resource R that is made of devices, the chosen positions in AvailableR."""


def resource_names(slot: ClassAd) -> tuple[str, ...]:
    listed = slot.lookup("machineresources")
    return _names(listed if isinstance(listed, str) else "")


@lru_cache(maxsize=256)
def _names(listed: str) -> tuple[str, ...]:
    custom = (name for name in listed.replace(",", " ").split() if name.lower() not in _NOT_CUSTOM)
    return *STEPS, *(name for name in custom if name.isascii() and name.isidentifier())


def requested(job: ClassAd, slot: ClassAd, resource: str, now: float) -> float:
    """The job's RequestR, before rounding. A value that is not a number counts as infinite."""
    value = job.evaluate("Request" + resource, now, slot)
    minimum = 1 if resource in STEPS else 0
    if value is UNDEFINED:
        return minimum
    return max(value, minimum) if isinstance(value, int | float) and not math.isnan(value) else math.inf


def has_enough(job: ClassAd, slot: ClassAd, resource: str, now: float) -> bool:
    amount = requested(job, slot, resource, now)
    if not amount:
        return True
    if amount > _available(slot, resource, now):
        return False
    if resource in STEPS or "Require" + resource not in job:
        return True
    return amount <= len(usable_devices(job, slot, resource, now))


def usable_devices(job: ClassAd, slot: ClassAd, resource: str, now: float) -> list[int]:
    """The positions in the slot's AvailableR of the devices that the job's RequireR accepts."""
    if "Require" + resource not in job:
        return list(range(len(device_list(slot, resource))))
    test = parse(f"evalInEachContext(MY.Require{resource}, TARGET.Available{resource})")
    results = test.evaluate(job, slot, now)
    return [at for at, result in enumerate(results) if is_true(result)] if type(results) is list else []


def device_list(slot: ClassAd, resource: str) -> tuple[nodes.Node, ...]:
    listed = slot.get("Available" + resource)
    return listed.node.members if isinstance(listed, Expr) and isinstance(listed.node, nodes.List) else ()


def portion(job: ClassAd, slot: ClassAd, now: float) -> ResourceShare:
    """What a job that fits a partitionable slot takes of it. Requests are rounded up if that still fits."""
    available = {name: _available(slot, name, now) for name in resource_names(slot)}
    # A request that reads the time or draws a number may have grown since it was found to fit.
    amounts = {name: min(requested(job, slot, name, now), free) for name, free in available.items()}
    rounded = {name: _rounded(job, slot, name, amounts[name], now) for name in STEPS}
    if all(amount <= available[name] for name, amount in rounded.items()):
        amounts |= rounded
    devices = {}
    for name, amount in amounts.items():
        if name in STEPS:
            amounts[name] = math.ceil(amount)
        elif amount and device_list(slot, name):
            amounts[name] = count = math.ceil(amount)
            devices[name] = usable_devices(job, slot, name, now)[:count]
        else:
            amounts[name] = _int_if_whole(amount)
    return ResourceShare(amounts, devices)


def usual_portion(job: ClassAd, slot: ClassAd, now: float) -> ResourceShare | None:
    """What `portion` gives whenever the slot has that much. None if it would depend on what is left."""
    amounts = {name: requested(job, slot, name, now) for name in resource_names(slot)}
    if any(amount for name, amount in amounts.items() if name not in STEPS):
        return None
    for name in STEPS:
        rounded = _rounded(job, slot, name, min(amounts[name], MAX_AMOUNT), now)
        if not amounts[name] <= rounded < MAX_AMOUNT:
            return None
        amounts[name] = math.ceil(rounded)
    return ResourceShare(amounts, {})


def _rounded(job: ClassAd, slot: ClassAd, resource: str, amount: float, now: float) -> float:
    """Round a request by the slot's ModifyRequestR (MODIFY_REQUEST_EXPR_REQUEST<R>), or else by STEPS."""
    rule = slot.lookup(ROUNDING_RULES[resource])
    if rule is None:
        return math.ceil(amount / STEPS[resource]) * STEPS[resource]
    value = Expr.of(rule).evaluate(job, slot, now)
    return value if isinstance(value, int | float) and value >= 1 else amount


def remainder(slot: ClassAd, taken: ResourceShare, now: float) -> ClassAd:
    """A partitionable slot's ad as it will be once the portion has been carved from it."""
    left = slot.copy()
    for name, amount in taken.amounts.items():
        left[name] = _int_if_whole(_available(slot, name, now) - amount)
    for name, positions in taken.devices.items():
        kept = (device for at, device in enumerate(device_list(slot, name)) if at not in positions)
        left["Available" + name] = Expr(nodes.List(tuple(kept)))
    return left


def restored(slot: ClassAd, dynamic_slots: list[ClassAd], now: float) -> ClassAd:
    """A partitionable slot's ad as it will be once these dynamic slots have returned to it."""
    whole = slot.copy()
    for name in resource_names(slot):
        whole[name] = _int_if_whole(sum(_available(ad, name, now) for ad in (slot, *dynamic_slots)))
    for name in resource_names(slot)[len(STEPS) :]:
        if devices := [device for ad in (slot, *dynamic_slots) for device in device_list(ad, name)]:
            whole["Available" + name] = Expr(nodes.List(tuple(devices)))
    return whole


def _available(slot: ClassAd, resource: str, now: float) -> float:
    amount = slot.real(resource, now, 0.0)
    return amount if abs(amount) < MAX_AMOUNT else 0.0


def _int_if_whole(amount: float) -> float:
    return int(amount) if amount % 1 == 0 else amount
