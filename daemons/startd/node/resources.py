"""What a node has, and how its slot types divide that. No division hands out more than there is."""

import math
import re
from collections import Counter
from fractions import Fraction
from typing import NamedTuple

from roost.base.errors import UserError
from roost.base.text import split_list
from roost.classads.ad import is_name
from roost.config import Config
from roost.config.literals import to_number
from roost.config.settings import startd
from roost.matching.resources import STEPS

from ...execution.limits.policy import reserved_memory_mib
from ..effects import MachineFacts

MAX_SLOTS = 100_000
_BY_INITIAL = {"c": "Cpus", "m": "Memory", "r": "Memory", "d": "Disk", "s": "Swap", "v": "Swap"}
_BASE_UNIT = {"Memory": 2, "Disk": 1}
_UNITS = "bkmgt"

Shares = dict[str, Fraction]
"""By resource, what one slot is given. It gets an equal part of what is left of any other."""


class NodeResources(NamedTuple):
    """The resources of a node or of one slot."""

    amounts: dict[str, float]
    devices: dict[str, list[str]]
    """The ids, for the resources that are made of devices."""


class SlotSpec(NamedTuple):
    """The type and resources that a slot is created with."""

    type_id: int
    partitionable: bool
    resources: NodeResources


def node_resources(config: Config, facts: MachineFacts) -> NodeResources:
    cpus = min(config[startd.NUM_CPUS], config[startd.MAX_NUM_CPUS] or config[startd.NUM_CPUS])
    memory_mib = config[startd.MEMORY] - reserved_memory_mib(config)
    if memory_mib < 1:
        raise UserError(f"{config.where('RESERVED_MEMORY')}: RESERVED_MEMORY leaves no memory for jobs.")
    disk_kib = (config[startd.DISK] or facts.free_disk_kib) - 1024 * config[startd.RESERVED_DISK]
    resources = NodeResources({"Cpus": cpus, "Memory": memory_mib, "Disk": max(disk_kib, 0)}, {})
    for name, text in _custom_resources(config, facts).items():
        if not is_name(name) or name.capitalize() in (*STEPS, "Swap"):
            where = config.where(startd.MACHINE_RESOURCE.named(name).name)
            raise UserError(f"{where}: {name} cannot be the name of a custom resource.")
        if (number := to_number(text)) is not None and 0 <= number < math.inf:
            resources.amounts[name] = int(number)
            continue
        offline = config[startd.OFFLINE_MACHINE_RESOURCE.named(name)]
        resources.devices[name] = sorted(each for each in split_list(text.strip('"')) if each not in offline)
        resources.amounts[name] = len(resources.devices[name])
    return resources


def _custom_resources(config: Config, facts: MachineFacts) -> dict[str, str]:
    """By name, a count or a list of ids. A setting prevails over an inventory."""
    found = {
        name.lower(): (name, str(ad.get("Detected" + name, 0))) for name, ad in facts.inventories.items()
    }
    for name in config.members(startd.MACHINE_RESOURCE):
        is_resource = name.upper() != "NAMES" and not name.upper().startswith("INVENTORY_")
        # A remark after the value is no list of devices.
        if is_resource and (text := re.split(r"(?:^|\s+)#", config[startd.MACHINE_RESOURCE.named(name)])[0]):
            found[name.lower()] = ("GPUs" if name.lower() == "gpus" else name), text
    wanted = {name.lower() for name in config[startd.MACHINE_RESOURCE_NAMES]} or found
    return dict(pair for key, pair in sorted(found.items()) if key in wanted)


def slot_specs(config: Config, total: NodeResources) -> list[SlotSpec]:
    """The configured slots, in the order of their ids."""
    types = _slot_types(config)
    where = config.where(f"NUM_SLOTS_TYPE_{types[0][0]}" if types[0][0] else "NUM_SLOTS")
    if sum(count for _, count, _ in types) > MAX_SLOTS:
        raise UserError(f"{where}: a node can have at most {MAX_SLOTS} slots.")
    shares = {type_id: _shares(config, type_id, total) for type_id, _, _ in types}
    slots = [(type_id, partitionable) for type_id, count, partitionable in types for _ in range(count)]
    specs = [SlotSpec(type_id, partitionable, NodeResources({}, {})) for type_id, partitionable in slots]
    for name, whole in total.amounts.items():
        amounts = _divide(name, int(whole), [shares[type_id].get(name) for type_id, _ in slots])
        if sum(amounts) > whole:
            raise UserError(
                f"{where}: the slots need {sum(amounts)} of {name}, and the node has {whole}.",
                hint="Ask for fewer or smaller slots, or claim a larger node with NUM_CPUS, MEMORY or DISK.",
            )
        devices = iter(total.devices.get(name, ()))
        for spec, amount in zip(specs, amounts, strict=True):
            spec.resources.amounts[name] = amount
            if name in total.devices:
                spec.resources.devices[name] = [next(devices) for _ in range(amount)]
    return specs


def _slot_types(config: Config) -> list[tuple[int, int, bool]]:
    """Each type's id, count and whether it is partitionable. Type 0 stands in when none is configured."""
    ids = sorted({int(each) for each in config.members(startd.NUM_SLOTS_TYPE) if each.isdecimal()})
    types = [
        (each, count, config[startd.SLOT_TYPE_PARTITIONABLE.named(each)])
        for each in ids
        if (count := config[startd.NUM_SLOTS_TYPE.named(each)])
    ]
    setting = startd.SLOT_TYPE_PARTITIONABLE.named(0)
    return types or [(0, config[startd.NUM_SLOTS], setting not in config or config[setting])]


def _divide(name: str, whole: int, shares: list[Fraction | None]) -> list[int]:
    least = 1 if name in ("Cpus", "Memory") else 0
    counts = Counter(shares)
    amounts = {share: max(int(share), least) for share in counts if share is not None}
    left = whole - sum(amount * counts[share] for share, amount in amounts.items())
    automatic = max(left // (counts[None] or 1), least)
    return [automatic if share is None else amounts[share] for share in shares]


def _shares(config: Config, type_id: int, total: NodeResources) -> Shares:
    setting = startd.SLOT_TYPE.named(type_id)
    text = " ".join(config[setting].split())
    names = {name.lower(): name for name in total.amounts}
    given: dict[str, str] = {}
    try:
        for part in re.split(r"[,\s]+", re.sub(r"\s*([=/])\s*|\s+(?=%|[KMGT]B?\b)", r"\1", text)):
            word, _, value = part.lower().rpartition("=")
            if word and word not in names and word[0] not in _BY_INITIAL and value not in ("0", "auto"):
                raise ValueError(f"the node has no resource called {word}")
            if part:
                given[names.get(word) or _BY_INITIAL.get(word[:1], word)] = value
        values = {name: given.get(name, given.get("", "auto")) for name in total.amounts}
        return {name: _amount(name, value, total) for name, value in values.items() if value != "auto"}
    except (ValueError, ZeroDivisionError) as error:
        raise UserError(
            f"{config.where(setting.name)}: {setting.name} = {text} is not valid: {error}.",
            expected="shares such as 1/4, or cpus=2, memory=25%, disk=auto",
        ) from None


def _amount(name: str, value: str, total: NodeResources) -> Fraction:
    form = re.fullmatch(r"(\d+/\d+|\d+|\d*\.\d+)(%|[kmgt]|)b?", value)
    if form is None or (form[2].isalpha() and name not in _BASE_UNIT):
        raise ValueError(f"{value} is no amount of {name}")
    number = Fraction(form[1])
    if form[2] == "%":
        return int(total.amounts[name]) * number / 100
    if form[2]:
        return number * Fraction(1024) ** (_UNITS.index(form[2]) - _BASE_UNIT[name])
    return int(total.amounts[name]) * number if "/" in value else number
